//! A durable webhook inbox. A 2xx means that the event is authentic and on disk, and it reaches its
//! handler as one event however often it is sent.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("oncehook.db");
//! use oncehook_inbox::testing::{Draft, Provider};
//! use oncehook_inbox::{Inbox, Outcome, Verifier};
//!
//! let inbox = Inbox::open(path).await?;
//! let billing = inbox.source("billing", Verifier::new("stripe", ["whsec_example"])?).build()?;
//! billing.on("invoice.*", |event| async move {
//!     println!("booking {}", event.id());
//!     Ok(())
//! });
//!
//! let stripe = Provider::new(&billing, "whsec_example")?;
//! let paid = Draft::new(r#"{"id": "evt_1", "type": "invoice.paid"}"#);
//! assert_eq!(stripe.deliver(paid.clone()).await?.outcome(), Outcome::Accepted);
//! assert_eq!(stripe.deliver(paid).await?.outcome(), Outcome::Duplicate);
//! assert_eq!(inbox.drain().await?, 1);
//! # Ok(())
//! # }
//! ```

// With no store compiled in, only the gate can run.
#![cfg_attr(not(any(feature = "sqlite", feature = "postgres")), allow(dead_code))]

mod activity;
mod admission;
mod catch_up;
mod content;
pub mod effects;
mod error;
mod event;
mod failure;
#[cfg(feature = "forward")]
mod forward;
mod inbox;
mod index;
mod inline;
mod intake;
mod key;
mod lease;
mod operations;
mod outcome;
mod refused;
mod rejections;
mod reply;
mod retention;
mod route;
mod sign_ins;
mod source;
mod state;
mod store;
pub mod testing;
mod trace;
mod work;

pub use oncehook_verify::{
    Clock, ConfigError, Coverage, Profile, Request, Secret, Verified, Verifier,
};

pub use activity::{Activity, Grain};
pub use catch_up::*;
pub use content::{Payload, Said};
pub use error::{Error, ErrorKind};
pub use event::Event;
pub use failure::Failure;
#[cfg(feature = "forward")]
pub use forward::*;
pub use inbox::{Inbox, InboxBuilder};
pub use inline::InlineRun;
pub use intake::*;
pub use operations::*;
pub use outcome::Outcome;
pub use refused::{OfferedSecret, RefusedGroup, RefusedRequests, Reverified};
pub use rejections::RecentRejection;
pub use reply::Reply;
#[doc(hidden)]
pub use reply::correlation_id;
pub use sign_ins::SignIn;
pub use source::*;
pub use state::{AttemptResult, Origin, State};
pub use trace::within_trace;
pub use work::*;

/// Nothing that we guard is left half-changed by a panic, so a poisoned lock is still good.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs blocking or costly work where it cannot hold up requests.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work)
        .await
        .map_err(tokio::task::JoinError::try_into_panic)
    {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
