//! Batches within batches, and requests from a provider of batches that are none.

use oncehook_verify::{Code, ContentRule, Draft, Identity};
use serde_json::{Value, json};

use crate::support::{Ends, key_of, payload, with_body};

fn whatsapp(time: u32, values: &[Value]) -> Value {
    let changes: Vec<_> = values
        .iter()
        .map(|value| json!({ "field": "messages", "value": value }))
        .collect();
    json!({ "object": "whatsapp_business_account", "entry": [{ "id": "7", "time": time, "changes": changes }] })
}

fn message(from: &str) -> Value {
    json!({ "from": from, "id": format!("wamid.{from}"), "text": { "body": "é" } })
}

fn from(sender: &str) -> Value {
    json!({ "metadata": { "n": 1 }, "contacts": [{ "wa_id": sender }], "messages": [message(sender)] })
}

fn status(status: &str) -> Value {
    json!({ "id": "wamid.c", "status": status })
}

fn meta(body: &Value) -> Vec<Identity> {
    let ends = Ends::new("meta");
    ends.events(&ends.send(serde_json::to_string_pretty(body).unwrap()))
}

#[test]
fn each_of_meta_s_updates_is_the_event_that_it_would_be_alone() {
    let mixed = json!({
        "contacts": [{ "wa_id": "b" }, { "wa_id": "a" }],
        "messages": [message("a"), message("b")],
        "metadata": { "n": 1 },
        "statuses": [status("sent"), status("read")],
    });
    let together = meta(&whatsapp(1, &[mixed, from("d")]));
    let of_status = |name| json!({ "contacts": [{ "wa_id": "b" }, { "wa_id": "a" }], "metadata": { "n": 1 }, "statuses": [status(name)] });
    let values = [
        from("a"),
        from("b"),
        of_status("sent"),
        of_status("read"),
        from("d"),
    ];
    assert_eq!(together.len(), values.len());
    for (event, value) in together.iter().zip(values) {
        assert_eq!(payload(event), whatsapp(1, std::slice::from_ref(&value)));
        assert_eq!(event.id(), meta(&whatsapp(2, &[value]))[0].id());
        assert_eq!(event.event_type(), Some("whatsapp_business_account"));
        assert_eq!(
            event.aliases(),
            ["messages", "whatsapp_business_account.messages"]
        );
    }
    assert!(together[0].id().starts_with("wamid.a:"));
    assert_ne!(together[2].id(), together[3].id());
}

#[test]
fn no_update_of_meta_s_is_left_out() {
    let events = meta(&json!({ "object": "page", "entry": [
        { "messaging": [{ "timestamp": 5, "message": { "mid": "m1" } }, { "timestamp": 6, "read": {} }],
          "changes": [{ "field": "feed", "value": { "messages": [] } }] },
        { "changed_fields": ["name"] },
    ]}));
    let ids: Vec<_> = events
        .iter()
        .map(|event| event.id().split(':').next().unwrap())
        .collect();
    assert_eq!(ids, ["", "m1", "6", ""]);
    assert_eq!(
        payload(&events[0])["entry"],
        json!([{ "changes": [{ "field": "feed", "value": { "messages": [] } }] }])
    );
    assert_eq!(
        payload(&events[3])["entry"],
        json!([{ "changed_fields": ["name"] }])
    );

    let ends = Ends::new("meta");
    for body in [
        r#"{"object":"page","entry":[]}"#,
        r#"{"entry":[{},{}]"#,
        "[1,2]",
        "text",
    ] {
        assert_eq!(ends.event(&ends.send(body)).body(), body);
    }
}

#[test]
fn a_lone_update_keeps_its_bytes_and_knows_the_id_of_the_whole_request() {
    let ends = Ends::new("meta");
    let sent = ends.send(format!(" {}\n", whatsapp(1, &[from("a")])));
    let identified = ends.verify(&sent).unwrap().identify(sent.headers());
    assert_eq!(identified.events[0].body(), sent.body());
    let digest = ContentRule::default().digest(sent.body(), None);
    assert_eq!(
        identified.whole_id,
        Some(format!("sha256:{}", hex::encode(&digest[..20])))
    );
}

#[test]
fn updates_that_are_too_many_or_come_to_too_much_are_kept_whole() {
    let mut ends = Ends::new("meta");
    ends.verifier = ends.verifier.with_max_body(200_000);
    let many = json!({ "entry": vec![json!({ "messaging": vec![0; 6000] }); 2] });
    let large = json!({ "pad": "x".repeat(1000), "entry": vec![0; 200] });
    for (body, problem) in [
        (json!({ "entry": vec![0; 10_001] }), "more than 10000 items"),
        (many, "more than 10000 items"),
        (large, "more than 200000 bytes"),
    ] {
        let event = ends.event(&ends.send(body.to_string()));
        assert!(
            event.problem().unwrap().to_string().contains(problem),
            "{event:?}"
        );
        assert_eq!(*event.body(), body.to_string());
    }
}

#[test]
fn a_batch_past_the_limit_is_not_parsed_for_its_id() {
    let ends = Ends::new("hubspot");
    let refused = |end: &str| {
        let event = ends.event(&ends.send(format!("[{}{end}", "{},".repeat(400_000))));
        assert_eq!(
            event.problem().unwrap().to_string(),
            "the body has more than 10000 items"
        );
        event.id().to_owned()
    };
    assert_ne!(refused("{}]"), refused("{ }]"));
    // Nothing after the item that passed the limit is read as JSON.
    assert!(refused("not JSON").starts_with("sha256:"));
}

#[test]
fn a_request_with_no_body_is_one_event() {
    let ends = Ends::new("hubspot");
    let get = |query: &str| {
        let url = format!("https://example.com/hooks?{query}");
        ends.event(&ends.sign(Draft::new("").with_method("GET").with_url(url)))
    };
    let event = get("email=a%40example.com");
    assert!(event.problem().is_none() && event.is_anonymous());
    assert_eq!(payload(&event), json!({ "email": "a@example.com" }));
    assert_ne!(key_of(&event), key_of(&get("email=b%40example.com")));
    for name in ["xero", "sendgrid"] {
        let ends = Ends::new(name);
        assert_eq!(ends.event(&ends.send("")).problem(), None, "{name}");
    }
}

#[test]
fn a_body_that_was_moved_into_the_signed_query_is_no_event() {
    let ends = Ends::new("hubspot");
    let sent = ends.sign(Draft::new("[1]").with_url("https://example.com/hooks?a=1"));
    let mut moved = with_body(&sent, "");
    *moved.uri_mut() = "https://example.com/hooks?a=1[1]".parse().unwrap();
    assert_eq!(
        ends.event(&moved).problem().unwrap().code(),
        Code::MalformedPayload
    );
}

#[test]
fn a_request_whose_updates_can_all_recur_is_not_known_by_its_bytes() {
    let ends = Ends::new("meta");
    let change = json!({ "field": "account_update", "value": { "event": "VERIFIED_ACCOUNT" } });
    for changes in [json!([change]), json!([change, change])] {
        let sent = ends.send(json!({ "entry": [{ "changes": changes }] }).to_string());
        let identified = ends.verify(&sent).unwrap().identify(sent.headers());
        assert_eq!(identified.whole_id, None);
    }
}

#[test]
fn two_updates_are_two_events() {
    assert_eq!(meta(&whatsapp(1, &[from("a"), from("b")])).len(), 2);
}
