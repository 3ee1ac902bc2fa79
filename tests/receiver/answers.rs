//! The table of answers, from `oncehook serve`.

use std::time::{Duration, SystemTime};

use oncehook_axum::Draft;
use oncehook_rig::receiver::{
    OTHER_SECRET, SECRET, Server, Site, column, holds, invoice, secret_core, sign, sign_with,
    stripe,
};
use serde_json::{Value, json};

fn order(id: &str, changes: Value) -> Draft {
    let mut event = json!({ "eventId": id, "eventType": "order.paid", "contractVersion": "1", "tenantId": "tenant_a", "total": 1 });
    event
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    Draft::new(event.to_string())
}

#[tokio::test]
async fn an_event_gets_202_and_its_repeats_get_the_same_answer() {
    let site = Site::new("qanivo", "");
    let server = site.serve();
    let with_id = |id| {
        sign(
            "qanivo",
            order("evt_1", json!({})).with_header("x-correlation-id", id),
        )
    };

    let first = server.send(with_id("trace-1")).await.accepted();
    assert_eq!(
        (first.status, first.header("x-correlation-id")),
        (202, Some("trace-1"))
    );
    server.send(with_id("trace-2")).await.repeats(&first);
    assert_eq!(site.event_ids(), ["evt_1"]);
}

#[tokio::test]
async fn a_correlation_id_that_is_not_short_and_plain_is_replaced() {
    let site = Site::new("stripe", "");
    let server = site.serve();
    for (id, given) in [
        ("evt_1", "<b>two words</b>".to_owned()),
        ("evt_2", "x".repeat(4000)),
    ] {
        let answer = server
            .send(sign(
                "stripe",
                invoice(id, 1).with_header("x-correlation-id", given),
            ))
            .await
            .accepted();
        assert_eq!(answer.essence().1.len(), 36);
    }
}

#[tokio::test]
async fn what_is_authentic_but_refused_is_kept_once_in_quarantine() {
    let site = Site::new(
        "qanivo",
        "scopes = [\"tenant_a\"]\nversions = [1]\nschema = { \"order.*\" = \"order.json\" }",
    );
    site.write(
        "order.json",
        "\u{feff}{\"properties\": {\"total\": {\"type\": \"integer\"}}}\r\n",
    );
    let server = site.serve();
    server
        .send(sign("qanivo", order("evt_1", json!({}))))
        .await
        .accepted();

    let refusals = [
        (order("evt_1", json!({ "total": 2 })), 409, "conflict"),
        (
            order("evt_2", json!({ "tenantId": "tenant_b" })),
            403,
            "scope_denied",
        ),
        (
            order("evt_3", json!({ "contractVersion": "2" })),
            422,
            "unsupported_version",
        ),
        (
            order("evt_4", json!({ "total": "card 4242" })),
            422,
            "schema_violation",
        ),
        (Draft::new("card 4242"), 422, "malformed_payload"),
        (
            order("evt_5", json!({ "eventId": null })),
            422,
            "missing_event_id",
        ),
    ];
    for (draft, status, code) in refusals.iter().chain(&refusals) {
        let answer = server.send(sign("qanivo", draft.clone())).await;
        answer.refused(*status, code);
        assert!(!holds(&answer.body, "card 4242"));
    }

    assert_eq!(site.event_ids(), ["evt_1"]);
    let kept = site.quarantine();
    assert!(
        column(&kept, "code")
            .iter()
            .rev()
            .eq(refusals.iter().map(|refusal| refusal.2)),
        "{kept:?}"
    );
    assert!(kept.iter().all(|entry| entry["count"] == 2), "{kept:?}");
}

#[tokio::test]
async fn what_is_not_authentic_gets_401_and_costs_no_write() {
    let site = Site::new("stripe", "");
    let server = site.serve();
    server.send(stripe("evt_1")).await.accepted();
    let watch = site.watch_store();

    let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    let mut unsigned = stripe("evt_2");
    unsigned.headers_mut().remove("stripe-signature");
    let mut garbled = stripe("evt_2");
    garbled
        .headers_mut()
        .insert("stripe-signature", "nonsense".parse().unwrap());
    for (request, code) in [
        (unsigned, "missing_signature"),
        (garbled, "malformed_signature"),
        (
            sign_with("stripe", OTHER_SECRET, invoice("evt_2", 1)),
            "bad_signature",
        ),
        (
            sign_with("stripe", OTHER_SECRET, invoice("evt_2", 1).at(now - hour)),
            "bad_signature",
        ),
        (
            sign("stripe", invoice("evt_2", 1).at(now - hour)),
            "stale_timestamp",
        ),
        (
            sign("stripe", invoice("evt_2", 1).at(now + hour)),
            "future_timestamp",
        ),
    ] {
        server.send(request).await.refused(401, code);
    }
    watch.saw_no_write();
}

