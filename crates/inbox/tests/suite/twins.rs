//! Equal bytes: one event or two, by what the profile knows of their type.

use futures_util::future::join_all;
use oncehook_inbox::Outcome::*;
use oncehook_inbox::testing::Draft;
use oncehook_inbox::{Item, Profile, SourceBuilder, State};
use serde_json::json;

use crate::world::*;

on_every_store!(
    another_name_from_an_unsigned_header_makes_no_one_off_event_dated,
    a_repeat_by_bytes_with_another_query_leaves_a_copy,
    one_off_bytes_are_one_event_in_every_scope,
    a_flood_of_replays_neither_fills_quarantine_nor_pushes_a_refusal_out,
    dated_bytes_are_twins_only_while_the_provider_retries,
    other_bytes_are_an_event_each_time,
    twins_at_once_are_all_accepted,
    relabelled_one_off_bytes_stay_one_off,
    a_replay_under_a_one_off_type_does_not_turn_real_twins_away,
    with_no_id_only_a_one_off_type_is_a_duplicate,
    with_no_id_a_new_unsigned_type_is_a_twin_and_no_conflict,
    content_keys_and_a_key_overrule_the_profile,
    with_no_id_a_failed_inline_run_is_resumed,
    each_request_under_a_token_keeps_its_query,
    a_repeat_that_differs_in_unsigned_fields_is_kept_and_can_be_released,
    a_label_that_the_profile_learns_to_read_is_no_conflict,
    a_repeat_by_id_leaves_a_copy_only_for_another_query,
    a_signed_id_under_another_unsigned_scope_is_a_conflict,
    with_no_id_one_off_bytes_in_another_scope_leave_a_copy,
    with_no_id_a_spent_signature_gets_its_first_answer,
    with_no_id_equal_items_of_a_batch_are_one_event_only_if_one_off,
    respelled_bytes_are_judged_against_the_first_event_with_their_content,
    twins_of_one_type_leave_room_for_another_type,
);

fn profile(event: &str) -> Profile {
    let text = format!(
        r#"
        [signature]
        from = "header:x-signature"
        [delivery]
        own_retries = "1h"
        [event]
        scope = "header:x-shop"
        one_off = ["created"]
        dated = ["updated"]
        {event}"#
    );
    Profile::from_toml(&text).unwrap()
}

fn with_ids(world: &World, settings: impl FnOnce(SourceBuilder) -> SourceBuilder) -> Endpoint {
    let profile = profile("id = 'header:x-id'\ntype = 'header:x-type'");
    Endpoint::new(&world.inbox, SHOP, profile, settings)
}

fn typed(event_type: &str) -> Draft {
    body(json!({"type": event_type}))
}

async fn twins(world: &World) -> Vec<Option<String>> {
    let events = world.events().await.into_iter();
    events.map(|event| event.twin_of).collect()
}

async fn one_off_bytes_are_one_event_in_every_scope(world: &World) {
    let shop = with_ids(world, |source| source);
    shop.accept([order("1", "created", "a")]).await;
    for (id, scope) in [("2", "a"), ("3", "b")] {
        assert_eq!(shop.send(order(id, "created", scope)).await, Duplicate);
    }
    assert_eq!(world.ids().await, ["1"]);
    assert_eq!(world.quarantine().await.len(), 2);
}

async fn a_flood_of_replays_neither_fills_quarantine_nor_pushes_a_refusal_out(world: &World) {
    let shop = with_ids(world, |source| source.quarantine_limit(3, 1 << 20));
    let kept = async || {
        let entries = world.quarantine().await.into_iter();
        entries.map(|entry| entry.event_id).collect::<Vec<_>>()
    };
    let conflict = |text| order("1", "created", "a").with_body(text);
    shop.accept([order("1", "created", "a")]).await;
    assert_eq!(shop.send(conflict("1")).await, Conflict);
    for id in 2..10 {
        let replay = order(&id.to_string(), "created", "a");
        assert_eq!(shop.send(replay).await, Duplicate);
    }
    assert_eq!(kept().await, ["1", "8", "9"]);
    for text in ["2", "3"] {
        assert_eq!(shop.send(conflict(text)).await, Conflict);
    }
    assert_eq!(shop.send(order("10", "created", "a")).await, Duplicate);
    assert_eq!(kept().await, ["1"; 3]);
    assert_eq!(world.inbox.stats().await.unwrap()[0].quarantined, 3);
}

