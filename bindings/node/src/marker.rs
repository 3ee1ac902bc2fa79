//! Completion markers. JavaScript runs the statements on the user's connection, and Rust decides.

use std::sync::Mutex;

use napi::bindgen_prelude::External;
use napi_derive::napi;
use oncehook_bindings::lock;
use oncehook_bindings::marker::{self, Dialect, Marking, Refusal};
use oncehook_inbox::Event;
use serde_json::{Value, json};

use crate::convert::Thrown;
use crate::handle::{Held, held, hold};
use crate::mailbox::{Letter, start_blocking};

fn refused(refusal: Refusal) -> Thrown {
    match refusal {
        Refusal::BadName => Thrown::config(refusal),
        _ => Thrown::new("EffectError", refusal),
    }
}

fn marking_of(event: &Event, service: Option<String>) -> Result<Mutex<Marking>, Thrown> {
    let marking = Marking::new(Dialect::Postgres, event, service.as_deref()).map_err(refused)?;
    Ok(Mutex::new(marking.in_own_transaction()))
}

#[napi(catch_unwind)]
fn begin_marking(
    mailbox: &External<Held>,
    ticket: f64,
    event: &External<Held>,
    service: Option<String>,
) -> napi::Result<()> {
    let event = held::<Event>(event).clone();
    start_blocking(mailbox, ticket, move || {
        Ok(Letter::of(Value::Null).holding(marking_of(&event, service)?, 0))
    })
}

/// The same on the calling thread, unless that would hold it up.
#[napi(catch_unwind)]
fn begin_quick_marking(event: &External<Held>, service: Option<String>) -> Option<External<Held>> {
    let event = held::<Event>(event);
    // A refusal is left to the other way, which makes it an error of the right class.
    let marking = Marking::is_quick(event).then(|| marking_of(event, service).ok());
    marking.flatten().map(hold)
}

/// Takes the code of the last statement's error, and says whether to go on.
#[napi(catch_unwind)]
fn recover_marking(marking: &External<Held>, code: String) -> bool {
    lock(held::<Mutex<Marking>>(marking)).recover(&code)
}

/// Takes the rows of the last statement, if one has run, and says in JSON what comes next.
#[napi(catch_unwind)]
fn advance_marking(
    marking: &External<Held>,
    rows: Option<Vec<Vec<String>>>,
) -> napi::Result<String> {
    let mut marking = lock(held::<Mutex<Marking>>(marking));
    if let Some(rows) = rows {
        marking.advance(&rows).map_err(refused)?;
    }
    let fate = marking.fate().filter(|_| marking.is_first());
    Ok(json!({ "statement": marking.statement(), "fate": fate }).to_string())
}

#[napi(catch_unwind)]
fn partial_effect(has_succeeded: bool, is_marked: bool) -> Option<String> {
    marker::partial_effect(has_succeeded, is_marked).map(str::to_owned)
}

#[napi(catch_unwind)]
fn rolled_back() -> String {
    marker::ROLLED_BACK.to_owned()
}
