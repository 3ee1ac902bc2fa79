//! Workers with an empty handler, beside the rate at which the same events were accepted.

use std::time::Instant;

use anyhow::{Result, ensure};
use oncehook_axum::State;

use crate::Effort;
use crate::accept::Contender;
use crate::deliveries::Scheme;
use crate::load::Load;
use crate::report::{figure, heading, median, result};
use crate::store::{DATABASES, Store};

/// Handles all that is due, and gives the events a second.
pub(crate) async fn drain(store: &Store, concurrency: usize) -> Result<f64> {
    let (inbox, source) = store.open(Scheme::StandardWebhooks).await?;
    source.on("*", |_| async { Ok(()) });
    let started = Instant::now();
    let handled = inbox.worker().concurrency(concurrency).drain().await?;
    let per_second = handled as f64 / started.elapsed().as_secs_f64();
    ensure!(
        inbox.stats().await?[0].states[&State::Accepted] == 0,
        "events were left waiting"
    );
    inbox.close().await;
    Ok(per_second)
}

pub(crate) async fn run(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        heading(&format!(
            "Draining on {name}: 64 connections, then 64 handlers"
        ));
        let (mut accepting, mut draining) = (Vec::new(), Vec::new());
        for _ in 0..effort.rounds {
            let store = Store::new(database)?;
            accepting.push(
                Contender::Serve
                    .run(&store, Load::usual(effort.length()), None)
                    .await?
                    .speed
                    .per_second,
            );
            draining.push(drain(&store, 64).await?);
        }
        let (accepting, draining) = (median(accepting), median(draining));
        figure("accepting", format_args!("{accepting:>9.0}/s"));
        figure("draining", format_args!("{draining:>9.0}/s"));
        result("times the accept rate", draining / accepting);
    }
    Ok(())
}
