//! Database effects that happen exactly once, however often the handler runs.
//!
//! The handler is given a transaction in your own database. A row of `oncehook_completions`, keyed by
//! [`Event::idempotency_key`](crate::Event::idempotency_key), commits with its writes. A later run finds that
//! row and does nothing, and of two runs at once only one can commit. The inbox may be in either store.

#[doc(hidden)]
pub mod marker;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;
#[cfg(unix)]
#[doc(hidden)]
pub mod syncing;

#[cfg(feature = "postgres")]
pub use {self::postgres::Postgres, tokio_postgres};
#[cfg(feature = "sqlite")]
pub use {self::sqlite::Sqlite, rusqlite};

use std::sync::Arc;

use self::marker::{Dialect, Marking, Refusal};
use crate::{Error, Event, Failure, off_thread};

/// What a handler gives a worker to run.
type Running<'r> = std::pin::Pin<Box<dyn Future<Output = Result<(), Failure>> + Send + 'r>>;

fn service_name(name: &str) -> Result<Option<Arc<str>>, Error> {
    marker::check_service(name).map_err(|refusal| Error::config(refusal.to_string()))?;
    Ok(Some(name.into()))
}

async fn begin_marking(
    dialect: Dialect,
    event: &Event,
    service: Option<Arc<str>>,
) -> Result<Marking, Failure> {
    if Marking::is_quick(event) {
        return Marking::new(dialect, event, service.as_deref()).map_err(refused);
    }
    let event = event.clone();
    off_thread(move || Marking::new(dialect, &event, service.as_deref()))
        .await
        .map_err(refused)
}

/// It is retried, so that the event is handled as soon as the fix is made.
fn refused(refusal: Refusal) -> Failure {
    Failure::retry(refusal.to_string())
}

/// The result of work whose transaction ended before it did.
fn after_early_end(result: Result<(), Failure>, is_marked: bool) -> Result<(), Failure> {
    match marker::partial_effect(result.is_ok(), is_marked) {
        Some(reason) => Err(Failure::permanent(reason)),
        None => result,
    }
}
