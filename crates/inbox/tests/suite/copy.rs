//! An inbox moves between stores whole, and nothing that a target holds is lost.

use oncehook_inbox::Outcome::{Accepted, Duplicate, StoreBroken};
use oncehook_inbox::testing::Provider;
use oncehook_inbox::{CopyProgress, CopyReport, Error, ErrorKind, Event, Filter, State};
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::cluster::Cluster;
use crate::kept_stores::{carries_on, fill, kept, show, written_at};
use crate::world::*;

on_every_store!(
    what_is_moved_and_moved_back_is_whole_and_carries_on,
    work_in_hand_goes_on_under_the_same_keys,
    a_second_run_brings_over_what_changed_and_no_more,
    a_copy_that_is_cut_off_takes_nothing_and_goes_on_later,
    a_target_with_anything_to_lose_is_refused,
    refused_requests_that_only_the_target_has_are_not_overwritten,
    a_closed_store_fills_no_other_unless_the_new_one_is_said_to_be_lost,
    a_last_pass_that_fails_opens_the_source_again,
    no_event_that_is_acknowledged_during_a_cut_over_is_lost,
);

async fn other_kind(world: &World) -> Backend {
    match world.backend.address.starts_with("postgres") {
        true => Backend::sqlite().await,
        false => Backend::postgres().await,
    }
}

async fn copy(world: &World, target: &Backend) -> Result<CopyReport, Error> {
    let operator = operator();
    world.inbox.copy_to(&target.address, &operator).run().await
}

async fn cut_over(world: &World, target: &Backend) -> CopyReport {
    let operator = operator();
    let copy = world.inbox.copy_to(&target.address, &operator);
    copy.cut_over().run().await.unwrap()
}

/// At the time that `world` has.
async fn start_on(target: Backend, world: &World) -> World {
    let started = World::new(target).await;
    started.clock.set(world.clock.now());
    started
}

async fn shown_but_for_copies(world: &World) -> Value {
    let mut shown = show(world).await;
    let audit = shown["audit"].as_array_mut().unwrap();
    audit.retain(|entry| !entry["action"].as_str().unwrap().starts_with("cop"));
    shown
}

fn numbered(ids: std::ops::Range<u32>) -> impl Iterator<Item = oncehook_inbox::testing::Draft> {
    ids.map(|id| paid(&id.to_string(), 1))
}

async fn what_is_moved_and_moved_back_is_whole_and_carries_on(world: &World) {
    fill(world).await;
    let before = shown_but_for_copies(world).await;
    let target = other_kind(world).await;
    assert_eq!(
        cut_over(world, &target).await.events,
        world.events().await.len() as u64
    );
    let there = start_on(target, world).await;
    assert_eq!(shown_but_for_copies(&there).await, before);

    let target = other_kind(&there).await;
    cut_over(&there, &target).await;
    let back = start_on(target, world).await;
    assert_eq!(shown_but_for_copies(&back).await, before);
    carries_on(back).await;
    there.close().await;
}

#[tokio::test]
async fn a_released_store_moves_whole() {
    let (file, database) = (Backend::sqlite().await, Backend::postgres().await);
    std::fs::copy(kept("1", "inbox.sqlite"), &file.address).unwrap();
    let dump = std::fs::read_to_string(kept("1", "inbox.sql")).unwrap();
    Cluster::shared().restore(&database.address, &dump);
    for released in [file, database] {
        let world = World::new(released).await;
        world.clock.set(written_at());
        let target = other_kind(&world).await;
        copy(&world, &target).await.unwrap();
        let moved = start_on(target, &world).await;
        assert_eq!(
            shown_but_for_copies(&moved).await,
            shown_but_for_copies(&world).await
        );
        carries_on(moved).await;
        world.close().await;
    }
}

