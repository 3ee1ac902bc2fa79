//! What one worker knows of one queue that has work.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use oncehook_support::StoreError;
use oncehook_support::text::printable;

use super::flow::Allowance;
use super::memory::BodyRoom;
use super::slots::Durations;
use super::steering::Steering;
use crate::content::decode_headers;
use crate::route::Route;
use crate::source::{Policy, Subscriber, Takers};
use crate::store::{Claim, ConsumerFacts, Leased, Millis, Queue, Ready, Seq, Standing, Store};

const ANNOUNCE_EVERY: Duration = Duration::from_secs(60);
/// How old the knowledge may be that no process has a handler for a type.
const TAKERS_STAND_FOR: Duration = Duration::from_secs(5);
/// Types can be a stranger's text.
const MOST_TYPES_LOGGED: usize = 1_000;
const ROUTES_PER_WRITE: usize = 100;

pub(super) struct Lane {
    pub(super) queue: Queue,
    pub(super) source: Arc<Policy>,
    pub(super) consumer: Arc<Subscriber>,
    pub(super) steering: Arc<Steering>,
    pub(super) room: BodyRoom,
    pub(super) running: usize,
    pub(super) durations: Durations,
    /// When it was last given a slot, counted in slots.
    pub(super) served: u64,
    pub(super) last_tenant: String,
    /// Those with events to claim.
    pub(super) routes: Vec<Route>,
    announced_at: Option<Instant>,
    takers: Option<(Takers, Instant)>,
    passed_over: HashSet<Route>,
}

impl Lane {
    pub(super) fn new(
        queue: Queue,
        source: Arc<Policy>,
        consumer: Arc<Subscriber>,
        steering: Arc<Steering>,
        room: BodyRoom,
    ) -> Self {
        Self {
            queue,
            source,
            consumer,
            steering,
            room,
            running: 0,
            durations: Durations::UNKNOWN,
            served: 0,
            last_tenant: String::new(),
            routes: Vec::new(),
            announced_at: None,
            takers: None,
            passed_over: HashSet::new(),
        }
    }

    /// Chooses among the queue's ready routes, and gives the time until it has to look again.
    /// `roster` has its source's consumers.
    pub(super) async fn look(
        &mut self,
        store: &dyn Store,
        now: Millis,
        ready: &[Ready],
        roster: &[ConsumerFacts],
    ) -> Result<Option<Duration>, StoreError> {
        let (ours, others): (Vec<_>, Vec<_>) = roster.iter().partition(|it| it.queue == self.queue);
        // An event that `default` still stands in for could be skipped by all, and not be seen as unwanted.
        let is_settling = ours.iter().any(|it| it.is_settling)
            || others.iter().any(|it| it.standing == Standing::StandIn);
        self.announce(store).await?;
        if is_settling || ours.iter().any(|it| it.is_paused) {
            return Ok(None);
        }
        ours.iter().for_each(|it| self.steering.learn(&it.flow));
        let flow = self.steering.flow();
        let wait = |millis: Millis| Some(Duration::from_millis(millis.unsigned_abs()));
        if let millis @ 1.. = flow.wait(now, self.consumer.habits().pace) {
            return Ok(wait(millis));
        }
        if self.consumer.is_default() && self.consumer.handlers.should_ask_after_others() {
            self.consumer
                .handlers
                .learn_of_others(store, &self.queue.source)
                .await?;
        }
        for Ready { route, .. } in ready {
            if self.source.profile.has_aliases() && !route.has_aliases() {
                // Events that still lack their routes are older than those that have them, and must not be overtaken.
                self.routes.clear();
                self.add_aliases(store, route).await?;
                return Ok(Some(Duration::ZERO));
            }
            if self.takes(store, route, !others.is_empty()).await? {
                self.routes.push(route.clone());
            }
        }
        Ok(wait(flow.hold(now)).filter(|left| !left.is_zero()))
    }

    pub(super) fn is_free(&self, now: Millis) -> bool {
        self.steering
            .flow()
            .is_free(now, self.consumer.habits().pace)
    }

