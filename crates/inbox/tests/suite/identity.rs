//! What makes two requests one event.

use futures_util::future::join_all;
use oncehook_inbox::Outcome::*;
use oncehook_inbox::testing::Draft;
use oncehook_inbox::{Item, Reply, State};
use serde_json::json;

use crate::world::*;

on_every_store!(
    a_new_id_is_stored_whole,
    a_repeat_gets_the_first_answer,
    content_is_compared_by_value,
    other_content_scope_type_or_version_is_a_conflict,
    a_released_conflict_is_a_revision,
    a_delivery_id_names_one_request,
    sources_have_their_own_ids,
    a_new_unsigned_id_on_known_bytes_is_a_quarantined_duplicate,
    known_bytes_under_a_new_type_are_accepted_and_marked,
    a_source_can_quarantine_relabelled_bytes,
    identical_bodies_can_be_different_events,
    a_signature_is_spent_on_one_id,
    a_refused_request_spends_its_signature_too,
    a_token_is_spent_on_one_content,
    a_batch_is_an_event_for_each_item,
    a_batchs_good_items_are_stored_beside_a_refused_one,
    copies_at_once_on_two_nodes_are_one_event,
    repeats_and_conflicts_in_one_commit_each_get_their_own_answer,
    twins_at_once_on_two_nodes_are_one_event,
    overlapping_batches_on_two_nodes_store_each_item_once,
    odd_text_fails_neither_a_batch_nor_a_worker,
    a_forgery_leaves_only_a_note_in_memory,
    a_small_repeat_of_a_large_body_is_a_duplicate,
);

fn answer(reply: &Reply) -> (u16, String, Vec<u8>) {
    (
        reply.status().as_u16(),
        reply.correlation_id().to_owned(),
        reply.body().to_vec(),
    )
}

fn qanivo(id: &str, delivery: &str) -> Draft {
    body(json!({"eventId": id, "eventType": "order.created", "tenantId": "a", "contractVersion": "1"})).with_delivery_id(delivery)
}

async fn a_new_id_is_stored_whole(world: &World) {
    let draft = qanivo("evt_1", "dlv_1")
        .with_header("x-correlation-id", "trace-1")
        .with_header("x-note", b"caf\xe9")
        .with_header("x-long", "x".repeat(15_000))
        .with_header("authorization", "Bearer private")
        .with_header("cookie", "session=private");
    let reply = world.shop("qanivo").deliver(draft.clone()).await;
    assert_eq!(
        (reply.outcome(), answer(&reply)),
        (Accepted, (202, "trace-1".into(), vec![]))
    );

    let stored = serde_json::to_value(&world.events().await[0]).unwrap();
    let expected = json!({
        "source": "shop", "event_id": "evt_1", "revision": 1, "event_type": "order.created", "state": "accepted",
        "scope": "a", "version": "1", "delivery_id": "dlv_1", "correlation_id": "trace-1", "answer_status": 202,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&stored[field], value, "{field}");
    }
    let payload = world
        .inbox
        .payload(&Item::event(SHOP, "evt_1"))
        .await
        .unwrap();
    assert_eq!(payload.body, draft.body());
    assert_eq!(payload.headers["x-note"].as_bytes(), b"caf\xe9");
    assert_eq!(payload.headers["x-long"].len(), 15_000);
    for name in ["authorization", "cookie", "x-qanivo-signature"] {
        assert!(!payload.headers.contains_key(name), "{name}");
    }
}

async fn a_repeat_gets_the_first_answer(world: &World) {
    let first = world.shop("qanivo").deliver(qanivo("evt_1", "dlv_1")).await;
    assert!(!first.headers().contains_key("idempotent-replayed"));
    // Even where the source would now answer otherwise.
    let changed = Endpoint::new(&world.another_node().await, SHOP, "qanivo", |source| {
        source.accept_status(http::StatusCode::OK)
    });
    for number in 1..30 {
        let repeat = changed
            .deliver(qanivo("evt_1", &format!("dlv_{number}")))
            .await;
        assert_eq!(
            (repeat.outcome(), answer(&repeat)),
            (Duplicate, answer(&first))
        );
        assert_eq!(repeat.headers()["idempotent-replayed"], "true");
    }
    assert_eq!(world.ids().await, ["evt_1"]);
    let deliveries = world.history("evt_1").await.deliveries;
    assert!(
        deliveries
            .iter()
            .map(|delivery| delivery.number)
            .eq((1..=20).chain([30]))
    );
    assert_eq!(deliveries[20].delivery_id.as_deref(), Some("dlv_29"));
}

