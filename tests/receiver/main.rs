//! The middleware and the command, over real sockets.

mod answers;
mod bad_input;
mod command_line;
mod config;
mod connections;
mod consumers;
mod copy;
mod deploy;
mod destinations;
mod durability;
mod identity;
mod inline;
mod middleware;
mod operations;
mod postgres;
mod refused;
mod released;
mod reload;
mod signatures;
mod tenants;
mod traces;
