//! Stores that each format's first release wrote, in `tests/kept`, open whole and carry on.

mod format_2;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use oncehook_inbox::Outcome::{Accepted, Conflict, Duplicate};
use oncehook_inbox::testing::Draft;
use oncehook_inbox::{Failure, Filter, Item};
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::cluster::Cluster;
use crate::superset::assert_still_shown;
use crate::world::*;

const FORMATS: [&str; 2] = ["1", "2"];
/// What follows the name of a SQLite inbox in those of its files. Format 1 has only the first.
const SQLITE_SUFFIXES: [&str; 2] = ["", "-refused"];

pub(crate) fn kept(format: &str, file: &str) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    tests.join("kept").join(format).join(file)
}

/// When the stores were written, by their clock.
pub(crate) fn written_at() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_798_000_000)
}

/// Between them, these sources write to every table.
struct Sources {
    stripe: Endpoint,
    shopify: Endpoint,
    bitzorcas: Endpoint,
    hubspot: Endpoint,
}

impl Sources {
    fn of(world: &World) -> Self {
        let plain = |provider| Endpoint::new(&world.inbox, provider, provider, |source| source);
        Self {
            stripe: world.shop_with("stripe", |source| {
                source.order_by("account_key", Some("created"))
            }),
            shopify: plain("shopify"),
            bitzorcas: Endpoint::new(&world.inbox, "bitzorcas", "bitzorcas", |source| {
                source.mark_unhandled_unsupported()
            }),
            hubspot: plain("hubspot"),
        }
    }
}

/// Its type is its id, so that each can have a handler of its own.
fn named(id: &str, note: &str) -> Draft {
    body(json!({"id": id, "type": id, "note": note, "pending_webhooks": 1}))
}

fn in_order(id: &str, created: u64) -> Draft {
    body(json!({"id": id, "type": "ordered", "account_key": "a", "created": created}))
}

