//! Bad input gets the table's refusal, and harms no other request.

use bytes::Bytes;
use http::HeaderValue;
use oncehook_axum::{Draft, Profile};
use oncehook_rig::common::eventually;
use oncehook_rig::receiver::{OTHER_SECRET, Site, invoice, sign, sign_with, stripe};
use oncehook_rig::wire::{Wire, chunk, head, whole};

const PROVIDERS: [&str; 7] = [
    "qanivo",
    "rivane",
    "bitzorcas",
    "standard-webhooks",
    "svix",
    "stripe",
    "github",
];

fn noise(random: &mut fastrand::Rng, longest: usize) -> Vec<u8> {
    (0..random.usize(..=longest))
        .map(|_| random.u8(..))
        .collect()
}

/// Inserts, cuts off or replaces some bytes.
fn mangle(random: &mut fastrand::Rng, bytes: &[u8]) -> Vec<u8> {
    let (before, after) = bytes.split_at(random.usize(..=bytes.len()));
    match random.u8(..3) {
        0 => [before, &noise(random, 8), after].concat(),
        1 => before.to_vec(),
        _ => noise(random, 300),
    }
}

#[tokio::test]
async fn any_bytes_in_a_forgerys_headers_or_body_get_401_and_leave_the_inbox_untouched() {
    let mut random = fastrand::Rng::with_seed(3);
    for provider in PROVIDERS {
        let site = Site::new(provider, "");
        let mut server = site.serve();
        let sample = Profile::builtin(provider).unwrap().sample();
        server.send(sign(provider, sample.clone())).await.accepted();
        let watch = site.watch_store();

        let forgery = sign_with(provider, OTHER_SECRET, sample);
        for _ in 0..100 {
            let mut request = forgery.clone();
            for value in request.headers_mut().values_mut() {
                if random.bool() {
                    let mut bytes = mangle(&mut random, value.as_bytes());
                    bytes.retain(|&byte| byte >= b' ' && byte != 0x7f);
                    *value = HeaderValue::from_bytes(&bytes).unwrap();
                }
            }
            let request = request.map(|body| Bytes::from(mangle(&mut random, &body)));
            assert_eq!(
                server.send(request.clone()).await.status,
                401,
                "{request:?}"
            );
        }
        watch.saw_no_write();
        assert!(
            server.process.terminate().success() && !server.process.stderr().contains("panicked")
        );
    }
}

#[tokio::test]
async fn any_bytes_that_are_well_signed_are_stored_or_quarantined() {
    let site = Site::new("stripe", "");
    let server = site.serve();
    let mut random = fastrand::Rng::with_seed(4);
    for number in 0..200 {
        let body = mangle(
            &mut random,
            invoice(&format!("evt_{number}"), "text").body(),
        );
        let answer = server.send(sign("stripe", Draft::new(body.clone()))).await;
        assert!(
            answer.status == 422 || answer.status < 300,
            "{body:?} got {answer:?}"
        );
    }
    let counted: u64 = site
        .quarantine()
        .iter()
        .map(|entry| entry["count"].as_u64().unwrap())
        .sum();
    assert_eq!(counted + site.event_ids().len() as u64, 200);
}

#[tokio::test]
async fn bytes_that_are_not_http_harm_nobody_else() {
    let site = Site::new("stripe", "");
    let mut server = site.serve();
    let mut random = fastrand::Rng::with_seed(5);
    let forgery = whole(&sign_with("stripe", OTHER_SECRET, invoice("evt_0", 1)));
    for _ in 0..200 {
        let mut wire = Wire::sending(&server, &mangle(&mut random, &forgery)).await;
        wire.stop_sending().await;
        let answer = wire.answer_or_close().await;
        assert!(
            answer
                .as_ref()
                .is_none_or(|answer| (400..500).contains(&answer.status)),
            "{answer:?}"
        );
    }
    let padded = sign(
        "stripe",
        invoice("evt_0", 1).with_header("x-padding", "x".repeat(70_000)),
    );
    assert_eq!(
        Wire::sending(&server, &whole(&padded))
            .await
            .answer()
            .await
            .status,
        431
    );

    server.send(stripe("evt_1")).await.accepted();
    assert_eq!(site.event_ids(), ["evt_1"]);
    assert!(server.process.terminate().success() && !server.process.stderr().contains("panicked"));
}

