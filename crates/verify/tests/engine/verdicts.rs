//! The window, odd headers, bodies that are not text, and limits.

use std::time::Duration;

use oncehook_verify::{Clock, Code, Verifier};

use crate::support::{
    Ends, NOW, SECRET, as_request, at, header, hmac, request, tampered, with_header,
};

#[test]
fn the_window_reaches_five_minutes_each_way() {
    let ends = Ends::new("standard-webhooks");
    let verdict = |time| {
        let verdict = ends.verify(&ends.sign(ends.profile.sample().at(at(time))));
        verdict
            .map(|verified| verified.signed_at())
            .map_err(|rejection| (rejection.code(), rejection.skew_seconds()))
    };
    for time in [NOW - 300, NOW - 299, NOW + 300] {
        assert_eq!(verdict(time), Ok(Some(at(time))));
    }
    assert_eq!(verdict(NOW - 301), Err((Code::StaleTimestamp, Some(301))));
    assert_eq!(verdict(NOW + 301), Err((Code::FutureTimestamp, Some(-301))));
}

#[test]
fn milliseconds_for_seconds_and_the_largest_times_are_in_the_future() {
    for time in [NOW * 1000, 9_999_999_999_999_999_999] {
        let signature = format!(
            "t={time},v1={}",
            hex::encode(hmac(SECRET, format!("{time}.{{}}")))
        );
        let sent = request("/", &[("stripe-signature", &signature)], "{}");
        assert_eq!(
            Ends::known("stripe").refusal(&sent),
            Some(Code::FutureTimestamp)
        );
    }
}

#[test]
fn only_an_authentic_request_is_called_stale() {
    for ends in Ends::all().filter(|ends| ends.profile.coverage().time()) {
        let old = ends.sign(
            ends.profile
                .sample()
                .at(at(NOW - ends.profile.tolerance().as_secs() - 1)),
        );
        assert_eq!(
            ends.refusal(&old),
            Some(Code::StaleTimestamp),
            "{:?}",
            ends.profile
        );
        assert_eq!(
            Ends::new(&ends.profile).refusal(&old),
            Some(Code::BadSignature),
            "{:?}",
            ends.profile
        );
    }
}

#[test]
fn a_window_that_reaches_back_does_not_reach_ahead_and_yields_to_a_tolerance() {
    let ends = Ends::known("zoom");
    let signed_at = |time| ends.sign(ends.profile.sample().at(at(time)));
    assert_eq!(ends.refusal(&signed_at(NOW - 85 * 60)), None);
    assert_eq!(
        ends.refusal(&signed_at(NOW + 301)),
        Some(Code::FutureTimestamp)
    );

    let strict = Verifier::builder("zoom", [SECRET])
        .tolerance(Duration::from_secs(60))
        .build()
        .unwrap();
    let verdict = as_request(&signed_at(NOW - 61), |request| {
        strict.verify(request.at(at(NOW)))
    });
    assert_eq!(verdict.unwrap_err().code(), Code::StaleTimestamp);
}

#[test]
fn a_spent_signature_is_remembered_until_it_is_stale() {
    let ends = Ends::new("bitzorcas");
    let sent = ends.sample();
    let (_, end) = ends.verify(&sent).unwrap().single_use().unwrap();
    ends.verifier.clock().set(end - Duration::from_millis(1));
    assert_eq!(ends.refusal(&sent), None);
    ends.verifier.clock().set(end);
    assert_eq!(ends.refusal(&sent), Some(Code::StaleTimestamp));
}

