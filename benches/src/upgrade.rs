//! The migration of a store that an earlier release wrote.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Effort;
use crate::load::Load;
use crate::release::given;
use crate::report::{figure, heading, result};
use crate::server::{Server, oncehook};
use crate::store::{DATABASES, Store};

/// The earlier release fills the store and goes on running. The first migration is killed half-way.
pub(crate) async fn migrate(effort: Effort, release: Option<&Path>) -> Result<()> {
    let Some(released) = given(release) else {
        return Ok(());
    };
    for (name, database) in DATABASES {
        heading(&format!(
            "Migrating {} waiting events of the earlier release on {name}",
            effort.stored
        ));
        let store = Store::new(database)?;
        // The migration does not read bodies.
        let load = Load {
            body_size: 128,
            connections: 256,
            ..Load::usual(Duration::from_secs(1))
        };
        let (old, mut stored) = (
            Server::start(&mut released.command(&store, load.scheme)?)?,
            0,
        );
        while stored < effort.stored {
            stored += load.against(&old.address).await?.1.len();
        }
        let stats = || {
            let mut command = oncehook()?;
            command.args(["inbox", "--store", &store.address, "stats", "--json"]);
            anyhow::Ok(command)
        };

        let mut cut_off = stats()?.stderr(Stdio::piped()).spawn()?;
        let log = BufReader::new(cut_off.stderr.take().context("its stderr is piped")?);
        let told = log
            .lines()
            .map_while(Result::ok)
            .any(|line| line.contains("step 3 of"));
        cut_off.kill()?;
        cut_off.wait()?;
        ensure!(told, "the migration did not tell of its progress");
        stored += load
            .against(&old.address)
            .await
            .context("the killed migration left the old node broken")?
            .1
            .len();

        let started = Instant::now();
        let output = stats()?.output()?;
        result("seconds", started.elapsed().as_secs_f64());
        let counted: serde_json::Value = serde_json::from_slice(&output.stdout)?;
        ensure!(
            counted["states"]["accepted"] == stored,
            "{stored} were acknowledged, and it shows {counted}"
        );
        let refusal = Load {
            connections: 1,
            ..load
        }
        .against(&old.address)
        .await
        .err();
        let refusal = refusal
            .context("the old node still acknowledges events")?
            .to_string();
        figure(
            "the old node then",
            refusal.lines().next().unwrap_or_default(),
        );
        ensure!(
            refusal.contains("HTTP/1.1 5"),
            "that is no answer that a provider retries"
        );
    }
    Ok(())
}
