//! The console's filters, cursors and cookies. An input is a page with its query, a line break and a cookie.

#![no_main]

use std::sync::LazyLock;

use axum::Router;
use axum::body::{Body, to_bytes};
use http::Request;
use libfuzzer_sys::fuzz_target;
use oncehook_console::Console;
use oncehook_fuzz::files::as_file;
use oncehook_fuzz::{RUNTIME, seed, split_once};
use oncehook_inbox::{Inbox, Verifier};
use tower::ServiceExt;

const TOKEN: &str = "token-of-the-fuzzer";
const PAYLOAD: &str = "only-in-the-payload";
/// No page has it, unless it is echoed as it came.
const MARKUP: &str = "<zz";

const SEEDS: [&str; 9] = [
    "events?search=customer%3Dcus_1&state=accepted,retrying&type=%3Czz*\noncehook=a; b=c",
    "events?source=shop/a&since=2026-01-15+09:30+UTC&until=2h&cursor=1&limit=5\n",
    "event?source=shop&id=%3Czz&revision=1\n",
    "source?name=shop&span=24h\n",
    "quarantined?number=1\n",
    "sign-in?next=events%3Fa%3D%3Czz\n",
    "api/events?where=customer%3Dcus_1&tenant=a&scope=b&consumer=default&since=2026-01-15\n",
    "api/activity?source=shop&span=7d\n",
    "api/audit?cursor=9&until=2026-01-15T09:30:00Z\n",
];

static CONSOLE: LazyLock<Router> = LazyLock::new(|| RUNTIME.block_on(console()));

fuzz_target!(init: seed("console", SEEDS.map(Vec::from)), |input: &[u8]| check(input));

async fn console() -> Router {
    let inbox = Inbox::open(as_file(b"")).await.unwrap();
    let shop = inbox.source("shop", Verifier::new("stripe", ["secret"]).unwrap());
    let shop = shop.index("customer", "customer").build().unwrap();
    let body = format!(r#"{{"customer":"cus_1","note":"{PAYLOAD}"}}"#);
    shop.admit(body, MARKUP, MARKUP).await.unwrap();
    Console::new(&inbox, TOKEN).router().unwrap()
}

fn check(input: &[u8]) {
    let (page, cookie) = split_once(input, b'\n');
    let may_echo_the_payload = String::from_utf8_lossy(input).contains("only");
    for token in [TOKEN, "another"] {
        let request = Request::get([b"/", page].concat())
            .header("host", "localhost")
            .header("cookie", cookie)
            .header("authorization", format!("Bearer {token}"));
        let Ok(request) = request.body(Body::empty()) else {
            return;
        };
        let is_open = ["/sign-in", "/console.", "/icon."]
            .iter()
            .any(|it| request.uri().path().starts_with(it));
        let answer = CONSOLE.clone().oneshot(request);
        let (head, body) = RUNTIME.block_on(answer).unwrap().into_parts();
        let body = RUNTIME.block_on(to_bytes(body, usize::MAX)).unwrap();
        let body = String::from_utf8_lossy(&body);

        assert!(!head.status.is_server_error(), "{body}");
        assert!(token == TOKEN || is_open || !head.status.is_success());
        assert!(may_echo_the_payload || !body.contains(PAYLOAD));
        let kind = head.headers.get("content-type");
        let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        assert!(!is_page || !body.contains(MARKUP), "{body}");
    }
}
