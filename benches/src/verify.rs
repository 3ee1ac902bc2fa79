//! Verifying alone, in this process.

use std::hint::black_box;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use hmac::Mac;
use oncehook_verify::{Draft, Request, Signer, Verifier};

use crate::deliveries::{Deliveries, KIB, SECRET, Scheme};
use crate::report::{figure, heading, median, result};

const ROUNDS: usize = 101;
/// Each turn hashes about this much, so that turns are short and a disturbance hits all alike.
const BYTES_PER_TURN: usize = 2 << 20;

type Contender<'c> = (&'c str, &'c dyn Fn() -> bool);

/// Prints and gives the median microseconds of each. Each must succeed.
pub(crate) fn race<const N: usize>(contenders: [Contender<'_>; N], body_size: usize) -> [f64; N] {
    let calls = BYTES_PER_TURN.div_ceil(body_size);
    let mut turns = contenders.map(|contender| (contender, Vec::new()));
    for _ in 0..ROUNDS {
        for ((name, call), micros) in &mut turns {
            let started = Instant::now();
            assert!((0..calls).all(|_| black_box(call())), "{name} failed");
            micros.push(started.elapsed().as_secs_f64() * 1e6 / calls as f64);
        }
    }
    turns.map(|((name, _), micros)| {
        let micros = median(micros);
        figure(name, format_args!("{micros:>9.2} µs"));
        micros
    })
}

fn ours(scheme: Scheme, size: usize) -> Result<impl Fn() -> bool> {
    let delivery = Deliveries::new(scheme, size).next();
    let (verifier, headers, body) = (
        Verifier::new(scheme.provider(), [SECRET])?,
        delivery.header_map(),
        Bytes::from(delivery.body),
    );
    Ok(move || {
        verifier
            .verify(Request::new(black_box(&headers), body.clone()))
            .is_ok()
    })
}

pub(crate) fn run() -> Result<()> {
    for (name, size) in [("1 KiB", KIB), ("20 KiB", 20 * KIB), ("1 MiB", KIB * KIB)] {
        heading(&format!("Verifying {name}"));
        let delivery = Deliveries::new(Scheme::StandardWebhooks, size).next();
        let (headers, body, mac) = (
            delivery.header_map(),
            delivery.body.as_bytes(),
            Scheme::StandardWebhooks.keyed_mac(),
        );
        let standard = standardwebhooks::Webhook::new(SECRET)?;

        let [hmac, ours, stripe, standard] = race(
            [
                ("HMAC-SHA256 alone, keyed beforehand", &|| {
                    !black_box(
                        mac.clone()
                            .chain_update(black_box(body))
                            .finalize()
                            .into_bytes(),
                    )
                    .is_empty()
                }),
                (
                    "oncehook, standard-webhooks",
                    &ours(Scheme::StandardWebhooks, size)?,
                ),
                ("oncehook, stripe", &ours(Scheme::Stripe, size)?),
                ("the standardwebhooks crate", &|| {
                    standard.verify(black_box(body), &headers).is_ok()
                }),
            ],
            size,
        );
        result("times HMAC alone, standard-webhooks", ours / hmac);
        result("times HMAC alone, stripe", stripe / hmac);
        result(
            "times faster than the standardwebhooks crate",
            standard / ours,
        );
    }
    batches()
}

fn batches() -> Result<()> {
    heading("Verifying, splitting and identifying a batch: line");
    let batch = |items: usize| -> Result<_> {
        let item = |id| serde_json::json!({"type": "message", "webhookEventId": format!("{id:026}"), "message": {"text": "x".repeat(150)}});
        let body = serde_json::json!({"destination": "bot", "events": (0..items).map(item).collect::<Vec<_>>()});
        let signer = Signer::new("line", [SECRET])?;
        let (verifier, signed) = (
            signer.verifier(),
            signer.sign(Draft::new(body.to_string()))?,
        );
        Ok(move || {
            let verified = verifier.verify(Request::new(signed.headers(), signed.body().clone()));
            verified.is_ok_and(|verified| verified.identify(signed.headers()).events.len() == items)
        })
    };
    let [hundred, thousand, ten_thousand] = race(
        [
            ("100 items", &batch(100)?),
            ("1,000 items", &batch(1_000)?),
            ("10,000 items", &batch(10_000)?),
        ],
        KIB * KIB,
    );
    result(
        "cost of an item at 1,000, against 100",
        thousand / hundred / 10.0,
    );
    result(
        "cost of an item at 10,000, against 100",
        ten_thousand / hundred / 100.0,
    );
    Ok(())
}
