//! Headers as the bindings hand them over get the verdict that their map would.

use fastrand::Rng;
use oncehook_verify::{Code, RawHeaders, Rejection, Request, Verified};

use crate::support::{Ends, Sent};

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

fn pairs_of(sent: &Sent) -> Pairs {
    let headers = sent.headers().iter();
    Vec::from_iter(headers.map(|(name, value)| (name.as_str().into(), value.as_bytes().into())))
}

/// The refusal, if any, on which both kinds of headers agree.
fn refusal(ends: &Ends, sent: &Sent, pairs: &Pairs) -> Option<Code> {
    let mut raw = RawHeaders::with_capacity(0, 0);
    for (name, value) in pairs {
        raw.push(name, value);
    }
    let (map, url) = (raw.to_map(), sent.uri().to_string());
    let verify = |request: Request<'_>| {
        let request = request.with_method(sent.method().as_str()).with_url(&url);
        ends.verifier.verify(request)
    };
    let facts = |proof: Verified, found| format!("{proof:?} {:?} {found:?}", proof.document());
    let of_map: Result<_, Rejection> = verify(Request::new(&map, sent.body().clone()))
        .map(|proof| facts(proof.clone(), proof.identify(&map)));
    let of_raw = verify(Request::of_raw(&raw, sent.body().clone()))
        .map(|proof| facts(proof.clone(), proof.identify_raw(&raw)));
    assert_eq!(of_raw, of_map, "{:?}: {map:?}", ends.profile);
    of_raw.err().map(|rejection| rejection.code())
}

#[test]
fn every_profile_reads_both_kinds_alike() {
    let mut rng = Rng::with_seed(1);
    for ends in Ends::all() {
        let sent = ends.sample();
        let original = pairs_of(&sent);
        assert_eq!(refusal(&ends, &sent, &original), None, "{:?}", ends.profile);
        for (place, (name, value)) in original.iter().enumerate() {
            let mut with = |name: &[u8], value: &[u8], is_repeat: bool| {
                let mut pairs = original.clone();
                if !is_repeat {
                    pairs.remove(place);
                }
                pairs.insert(rng.usize(..=pairs.len()), (name.into(), value.into()));
                refusal(&ends, &sent, &pairs)
            };
            let spaced = [b" ", &value[..], b"\t"].concat();
            assert_eq!(with(&name.to_ascii_uppercase(), &spaced, false), None);
            assert_eq!(with(name, b"a\0b", true), None);
            with(name, value, true);
            with(&name.to_ascii_uppercase(), b"other", true);
            with(name, b"", false);
            with(&[&name[..], b" "].concat(), value, false);
        }
    }
}

#[test]
fn a_repeat_counts_exactly_if_http_could_have_carried_it() {
    let ends = Ends::new("standard-webhooks");
    let sent = ends.sample();
    for byte in 0..=u8::MAX {
        let (mut pairs, value) = (pairs_of(&sent), vec![b'a', byte, b'b']);
        let is_carried = http::HeaderValue::from_bytes(&value).is_ok();
        pairs.push(("Webhook-Id".into(), value));
        let expected = is_carried.then_some(Code::MalformedSignature);
        assert_eq!(refusal(&ends, &sent, &pairs), expected, "{byte}");
    }
}

#[test]
fn a_repeat_is_found_behind_any_number_of_others() {
    let ends = Ends::new("standard-webhooks");
    let sent = ends.sample();
    for others in [0, 20, 100] {
        let mut pairs = pairs_of(&sent);
        pairs.extend((0..others).map(|n| (format!("x-{n}").into(), "1".into())));
        assert_eq!(refusal(&ends, &sent, &pairs), None);
        pairs.push(("webhook-id".into(), "other".into()));
        assert_eq!(
            refusal(&ends, &sent, &pairs),
            Some(Code::MalformedSignature)
        );
    }
}

#[test]
fn raw_headers_made_from_a_map_name_the_same_event() {
    let ends = Ends::new("github");
    let sent = ends.sample();
    let raw = RawHeaders::from(sent.headers());
    let identified = ends.verify(&sent).unwrap().identify_raw(&raw);
    assert_eq!(identified.events[0].id(), ends.event(&sent).id());
}
