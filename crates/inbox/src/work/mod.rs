//! Workers: they claim due events and run their handlers.

mod attempt;
mod flow;
mod lane;
mod lanes;
mod memory;
mod shift;
mod slots;
mod steering;
mod wave;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::flow::Flow;
use self::shift::Shift;
use crate::lease::{DEFAULT_LEASE, SHORTEST_LEASE, process_name};
use crate::{Error, Inbox};

/// Runs the handlers of an inbox's sources. Any number may run, in any number of processes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Worker {
    inbox: Inbox,
    name: Arc<str>,
    concurrency: usize,
    timeout: Duration,
    lease: Duration,
    grace: Duration,
}

impl Worker {
    pub(crate) fn new(inbox: Inbox) -> Self {
        Self {
            inbox,
            name: process_name().into(),
            concurrency: 16,
            timeout: Duration::from_secs(300),
            lease: DEFAULT_LEASE,
            grace: Duration::from_secs(20),
        }
    }

    /// What the ledger calls this worker. The default has its process id.
    pub fn name(mut self, name: &str) -> Self {
        self.name = oncehook_support::text::printable(name).into();
        self
    }

    /// How many handlers run at once; at least 1. The default is 16. Where there are several
    /// consumers, some slots are kept from each, so that one that hangs cannot hold up the others.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.concurrency = handlers.max(1);
        self
    }

    /// How long a handler may run before it is cancelled and retried. The default is 5 min.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a worker that died keeps its events; at least 100 ms. The default is 30 s.
    ///
    /// It does not limit a handler, since it is renewed while the handler runs.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = lease.max(SHORTEST_LEASE);
        self
    }

    /// How long running handlers get to finish on a stop. The default is 20 s.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Works until `stop` resolves, riding out outages of the store. Handlers that have not finished
    /// within the grace time are then cancelled, and their events handed back.
    pub async fn run_until(self, stop: impl Future<Output = ()>) {
        let mut shift = Shift::new(self);
        shift.work_until(stop).await;
        shift.end().await;
    }

    /// Works until nothing is due, and gives the number of attempts.
    pub async fn drain(self) -> Result<u64, Error> {
        self.drain_until(std::future::pending()).await
    }

    #[doc(hidden)]
    pub async fn drain_until(self, stop: impl Future<Output = ()>) -> Result<u64, Error> {
        let mut shift = Shift::new(self);
        let attempts = shift.drain_until(stop).await;
        shift.end().await;
        Ok(attempts?)
    }
}
