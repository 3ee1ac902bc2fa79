//! From the signed request to the committed effect on PostgreSQL, beside the job queues that users would pick.
//!
//! A round sends a number of events as fast as they are accepted, and ends when the last has taken
//! effect. So accepting quickly gains nothing by itself.

mod payments;
mod stacks;

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use self::payments::Payments;
use self::stacks::{Language, Layout, STACKS, Stack};
use crate::Effort;
use crate::cluster::Cluster;
use crate::deliveries::{Deliveries, Delivery, KIB, Scheme};
use crate::load::{Load, Speed, read_answer, write_request};
use crate::process::Process;
use crate::report::{figure, heading, median, percentile, ratio};
use crate::rounds::{Rounds, Run};
use crate::server::Server;
use crate::store::Store;

/// Enough to open every pool, and for Node to compile what is hot.
const WARM_UP_EVENTS: usize = 1_500;
/// The gaps of the gentle load are random up to this, so that they keep step with no poll.
const LONGEST_GAP: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Choice {
    /// In `queues`, run only the contenders whose names hold one of these texts
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// In `queues`, where a Python or Node app has its worker
    #[arg(long, default_value = "together")]
    workers: Layout,
}

pub(crate) async fn run(effort: Effort, choice: &Choice) -> Result<()> {
    // All stay up throughout, each with its own database and pools.
    let settings = format!("max_connections = 600\n{}", payments::SERVER_SETTING);
    let cluster = Cluster::start(&settings, &[]);
    let is_chosen = |stack: &Stack| {
        choice.only.is_empty() || choice.only.iter().any(|text| stack.name.contains(text))
    };
    let mut entrants = Vec::new();
    for stack in STACKS.into_iter().filter(is_chosen) {
        let entrant = Entrant::start(stack, Store::on(&cluster)?, choice.workers).await;
        entrants.push(entrant.context(stack.name)?);
    }

    heading("Request to committed effect, at 20 requests a second: median and p99");
    for entrant in &entrants {
        let delays = entrant
            .gentle_delays(2 * effort.length())
            .await
            .context(entrant.stack.name)?;
        let [middle, p99] = [0.5, 0.99].map(|share| percentile(delays.iter().copied(), share));
        figure(
            entrant.stack.name,
            format_args!("{middle:>9.1} ms  {p99:.1} ms"),
        );
    }

    for _ in 0..effort.rounds {
        for entrant in &mut entrants {
            let events = (entrant.last_rate * effort.seconds) as usize;
            let (run, cpu) = entrant
                .burst(events, None)
                .await
                .context(entrant.stack.name)?;
            entrant.rounds.push(run);
            entrant.cpu.push(cpu);
        }
    }
    report(&entrants);
    Ok(())
}

fn report(entrants: &[Entrant]) {
    heading(
        "Committed effects, p99 of the answers, and memory of all processes: 1 KiB, 64 connections",
    );
    for entrant in entrants {
        entrant.rounds.print(entrant.stack.name);
    }
    heading("CPU for each event: in the contender's processes, and in PostgreSQL");
    for entrant in entrants {
        let [own, database] = [0, 1].map(|at| median(entrant.cpu.iter().map(|micros| micros[at])));
        figure(
            entrant.stack.name,
            format_args!("{own:>9.0} µs  {database:.0} µs"),
        );
    }
    for language in [Language::Python, Language::Node] {
        let rate = |entrant: &&Entrant| entrant.rounds.speed().per_second as u64;
        let peers = entrants
            .iter()
            .filter(|it| it.stack.peer_in() == Some(language));
        if let Some(best) = peers.max_by_key(rate) {
            heading(&format!("Times the rate of {}", best.stack.name));
            for ours in entrants.iter().filter(|it| it.stack.is_ours_in(language)) {
                ratio(ours.stack.name, &ours.rounds.times(&best.rounds));
            }
        }
    }
}

struct Entrant {
    stack: Stack,
    processes: Vec<Server>,
    payments: Payments,
    database: Process,
    /// Sizes the next round, so that each contender's lasts as long.
    last_rate: f64,
    rounds: Rounds,
    cpu: Vec<[f64; 2]>,
    _store: Store,
}

