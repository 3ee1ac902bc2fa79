//! How long things are kept.

mod sweep;

use std::time::Duration;

use oncehook_verify::Verifier;

pub(crate) use self::sweep::{Rule, Sweep, retain_while_open};
use crate::Error;

const DAY: Duration = Duration::from_secs(86_400);
const DEFAULT_KEEP: Duration = DAY.saturating_mul(30);
const DEFAULT_KEEP_KEYS: Duration = DAY.saturating_mul(90);
const DEFAULT_KEEP_REFUSED: Duration = DAY.saturating_mul(3);

/// What the user asked for.
#[derive(Default)]
pub(crate) struct Keep {
    pub(crate) bodies: Option<Duration>,
    pub(crate) keys: Option<Duration>,
    pub(crate) attempts: Option<Duration>,
    pub(crate) quarantine: Option<Duration>,
    pub(crate) refused: Option<Duration>,
}

pub(crate) struct Retention {
    bodies: Duration,
    /// `None` is for ever.
    keys: Option<Duration>,
    attempts: Duration,
    quarantine: Duration,
    /// Zero keeps none.
    pub(crate) refused: Duration,
    /// The provider may send an event again for this long.
    pub(crate) key_floor: Duration,
}

impl Keep {
    pub(crate) fn resolve(&self, verifier: &Verifier) -> Result<Retention, Error> {
        let profile = verifier.profile();
        let key_floor = profile.retry_span().saturating_add(verifier.tolerance());
        if self.keys.is_some_and(|keys| keys < key_floor) {
            let hours = key_floor.as_secs().div_ceil(3600);
            return Err(Error::config(format!(
                "keep_keys must be at least {hours}h, since {} may repeat an event for that long",
                profile.name()
            )));
        }
        if self
            .keys
            .zip(self.bodies)
            .is_some_and(|(keys, bodies)| keys < bodies)
        {
            return Err(Error::config(
                "keep_keys must be at least keep_bodies, since a body goes with its key",
            ));
        }
        let bodies = self.bodies.unwrap_or(DEFAULT_KEEP);
        // Where no time is signed, the key is the only bar to a replay. Where an id is made from bytes
        // that a later event can share, that event would get the id again, and its idempotency key.
        let default_keys = (verifier.coverage().time() && !profile.repeats_look_alike())
            .then(|| DEFAULT_KEEP_KEYS.max(key_floor).max(bodies));
        let keys = self.keys.or(default_keys);
        // A kept repeat must still find its event's key.
        let while_known = keys.map_or(Duration::MAX, |keys| keys - verifier.tolerance());
        Ok(Retention {
            bodies,
            keys,
            refused: self
                .refused
                .unwrap_or(DEFAULT_KEEP_REFUSED)
                .min(while_known),
            attempts: self.attempts.unwrap_or(DEFAULT_KEEP),
            quarantine: self.quarantine.unwrap_or(DEFAULT_KEEP),
            key_floor,
        })
    }
}

impl Retention {
    pub(crate) fn delivery_ids(&self) -> Duration {
        self.keys.unwrap_or(DEFAULT_KEEP_KEYS.max(self.key_floor))
    }
}
