//! The troubles that the overview shows before they are grave.

use std::time::{Duration, SystemTime};

use oncehook_inbox::{Clock, Inbox};

use crate::rig::{Visitor, admin, receive, source};

/// Each headline, and whether it is grave.
async fn troubles(admin: &Visitor) -> Vec<(String, bool)> {
    let found = admin.get("/console/api/troubles").await.json();
    let items = found["items"].as_array().unwrap().iter();
    items
        .map(|it| {
            (
                it["headline"].as_str().unwrap().to_owned(),
                it["is_grave"] == true,
            )
        })
        .collect()
}

#[tokio::test]
async fn a_backlog_is_named_early_only_if_it_is_large() {
    let (folder, clock) = (
        tempfile::tempdir().unwrap(),
        Clock::manual(SystemTime::now()),
    );
    let inbox = Inbox::builder(folder.path().join("inbox.db")).clock(clock.clone());
    let inbox = inbox.open().await.unwrap();
    for (name, count) in [("few", 19), ("many", 20)] {
        let shop = source(&inbox, name);
        shop.on("*", |_| async { Ok(()) });
        for number in 0..count {
            receive(&shop, &format!("evt_{number}")).await;
        }
    }
    let admin = admin(&inbox).await;
    clock.advance(Duration::from_secs(29));
    assert_eq!(troubles(&admin).await, []);
    clock.advance(Duration::from_secs(2));
    let growing = ("many: a growing backlog of 20 events".to_owned(), false);
    assert_eq!(troubles(&admin).await, [growing]);
    inbox.drain().await.unwrap();
    assert_eq!(troubles(&admin).await, []);
}

#[tokio::test]
async fn a_reader_that_holds_the_log_is_named_until_it_goes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("inbox.db");
    let admin = admin(&Inbox::open(&path).await.unwrap()).await;
    let [reader, writer] = [(); 2].map(|()| rusqlite::Connection::open(&path).unwrap());
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM events")
        .unwrap();
    let fill = "PRAGMA synchronous = OFF; CREATE TABLE filler AS SELECT zeroblob(34 << 20)";
    writer.execute_batch(fill).unwrap();

    let held = ("The store's log keeps growing".to_owned(), false);
    assert_eq!(troubles(&admin).await, [held]);
    admin
        .get("/console/overview")
        .await
        .shows("never delete the file");
    drop(reader);
    assert_eq!(troubles(&admin).await, []);
}
