//! Schemes with more to them than an HMAC of the body, signed here without our signer.

use ed25519_dalek::Signer as _;
use oncehook_verify::{Code, Draft, Profile, Request, Signer, Verifier};
use p256::ecdsa::Signature;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::served::{RSA, unmarked};
use crate::support::{
    Ends, NOW, SECRET, as_request, at, base64, header, hmac, request, tampered, unbase64,
    with_body, with_header,
};

#[test]
fn the_three_contracts_sign_what_they_say() {
    let mac = |message: String| hex::encode(hmac(SECRET, message));
    let sent = |profile| Ends::known(profile).sign(Draft::new("{}").with_delivery_id("d1"));
    assert_eq!(
        header(&sent("qanivo"), "x-qanivo-signature"),
        format!("v1={}", mac(format!("{NOW}.d1.{{}}")))
    );
    assert_eq!(
        header(&sent("rivane"), "rivane-signature"),
        format!("t={NOW},v1={}", mac(format!("{NOW}.{{}}")))
    );
    let signed = "{}2026-01-01T00:00:00.0000000+00:00".to_owned();
    assert_eq!(
        header(&sent("bitzorcas"), "x-webhook-signature"),
        format!("sha256={}", mac(signed))
    );
}

#[test]
fn bitzorcas_may_sign_either_spelling_and_both_spend_one_digest() {
    let ends = Ends::known("bitzorcas");
    let (short, long) = ("2026-01-01T00:00:00Z", "2026-01-01T00:00:00.0000000+00:00");
    let spent = [
        (short, short),
        (short, long),
        (long, long),
        ("2026-01-01T00:00:00.0Z", long),
    ]
    .map(|(sent, signed)| {
        let signature = format!(
            "sha256={}",
            hex::encode(hmac(SECRET, format!("{{}}{signed}")))
        );
        let sent = request(
            "/",
            &[
                ("x-webhook-signature", &signature),
                ("x-webhook-timestamp", sent),
            ],
            "{}",
        );
        ends.verify(&sent).unwrap().single_use().unwrap()
    });
    assert!(spent.iter().all(|digest| *digest == spent[0]));
}

#[test]
fn v1a_and_v2a_verify_with_the_public_key_and_v2a_binds_the_endpoint() {
    let key = ed25519_dalek::SigningKey::from_bytes(&[7; 32]);
    let public = format!("whpk_{}", base64(key.verifying_key()));
    let v1a = format!(
        "v1a,{}",
        base64(key.sign(format!("m.{NOW}.{{}}").as_bytes()).to_bytes())
    );
    let v2a = format!(
        "v2a,{}",
        base64(
            key.sign(&Sha256::digest(format!("ep_1.m.{NOW}.{{}}")))
                .to_bytes()
        )
    );
    let verifies = |endpoint, signature: &str| {
        let verifier = Verifier::builder("standard-webhooks", [&public])
            .endpoint_id(endpoint)
            .build()
            .unwrap();
        let headers = [
            ("webhook-id", "m"),
            ("webhook-timestamp", &NOW.to_string()),
            ("webhook-signature", signature),
        ];
        as_request(&request("/", &headers, "{}"), |request| {
            verifier.verify(request.at(at(NOW)))
        })
        .map(drop)
        .map_err(|rejection| rejection.code())
    };
    assert_eq!(verifies("ep_1", &v1a), Ok(()));
    assert_eq!(verifies("ep_1", &v2a), Ok(()));
    assert_eq!(verifies("ep_2", &v2a), Err(Code::BadSignature));

    for private in [base64(key.to_bytes()), base64(key.to_keypair_bytes())] {
        let signer = Signer::builder("standard-webhooks", [format!("whsk_{private}")])
            .endpoint_id("ep_1")
            .build()
            .unwrap();
        let sent = signer
            .sign(Draft::new("{}").with_event_id("m").at(at(NOW)))
            .unwrap();
        assert_eq!(header(&sent, "webhook-signature"), format!("{v1a} {v2a}"));
    }
}