async fn content_is_compared_by_value(world: &World) {
    let shop = world.shop("stripe");
    for (text, outcome) in [
        (
            r#"{"id":"e","n":9007199254740993,"pending_webhooks":2}"#,
            Accepted,
        ),
        (
            r#"{ "pending_webhooks": 0, "n": 9007199254740993, "id": "e" }"#,
            Duplicate,
        ),
        (
            r#"{"id":"e","n":9007199254740992,"pending_webhooks":2}"#,
            Conflict,
        ),
    ] {
        assert_eq!(shop.send(Draft::new(text)).await, outcome, "{text}");
    }
}

async fn other_content_scope_type_or_version_is_a_conflict(world: &World) {
    let shop = world.shop("shopify");
    let original = order("1", "orders/create", "a");
    shop.accept([original.clone()]).await;
    let changes = [
        original.clone().with_body("{}"),
        order("1", "orders/paid", "a"),
        order("1", "orders/create", "b"),
        original.clone().with_header("x-shopify-api-version", "2"),
    ];
    for changed in changes.iter().chain(&changes) {
        let reply = shop.deliver(changed.clone()).await;
        assert_eq!((reply.outcome(), reply.status().as_u16()), (Conflict, 409));
    }
    let kept: Vec<_> = world
        .quarantine()
        .await
        .iter()
        .map(|entry| (entry.code, entry.count))
        .collect();
    assert_eq!(kept, [(Conflict, 2); 4]);
    assert_eq!(
        world
            .inbox
            .payload(&Item::event(SHOP, "1"))
            .await
            .unwrap()
            .body,
        original.body()
    );
}

async fn a_released_conflict_is_a_revision(world: &World) {
    let shop = world.shop("stripe");
    let seen = shop.record("*");
    shop.accept([paid("e", 1)]).await;
    assert_eq!(shop.send(paid("e", 2)).await, Conflict);
    assert_eq!(world.drain().await, 1);

    let released = world.release_oldest().await;
    assert_eq!((released.revision, released.state), (2, State::Accepted));
    assert!(world.quarantine().await.is_empty());
    for (amount, outcome) in [(1, Duplicate), (2, Duplicate), (3, Conflict)] {
        assert_eq!(shop.send(paid("e", amount)).await, outcome);
    }
    assert_eq!(world.drain().await, 1);
    let [first, second] = &seen()[..] else {
        panic!()
    };
    assert_eq!((second.revision(), second.body()), (2, paid("e", 2).body()));
    assert_ne!(first.idempotency_key(), second.idempotency_key());
}

async fn a_delivery_id_names_one_request(world: &World) {
    let shop = world.shop("qanivo");
    for (id, delivery, outcome) in [
        ("evt_1", "dlv_1", Accepted),
        ("evt_2", "dlv_1", Conflict),
        ("evt_1", "dlv_2", Duplicate),
        ("evt_3", "dlv_2", Conflict),
        ("evt_4", "dlv_4", Accepted),
        ("evt_1", "dlv_4", Conflict),
    ] {
        assert_eq!(
            shop.send(qanivo(id, delivery)).await,
            outcome,
            "{id} {delivery}"
        );
    }
    assert_eq!(world.release_oldest().await.event_id, "evt_2");
    assert_eq!(shop.send(qanivo("evt_2", "dlv_1")).await, Duplicate);
}

async fn sources_have_their_own_ids(world: &World) {
    for (name, id) in [("a", "bc"), ("ab", "c"), ("b", "c")] {
        Endpoint::new(&world.inbox, name, "stripe", |source| source)
            .accept([paid(id, 1)])
            .await;
    }
    assert_eq!(world.events().await.len(), 3);
}

