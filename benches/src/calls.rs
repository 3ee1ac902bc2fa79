//! A binding's time for each call, and its memory over many. `scripts/bench` builds the packages.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::deliveries::{Deliveries, KIB, SECRET, Scheme};
use crate::report::{figure, heading, result};
use crate::server::bench_file;
use crate::store::{Database, Store};

/// What the script prints.
#[derive(Deserialize)]
struct Calls {
    ours_micros: f64,
    standardwebhooks_micros: f64,
    /// After the first tenth of the calls, and after them all.
    verify_mib: (f64, f64),
    receive_mib: (f64, f64),
}

/// Runs `script`, which verifies beside that language's `standardwebhooks`.
pub(crate) fn run(language: &str, program: &str, script: &str) -> Result<()> {
    heading(&format!("{language}: verifying 1 KiB"));
    let (store, body) = (
        Store::new(Database::Sqlite)?,
        Deliveries::new(Scheme::StandardWebhooks, KIB).next().body,
    );
    let output = Command::new(program)
        .arg(bench_file(script))
        .args([&store.address, SECRET, &body])
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{script} failed");
    let calls: Calls = serde_json::from_slice(&output.stdout)?;
    figure(
        "standardwebhooks, without parsing",
        format_args!("{:>9.2} µs", calls.standardwebhooks_micros),
    );
    figure("oncehook", format_args!("{:>9.2} µs", calls.ours_micros));
    result(
        "times faster",
        calls.standardwebhooks_micros / calls.ours_micros,
    );

    heading(&format!(
        "{language}: memory after 100,000 calls, and after a million"
    ));
    for (name, (early, late)) in [
        ("verifying", calls.verify_mib),
        ("receiving new events", calls.receive_mib),
    ] {
        figure(name, format_args!("{early:>9.1} MiB, then {late:.1} MiB"));
        result("growth, MiB", late - early);
    }

    Ok(())
}
