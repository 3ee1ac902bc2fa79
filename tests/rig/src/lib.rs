//! What the end-to-end tests share: processes, a receiver, a sender and an application.

#![allow(missing_docs)]

pub mod app;
pub mod common;
pub mod key_server;
pub mod programs;
pub mod providers;
pub mod receiver;
pub mod sender;
pub mod store_watch;
pub mod wire;

pub use oncehook_rig_stores::{StoreKind, cluster, on_every_store, superset};
