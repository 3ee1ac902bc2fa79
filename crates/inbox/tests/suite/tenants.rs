//! What the store keeps apart for tenants, and how workers share their time.

use futures_util::future::join_all;
use oncehook_inbox::testing::Provider;
use oncehook_inbox::*;
use serde_json::json;

use crate::world::*;

on_every_store!(
    ids_keys_and_actions_are_each_tenants_own,
    one_off_bytes_are_one_event_only_under_one_secret,
    ordering_keys_are_each_tenants_own,
    a_backlog_holds_no_other_tenant_up,
    suspects_hold_no_other_tenant_up,
    an_event_that_outlives_its_lease_holds_no_other_tenant_up,
    a_loss_is_recorded_beside_other_tenants_first_attempts,
    an_admitted_event_names_a_tenant_exactly_if_its_source_has_them,
);

/// Tenants whose names start alike share a secret.
fn secret(tenant: &str) -> String {
    format!("whsec_{}", &tenant[..1])
}

fn tenants(world: &World, provider: &str) -> impl Fn(&str) -> Endpoint + use<> {
    let source = world
        .inbox
        .source(SHOP, Verifier::for_tenants(provider).unwrap());
    let source =
        source.tenant_secrets(async |tenant: String| Ok(Some(vec![secret(&tenant).into()])));
    let source = source.order_by("account", None).build().unwrap();
    move |tenant| Endpoint {
        provider: Provider::for_tenant(&source, tenant, secret(tenant)).unwrap(),
        source: source.clone(),
    }
}

