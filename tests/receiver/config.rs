//! `oncehook.toml` as people write it.

use std::time::{Duration, SystemTime};

use oncehook_axum::testing::Provider;
use oncehook_axum::{Clock, Draft, Event, Failure, Profile, State};
use oncehook_config::{Config, SourceSettings};
use oncehook_rig::common::{oncehook, run};
use oncehook_rig::receiver::{SECRET, Server, Site, invoice, secret_core, sign, stripe};
use serde_json::json;

pub(crate) const SOURCE: &str =
    "[sources.main]\nprovider = \"stripe\"\nsecrets = [{ env = \"HOOK_SECRET\" }]\n";

#[track_caller]
pub(crate) fn error_of(config: impl AsRef<[u8]>) -> String {
    run(&mut Site::with_config(config).serve_command())
        .exits(2)
        .stderr
}

#[track_caller]
pub(crate) fn assert_names(config: &str, parts: &[&str]) {
    let error = error_of(config);
    assert!(
        error.contains("oncehook.toml") && parts.iter().all(|part| error.contains(part)),
        "{config}\n{error}"
    );
}

#[test]
fn a_misspelt_setting_names_its_line_and_the_nearest_right_name() {
    assert_names(
        &format!("# Ours\nlisen = \"x\"\n{SOURCE}"),
        &["line 2", "lisen", "`listen`"],
    );
    assert_names(
        &format!("{SOURCE}\ntolerence = \"5m\""),
        &["line 5", "sources.main.tolerence", "`tolerance`"],
    );
    assert_names(&format!("{SOURCE}MAX-BODY = 1"), &["line 4", "`max_body`"]);
    assert_names(&format!("{SOURCE}[worker]"), &["line 4", "`workers`"]);
    assert_names(
        &format!("{SOURCE}[limits]\nmax_conections = 1"),
        &["line 5", "`max_connections`"],
    );
    assert_names(
        &format!("{SOURCE}store = \"a.db\""),
        &["line 4", "top of the file"],
    );
    assert_names(
        &SOURCE.replace("[{ env", "[\n{ evn"),
        &["line 4", "secrets[0].evn", "`env`"],
    );
    assert_names(&SOURCE.replace("stripe", "strpie"), &["line 2", "stripe"]);
    assert_names(
        &format!("{SOURCE}[sources.main.overrides.signature]\nprefx = \"v2=\""),
        &["line 5", "`prefix`"],
    );
}

#[test]
fn a_name_that_is_near_none_gets_no_suggestion() {
    let error = error_of(format!("{SOURCE}only = [\"a\"]"));
    assert!(
        error.contains("only: unknown setting; those of this table are")
            && !error.contains("nearest"),
        "{error}"
    );
    let error = error_of(SOURCE.replace("stripe", "our-own-shop"));
    assert!(
        error.contains("no built-in profile") && !error.contains("did you mean"),
        "{error}"
    );
}

#[test]
fn a_wrong_value_names_its_line_and_what_is_expected() {
    for (line, expected) in [
        ("tolerance = \"5\"", "unit"),
        ("keep_bodies = 30", "\"30d\""),
        ("max_body = \"25 megs\"", "25MiB"),
        ("max_body = -1", "25MiB"),
        ("body_timeout = \"0s\"", "above zero"),
        ("retry = \"1m\"", "a list"),
        ("retry = [\"1m\", \"soon\"]", "retry[1]"),
        ("versions = [1.10]", "in quotes"),
        ("content_keys = \"no\"", "true or false"),
        ("accept_status = 500", "accept_status"),
        ("max_depth = 100000", "max_depth"),
        ("public_url = \"/hooks\"", "whole URL"),
        ("schema = \"absent.json\"", "absent.json"),
        ("forward_secret = { value = \"x\" }", "forward_to"),
        ("provider = \"github\"", "duplicate"),
        ("tolerance = “5m”", "curly quote"),
        ("tolerance =\u{a0}\"5m\"", "no-break space"),
        ("keep_keys = \"1h\"", "at least"),
    ] {
        assert_names(&format!("{SOURCE}{line}"), &["line 4", expected]);
    }
    assert_names(
        &SOURCE.replace(" }", ", until = 2027-01-31 }"),
        &["line 3", "zone"],
    );
    assert_names(
        &SOURCE.replace(" }", ", file = \"a\" }"),
        &["line 3", "exactly one"],
    );
    assert_names(
        "[sources.main]\nprovider = \"stripe\"",
        &["line 1", "secrets"],
    );
    assert_names(
        &format!("{SOURCE}[admin]"),
        &["line 4", "`token` is missing"],
    );
    assert_names(
        &SOURCE.replace("stripe", "twilio"),
        &["line 1", "public_url"],
    );
    assert_names("", &["nothing to serve"]);
    assert!(error_of([0xff, 0xfe, b'#', 0]).contains("UTF-8"));
}

