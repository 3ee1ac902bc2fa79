//! Claims, retries, leases and stops.

use std::collections::HashSet;
use std::time::Duration;

use oncehook_inbox::AttemptResult::*;
use oncehook_inbox::{AttemptResult, Clock, Failure, Outcome, State};
use serde_json::json;

use crate::world::*;

on_every_store!(
    each_type_goes_to_its_most_precise_handler_or_waits,
    a_source_can_mark_unhandled_types,
    a_typed_handler_gets_its_payload,
    failures_follow_the_schedule_into_the_ledger,
    a_handler_chooses_its_delay_or_gives_up,
    a_panic_or_a_timeout_fails_that_attempt_alone,
    a_dead_workers_event_runs_again_after_its_lease,
    a_dead_workers_event_runs_again_under_an_ordering_key,
    a_paused_worker_cannot_finish_its_successors_claim,
    a_handler_that_loses_its_lease_is_cancelled,
    a_slow_handler_keeps_its_lease,
    a_stop_waits_for_the_grace_time_and_hands_the_rest_back,
    concurrency_is_bounded_and_fair_between_sources,
    a_worker_sees_work_from_another_node,
    workers_on_two_nodes_share_the_events,
);

async fn each_type_goes_to_its_most_precise_handler_or_waits(world: &World) {
    let shop = world.shop("stripe");
    let (invoices, paid_ones) = (shop.record("invoice.*"), shop.record("invoice.paid"));
    shop.accept([
        event("a", "invoice.paid"),
        event("b", "invoice.voided"),
        event("c", "refund"),
        body(json!({"id": "d"})),
    ])
    .await;
    assert_eq!(world.drain().await, 2);
    assert_eq!([paid_ones()[0].id(), invoices()[0].id()], ["a", "b"]);
    assert_eq!(
        [world.state("a").await, world.state("c").await],
        [State::Delivered, State::Accepted]
    );

    // Time is judged on arrival alone.
    world.clock.advance(DAY);
    let rest = shop.record("*");
    assert_eq!(world.drain().await, 2);
    assert!(rest().iter().any(|event| event.event_type().is_none()));
}

async fn a_source_can_mark_unhandled_types(world: &World) {
    let shop = world.shop_with("stripe", |source| source.mark_unhandled_unsupported());
    shop.accept([event("e", "refund")]).await;
    assert_eq!(
        world.drain().await,
        0,
        "a process with no handlers judges nothing"
    );
    let _ = shop.record("invoice.*");
    world.drain().await;
    assert_eq!(world.state("e").await, State::Unsupported);

    let _ = shop.record("refund");
    world.inbox.retry(SHOP, "e", &operator()).await.unwrap();
    world.drain().await;
    assert_eq!(
        world.results("e").await,
        [AttemptResult::Unsupported, Succeeded]
    );
}

async fn a_typed_handler_gets_its_payload(world: &World) {
    #[derive(serde::Deserialize)]
    struct Invoice {
        amount: u64,
    }
    let shop = world.shop("stripe");
    shop.source.on_json("*", |_, invoice: Invoice| async move {
        assert_eq!(invoice.amount, 7);
        Ok(())
    });
    shop.accept([
        body(json!({"id": "a", "amount": 7})),
        body(json!({"id": "b", "amount": "private"})),
    ])
    .await;
    world.drain().await;
    assert_eq!(
        [world.results("a").await, world.results("b").await],
        [[Succeeded], [Rejected]]
    );
    let reason = world.history("b").await.attempts[0].reason.clone().unwrap();
    assert!(
        reason.contains("Invoice") && !reason.contains("private"),
        "{reason}"
    );
}

