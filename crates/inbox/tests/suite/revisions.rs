//! An id's earlier revision never undoes a later one, and an erasure takes just what it names.

use oncehook_inbox::Outcome::*;
use oncehook_inbox::{AttemptResult, Failure, Filter, State};

use crate::world::*;

on_every_store!(
    retrying_everything_supersedes_an_earlier_revision,
    a_waiting_retry_is_superseded_once_a_later_revision_is_delivered,
    a_revision_supersedes_only_for_the_consumer_that_took_it,
    an_erasure_names_the_copies_and_leaves_them,
    an_erased_payload_does_not_return_with_a_repeat,
    twins_with_no_id_are_copies_of_each_other,
    an_erasure_keeps_no_other_content_out_of_quarantine,
);

/// Revision 1 fails as told, and revision 2 is delivered.
async fn correct_a_failed_event(world: &World, failure: fn(String) -> Failure) {
    let shop = world.shop("stripe");
    shop.source.on("*", move |event| async move {
        match (event.revision(), event.attempt()) {
            (1, 1) => Err(failure("wrong".into())),
            _ => Ok(()),
        }
    });
    shop.accept([paid("e", 1)]).await;
    world.drain().await;
    assert_eq!(shop.send(paid("e", 2)).await, Conflict);
    world.release_oldest().await;
    assert_eq!(world.drain().await, 1);
}

async fn states(world: &World) -> Vec<State> {
    world.events().await.iter().map(|it| it.state).collect()
}

async fn retrying_everything_supersedes_an_earlier_revision(world: &World) {
    correct_a_failed_event(world, Failure::permanent).await;
    let (inbox, all) = (&world.inbox, Filter::new());
    assert_eq!(inbox.count_retryable(&all).await.unwrap(), 0);
    assert_eq!(inbox.retry_matching(&all, &operator()).await.unwrap(), 0);
    assert_eq!(world.drain().await, 0);
    assert_eq!(states(world).await, [State::Superseded, State::Delivered]);
    let counts = inbox.stats().await.unwrap().remove(0).states;
    assert_eq!(
        [counts[&State::TerminalFailure], counts[&State::Superseded]],
        [0, 1]
    );
}

async fn a_waiting_retry_is_superseded_once_a_later_revision_is_delivered(world: &World) {
    correct_a_failed_event(world, Failure::retry).await;
    world.clock.advance(DAY);
    world.drain().await;
    assert_eq!(states(world).await, [State::Superseded, State::Delivered]);
    let first = world
        .inbox
        .show(SHOP, "e")
        .await
        .unwrap()
        .revisions
        .remove(0);
    assert_eq!(first.attempts[1].result, AttemptResult::Superseded);
}

async fn a_revision_supersedes_only_for_the_consumer_that_took_it(world: &World) {
    let shop = world.shop("stripe");
    for consumer in ["books", "mail"] {
        shop.source.consumer(consumer).on("*", |event| async move {
            match (event.consumer(), event.revision(), event.attempt()) {
                (_, 1, 1) => Err(Failure::retry("not yet")),
                ("mail", 2, _) => Err(Failure::permanent("wrong")),
                _ => Ok(()),
            }
        });
    }
    shop.accept([paid("e", 1)]).await;
    assert_eq!(world.drain().await, 2);
    assert_eq!(shop.send(paid("e", 2)).await, Conflict);
    world.release_oldest().await;
    assert_eq!(world.drain().await, 2);
    world.clock.advance(DAY);
    assert_eq!(world.drain().await, 2);
    let first = world.events().await.remove(0).consumers;
    assert_eq!(
        Vec::from_iter(first.iter().map(|it| (&*it.name, it.state))),
        [("books", State::Superseded), ("mail", State::Delivered)]
    );
}

async fn copies(world: &World, id: &str) -> Vec<String> {
    let copies = world.inbox.copies(SHOP, id).await.unwrap();
    copies.ids().into_iter().map(str::to_owned).collect()
}

async fn erase(world: &World, id: &str) -> u64 {
    world.inbox.erase(SHOP, id, &operator()).await.unwrap()
}

async fn an_erasure_names_the_copies_and_leaves_them(world: &World) {
    let shop = world.shop("shopify");
    shop.accept([
        order("original", "orders/create", "a"),
        order("relabelled", "orders/paid", "a"),
        order("unrelated", "orders/create", "a").with_body("{}"),
    ])
    .await;
    assert_eq!(
        shop.send(order("twin", "orders/create", "a")).await,
        Duplicate
    );
    assert_eq!(copies(world, "twin").await, ["original", "relabelled"]);

    assert_eq!(erase(world, "original").await, 1);
    assert_eq!(copies(world, "original").await, ["relabelled", "twin"]);
    assert_eq!(world.state("relabelled").await, State::Accepted);
    assert_eq!(
        [erase(world, "twin").await, erase(world, "relabelled").await],
        [1, 1]
    );
    assert!(copies(world, "original").await.is_empty());
    assert!(world.history("unrelated").await.event.has_payload);
}

async fn an_erased_payload_does_not_return_with_a_repeat(world: &World) {
    let shop = world.shop("shopify");
    let original = || order("1", "orders/create", "a");
    let conflict = || original().with_body("{}");
    shop.accept([original()]).await;
    assert_eq!(shop.send(conflict()).await, Conflict);
    assert_eq!(erase(world, "1").await, 2);
    for (draft, outcome) in [
        (original(), Duplicate),
        (order("2", "orders/create", "a"), Duplicate),
        (order("3", "orders/paid", "a"), Duplicate),
        (order("1", "orders/paid", "a"), Conflict),
        (conflict(), Conflict),
    ] {
        assert_eq!(shop.send(draft).await, outcome);
    }
    assert_eq!(world.ids().await, ["1"]);
    assert!(world.quarantine().await.is_empty());
}

async fn twins_with_no_id_are_copies_of_each_other(world: &World) {
    let shop = world.shop("dropbox");
    shop.accept([(); 3].map(|()| shop.provider.sample())).await;
    let mut ids = world.ids().await;
    let last = ids.pop().unwrap();
    assert_eq!(copies(world, &last).await, ids);
}

async fn an_erasure_keeps_no_other_content_out_of_quarantine(world: &World) {
    let shop = world.shop("stripe");
    shop.accept([paid("erased", 1), paid("e", 1)]).await;
    erase(world, "erased").await;
    assert_eq!(shop.send(paid("e", 2)).await, Conflict);
    assert_eq!(world.quarantine().await.len(), 1);
}
