//! The deliveries of the hook of a repository, an organisation or an App.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::*;

/// Past what a float holds exactly.
const FIRST_ID: usize = 1 << 60;

pub(super) static DIALECT: Dialect = Dialect {
    profile: "github",
    hook: "repos/example/shop/hooks/7",
    base: "",
    usual_type: "push",
    id: uuid,
    payload,
    headers,
    error: |status, message| json!({ "message": message, "status": status.as_str() }),
    answer,
};

fn payload(attempt: &Attempt) -> Value {
    let repository = json!({ "id": 42, "full_name": "example/shop" });
    let mut payload = json!({ "data": attempt.data, "repository": repository });
    if let Some((_, action)) = attempt.event_type.split_once('.') {
        payload["action"] = action.into();
    }
    payload
}

fn event(attempt: &Attempt) -> &str {
    attempt.event_type.split('.').next().unwrap()
}

fn headers(attempt: &Attempt) -> Vec<(&'static str, String)> {
    vec![
        ("X-GitHub-Delivery", attempt.event_id.clone()),
        ("X-GitHub-Event", event(attempt).to_owned()),
        ("X-GitHub-Hook-ID", "7".to_owned()),
    ]
}

fn summary(attempt: &Attempt) -> Value {
    let status = match attempt.status {
        _ if attempt.is_delivered() => "OK".to_owned(),
        Some(status) => format!("Invalid HTTP Response: {status}"),
        None => "failed to connect to host".to_owned(),
    };
    json!({
        "id": FIRST_ID + attempt.number,
        "guid": attempt.event_id,
        "delivered_at": format!("{:.0}", timestamp(attempt.at)),
        "redelivery": attempt.is_again(),
        "duration": 0.27,
        "status": status,
        "status_code": attempt.status.unwrap_or(502),
        "event": event(attempt),
        "action": payload(attempt)["action"],
        "installation_id": null,
        "repository_id": 42,
        "throttled_at": null,
    })
}

fn answer(ledger: &mut Ledger, call: &Call) -> Answer {
    let segments = call.segments();
    let ([
        "repos",
        "example",
        "shop",
        "hooks",
        "7",
        "deliveries",
        rest @ ..,
    ]
    | ["orgs", "example", "hooks", "7", "deliveries", rest @ ..]
    | ["app", "hook", "deliveries", rest @ ..]) = &segments[..]
    else {
        return NOT_FOUND;
    };
    let number = rest.first().and_then(|id| id.parse::<usize>().ok());
    let named = ledger.attempt(number.and_then(|id| id.checked_sub(FIRST_ID)));
    let named = named.filter(|it| !ledger.forgotten.contains(&it.event_id));
    match (&call.method, rest, named) {
        (&Method::GET, [], _) => list(ledger, call),
        (.., Some(attempt)) if ledger.broken.as_ref() == Some(&attempt.event_id) => {
            Answer::Error(StatusCode::INTERNAL_SERVER_ERROR, "Server Error")
        }
        (&Method::GET, [_], Some(attempt)) => {
            let mut sent = headers(attempt);
            sent.push(("X-Hub-Signature-256", format!("sha256={:064}", 0)));
            let mut whole = summary(attempt);
            whole["request"] = json!({ "headers": as_object(sent), "payload": payload(attempt) });
            whole["response"] = json!({ "headers": null, "payload": null });
            Answer::Json(whole, Vec::new())
        }
        (&Method::POST, [_, "attempts"], Some(attempt)) => {
            Answer::Resend(attempt.number, StatusCode::ACCEPTED, json!({}))
        }
        _ => NOT_FOUND,
    }
}

fn list(ledger: &Ledger, call: &Call) -> Answer {
    let size = call.number("per_page").unwrap_or(30).min(100);
    let cursor = call.parameter("cursor");
    let before = match cursor.map(|text| text.strip_prefix("v1_")?.parse().ok()) {
        None => usize::MAX,
        Some(Some(number)) => number,
        Some(None) => return Answer::Error(StatusCode::BAD_REQUEST, "Invalid cursor"),
    };
    let (attempts, has_more) = page(ledger.kept(3).filter(|it| it.number < before), size);
    let link = attempts.last().filter(|_| has_more).map(|last| {
        let (origin, path, number) = (&ledger.links, &call.path, last.number);
        let url = format!("{origin}{path}?per_page={size}&cursor=v1_{number}");
        ("link", format!("<{url}>; rel=\"next\""))
    });
    let body = attempts.into_iter().map(summary).collect();
    Answer::Json(body, Vec::from_iter(link))
}
