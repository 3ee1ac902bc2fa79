//! A worker's lanes. There is one only for a queue that has lately had work, so idle sources cost nothing.

use std::collections::{HashMap, HashSet};
use std::ops::{Index, IndexMut};
use std::time::{Duration, Instant};

use oncehook_support::StoreError;

use super::lane::Lane;
use super::memory::BodyRoom;
use super::slots::{LaneId, Want};
use super::steering::Steering;
use crate::Inbox;
use crate::source::rosters;
use crate::store::{Claim, Leased, Millis, Queue, Ready, Survey};

/// A lane outlasts its work by this long, so that a steady trickle does not announce itself each time.
const IDLE_LANE_STAYS: Duration = Duration::from_secs(60);
const FRESH_FOR: Millis = 100;

pub(super) struct Lanes {
    inbox: Inbox,
    lanes: HashMap<LaneId, Lane>,
    /// Each queue's lane, and when it last had work.
    by_queue: HashMap<Queue, (LaneId, Instant)>,
    next_id: LaneId,
    swept_at: Instant,
    /// Those that had events to claim at the last survey.
    due: Vec<LaneId>,
    /// The last survey, without its lists.
    outlook: Survey,
    room: BodyRoom,
    /// The registry's count of changes, and whether it then had more than one consumer.
    rivals: Option<(u64, bool)>,
}

impl Lanes {
    pub(super) fn new(inbox: Inbox) -> Self {
        Self {
            inbox,
            lanes: HashMap::new(),
            by_queue: HashMap::new(),
            next_id: 0,
            swept_at: Instant::now(),
            due: Vec::new(),
            outlook: Survey::default(),
            room: BodyRoom::new(),
            rivals: None,
        }
    }

    /// Learns what can be claimed, and gives the time until more may be. Zero asks for another survey.
    pub(super) async fn survey(
        &mut self,
        in_hand: &HashSet<LaneId>,
    ) -> Result<Option<Duration>, StoreError> {
        self.due.clear();
        self.sweep(in_hand);
        let inbox = self.inbox.clone();
        inbox.enrol(None).await?;
        self.outlook = inbox.store().survey(false).await?;
        let ready = std::mem::take(&mut self.outlook.ready);
        let rosters = rosters(std::mem::take(&mut self.outlook.consumers));
        let Survey {
            now,
            is_behind,
            next_due,
            ..
        } = self.outlook;
        let next_due = if is_behind { Some(now) } else { next_due };
        let mut wait =
            next_due.map(|due| Duration::from_millis((due - now).try_into().unwrap_or(0)));
        for ready in ready.chunk_by(|one, next| one.queue == next.queue) {
            let Ready { queue, .. } = &ready[0];
            let Some(id) = self.lane_for(queue) else {
                continue;
            };
            let roster = rosters.get(&queue.source).map_or(&[][..], Vec::as_slice);
            self[id].routes.clear();
            let lanes_wait = self[id].look(inbox.store(), now, ready, roster).await?;
            wait = wait.into_iter().chain(lanes_wait).min();
            if !self[id].routes.is_empty() {
                self.due.push(id);
            }
        }
        Ok(wait)
    }

    /// `None` if this process has no handlers for the queue. A reload may have changed them.
    fn lane_for(&mut self, queue: &Queue) -> Option<LaneId> {
        let source = self.inbox.registry().get(&queue.source)?;
        let consumer = source.consumers.by_key(&queue.consumer)?;
        let (id, busy_at) = self.by_queue.entry(queue.clone()).or_insert_with(|| {
            self.next_id += 1;
            (self.next_id, Instant::now())
        });
        *busy_at = Instant::now();
        let lane = self.lanes.entry(*id).or_insert_with(|| {
            let steering = Steering::new(self.inbox.clone(), queue.clone());
            Lane::new(
                queue.clone(),
                source.clone(),
                consumer.clone(),
                steering,
                self.room.for_another_source(),
            )
        });
        (lane.source, lane.consumer) = (source, consumer);
        Some(*id)
    }

    fn sweep(&mut self, in_hand: &HashSet<LaneId>) {
        if self.swept_at.elapsed() < IDLE_LANE_STAYS {
            return;
        }
        self.swept_at = Instant::now();
        self.by_queue.retain(|_, (id, busy_at)| {
            let stays = busy_at.elapsed() < IDLE_LANE_STAYS
                || in_hand.contains(id)
                || self.lanes[id].running > 0;
            stays || self.lanes.remove(id).is_none()
        });
    }

    pub(super) fn wants(&self) -> Vec<Want> {
        let want = |&id: &LaneId| {
            let lane = &self[id];
            Want {
                lane: id,
                running: lane.running,
                served: lane.served,
                given: 0,
                is_quick: lane.durations.is_quick(),
            }
        };
        self.due.iter().map(want).collect()
    }

    /// Whether one queue's handlers could keep another's from a slot.
    pub(super) fn has_rivals(&mut self) -> bool {
        let (registry, changes) = (self.inbox.registry(), self.inbox.registry().changes());
        let known = self.rivals.filter(|(at, _)| *at == changes);
        let counted = known.unwrap_or_else(|| {
            let mut consumers = registry
                .all()
                .into_iter()
                .flat_map(|source| source.consumers.with_handlers());
            (changes, consumers.nth(1).is_some())
        });
        self.rivals.insert(counted).1
    }

    /// How many have work.
    pub(super) fn due(&self) -> usize {
        self.due.len()
    }

    pub(super) fn has_suspects(&self) -> bool {
        self.outlook.has_suspects
    }

    pub(super) fn is_free(&self, id: LaneId) -> bool {
        self[id].is_free(self.outlook.now)
    }

    pub(super) fn is_unhurried(&self, id: LaneId) -> bool {
        self[id].is_unhurried(self.outlook.now)
    }

    /// Whether no backlog shows in these. A short claim alone may only mean that one tenant had little.
    pub(super) fn are_fresh(&self, leased: &[Leased]) -> bool {
        let age = |it: &Leased| self.outlook.now - it.claimed.received_at;
        leased.iter().all(|it| age(it) < FRESH_FOR)
    }

    pub(super) async fn claim(&self, id: LaneId, claim: Claim) -> Result<Vec<Leased>, StoreError> {
        self[id]
            .claim(
                self.inbox.store(),
                claim,
                self.outlook.now,
                self.outlook.highest,
            )
            .await
    }
}

impl Index<LaneId> for Lanes {
    type Output = Lane;

    fn index(&self, id: LaneId) -> &Lane {
        &self.lanes[&id]
    }
}

impl IndexMut<LaneId> for Lanes {
    fn index_mut(&mut self, id: LaneId) -> &mut Lane {
        self.lanes
            .get_mut(&id)
            .expect("a lane stays while it has work")
    }
}
