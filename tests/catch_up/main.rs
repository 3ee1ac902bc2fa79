//! Catching up, against stand-ins for the providers' APIs.

#[macro_use]
extern crate oncehook_rig;

use world::run_on;

mod admit;
mod command;
mod forwarding;
mod healing;
mod hooks;
mod limits;
mod paypal;
mod reach;
mod settings;
mod story;
mod world;