impl Entrant {
    async fn start(stack: Stack, store: Store, layout: Layout) -> Result<Self> {
        let payments = Payments::create(&store.address, stack.has_marker()).await?;
        let mut entrant = Self {
            stack,
            processes: stack.start(&store, layout)?,
            database: Process::postmaster(&payments.client).await?,
            payments,
            last_rate: 0.0,
            rounds: Rounds::default(),
            cpu: Vec::new(),
            _store: store,
        };
        let repeated = entrant.send_a_forgery_and_a_repeat().await?;
        entrant.burst(WARM_UP_EVENTS, Some(repeated)).await?;
        Ok(entrant)
    }

    fn address(&self) -> &str {
        &self.processes[0].address
    }

    /// Shows that its checks are on. Gives the id of the event that was sent twice.
    async fn send_a_forgery_and_a_repeat(&self) -> Result<String> {
        let (mut stream, deliveries) = self.connect().await?;
        let (event, mut forgery) = (deliveries.next(), deliveries.next());
        forgery.body.push(' ');
        for (delivery, expected) in [(&forgery, 401), (&event, 202), (&event, 202)] {
            let status = send(&mut stream, delivery).await?;
            ensure!(status == expected, "it answered {status}, not {expected}");
        }
        Ok(event.id)
    }

    async fn connect(&self) -> Result<(TcpStream, Deliveries)> {
        let stream = TcpStream::connect(self.address()).await?;
        stream.set_nodelay(true)?;
        Ok((stream, Deliveries::new(Scheme::StandardWebhooks, KIB)))
    }

    /// Also gives the microseconds of CPU for each event: its own, and the database's.
    async fn burst(
        &mut self,
        events: usize,
        sent_before: Option<String>,
    ) -> Result<(Run, [f64; 2])> {
        let load = Load {
            most: events,
            ..Load::usual(Duration::from_secs(600))
        };
        let (before, started) = (self.cpu_seconds()?, SystemTime::now());
        let (answers, mut acknowledged) = load.against(self.address()).await?;
        acknowledged.extend(sent_before);
        let committed = self.payments.take(&acknowledged).await?;
        let after = self.cpu_seconds()?;
        let last = committed.into_iter().max().context("no event was sent")?;
        self.last_rate = events as f64 / last.duration_since(started)?.as_secs_f64();
        let run = Run {
            speed: Speed {
                per_second: self.last_rate,
                ..answers
            },
            peak_mib: self
                .processes
                .iter()
                .map(Server::peak_mib)
                .sum::<Result<_>>()?,
        };
        Ok((
            run,
            [0, 1].map(|at| (after[at] - before[at]) * 1e6 / events as f64),
        ))
    }

    fn cpu_seconds(&self) -> Result<[f64; 2]> {
        let own = self.processes.iter().map(|it| it.process().cpu_seconds());
        Ok([
            own.sum::<Result<_>>()?,
            self.database.cpu_seconds_with_children()?,
        ])
    }

    /// The milliseconds from each request to its effect.
    async fn gentle_delays(&self, length: Duration) -> Result<Vec<f64>> {
        let (mut stream, deliveries) = self.connect().await?;
        let (mut ids, mut sent, started) = (Vec::new(), Vec::new(), SystemTime::now());
        while started.elapsed()? < length {
            tokio::time::sleep(LONGEST_GAP.mul_f64(fastrand::f64())).await;
            let delivery = deliveries.next();
            sent.push(SystemTime::now());
            let status = send(&mut stream, &delivery).await?;
            ensure!(status == 202, "it answered {status}");
            ids.push(delivery.id);
        }
        let committed = self.payments.take(&ids).await?;
        let delay = |(sent, committed): (_, SystemTime)| {
            Ok(committed.duration_since(sent)?.as_secs_f64() * 1e3)
        };
        sent.into_iter().zip(committed).map(delay).collect()
    }
}

async fn send(stream: &mut TcpStream, delivery: &Delivery) -> Result<u16> {
    let mut buffer = Vec::new();
    write_request(&mut buffer, delivery, None)?;
    stream.write_all(&buffer).await?;
    read_answer(stream, &mut buffer).await
}
