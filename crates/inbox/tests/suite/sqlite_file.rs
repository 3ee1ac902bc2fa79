//! What only the SQLite store's files can show.

use std::path::Path;

use oncehook_inbox::testing::Provider;
use oncehook_inbox::{ErrorKind, Filter, Inbox, Operator, Outcome};
use serde_json::json;

use crate::backend::Backend;
use crate::world::*;

fn files(world: &World) -> Vec<Vec<u8>> {
    let folder = std::fs::read_dir(Path::new(&world.backend.address).parent().unwrap()).unwrap();
    folder
        .map(|file| std::fs::read(file.unwrap().path()).unwrap())
        .collect()
}

#[tokio::test]
async fn an_erased_payload_is_in_no_file() {
    let world = World::new(Backend::sqlite().await).await;
    let shop = world.shop("shopify");
    let private = |id, copies| {
        order(id, "orders/create", "a")
            .with_body(json!("private words ".repeat(copies)).to_string())
    };
    let is_on_disk = || {
        files(&world)
            .iter()
            .any(|bytes| String::from_utf8_lossy(bytes).contains("private words"))
    };
    for (draft, outcome) in [
        (private("1", 1), Outcome::Accepted),
        (private("1", 9_000), Outcome::Conflict),
        (private("twin", 1), Outcome::Duplicate),
    ] {
        assert_eq!(shop.send(draft).await, outcome);
    }
    world.release_oldest().await;
    assert!(is_on_disk());
    let node = world.another_node().await;
    for id in ["1", "twin"] {
        node.erase(SHOP, id, &operator()).await.unwrap();
    }
    assert!(!is_on_disk());
}

#[tokio::test]
async fn an_erased_customer_is_in_no_file() {
    let world = World::new(Backend::sqlite().await).await;
    let shop = world.shop_with("stripe", |source| source.index("email", "email"));
    let (address, stale) = ("jane@example.com", Provider::new(&shop.source, "whsec_old"));
    let hers = |amount| body(json!({"id": "e", "email": address, "amount": amount}));
    shop.accept([hers(1)]).await;
    assert_eq!(shop.send(hers(2)).await, Outcome::Conflict);
    stale.unwrap().deliver(hers(3)).await.unwrap();
    let (inbox, who) = (&world.inbox, Operator::new("support", address));
    inbox.retry(SHOP, "e", &who).await.unwrap();

    let filter = Filter::new().field("email", address);
    assert_eq!(
        inbox.erase_matching(&filter, &who).await.unwrap().refused,
        1
    );
    for bytes in files(&world) {
        assert!(!String::from_utf8_lossy(&bytes).contains(address));
    }
}

#[tokio::test]
async fn a_reader_that_holds_the_log_is_reported_until_it_goes() {
    let world = World::new(Backend::sqlite().await).await;
    let open = || rusqlite::Connection::open(&world.backend.address).unwrap();
    let (reader, writer) = (open(), open());
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM events")
        .unwrap();
    assert_eq!(world.inbox.store_warning().await.unwrap(), None);

    let fill = "PRAGMA synchronous = OFF; CREATE TABLE filler AS SELECT zeroblob(34 << 20)";
    writer.execute_batch(fill).unwrap();
    let warning = world.inbox.store_warning().await.unwrap().unwrap();
    assert!(
        warning.contains("inbox.db-wal has grown to 34 MiB"),
        "{warning}"
    );
    drop(reader);
    assert_eq!(world.inbox.store_warning().await.unwrap(), None);
}

