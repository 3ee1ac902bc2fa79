//! The manual's alerts, run by Prometheus's own engine over real scrapes.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::routing::post;
use http::StatusCode;
use oncehook_axum::{
    Clock, Failure, Gate, Inbox, InlineLayer, Queued, Signer, Verifier, VerifyLayer,
};
use oncehook_rig::common::run;
use oncehook_rig::programs::program;
use serde_json::json;

use crate::consumers::leave_an_event_for_a_consumer_that_goes;
use crate::metrics::scrape;
use crate::rig::{SECRET, Visitor, invoice, serve};

/// Each source, and the alerts that it must set off.
const SOURCES: [(&str, &[&str]); 13] = [
    ("queued_unhandled", &[]),
    ("queued_well", &[]),
    ("queued_forged", &["WebhooksRefused"]),
    ("queued_dead", &["WebhookDeadLetters"]),
    ("queued_unsupported", &["WebhookDeadLetters"]),
    ("queued_unwanted", &["WebhookDeadLetters"]),
    ("queued_behind", &["WebhooksWaiting"]),
    (
        "queued_down",
        &["WebhookDestinationDown", "WebhooksWaiting"],
    ),
    ("inline_well", &[]),
    (
        "inline_failing",
        &["WebhooksRefused", "WebhooksFailedInline"],
    ),
    (
        "inline_redirecting",
        &["WebhooksRefused", "WebhooksFailedInline"],
    ),
    ("verify_well", &[]),
    ("verify_forged", &["WebhooksRefused"]),
];
/// Only a process that has gone had this source.
const DESERTED: (&str, &[&str]) = ("deserted", &["WebhookConsumerAbsent", "WebhooksWaiting"]);
const HOUR: Duration = Duration::from_secs(3600);
const MINUTES: u32 = 40;

fn documented_rules() -> &'static str {
    let manual = include_str!("../../docs/how-to/alerts.md");
    let (_, rules) = manual.split_once("```yaml\n").unwrap();
    rules.split_once("```").unwrap().0
}

fn mount(inbox: &Inbox, name: &'static str) -> Router {
    // The inbox's clock is behind, so that what waits has waited long.
    let verifier = Verifier::builder("stripe", [SECRET]).tolerance(2 * HOUR);
    let (path, verifier) = (format!("/{name}"), verifier.build().unwrap());
    let status = match name {
        "inline_failing" => StatusCode::INTERNAL_SERVER_ERROR,
        "inline_redirecting" => StatusCode::FOUND,
        _ => StatusCode::OK,
    };
    let route = post(async move || status);
    if name.starts_with("verify") {
        let gate = Gate::builder(verifier).name(name).build().unwrap();
        return Router::new().route(&path, route.layer(VerifyLayer::new(gate)));
    }
    let source = match inbox.source(name, verifier) {
        source if name.ends_with("unsupported") => source.mark_unhandled_unsupported(),
        source => source,
    };
    let source = source.build().unwrap();
    if name.starts_with("inline") {
        return Router::new().route(&path, route.layer(InlineLayer::new(source)));
    }
    let (consumer, pattern) = match name {
        "queued_unhandled" | "queued_unsupported" => ("default", "other"),
        "queued_unwanted" => ("mail", "other"),
        _ => ("default", "*"),
    };
    source.consumer(consumer).on(pattern, move |_| async move {
        match name {
            "queued_dead" => Err(Failure::permanent("no")),
            "queued_down" => Err(Failure::outage("no connection")),
            _ => Ok(()),
        }
    });
    Router::new().route_service(&path, Queued::new(source))
}

async fn send_with_a_repeat(app: &Visitor, name: &str) {
    let secret = if name.ends_with("forged") {
        "other"
    } else {
        SECRET
    };
    let signer = Signer::new("stripe", [secret]).unwrap();
    for id in ["a", "b", "c", "a"] {
        app.send(
            &format!("/{name}"),
            signer
                .sign(invoice(id, 1).at(SystemTime::now() - HOUR))
                .unwrap(),
        )
        .await;
    }
}

/// What Prometheus would hold if every minute went as the scraped one did.
fn minute_after_minute(scraped: &BTreeMap<String, f64>) -> Vec<serde_json::Value> {
    let is_ours = |series: &str| {
        SOURCES
            .iter()
            .chain([&DESERTED])
            .any(|(name, _)| series.contains(name))
    };
    let ours = scraped.iter().filter(|(series, _)| is_ours(series));
    let over_time = |(series, value): (&String, &f64)| {
        let step = if series.contains("_total{") {
            *value
        } else {
            0.0
        };
        json!({"series": series, "values": format!("{value}+{step}x{MINUTES}")})
    };
    ours.map(over_time).collect()
}

#[tokio::test]
async fn each_alert_fires_for_its_trouble_and_none_for_a_sound_source() {
    let Some(promtool) = program("promtool") else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("inbox.db");
    leave_an_event_for_a_consumer_that_goes(&store, DESERTED.0).await;
    let an_hour_ago = Clock::manual(SystemTime::now() - HOUR);
    let inbox = Inbox::builder(store)
        .clock(an_hour_ago)
        .open()
        .await
        .unwrap();
    let metrics = oncehook_console::metrics(&inbox).unwrap();
    let app = SOURCES
        .iter()
        .fold(metrics, |app, (name, _)| app.merge(mount(&inbox, name)));
    let app = Visitor::at(&serve(app).await);

    for (name, _) in SOURCES.iter().filter(|(name, _)| *name != "queued_behind") {
        send_with_a_repeat(&app, name).await;
    }
    inbox.drain().await.unwrap();
    send_with_a_repeat(&app, "queued_behind").await;
    let scraped = scrape(&app, |_| true).await;

    let firing = SOURCES
        .iter()
        .chain([&DESERTED])
        .flat_map(|(source, alerts)| {
            let labels = move |alert| format!(r#"{{alertname="{alert}", source="{source}"}}"#);
            alerts
                .iter()
                .map(move |alert| json!({"labels": labels(alert), "value": 1}))
        });
    // JSON is YAML too.
    let test = json!({
        "rule_files": ["rules.yml"],
        "tests": [{
            "interval": "1m",
            "input_series": minute_after_minute(&scraped),
            "promql_expr_test": [{
                "expr": r#"count by (alertname, source) (ALERTS{alertstate="firing"})"#,
                "eval_time": format!("{MINUTES}m"),
                "exp_samples": Vec::from_iter(firing),
            }],
        }],
    });
    std::fs::write(folder.path().join("rules.yml"), documented_rules()).unwrap();
    std::fs::write(folder.path().join("test.yml"), test.to_string()).unwrap();
    let mut promtool = Command::new(promtool);
    run(promtool
        .args(["test", "rules", "test.yml"])
        .current_dir(&folder))
    .exits(0);
}
