//! Which key a verifier asks for, and what it makes of the answer.

use oncehook_verify::{Cause, Code, Explainer, Profile, Secret, Verifier};
use serde_json::{Value, json};

use crate::served::{NO_SECRETS, RSA, Served, TOPIC, base64url, signer, unmarked};
use crate::support::{
    NOW, as_request, at, base64, header, request, tampered, with_body, with_header,
};

#[test]
fn a_key_is_asked_for_at_the_providers_address_and_then_verifies() {
    for (name, start, is_set) in [
        (
            "aws-sns",
            "https://sns.us-east-1.amazonaws.com/SimpleNotificationService-",
            false,
        ),
        (
            "circle",
            "https://api.circle.com/v2/notifications/publicKey/",
            false,
        ),
        (
            "ebay",
            "https://api.ebay.com/commerce/notification/v1/public_key/",
            false,
        ),
        (
            "fireblocks",
            "https://keys.fireblocks.io/.well-known/jwks.json",
            true,
        ),
        (
            "google-pubsub",
            "https://www.googleapis.com/oauth2/v3/certs",
            true,
        ),
        ("kick", "https://api.kick.com/public/v1/public-key", true),
        (
            "paypal",
            "https://api.paypal.com/v1/notifications/certs/",
            false,
        ),
        (
            "plaid",
            "https://production.plaid.com/webhook_verification_key/get",
            false,
        ),
    ] {
        let mut served = Served::new(name);
        let sent = served.sample();
        assert!(served.verifier.fetches_keys(), "{name}");
        assert_eq!(served.refusal(&sent), Some(Code::KeyUnavailable), "{name}");
        let wanted = served.wanted(&sent).unwrap();
        assert!(wanted.url().starts_with(start), "{wanted:?}");
        assert_eq!(wanted.is_set(), is_set, "{name}");
        assert!(!format!("{:?}", served.receive(&sent)).contains("hunter2"));
        served.fetch_for(&sent);
        assert_eq!(served.refusal(&sent), None, "{name}");
    }
}

#[test]
fn a_url_that_only_looks_like_the_providers_is_never_asked_for() {
    let paypal = Served::new("paypal");
    let sent = paypal.sample();
    for url in [
        "http://api.paypal.com/v1/notifications/certs/CERT-1",
        "https://api.paypal.com.example.com/v1/notifications/certs/CERT-1",
        "https://api.paypal.com@example.com/v1/notifications/certs/CERT-1",
        "https://example.com@api.paypal.com/v1/notifications/certs/CERT-1",
        "https://example.com#@api.paypal.com/v1/notifications/certs/CERT-1",
        "https://example.com\\api.paypal.com/v1/notifications/certs/CERT-1",
        "https://api.paypal.com:8443/v1/notifications/certs/CERT-1",
        "https://xapi.paypal.com/v1/notifications/certs/CERT-1",
        "https://api.sandbox.paypal.com/v1/notifications/certs/CERT-1",
        "https://api.paypal.com/v1/notifications/certs/../../files/mine",
        "https://api.paypal.com/v1/notifications/certs/%2e%2e",
        "https://api.paypal.com/v1/notifications/certs/CERT-1?to=example.com",
        "https://api.paypal.com/v1/notifications/certs/",
        "https://api.paypal.com/v1/files/CERT-1",
    ] {
        let refusal = paypal.refusal(&with_header(&sent, "paypal-cert-url", &[url]));
        assert_eq!(refusal, Some(Code::BadSignature), "{url}");
    }
    let sns = Served::new("aws-sns");
    for host in [
        "sns.eu-west-1.amazonaws.com",
        "sns.s3-us-west-2.amazonaws.com",
        "sns.us-east-1.amazonaws.com.cn",
        "sns.us-east-1.amazonaws.com.example.com",
    ] {
        let sent = tampered(&sns.sample(), "sns.us-east-1.amazonaws.com", host);
        assert_eq!(sns.refusal(&sent), Some(Code::BadSignature), "{host}");
    }
    let circle = Served::new("circle");
    for id in [
        "../../wallets",
        "a?b",
        "a#b",
        "a%2Fb",
        "..",
        &"a".repeat(129),
    ] {
        let sent = with_header(&circle.sample(), "x-circle-key-id", &[id]);
        assert_eq!(
            circle.refusal(&sent),
            Some(Code::MalformedSignature),
            "{id}"
        );
    }
}

