//! One suite for every store, through the public API.

#[macro_use]
extern crate oncehook_rig_stores;

use backend::run_on;
use oncehook_rig_stores::{cluster, superset};

mod backend;
mod consumers;
mod contract;
mod copy;
mod effects;
mod forward;
mod forward_formats;
mod identity;
mod inline;
mod kept_stores;
mod model;
mod neighbours;
mod operations;
mod ordering;
mod outages;
mod pace;
mod postgres_addresses;
mod postgres_failover;
mod postgres_outages;
mod postgres_server;
mod postgres_tls;
mod promise;
mod refused;
mod relay;
mod replays;
mod retention;
mod revisions;
mod routing;
mod settings;
mod sqlite_file;
mod tenants;
mod twins;
mod workers;
mod world;