async fn dated_bytes_are_twins_only_while_the_provider_retries(world: &World) {
    let shop = with_ids(world, |source| source);
    for (id, outcome) in [
        ("1", Accepted),
        ("2", Accepted),
        ("3", Accepted),
        ("4", Duplicate),
    ] {
        assert_eq!(shop.send(order(id, "updated", "a")).await, outcome, "{id}");
        world.clock.advance(30 * MINUTE);
    }
    assert_eq!(shop.send(order("2", "updated", "a")).await, Duplicate);
    assert_eq!(
        twins(world).await,
        [None, Some("1".into()), Some("1".into())]
    );
    assert_eq!(world.quarantine().await[0].event_id, "4");
}

async fn other_bytes_are_an_event_each_time(world: &World) {
    let shop = with_ids(world, |source| source);
    let seen = shop.record("*");
    for (id, scope) in [("1", "a"), ("2", "a"), ("3", "b")] {
        shop.accept([order(id, "unknown", scope)]).await;
        assert_eq!(shop.send(order(id, "unknown", scope)).await, Duplicate);
        world.drain().await;
        world.clock.advance(100 * DAY);
    }
    let seen = seen();
    let marks: Vec<_> = seen.iter().map(|event| event.twin_of()).collect();
    assert_eq!(marks, [None, Some("1"), Some("1")]);
    assert!(world.quarantine().await.is_empty());
}

async fn twins_at_once_are_all_accepted(world: &World) {
    let shop = with_ids(world, |source| source);
    let sends = (0..200).map(|id| shop.send(order(&id.to_string(), "unknown", "a")));
    assert_eq!(join_all(sends).await, [Accepted; 200]);
    assert_eq!(twins(world).await.iter().flatten().count(), 199);
}

async fn relabelled_one_off_bytes_stay_one_off(world: &World) {
    let shop = with_ids(world, |source| source);
    shop.accept([order("1", "created", "a"), order("2", "unknown", "a")])
        .await;
    assert_eq!(shop.send(order("3", "unknown", "a")).await, Duplicate);
}

async fn a_replay_under_a_one_off_type_does_not_turn_real_twins_away(world: &World) {
    let shop = with_ids(world, |source| source);
    let (first, relabelled) = (order("1", "unknown", "a"), order("2", "created", "a"));
    shop.accept([first, relabelled, order("3", "unknown", "a")])
        .await;
    assert_eq!(shop.send(order("4", "created", "a")).await, Duplicate);
}

async fn with_no_id_only_a_one_off_type_is_a_duplicate(world: &World) {
    let shop = Endpoint::new(&world.inbox, SHOP, profile("type = 'type'"), |it| it);
    let seen = shop.record("*");
    shop.accept(["created", "updated", "unknown"].map(typed))
        .await;
    world.clock.advance(DAY);
    assert_eq!(shop.send(typed("created")).await, Duplicate);
    shop.accept(["updated", "unknown", "unknown"].map(typed))
        .await;
    assert!(world.quarantine().await.is_empty());

    let ids = world.ids().await;
    let originals = [None, None, None, Some(1), Some(2), Some(2)];
    assert_eq!(
        twins(world).await,
        originals.map(|it| it.map(|at| ids[at].clone()))
    );
    world.drain().await;
    let keys = seen().into_iter().map(|event| event.idempotency_key());
    assert_eq!(keys.collect::<std::collections::HashSet<_>>().len(), 6);
}

async fn with_no_id_a_new_unsigned_type_is_a_twin_and_no_conflict(world: &World) {
    let shop = Endpoint::new(
        &world.inbox,
        SHOP,
        profile("type = 'header:x-type'"),
        |it| it,
    );
    let labelled = |event_type| Draft::new("{}").with_event_type(event_type);
    for outcome in [Accepted, Duplicate] {
        for event_type in ["created", "unknown"] {
            assert_eq!(shop.send(labelled(event_type)).await, outcome);
        }
    }
    assert_eq!(
        twins(world).await,
        [None, Some(world.ids().await.remove(0))]
    );
    assert!(world.quarantine().await.is_empty());
}