fn with_query() -> Draft {
    Draft::new(r#"[{"eventId": 1}]"#).with_url("https://example.com/in?app=café")
}

pub(crate) async fn fill(world: &World) {
    let Sources {
        stripe,
        shopify,
        bitzorcas,
        hubspot,
    } = Sources::of(world);
    let worker = || world.inbox.worker().name("worker");
    for id in ["pruned", "erased", "delivered"] {
        let _ = stripe.record(id);
    }
    let _ = bitzorcas.record("another type");
    let source = &stripe.source;
    source.on("retrying", |_| async { Err(Failure::retry("later")) });
    source.on("failed", |_| async { Err(Failure::permanent("never")) });

    world.clock.set(written_at() - 31 * DAY);
    stripe.accept([named("pruned", "")]).await;
    worker().drain().await.unwrap();
    world.clock.set(written_at());
    world.inbox.apply_retention().await.unwrap();

    let ids = ["erased", "delivered", "retrying", "failed", "accepted"];
    stripe.accept(ids.map(|id| named(id, ""))).await;
    let sample = bitzorcas.provider.sample().with_event_id("unsupported");
    bitzorcas.accept([sample]).await;
    worker().drain().await.unwrap();
    world
        .inbox
        .erase(SHOP, "erased", &operator())
        .await
        .unwrap();
    assert_eq!(stripe.send(named("delivered", "")).await, Duplicate);

    let inline = stripe.begin_inline(named("inline", "")).await.unwrap();
    let response = http::Response::builder().status(201).header("etag", "kept");
    inline.finish(response.body("done".into()).unwrap()).await;
    let unanswered = stripe.begin_inline(named("unanswered", "")).await.unwrap();
    unanswered.fail("the handler failed").await;

    for note in ["released", "quarantined"] {
        assert_eq!(stripe.send(named("accepted", note)).await, Conflict);
    }
    world.release_oldest().await;
    let orders = [("first", "orders/create"), ("relabelled", "orders/paid")];
    shopify
        .accept(orders.map(|(id, topic)| order(id, topic, "a")))
        .await;
    assert_eq!(
        shopify.send(order("twin", "orders/create", "a")).await,
        Duplicate
    );
    hubspot.accept([with_query()]).await;

    // One is handled, one is running when its worker dies, and one is parked behind that.
    let mut calls = stripe.hold("ordered");
    let ordered = [("handled", 5), ("running", 6), ("parked", 4)];
    stripe
        .accept(ordered.map(|(id, at)| in_order(id, at)))
        .await;
    let running = Running::start(worker());
    drop(calls.next().await);
    let mut cut_off = calls.next().await;
    assert_eq!(cut_off.event.id(), "running");
    running.kill().await;
    cut_off.end.closed().await;
}

/// All that the API shows of a store.
pub(crate) async fn show(world: &World) -> Value {
    let inbox = &world.inbox;
    let payload = async |item: Item| match inbox.payload(&item).await {
        Ok(payload) => {
            let headers = payload.headers.iter();
            let headers: Vec<_> = headers
                .map(|(name, value)| [name.as_str(), value.to_str().unwrap()])
                .collect();
            let body = str::from_utf8(&payload.body).unwrap();
            json!({"headers": headers, "query": payload.query, "body": body})
        }
        Err(_) => Value::Null,
    };
    let (mut events, mut quarantine) = (Vec::new(), Vec::new());
    for event in world.events().await {
        let source = match &event.tenant {
            Some(tenant) => format!("{}/{tenant}", event.source),
            None => event.source,
        };
        let detail = inbox.show(&source, &event.event_id).await.unwrap();
        let history = &detail.revisions[event.revision as usize - 1];
        let item = Item::revision(source, event.event_id, event.revision);
        events.push(json!({"history": history, "payload": payload(item).await}));
    }
    for entry in world.quarantine().await {
        let item = Item::quarantined(entry.number);
        quarantine.push(json!({"entry": entry, "payload": payload(item).await}));
    }
    json!({
        "events": events,
        "quarantine": quarantine,
        "audit": inbox.audit(&Filter::new()).await.unwrap().items,
        "stats": inbox.stats().await.unwrap(),
    })
}

async fn show_all(world: &World, format: &str) -> Value {
    let mut shown = show(world).await;
    if format != "1" {
        shown["format_2"] = format_2::show(world).await;
    }
    shown
}

async fn restored_sqlite(format: &str) -> Backend {
    let backend = Backend::sqlite().await;
    for suffix in SQLITE_SUFFIXES {
        let file = kept(format, &format!("inbox.sqlite{suffix}"));
        if file.exists() {
            std::fs::copy(file, backend.address.clone() + suffix).unwrap();
        }
    }
    backend
}

async fn restored_postgres(format: &str) -> Backend {
    let backend = Backend::postgres().await;
    let dump = std::fs::read_to_string(kept(format, "inbox.sql")).unwrap();
    Cluster::shared().restore(&backend.address, &dump);
    backend
}

async fn opened(backend: Backend) -> World {
    let world = World::new(backend).await;
    world.clock.set(written_at());
    world
}

async fn opens_whole_and_carries_on(backend: Backend, format: &str, shown: &str) {
    let world = opened(backend).await;
    let then = serde_json::from_slice(&std::fs::read(kept(format, shown)).unwrap()).unwrap();
    assert_still_shown(&then, &show_all(&world, format).await, "");
    if format != "1" {
        format_2::carries_on(&world).await;
    }
    carries_on(world).await;
}

/// For a store that holds what [`fill`] wrote.
pub(crate) async fn carries_on(world: World) {
    let states: BTreeSet<_> = world
        .events()
        .await
        .iter()
        .map(|event| event.state)
        .collect();
    assert!(states.len() >= 6, "{states:?}");

    let Sources {
        stripe,
        shopify,
        bitzorcas,
        hubspot,
    } = Sources::of(&world);
    for id in [
        "pruned",
        "erased",
        "delivered",
        "retrying",
        "failed",
        "accepted",
    ] {
        let resent = json!({"pending_webhooks": 0, "note": "", "type": id, "id": id});
        assert_eq!(stripe.send(body(resent)).await, Duplicate, "{id}");
    }
    assert_eq!(stripe.send(named("accepted", "released")).await, Duplicate);
    assert_eq!(
        stripe.send(named("accepted", "quarantined")).await,
        Conflict
    );
    assert_eq!(
        shopify.send(order("twin", "orders/create", "a")).await,
        Duplicate
    );
    assert_eq!(world.quarantine().await.len(), 2, "each is kept once");
    assert_eq!(stripe.send(named("pruned", "other")).await, Conflict);
    assert_eq!(hubspot.send(with_query()).await, Duplicate);
    let spent = bitzorcas.provider.sample().with_event_id("another");
    assert_ne!(bitzorcas.send(spent).await, Accepted);
    let kept = stripe.begin_inline(named("inline", "")).await.unwrap_err();
    assert_eq!(
        (kept.status().as_u16(), &kept.body()[..]),
        (201, &b"done"[..])
    );
    assert_eq!(kept.headers()["etag"], "kept");

    world.clock.advance(DAY);
    assert_eq!(world.release_oldest().await.revision, 3);
    stripe.accept([named("new", ""), named("newer", "")]).await;
    assert_eq!(stripe.send(named("unanswered", "")).await, Duplicate);
    let handled = stripe.record("*");
    world.drain().await;
    let describe = |event: oncehook_inbox::Event| {
        let stale = if event.is_stale() { " stale" } else { "" };
        format!("{} {}{stale}", event.id(), event.attempt())
    };
    let mut handled: Vec<_> = handled().into_iter().map(describe).collect();
    handled.sort();
    assert_eq!(
        handled.join(", "),
        "accepted 1, accepted 1, accepted 1, new 1, newer 1, parked 1 stale, retrying 2, running 2, unanswered 2"
    );
    world.close().await;
}

#[tokio::test]
async fn each_sqlite_format_opens_whole_and_carries_on() {
    for format in FORMATS {
        opens_whole_and_carries_on(restored_sqlite(format).await, format, "sqlite.json").await;
    }
}

#[tokio::test]
async fn each_postgres_format_opens_whole_and_carries_on() {
    for format in FORMATS {
        opens_whole_and_carries_on(restored_postgres(format).await, format, "postgres.json").await;
    }
}

#[tokio::test]
#[ignore = "run it once, for a new format"]
async fn write_the_newest_format() {
    let format = FORMATS[FORMATS.len() - 1];
    std::fs::create_dir(kept(format, "")).expect("a kept store is never written again");
    let written = async |backend| {
        let world = World::new(backend).await;
        fill(&world).await;
        format_2::fill(&world).await;
        world.inbox.close().await;
        world.backend
    };
    let sqlite = written(Backend::sqlite().await).await;
    for suffix in SQLITE_SUFFIXES {
        let file = kept(format, &format!("inbox.sqlite{suffix}"));
        std::fs::copy(sqlite.address.clone() + suffix, file).unwrap();
    }
    let postgres = written(Backend::postgres().await).await;
    let dump = Cluster::shared().dump(&postgres.address);
    std::fs::write(kept(format, "inbox.sql"), dump).unwrap();

    // Only now, since looking finishes the chores that a store should be kept with.
    for (backend, file) in [(sqlite, "sqlite.json"), (postgres, "postgres.json")] {
        let world = opened(backend).await;
        let shown = show_all(&world, format).await;
        std::fs::write(kept(format, file), format!("{shown:#}\n")).unwrap();
        world.close().await;
    }
}
