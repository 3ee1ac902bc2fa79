//! `oncehook inbox export`

use oncehook_rig::common::run;
use oncehook_verify::Profile;
use serde_json::{Value, json};

use crate::support::*;

fn identities(folder: &Folder) -> Vec<Vec<String>> {
    let stored = folder.stored();
    [
        "source",
        "event_id",
        "event_type",
        "scope",
        "version",
        "delivery_id",
    ]
    .map(|key| texts(&stored, key))
    .into()
}

fn stripe(fixtures: &[Value]) -> (Folder, Receiver) {
    let folder = Folder::new();
    let receiver = folder.serve([("stripe", SECRET)]);
    let fixtures: Vec<_> = fixtures
        .iter()
        .map(|fixture| {
            with(
                &json!({ "provider": "stripe", "headers": {} }),
                fixture.clone(),
            )
        })
        .collect();
    folder.write_lines("in.jsonl", &fixtures);
    folder
        .run(&format!(
            "replay in.jsonl --secret-env SECRET --to {}/stripe",
            receiver.hooks
        ))
        .exits(0);
    (folder, receiver)
}

#[test]
fn an_exported_event_comes_back_with_the_same_bytes_and_identity_on_every_profile() {
    let (first, second) = (Folder::new(), Folder::new());
    // Such events have no identity to keep.
    let is_unkeyed = |profile: &Profile| setting(profile, "/event/content_keys") == false;
    let mut profiles = profiles();
    profiles.retain(|(profile, _)| profile.has_event_id() || !is_unkeyed(profile));
    let receivers = [first.serve_all(&profiles), second.serve_all(&profiles)];
    for (profile, pair) in &profiles {
        let replay = format!(
            "replay --provider {} --secret-env KEY --public-url {PUBLIC_URL} --to {}/{{provider}}",
            profile.name(),
            receivers[0].hooks
        );
        run(first.command(&replay).env("KEY", pair.signing())).exits(0);
    }

    let ran = first.run("inbox export").exits(0);
    let mut exported = ran.json_lines();
    for fixture in &mut exported {
        let (_, pair) = profiles
            .iter()
            .find(|(profile, _)| fixture["provider"] == profile.name())
            .unwrap();
        assert!(!ran.stdout.contains(pair.verifying()), "{fixture}");
        fixture["secret"] = pair.signing().into();
    }
    second.write_lines("exported.jsonl", &exported);
    second.run(&format!("replay exported.jsonl --expect accepted --public-url {PUBLIC_URL} --to {}/{{provider}}", receivers[1].hooks)).exits(0);

    assert_eq!(identities(&first), identities(&second));
    let again = second.run("inbox export").exits(0).json_lines();
    assert_eq!(again.len(), exported.len());
    for (before, after) in exported.iter().zip(again) {
        let profile = Profile::builtin(before["provider"].as_str().unwrap()).unwrap();
        // Signing again changes a time that is kept in the body.
        let time = setting(&profile, "/signature/timestamp");
        let outside = ["header:", "signature:", "claim:"];
        if time
            .as_str()
            .is_none_or(|place| outside.iter().any(|kind| place.starts_with(kind)))
            && !has_envelope(&profile)
        {
            assert_eq!(before["body"], after["body"]);
        }
    }
}