#[tokio::test]
async fn deep_json_and_huge_ids_get_422() {
    let site = Site::new("stripe", "");
    let server = site.serve();
    let nested = |depth: usize| {
        format!(
            r#"{{"id": "evt_{depth}", "data": {}{}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    for body in [nested(129), nested(500_000), "[".repeat(500_000)] {
        server
            .send(sign("stripe", Draft::new(body)))
            .await
            .refused(422, "malformed_payload");
    }
    for length in [513, 1_000_000] {
        let answer = server.send(stripe(&"i".repeat(length))).await;
        assert!(
            answer.status == 422 && answer.body.len() < 1000,
            "{}",
            answer.status
        );
    }

    server
        .send(sign("stripe", Draft::new(nested(100))))
        .await
        .accepted();
    server.send(stripe(&"i".repeat(512))).await.accepted();
    assert!(
        server
            .process
            .stderr()
            .lines()
            .all(|line| line.len() < 2000)
    );
}

#[tokio::test]
async fn the_size_cap_is_exact_and_does_not_wait_for_the_rest() {
    let site = Site::new("github", "max_body = \"1KiB\"");
    let server = site.serve();
    let fits = sign("github", Draft::new(vec![b'x'; 1024]));
    let chunked = [
        head(&fits, "transfer-encoding: chunked"),
        chunk(&fits.body()[..1000]),
        chunk(&fits.body()[1000..]),
    ]
    .concat();

    Wire::sending(&server, &[chunked.clone(), chunk(b"")].concat())
        .await
        .answer()
        .await
        .accepted();
    // Neither of these bodies is ever finished.
    Wire::sending(&server, &[chunked, chunk(b"x")].concat())
        .await
        .answer()
        .await
        .refused(413, "body_too_large");
    for length in [1025, 1_u64 << 62] {
        let declared = head(
            &fits,
            &format!("content-length: {length}\r\nexpect: 100-continue"),
        );
        Wire::sending(&server, &declared)
            .await
            .answer()
            .await
            .refused(413, "body_too_large");
    }
}

#[tokio::test]
async fn a_cut_off_body_is_no_event() {
    let site = Site::new("stripe", "");
    let server = site.serve();
    let request = stripe("evt_1");
    // The signed bytes are all there, but the request says that more will come.
    let declared = [&head(&request, "content-length: 1000")[..], request.body()].concat();
    let chunked = [
        head(&request, "transfer-encoding: chunked"),
        chunk(request.body()),
    ]
    .concat();
    for bytes in [declared, chunked] {
        let mut wire = Wire::sending(&server, &bytes).await;
        wire.stop_sending().await;
        wire.answer().await.refused(408, "body_timeout");
    }
    assert!(site.event_ids().is_empty() && site.quarantine().is_empty());
}

#[tokio::test]
async fn the_deadline_is_for_the_whole_body_however_steadily_it_drips() {
    let site = Site::new("stripe", "body_timeout = \"300ms\"");
    let server = site.serve();
    let mut wire = Wire::sending(&server, &head(&stripe("evt_1"), "content-length: 1000000")).await;
    eventually("the deadline", async || {
        wire.write(b" ").await;
        server
            .process
            .stderr()
            .contains("body_timeout")
            .then_some(())
    })
    .await;
    wire.answer().await.refused(408, "body_timeout");
}

#[tokio::test]
async fn slow_large_bodies_use_up_their_budget_but_not_that_of_small_ones() {
    let site = Site::new(
        "stripe",
        "max_body = \"700KiB\"\n[limits]\nmax_bodies_in_flight = \"1MiB\"",
    );
    let server = site.serve();
    let large = |id: &str| sign("stripe", invoice(id, "x".repeat(500 << 10)));
    let start = async |id| {
        let bytes = whole(&large(id));
        let mut wire = Wire::to(&server).await;
        wire.write(&bytes[..bytes.len() - 1]).await;
        wire
    };

    // The budget holds only one of the two.
    let (mut one, mut two) = (start("evt_1").await, start("evt_2").await);
    let refusal = tokio::select! {
        answer = one.answer() => answer,
        answer = two.answer() => answer,
    };
    refusal.refused(503, "overloaded");
    server.send(stripe("evt_small")).await.accepted();

    drop((one, two));
    let taken = async || {
        Wire::sending(&server, &whole(&large("evt_3")))
            .await
            .answer()
            .await
            .status
            < 300
    };
    eventually("the budget to come back", async || {
        taken().await.then_some(())
    })
    .await;
}
