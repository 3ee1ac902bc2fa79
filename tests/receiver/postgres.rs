//! The operator's commands, with PostgreSQL as the store or as a copy's target.

use oncehook_rig::cluster::Cluster;
use oncehook_rig::common::{Process, eventually, oncehook, run};
use oncehook_rig::receiver::{HOOK, SECRET, Site, column, stripe};

use crate::consumers::assert_says;
use crate::destinations::{Application, settled};

fn configure(site: &Site, store: &str, tables: &str) {
    let source = "[sources.main]\nprovider = 'stripe'\nsecrets = [{ env = 'HOOK_SECRET' }]";
    site.write(
        "oncehook.toml",
        format!("store = {store:?}\n{source}\n{tables}"),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn consumers_are_paused_retried_dismissed_and_removed() {
    let (app, store) = (Application::start().await, Cluster::shared().database());
    let site = Site::with_config("");
    configure(
        &site,
        &store,
        &(app.table("held", "") + &app.table("refusing", "")),
    );
    let mut server = site.serve();
    server.send(stripe("a")).await.accepted();
    settled(&site, 1);
    assert_says(
        &site,
        "list",
        0,
        &["held: delivered, refusing: terminal_failure"],
    );
    assert_says(
        &site,
        "retry --consumer refusing",
        0,
        &["Retrying 1 event."],
    );
    assert_eq!(app.ids("refusing", 2), ["a", "a"]);
    settled(&site, 1);
    assert_says(&site, "dismiss main a --consumer refusing", 0, &[]);
    assert_says(&site, "list", 0, &["refusing: dismissed"]);

    assert_says(&site, "pause main held", 0, &["Paused held of main"]);
    server.send(stripe("b")).await.accepted();
    assert_eq!(app.ids("refusing", 3), ["a", "a", "b"]);
    assert_says(&site, "stats", 0, &["main held paused 1 0 0 1"]);
    assert_says(&site, "resume main held", 0, &[]);
    assert_eq!(app.ids("held", 2), ["a", "b"]);

    assert!(server.process.terminate().success());
    configure(&site, &store, &app.table("held", ""));
    assert_says(&site, "remove-consumer main refusing", 0, &[]);
    let audit = site.inbox(&["audit", "--json"]).json_lines();
    assert_eq!(
        column(&audit, "action")[..4],
        ["remove_consumer", "resume", "pause", "dismiss"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn replay_waits_for_what_the_destinations_make_of_an_event() {
    let (app, site) = (Application::start().await, Site::with_config(""));
    let tables = app.table("app", "") + &app.table("refusing", "types = ['bad']");
    configure(&site, &Cluster::shared().database(), &tables);
    let server = site.serve();
    for (event_type, code, said) in [
        ("good", 0, "accepted"),
        ("bad", 1, "terminal_failure for the consumer refusing"),
    ] {
        let mut replay = oncehook();
        replay.args([
            "replay",
            "--source",
            "main",
            "--wait",
            "--fresh-ids",
            "--json",
            "--type",
            event_type,
        ]);
        replay.args(["--to", &format!("{}{HOOK}", server.url)]);
        let ran = run(replay.current_dir(site.path("")).env("HOOK_SECRET", SECRET));
        assert!(ran.exits(code).stdout.contains(said));
    }
    assert_eq!(app.ids("app", 0).len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_says_that_it_is_behind_and_a_closed_store_is_copied_only_if_forced() {
    let (site, target) = (Site::new("stripe", ""), Cluster::shared().database());
    let server = site.serve();
    server.send(stripe("a")).await.accepted();
    assert_says(&site, &format!("copy --to {target}"), 0, &["is still open"]);

    // The copy is held at its last table, and so after the moment that it copies.
    let (client, connection) = tokio_postgres::connect(&target, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    client
        .batch_execute("BEGIN; LOCK oncehook_inbox.sign_ins")
        .await
        .unwrap();
    let mut copy = Process::spawn(site.inbox_command().args(["copy", "--to", &target]));
    let waiting =
        "SELECT FROM pg_locks WHERE relation = 'oncehook_inbox.sign_ins'::regclass AND NOT granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    eventually("the copy to wait", async || {
        client.query(waiting, &[]).await.unwrap().pop()
    })
    .await;
    server.send(stripe("b")).await.accepted();
    client.batch_execute("COMMIT").await.unwrap();
    assert!(copy.wait().success(), "{}", copy.stderr());
    assert!(copy.stdout().starts_with("Copied 1 event"));
    assert!(copy.stderr().contains("already has more than the copy"));

    assert_says(
        &site,
        &format!("copy --cut-over --to {target}"),
        0,
        &["Copied 2 events"],
    );
    let again = format!("copy --to {}", site.path("again.db").display());
    assert_says(&site, &again, 2, &["has moved", "--danger-from-moved"]);
    assert_says(
        &site,
        &format!("{again} --danger-from-moved"),
        0,
        &["Copied 2 events"],
    );
}