async fn work_in_hand_goes_on_under_the_same_keys(world: &World) {
    let set_up = |world: &World, fails: bool| {
        let shop = world.shop("stripe");
        let (seen, events) = std::sync::mpsc::channel::<Event>();
        for name in ["books", "mail"] {
            let seen = seen.clone();
            shop.source.consumer(name).on("*", move |event| {
                let fails = fails && event.consumer() == "mail";
                seen.send(event).unwrap();
                async move {
                    if fails {
                        Err(oncehook_inbox::Failure::retry("later"))
                    } else {
                        Ok(())
                    }
                }
            });
        }
        (shop, events)
    };
    let (shop, tried) = set_up(world, true);
    shop.accept([paid("half done", 1)]).await;
    world.drain().await;
    let failed = tried.try_iter().find(|it| it.consumer() == "mail").unwrap();
    // No worker has looked since, so no consumer has this one yet.
    shop.accept([paid("undealt", 1)]).await;
    let target = other_kind(world).await;
    cut_over(world, &target).await;

    let moved = start_on(target, world).await;
    let (shop, handled) = set_up(&moved, false);
    assert_eq!(shop.send(paid("half done", 1)).await, Duplicate);
    moved.clock.advance(DAY);
    moved.drain().await;
    let mut handled = Vec::from_iter(handled.try_iter());
    handled.sort_by_key(|it| (it.id().to_owned(), it.consumer().to_owned()));
    let runs = handled
        .iter()
        .map(|it| (it.id(), it.consumer(), it.attempt()));
    assert_eq!(
        Vec::from_iter(runs),
        [
            ("half done", "mail", 2),
            ("undealt", "books", 1),
            ("undealt", "mail", 1)
        ]
    );
    assert_eq!(handled[0].idempotency_key(), failed.idempotency_key());
    assert_eq!(handled[0].inbox_id(), failed.inbox_id());
    moved.close().await;
}

async fn a_second_run_brings_over_what_changed_and_no_more(world: &World) {
    let shop = world.shop("stripe");
    let _ = shop.record("*");
    shop.accept([paid("private", 4242), paid("waits", 1)]).await;
    let target = other_kind(world).await;
    let first = copy(world, &target).await.unwrap();
    assert_eq!((first.written, first.is_behind), (first.checked, false));
    let second = copy(world, &target).await.unwrap();
    assert!(
        second.written + second.events <= second.checked,
        "{second:?}"
    );

    world.drain().await;
    world
        .inbox
        .erase(SHOP, "private", &operator())
        .await
        .unwrap();
    shop.accept([paid("later", 1)]).await;
    copy(world, &target).await.unwrap();
    let moved = start_on(target, world).await;
    assert_eq!(
        shown_but_for_copies(&moved).await,
        shown_but_for_copies(world).await
    );
    assert_eq!(
        shop.send(paid("the source is still open", 1)).await,
        Accepted
    );
    moved.close().await;
}

async fn a_copy_that_is_cut_off_takes_nothing_and_goes_on_later(world: &World) {
    let shop = world.shop("stripe");
    // Enough bytes for several stretches.
    let large =
        |id: u32| body(json!({"id": id.to_string(), "type": "t", "pad": "x".repeat(3 << 20)}));
    shop.accept((0..7).map(large)).await;
    let (target, operator) = (other_kind(world).await, operator());
    let (cut_off, mut is_due) = tokio::sync::mpsc::unbounded_channel();
    let copying = world
        .inbox
        .copy_to(&target.address, &operator)
        .on_progress(|progress| {
            if progress.part == "events" {
                cut_off.send(()).unwrap();
            }
        });
    tokio::select! {
        biased;
        _ = is_due.recv() => {}
        _ = copying.run() => panic!("it was not cut off"),
    }

    let moved = start_on(target, world).await;
    let (early, handled) = (moved.shop("stripe"), std::sync::mpsc::channel());
    early.source.on("*", move |_| {
        std::future::ready(handled.0.send(()).map_err(Into::into))
    });
    assert_eq!(early.send(paid("too early", 1)).await, StoreBroken);
    assert!(
        moved
            .inbox
            .health()
            .await
            .unwrap_err()
            .to_string()
            .contains("has not finished")
    );
    let _ = moved.inbox.drain().await;
    assert!(handled.1.try_recv().is_err());
    let onward = copy(&moved, &Backend::sqlite().await).await.unwrap_err();
    assert!(onward.to_string().contains("itself a copy"), "{onward}");

    let report = copy(world, &moved.backend).await.unwrap();
    assert!(report.written + 3 <= report.checked, "{report:?}");
    let started = moved.another_node().await;
    assert_eq!(
        started
            .list(&Filter::new().state(State::Accepted))
            .await
            .unwrap()
            .items
            .len(),
        7
    );
    started.health().await.unwrap();
    moved.close().await;
}

