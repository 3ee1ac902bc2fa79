use std::sync::Arc;
use std::time::Duration;

use oncehook_support::time::millis;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, SimpleQueryMessage, Transaction};

use super::marker::{Dialect, IS_MARKER, Marking, ROLLED_BACK};
use super::{Running, after_early_end, begin_marking, refused, service_name};
use crate::store::postgres::address::{self, Pool, Pooled};
use crate::store::postgres::error::{describe, from_driver, timed_out};
use crate::{Error, Event, Failure};

/// As many as a worker runs handlers by default. They are opened only as needed.
const CONNECTIONS: usize = 16;
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);

/// Your own PostgreSQL database, written exactly once for each event. Clones share a pool.
///
/// ```
/// # use oncehook_inbox::{Source, effects};
/// # async fn mount(billing: Source, url: &str) -> Result<(), oncehook_inbox::Error> {
/// let ledger = effects::Postgres::open(url).await?;
/// billing.on("invoice.paid", ledger.handler(|event, transaction| Box::pin(async move {
///     transaction.execute("INSERT INTO payments (event) VALUES ($1)", &[&event.id()]).await?;
///     Ok(())
/// })));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Postgres {
    pool: Pool,
    service: Option<Arc<str>>,
}

impl Postgres {
    /// Connects, and adds the table of markers. It may be the inbox's database: they share no connection.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let connector = address::read_for_effects(url).await?;
        let database = Self {
            pool: Pool::new(Arc::new(connector), CONNECTIONS),
            service: None,
        };
        let connection = tokio::time::timeout(CONNECT_PATIENCE, database.connection()).await;
        let connection = connection.map_err(|_| timed_out())??;
        connection
            .batch_execute(&Dialect::Postgres.set_up())
            .await
            .map_err(from_driver)?;
        Ok(database)
    }

    /// Keeps this service's markers apart from those of others that get the same events and share the
    /// database. Keep the name for good: under a new one, an event that runs again takes effect again.
    pub fn service(mut self, name: &str) -> Result<Self, Error> {
        self.service = service_name(name)?;
        Ok(self)
    }

    /// A handler for [`Source::on`](crate::Source::on) that does nothing but [`once`](Self::once).
    pub fn handler<W>(&self, work: W) -> impl Fn(Event) -> Running<'static> + Send + Sync + use<W>
    where
        W: for<'t> Fn(&'t Event, &'t Transaction<'t>) -> Running<'t> + Send + Sync + 'static,
    {
        let (database, work) = (self.clone(), Arc::new(work));
        move |event| {
            let (database, work, ours) = (database.clone(), work.clone(), event.clone());
            Box::pin(async move {
                database
                    .once(&event, async move |transaction| {
                        work(&ours, transaction).await
                    })
                    .await
            })
        }
    }

    /// Runs `work` and commits, unless that has been done for this event. An error or a panic undoes it.
    ///
    /// While another run holds the event's marker, this waits for its result. There is one marker for
    /// each event, so call this once.
    pub async fn once(
        &self,
        event: &Event,
        work: impl AsyncFnOnce(&Transaction<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let marking = begin_marking(Dialect::Postgres, event, self.service.clone()).await?;
        let mut busy = Busy(None);
        let connection = busy.0.insert(self.connection().await?);
        let mut result = transact(connection, marking.in_own_transaction(), work).await;
        if result.is_ok() {
            result =
                (connection.confirm_commit()).map_err(|error| Failure::retry(error.to_string()));
        }
        drop(busy.0.take());
        // The driver's own text is only "db error".
        if let Err(Failure {
            cause: Some(cause), ..
        }) = &mut result
            && let Some(error) = cause.downcast_ref()
        {
            *cause = describe(error).into();
        }
        result
    }

    /// Deletes markers older than `age`, and gives their number. An event that runs again without its
    /// marker takes effect again, so keep them for as long as the inbox keeps bodies.
    pub async fn prune(&self, age: Duration) -> Result<u64, Error> {
        let sql = format!(
            "WITH old AS (
                DELETE FROM oncehook_completions WHERE completed_at < now() - $1 * interval '1 millisecond'
                RETURNING idempotency_key
            ) SELECT count(*) FROM old WHERE {IS_MARKER}"
        );
        let connection = self.connection().await?;
        let counted = connection
            .query_typed_one(&sql, &[(&millis(age), Type::INT8)])
            .await;
        Ok(counted.map_err(from_driver)?.get::<_, i64>(0) as u64)
    }

    async fn connection(&self) -> Result<Pooled, Error> {
        Ok(self.pool.get().await?)
    }
}

async fn transact(
    client: &mut Client,
    mut marking: Marking,
    work: impl AsyncFnOnce(&Transaction<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let transaction = client.transaction().await?;
    while let Some(sql) = marking.statement() {
        match rows(transaction.client(), &sql).await {
            Ok(rows) => marking.advance(&rows).map_err(refused)?,
            Err(error) if marking.recover(error.code().map_or("", SqlState::code)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(fate) = marking.fate().filter(|_| marking.is_first()) {
        if let Err(failure) = work(&transaction).await {
            let _ = transaction.rollback().await;
            let found = rows(client, &fate).await;
            return after_early_end(
                Err(failure),
                found.is_ok_and(|rows| rows == [["committed"]]),
            );
        }
        match rows(transaction.client(), &fate).await {
            Ok(rows) if rows == [["in progress"]] => {}
            Ok(rows) => after_early_end(Ok(()), rows == [["committed"]])?,
            // After an error that `work` ignored, COMMIT would roll back and still report success.
            Err(error) if error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
                return Err(Failure::retry(ROLLED_BACK));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(transaction.commit().await?)
}

async fn rows(client: &Client, sql: &str) -> Result<Vec<Vec<String>>, tokio_postgres::Error> {
    let row = |message| match message {
        SimpleQueryMessage::Row(row) => {
            let text = |column| row.get(column).unwrap_or_default().to_owned();
            Some((0..row.len()).map(text).collect())
        }
        _ => None,
    };
    let messages = client.simple_query(sql).await?;
    Ok(messages.into_iter().filter_map(row).collect())
}

/// A handler that is cancelled may leave a statement running, so its connection is closed, not reused.
struct Busy(Option<Pooled>);

impl Drop for Busy {
    fn drop(&mut self) {
        drop(self.0.take().map(Pooled::take));
    }
}

impl std::fmt::Debug for Postgres {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Postgres").finish_non_exhaustive()
    }
}
