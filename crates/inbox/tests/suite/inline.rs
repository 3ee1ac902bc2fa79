//! Handlers that run inside their request.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use oncehook_inbox::AttemptResult::*;
use oncehook_inbox::{Clock, Failure, Item, Outcome, Reply, State};

use crate::world::*;

on_every_store!(
    a_kept_response_goes_to_every_repeat,
    the_start_of_a_final_refusal_is_shown_with_the_payload,
    a_passing_failure_is_not_kept,
    what_a_deploy_or_a_proxy_can_answer_is_not_kept,
    a_large_response_is_kept_as_its_status,
    a_concurrent_repeat_waits_for_the_result,
    a_late_finisher_cannot_overwrite_its_successor,
    a_run_renews_its_lease,
    only_a_queued_repeat_hands_an_inline_event_to_workers,
    a_retry_clears_the_kept_response,
    a_released_event_runs_with_its_next_delivery,
    a_released_event_that_a_worker_has_begun_stays_with_workers,
    a_batch_runs_for_its_unhandled_items,
    admitting_an_event_whose_handler_runs_is_a_duplicate,
);

fn response(status: u16, text: &'static str) -> Response<Bytes> {
    let headers = Response::builder()
        .header("content-type", "text/plain")
        .header("set-cookie", "session=private");
    headers.status(status).body(text.into()).unwrap()
}

fn said(reply: Reply) -> (Outcome, u16, Bytes) {
    (
        reply.outcome(),
        reply.status().as_u16(),
        reply.body().clone(),
    )
}

fn impatient(world: &World) -> Endpoint {
    world.shop_with("stripe", |source| {
        source.inline_wait(Duration::ZERO).inline_lease(DAY)
    })
}

async fn a_kept_response_goes_to_every_repeat(world: &World) {
    let shop = world.shop("stripe");
    for (id, status, state, outcome) in [
        ("a", 201, State::Delivered, Outcome::Accepted),
        ("b", 400, State::TerminalFailure, Outcome::HandlerRejected),
        ("c", 410, State::TerminalFailure, Outcome::HandlerRejected),
        ("d", 422, State::TerminalFailure, Outcome::HandlerRejected),
    ] {
        let run = shop.begin_inline(paid(id, 1)).await.unwrap();
        assert_eq!(
            world.state(id).await,
            State::Running,
            "stored before the handler runs"
        );
        let first = run.finish(response(status, "done")).await;
        assert_eq!(first.headers()["set-cookie"], "session=private");
        assert_eq!((world.state(id).await, first.outcome()), (state, outcome));

        for repeat in [
            shop.begin_inline(paid(id, 1)).await.unwrap_err(),
            shop.deliver(paid(id, 1)).await,
        ] {
            assert_eq!(repeat.correlation_id(), first.correlation_id());
            assert_eq!(repeat.headers()["content-type"], "text/plain");
            assert!(!repeat.headers().contains_key("set-cookie"));
            assert_eq!(said(repeat), (Outcome::Duplicate, status, "done".into()));
        }
    }
}

async fn the_start_of_a_final_refusal_is_shown_with_the_payload(world: &World) {
    let shop = world.shop("stripe");
    let long = "no such plan ".repeat(200).leak();
    for status in [500, 422] {
        let run = shop.begin_inline(paid("e", 1)).await.unwrap();
        run.finish(response(status, long)).await;
    }
    let payload = world.inbox.payload(&Item::event(SHOP, "e")).await.unwrap();
    let answers = payload.answers.iter().map(|it| (it.attempt, &it.body[..]));
    assert_eq!(Vec::from_iter(answers), [(2, &long.as_bytes()[..2048])]);
}

