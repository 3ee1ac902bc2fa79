//! An event's further names, and kinds of request with a type or an answer of their own.

use oncehook_verify::Profile;
use serde_json::json;

use crate::support::{Ends, gzip, with_header};

#[test]
fn an_event_has_each_sound_name_whose_parts_are_all_there() {
    let ends = Ends::changed(
        "hmac",
        json!({ "event": {
            "type": "type", "form_json": "payload", "aliases": { "2": "COMMAND" },
            "names": [["type", "action"], "type", "kind", "header:X-Kind", "key:message | key:poll"],
        }}),
    );
    let long = format!(r#"{{"type":"a","kind":"{}"}}"#, "k".repeat(513));
    for (body, aliases) in [
        (r#"{"type":"a","action":"b"}"#, &["a.b"][..]),
        (r#"{"action":"b","poll":{}}"#, &["poll"]),
        (r#"{"type":"a","action":"b","kind":"a.b"}"#, &["a.b"]),
        (r#"{"type":"a","action":"b\nc","kind":{}}"#, &[]),
        (r#"{"type":2}"#, &["COMMAND"]),
        ("payload=%7B%22kind%22:%22k%22%7D", &["k"]),
        (&long, &[]),
    ] {
        for sent in [ends.send(body.to_owned()), ends.send(gzip(body, 1))] {
            let event = ends.event(&sent);
            assert_eq!(event.aliases(), aliases, "{body}");
            assert_eq!(event.problem(), None);
            assert_eq!(
                ends.profile.aliases_of(sent.headers(), None, event.body()),
                aliases
            );
        }
    }
    let repeated = ends.event(&with_header(&ends.send("{}"), "x-kind", &["a", "b"]));
    assert!(repeated.aliases().is_empty() && repeated.problem().is_none());
}

#[test]
fn a_type_can_be_known_in_constant_case() {
    let ends = Ends::changed(
        "hmac",
        json!({ "event": { "type": "type", "constant_case": true } }),
    );
    let event = ends.event(&ends.send(r#"{"type":"orders/create"}"#));
    assert_eq!(event.aliases(), ["ORDERS_CREATE"]);
    assert!(ends.profile.has_aliases() && !Profile::builtin("hmac").unwrap().has_aliases());
}

#[test]
fn twitch_s_revocation_has_a_type_of_its_own_whatever_the_unsigned_header_says() {
    let ends = Ends::new("twitch");
    let type_of = |status: &str, rest: &str, header| {
        let body =
            format!(r#"{{"subscription":{{"status":"{status}","type":"stream.offline"}}{rest}}}"#);
        let sent = with_header(&ends.send(body), "twitch-eventsub-message-type", &[header]);
        let event = ends.event(&sent);
        assert!(event.coverage().event_type() && event.aliases().is_empty());
        event.event_type().unwrap().to_owned()
    };
    assert_eq!(
        type_of("authorization_revoked", "", "notification"),
        "revocation"
    );
    assert_eq!(
        type_of("enabled", r#","event":{}"#, "revocation"),
        "stream.offline"
    );
    assert_eq!(
        type_of("enabled", r#","events":[]"#, "notification"),
        "stream.offline"
    );
}

#[test]
fn a_kind_of_request_can_have_its_own_status() {
    let ends = Ends::changed(
        "hmac",
        json!({
            "delivery": { "status": 204 }, "kinds": { "command": { "unless": "event", "status": 202 } },
        }),
    );
    let status = |body: &'static str| {
        ends.verify(&ends.send(body))
            .unwrap()
            .accept_status()
            .as_u16()
    };
    assert_eq!([r#"{"event":{}}"#, r#"{"id":1}"#].map(status), [204, 202]);
}

#[test]
fn a_refusal_is_in_the_form_that_the_sender_needs() {
    let asks = |profile: Profile| Some(profile.www_authenticate()?.to_str().unwrap().to_owned());
    let builtin = |name| Profile::builtin(name).unwrap();
    assert_eq!(
        asks(builtin("basic-auth")).unwrap(),
        r#"Basic realm="webhooks""#
    );
    assert_eq!(
        asks(builtin("bearer-token")).unwrap(),
        r#"Bearer realm="webhooks""#
    );
    let elsewhere = json!({ "signature": { "from": "header:X-Token" } });
    assert_eq!(asks(Ends::changed("bearer-token", elsewhere).profile), None);
    assert!(builtin("xero").refuses_without_body() && !builtin("stripe").refuses_without_body());
}

#[test]
fn only_a_near_name_is_suggested() {
    let known = "github lemon-squeezy mailgun paddle paystack sendgrid square standard-webhooks stripe xero zoom";
    let suggested = |wrong| oncehook_verify::nearest(wrong, known.split(' '));
    for wrong in [
        "paypal",
        "mailjet",
        "sendbird",
        "squarespace",
        "zoho",
        "x",
        "",
    ] {
        assert_eq!(suggested(wrong), None, "{wrong}");
    }
    for (wrong, right) in [
        ("strpie", "stripe"),
        ("GitHub", "github"),
        ("lemonsqueezy", "lemon-squeezy"),
        ("standard", "standard-webhooks"),
        ("stripe_connect", "stripe"),
    ] {
        assert_eq!(suggested(wrong), Some(right));
    }
}

#[test]
fn an_event_that_its_kind_names_has_no_other_names() {
    let event = json!({ "type": "type", "names": ["action"] });
    let kinds = json!({ "test": { "when": { "test": "*" }, "type": "test" } });
    let ends = Ends::changed("hmac", json!({ "event": event, "kinds": kinds }));
    let event = ends.event(&ends.send(r#"{"type":"order","action":"paid","test":1}"#));
    assert_eq!(event.event_type(), Some("test"));
    assert!(event.aliases().is_empty());
}
