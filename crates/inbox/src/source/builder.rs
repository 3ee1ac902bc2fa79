//! A source's settings, their defaults, and the checks made at start-up.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use oncehook_support::schedule::Schedule;
use oncehook_verify::{FieldPath, Profile, Verifier};

use super::contract::Contract;
use super::order::Order;
use super::subscriber::Consumers;
use super::{Policy, Source, check_name};
use crate::index::Fields;
use crate::lease::{DEFAULT_LEASE, check_lease};
use crate::reply::Answer;
use crate::retention::Keep;
use crate::store::QuarantineLimit;
use crate::{Error, Gate, GateBuilder, Inbox};

/// In seconds: from 5 s to a day, and nearly two days in all.
const DEFAULT_RETRY: [u64; 9] = [5, 30, 120, 600, 1_800, 7_200, 18_000, 36_000, 86_400];

/// Sets up a [`Source`]. Made by [`Inbox::source`].
#[must_use]
pub struct SourceBuilder {
    inbox: Inbox,
    pub(crate) gate: GateBuilder,
    accept_status: Option<StatusCode>,
    contract: Contract,
    schemas: Vec<(String, serde_json::Value)>,
    quarantine_relabelled: bool,
    quarantine_limit: (u64, u64),
    max_kept_response: usize,
    inline_wait: Duration,
    inline_lease: Duration,
    retry: Schedule,
    mark_unhandled_unsupported: bool,
    ignore: Vec<String>,
    order: Option<(String, Option<String>)>,
    index: Vec<(String, String)>,
    keep: Keep,
    #[cfg(feature = "catch-up")]
    catch_up: Option<crate::CatchUp>,
}

impl SourceBuilder {
    pub(crate) fn new(inbox: Inbox, name: &str, verifier: Verifier) -> Self {
        Self {
            // The inbox spends each signature, which makes an unsigned body as safe as it can be.
            gate: inbox.share_with(
                Gate::builder(verifier)
                    .name(name)
                    .danger_allow_unsigned_body(),
            ),
            inbox,
            accept_status: None,
            contract: Contract::default(),
            schemas: Vec::new(),
            quarantine_relabelled: false,
            quarantine_limit: (10_000, 256 << 20),
            max_kept_response: 1 << 20,
            inline_wait: Duration::from_secs(2),
            inline_lease: DEFAULT_LEASE,
            retry: Schedule::new(DEFAULT_RETRY.map(Duration::from_secs)),
            mark_unhandled_unsupported: false,
            ignore: Vec::new(),
            order: None,
            index: Vec::new(),
            keep: Keep::default(),
            #[cfg(feature = "catch-up")]
            catch_up: None,
        }
    }

