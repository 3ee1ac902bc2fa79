//! An application that is slower than HTTP clients usually allow.

use std::time::Duration;

use axum::Router;
use oncehook_rig::common::eventually;
use oncehook_rig::receiver::{Endpoint, Site, stripe};

/// It only waits, so it needs no turn of its own.
#[tokio::test]
async fn a_slow_one_has_as_long_as_the_workers_timeout() {
    let slow = async || tokio::time::sleep(Duration::from_secs(31)).await;
    let application = Endpoint::of(Router::new().fallback(slow)).await;
    let settings = format!(
        "forward_to = '{}'\nretry = []\n[workers]\ntimeout = '10m'",
        application.url
    );
    let site = Site::new("stripe", &settings);
    let server = site.serve();
    server.send(stripe("evt_1")).await.accepted();
    let ended = eventually("the attempt to end", async || {
        let log = server.process.stderr();
        let ending = |line: &&str| line.contains("attempt") && line.contains("result");
        log.lines().find(ending).map(str::to_owned)
    });
    let ended = ended.await;
    assert!(ended.contains("succeeded"), "{ended}");
}
