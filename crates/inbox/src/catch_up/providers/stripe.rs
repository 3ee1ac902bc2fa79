//! Stripe lists all of an account's events, whichever endpoints they were for. Its API sends none again.

use std::time::Duration;

use oncehook_verify::Pattern;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Asked, Headers, Listed, Listing, Message, Page, Provider, Span, only_hook};
use crate::catch_up::api::{Api, Fault, Manners};
use crate::{CatchUp, ErrorKind};

static MANNERS: Manners = Manners {
    default_base: "https://api.stripe.com",
    headers: &[],
    back_off: Duration::from_millis(500),
};
const LIMIT: (&str, &str) = ("limit", "100");
const MOST_TYPES_IN_A_FILTER: usize = 20;

pub(super) struct Stripe {
    api: Api,
    hook: Option<String>,
    types: Option<Vec<Pattern>>,
}

#[derive(Deserialize)]
struct List<T> {
    data: Vec<T>,
    has_more: bool,
}

#[derive(Deserialize)]
struct Endpoint {
    id: String,
    created: i64,
    enabled_events: Vec<String>,
    /// Set where it takes the events of connected accounts.
    application: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    r#type: String,
    created: i64,
    #[serde(default)]
    pending_webhooks: u64,
}

impl Stripe {
    pub(super) fn new(settings: &CatchUp) -> Result<Self, String> {
        let hook = settings.hook.clone();
        if hook.as_ref().is_some_and(|id| !id.starts_with("we_")) {
            return Err("`hook` must be a webhook endpoint's id, \"we_…\"".into());
        }
        Ok(Self {
            api: Api::with_token(&MANNERS, settings.api.as_deref(), &settings.token)?,
            hook,
            types: settings.types.clone(),
        })
    }

    /// The types that the source is sent, and since which second. They are read anew for each pass.
    async fn subscription(&self) -> Result<(Vec<Pattern>, i64), Fault> {
        let id = match (&self.hook, &self.types) {
            (Some(id), _) => id.clone(),
            (None, Some(types)) => return Ok((types.clone(), 0)),
            (None, None) => {
                let answer = self.api.get(&["v1", "webhook_endpoints"], &[LIMIT]).await?;
                let all = answer.json::<List<Endpoint>>()?.data;
                only_hook(all.into_iter().map(|it| it.id).collect())?
            }
        };
        let answer = self.api.get(&["v1", "webhook_endpoints", &id], &[]).await?;
        let endpoint: Endpoint = answer.json()?;
        if endpoint.application.is_some() {
            return Err(Fault::new(
                ErrorKind::Config,
                "this is a Connect endpoint, and Stripe lists the events of one account at a time",
            ));
        }
        let types = endpoint.enabled_events.into_iter().map(Pattern::new);
        Ok((types.collect(), endpoint.created))
    }
}

impl Provider for Stripe {
    fn list(&self, span: Span) -> Asked<'_, Box<dyn Listing + '_>> {
        Box::pin(async move {
            let (types, created) = self.subscription().await?;
            let listing = Events {
                api: &self.api,
                types,
                first_second: created.max(span.since / 1_000).to_string(),
                last_second: (span.until / 1_000).to_string(),
            };
            Ok(Box::new(listing) as Box<dyn Listing>)
        })
    }
}

struct Events<'s> {
    api: &'s Api,
    types: Vec<Pattern>,
    first_second: String,
    last_second: String,
}

impl Listing for Events<'_> {
    fn subscription(&self) -> Option<&[Pattern]> {
        Some(&self.types)
    }

    fn page<'a>(&'a self, cursor: Option<&'a str>) -> Asked<'a, Page> {
        Box::pin(async move {
            let mut query = vec![
                LIMIT,
                ("created[gte]", &*self.first_second),
                ("created[lte]", &self.last_second),
            ];
            let names = || self.types.iter().map(Pattern::as_str);
            if self.types.len() <= MOST_TYPES_IN_A_FILTER && !names().any(|it| it.contains('*')) {
                query.extend(names().map(|name| ("types[]", name)));
            }
            query.extend(cursor.map(|cursor| ("starting_after", cursor)));
            let answer = self.api.get(&["v1", "events"], &query).await?;
            let List::<&RawValue> { data, has_more } = answer.json()?;
            let events: Vec<_> = data.into_iter().map(listed).collect::<Result<_, _>>()?;
            let next = events.last().filter(|_| has_more).map(|it| it.id.clone());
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
        names: vec![event.r#type],
        at: event.created.saturating_mul(1_000),
        can_be_resent: false,
        was_addressed: event.pending_webhooks > 0,
        message: Some(Message::new(&Headers::new(), text)),
    })
}
