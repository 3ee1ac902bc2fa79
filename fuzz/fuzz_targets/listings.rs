//! The pages in which providers list their events, as a dry run of catching up reads them from a server on loopback.
//!
//! An input is a byte that picks the provider, the header that names the next page, a line break and the page.

#![no_main]

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use axum::Router;
use http::{HeaderMap, HeaderValue, Uri};
use libfuzzer_sys::fuzz_target;
use oncehook_fuzz::ends::now;
use oncehook_fuzz::files::as_file;
use oncehook_fuzz::json::{parse, repeats_a_key};
use oncehook_fuzz::{RUNTIME, seed, split_once};
use oncehook_inbox::{CatchUp, Clock, Inbox, Source, Verifier};
use serde_json::Value;

const TOKEN: &str = "token-of-the-fuzzer";

struct Provider {
    name: &'static str,
    hook: &'static str,
    /// The only path that it may list from.
    path: &'static str,
    /// A page with one event.
    seed: &'static str,
    last_page: &'static str,
}

const PROVIDERS: [Provider; 5] = [
    Provider {
        name: "github",
        hook: "orgs/a/hooks/1",
        path: "/orgs/a/hooks/1/deliveries",
        seed: r#"<https://example.com/?cursor=v1_2>; rel="next"
[{"id":1,"guid":"e1","delivered_at":"2026-01-15T09:00:00Z","redelivery":false,"event":"issues","action":"opened"}]"#,
        last_page: "[]",
    },
    Provider {
        name: "gitlab",
        hook: "groups/a/hooks/1",
        path: "/groups/a/hooks/1/events",
        seed: r#"2
[{"id":1,"created_at":"2026-01-15T09:00:00.000Z","request_headers":{"Idempotency-Key":"e1"},"request_data":{"object_kind":"issue","object_attributes":{"action":"open"}}}]"#,
        last_page: "[]",
    },
    Provider {
        name: "paddle",
        hook: "ntfset_1",
        path: "/notifications",
        seed: r#"
{"data":[{"id":"n1","type":"a.b","status":"failed","origin":"event","occurred_at":"2026-01-15T09:00:00Z","payload":{"event_id":"e1"}}],"meta":{"pagination":{"next":"https://example.com/?after=n1","has_more":true}}}"#,
        last_page: r#"{"data":[],"meta":{}}"#,
    },
    Provider {
        name: "paypal",
        hook: "hook",
        path: "/v1/notifications/webhooks-events",
        seed: r#"
{"events":[{"id":"e1","event_type":"A.B","create_time":"2026-01-15T09:00:00Z"}],"links":[{"rel":"next","href":"https://example.com/?page_size=1&index=2"}]}"#,
        last_page: "{}",
    },
    Provider {
        name: "stripe",
        hook: "we_1",
        path: "/v1/events",
        seed: r#"
{"data":[{"id":"e1","type":"a.b","created":1768467600,"pending_webhooks":1}],"has_more":true}"#,
        last_page: r#"{"data":[],"has_more":false}"#,
    },
];

/// What the next call for a listing gets, after the byte that picks the provider.
static PAGE: Mutex<Option<Vec<u8>>> = Mutex::new(None);
static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(|| RUNTIME.block_on(sources()));

fuzz_target!(init: seed("listings", seeds()), |input: &[u8]| drop(check(input)));

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    let seeds = PROVIDERS.iter().zip(0..);
    let seeds = seeds.map(|(provider, pick)| [&[pick], provider.seed.as_bytes()].concat());
    seeds.inspect(|seed| assert_eq!(check(seed), ["e1"]))
}

async fn sources() -> Vec<Source> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    let inbox = Inbox::builder(as_file(b"")).clock(Clock::manual(now()));
    let inbox = inbox.open().await.unwrap();
    let source = |provider: &Provider| {
        let catch_up = CatchUp::new(TOKEN).api(&api).hook(provider.hook);
        let (verifier, catch_up) = match provider.name {
            "paypal" => {
                let verifier = Verifier::builder("paypal", [""; 0]).endpoint_id(provider.hook);
                (verifier.build(), catch_up.app_id("client"))
            }
            name => (Verifier::new(name, ["secret"]), catch_up),
        };
        let source = inbox.source(provider.name, verifier.unwrap());
        source.catch_up(catch_up.on_demand()).build().unwrap()
    };
    PROVIDERS.iter().map(source).collect()
}

async fn answer(uri: Uri) -> (HeaderMap, Vec<u8>) {
    let fixed = match uri.path() {
        "/v1/oauth2/token" => r#"{"access_token":"granted","expires_in":86400}"#,
        "/v1/notifications/webhooks/hook" => r#"{"event_types":[{"name":"*"}]}"#,
        "/v1/webhook_endpoints/we_1" => r#"{"id":"we_1","created":0,"enabled_events":["*"]}"#,
        path => {
            let provider = PROVIDERS.iter().find(|provider| provider.path == path);
            let provider = provider.expect("a page led the token to another path");
            if let Some(page) = PAGE.lock().unwrap().take() {
                let (next, body) = split_once(&page, b'\n');
                let next = HeaderValue::from_bytes(next).into_iter();
                let named = |next: HeaderValue| {
                    ["link", "x-next-page"].map(|name| (name.parse().unwrap(), next.clone()))
                };
                return (next.flat_map(named).collect(), body.to_vec());
            }
            provider.last_page
        }
    };
    (HeaderMap::new(), fixed.into())
}

/// Gives the ids that were missed.
fn check(input: &[u8]) -> Vec<String> {
    let Some((&pick, page)) = input.split_first() else {
        return Vec::new();
    };
    let pass = SOURCES[usize::from(pick) % PROVIDERS.len()].catch_up();
    *PAGE.lock().unwrap() = Some(page.to_vec());
    let day = Duration::from_secs(86_400);
    let report = match RUNTIME.block_on(pass.since(day).dry_run().run()) {
        Ok(report) => report,
        Err(error) => {
            let said = error.to_string();
            assert!(!said.contains(TOKEN) && !said.contains("example"), "{said}");
            return Vec::new();
        }
    };
    // Each is from the time that was asked for, and has an id that serde_json finds in the page too.
    let page = parse(split_once(page, b'\n').1).filter(|(text, _)| !repeats_a_key(text));
    for event in &report.missed {
        assert!((report.since..report.until).contains(&event.at));
        assert!(page.iter().all(|(_, page)| holds(page, &event.event_id)));
    }
    assert!(report.missed.is_sorted_by_key(|event| event.at));
    report.missed.into_iter().map(|it| it.event_id).collect()
}

fn holds(value: &Value, wanted: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| holds(item, wanted)),
        Value::Object(members) => members.values().any(|member| holds(member, wanted)),
        _ => value == wanted,
    }
}
