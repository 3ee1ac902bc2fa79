//! What each provider's API offers, in one form.

mod github;
mod github_app;
mod gitlab;
mod paddle;
mod paypal;
mod stripe;

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use oncehook_verify::{Pattern, Verifier};
use serde_json::Value;
use serde_json::value::RawValue;

use super::CatchUp;
use super::api::Fault;
use crate::ErrorKind;
use crate::store::Millis;

pub(super) type Asked<'a, T> = BoxFuture<'a, Result<T, Fault>>;

/// From `since`, up to but not including `until`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) since: Millis,
    pub(super) until: Millis,
}

pub(super) trait Provider: Send + Sync {
    /// Starts to list what was meant for the source's webhook, newest first. It may go beyond `span`.
    fn list(&self, span: Span) -> Asked<'_, Box<dyn Listing + '_>>;

    /// How many events one pass may have sent again.
    fn most_resends(&self) -> usize {
        0
    }

    /// Is asked only for an event that [can be](Listed::can_be_resent).
    fn resend<'a>(&'a self, _event: &'a Listed) -> Asked<'a, ()> {
        Box::pin(async { Err(Fault::new(ErrorKind::Config, "it cannot be sent again")) })
    }

    /// Is asked only for an event that was listed without its payload. `None` if that is gone.
    fn fetch<'a>(&'a self, _event: &'a Listed) -> Asked<'a, Option<Message>> {
        Box::pin(async { Ok(None) })
    }
}

pub(super) trait Listing: Send + Sync {
    /// The first page, or the one that `cursor` names.
    fn page<'a>(&'a self, cursor: Option<&'a str>) -> Asked<'a, Page>;

    /// The types that the webhook takes, where the pages also hold events that it was never sent.
    fn subscription(&self) -> Option<&[Pattern]> {
        None
    }
}

pub(super) struct Page {
    pub(super) events: Vec<Listed>,
    pub(super) next: Option<String>,
}

pub(super) struct Listed {
    /// As the source's profile reads it from a delivery.
    pub(super) id: String,
    /// Its type, and then any other names. There are none if the provider has kept none.
    pub(super) names: Vec<String>,
    pub(super) at: Millis,
    /// What the API calls this delivery.
    pub(super) handle: String,
    pub(super) can_be_resent: bool,
    /// False where nothing but its type says that it was meant for a webhook.
    pub(super) was_addressed: bool,
    pub(super) message: Option<Message>,
}

impl Listed {
    pub(super) fn fits(&self, pattern: &Pattern) -> bool {
        self.names.iter().any(|name| pattern.matches(name))
    }
}

/// What was sent, as the API tells it.
pub(super) struct Message {
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

/// Headers, as APIs show them.
type Headers = BTreeMap<String, Value>;

impl Message {
    /// The payload keeps the API's text, so that no number or key order is changed.
    fn new(headers: &Headers, payload: &RawValue) -> Self {
        let header = |(name, value): (&String, &Value)| {
            let value = HeaderValue::from_str(value.as_str()?).ok()?;
            Some((HeaderName::try_from(name).ok()?, value))
        };
        let mut headers: HeaderMap = headers.iter().filter_map(header).collect();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Self {
            headers,
            body: Bytes::copy_from_slice(payload.get().as_bytes()),
        }
    }
}

pub(super) fn open(verifier: &Verifier, settings: &CatchUp) -> Result<Box<dyn Provider>, String> {
    let profile = verifier.profile().name();
    let is_app = profile == "github" && settings.hook.as_deref() == Some("app");
    if settings.app_id.is_some() && !is_app && profile != "paypal" {
        return Err("`app_id` is only for PayPal, and GitHub's hook \"app\"".into());
    }
    Ok(match profile {
        "github" => Box::new(github::GitHub::new(settings)?),
        "gitlab" => Box::new(gitlab::GitLab::new(settings)?),
        "paddle" => Box::new(paddle::Paddle::new(settings)?),
        "paypal" => Box::new(paypal::PayPal::new(settings, verifier)?),
        "stripe" => Box::new(stripe::Stripe::new(settings)?),
        other => {
            return Err(format!(
                "it works with github, gitlab, paddle, paypal and stripe, and not with {other}; \
                 fetch the events yourself, and give them to `admit`"
            ));
        }
    })
}

fn read_time(text: &str) -> Result<Millis, Fault> {
    let time = text.parse().map(jiff::Timestamp::as_millisecond);
    time.map_err(|_| Fault::unreadable("a time in it is not RFC 3339"))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The id of the source's webhook, where `hook` does not say.
fn only_hook(ids: Vec<String>) -> Result<String, Fault> {
    let why = match <[String; 1]>::try_from(ids) {
        Ok([id]) => return Ok(id),
        Err(ids) if ids.is_empty() => "the token's account has no webhook".to_owned(),
        Err(ids) => format!(
            "the account has several webhooks; set `hook` to this source's: {}",
            ids.join(", ")
        ),
    };
    Err(Fault::new(ErrorKind::Config, why))
}
