//! Connections that are made as they are needed, and not trusted after a silence.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use deadpool::managed::QueueMode::Lifo;
use deadpool::managed::{self, Metrics, PoolError, RecycleError, RecycleResult};

use super::{Connection, Connector, Unreached};
use crate::lock;
use crate::store::postgres::error::closed;

/// A connection that something on the way has forgotten gives no error, only silence. One that has
/// rested this long is pinged before it is given work, which costs a busy node nothing.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

pub(crate) type Pooled = managed::Object<Manager>;

#[derive(Clone)]
pub(crate) struct Pool(managed::Pool<Manager>);

impl Pool {
    pub(crate) fn new(connector: Arc<Connector>, connections: usize) -> Self {
        let pool = managed::Pool::builder(Manager {
            connector,
            doubted_at: Mutex::default(),
        });
        // Taken in turn, a quiet node's connections would each rest long enough to need a ping.
        let pool = pool.max_size(connections).queue_mode(Lifo).build();
        Self(pool.expect("a pool with no timeouts needs no runtime"))
    }

    pub(crate) async fn get(&self) -> Result<Pooled, Unreached> {
        self.0.get().await.map_err(|error| match error {
            PoolError::Backend(unreached) => unreached,
            _ => Unreached::Away(closed().to_string()),
        })
    }

    /// Hangs up on a connection that was lost, and on the idle ones, which most likely went with it.
    pub(crate) fn lose(&self, connection: Pooled) {
        drop(Pooled::take(connection));
        self.0.manager().doubt_all();
    }

    pub(crate) fn close(&self) {
        self.0.close();
    }
}

pub(crate) struct Manager {
    connector: Arc<Connector>,
    /// No connection that was last used before this is used again.
    doubted_at: Mutex<Option<Instant>>,
}

impl Manager {
    fn doubt_all(&self) {
        *lock(&self.doubted_at) = Some(Instant::now());
    }
}

impl managed::Manager for Manager {
    type Type = Connection;
    type Error = Unreached;

    async fn create(&self) -> Result<Connection, Unreached> {
        self.connector.connect().await
    }

    async fn recycle(
        &self,
        connection: &mut Connection,
        metrics: &Metrics,
    ) -> RecycleResult<Unreached> {
        let used_at = metrics.recycled.unwrap_or(metrics.created);
        let is_doubted = Some(used_at) < *lock(&self.doubted_at);
        if is_doubted || connection.is_closed() || connection.confirm_commit().is_err() {
            return Err(RecycleError::message("the connection is spent"));
        }
        if used_at.elapsed() > TRUSTED_FOR && !connection.answers().await {
            self.doubt_all();
            return Err(RecycleError::message("the connection is silent"));
        }
        Ok(())
    }
}