#[tokio::test]
async fn pruned_space_is_used_again() {
    let backend = Backend::sqlite().await;
    let (mut world, mut sizes) = (World::new(backend).await, Vec::new());
    for round in 0..3 {
        let shop = world.shop("stripe");
        let _ = shop.record("*");
        shop.accept(
            (0..20)
                .map(|id| body(json!({"id": format!("{round}-{id}"), "pad": "x".repeat(50_000)}))),
        )
        .await;
        world.drain().await;
        world.clock.advance(31 * DAY);
        world.inbox.apply_retention().await.unwrap();
        world.inbox.close().await;
        sizes.push(files(&world).iter().map(Vec::len).sum::<usize>());
        world = World::new(world.backend).await;
    }
    assert!(sizes[2] < sizes[0] * 11 / 10, "{sizes:?}");
}

#[tokio::test]
async fn ids_and_signed_bytes_are_known_before_and_after_their_keys_are_filed() {
    let world = World::new(Backend::sqlite().await).await;
    let node = async || Endpoint::new(&world.another_node().await, SHOP, "line", |source| source);
    let (writers, idle) = ([node().await, node().await], node().await);
    let ids: Vec<String> = (0..80_000).map(|id| id.to_string()).collect();
    let items: Vec<(&str, &str)> = ids.iter().map(|id| (&id[..], "")).collect();
    let github = async || {
        Endpoint::new(&world.another_node().await, "code", "github", |source| {
            source
        })
    };
    let push = |id: &str, bytes: u32| {
        body(json!({"ref": bytes}))
            .with_event_id(id)
            .with_event_type("push")
    };
    let code = github().await;
    code.accept([push("filed", 1)]).await;
    idle.accept([batch(&items[..100])]).await;
    // A batch that ends with a repeat has its first try undone, and its places given out again.
    for (number, new) in items[100..].chunks(7_990).enumerate() {
        let repeat = if number < 2 { &items[..1] } else { &[] };
        writers[number % 2]
            .accept([batch(&[new, repeat].concat())])
            .await;
    }
    let sample: Vec<_> = items.iter().copied().step_by(37).collect();
    for endpoint in [&writers[0], &idle, &node().await] {
        assert_eq!(endpoint.send(batch(&sample)).await, Outcome::Duplicate);
        for item in [items[0], items[14_464], items[79_999]] {
            assert_eq!(endpoint.send(batch(&[item])).await, Outcome::Duplicate);
        }
    }
    code.accept([push("unfiled", 2)]).await;
    for endpoint in [&code, &github().await] {
        for bytes in [1, 2] {
            assert_eq!(
                endpoint.send(push("replay", bytes)).await,
                Outcome::Duplicate
            );
        }
    }
    let file = rusqlite::Connection::open(&world.backend.address).unwrap();
    let unfiled = "SELECT count(*), max(filed.seq), min(seq) FILTER (WHERE filed.seq IS NULL)
                   FROM events LEFT JOIN event_keys filed USING (key, seq)";
    let [events, newest_filed, oldest_unfiled]: [i64; 3] = file
        .query_one(unfiled, [], |row| {
            Ok([row.get(0)?, row.get(1)?, row.get(2)?])
        })
        .unwrap();
    assert!(events == 80_002 && newest_filed > 79_000 && oldest_unfiled > 80_002 - 65_536);
}

#[tokio::test]
async fn a_newer_format_is_answered_as_broken() {
    let world = World::new(Backend::sqlite().await).await;
    let shop = world.shop("stripe");
    world.inbox.health().await.unwrap();
    rusqlite::Connection::open(&world.backend.address)
        .unwrap()
        .execute_batch("PRAGMA user_version = 999")
        .unwrap();
    assert_eq!(shop.send(paid("e", 1)).await, Outcome::StoreBroken);
    assert_eq!(
        world.inbox.health().await.unwrap_err().kind(),
        ErrorKind::Broken
    );
    assert!(
        Inbox::open(&world.backend.address)
            .await
            .unwrap_err()
            .to_string()
            .contains("newer release")
    );
}

#[tokio::test]
async fn looking_for_an_inbox_makes_none() {
    let backend = Backend::sqlite().await;
    let error = Inbox::builder(&backend.address)
        .must_exist()
        .open()
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(!Path::new(&backend.address).exists());
}
