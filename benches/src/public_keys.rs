//! Verifying under a public key that has been fetched, beside the signature's check alone.

use std::hint::black_box;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oncehook_axum::{KeyResolver, testing};
use oncehook_rig::key_server::KeyServer;
use oncehook_verify::{Clock, Profile, Request, Verifier};
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair, UnparsedPublicKey};
use serde_json::json;

use crate::deliveries::KIB;
use crate::report::{heading, result};
use crate::verify::race;

const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:orders";
/// Stands for a body's size, so that a turn has a few dozen calls.
const WEIGHT: usize = 64 * KIB;
const SIGNED: [u8; KIB] = [b'x'; KIB];

type Check = Box<dyn Fn() -> bool>;

/// The provider's sample event, whose key has come from a stand-in.
async fn ours(provider: &str, credential: Option<&str>) -> Result<Check> {
    signed_by(&Profile::builtin(provider)?, credential).await
}

/// What a topic sends unless it is told otherwise, and what a verifier tries second.
async fn sns_version_1() -> Result<Check> {
    let scheme = json!({"algorithm": "rsa-sha1", "when": {"SignatureVersion": "1"}});
    let sender = Profile::builtin("aws-sns")?.with_overrides(&json!({ "signature": scheme }))?;
    signed_by(&sender, None).await
}

/// The sample of `sender`, checked by the built-in profile of that name.
async fn signed_by(sender: &Profile, credential: Option<&str>) -> Result<Check> {
    let provider = sender.name();
    let profile = Profile::builtin(provider)?;
    let verifier_of = |profile: &Profile| {
        let mut verifier = Verifier::builder(profile, credential)
            .public_url(format!("https://example.com/hooks/{provider}"))
            .endpoint_id("WEBHOOK0000000001");
        if profile.needs_scopes() {
            verifier = verifier.scopes([TOPIC]);
        }
        verifier.build()
    };
    let verifier = verifier_of(&profile)?;
    let signer = testing::signer_for(&verifier_of(sender)?, [sender.generate_secret()?.signing()])?;
    let (head, body) = signer.sign(testing::sample_for(&verifier))?.into_parts();

    let server = KeyServer::start().await;
    let keys = KeyResolver::with_client(provider, Clock::system(), server.client());
    let verify = move |keys: &KeyResolver| {
        verifier.verify(Request::new(black_box(&head.headers), body.clone()).with_keys(keys))
    };
    let refusal = verify(&keys).err().context("it needs no key")?;
    let wanted = refusal.key_request().context("it names no key")?;
    server.publish(wanted.id(), signer.key_document()?);
    keys.resolve(|| verify(&keys)).await?;
    Ok(Box::new(move || verify(&keys).is_ok()))
}

fn bare_rsa() -> Result<Check> {
    let pair = Profile::builtin("paypal")?.generate_secret()?;
    let pair = RsaKeyPair::from_pkcs8(&BASE64_STANDARD.decode(pair.signing())?);
    let pair = pair.ok().context("ring refuses the key")?;
    let mut made = vec![0; pair.public().modulus_len()];
    let signed = pair.sign(
        &signature::RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        &SIGNED,
        &mut made,
    );
    signed.ok().context("ring cannot sign")?;
    Ok(bare(
        &signature::RSA_PKCS1_2048_8192_SHA256,
        pair.public_key().as_ref(),
        made,
    ))
}

fn bare_p256() -> Option<Check> {
    let (signing, random) = (
        &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
        SystemRandom::new(),
    );
    let private = EcdsaKeyPair::generate_pkcs8(signing, &random).ok()?;
    let pair = EcdsaKeyPair::from_pkcs8(signing, private.as_ref(), &random).ok()?;
    let made = pair.sign(&random, &SIGNED).ok()?.as_ref().to_vec();
    Some(bare(
        &signature::ECDSA_P256_SHA256_FIXED,
        pair.public_key().as_ref(),
        made,
    ))
}

fn bare(
    algorithm: &'static dyn signature::VerificationAlgorithm,
    key: &[u8],
    made: Vec<u8>,
) -> Check {
    let key = UnparsedPublicKey::new(algorithm, key.to_vec());
    Box::new(move || key.verify(black_box(&SIGNED), &made).is_ok())
}

pub(crate) async fn run() -> Result<()> {
    heading("Verifying a sample event under a cached key: RSA-2048");
    let [bare, paypal, sns_1, sns_2, pubsub] = race(
        [
            ("ring alone, over 1 KiB", &*bare_rsa()?),
            ("oncehook, paypal", &*ours("paypal", None).await?),
            ("oncehook, aws-sns version 1", &*sns_version_1().await?),
            (
                "oncehook, aws-sns version 2",
                &*ours("aws-sns", None).await?,
            ),
            (
                "oncehook, google-pubsub (JWT)",
                &*ours("google-pubsub", None).await?,
            ),
        ],
        WEIGHT,
    );
    for (name, ours) in [
        ("paypal", paypal),
        ("aws-sns version 1", sns_1),
        ("aws-sns version 2", sns_2),
        ("google-pubsub", pubsub),
    ] {
        result(&format!("times ring alone, {name}"), ours / bare);
    }

    heading("Verifying a sample event under a cached key: P-256");
    let [bare, plaid] = race(
        [
            (
                "ring alone, over 1 KiB",
                &*bare_p256().context("ring cannot sign")?,
            ),
            (
                "oncehook, plaid (JWT)",
                &*ours("plaid", Some("client:secret")).await?,
            ),
        ],
        WEIGHT,
    );
    result("times ring alone, plaid", plaid / bare);
    Ok(())
}
