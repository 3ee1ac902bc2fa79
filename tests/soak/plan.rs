//! The size of a run, and the way by which each event comes. An event is known by its amount.

use std::ops::Range;
use std::time::Duration;

const EVENTS_A_KILL_AT_MOST: i64 = 2500;
const KILLS_AT_LEAST: i64 = 9;
const EVENTS_AT_LEAST: i64 = 10 * KILLS_AT_LEAST;
const TENANTS: (i64, i64) = (12, 500);
/// Each pass of catch-up lists the last quarter of an hour, which is most of them.
const STRIPE_EVENTS_AT_MOST: i64 = 20_000;

/// An amount, and the tenant that it was for.
pub(crate) type Effect = (i64, Option<String>);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Way {
    /// From the reference sender, to this tenant.
    Tenant(i64),
    /// Stripe sends it once, whatever comes of that.
    SentOnce,
    /// Only catch-up brings it.
    NeverSent,
    /// Stripe sends it when catch-up may be fetching it.
    Raced,
    /// Stripe sends it once catch-up has brought it.
    SentLate,
}

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) events: i64,
    pub(crate) seed: u64,
    pub(crate) kills: i64,
    pub(crate) tenants: i64,
    /// One event in this many is Stripe's.
    stride: i64,
}

impl Plan {
    /// The application's processes inherit the variables, and so have the same.
    pub(crate) fn from_environment() -> Self {
        let events = setting("ONCEHOOK_SOAK_EVENTS", 360).max(EVENTS_AT_LEAST);
        Self {
            events,
            seed: setting("ONCEHOOK_SOAK_SEED", 1),
            kills: KILLS_AT_LEAST.max(events / EVENTS_A_KILL_AT_MOST),
            tenants: (events / 100).clamp(TENANTS.0, TENANTS.1),
            stride: (events / STRIPE_EVENTS_AT_MOST).max(5),
        }
    }

    /// The events that are raised before one kill.
    pub(crate) fn round(&self, round: i64) -> Range<i64> {
        self.events * round / self.kills..self.events * (round + 1) / self.kills
    }

    /// A longer run has longer listings, so it makes fewer passes.
    pub(crate) fn catch_up_every(&self) -> Duration {
        Duration::from_micros(300_000 + 5 * self.events as u64).min(Duration::from_secs(6))
    }

    /// A short run waits for the leases of killed workers. A long one has other work meanwhile, and saves renewals.
    pub(crate) fn lease(&self) -> Duration {
        Duration::from_secs(if self.kills > KILLS_AT_LEAST { 4 } else { 1 })
    }

    pub(crate) fn way(&self, amount: i64) -> Way {
        let ways = [Way::SentOnce, Way::NeverSent, Way::Raced, Way::SentLate];
        match amount % self.stride {
            0 => ways[(amount / self.stride) as usize % ways.len()],
            _ => Way::Tenant(self.place(amount) % self.tenants),
        }
    }

    /// Of a tenant's event. Every tenant has the same ids.
    pub(crate) fn event_id(&self, amount: i64) -> String {
        format!("evt_{}", self.place(amount) / self.tenants)
    }

    pub(crate) fn effect(&self, amount: i64) -> Effect {
        match self.way(amount) {
            Way::Tenant(number) => (amount, Some(tenant(number))),
            _ => (amount, None),
        }
    }

    /// Among the tenants' events.
    fn place(&self, amount: i64) -> i64 {
        amount - amount / self.stride - 1
    }
}

pub(crate) fn tenant(number: i64) -> String {
    format!("shop-{number}")
}

pub(crate) fn secret_of(tenant: &str) -> String {
    format!("the-secret-of-{tenant}")
}

fn setting<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| {
        let number = text.parse();
        number.unwrap_or_else(|_| panic!("{name} must be a whole number"))
    })
}
