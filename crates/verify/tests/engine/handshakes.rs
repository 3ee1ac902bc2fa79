//! Each handshake's answer, and what a stranger can get out of one.

use oncehook_verify::{Arrival, Code, Draft, Profile, Signer, Verifier};

use crate::support::{
    Ends, SECRET, Sent, VERIFY_TOKEN, base64, hmac, request, unbase64, with_header,
};

fn answer(ends: &Ends, sent: &Sent) -> http::Response<bytes::Bytes> {
    match ends.receive(sent) {
        Ok(Arrival::Handshake(response)) => response,
        other => panic!("{:?}: {other:?}", ends.profile),
    }
}

fn sample(ends: &Ends, index: usize) -> Sent {
    ends.sign(ends.profile.handshake_samples(VERIFY_TOKEN).remove(index))
}

#[test]
fn each_provider_gets_the_answer_that_it_needs() {
    for (name, index, status, content_type, body) in [
        ("slack", 0, 200, Some("text/plain"), "3f1c9a7e5b2d4c68"),
        ("twitch", 0, 200, Some("text/plain"), "3f1c9a7e5b2d4c68"),
        ("dropbox", 0, 200, Some("text/plain"), "3f1c9a7e5b2d4c68"),
        ("meta", 0, 200, Some("text/plain"), "1158201444"),
        ("discord", 0, 204, None, ""),
        ("discord", 1, 200, Some("application/json"), r#"{"type":1}"#),
        ("xero", 0, 200, None, ""),
        ("woocommerce", 0, 200, None, ""),
    ] {
        let ends = Ends::new(name);
        let response = answer(&ends, &sample(&ends, index));
        let sent_type = response
            .headers()
            .get("content-type")
            .map(|value| value.to_str().unwrap());
        assert_eq!(
            (response.status().as_u16(), sent_type, &response.body()[..]),
            (status, content_type, body.as_bytes()),
            "{name}"
        );
    }
}

#[test]
fn a_signed_handshake_under_another_secret_is_refused() {
    for name in ["slack", "zoom", "discord", "twitch", "xero"] {
        let rejection = Ends::new(name)
            .receive(&sample(&Ends::new(name), 0))
            .unwrap_err();
        assert_eq!(rejection.code(), Code::BadSignature, "{name}");
    }
}

#[test]
fn zoom_s_answer_can_never_serve_as_a_signature() {
    let ends = Ends::known("zoom");
    let body: serde_json::Value =
        serde_json::from_slice(answer(&ends, &sample(&ends, 0)).body()).unwrap();
    let token = "3f1c9a7e5b2d4c68";
    assert_eq!(
        body,
        serde_json::json!({ "plainToken": token, "encryptedToken": hex::encode(hmac(SECRET, token)) })
    );

    let oracle = ends.send(
        r#"{"event":"endpoint.url_validation","payload":{"plainToken":"v0:1767225600:forged"}}"#,
    );
    assert_eq!(
        ends.receive(&oracle).unwrap_err().code(),
        Code::MalformedPayload
    );
}

#[test]
fn the_standard_challenge_is_answered_under_a_derived_key() {
    let asked = request("/", &[("webhook-challenge", "abc")], "");
    for (name, key) in [
        ("standard-webhooks", unbase64(SECRET)),
        ("rivane", SECRET.into()),
    ] {
        let ends = Ends::known(name);
        let expected = format!("v1,{}", base64(hmac(hmac(key, "wev-v1"), "abc")));
        assert_eq!(
            answer(&ends, &asked).headers()["webhook-challenge-response"],
            expected
        );
        assert_eq!(
            ends.verifier.challenge_response("abc").as_ref(),
            Some(&expected)
        );
        assert!(ends.signer.accepts_challenge_response("abc", &expected));
        assert!(!ends.signer.accepts_challenge_response("abd", &expected));
        assert!(
            !ends
                .signer
                .accepts_challenge_response("abc", &expected[..8])
        );
    }
    let signer = Signer::builder("standard-webhooks", [format!("whsk_{}", base64([7; 32]))])
        .endpoint_id("ep_1")
        .build()
        .unwrap();
    let public = ed25519_dalek::SigningKey::from_bytes(&[7; 32])
        .verifying_key()
        .to_bytes();
    let expected = format!(
        "v2a,{}",
        base64(hmac(
            hmac([&public[..], b".ep_1"].concat(), "wev-v1"),
            "abc"
        ))
    );
    let verifier = Verifier::builder("standard-webhooks", [format!("whpk_{}", base64(public))]);
    for verifier in [
        signer.verifier(),
        verifier.endpoint_id("ep_1").build().unwrap(),
    ] {
        assert_eq!(verifier.challenge_response("abc"), Some(expected.clone()));
    }
}

#[test]
fn a_stranger_s_text_is_echoed_only_as_plain_text() {
    let mut sent = request("/?challenge=%3Cscript%3E", &[("accept", "text/html")], "");
    *sent.method_mut() = http::Method::GET;
    let response = answer(&Ends::new("dropbox"), &sent);
    assert_eq!(response.body(), "<script>");
    assert_eq!(response.headers()["content-type"], "text/plain");
    assert_eq!(response.headers()["x-content-type-options"], "nosniff");
}

#[test]
fn a_delivery_is_never_swallowed_as_a_handshake() {
    let twitch = Ends::new("twitch");
    assert_eq!(
        twitch
            .events(&with_header(
                &twitch.sample(),
                "twitch-eventsub-message-type",
                &["webhook_callback_verification"]
            ))
            .len(),
        1
    );
    let revocation =
        twitch.send(r#"{"subscription":{"type":"stream.online","status":"user_removed"}}"#);
    assert_eq!(twitch.event(&revocation).event_type(), Some("revocation"));

    let dropbox = Ends::new("dropbox");
    assert_eq!(
        dropbox
            .events(&dropbox.sign(dropbox.profile.sample().with_url("/?challenge=a")))
            .len(),
        1
    );

    let woocommerce = Ends::new("woocommerce");
    assert_eq!(
        woocommerce
            .events(&woocommerce.sign(Draft::new("webhook_id=7")))
            .len(),
        1
    );
    let unsigned = request("/", &[], r#"{"note":"&webhook_id=7&"}"#);
    assert_eq!(
        woocommerce.receive(&unsigned).unwrap_err().code(),
        Code::MissingSignature
    );

    let xero = Ends::new("xero");
    assert!(xero.event(&xero.send("{}")).problem().is_some());
    assert_eq!(
        answer(&xero, &xero.send("{ \"events\": [\n] }")).status(),
        200
    );
}

#[test]
fn a_handshake_is_answered_at_its_limits() {
    let woocommerce = Ends::new("woocommerce");
    let ping = |length| request("/", &[], format!("{:x<length$}", "webhook_id=7&pad="));
    assert_eq!(answer(&woocommerce, &ping(16 << 10)).status(), 200);
    assert!(woocommerce.receive(&ping((16 << 10) + 1)).is_err());

    let longest = request("/", &[("webhook-challenge", &"x".repeat(2048))], "");
    assert!(answer(&Ends::new("rivane"), &longest).status().is_success());
}

#[test]
fn zoom_s_handshake_needs_a_colon_in_what_is_signed() {
    let changes = serde_json::json!({ "signature": { "signed": "{timestamp}.{body}" } });
    let zoom = Profile::builtin("zoom").unwrap();
    assert!(zoom.with_overrides(&changes).is_err());
}

#[test]
fn no_challenge_is_answered_for_a_tenant_that_is_not_known() {
    let endpoint = Verifier::for_tenants("standard-webhooks").unwrap();
    assert_eq!(endpoint.challenge_response("abc"), None);
}
