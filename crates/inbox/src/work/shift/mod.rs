//! A running worker: it keeps its slots full, fairly between queues, and sleeps when nothing is due.

use std::collections::HashMap;
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use oncehook_support::StoreError;
use tokio::sync::{mpsc, watch};
use tokio::task::{self, JoinError, JoinSet};

use super::Worker;
use super::attempt::Attempt;
use super::lanes::Lanes;
use super::slots::{self, Freed, LaneId, Slot, Want};
use super::wave::Wave;
use crate::AttemptResult;
use crate::lease::{Held, count_attempts};
use crate::store::{Claim, Lease, Leased, SUSPECT_AFTER_LOSSES, Seq};

/// How soon work from another process is seen, at worst.
const POLL: Duration = Duration::from_millis(500);
const QUICKEST_POLL: Duration = Duration::from_millis(10);
/// A worker that has been idle for some time looks again after one part in this many of that.
const POLLS_PER_IDLE_TIME: u32 = 20;
/// It rests for at least this many times as long as looking takes.
const REST_PER_SURVEY: u32 = 10;
/// Ready events that we did not get are another worker's, or wait for their ordering key or their turn
/// as a suspect. This wait doubles for as long as claims come back empty.
const CONTENDED_PAUSE: Duration = Duration::from_millis(5);
/// While claims come back full, the store is surveyed only this often.
const SURVEY_STANDS_FOR: Duration = Duration::from_millis(50);
/// A worker that keeps up with a stream would claim a few events at a time, without a pause. Each such call costs a
/// database as much as dozens of events, and takes that from accepting. So it rests between claims. Results never wait,
/// since a crash would have more finished handlers run again.
const REST_IN_A_STREAM: Duration = Duration::from_millis(20);
const HAND_BACK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Shift {
    worker: Worker,
    lanes: Lanes,
    attempts: JoinSet<()>,
    running: usize,
    /// The event of each attempt, until its result is recorded.
    in_hand: HashMap<task::Id, (LaneId, Seq)>,
    /// Suspects run one at a time, so that the next crash shows which of them causes it.
    suspect: Option<task::Id>,
    claims: usize,
    started: u64,
    /// Counts the slots that were given out.
    turn: u64,
    freed: (mpsc::UnboundedSender<Freed>, mpsc::UnboundedReceiver<Freed>),
    /// The quick handlers among those that were started last.
    wave: Wave,
    recall: watch::Sender<()>,
    /// When the store was surveyed, while that can still be trusted.
    surveyed_at: Option<Instant>,
    survey_took: Duration,
    last_started_at: Option<Instant>,
    next_due: Duration,
    contended_pause: Duration,
    /// Set while it keeps up with a stream. A drain never rests, since its caller is waiting.
    rests_until: Option<tokio::time::Instant>,
}

impl Shift {
    pub(super) fn new(worker: Worker) -> Self {
        Self {
            lanes: Lanes::new(worker.inbox.clone()),
            worker,
            attempts: JoinSet::new(),
            running: 0,
            in_hand: HashMap::new(),
            suspect: None,
            claims: 0,
            started: 0,
            turn: 0,
            freed: mpsc::unbounded_channel(),
            wave: Wave::after(Duration::ZERO),
            recall: watch::Sender::new(()),
            surveyed_at: None,
            survey_took: Duration::ZERO,
            last_started_at: None,
            next_due: POLL,
            contended_pause: CONTENDED_PAUSE,
            rests_until: None,
        }
    }

    pub(super) async fn work_until(&mut self, stop: impl Future<Output = ()>) {
        let (inbox, mut stop) = (self.worker.inbox.clone(), pin!(stop));
        let mut in_outage = false;
        while !inbox.is_closed() {
            let new_work = inbox.new_work();
            let filled = self.fill().await;
            if let Err(error) = &filled
                && !in_outage
            {
                tracing::error!(%error, "events cannot be claimed until the store is back");
            }
            in_outage = filled.is_err();
            let has_room = self.free_slots() > 0;
            tokio::select! {
                biased;
                () = &mut stop => return,
                () = self.pause() => {}
                () = new_work, if has_room && !in_outage => self.collect().await,
            }
            if let Some(rested) = self.rests_until.take() {
                tokio::select! {
                    biased;
                    () = &mut stop => return,
                    () = tokio::time::sleep_until(rested) => self.collect().await,
                }
            }
        }
    }

