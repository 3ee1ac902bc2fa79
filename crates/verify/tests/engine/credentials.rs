//! What is kept of a request's headers and query, and what may leave.

use oncehook_verify::{Draft, Verifier};
use serde_json::json;

use crate::support::{Ends, SECRET, request};

const JWT: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiIxIn0.";

fn is_stored(verifier: &Verifier, name: &str, value: &str) -> bool {
    let sent = request("/", &[(name, value)], "");
    verifier.safe_headers(sent.headers()).count() == 1
}

fn token_in_query() -> Ends {
    Ends::changed(
        "bearer-token",
        json!({ "signature": { "from": "query:t", "prefix": "" } }),
    )
}

#[test]
fn a_header_that_looks_like_a_credential_is_not_stored() {
    let verifier = token_in_query().verifier;
    for name in [
        "x-origin-verify",
        "x-amzn-oidc-data",
        "x-amzn-oidc-identity",
        "x-ms-client-principal",
        "x-vercel-protection-bypass",
        "x-forwarded-client-cert",
        "x-endpoint-api-userinfo",
        "x-accesskey",
        "x_db_passwd",
        "x-oauth2-id",
        "x-webhook-sig",
        "x-auth0-user",
        "x-api-keys",
    ] {
        assert!(!is_stored(&verifier, name, "abc"), "{name}");
    }
    for value in [
        "/hooks/a?token=abc",
        "https://example.com/a?b=1&api%5Fkey=abc",
        "/hooks/a?t=abc",
        "/a?accessToken=abc",
        "https://user:abc@example.com/",
        "Bearer abcdefghijkl",
        JWT,
        &format!("/a?state={JWT}"),
        &format!("id={JWT}"),
        "whsec_abcdefghijklmnop",
    ] {
        for name in ["x-original-uri", "referer", "x-anything"] {
            assert!(!is_stored(&verifier, name, value), "{name}: {value}");
        }
    }
}

#[test]
fn ordinary_headers_are() {
    let verifier = token_in_query().verifier;
    for (name, value) in [
        ("x-original-uri", "/hooks/a?order=1"),
        (
            "user-agent",
            "Shop/1.0 (+https://example.com/bot; ops@example.com)",
        ),
        ("x-author", "Jeyjey Jones of Asia"),
        (
            "traceparent",
            "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        ),
        ("idempotency-key", "a1"),
        ("x-forwarded-for", "192.0.2.1"),
    ] {
        assert!(is_stored(&verifier, name, value), "{name}");
    }
}

#[test]
fn an_unsigned_query_is_given_without_its_credentials() {
    let ends = token_in_query();
    let kept = |query: &str| {
        let sent = ends.sign(Draft::new("").with_url(format!("/?{query}")));
        ends.verify(&sent)
            .unwrap()
            .unsigned_query()
            .map(str::to_owned)
    };
    assert_eq!(kept(""), None);
    assert_eq!(
        kept("order=1&note=a+b%20c&code=DE").unwrap(),
        "order=1&note=a+b%20c&code=DE"
    );
    let mixed = format!(
        "a=1&apiKey=x&s={JWT}&next=%2Fa%3Ftoken%3Dx&code={}&b=2",
        "c".repeat(54)
    );
    assert_eq!(kept(&mixed).unwrap(), "a=1&b=2");
}

#[test]
fn a_signed_query_is_not_an_unsigned_one() {
    let queries = |name, url| {
        let ends = Ends::new(name);
        let verified = ends
            .verify(&ends.sign(Draft::new("").with_url(url)))
            .unwrap();
        format!(
            "{:?} {:?}",
            verified.signed_query(),
            verified.unsigned_query()
        )
    };
    assert_eq!(
        queries("twilio", "https://example.com/?a=1"),
        r#"Some("a=1") None"#
    );
    assert_eq!(
        queries("gitea", "/?a=1&payload=%7B%7D"),
        r#"Some("payload=%7B%7D") Some("a=1")"#
    );
}

#[test]
fn keep_headers_stores_and_shares_more_but_never_the_signature() {
    let with = |name| {
        Verifier::builder("hmac", [SECRET])
            .keep_headers([name])
            .build()
    };
    let verifier = with("X-Request-Key").unwrap();
    assert!(is_stored(&verifier, "x-request-key", "abc"));
    assert_eq!(
        verifier.shared_headers(),
        [
            "content-type",
            "content-encoding",
            "webhook-id",
            "idempotency-key",
            "x-request-key"
        ]
    );
    assert_eq!(
        with("key").unwrap().safe_query("key=A-1&token=x"),
        "key=A-1"
    );
    for wrong in ["x-signature", "no name"] {
        assert_eq!(with(wrong).unwrap_err().setting(), Some("keep_headers"));
    }
}

#[test]
fn no_profile_shares_what_authenticates() {
    for ends in Ends::all().filter(Ends::signs_in_a_header) {
        let mut sent = ends.sample();
        let shared = ends.profile.shared_headers();
        let headers = sent
            .headers()
            .iter()
            .filter(|(name, _)| shared.contains(name));
        *sent.headers_mut() = headers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect();
        assert!(ends.refusal(&sent).is_some(), "{:?}", ends.profile);
    }
}

#[test]
fn a_token_in_a_batch_is_not_part_of_its_events() {
    let ends = Ends::with_secrets("microsoft-graph", "hunter2", "hunter2");
    let holds_it = |body: &[u8]| str::from_utf8(body).unwrap().contains("hunter2");
    let sent = ends.sample();
    assert!(holds_it(sent.body()) && !holds_it(ends.event(&sent).body()));
}