#[test]
fn odd_signature_headers_verify_if_one_entry_is_good() {
    for (profile, name, wrong) in [
        (
            "standard-webhooks",
            "webhook-signature",
            format!("v1,{}=", "A".repeat(43)),
        ),
        (
            "stripe",
            "stripe-signature",
            format!("t={NOW},v1={}", "0".repeat(64)),
        ),
        (
            "paddle",
            "paddle-signature",
            format!("ts={NOW};h1={}", "0".repeat(64)),
        ),
        (
            "github",
            "x-hub-signature-256",
            format!("sha256={}", "0".repeat(64)),
        ),
    ] {
        let ends = Ends::new(profile);
        let sent = ends.sample();
        let good = header(&sent, name);
        let refusal = |values: &[&str]| ends.refusal(&with_header(&sent, name, values));
        for odd in [
            &*wrong,
            "v1",
            "v1,",
            "v1=",
            "v9,abc",
            "secret=x,payload=y",
            "v1,!!!",
            "",
            good,
        ] {
            assert_eq!(refusal(&[odd, good]), None, "{profile}: {odd} repeated");
            for joint in [" ", ",", ", "] {
                assert_eq!(
                    refusal(&[&[odd, good].join(joint)]),
                    None,
                    "{profile}: {odd}{joint}"
                );
                assert_eq!(
                    refusal(&[&[good, odd].join(joint)]),
                    None,
                    "{profile}: {joint}{odd}"
                );
            }
        }
        assert_eq!(refusal(&[&wrong]), Some(Code::BadSignature));
        assert_eq!(
            refusal(&[&format!("{good} é")]),
            Some(Code::MalformedSignature)
        );
        assert_eq!(
            refusal(&[&good[..good.len() - 4]]),
            Some(Code::MalformedSignature)
        );
        assert_eq!(refusal(&[""]), Some(Code::MissingSignature));
    }
}

#[test]
fn sixteen_signatures_are_tried_and_seventeen_refused() {
    let ends = Ends::new("stripe");
    let sent = ends.sample();
    let offering = |count: usize| {
        let others = format!("v1={},", "0".repeat(64)).repeat(count - 1);
        with_header(
            &sent,
            "stripe-signature",
            &[&others, header(&sent, "stripe-signature")],
        )
    };
    assert_eq!(ends.refusal(&offering(16)), None);
    assert_eq!(ends.refusal(&offering(17)), Some(Code::MalformedSignature));
}

#[test]
fn a_well_signed_body_is_never_called_forged() {
    let bodies: [&[u8]; 6] = [
        b"caf\xe9",
        b"",
        b"null",
        b"[1]",
        b"a=1&b=%C3%A9",
        b"{\"id\":",
    ];
    for ends in Ends::all().filter(|ends| ends.profile.coverage().body() && !ends.has_envelope()) {
        // A bare word could be a challenge, and the answer to that would be its signature.
        let signs_challenges = ends.profile.to_toml().contains("challenge_form");
        for body in bodies {
            if signs_challenges && body == b"null" {
                continue;
            }
            let sent = ends.send(body);
            assert_eq!(
                ends.verify(&sent).unwrap().body(),
                body,
                "{:?}",
                ends.profile
            );
        }
    }
    let (by_header, by_body) = (Ends::new("standard-webhooks"), Ends::new("stripe"));
    let problems = bodies.map(|body| {
        by_body
            .event(&by_body.send(body))
            .problem()
            .unwrap()
            .code()
            .as_str()
    });
    let (malformed, missing) = ("malformed_payload", "missing_event_id");
    assert_eq!(
        problems,
        [malformed, malformed, missing, missing, malformed, malformed]
    );
    assert!(
        bodies
            .iter()
            .all(|body| by_header.event(&by_header.send(*body)).problem().is_none())
    );
}