    pub(super) async fn drain_until(
        &mut self,
        stop: impl Future<Output = ()>,
    ) -> Result<u64, StoreError> {
        let mut stop = pin!(stop);
        loop {
            // A result that is still being recorded may make another event due.
            let was_idle = self.attempts.is_empty();
            let any_due = self.fill().await?;
            if was_idle && !any_due {
                return Ok(self.started);
            }
            tokio::select! {
                biased;
                () = &mut stop => return Ok(self.started),
                () = self.pause() => {}
            }
        }
    }

    /// Lets running handlers finish within the grace time, and hands the rest back.
    pub(super) async fn end(mut self) {
        for patience in [self.worker.grace, HAND_BACK_PATIENCE] {
            let _ = tokio::time::timeout(patience, async {
                while self.attempts.join_next().await.is_some() {}
            })
            .await;
            self.recall.send_replace(());
        }
    }

    fn free_slots(&self) -> usize {
        self.worker.concurrency - self.running
    }

    /// Waits until there may be more to claim.
    async fn pause(&mut self) {
        tokio::select! {
            Some(freed) = self.freed.1.recv() => self.free(freed),
            Some(ended) = self.attempts.join_next_with_id() => self.let_go(ended),
            () = tokio::time::sleep(self.next_due) => {}
        }
        self.collect().await;
    }

    /// Takes back the slots and attempts that have ended.
    async fn collect(&mut self) {
        // Quick handlers end together. Letting them do so makes one large claim of many small ones.
        self.wave.passed().await;
        loop {
            tokio::task::yield_now().await;
            if self.freed.1.is_empty() {
                break;
            }
            while let Ok(freed) = self.freed.1.try_recv() {
                self.free(freed);
            }
        }
        while let Some(ended) = self.attempts.try_join_next_with_id() {
            self.let_go(ended);
        }
    }

    fn free(&mut self, Freed { lane, after }: Freed) {
        self.running -= 1;
        let lane = &mut self.lanes[lane];
        lane.running -= 1;
        lane.durations.note(after);
    }

    fn let_go(&mut self, ended: Result<(task::Id, ()), JoinError>) {
        let attempt = ended.map_or_else(|error| error.id(), |(id, ())| id);
        self.in_hand.remove(&attempt);
        self.suspect.take_if(|suspect| *suspect == attempt);
    }

    /// Claims events for the free slots. False if none was due.
    async fn fill(&mut self) -> Result<bool, StoreError> {
        self.next_due = POLL;
        if self.free_slots() == 0 {
            return Ok(true);
        }
        let surveyed_at = match self
            .surveyed_at
            .take()
            .filter(|at| at.elapsed() < SURVEY_STANDS_FOR)
        {
            Some(at) => at,
            None => {
                let in_hand = self.in_hand.values().map(|(lane, _)| *lane).collect();
                let began = Instant::now();
                let next_due = self.lanes.survey(&in_hand).await?;
                self.survey_took = began.elapsed();
                self.next_due = next_due.map_or(POLL, |wait| wait.min(POLL));
                Instant::now()
            }
        };
        let lease = Lease::new(self.worker.lease, self.worker.name.clone());
        let shares = self.share_free_slots();
        let claims = self.claims_for(&shares, &lease).into_iter().zip(&shares);
        let began = Instant::now();
        let claimed =
            join_all(claims.map(|(claim, share)| self.lanes.claim(share.lane, claim))).await;
        self.wave = Wave::after(began.elapsed());

        let is_behind = self.next_due.is_zero();
        let (started_before, mut all_full, mut error) = (self.started, true, None);
        let (mut any_free, mut all_free) = (false, true);
        let is_stream = claimed.iter().flatten().flatten().nth(1).is_some();
        let mut may_rest = is_stream && !is_behind && self.none_else_would_wait(&shares);
        for (share, leased) in shares.iter().zip(claimed) {
            let leased = leased
                .map_err(|failed| error = Some(failed))
                .unwrap_or_default();
            let is_free = self.lanes.is_free(share.lane);
            (any_free, all_free) = (any_free || is_free, all_free && is_free);
            all_full &= leased.len() == share.given;
            may_rest &= self.lanes.is_unhurried(share.lane)
                && leased.len() < share.given
                && self.lanes.are_fresh(&leased);
            for leased in leased {
                self.start(share.lane, leased, &lease);
            }
        }
        self.rests_until = may_rest.then(|| tokio::time::Instant::now() + REST_IN_A_STREAM);
        let has_started = self.started > started_before;
        if has_started {
            self.last_started_at = Some(Instant::now());
        }
        if has_started || shares.is_empty() {
            self.contended_pause = CONTENDED_PAUSE;
        }
        if let Some(error) = error {
            return Err(error);
        }
        if all_full {
            let idle = self
                .last_started_at
                .map_or(Duration::MAX, |at| at.elapsed());
            self.next_due = self.next_due.min(poll_after(idle, self.survey_took));
        } else {
            self.next_due = self.next_due.min(self.contended_pause);
            self.contended_pause = POLL.min(self.contended_pause * 2);
        }
        let stands = all_full && all_free && !is_behind && !shares.is_empty();
        self.surveyed_at = Some(surveyed_at).filter(|_| stands);
        Ok(is_behind || has_started || any_free)
    }

