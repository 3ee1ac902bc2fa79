//! The application's table, which gets a row for each event.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use tokio_postgres::Client;

use crate::cluster;

/// Has PostgreSQL note when each row was committed, so that no figure depends on how often we look.
pub(super) const SERVER_SETTING: &str = "track_commit_timestamp = on";
const LOOK_EVERY: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Payments {
    pub(super) client: Client,
}

impl Payments {
    /// With markers the table needs no unique key, and so would show an effect that was doubled.
    pub(super) async fn create(url: &str, has_marker: bool) -> Result<Self> {
        let client = cluster::connect(url).await;
        let key = if has_marker { "" } else { "PRIMARY KEY" };
        client
            .batch_execute(&format!("CREATE TABLE payments (event text {key})"))
            .await?;
        Ok(Self { client })
    }

    /// Waits for these events' effects, and gives the time of each commit. Fails unless the table has
    /// one row for each and no other, and leaves it empty.
    pub(super) async fn take(&self, acknowledged: &[String]) -> Result<Vec<SystemTime>> {
        let (started, events) = (Instant::now(), acknowledged.len());
        loop {
            let counted = self
                .client
                .query_one("SELECT count(*) FROM payments", &[])
                .await?;
            let rows = counted.get::<_, i64>(0) as usize;
            if rows >= events {
                break;
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "only {rows} of {events} events took effect"
            );
            tokio::time::sleep(LOOK_EVERY).await;
        }
        let take = "DELETE FROM payments RETURNING event, pg_xact_commit_timestamp(xmin)";
        let rows = self.client.query(take, &[]).await?;
        self.client.batch_execute("VACUUM payments").await?;
        let committed: HashMap<&str, SystemTime> =
            rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        let times = Vec::from_iter(
            acknowledged
                .iter()
                .filter_map(|id| committed.get(&**id).copied()),
        );
        ensure!(
            times.len() == events && rows.len() == events,
            "{} of {events} events took effect, in {} rows",
            times.len(),
            rows.len()
        );
        Ok(times)
    }
}
