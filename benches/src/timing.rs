//! Whether a refusal's time tells how much of a guess was right, by dudect's method.
//!
//! Guesses that go wrong at their start and guesses that go wrong at their end are timed in random
//! order, and Welch's t-test asks whether the two kinds differ.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, HeaderValue};
use oncehook_verify::{Code, Draft, Request, Signer, Verifier};

use crate::report::{figure, heading, result};

/// Hex, so that every profile here takes it and a wrong digit looks like a right one.
const SECRET: &str = "5f1d09c47be2a8360d9c71f4e8b325a6c04e97d1b86f2a53e7d0418c9b6f3a25";
const TIME_FOR_EACH: Duration = Duration::from_millis(2500);
/// Guesses are made ahead of their timing, and never used twice, so that no one guess's quirks add up.
const BATCH: usize = 1000;
/// Interruptions only ever add time, so each test is repeated on the quickest share of the samples.
const CROPS: [f64; 5] = [0.5, 0.75, 0.9, 0.99, 1.0];
/// The usual bound in tests for leaks, and the one above which dudect itself calls a leak.
const NO_EVIDENCE: f64 = 4.5;
const LEAK: f64 = 10.0;

struct Guess {
    headers: HeaderMap,
    body: Bytes,
    method: &'static str,
    url: String,
    right: Vec<u8>,
    guessed: Vec<u8>,
}

pub(crate) fn run() -> anyhow::Result<()> {
    heading("Constant time: Welch's t between guesses that are wrong early and wrong late");
    let mut largest = 0.0_f64;
    for (name, profile, header, prefix) in [
        ("hex signature", "github", "x-hub-signature-256", "sha256="),
        (
            "base64 signature",
            "standard-webhooks",
            "webhook-signature",
            "v1,",
        ),
        ("token", "bearer-token", "authorization", "Bearer "),
    ] {
        let verifier = Verifier::new(profile, [SECRET])?;
        let guesses = in_header(profile, header, prefix)?;
        largest = largest.max(measure(name, guesses, |guess| refusal(&verifier, guess))?);
    }

    let meta = Verifier::builder("meta", [SECRET]).verify_token(SECRET);
    let meta = meta.build()?;
    let judge = |guess: &Guess| refusal(&meta, guess);
    largest = largest.max(measure("handshake token", in_handshake, judge)?);

    // The leak sits beside a real check, so that it has the same noise to show through.
    let github = Verifier::new("github", [SECRET])?;
    let leaky = |guess: &Guess| {
        let mut pairs = guess.right.iter().zip(&guess.guessed);
        black_box(pairs.all(|(a, b)| black_box(a == b)));
        refusal(&github, guess)
    };
    let guesses = in_header("github", "x-hub-signature-256", "sha256=")?;
    let t = measure("leaky on purpose", guesses, leaky)?;
    ensure!(t >= LEAK, "the leak was missed, so this run shows nothing");
    ensure!(
        largest < NO_EVIDENCE,
        "a check's time may depend on the guess"
    );
    Ok(())
}

fn refusal(verifier: &Verifier, guess: &Guess) -> Option<Code> {
    let request = Request::new(&guess.headers, guess.body.clone());
    let request = request.with_method(guess.method).with_url(&guess.url);
    verifier.receive(request).err().map(|why| why.code())
}

/// Makes guesses at a fresh request's signature, or at the token, which follows `prefix` in `header`.
fn in_header(
    profile: &str,
    header: &'static str,
    prefix: &'static str,
) -> anyhow::Result<impl Fn(bool, &mut Rng) -> anyhow::Result<Guess> + use<>> {
    let signer = Signer::new(profile, [SECRET])?;
    Ok(
        move |late: bool, random: &mut Rng| -> anyhow::Result<Guess> {
            let draft = Draft::new(format!(r#"{{"id":"{:016x}"}}"#, random.u64(..)));
            let (mut head, body) = signer.sign(draft)?.into_parts();
            let right = head.headers[header].as_bytes()[prefix.len()..].to_vec();
            let guessed = spoiled(&right, late, random);
            let value = HeaderValue::from_bytes(&[prefix.as_bytes(), &guessed].concat())?;
            head.headers.insert(header, value);
            Ok(Guess {
                headers: head.headers,
                body,
                method: "POST",
                url: "/".to_owned(),
                right,
                guessed,
            })
        },
    )
}

fn in_handshake(late: bool, random: &mut Rng) -> anyhow::Result<Guess> {
    let guessed = spoiled(SECRET.as_bytes(), late, random);
    let token = str::from_utf8(&guessed)?;
    Ok(Guess {
        headers: HeaderMap::new(),
        body: Bytes::new(),
        method: "GET",
        url: format!("/?hub.mode=subscribe&hub.challenge=1&hub.verify_token={token}"),
        right: SECRET.into(),
        guessed,
    })
}

/// `right` with one wrong digit: the first, or the last that base64's padding leaves whole.
fn spoiled(right: &[u8], late: bool, random: &mut Rng) -> Vec<u8> {
    let at = usize::from(late) * (right.len() - 3);
    let mut guessed = right.to_vec();
    while guessed[at] == right[at] {
        // From the same alphabet, or the two kinds would differ in how long they take to decode.
        guessed[at] = right[random.usize(..right.len() - 2)];
    }
    guessed
}

/// Prints and gives the largest |t| of any crop.
fn measure(
    name: &str,
    guess: impl Fn(bool, &mut Rng) -> anyhow::Result<Guess>,
    judge: impl Fn(&Guess) -> Option<Code>,
) -> anyhow::Result<f64> {
    let (mut random, mut samples) = (Rng::with_seed(1), Vec::new());
    let began = Instant::now();
    while began.elapsed() < TIME_FOR_EACH {
        let mut batch = Vec::with_capacity(BATCH);
        for _ in 0..BATCH {
            let late = random.bool();
            batch.push((late, guess(late, &mut random)?));
        }
        for (late, guess) in &batch {
            let start = Instant::now();
            let code = black_box(judge(black_box(guess)));
            samples.push((start.elapsed(), *late));
            ensure!(code == Some(Code::BadSignature), "{name}: got {code:?}");
        }
    }
    // By time alone: the clock is coarse, and ties must not be ordered by their kind.
    samples.sort_by_key(|(time, _)| *time);
    let cropped = |share: f64| welch(&samples[..(samples.len() as f64 * share) as usize]);
    let t = CROPS.map(cropped).into_iter().fold(0.0, f64::max);
    let (count, median) = (samples.len(), samples[samples.len() / 2].0);
    figure(name, format_args!("{count:>9} guesses, median {median:?}"));
    result(&format!("{name}, |t|"), t);
    Ok(t)
}

fn welch(samples: &[(Duration, bool)]) -> f64 {
    let [(early, early_error), (late, late_error)] = [false, true].map(|kind| {
        let of_kind = samples.iter().filter(|(_, late)| *late == kind);
        let times = of_kind.map(|(time, _)| time.as_nanos() as f64);
        let count = times.clone().count() as f64;
        let mean = times.clone().sum::<f64>() / count;
        let variance = times.map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
        (mean, variance / count)
    });
    (early - late).abs() / (early_error + late_error).sqrt()
}