async fn failures_follow_the_schedule_into_the_ledger(world: &World) {
    let shop = world.shop_with("stripe", |source| source.retry([10 * MINUTE, 100 * MINUTE]));
    let clock = world.clock.clone();
    shop.source.on("*", move |_| {
        clock.advance(Duration::from_secs(3));
        async { Err(std::io::Error::other("private"))? }
    });
    shop.accept([paid("e", 1)]).await;
    let drain = async || {
        world
            .inbox
            .worker()
            .name("night shift")
            .drain()
            .await
            .unwrap()
    };
    for delay in [10 * MINUTE, 100 * MINUTE] {
        assert_eq!(drain().await, 1);
        let history = world.history("e").await;
        let (attempt, due) = (
            history.attempts.last().unwrap(),
            history.event.next_attempt_at.unwrap(),
        );
        assert_eq!(
            (history.event.state, attempt.next_attempt_at),
            (State::Retrying, Some(due))
        );
        let wait = due
            .duration_since(attempt.started_at + attempt.duration.unwrap())
            .unwrap();
        assert!((delay..=delay + delay / 10).contains(&wait), "{wait:?}");
        world.clock.set(due - Duration::from_millis(1));
        assert_eq!(drain().await, 0);
        world.clock.set(due);
    }
    assert_eq!(drain().await, 1);
    let history = world.history("e").await;
    assert_eq!(
        (history.event.state, history.event.next_attempt_at),
        (State::TerminalFailure, None)
    );
    for (attempt, number) in history.attempts.iter().zip(1..=3) {
        assert_eq!(
            (attempt.number, attempt.result, &*attempt.worker),
            (number, Failed, "night shift")
        );
        assert_eq!(attempt.duration, Some(Duration::from_secs(3)));
        assert_eq!(
            attempt.reason.as_deref(),
            Some(std::any::type_name::<std::io::Error>())
        );
        assert_eq!(attempt.correlation_id, history.event.correlation_id);
    }

    world.inbox.retry(SHOP, "e", &operator()).await.unwrap();
    assert_eq!(drain().await, 1);
    assert_eq!(
        (world.state("e").await, world.results("e").await.len()),
        (State::Retrying, 4),
        "a fresh schedule"
    );
}

async fn a_handler_chooses_its_delay_or_gives_up(world: &World) {
    let shop = world.shop("stripe");
    shop.source.on("*", |event| async move {
        Err(if event.attempt() == 1 {
            Failure::retry_after(DAY, "closed today")
        } else {
            Failure::permanent("closed for good")
        })
    });
    shop.accept([paid("e", 1)]).await;
    for (wait, attempts) in [
        (Duration::ZERO, 1),
        (DAY - MINUTE, 0),
        (DAY, 1),
        (100 * DAY, 0),
    ] {
        world.clock.advance(wait);
        assert_eq!(world.drain().await, attempts);
    }
    assert_eq!(
        (world.state("e").await, world.results("e").await),
        (State::TerminalFailure, vec![Failed, Rejected])
    );
}

async fn a_panic_or_a_timeout_fails_that_attempt_alone(world: &World) {
    let shop = world.shop("stripe");
    shop.source
        .on("panics", |_| async { panic!("on purpose") })
        .on("hangs", |_| std::future::pending());
    let _ = shop.record("works");
    shop.accept([event("a", "panics"), event("b", "works")])
        .await;
    assert_eq!(world.drain().await, 2);
    shop.accept([event("c", "hangs")]).await;
    assert_eq!(
        world
            .inbox
            .worker()
            .timeout(Duration::from_millis(20))
            .drain()
            .await
            .unwrap(),
        1
    );
    for (id, state, result) in [
        ("a", State::Retrying, Panicked),
        ("b", State::Delivered, Succeeded),
        ("c", State::Retrying, TimedOut),
    ] {
        assert_eq!(
            (world.state(id).await, world.results(id).await),
            (state, vec![result])
        );
    }
}

/// Starts the next due event's handler, and kills its worker.
async fn crash(world: &World, calls: &mut Calls) {
    calls
        .crash(world.inbox.worker().lease(10 * MINUTE), 1)
        .await;
}

async fn a_dead_workers_event_runs_again_after_its_lease(world: &World) {
    runs_again_after_a_crash(world, world.shop("stripe")).await;
}

async fn a_dead_workers_event_runs_again_under_an_ordering_key(world: &World) {
    let shop = world.shop_with("stripe", |source| source.order_by("type", None));
    runs_again_after_a_crash(world, shop).await;
}

async fn runs_again_after_a_crash(world: &World, shop: Endpoint) {
    let mut calls = shop.hold("*");
    shop.accept([paid("e", 1)]).await;
    crash(world, &mut calls).await;
    drop(calls);
    world.clock.advance(9 * MINUTE);
    assert_eq!(world.drain().await, 0);
    world.clock.advance(MINUTE);
    assert_eq!(world.drain().await, 1);
    assert_eq!(world.results("e").await, [Lost, Succeeded]);
}

async fn a_paused_worker_cannot_finish_its_successors_claim(world: &World) {
    let shop = world.shop("stripe");
    let mut calls = shop.hold("*");
    shop.accept([paid("e", 1)]).await;
    let start = || Running::start(world.inbox.worker().concurrency(1).lease(DAY));
    let paused_worker = start();
    let paused = calls.next().await;
    world.clock.advance(DAY);
    let next_worker = start();
    let successor = calls.next().await;

    drop(paused);
    paused_worker.stop().await;
    assert_eq!(world.state("e").await, State::Running);
    successor
        .end
        .send(Err(Failure::permanent("the successor's word")))
        .unwrap();
    next_worker.stop().await;
    assert_eq!(
        (world.state("e").await, world.results("e").await),
        (State::TerminalFailure, vec![Lost, Rejected])
    );
}