#[test]
fn no_error_quotes_a_secret_wherever_it_was_pasted() {
    for secret in [SECRET, secret_core(), &secret_core().to_uppercase()] {
        for setting in [
            "secrets = [{ value = \"S\" }",
            "secrets = [{ value = S }]",
            "secrets = [{ value = \"S }]",
            "secrets = [{ value = \"S\", until = \"S\" }]",
            "secrets = \"S\"",
            "secrets = [\"S\"]",
            "secrets = [[\"S\"]]",
            "secrets = { value = \"S\" }",
            "secrets = [{ env = \"S\" }]",
            "secrets = [{ file = \"S\" }]",
            "secrets = [{ S = true }]",
            "secret = \"S\"",
            "S",
            "verify_token = \"S\"",
            "tolerance = \"S\"",
            "max_items = \"S\"",
            "[admin]\ntoken = \"S\"",
        ] {
            let error = error_of(format!(
                "[sources.main]\nprovider = \"stripe\"\n{}\n",
                setting.replace('S', secret)
            ));
            assert!(
                error.contains("line ")
                    && !error.to_lowercase().contains(&secret_core().to_lowercase()),
                "{setting}: {error}"
            );
        }
    }
}

#[test]
fn no_error_quotes_a_database_password() {
    // None of these should be dialled. If one is, it reaches only this socket.
    let ours = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = ours.local_addr().unwrap().port();
    for store in [
        "store = \"postgres://app:hunter2@127.0.0.1:PORT/app",
        "store = postgres://app:hunter2@127.0.0.1:PORT/app",
        "stor = \"postgres://app:hunter2@127.0.0.1:PORT/app\"",
        "store = [\"postgres://app:hunter2@127.0.0.1:PORT/app\"]",
        "store = { env = \"postgres://app:hunter2@127.0.0.1:PORT/app\" }",
        "store = \"mysql://app:hunter2@127.0.0.1:PORT/app\"",
        "store = \"host=127.0.0.1 port=PORT password=hunter2\"",
    ] {
        let store = store.replace("PORT", &port.to_string());
        let error = error_of(format!("{store}\n{SOURCE}"));
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn a_file_saved_on_windows_works_and_its_lines_are_counted_right() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let site = Site::with_config(windows(SOURCE));
    site.serve().send(stripe("evt_1")).await.accepted();
    assert_names(
        &windows(&format!("{SOURCE}scope = []\n")),
        &["line 4", "`scopes`"],
    );
}

#[tokio::test]
async fn relative_paths_start_at_the_file() {
    let site = Site::with_config(
        "store = { env = \"STORE\" }\n[sources.main]\nprofile = \"acme.toml\"\nsecrets = [{ file = \"key.txt\" }]",
    );
    site.write("acme.toml", Profile::builtin("github").unwrap().to_toml());
    site.write("key.txt", SECRET);
    let elsewhere = tempfile::tempdir().unwrap();
    let server = Server::start(
        site.serve_command()
            .env("STORE", "events.db")
            .current_dir(&elsewhere),
    );

    server
        .send(sign("github", Draft::new("{}")))
        .await
        .accepted();
    let listed = run(oncehook()
        .args(["inbox", "list", "--json", "--store"])
        .arg(site.path("events.db")));
    assert_eq!(listed.exits(0).json_lines().len(), 1);
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn overrides_and_limits_reach_the_verifier() {
    let rest = "max_id_bytes = 64\nmax_depth = 2\nmax_signatures = 1\ntolerance = \"2h\"\noverrides.signature.from = \"header:x-signature\"";
    let site = Site::new("stripe", rest);
    let server = site.serve();
    let send = async |draft: Draft, extra: &str| {
        let mut request = sign("stripe", draft);
        let signature = request.headers_mut().remove("stripe-signature").unwrap();
        request.headers_mut().insert(
            "x-signature",
            format!("{}{extra}", signature.to_str().unwrap())
                .parse()
                .unwrap(),
        );
        server.send(request).await.status
    };
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);

    assert_eq!(send(invoice("evt_1", 1).at(an_hour_ago), "").await, 202);
    assert_eq!(send(invoice(&"i".repeat(65), 1), "").await, 422);
    assert_eq!(send(invoice("evt_2", json!([[1]])), "").await, 422);
    assert_eq!(
        send(invoice("evt_3", 1), &format!(",v1={}", "0".repeat(64))).await,
        401
    );
}

#[tokio::test]
async fn settings_for_handling_and_retention_reach_the_inbox() {
    let site = Site::with_config(format!(
        r#"[workers]
        name = "night-shift"
        timeout = "50ms"

        [sources.main]
        provider = "stripe"
        secrets = [{{ value = "{SECRET}" }}]
        retry = ["1h"]
        order_by = {{ key = "data.account", time = "data.time" }}
        mark_unhandled_unsupported = true
        keep_bodies = "2d""#
    ));
    let (config, clock) = (
        Config::load(site.path("oncehook.toml")).unwrap(),
        Clock::manual(SystemTime::now()),
    );
    let inbox = config
        .inbox()
        .unwrap()
        .clock(clock.clone())
        .open()
        .await
        .unwrap();
    let source = config.sources(&inbox).unwrap().remove(0);
    source.on("invoice.paid", async |event: Event| {
        match event.is_stale() {
            true => Err(Failure::permanent("stale")),
            false => Ok(()),
        }
    });
    source.on("invoice.stuck", |_| std::future::pending());
    let provider = Provider::new(&source, SECRET).unwrap();
    let after = async |hours: u64, id| {
        clock.advance(Duration::from_secs(hours * 3600));
        config.workers().worker(&inbox).drain().await.unwrap();
        inbox.apply_retention().await.unwrap();
        inbox.show("main", id).await.unwrap().revisions.remove(0)
    };

    for (id, event_type, time, state) in [
        ("newer", "invoice.paid", 11, State::Delivered),
        ("older", "invoice.paid", 10, State::TerminalFailure),
        ("unhandled", "charge.made", 12, State::Unsupported),
        ("stuck", "invoice.stuck", 13, State::Retrying),
    ] {
        let draft =
            invoice(id, json!({ "account": "a", "time": time })).with_event_type(event_type);
        provider.deliver(draft).await.unwrap();
        assert_eq!(after(0, id).await.event.state, state, "{id}");
    }
    let stuck = after(2, "stuck").await;
    assert_eq!(
        (stuck.event.state, stuck.attempts.len()),
        (State::TerminalFailure, 2)
    );
    assert_eq!(stuck.attempts[0].worker, "night-shift");
    assert!(
        after(45, "newer").await.event.has_payload && !after(2, "newer").await.event.has_payload
    );
}

#[test]
fn a_sources_settings_can_come_from_json() {
    let settings = json!({ "provider": "stripe", "secrets": [{ "value": SECRET, "until": null }], "tolerance": 1.5, "scopes": null });
    let verifier = SourceSettings::from_json(&settings)
        .unwrap()
        .verifier(".".as_ref())
        .unwrap();
    assert_eq!(verifier.tolerance().as_millis(), 1500);

    let error = SourceSettings::from_json(&json!({ "max_bdy": 1 }))
        .err()
        .unwrap();
    assert_eq!(
        error.to_string(),
        "max_bdy: unknown setting; the nearest is `max_body`"
    );
}

#[test]
fn the_manuals_example_starts() {
    let manual = include_str!("../../docs/reference/configuration.md");
    let example = manual
        .split("```toml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let site = Site::with_config(example);
    let mut server = Server::start(site.serve_command().env("STRIPE_WEBHOOK_SECRET", SECRET));
    assert!(server.process.terminate().success());
}