    /// A rest holds up every queue: also one that got no slot, or whose next event waits for a result.
    fn none_else_would_wait(&self, shares: &[Want]) -> bool {
        let mut in_hand = self.in_hand.values();
        shares.len() == self.lanes.due() && in_hand.all(|(lane, _)| self.lanes.is_unhurried(*lane))
    }

    fn share_free_slots(&mut self) -> Vec<Want> {
        let mut wants = self.lanes.wants();
        let free = self.free_slots();
        slots::share(&mut wants, free, self.lanes.has_rivals(), self.turn);
        self.turn += free as u64;
        wants.retain(|want| want.given > 0);
        for want in &wants {
            self.lanes[want.lane].served = want.served;
        }
        wants
    }

    fn claims_for(&mut self, shares: &[Want], lease: &Lease) -> Vec<Claim> {
        self.claims += 1;
        // The queues take turns to be asked for a suspect.
        let asked = (self.suspect.is_none() && self.lanes.has_suspects())
            .then(|| self.claims % shares.len().max(1));
        let claim = |(place, share): (usize, &Want)| {
            let lane = &self.lanes[share.lane];
            let in_hand = self
                .in_hand
                .values()
                .filter(|(lane, _)| *lane == share.lane);
            Claim {
                queue: lane.queue.clone(),
                routes: lane.routes.clone(),
                after_tenant: lane.last_tenant.clone(),
                after: 0,
                limit: share.given,
                most_running: None,
                lease: lease.clone(),
                in_hand: in_hand.map(|(_, seq)| *seq).collect(),
                takes_suspect: asked == Some(place),
            }
        };
        shares.iter().enumerate().map(claim).collect()
    }

    fn start(&mut self, id: LaneId, leased: Leased, lease: &Lease) {
        let (lane, seq, losses) = (
            &mut self.lanes[id],
            leased.claimed.seq,
            leased.claimed.losses,
        );
        lane.running += 1;
        lane.last_tenant = leased.claimed.envelope.tenant.clone().unwrap_or_default();
        self.running += 1;
        self.started += 1;
        if losses > 0 {
            count_attempts(&lane.source.name, AttemptResult::Lost, 1);
        }
        let attempt = Attempt {
            held: Held {
                inbox: self.worker.inbox.clone(),
                queue: lane.queue.clone(),
                events: [seq].into(),
                received_at: leased.claimed.received_at,
                lease: lease.clone(),
            },
            source: lane.source.clone(),
            consumer: lane.consumer.clone(),
            steering: lane.steering.clone(),
            room: lane.room.clone(),
            timeout: self.worker.timeout,
            recall: self.recall.subscribe(),
        };
        let slot = Slot::new(
            id,
            self.freed.0.clone(),
            self.wave.admit(lane.durations.slowest),
        );
        let attempt = self.attempts.spawn(attempt.run(leased, slot)).id();
        self.in_hand.insert(attempt, (id, seq));
        if losses >= SUSPECT_AFTER_LOSSES {
            self.suspect = Some(attempt);
        }
    }
}

/// Events come in runs, so a worker that has just had one looks for other processes' work sooner.
fn poll_after(idle: Duration, survey_took: Duration) -> Duration {
    (idle / POLLS_PER_IDLE_TIME)
        .max(survey_took * REST_PER_SURVEY)
        .clamp(QUICKEST_POLL, POLL)
}

#[cfg(all(test, feature = "sqlite"))]
mod tests;
