//! Durable acceptance over HTTP.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempPath;

use crate::Effort;
use crate::deliveries::{KIB, SECRET, Scheme};
use crate::load::{Load, Speed};
use crate::peers::Peer;
use crate::report::{heading, ratio, result};
use crate::rounds::{Rounds, Run};
use crate::server::{Server, bench_file, oncehook};
use crate::store::{Database, Store};

pub(crate) const CONSOLE_TOKEN: &str = "benchmark-console-token";

#[derive(Clone, Copy)]
pub(crate) enum Contender<'p> {
    Serve,
    /// An earlier release's `serve`.
    Released(&'p Path),
    Peer(Peer),
    /// An app of `python/apps.py`.
    FastApi(&'static str),
}

impl Contender<'_> {
    pub(crate) fn name(self) -> String {
        match self {
            Self::Serve => "oncehook serve".into(),
            Self::Released(_) => "the earlier release".into(),
            Self::Peer(Peer::Nothing) => "axum that stores nothing".into(),
            Self::Peer(Peer::Usual) => "the usual receiver".into(),
            Self::Peer(Peer::UsualPostgres) => "an insert for each request".into(),
            Self::Peer(Peer::Shared | Peer::SharedPostgres) => {
                "only id and body, with shared commits".into()
            }
            Self::Peer(Peer::Busy) => "oncehook in axum, draining and pruning".into(),
            Self::Peer(Peer::Booking) => "oncehook in axum, with an effect".into(),
            Self::FastApi(app) => format!("FastAPI with {app}"),
        }
    }

    pub(crate) fn command(self, store: &Store, scheme: Scheme) -> Result<Command> {
        let mut command;
        match self {
            Self::Serve => command = serve(store, scheme.provider(), false)?,
            Self::Released(program) => {
                command = Command::new(program);
                command
                    .args(serve(store, scheme.provider(), false)?.get_args())
                    .env("ONCEHOOK_LOG", "warn");
            }
            Self::Peer(peer) => {
                command = Command::new(std::env::current_exe()?);
                let name = peer.to_possible_value().context("each peer has a name")?;
                command.args(["--peer", name.get_name(), "--store", &store.address]);
            }
            Self::FastApi(app) => {
                command = Command::new("python");
                command
                    .arg(bench_file("python/apps.py"))
                    .args([app, &store.address, SECRET]);
            }
        }
        Ok(command)
    }

    /// Starts it, and warms it up with a little of `load`.
    pub(crate) async fn start<'s>(
        self,
        store: &'s Store,
        load: Load,
        preload: Option<&Path>,
    ) -> Result<Running<'s>> {
        let mut command = self.command(store, load.scheme)?;
        let mut running = Running {
            server: Server::start(command.envs(preload.map(|library| ("LD_PRELOAD", library))))?,
            keeps: self.keeps(),
            store,
            acknowledged: Vec::new(),
        };
        let length = load.length / 6;
        running.accept(Load { length, ..load }).await?;
        Ok(running)
    }

    /// Starts it, loads it, kills it, and checks that it stored all that it acknowledged.
    pub(crate) async fn run(
        self,
        store: &Store,
        load: Load,
        preload: Option<&Path>,
    ) -> Result<Run> {
        let mut running = self.start(store, load, preload).await?;
        let run = running.accept(load).await?;
        running.kill_and_check().await?;
        Ok(run)
    }

    fn keeps(self) -> Keeps {
        match self {
            Self::Peer(Peer::Nothing) | Self::FastApi("nothing") => Keeps::Nothing,
            Self::Peer(Peer::Usual | Peer::UsualPostgres | Peer::Shared | Peer::SharedPostgres)
            | Self::FastApi("sqlite3") => Keeps::Table,
            _ => Keeps::Inbox,
        }
    }
}

enum Keeps {
    Nothing,
    Table,
    Inbox,
}

/// A contender that stays up for any number of turns.
pub(crate) struct Running<'s> {
    server: Server,
    keeps: Keeps,
    store: &'s Store,
    acknowledged: Vec<String>,
}

impl Running<'_> {
    pub(crate) async fn accept(&mut self, load: Load) -> Result<Run> {
        let (speed, ids) = load.against(&self.server.address).await?;
        self.acknowledged.extend(ids);
        self.scored(speed)
    }

    pub(crate) async fn repeat(&self, load: Load) -> Result<Run> {
        self.scored(
            load.repeating(&self.server.address, &self.acknowledged)
                .await?,
        )
    }

    fn scored(&self, speed: Speed) -> Result<Run> {
        let peak_mib = self.server.peak_mib()?;
        Ok(Run { speed, peak_mib })
    }

    /// Gives the number of events that it acknowledged.
    pub(crate) async fn kill_and_check(self) -> Result<usize> {
        drop(self.server);
        let events = self.acknowledged.len();
        match self.keeps {
            Keeps::Nothing => {}
            Keeps::Table => self.store.check_table(events).await?,
            Keeps::Inbox => self.store.check_inbox(self.acknowledged).await?,
        }
        Ok(events)
    }
}