async fn a_passing_failure_is_not_kept(world: &World) {
    let shop = world.shop("stripe");
    let begin = async || shop.begin_inline(paid("e", 1)).await.unwrap();
    for status in [500, 408, 429] {
        assert_eq!(
            begin()
                .await
                .finish(response(status, "later"))
                .await
                .status(),
            status
        );
    }
    let failed = begin().await.fail("it panicked").await;
    assert_eq!(
        (failed.outcome(), failed.status().as_u16()),
        (Outcome::HandlerFailed, 500)
    );
    drop(begin().await);
    world.wait_for("e", State::Retrying).await;
    let last = begin().await;
    assert_eq!(last.events()[0].attempt(), 6);
    let reply = last.finish(response(200, "done")).await;
    assert_eq!(
        reply.correlation_id(),
        world.history("e").await.event.correlation_id
    );
    assert_eq!(
        world.results("e").await,
        [Failed, Failed, Failed, Panicked, HandedBack, Succeeded]
    );
    assert_eq!(world.history("e").await.attempts[1].http_status, Some(408));
}

async fn what_a_deploy_or_a_proxy_can_answer_is_not_kept(world: &World) {
    let shop = world.shop("stripe");
    for status in [301, 302, 304, 308, 401, 403, 404, 405, 409, 413, 425] {
        let run = shop.begin_inline(paid("e", 1)).await.unwrap();
        let reply = run.finish(response(status, "elsewhere")).await;
        assert_eq!(
            said(reply),
            (Outcome::HandlerFailed, status, "elsewhere".into())
        );
        assert_eq!(world.state("e").await, State::Retrying);
    }
    let run = shop.begin_inline(paid("e", 1)).await.unwrap();
    run.finish(response(200, "done")).await;
    assert_eq!(world.state("e").await, State::Delivered);
}

async fn a_large_response_is_kept_as_its_status(world: &World) {
    let shop = world.shop_with("stripe", |source| source.max_kept_response(4));
    for (text, kept) in [("four", "four"), ("five!", "")] {
        let first = shop
            .begin_inline(paid(text, 1))
            .await
            .unwrap()
            .finish(response(201, text))
            .await;
        assert_eq!(first.body(), text);
        assert_eq!(
            said(shop.begin_inline(paid(text, 1)).await.unwrap_err()),
            (Outcome::Duplicate, 201, kept.into())
        );
    }
}

async fn a_concurrent_repeat_waits_for_the_result(world: &World) {
    let shop = impatient(world);
    let patient = Endpoint::new(&world.another_node().await, SHOP, "stripe", |source| {
        source.inline_wait(PATIENCE)
    });
    let run = shop.begin_inline(paid("e", 1)).await.unwrap();
    let waiting = tokio::spawn(async move { patient.begin_inline(paid("e", 1)).await });
    for refused in [
        shop.begin_inline(paid("e", 1)).await.unwrap_err(),
        shop.deliver(paid("e", 1)).await,
    ] {
        assert_eq!(
            (refused.outcome(), refused.status().as_u16()),
            (Outcome::InProgress, 503)
        );
    }
    run.finish(response(200, "done")).await;
    assert_eq!(
        said(waiting.await.unwrap().unwrap_err()),
        (Outcome::Duplicate, 200, "done".into())
    );
}

async fn a_late_finisher_cannot_overwrite_its_successor(world: &World) {
    let shop = impatient(world);
    let paused = shop.begin_inline(paid("e", 1)).await.unwrap();
    world.clock.advance(DAY);
    let successor = shop.begin_inline(paid("e", 1)).await.unwrap();
    paused.finish(response(200, "late")).await;
    assert_eq!(world.state("e").await, State::Running);
    successor.finish(response(200, "successor")).await;
    assert_eq!(shop.deliver(paid("e", 1)).await.body(), "successor");
    assert_eq!(world.results("e").await, [Lost, Succeeded]);
}

async fn a_run_renews_its_lease(world: &World) {
    let node = world.node_on(&Clock::system()).await;
    let lease = Duration::from_millis(1_500);
    let shop = Endpoint::new(&node, SHOP, "stripe", |source| {
        source.inline_lease(lease).inline_wait(2 * lease)
    });
    let _run = shop.begin_inline(paid("e", 1)).await.unwrap();
    let started = std::time::Instant::now();
    assert_eq!(
        shop.begin_inline(paid("e", 1)).await.unwrap_err().outcome(),
        Outcome::InProgress
    );
    assert!(started.elapsed() >= 2 * lease, "the repeat gave up early");
}

