//! Keeps batches large under a stream of events.
//!
//! A worker that keeps up would claim a few events at a time, without a pause. Each such call costs a database as much
//! as dozens of events, and takes that from accepting. So it then claims on a beat. Results never wait for one, since a
//! crash would have more finished handlers run again.

use std::time::Duration;

use tokio::time::Instant;

const PERIOD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(super) struct Beat(Instant);

impl Beat {
    pub(super) fn start() -> Self {
        Self(Instant::now())
    }

    /// The first one after `now`.
    pub(super) fn after(self, now: Instant) -> Instant {
        let into_period = (now - self.0).as_nanos() % PERIOD.as_nanos();
        now + PERIOD - Duration::from_nanos(into_period as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_who_ask_within_one_period_get_its_end() {
        let beat = Beat::start();
        let at = |millis| beat.0 + Duration::from_millis(millis);
        for (now, next) in [(0, 20), (1, 20), (19, 20), (20, 40), (3_600_005, 3_600_020)] {
            assert_eq!(beat.after(at(now)), at(next));
        }
    }
}
