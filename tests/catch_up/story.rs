//! Whatever befalls the receiver, each event takes effect once, and nobody has to do anything about it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::StreamExt;
use http::HeaderMap;
use oncehook_axum::Clock;
use oncehook_rig::cluster::Cluster;
use oncehook_rig::common::eventually;
use oncehook_rig::providers::{Kind, StandIn};
use oncehook_rig::receiver::{Endpoint, HOOK, OTHER_SECRET, SECRET, Server, Site};

/// Enough that each trouble leaves a gap of several pages.
const EVENTS: u64 = 2_200;

/// The application books an event once for each idempotency key, as the manual tells it to.
type Ledger = Arc<Mutex<BTreeMap<String, u64>>>;

async fn application(ledger: Ledger) -> Endpoint {
    let book = move |headers: HeaderMap, body: Bytes| async move {
        let event: serde_json::Value = serde_json::from_slice(&body).unwrap();
        let key = headers["webhook-id"].to_str().unwrap().to_owned();
        ledger
            .lock()
            .unwrap()
            .insert(key, event["data"].as_u64().unwrap());
    };
    Endpoint::of(axum::Router::new().fallback(book)).await
}

/// Each is sent once, whatever the answer.
async fn send(github: &StandIn, numbers: Range<u64>, at_once: usize) {
    let numbers = futures_util::stream::iter(numbers);
    let sent = numbers.for_each_concurrent(at_once, async |n| drop(github.send("push", n).await));
    sent.await;
}

async fn story<Outage>(store: &str, take_away: impl Fn() -> Outage, bring_back: impl Fn(Outage)) {
    let github = StandIn::start(Kind::GitHub, SECRET, Clock::system()).await;
    let ledger = Ledger::default();
    let site = Site::with_config(format!(
        r#"store = {store:?}
        [workers]
        lease = "5s"
        [sources.main]
        provider = "github"
        secrets = [{{ file = "secret" }}]
        catch_up = {{ {}, every = "2s", grace = "5s" }}
        forward_to = "{}"
        forward_secret = {{ value = "{OTHER_SECRET}" }}"#,
        github.setting(),
        application(ledger.clone()).await.url,
    ));
    let start = |secret| -> Server {
        site.write("secret", secret);
        let server = site.serve();
        github.aim_at(format!("{}{HOOK}", server.url));
        server
    };

    let mut server = start(SECRET);
    send(&github, 0..400, 32).await;
    // Killed with requests and forwards under way, and gone for the rest of these.
    let kill = async {
        send(&github, 400..500, 16).await;
        server.process.kill();
    };
    tokio::join!(kill, send(&github, 500..1_000, 16));

    let mut server = start(SECRET);
    send(&github, 1_000..1_300, 32).await;
    let outage = take_away();
    send(&github, 1_300..1_500, 200).await;
    bring_back(outage);
    send(&github, 1_500..1_700, 32).await;

    assert!(server.process.terminate().success());
    let server = start("a secret from the wrong environment");
    send(&github, 1_700..2_000, 32).await;
    // The server notices the file by itself, so some of the rest are refused too.
    site.write("secret", SECRET);
    send(&github, 2_000..EVENTS, 32).await;

    let booked = || BTreeSet::from_iter(ledger.lock().unwrap().values().copied()).len() as u64;
    while let so_far @ ..EVENTS = booked() {
        eventually("more effects", async || (booked() > so_far).then_some(())).await;
    }
    assert_eq!(ledger.lock().unwrap().len() as u64, EVENTS);
    assert_eq!(site.event_ids().len() as u64, EVENTS);
    let log = server.process.stderr();
    assert!(log.contains("bad_signature"), "the secret was never wrong");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("inbox.db");
    let hold_its_lock = || {
        let intruder = rusqlite::Connection::open(&store).unwrap();
        // The server's writer rarely lets go of it.
        while intruder.execute_batch("BEGIN IMMEDIATE").is_err() {}
        intruder
    };
    story(store.to_str().unwrap(), hold_its_lock, drop).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn on_postgres() {
    let cluster = Cluster::start("", &[]);
    story(
        &cluster.database(),
        || cluster.crash(),
        |()| cluster.restart(),
    )
    .await;
}
