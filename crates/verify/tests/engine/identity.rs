//! Ids, composite keys, batches and their limits.

use oncehook_verify::{Code, Coverage, Draft, FieldPath, Profile, Verifier};

use crate::support::{Ends, SECRET, as_request, key_of, with_header};

fn keyed_on(parts: &[&str]) -> Ends {
    let parts: Vec<_> = parts.iter().map(ToString::to_string).collect();
    Ends::new(Profile::builtin("hmac").unwrap().with_key(&parts).unwrap())
}

#[test]
fn a_contract_s_fields_are_read() {
    let ends = Ends::new("qanivo");
    let sent = ends.sample();
    let identified = ends.verify(&sent).unwrap().identify(sent.headers());
    let event = &identified.events[0];
    assert_eq!(
        (
            identified.delivery_id.as_deref(),
            identified.delivery_id_is_key
        ),
        (Some("dlv_sample0001"), true)
    );
    assert_eq!(
        (
            event.id(),
            event.event_type(),
            event.scope(),
            event.version()
        ),
        (
            "evt_sample0001",
            Some("order.created"),
            Some("tenant_a"),
            Some("1")
        )
    );
}

#[test]
fn an_id_is_its_exact_text() {
    let ends = Ends::new("stripe");
    for (body, id) in [
        (r#"{"id":9007199254740993}"#, "9007199254740993"),
        (
            r#"{"id":123456789012345678901234567890}"#,
            "123456789012345678901234567890",
        ),
        (r#"{"\u0069d":"\u00e9\"\ud83c\udf89"}"#, "é\"🎉"),
        (
            r#"{"data":{"id":"inner"},"big":1e999,"id":"outer"}"#,
            "outer",
        ),
        ("\u{feff}\r\n{ \"id\" : \"marked\" }\r\n", "marked"),
    ] {
        assert_eq!(ends.event(&ends.send(body)).id(), id);
    }
}

#[test]
fn composite_keys_are_unambiguous() {
    let ends = keyed_on(&["a?", "b?"]);
    let id = |body: &'static str| key_of(&ends.event(&ends.send(body))).to_owned();
    let ids = [
        r#"{"a":"x:y","b":"z"}"#,
        r#"{"a":"x","b":"y:z"}"#,
        r#"{"a":"x%3Ay","b":"z"}"#,
        r#"{"a":"x"}"#,
        r#"{"b":"x"}"#,
    ]
    .map(id);
    assert_eq!(ids, ["x%3Ay:z", "x:y%3Az", "x%253Ay:z", "x:", ":x"]);
    assert_ne!(
        id(r#"{"c":1}"#),
        id(r#"{"c":2}"#),
        "with no part at all, the content decides"
    );
}

#[test]
fn a_composite_past_the_limit_becomes_its_digest() {
    let ends = keyed_on(&["a", "list.1.b"]);
    let event = |last| {
        ends.event(&ends.send(format!(
            r#"{{"a":"{0}","list":[0,{{"b":"{0}{last}"}}]}}"#,
            "x".repeat(400)
        )))
    };
    assert!(event(1).id().starts_with("sha256:") && event(1).problem().is_none());
    assert_ne!(event(1).id(), event(2).id());
}

#[test]
fn a_source_s_own_key_leaves_the_signature_alone() {
    let standard = Ends::known("standard-webhooks");
    let own = Ends::known(
        standard
            .profile
            .with_key(&["data.id".to_owned(), "type".to_owned()])
            .unwrap(),
    );
    assert_eq!(own.event(&standard.sample()).id(), "inv_1001:invoice.paid");
}

#[test]
fn slack_s_forms_are_read_but_json_is_not_taken_for_one() {
    let ends = Ends::new("slack");
    let read = |body: &'static str| {
        let event = ends.event(&ends.send(body));
        format!(
            "{:.7} {:?} {:?}",
            key_of(&event),
            event.event_type(),
            event.scope()
        )
    };
    assert_eq!(
        read("team_id=T1&command=%2Fpay&trigger_id=1.2"),
        r#"1.2 Some("/pay") Some("T1")"#
    );
    assert_eq!(
        read("payload=%7B%22type%22:%22shortcut%22,%22team%22:%7B%22id%22:%22T2%22%7D%7D"),
        r#"sha256: Some("shortcut") Some("T2")"#
    );
    assert_eq!(
        read(r#"{"text":"&trigger_id=1&team_id=T3&"}"#),
        "sha256: None None"
    );
}

#[test]
fn dropping_an_unsigned_id_does_not_hide_a_replay() {
    let ends = Ends::new("razorpay");
    let sent = ends.sample();
    assert_eq!(
        ends.event(&with_header(&sent, "x-razorpay-event-id", &[]))
            .content_key()
            .unwrap(),
        ends.event(&sent).content_key().unwrap()
    );
}

#[test]
fn ids_and_nesting_pass_at_their_limits_and_not_beyond() {
    let ends = Ends::new("stripe");
    let problem = |body: String| {
        ends.event(&ends.send(body))
            .problem()
            .map(|problem| problem.code())
    };
    let with_id = |length| format!(r#"{{"id":"{}"}}"#, "x".repeat(length));
    let nested = |depth: usize| {
        format!(
            r#"{{"id":"a","data":{}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    assert_eq!((problem(with_id(512)), problem(nested(128))), (None, None));
    assert_eq!(
        problem(format!(r#"{{"id":"a","text":"\"{}"}}"#, "[".repeat(200))),
        None
    );
    for body in [
        with_id(513),
        nested(129),
        nested(200_000),
        "[".repeat(200_000),
    ] {
        assert_eq!(problem(body), Some(Code::MalformedPayload));
    }
}

#[test]
fn the_deepest_allowed_body_is_keyed_without_overflowing_the_stack() {
    let verifier = Verifier::builder("hmac", [SECRET])
        .max_depth(512)
        .build()
        .unwrap();
    let sent = Ends::known("hmac").send(format!("{}1{}", r#"{"a":"#.repeat(512), "}".repeat(512)));
    let identified = as_request(&sent, |request| verifier.verify(request))
        .unwrap()
        .identify(sent.headers());
    assert_eq!(identified.events[0].problem(), None);
}

#[test]
fn a_batch_is_one_event_for_each_item_with_its_own_bytes() {
    let ends = Ends::new("line");
    let items = [
        r#"{ "webhookEventId": "a", "n": 1.50 }"#,
        r#"{"webhookEventId":"b","webhookEventId":"c"}"#,
        r#"{"webhookEventId":"d"}"#,
    ];
    let sent = ends.send(format!(
        r#"{{"events": [{}], "destination":"U1"}}"#,
        items.join(" ,\n")
    ));
    let events = ends.events(&sent);
    for (event, item) in events.iter().zip(items) {
        assert_eq!(
            (&event.body()[..], event.scope()),
            (item.as_bytes(), Some("U1"))
        );
        assert!(
            sent.body().as_ptr_range().contains(&event.body().as_ptr()),
            "a slice, not a copy"
        );
    }
    assert_eq!(
        events
            .iter()
            .map(|event| event.problem().is_some())
            .collect::<Vec<_>>(),
        [false, true, false]
    );
    assert!(ends.events(&ends.send(r#"{"events":[]}"#)).is_empty());
}

#[test]
fn a_batch_past_its_limit_is_kept_whole_as_one_problem() {
    let ends = Ends::new("line");
    let batch = |count| {
        ends.send(format!(
            r#"{{"events":[{}]}}"#,
            vec![r#"{"webhookEventId":"a"}"#; count].join(",")
        ))
    };
    assert_eq!(ends.events(&batch(10_000)).len(), 10_000);
    let sent = batch(10_001);
    let event = ends.event(&sent);
    assert_eq!(
        (event.problem().unwrap().code(), event.body()),
        (Code::MalformedPayload, sent.body())
    );
}

#[test]
fn a_lone_object_in_place_of_a_bare_list_is_one_event() {
    let ends = Ends::new("hubspot");
    assert_eq!(
        ends.event(&ends.send(r#"{"objectId":1,"portalId":2}"#))
            .scope(),
        Some("2")
    );
}

#[test]
fn a_field_path_reads_one_scalar() {
    let read = |path| {
        FieldPath::parse(path)
            .unwrap()
            .read(br#"{"a":{"b":[1.50,"x"],"c.d":true,"e":null}}"#)
    };
    assert_eq!(
        ["a.b.0", "a.b.1", r"a.c\.d"].map(|path| read(path).unwrap()),
        ["1.50", "x", "true"]
    );
    assert_eq!(
        ["a", "a.e", "a.b.2", "z.z"].map(read),
        [None, None, None, None]
    );
}

#[test]
fn signing_changes_only_the_fields_that_a_draft_names() {
    let ends = Ends::new("rivane");
    let body = |draft: Draft| ends.sign(draft).into_body();
    let odd = r#"{ "n" : 1.50e0, "event_id" : "\u0061" }"#;
    assert_eq!(body(Draft::new(odd)), odd);
    assert_eq!(body(Draft::new(odd).with_event_id("a")), odd);
    assert_eq!(
        body(Draft::new(odd).with_event_id("b\"").with_scope("o")),
        r#"{"org_id":"o", "n" : 1.50e0, "event_id" : "b\"" }"#
    );
}

#[test]
fn a_composite_at_the_limit_is_kept() {
    let (ends, long) = (keyed_on(&["a", "b"]), "x".repeat(510));
    let event = ends.event(&ends.send(format!(r#"{{"a":"{long}","b":1}}"#)));
    assert_eq!(event.id(), format!("{long}:1"));
}

#[test]
fn a_delivery_id_is_no_key_unless_the_profile_says_so() {
    let ends = Ends::new("paddle");
    let sent = ends.sample();
    let identified = ends.verify(&sent).unwrap().identify(sent.headers());
    assert!(identified.delivery_id.is_some() && !identified.delivery_id_is_key);
}

#[test]
fn a_batch_whose_shared_value_is_too_long_is_one_problem() {
    let (ends, long) = (Ends::new("line"), "x".repeat(513));
    let items = r#"[{"webhookEventId":"a"},{"webhookEventId":"b"}]"#;
    let event = ends.event(&ends.send(format!(r#"{{"destination":"{long}","events":{items}}}"#)));
    assert_eq!(event.problem().unwrap().code(), Code::MalformedPayload);
}

#[test]
fn a_vouched_event_has_the_id_and_type_that_it_is_given() {
    let verifier = Verifier::new("github", [SECRET]).unwrap();
    let mut headers = http::HeaderMap::new();
    let mut vouch =
        |id, event_type| verifier.identify_vouched(&mut headers, "{}".into(), id, Some(event_type));
    for (id, event_type) in [("", "push"), ("a\nb", "push"), ("1", "")] {
        assert!(vouch(id, event_type).is_err(), "{id:?} {event_type:?}");
    }
    let event = vouch("1", "push").unwrap().events.remove(0);
    assert_eq!((event.id(), event.event_type()), ("1", Some("push")));
    assert_eq!(event.coverage(), Coverage::default());
    assert_eq!(headers["x-github-delivery"], "1");

    let verifier = Verifier::new("stripe", [SECRET]).unwrap();
    for (body, problem) in [("{}", None), ("{", Some(Code::MalformedPayload))] {
        let read = verifier.identify_vouched(&mut headers, body.into(), "1", Some("a.b"));
        let event = read.unwrap().events.remove(0);
        assert_eq!((event.id(), event.event_type()), ("1", Some("a.b")));
        assert_eq!(event.problem().map(|problem| problem.code()), problem);
    }
}

#[test]
fn a_vouched_event_keeps_its_other_names_only_under_its_own_type() {
    let event = serde_json::json!({ "id": "id", "type": "type", "aliases": { "a": "old" } });
    let ends = Ends::changed("hmac", serde_json::json!({ "event": event }));
    for (event_type, aliases) in [("a", &["old"][..]), ("b", &[])] {
        let (mut headers, body) = (http::HeaderMap::new(), r#"{"type":"a"}"#.into());
        let read = (ends.verifier).identify_vouched(&mut headers, body, "1", Some(event_type));
        assert_eq!(read.unwrap().events[0].aliases(), aliases);
    }
}

#[test]
fn a_key_that_names_the_content_holds_without_its_other_parts() {
    let event = serde_json::json!({ "id": ["id", "@content"], "id_optional": true });
    let ends = Ends::changed("hmac", serde_json::json!({ "event": event }));
    let event = ends.event(&ends.send("{}"));
    assert!(event.id().starts_with("sha256:") && event.content_id().is_none());
}

#[test]
fn a_vouched_event_is_read_out_of_its_envelope() {
    let event =
        serde_json::json!({ "type": "type", "envelope": { "from": "data", "format": "json" } });
    let ends = Ends::changed("hmac", serde_json::json!({ "event": event }));
    let (mut headers, body) = (http::HeaderMap::new(), r#"{"data":"{\"type\":\"a\"}"}"#);
    let read = (ends.verifier).identify_vouched(&mut headers, body.into(), "1", None);
    assert_eq!(read.unwrap().events[0].event_type(), Some("a"));
}

#[test]
fn a_body_that_is_no_json_is_not_blamed_for_a_missing_id_header() {
    let event = serde_json::json!({ "id": "header:X-Id", "type": "type" });
    let ends = Ends::changed("hmac", serde_json::json!({ "event": event }));
    let event = ends.event(&with_header(&ends.send("text"), "x-id", &[]));
    assert_eq!(event.problem().unwrap().code(), Code::MissingEventId);
}
