//! What many sources, tenants or consumers cost one of them.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use oncehook_axum::{Inbox, Outcome, Request, Source, Verifier};

use crate::Effort;
use crate::accept::Contender;
use crate::deliveries::{Deliveries, KIB, SECRET, Scheme};
use crate::load::Load;
use crate::report::{figure, heading, median, ratio, result};
use crate::rounds::{Rounds, Run};
use crate::server::{Server, oncehook};
use crate::store::{DATABASES, Database, Store};

const SCHEME: Scheme = Scheme::StandardWebhooks;
const IDLE_SOURCES: usize = 5_000;
const DRAINED: usize = 15_000;
const TENANTS: usize = 100_000;
const BACKLOG: usize = 100_000;

pub(crate) async fn idle_sources(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        heading(&format!(
            "Draining one source on {name}, alone and beside {IDLE_SOURCES} idle ones: 64 handlers"
        ));
        let mut rates = Vec::new();
        for _ in 0..effort.rounds {
            rates.push((
                drain_beside(database, 0).await?,
                drain_beside(database, IDLE_SOURCES).await?,
            ));
        }
        figure(
            "alone",
            format_args!("{:>9.0}/s", median(rates.iter().map(|it| it.0))),
        );
        figure(
            "beside them",
            format_args!("{:>9.0}/s", median(rates.iter().map(|it| it.1))),
        );
        result(
            "times the rate alone",
            median(rates.iter().map(|it| it.1 / it.0)),
        );
    }
    Ok(())
}

async fn drain_beside(database: Database, idle: usize) -> Result<f64> {
    let store = Store::new(database)?;
    let (inbox, busy) = store.open(SCHEME).await?;
    busy.on("*", |_| async { Ok(()) });
    for number in 0..idle {
        let source = inbox.source(&format!("idle-{number}"), busy.gate().verifier().clone());
        source.build()?.on("*", |_| async { Ok(()) });
    }
    // The store learns of each source once, at start-up.
    inbox.drain().await?;
    store.fill(SCHEME, KIB, DRAINED).await?;
    let started = Instant::now();
    ensure!(
        inbox.worker().concurrency(64).drain().await? == DRAINED as u64,
        "events were left waiting"
    );
    let per_second = DRAINED as f64 / started.elapsed().as_secs_f64();
    inbox.close().await;
    Ok(per_second)
}

pub(crate) async fn tenants(effort: Effort) -> Result<()> {
    heading(&format!(
        "Durable accept on SQLite over {TENANTS} tenants, secrets cached, against one"
    ));
    let secrets = tempfile::tempdir()?;
    for tenant in 0..TENANTS {
        std::fs::write(secrets.path().join(tenant.to_string()), SECRET)?;
    }
    let (mut one, mut many) = (Rounds::default(), Rounds::default());
    for _ in 0..effort.rounds {
        for (tenants, rounds) in [(1, &mut one), (TENANTS, &mut many)] {
            let store = Store::new(Database::Sqlite)?;
            let config = format!(
                "listen = '127.0.0.1:0'\nstore = '{}'\n[sources.bench]\nprovider = '{}'\ntenant_secrets = {{ dir = '{}' }}\n",
                store.address,
                SCHEME.provider(),
                secrets.path().display()
            );
            std::fs::write(store.file("oncehook.toml"), config)?;
            let server = Server::start(
                oncehook()?
                    .args(["serve", "--config"])
                    .arg(store.file("oncehook.toml")),
            )?;
            let (load, mut warmed) = (
                Load {
                    tenants,
                    ..Load::usual(effort.length())
                },
                0,
            );
            // Both stores are as full when the clock starts.
            while warmed < TENANTS {
                warmed += Load {
                    length: load.length / 4,
                    ..load
                }
                .against(&server.address)
                .await?
                .1
                .len();
            }
            let (speed, _) = load.against(&server.address).await?;
            rounds.push(Run {
                speed,
                peak_mib: server.peak_mib()?,
            });
        }
    }
    one.speed().print("one tenant");
    many.speed().print("all of them, in turn");
    ratio("times the rate for one", &many.times(&one));
    result("peak memory, MiB", many.peak_mib());

    for (name, database) in DATABASES {
        heading(&format!(
            "One tenant's event behind another's backlog of {BACKLOG}, on {name}"
        ));
        let (at_start, later) = waits_behind_a_backlog(database).await?;
        result("wait where the worker starts on that backlog, s", at_start);
        result("longest wait once it is running, s", later);
    }
    Ok(())
}