#[test]
fn an_ed25519_signature_has_one_form() {
    /// The order of the group, least significant byte first.
    const ORDER: &str = "edd3f55c1a631258d69cf7a2def9de1400000000000000000000000000000010";
    let ends = Ends::new("discord");
    let sent = ends.sample();
    let mut signature = hex::decode(header(&sent, "x-signature-ed25519")).unwrap();
    let mut carry = 0;
    for (byte, added) in signature[32..].iter_mut().zip(hex::decode(ORDER).unwrap()) {
        [*byte, carry] = (u16::from(*byte) + u16::from(added) + u16::from(carry)).to_le_bytes();
    }
    assert_eq!(
        ends.refusal(&with_header(
            &sent,
            "x-signature-ed25519",
            &[&hex::encode(signature)]
        )),
        Some(Code::BadSignature)
    );
}

#[test]
fn an_ecdsa_signature_passes_with_high_or_low_s_and_a_pem_key() {
    const HEADER: &str = "x-twilio-email-event-webhook-signature";
    let pair = Profile::builtin("sendgrid")
        .unwrap()
        .generate_secret()
        .unwrap();
    let (first, second) = pair.verifying().split_at(64);
    let pem = format!(
        "-----BEGIN PUBLIC KEY-----\r\n{first}\r\n{second}\r\n-----END PUBLIC KEY-----\r\n"
    );
    let ends = Ends::with_secrets("sendgrid", pair.signing(), &pem);
    let sent = ends.sample();
    let (r, s) = Signature::from_der(&unbase64(header(&sent, HEADER)))
        .unwrap()
        .split_scalars();
    for s in [s, -s] {
        let signature = Signature::from_scalars(r, s).unwrap().to_der();
        assert_eq!(
            ends.refusal(&with_header(&sent, HEADER, &[&base64(signature)])),
            None
        );
    }
}

#[test]
fn the_signed_url_is_the_public_one_with_the_query_that_arrived() {
    let sent =
        Ends::known("square").sign(Draft::new("{}").with_url("https://example.com/in?tenant=a"));
    let sent = with_header(&sent, "x-forwarded-host", &["example.com"]);
    let request = || Request::new(sent.headers(), "{}");
    let behind_proxy = Verifier::builder("square", [SECRET])
        .public_url("https://example.com/in?tenant=a")
        .build()
        .unwrap();
    for url in ["/hooks/square?tenant=a", "http://127.0.0.1:8080/x?tenant=a"] {
        assert_eq!(
            behind_proxy
                .verify(request().with_url(url))
                .unwrap()
                .signed_query(),
            Some("tenant=a")
        );
    }
    assert!(behind_proxy.verify(request()).is_ok());
    assert!(
        behind_proxy
            .verify(request().with_url("/hooks/square?tenant=b"))
            .is_err()
    );

    let unset = Verifier::new("square", [SECRET]).unwrap();
    assert_eq!(
        (behind_proxy.public_url(), unset.public_url()),
        (Some("https://example.com/in?tenant=a"), None)
    );
    assert!(unset.needs_public_url() && !behind_proxy.needs_public_url());
    assert!(unset.verify(request().with_url("/in?tenant=a")).is_err());
}

#[test]
fn hubspot_signs_the_method_and_a_partly_decoded_url() {
    let signature = base64(hmac(
        SECRET,
        format!("POSThttps://example.com/in?a=b@c,d%20e%25[]{NOW}000"),
    ));
    let headers = [
        ("x-hubspot-signature-v3", &*signature),
        ("x-hubspot-request-timestamp", &format!("{NOW}000")),
    ];
    let mut sent = request("https://example.com/in?a=b%40c%2cd%20e%25", &headers, "[]");
    assert_eq!(Ends::known("hubspot").refusal(&sent), None);
    *sent.method_mut() = http::Method::PUT;
    assert_eq!(
        Ends::known("hubspot").refusal(&sent),
        Some(Code::BadSignature)
    );
}

#[test]
fn twilio_s_url_may_be_respelled_and_its_form_reordered_without_making_a_new_event() {
    let ends = Ends::known("twilio");
    let sent = ends.sign(Draft::new("b=2&a=1").with_url("https://example.com/in?q=a%20b"));
    let key = ends.event(&sent).content_key().unwrap();
    for url in [
        "https://example.com:443/in?q=a%20b",
        "https://example.com:8443/in?q=a+b",
    ] {
        let mut arrived = with_body(&sent, "a=%31&b=2&a=1");
        *arrived.uri_mut() = url.parse().unwrap();
        assert_eq!(ends.event(&arrived).content_key(), Some(key), "{url}");
    }
}