/// `oncehook serve` with one source. `admin` adds the console, and so metrics.
pub(crate) fn serve(store: &Store, provider: &str, admin: bool) -> Result<Command> {
    let mut config = format!(
        "listen = '127.0.0.1:0'\nstore = '{}'\n\
         [sources.bench]\nprovider = '{provider}'\nsecrets = [{{ value = '{SECRET}' }}]\n",
        store.address
    );
    if admin {
        config +=
            &format!("[admin]\nlisten = '127.0.0.1:0'\ntoken = {{ value = '{CONSOLE_TOKEN}' }}\n");
    }
    std::fs::write(store.file("oncehook.toml"), config)?;
    let mut command = oncehook()?;
    command
        .args(["serve", "--config"])
        .arg(store.file("oncehook.toml"));
    Ok(command)
}

/// The contenders take turns, each time on a new store. Prints their medians.
pub(crate) async fn race<const N: usize>(
    contenders: [Contender<'_>; N],
    database: Database,
    load: Load,
    effort: Effort,
    preload: Option<&Path>,
) -> Result<[Rounds; N]> {
    let mut runs = contenders.map(|contender| (contender, Rounds::default()));
    for _ in 0..effort.rounds {
        for (contender, rounds) in &mut runs {
            rounds.push(contender.run(&Store::new(database)?, load, preload).await?);
        }
    }
    Ok(runs.map(|(contender, rounds)| {
        rounds.speed().print(&contender.name());
        rounds
    }))
}

const AGAINST_USUAL: [Contender; 2] = [Contender::Peer(Peer::Usual), Contender::Serve];

pub(crate) async fn sqlite(effort: Effort) -> Result<()> {
    let load = Load::usual(effort.length());
    heading("Durable accept on SQLite: 1 KiB, 64 connections");
    let contenders = [
        Contender::Peer(Peer::Nothing),
        Contender::Peer(Peer::Shared),
        Contender::Peer(Peer::Usual),
        Contender::Serve,
    ];
    let [_, _, usual, ours] = race(contenders, Database::Sqlite, load, effort, None).await?;
    ratio("times the usual receiver", &ours.times(&usual));
    result("p99, ms", ours.speed().p99_ms);
    result("peak memory, MiB", ours.peak_mib());

    heading("The same at one connection");
    // The two are so close that it takes many short turns to tell them apart.
    let effort = Effort {
        seconds: effort.seconds / 2.0,
        rounds: effort.rounds * 5,
        ..effort
    };
    let [usual, ours] = race(
        AGAINST_USUAL,
        Database::Sqlite,
        Load {
            connections: 1,
            ..Load::usual(effort.length())
        },
        effort,
        None,
    )
    .await?;
    ratio("times the usual receiver", &ours.times(&usual));
    Ok(())
}

/// A library to preload, which makes each sync 5 ms longer.
pub(crate) fn slow_sync() -> Result<TempPath> {
    let library = tempfile::NamedTempFile::new()?.into_temp_path();
    let mut compile = Command::new("cc");
    compile
        .args(["-shared", "-fPIC", "-o"])
        .arg(&library)
        .arg(bench_file("slow_sync.c"));
    ensure!(compile.status()?.success(), "cannot compile slow_sync.c");
    Ok(library)
}

pub(crate) async fn sizes_and_slow_disk(effort: Effort) -> Result<()> {
    let slow_sync = slow_sync()?;
    for (name, body_size, preload) in [
        ("20 KiB", 20 * KIB, None),
        ("1 MiB", KIB * KIB, None),
        ("1 KiB, each sync 5 ms longer", KIB, Some(&*slow_sync)),
    ] {
        heading(&format!("Durable accept on SQLite: {name}, 64 connections"));
        let load = Load {
            body_size,
            ..Load::usual(effort.length())
        };
        let [usual, ours] = race(AGAINST_USUAL, Database::Sqlite, load, effort, preload).await?;
        ratio("times the usual receiver", &ours.times(&usual));
        result("peak memory, MiB", ours.peak_mib());
    }
    Ok(())
}

pub(crate) async fn postgres(effort: Effort) -> Result<()> {
    let contenders = [
        Contender::Peer(Peer::SharedPostgres),
        Contender::Peer(Peer::UsualPostgres),
        Contender::Serve,
    ];
    // More connections make larger batches, which share the fixed cost of a call more widely.
    for connections in [64, 256] {
        heading(&format!(
            "Durable accept on PostgreSQL: 1 KiB, {connections} connections"
        ));
        let load = Load {
            connections,
            ..Load::usual(effort.length())
        };
        let [limit, usual, ours] = race(contenders, Database::Postgres, load, effort, None).await?;
        ratio("times an insert for each request", &ours.times(&usual));
        ratio("the same for only id and body", &limit.times(&usual));
    }
    Ok(())
}
