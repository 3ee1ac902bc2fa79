//! A provider, and an application that receives from it, on one clock that the test moves.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use oncehook_axum::{
    CatchUp, CatchUpReport, CatchUpStats, Clock, Inbox, Origin, Queued, Remedy, Source,
    SourceBuilder, SourceStats, Verifier, testing,
};
use oncehook_rig::StoreKind;
use oncehook_rig::cluster::Cluster;
use oncehook_rig::providers::{Kind, StandIn, TOKEN};
use oncehook_rig::receiver::{Endpoint, SECRET};
use tempfile::TempDir;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);

/// An empty store of one test's own.
pub(crate) struct Store {
    pub(crate) address: String,
    _folder: Option<TempDir>,
}

impl Store {
    pub(crate) fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            address: folder.path().join("inbox.db").to_str().unwrap().to_owned(),
            _folder: Some(folder),
        }
    }

    pub(crate) fn postgres() -> Self {
        Self {
            address: Cluster::shared().database(),
            _folder: None,
        }
    }

    /// Another store, restored from a backup of this one as it is now.
    pub(crate) fn restored(&self) -> Self {
        if self.address.starts_with("postgres") {
            let (copy, cluster) = (Self::postgres(), Cluster::shared());
            cluster.restore(&copy.address, &cluster.dump(&self.address));
            return copy;
        }
        let (copy, file) = (Self::sqlite(), rusqlite::Connection::open(&self.address));
        (file.unwrap().execute("VACUUM INTO ?", [&copy.address])).unwrap();
        copy
    }
}

/// How `on_every_store!` runs a test.
pub(crate) async fn run_on(kind: StoreKind, test: impl AsyncFnOnce(fn() -> Store)) {
    test(match kind {
        StoreKind::Sqlite => Store::sqlite,
        StoreKind::Postgres => Store::postgres,
    })
    .await;
}

pub(crate) struct World {
    pub(crate) clock: Clock,
    pub(crate) provider: StandIn,
    pub(crate) inbox: Inbox,
    pub(crate) source: Source,
    pub(crate) store: Store,
    effects: Arc<Mutex<Vec<(String, Origin)>>>,
}

pub(crate) fn catch_up(provider: &StandIn) -> CatchUp {
    CatchUp::new(TOKEN)
        .api(&provider.api)
        .hook(provider.kind.hook())
}

impl World {
    pub(crate) async fn new(kind: Kind, store: Store) -> Self {
        Self::with(kind, store, |source, to| source.catch_up(catch_up(to))).await
    }

    /// The source has run, and gets what the provider sends.
    pub(crate) async fn with(
        kind: Kind,
        store: Store,
        set_up: impl FnOnce(SourceBuilder, &StandIn) -> SourceBuilder,
    ) -> Self {
        let world = Self::not_started(kind, store, set_up).await;
        world.start().await;
        world
    }

    pub(crate) async fn not_started(
        kind: Kind,
        store: Store,
        set_up: impl FnOnce(SourceBuilder, &StandIn) -> SourceBuilder,
    ) -> Self {
        let clock = testing::clock();
        let provider = StandIn::start(kind, SECRET, clock.clone()).await;
        let inbox = Inbox::builder(&store.address).clock(clock.clone());
        let inbox = inbox.open().await.unwrap();
        let source = inbox.source("main", Verifier::new(kind.profile(), [SECRET]).unwrap());
        Self {
            source: set_up(source, &provider).build().unwrap(),
            clock,
            provider,
            inbox,
            store,
            effects: Arc::default(),
        }
    }

    pub(crate) async fn start(&self) {
        let app = Router::new().route_service("/", Queued::new(self.source.clone()));
        self.provider.aim_at(Endpoint::of(app).await.url);
        self.handle_all().await;
    }

    pub(crate) async fn handle_all(&self) {
        let effects = self.effects.clone();
        self.source.on("*", move |event| {
            let effect = (event.id().to_owned(), event.origin());
            effects.lock().unwrap().push(effect);
            async { Ok(()) }
        });
        self.inbox.drain().await.unwrap();
    }

    /// The same source on another node.
    pub(crate) async fn other_node(&self) -> Source {
        self.node_on(&self.store).await
    }

    pub(crate) async fn node_on(&self, store: &Store) -> Source {
        let inbox = Inbox::builder(&store.address).clock(self.clock.clone());
        let verifier = Verifier::new(self.provider.kind.profile(), [SECRET]).unwrap();
        let source = inbox.open().await.unwrap().source("main", verifier);
        source.catch_up(catch_up(&self.provider)).build().unwrap()
    }

    /// Raises events a second apart, none of which arrives.
    pub(crate) fn miss(&self, count: usize) -> Vec<String> {
        let miss = |_| {
            self.clock.advance(Duration::from_secs(1));
            let usual = self.provider.kind.usual_type();
            self.provider.miss(usual, fastrand::u32(..))
        };
        (0..count).map(miss).collect()
    }

    pub(crate) async fn send(&self) -> String {
        let usual = self.provider.kind.usual_type();
        self.provider.send(usual, fastrand::u32(..)).await
    }

    /// Lets the grace time go by, and makes a pass.
    pub(crate) async fn pass(&self) -> CatchUpReport {
        self.try_pass().await.unwrap()
    }

    pub(crate) async fn try_pass(&self) -> Result<CatchUpReport, oncehook_axum::Error> {
        self.clock.advance(3 * MINUTE);
        self.source.catch_up().run().await
    }

    /// What handlers have been given, by id.
    pub(crate) async fn effects(&self) -> Vec<(String, Origin)> {
        self.inbox.drain().await.unwrap();
        let mut effects = self.effects.lock().unwrap().clone();
        effects.sort();
        effects
    }

    pub(crate) async fn handled(&self) -> Vec<String> {
        let effects = self.effects().await;
        effects.into_iter().map(|(id, _)| id).collect()
    }

    pub(crate) async fn stats(&self) -> SourceStats {
        self.inbox.stats().await.unwrap().remove(0)
    }

    pub(crate) async fn status(&self) -> CatchUpStats {
        self.stats().await.catch_up.unwrap()
    }
}

pub(crate) fn ids(report: &CatchUpReport) -> Vec<String> {
    report.missed.iter().map(|it| it.event_id.clone()).collect()
}

pub(crate) fn remedies(report: &CatchUpReport) -> Vec<Remedy> {
    report.missed.iter().map(|it| it.remedy).collect()
}
