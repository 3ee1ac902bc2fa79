//! Posts stored events to an application, in whatever language it is written.

mod answer;
mod cloudevent;
mod credentials;
mod headers;
mod rehearsal;
mod request;
mod settings;

use std::sync::Arc;
use std::time::Duration;

use oncehook_support::http::Client;

use self::credentials::Credentials;
pub use self::rehearsal::Rehearsal;
use self::request::Writer;
pub use self::settings::Forward;
use crate::{Consumer, Error, Event, Failure, Source};

/// The status decides, so an answer whose body never ends must not run into the worker's timeout.
const BODY_PATIENCE: Duration = Duration::from_secs(2);

impl Source {
    /// [`Consumer::forward_to`], for the consumer `default`.
    pub fn forward_to(&self, forward: Forward) -> Result<(), Error> {
        let added = self.default_consumer().forward_to(forward);
        // A config file has other names for these on a source than on a destination.
        added.map_err(|error| match error.setting() {
            Some("url" | "types") => error.about("forward_to"),
            Some("secret") => error.about("forward_secret"),
            _ => error,
        })
    }
}

impl Consumer {
    /// Has workers post each event to a URL, at least once.
    ///
    /// A 2xx delivers it, and 400, 410 or 422 fails it for good. No answer, 408, 429 or a 5xx holds the
    /// queue while the application is probed. Any other status is retried on the schedule, and no redirect
    /// is followed. The `webhook-id` header is [`Event::idempotency_key`], by which the application can
    /// tell a repeat.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or a pattern is taken or ignored. The consumer is then as it was.
    pub fn forward_to(&self, forward: Forward) -> Result<(), Error> {
        let forwarder = Arc::new(Forwarder {
            writer: Writer::new(&forward, self.source().gate().verifier())?,
            in_url: Credentials::of_url(&forward.url),
            client: Client::builder()
                .timeout(forward.timeout)
                .body_timeout(BODY_PATIENCE)
                .build(),
        });
        let post = move |event| {
            let forwarder = forwarder.clone();
            async move { forwarder.post(&event).await }
        };
        self.try_on_all(&forward.patterns(), post, |habits| {
            habits.forward = Some(forward.clone());
        })
        .map_err(|error| error.about("types"))
    }
}

struct Forwarder {
    writer: Writer,
    in_url: Credentials,
    client: Client,
}

impl Forwarder {
    async fn post(&self, event: &Event) -> Result<(), Failure> {
        let request = self.writer.request(event).map_err(Failure::retry)?;
        let credentials = self.in_url.with_headers(request.headers());
        match self.client.send(request).await {
            Ok(answer) => answer::judge(&answer, &credentials),
            Err(failure) => Err(Failure::outage(format!(
                "{}: {failure}",
                failure.class().as_str()
            ))),
        }
    }
}
