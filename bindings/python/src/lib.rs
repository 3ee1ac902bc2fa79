//! `oncehook._native`, the private module under the Python package.
//!
//! No Rust thread ever calls Python, since one that attaches during the interpreter's exit hangs.
//! Python pulls results, jobs, lookups and log records instead.

mod call;
mod call_back;
mod clock;
mod console;
mod convert;
mod errors;
mod event;
mod explain;
mod inbox;
mod incoming;
mod logs;
mod lookup;
mod marker;
mod operations;
mod process;
mod reply;
mod shift;
mod source;
mod testing;
mod verifier;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::{Call, Mailbox},
        clock::Clock,
        console::{Console, Page},
        event::{Delivery, Event, Identity, Verified},
        explain::explain,
        inbox::{Inbox, StandIn},
        incoming::{Gate, Incoming, Passage},
        logs::{keep_logs_from, take_logs},
        lookup::{Lookup, take_lookups},
        marker::{Marking, sync_sqlite},
        operations::Operations,
        process::{after_fork_in_child, after_fork_in_parent, before_fork},
        reply::Reply,
        shift::{Job, Shift},
        source::Source,
        testing::{generate_secret, load_fixtures, make_event, providers},
        verifier::Verifier,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `oncehook` command, and gives its exit code.
    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| oncehook_cli::run(args))
    }
}
