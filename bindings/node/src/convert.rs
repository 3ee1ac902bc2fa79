//! Errors, headers and times, as the package gives and takes them.

use std::fmt::Display;
use std::time::{SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use napi_derive::napi;
use oncehook_bindings::{Fault, FaultClass, Head, Seconds, wire};
use oncehook_verify::{RawHeaders, Rejection};
use serde_json::{Value, json};

/// An error for the package to throw: the `name` of its class, its `message`, and its other fields.
pub(crate) struct Thrown(pub(crate) Value);

impl Thrown {
    pub(crate) fn new(class: &str, message: impl Display) -> Self {
        Self(json!({ "name": class, "message": message.to_string() }))
    }

    pub(crate) fn config(message: impl Display) -> Self {
        Self::new("ConfigError", message)
    }

    pub(crate) fn misuse(message: impl Display) -> Self {
        Self::new("OncehookError", message)
    }
}

impl From<Fault> for Thrown {
    fn from(fault: Fault) -> Self {
        match fault.class() {
            FaultClass::Config => Self::config(fault),
            FaultClass::NotFound => Self::new("NotFound", fault),
            FaultClass::NotAllowed => Self::new("NotAllowed", fault),
            FaultClass::Store { retryable } => {
                let mut thrown = Self::new("StoreError", fault);
                thrown.0["retryable"] = retryable.into();
                thrown
            }
        }
    }
}

impl From<Rejection> for Thrown {
    fn from(rejection: Rejection) -> Self {
        let mut thrown = Self::new("Rejected", &rejection);
        thrown.0["code"] = rejection.code().as_str().into();
        thrown.0["skewSeconds"] = rejection.skew_seconds().into();
        thrown
    }
}

impl From<Thrown> for napi::Error {
    fn from(thrown: Thrown) -> Self {
        Self::from_reason(thrown.0.to_string())
    }
}

pub(crate) fn throw(error: impl Into<Thrown>) -> napi::Error {
    error.into().into()
}

pub(crate) fn headers(lines: &str) -> HeaderMap {
    raw_headers(lines).to_map()
}

/// Names and values in turn, a line each: one string crosses from JavaScript far faster than many.
pub(crate) fn raw_headers(text: &str) -> RawHeaders {
    let count = text.bytes().filter(|byte| *byte == b'\n').count() / 2;
    let mut raw = RawHeaders::with_capacity(count, text.len());
    let mut lines = text.split('\n');
    while let (Some(name), Some(value)) = (lines.next(), lines.next()) {
        raw.push(name.as_bytes(), &wire::bytes_of(value.into()));
    }
    raw
}

pub(crate) fn header_object(headers: &HeaderMap) -> Value {
    wire::joined(headers).into_iter().collect()
}

pub(crate) fn time(unix_millis: f64) -> napi::Result<SystemTime> {
    Ok(Seconds::try_from(unix_millis / 1e3)
        .map_err(throw)?
        .as_time())
}

pub(crate) fn unix_millis(time: SystemTime) -> f64 {
    let since_1970 = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    (since_1970.as_secs_f64() * 1e3).round()
}

/// All of a request but its body.
#[napi(object, object_to_js = false)]
pub(crate) struct GivenHead {
    pub headers: String,
    pub method: Option<String>,
    pub url: Option<String>,
    pub tenant: Option<String>,
    pub now: Option<f64>,
}

impl GivenHead {
    pub(crate) fn read(self) -> napi::Result<Head> {
        Ok(Head {
            headers: headers(&self.headers),
            method: self.method.unwrap_or_else(|| "POST".to_owned()),
            url: self.url,
            tenant: self.tenant,
            now: self.now.map(time).transpose()?,
        })
    }
}

/// The seconds in a text such as `5m`, if it is one.
#[napi(catch_unwind)]
fn seconds_in(text: String) -> Option<f64> {
    let seconds = humantime::parse_duration(text.trim()).ok()?.as_secs_f64();
    Seconds::try_from(seconds).is_ok().then_some(seconds)
}