async fn a_target_with_anything_to_lose_is_refused(world: &World) {
    world.shop("stripe").accept([paid("ours", 1)]).await;
    let refusal = async |target: &Backend| {
        let error = copy(world, target).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Refused);
        error.to_string()
    };
    assert!(refusal(&world.backend).await.contains("is this inbox"));

    let foreign = World::new(other_kind(world).await).await;
    let theirs = foreign.shop("stripe");
    let stale = Provider::new(&theirs.source, "whsec_b2xkLXNlY3JldC1vbGQtc2VjcmV0").unwrap();
    stale.deliver(paid("refused", 1)).await.unwrap();
    foreign.inbox.refused(&Filter::new()).await.unwrap();
    assert!(refusal(&foreign.backend).await.contains("another inbox"));
    theirs.accept([paid("theirs", 1)]).await;
    assert!(refusal(&foreign.backend).await.contains("another inbox"));
    theirs.accept([paid("still open", 1)]).await;

    let target = other_kind(world).await;
    copy(world, &target).await.unwrap();
    let used = start_on(target, world).await;
    used.shop("stripe").accept([paid("only here", 1)]).await;
    assert!(refusal(&used.backend).await.contains("used since"));
    assert_eq!(used.events().await.len(), 2);
    foreign.close().await;
    used.close().await;
}

async fn refused_requests_that_only_the_target_has_are_not_overwritten(world: &World) {
    let kept_after_one_more = async |world: &World, shop: &Endpoint, id| {
        let stale = Provider::new(&shop.source, "whsec_b2xkLXNlY3JldC1vbGQtc2VjcmV0").unwrap();
        stale.deliver(paid(id, 1)).await.unwrap();
        world.inbox.refused(&Filter::new()).await.unwrap().groups[0].count
    };
    let (shop, target) = (world.shop("stripe"), other_kind(world).await);
    for id in ["brought by the first copy", "by the second"] {
        kept_after_one_more(world, &shop, id).await;
        copy(world, &target).await.unwrap();
    }
    let there = start_on(target, world).await;
    let theirs = there.shop("stripe");
    assert_eq!(kept_after_one_more(&there, &theirs, "only here").await, 3);
    let error = copy(world, &there.backend).await.unwrap_err();
    assert!(error.to_string().contains("kept refused"), "{error}");
    assert_eq!(kept_after_one_more(&there, &theirs, "and this").await, 4);
    there.close().await;
}

async fn a_closed_store_fills_no_other_unless_the_new_one_is_said_to_be_lost(world: &World) {
    let (shop, operator) = (world.shop("stripe"), operator());
    let (backup, new) = (Backend::sqlite().await, Backend::sqlite().await);
    shop.accept([paid("early", 1)]).await;
    copy(world, &backup).await.unwrap();
    shop.accept([paid("late", 1)]).await;
    cut_over(world, &new).await;
    assert!(
        cut_over(world, &new).await.is_cut_over,
        "it can be run again"
    );

    let error = copy(world, &backup).await.unwrap_err();
    assert!(error.to_string().contains("--danger-from-moved"), "{error}");
    let forced = world.inbox.copy_to(&backup.address, &operator);
    assert_eq!(forced.danger_from_moved().run().await.unwrap().events, 2);
    assert_eq!(shop.send(paid("still closed", 1)).await, StoreBroken);
}

