//! A SQLite file whose commits are durable and shared between callers.

mod connections;
mod error;
mod fork;
mod guard;
mod log;
mod setup;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rusqlite::Connection;
use tokio::sync::Semaphore;

use self::connections::Connections;
pub use self::fork::{pause_for_fork, resume_after_fork};
use self::writer::Writer;
use crate::StoreError;
use crate::address::is_database_address;

const READERS: usize = 4;

/// What a file holds, and how it is brought up to date.
#[derive(Debug)]
pub struct Format {
    /// For messages, as in "not a oncehook inbox".
    pub name: &'static str,
    /// Marks the file as this format's.
    pub application_id: i32,
    /// The scripts that lead to versions 1, 2 and so on.
    pub migrations: &'static [&'static str],
    /// Whether its latest commits may be lost with the power. They then wait for no disk, and the file shrinks again.
    pub is_dispensable: bool,
}

/// Counts of write transactions, for jobs that keep something of the file in memory.
#[derive(Debug, Default)]
pub struct Transactions {
    /// All of them, by which a job can tell that it is the first in one.
    pub begun: AtomicU64,
    /// Those before which another connection may have committed.
    pub after_others: AtomicU64,
}

/// An open file: one writer thread and a few readers. Clones share them.
#[derive(Clone)]
pub struct Database {
    connections: Arc<Connections>,
    writer: Arc<Writer>,
    readers: Arc<Semaphore>,
}

impl Database {
    /// Opens or creates the file, and migrates it. This blocks.
    pub fn open(path: &Path, format: &'static Format) -> Result<Self, StoreError> {
        if is_database_address(path) {
            return Err(error::broken(
                "the store must be a file's path, not a database's address",
            ));
        }
        let connections = Connections::open(path, format)?;
        Ok(Self {
            writer: Arc::new(Writer::start(connections.clone())?),
            connections,
            readers: Arc::new(Semaphore::new(READERS)),
        })
    }

    /// Queues `job` at once, and resolves when the transaction that it shares has committed.
    ///
    /// The job commits even if the future is dropped. It is run again if a neighbour fails, so it
    /// must have no effect outside the database. An error undoes this job alone, unless it is the
    /// disk's. `bytes` is the memory that the job holds, and counts against the queue's bound.
    pub fn write<T, J>(
        &self,
        bytes: usize,
        job: J,
    ) -> impl Future<Output = Result<T, StoreError>> + Send + use<T, J>
    where
        T: Send + 'static,
        J: FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    {
        let queued = self.writer.queue(bytes, job);
        async move { queued?.await.map_err(|_| error::closed())? }
    }

    /// The file's absolute path.
    pub fn path(&self) -> &Path {
        self.connections.path()
    }

    /// The counts of this file's writer.
    pub fn transactions(&self) -> Arc<Transactions> {
        self.connections.transactions.clone()
    }

    /// Runs `job` on one snapshot, beside the writer.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.readers.clone().acquire_owned().await;
        self.blocking(move |connections| {
            let _turn = turn;
            connections.read(job)
        })
        .await
    }

    /// A connection of the caller's own, for a transaction that spans many calls. It must not outlive a fork.
    pub async fn connect(&self) -> Result<Connection, StoreError> {
        self.blocking(Connections::another_writer).await
    }

    /// Empties the write-ahead log, where deleted text would otherwise linger.
    pub async fn scrub(&self) -> Result<(), StoreError> {
        self.blocking(Connections::scrub).await
    }

    /// A sentence for an operator, if another program's reader makes the write-ahead log grow.
    pub async fn log_warning(&self) -> Result<Option<String>, StoreError> {
        self.blocking(log::warning).await
    }

    /// Commits what is queued and closes the file, for every clone.
    pub async fn close(&self) {
        self.writer.stop().await;
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connections) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let connections = self.connections.clone();
        let task = tokio::task::spawn_blocking(move || work(&connections));
        task.await.map_err(|_| error::closed())?
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database")
            .field(&self.connections.path())
            .finish()
    }
}