#[test]
fn a_twilio_get_is_its_query_and_takes_no_unsigned_body() {
    let ends = Ends::known("twilio");
    let get = |status| {
        ends.sign(
            Draft::new("")
                .with_method("GET")
                .with_url(format!("https://example.com/in?CallStatus={status}")),
        )
    };
    let (ringing, completed) = (ends.event(&get("ringing")), ends.event(&get("completed")));
    assert_eq!(ringing.event_type(), Some("ringing"));
    assert_ne!(ringing.id(), completed.id());
    assert_eq!(
        ends.refusal(&with_body(&get("ringing"), "{}")),
        Some(Code::BadSignature)
    );

    let json = ends.sign(Draft::new(r#"{"a":1}"#).with_url("https://example.com/in"));
    assert_eq!(ends.refusal(&json), None);
    assert_eq!(
        ends.refusal(&tampered(&json, "1", "2")),
        Some(Code::BadSignature)
    );
}

#[test]
fn gitea_signs_its_payload_however_it_is_carried() {
    let ends = Ends::known("gitea");
    let json = r#"{"repository":{"full_name":"a/b"}}"#;
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", json)
        .finish();
    let headers = [
        ("x-gitea-signature", &*hex::encode(hmac(SECRET, json))),
        ("x-gitea-delivery", "1"),
    ];
    let get = request(&format!("/in?unsigned=1&{form}"), &headers, "");
    assert_eq!(ends.verify(&get).unwrap().signed_query(), Some(&*form));
    for sent in [
        request("/", &headers, json),
        request("/", &headers, form.clone()),
        get.clone(),
    ] {
        let event = ends.event(&sent);
        assert_eq!(
            (event.scope(), event.content_key()),
            (Some("a/b"), Some(Sha256::digest(json).into()))
        );
    }
    assert_eq!(
        ends.refusal(&request("/", &headers, format!("{form}&extra=1"))),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&with_body(&get, "{}")),
        Some(Code::BadSignature)
    );
}

#[test]
fn every_adyen_item_must_be_signed() {
    let ends = Ends::new("adyen");
    let item = |reference| {
        format!(
            r#"{{"NotificationRequestItem":{{"pspReference":"{reference}","eventCode":"CAPTURE"}}}}"#
        )
    };
    let sent = ends.send(format!(
        r#"{{"notificationItems":[{},{}]}}"#,
        item("P1"),
        item("P2")
    ));
    assert_eq!(
        ends.events(&sent)
            .iter()
            .map(|event| &event.id()[..10])
            .collect::<Vec<_>>(),
        ["P1:CAPTURE", "P2:CAPTURE"]
    );
    assert_eq!(
        ends.refusal(&tampered(&sent, "P2", "P3")),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&tampered(&sent, "]", &format!(",{}]", item("P3")))),
        Some(Code::MissingSignature)
    );
    assert_eq!(
        ends.refusal(&tampered(&sent, "]", ",{}]")),
        Some(Code::MissingSignature)
    );
}

