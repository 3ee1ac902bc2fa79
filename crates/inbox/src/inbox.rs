//! An open store, and what its sources and workers share.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use oncehook_support::StoreError;
use oncehook_verify::{Clock, Verifier};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::activity::Counter;
use crate::intake::{Budget, DEFAULT_BUDGET};
use crate::refused::Refusals;
use crate::rejections::Rejections;
use crate::source::Registry;
use crate::store::{Opening, Store};
use crate::{Error, ErrorKind, GateBuilder, RecentRejection, SourceBuilder, Worker, lock};

/// Anyone may ask after the inbox's health, so a good result stands for a while.
const HEALTH_STANDS_FOR: Duration = Duration::from_secs(1);
/// Nothing was promised for a refused request or a count, so a store that is away does not hold up a stop for them.
const LAST_FLUSH_GETS: Duration = Duration::from_secs(2);

/// A durable inbox, in a SQLite file or in PostgreSQL. Clones are cheap, and share it.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    store: OnceLock<Arc<dyn Store>>,
    settings: InboxBuilder,
    /// Held while the store is being opened. It has the last failure, and when that was.
    opening: tokio::sync::Mutex<Option<(Instant, Error)>>,
    /// Background tasks that start once the store is open.
    held_back: Mutex<Vec<BoxFuture<'static, ()>>>,
    registry: Registry,
    budget: Arc<Budget>,
    counter: Arc<Counter>,
    rejections: Arc<Rejections>,
    refusals: Arc<Refusals>,
    new_work: Notify,
    healthy_at: Mutex<Option<Instant>>,
    closed: AtomicBool,
    /// The one that opened it. A source may be built outside any.
    runtime: tokio::runtime::Handle,
}

/// Sets up an [`Inbox`].
#[derive(Clone)]
#[must_use]
pub struct InboxBuilder {
    address: PathBuf,
    clock: Clock,
    max_bodies_in_flight: usize,
    must_exist: bool,
    during_outage: bool,
    retention: bool,
}

impl InboxBuilder {
    /// With a manual clock, a test decides the time of windows, leases, retries and retention.
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// The bytes that the requests of all sources may hold at once. The default is 256 MiB.
    pub fn max_bodies_in_flight(mut self, bytes: usize) -> Self {
        self.max_bodies_in_flight = bytes;
        self
    }

    /// Fails if there is no inbox at the address, instead of making one.
    #[doc(hidden)]
    pub fn must_exist(mut self) -> Self {
        self.must_exist = true;
        self
    }

    /// Opens even while PostgreSQL is away, and sets the inbox up once it is back. Until then requests get
    /// 503, and [`Inbox::health`] says why. A wrong address or password is still an error.
    pub fn open_during_outage(mut self) -> Self {
        self.during_outage = true;
        self
    }

    /// Leaves indexing to look-ups, and retention to another process or to [`Inbox::apply_retention`].
    #[doc(hidden)]
    pub fn without_retention(mut self) -> Self {
        self.retention = false;
        self
    }

    /// The same settings for the store at `address`, which is checked for its form and, if it is a file's,
    /// no longer depends on the working directory.
    #[doc(hidden)]
    pub fn at(mut self, address: &Path) -> Result<Self, Error> {
        self.address = match crate::store::is_postgres(address)? {
            true => address.to_owned(),
            false => std::path::absolute(address).unwrap_or_else(|_| address.to_owned()),
        };
        Ok(self)
    }

    /// Opens the store, making or migrating it as needed.
    pub async fn open(self) -> Result<Inbox, Error> {
        let inbox = self.unopened();
        inbox.open_store().await?;
        Ok(inbox)
    }

    /// An inbox that takes sources and handlers. All else panics until [`Inbox::open_store`] has succeeded.
    #[doc(hidden)]
    pub fn unopened(self) -> Inbox {
        let counter = Arc::new(Counter::new(self.clock.clone()));
        let inbox = Inbox(Arc::new(Shared {
            store: OnceLock::new(),
            settings: self.clone(),
            opening: tokio::sync::Mutex::default(),
            held_back: Mutex::default(),
            registry: Registry::default(),
            budget: Budget::new(self.max_bodies_in_flight),
            rejections: Arc::new(Rejections::counted_by(counter.clone())),
            counter,
            refusals: Arc::default(),
            new_work: Notify::new(),
            healthy_at: Mutex::default(),
            closed: AtomicBool::new(false),
            runtime: tokio::runtime::Handle::current(),
        }));
        inbox.in_background(|weak| crate::refused::tend(weak, inbox.0.refusals.clone()));
        inbox.in_background(crate::activity::flush_while_open);
        if self.retention {
            inbox.in_background(crate::retention::retain_while_open);
            inbox.in_background(crate::index::keep_up);
        }
        inbox
    }
}

/// What a background task holds, so that it keeps no inbox from being dropped.
pub(crate) struct WeakInbox(Weak<Shared>);

impl WeakInbox {
    pub(crate) fn if_open(&self) -> Option<Inbox> {
        let inbox = self.0.upgrade().map(Inbox);
        inbox.filter(|inbox| !inbox.is_closed())
    }
}

impl Inbox {
    /// Opens the inbox in a file, or at a `postgres://` URL, making it if it is not there.
    pub async fn open(address: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder(address).open().await
    }