async fn ids_keys_and_actions_are_each_tenants_own(world: &World) {
    let of = tenants(world, "stripe");
    let seen = of("a").record("*");
    for (tenant, amount) in [("a", 1), ("a/2", 1), ("b", 2)] {
        of(tenant).accept([paid("evt", amount)]).await;
        assert_eq!(
            of(tenant).send(paid("evt", amount)).await,
            Outcome::Duplicate
        );
    }
    assert_eq!(of("b").send(paid("evt", 3)).await, Outcome::Conflict);
    world.inbox.worker().concurrency(1).drain().await.unwrap();
    let keys = std::collections::HashSet::<_>::from_iter(seen().iter().map(Event::idempotency_key));
    assert_eq!(
        (keys.len(), seen()[1].tenant(), seen()[1].origin()),
        (3, Some("a/2"), Origin::Pushed)
    );

    let released = world.release_oldest().await;
    assert_eq!((&*released.namespace(), released.revision), ("shop/b", 2));
    assert_eq!(
        world
            .inbox
            .erase("shop/a/2", "evt", &operator())
            .await
            .unwrap(),
        1
    );
    for (filter, kept) in [
        (Filter::new().tenant("a/2"), false),
        (Filter::new().source("shop/a").search("evt"), true),
    ] {
        let [event] = world.matching(filter).await.try_into().unwrap();
        assert_eq!(event.has_payload, kept);
    }
    let trail = world
        .inbox
        .audit(&Filter::new().tenant("b"))
        .await
        .unwrap()
        .items;
    assert_eq!((trail.len(), &*trail[0].action), (1, "release"));
    assert_eq!(
        world.inbox.show(SHOP, "evt").await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

async fn one_off_bytes_are_one_event_only_under_one_secret(world: &World) {
    let of = tenants(world, "shopify");
    let send = async |tenant| of(tenant).send(order("1", "orders/create", tenant)).await;
    let outcomes = [send("a").await, send("b").await, send("a2").await];
    assert_eq!(
        outcomes,
        [Outcome::Accepted, Outcome::Accepted, Outcome::Duplicate]
    );
    assert_eq!(world.quarantine().await[0].tenant.as_deref(), Some("a2"));
    assert_eq!(
        world.matching(Filter::new().scope("b")).await[0]
            .tenant
            .as_deref(),
        Some("b")
    );
}

async fn ordering_keys_are_each_tenants_own(world: &World) {
    let of = tenants(world, "stripe");
    let mut calls = of("a").hold("*");
    for tenant in ["a", "b"] {
        of(tenant)
            .accept([body(json!({"id": "evt", "type": "t", "account": 1}))])
            .await;
    }
    let worker = Running::start(world.inbox.worker());
    let both = [calls.next().await, calls.next().await];
    assert_ne!(both[0].event.tenant(), both[1].event.tenant());
    drop(both);
    worker.stop().await;
}

async fn a_backlog_holds_no_other_tenant_up(world: &World) {
    let of = tenants(world, "stripe");
    let (busy, seen) = (of("m"), of("m").record("*"));
    join_all((0..300).map(|n| busy.send(event(&n.to_string(), ["one", "other"][n % 2])))).await;
    for tenant in ["a", "z"] {
        of(tenant)
            .accept([event("1", "third"), event("2", "one")])
            .await;
    }
    assert_eq!(
        world.inbox.worker().concurrency(2).drain().await.unwrap(),
        304
    );
    let others = seen()
        .into_iter()
        .take(8)
        .filter(|event| event.tenant() != Some("m"));
    assert_eq!(others.count(), 4);
}

#[tokio::test]
async fn a_lookup_that_answers_for_any_name_is_rationed_all_the_same() {
    let world = World::new(crate::backend::Backend::sqlite().await).await;
    let source = tenants(&world, "stripe")("a").source;
    let mut outcomes = Vec::new();
    for n in 0..150 {
        let forger = Provider::for_tenant(&source, &format!("a{n}"), "whsec_guess").unwrap();
        outcomes.push(forger.deliver(paid("evt", 1)).await.unwrap().outcome());
    }
    assert_eq!(outcomes[..100], [Outcome::BadSignature; 100]);
    assert_eq!(outcomes[100..], [Outcome::SecretsUnavailable; 50]);
}

async fn an_admitted_event_names_a_tenant_exactly_if_its_source_has_them(world: &World) {
    let shop = tenants(world, "stripe")("acme").source;
    let plain = Endpoint::new(&world.inbox, "plain", "stripe", |source| source).source;
    for refused in [
        shop.admit("{}", "e", "a").await,
        shop.admit_for("", "{}", "e", "a").await,
        plain.admit_for("acme", "{}", "e", "a").await,
    ] {
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Config);
    }
    let admitted = shop.admit_for("acme", "{}", "e", "a").await;
    assert_eq!(admitted.unwrap(), Outcome::Accepted);
}

async fn suspects_hold_no_other_tenant_up(world: &World) {
    let of = tenants(world, "stripe");
    let mut calls = of("a").hold("*");
    of("a").accept([paid("1", 1), paid("2", 1)]).await;
    for _ in 0..2 {
        calls.crash(world.inbox.worker().lease(DAY), 2).await;
        world.clock.advance(DAY);
    }
    let worker = Running::start(world.inbox.worker().concurrency(2));
    let suspect = calls.next().await;
    for id in ["1", "2", "3"] {
        of("b").accept([paid(id, 1)]).await;
        assert_eq!(calls.next().await.event.tenant(), Some("b"));
    }
    drop((suspect, calls));
    worker.stop().await;
}

async fn an_event_that_outlives_its_lease_holds_no_other_tenant_up(world: &World) {
    let of = tenants(world, "stripe");
    let mut calls = of("a").hold("*");
    of("a").accept([paid("1", 1)]).await;
    let worker = Running::start(world.inbox.worker().lease(DAY).concurrency(2));
    let late = calls.next().await;
    world.clock.advance(2 * DAY);
    for id in ["1", "2", "3"] {
        of("b").accept([paid(id, 1)]).await;
        assert_eq!(calls.next().await.event.tenant(), Some("b"));
    }
    drop((late, calls));
    worker.stop().await;
}

async fn a_loss_is_recorded_beside_other_tenants_first_attempts(world: &World) {
    let of = tenants(world, "stripe");
    let mut calls = of("b").hold("*");
    of("b").accept([paid("e", 1)]).await;
    calls.crash(world.inbox.worker().lease(DAY), 1).await;
    drop(calls);
    world.clock.advance(DAY);
    for tenant in ["a", "c"] {
        of(tenant).accept([paid("e", 1)]).await;
    }
    assert_eq!(world.drain().await, 3);
    let history = world.inbox.show("shop/b", "e").await.unwrap();
    let attempts = history.revisions[0].attempts.iter();
    assert_eq!(
        Vec::from_iter(attempts.map(|attempt| attempt.result)),
        [AttemptResult::Lost, AttemptResult::Succeeded]
    );
}
