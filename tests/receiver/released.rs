//! Inboxes in `released` were written by the first release's own `oncehook serve`, which was then killed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use oncehook_axum::{Draft, Profile};
use oncehook_rig::cluster::Cluster;
use oncehook_rig::common::{eventually, oncehook, run};
use oncehook_rig::receiver::{Reply, SECRET, Server, Site, sign};
use oncehook_rig::sender::{Act, Hook, Seen, text};
use oncehook_rig::superset::assert_still_shown;
use serde_json::{Value, json};

/// Each is also a source's name.
const PROVIDERS: [&str; 5] = ["stripe", "github", "shopify", "paddle", "standard-webhooks"];
/// It had no destination.
const IDLE: &str = "paddle";
/// Each as it is kept, and as a site has it. The newest events are only in the log.
const SQLITE_FILES: [(&str, &str); 2] = [
    ("inbox.sqlite", "oncehook.db"),
    ("inbox.sqlite-wal", "oncehook.db-wal"),
];

fn kept(file: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("tests/receiver/released").join(file)
}

/// One release of the command, on one store.
struct Node {
    site: Site,
    command: Box<dyn Fn() -> Command>,
}

impl Node {
    /// The clock is the real one, so nothing may expire for a century.
    fn new(store: &str, destination: impl Fn(&str) -> Option<String>) -> Self {
        let source = |name| {
            let keep = ["bodies", "attempts", "keys", "quarantine"];
            let keep = keep.map(|what| format!("keep_{what} = '100y'\n")).concat();
            let forward = destination(name).map(|url| format!("forward_to = '{url}'"));
            format!(
                "[sources.{name}]\nprovider = '{name}'\nsecrets = [{{ value = '{SECRET}' }}]\n\
                 retry = ['5s']\n{keep}{}\n",
                forward.unwrap_or_default()
            )
        };
        let workers = "[workers]\nname = 'worker'\nlease = '5s'";
        let sources = PROVIDERS.map(source).concat();
        Self {
            site: Site::with_config(format!("store = '{store}'\n{workers}\n{sources}")),
            command: Box::new(oncehook),
        }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = (self.command)();
        command.args(args).current_dir(self.site.path(""));
        command
    }

    fn serve(&self) -> Server {
        Server::start(&mut self.command(&["serve", "--listen", "127.0.0.1:0"]))
    }

    fn inbox(&self, args: &[&str]) -> Vec<Value> {
        let ran = run(self.command(&["inbox", "--json"]).args(args));
        ran.exits(0).json_lines()
    }

    fn events(&self) -> Vec<Value> {
        self.inbox(&["list", "--all"])
    }

    async fn until_there_are(&self, count: usize, state: &str) {
        eventually(state, async || {
            let events = self.inbox(&["list", "--all", "--state", state]);
            (events.len() == count).then_some(())
        })
        .await;
    }

    fn show(&self) -> Value {
        let histories = ["delivered", "dead", "erased", "retrying", "running"];
        json!({
            "events": self.events(),
            "histories": histories.map(|id| self.inbox(&["show", "stripe", id])),
            "quarantine": self.inbox(&["quarantine", "--all"]),
            "audit": self.inbox(&["audit"]),
        })
    }
}

fn event(provider: &str, id: &str, note: &str) -> Draft {
    let body = json!({ "id": id, "type": "a.b", "event_type": "a.b", "note": note });
    let sample = Profile::builtin(provider).unwrap().sample();
    sample.with_body(body.to_string()).with_event_id(id)
}

async fn send(server: &Server, provider: &str, draft: Draft) -> Reply {
    let path = format!("/hooks/{provider}");
    server.try_send(&path, sign(provider, draft)).await.unwrap()
}

/// The idempotency key of each event that was forwarded.
fn keys(seen: &[Seen]) -> BTreeMap<String, &str> {
    let name =
        |it: &Seen| ["oncehook-source", "oncehook-event-id"].map(|name| it.header(name).to_owned());
    let keys = seen
        .iter()
        .map(|it| (name(it).join(" "), it.header("webhook-id")));
    keys.collect()
}