async fn a_new_unsigned_id_on_known_bytes_is_a_quarantined_duplicate(world: &World) {
    let shop = world.shop("github");
    let push = |id| {
        Draft::new(r#"{"ref": "main"}"#)
            .with_event_id(id)
            .with_event_type("push")
    };
    let first = shop.deliver(push("1")).await;
    for _ in 0..2 {
        let twin = shop.deliver(push("2")).await;
        assert_eq!((twin.outcome(), answer(&twin)), (Duplicate, answer(&first)));
    }
    assert_eq!(world.ids().await, ["1"]);
    let [entry] = &world.quarantine().await[..] else {
        panic!()
    };
    assert_eq!(
        (
            &*entry.event_id,
            entry.code,
            entry.count,
            entry.twin_of.as_deref()
        ),
        ("2", Duplicate, 2, Some("1"))
    );

    assert_eq!(world.release_oldest().await.twin_of.as_deref(), Some("1"));
    assert_eq!(shop.send(push("2")).await, Duplicate);
    assert_eq!(world.ids().await, ["1", "2"]);
    assert!(world.quarantine().await.is_empty());
}

async fn known_bytes_under_a_new_type_are_accepted_and_marked(world: &World) {
    let shop = world.shop("shopify");
    shop.accept([
        order("1", "orders/create", "a"),
        order("2", "orders/paid", "a"),
    ])
    .await;
    assert_eq!(shop.send(order("3", "orders/paid", "a")).await, Duplicate);
    assert_eq!(
        shop.send(order("4", "orders/cancelled", "another shop"))
            .await,
        Duplicate
    );
    let marks: Vec<_> = world
        .events()
        .await
        .into_iter()
        .map(|event| event.twin_of)
        .collect();
    assert_eq!(marks, [None, Some("1".into())]);
    assert_eq!(world.quarantine().await[0].twin_of.as_deref(), Some("2"));

    for number in 10..40 {
        shop.send(order(
            &number.to_string(),
            &format!("made/up/{number}"),
            "a",
        ))
        .await;
    }
    assert_eq!(
        world.events().await.len(),
        16,
        "one captured request makes only so many events"
    );
}

async fn a_source_can_quarantine_relabelled_bytes(world: &World) {
    let shop = world.shop_with("shopify", |source| source.quarantine_relabelled());
    shop.accept([order("1", "orders/create", "a")]).await;
    assert_eq!(shop.send(order("2", "orders/paid", "a")).await, Duplicate);
    assert_eq!(
        world.release_oldest().await.event_type.as_deref(),
        Some("orders/paid")
    );
}

async fn identical_bodies_can_be_different_events(world: &World) {
    let shop = world.shop("dropbox");
    shop.accept([shop.provider.sample(), shop.provider.sample()])
        .await;
    assert_eq!(world.events().await.len(), 2);
}

async fn a_signature_is_spent_on_one_id(world: &World) {
    let shop = world.shop("bitzorcas");
    let draft = shop.provider.sample().with_event_id("1");
    for _ in 0..2 {
        // The second is the provider's retry: a duplicate, whose signature is spent all the same.
        let mut signed = shop.provider.sign(draft.clone()).unwrap();
        assert!(!shop.send_signed(&signed).await.is_refusal());
        assert_eq!(shop.send_signed(&signed).await, Duplicate);
        for header in ["x-webhook-event", "x-webhook-delivery-id"] {
            signed
                .headers_mut()
                .insert(header, "other".parse().unwrap());
            assert_eq!(shop.send_signed(&signed).await, ReplayedSignature);
        }
        world.clock.advance(MINUTE);
    }
    shop.accept([draft.with_event_id("2")]).await;
    assert_eq!(world.ids().await, ["1", "2"]);
    assert!(world.quarantine().await.is_empty());
}

async fn a_refused_request_spends_its_signature_too(world: &World) {
    let shop = world.shop_with("bitzorcas", |source| {
        source.scopes(["ours"]).danger_trust_unsigned_scope()
    });
    let mut signed = shop
        .provider
        .sign(shop.provider.sample().with_scope("theirs"))
        .unwrap();
    assert_eq!(shop.send_signed(&signed).await, ScopeDenied);
    assert_eq!(shop.send_signed(&signed).await, ScopeDenied);
    signed
        .headers_mut()
        .insert("x-webhook-subscription-id", "ours".parse().unwrap());
    assert_eq!(shop.send_signed(&signed).await, ReplayedSignature);
    world.clock.advance(MINUTE);
    shop.accept([shop.provider.sample().with_scope("ours")])
        .await;
}

async fn a_token_is_spent_on_one_content(world: &World) {
    let shop = world.shop("mailgun");
    let mut signed = shop.provider.sign(shop.provider.sample()).unwrap();
    assert_eq!(shop.send_signed(&signed).await, Accepted);
    assert_eq!(shop.send_signed(&signed).await, Duplicate);
    *signed.body_mut() = String::from_utf8_lossy(signed.body())
        .replace("user@", "other@")
        .into();
    assert_eq!(shop.send_signed(&signed).await, ReplayedSignature);
}

async fn a_batch_is_an_event_for_each_item(world: &World) {
    let shop = world.shop("line");
    assert_eq!(
        shop.send(batch(&[("1", "a"), ("2", "b"), ("1", "a")]))
            .await,
        Accepted
    );
    assert_eq!(shop.send(batch(&[("2", "b"), ("1", "a")])).await, Duplicate);
    assert_eq!(shop.send(batch(&[("2", "b"), ("3", "c")])).await, Accepted);
    let empty = shop.deliver(batch(&[])).await;
    assert_eq!((empty.outcome(), empty.status().as_u16()), (Handshake, 200));
    assert_eq!(world.ids().await, ["1", "2", "3"]);
    let item = world
        .inbox
        .payload(&Item::event(SHOP, "3"))
        .await
        .unwrap()
        .body;
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&item).unwrap()["text"],
        "c"
    );
}

