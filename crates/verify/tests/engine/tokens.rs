//! JSON Web Tokens and Signatures, made here without our signer.

use oncehook_verify::{Arrival, Code, KeptRequest, Profile};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::served::{RSA, Served, base64url, jws, rsa_sha256, signer, unmarked};
use crate::support::{
    Ends, NOW, SECRET, Sent, as_request, at, header, hmac, payload, request, unbase64, with_body,
    with_header,
};

const ACCOUNT: &str = "push@example.iam.gserviceaccount.com";
const RS256: &str = r#"{"alg":"RS256"}"#;

fn claims(changes: Value) -> String {
    let mut claims = json!({
        "iss": "accounts.google.com", "aud": "https://example.com/hooks/google-pubsub",
        "email": ACCOUNT, "email_verified": true, "iat": NOW, "exp": NOW + 3600,
    });
    claims
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    claims.to_string()
}

fn push(token: &str) -> Sent {
    let body = r#"{"message":{"messageId":"1"},"subscription":"s"}"#;
    request("/", &[("authorization", &format!("Bearer {token}"))], body)
}

fn by_google(message: &[u8]) -> Vec<u8> {
    rsa_sha256(&RSA[0], message)
}

#[test]
fn a_token_chooses_neither_its_algorithm_nor_its_key() {
    let served = Served::warm("google-pubsub");
    let claims = claims(json!({}));
    assert_eq!(served.refusal(&push(&jws(RS256, &claims, by_google))), None);

    let public = unmarked(&RSA[0]);
    for token in [
        jws(r#"{"alg":"none"}"#, &claims, |_| Vec::new()),
        jws(r#"{"alg":"none"}"#, &claims, by_google),
        jws(RS256, &claims, |_| Vec::new()),
        jws(r#"{"alg":"HS256"}"#, &claims, |message| {
            hmac(public, message)
        }),
        jws(r#"{"alg":"HS256"}"#, &claims, |message| {
            hmac(unbase64(public), message)
        }),
        jws(RS256, &claims, |message| hmac(public, message)),
        jws(r#"{"alg":"RS512"}"#, &claims, by_google),
        jws(r#"{"alg":"none","alg":"RS256"}"#, &claims, by_google),
        jws(
            r#"{"alg":"RS256","crit":["b64"],"b64":false}"#,
            &claims,
            by_google,
        ),
        jws(
            RS256,
            &claims.replacen('{', r#"{"email":"x","#, 1),
            by_google,
        ),
        jws(RS256, "[]", by_google),
        jws(RS256, &claims, by_google) + ".",
    ] {
        assert_eq!(
            served.refusal(&push(&token)),
            Some(Code::MalformedSignature),
            "{token}"
        );
    }

    let theirs = signer(&served.profile, RSA[1].signing())
        .key_document()
        .unwrap();
    let theirs: Value = serde_json::from_slice(&theirs).unwrap();
    for (name, value) in [
        ("jwk", theirs["keys"][0].clone()),
        ("jku", "https://example.com/keys".into()),
        ("x5u", "https://example.com/cert".into()),
    ] {
        let header = json!({ "alg": "RS256", name: value }).to_string();
        let token = jws(&header, &claims, |message| rsa_sha256(&RSA[1], message));
        assert_eq!(
            served.refusal(&push(&token)),
            Some(Code::BadSignature),
            "{name}"
        );
    }
}

#[test]
fn each_claim_is_checked() {
    let served = Served::warm("google-pubsub");
    let ours = "https://example.com/hooks/google-pubsub";
    for (changes, refusal) in [
        (
            json!({ "iss": "https://accounts.google.com", "aud": ["other", ours] }),
            None,
        ),
        (json!({ "iat": NOW as f64 - 3000.5 }), None),
        (
            json!({ "iss": "https://accounts.example.com" }),
            Some(Code::BadSignature),
        ),
        (
            json!({ "aud": format!("{ours}2") }),
            Some(Code::BadSignature),
        ),
        (json!({ "aud": ["other"] }), Some(Code::BadSignature)),
        (json!({ "aud": null }), Some(Code::BadSignature)),
        (json!({ "email_verified": false }), Some(Code::BadSignature)),
        (json!({ "exp": null }), Some(Code::BadSignature)),
        (
            json!({ "email": "push@other.iam.gserviceaccount.com" }),
            Some(Code::ScopeDenied),
        ),
        (json!({ "email": null }), Some(Code::ScopeDenied)),
        (json!({ "exp": NOW - 301 }), Some(Code::StaleTimestamp)),
        (json!({ "iat": NOW - 4000 }), Some(Code::StaleTimestamp)),
        (json!({ "nbf": NOW + 301 }), Some(Code::FutureTimestamp)),
        (json!({ "iat": null }), Some(Code::MalformedSignature)),
        (json!({ "exp": "never" }), Some(Code::MalformedSignature)),
    ] {
        let sent = push(&jws(RS256, &claims(changes.clone()), by_google));
        assert_eq!(served.refusal(&sent), refusal, "{changes}");
    }
}

#[test]
fn a_bearer_token_covers_no_body_and_is_neither_spent_nor_kept() {
    let served = Served::warm("google-pubsub");
    let sent = with_body(
        &served.sample(),
        r#"{"email":"x","message":{"messageId":"2"},"subscription":"s"}"#,
    );
    let Ok(Arrival::Delivery(verified)) = served.receive(&sent) else {
        panic!("refused");
    };
    assert_eq!(verified.coverage().to_string(), "time, scope");
    assert_eq!(verified.single_use(), None);
    let event = &verified.identify(sent.headers()).events[0];
    assert_eq!((event.id(), event.scope()), ("2:s", Some(ACCOUNT)));
    assert!(
        served
            .verifier
            .safe_headers(sent.headers())
            .all(|(name, _)| name != "authorization")
    );
    assert_eq!(
        as_request(&sent, |request| served.verifier.keep(&request)),
        None
    );
}

#[test]
fn a_claim_binds_the_body_and_the_url() {
    let ends = Ends::changed(
        "hmac",
        json!({ "signature": {
        "format": "jwt", "signed": null, "encoding": "base64url",
        "body_digest": "claim:body", "claims": { "sub": "{url}" },
    } }),
    );
    let url = "https://example.com/in?a=1";
    let claims = json!({ "sub": url, "body": base64url(Sha256::digest("{}")) + "=" });
    let token = jws(r#"{"alg":"HS256"}"#, &claims.to_string(), |message| {
        hmac(SECRET, message)
    });
    let sent = |url, body| request(url, &[("x-signature", &token)], body);
    assert!(ends.verify(&sent(url, "{}")).unwrap().coverage().body());
    assert_eq!(ends.refusal(&sent(url, "{ }")), Some(Code::BadSignature));
    assert_eq!(
        ends.refusal(&sent("https://example.com/in?a=2", "{}")),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&ends.sign(ends.profile.sample().with_url(url))),
        None
    );
}

#[test]
fn a_body_that_is_a_token_is_read_as_its_claims() {
    let profile = r#"
        signature = { format = "jwt", from = "@body" }
        event = { id = "data.data.id", embedded = { data = "json", "data.data" = "json" } }
    "#;
    let ends = Ends::known(Profile::from_toml(profile).unwrap());
    let claims = json!({ "data": json!({ "data": r#"{"id":"e1"}"# }).to_string() });
    let token = jws(r#"{"alg":"HS256"}"#, &claims.to_string(), |message| {
        hmac(SECRET, message)
    });
    let event = ends.event(&request("/", &[], token + "\n"));
    assert_eq!(
        (event.id(), payload(&event)),
        ("e1", json!({ "data": { "data": { "id": "e1" } } }))
    );
    let again = ends.send(payload(&event).to_string());
    assert_eq!(
        again.body().split(|byte| *byte == b'.').nth(1).unwrap(),
        base64url(claims.to_string()).as_bytes()
    );
}

#[test]
fn a_detached_signature_is_over_the_body_and_no_payload_of_its_own() {
    let changes = json!({ "signature": { "format": "detached-jws", "signed": null } });
    let ends = Ends::changed("hmac", changes);
    let whole = jws(r#"{"alg":"HS256"}"#, "{}", |message| hmac(SECRET, message));
    let sent = request("/", &[("x-signature", &whole.replace(".e30.", ".."))], "{}");
    assert_eq!(ends.refusal(&sent), None);
    assert_eq!(
        header(&ends.send("{}"), "x-signature"),
        header(&sent, "x-signature")
    );
    assert_eq!(
        ends.refusal(&with_body(&sent, "[]")),
        Some(Code::BadSignature)
    );
    let attached = with_body(&with_header(&sent, "x-signature", &[&whole]), "[]");
    assert_eq!(ends.refusal(&attached), Some(Code::MalformedSignature));
}

#[test]
fn a_public_key_is_not_taken_for_a_shared_secret() {
    let pem = format!(
        "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----",
        unmarked(&RSA[0])
    );
    let error = oncehook_verify::Verifier::new("rfc9421", [pem]).unwrap_err();
    assert!(error.to_string().contains("shared secret"), "{error}");
}

#[test]
fn a_lifetime_has_five_minutes_of_leeway_at_each_end() {
    let served = Served::warm("google-pubsub");
    for changes in [
        json!({ "exp": NOW - 300 }),
        json!({ "nbf": NOW + 300 }),
        json!({ "nbf": NOW - 1 }),
    ] {
        let sent = push(&jws(RS256, &claims(changes.clone()), by_google));
        assert_eq!(served.refusal(&sent), None, "{changes}");
    }
}

#[test]
fn a_timed_token_is_spent_unless_it_covers_both_id_and_body() {
    for (id, body_digest, is_spent) in [
        ("id", Some("claim:body"), false),
        ("header:x-id", Some("claim:body"), true),
        ("claim:jti", None, true),
    ] {
        let mut signature = json!({
            "format": "jwt", "signed": null, "encoding": "hex", "timestamp": "claim:iat",
        });
        if let Some(claim) = body_digest {
            signature["body_digest"] = claim.into();
        }
        let changes = json!({ "signature": signature, "event": { "id": id } });
        let ends = Ends::changed("hmac", changes);
        let [first, second] = ["1", "2"].map(|jti| {
            let digest = hex::encode(Sha256::digest("{}"));
            let claims = json!({ "iat": NOW, "jti": jti, "body": digest });
            let token = jws(r#"{"alg":"HS256"}"#, &claims.to_string(), |message| {
                hmac(SECRET, message)
            });
            let sent = request("/", &[("x-signature", &token)], "{}");
            ends.verify(&sent).unwrap().single_use()
        });
        assert_eq!(
            (first.is_some(), first != second),
            (is_spent, is_spent),
            "{id}"
        );
    }
}

#[test]
fn an_operator_can_pass_a_kept_token_that_has_expired() {
    let changes =
        json!({ "signature": { "format": "jwt", "signed": null, "body_digest": "claim:body" } });
    let ends = Ends::changed("hmac", changes);
    let claims = json!({ "exp": NOW - 301, "body": hex::encode(Sha256::digest("{}")) });
    let token = jws(r#"{"alg":"HS256"}"#, &claims.to_string(), |message| {
        hmac(SECRET, message)
    });
    let sent = request("/", &[("x-signature", &token)], "{}");
    let stored = as_request(&sent, |request| ends.verifier.keep(&request));
    let kept = KeptRequest::read(&stored.unwrap().into()).unwrap();
    let passes = |kept: &KeptRequest| ends.verifier.verify(kept.request(at(NOW))).is_ok();
    assert!(!passes(&kept));
    assert!(passes(&kept.whenever_signed()));
}

#[test]
fn a_token_s_header_and_claims_are_objects() {
    let changes = json!({ "signature": { "format": "jwt", "signed": null } });
    let ends = Ends::changed("hmac", changes);
    for (head, claims, refusal) in [
        (r#"{"alg":"HS256"}"#, "{}", None),
        (r#"{"alg":"HS256"}"#, "[]", Some(Code::MalformedSignature)),
        (
            r#"["HS256",null,[],null]"#,
            "{}",
            Some(Code::MalformedSignature),
        ),
    ] {
        let token = jws(head, claims, |message| hmac(SECRET, message));
        let sent = request("/", &[("x-signature", &token)], "{}");
        assert_eq!(ends.refusal(&sent), refusal, "{head} {claims}");
    }
}

#[test]
fn equal_bodies_under_two_untimed_tokens_share_a_key() {
    let changes =
        json!({ "signature": { "format": "jwt", "signed": null, "body_digest": "claim:body" } });
    let ends = Ends::changed("hmac", changes);
    let [first, second] = ["1", "2"].map(|jti| {
        let claims = json!({ "jti": jti, "body": hex::encode(Sha256::digest("{}")) });
        let token = jws(r#"{"alg":"HS256"}"#, &claims.to_string(), |message| {
            hmac(SECRET, message)
        });
        let sent = request("/", &[("x-signature", &token)], "{}");
        ends.event(&sent).content_key().unwrap()
    });
    assert_eq!(first, second);
}
