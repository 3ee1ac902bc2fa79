//! What `oncehook inbox` shows of consumers, and does to them.

use std::time::{Duration, SystemTime};

use oncehook_axum::testing::Provider;
use oncehook_axum::{Clock, Inbox, Verifier};
use oncehook_rig::common::wait_for;
use oncehook_rig::receiver::{SECRET, Site, column, invoice, stripe};
use serde_json::json;

use crate::destinations::{Application, REFUSAL, settled};

/// Stdout and then stderr, with one space between words.
#[track_caller]
fn said(site: &Site, command: &str, code: i32) -> String {
    let ran = site.inbox(&Vec::from_iter(command.split(' '))).exits(code);
    Vec::from_iter((ran.stdout + &ran.stderr).split_whitespace()).join(" ")
}

#[track_caller]
pub(crate) fn assert_says(site: &Site, command: &str, code: i32, parts: &[&str]) {
    let text = said(site, command, code);
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

fn audited(site: &Site) -> Vec<String> {
    let mut actions = column(&site.inbox(&["audit", "--json"]).json_lines(), "action");
    actions.reverse();
    actions
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pause_holds_across_a_restart_until_it_is_undone() {
    let app = Application::start().await;
    let site = Site::new("stripe", &(app.table("held", "") + &app.table("free", "")));
    let mut server = site.serve();
    server.send(stripe("a")).await.accepted();
    settled(&site, 1);
    assert_says(
        &site,
        "pause main hold",
        2,
        &["no consumer named hold", "held"],
    );
    assert_says(&site, "pause mian", 2, &["mian"]);
    assert_says(
        &site,
        "pause main held --reason deploy",
        0,
        &["Paused held of main"],
    );

    assert!(server.process.terminate().success());
    let server = site.serve();
    server.send(stripe("b")).await.accepted();
    assert_eq!(app.ids("free", 2), ["a", "b"]);
    assert_says(
        &site,
        "stats",
        0,
        &["main held paused 1 0 0 1", "held is paused"],
    );
    assert_eq!(app.ids("held", 0), ["a"]);

    assert_says(&site, "pause main", 0, &["Paused every consumer of main"]);
    assert_says(&site, "resume main free", 2, &["resume the source itself"]);
    let resumed = site.inbox(&["resume", "main", "--json"]).json_lines();
    assert_eq!(
        resumed,
        [json!({ "source": "main", "consumer": null, "paused": false })]
    );
    assert_eq!(app.ids("held", 2), ["a", "b"]);
    assert_says(
        &site,
        "audit",
        0,
        &["pause main - deploy held", "resume main"],
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn events_are_listed_exported_and_retried_for_one_consumer() {
    let app = Application::start().await;
    let site = Site::new(
        "stripe",
        &(app.table("app", "") + &app.table("refusing", "")),
    );
    let server = site.serve();
    server.send(stripe("a")).await.accepted();
    settled(&site, 1);
    assert_says(
        &site,
        "list",
        0,
        &["CONSUMERS", "app: delivered, refusing: terminal_failure"],
    );
    assert_says(
        &site,
        "show main a",
        0,
        &["app delivered 1", "CONSUMER ATTEMPT STARTED"],
    );
    for command in ["list --json", "export"] {
        let count = |consumer| {
            let command = format!("{command} --state terminal_failure --consumer {consumer}");
            site.inbox(&Vec::from_iter(command.split(' ')))
                .exits(0)
                .json_lines()
                .len()
        };
        assert_eq!(["app", "refusing"].map(count), [0, 1], "{command}");
    }

    assert_says(&site, "retry --consumer app", 0, &["Retrying 0 events"]);
    assert_says(&site, "retry main a --consumer other", 2, &["named other"]);
    said(&site, "retry main a --consumer app", 0);
    settled(&site, 1);
    assert_eq!(
        [app.ids("app", 0).len(), app.ids("refusing", 0).len()],
        [2, 1]
    );
    assert_says(
        &site,
        "retry --consumer refusing",
        0,
        &["Retrying 1 event."],
    );
    settled(&site, 1);
    assert_eq!(
        [app.ids("app", 0).len(), app.ids("refusing", 0).len()],
        [2, 2]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_applications_answer_is_guarded_like_the_payload() {
    let app = Application::start().await;
    let site = Site::new("stripe", &app.table("refusing", ""));
    let server = site.serve();
    server.send(stripe("a")).await.accepted();
    settled(&site, 1);
    for command in ["show main a", "show main a --json", "list --json", "stats"] {
        assert!(!said(&site, command, 0).contains("private"), "{command}");
    }
    assert!(!server.process.stderr().contains("private"));
    assert!(audited(&site).is_empty());

    assert_says(
        &site,
        "show main a --answers",
        0,
        &["refusing, attempt 1:", REFUSAL],
    );
    let lines = site
        .inbox(&["show", "main", "a", "--answers", "--json"])
        .json_lines();
    assert_eq!(
        lines,
        [json!({ "consumer": "refusing", "attempt": 1, "body": REFUSAL })]
    );
    assert_eq!(audited(&site), ["reveal", "reveal"]);
    assert!(!said(&site, "export", 0).contains("private"));
    said(&site, "erase main a", 0);
    assert_says(&site, "show main a --answers", 2, &["pruned or erased"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn stats_name_a_destination_that_is_down_and_events_that_none_wants() {
    let app = Application::start().await;
    let tables = app.table("down", "where.data = 4200") + &app.table("picky", "types = ['x']");
    let site = Site::new("stripe", &tables);
    let server = site.serve();
    for id in ["a", "b", "c"] {
        server.send(stripe(id)).await.accepted();
    }
    let other = oncehook_rig::receiver::sign("stripe", invoice("d", 1));
    server.send(other).await.accepted();
    wait_for("both notices", || {
        let text = said(&site, "stats", 0);
        let notices = ["down has been down since", "main: 1 that no consumer wants"];
        notices.iter().all(|it| text.contains(it)).then_some(())
    });
    assert_says(
        &site,
        "remove-consumer main down",
        2,
        &["take it out and reload first"],
    );
    assert!(audited(&site).is_empty());
}

#[tokio::test]
async fn a_consumer_that_is_gone_shows_as_absent_until_it_is_removed() {
    let site = Site::new("stripe", "");
    let clock = Clock::manual(SystemTime::now() - Duration::from_secs(3600));
    let inbox = Inbox::builder(site.path("oncehook.db")).clock(clock);
    let inbox = inbox.open().await.unwrap();
    let source = inbox.source("main", Verifier::new("stripe", [SECRET]).unwrap());
    let source = source.build().unwrap();
    source.consumer("gone").on("*", |_| async { Ok(()) });
    let stripe = Provider::new(&source, SECRET).unwrap();
    stripe.deliver(invoice("a", 1)).await.unwrap();
    inbox.close().await;

    assert_says(
        &site,
        "stats",
        0,
        &["main gone absent 1", "no process has gone"],
    );
    assert_says(&site, "remove-consumer main gone", 0, &["1 event waiting"]);
    assert!(!said(&site, "stats", 0).contains("absent"));
    assert_says(&site, "list", 0, &["gone: "]);
    assert_eq!(audited(&site), ["remove_consumer"]);
}
