//! Handlers that were started together, and should end sooner than another claim could come back.
//!
//! Claiming as soon as the first of them ends would split the slots into small groups, each with a claim and a commit of
//! its own. Waiting for them all costs at most the time of one claim, rounded up to the timer's millisecond.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::slots::QUICK;

/// The wave waits until this is dropped.
pub(super) type Member = watch::Receiver<()>;

pub(super) struct Wave {
    members: watch::Sender<()>,
    patience: Duration,
    ends_at: Instant,
}

impl Wave {
    pub(super) fn after(claim_took: Duration) -> Self {
        // A claim that waited for a lock says nothing of the next.
        let patience = claim_took.min(QUICK);
        Self {
            members: watch::Sender::new(()),
            patience,
            ends_at: Instant::now() + patience,
        }
    }

    /// Takes a handler in if the slowest that its queue has lately had would have ended in time.
    pub(super) fn admit(&self, slowest: Duration) -> Option<Member> {
        (slowest < self.patience).then(|| self.members.subscribe())
    }

    #[cfg(all(test, feature = "sqlite"))]
    pub(super) fn waits_for(&self) -> usize {
        self.members.receiver_count()
    }

    pub(super) async fn passed(&self) {
        let _ = timeout_at(self.ends_at, self.members.closed()).await;
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const CLAIM: Duration = Duration::from_millis(5);
    const HOUR: Duration = Duration::from_secs(3_600);

    #[tokio::test]
    async fn it_waits_for_each_handler_that_is_quicker_than_a_claim() {
        let mut wave = Wave::after(CLAIM);
        wave.ends_at += HOUR;
        let [first, second, _slow] = [CLAIM / 2, CLAIM / 2, 2 * CLAIM].map(|took| wave.admit(took));
        for member in [first, second] {
            assert!(wave.passed().now_or_never().is_none());
            drop(member);
        }
        assert!(wave.passed().now_or_never().is_some());
    }

    #[tokio::test]
    async fn one_that_hangs_is_left_behind_however_slow_the_claim_was() {
        let wave = Wave::after(HOUR);
        assert_eq!(wave.patience, QUICK);
        let _hanging = wave.admit(Duration::ZERO).unwrap();
        assert!(tokio::time::timeout(HOUR / 60, wave.passed()).await.is_ok());
    }
}
