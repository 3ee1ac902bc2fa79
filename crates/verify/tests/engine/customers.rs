//! Where one key signs for all of a provider's customers.

use oncehook_verify::{Arrival, Code, Draft, FollowUp, Profile, Signer, Verifier};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::served::{NO_SECRETS, RSA, Served, TOPIC, jws, rsa_sha256, unmarked};
use crate::support::{
    Ends, NOW, Sent, as_request, at, base64, gzip, header, request, tampered, with_body,
};

const OTHER_TOPIC: &str = "arn:aws:sns:us-east-1:999999999999:orders";

#[test]
fn no_verifier_is_built_until_something_names_the_customer() {
    let lacks = |builder: oncehook_verify::VerifierBuilder| {
        builder.build().unwrap_err().setting().unwrap().to_owned()
    };
    let bare = |name| Verifier::builder(name, NO_SECRETS);
    for name in [
        "apple-app-store",
        "aws-sns",
        "fireblocks",
        "google-pubsub",
        "kick",
        "wise",
    ] {
        assert_eq!(lacks(bare(name)), "scopes", "{name}");
        assert_eq!(lacks(Verifier::builder_for_tenants(name)), "tenant_secrets");
    }
    assert_eq!(lacks(bare("paypal")), "endpoint_id");
    assert_eq!(
        lacks(bare("google-pubsub").scopes(["a@example.com"])),
        "audience"
    );
    for topic in [
        "orders",
        "arn:aws:sns:s3-us-west-2:1:a",
        "arn:aws:sns:example.com/:1:a",
    ] {
        assert_eq!(lacks(bare("aws-sns").scopes([topic])), "scopes");
    }
    assert_eq!(
        lacks(Verifier::builder("stripe", ["s"]).scopes(["a"])),
        "scopes"
    );

    // The provider's key is everyone's even when pinned. Only a generated one is not.
    assert_eq!(
        lacks(Verifier::builder("wise", [unmarked(&RSA[0])])),
        "scopes"
    );
    assert_eq!(
        lacks(Verifier::builder(
            "wise",
            [RSA[0].verifying(), unmarked(&RSA[1])]
        )),
        "scopes"
    );
    let rehearsal = Verifier::new("wise", [RSA[0].verifying()]).unwrap();
    assert!(rehearsal.with_secrets([unmarked(&RSA[0])]).is_err());
    assert!(rehearsal.with_secrets(NO_SECRETS).is_err());
}

