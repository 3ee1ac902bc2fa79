//! A key that cannot be had loses no event.

use oncehook_axum::Outcome::{Accepted, Duplicate, ScopeDenied, SecretsUnavailable};
use oncehook_axum::{Filter, Inbox};
use oncehook_rig::common::eventually;
use oncehook_rig::key_server::{KeyServer, Trouble};

use crate::world::{A_WHILE, HOUR, TOPIC, World, check, verifier};

async fn kept(inbox: &Inbox) -> u64 {
    let groups = inbox.refused(&Filter::new()).await.unwrap().groups;
    groups.iter().map(|group| group.count).sum()
}

#[tokio::test]
async fn an_unsound_answer_gives_no_key() {
    let world = World::new("paypal").await;
    let gate = world.gate();
    world.publish(0);
    let troubles = [
        Trouble::Status(500),
        Trouble::Redirect,
        Trouble::Huge,
        Trouble::Garbage,
    ];
    for (before, trouble) in troubles.into_iter().enumerate() {
        world.server.cause(trouble);
        for _ in 0..3 {
            let outcome = check(&gate, &world.event(0)).await;
            assert_eq!(outcome, SecretsUnavailable, "{trouble:?}");
        }
        assert_eq!(world.calls(), before + 1, "{trouble:?}");
        world.clock.advance(A_WHILE);
    }
    world.server.cause(None);
    assert_eq!(check(&gate, &world.event(0)).await, Accepted);
}

#[tokio::test]
async fn a_maintenance_page_withdraws_no_key() {
    let world = World::new("paypal").await;
    let gate = world.gate();
    world.publish(0);
    assert_eq!(check(&gate, &world.event(0)).await, Accepted);
    world.server.cause(Trouble::Garbage);
    world.clock.advance(HOUR);
    assert_eq!(
        (check(&gate, &world.event(0)).await, world.calls()),
        (Accepted, 2)
    );
}

#[tokio::test]
async fn a_host_that_cannot_prove_its_name_gets_no_credential() {
    let verifier = verifier("circle", TOPIC, None);
    let world = World::with("circle", verifier, KeyServer::distrusting_client).await;
    world.publish(0);
    assert_eq!(world.send(0).await, SecretsUnavailable);
    assert_eq!(world.calls(), 0);
}

#[tokio::test]
async fn a_request_without_its_key_is_kept_and_admitted_unasked() {
    is_kept_and_admitted_unasked(World::new("paypal").await).await;
}

#[tokio::test]
async fn a_request_without_its_key_is_kept_and_admitted_on_postgres_too() {
    is_kept_and_admitted_unasked(World::on_postgres("paypal").await).await;
}

async fn is_kept_and_admitted_unasked(world: World) {
    world.publish(0);
    world.server.cause(Trouble::Status(503));
    let event = world.event(0);
    let reply = world.answer(&event).await;
    assert_eq!(reply.status(), 503);
    assert!(reply.headers().contains_key("retry-after"));
    assert_eq!(kept(&world.inbox).await, 1);
    eventually("a second call", async || {
        world.clock.advance(A_WHILE / 6);
        (world.calls() > 1).then_some(())
    })
    .await;

    world.server.cause(None);
    eventually("its admission", async || {
        world.clock.advance(A_WHILE / 6);
        (kept(&world.inbox).await == 0).then_some(())
    })
    .await;
    world.source.on("*", |_| async { Ok(()) });
    assert_eq!(world.inbox.drain().await.unwrap(), 1);
    let retry = oncehook_axum::Draft::new(event.body().clone());
    let retry = world.signer(0).sign(retry).unwrap();
    assert_eq!(world.receive(&retry).await, Duplicate);
}

#[tokio::test]
async fn an_old_key_serves_through_an_outage_for_a_day() {
    let world = World::new("fireblocks").await;
    let gate = world.gate();
    world.publish(0);
    assert_eq!(check(&gate, &world.event(0)).await, Accepted);
    world.server.cause(Trouble::Status(404));
    world.clock.advance(23 * HOUR);
    for _ in 0..3 {
        assert_eq!(check(&gate, &world.event(0)).await, Accepted);
    }
    assert_eq!(world.calls(), 2);
    world.clock.advance(HOUR);
    assert_eq!(check(&gate, &world.event(0)).await, SecretsUnavailable);
}

#[tokio::test]
async fn a_withdrawn_key_ends_within_the_hour() {
    let world = World::new("circle").await;
    world.publish(0);
    assert_eq!(world.send(0).await, Accepted);
    world.server.withdraw_all();
    world.clock.advance(HOUR);
    assert_eq!(world.send(0).await, SecretsUnavailable);
}

#[tokio::test]
async fn an_event_of_an_unlisted_topic_comes_back_once_that_is_listed() {
    let world = World::new("aws-sns").await;
    world.publish(0);
    let other = format!("{TOPIC}-2");
    let event = world.signer(0).sign(world.draft().with_scope(&other));
    assert_eq!(world.receive(&event.unwrap()).await, ScopeDenied);
    let judged = world.source.reverify(&Filter::new()).await.unwrap();
    assert_eq!((judged.admitted, judged.unverified), (0, 1));

    let mended = world
        .inbox
        .source("main", verifier("aws-sns", &other, None));
    let mended = mended.key_resolver(world.resolver()).prepare().unwrap();
    assert_eq!(mended.reverify(&Filter::new()).await.unwrap().admitted, 1);
}
