//! Secrets, keys and tenants' files. An input is a byte that picks the profile, then a secret or a file of them.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use oncehook_config::SourceSettings;
use oncehook_fuzz::ends::Ends;
use oncehook_fuzz::files::as_file;
use oncehook_fuzz::{RUNTIME, seed};
use oncehook_inbox::Gate;
use oncehook_verify::{Draft, Request, Signer, Verifier};
use serde_json::json;

/// Shorter text may be in a message by chance.
const TELLING_LENGTH: usize = 24;

static PROVIDERS: LazyLock<Vec<Ends>> = LazyLock::new(|| Ends::builtin().collect());

/// Its one tenant is the file of [`as_file`].
static GATE: LazyLock<Gate> = LazyLock::new(|| {
    let settings = json!({ "provider": "github", "tenant_secrets": { "dir": "." } });
    let settings = SourceSettings::from_json(&settings).unwrap();
    let base = as_file(b"").with_file_name("");
    let gate = settings.gate("shops", settings.verifier(&base).unwrap());
    let lookup = settings.tenant_lookup(&base).unwrap().unwrap();
    gate.tenant_lookup(lookup).build().unwrap()
});

fuzz_target!(init: seed("secrets", seeds()), |input: &[u8]| check(input));

fn seeds() -> impl Iterator<Item = Vec<u8>> {
    let secrets = PROVIDERS.iter().zip(0..);
    let secrets = secrets.map(|(ends, pick)| [&[pick], ends.secret.as_bytes()].concat());
    let file = "\0\u{feff}new\r\n# comment\n\n  old\n-----BEGIN A-----\nb\n-----END A-----";
    secrets.chain([file.into()])
}

fn check(input: &[u8]) {
    let Some((&pick, bytes)) = input.split_first() else {
        return;
    };
    let text = String::from_utf8_lossy(bytes);
    let profile = &PROVIDERS[usize::from(pick) % PROVIDERS.len()].profile;
    if let Err(error) = Verifier::new(profile, [&*text]) {
        let is_telling = text.trim().len() >= TELLING_LENGTH && !text.contains(' ');
        assert!(!is_telling || !error.to_string().contains(text.trim()));
    }
    RUNTIME.block_on(check_tenants_file(bytes, &text));
}

async fn passes(secret: &str) -> Result<(), u16> {
    let signer = Signer::new("github", [secret]).map_err(|_| 0_u16)?;
    let sent = signer.sign(Draft::new("{}")).unwrap();
    let request = Request::new(sent.headers(), sent.body().clone()).with_tenant("input");
    let checked = GATE.check(request).await;
    checked.map(drop).map_err(|reply| reply.status().as_u16())
}

/// A file that can be used holds its first line as a secret, and no comment is one.
async fn check_tenants_file(bytes: &[u8], text: &str) {
    GATE.forget_tenant("input");
    as_file(bytes);
    let lines = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
    let mut lines = lines.map(str::trim).filter(|line| !line.is_empty());
    let Some(first) = lines.next() else { return };
    let verdict = passes(first).await;
    // Outside ASCII, a line may start with what cannot be seen.
    if first.starts_with('#') && text.is_ascii() {
        assert!(verdict.is_err());
    } else if !first.starts_with(['#', '-']) {
        assert_ne!(verdict, Err(401));
    }
}