#[test]
fn the_sandbox_has_hosts_of_its_own() {
    let sandbox = Served::with("paypal", |builder| builder.sandbox(true));
    assert!(sandbox.verifier.is_sandbox() && !sandbox.profile.is_sandbox());
    assert_eq!(sandbox.refusal(&sandbox.sample()), Some(Code::BadSignature));
    let sent = signer(sandbox.verifier.profile(), RSA[0].signing()).sign(sandbox.profile.sample());
    let wanted = sandbox.wanted(&sent.unwrap()).unwrap();
    assert!(wanted.url().starts_with("https://api.sandbox.paypal.com/"));
    let error = Verifier::builder("stripe", ["s"])
        .sandbox(true)
        .build()
        .unwrap_err();
    assert_eq!(error.setting(), Some("sandbox"));
}

#[test]
fn credentials_go_where_each_provider_wants_them() {
    let wanted = |name| {
        let served = Served::new(name);
        served.wanted(&served.sample()).unwrap()
    };
    let circle = wanted("circle").http_request(None).unwrap();
    assert_eq!(header(&circle, "authorization"), "Bearer client:hunter2");

    let plaid = wanted("plaid");
    let call = plaid.http_request(None).unwrap();
    let key_id = plaid.id().split_once('#').unwrap().1;
    assert_eq!(
        (call.method().as_str(), call.uri().to_string()),
        ("POST", plaid.url().to_owned())
    );
    assert_eq!(
        serde_json::from_slice::<Value>(call.body()).unwrap(),
        json!({ "client_id": "client", "secret": "hunter2", "key_id": key_id })
    );

    let ebay = wanted("ebay");
    let first = ebay.token_request().unwrap();
    assert_eq!(first.uri(), "https://api.ebay.com/identity/v1/oauth2/token");
    assert_eq!(
        header(&first, "authorization"),
        format!("Basic {}", base64("client:hunter2"))
    );
    assert!(
        first
            .body()
            .starts_with(b"grant_type=client_credentials&scope=https")
    );
    assert!(ebay.http_request(Some(b"{}")).is_err());
    let second = ebay
        .http_request(Some(br#"{"access_token":"t0"}"#))
        .unwrap();
    assert_eq!(header(&second, "authorization"), "Bearer t0");

    let public = wanted("paypal");
    assert!(
        public.token_request().is_none() && public.http_request(None).unwrap().headers().is_empty()
    );
}

#[test]
fn a_pinned_key_fetches_nothing_and_a_broken_one_is_not_taken_for_credentials() {
    let sns = Served::new("aws-sns");
    let certificate = String::from_utf8(sns.signer.key_document().unwrap().to_vec()).unwrap();
    for key in [
        unmarked(&RSA[0]),
        &certificate,
        &certificate.replace('\n', "\r\n"),
    ] {
        let pinned = Verifier::builder("aws-sns", [key])
            .scopes([TOPIC])
            .build()
            .unwrap();
        assert!(!pinned.fetches_keys());
        assert!(as_request(&sns.sample(), |request| pinned.verify(request.at(at(NOW)))).is_ok());
    }
    let pair = Profile::builtin("plaid")
        .unwrap()
        .generate_secret()
        .unwrap();
    let error = |secrets: &[&str]| {
        Verifier::new("plaid", secrets.iter().copied())
            .unwrap_err()
            .to_string()
    };
    assert!(error(&[]).contains("client_id:secret"));
    assert!(error(&["only-a-secret"]).contains("client_id:secret"));
    assert!(error(&[pair.signing()]).contains("not a P-256 public key"));
    assert!(error(&[pair.verifying(), "a:b"]).contains("both"));
}

#[test]
fn a_rotated_key_is_asked_for_again() {
    for (name, code) in [
        ("google-pubsub", Code::KeyUnavailable),
        ("kick", Code::BadSignature),
    ] {
        let served = Served::warm(name);
        let sent = signer(&served.profile, RSA[1].signing()).sign(served.profile.sample());
        let refusal = served.receive(&sent.unwrap()).unwrap_err();
        assert_eq!(refusal.code(), code);
        let again = refusal.key_request().or(refusal.key_to_refresh()).unwrap();
        assert!(served.cache.0.contains_key(again.id()));
    }
}

#[test]
fn an_answer_without_a_sound_public_key_gives_none() {
    let served = Served::new("google-pubsub");
    let wanted = served.wanted(&served.sample()).unwrap();
    let good: Value = serde_json::from_slice(&served.signer.key_document().unwrap()).unwrap();
    let with = |name: &str, value: Value| {
        let mut set = good.clone();
        set["keys"][0][name] = value;
        set.to_string()
    };
    for answer in [
        String::new(),
        "<html>".to_owned(),
        json!({ "keys": [{ "kty": "oct", "k": "c2VjcmV0" }] }).to_string(),
        json!({ "keys": vec![&good["keys"][0]; 65] }).to_string(),
        with("use", "enc".into()),
        with("n", "_".repeat(172).into()),
    ] {
        assert!(wanted.parse(answer.as_bytes()).is_err(), "{answer}");
    }
}

#[test]
fn a_key_that_had_expired_signs_nothing() {
    let mut plaid = Served::new("plaid");
    let sent = plaid.sample();
    let wanted = plaid.wanted(&sent).unwrap();
    let mut answer: Value = serde_json::from_slice(&plaid.signer.key_document().unwrap()).unwrap();
    for (end, refusal) in [(NOW, None), (NOW - 1, Some(Code::BadSignature))] {
        answer["key"]["expired_at"] = end.into();
        let keys = wanted.parse(answer.to_string().as_bytes()).unwrap();
        plaid.cache.0.insert(wanted.id().to_owned(), keys);
        assert_eq!(plaid.refusal(&sent), refusal);
    }

    let mut paypal = Served::new("paypal");
    let sent = paypal.sample();
    let wanted = paypal.wanted(&sent).unwrap();
    let mut parameters = rcgen::CertificateParams::default();
    parameters.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let key = rcgen::KeyPair::try_from(crate::support::unbase64(RSA[0].signing())).unwrap();
    let keys = wanted.parse(parameters.self_signed(&key).unwrap().pem().as_bytes());
    paypal.cache.0.insert(wanted.id().to_owned(), keys.unwrap());
    assert!(
        paypal
            .receive(&sent)
            .unwrap_err()
            .to_string()
            .contains("not valid at the signed time")
    );
}

#[test]
fn explain_uses_fetched_keys_and_says_when_it_lacks_one() {
    let served = Served::warm("fireblocks");
    let sent = served.sample();
    let sent = with_body(&sent, [&sent.body()[..], b"\n"].concat());
    let explainer = Explainer::new("fireblocks", NO_SECRETS);
    let found = as_request(&sent, |request| {
        explainer.explain(request.with_keys(&served.cache))
    })
    .unwrap();
    assert_eq!(found.mistakes()[0].cause(), Cause::NewlineAdded);
    let lacking = as_request(&sent, |request| explainer.explain(request)).unwrap();
    assert!(
        lacking
            .hint()
            .unwrap()
            .contains("https://keys.fireblocks.io/")
    );
}

#[test]
fn a_profile_cannot_let_a_request_choose_the_host() {
    for keys in [
        json!({ "url": "http://example.com/keys" }),
        json!({ "url": "https://{key_id}.example.com/key", "id_from": "header:Id" }),
        json!({ "url": "https://example.com{key_id}/key", "id_from": "header:Id" }),
        json!({ "url": "https://user@example.com/keys" }),
        json!({ "url": "https://example.com/{key_id}" }),
        json!({ "url_from": "header:Url" }),
        json!({ "url": "https://example.com/{key_id}", "url_from": "header:Url", "credentials": "bearer" }),
    ] {
        let changes = json!({ "signature": { "algorithm": "rsa-sha256", "keys": keys } });
        let error = Profile::builtin("hmac")
            .unwrap()
            .with_overrides(&changes)
            .unwrap_err();
        assert!(
            error.setting().unwrap().starts_with("signature.keys"),
            "{error}"
        );
    }
}

#[test]
fn credentials_whose_time_has_ended_ask_for_no_key() {
    let sent = Served::new("circle").sample();
    let verifier = Verifier::builder("circle", [Secret::from("key").until(at(NOW))]);
    let verifier = verifier.scopes(["ours"]).build().unwrap();
    for (now, code) in [(NOW, Code::KeyUnavailable), (NOW + 1, Code::BadSignature)] {
        let verdict = as_request(&sent, |request| verifier.verify(request.at(at(now))));
        assert_eq!(verdict.unwrap_err().code(), code);
    }
}

#[test]
fn a_wrong_signature_under_a_key_that_is_named_asks_for_no_other() {
    for name in ["google-pubsub", "paypal", "circle"] {
        let served = Served::warm(name);
        let sent = served.sample();
        let forged = match sent.headers().get("authorization") {
            Some(token) => {
                let (signed, _) = token.to_str().unwrap().rsplit_once('.').unwrap();
                let token = format!("{signed}.{}", base64url([1; 256]));
                with_header(&sent, "authorization", &[&token])
            }
            None => with_body(&sent, "{}"),
        };
        let refusal = served.receive(&forged).unwrap_err();
        assert_eq!(refusal.code(), Code::BadSignature, "{name}");
        assert!(refusal.key_to_refresh().is_none(), "{name}");
    }
}

#[test]
fn a_key_without_an_id_serves_whichever_id_a_token_names() {
    let mut served = Served::new("google-pubsub");
    let sent = served.sample();
    let wanted = served.wanted(&sent).unwrap();
    let mut set: Value = serde_json::from_slice(&served.signer.key_document().unwrap()).unwrap();
    set["keys"][0].as_object_mut().unwrap().remove("kid");
    let keys = wanted.parse(set.to_string().as_bytes()).unwrap();
    served.cache.0.insert(wanted.id().to_owned(), keys);
    assert_eq!(served.refusal(&sent), None);

    let rotated = signer(&served.profile, RSA[1].signing()).sign(served.profile.sample());
    let refusal = served.receive(&rotated.unwrap()).unwrap_err();
    assert!(refusal.key_to_refresh().is_some());
}

#[test]
fn a_fetched_key_of_another_kind_verifies_nothing() {
    let mut plaid = Served::new("plaid");
    let sent = plaid.sample();
    let wanted = plaid.wanted(&sent).unwrap();
    let key = ed25519_dalek::SigningKey::from_bytes(&[7; 32]);
    let answer =
        json!({ "key": { "kty": "OKP", "crv": "Ed25519", "x": base64url(key.verifying_key()) } });
    let keys = wanted.parse(answer.to_string().as_bytes()).unwrap();
    plaid.cache.0.insert(wanted.id().to_owned(), keys);

    let (signed, _) = header(&sent, "plaid-verification")
        .rsplit_once('.')
        .unwrap();
    let signature = ed25519_dalek::Signer::sign(&key, signed.as_bytes());
    let token = format!("{signed}.{}", base64url(signature.to_bytes()));
    let sent = with_header(&sent, "plaid-verification", &[&token]);
    assert_eq!(plaid.refusal(&sent), Some(Code::BadSignature));
}

#[test]
fn a_key_that_was_fetched_by_its_id_serves_whatever_it_calls_itself() {
    let mut plaid = Served::new("plaid");
    let sent = plaid.sample();
    let wanted = plaid.wanted(&sent).unwrap();
    let mut answer: Value = serde_json::from_slice(&plaid.signer.key_document().unwrap()).unwrap();
    answer["key"]["kid"] = "another".into();
    let keys = wanted.parse(answer.to_string().as_bytes()).unwrap();
    plaid.cache.0.insert(wanted.id().to_owned(), keys);
    assert_eq!(plaid.refusal(&sent), None);
}

#[test]
fn without_credentials_an_alternative_that_needs_them_asks_for_no_key() {
    let profile = r#"
        signature = { algorithm = "ed25519", from = "header:x-open", keys.url = "https://example.com/keys" }
        alternatives.private = { from = "header:x-private", keys = { url = "https://example.com/own", credentials = "bearer" } }
    "#;
    let verifier = Verifier::new(Profile::from_toml(profile).unwrap(), NO_SECRETS).unwrap();
    for (name, code) in [
        ("x-open", Code::KeyUnavailable),
        ("x-private", Code::MissingSignature),
    ] {
        let sent = request("/", &[(name, &"01".repeat(64))], "{}");
        let verdict = as_request(&sent, |request| verifier.verify(request));
        assert_eq!(verdict.unwrap_err().code(), code, "{name}");
    }
}