async fn a_handler_that_loses_its_lease_is_cancelled(world: &World) {
    let shop = world.shop("stripe");
    let mut calls = shop.hold("*");
    shop.accept([paid("e", 1)]).await;
    let worker = Running::start(world.inbox.worker().lease(Duration::from_millis(100)));
    let mut call = calls.next().await;
    world.inbox.erase(SHOP, "e", &operator()).await.unwrap();
    call.end.closed().await;
    worker.stop().await;
    assert_eq!(
        (world.state("e").await, world.results("e").await),
        (State::Dismissed, vec![Lost])
    );
}

async fn a_slow_handler_keeps_its_lease(world: &World) {
    let node = world.node_on(&Clock::system()).await;
    let shop = Endpoint::new(&node, SHOP, "stripe", |source| source);
    let lease = Duration::from_millis(1_500);
    shop.source.on("*", move |_| async move {
        tokio::time::sleep(2 * lease).await;
        Ok(())
    });
    shop.accept([paid("e", 1)]).await;
    assert_eq!(node.worker().lease(lease).drain().await.unwrap(), 1);
    assert_eq!(world.results("e").await, [Succeeded]);
}

async fn a_stop_waits_for_the_grace_time_and_hands_the_rest_back(world: &World) {
    let shop = world.shop_with("stripe", |source| source.retry([MINUTE]));
    let mut calls = shop.hold("*");
    shop.accept([paid("e", 1)]).await;

    let worker = Running::start(world.inbox.worker().grace(Duration::from_millis(10)));
    let cut_off = calls.next().await;
    worker.stop().await;
    assert!(cut_off.end.is_closed());

    let worker = Running::start(world.inbox.worker().grace(PATIENCE));
    let finishing = calls.next().await;
    tokio::join!(worker.stop(), async {
        assert_eq!(world.state("e").await, State::Running);
        finishing.end.send(Err(Failure::retry("once"))).unwrap();
    });
    // Had the hand-back counted, this failure would have been the last.
    assert_eq!(
        (world.state("e").await, world.results("e").await),
        (State::Retrying, vec![HandedBack, Failed])
    );
}

async fn concurrency_is_bounded_and_fair_between_sources(world: &World) {
    let flooded = world.shop("stripe");
    let quiet = Endpoint::new(&world.inbox, "quiet", "stripe", |source| source);
    let (mut flood, mut trickle) = (flooded.hold("*"), quiet.hold("*"));
    flooded
        .accept((0..20).map(|id| paid(&id.to_string(), 1)))
        .await;
    let worker = Running::start(world.inbox.worker().concurrency(4));
    let running = [flood.next().await, flood.next().await, flood.next().await];
    quiet.accept([paid("e", 1), paid("f", 1)]).await;
    let first = trickle.next().await;
    let stats = world.inbox.stats().await.unwrap();
    assert_eq!([0, 1].map(|at| stats[at].states[&State::Running]), [1, 3]);

    drop(first);
    assert_eq!(trickle.next().await.event.id(), "f");
    drop((running, flood));
    worker.stop().await;
}

async fn a_worker_sees_work_from_another_node(world: &World) {
    let shop = world.shop("stripe");
    let _ = shop.record("*");
    let worker = Running::start(world.inbox.worker());
    let elsewhere = Endpoint::new(&world.another_node().await, SHOP, "stripe", |source| source);
    for (endpoint, id) in [(&shop, "here"), (&elsewhere, "there")] {
        assert_eq!(endpoint.send(paid(id, 1)).await, Outcome::Accepted);
        world.wait_for(id, State::Delivered).await;
    }
    worker.stop().await;
}

async fn workers_on_two_nodes_share_the_events(world: &World) {
    let other = world.another_node().await;
    let nodes = [
        world.shop("line"),
        Endpoint::new(&other, SHOP, "line", |source| source),
    ];
    let ids: Vec<String> = (0..600).map(|id| id.to_string()).collect();
    nodes[0]
        .accept([batch(
            &ids.iter().map(|id| (&id[..], "")).collect::<Vec<_>>(),
        )])
        .await;
    let seen = nodes.each_ref().map(|node| node.record("*"));
    let (here, there) = tokio::join!(world.inbox.drain(), other.drain());
    assert_eq!(here.unwrap() + there.unwrap(), 600);
    let handled: HashSet<_> = seen
        .iter()
        .flat_map(|seen| seen())
        .map(|event| event.id().to_owned())
        .collect();
    assert_eq!(handled.len(), 600);
    assert_eq!(
        world.inbox.stats().await.unwrap()[0].states[&State::Delivered],
        600
    );
}
