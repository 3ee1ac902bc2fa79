//! The stores that the suite runs on.

use oncehook_rig_stores::StoreKind;
use tempfile::TempDir;

use crate::world::{PATIENCE, World};

/// An empty store of one test's own.
pub(crate) struct Backend {
    pub(crate) address: String,
    _folder: Option<TempDir>,
}

impl Backend {
    pub(crate) async fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = folder.path().join("inbox.db").to_str().unwrap().to_owned();
        Self {
            address,
            _folder: Some(folder),
        }
    }

    pub(crate) async fn postgres() -> Self {
        Self {
            address: crate::cluster::Cluster::shared().database(),
            _folder: None,
        }
    }
}

/// How `on_every_store!` runs a test.
pub(crate) async fn run_on(kind: StoreKind, test: impl AsyncFnOnce(&World)) {
    let backend = match kind {
        StoreKind::Sqlite => Backend::sqlite().await,
        StoreKind::Postgres => Backend::postgres().await,
    };
    let world = World::new(backend).await;
    let test = tokio::time::timeout(2 * PATIENCE, test(&world));
    test.await.expect("the test hung");
    world.close().await;
}