async fn send(source: &Source, tenant: &str, deliveries: &Deliveries) -> Result<()> {
    let delivery = deliveries.next();
    let headers = delivery.header_map();
    let outcome = source
        .receive(Request::new(&headers, delivery.body).with_tenant(tenant))
        .await
        .outcome();
    ensure!(outcome == Outcome::Accepted, "an event got {outcome}");
    Ok(())
}

async fn waits_behind_a_backlog(database: Database) -> Result<(f64, f64)> {
    let store = Store::new(database)?;
    let inbox = Inbox::builder(&store.address)
        .without_retention()
        .open()
        .await?;
    let source = inbox.source("bench", Verifier::for_tenants(SCHEME.provider())?);
    let source = source
        .tenant_secrets(async |_| Ok(Some(vec![SECRET.into()])))
        .build()?;
    let deliveries = Deliveries::new(SCHEME, 128);
    for _ in 0..BACKLOG / 1_000 {
        try_join_all((0..1_000).map(|_| send(&source, "busy", &deliveries))).await?;
    }
    let (handled, mut seen) = tokio::sync::mpsc::unbounded_channel();
    source.on("*", move |event| {
        if event.tenant() == Some("quiet") {
            let _ = handled.send(());
        }
        async { Ok(()) }
    });
    let worker = tokio::spawn(inbox.worker().run_until(std::future::pending()));
    let mut waits = Vec::new();
    for _ in 0..=20 {
        let sent = Instant::now();
        send(&source, "quiet", &deliveries).await?;
        seen.recv().await.context("the worker has ended")?;
        waits.push(sent.elapsed().as_secs_f64());
    }
    let left = inbox.stats().await?[0].states[&oncehook_axum::State::Accepted];
    ensure!(left > BACKLOG as u64 / 2, "the backlog was gone too soon");
    worker.abort();
    inbox.close().await;
    Ok((waits[0], waits[1..].iter().copied().fold(0.0, f64::max)))
}

pub(crate) async fn consumers(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        heading(&format!(
            "Durable accept on {name} with four consumers against one, and then draining: 64 handlers"
        ));
        let mut results = [1, 4].map(|consumers| (consumers, Rounds::default(), Vec::new()));
        for _ in 0..effort.rounds {
            for (consumers, rounds, drained) in &mut results {
                let store = Store::new(database)?;
                let (inbox, source) = store.open(SCHEME).await?;
                for number in 0..*consumers {
                    source
                        .consumer(&format!("consumer-{number}"))
                        .on("*", |_| async { Ok(()) });
                }
                inbox.drain().await?;
                rounds.push(
                    Contender::Serve
                        .run(&store, Load::usual(effort.length()), None)
                        .await?,
                );
                let (started, stop) = (Instant::now(), tokio::time::sleep(effort.length()));
                let attempts = inbox.worker().concurrency(64).drain_until(stop).await?;
                drained.push(attempts as f64 / started.elapsed().as_secs_f64());
                inbox.close().await;
            }
        }
        for (consumers, rounds, drained) in &results {
            rounds.speed().print(&format!("accepting for {consumers}"));
            figure(
                &format!("attempts for {consumers}"),
                format_args!("{:>9.0}/s", median(drained.iter().copied())),
            );
        }
        ratio(
            "times the accept rate for one",
            &results[1].1.times(&results[0].1),
        );
    }
    Ok(())
}
