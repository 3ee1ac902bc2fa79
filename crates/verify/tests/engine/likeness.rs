//! Which events are known by their bytes, and which are new each time.

use std::time::Duration;

use oncehook_verify::Likeness::{Dated, OneOff, Other};
use oncehook_verify::{Draft, Profile};
use serde_json::{Value, json};

use crate::support::{Ends, NOW, at, key_of, with_header};

fn classed(more: Value) -> Ends {
    let lists = json!({ "event": {
        "type": "type", "names": [["type", "action"]],
        "one_off": ["order.*", "issue.opened"], "dated": ["issue"], "recurring": ["order.touched"],
    }});
    let profile = Ends::changed("hmac", lists).profile;
    Ends::known(profile.with_overrides(&json!({ "event": more })).unwrap())
}

#[test]
fn the_most_precise_pattern_over_all_names_gives_the_class() {
    let ends = classed(json!({}));
    for (body, class) in [
        (r#"{"type":"order.paid"}"#, OneOff),
        (r#"{"type":"order.touched"}"#, Other),
        (r#"{"type":"issue","action":"opened"}"#, OneOff),
        (r#"{"type":"issue","action":"closed"}"#, Dated),
        (r#"{"type":"unknown"}"#, Other),
        ("{}", Other),
    ] {
        let event = ends.event(&ends.send(body));
        let content_id = event.content_id().unwrap();
        assert_eq!(event.likeness(), class, "{body}");
        assert_eq!(event.id(), if class == OneOff { content_id } else { "" });
    }
}

#[test]
fn content_keys_overrule_the_lists_but_not_a_key_that_names_the_content() {
    let (all, none) = (
        classed(json!({ "content_keys": true })),
        classed(json!({ "content_keys": false })),
    );
    assert_eq!(all.profile.likeness(["order.touched"]), OneOff);
    assert_eq!(none.profile.likeness(["order.paid"]), Other);
    assert_eq!(none.profile.likeness(["issue"]), Other);
    let (one, other) = (all.event(&all.sample()), none.event(&none.sample()));
    assert_eq!(
        (one.content_id(), one.content_key()),
        (other.content_id(), other.content_key())
    );

    let keyed = classed(json!({ "content_keys": false, "id": "@content" }));
    let event = keyed.event(&keyed.sample());
    assert_eq!(
        (
            format!("sha256:{}", event.id()).as_str(),
            event.content_id()
        ),
        (one.id(), None)
    );
}

#[test]
fn a_class_holds_only_for_an_event_with_its_mark() {
    let ends = classed(json!({ "one_off_by": "id", "dated_by": "at" }));
    for (body, class) in [
        (r#"{"type":"order.paid","id":1}"#, OneOff),
        (r#"{"type":"order.paid","id":null}"#, Other),
        (r#"{"type":"issue","at":1}"#, Dated),
        (r#"{"type":"issue","id":1}"#, Other),
    ] {
        assert_eq!(ends.event(&ends.send(body)).likeness(), class, "{body}");
    }
    let event = ends.event(&ends.send(r#"{"id":1}"#));
    assert_eq!(
        [["order.paid"], ["issue"]].map(|names| event.likeness_as(names)),
        [OneOff, Other]
    );
}

#[test]
fn a_profile_knows_whether_its_repeats_look_alike() {
    let hmac = Profile::builtin("hmac").unwrap();
    let with = |event| hmac.with_overrides(&json!({ "event": event })).unwrap();
    assert!(hmac.repeats_look_alike());
    assert!(with(json!({ "one_off": "*", "recurring": "a" })).repeats_look_alike());
    assert!(!with(json!({ "one_off": "*" })).repeats_look_alike());
    assert!(!hmac.with_content_keys(true).unwrap().repeats_look_alike());
    assert!(!Profile::builtin("stripe").unwrap().repeats_look_alike());
    let hubspot = Profile::builtin("hubspot").unwrap();
    assert!(hubspot.repeats_look_alike());
    assert!(
        !hubspot
            .with_key(&["run".to_owned()])
            .unwrap()
            .repeats_look_alike()
    );
}

#[test]
fn twins_can_arrive_for_as_long_as_the_provider_retries_and_at_least_five_minutes() {
    let span = |delivery| {
        Ends::changed("hmac", json!({ "delivery": delivery }))
            .profile
            .twin_span()
    };
    assert_eq!(
        span(json!({ "own_retries": "0s" })),
        Duration::from_secs(300)
    );
    assert_eq!(
        span(json!({ "own_retries": "1h" })),
        Duration::from_secs(3600)
    );
    assert_eq!(
        span(json!({ "retry_span": "2h" })),
        Duration::from_secs(7200)
    );
}

#[test]
fn the_generic_profiles_take_a_usual_id_header_where_one_is_sent() {
    for name in ["hmac", "bearer-token", "basic-auth"] {
        let ends = Ends::new(name);
        assert!(ends.event(&ends.sample()).is_anonymous(), "{name}");
        for header in ["webhook-id", "idempotency-key"] {
            let event = ends.event(&with_header(&ends.sample(), header, &["a1"]));
            assert_eq!((event.id(), event.content_id()), ("a1", None), "{name}");
        }
    }
    // A profile with an id or a batch of its own does not inherit that.
    let own = Ends::changed("hmac", json!({ "event": { "id": "absent" } }));
    assert!(own.event(&own.sample()).problem().is_some());
    let batched = Ends::changed("hmac", json!({ "batch": { "items": "." } }));
    let events = batched.events(&with_header(&batched.send("[1,2]"), "webhook-id", &["a1"]));
    assert_ne!(key_of(&events[0]), key_of(&events[1]));
}

#[test]
fn the_query_of_an_empty_request_is_its_content() {
    let ends = Ends::new("bearer-token");
    let keys = |body: &'static str, url: &str| {
        let event = ends.event(&ends.sign(Draft::new(body).with_url(url)));
        (key_of(&event).to_owned(), event.content_key().unwrap())
    };
    let (first, second) = (keys("", "/?order=1"), keys("", "/?order=2"));
    assert!(first.0 != second.0 && first.1 != second.1);
    assert_eq!(keys("", "/?order=1&token=abc"), first);
    assert_eq!(keys("{}", "/?order=1"), keys("{}", "/?order=2"));
}

#[test]
fn a_signature_that_real_requests_share_is_not_spent() {
    let timed = json!({ "signed": "{timestamp}.{body}", "timestamp": "header:X-Time" });
    let spent = Ends::changed("hmac", json!({ "signature": timed }));
    assert!(
        spent
            .verify(&spent.sample())
            .unwrap()
            .single_use()
            .is_some()
    );

    let off = json!({ "signature": { "single_use": false } });
    let shared = Ends::known(spent.profile.with_overrides(&off).unwrap());
    assert!(
        shared
            .verify(&shared.sample())
            .unwrap()
            .single_use()
            .is_none()
    );
    let key = |time| {
        shared
            .event(&shared.sign(Draft::new("{}").at(at(time))))
            .content_key()
            .unwrap()
    };
    assert_ne!(key(NOW), key(NOW - 1));
    assert!(
        Profile::builtin("mailgun")
            .unwrap()
            .with_overrides(&off)
            .is_err()
    );
}

#[test]
fn a_retry_that_keeps_its_first_signature_is_accepted_to_the_last() {
    for (name, hours) in [
        ("mailgun", 8),
        ("twitch", 23),
        ("hubspot", 72),
        ("sendgrid", 72),
    ] {
        let ends = Ends::new(name);
        let signed = |time| ends.refusal(&ends.sign(ends.profile.sample().at(at(time))));
        assert_eq!(signed(NOW - hours * 3600), None, "{name}");
        assert!(
            signed(NOW - (hours + 2) * 3600).is_some() && signed(NOW + 3600).is_some(),
            "{name}"
        );
    }
}

/// Stored events have it, under ids that were made in another way.
#[test]
fn the_key_for_equal_bytes_is_the_digest_of_a_body_that_is_signed_alone() {
    for name in ["github", "shopify", "woocommerce"] {
        let ends = Ends::new(name);
        let sent = ends.sample();
        let digest = <sha2::Sha256 as sha2::Digest>::digest(sent.body());
        assert_eq!(
            ends.event(&sent).content_key(),
            Some(digest.into()),
            "{name}"
        );
    }
}

#[test]
fn a_key_of_the_content_alone_makes_every_type_one_off() {
    let ends = Ends::changed("gitea", json!({ "event": { "id": "@content" } }));
    let wiki = ends.sign(ends.profile.sample().with_event_type("wiki"));
    assert_eq!(ends.event(&wiki).likeness(), OneOff);
}

#[test]
fn with_no_id_and_an_unsigned_type_a_signed_query_is_part_of_the_key_for_equal_bytes() {
    let profile = r#"
        signature = { from = "header:X-Signature", signed = "{url}{body}" }
        event = { type = "header:X-Type" }
    "#;
    let ends = Ends::known(Profile::from_toml(profile).unwrap());
    let [first, second] = [1, 2].map(|order| {
        let draft = Draft::new("{}").with_url(format!("https://example.com/in?order={order}"));
        ends.event(&ends.sign(draft)).content_key().unwrap()
    });
    assert_ne!(first, second);
}

#[test]
fn repeats_under_a_key_that_names_the_content_look_alike_only_if_a_type_recurs() {
    for (name, look_alike) in [("persona", false), ("hubspot", true)] {
        let profile = Profile::builtin(name).unwrap();
        assert_eq!(profile.repeats_look_alike(), look_alike, "{name}");
    }
}
