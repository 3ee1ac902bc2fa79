//! The JSON of a payload, whatever wrapped it.

use oncehook_verify::{Arrival, Cause, Code, ContentRule, Draft, Explainer};
use serde_json::json;

use crate::support::{
    Ends, SECRET, Sent, as_request, gzip, hmac, key_of, multipart, payload, request, with_body,
    with_header,
};

const FORM: &str = "Application/x-www-form-urlencoded; charset=utf-8";
const ORDER: &str = r#"{"id":"a1","total":4200}"#;

fn read(rule: &ContentRule, body: impl AsRef<[u8]>, content_type: &str) -> String {
    match rule.document(body.as_ref(), None, Some(content_type.as_bytes())) {
        Ok(text) => String::from_utf8(text.into_owned()).unwrap(),
        Err(error) => error.to_string(),
    }
}

fn signed_over(signed: impl AsRef<[u8]>, body: Vec<u8>) -> Sent {
    request(
        "/",
        &[("x-signature", &hex::encode(hmac(SECRET, signed)))],
        body,
    )
}

#[test]
fn every_wrapper_comes_off() {
    let rule = ContentRule::default();
    for (body, expected) in [
        (r#"{"a":"b=c"}"#, r#"{"a":"b=c"}"#),
        ("\u{feff}[1]", "[1]"),
        ("payload=%7B%22a%22:+1%7D", r#"{"a": 1}"#),
        ("payload=text", r#"{"payload":"text"}"#),
        ("payload=%7B%7D&b=1", r#"{"b":"1","payload":"{}"}"#),
        (
            "b=%C3%A9+%2B&a=1&a=2&c",
            r#"{"a":["1","2"],"b":"é +","c":""}"#,
        ),
        (
            &multipart("x", &[("a", "1\r\n--x1"), ("f.pdf", "%"), ("b", "")]),
            r#"{"a":"1\r\n--x1","b":""}"#,
        ),
        (r#"<a b="c"/>"#, r#"<a b="c"/>"#),
        ("", ""),
    ] {
        assert_eq!(read(&rule, body, FORM), expected);
        assert_eq!(read(&rule, gzip(body, 6), FORM), expected);
    }
    assert_eq!(read(&rule, "a=1", "text/plain"), "a=1");
    assert_eq!(
        read(&rule, [gzip("[1,", 1), gzip("2]", 9)].concat(), ""),
        "[1,2]"
    );
    assert_eq!(
        *rule.document(b"", Some("a=1"), None).unwrap(),
        *br#"{"a":"1"}"#
    );
    assert_eq!(
        read(&rule, "a=&".repeat(10_001), FORM),
        "the form has more than 10000 fields"
    );
}

#[test]
fn a_stored_rule_reads_as_its_verifier_does() {
    let ends = Ends::changed("hmac", json!({ "event": { "form_json": "data" } }));
    let verifier = ends.verifier.with_max_body(20);
    let rule: ContentRule = verifier.content_rule().to_string().parse().unwrap();
    assert_eq!(&rule, verifier.content_rule());
    assert_eq!(read(&rule, "a=1&data=%5B1%5D", ""), "[1]");
    assert_eq!(
        *rule.document(b"", Some("data=%5B1%5D"), None).unwrap(),
        *b"[1]"
    );
    assert_eq!(read(&rule, gzip([b'1'; 20], 1), "").len(), 20);
    assert_eq!(
        read(&rule, gzip([b'1'; 21], 1), ""),
        "the body unpacks to more than 20 bytes"
    );
    assert_eq!(
        read(&r#"[["a"],[]]"#.parse().unwrap(), "payload=%5B1%5D", FORM),
        "[1]"
    );
}

#[test]
fn a_request_and_its_event_give_the_same_json() {
    let ends = Ends::new("github");
    for (body, expected) in [
        ("payload=%7B%22a%22:1%7D", json!({ "a": 1 })),
        ("a=1", json!({ "a": "1" })),
    ] {
        let sent = with_header(&ends.send(body), "content-type", &[FORM]);
        let event = ends.event(&sent);
        assert_eq!(payload(&event), expected);
        assert_eq!(ends.verify(&sent).unwrap().document(), event.document());
        assert_eq!(event.body(), body);
    }
}

#[test]
fn an_unsigned_content_type_cannot_make_fields_of_signed_text() {
    let inner = multipart("inner", &[("role", "admin")]);
    let body = multipart("outer", &[("note", &format!("\r\n{inner}"))]);
    let text = read(
        &ContentRule::default(),
        body,
        "multipart/form-data; boundary=inner",
    );
    assert!(text.starts_with(r#"{"note":"#), "{text}");
}

#[test]
fn a_gzipped_body_is_read_and_counts_by_its_content() {
    for name in ["hmac", "bearer-token"] {
        let ends = Ends::changed(name, json!({ "event": { "type": "id" } }));
        let plain = ends.event(&ends.send(ORDER));
        for packed in [gzip(ORDER, 0), gzip(ORDER, 9)] {
            let event = ends.event(&ends.send(packed.clone()));
            assert_eq!(
                (key_of(&event), event.event_type()),
                (key_of(&plain), Some("a1"))
            );
            assert_eq!(payload(&event), payload(&plain));
            assert!(*event.body() == packed && !event.is_unpacked());
            assert!(name == "hmac" || event.content_key() == plain.content_key());
            let rule = ends.verifier.content_rule();
            assert_eq!(
                rule.digest(&packed, None),
                rule.digest(ORDER.as_bytes(), None)
            );
        }
    }
}

#[test]
fn the_profile_says_which_bytes_are_signed_and_explain_names_the_other() {
    let packed = gzip(ORDER, 6);
    let (as_sent, before) = (
        signed_over(&packed, packed.clone()),
        signed_over(ORDER, packed),
    );
    for (unpack, right, wrong) in [(false, &as_sent, &before), (true, &before, &as_sent)] {
        let ends = Ends::changed("hmac", json!({ "signature": { "unpack": unpack } }));
        assert_eq!(payload(&ends.event(right))["total"], 4200);
        assert_eq!(ends.send(right.body().clone()).headers(), right.headers());
        assert_eq!(ends.refusal(wrong), Some(Code::BadSignature));
        let explainer = Explainer::new(&ends.profile, [SECRET]);
        let found = as_request(wrong, |request| explainer.explain(request)).unwrap();
        assert_eq!(found.mistakes()[0].cause(), Cause::BodyCompressed);
    }

    let ends = Ends::changed("hmac", json!({ "signature": { "unpack": true } }));
    let key = |body| ends.event(&with_body(&before, body)).content_key();
    assert_eq!(
        key(gzip(ORDER, 0)),
        key(ORDER.into()),
        "packed anew, it is a replay"
    );

    let unpacked = with_header(&with_body(&as_sent, ORDER), "content-encoding", &["gzip"]);
    let found = as_request(&unpacked, |request| {
        Explainer::new("hmac", [SECRET]).explain(request)
    });
    assert!(found.unwrap().hint().unwrap().contains("has unpacked it"));
}

#[test]
fn gzip_that_is_broken_or_too_large_is_kept_whole_with_its_problem() {
    let good = gzip(ORDER, 6);
    let mut wrong_sum = good.clone();
    wrong_sum[good.len() - 5] ^= 1;
    for body in [
        gzip([b' '; 1001], 9),
        good[..good.len() - 1].to_vec(),
        [&good[..], b"x"].concat(),
        gzip("", 1).repeat(65),
        gzip("[".repeat(200), 1),
        wrong_sum,
    ] {
        let mut ends = Ends::known("hmac");
        ends.verifier = ends.verifier.with_max_body(1000);
        let event = ends.event(&signed_over(&body, body.clone()));
        assert_eq!(event.problem().unwrap().code(), Code::MalformedPayload);
        assert!(*event.body() == body && !event.is_anonymous());
    }
    let ends = Ends::changed("hmac", json!({ "signature": { "unpack": true } }));
    let broken = good[..12].to_vec();
    assert_eq!(
        ends.refusal(&signed_over("", broken.clone())),
        Some(Code::MalformedSignature)
    );
    assert_eq!(
        ends.refusal(&request("/", &[], broken)),
        Some(Code::MissingSignature)
    );
}

#[test]
fn gzip_hides_no_batch_handshake_or_signed_time() {
    let xero = Ends::new("xero");
    let events = xero.events(&xero.send(gzip(r#"{"events":[{"a":1},{"a":2}]}"#, 6)));
    assert!(events.iter().all(|event| event.is_unpacked()));
    assert_eq!(events[1].body(), r#"{"a":2}"#);
    let test = xero.receive(&xero.send(gzip(r#"{"events":[]}"#, 6)));
    assert!(matches!(test, Ok(Arrival::Handshake(_))));

    let timed = Ends::changed("hmac", json!({ "signature": { "timestamp": "at" } }));
    let old = gzip(r#"{"at":1000000000}"#, 6);
    assert_eq!(
        timed.refusal(&signed_over(&old, old.clone())),
        Some(Code::StaleTimestamp)
    );
}

#[test]
fn an_unsigned_query_is_never_the_payload() {
    let ends = Ends::new("github");
    let sent = ends.sign(Draft::new("").with_url("/?payload=%7B%22a%22:1%7D"));
    assert!(ends.event(&sent).document().unwrap().is_empty());
}

#[test]
fn gzip_hides_no_signed_time_of_a_form() {
    let timed = Ends::changed("hmac", json!({ "signature": { "timestamp": "form:at" } }));
    let old = gzip("at=1000000000", 6);
    assert_eq!(
        timed.refusal(&signed_over(&old, old.clone())),
        Some(Code::StaleTimestamp)
    );
}