#[test]
fn a_rebuilt_body_is_a_bad_signature() {
    let ends = Ends::new("stripe");
    assert_eq!(
        ends.refusal(&tampered(&ends.send(r#"{"a": 1}"#), " ", "")),
        Some(Code::BadSignature)
    );
}

#[test]
fn other_headers_do_not_change_the_verdict_however_many_or_repeated() {
    let ends = Ends::new("standard-webhooks");
    let crowded = (0..40).fold(ends.profile.sample(), |draft, n| {
        draft.with_header(format!("x-hop-{n}"), "a")
    });
    assert_eq!(ends.refusal(&ends.sign(crowded)), None);
    assert_eq!(
        ends.refusal(&with_header(&ends.sample(), "via", &["a", "b"])),
        None
    );
}

#[test]
fn a_tolerance_runs_from_a_second_to_a_century() {
    let century = 100 * 365 * 86_400;
    for (seconds, is_taken) in [(1, true), (century, true), (century + 1, false)] {
        let span = Duration::from_secs(seconds);
        let built = Verifier::builder("stripe", [SECRET])
            .tolerance(span)
            .build();
        let kept = built.ok().map(|verifier| verifier.tolerance());
        assert_eq!(kept, is_taken.then_some(span));
    }
}

#[test]
fn a_verifier_keeps_its_settings_on_another_clock() {
    let verifier = Verifier::builder("stripe", [SECRET]).endpoint_id("ep_1");
    let verifier = verifier.build().unwrap().with_clock(Clock::manual(at(7)));
    assert_eq!(
        (verifier.clock().now(), verifier.endpoint_id()),
        (at(7), Some("ep_1"))
    );
    assert_eq!(
        format!("{verifier:?}"),
        r#"Verifier { profile: "stripe", tolerance: 300s, .. }"#
    );
}

#[test]
fn the_signature_that_got_furthest_says_why_it_failed() {
    let refusal = |verifier: &Verifier, header| {
        let sent = request("/", &[header], "{}");
        as_request(&sent, |request| {
            verifier.verify(request).unwrap_err().code()
        })
    };
    let unreadable = ("webhook-signature", "v1,!");
    let gitlab = Verifier::new("gitlab", [&*format!("whsec_{SECRET}"), SECRET]).unwrap();
    assert_eq!(refusal(&gitlab, unreadable), Code::MalformedSignature);
    assert_eq!(
        refusal(&gitlab, ("x-gitlab-token", "a")),
        Code::BadSignature
    );
    // Its second place for a signature.
    let svix = Verifier::new("svix", [SECRET]).unwrap();
    assert_eq!(refusal(&svix, unreadable), Code::MalformedSignature);
}

#[test]
fn two_wrong_bytes_do_not_make_a_right_signature() {
    let mut signature = hmac(SECRET, "{}");
    signature[0] ^= 1;
    signature[1] ^= 1;
    let sent = request("/", &[("x-signature", &hex::encode(signature))], "{}");
    assert_eq!(Ends::known("hmac").refusal(&sent), Some(Code::BadSignature));
}

#[test]
fn a_signature_in_hex_is_whole_pairs_of_digits() {
    let (ends, good) = (Ends::known("hmac"), hex::encode(hmac(SECRET, "{}")));
    let spoilt = (0..good.len()).map(|at| format!("{}g{}", &good[..at], &good[at + 1..]));
    for signature in spoilt.chain([format!("{good}0")]) {
        let sent = request("/", &[("x-signature", &signature)], "{}");
        assert_eq!(
            ends.refusal(&sent),
            Some(Code::MalformedSignature),
            "{signature}"
        );
    }
}

#[test]
fn each_spelling_that_a_format_allows_is_the_same_time() {
    for (format, time, signed_at) in [
        ("seconds-or-milliseconds", NOW.to_string(), Ok(at(NOW))),
        ("seconds-or-milliseconds", format!("{NOW}000"), Ok(at(NOW))),
        ("iso8601", "2026-01-01T00:00:00".to_owned(), Ok(at(NOW))),
        ("iso8601", "2026-01-01T00:00:00Z".to_owned(), Ok(at(NOW))),
        ("seconds", "9".repeat(20), Err(Code::MalformedSignature)),
    ] {
        let signature = serde_json::json!({
            "signed": "{timestamp}.{body}", "timestamp": "header:X-Time", "timestamp_format": format,
        });
        let ends = Ends::changed("hmac", serde_json::json!({ "signature": signature }));
        let mac = hex::encode(hmac(SECRET, format!("{time}.{{}}")));
        let verdict = ends.verify(&request(
            "/",
            &[("x-signature", &mac), ("x-time", &time)],
            "{}",
        ));
        let verdict = verdict.map(|verified| verified.signed_at().unwrap());
        assert_eq!(verdict.map_err(|why| why.code()), signed_at, "{time}");
    }
}
