//! `oncehook inbox copy`, beside a running receiver.

use oncehook_rig::cluster::Cluster;
use oncehook_rig::common::run;
use oncehook_rig::receiver::{Site, column, stripe};

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_cut_over_keeps_every_event_and_key() {
    let (old, address) = (Site::new("stripe", ""), Cluster::shared().database());
    let receiver = old.serve();
    let first = receiver.send(stripe("evt_1")).await.accepted();
    let copied = old.inbox(&["copy", "--to", &address]);
    assert!(
        copied.stdout.starts_with("Copied 1 event."),
        "{}",
        copied.stdout
    );
    assert!(copied.stderr.contains(" rows\n") && copied.stderr.contains("--cut-over"));

    receiver.send(stripe("evt_2")).await.accepted();
    let mut cut_over = old.inbox_command();
    cut_over.args(["copy", "--cut-over", "--json"]);
    let report = run(cut_over.env("ONCEHOOK_COPY_TO", &address)).exits(0);
    assert_eq!(report.json_lines()[0]["events"], 2);
    receiver
        .send(stripe("evt_3"))
        .await
        .refused(500, "store_broken");
    receiver
        .process
        .logged("has moved this inbox to another store");
    assert_eq!(receiver.get("/healthz").await.status, 503);
    assert_eq!(old.event_ids().len(), 2, "it can still be read");

    let config = std::fs::read_to_string(old.path("oncehook.toml")).unwrap();
    let new = Site::with_config(format!("store = {address:?}\n{config}"));
    let receiver = new.serve();
    receiver.send(stripe("evt_1")).await.repeats(&first);
    receiver.send(stripe("evt_3")).await.accepted();
    assert_eq!(new.event_ids().len(), 3);
    let audit = new.inbox(&["audit", "--json"]).json_lines();
    assert_eq!(column(&audit, "action"), ["copied", "copy", "copy"]);

    let again = run(old.inbox_command().args(["copy", "--to", &address])).exits(2);
    assert!(
        again.stderr.contains("has been used since"),
        "{}",
        again.stderr
    );
}
