//! A throw-away store, and ways to fill and check it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use oncehook_axum::{Filter, Inbox, Outcome, Request, Source, State, Verifier};
use tempfile::TempDir;

use crate::cluster::{self, Cluster};
use crate::deliveries::{Deliveries, SECRET, Scheme};

pub(crate) const DATABASES: [(&str, Database); 2] = [
    ("SQLite", Database::Sqlite),
    ("PostgreSQL", Database::Postgres),
];
/// Half of what a store lets wait. The larger a commit, the more of its events share a page of an index.
const FILLERS: usize = 8_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Database {
    Sqlite,
    Postgres,
}

pub(crate) struct Store {
    pub(crate) address: String,
    database: Database,
    folder: TempDir,
}

impl Store {
    pub(crate) fn new(database: Database) -> Result<Self> {
        if database == Database::Postgres {
            return Self::on(Cluster::shared());
        }
        let folder = tempfile::tempdir()?;
        Ok(Self {
            address: folder.path().join("bench.db").display().to_string(),
            database,
            folder,
        })
    }

    pub(crate) fn on(cluster: &Cluster) -> Result<Self> {
        Ok(Self {
            address: cluster.database(),
            database: Database::Postgres,
            folder: tempfile::tempdir()?,
        })
    }

    /// A place for a file that goes with the store.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) async fn open(&self, scheme: Scheme) -> Result<(Inbox, Source)> {
        let inbox = Inbox::builder(&self.address)
            .without_retention()
            .open()
            .await?;
        let source = inbox
            .source("bench", Verifier::new(scheme.provider(), [SECRET])?)
            .build()?;
        Ok((inbox, source))
    }

    pub(crate) async fn fill(&self, scheme: Scheme, body_size: usize, events: usize) -> Result<()> {
        let (inbox, source) = self.open(scheme).await?;
        admit(&source, scheme, body_size, events).await?;
        inbox.close().await;
        Ok(())
    }

    /// When the inbox stored each of these events, for those that it has.
    pub(crate) async fn received_at(
        &self,
        ids: impl IntoIterator<Item = String>,
    ) -> Result<HashMap<String, SystemTime>> {
        let inbox = Inbox::builder(&self.address)
            .without_retention()
            .open()
            .await?;
        let wanted: HashSet<String> = ids.into_iter().collect();
        let (mut found, mut filter) = (HashMap::new(), Filter::new().limit(1_000));
        loop {
            let page = inbox.list(&filter).await?;
            let events = page
                .items
                .into_iter()
                .filter(|event| wanted.contains(&event.event_id));
            found.extend(events.map(|event| (event.event_id, event.received_at)));
            match page.next_cursor.filter(|_| found.len() < wanted.len()) {
                Some(cursor) => filter = filter.cursor(cursor),
                None => break,
            }
        }
        inbox.close().await;
        Ok(found)
    }

    /// Fails unless the inbox has each of these events.
    pub(crate) async fn check_inbox(&self, acknowledged: Vec<String>) -> Result<()> {
        let missing = acknowledged.len() - self.received_at(acknowledged).await?.len();
        ensure!(missing == 0, "{missing} acknowledged events are not stored");
        Ok(())
    }

    /// Fails unless just so many events wait in the inbox.
    pub(crate) async fn check_waiting(&self, events: usize) -> Result<()> {
        let (inbox, _) = self.open(Scheme::StandardWebhooks).await?;
        let waiting = inbox.stats().await?[0].states[&State::Accepted];
        inbox.close().await;
        ensure!(
            waiting == events as u64,
            "{events} events were acknowledged, and {waiting} wait"
        );
        Ok(())
    }

    /// Fails unless a peer's table has as many rows as it acknowledged events.
    pub(crate) async fn check_table(&self, acknowledged: usize) -> Result<()> {
        let count = "SELECT count(*) FROM events";
        let rows: i64 = match self.database {
            Database::Sqlite => {
                rusqlite::Connection::open(&self.address)?.query_one(count, [], |row| row.get(0))?
            }
            Database::Postgres => cluster::connect(&self.address)
                .await
                .query_one(count, &[])
                .await?
                .get(0),
        };
        ensure!(
            rows == acknowledged as i64,
            "{acknowledged} events were acknowledged, and {rows} stored"
        );
        Ok(())
    }
}

/// Admits events through the library, which is quicker than HTTP.
pub(crate) async fn admit(
    source: &Source,
    scheme: Scheme,
    body_size: usize,
    events: usize,
) -> Result<()> {
    let filler = |filler: usize| {
        let (source, deliveries) = (source.clone(), Deliveries::new(scheme, body_size));
        tokio::spawn(async move {
            for _ in (filler..events).step_by(FILLERS) {
                let delivery = deliveries.next();
                let outcome = source
                    .receive(Request::new(&delivery.header_map(), delivery.body))
                    .await
                    .outcome();
                ensure!(
                    outcome == Outcome::Accepted,
                    "filling the store got {outcome}"
                );
            }
            Ok(())
        })
    };
    try_join_all((0..FILLERS).map(filler))
        .await?
        .into_iter()
        .collect()
}
