//! `oncehook inbox export`

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, Write};
use std::num::NonZeroUsize;

use anyhow::{Context, bail, ensure};
use http::HeaderName;
use oncehook_config::Config;
use oncehook_inbox::{
    Error, EventRecord, Filter, Inbox, Outcome, Page, Payload, Payloads, Place, Profile,
    QuarantineRecord,
};
use oncehook_sender::fixture::{Expect, Fixture};
use oncehook_support::text::printable;
use oncehook_verify::rehearse::{Around, Mask, Wire};
use serde::Serialize;

use super::OperatorArgs;
use super::filter::EventFilter;
use super::progress::watched;
use crate::output;

#[derive(clap::Args)]
pub(super) struct Export {
    /// With EVENT_ID: export only that event, with all its revisions and quarantined versions
    #[arg(id = "event_source", value_name = "SOURCE", requires = "event_id")]
    source: Option<String>,
    /// The event's id
    #[arg(conflicts_with_all = EventFilter::OPTIONS, conflicts_with = "consumer")]
    event_id: Option<String>,
    /// Export what is in quarantine, and not admitted events
    #[arg(long, conflicts_with_all = ["event_id", "state", "consumer"])]
    quarantine: bool,
    /// Hide a field such as data.email, where * is any key, or header:NAME; give it again for another
    #[arg(long, value_name = "PATH")]
    mask: Vec<String>,
    /// Only the newest so many
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZeroUsize>,
    /// The events' built-in profile [default: each source's, from the config file]
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    #[command(flatten)]
    pub(super) filter: EventFilter,
    #[command(flatten)]
    operator: OperatorArgs,
}

/// An event that is to be exported. Its payload stays in the store until its turn.
struct Chosen {
    place: Place,
    source: String,
    namespace: String,
    event_id: String,
    event_type: Option<String>,
    delivery_id: Option<String>,
    scope: Option<String>,
    version: Option<String>,
    /// Whether a fresh receiver may well refuse it, though it is authentic.
    may_be_refused: bool,
    quarantined_as: Option<Outcome>,
}

impl From<EventRecord> for Chosen {
    fn from(event: EventRecord) -> Self {
        Self {
            place: Place::from(&event),
            may_be_refused: event.revision > 1,
            quarantined_as: None,
            namespace: event.namespace(),
            source: event.source,
            event_id: event.event_id,
            event_type: event.event_type,
            delivery_id: event.delivery_id,
            scope: event.scope,
            version: event.version,
        }
    }
}

impl From<QuarantineRecord> for Chosen {
    fn from(entry: QuarantineRecord) -> Self {
        Self {
            place: Place::from(&entry),
            may_be_refused: true,
            quarantined_as: Some(entry.code),
            namespace: entry.namespace(),
            source: entry.source,
            event_id: entry.event_id,
            event_type: entry.event_type,
            delivery_id: entry.delivery_id,
            scope: entry.scope,
            version: entry.version,
        }
    }
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    fixture: Fixture,
    #[serde(skip_serializing_if = "Option::is_none")]
    quarantined_as: Option<Outcome>,
}

impl Export {
    pub(super) async fn run(self, inbox: &Inbox, config: Option<&Config>) -> anyhow::Result<()> {
        let masks = self
            .mask
            .iter()
            .map(|text| Mask::parse(text).context("--mask"));
        let masks = masks.collect::<anyhow::Result<Vec<_>>>()?;
        let filter = match (&self.source, &self.event_id) {
            (Some(source), Some(event_id)) => Filter::new().source(source).search(event_id),
            _ => self.filter.filter(&self.operator),
        };
        let chosen = self.choose(inbox, watched(&filter)).await?;
        let places = Vec::from_iter(chosen.iter().map(|event| event.place.clone()));
        let profiles = self.profiles(&chosen, config)?;
        let allowed: HashMap<_, _> = profiles
            .iter()
            .map(|(source, profile)| (source, allowed_headers(source, profile.as_ref(), config)))
            .collect();
        let wire = |event: &Chosen, payload| {
            let source = &event.source;
            wire(payload, event, profiles[source].as_ref(), &allowed[source])
        };

        // A misspelt path would let out what it was meant to hide, so that is found before anything is printed.
        'masks: for (mask, text) in masks.iter().zip(&self.mask).filter(|_| !chosen.is_empty()) {
            let mut payloads = Payloads::new(inbox, &places);
            for event in &chosen {
                if let Some(payload) = payloads.take().await?
                    // A header that is stored but never exported is no misspelling.
                    && let stored = payload.headers.keys().cloned().collect()
                    && let profile = profiles[&event.source].as_ref()
                    && self::wire(payload, event, profile, &stored).mask(mask, profile).unwrap_or(false)
                {
                    continue 'masks;
                }
            }
            bail!(
                "--mask {}: none of these events has that field, so nothing was exported",
                printable(text)
            );
        }

