//! `oncehook serve` with its default limits and a cap on its memory, under more load than it can take.

// Memory is read from /proc.
#![cfg(target_os = "linux")]

// Tests start in order of name, so this one does its waiting beside the others.
mod application;
mod bodies;
mod connections;
mod forgeries;
mod siege;
mod signed_bodies;
