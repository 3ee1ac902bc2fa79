//! Several `serve` nodes on one PostgreSQL, and who has the CPU meanwhile.

use std::time::Instant;

use anyhow::Result;

use crate::accept::Contender;
use crate::load::Load;
use crate::process::Process;
use crate::report::{figure, heading, median, ratio};
use crate::rounds::{Rounds, Run};
use crate::server::Server;
use crate::store::{Database, Store};
use crate::{Effort, cluster};

/// In all, so that only the number of nodes differs.
const CONNECTIONS: usize = 256;
const SPENDERS: [&str; 3] = ["the nodes", "the database", "the load client"];

struct Costs {
    /// CPU seconds for each second, in the order of `SPENDERS`.
    cores: [f64; 3],
    events_a_commit: f64,
}

pub(crate) async fn run(effort: Effort) -> Result<()> {
    let load = Load {
        connections: CONNECTIONS,
        ..Load::usual(effort.length())
    };
    let mut results = [1, 2, 4].map(|nodes| (nodes, Rounds::default(), Vec::new()));
    for _ in 0..effort.rounds {
        for (nodes, rounds, costs) in &mut results {
            let (run, cost) = round(*nodes, load).await?;
            rounds.push(run);
            costs.push(cost);
        }
    }
    let all_cores = std::thread::available_parallelism()?.get();
    for (nodes, rounds, costs) in &results {
        heading(&format!(
            "Nodes on one PostgreSQL: {nodes}, with {CONNECTIONS} connections in all, on {all_cores} cores"
        ));
        let speed = rounds.speed();
        speed.print("accepting");
        for (at, spender) in SPENDERS.iter().enumerate() {
            let cores = median(costs.iter().map(|cost| cost.cores[at]));
            let micros = 1e6 * cores / speed.per_second;
            figure(
                &format!("CPU seconds a second, {spender}"),
                format_args!("{cores:>9.2}  {micros:.0} µs an event"),
            );
        }
        let batch = median(costs.iter().map(|cost| cost.events_a_commit));
        figure("events for each commit", format_args!("{batch:>9.0}"));
        figure(
            "peak memory of the nodes",
            format_args!("{:>9.0} MiB", rounds.peak_mib()),
        );
        if *nodes > 1 {
            ratio("times one node", &rounds.times(&results[0].1));
        }
    }
    Ok(())
}

async fn round(nodes: usize, load: Load) -> Result<(Run, Costs)> {
    let store = Store::new(Database::Postgres)?;
    let start = |_| Server::start(&mut Contender::Serve.command(&store, load.scheme)?);
    let nodes: Vec<Server> = (0..nodes).map(start).collect::<Result<_>>()?;
    let addresses = || nodes.iter().map(|node| node.address.clone()).collect();
    let client = cluster::connect(&store.address).await;
    let database = Process::postmaster(&client).await?;
    let cpu_seconds = || {
        let of_nodes = nodes.iter().map(|node| node.process().cpu_seconds());
        anyhow::Ok([
            of_nodes.sum::<Result<f64>>()?,
            database.cpu_seconds_with_children()?,
            Process::this().cpu_seconds()?,
        ])
    };
    let commits = async || {
        let next = client.query_one("SELECT txid_current()", &[]).await?;
        anyhow::Ok(next.get::<_, i64>(0))
    };

    let length = load.length / 6;
    let (_, mut acknowledged) = Load { length, ..load }.spread_over(addresses()).await?;
    let (commits_before, before, started) = (commits().await?, cpu_seconds()?, Instant::now());
    let (speed, measured) = load.spread_over(addresses()).await?;
    let (seconds, after) = (started.elapsed().as_secs_f64(), cpu_seconds()?);
    let costs = Costs {
        cores: std::array::from_fn(|at| (after[at] - before[at]) / seconds),
        events_a_commit: measured.len() as f64 / (commits().await? - commits_before) as f64,
    };
    let peak_mib = nodes.iter().map(Server::peak_mib).sum::<Result<f64>>()?;
    drop(nodes);
    acknowledged.extend(measured);
    store.check_inbox(acknowledged).await?;
    Ok((Run { speed, peak_mib }, costs))
}
