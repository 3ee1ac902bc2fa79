//! Handshakes whose answers are made from the challenge.

use bytes::Bytes;
use oncehook_verify::{Arrival, Code, FollowUp, Profile, Verifier};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::served::NO_SECRETS;
use crate::support::{Ends, SECRET, Sent, VERIFY_TOKEN, as_request, hmac, request};

fn profile(mut handshake: Value) -> Result<Profile, oncehook_verify::ConfigError> {
    handshake["signed"] = false.into();
    Profile::builtin("hmac")?.with_overrides(&json!({ "handshakes": { "test": handshake } }))
}

fn answer(verifier: &Verifier, sent: &Sent) -> http::Response<Bytes> {
    match as_request(sent, |request| verifier.receive(request)) {
        Ok(Arrival::Handshake(answer)) => answer,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_challenge_stays_text_in_json_and_in_headers() {
    let handshake = json!({ "challenge": "code", "json": { "seen": "{challenge}" }, "headers": { "X-Seen": "<{challenge}>" } });
    let ends = Ends::known(profile(handshake).unwrap());
    let challenge = r#""},{signature}"#;
    let given = answer(
        &ends.verifier,
        &request("/", &[], json!({ "code": challenge }).to_string()),
    );
    assert_eq!(
        serde_json::from_slice::<Value>(given.body()).unwrap(),
        json!({ "seen": challenge })
    );
    assert_eq!(given.headers()["x-seen"], format!("<{challenge}>"));
    assert_eq!(given.headers()["content-type"], "application/json");
    let split = request("/", &[], r#"{"code":"a\r\nSet-Cookie: b"}"#);
    assert_eq!(
        ends.receive(&split).unwrap_err().code(),
        Code::MalformedPayload
    );
}

#[test]
fn a_signed_challenge_is_never_an_events_signature() {
    let mut handshake = json!({ "challenge": "query:c", "text": "{signature}" });
    assert!(profile(handshake.clone()).is_err());
    for (form, good) in [
        ("token", "QUJD+w=="),
        ("hex", "0a1b"),
        ("uuid", "890e4665-4dfe-4ab1-b689-ed553bceeed0"),
    ] {
        handshake["challenge_form"] = form.into();
        let ends = Ends::known(profile(handshake.clone()).unwrap());
        let ask = |challenge: &str| {
            let challenge: String = form_urlencoded::byte_serialize(challenge.as_bytes()).collect();
            request(&format!("/?c={challenge}"), &[], "")
        };
        let signature = hex::encode(hmac(SECRET, good));
        assert_eq!(
            answer(&ends.verifier, &ask(good)).body(),
            signature.as_bytes()
        );
        let forged = request("/", &[("x-signature", &signature)], good);
        assert_eq!(ends.refusal(&forged), Some(Code::MalformedSignature));
        for event in ["{}", "[]", "a=1&b=2", "<a/>", &"a".repeat(257)] {
            assert_eq!(
                ends.receive(&ask(event)).unwrap_err().code(),
                Code::MalformedPayload,
                "{event}"
            );
        }
        assert_eq!(ends.refusal(&ends.sample()), None);
        let decoy = Verifier::for_tenants(&ends.profile).unwrap();
        assert!(as_request(&ask(good), |request| decoy.receive(request)).is_err());
    }
}

#[test]
fn a_secret_in_a_handshake_is_shown_and_never_adopted() {
    let verifier =
        Verifier::new(profile(json!({ "secret": "token" })).unwrap(), NO_SECRETS).unwrap();
    let given = answer(&verifier, &request("/", &[], r#"{"token":"s3cret"}"#));
    let shown = given.extensions().get::<FollowUp>().unwrap();
    assert_eq!(shown, &FollowUp::ShowSecret("s3cret".to_owned()));
    assert!(!format!("{shown:?}").contains("s3cret"));
    let refusal = |sent: Sent| {
        as_request(&sent, |request| verifier.receive(request))
            .unwrap_err()
            .code()
    };
    for key in ["s3cret", ""] {
        let signature = hex::encode(hmac(key, "{}"));
        assert_eq!(
            refusal(request("/", &[("x-signature", &signature)], "{}")),
            Code::BadSignature
        );
    }
    assert_eq!(
        refusal(request("/", &[], r#"{"token":"a\u001b[2J"}"#)),
        Code::MalformedPayload
    );
}

#[test]
fn ebays_challenge_is_hashed_with_the_token_and_the_url() {
    let url = "https://example.com/ebay";
    let builder = Verifier::builder("ebay", ["client:secret"]).public_url(url);
    let sent = http::Request::get("/in?challenge_code=abc")
        .body(Bytes::new())
        .unwrap();
    let given = answer(&builder.verify_token(VERIFY_TOKEN).build().unwrap(), &sent);
    let digest = hex::encode(Sha256::digest(format!("abc{VERIFY_TOKEN}{url}")));
    assert_eq!(
        given.body(),
        &json!({ "challengeResponse": digest }).to_string()
    );
}

#[test]
fn an_offered_secret_has_at_most_256_bytes() {
    let ends = Ends::known(profile(json!({ "secret": "token" })).unwrap());
    for (length, is_taken) in [(256, true), (257, false)] {
        let body = json!({ "token": "a".repeat(length) }).to_string();
        let verdict = ends.receive(&request("/", &[], body));
        assert_eq!(verdict.is_ok(), is_taken, "{length}");
    }
}

#[test]
fn a_challenge_that_is_answered_in_a_header_gets_no_body() {
    let handshake = json!({ "challenge": "code", "headers": { "X-Seen": "{challenge}" } });
    let ends = Ends::known(profile(handshake).unwrap());
    let given = answer(&ends.verifier, &request("/", &[], r#"{"code":"a"}"#));
    assert!(given.body().is_empty());
}