#[tokio::test]
async fn a_signature_that_leaves_out_the_id_is_good_for_one_id() {
    let site = Site::new("bitzorcas", "");
    let server = site.serve();
    let request = sign(
        "bitzorcas",
        Draft::new("{}")
            .with_event_id("dlv_1")
            .with_event_type("order.paid"),
    );
    let first = server.send(request.clone()).await.accepted();
    server.send(request.clone()).await.repeats(&first);

    let mut relabelled = request;
    relabelled
        .headers_mut()
        .insert("x-webhook-delivery-id", "dlv_2".parse().unwrap());
    server
        .send(relabelled)
        .await
        .refused(401, "replayed_signature");
    assert_eq!(site.event_ids(), ["dlv_1"]);
}

#[tokio::test]
async fn slacks_handshake_gets_its_challenge_and_is_no_event() {
    let site = Site::new("slack", "");
    let server = site.serve();
    let draft = Draft::new(r#"{"type": "url_verification", "challenge": "c0ffee"}"#);
    let answer = server.send(sign("slack", draft.clone())).await;
    assert!(
        answer.essence().0 == 200 && holds(&answer.body, "c0ffee"),
        "{answer:?}"
    );
    server
        .send(sign_with("slack", OTHER_SECRET, draft))
        .await
        .refused(401, "bad_signature");
    assert!(site.event_ids().is_empty() && site.quarantine().is_empty());
}

#[tokio::test]
async fn each_source_has_its_own_path_status_and_keys() {
    let second = "[sources.second]\nprovider = \"stripe\"\nsecrets = [{ env = \"HOOK_SECRET\" }]\naccept_status = 204";
    let site = Site::new("stripe", second);
    let server = site.serve();
    let at = async |path| server.try_send(path, stripe("evt_1")).await.unwrap();

    let first = at("/hooks/main").await.accepted();
    at("/hooks/main/?attempt=2").await.repeats(&first);
    assert_eq!(at("/hooks/second").await.accepted().status, 204);
    for path in ["/", "/hooks", "/hooks/third", "/hooks/main/more"] {
        at(path).await.refused(404, "unknown_source");
    }
    assert_eq!(site.event_ids(), ["evt_1", "evt_1"]);
    assert_eq!(server.get("/healthz").await.status, 200);
}

#[tokio::test]
async fn no_output_holds_a_secret_a_signature_or_a_payload() {
    let site = Site::new("stripe", "");
    let mut server =
        Server::start(
            site.serve_command()
                .args(["--log-level", "trace", "--log-format", "json"]),
        );
    let draft = invoice("evt_1", "card-4242")
        .with_header("authorization", "Bearer hunter2")
        .with_header("cookie", "a=hunter2");
    let request = sign("stripe", draft);
    let signature = request.headers()["stripe-signature"]
        .to_str()
        .unwrap()
        .split("v1=")
        .nth(1)
        .unwrap()
        .to_owned();
    let mut forged = request.clone();
    let guess = forged.headers()["stripe-signature"]
        .to_str()
        .unwrap()
        .replace(&signature, &"0".repeat(64));
    forged
        .headers_mut()
        .insert("stripe-signature", guess.parse().unwrap());

    let mut output = String::new();
    for request in [
        request.clone(),
        request,
        forged,
        sign("stripe", invoice("evt_1", "card-4242 again")),
    ] {
        output += &format!("{:?}", server.send(request).await);
    }
    assert!(server.process.terminate().success());
    let log = server.process.stderr();
    output += &(server.process.stdout() + &log);
    for args in [
        &["list"][..],
        &["list", "--json"],
        &["show", "main", "evt_1"],
        &["show", "main", "evt_1", "--json"],
        &["quarantine"],
        &["stats"],
    ] {
        output += &site.inbox(args).exits(0).stdout;
    }
    for hidden in [secret_core(), &signature, "hunter2", "card-4242"] {
        assert!(!output.contains(hidden), "{hidden} is in:\n{output}");
    }
    let store = site.store_bytes();
    assert!(
        holds(&store, "card-4242")
            && [SECRET, &signature, "hunter2"]
                .iter()
                .all(|hidden| !holds(&store, hidden))
    );

    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    let span = &lines
        .iter()
        .find(|line| line["span"]["outcome"] == "accepted")
        .expect(&log)["span"];
    assert!(
        span["source"] == "main"
            && span["event_id"] == "evt_1"
            && span["correlation_id"].is_string(),
        "{span}"
    );
}
