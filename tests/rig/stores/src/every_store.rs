//! Makes one test of a function for each kind of store.

#[derive(Clone, Copy)]
pub enum StoreKind {
    Sqlite,
    Postgres,
}

/// Passes each named function, with each [`StoreKind`], to the `run_on` at the root of the calling crate.
#[macro_export]
#[expect(
    clippy::crate_in_macro_def,
    reason = "each suite sets its tests up in its own way"
)]
macro_rules! on_every_store {
    ($($name:ident),+ $(,)?) => {
        $crate::on_every_store!(@sqlite Sqlite $($name)+);
        $crate::on_every_store!(@postgres Postgres $($name)+);
    };
    (@$module:ident $kind:ident $($name:ident)+) => {
        mod $module {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $name() {
                    crate::run_on($crate::StoreKind::$kind, super::$name).await;
                }
            )+
        }
    };
}