async fn a_batchs_good_items_are_stored_beside_a_refused_one(world: &World) {
    let shop = world.shop("line");
    shop.accept([batch(&[("1", "a")])]).await;
    assert_eq!(
        shop.send(batch(&[
            ("2", "b"),
            ("1", "changed"),
            ("3", "c"),
            ("3", "changed")
        ]))
        .await,
        Conflict
    );
    assert_eq!(world.ids().await, ["1", "2", "3"]);
    let refused: Vec<_> = world
        .quarantine()
        .await
        .into_iter()
        .map(|entry| entry.event_id)
        .collect();
    assert_eq!(refused, ["1", "3"]);
}

/// Sends the drafts at once, to two nodes in turn.
async fn race(world: &World, provider: &str, drafts: impl Iterator<Item = Draft>) -> Vec<Reply> {
    let nodes = [
        world.shop(provider),
        Endpoint::new(&world.another_node().await, SHOP, provider, |source| source),
    ];
    let send =
        |(draft, node): (Draft, Endpoint)| tokio::spawn(async move { node.deliver(draft).await });
    join_all(drafts.zip(nodes.iter().cloned().cycle()).map(send))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

async fn copies_at_once_on_two_nodes_are_one_event(world: &World) {
    let replies = race(
        world,
        "qanivo",
        (0..64).map(|copy| qanivo("evt_1", &format!("dlv_{}", copy % 3))),
    )
    .await;
    assert_eq!(
        replies
            .iter()
            .filter(|reply| reply.outcome() == Accepted)
            .count(),
        1
    );
    assert!(
        replies
            .iter()
            .all(|reply| answer(reply) == answer(&replies[0]))
    );
    assert_eq!(world.ids().await, ["evt_1"]);
}

async fn repeats_and_conflicts_in_one_commit_each_get_their_own_answer(world: &World) {
    let shop = Endpoint::new(&world.another_node().await, SHOP, "stripe", |source| source);
    let firsts = [
        shop.deliver(paid("a", 1)).await,
        shop.deliver(paid("b", 1)).await,
    ];
    let round = |number| {
        [
            paid("a", 1),
            paid("b", 2),
            paid(&format!("new{number}"), 1),
            paid("b", 1),
        ]
    };
    let replies = race(world, "stripe", (0..29).flat_map(round)).await;
    for round in replies.chunks(4) {
        let outcomes = Vec::from_iter(round.iter().map(Reply::outcome));
        assert_eq!(outcomes, [Duplicate, Conflict, Accepted, Duplicate]);
        assert_eq!(
            [&round[0], &round[3]].map(answer),
            firsts.each_ref().map(answer)
        );
    }
    for id in ["a", "b"] {
        let deliveries = world.history(id).await.deliveries;
        assert!(
            deliveries
                .iter()
                .map(|it| it.number)
                .eq((1..=20).chain([30]))
        );
    }
}

async fn twins_at_once_on_two_nodes_are_one_event(world: &World) {
    let replies = race(
        world,
        "shopify",
        (0..32).map(|id| order(&id.to_string(), "orders/create", "a")),
    )
    .await;
    assert!(replies.iter().all(|reply| reply.status() == 200));
    assert_eq!(
        (world.events().await.len(), world.quarantine().await.len()),
        (1, 31)
    );
}

async fn overlapping_batches_on_two_nodes_store_each_item_once(world: &World) {
    let mut random = fastrand::Rng::with_seed(1);
    let ids: Vec<String> = (0..40).map(|id| id.to_string()).collect();
    let mut items: Vec<(&str, &str)> = ids.iter().map(|id| (&id[..], "same")).collect();
    let shuffled = (1..=20).map(|size| {
        random.shuffle(&mut items);
        batch(&items[..2 * size])
    });
    assert!(
        race(world, "line", shuffled)
            .await
            .iter()
            .all(|reply| reply.status() == 200)
    );
    assert_eq!(world.events().await.len(), 40);
}

async fn odd_text_fails_neither_a_batch_nor_a_worker(world: &World) {
    let shop = world.shop_with("stripe", |source| source.retry([]));
    shop.source.on("*", |event| async move {
        Err(oncehook_inbox::Failure::retry(
            format!("\0{}", event.id()).repeat(200),
        ))
    });
    let texts = [
        "a\u{1}",
        "a ",
        "a",
        "\\0",
        "\u{1b}[2J\n",
        "'); DROP TABLE events; --",
        "%_*[?",
        "\u{202e}é😀",
        &"x".repeat(512),
    ];
    let replies = join_all(
        texts.map(|text| shop.send(body(json!({"id": text, "type": text, "account": text})))),
    )
    .await;
    assert_eq!(replies, [Accepted; 9]);
    assert_eq!(shop.send(paid("a\0", 1)).await, MalformedPayload);
    assert_eq!(world.drain().await, 9);
    for text in texts {
        let history = world.history(text).await;
        let event = &history.event;
        assert_eq!(
            [
                Some(&*event.event_id),
                event.event_type.as_deref(),
                event.scope.as_deref()
            ],
            [Some(text); 3]
        );
        assert_eq!(event.state, State::TerminalFailure);
        assert!(
            !history.attempts[0]
                .reason
                .as_ref()
                .unwrap()
                .contains(char::is_control)
        );
    }
}

async fn a_forgery_leaves_only_a_note_in_memory(world: &World) {
    let shop = world.shop("stripe");
    let mut signed = shop.provider.sign(paid("e", 1)).unwrap();
    let early = paid("e", 1).at(world.clock.now() + 6 * MINUTE);
    assert_eq!(shop.send(early).await, FutureTimestamp);
    for (value, outcome) in [("", MissingSignature), ("v1=0", MalformedSignature)] {
        let mut spoilt = signed.clone();
        spoilt
            .headers_mut()
            .insert("stripe-signature", value.parse().unwrap());
        assert_eq!(shop.send_signed(&spoilt).await, outcome);
    }
    world.clock.advance(6 * MINUTE);
    assert_eq!(shop.send_signed(&signed).await, StaleTimestamp);
    *signed.body_mut() = paid("e", 2).body().clone();
    for _ in 0..300 {
        assert_eq!(shop.send_signed(&signed).await, BadSignature);
    }
    assert!(
        world.another_node().await.stats().await.unwrap().is_empty(),
        "not even the source was stored"
    );
    let noted = world.inbox.recent_rejections();
    assert_eq!(
        (noted.len(), noted[0].code, &*noted[0].source),
        (256, BadSignature, SHOP)
    );
}

async fn a_small_repeat_of_a_large_body_is_a_duplicate(world: &World) {
    let (shop, text) = (world.shop("stripe"), r#"{"id":"e"}"#);
    shop.accept([Draft::new(text.to_owned() + &" ".repeat(200_000))])
        .await;
    assert_eq!(shop.send(Draft::new(text)).await, Duplicate);
}
