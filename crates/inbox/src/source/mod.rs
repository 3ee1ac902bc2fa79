//! A source: one endpoint, with its provider, secrets and policy.

mod builder;
mod consumer;
mod contract;
mod enrol;
mod handlers;
mod made_up;
mod order;
mod receive;
mod registry;
mod roster;
mod subscriber;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oncehook_verify::{ContentRule, Profile, Verified};
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

pub use self::builder::SourceBuilder;
pub use self::consumer::Consumer;
use self::contract::Contract;
pub(crate) use self::handlers::{Handler, Handlers, Taker, Takers};
#[doc(hidden)]
pub use self::made_up::MadeUp;
use self::order::Order;
pub(crate) use self::registry::Registry;
pub(crate) use self::roster::rosters;
use self::subscriber::Consumers;
pub(crate) use self::subscriber::{Habits, Pace, Subscriber};
use crate::reply::Answer;
use crate::retention::Retention;
use crate::store::QuarantineLimit;
use crate::{Error, Event, Failure, Gate, Inbox};

const LONGEST_NAME: usize = 64;

/// One endpoint. Its name is the namespace of its event ids. Clones are cheap.
#[derive(Clone)]
pub struct Source {
    inbox: Inbox,
    policy: Arc<Policy>,
}

/// All that the inbox holds of a source. It holds no inbox in turn, so that both can be dropped.
pub(crate) struct Policy {
    pub(crate) name: Arc<str>,
    gate: Gate,
    pub(crate) profile: Profile,
    pub(crate) accept: Answer,
    /// Whether the source chose that status, and not its profile.
    pub(crate) has_own_status: bool,
    pub(crate) content_rule: ContentRule,
    pub(crate) contract: Contract,
    pub(crate) quarantine_relabelled: bool,
    pub(crate) quarantine_limit: QuarantineLimit,
    pub(crate) max_kept_response: usize,
    pub(crate) inline_wait: Duration,
    pub(crate) inline_lease: Duration,
    pub(crate) order: Option<Order>,
    /// Its `index`, as the store keeps it.
    index_fields: Option<String>,
    pub(crate) retention: Retention,
    pub(crate) consumers: Consumers,
    #[cfg(feature = "catch-up")]
    pub(crate) catch_up: Option<crate::catch_up::Plan>,
    /// Held while a large body is parsed, so that a source's large bodies take one core and one body's memory.
    pub(crate) parsing: Arc<Semaphore>,
    /// Set once the store has been told of this source.
    inbox_id: OnceLock<String>,
    /// Whether the store knows it and its consumers as they now are.
    is_enrolled: AtomicBool,
    is_removed: AtomicBool,
}

impl Source {
    /// The source's name.
    pub fn name(&self) -> &str {
        &self.policy.name
    }

    /// The limits and the verifier in front of the store.
    pub fn gate(&self) -> &Gate {
        &self.policy.gate
    }

    /// Has workers run `handler` for the event types that fit `pattern`, where `*` stands for any text.
    /// The names in the provider's SDK fit too, such as GitHub's `issues.opened`.
    ///
    /// Each event goes to one handler: the one whose pattern fits it most precisely.
    ///
    /// # Panics
    ///
    /// If the pattern already has a handler, or is in the source's `ignore`.
    #[track_caller]
    pub fn on<H, F>(&self, pattern: &str, handler: H) -> &Self
    where
        H: Fn(Event) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.default_consumer().on(pattern, handler);
        self
    }

    /// Like [`on`](Self::on), with the body read as a `T`. A body that is no `T` fails for good.
    #[track_caller]
    pub fn on_json<T, F>(
        &self,
        pattern: &str,
        handler: impl Fn(Event, T) -> F + Send + Sync + 'static,
    ) -> &Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.default_consumer().on_json(pattern, handler);
        self
    }

    #[doc(hidden)]
    pub fn try_on<H, F>(&self, pattern: &str, handler: H) -> Result<(), Error>
    where
        H: Fn(Event) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.default_consumer().try_on(pattern, handler)
    }

    pub(crate) fn is_removed(&self) -> bool {
        self.policy.is_removed.load(Ordering::Relaxed)
    }

    pub(crate) fn inbox(&self) -> &Inbox {
        &self.inbox
    }

    pub(crate) fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }
}

/// Sources and consumers are named in URLs, labels and keys.
pub(crate) fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    if !(1..=LONGEST_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
        return Err(Error::config(
            "a name is 1 to 64 letters, digits, hyphens and underscores",
        ));
    }
    Ok(())
}

impl Policy {
    pub(crate) fn default_consumer(&self) -> &Arc<Subscriber> {
        &self.consumers.default
    }

    pub(crate) fn catches_up(&self) -> bool {
        #[cfg(feature = "catch-up")]
        return self.catch_up.is_some();
        #[cfg(not(feature = "catch-up"))]
        false
    }

    /// Some providers need another status for some kinds of request.
    pub(crate) fn accept_for(&self, verified: &Verified) -> Answer {
        match verified.accept_status() {
            status if self.has_own_status || status == self.accept.status => self.accept.clone(),
            status => Answer::status_alone(status),
        }
    }

    pub(crate) fn inbox_id(&self) -> &str {
        let known = self.inbox_id.get();
        known.expect("a source is remembered before it admits or claims an event")
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}