async fn only_a_queued_repeat_hands_an_inline_event_to_workers(world: &World) {
    let shop = impatient(world);
    let seen = shop.record("*");
    let _crashed = shop.begin_inline(paid("e", 1)).await.unwrap();
    world.clock.advance(DAY);
    assert_eq!(world.drain().await, 0);
    assert_eq!(
        said(shop.deliver(paid("e", 1)).await),
        (Outcome::Duplicate, 202, "".into())
    );
    assert_eq!(
        shop.begin_inline(paid("e", 1)).await.unwrap_err().status(),
        202
    );
    assert_eq!(world.drain().await, 1);
    assert_eq!(seen()[0].attempt(), 2);
    assert_eq!(world.results("e").await, [Lost, Succeeded]);
}

async fn a_retry_clears_the_kept_response(world: &World) {
    let shop = world.shop("stripe");
    let _ = shop.record("*");
    shop.begin_inline(paid("e", 1))
        .await
        .unwrap()
        .finish(response(400, "no"))
        .await;
    world.inbox.retry(SHOP, "e", &operator()).await.unwrap();
    assert_eq!(world.drain().await, 0);
    shop.begin_inline(paid("e", 1))
        .await
        .unwrap()
        .finish(response(200, "yes"))
        .await;
    assert_eq!(shop.deliver(paid("e", 1)).await.body(), "yes");

    world.inbox.erase(SHOP, "e", &operator()).await.unwrap();
    assert_eq!(
        said(shop.deliver(paid("e", 1)).await),
        (Outcome::Duplicate, 200, "".into())
    );
}

async fn a_released_event_runs_with_its_next_delivery(world: &World) {
    let shop = world.shop_with("stripe", |source| source.versions(["1"]));
    assert_eq!(
        shop.begin_inline(paid("e", 1)).await.unwrap_err().outcome(),
        Outcome::UnsupportedVersion
    );
    world.release_oldest().await;
    shop.begin_inline(paid("e", 1))
        .await
        .unwrap()
        .finish(response(200, "done"))
        .await;
    assert_eq!(world.results("e").await, [Succeeded]);
}

async fn a_released_event_that_a_worker_has_begun_stays_with_workers(world: &World) {
    let shop = world.shop_with("stripe", |source| source.versions(["1"]));
    shop.source
        .on("*", |_| async { Err(Failure::retry("later")) });
    shop.send(paid("e", 1)).await;
    world.release_oldest().await;
    world.drain().await;
    let repeat = shop.begin_inline(paid("e", 1)).await.unwrap_err();
    assert_eq!(repeat.outcome(), Outcome::Duplicate);
    assert_eq!(world.state("e").await, State::Retrying);
}

async fn a_batch_runs_for_its_unhandled_items(world: &World) {
    let shop = world.shop("line");
    let run = async |items: &[(&str, &str)], status| {
        let run = shop.begin_inline(batch(items)).await.unwrap();
        let mut ids: Vec<String> = run
            .events()
            .iter()
            .map(|event| event.id().to_owned())
            .collect();
        run.finish(response(status, "")).await;
        ids.sort();
        ids
    };
    assert_eq!(run(&[("1", "a")], 200).await, ["1"]);
    assert_eq!(run(&[("1", "a"), ("2", "b")], 500).await, ["2"]);
    let refused = shop
        .begin_inline(batch(&[("1", "changed"), ("3", "c")]))
        .await
        .unwrap_err();
    assert_eq!(refused.outcome(), Outcome::Conflict);
    assert_eq!(
        run(&[("1", "a"), ("2", "b"), ("3", "c"), ("4", "d")], 200).await,
        ["2", "3", "4"]
    );
    assert!(
        world
            .events()
            .await
            .iter()
            .all(|event| event.state == State::Delivered)
    );
}

async fn admitting_an_event_whose_handler_runs_is_a_duplicate(world: &World) {
    let shop = impatient(world);
    let _run = shop.begin_inline(paid("e", 1)).await.unwrap();
    let admitted = shop.source.admit("{}", "e", "invoice.paid").await;
    assert_eq!(admitted.unwrap(), Outcome::Duplicate);
}
