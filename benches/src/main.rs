//! Measures oncehook beside its peers and limits. Run it through `scripts/bench`.

mod accept;
mod calls;
mod deliveries;
mod drain;
mod forgeries;
mod full;
mod index;
mod load;
mod nodes;
mod peers;
mod process;
mod public_keys;
mod python;
mod queues;
mod release;
mod repeats;
mod report;
mod rounds;
mod scale;
mod sender;
mod server;
mod store;
mod timing;
mod upgrade;
mod verify;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use oncehook_rig_stores::cluster;
use tokio::sync::OnceCell;

/// Measures oncehook beside its peers and limits. Only ratios from one run mean anything.
#[derive(Parser)]
struct Args {
    /// What to measure; everything by default
    sections: Vec<Section>,
    #[command(flatten)]
    effort: Effort,
    /// An earlier release's `oncehook`, to race beside this one and to upgrade from
    #[arg(long, value_name = "PROGRAM")]
    release: Option<PathBuf>,
    #[command(flatten)]
    queues: queues::Choice,
    /// Be one of the servers that are measured
    #[arg(long, hide = true, requires = "store")]
    peer: Option<peers::Peer>,
    #[arg(long, hide = true)]
    store: Option<String>,
}

#[derive(Clone, Copy, clap::Args)]
struct Effort {
    /// The length of each load
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// How often the contenders take turns; each figure is the median
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// The number of events in a full store
    #[arg(long, default_value_t = 2_000_000)]
    stored: usize,
    /// The bytes in each of their bodies. Smaller ones fill a store sooner, and make the same indexes
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u16).range(128..))]
    stored_size: u16,
}

impl Effort {
    fn length(self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    Verify,
    PublicKeys,
    Timing,
    Accept,
    Sizes,
    Postgres,
    Repeats,
    Nodes,
    Drain,
    IdleSources,
    Tenants,
    Consumers,
    Forgeries,
    Release,
    Upgrade,
    Python,
    Node,
    Queues,
    Sender,
    Full,
    FullGithub,
    FullWorkers,
    FullPostgres,
    Where,
    IndexCost,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Args {
        sections,
        effort,
        release,
        queues,
        peer,
        store,
    } = Args::parse();
    if let Some((peer, store)) = peer.zip(store) {
        return peer.serve(store).await;
    }
    // Two sections share this store, since it takes long to fill.
    let full = OnceCell::new();
    for section in if sections.is_empty() {
        Section::value_variants()
    } else {
        &sections
    } {
        let started = Instant::now();
        match section {
            Section::Verify => verify::run(),
            Section::PublicKeys => public_keys::run().await,
            Section::Timing => timing::run(),
            Section::Accept => accept::sqlite(effort).await,
            Section::Sizes => accept::sizes_and_slow_disk(effort).await,
            Section::Postgres => accept::postgres(effort).await,
            Section::Repeats => repeats::run(effort).await,
            Section::Nodes => nodes::run(effort).await,
            Section::Drain => drain::run(effort).await,
            Section::IdleSources => scale::idle_sources(effort).await,
            Section::Tenants => scale::tenants(effort).await,
            Section::Consumers => scale::consumers(effort).await,
            Section::Forgeries => forgeries::run(effort).await,
            Section::Release => release::run(effort, release.as_deref()).await,
            Section::Upgrade => upgrade::migrate(effort, release.as_deref()).await,
            Section::Python => python::run(effort).await,
            Section::Node => calls::run("Node", "node", "node/calls.mjs"),
            Section::Queues => queues::run(effort, &queues).await,
            Section::Sender => sender::run().await,
            Section::Full => full::sqlite(effort, &full).await,
            Section::FullWorkers => full::workers(effort, &full).await,
            Section::FullGithub => full::github(effort).await,
            Section::FullPostgres => full::postgres(effort).await,
            Section::Where => index::look_up(effort).await,
            Section::IndexCost => index::accepting(effort).await,
        }?;
        println!("\nThat took {:.0} s.", started.elapsed().as_secs_f64());
    }
    Ok(())
}
