//! Holds that no everyday statement reads a whole table. A new version of SQLite may choose another plan, and with
//! few rows nothing else would show it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use rusqlite::{Statement, StatementStatus};

use crate::testing::{self, Draft, Provider};
use crate::{Failure, Filter, Inbox, Operator, Prune, Verifier, lock};

/// More than a page of a list, and than any other test here stores.
const MOST_ROWS: i32 = 100;

static LONG_SCANS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(super) fn note(sql: &str, statement: &Statement) {
    if statement.reset_status(StatementStatus::FullscanStep) > MOST_ROWS {
        lock(&LONG_SCANS).insert(sql.to_owned());
    }
}

#[tokio::test]
async fn no_step_in_an_events_life_reads_a_whole_table() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), testing::clock());
    let inbox = Inbox::builder(folder.path().join("inbox.db")).clock(clock.clone());
    let inbox = inbox.open().await.unwrap();
    let verifier = Verifier::new("stripe", ["secret"]).unwrap();
    let source = inbox.source("shop", verifier).index("customer", "customer");
    let source = source.order_by("customer", Some("created"));
    let source = source.build().unwrap();
    source.on("*", |event| async move {
        match event.attempt() {
            1 => Err(Failure::retry_after(Duration::from_secs(1), "not yet")),
            _ => Ok(()),
        }
    });
    let stripe = Provider::new(&source, "secret").unwrap();
    let operator = Operator::new("operator", "tidying");

    for number in 0..MOST_ROWS + 20 {
        let body = format!(
            r#"{{"id": "evt_{number}", "type": "paid", "created": 1, "customer": "c{number}"}}"#
        );
        for _ in 0..2 {
            let reply = stripe.deliver(Draft::new(body.clone())).await.unwrap();
            assert_eq!(reply.status(), 202);
        }
        for _ in 0..2 {
            assert_eq!(inbox.drain().await.unwrap(), 1);
            clock.advance(Duration::from_secs(30));
        }
        inbox.flush_activity().await.unwrap();
    }
    inbox.stats().await.unwrap();
    for filter in [Filter::new(), Filter::new().field("customer", "c1")] {
        assert!(!inbox.list(&filter).await.unwrap().items.is_empty());
    }
    let prune = Prune::older_than(Duration::from_secs(3_000)).keys();
    // Keys stay for as long as the provider may repeat an event.
    for wait in [Duration::ZERO, Duration::from_secs(60 * 86_400)] {
        clock.advance(wait);
        inbox.prune(&prune, &operator).await.unwrap();
    }
    assert!(inbox.list(&Filter::new()).await.unwrap().items.is_empty());
    assert_eq!(*lock(&LONG_SCANS), BTreeSet::new());
}
