//! `oncehook.toml`. An input is one such file. Its sources are built, and never put to work.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use oncehook_config::{Config, Error};
use oncehook_fuzz::files::as_file;
use oncehook_fuzz::{RUNTIME, seed};
use oncehook_inbox::Inbox;

const SECRET: &str = "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0";
/// With one of these, a config could have us read a path or a variable that the fuzzer made up.
const OUTSIDE: [&str; 7] = ["file", "dir", "schema", "env", "\\u", "\\U", "\\x"];

const SEEDS: [&str; 4] = [
    r#"listen = "127.0.0.1:0"
store = "a.db"
limits = { max_bodies_in_flight = "64MiB", max_connections = 0x10, idle_timeout = 1.5 }
workers = { concurrency = 4, lease = "1m 30s" }
admin.token.value = "SECRET"
"#,
    r#"[sources.a]
provider = "stripe"
secrets = [{ value = "SECRET", name = "old", until = 2099-01-31T00:00:00Z }]
key = ["type", "data.id"]
volatile = ["**.email"]
scopes = ["", 1]
ignore = ["customer.*"]
index = { customer = "data.object.customer" }
order_by = { key = "data.id", time = "created" }
retry = ["5s", 30]
keep_refused = "3d"
keep_keys = "1y"
quarantine_limit = { entries = 10, bytes = "1MB" }
"#,
    r#"[sources.a]
provider = "github"
secrets = [{ value = "SECRET" }]
catch_up = { token.value = "SECRET", hook = "repos/a/b/hooks/1", every = "10m", grace = "1s" }
[sources.a.destinations.b]
url = "http://127.0.0.1:3000/events?key=value"
types = ["issues.*"]
where = { "sender.id" = [1, "2"] }
rate = "5/2s"
headers.Authorization.value = "SECRET"
secret.value = "SECRET"
format = "cloudevents"
"#,
    r#"[sources.a]
provider = "twilio"
public_url = "https://example.com/{tenant}"
tenant_secrets = { url = "http://127.0.0.1:3000/{tenant}", token.value = "SECRET" }
overrides.signature.from = "header:x-signature"
"#,
];

static INBOX: LazyLock<Inbox> = LazyLock::new(|| Inbox::builder("never-opened").unopened());

fuzz_target!(init: seed("config", seeds()), |input: &[u8]| check(input));

fn seeds() -> [Vec<u8>; 4] {
    let _runtime = RUNTIME.enter();
    let seeds = SEEDS.map(|text| Vec::from(text.replace("SECRET", SECRET)));
    seeds.iter().for_each(|seed| judge(seed).unwrap());
    seeds
}

fn judge(bytes: &[u8]) -> Result<(), Error> {
    let config = Config::load(as_file(bytes))?;
    let text = String::from_utf8_lossy(bytes);
    if OUTSIDE.iter().any(|word| text.contains(word)) {
        return Ok(());
    }
    config.listen()?;
    config.store()?;
    config.admin()?;
    for (name, settings) in config.source_settings() {
        let source = settings.prepare(&INBOX, name, config.base());
        source.map_err(|error| config.locate_in_source(name, error))?;
    }
    Ok(())
}

fn check(input: &[u8]) {
    let _runtime = RUNTIME.enter();
    let verdict = judge(input).map_err(|error| error.to_string());
    let text = String::from_utf8_lossy(input);
    if let Err(message) = &verdict {
        assert!(!message.contains(char::is_control), "{message:?}");
        // Where it stands only as a secret.
        if text.matches(SECRET).count() == text.matches(&format!("value = \"{SECRET}\"")).count()
            && !["overrides", "'", "\"\"\""]
                .iter()
                .any(|it| text.contains(it))
        {
            assert!(!message.contains(SECRET), "{message}");
        }
        if let Some((_, rest)) = message.split_once("input, line ") {
            let line: usize = rest.split(':').next().unwrap().parse().unwrap();
            assert!((1..=text.split('\n').count()).contains(&line), "{message}");
        }
    }
    // As Windows saves it. In a string of many lines, that is another string.
    if text.as_bytes() == input && !["\r", "'''", "\"\"\""].iter().any(|it| text.contains(it)) {
        let saved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(judge(saved.as_bytes()).is_ok(), verdict.is_ok());
    }
}