    /// Whether its next events wait for no earlier one's result, as they do for an ordering key or a pace.
    pub(super) fn is_unhurried(&self, now: Millis) -> bool {
        let is_capped = self.consumer.habits().pace.concurrency.is_some();
        self.source.order.is_none() && !is_capped && self.is_free(now)
    }

    /// Claims as many of `claim`'s events as the flow allows.
    pub(super) async fn claim(
        &self,
        store: &dyn Store,
        claim: Claim,
        now: Millis,
        newest: Seq,
    ) -> Result<Vec<Leased>, StoreError> {
        let pace = self.consumer.habits().pace;
        if self.is_free(now) {
            return store
                .claim(Claim {
                    most_running: pace.concurrency,
                    ..claim
                })
                .await;
        }
        let Allowance {
            events,
            most_running,
            after,
        } = self
            .steering
            .change(|flow, now| flow.allow(now, pace, claim.limit, newest))
            .await?;
        for after in after.into_iter().filter(|_| events > 0) {
            let leased = store
                .claim(Claim {
                    limit: events,
                    most_running,
                    after,
                    ..claim.clone()
                })
                .await?;
            if !leased.is_empty() {
                return Ok(leased);
            }
        }
        Ok(Vec::new())
    }

    async fn announce(&mut self, store: &dyn Store) -> Result<(), StoreError> {
        // A process that only ignores says nothing of whether the other types have a worker.
        if self.consumer.handlers.has_handler()
            && self
                .announced_at
                .is_none_or(|at| at.elapsed() > ANNOUNCE_EVERY)
        {
            store
                .announce(vec![self.consumer.presence(self.queue.clone())])
                .await?;
            self.announced_at = Some(Instant::now());
        }
        Ok(())
    }

    /// A named consumer takes everything, if only to skip it. So does `default` where it has company, unless
    /// another process has a handler. Alone, it leaves an event for the next deploy.
    async fn takes(
        &mut self,
        store: &dyn Store,
        route: &Route,
        has_company: bool,
    ) -> Result<bool, StoreError> {
        if !self.consumer.is_default() || self.consumer.handlers.take(route) {
            return Ok(true);
        }
        let is_logged =
            self.passed_over.contains(route) || self.passed_over.len() >= MOST_TYPES_LOGGED;
        if is_logged && !has_company {
            return Ok(false);
        }
        let takers = match self
            .takers
            .take()
            .filter(|(_, at)| at.elapsed() < TAKERS_STAND_FOR)
        {
            Some(known) => known,
            None => (Takers::of(store, &self.queue.source).await?, Instant::now()),
        };
        let (takers, _) = self.takers.insert(takers);
        let has_no_handler = takers.pass_over(route);
        // An inline route takes every type, so what it did not get must wait and be shown.
        if has_company && !takers.has_inline_mount() {
            return Ok(has_no_handler);
        }
        if has_no_handler && !is_logged {
            tracing::warn!(
                source = &*self.source.name,
                event_type = &*printable(route.fullest_name()),
                "no worker has a handler for this type, so its events wait; add one, or list it in `ignore`"
            );
        }
        if !is_logged {
            self.passed_over.insert(route.clone());
        }
        Ok(false)
    }

    /// For events that were stored under a profile that had no names for them but their type.
    async fn add_aliases(&self, store: &dyn Store, bare: &Route) -> Result<(), StoreError> {
        let mut routes = Vec::new();
        for seq in store
            .waiting(self.queue.clone(), bare.clone(), ROUTES_PER_WRITE)
            .await?
        {
            let content = store.contents(vec![seq]).await?.pop().unwrap_or_default().1;
            let profile = self.source.profile.clone();
            let aliases = crate::off_thread(move || {
                let headers = decode_headers(&content.headers);
                profile.aliases_of(&headers, content.query.as_deref(), &content.body)
            });
            routes.push((seq, Route::of_names(Some(&bare.0), &aliases.await)));
        }
        store.set_routes(routes).await
    }
}