        let mut payloads =
            Payloads::new(inbox, &places).exported(&filter, &self.operator.operator());
        let mut exported = 0;
        for event in &chosen {
            let profile = profiles[&event.source].as_ref();
            let Some(payload) = payloads.take().await? else {
                left_out(event, "its payload was pruned or erased");
                continue;
            };
            let mut wire = wire(event, payload);
            let showed_id = shows(&wire, &event.event_id);
            if let Err(cause) = masks
                .iter()
                .try_for_each(|mask| wire.mask(mask, profile).map(drop))
            {
                left_out(event, &cause.to_string());
                continue;
            }
            let id_is_masked = showed_id && !shows(&wire, &event.event_id);
            output::json(&line(wire, event, profile, id_is_masked))?;
            exported += 1;
        }
        ensure!(
            exported > 0 || chosen.is_empty(),
            "none of these events could be exported"
        );
        Ok(())
    }

    /// Oldest first, which is the order to replay them in.
    async fn choose(&self, inbox: &Inbox, filter: Filter) -> Result<Vec<Chosen>, Error> {
        match (&self.source, &self.event_id) {
            (Some(source), Some(event_id)) => {
                let detail = inbox.show(source, event_id).await?;
                let admitted = detail
                    .revisions
                    .into_iter()
                    .map(|revision| revision.event.into());
                Ok(admitted
                    .chain(detail.quarantined.into_iter().map(Chosen::from))
                    .collect())
            }
            _ if self.quarantine => {
                self.all(filter, async |filter| inbox.quarantine(filter).await)
                    .await
            }
            _ => {
                self.all(filter, async |filter| inbox.list(filter).await)
                    .await
            }
        }
    }

    async fn all<T: Into<Chosen>>(
        &self,
        mut filter: Filter,
        fetch: impl AsyncFn(&Filter) -> Result<Page<T>, Error>,
    ) -> Result<Vec<Chosen>, Error> {
        let (mut chosen, limit) = (Vec::new(), self.limit.map_or(usize::MAX, NonZeroUsize::get));
        loop {
            filter = filter.limit(limit - chosen.len());
            let page = fetch(&filter).await?;
            chosen.extend(page.items.into_iter().map(Into::into));
            match page.next_cursor {
                Some(cursor) if chosen.len() < limit => filter = filter.cursor(cursor),
                _ => break,
            }
        }
        chosen.reverse();
        Ok(chosen)
    }

    /// Each source's profile, where it is known.
    fn profiles(
        &self,
        chosen: &[Chosen],
        config: Option<&Config>,
    ) -> anyhow::Result<HashMap<String, Option<Profile>>> {
        let given = self
            .provider
            .as_deref()
            .map(Profile::builtin)
            .transpose()
            .context("--provider")?;
        let mut profiles = HashMap::new();
        for event in chosen {
            if let Entry::Vacant(slot) = profiles.entry(event.source.clone()) {
                let configured = || {
                    let (config, name) = (config?, &event.source);
                    let profile = config.source_settings().get(name)?.profile(config.base());
                    Some(profile.map_err(|error| config.locate_in_source(name, error)))
                };
                slot.insert(given.clone().map(Ok).or_else(configured).transpose()?);
            }
        }
        Ok(profiles)
    }
}

fn left_out(event: &Chosen, why: &str) {
    let _ = writeln!(
        io::stderr(),
        "left out {} {}: {why}",
        printable(&event.namespace),
        printable(&event.event_id)
    );
}

/// Any other stored header may hold a proxy's credential. Where the profile is unknown, it may be any built-in one.
fn allowed_headers(
    source: &str,
    profile: Option<&Profile>,
    config: Option<&Config>,
) -> HashSet<HeaderName> {
    let profiles = match profile {
        Some(profile) => vec![profile.clone()],
        None => Profile::builtin_names()
            .flat_map(Profile::builtin)
            .collect(),
    };
    let settings = config.and_then(|config| config.source_settings().get(source));
    let kept = settings
        .into_iter()
        .flat_map(|settings| settings.keep_headers());
    let shared = profiles.iter().flat_map(Profile::shared_headers).cloned();
    shared.chain(kept.flat_map(|name| name.parse())).collect()
}

fn wire(
    payload: Payload,
    event: &Chosen,
    profile: Option<&Profile>,
    allowed: &HashSet<HeaderName>,
) -> Wire {
    let query = payload
        .query
        .or(payload.unsigned_query.filter(|_| payload.body.is_empty()));
    let headers = payload
        .headers
        .iter()
        .filter(|(name, _)| allowed.contains(*name));
    let mut wire = Wire {
        // The store keeps no method, and only a GET has nothing but its query.
        method: if payload.body.is_empty() && query.is_some() {
            http::Method::GET
        } else {
            http::Method::POST
        },
        url: query.map(|query| format!("?{query}")).unwrap_or_default(),
        headers: headers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect(),
        body: payload.body,
    };
    if let Some(profile) = profile {
        let around = Around {
            event_type: event.event_type.as_deref(),
            delivery_id: event.delivery_id.as_deref(),
            scope: event.scope.as_deref(),
            version: event.version.as_deref(),
        };
        wire.wrap_in_batch(profile, around);
    }
    wire
}

fn shows(wire: &Wire, text: &str) -> bool {
    let values = wire.headers.values().map(|value| value.as_bytes());
    values
        .chain([&wire.body[..]])
        .any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

fn line(wire: Wire, event: &Chosen, profile: Option<&Profile>, id_is_masked: bool) -> Line {
    let name = format!(
        "{} {}",
        event.source,
        if id_is_masked {
            "event"
        } else {
            &event.event_id
        }
    );
    let mut fixture = Fixture::new(name, wire.headers, wire.body).with_method(wire.method);
    if !wire.url.is_empty() {
        fixture = fixture.with_url(wire.url);
    }
    if let Some(name) =
        profile.and_then(|profile| Profile::builtin_names().find(|name| *name == profile.name()))
    {
        fixture = fixture.with_provider(name);
    }
    if event.may_be_refused {
        fixture = fixture.with_expect(Expect::Valid);
    }
    Line {
        fixture,
        quarantined_as: event.quarantined_as,
    }
}
