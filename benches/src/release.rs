//! An earlier release's `serve` and sender beside this one's.
//!
//! A difference of a few percent is less than the machine's drift over a second. So both stay up,
//! and take many short turns, each going first as often as the other.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use tokio::sync::mpsc;

use crate::Effort;
use crate::accept::{Contender, slow_sync};
use crate::deliveries::{KIB, SECRET, Scheme};
use crate::load::Load;
use crate::report::{figure, heading, median, ratio, result};
use crate::rounds::Rounds;
use crate::sender::Sending;
use crate::server::{Server, oncehook};
use crate::store::{DATABASES, Database, Store};

/// Events that are forwarded in a round, for each of its seconds.
const FORWARDED: f64 = 1_000.0;
/// Likewise, those that a sender is given.
const RAISED: f64 = 400.0;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn given(release: Option<&Path>) -> Option<Contender<'_>> {
    if release.is_none() {
        heading("Skipped: a section that needs --release");
    }
    release.map(Contender::Released)
}

pub(crate) async fn run(effort: Effort, release: Option<&Path>) -> Result<()> {
    let Some((released, program)) = given(release).zip(release) else {
        return Ok(());
    };
    let (usual, slow_sync) = (Load::usual(effort.length() / 12), slow_sync()?);
    for (store, database) in DATABASES {
        let race = Race {
            contenders: [released, Contender::Serve],
            store,
            database,
            turns: 2 * effort.rounds,
            with_repeats: false,
            preload: None,
        };
        for scheme in [Scheme::StandardWebhooks, Scheme::GitHub] {
            let race = Race {
                with_repeats: true,
                ..race
            };
            race.accepting(scheme.provider(), Load { scheme, ..usual })
                .await?;
        }
        race.accepting(
            "one connection",
            Load {
                connections: 1,
                ..usual
            },
        )
        .await?;
        race.accepting(
            "20 KiB",
            Load {
                body_size: 20 * KIB,
                ..usual
            },
        )
        .await?;
        // One such request from each connection outlasts a short turn.
        let (fewer, largest) = (
            Race {
                turns: effort.rounds,
                ..race
            },
            Load {
                body_size: KIB * KIB,
                length: 2 * usual.length,
                ..usual
            },
        );
        fewer.accepting("1 MiB", largest).await?;
        if database == Database::Sqlite {
            let race = Race {
                preload: Some(&slow_sync),
                ..fewer
            };
            race.accepting("each sync 5 ms longer", usual).await?;
        }
        fewer
            .forwarding((FORWARDED * effort.seconds) as usize)
            .await?;
    }
    sending(program, effort).await
}

/// Whose turn it is, from first to last: 0 for the earlier release, and 1 for this one.
fn order(turns: usize) -> impl Iterator<Item = usize> {
    [0, 1, 1, 0].into_iter().cycle().take(2 * turns)
}

fn compare_rates(rates: &[Vec<f64>; 2]) {
    for (name, rates) in ["the earlier release", "this one"].iter().zip(rates) {
        let rate = median(rates.iter().copied());
        figure(name, format_args!("{rate:>9.0}/s"));
    }
    let pairs = rates[0].iter().zip(&rates[1]);
    ratio(
        "times its rate",
        &Vec::from_iter(pairs.map(|(theirs, ours)| ours / theirs)),
    );
}

async fn sending(release: &Path, effort: Effort) -> Result<()> {
    let mut senders = [
        Sending::start(Command::new(release)).await?,
        Sending::start(oncehook()?).await?,
    ];
    let mut rates = [Vec::new(), Vec::new()];
    for turn in order(4 * effort.rounds) {
        rates[turn].push(
            senders[turn]
                .turn((RAISED * effort.seconds) as usize)
                .await?,
        );
    }
    heading("Beside the earlier release: the sender, from raising to arrival");
    compare_rates(&rates);
    Ok(())
}

#[derive(Clone, Copy)]
struct Race<'p> {
    /// The earlier release, and this one.
    contenders: [Contender<'p>; 2],
    store: &'static str,
    database: Database,
    turns: usize,
    with_repeats: bool,
    preload: Option<&'p Path>,
}

impl Race<'_> {
    fn heading(self, load: &str) {
        heading(&format!(
            "Beside the earlier release, on {}: {load}",
            self.store
        ));
    }

    async fn accepting(self, name: &str, load: Load) -> Result<()> {
        let (stores, mut running) = (
            [Store::new(self.database)?, Store::new(self.database)?],
            Vec::new(),
        );
        for (contender, store) in self.contenders.into_iter().zip(&stores) {
            running.push(contender.start(store, load, self.preload).await?);
        }
        let [mut new, mut repeats] = <[[Rounds; 2]; 2]>::default();
        for turn in order(self.turns) {
            new[turn].push(running[turn].accept(load).await?);
        }
        self.heading(name);
        self.compare(&new);
        if self.with_repeats {
            for turn in order(self.turns) {
                repeats[turn].push(running[turn].repeat(load).await?);
            }
            self.heading(&format!("{name}, repeats"));
            self.compare(&repeats);
        }
        for contender in running {
            contender.kill_and_check().await?;
        }
        Ok(())
    }

    fn compare(self, rounds: &[Rounds; 2]) {
        for (contender, rounds) in self.contenders.iter().zip(rounds) {
            rounds.print(&contender.name());
        }
        let [theirs, ours] = rounds;
        ratio("times its rate", &ours.times(theirs));
        ratio("times its p99", &ours.times_the_p99(theirs));
        result("times its memory", ours.peak_mib() / theirs.peak_mib());
    }

    /// Forwarding is the one way in which `serve` drains a store.
    async fn forwarding(self, events: usize) -> Result<()> {
        let mut rates = [Vec::new(), Vec::new()];
        for turn in order(self.turns) {
            rates[turn].push(forward(self.contenders[turn], self.database, events).await?);
        }
        self.heading(&format!("draining {events} events by forwarding"));
        compare_rates(&rates);
        Ok(())
    }
}

/// Fills a store, and starts again with somewhere to forward to. Gives the events a second, from the first to arrive.
async fn forward(contender: Contender<'_>, database: Database, events: usize) -> Result<f64> {
    let (store, load) = (
        Store::new(database)?,
        Load {
            most: events,
            ..Load::usual(PATIENCE)
        },
    );
    let mut command = contender.command(&store, load.scheme)?;
    load.against(&Server::start(&mut command)?.address).await?;

    let (arrive, mut arrivals) = mpsc::unbounded_channel();
    let route = post(move |body: Bytes| async move { _ = arrive.send((Instant::now(), body)) });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    // The source's table is the last in the file.
    writeln!(
        std::fs::File::options()
            .append(true)
            .open(store.file("oncehook.toml"))?,
        "forward_to = 'http://{}/'\nforward_secret = {{ value = '{SECRET}' }}",
        listener.local_addr()?
    )?;
    let application =
        tokio::spawn(axum::serve(listener, Router::new().route("/", route)).into_future());
    let server = Server::start(&mut command)?;
    let (mut bodies, mut times) = (HashSet::new(), Vec::new());
    while bodies.len() < events {
        let arrival = tokio::time::timeout(PATIENCE, arrivals.recv()).await;
        let (at, body) = arrival
            .ok()
            .flatten()
            .context("an acknowledged event was not forwarded")?;
        bodies.insert(body);
        times.push(at);
    }
    drop(server);
    application.abort();
    Ok(events as f64 / (times[times.len() - 1] - times[0]).as_secs_f64())
}
