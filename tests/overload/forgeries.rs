//! Requests that are not authentic, as fast as they can be answered.

use std::time::{Duration, SystemTime};

use oncehook_rig::receiver::{OTHER_SECRET, invoice, sign, sign_with, stripe};
use oncehook_rig::wire::{Wire, whole};
use tokio::task::JoinSet;

use crate::siege::Siege;

const CONNECTIONS: usize = 50;
const EACH: usize = 200;

/// A request for each way of being refused, and its code.
fn refusable(id: &str) -> [(Vec<u8>, &'static str); 4] {
    let forged = sign_with("stripe", OTHER_SECRET, invoice(id, 1));
    let yesterday = SystemTime::now() - Duration::from_secs(24 * 3600);
    let stale = sign("stripe", invoice(id, 1).at(yesterday));
    let (mut unsigned, mut garbled) = (stripe(id), stripe(id));
    unsigned.headers_mut().remove("stripe-signature");
    let garbage = "t=soon,v1=00".parse().unwrap();
    garbled.headers_mut().insert("stripe-signature", garbage);
    [
        (whole(&forged), "bad_signature"),
        (whole(&stale), "stale_timestamp"),
        (whole(&unsigned), "missing_signature"),
        (whole(&garbled), "malformed_signature"),
    ]
}

async fn flood(siege: &Siege) -> JoinSet<()> {
    let mut flood = JoinSet::new();
    for number in 0..CONNECTIONS {
        let mut wire = Wire::to(&siege.server).await;
        let requests = refusable(&format!("evt_forged_{number}"));
        flood.spawn(async move {
            for (request, code) in requests.iter().cycle().take(EACH) {
                wire.write(request).await;
                wire.answer().await.refused(401, code);
            }
        });
    }
    flood
}

#[tokio::test]
async fn a_flood_writes_nothing_and_keeps_no_event_out() {
    let mut siege = Siege::begin().await;
    siege.accepts_an_event().await;
    let watch = siege.site.watch_store();
    flood(&siege).await.join_all().await;
    watch.saw_no_write();

    let flood = flood(&siege).await;
    for _ in 0..20 {
        siege.accepts_an_event().await;
    }
    flood.join_all().await;
    siege.end_within(128);
}