    /// Takes only events of these accounts or shops. List `""` to take those that name none.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.contract.scopes = Some(scopes.into_iter().map(Into::into).collect());
        self
    }

    /// Lets [`scopes`](Self::scopes) go by a scope that the signature does not cover. Whoever holds
    /// one authentic request can then send it under any scope.
    pub fn danger_trust_unsigned_scope(mut self) -> Self {
        self.contract.trust_unsigned_scope = true;
        self
    }

    /// Takes only these contract versions. List `""` to take events that name none.
    pub fn versions(mut self, versions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.contract.versions = Some(versions.into_iter().map(Into::into).collect());
        self
    }

    /// Checks events whose type fits `pattern` against a JSON Schema, which may refer to nothing remote.
    pub fn schema(mut self, pattern: &str, schema: serde_json::Value) -> Self {
        self.schemas.push((pattern.to_owned(), schema));
        self
    }

    /// The 2xx that an accepted event gets. The default is what the provider needs, else 202.
    pub fn accept_status(mut self, status: StatusCode) -> Self {
        self.accept_status = Some(status);
        self
    }

    /// The largest body, in bytes. The default is 25 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.gate = self.gate.max_body(bytes);
        self
    }

    /// The time for the whole body to arrive. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.gate = self.gate.body_timeout(timeout);
        self
    }

    /// Quarantines a stored event's signed bytes when they come under a new, unsigned type, instead
    /// of accepting them as another event.
    pub fn quarantine_relabelled(mut self) -> Self {
        self.quarantine_relabelled = true;
        self
    }

    /// The most that quarantine holds for this source. The default is 10,000 entries and 256 MiB.
    pub fn quarantine_limit(mut self, entries: u64, bytes: u64) -> Self {
        self.quarantine_limit = (entries, bytes);
        self
    }

    /// The largest inline response that repeats get whole; of a larger one they get the status alone.
    /// The default is 1 MiB.
    pub fn max_kept_response(mut self, bytes: usize) -> Self {
        self.max_kept_response = bytes;
        self
    }

    /// How long a repeat waits for a running inline handler before it gets `in_progress`. The default is 2 s.
    pub fn inline_wait(mut self, wait: Duration) -> Self {
        self.inline_wait = wait;
        self
    }

    /// How long an inline run that died keeps its event. The default is 30 s.
    pub fn inline_lease(mut self, lease: Duration) -> Self {
        self.inline_lease = lease;
        self
    }

    /// The waits before each retry of a failed handler, each lengthened by up to a tenth.
    /// The default is 5 s, 30 s, 2 min, 10 min, 30 min, 2 h, 5 h, 10 h and 24 h.
    pub fn retry(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.retry = Schedule::new(delays);
        self
    }

    /// Has a worker with handlers for this source mark the other types `unsupported`. By default they
    /// wait, since another process or the next deploy may handle them.
    pub fn mark_unhandled_unsupported(mut self) -> Self {
        self.mark_unhandled_unsupported = true;
        self
    }

    /// Stores events whose type fits one of these patterns as `ignored`: they wait for no handler, and
    /// are pruned like delivered ones. A handler with a more precise pattern still gets its events.
    pub fn ignore(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignore.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Runs events with the same value at `key` (a path such as `data.object.id`) one at a time. With
    /// a `time` path, one that is older than an event already handled is [stale](crate::Event::is_stale).
    pub fn order_by(mut self, key: &str, time: Option<&str>) -> Self {
        self.order = Some((key.to_owned(), time.map(str::to_owned)));
        self
    }

    /// Lets [`Filter::field`](crate::Filter::field) look events up under `name`, by the text or number at `path`
    /// (such as `data.object.customer`). A name may be given several paths. Stored events are covered too.
    pub fn index(mut self, name: &str, path: &str) -> Self {
        self.index.push((name.to_owned(), path.to_owned()));
        self
    }

    /// Asks the provider for the events that never arrived: once the source is in its inbox, and then on a timer.
    #[cfg(feature = "catch-up")]
    pub fn catch_up(mut self, settings: crate::CatchUp) -> Self {
        self.catch_up = Some(settings);
        self
    }

    /// How long a delivered event keeps its body. The default is 30 days.
    pub fn keep_bodies(mut self, time: Duration) -> Self {
        self.keep.bodies = Some(time);
        self
    }

    /// How long a delivered event's id is known. The default is 90 days where the signature has a
    /// time, and for ever where it has none or where events can lack an id of their own.
    pub fn keep_keys(mut self, time: Duration) -> Self {
        self.keep.keys = Some(time);
        self
    }

    /// How long a delivered event keeps its attempts. The default is 30 days.
    pub fn keep_attempts(mut self, time: Duration) -> Self {
        self.keep.attempts = Some(time);
        self
    }

    /// How long a refused event stays in quarantine after it was last seen. The default is 30 days.
    pub fn keep_quarantine(mut self, time: Duration) -> Self {
        self.keep.quarantine = Some(time);
        self
    }

    /// How long a request that was refused for its signature is kept, so that mending the secret admits it. The
    /// default is 3 days, and `None` keeps none.
    pub fn keep_refused(mut self, time: impl Into<Option<Duration>>) -> Self {
        self.keep.refused = Some(time.into().unwrap_or_default());
        self
    }

    /// Checks the settings, and adds the source to its inbox.
    pub fn build(self) -> Result<Source, Error> {
        let source = self.prepare()?;
        source.inbox.add_source(&source)?;
        Ok(source)
    }

    /// Checks the settings, and leaves the inbox as it is. The source can be given handlers before
    /// [`Inbox::add_source`] or [`Inbox::replace_sources`] puts it to work.
    pub fn prepare(self) -> Result<Source, Error> {
        let name = self.gate.name.clone();
        self.check().map_err(|error| error.in_source(&name))
    }

    fn check(mut self) -> Result<Source, Error> {
        let gate = self.gate.build()?;
        let (name, verifier) = (gate.name().clone(), gate.verifier());
        let profile = verifier.profile();
        check_name(&name)?;
        let Contract {
            scopes,
            versions,
            trust_unsigned_scope,
            ..
        } = &self.contract;
        for (setting, list, is_read) in [
            ("scopes", scopes, profile.has_scope()),
            ("versions", versions, profile.has_version()),
        ] {
            let Some(list) = list else { continue };
            if list.is_empty() {
                return Err(Error::config(
                    "an empty list of scopes or versions would refuse every event",
                )
                .about(setting));
            }
            if !is_read {
                return Err(Error::config(format!(
                    "`{setting}` is set, but the profile {} does not say where an event has one",
                    profile.name()
                ))
                .about(setting));
            }
        }
        if scopes.is_some() && !verifier.coverage().scope() && !trust_unsigned_scope {
            return Err(Error::config(format!(
                "the signature of {} covers no scope, so a replay could claim any of `scopes`; \
                 set danger_trust_unsigned_scope to go by it all the same",
                profile.name()
            ))
            .about("scopes"));
        }
        for (pattern, schema) in &self.schemas {
            self.contract
                .add_schema(pattern, schema)
                .map_err(|error| error.about("schema"))?;
        }
        let path =
            |text| FieldPath::parse(text).map_err(|error| Error::from(error).about("order_by"));
        let order = match &self.order {
            Some((key, time)) => Some(Order {
                key: path(key)?,
                time: time.as_deref().map(path).transpose()?,
            }),
            None => None,
        };
        let limit = |limit: u64| i64::try_from(limit).unwrap_or(i64::MAX);
        let policy = Arc::new(Policy {
            name,
            accept: accept_answer(profile, self.accept_status)?,
            has_own_status: self.accept_status.is_some(),
            profile: profile.clone(),
            content_rule: verifier.content_rule().clone(),
            contract: self.contract,
            quarantine_relabelled: self.quarantine_relabelled,
            quarantine_limit: QuarantineLimit {
                entries: limit(self.quarantine_limit.0),
                bytes: limit(self.quarantine_limit.1),
            },
            max_kept_response: self.max_kept_response,
            inline_wait: self.inline_wait,
            inline_lease: check_lease(self.inline_lease)
                .map_err(|error| error.about("inline_lease"))?,
            order,
            index_fields: Fields::new(&self.index)?.text(),
            retention: self
                .keep
                .resolve(verifier)
                .map_err(|error| error.about("keep_keys"))?,
            consumers: Consumers::new(self.retry, self.ignore, self.mark_unhandled_unsupported),
            #[cfg(feature = "catch-up")]
            catch_up: self.catch_up.map(|it| it.check(&gate)).transpose()?,
            parsing: Arc::new(tokio::sync::Semaphore::new(1)),
            inbox_id: OnceLock::new(),
            is_enrolled: AtomicBool::new(false),
            is_removed: AtomicBool::new(false),
            gate,
        });
        Ok(Source {
            inbox: self.inbox,
            policy,
        })
    }
}

fn accept_answer(profile: &Profile, status: Option<StatusCode>) -> Result<Answer, Error> {
    let status = status.unwrap_or(profile.accept_status());
    if !status.is_success() {
        return Err(Error::config("accept_status must be from 200 to 299").about("accept_status"));
    }
    Ok(
        match profile
            .accept_body()
            .filter(|_| status != StatusCode::NO_CONTENT)
        {
            Some((content_type, body)) => Answer {
                status,
                headers: format!("content-type:{content_type}\n").into(),
                body: Bytes::copy_from_slice(body.as_bytes()),
            },
            None => Answer::status_alone(status),
        },
    )
}
