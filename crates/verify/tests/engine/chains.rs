//! Tokens that bring their own certificates, under authorities that are made here.

use oncehook_verify::{Clock, Code, Secret, Verifier};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, IsCa, Issuer, KeyPair,
    date_time_ymd,
};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

use crate::served::{NO_SECRETS, jws};
use crate::support::{NOW, Sent, as_request, at, base64, payload, request, tampered};

const LEAF_MARK: &[u64] = &[1, 2, 840, 113635, 100, 6, 11, 1];
const ISSUER_MARK: &[u64] = &[1, 2, 840, 113635, 100, 6, 2, 1];

struct Party {
    parameters: CertificateParams,
    key: KeyPair,
    certificate: String,
}

fn party(
    name: &str,
    mark: &[u64],
    issuer: Option<&Party>,
    change: impl FnOnce(&mut CertificateParams),
) -> Party {
    // As Apple has them.
    let curve = match name {
        "leaf" => &rcgen::PKCS_ECDSA_P256_SHA256,
        _ => &rcgen::PKCS_ECDSA_P384_SHA384,
    };
    let (mut parameters, key) = (
        CertificateParams::default(),
        KeyPair::generate_for(curve).unwrap(),
    );
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.custom_extensions = vec![CustomExtension::from_oid_content(mark, vec![5, 0])];
    if name != "leaf" {
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    }
    change(&mut parameters);
    let certificate = match issuer {
        Some(issuer) => {
            parameters.signed_by(&key, &Issuer::from_params(&issuer.parameters, &issuer.key))
        }
        None => parameters.self_signed(&key),
    };
    Party {
        certificate: base64(certificate.unwrap().der()),
        parameters,
        key,
    }
}

/// A leaf, its issuer and their root.
fn chain() -> [Party; 3] {
    let root = party("root", &[1, 2, 3], None, |_| ());
    let issuer = party("issuer", ISSUER_MARK, Some(&root), |_| ());
    [
        party("leaf", LEAF_MARK, Some(&issuer), |_| ()),
        issuer,
        root,
    ]
}

fn event(rest: Value) -> Value {
    let mut event =
        json!({ "notificationUUID": "n1", "notificationType": "TEST", "signedDate": NOW * 1000 });
    event
        .as_object_mut()
        .unwrap()
        .extend(rest.as_object().unwrap().clone());
    event
}

fn usual() -> Value {
    event(json!({ "data": { "bundleId": "com.example.app", "environment": "Production" } }))
}

fn notification(signer: &Party, chain: &[&Party], event: &Value) -> Sent {
    let random = ring::rand::SystemRandom::new();
    let key = EcdsaKeyPair::from_pkcs8(
        &ECDSA_P256_SHA256_FIXED_SIGNING,
        signer.key.serialized_der(),
        &random,
    );
    let header =
        json!({ "alg": "ES256", "x5c": Vec::from_iter(chain.iter().map(|it| &it.certificate)) });
    let sign = |message: &[u8]| {
        key.unwrap()
            .sign(&random, message)
            .unwrap()
            .as_ref()
            .to_vec()
    };
    let token = jws(&header.to_string(), &event.to_string(), sign);
    request("/", &[], json!({ "signedPayload": token }).to_string())
}

fn verifier(root: &Party, is_sandbox: bool) -> Verifier {
    let builder = Verifier::builder("apple-app-store", [&root.certificate]);
    let builder = builder.scopes(["com.example.app"]).sandbox(is_sandbox);
    builder.clock(Clock::manual(at(NOW))).build().unwrap()
}

fn refusal(verifier: &Verifier, sent: &Sent) -> String {
    let verdict = as_request(sent, |request| verifier.verify(request));
    verdict.err().map(|why| why.to_string()).unwrap_or_default()
}

#[test]
fn only_a_whole_marked_chain_to_our_root_signs() {
    let ([leaf, issuer, root], [their_leaf, their_issuer, their_root]) = (chain(), chain());
    let ours = verifier(&root, false);
    let good = notification(&leaf, &[&leaf, &issuer, &root], &usual());
    assert_eq!(refusal(&ours, &good), "");
    let apple = Verifier::builder("apple-app-store", NO_SECRETS).scopes(["com.example.app"]);
    assert!(refusal(&apple.build().unwrap(), &good).contains("no trusted root"));

    let developer = party("leaf", &[1, 2, 3], Some(&issuer), |_| ());
    let under_developer = party("leaf", LEAF_MARK, Some(&developer), |_| ());
    let plain_issuer = party("issuer", &[1, 2, 3], Some(&root), |_| ());
    let under_plain = party("leaf", LEAF_MARK, Some(&plain_issuer), |_| ());
    let under_root = party("leaf", LEAF_MARK, Some(&root), |_| ());
    let expired = party("leaf", LEAF_MARK, Some(&issuer), |it| {
        it.not_after = date_time_ymd(2025, 1, 1)
    });
    let early = party("leaf", LEAF_MARK, Some(&issuer), |it| {
        it.not_before = date_time_ymd(2027, 1, 1)
    });
    let cases: [(&Party, &[&Party], &str); 11] = [
        (
            &their_leaf,
            &[&their_leaf, &their_issuer, &their_root],
            "no trusted root",
        ),
        (
            &their_leaf,
            &[&their_leaf, &their_issuer, &root],
            "no trusted root",
        ),
        (
            &their_leaf,
            &[&their_leaf, &issuer, &root],
            "no trusted root",
        ),
        (&their_leaf, &[&leaf, &issuer, &root], "matches no"),
        (
            &under_developer,
            &[&under_developer, &developer, &issuer],
            "no trusted root",
        ),
        (
            &under_root,
            &[&under_root, &issuer, &root],
            "no trusted root",
        ),
        (&developer, &[&developer, &issuer, &root], "another purpose"),
        (
            &under_plain,
            &[&under_plain, &plain_issuer, &root],
            "another purpose",
        ),
        (
            &expired,
            &[&expired, &issuer, &root],
            "not valid at the signed time",
        ),
        (
            &early,
            &[&early, &issuer, &root],
            "not valid at the signed time",
        ),
        (&leaf, &[&leaf], "`x5c`"),
    ];
    for (index, (signer, chain, cause)) in cases.into_iter().enumerate() {
        let said = refusal(&ours, &notification(signer, chain, &usual()));
        assert!(said.contains(cause), "{index}: {said}");
    }
}

