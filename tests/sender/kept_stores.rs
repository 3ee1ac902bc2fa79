//! Stores that each format's first release wrote, in `kept`, open whole and carry on.

use std::path::{Path, PathBuf};
use std::time::Duration;

use oncehook_rig::common::Process;
use oncehook_rig::sender::*;
use oncehook_rig::superset;
use oncehook_sender::{Policy, SenderBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::superset::assert_still_shown;
use crate::payloads::on_disk;

const FORMATS: [&str; 2] = ["1", "2"];
/// Of format 1, written by the first release's own `oncehook sender`.
const RELEASED: &str = "released";
/// Known only while a store is written, so that opening one dials none of its old ports.
const HOST: &str = "kept.test";

fn kept(format: &str, file: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/sender/kept").join(format).join(file)
}

/// The sender's clock is the real one, so nothing may fall due or expire for a century.
fn settings(sender: SenderBuilder) -> SenderBuilder {
    let century = HOUR * 24 * 36_500;
    sender
        .key("0f".repeat(32))
        .policy(Policy::BitzOrcas)
        .retry([century])
        .keep_attempts(century)
        .redelivery_window(century)
        .circuit_limit(2)
}

fn settings_for_writing(sender: SenderBuilder) -> SenderBuilder {
    settings(sender).resolver(|_| Ok(vec![[127, 0, 0, 1].into()]))
}

async fn open(format: &str, file: &str) -> Rig {
    let folder = TempDir::new().unwrap();
    std::fs::copy(kept(format, file), folder.path().join("sender.db")).unwrap();
    Rig::start_in(folder, settings).await
}

async fn fill(rig: &Api, host: &str) {
    let subscribe = async |status, event_type| {
        let url = Hook::answering(status).await.url.replace("127.0.0.1", host);
        rig.subscribe_to(&url, &[event_type]).await
    };
    let raise = async |id: &str, event_type: &str, status: &str| {
        let event = json!({"event_id": id, "event_type": event_type, "data": {"note": id}});
        let delivery = text(&rig.post("/v1/events", event).await.is(202)["delivery_ids"][0]);
        rig.once(&delivery, "status", status).await;
        delivery
    };
    let rotated = subscribe(200, "taken").await;
    let delivered = raise("delivered", "taken", "DELIVERED").await;
    let again = json!({"force": true, "reason": "asked for"});
    rig.redeliver(&delivered, again).await.is(202);
    rig.once(&delivered, "attempt_count", 2).await;
    raise("erased", "taken", "DELIVERED").await;
    assert!(rig.delete("/v1/events/erased/payload").await.status < 300);
    let secret = json!({"secret": "the-next-secret"});
    rig.rotate(&rotated, secret).await.is(200);

    subscribe(500, "unavailable").await;
    raise("retrying", "unavailable", "RETRYING").await;
    subscribe(404, "refused").await;
    raise("failed", "refused", "FAILED").await;
    raise("breaks-the-circuit", "refused", "FAILED").await;
    raise("held", "refused", "PENDING").await;

    let disabled = subscribe(200, "unwanted").await;
    let status = json!({"status": "DISABLED"});
    rig.update(&disabled, status).await.is(200);
    rig.register(&format!("http://{host}/unverified"), &["taken"])
        .await;
}

/// All that the API shows of a store.
async fn show(api: &Api) -> Value {
    let mut endpoints = Vec::new();
    for endpoint in api.list("/v1/webhook-endpoints").await {
        let mut deliveries = Vec::new();
        for delivery in api.deliveries(&text(&endpoint["endpoint_id"])).await {
            let attempts = api.attempts(&text(&delivery["delivery_id"])).await;
            let id = text(&delivery["event_id"]);
            let event = api.get(&format!("/v1/events/{id}")).await.is(200);
            deliveries.push(json!({"delivery": delivery, "event": event, "attempts": attempts}));
        }
        endpoints.push(json!({"endpoint": endpoint, "deliveries": deliveries}));
    }
    json!({
        "endpoints": endpoints,
        "dead_letters": api.list("/v1/dead-letters").await,
        "alerts": api.list("/v1/alerts").await,
        "audit": api.list("/v1/audit").await,
        "queue": api.get("/v1/queue").await.is(200),
    })
}

fn shown_then(format: &str) -> Value {
    serde_json::from_slice(&std::fs::read(kept(format, "sender.json")).unwrap()).unwrap()
}

/// Replaces what names each secret by its place in `names`, which keeps only which secrets are the same.
fn number_secrets(shown: &mut Value, names: &mut Vec<String>) {
    match shown {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| number_secrets(item, names)),
        Value::Object(fields) => {
            for (field, value) in fields {
                if field == "secret_hash" || field == "key_id" {
                    let name: String = text(value).chars().take(12).collect();
                    names.push(name.clone());
                    *value = json!(names.iter().position(|known| *known == name));
                }
                number_secrets(value, names);
            }
        }
        _ => {}
    }
}

#[tokio::test]
async fn the_hashes_of_secrets_in_format_1_are_neither_shown_nor_kept() {
    let mut hashes = Vec::new();
    number_secrets(&mut shown_then("1"), &mut hashes);
    hashes.retain(|hash| !hash.is_empty());
    let folder = TempDir::new().unwrap();
    let store = folder.path().join("sender.db");
    std::fs::copy(kept("1", "sender.sqlite"), store).unwrap();
    assert!(
        hashes.len() > 1
            && hashes
                .iter()
                .all(|hash| on_disk(folder.path(), hash.as_bytes()))
    );

    // It is killed, so that no orderly close can have tidied the file.
    let mut process =
        Process::spawn(command(folder.path(), "").env("ONCEHOOK_SENDER_KEY", "0f".repeat(32)));
    process.url();
    process.kill();
    let rig = open("1", "sender.sqlite").await;
    let shown = show(&rig).await.to_string();
    for hash in hashes {
        assert!(!shown.contains(&hash) && !on_disk(folder.path(), hash.as_bytes()));
    }
    assert!(rig.sql("UPDATE attempts SET key_id = ''").is_err());
}

