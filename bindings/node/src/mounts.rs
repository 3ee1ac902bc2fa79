//! A request on its way through a mount: its body is collected, and then it is let in or answered.
//!
//! A `door` is a source or, for the verify-only mount, a source or a verifier.

use std::sync::Mutex;

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use napi::bindgen_prelude::External;
use napi_derive::napi;
use oncehook_bindings::{Incoming, Passage, lock, verify_only, wire};
use oncehook_inbox::{Gate, InlineRun, Reply, within_trace};
use serde_json::{Value, json};

use crate::convert::{self, GivenHead, Thrown, throw};
use crate::handle::{Held, held, hold};
use crate::mailbox::{Letter, start};
use crate::shift::describe_event;
use crate::source::{Source, endpoint_of};
use crate::verifier::Verified;

type Arriving = Mutex<Option<Incoming>>;

fn gate_of(handle: &External<Held>, is_verify_only: bool) -> napi::Result<Gate> {
    match is_verify_only {
        true => endpoint_of(handle).guard().map_err(throw),
        false => Ok(held::<Source>(handle).gate.clone()),
    }
}

/// A response to send. `data` gains its status and headers.
pub(crate) fn response_letter(
    mut data: Value,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> Letter {
    let pair = |name: &str, value: &[u8]| json!([name, wire::latin1(value)]);
    data["status"] = status.as_u16().into();
    data["headers"] = wire::to_send(status, headers, body, pair).into();
    Letter::of(data).with_body(body)
}

fn reply_letter(reply: Reply) -> Letter {
    let data =
        json!({ "outcome": reply.outcome().as_str(), "correlationId": reply.correlation_id() });
    response_letter(data, reply.status(), reply.headers(), reply.body())
}

/// A passage has handles: itself, the proof, and each event.
fn verdict_letter(verdict: Result<Passage, Reply>) -> Letter {
    let passage = match verdict {
        Ok(passage) => passage,
        Err(reply) => return reply_letter(reply),
    };
    let events = passage.events();
    let data = json!({
        "correlationId": passage.correlation_id,
        "events": Vec::from_iter(events.iter().map(describe_event)),
    });
    let (proof, headers) = (passage.verified.clone(), (&passage.headers).into());
    let size = proof.body().len();
    let letter = Letter::of(data).holding(passage, 0);
    let letter = letter.holding(Verified { proof, headers }, size);
    (events.into_iter()).fold(letter, |letter, event| letter.holding(event, 0))
}

/// Checks that it can be mounted, and gives the milliseconds that a body may take.
#[napi(catch_unwind)]
fn check_mount(door: &External<Held>, is_verify_only: bool) -> napi::Result<f64> {
    let gate = gate_of(door, is_verify_only)?;
    Gate::check_mountable(gate.verifier()).map_err(Thrown::config)?;
    Ok(gate.body_timeout().as_secs_f64() * 1e3)
}

#[napi(catch_unwind)]
fn has_tenants(source: &External<Held>) -> bool {
    held::<Source>(source).gate.has_tenants()
}

/// Given a `body`, the caller vouches that it is whole.
#[napi(catch_unwind)]
fn begin_request(
    door: &External<Held>,
    is_verify_only: bool,
    head: GivenHead,
    body: Option<&[u8]>,
) -> napi::Result<External<Held>> {
    let (gate, head) = (gate_of(door, is_verify_only)?, head.read()?);
    Ok(hold(Arriving::new(Some(match body {
        Some(body) => Incoming::whole(&gate, head, body),
        None => Incoming::begin(&gate, head),
    }))))
}

/// False once the request is refused, after which no more of it is wanted.
#[napi(catch_unwind)]
fn push_body(request: &External<Held>, piece: &[u8]) -> bool {
    lock(held::<Arriving>(request)).as_mut().is_some_and(|it| {
        it.body.push(piece);
        it.body.refusal().is_none()
    })
}

/// `mount` is `queued`, `inline` or `verify-only`, and `body` is `whole`, `cut-short` or `consumed`.
#[napi(catch_unwind)]
fn hand_in(
    mailbox: &External<Held>,
    ticket: f64,
    door: &External<Held>,
    mount: String,
    request: &External<Held>,
    body: String,
    traceparent: Option<String>,
) -> napi::Result<()> {
    let incoming = lock(held::<Arriving>(request)).take();
    let mut incoming = incoming.ok_or_else(|| Thrown::misuse("the request was handed in twice"))?;
    match &*body {
        "whole" => incoming.body.end(true),
        "consumed" => incoming.body.consumed(),
        _ => incoming.body.cut_short(),
    }
    if mount == "verify-only" {
        let gate = gate_of(door, true)?;
        return start(mailbox, ticket, async move {
            Ok(verdict_letter(verify_only(gate, incoming).await))
        });
    }
    let link = held::<Source>(door).link();
    start(mailbox, ticket, async move {
        let admitted = async {
            match &*mount {
                "inline" => verdict_letter(link.inline(incoming).await),
                _ => reply_letter(link.queued(incoming).await),
            }
        };
        Ok(within_trace(traceparent.as_deref(), admitted).await)
    })
}

fn take_run(passage: &External<Held>) -> Result<InlineRun, Thrown> {
    let run = held::<Passage>(passage).take_run();
    run.ok_or_else(|| Thrown::misuse("the run has already ended"))
}

#[napi(catch_unwind)]
fn finish_inline(
    mailbox: &External<Held>,
    ticket: f64,
    passage: &External<Held>,
    status: u16,
    headers: String,
    body: &[u8],
) -> napi::Result<()> {
    let mut response = Response::new(Bytes::copy_from_slice(body));
    *response.status_mut() = StatusCode::from_u16(status).map_err(Thrown::misuse)?;
    *response.headers_mut() = convert::headers(&headers);
    let run = take_run(passage)?;
    start(mailbox, ticket, async move {
        Ok(reply_letter(run.finish(response).await))
    })
}

#[napi(catch_unwind)]
fn fail_inline(
    mailbox: &External<Held>,
    ticket: f64,
    passage: &External<Held>,
    reason: String,
) -> napi::Result<()> {
    let run = take_run(passage)?;
    start(mailbox, ticket, async move {
        Ok(reply_letter(run.fail(&reason).await))
    })
}
