//! The console, the portal and the metrics, over real sockets. The Python tests here drive a browser.

mod access;
mod alerts;
mod api;
mod charts;
mod consumers;
mod find;
mod metrics;
mod pages;
mod portal;
mod rig;
mod sign_ins;
mod tenants;
mod troubles;
mod warnings;