#[tokio::test]
async fn each_format_opens_whole_and_carries_on() {
    for format in FORMATS.into_iter().chain([RELEASED]) {
        let rig = open(format, "sender.sqlite").await;
        let (mut then, mut now) = (shown_then(format), show(&rig).await);
        if matches!(format, "1" | RELEASED) {
            number_secrets(&mut then, &mut Vec::new());
            number_secrets(&mut now, &mut Vec::new());
        }
        assert_still_shown(&then, &now, "");
        let endpoints = rig.list("/v1/webhook-endpoints").await;
        let statuses = json!([
            "ACTIVE",
            "ACTIVE",
            "CIRCUIT_BROKEN",
            "DISABLED",
            "UNVERIFIED"
        ]);
        assert_eq!(column(&endpoints, "status"), statuses);

        let repeat =
            json!({"event_id": "erased", "event_type": "taken", "data": {"note": "erased"}});
        assert_eq!(rig.post("/v1/events", repeat).await.json["duplicate"], true);

        // Sending the held event takes its sealed payload and its endpoint's sealed secret.
        let (hook, broken) = (
            Hook::answering(200).await,
            text(&endpoints[2]["endpoint_id"]),
        );
        let moved = rig.update(&broken, json!({"url": hook.url})).await.is(200);
        rig.meet_challenge(&moved).await;
        let held = &hook.wait_for(1).await[0];
        assert_eq!(held.json()["data"], json!({"note": "held"}));
        assert!(held.verifies("bitzorcas", SECRET));
    }
}

#[tokio::test]
async fn each_format_sends_again_what_was_in_flight_at_a_crash() {
    for format in FORMATS {
        let rig = open(format, "crashed.sqlite").await;
        let endpoint = text(&rig.list("/v1/webhook-endpoints").await[0]["endpoint_id"]);
        let delivery = text(&rig.deliveries(&endpoint).await[0]["delivery_id"]);
        rig.once(&delivery, "attempt_count", 2).await;
        assert_eq!(rig.attempts(&delivery).await[0]["result"], "unknown");
    }
}

/// It has a file of its own, since it changes as soon as it is opened.
async fn write_a_crashed_store(to: &Path) {
    let short_lease = Duration::from_millis(100);
    let rig = Rig::start(|sender| settings_for_writing(sender).lease(short_lease)).await;
    let hook = Hook::hanging().await;
    rig.subscribe(&hook.url.replace("127.0.0.1", HOST)).await;
    rig.raise().await;
    hook.wait_for(1).await;
    rig.sql(&format!("VACUUM INTO '{}'", to.display())).unwrap();
}

#[tokio::test]
#[ignore = "run it once, for a new format"]
async fn write_the_newest_format() {
    let format = FORMATS[FORMATS.len() - 1];
    std::fs::create_dir(kept(format, "")).expect("a kept store is never written again");
    write_a_crashed_store(&kept(format, "crashed.sqlite")).await;
    let rig = Rig::start(settings_for_writing).await;
    fill(&rig, HOST).await;
    std::fs::write(
        kept(format, "sender.json"),
        format!("{:#}\n", show(&rig).await),
    )
    .unwrap();
    let folder = rig.stop().await;
    std::fs::copy(
        folder.path().join("sender.db"),
        kept(format, "sender.sqlite"),
    )
    .unwrap();
}

#[tokio::test]
#[ignore = "it was run once, with ONCEHOOK_RELEASED naming the released binary"]
async fn write_with_the_released_binary() {
    let binary = std::env::var_os("ONCEHOOK_RELEASED").expect("name the released binary");
    std::fs::create_dir(kept(RELEASED, "")).expect("a kept store is never written again");
    let flags = "--policy bitzorcas --retry 100y --keep-attempts 100y --redelivery-window 100y --circuit-limit 2 \
        --tokens tokens.toml";
    let folder = TempDir::new().unwrap();
    let tokens = "[tokens.admin]\norg = 'org_a'\nrole = 'admin'\ntoken.value = 'admin'";
    std::fs::write(folder.path().join("tokens.toml"), tokens).unwrap();
    let mut process = Process::spawn(
        std::process::Command::new(binary)
            .args(command(folder.path(), flags).get_args())
            .env("ONCEHOOK_SENDER_KEY", "0f".repeat(32))
            .current_dir(&folder),
    );
    let api = Api::new(process.url(), "admin");
    fill(&api, "localhost").await;
    let shown = format!("{:#}\n", show(&api).await);
    std::fs::write(kept(RELEASED, "sender.json"), shown).unwrap();
    assert!(process.terminate().success());
    let store = folder.path().join("sender.db");
    std::fs::copy(store, kept(RELEASED, "sender.sqlite")).unwrap();
}

#[tokio::test]
async fn a_new_store_has_small_pages_as_the_released_one_does() {
    for rig in [
        Rig::start(settings).await,
        open(RELEASED, "sender.sqlite").await,
    ] {
        let store = rusqlite::Connection::open(rig.store()).unwrap();
        let size = store.pragma_query_value(None, "page_size", |row| row.get(0));
        assert_eq!(size, Ok(4096));
    }
}
