//! `oncehook replay`

mod behind;
pub(super) mod junit;
mod report;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use oncehook_sender::fixture::{Expect, Fixture};
use oncehook_sender::replay::Replay;

use super::fixture_args::{self, EditArgs, KeyArgs};
use crate::Exit;
use behind::BehindArgs;
use junit::JUnit;
use report::Report;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fixture files or folders; `-` is standard input. With none, the provider's sample event is sent
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The receiver. `{provider}` in it stands for each fixture's provider
    #[arg(long, value_name = "URL")]
    to: String,
    /// Send this file as the provider's payload, in place of fixtures; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "captured"])]
    body: Option<PathBuf>,
    /// Send each request as it was captured, and sign nothing
    #[arg(long, conflicts_with_all = ["fresh_ids", "edits"], requires = "paths")]
    captured: bool,
    /// Give the events new ids, so that a suite can run again; repeats within it still repeat
    #[arg(long)]
    fresh_ids: bool,
    /// Send everything this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Send in a random order
    #[arg(long)]
    shuffle: bool,
    /// Shuffle as an earlier run did
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Keep this many requests in flight
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    concurrency: u16,
    /// How long one answer may take
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// What fixtures without an `expect` should get: an outcome, a code or a status [default: any 2xx]
    #[arg(long, value_name = "ANSWER")]
    expect: Option<Expect>,
    /// Print a line of JSON for each request, and the summary on stderr
    #[arg(long)]
    json: bool,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    behind: BehindArgs,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    edits: EditArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let keyring = args.behind.keyring(&args.keys)?;
    let is_sample = args.paths.is_empty() && args.body.is_none();
    let sole = match &args.body {
        Some(file) => {
            Some(Fixture::of_payload(file).with_context(|| format!("--body {}", file.display()))?)
        }
        None if is_sample => Some(
            keyring
                .sample()
                .context("name some fixtures, or a --provider whose sample event to send")?,
        ),
        None => None,
    };
    let seed = args
        .seed
        .or_else(|| args.shuffle.then(|| fastrand::u32(..).into()));
    let mut replay = Replay::new(args.to, keyring)
        .repeat(args.repeat)
        .concurrency(args.concurrency.into())
        .timeout(args.timeout);
    replay = args.edits.edits()?.into_iter().fold(replay, Replay::edit);
    if args.captured {
        replay = replay.captured();
    }
    if args.fresh_ids || is_sample {
        replay = replay.fresh_ids();
    }
    if let Some(seed) = seed {
        replay = replay.shuffle(seed);
    }
    if let Some(expect) = args.expect {
        replay = replay.expect(expect);
    }
    let (fixtures, _copies) = fixture_args::open(&args.paths)?;
    let (replay, _scratch) = args.behind.apply(replay, &args.keys).await?;
    let run = match sole {
        Some(fixture) => replay.start_with(fixture)?,
        None => replay.start(fixtures)?,
    };

    let junit = args
        .junit
        .map(|path| JUnit::create("oncehook replay", &path));
    let mut junit = junit.transpose()?;
    let mut report = Report::new(run.requests(), args.json, seed);
    run.send(|sent| {
        if let Some(junit) = &mut junit {
            report::add_case(junit, &sent)?;
        }
        report.add(&sent)
    })
    .await?;
    junit.map(JUnit::finish).transpose()?;
    report.finish()
}
