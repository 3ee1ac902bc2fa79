//! A request that still verifies after it was written another way is no new event.

use bytes::Bytes;
use oncehook_inbox::Outcome::{self, *};
use oncehook_inbox::testing::{Draft, Provider};
use oncehook_inbox::{Profile, Request, Verifier};
use serde_json::json;

use crate::world::*;

on_every_store!(
    a_respelled_query_is_the_same_content,
    a_form_cut_at_other_places_is_no_relabelled_event,
    a_sources_own_key_does_not_let_a_respelled_form_in,
    a_large_item_is_read_once_however_often_its_id_recurs,
    a_form_that_can_recur_is_a_twin_unless_it_is_cut_anew,
    a_small_twin_of_a_large_form_is_not_taken_for_one_cut_anew,
);

const FORM: &str = "AccountSid=AC1&MessageSid=SM1&MessageStatus=sent&To=1";

fn endpoint(world: &World, profile: Profile) -> Endpoint {
    let name = profile.name().to_owned();
    let verifier = Verifier::new(profile, [SECRET]).unwrap();
    let source = world.inbox.source(&name, verifier).build().unwrap();
    Endpoint {
        provider: Provider::new(&source, SECRET).unwrap(),
        source,
    }
}

/// Sends the headers of `signed` with this URL and body.
async fn resend(to: &Endpoint, signed: &http::Request<Bytes>, url: &str, body: &str) -> Outcome {
    let request = Request::new(signed.headers(), body.to_owned()).with_url(url);
    to.source.receive(request).await.outcome()
}

async fn a_respelled_query_is_the_same_content(world: &World) {
    let hubspot = world.shop("hubspot");
    let (url, body) = ("https://example.com/in?app=a:b", r#"[{"eventId":1}]"#);
    let signed = hubspot
        .provider
        .sign(Draft::new(body).with_url(url))
        .unwrap();
    assert_eq!(resend(&hubspot, &signed, url, body).await, Accepted);
    for escape in ["%3A", "%3a"] {
        let respelled = url.replace("a:b", &format!("a{escape}b"));
        assert_eq!(resend(&hubspot, &signed, &respelled, body).await, Duplicate);
    }
    let others = ["x=1&y=2", "x=1%26y=2", "x%3D1&y=2"];
    hubspot
        .accept(others.map(|query| Draft::new(body).with_url(format!("{url}&{query}"))))
        .await;
}

async fn a_form_cut_at_other_places_is_no_relabelled_event(world: &World) {
    let (twilio, url) = (world.shop("twilio"), "https://example.com/in");
    let mut signed = twilio
        .provider
        .sign(Draft::new(FORM).with_url(url))
        .unwrap();
    signed.headers_mut().remove("i-twilio-idempotency-token");
    assert_eq!(resend(&twilio, &signed, url, FORM).await, Accepted);
    for (old, new) in [
        ("sent&To=1", "sentTo1"),
        ("&MessageStatus=", "MessageStatus"),
    ] {
        let cut = FORM.replace(old, new);
        assert_eq!(
            resend(&twilio, &signed, url, &cut).await,
            Duplicate,
            "{cut}"
        );
    }
    assert_eq!(world.events().await.len(), 1);
}

async fn a_sources_own_key_does_not_let_a_respelled_form_in(world: &World) {
    let url = "https://example.com/in";
    for (provider, key, sent, respelled) in [
        (
            "twilio",
            "form:MessageSid",
            FORM,
            FORM.replace("1&MessageStatus=", "1MessageStatus"),
        ),
        (
            "gitea",
            "@content",
            "payload=%7B%7D",
            "payload=%7b%7d".to_owned(),
        ),
    ] {
        let profile = Profile::builtin(provider).unwrap();
        let source = endpoint(world, profile.with_key(&[key.to_owned()]).unwrap());
        let signed = source
            .provider
            .sign(Draft::new(sent).with_url(url))
            .unwrap();
        assert_eq!(resend(&source, &signed, url, sent).await, Accepted);
        assert_eq!(
            resend(&source, &signed, url, &respelled).await,
            Duplicate,
            "{provider}"
        );
    }
}

/// Reading the large item for each small one would be 20 GB of work, first in the batch and then from the store.
async fn a_large_item_is_read_once_however_often_its_id_recurs(world: &World) {
    let large = json!({"webhookEventId": "1", "deliveryContext": "x".repeat(2 << 20)});
    let mut events = vec![json!({"webhookEventId": "1"}); 10_000];
    events[0] = large;
    let (line, draft) = (world.shop("line"), body(json!({"events": events})));
    assert_eq!(line.send(draft.clone()).await, Accepted);
    assert_eq!(line.send(draft).await, Duplicate);
}

async fn a_form_that_can_recur_is_a_twin_unless_it_is_cut_anew(world: &World) {
    let (twilio, url) = (world.shop("twilio"), "https://example.com/in");
    let draft = Draft::new("A=1&B=2").with_url(url);
    let mut signed = twilio.provider.sign(draft).unwrap();
    for (id, form, outcome) in [
        ("1", "A=1&B=2", Accepted),
        ("2", "A=1&B=2", Accepted),
        ("3", "A=1B2", Duplicate),
    ] {
        let headers = signed.headers_mut();
        headers.insert("i-twilio-idempotency-token", id.parse().unwrap());
        assert_eq!(resend(&twilio, &signed, url, form).await, outcome, "{id}");
    }
}

async fn a_small_twin_of_a_large_form_is_not_taken_for_one_cut_anew(world: &World) {
    let profile = Profile::builtin("twilio").unwrap();
    let profile = profile.with_overrides(&json!({"event": {"volatile": ["form:Attempt"]}}));
    let (twilio, url) = (endpoint(world, profile.unwrap()), "https://example.com/in");
    let [large, small] = ["%41", "A"].map(|letter| format!("Text={}", letter.repeat(50_000)));
    let draft = Draft::new(small.clone()).with_url(url);
    let mut signed = twilio.provider.sign(draft).unwrap();
    for (id, form) in [("1", large), ("2", small)] {
        let headers = signed.headers_mut();
        headers.insert("i-twilio-idempotency-token", id.parse().unwrap());
        assert_eq!(resend(&twilio, &signed, url, &form).await, Accepted, "{id}");
    }
}
