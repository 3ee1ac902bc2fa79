//! RFC 9421, with signature bases that are written out here.

use oncehook_verify::{Code, Profile};
use serde_json::json;
use sha2::{Digest, Sha512};

use crate::served::RSA;
use crate::support::{
    Ends, NOW, SECRET, Sent, base64, header, hmac, request, with_body, with_header,
};

const BODY: &str = r#"{"hello": "world"}"#;

/// Each component is a name and the value that it must be read as.
fn signed(components: &[(&str, &str)], parameters: &str) -> Sent {
    let digest = format!("sha-512=:{}:", base64(Sha512::digest(BODY)));
    let names = Vec::from_iter(components.iter().map(|(name, _)| format!("{name:?}")));
    let input = format!("({}){parameters}", names.join(" "));
    let line =
        |(name, value): &(&str, &str)| format!("{name:?}: {}\n", value.replace("DIGEST", &digest));
    let base = components.iter().map(line).collect::<String>()
        + &format!("\"@signature-params\": {input}");
    let headers = [
        ("content-digest", &*digest),
        ("x-list", " a "),
        ("x-list", "b"),
        ("signature-input", &format!("ours={input}")),
        (
            "signature",
            &format!("ours=:{}:", base64(hmac(SECRET, base))),
        ),
    ];
    request("https://Example.com:443/foo?a=B", &headers, BODY)
}

const DIGEST: (&str, &str) = ("content-digest", "DIGEST");

#[test]
fn each_kind_of_component_is_read() {
    let ends = Ends::known("rfc9421");
    let components = [
        ("@method", "POST"),
        ("@authority", "example.com"),
        ("@scheme", "https"),
        ("@path", "/foo"),
        ("@query", "?a=B"),
        ("@request-target", "/foo?a=B"),
        ("@target-uri", "https://Example.com:443/foo?a=B"),
        ("x-list", "a, b"),
        DIGEST,
    ];
    let sent = signed(
        &components,
        &format!(";keyid=\"k\";created={NOW};alg=\"hmac-sha256\""),
    );
    assert_eq!(
        ends.verify(&sent).unwrap().coverage().to_string(),
        "body, time"
    );
    assert_eq!(
        ends.refusal(&with_body(&sent, "{}")),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&with_header(&sent, "x-list", &["a"])),
        Some(Code::BadSignature)
    );
    assert_eq!(
        ends.refusal(&with_header(&sent, "x-list", &[])),
        Some(Code::MissingSignature)
    );

    let beside_another = with_header(
        &sent,
        "signature",
        &["proxy=:AAAA:", header(&sent, "signature")],
    );
    let inputs = ["proxy=();created=1", header(&sent, "signature-input")];
    assert_eq!(
        ends.refusal(&with_header(&beside_another, "signature-input", &inputs)),
        None
    );
}

#[test]
fn the_sender_cannot_sign_less_than_the_profile_asks() {
    let ends = Ends::changed(
        "rfc9421",
        json!({ "signature": { "components": ["@method"] } }),
    );
    let (method, created) = (("@method", "POST"), format!(";created={NOW}"));
    assert_eq!(ends.refusal(&signed(&[method, DIGEST], &created)), None);
    for (sent, code) in [
        (signed(&[], &created), Code::MalformedSignature),
        (signed(&[method], &created), Code::MalformedSignature),
        (signed(&[DIGEST], &created), Code::MalformedSignature),
        (
            signed(&[method, DIGEST, DIGEST], &created),
            Code::MalformedSignature,
        ),
        (signed(&[method, DIGEST], ""), Code::MalformedSignature),
        (
            signed(&[method, DIGEST], &format!("{created};alg=\"ed25519\"")),
            Code::MalformedSignature,
        ),
        (
            signed(
                &[method, DIGEST],
                &format!("{created};expires={}", NOW - 301),
            ),
            Code::StaleTimestamp,
        ),
        (
            signed(&[method, DIGEST], &format!(";created={}", NOW - 301)),
            Code::StaleTimestamp,
        ),
    ] {
        assert_eq!(
            ends.refusal(&sent),
            Some(code),
            "{}",
            header(&sent, "signature-input")
        );
    }
}

#[test]
fn a_header_among_the_components_is_covered_under_each_algorithm() {
    for algorithm in ["ed25519", "ecdsa-p256", "rsa-sha256", "rsa-pss-sha512"] {
        let changes = json!({
            "signature": { "algorithm": algorithm, "components": ["X-Id"] },
            "event": { "id": "header:X-Id" },
        });
        let profile = Profile::builtin("rfc9421")
            .unwrap()
            .with_overrides(&changes)
            .unwrap();
        let ends = match algorithm.starts_with("rsa") {
            true => Ends::with_secrets(profile, RSA[0].signing(), crate::served::unmarked(&RSA[0])),
            false => Ends::new(profile),
        };
        let sent = ends.sample();
        assert_eq!(ends.event(&sent).coverage().to_string(), "body, time, id");
        assert_eq!(
            ends.refusal(&with_header(&sent, "x-id", &["2"])),
            Some(Code::BadSignature)
        );
    }
}

#[test]
fn sixteen_labelled_signatures_are_tried_and_seventeen_refused() {
    let ends = Ends::known("rfc9421");
    let sent = signed(&[DIGEST], &format!(";created={NOW}"));
    for (count, refusal) in [(16, None), (17, Some(Code::MalformedSignature))] {
        let others = String::from_iter((1..count).map(|n| format!("s{n}=:AAAA:, ")));
        let all = others + header(&sent, "signature");
        assert_eq!(
            ends.refusal(&with_header(&sent, "signature", &[&all])),
            refusal
        );
    }
}

#[test]
fn a_signature_that_leaves_the_id_out_is_spent() {
    let ends = Ends::changed("rfc9421", json!({ "event": { "id": "header:X-Id" } }));
    let spent = |parameters: &str| {
        let sent = signed(&[DIGEST], &format!(";created={NOW}{parameters}"));
        ends.verify(&sent).unwrap().single_use().unwrap().0
    };
    assert_ne!(spent(""), spent(";nonce=\"a\""));
}

#[test]
fn without_a_public_url_only_a_profile_that_signs_it_refuses() {
    let mut sent = signed(&[("@path", "/foo"), DIGEST], &format!(";created={NOW}"));
    *sent.uri_mut() = "/foo".parse().unwrap();
    assert_eq!(Ends::known("rfc9421").refusal(&sent), None);
    let changes = json!({ "signature": { "components": ["@target-uri"] } });
    let mut sent = signed(
        &[("@target-uri", "/foo"), DIGEST],
        &format!(";created={NOW}"),
    );
    *sent.uri_mut() = "/foo".parse().unwrap();
    assert_eq!(
        Ends::changed("rfc9421", changes).refusal(&sent),
        Some(Code::BadSignature)
    );
}

#[test]
fn a_signature_has_at_most_64_components() {
    let ends = Ends::known("rfc9421");
    for (count, refusal) in [(64, None), (65, Some(Code::MalformedSignature))] {
        let names = Vec::from_iter((1..count).map(|n| format!("x-{n}")));
        let components = names.iter().map(|name| (name.as_str(), "a"));
        let components = Vec::from_iter(components.chain([DIGEST]));
        let mut sent = signed(&components, &format!(";created={NOW}"));
        for name in names {
            let name = http::HeaderName::try_from(name).unwrap();
            sent.headers_mut().insert(name, "a".parse().unwrap());
        }
        assert_eq!(ends.refusal(&sent), refusal, "{count}");
    }
}
