//! Profiles that users write, and overrides of built-in ones.

use oncehook_verify::{Draft, Profile};
use serde_json::json;

use crate::messages::assert_same;
use crate::support::{Ends, NOW, SECRET, base64, header, hmac, request};

/// The TOML blocks of the manual's pages on profiles.
fn documented() -> Vec<String> {
    let read = |page| std::fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR")));
    let how_to = read("../../docs/how-to/own-provider.md").unwrap();
    let pages = how_to + &read("../../docs/reference/profiles.md").unwrap();
    let blocks = pages
        .split("```toml")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    blocks
        .filter(|block| !block.contains("[sources."))
        .map(str::to_owned)
        .collect()
}

#[test]
fn the_documented_profiles_work() {
    for text in documented() {
        let ends = Ends::new(
            Profile::from_toml(&text).unwrap_or_else(|error| panic!("{error} in {text}")),
        );
        assert_eq!(ends.refusal(&ends.sample()), None);
    }
    let acme = Ends::known(Profile::from_toml(&documented()[0]).unwrap());
    let body = r#"{"id":"e1","type":"order.paid","account":{"id":"a1"}}"#;
    let signature = format!(
        "t={NOW},v1={}",
        hex::encode(hmac(SECRET, format!("{NOW}.{body}")))
    );
    let event = acme.event(&request("/", &[("acme-signature", &signature)], body));
    assert_eq!(
        (event.id(), event.event_type(), event.scope()),
        ("e1", Some("order.paid"), Some("a1"))
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = |text: &str| Profile::from_toml(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let adyen = Ends::with_secrets("adyen", "00ff", "00ff");
    let copy = Ends::with_secrets(saved(adyen.profile.to_toml()).unwrap(), "00ff", "00ff");
    assert_eq!(
        copy.event(&adyen.sample()).id(),
        adyen.event(&adyen.sample()).id()
    );
    assert_eq!(
        saved("\n[signature]\nfrom = 'header:a b'")
            .unwrap_err()
            .line(),
        Some(3)
    );
}

#[test]
fn overrides_merge_field_by_field_and_reach_alternatives() {
    let overrides = json!({ "signature": { "from": "header:X-Acme", "encoding": "base64" }, "event": { "id": "id" } });
    let ends = Ends::known(
        Profile::builtin("hmac")
            .unwrap()
            .with_overrides(&overrides)
            .unwrap(),
    );
    assert_eq!(
        header(&ends.send("{}"), "x-acme"),
        base64(hmac(SECRET, "{}"))
    );
    assert_eq!(ends.event(&ends.sample()).id(), "evt_sample0001");

    let standard = Profile::builtin("standard-webhooks").unwrap();
    let renamed = standard
        .with_overrides(&json!({ "signature": { "from": "header:X-Acme" }, "handshakes": null }))
        .unwrap();
    assert!(renamed.handshake_samples("").is_empty());
    let signer =
        oncehook_verify::Signer::new(renamed, [format!("whsk_{}", base64([7; 32]))]).unwrap();
    assert!(header(&signer.sign(Draft::new("{}")).unwrap(), "x-acme").starts_with("v1a,"));
}

#[test]
fn a_wrong_profile_names_its_line_and_cause() {
    let signed = |rest: &str| format!("[signature]\nfrom = 'header:X-Sig'\n{rest}");
    let mut texts = vec![
        String::new(),
        "extends = 'strip'".to_owned(),
        "[signature]\nfrom = 'X-Sig'".to_owned(),
        "[signature]\nfrom = header:X-Sig".to_owned(),
    ];
    texts.extend(
        [
            "algoritm = 'hmac-sha1'",
            "algorithm = 'hmac-sha265'",
            "prefix = 1",
            "encoding = 'text'",
            "separator = '|'",
            "signed = '{bdy}'",
            "signed = '{body'",
            "signed = 'body'",
            "signed = '{timestamp}.{body}'",
            "timestamp = 'header:X-Time'",
            "timestamp_format = 'seconds'",
            "algorithm = 'token'\nsigned = '{body}'",
            "[window]\ntolerance = '0s'",
            "[window]\ntolerance = '5'",
            "[event]\nid = 'heder:X-Id'",
            "[event]\nid = 'items[0].id'",
            "[event]\nid = 7",
            "[event]\nid = 'header:X-Sig'",
            "[event]\nvolatile = ['*']",
            "[event]\nscope = 'batch:shop'",
            "[event]\nid = 'header:X-Id'\n[batch]\nitems = 'events'",
            "[delivery]\nstatus = 302",
            "[alternatives.old]\nsigned = '{url'",
            "[handshakes.ping]\nstatus = 200",
            "[handshakes.ping]\nsigned = false\nchallenge = 'token'\nanswer = 'zoom'",
        ]
        .map(signed),
    );
    let mut all: String = texts
        .iter()
        .map(|text| format!("{}\n", Profile::from_toml(text).expect_err(text)))
        .collect();
    for overrides in [
        json!({ "event": { "scop": "a" } }),
        json!({ "delivery": { "status": "200" } }),
        json!({ "signature": { "from": null } }),
        json!([]),
    ] {
        all += &format!(
            "{}\n",
            Profile::builtin("stripe")
                .unwrap()
                .with_overrides(&overrides)
                .unwrap_err()
        );
    }
    assert_same(&all, include_str!("snapshots/profiles.txt"));
}
