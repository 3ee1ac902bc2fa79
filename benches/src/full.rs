//! What stays the same, and what does not, with millions of events stored.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use oncehook_axum::Failure;
use oncehook_support::http::Client;
use tokio::sync::OnceCell;

use crate::Effort;
use crate::accept::{CONSOLE_TOKEN, Contender, serve};
use crate::deliveries::{KIB, Scheme};
use crate::drain::drain;
use crate::load::Load;
use crate::peers::Peer;
use crate::report::{figure, heading, median, ratio, result};
use crate::rounds::Rounds;
use crate::server::{Server, oncehook};
use crate::store::{Database, Store};

const SCHEME: Scheme = Scheme::StandardWebhooks;
const PAGES: [&str; 3] = ["overview", "events", "dead-letters"];
const CLAIMS: usize = 1_000;

pub(crate) async fn sqlite(effort: Effort, full: &OnceCell<Store>) -> Result<()> {
    let full = full.get_or_try_init(|| filled(effort, SCHEME)).await?;
    accept_when_full(effort, SCHEME, full).await?;
    browsing(effort, full).await
}

pub(crate) async fn workers(effort: Effort, full: &OnceCell<Store>) -> Result<()> {
    let full = full.get_or_try_init(|| filled(effort, SCHEME)).await?;
    claims(effort, full, Database::Sqlite).await?;

    heading("Accepting on that store while a worker drains it and retention prunes it");
    let load = Load::usual(5 * effort.length());
    let busy = Contender::Peer(Peer::Busy).run(full, load, None);
    let mut largest_log = 0;
    let watch_log = async {
        loop {
            largest_log = largest_log.max(
                full.file("bench.db-wal")
                    .metadata()
                    .map_or(0, |log| log.len()),
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let run = tokio::select! { run = busy => run?, () = watch_log => unreachable!() };
    run.speed.print("oncehook in axum");
    result("peak memory, MiB", run.peak_mib);
    result(
        "largest write-ahead log, MiB",
        largest_log as f64 / f64::from(1 << 20),
    );
    Ok(())
}

pub(crate) async fn github(effort: Effort) -> Result<()> {
    accept_when_full(
        effort,
        Scheme::GitHub,
        &filled(effort, Scheme::GitHub).await?,
    )
    .await
}

pub(crate) async fn postgres(effort: Effort) -> Result<()> {
    let full = Store::new(Database::Postgres)?;
    // A claim never reads the bodies of the events that it passes over.
    full.fill(SCHEME, 128, effort.stored).await?;
    claims(effort, &full, Database::Postgres).await
}

async fn filled(effort: Effort, scheme: Scheme) -> Result<Store> {
    let (events, size) = (effort.stored, effort.stored_size);
    heading(&format!(
        "Filling SQLite with {events} events of {size} bytes: {}",
        scheme.provider()
    ));
    let (full, started) = (Store::new(Database::Sqlite)?, Instant::now());
    full.fill(scheme, size.into(), events).await?;
    result("seconds", started.elapsed().as_secs_f64());
    let bytes = full.file("bench.db").metadata()?.len();
    result("bytes on disk for each event", bytes as f64 / events as f64);
    Ok(full)
}

async fn accept_when_full(effort: Effort, scheme: Scheme, full: &Store) -> Result<()> {
    heading(&format!(
        "Durable accept on SQLite with {} events stored: {}",
        effort.stored,
        scheme.provider()
    ));
    let load = Load {
        scheme,
        ..Load::usual(effort.length())
    };
    let (mut when_empty, mut when_full) = (Rounds::default(), Rounds::default());
    for _ in 0..effort.rounds {
        let empty = Store::new(Database::Sqlite)?;
        when_empty.push(Contender::Serve.run(&empty, load, None).await?);
        when_full.push(Contender::Serve.run(full, load, None).await?);
    }
    when_empty.speed().print("starting empty");
    when_full.speed().print("full");
    ratio("times the empty rate", &when_full.times(&when_empty));
    result("peak memory, MiB", when_full.peak_mib());
    Ok(())
}

async fn browsing(effort: Effort, full: &Store) -> Result<()> {
    heading("Browsing that store, beside one of 1,000 events");
    let small = Store::new(Database::Sqlite)?;
    small.fill(SCHEME, KIB, 1_000).await?;
    let start = |store| Server::start(&mut serve(store, SCHEME.provider(), true)?);
    let servers = [start(&small)?, start(full)?];
    let client = Client::builder().max_response(KIB * KIB).build();
    let fetch = async |server: &Server, page: &str| {
        let console = server
            .console
            .as_ref()
            .context("the server named no console")?;
        let request = http::Request::get(format!("http://{console}/{page}"))
            .header("authorization", format!("Bearer {CONSOLE_TOKEN}"));
        let status = client.send(request.body(Default::default())?).await?.status;
        ensure!(status == 200, "the console answered {status}");
        Ok(())
    };
    for page in PAGES {
        compare(&format!("the console's {page} page"), 200, async |which| {
            fetch(&servers[which], page).await
        })
        .await?;
    }
    compare("oncehook inbox list", 40, async |which| {
        let mut list = oncehook()?;
        list.args(["inbox", "--store", &[&small, full][which].address, "list"])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        ensure!(list.status()?.success(), "inbox list failed");
        Ok(())
    })
    .await?;

    let load = Load::usual(effort.length());
    let (alone, _) = load.against(&servers[1].address).await?;
    let browse = async {
        for page in PAGES.into_iter().chain(["events?search=absent"]).cycle() {
            fetch(&servers[1], page).await?;
        }
        anyhow::bail!("a cycle has no end")
    };
    let (beside, _) = tokio::select! { loaded = load.against(&servers[1].address) => loaded?, failed = browse => failed? };
    alone.print("accepting, with metrics");
    beside.print("accepting while pages and searches load without a pause");
    Ok(())
}

/// Times `action` on the small store (0) and the full one (1) in turn.
async fn compare(
    name: &str,
    rounds: usize,
    action: impl AsyncFn(usize) -> Result<()>,
) -> Result<()> {
    let mut millis = [Vec::new(), Vec::new()];
    for which in (0..2).cycle().take(2 * rounds) {
        let started = Instant::now();
        action(which).await?;
        millis[which].push(started.elapsed().as_secs_f64() * 1e3);
    }
    let [small, full] = millis.map(median);
    figure(
        name,
        format_args!("{small:>9.2} ms, and {full:.2} ms when full"),
    );
    result("times as long", full / small);
    Ok(())
}

async fn claims(effort: Effort, full: &Store, database: Database) -> Result<()> {
    let name = if database == Database::Sqlite {
        "SQLite"
    } else {
        "PostgreSQL"
    };
    heading(&format!(
        "One claim and its result on {name}, beside {} events, half delivered and half not yet due",
        effort.stored
    ));
    let (inbox, source) = full.open(SCHEME).await?;
    source.on("*", |_| async {
        if fastrand::bool() {
            Ok(())
        } else {
            Err(Failure::retry_after(Duration::from_secs(86_400), "later"))
        }
    });
    inbox.worker().concurrency(1_000).drain().await?;
    inbox.close().await;

    let empty = Store::new(database)?;
    let mut micros = [Vec::new(), Vec::new()];
    for _ in 0..effort.rounds {
        for (store, micros) in [&empty, full].into_iter().zip(&mut micros) {
            store.fill(SCHEME, KIB, CLAIMS).await?;
            micros.push(1e6 / drain(store, 1).await?);
        }
    }
    let [empty, full] = micros.map(median);
    figure(
        "one handler at a time",
        format_args!("{empty:>9.0} µs, and {full:.0} µs when full"),
    );
    result("times as long", full / empty);
    Ok(())
}