async fn content_keys_and_a_key_overrule_the_profile(world: &World) {
    for (name, setting, event_type, outcome) in [
        ("all", "content_keys = true", "unknown", Duplicate),
        ("none", "content_keys = false", "created", Accepted),
        ("named", "id = ['type', '@content']", "unknown", Duplicate),
    ] {
        let profile = profile(&format!("type = 'type'\n{setting}"));
        let source = Endpoint::new(&world.inbox, name, profile, |it| it);
        source.accept([typed(event_type)]).await;
        assert_eq!(source.send(typed(event_type)).await, outcome, "{setting}");
    }
}

async fn with_no_id_a_failed_inline_run_is_resumed(world: &World) {
    let shop = world.shop("hmac");
    let run = shop.begin_inline(typed("any")).await.unwrap();
    run.fail("once").await;
    for attempt in [2, 1] {
        let run = shop.begin_inline(typed("any")).await.unwrap();
        assert_eq!(run.events()[0].attempt(), attempt);
        run.finish(http::Response::default()).await;
    }
    let events = world.events().await;
    assert!(events.len() == 2 && events.iter().all(|it| it.state == State::Delivered));
}

async fn each_request_under_a_token_keeps_its_query(world: &World) {
    let shop = world.shop("bearer-token");
    let seen = shop.record("*");
    let get = |number| {
        let url = format!("https://example.com/in?order={number}&access_token=private");
        Draft::new("").with_method("GET").with_url(url)
    };
    shop.accept([1, 2, 2].map(get)).await;
    world.inbox.worker().concurrency(1).drain().await.unwrap();
    let seen = seen();
    let queries: Vec<_> = seen.iter().map(|event| event.query().unwrap()).collect();
    assert_eq!(queries, ["order=1", "order=2", "order=2"]);
    let stored = world.inbox.payload(&Item::event(SHOP, seen[0].id())).await;
    assert_eq!(stored.unwrap().unsigned_query.unwrap(), "order=1");
}

async fn a_repeat_that_differs_in_unsigned_fields_is_kept_and_can_be_released(world: &World) {
    let shop = Endpoint::with_secret(&world.inbox, SHOP, "adyen", "00ff00ff", |it| it);
    let seen = shop.record("*");
    let comment = |text: &str| {
        let item = json!({"pspReference": "P", "eventCode": "ISSUER_COMMENTS", "reason": text, "additionalData": {}});
        body(json!({"notificationItems": [{"NotificationRequestItem": item}]}))
    };
    shop.accept([comment("first")]).await;
    for text in ["first", "second", "second", "third"] {
        assert_eq!(shop.send(comment(text)).await, Duplicate);
    }
    let counts: Vec<_> = world.quarantine().await.iter().map(|it| it.count).collect();
    assert_eq!(counts, [2, 1]);
    world.drain().await;
    assert_eq!(world.release_oldest().await.revision, 2);
    world.drain().await;
    assert_eq!(
        seen()[1].json::<serde_json::Value>().unwrap()["reason"],
        "second"
    );
    assert_eq!(shop.send(comment("second")).await, Duplicate);
    assert_eq!(world.quarantine().await.len(), 1);
}

async fn a_label_that_the_profile_learns_to_read_is_no_conflict(world: &World) {
    let draft = body(json!({"id": "e", "kind": "a", "type": "b"}));
    for (event, outcome, kept) in [
        ("id = 'id'", Accepted, 0),
        ("id = 'id'\ntype = 'kind'", Duplicate, 0),
        ("id = 'kind'\ntype = 'kind'", Accepted, 0),
        ("id = 'kind'\ntype = 'type'", Duplicate, 1),
    ] {
        let shop = Endpoint::new(&world.another_node().await, SHOP, profile(event), |it| it);
        assert_eq!(shop.send(draft.clone()).await, outcome, "{event}");
        assert_eq!(world.quarantine().await.len(), kept, "{event}");
    }
}

async fn another_name_from_an_unsigned_header_makes_no_one_off_event_dated(world: &World) {
    let shop = world.shop_with("gitea", |source| source.quarantine_relabelled());
    let opened = |id, name| {
        let draft =
            body(serde_json::json!({"action": "opened", "number": 1})).with_event_type("issues");
        draft
            .with_event_id(id)
            .with_header("x-gitea-event-type", name)
    };
    shop.accept([opened("real", "issues")]).await;
    for (id, name) in [("dated", "pull_request_comment"), ("other", "push")] {
        assert_eq!(shop.send(opened(id, name)).await, Duplicate);
    }
    assert_eq!(world.quarantine().await.len(), 2);
}