#[test]
fn quarantined_events_and_bytes_that_are_no_text_make_a_regression_test() {
    let (folder, _receiver) = stripe(&[
        json!({ "body": "{ \"id\": \"evt_1\", \"n\": 1.0 }\r\n", "headers": { "Authorization": "Bearer a-credential" } }),
        json!({ "body": { "id": "evt_1", "n": 2 }, "expect": "conflict" }),
        json!({ "body_base64": "/+k=", "expect": 422 }),
    ]);
    let quarantined = folder
        .run("inbox export --quarantine")
        .exits(0)
        .json_lines();
    assert_eq!(
        texts(&quarantined, "quarantined_as"),
        ["conflict", "malformed_payload"]
    );
    assert_eq!(quarantined[1]["body_base64"], "/+k=");

    let story = folder
        .run("inbox export stripe evt_1 --reason bug")
        .exits(0)
        .stdout;
    assert!(
        !story.contains("a-credential") && !story.contains("signature"),
        "{story}"
    );
    assert!(
        folder
            .run("inbox audit --json")
            .stdout
            .contains(r#""reason":"bug""#)
    );
    let fresh = Folder::new();
    let receiver = fresh.serve([("stripe", SECRET)]);
    fresh.write("story.jsonl", story);
    let lines = fresh
        .run(&format!(
            "replay story.jsonl --secret-env SECRET --json --to {}/stripe",
            receiver.hooks
        ))
        .exits(0)
        .json_lines();
    assert_eq!(texts(&lines, "outcome"), ["accepted", "conflict"]);
    assert_eq!(
        fresh.run("inbox show stripe evt_1 --body").stdout,
        "{ \"id\": \"evt_1\", \"n\": 1.0 }\r\n"
    );
}

#[test]
fn masks_hide_their_fields_and_a_misspelt_one_lets_nothing_out() {
    let (folder, _receiver) = stripe(&[
        json!({ "body": r#"{"id": "evt_1"}"# }),
        json!({ "body": r#"{"id": "evt_2", "to": [{"email": "a@example.com", "n": 1.0}]}"#, "headers": { "X-Forwarded-For": "192.0.2.1" } }),
    ]);
    let ran = folder
        .run("inbox export --mask to.email --mask header:X-Forwarded-For")
        .exits(0);
    assert_eq!(
        texts(&ran.json_lines(), "body"),
        [
            r#"{"id": "evt_1"}"#,
            r#"{"id": "evt_2", "to": [{"email": "masked", "n": 1.0}]}"#
        ]
    );
    assert!(!ran.stdout.contains("192.0.2.1"));
    assert!(
        !folder
            .run("inbox export --mask id")
            .exits(0)
            .stdout
            .contains("evt_")
    );

    let misspelt = folder.run("inbox export --mask to.emial").exits(2);
    assert!(
        misspelt.stdout.is_empty() && misspelt.stderr.contains("to.emial"),
        "{misspelt:?}"
    );
}

#[test]
fn filters_choose_the_events_and_an_erased_one_is_left_out() {
    let events: Vec<_> = (1..=4)
        .map(|n| json!({ "body": { "id": format!("evt_{n}"), "type": format!("kind.{}", n % 2) } }))
        .collect();
    let (folder, _receiver) = stripe(&events);
    let names = |options: &str| {
        texts(
            &folder
                .run(&format!("inbox export {options}"))
                .exits(0)
                .json_lines(),
            "name",
        )
    };
    assert_eq!(names("--type kind.1"), ["stripe evt_1", "stripe evt_3"]);
    assert_eq!(names("--limit 2"), ["stripe evt_3", "stripe evt_4"]);
    folder.run("inbox erase stripe evt_3").exits(0);
    assert_eq!(names("--type kind.1"), ["stripe evt_1"]);
    assert!(
        folder
            .run("inbox export stripe evt_3")
            .exits(2)
            .stderr
            .contains("erased")
    );
}

#[test]
fn what_stood_around_the_items_of_a_batch_comes_back() {
    let labels =
        "id = 'id', type = 'batch:kind', delivery_id = 'batch:request', version = 'batch:v'";
    let batch =
        r#"{"request": "r1", "kind": "paid", "v": "2", "events": [{"id": "a"}, {"id": "b"}]}"#;
    for (is_key, delivery_id) in [(false, "r1"), (true, "null")] {
        let (first, second) = (Folder::new(), Folder::new());
        let replay = |folder: &Folder, what: &str| {
            let profile = format!(
                "extends = 'hmac'\nbatch = {{ items = 'events' }}\nevent = {{ {labels}, delivery_id_is_key = {is_key} }}"
            );
            folder.write("own.toml", profile);
            let config = "[sources.own]\nprofile = 'own.toml'\nsecrets = [{ env = 'SECRET' }]";
            let receiver = folder.serve_config(config);
            let replay = format!("replay {what} --source own --to {}/own", receiver.hooks);
            folder.run(&replay).exits(0);
        };
        first.write("batch.json", batch);
        replay(&first, "--body batch.json");
        second.write("exported.jsonl", first.run("inbox export").exits(0).stdout);
        replay(&second, "exported.jsonl --expect accepted");
        let expected = [
            ["own"; 2],
            ["b", "a"],
            ["paid"; 2],
            ["null"; 2],
            ["2"; 2],
            [delivery_id; 2],
        ];
        assert_eq!(identities(&second), expected);
    }
}