#[test]
fn another_customers_event_is_denied() {
    for name in ["aws-sns", "circle", "fireblocks", "google-pubsub", "kick"] {
        let served = Served::warm(name);
        let sent = served.sign(served.profile.sample().with_scope(OTHER_TOPIC));
        assert_eq!(served.refusal(&sent), Some(Code::ScopeDenied), "{name}");
        let alone = as_request(&sent, |request| {
            served.verifier.verify(request.with_keys(&served.cache))
        });
        assert_eq!(alone.unwrap_err().code(), Code::ScopeDenied, "{name}");
    }
    let served = Served::warm("fireblocks");
    let ours = "6a8e0f34-1d5b-47c9-92e7-000000000001";
    for body in [
        r#"{"id":"1"}"#.to_owned(),
        format!(r#"{{"workspaceId":"{ours}","workspaceId":"theirs"}}"#),
    ] {
        assert_eq!(
            served.refusal(&served.sign(Draft::new(body))),
            Some(Code::ScopeDenied)
        );
    }
}

#[test]
fn a_test_of_the_endpoint_is_answered_before_it_has_an_id() {
    let served = Served::warm("circle");
    for draft in served.profile.handshake_samples("") {
        assert!(matches!(
            served.receive(&served.sign(draft)),
            Ok(Arrival::Handshake(_))
        ));
    }
}

#[test]
fn paypal_signs_its_webhook_id_and_spends_each_transmission() {
    let served = Served::warm("paypal");
    let other = Signer::builder("paypal", [RSA[0].signing()])
        .endpoint_id("THEIRS")
        .build()
        .unwrap();
    let theirs = other.sign(served.profile.sample().at(at(NOW))).unwrap();
    assert_eq!(served.refusal(&theirs), Some(Code::BadSignature));

    // These two words have the same CRC-32, which is 1306201125.
    let sent = served.sign(Draft::new("plumless"));
    let signed = format!(
        "{}|2026-01-01T00:00:00Z|OURS|1306201125",
        header(&sent, "paypal-transmission-id")
    );
    assert_eq!(
        header(&sent, "paypal-transmission-sig"),
        base64(rsa_sha256(&RSA[0], signed.as_bytes()))
    );
    let [first, second] =
        ["plumless", "buckeroo"].map(|body| match served.receive(&with_body(&sent, body)) {
            Ok(Arrival::Delivery(verified)) => verified,
            other => panic!("{other:?}"),
        });
    assert_eq!(first.coverage().to_string(), "time");
    assert_eq!(first.single_use().unwrap(), second.single_use().unwrap());
}

#[test]
fn only_a_sandbox_takes_the_id_of_paypals_simulator() {
    let built = |is_sandbox| {
        let builder = oncehook_verify::Verifier::builder("paypal", None::<&str>);
        builder
            .endpoint_id("WEBHOOK_ID")
            .sandbox(is_sandbox)
            .build()
    };
    assert!(built(false).unwrap_err().to_string().contains("simulator"));
    assert!(built(true).is_ok());
}

/// A message of these fields, under the signature of `signed`.
fn sns_message(served: &Served, mut fields: Value, signed: &str) -> Sent {
    fields["SignatureVersion"] = "2".into();
    fields["Signature"] = base64(rsa_sha256(&RSA[0], signed.as_bytes())).into();
    fields["SigningCertURL"] = served.cache.0.keys().next().unwrap().as_str().into();
    request("/", &[], fields.to_string())
}

#[test]
fn sns_fields_cannot_be_moved_out_of_a_strangers_message() {
    let served = Served::warm("aws-sns");
    let time = "2026-01-01T00:00:00.000Z";
    let tail = |topic: &str| {
        format!("MessageId\n1\nTimestamp\n{time}\nTopicArn\n{topic}\nType\nNotification")
    };
    let fields = json!({ "Message": "pay", "MessageId": "1", "Subject": null, "Timestamp": time, "TopicArn": TOPIC, "Type": "Notification" });
    let real = sns_message(
        &served,
        fields.clone(),
        &format!("Message\npay\n{}\n", tail(TOPIC)),
    );
    assert_eq!(served.refusal(&real), None);

    // What AWS signs when the owner of another topic publishes "pay" and our topic's fields.
    let signed = format!("Message\npay\n{}\n{}\n", tail(TOPIC), tail(OTHER_TOPIC));
    let mut moved = fields;
    moved["Type"] = format!("Notification\n{}", tail(OTHER_TOPIC)).into();
    assert_eq!(
        served.refusal(&sns_message(&served, moved, &signed)),
        Some(Code::MalformedSignature)
    );

    for (old, new, code) in [
        ("\"Subject\":null", "\"Subject\":\"\"", Code::BadSignature),
        (
            "\"SignatureVersion\":\"2\"",
            "\"SignatureVersion\":\"1\"",
            Code::BadSignature,
        ),
        (
            "\"SignatureVersion\":\"2\"",
            "\"SignatureVersion\":\"3\"",
            Code::MissingSignature,
        ),
        (
            "\"Subject\":null",
            "\"Message\":\"other\"",
            Code::MalformedSignature,
        ),
        // Some parsers read these as `Message`.
        (
            "\"Subject\":null",
            "\"message\":\"other\"",
            Code::MalformedSignature,
        ),
        (
            "\"Subject\":null",
            "\"Meſſage\":\"other\"",
            Code::MalformedSignature,
        ),
    ] {
        assert_eq!(
            served.refusal(&tampered(&real, old, new)),
            Some(code),
            "{new}"
        );
    }
}

#[test]
fn sns_version_1_is_signed_with_sha_1() {
    let served = Served::warm("aws-sns");
    let old =
        json!({ "signature": { "algorithm": "rsa-sha1", "when": { "SignatureVersion": "1" } } });
    let signer = crate::served::signer(
        &served.profile.with_overrides(&old).unwrap(),
        RSA[0].signing(),
    );
    assert_eq!(
        served.refusal(&signer.sign(served.profile.sample()).unwrap()),
        None
    );
}

#[test]
fn only_our_topics_subscription_is_confirmed_and_only_at_its_own_host() {
    let served = Served::warm("aws-sns");
    let [draft] = Profile::builtin("aws-sns")
        .unwrap()
        .handshake_samples("")
        .try_into()
        .unwrap();
    let body = str::from_utf8(draft.body())
        .unwrap()
        .replace("https://sns.us-east-1.amazonaws.com", "https://example.com");
    let Ok(Arrival::Handshake(answer)) = served.receive(&served.sign(Draft::new(body))) else {
        panic!("no handshake");
    };
    let url = format!(
        "https://sns.us-east-1.amazonaws.com/?Action=ConfirmSubscription&TopicArn={}&Token=sample0001",
        TOPIC.replace(':', "%3A")
    );
    assert_eq!(answer.extensions().get(), Some(&FollowUp::Confirm(url)));
    let theirs = served.sign(draft.clone().with_scope(OTHER_TOPIC));
    assert_eq!(served.refusal(&theirs), Some(Code::ScopeDenied));

    let rehearsal = Ends::with_secrets("aws-sns", RSA[0].signing(), RSA[0].verifying());
    let Ok(Arrival::Handshake(answer)) = rehearsal.receive(&rehearsal.sign(draft)) else {
        panic!("no handshake");
    };
    assert!(answer.extensions().is_empty());
}

#[test]
fn only_a_region_s_name_can_become_part_of_a_host() {
    let is_topic = |partition: &str, region: &str| {
        let topic = format!("arn:{partition}:sns:{region}:1:a");
        let builder = Verifier::builder("aws-sns", NO_SECRETS).scopes([topic]);
        builder.build().is_ok()
    };
    assert!(is_topic("aws-cn", "cn-north-1") && is_topic("aws-us-gov", "us-gov-west-1"));
    for region in ["us-1", "us-east-", "us-east-a", "us--1", "a.b-east-1"] {
        assert!(!is_topic("aws", region), "{region}");
    }
}

#[test]
fn a_verifier_tells_whose_events_it_takes() {
    let served = Served::with("google-pubsub", |builder| {
        builder.scopes(["ours"]).audience("shop")
    });
    let verifier = &served.verifier;
    assert_eq!(verifier.scopes(), ["ours"]);
    assert_eq!(
        (verifier.audience(), verifier.is_sandbox()),
        (Some("shop"), false)
    );
    let needless = Verifier::builder("stripe", ["s"]).audience("shop").build();
    assert_eq!(needless.unwrap_err().setting(), Some("audience"));
}

/// A profile whose key signs for all customers, and which takes the events of `ours`.
fn shared(mut signature: Value, scope: &str) -> Ends {
    signature["algorithm"] = "rsa-sha256".into();
    signature["shared_key"] = true.into();
    let changes = json!({ "signature": signature, "event": { "scope": scope } });
    let profile = Profile::builtin("hmac").unwrap();
    let profile = profile.with_overrides(&changes).unwrap();
    let verifier = Verifier::builder(&profile, [unmarked(&RSA[0])]).scopes(["ours"]);
    Ends {
        signer: Signer::new(&profile, [RSA[0].signing()]).unwrap(),
        verifier: verifier.build().unwrap(),
        profile,
    }
}

#[test]
fn a_claim_does_not_stand_in_for_the_field_that_names_the_customer() {
    let signature = json!({
        "format": "jwt", "signed": null, "body_digest": "claim:body", "claims": { "account": "*" },
    });
    let ends = shared(signature, "account");
    for (account, refusal) in [("ours", None), ("theirs", Some(Code::ScopeDenied))] {
        let body = json!({ "account": account }).to_string();
        let claims = json!({ "account": "ours", "body": hex::encode(Sha256::digest(&body)) });
        let token = jws(r#"{"alg":"RS256"}"#, &claims.to_string(), |message| {
            rsa_sha256(&RSA[0], message)
        });
        let sent = request("/", &[("x-signature", &token)], body);
        assert_eq!(ends.refusal(&sent), refusal, "{account}");
    }
}

#[test]
fn a_gzipped_form_names_its_customer() {
    let ends = shared(json!({}), "form:account");
    for (account, refusal) in [("ours", None), ("theirs", Some(Code::ScopeDenied))] {
        let body = gzip(format!("account={account}"), 6);
        let signature = hex::encode(rsa_sha256(&RSA[0], &body));
        let sent = request("/", &[("x-signature", &signature)], body);
        assert_eq!(ends.refusal(&sent), refusal, "{account}");
    }
}