async fn a_repeat_by_bytes_with_another_query_leaves_a_copy(world: &World) {
    let profile = Profile::from_toml(
        "[signature]\nfrom = 'header:x-signature'\n[event]\ncontent_keys = true",
    );
    let provider = Endpoint::new(&world.inbox, SHOP, profile.unwrap(), |source| source).provider;
    for order in [1, 2] {
        let draft = Draft::new("")
            .with_method("GET")
            .with_url(format!("/?order={order}"));
        assert!(provider.deliver(draft).await.unwrap().status().is_success());
    }
    assert_eq!(world.ids().await.len() + world.quarantine().await.len(), 2);
}

async fn a_repeat_by_id_leaves_a_copy_only_for_another_query(world: &World) {
    let shop = Endpoint::new(&world.inbox, SHOP, profile("id = 'header:x-id'"), |it| it);
    let get = |url: &str| {
        let draft = Draft::new("").with_event_id("1");
        draft.with_method("GET").with_url(url)
    };
    shop.accept([get("/?order=1")]).await;
    for (url, copies) in [("/?order=1", 0), ("/", 0), ("/?order=2", 1)] {
        assert_eq!(shop.send(get(url)).await, Duplicate);
        assert_eq!(world.quarantine().await.len(), copies, "{url}");
    }
}

async fn a_signed_id_under_another_unsigned_scope_is_a_conflict(world: &World) {
    let shop = Endpoint::new(&world.inbox, SHOP, profile("id = 'id'"), |it| it);
    let draft = |scope| body(json!({"id": "e"})).with_scope(scope);
    shop.accept([draft("a")]).await;
    assert_eq!(shop.send(draft("b")).await, Conflict);
}

async fn with_no_id_one_off_bytes_in_another_scope_leave_a_copy(world: &World) {
    let shop = Endpoint::new(&world.inbox, SHOP, profile("type = 'type'"), |it| it);
    shop.accept([typed("created").with_scope("a")]).await;
    assert_eq!(shop.send(typed("created").with_scope("b")).await, Duplicate);
    assert_eq!(world.quarantine().await.len(), 1);
}

async fn with_no_id_a_spent_signature_gets_its_first_answer(world: &World) {
    let profile = Profile::from_toml(
        r#"
        signature = { from = "header:x-signature", timestamp = "header:x-time", signed = "{timestamp}.{body}" }
        event = { content_keys = false }"#,
    );
    let shop = Endpoint::new(&world.inbox, SHOP, profile.unwrap(), |it| it);
    for _ in 0..2 {
        let signed = shop.provider.sign(typed("any")).unwrap();
        assert_eq!(shop.send_signed(&signed).await, Accepted);
        assert_eq!(shop.send_signed(&signed).await, Duplicate);
        world.clock.advance(MINUTE);
    }
}

async fn with_no_id_equal_items_of_a_batch_are_one_event_only_if_one_off(world: &World) {
    let profile = profile("type = 'type'\n[batch]\nitems = '.'");
    let shop = Endpoint::new(&world.inbox, SHOP, profile, |it| it);
    for (event_type, stored) in [("created", 1), ("unknown", 3)] {
        let item = json!({"type": event_type});
        shop.accept([body(json!([item, item]))]).await;
        assert_eq!(world.ids().await.len(), stored, "{event_type}");
    }
}

async fn respelled_bytes_are_judged_against_the_first_event_with_their_content(world: &World) {
    let profile = profile("type = 'header:x-type'");
    let shop = Endpoint::new(&world.inbox, SHOP, profile, |it| it);
    for (text, event_type, outcome) in [
        ("{}", "created", Accepted),
        ("{ }", "second", Accepted),
        ("{ }", "third", Accepted),
        ("{ }", "third", Duplicate),
    ] {
        let draft = Draft::new(text).with_event_type(event_type);
        assert_eq!(shop.send(draft).await, outcome, "{event_type}");
    }
}

async fn twins_of_one_type_leave_room_for_another_type(world: &World) {
    let shop = with_ids(world, |source| source);
    shop.accept((0..20).map(|id| order(&id.to_string(), "updated", "a")))
        .await;
    world.clock.advance(DAY);
    shop.accept([order("real", "created", "a")]).await;
}
