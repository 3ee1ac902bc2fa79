//! A destination that fails as a whole, and events that only look like one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use oncehook_inbox::*;
use serde_json::json;

use crate::world::*;

on_every_store!(
    a_weeks_outage_ends_with_no_dead_letter_and_in_order,
    a_lone_event_outlasts_an_outage,
    poison_spends_its_schedule_and_holds_nothing_up,
    a_wall_of_poison_is_not_the_only_probe,
    a_step_back_of_the_clock_holds_nothing,
);

const PROBE: Duration = Duration::from_secs(30);

/// It fails while it is down, and always for the type `poison`.
#[derive(Clone, Default)]
struct Application {
    is_down: Arc<AtomicBool>,
    taken: Arc<Mutex<Vec<String>>>,
}

impl Application {
    fn behind(shop: &Endpoint, is_down: bool) -> Self {
        let application = Self::default();
        application.is_down.store(is_down, Ordering::SeqCst);
        let ours = application.clone();
        shop.source
            .consumer("app")
            .retry([MINUTE, MINUTE])
            .on("*", move |event| {
                let fails =
                    ours.is_down.load(Ordering::SeqCst) || event.event_type() == Some("poison");
                ours.taken
                    .lock()
                    .unwrap()
                    .extend((!fails).then(|| event.id().to_owned()));
                async move {
                    if fails {
                        Err(Failure::outage("502"))
                    } else {
                        Ok(())
                    }
                }
            });
        application
    }

    fn taken(&self) -> Vec<String> {
        self.taken.lock().unwrap().clone()
    }
}

async fn stats(world: &World) -> ConsumerStats {
    world
        .inbox
        .stats()
        .await
        .unwrap()
        .remove(0)
        .consumers
        .remove(0)
}

async fn a_weeks_outage_ends_with_no_dead_letter_and_in_order(world: &World) {
    let shop = world.shop_with("stripe", |source| source.order_by("account", None));
    let (application, began) = (Application::behind(&shop, true), world.clock.now());
    let change =
        |n: u32| body(json!({"id": format!("{}-{n:03}", n % 3), "type": "t", "account": n % 3}));
    shop.accept((0..30).map(change)).await;
    world.drain().await;
    for hour in 0..7 * 24 {
        shop.accept([change(30 + hour)]).await;
        world.clock.advance(60 * MINUTE);
        assert_eq!(
            (world.drain().await, world.drain().await),
            (1, 0),
            "one probe at hour {hour}"
        );
        assert_eq!(stats(world).await.down_since, Some(began));
    }
    assert!(world.history("0-000").await.attempts.len() <= 2);

    application.is_down.store(false, Ordering::SeqCst);
    world.clock.advance(PROBE);
    world.drain().await;
    let after = stats(world).await;
    assert_eq!(
        (after.states[&State::Delivered], after.down_since),
        (198, None)
    );
    for account in ["0", "1", "2"] {
        assert!(
            application
                .taken()
                .iter()
                .filter(|id| id.starts_with(account))
                .is_sorted()
        );
    }
}

async fn a_lone_event_outlasts_an_outage(world: &World) {
    let shop = world.shop("stripe");
    let application = Application::behind(&shop, true);
    shop.accept([paid("a", 1)]).await;
    for _ in 0..20 {
        assert_eq!(world.drain().await, 1);
        world.clock.advance(DAY);
    }
    assert!(stats(world).await.down_since.is_some());
    application.is_down.store(false, Ordering::SeqCst);
    world.drain().await;
    assert_eq!(world.state("a").await, State::Delivered);
}

async fn poison_spends_its_schedule_and_holds_nothing_up(world: &World) {
    let shop = world.shop("stripe");
    let application = Application::behind(&shop, false);
    shop.accept([event("poison", "poison")]).await;
    for round in 1..=8 {
        world.drain().await;
        shop.accept([paid(&round.to_string(), 1)]).await;
        world.drain().await;
        assert_eq!(application.taken().len(), round);
        world.clock.advance(2 * MINUTE);
    }
    assert_eq!(world.state("poison").await, State::TerminalFailure);

    // An operator's retry starts afresh, so its first failure may be the destination's again.
    world
        .inbox
        .retry(SHOP, "poison", &operator())
        .await
        .unwrap();
    assert_eq!(world.drain().await, 1);
    let results = world.results("poison").await;
    assert_eq!(results.last(), Some(&AttemptResult::Deferred));
}

async fn a_wall_of_poison_is_not_the_only_probe(world: &World) {
    let shop = world.shop("stripe");
    let application = Application::behind(&shop, false);
    shop.accept((0..100).map(|n| event(&n.to_string(), "poison")))
        .await;
    for _ in 0..3 {
        world.drain().await;
        world.clock.advance(PROBE);
    }
    shop.accept([paid("sound", 1)]).await;
    for _ in 0..2 {
        world.drain().await;
        world.clock.advance(PROBE);
    }
    assert_eq!(application.taken(), ["sound"]);
}

async fn a_step_back_of_the_clock_holds_nothing(world: &World) {
    let shop = world.shop("stripe");
    shop.source.consumer("app").rate(1, Duration::from_secs(1));
    let application = Application::behind(&shop, true);
    shop.accept([paid("a", 1)]).await;
    world.drain().await;
    application.is_down.store(false, Ordering::SeqCst);
    world.clock.set(world.clock.now() - DAY);
    world.drain().await;
    assert_eq!(application.taken(), ["a"]);
}
