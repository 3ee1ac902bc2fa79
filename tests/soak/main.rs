//! Events with duplicates and conflicts, while receiver, workers and PostgreSQL are killed.
//!
//! Most come from the real sender, for many tenants. The rest are Stripe's, and some of those come only by catching up.
//! There are three consumers: two write to the database, and a destination is down for the middle third of the run.
//!
//! `ONCEHOOK_SOAK_EVENTS` sets the length and `ONCEHOOK_SOAK_SEED` the seed. `--nocapture` shows progress and the report.

// Memory is read from /proc.
#![cfg(target_os = "linux")]

mod application;
mod mail;
mod plan;
mod site;
mod traffic;

use std::time::{Duration, Instant};

use fastrand::Rng;
use oncehook_axum::{Inbox, SourceStats, State};
use oncehook_rig::common::eventually;
use tokio::task::JoinSet;

use crate::application::WRITERS;
use crate::plan::{Effect, Plan, Way};
use crate::site::{Site, Victim};

const PROGRESS_EVERY: Duration = Duration::from_secs(15);
/// Looking costs the database time too.
const BETWEEN_LOOKS: Duration = Duration::from_millis(30);

#[tokio::test(flavor = "multi_thread")]
async fn no_event_is_lost_and_no_effect_doubled() {
    let plan = Plan::from_environment();
    application::play_part(plan).await;
    let mut run = Run::start("no_event_is_lost_and_no_effect_doubled", plan).await;
    let mut random = Rng::with_seed(plan.seed);
    let mut victims = Vec::from_iter(Victim::ALL.into_iter().cycle().take(plan.kills as usize));
    random.shuffle(&mut victims);

    let outage = plan.kills / 3..plan.kills * 2 / 3;
    for (round, victim) in (0..).zip(victims) {
        if round == outage.end {
            run.await_outage().await;
        }
        run.site.mail.set_down(outage.contains(&round));
        let amounts = plan.round(round);
        (run.sending).spawn(run.site.traffic.clone().publish(amounts.clone()));
        // The kill comes in the thick of the work, however slow the machine is.
        let mark = random.i64(1..=(amounts.end - amounts.start) / 2);
        let booked = run.await_bookings(amounts.start, mark).await;
        run.send_late().await;
        run.site.note_memory(round >= plan.kills / 2);
        let killed_at = Instant::now();
        run.site.kill_and_restart(victim).await;
        run.restarting += killed_at.elapsed();
        (run.sending).spawn(run.site.traffic.clone().contradict(booked));
        while let Some(sent) = run.sending.try_join_next() {
            sent.unwrap();
        }
        run.tell(format_args!("{} events raised", amounts.end));
    }

    run.finish_sending().await;
    let sources = run.await_workers().await;
    run.check(&sources).await;
    run.report().await;
}

struct Run {
    plan: Plan,
    site: Site,
    inbox: Inbox,
    sending: JoinSet<()>,
    began_at: Instant,
    told_at: Instant,
    /// The time that kills and restarts have taken.
    restarting: Duration,
}

impl Run {
    async fn start(test: &'static str, plan: Plan) -> Self {
        let site = Site::start(test, plan).await;
        let inbox = Inbox::open(&site.database).await.unwrap();
        // A consumer starts with new events, and catching up with those after the source first ran.
        eventually("the consumers, and a first pass", async || {
            let sources = inbox.stats().await.ok()?;
            let consumers = sources.iter().flat_map(|source| &source.consumers);
            let catch_up = sources.last()?.catch_up.as_ref()?;
            catch_up.last_good_pass.filter(|_| consumers.count() == 6)
        })
        .await;
        Self {
            sending: JoinSet::new(),
            began_at: Instant::now(),
            told_at: Instant::now(),
            restarting: Duration::ZERO,
            plan,
            site,
            inbox,
        }
    }

    fn tell(&mut self, progress: std::fmt::Arguments) {
        if self.told_at.elapsed() >= PROGRESS_EVERY {
            self.told_at = Instant::now();
            let (all, restarting) = (self.began_at.elapsed(), self.restarting);
            println!("after {all:.0?}, of which {restarting:.0?} in restarts: {progress}");
        }
    }

    async fn await_outage(&self) {
        eventually("the outage to show", async || {
            let shops = self.inbox.stats().await.ok()?.remove(0);
            let mail = shops.consumers.iter().find(|it| it.name == "mail");
            mail?.down_since
        })
        .await;
    }