#[test]
fn mailgun_s_token_is_spent_whatever_content_it_comes_with() {
    let ends = Ends::new("mailgun");
    let spent = |sent| ends.verify(&sent).unwrap().single_use().unwrap().0;
    let sent = ends.sample();
    assert_eq!(
        spent(tampered(&sent, "delivered", "failed")),
        spent(sent.clone())
    );
    assert_ne!(spent(ends.sample()), spent(sent.clone()));

    let of_subaccount = format!(r#""signature":"{}","parent-signature":""#, "0".repeat(64));
    assert_eq!(
        spent(tampered(&sent, r#""signature":""#, &of_subaccount)),
        spent(sent)
    );
}

#[test]
fn a_linear_body_without_its_time_is_guarded_by_its_content() {
    let sent = request(
        "/",
        &[
            ("linear-signature", &hex::encode(hmac(SECRET, "{}"))),
            ("linear-delivery", "1"),
        ],
        "{}",
    );
    let event = Ends::known("linear").event(&sent);
    assert!(!event.coverage().time() && event.content_key().is_some());
}

#[test]
fn twilio_may_sign_with_sha_256() {
    let refusal = |key| {
        let signature = base64(hmac(key, "https://example.com/ina1"));
        Ends::known("twilio").refusal(&request(
            "https://example.com/in",
            &[("x-twilio-signature", &signature)],
            "a=1",
        ))
    };
    assert_eq!(
        (refusal(SECRET), refusal("other")),
        (None, Some(Code::BadSignature))
    );
}

#[test]
fn a_paystack_signing_secret_picks_the_timed_scheme() {
    use hmac::{Hmac, KeyInit, Mac};
    let mac = Hmac::<sha2::Sha512>::new_from_slice(b"whsec_sample").unwrap();
    let good = hex::encode(
        mac.chain_update(format!("{NOW}.{{}}"))
            .finalize()
            .into_bytes(),
    );
    let ends = Ends::with_secrets("paystack", "whsec_sample", "whsec_sample");
    assert_eq!(
        header(&ends.send("{}"), "paystack-signature"),
        format!("t={NOW},v1=key:{good}")
    );
    assert!(ends.verifier.coverage().time());

    let rotating = format!("t={NOW},v1=old_1:{},v1=new_2:{good}", "0".repeat(128));
    let sent = request("/", &[("paystack-signature", &rotating)], "{}");
    assert_eq!(ends.refusal(&sent), None);
    assert_eq!(
        ends.refusal(&with_body(&sent, "[]")),
        Some(Code::BadSignature)
    );
}

#[test]
fn twilio_may_sign_the_scheme_s_own_port_and_ten_thousand_fields() {
    let ends = Ends::known("twilio");
    for (scheme, port) in [("https", 443), ("http", 80)] {
        let url = format!("{scheme}://example.com:{port}/in");
        let mut sent = ends.sign(Draft::new("a=1").with_url(url));
        *sent.uri_mut() = format!("{scheme}://example.com/in").parse().unwrap();
        assert_eq!(ends.refusal(&sent), None, "{scheme}");
        assert_eq!(ends.refusal(&with_body(&sent, "a=1&".repeat(10_000))), None);
    }
}

#[test]
fn contentful_s_list_must_name_itself_and_the_time() {
    let ends = Ends::known("contentful");
    assert!(ends.profile.coverage().body());
    let (list, time) = ("x-contentful-signed-headers", "x-contentful-timestamp");
    let (both, now) = (format!("{list},{time}"), format!("{NOW}000"));
    let malformed = Some(Code::MalformedSignature);
    for (names, pairs, refusal) in [
        (&*both, format!("{list}:{both};{time}:{now}"), None),
        (list, format!("{list}:{list}"), malformed),
        (time, format!("{time}:{now}"), malformed),
    ] {
        let signature = hex::encode(hmac(SECRET, format!("POST\n/in?a%253D1\n{pairs}\n{{}}")));
        let headers = [
            ("x-contentful-signature", &*signature),
            (list, names),
            (time, &now),
        ];
        let sent = request("https://example.com/in?a=1", &headers, "{}");
        assert_eq!(ends.refusal(&sent), refusal, "{names}");
    }
}

#[test]
fn hook0_signs_the_headers_that_it_lists() {
    let signature = json!({
        "from": "header:X-Hook0-Signature", "prefix": "v1=", "timestamp": "signature:t",
        "signed": "{timestamp}.{hook0_headers}.{body}",
    });
    let ends = Ends::changed("hmac", json!({ "signature": signature }));
    let sent = |names: &str, values: &str| {
        let mac = hex::encode(hmac(SECRET, format!("{NOW}.{names}.{values}.{{}}")));
        let signature = format!("t={NOW},h={names},v1={mac}");
        let headers = [
            ("x-hook0-signature", &*signature),
            ("x-a", "1"),
            ("x-b", "2"),
            ("x.c", "3"),
        ];
        request("/", &headers, "{}")
    };
    assert_eq!(ends.refusal(&sent("x-a x-b", "1.2")), None);
    assert_eq!(
        ends.refusal(&with_header(&sent("x-a x-b", "1.2"), "x-b", &["3"])),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&sent("x.c", "3")),
        Some(Code::MalformedSignature)
    );
}

#[test]
fn either_of_persona_s_groups_may_be_the_good_one() {
    let ends = Ends::new("persona");
    let sent = ends.sample();
    let good = header(&sent, "persona-signature");
    for time in [NOW, NOW - 1] {
        let other = format!("t={time},v1={}", "0".repeat(64));
        for groups in [format!("{good} {other}"), format!("{other} {good}")] {
            let sent = with_header(&sent, "persona-signature", &[&groups]);
            assert_eq!(ends.refusal(&sent), None, "{groups}");
        }
    }
}

#[test]
fn hubspot_s_url_cannot_be_moved_into_the_body() {
    let (ends, url) = (Ends::new("hubspot"), "https://example.com/in");
    let sent = ends.sign(Draft::new("[]").with_url(url));
    let moved = with_body(&sent, format!("{url}[]"));
    assert_eq!(ends.refusal(&moved), Some(Code::BadSignature));
}

#[test]
fn hook0_signs_none_of_the_query() {
    let signature = json!({ "signed": "{hook0_headers}.{body}", "from": "header:X-Hook0-Signature", "prefix": "v1=" });
    let ends = Ends::changed("hmac", json!({ "signature": signature }));
    let header = format!("h=x-a,v1={}", hex::encode(hmac(SECRET, "x-a.1.{}")));
    let headers = [("x-hook0-signature", &*header), ("x-a", "1")];
    let verified = ends.verify(&request("/?a=1", &headers, "{}")).unwrap();
    assert_eq!(verified.signed_query(), None);
}

#[test]
fn a_provider_s_own_placeholder_covers_only_what_it_signs() {
    for (part, id, covers_id) in [
        ("{hook0_headers}", "id", false),
        ("{hubspot_url}", "id", false),
        ("{mercado_pago_ids}", "query:data.id", true),
    ] {
        let signature =
            json!({ "signed": format!("{{timestamp}}.{part}"), "timestamp": "header:X-Time" });
        let changes = json!({ "signature": signature, "event": { "id": id } });
        let covered = Ends::changed("hmac", changes).profile.coverage();
        assert_eq!((covered.body(), covered.id()), (false, covers_id), "{part}");
    }
}

#[test]
fn two_times_in_a_header_are_refused_unless_its_groups_are_paired() {
    let signature = json!({ "paired": false, "when": { "header:Persona-Signature": "*" } });
    let ends = Ends::changed("persona", json!({ "signature": signature }));
    let sent = ends.send("{}");
    let both = format!("{} t=1", header(&sent, "persona-signature"));
    assert_eq!(
        ends.refusal(&with_header(&sent, "persona-signature", &[&both])),
        Some(Code::MalformedSignature)
    );
}

#[test]
fn any_rsa_signature_in_a_list_may_be_the_good_one() {
    let signature = json!({ "algorithm": "rsa-sha256", "prefix": "v1=" });
    let profile = Profile::builtin("hmac").unwrap();
    let profile = profile.with_overrides(&json!({ "signature": signature }));
    let ends = Ends::with_secrets(profile.unwrap(), RSA[0].signing(), unmarked(&RSA[0]));
    let sent = ends.sample();
    let both = format!("v1={},{}", "01".repeat(256), header(&sent, "x-signature"));
    assert_eq!(
        ends.refusal(&with_header(&sent, "x-signature", &[&both])),
        None
    );
}

#[test]
fn a_key_of_another_curve_or_algorithm_stops_start_up() {
    let pair = Profile::builtin("sendgrid")
        .unwrap()
        .generate_secret()
        .unwrap();
    let for_rsa = Verifier::builder("wise", [pair.verifying()]).scopes(["1"]);
    assert!(
        for_rsa
            .build()
            .unwrap_err()
            .to_string()
            .contains("not an RSA")
    );

    // The last arc of the curve's identifier, which is 7 for P-256.
    let mut der = unbase64(pair.verifying());
    assert_eq!(std::mem::replace(&mut der[22], 6), 7);
    let error = Verifier::new("sendgrid", [base64(der)]).unwrap_err();
    assert!(error.to_string().contains("not a P-256"), "{error}");
}