    /// Like [`open`](Self::open), with settings.
    pub fn builder(address: impl AsRef<Path>) -> InboxBuilder {
        InboxBuilder {
            address: address.as_ref().to_owned(),
            clock: Clock::system(),
            max_bodies_in_flight: DEFAULT_BUDGET,
            must_exist: false,
            during_outage: false,
            retention: true,
        }
    }

    /// Starts a source. Its `name` is the namespace of its event ids, so keep it from one deploy to the next.
    pub fn source(&self, name: &str, verifier: Verifier) -> SourceBuilder {
        let verifier = if self.clock().is_manual() {
            verifier.with_clock(self.clock().clone())
        } else {
            verifier
        };
        SourceBuilder::new(self.clone(), name, verifier)
    }

    /// A worker for the handlers of all sources, with settings.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Runs handlers until the inbox is closed. For a clean stop, see [`Worker::run_until`].
    pub async fn work(&self) {
        self.worker().run_until(std::future::pending()).await;
    }

    /// Runs handlers until nothing is due, and gives the number of attempts.
    pub async fn drain(&self) -> Result<u64, Error> {
        self.worker().drain().await
    }

    /// Whether the inbox can accept, judged by a real write within the last second.
    pub async fn health(&self) -> Result<(), Error> {
        if lock(&self.0.healthy_at).is_none_or(|at| at.elapsed() > HEALTH_STANDS_FOR) {
            self.store().probe().await?;
            *lock(&self.0.healthy_at) = Some(Instant::now());
        }
        Ok(())
    }

    /// The last requests that this process refused at each source, newest first.
    #[doc(hidden)]
    pub fn recent_rejections(&self) -> Vec<RecentRejection> {
        self.0.rejections.newest_first()
    }

    /// Commits what is queued and closes the store, for every clone. Stop workers first.
    pub async fn close(&self) {
        self.0.closed.store(true, Ordering::SeqCst);
        self.doubt_health();
        self.wake_workers();
        drop(self.0.opening.lock().await);
        if !self.has_store() {
            return;
        }
        let flushes = futures_util::future::join(self.flush_refused(), self.flush_activity());
        let _ = tokio::time::timeout(LAST_FLUSH_GETS, flushes).await;
        self.store().close().await;
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.closed.load(Ordering::SeqCst)
    }

    pub(crate) fn doubt_health(&self) {
        *lock(&self.0.healthy_at) = None;
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &**self
            .0
            .store
            .get()
            .expect("the store is opened before it is used")
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.0.settings.clock
    }

    pub(crate) fn share_with(&self, mut gate: GateBuilder) -> GateBuilder {
        gate.budget = self.0.budget.clone();
        gate.rejections = self.0.rejections.clone();
        gate
    }

    pub(crate) fn counter(&self) -> &Counter {
        &self.0.counter
    }

    pub(crate) fn rejections(&self) -> &Rejections {
        &self.0.rejections
    }

    pub(crate) fn refusals(&self) -> &Refusals {
        &self.0.refusals
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.0.registry
    }

    /// Deals every event that has arrived to its consumers, and lets those that are new or leaving settle.
    pub(crate) async fn finish_chores(&self) -> Result<(), StoreError> {
        while self.store().survey(false).await?.is_behind {}
        Ok(())
    }

    pub(crate) fn wake_workers(&self) {
        self.0.new_work.notify_waiters();
    }

    /// Resolves at the first [`wake_workers`](Self::wake_workers) after this call, polled or not.
    pub(crate) fn new_work(&self) -> Notified<'_> {
        self.0.new_work.notified()
    }
}

impl Inbox {
    /// Whether its store has been opened.
    #[doc(hidden)]
    pub fn has_store(&self) -> bool {
        self.0.store.get().is_some()
    }

    /// Opens the store unless that is done. Those who ask together share one try, and so one wait.
    #[doc(hidden)]
    pub async fn open_store(&self) -> Result<(), Error> {
        let (asked_at, settings) = (Instant::now(), &self.0.settings);
        let mut last_failure = self.0.opening.lock().await;
        match &*last_failure {
            _ if self.has_store() => return Ok(()),
            _ if self.is_closed() => {
                return Err(Error::new(ErrorKind::Unavailable, "the inbox is closed"));
            }
            Some((at, error)) if *at > asked_at => return Err(error.clone()),
            _ => {}
        }
        let opening = Opening {
            clock: settings.clock.clone(),
            must_exist: settings.must_exist,
            during_outage: settings.during_outage,
        };
        let store = (crate::store::open(&settings.address, opening).await)
            .inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        self.0.store.get_or_init(|| store);
        for task in lock(&self.0.held_back).drain(..) {
            self.0.runtime.spawn(task);
        }
        Ok(())
    }

    pub(crate) fn in_background<F>(&self, task: impl FnOnce(WeakInbox) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let task = task(WeakInbox(Arc::downgrade(&self.0)));
        let mut held_back = lock(&self.0.held_back);
        match self.has_store() {
            true => drop(self.0.runtime.spawn(task)),
            false => held_back.push(Box::pin(task)),
        }
    }
}

impl std::fmt::Debug for Inbox {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}
