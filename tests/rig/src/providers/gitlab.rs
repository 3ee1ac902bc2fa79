//! The events of a project's or a group's hook.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::*;

const LARGEST_PAGE: usize = 20;
const RESENDS_A_MINUTE: usize = 5;

pub(super) static DIALECT: Dialect = Dialect {
    profile: "gitlab",
    hook: "projects/example/shop/hooks/7",
    base: "/api/v4",
    usual_type: "push",
    id: uuid,
    payload,
    headers,
    error: |_, message| json!({ "message": message }),
    answer,
};

/// The log has no e-mail address, and so neither has what is sent again from it.
fn payload_with(attempt: &Attempt, email: &str) -> Value {
    json!({
        "object_kind": attempt.event_type,
        "user_email": email,
        "project": { "id": 42, "path_with_namespace": "example/shop" },
        "data": attempt.data,
    })
}

fn payload(attempt: &Attempt) -> Value {
    match attempt.is_again() {
        true => payload_with(attempt, "[REDACTED]"),
        false => payload_with(attempt, "ada@example.com"),
    }
}

fn headers(attempt: &Attempt) -> Vec<(&'static str, String)> {
    vec![
        ("Idempotency-Key", attempt.event_id.clone()),
        ("webhook-id", attempt.event_id.clone()),
        ("X-Gitlab-Event", "Push Hook".to_owned()),
        ("X-Gitlab-Webhook-UUID", uuid(attempt.number)),
    ]
}

fn logged(ledger: &Ledger, attempt: &Attempt) -> Value {
    let data = match ledger.forgotten.contains(&attempt.event_id) {
        true => json!({ "oversize": true }),
        false => payload_with(attempt, "[REDACTED]"),
    };
    let mut sent = headers(attempt);
    sent.push(("X-Gitlab-Token", "[REDACTED]".to_owned()));
    json!({
        "id": attempt.number,
        "url": "https://example.com/hook",
        "trigger": "push_hooks",
        "request_headers": as_object(sent),
        "request_data": data,
        "response_headers": {},
        "response_body": "",
        "execution_duration": 0.27,
        "response_status": attempt.status.map_or("internal error".to_owned(), |it| it.to_string()),
        "created_at": format!("{:.3}", timestamp(attempt.at)),
    })
}

fn answer(ledger: &mut Ledger, call: &Call) -> Answer {
    let segments = call.segments();
    let [
        "api",
        "v4",
        "projects" | "groups",
        "42" | "example%2Fshop",
        "hooks",
        "7",
        "events",
        rest @ ..,
    ] = &segments[..]
    else {
        return NOT_FOUND;
    };
    let named = ledger.attempt(rest.first().and_then(|id| id.parse().ok()));
    match (&call.method, rest, named) {
        (&Method::GET, [], _) => list(ledger, call),
        (&Method::POST, [_, "resend"], Some(attempt)) => {
            let since = ledger.clock.now() - Duration::from_secs(60);
            let lately = ledger.kept(1).filter(|it| it.is_again() && it.at > since);
            match lately.count() < RESENDS_A_MINUTE {
                true => Answer::Resend(attempt.number, StatusCode::CREATED, json!({})),
                false => Answer::Error(StatusCode::TOO_MANY_REQUESTS, "Retry later"),
            }
        }
        _ => NOT_FOUND,
    }
}

fn list(ledger: &Ledger, call: &Call) -> Answer {
    let size = call.number("per_page").unwrap_or(LARGEST_PAGE);
    if size > LARGEST_PAGE {
        let message = "per_page does not have a valid value";
        return Answer::Error(StatusCode::BAD_REQUEST, message);
    }
    let number = call.number("page").unwrap_or(1).max(1);
    let (attempts, has_more) = page(ledger.kept(7).skip((number - 1) * size), size);
    let next = has_more.then(|| (number + 1).to_string());
    let link = next.iter().map(|next| {
        let url = format!("{}{}?page={next}&per_page={size}", ledger.links, call.path);
        ("link", format!("<{url}>; rel=\"next\""))
    });
    let mut headers = Vec::from_iter(link);
    headers.extend([
        ("x-page", number.to_string()),
        ("x-per-page", size.to_string()),
        ("x-next-page", next.unwrap_or_default()),
    ]);
    Answer::Json(
        attempts.into_iter().map(|it| logged(ledger, it)).collect(),
        headers,
    )
}