    /// Waits for `count` of the tenants' events from `first` on, and gives the amount of one.
    async fn await_bookings(&self, first: i64, count: i64) -> i64 {
        let booked =
            "SELECT count(*), max(amount) FROM bookings WHERE amount >= $1 AND tenant IS NOT NULL";
        eventually("progress", async || {
            tokio::time::sleep(BETWEEN_LOOKS).await;
            let row = self.site.books.query_one(booked, &[&first]).await.unwrap();
            (row.get::<_, i64>(0) >= count).then(|| row.get(1))
        })
        .await
    }

    /// Has Stripe send the events that it held back, and that have been booked meanwhile.
    async fn send_late(&mut self) {
        let booked = "SELECT DISTINCT amount FROM bookings WHERE amount = ANY($1)";
        let held_back = self.site.traffic.held_back();
        for row in self.site.books.query(booked, &[&held_back]).await.unwrap() {
            self.sending.spawn(self.site.traffic.send_late(row.get(0)));
        }
    }

    async fn finish_sending(&mut self) {
        std::mem::take(&mut self.sending).join_all().await;
        eventually("catching up", async || {
            self.send_late().await;
            self.site.traffic.held_back().is_empty().then_some(())
        })
        .await;
        std::mem::take(&mut self.sending).join_all().await;
        self.site.traffic.drained().await;
    }

    /// Waits for as long as they make progress.
    async fn await_workers(&mut self) -> Vec<SourceStats> {
        let (mut done, all) = (0, 3 * self.plan.events as u64);
        loop {
            let what = format!("the workers, with {done} of {all} done");
            let sources = eventually(&what, async || {
                tokio::time::sleep(BETWEEN_LOOKS * 5).await;
                let sources = self.inbox.stats().await.ok()?;
                (delivered(&sources) > done).then_some(sources)
            })
            .await;
            done = delivered(&sources);
            if done >= all {
                return sources;
            }
            self.tell(format_args!("{done} of {all} deliveries made"));
        }
    }

    async fn check(&self, sources: &[SourceStats]) {
        let stored: u64 = sources.iter().flat_map(|it| it.states.values()).sum();
        let all = 3 * self.plan.events as u64;
        assert_eq!((stored, delivered(sources)), (all, all), "{sources:#?}");
        let [shops, stripe] = sources else {
            panic!("{sources:#?}")
        };
        assert_eq!(shops.quarantined, self.plan.kills as u64);
        assert_eq!(stripe.catch_up.as_ref().unwrap().lost, 0);

        self.assert_each_once("mail", self.site.mail.effects());
        for (consumer, table) in WRITERS {
            let all = format!("SELECT amount, tenant FROM {table}");
            let rows = self.site.books.query(&all, &[]).await.unwrap();
            let effects = rows.iter().map(|row| (row.get(0), row.get(1)));
            self.assert_each_once(consumer, effects.collect());
        }
    }

    fn assert_each_once(&self, consumer: &str, mut effects: Vec<Effect>) {
        effects.sort_unstable();
        for (amount, effect) in (0..).zip(&effects) {
            assert_eq!(*effect, self.plan.effect(amount), "{consumer}");
        }
        assert_eq!(effects.len() as i64, self.plan.events, "{consumer}");
    }

    async fn report(&mut self) {
        let Plan {
            events,
            seed,
            kills,
            tenants,
            ..
        } = self.plan;
        let time = self.began_at.elapsed();
        println!(
            "seed {seed}: in {time:.0?}, {events} events took effect once for each of 3 consumers, \
             with {tenants} tenants, and {kills} each of kills, conflicts and forgeries"
        );
        let fetched = "SELECT amount FROM bookings WHERE origin = 'fetched'";
        let fetched = self.site.books.query(fetched, &[]).await.unwrap();
        for way in [Way::SentOnce, Way::Raced, Way::NeverSent, Way::SentLate] {
            let came_so = |amount: &i64| self.plan.way(*amount) == way;
            let raised = (0..events).filter(came_so).count();
            let fetched = fetched.iter().map(|row| row.get(0)).filter(came_so).count();
            println!(
                "{way:?}: {raised} of Stripe's events, of which catching up brought {fetched}"
            );
            assert!(fetched == raised || matches!(way, Way::SentOnce | Way::Raced));
        }
        let turned_away = self.site.mail.turned_away();
        println!("{turned_away} requests went to the destination while it was down");
        self.site.note_memory(true);
        self.site.report_memory();
    }
}

/// Over all sources and consumers.
fn delivered(sources: &[SourceStats]) -> u64 {
    sources.iter().map(|it| it.states[&State::Delivered]).sum()
}
