//! Answering events that are already stored, beside accepting new ones.

use anyhow::Result;

use crate::Effort;
use crate::accept::Contender;
use crate::deliveries::Scheme;
use crate::load::Load;
use crate::report::{heading, ratio};
use crate::rounds::Rounds;
use crate::store::{DATABASES, Store};

pub(crate) async fn run(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        for scheme in [Scheme::StandardWebhooks, Scheme::GitHub] {
            let provider = scheme.provider();
            heading(&format!(
                "Repeats on {name}: {provider}, 1 KiB, 64 connections"
            ));
            let load = Load {
                scheme,
                ..Load::usual(effort.length() / 2)
            };
            let store = Store::new(database)?;
            let mut serve = Contender::Serve.start(&store, load, None).await?;
            let (mut new, mut repeats) = (Rounds::default(), Rounds::default());
            for _ in 0..effort.rounds {
                new.push(serve.accept(load).await?);
                repeats.push(serve.repeat(load).await?);
            }
            // No repeat was taken for a new event.
            store.check_waiting(serve.kill_and_check().await?).await?;
            new.speed().print("new events");
            repeats.speed().print("repeats");
            ratio("times the rate of new events", &repeats.times(&new));
        }
    }
    Ok(())
}