async fn a_last_pass_that_fails_opens_the_source_again(world: &World) {
    let (shop, target, operator) = (world.shop("stripe"), Backend::sqlite().await, operator());
    shop.accept([paid("before", 1)]).await;
    let mut passes = 0;
    let break_the_second = |progress: CopyProgress| {
        passes += usize::from(progress.part == "sources");
        if passes == 2 && progress.part == "sources" {
            let file = rusqlite::Connection::open(&target.address).unwrap();
            file.execute_batch("DROP TABLE sign_ins").unwrap();
        }
    };
    let copying = world.inbox.copy_to(&target.address, &operator).cut_over();
    let error = copying.on_progress(break_the_second).run().await;
    assert!(error.unwrap_err().to_string().contains("sign_ins"));

    shop.accept([paid("after", 1)]).await;
    let handled = shop.record("*");
    world.drain().await;
    assert_eq!(handled().len(), 2);
    world.inbox.health().await.unwrap();
}

async fn no_event_that_is_acknowledged_during_a_cut_over_is_lost(world: &World) {
    let shop = world.shop("stripe");
    let target = other_kind(world).await;
    let sending = async {
        for (count, draft) in numbered(0..100_000).enumerate() {
            let outcome = shop.send(draft).await;
            if outcome != Accepted {
                assert_eq!(outcome, StoreBroken);
                return count;
            }
        }
        panic!("the old store never closed");
    };
    let (acknowledged, report) = tokio::join!(sending, cut_over(world, &target));
    assert!(report.is_cut_over && !report.is_behind);
    assert!(
        world
            .inbox
            .health()
            .await
            .unwrap_err()
            .to_string()
            .contains("has moved")
    );
    let moved = start_on(target, world).await;
    let handled = moved.shop("stripe").record("*");
    moved.drain().await;
    assert_eq!(handled().len(), acknowledged);

    let elsewhere = Backend::sqlite().await;
    let stale = copy(world, &elsewhere).await.unwrap_err();
    assert!(
        stale.to_string().contains("this inbox has moved"),
        "{stale}"
    );

    // The way back is the same command.
    cut_over(&moved, &world.backend).await;
    let again = world.another_node().await;
    let again = Endpoint::new(&again, SHOP, "stripe", |source| source);
    assert_eq!(again.send(paid("back home", 1)).await, Accepted);
    moved.close().await;
}

#[tokio::test]
async fn a_cut_over_that_was_killed_while_it_sealed_is_finished_and_leaves_no_erased_text() {
    let (world, target) = (
        World::new(Backend::sqlite().await).await,
        Backend::sqlite().await,
    );
    let private = body(json!({"id": "private", "who": "jane@example.com"}));
    world.shop("stripe").accept([private]).await;
    copy(&world, &target).await.unwrap();
    world
        .inbox
        .erase(SHOP, "private", &operator())
        .await
        .unwrap();
    for (store, seal) in [
        (&target, "has not finished filling this store"),
        (&world.backend, "has moved this inbox to another store"),
    ] {
        let first_of_the_seal = format!(
            "CREATE TRIGGER \"inbox copy {seal}: INSERT ON events\"
             BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'sealed'); END"
        );
        let file = rusqlite::Connection::open(&store.address).unwrap();
        file.execute_batch(&first_of_the_seal).unwrap();
    }

    cut_over(&world, &target).await;
    assert!(world.inbox.health().await.is_err());
    for name in ["", "-wal"] {
        let bytes = std::fs::read(format!("{}{name}", target.address)).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("jane@example.com"));
    }
    world.close().await;
}