async fn opens_whole_and_carries_on(store: &str, shown: &str, restore: impl FnOnce(&Site)) {
    let hook = Hook::answering(200).await;
    let node = Node::new(store, |_| Some(hook.url.clone()));
    restore(&node.site);
    let then: Value = serde_json::from_slice(&std::fs::read(kept(shown)).unwrap()).unwrap();
    assert_still_shown(&then["shown"], &node.show(), "");

    let server = node.serve();
    let events = then["shown"]["events"].as_array().unwrap();
    for stored in events {
        let (source, id) = (text(&stored["source"]), text(&stored["event_id"]));
        let repeat = send(&server, &source, event(&source, &id, "")).await;
        assert!(repeat.is_replayed(), "{source} {id}: {repeat:?}");
        assert_eq!(repeat.essence().1, stored["correlation_id"]);
    }
    let conflict = send(&server, "stripe", event("stripe", "delivered", "other")).await;
    conflict.refused(409, "conflict");
    assert_eq!(
        node.inbox(&["quarantine", "--all"]).len(),
        1,
        "it is kept once"
    );

    node.inbox(&["retry", "--state", "terminal_failure"]);
    node.until_there_are(events.len(), "delivered").await;
    let seen = hook.seen();
    let (keys, unfinished) = (
        keys(&seen),
        events.iter().filter(|it| it["state"] != "delivered"),
    );
    assert_eq!(keys.len(), unfinished.count(), "{keys:?}");
    for (name, key) in keys {
        assert!(
            name.starts_with(IDLE) || then["keys"][&name] == key,
            "{name}"
        );
    }
    for request in &seen {
        assert_eq!(request.json()["id"], request.header("oncehook-event-id"));
    }
}

#[tokio::test]
async fn a_sqlite_inbox_opens_whole_with_its_log_and_carries_on() {
    let restore = |site: &Site| {
        for (from, to) in SQLITE_FILES {
            std::fs::copy(kept(from), site.path(to)).unwrap();
        }
    };
    opens_whole_and_carries_on("oncehook.db", "sqlite.json", restore).await;
}

#[tokio::test]
async fn a_postgres_inbox_opens_whole_and_carries_on() {
    let (address, dump) = (Cluster::shared().database(), kept("inbox.sql"));
    let restore =
        |_: &Site| Cluster::shared().restore(&address, &std::fs::read_to_string(dump).unwrap());
    opens_whole_and_carries_on(&address, "postgres.json", restore).await;
}

/// `save` is called straight after the kill, since any command would tidy the log away.
async fn write(store: &str, shown: &str, save: impl FnOnce(&Site)) {
    let hook = Hook::scripted(|seen, _| match seen.header("oncehook-event-id") {
        "dead" => Act::Status(400),
        "retrying" => Act::Status(500),
        "running" => Act::Hold(200),
        _ => Act::Status(200),
    });
    let hook = hook.await;
    let binary = std::env::var_os("ONCEHOOK_RELEASED").expect("name the released binary");
    let node = Node {
        command: Box::new(move || Command::new(&binary)),
        ..Node::new(store, |name| (name != IDLE).then(|| hook.url.clone()))
    };
    let accept = async |server: &Server, provider, id| {
        let reply = send(server, provider, event(provider, id, "")).await;
        reply.accepted()
    };

    let mut server = node.serve();
    for provider in PROVIDERS.into_iter().filter(|name| *name != IDLE) {
        let first = accept(&server, provider, "delivered").await;
        (send(&server, provider, event(provider, "delivered", "")).await).repeats(&first);
        accept(&server, provider, "dead").await;
    }
    accept(&server, "stripe", "erased").await;
    let conflict = send(&server, "stripe", event("stripe", "delivered", "other")).await;
    conflict.refused(409, "conflict");
    node.until_there_are(5, "delivered").await;
    node.until_there_are(4, "terminal_failure").await;
    node.inbox(&["erase", "stripe", "erased", "--actor", "on-call"]);
    server.process.terminate();

    let mut server = node.serve();
    accept(&server, IDLE, "waiting").await;
    accept(&server, "stripe", "retrying").await;
    node.until_there_are(1, "retrying").await;
    accept(&server, "stripe", "running").await;
    eventually("the attempt", async || (hook.held() > 0).then_some(())).await;
    server.process.kill();
    save(&node.site);
    let then = json!({ "shown": node.show(), "keys": keys(&hook.seen()) });
    std::fs::write(kept(shown), format!("{then:#}\n")).unwrap();
}

#[tokio::test]
#[ignore = "it was run once, with ONCEHOOK_RELEASED naming the released binary"]
async fn write_with_the_released_binary() {
    std::fs::create_dir(kept("")).expect("a kept store is never written again");
    let save = |site: &Site| {
        for (to, from) in SQLITE_FILES {
            std::fs::copy(site.path(from), kept(to)).unwrap();
        }
    };
    write("oncehook.db", "sqlite.json", save).await;
    let address = Cluster::shared().database();
    let save =
        |_: &Site| std::fs::write(kept("inbox.sql"), Cluster::shared().dump(&address)).unwrap();
    write(&address, "postgres.json", save).await;
}