#[test]
fn a_chain_that_is_remembered_still_expires() {
    let [_, issuer, root] = chain();
    let leaf = party("leaf", LEAF_MARK, Some(&issuer), |it| {
        it.not_after = date_time_ymd(2025, 12, 31)
    });
    let (ours, mut event) = (verifier(&root, false), usual());
    let late = notification(&leaf, &[&leaf, &issuer, &root], &event);
    event["signedDate"] = ((NOW - 2 * 86_400) * 1000).into();
    assert_eq!(
        refusal(
            &ours,
            &notification(&leaf, &[&leaf, &issuer, &root], &event)
        ),
        ""
    );
    assert!(refusal(&ours, &late).contains("not valid at the signed time"));
}

#[test]
fn the_app_and_the_environment_must_be_ours() {
    let [leaf, issuer, root] = chain();
    let (real, sandbox) = (verifier(&root, false), verifier(&root, true));
    let (app, no) = ("com.example.app", Some(Code::BadSignature));
    for (part, refusals) in [
        (
            json!({ "summary": { "bundleId": app, "environment": "Production" } }),
            [None, no],
        ),
        (
            json!({ "data": { "bundleId": app, "environment": "Sandbox" } }),
            [no, None],
        ),
        (json!({ "data": { "bundleId": app } }), [no, no]),
        (
            json!({ "externalPurchaseToken": { "bundleId": app, "externalPurchaseId": "b2158121" } }),
            [None, no],
        ),
        (
            json!({ "externalPurchaseToken": { "bundleId": app, "externalPurchaseId": "SANDBOX_b2" } }),
            [no, None],
        ),
        (
            json!({ "data": { "bundleId": "com.other", "environment": "Production" } }),
            [Some(Code::ScopeDenied), no],
        ),
    ] {
        let sent = notification(&leaf, &[&leaf, &issuer, &root], &event(part.clone()));
        let judge =
            |verifier: &Verifier| as_request(&sent, |request| verifier.verify(request)).err();
        assert_eq!(
            [&real, &sandbox].map(|it| judge(it).map(|why| why.code())),
            refusals,
            "{part}"
        );
    }
}

#[test]
fn handlers_see_what_is_signed_and_nothing_beside_it() {
    let [leaf, issuer, root] = chain();
    let mut event = usual();
    event["data"]["signedTransactionInfo"] = jws("{}", r#"{"price":990}"#, |_| vec![1]).into();
    let sent = notification(&leaf, &[&leaf, &issuer, &root], &event);
    let sent = tampered(&sent, "{", r#"{"notificationType":"REFUND","#);
    let verified = as_request(&sent, |request| verifier(&root, false).verify(request)).unwrap();
    let read = &verified.identify(sent.headers()).events[0];
    event["data"]["signedTransactionInfo"] = json!({ "price": 990 });
    assert_eq!((read.event_type(), payload(read)), (Some("TEST"), event));
    assert_eq!(read.body(), sent.body());
}

#[test]
fn a_root_whose_time_has_ended_vouches_for_nothing() {
    let [leaf, issuer, root] = chain();
    let ours = Verifier::builder(
        "apple-app-store",
        [Secret::from(&root.certificate).until(at(NOW))],
    );
    let ours = ours.scopes(["com.example.app"]);
    let ours = ours.clock(Clock::manual(at(NOW))).build().unwrap();
    let sent = notification(&leaf, &[&leaf, &issuer, &root], &usual());
    assert_eq!(refusal(&ours, &sent), "");
    ours.clock().set(at(NOW + 1));
    assert!(refusal(&ours, &sent).contains("matches no"));
}

#[test]
fn a_chain_that_is_new_to_us_vouches_only_for_its_own_key() {
    let [leaf, issuer, root] = chain();
    let stranger = party("leaf", LEAF_MARK, None, |_| ());
    let sent = notification(&stranger, &[&leaf, &issuer, &root], &usual());
    assert!(refusal(&verifier(&root, false), &sent).contains("matches no"));
}
