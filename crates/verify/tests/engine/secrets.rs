//! Secrets as pasted, rotation, and what must never be printed.

use oncehook_verify::{Code, Draft, KeptRequest, Profile, Request, Secret, Signer, Verifier};

use crate::support::{
    Ends, NOW, SECRET, as_request, at, base64, header, hmac, request, with_header,
};

#[test]
fn what_an_editor_adds_around_a_secret_is_ignored() {
    for name in Profile::builtin_names() {
        let pair = Profile::builtin(name).unwrap().generate_secret().unwrap();
        let ends = Ends::with_secrets(
            name,
            pair.signing(),
            &format!("\u{feff}  {} \r\n", pair.verifying()),
        );
        assert_eq!(ends.refusal(&ends.sample()), None, "{name}");
    }
}

#[test]
fn a_base64_secret_needs_neither_prefix_nor_padding() {
    for pasted in ["whsec_c2FtcGxlIQ==", "whsec_c2FtcGxlIQ", "c2FtcGxlIQ=="] {
        let ends = Ends::with_secrets("svix", "whsec_c2FtcGxlIQ==", pasted);
        assert_eq!(ends.refusal(&ends.sample()), None);
    }
}

#[test]
fn a_secret_that_cannot_work_stops_start_up() {
    let weak_point = format!("01{}", "0".repeat(62));
    for (profile, secret, cause) in [
        ("stripe", "", "is empty"),
        ("stripe", " \n", "is empty"),
        ("stripe", "whsec_", "has nothing after `whsec_`"),
        (
            "stripe",
            "\"whsec_abc\"",
            "has quotes around it; remove them",
        ),
        (
            "stripe",
            "one\ntwo",
            "has a line break or an invisible character inside it; give each secret on its own",
        ),
        (
            "svix",
            "'whsec_YWJj'\n",
            "has quotes around it; remove them",
        ),
        (
            "svix",
            "v1,whsec_YWJj",
            "starts with `v1,`, which is not part of the secret; remove it",
        ),
        ("svix", "whsec_!!!!", "is not valid base64 after `whsec_`"),
        ("svix", "whsec_====", "is not valid base64 after `whsec_`"),
        ("svix", "whpk_", "has nothing after `whpk_`"),
        (
            "svix",
            "whpk_YWJj",
            "is not an Ed25519 public key of 32 bytes",
        ),
        (
            "svix",
            "whsk_YWJj",
            "is a private key; verifying takes the public one",
        ),
        ("adyen", "xyz", "is not valid hex"),
        ("adyen", "zz", "is not valid hex"),
        (
            "discord",
            &weak_point,
            "is not an Ed25519 public key of 32 bytes",
        ),
        ("sendgrid", "YWJj", "is not a P-256 public key"),
        (
            "bearer-token",
            "Bearer abc",
            "starts with `Bearer `, which is not part of the secret; remove it",
        ),
        (
            "basic-auth",
            "dXNlcjpwYXNz",
            "must be `user:password`, not encoded",
        ),
    ] {
        assert_eq!(
            Verifier::new(profile, [secret]).unwrap_err().to_string(),
            format!("secret 1: {cause}")
        );
    }
    let named = Verifier::new(
        "stripe",
        [Secret::from(SECRET), Secret::from("").named("OLD_SECRET")],
    );
    assert_eq!(named.unwrap_err().to_string(), "OLD_SECRET: is empty");
}

#[test]
fn the_old_secret_works_until_its_end_and_the_verdict_names_it() {
    let secrets = [
        Secret::from("new"),
        Secret::from("old").named("old.txt").until(at(NOW)),
    ];
    let verifier = Verifier::new("stripe", secrets).unwrap();
    let verdict = |signing: &[&str], time| {
        let sent = Signer::new("stripe", signing.iter().copied())
            .unwrap()
            .sign(Draft::new("{}").at(at(time)))
            .unwrap();
        let verdict = as_request(&sent, |request| verifier.verify(request.at(at(time))));
        verdict
            .map(|verified| verified.key_name().to_owned())
            .map_err(|rejection| rejection.code())
    };
    assert_eq!(verdict(&["old"], NOW - 1).as_deref(), Ok("old.txt"));
    assert_eq!(verdict(&["old"], NOW + 1), Err(Code::BadSignature));
    assert_eq!(verdict(&["old", "new"], NOW - 1).as_deref(), Ok("secret 1"));
    assert_eq!(verdict(&["old", "new"], NOW + 1).as_deref(), Ok("secret 1"));
}

#[test]
fn a_request_spends_the_same_digest_under_each_secret() {
    let spent = |secret| {
        let ends = Ends::with_secrets("linear", secret, secret);
        ends.verify(&ends.sample()).unwrap().single_use().unwrap()
    };
    assert_eq!(spent("old"), spent("new"));
}

