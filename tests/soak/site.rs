//! The processes of a run, and the memory that they take.

use std::collections::BTreeMap;

use oncehook_axum::Clock;
use oncehook_rig::app::App;
use oncehook_rig::cluster::{Cluster, connect};
use oncehook_rig::common::Process;
use oncehook_rig::providers::{Kind, StandIn};
use tempfile::TempDir;

use crate::application::{MAIL_VARIABLE, STRIPE_SECRET, STRIPE_VARIABLE, TABLES};
use crate::mail::Mail;
use crate::plan::Plan;
use crate::traffic::Traffic;

/// Whole pages in the log mend torn writes, which no kill of a process makes. After each of the many
/// restarts they would be most of the log.
const POSTGRES: &str = "full_page_writes = off\nshared_buffers = 512MB\nmax_wal_size = 4GB";

#[derive(Clone, Copy)]
pub(crate) enum Victim {
    Receiver,
    Worker,
    Postgres,
}

impl Victim {
    pub(crate) const ALL: [Self; 3] = [Self::Receiver, Self::Worker, Self::Postgres];
}

pub(crate) struct Site {
    pub(crate) traffic: Traffic,
    pub(crate) mail: Mail,
    /// Holds the inbox, the bookings and the audits.
    pub(crate) database: String,
    pub(crate) books: tokio_postgres::Client,
    app: App,
    sender: Process,
    receiver: Process,
    worker: Process,
    /// Never killed, so that a leak has the whole run to show in.
    lasting_worker: Process,
    /// Each process's peak, in each half of the run.
    memory: BTreeMap<&'static str, [u64; 2]>,
    cluster: Cluster,
    _folder: TempDir,
}

impl Site {
    pub(crate) async fn start(test: &'static str, plan: Plan) -> Self {
        let (cluster, folder) = (Cluster::start(POSTGRES, &[]), TempDir::new().unwrap());
        let database = cluster.database();
        let books = connect(&database).await;
        books.batch_execute(TABLES).await.unwrap();
        let mail = Mail::start().await;
        let stripe = StandIn::start(Kind::Stripe, STRIPE_SECRET, Clock::system()).await;
        let app = App::new(test, &database, &database)
            .with(MAIL_VARIABLE, &mail.url)
            .with(STRIPE_VARIABLE, &stripe.api);
        let (traffic, sender) = Traffic::start(plan, folder.path(), app.url(), stripe).await;
        Self {
            receiver: app.receiver(),
            worker: app.worker(),
            lasting_worker: app.worker(),
            memory: BTreeMap::new(),
            _folder: folder,
            traffic,
            app,
            mail,
            database,
            books,
            sender,
            cluster,
        }
    }

    pub(crate) async fn kill_and_restart(&mut self, victim: Victim) {
        match victim {
            Victim::Receiver => {
                self.receiver.kill();
                self.receiver = self.app.receiver();
            }
            Victim::Worker => {
                self.worker.kill();
                self.worker = self.app.worker();
            }
            Victim::Postgres => {
                self.cluster.crash();
                self.cluster.restart();
                self.books = connect(&self.database).await;
            }
        }
    }

    /// Also checks that none has ended of its own accord.
    pub(crate) fn note_memory(&mut self, second_half: bool) {
        for (name, process) in [
            ("sender", &mut self.sender),
            ("receiver", &mut self.receiver),
            ("worker", &mut self.worker),
            ("lasting worker", &mut self.lasting_worker),
        ] {
            assert!(process.is_running(), "{name}: {}", process.stderr());
            let peak = &mut self.memory.entry(name).or_default()[usize::from(second_half)];
            *peak = process.peak_memory().max(*peak);
        }
    }

    pub(crate) fn report_memory(&self) {
        for (name, peaks) in &self.memory {
            let [first, second] = peaks.map(|bytes| bytes >> 20);
            println!(
                "{name}: peak memory {first} MiB in the first half, {second} MiB in the second"
            );
        }
    }
}
