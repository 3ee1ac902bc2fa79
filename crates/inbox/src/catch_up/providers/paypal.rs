//! PayPal lists all of an app's events with their payloads, and sends one again unless its own retries go on.

use std::time::Duration;

use oncehook_verify::{Pattern, Verifier};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::{Asked, Headers, Listed, Listing, Message, Page, Provider, Span, read_time};
use crate::CatchUp;
use crate::catch_up::api::{Api, Credential, Fault, Manners};
use crate::catch_up::oauth::Grant;

static MANNERS: Manners = Manners {
    default_base: "https://api-m.paypal.com",
    headers: &[],
    back_off: Duration::from_secs(5),
};
const SANDBOX: &str = "https://api-m.sandbox.paypal.com";

pub(super) struct PayPal {
    api: Api,
    hook: String,
}

#[derive(Deserialize)]
struct Webhook {
    event_types: Vec<EventType>,
}

#[derive(Deserialize)]
struct EventType {
    name: String,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow, default)]
    events: Vec<&'a RawValue>,
    #[serde(default)]
    links: Vec<Link>,
}

#[derive(Deserialize)]
struct Link {
    rel: String,
    href: String,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    event_type: String,
    create_time: String,
}

impl PayPal {
    pub(super) fn new(settings: &CatchUp, verifier: &Verifier) -> Result<Self, String> {
        let client_id = settings.app_id.as_deref().filter(|id| !id.is_empty());
        let client_id =
            client_id.ok_or("paypal needs `app_id`, the app's client id; `token` is its secret")?;
        let hook = verifier.endpoint_id().unwrap_or_default();
        if settings.hook.as_ref().is_some_and(|it| it != hook) {
            return Err(
                "paypal's webhook is the source's `endpoint_id`, so leave `hook` out".into(),
            );
        }
        let credential = Credential::Granted(
            Grant::new(client_id, &settings.token, "grant_type=client_credentials"),
            &["v1", "oauth2", "token"],
        );
        let base = (settings.api.as_deref()).or(verifier.is_sandbox().then_some(SANDBOX));
        Ok(Self {
            api: Api::new(&MANNERS, base, credential)?,
            hook: hook.to_owned(),
        })
    }
}

impl Provider for PayPal {
    fn list(&self, span: Span) -> Asked<'_, Box<dyn Listing + '_>> {
        Box::pin(async move {
            let path = ["v1", "notifications", "webhooks", &self.hook];
            let webhook: Webhook = self.api.get(&path, &[]).await?.json()?;
            let types = webhook.event_types.into_iter();
            // It takes whole seconds only.
            let time = |second| jiff::Timestamp::from_second(second).unwrap_or_default();
            let listing = Events {
                api: &self.api,
                types: types.map(|it| Pattern::new(it.name)).collect(),
                start: time(span.since / 1_000).to_string(),
                end: time(span.until / 1_000 + 1).to_string(),
            };
            Ok(Box::new(listing) as Box<dyn Listing>)
        })
    }

    fn most_resends(&self) -> usize {
        usize::MAX
    }

    fn resend<'a>(&'a self, event: &'a Listed) -> Asked<'a, ()> {
        Box::pin(async {
            let path = [
                "v1",
                "notifications",
                "webhooks-events",
                &event.id,
                "resend",
            ];
            let ours = json!({ "webhook_ids": [self.hook] });
            self.api.post(&path, Some(&ours)).await
        })
    }
}

struct Events<'p> {
    api: &'p Api,
    /// What the webhook takes now.
    types: Vec<Pattern>,
    start: String,
    end: String,
}

impl Listing for Events<'_> {
    fn subscription(&self) -> Option<&[Pattern]> {
        Some(&self.types)
    }

    fn page<'a>(&'a self, cursor: Option<&'a str>) -> Asked<'a, Page> {
        Box::pin(async move {
            // What makes up its cursor is not documented, so that is the whole query of its link.
            let further = url::form_urlencoded::parse(cursor.unwrap_or_default().as_bytes());
            let further = Vec::from_iter(further);
            let mut query = vec![
                ("page_size", "100"),
                ("start_time", &*self.start),
                ("end_time", &self.end),
            ];
            query.retain(|(name, _)| further.iter().all(|(given, _)| given != name));
            query.extend(further.iter().map(|(name, value)| (&**name, &**value)));
            let path = ["v1", "notifications", "webhooks-events"];
            let answer = self.api.get(&path, &query).await?;
            let List { events, links } = answer.json()?;
            let events: Vec<_> = events.into_iter().map(listed).collect::<Result<_, _>>()?;
            let next = links.iter().find(|link| link.rel == "next");
            let next = next.map(|link| link.href.split_once('?').unwrap_or_default().1.to_owned());
            let next = next.filter(|_| !events.is_empty());
            Ok(Page { events, next })
        })
    }
}

fn listed(text: &RawValue) -> Result<Listed, Fault> {
    let event: Event = serde_json::from_str(text.get())
        .map_err(|_| Fault::unreadable("an event in it lacks its id, type or time"))?;
    Ok(Listed {
        handle: event.id.clone(),
        id: event.id,
        names: vec![event.event_type],
        at: read_time(&event.create_time)?,
        can_be_resent: true,
        // Nothing says whether it was. To bring one from just before its type was enabled is the smaller harm.
        was_addressed: true,
        message: Some(Message::new(&Headers::new(), text)),
    })
}