#[test]
fn gitlab_s_kind_of_secret_picks_the_scheme() {
    let signing_token = format!("whsec_{SECRET}");
    let (signed, plain) = (
        Ends::with_secrets("gitlab", &signing_token, &signing_token),
        Ends::known("gitlab"),
    );
    assert_eq!(
        signed.verifier.coverage().to_string(),
        "body, time, id, type, scope"
    );
    assert_eq!(
        signed.event(&signed.sign(Draft::new("{}"))).coverage(),
        signed.verifier.coverage()
    );
    assert_eq!(header(&plain.sample(), "x-gitlab-token"), SECRET);
    assert_eq!(
        signed.refusal(&request("/", &[("x-gitlab-token", &signing_token)], "{}")),
        Some(Code::MissingSignature)
    );

    let both = Verifier::new("gitlab", [&*signing_token, SECRET]).unwrap();
    assert_eq!(both.coverage().to_string(), "nothing");
    for sent in [signed.sample(), plain.sample()] {
        assert!(as_request(&sent, |request| both.verify(request.at(at(NOW)))).is_ok());
    }
}

#[test]
fn a_token_must_match_whole() {
    let ends = Ends::with_secrets("bearer-token", "a b,c", "a b,c");
    let refusal = |value| ends.refusal(&with_header(&ends.sample(), "authorization", &[value]));
    assert_eq!(refusal("bearer a b,c"), None);
    assert_eq!(refusal("Bearer a"), Some(Code::BadSignature));
    assert_eq!(refusal("Bearer a b,cd"), Some(Code::BadSignature));
    assert_eq!(refusal("a b,c"), Some(Code::MalformedSignature));

    let basic = Ends::with_secrets("basic-auth", "user:pass", "user:pass");
    assert_eq!(
        header(&basic.sample(), "authorization"),
        "Basic dXNlcjpwYXNz"
    );
}

#[test]
fn woocommerce_s_secret_has_its_entities_decoded() {
    let sent = request(
        "/",
        &[("x-wc-webhook-signature", &base64(hmac("a&b<c", "{}")))],
        "{}",
    );
    assert_eq!(
        Ends::with_secrets("woocommerce", "unused", "a&amp;b&lt;c").refusal(&sent),
        None
    );
}

#[test]
fn debug_output_holds_no_secret_and_no_payload() {
    let ends = Ends::known("telegram");
    let sent = ends.sample();
    let printed = format!(
        "{:?}",
        (
            (
                &ends.verifier,
                &ends.signer,
                Secret::from(SECRET),
                ends.profile.sample()
            ),
            (
                Verifier::builder("meta", [SECRET]).verify_token(SECRET),
                Signer::builder("meta", [SECRET])
            ),
            (
                Request::new(sent.headers(), sent.body().clone()),
                ends.receive(&sent),
                ends.events(&sent)
            ),
        )
    );
    assert!(
        !printed.contains(SECRET) && !printed.contains("/start"),
        "{printed}"
    );
}

#[test]
fn a_shared_secret_is_never_read_as_pem() {
    let secret = "-----BEGIN anything";
    let signature = format!("sha256={}", hex::encode(hmac(secret, "{}")));
    let sent = request("/", &[("x-hub-signature-256", &signature)], "{}");
    assert_eq!(
        Ends::with_secrets("github", secret, secret).refusal(&sent),
        None
    );
}

#[test]
fn a_kept_request_is_judged_by_the_token_or_signature_that_it_came_with() {
    for name in ["bearer-token", "stripe"] {
        let (ends, other) = (Ends::new(name), Ends::new(name));
        let stored = as_request(&ends.sample(), |request| other.verifier.keep(&request));
        let kept = KeptRequest::read(&stored.unwrap().into()).unwrap();
        let passes = |ends: &Ends| ends.verifier.verify(kept.request(at(NOW))).is_ok();
        assert!(passes(&ends) && !passes(&other), "{name}");
    }
}

#[test]
fn a_tenant_s_verifier_has_its_name_url_and_secrets() {
    let endpoint =
        Verifier::builder_for_tenants("square").public_url("https://example.com/{tenant}");
    let endpoint = endpoint.build().unwrap();
    for name in ["", "a\nb", &"x".repeat(256)] {
        assert!(endpoint.of_tenant(name, [SECRET]).is_err(), "{name:?}");
    }
    let tenant = endpoint.of_tenant("acme", [SECRET]).unwrap();
    let draft = Draft::new("{}").with_url("https://example.com/acme");
    let sent = Ends::known("square").sign(draft);
    let verified = as_request(&sent, |request| tenant.verify(request)).unwrap();
    assert_eq!(verified.tenant(), Some("acme"));

    assert!(tenant.has_secrets_of(&tenant.with_secrets([SECRET]).unwrap()));
    assert!(!tenant.has_secrets_of(&tenant.with_secrets(["other"]).unwrap()));
}

#[test]
fn only_a_clone_is_the_same_verifier() {
    let [first, second] = [(); 2].map(|()| Verifier::new("stripe", [SECRET]).unwrap());
    assert!(first.is(&first.clone()) && !first.is(&second));
}
