//! Verifying, with no store.

use std::borrow::Cow;

use bytes::Bytes;
use napi::bindgen_prelude::{Buffer, Either, External};
use napi_derive::napi;
use oncehook_bindings::{Endpoint, Recipe, Seconds};
use oncehook_inbox::Event;
use oncehook_support::Adjust;
use oncehook_verify::{Explainer, Identity, RawHeaders, Request, Verifier};
use serde_json::{Value, json};

use crate::convert::{self, GivenHead, Thrown, throw, unix_millis};
use crate::handle::{Held, held, held_if, hold, hold_sized};
use crate::mailbox::{Letter, start, start_blocking};
use crate::source::{endpoint_of, recipe};
use crate::testing::clock_of;

/// A smaller body is not worth telling the collector of.
const WEIGHTY_BYTES: usize = 4 << 10;

pub(crate) struct Verified {
    pub(crate) proof: oncehook_verify::Verified,
    pub(crate) headers: RawHeaders,
}

fn refuse_tenants(verifier: &Verifier) -> Result<(), Thrown> {
    match verifier.is_for_tenants() {
        true => Err(Thrown::config(
            "only a mount looks a tenant's secrets up; use `guard`",
        )),
        false => Ok(()),
    }
}

fn check_at_once(
    verifier: &Verifier,
    request: Request<'_>,
) -> Result<oncehook_verify::Verified, Thrown> {
    refuse_tenants(verifier)?;
    // Even while its keys are cached, or the call would fail only on the day that they change.
    if verifier.fetches_keys() {
        return Err(Thrown::config(
            "this provider's keys are fetched; use `await verifyAsync(...)`",
        ));
    }
    Ok(verifier.verify(request)?)
}

#[napi(catch_unwind)]
fn new_verifier(
    settings: String,
    clock: Option<&External<Held>>,
    mailbox: &External<Held>,
    finder: Option<f64>,
) -> napi::Result<External<Held>> {
    let endpoint = Endpoint::alone(recipe(&settings, mailbox, finder)?, clock_of(clock));
    Ok(hold(endpoint.map_err(throw)?))
}

#[napi(catch_unwind)]
fn provider_of(verifier: &External<Held>) -> String {
    endpoint_of(verifier).verifier().profile().name().to_owned()
}

/// The proof, or the error to throw. The head comes in parts, since reading an object's fields is slow.
#[napi(catch_unwind)]
fn verify(
    verifier: &External<Held>,
    body: &[u8],
    headers: String,
    method: Option<String>,
    url: Option<String>,
    now: Option<f64>,
) -> napi::Result<Either<External<Held>, String>> {
    let verifier = endpoint_of(verifier).verifier();
    let headers = convert::raw_headers(&headers);
    let request = Request::of_raw(&headers, Bytes::copy_from_slice(body))
        .with(method.as_deref(), Request::with_method)
        .with(url.as_deref(), Request::with_url)
        .with(now.map(convert::time).transpose()?, Request::at);
    Ok(
        match check_at_once(&verifier, request).map(|proof| Verified { proof, headers }) {
            Ok(verified) if body.len() < WEIGHTY_BYTES => Either::A(hold(verified)),
            Ok(verified) => Either::A(hold_sized(verified, body.len())),
            Err(thrown) => Either::B(thrown.0.to_string()),
        },
    )
}

#[napi(catch_unwind)]
fn verify_elsewhere(
    mailbox: &External<Held>,
    ticket: f64,
    verifier: &External<Held>,
    body: &[u8],
    head: GivenHead,
) -> napi::Result<()> {
    let (endpoint, head) = (endpoint_of(verifier).clone(), head.read()?);
    let (size, body) = (body.len(), Bytes::copy_from_slice(body));
    start(mailbox, ticket, async move {
        refuse_tenants(&endpoint.verifier())?;
        let proof = endpoint.verify(head.request(body)).await?;
        let headers = (&head.headers).into();
        Ok(Letter::of(Value::Null).holding(Verified { proof, headers }, size))
    })
}

#[napi(catch_unwind)]
fn describe_verified(verified: &External<Held>) -> String {
    let proof = &held::<Verified>(verified).proof;
    let data = json!({
        "keyName": proof.key_name(),
        "tenant": proof.tenant(),
        "signedAt": proof.signed_at().map(unix_millis),
        "coverage": proof.coverage(),
    });
    data.to_string()
}

/// The request's events, each with its body.
#[napi(catch_unwind)]
fn identify(verified: &External<Held>) -> Letter {
    let Verified { proof, headers } = held(verified);
    let events = proof.identify_raw(headers).events;
    let describe = |event: &Identity| {
        json!({
            "id": Some(event.id()).filter(|_| !event.is_anonymous()),
            "type": event.event_type(),
            "scope": event.scope(),
            "version": event.version(),
            "problem": event.problem().map(|problem| problem.code().as_str()),
        })
    };
    let letter = Letter::of(events.iter().map(describe).collect());
    (events.iter()).fold(letter, |letter, event| letter.with_body(event.body()))
}

/// A copy of the body of an event or a proof.
#[napi(catch_unwind)]
fn body_of(handle: &External<Held>) -> Buffer {
    let body =
        held_if::<Event>(handle).map_or_else(|| held::<Verified>(handle).proof.body(), Event::body);
    body.to_vec().into()
}

/// The JSON text of an event or a proof, whatever wrapped it.
#[napi(catch_unwind)]
fn document_of(handle: &External<Held>) -> napi::Result<String> {
    let unreadable = |cause: &dyn std::fmt::Display| Thrown::new("SyntaxError", cause);
    let document = match held_if::<Event>(handle) {
        Some(event) => Cow::from(&event.document().map_err(|it| unreadable(&it))?[..]),
        None => (held::<Verified>(handle).proof.document()).map_err(|it| unreadable(&it))?,
    };
    Ok(String::from_utf8(document.into_owned()).map_err(|it| unreadable(&it))?)
}

/// The settings of `explain`.
#[napi(object, object_to_js = false)]
pub(crate) struct Question {
    /// Those that choose a profile, in JSON.
    pub profile: String,
    pub secrets: Vec<String>,
    pub tolerance: Option<f64>,
    pub public_url: Option<String>,
    pub endpoint_id: Option<String>,
}

#[napi(catch_unwind)]
fn explain(
    mailbox: &External<Held>,
    ticket: f64,
    question: Question,
    body: &[u8],
    head: GivenHead,
) -> napi::Result<()> {
    let (head, body) = (head.read()?, Bytes::copy_from_slice(body));
    start_blocking(mailbox, ticket, move || {
        let tolerance = question.tolerance.map(Seconds::try_from).transpose()?;
        let profile = Recipe::from_json(&question.profile)?.profile()?;
        let explainer = Explainer::new(profile, question.secrets)
            .with(tolerance, |it, span| it.tolerance(span.0))
            .with(question.public_url, Explainer::public_url)
            .with(question.endpoint_id, Explainer::endpoint_id);
        let explanation = explainer
            .explain(head.request(body))
            .map_err(Thrown::config)?;
        let mut data = json!(explanation);
        data["text"] = explanation.to_string().into();
        Ok(Letter::of(data))
    })
}
