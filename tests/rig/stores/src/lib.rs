//! The part of the rig that needs none of the product, so that the inbox's own tests wait for no other crate.

#![allow(missing_docs)]

pub mod cluster;
mod every_store;
pub mod superset;

pub use every_store::StoreKind;
