//! A worker's slots, and how the free ones are shared between its queues.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::wave::Member;

/// A queue may have this many handlers running for each slot that is free. So one that hangs stops at
/// three quarters of the slots, and the next at three quarters of the rest.
const RUNNING_PER_FREE_SLOT: usize = 3;
pub(super) const QUICK: Duration = Duration::from_millis(20);

pub(super) type LaneId = usize;

/// One of a worker's places for a running handler. Dropping it tells the worker whose it was.
pub(super) struct Slot {
    lane: LaneId,
    taken_at: Instant,
    freed: mpsc::UnboundedSender<Freed>,
    _in_wave: Option<Member>,
}

pub(super) struct Freed {
    pub(super) lane: LaneId,
    pub(super) after: Duration,
}

impl Slot {
    pub(super) fn new(
        lane: LaneId,
        freed: mpsc::UnboundedSender<Freed>,
        in_wave: Option<Member>,
    ) -> Self {
        Self {
            lane,
            taken_at: Instant::now(),
            freed,
            _in_wave: in_wave,
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = self.freed.send(Freed {
            lane: self.lane,
            after: self.taken_at.elapsed(),
        });
    }
}

/// How long a queue's handlers have lately held their slots.
pub(super) struct Durations {
    last: Duration,
    /// It fades with each handler that is quicker.
    pub(super) slowest: Duration,
}

impl Durations {
    pub(super) const UNKNOWN: Self = Self {
        last: QUICK,
        slowest: QUICK,
    };

    pub(super) fn note(&mut self, took: Duration) {
        (self.last, self.slowest) = (took, took.max(self.slowest * 15 / 16));
    }

    pub(super) fn is_quick(&self) -> bool {
        self.last < QUICK
    }
}

/// A queue with events to claim.
pub(super) struct Want {
    pub(super) lane: LaneId,
    pub(super) running: usize,
    /// When it was last given a slot, counted in slots.
    pub(super) served: u64,
    pub(super) given: usize,
    /// Its handlers end at once, so only the last slot is kept from it.
    pub(super) is_quick: bool,
}

impl Want {
    /// Whether it may take one of `free` slots, where other queues could need them.
    fn may_take(&self, free: usize) -> bool {
        let (running, is_the_last) = (self.running + self.given, free == 1);
        (self.is_quick || running < RUNNING_PER_FREE_SLOT * free) && !(is_the_last && running > 0)
    }
}

/// Gives each slot to the queue with the fewest handlers running, and among those to the one that has
/// waited longest. A handler cannot be made to give a slot back, so with `reserve` some stay free.
pub(super) fn share(wants: &mut [Want], free: usize, reserve: bool, mut turn: u64) {
    for left in (1..=free).rev() {
        let next = wants
            .iter_mut()
            .min_by_key(|want| (want.running + want.given, want.served));
        let Some(want) = next.filter(|want| !reserve || want.may_take(left)) else {
            break;
        };
        turn += 1;
        (want.given, want.served) = (want.given + 1, turn);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(running: &[usize], free: usize, reserve: bool) -> Vec<usize> {
        let want = |(lane, &running)| Want {
            lane,
            running,
            served: 0,
            given: 0,
            is_quick: false,
        };
        let mut wants: Vec<_> = running.iter().enumerate().map(want).collect();
        share(&mut wants, free, reserve, 0);
        wants.iter().map(|want| want.given).collect()
    }

    #[test]
    fn one_slow_handler_in_ten_is_remembered_until_they_stop_coming() {
        let (mut durations, ms) = (Durations::UNKNOWN, Duration::from_millis);
        for number in 0..100 {
            durations.note(ms(if number % 10 == 0 { 50 } else { 0 }));
            assert!(durations.slowest > ms(25));
        }
        assert!(durations.is_quick());
        (0..60).for_each(|_| durations.note(ms(0)));
        assert!(durations.slowest < ms(1));
    }

    #[test]
    fn sources_that_hang_one_after_another_leave_room() {
        assert_eq!(given(&[0], 16, false), [16]);
        assert_eq!(given(&[0], 16, true), [12]);
        assert_eq!(given(&[12, 0], 4, true), [0, 3]);
        assert_eq!(given(&[12, 3, 0], 1, true), [0, 0, 1]);
        assert_eq!(given(&[0, 0], 16, true), [7, 7]);
        assert_eq!(given(&[0, 0], 1, true), [1, 0]);
    }
}
