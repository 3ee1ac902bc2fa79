//! The one way in, for every mount in every language.
//!
//! A mount only moves bytes. It feeds an [`IncomingBody`], and hands the request to a [`Gate`], which finds its keys
//! and verifies it. A source then stores it, for a worker or for an inline handler.

mod bucket;
mod buffer;
mod gate;
mod incoming;
mod keys;
mod resolver;
mod source_keys;
mod tenants;

pub(crate) use buffer::{Budget, DEFAULT_BUDGET};
pub use gate::{Gate, GateBuilder, Passed};
#[doc(hidden)]
pub use incoming::IncomingBody;
pub(crate) use resolver::Asker;
#[doc(hidden)]
pub use resolver::KeyResolver;
pub use tenants::{LookupError, TenantSecrets};
