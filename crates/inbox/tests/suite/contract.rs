//! Authentic events that a source refuses, and the quarantine that keeps them.

use http::HeaderMap;
use oncehook_inbox::Outcome::*;
use oncehook_inbox::testing::Draft;
use oncehook_inbox::{ErrorKind, Item, Profile, Request};
use serde_json::json;

use crate::world::*;

on_every_store!(
    each_refusal_is_quarantined_and_can_be_released,
    a_body_that_is_not_text_is_stored_as_sent,
    a_release_does_not_repeat_an_event_that_was_admitted_meanwhile,
    quarantine_drops_the_oldest_refusal,
    quarantine_is_bounded_in_bytes,
    quarantine_never_drops_what_may_be_a_real_event,
    an_unsigned_scope_passes_only_on_an_event_that_is_vouched_for,
    a_bad_signature_is_refused_in_the_form_that_its_provider_needs,
    an_admitted_event_may_be_as_large_as_a_pushed_one,
    each_spelling_of_a_malformed_payload_is_kept,
);

async fn each_refusal_is_quarantined_and_can_be_released(world: &World) {
    let schema = json!({"required": ["amount"], "properties": {"amount": {"type": "integer"}}});
    let shop = world.shop_with("stripe", |source| {
        source
            .scopes(["ours", ""])
            .versions(["1"])
            .schema("invoice.*", schema)
    });
    let invoice = |id, account, version, amount| {
        body(
            json!({"id": id, "type": "invoice.paid", "account": account, "api_version": version, "amount": amount}),
        )
    };
    shop.accept([
        invoice("ok", "ours", "1", json!(1)),
        body(json!({"id": "no schema", "type": "x", "api_version": "1"})),
    ])
    .await;
    let refused = [
        (invoice("a", "theirs", "1", json!(1)), ScopeDenied, 403),
        (invoice("b", "ours", "2", json!(1)), UnsupportedVersion, 422),
        (event("c", "no.version"), UnsupportedVersion, 422),
        (
            invoice("d", "ours", "1", json!("private")),
            SchemaViolation,
            422,
        ),
        (Draft::new(&b"caf\xe9"[..]), MalformedPayload, 422),
        (Draft::new("{}"), MissingEventId, 422),
    ];
    for (draft, outcome, status) in refused {
        let reply = shop.deliver(draft.clone()).await;
        assert_eq!(
            (reply.outcome(), reply.status().as_u16()),
            (outcome, status)
        );
        assert!(!String::from_utf8_lossy(reply.body()).contains("private"));
        let [entry] = &world.quarantine().await[..] else {
            panic!()
        };
        assert_eq!(entry.code, outcome);
        assert_eq!(
            world
                .inbox
                .payload(&Item::quarantined(entry.number))
                .await
                .unwrap()
                .body,
            draft.body()
        );

        assert_eq!(world.release_oldest().await.revision, 1);
        assert_eq!(shop.send(draft).await, Duplicate, "{outcome}");
        let again = world.inbox.release(entry.number, &operator()).await;
        assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(world.events().await.len(), 8);

    let no_amount = body(json!({"id": "e", "type": "invoice.paid", "api_version": "1"}));
    let said = shop.deliver(no_amount).await.into_response().into_body();
    let problem: serde_json::Value = serde_json::from_slice(&said).unwrap();
    assert_eq!(problem["detail"], r#""amount" is required by /required"#);
}

async fn a_body_that_is_not_text_is_stored_as_sent(world: &World) {
    let shop = world.shop("standard-webhooks");
    for (id, bytes) in [&b"caf\xe9"[..], b"", b"null", b"[1]", b"a=1&b=2"]
        .into_iter()
        .enumerate()
    {
        let draft = Draft::new(bytes).with_event_id(id.to_string());
        shop.accept([draft.clone()]).await;
        assert_eq!(shop.send(draft).await, Duplicate);
        assert_eq!(
            world
                .inbox
                .payload(&Item::event(SHOP, id.to_string()))
                .await
                .unwrap()
                .body,
            bytes
        );
    }
}

async fn a_release_does_not_repeat_an_event_that_was_admitted_meanwhile(world: &World) {
    let strict = world.shop_with("stripe", |source| source.versions(["1"]));
    assert_eq!(strict.send(paid("e", 1)).await, UnsupportedVersion);
    Endpoint::new(&world.another_node().await, SHOP, "stripe", |source| source)
        .accept([paid("e", 1)])
        .await;
    assert_eq!(world.release_oldest().await.revision, 1);
    assert_eq!(world.ids().await, ["e"]);
    assert!(world.quarantine().await.is_empty());
}

async fn kept(world: &World) -> Vec<String> {
    world
        .quarantine()
        .await
        .into_iter()
        .map(|entry| entry.event_id)
        .collect()
}

async fn quarantine_drops_the_oldest_refusal(world: &World) {
    let strict =
        |source: oncehook_inbox::SourceBuilder| source.versions(["1"]).quarantine_limit(2, 1 << 20);
    Endpoint::new(&world.inbox, "other", "stripe", strict)
        .send(paid("other source", 1))
        .await;
    let shop = world.shop_with("stripe", strict);
    for id in ["a", "b", "c", "d"] {
        assert_eq!(shop.send(paid(id, 1)).await, UnsupportedVersion);
    }
    assert_eq!(kept(world).await, ["other source", "c", "d"]);
    assert_eq!(world.inbox.stats().await.unwrap()[1].quarantined, 2);
}

async fn quarantine_is_bounded_in_bytes(world: &World) {
    let shop = world.shop_with("stripe", |source| {
        source.versions(["1"]).quarantine_limit(100, 2_500)
    });
    for (id, size) in [
        ("a", 1_000),
        ("b", 1_000),
        ("c", 1_000),
        ("too large", 3_000),
    ] {
        assert_eq!(
            shop.send(body(json!({"id": id, "pad": "x".repeat(size)})))
                .await,
            UnsupportedVersion
        );
    }
    assert_eq!(kept(world).await, ["b", "c"]);
}

async fn quarantine_never_drops_what_may_be_a_real_event(world: &World) {
    let shop = world.shop_with("shopify", |source| {
        source.quarantine_limit(2, 1 << 20).quarantine_relabelled()
    });
    let original = order("1", "orders/create", "a");
    let relabelled = |id| order(id, "orders/paid", "a");
    let conflict = || original.clone().with_body("{}");
    for (draft, outcome) in [
        (original.clone(), Accepted),
        (conflict(), Conflict),
        (relabelled("2"), Duplicate),
        (relabelled("3"), Duplicate),
        (relabelled("4"), Overloaded),
        (relabelled("3"), Duplicate),
        (conflict(), Conflict),
    ] {
        assert_eq!(shop.send(draft).await, outcome);
    }
    assert_eq!(kept(world).await, ["2", "3"]);
    world.release_oldest().await;
    assert_eq!(shop.send(relabelled("4")).await, Duplicate);
}

async fn an_unsigned_scope_passes_only_on_an_event_that_is_vouched_for(world: &World) {
    let shop = world.shop_with("stripe", |source| source.scopes(["ours"]));
    let admit = |account: &str| {
        let event = json!({"account": account}).to_string();
        shop.source.admit(event, "e", "invoice.paid")
    };
    assert_eq!(
        admit("theirs").await.unwrap_err().kind(),
        ErrorKind::Refused
    );
    assert_eq!(admit("ours").await.unwrap(), Accepted);
    assert_eq!(admit("ours").await.unwrap(), Duplicate);
}

async fn a_bad_signature_is_refused_in_the_form_that_its_provider_needs(world: &World) {
    let changes = json!({"delivery": {"refusal_status": 400}});
    let profile = Profile::builtin("stripe").unwrap().with_overrides(&changes);
    let shop = Endpoint::new(&world.inbox, SHOP, profile.unwrap(), |source| source);
    let now = world.clock.now();
    let signed_at = |time| shop.provider.sign(paid("e", 1).at(time)).unwrap();
    let with_signature = |value: &str| {
        let mut signed = signed_at(now);
        let headers = signed.headers_mut();
        headers.insert("stripe-signature", value.parse().unwrap());
        signed
    };
    for (signed, outcome) in [
        (with_signature(""), MissingSignature),
        (with_signature("v1=0"), MalformedSignature),
        (signed_at(now).map(|_| "{}".into()), BadSignature),
        (signed_at(now - DAY), StaleTimestamp),
        (signed_at(now + DAY), FutureTimestamp),
    ] {
        let request = Request::new(signed.headers(), signed.body().clone());
        let reply = shop.source.receive(request).await;
        assert_eq!((reply.outcome(), reply.status().as_u16()), (outcome, 400));
    }

    let xero = Endpoint::new(&world.inbox, "xero", "xero", |source| source).source;
    let reply = xero.receive(Request::new(&HeaderMap::new(), "{}")).await;
    assert_eq!((reply.status().as_u16(), reply.body().len()), (401, 0));
}

async fn an_admitted_event_may_be_as_large_as_a_pushed_one(world: &World) {
    let shop = world.shop_with("stripe", |source| source.max_body(2_000));
    let admit = |size| shop.source.admit(format!("{:size$}", "{}"), "e", "a");
    assert_eq!(admit(2_001).await.unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(admit(2_000).await.unwrap(), Accepted);
}

async fn each_spelling_of_a_malformed_payload_is_kept(world: &World) {
    let shop = world.shop("stripe");
    for end in ["", " ", ""] {
        let draft = Draft::new(r#"{"id":"e","type":"a\u0000"}"#.to_owned() + end);
        assert_eq!(shop.send(draft).await, MalformedPayload);
    }
    let counts: Vec<_> = world.quarantine().await.iter().map(|it| it.count).collect();
    assert_eq!(counts, [2, 1]);
}
