//! When a worker looks for work. From outside, that shows only as a delay.

use super::*;
use crate::testing::{self, Draft, Provider};
use crate::{Inbox, Operator, Verifier};

#[test]
fn polling_slows_as_a_worker_idles_or_its_store_slows() {
    let ms = Duration::from_millis;
    for (idle, survey, poll) in [
        (0, 0, 10),
        (1_000, 1, 50),
        (0, 4, 40),
        (0, 900, 500),
        (60_000, 0, 500),
    ] {
        assert_eq!(poll_after(ms(idle), ms(survey)), ms(poll));
    }
    assert_eq!(poll_after(Duration::MAX, ms(0)), POLL);
}

/// Each step sends some events to a source and fills the slots. No handler ends, and no event ages.
async fn rests_after(steps: &[(&str, usize)]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let inbox = Inbox::builder(folder.path().join("inbox.db")).clock(testing::clock());
    let inbox = inbox.open().await.unwrap();
    let providers = HashMap::from(["stream", "other", "ordered"].map(|name| {
        let mut source = inbox.source(name, Verifier::new("stripe", ["secret"]).unwrap());
        if name == "ordered" {
            source = source.order_by("type", None);
        }
        let source = source.build().unwrap();
        source.on("*", |_| std::future::pending());
        (name, Provider::new(&source, "secret").unwrap())
    }));
    let mut shift = Shift::new(inbox.worker());
    for (step, (name, events)) in steps.iter().enumerate() {
        for number in 0..*events {
            let body = format!(r#"{{"id": "evt_{step}_{number}", "type": "paid"}}"#);
            let reply = providers[name].deliver(Draft::new(body)).await.unwrap();
            assert_eq!(reply.status(), 202);
        }
        shift.surveyed_at = None;
        assert!(shift.fill().await.unwrap());
    }
    shift.rests_until.is_some()
}

#[tokio::test]
async fn only_a_worker_that_keeps_up_with_a_stream_rests() {
    assert!(rests_after(&[("stream", 2)]).await);
    assert!(!rests_after(&[("stream", 1)]).await);
    assert!(!rests_after(&[("stream", 40)]).await);
}

#[tokio::test]
async fn a_stream_holds_up_no_other_queue() {
    assert!(rests_after(&[("other", 1), ("stream", 2)]).await);
    assert!(!rests_after(&[("other", 40), ("stream", 2)]).await);
    assert!(!rests_after(&[("ordered", 1), ("stream", 2)]).await);
}

/// Its handler never ends.
async fn inbox_with_four_events(store: &str) -> Inbox {
    let inbox = Inbox::builder(store).clock(testing::clock());
    let inbox = inbox.open().await.unwrap();
    let source = inbox.source("shop", Verifier::new("stripe", ["secret"]).unwrap());
    let source = source.build().unwrap();
    source.on("*", |_| std::future::pending());
    let stripe = Provider::new(&source, "secret").unwrap();
    for number in 0..4 {
        let body = format!(r#"{{"id": "evt_{number}", "type": "paid"}}"#);
        let reply = stripe.deliver(Draft::new(body)).await.unwrap();
        assert_eq!(reply.status(), 202);
    }
    inbox
}

#[tokio::test]
async fn only_handlers_that_have_been_quick_are_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    let inbox = inbox_with_four_events(folder.path().join("inbox.db").to_str().unwrap()).await;
    let mut shift = Shift::new(inbox.worker().concurrency(1));
    shift.fill().await.unwrap();
    assert_eq!(shift.wave.waits_for(), 0);

    let (lane, _) = *shift.in_hand.values().next().unwrap();
    shift.lanes[lane].durations.slowest = Duration::ZERO;
    shift.worker.concurrency = 4;
    shift.fill().await.unwrap();
    assert_eq!(shift.wave.waits_for(), 3);
}

async fn a_pause_stops_the_claim_that_follows_a_survey(store: &str) {
    let inbox = inbox_with_four_events(store).await;
    let mut shift = Shift::new(inbox.worker().concurrency(1));
    shift.fill().await.unwrap();
    let mut starts_one_more = async || {
        let before = shift.started;
        shift.worker.concurrency = shift.running + 1;
        shift.surveyed_at = Some(Instant::now() + Duration::from_secs(3_600));
        shift.fill().await.unwrap();
        shift.started > before
    };
    let operator = Operator::new("operator", "a bad deploy");
    for consumer in [None, Some("default")] {
        inbox.pause("shop", consumer, &operator).await.unwrap();
        assert!(!starts_one_more().await);
        inbox.resume("shop", consumer, &operator).await.unwrap();
        assert!(starts_one_more().await);
    }
}

#[tokio::test]
async fn a_pause_needs_no_new_survey_on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("inbox.db");
    a_pause_stops_the_claim_that_follows_a_survey(file.to_str().unwrap()).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_pause_needs_no_new_survey_on_postgres() {
    let database = oncehook_rig_stores::cluster::Cluster::shared().database();
    a_pause_stops_the_claim_that_follows_a_survey(&database).await;
}
