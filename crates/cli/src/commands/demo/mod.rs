//! `oncehook demo`

mod healing;
mod sending;
mod stage;

use std::path::Path;
use std::time::{Duration, SystemTime};

use oncehook_inbox::{Filter, Outcome};
use oncehook_support::http::ClientResponse;
use serde_json::Value;

use super::inbox;
use crate::Exit;
use stage::{Provider, Running, order};

pub(crate) async fn run() -> anyhow::Result<Exit> {
    let folder = tempfile::Builder::new()
        .prefix("oncehook-demo-")
        .tempdir()?;
    let mut story = Story::default();
    receiving(&mut story, &folder.path().join("oncehook.db")).await?;
    healing::act(&mut story, &folder.path().join("healing.db")).await?;
    sending::act(&mut story, folder.path()).await?;
    if story.surprises > 0 {
        outln!(
            "\n{} of these results are not what oncehook promises.",
            story.surprises
        )?;
        return Ok(Exit::Otherwise);
    }
    outln!(
        "\nEvery answer was as promised. To receive your own webhooks, see `oncehook serve --help`."
    )?;
    Ok(Exit::AsExpected)
}

async fn receiving(story: &mut Story, store: &Path) -> anyhow::Result<()> {
    let provider = Provider::new()?;
    let receiver = Running::start(store, &provider).await?;
    outln!(
        "A receiver is at {}, with its inbox in a temporary SQLite file.",
        receiver.url
    )?;

    outln!("\nAn event arrives, and then arrives again:")?;
    let first = provider.deliver(order(1, 4200), &receiver).await?;
    story.tell("evt_1, signed", &first, Outcome::Accepted)?;
    let repeat = provider.deliver(order(1, 4200), &receiver).await?;
    story.tell_repeat("evt_1 again", &repeat, &first)?;

    outln!("\nThese must not get in:")?;
    let changed = provider.deliver(order(1, 9900), &receiver).await?;
    story.tell("evt_1 with another total", &changed, Outcome::Conflict)?;
    let forged = Provider::new()?.deliver(order(2, 1), &receiver).await?;
    story.tell("evt_2, forged", &forged, Outcome::BadSignature)?;
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    let stale = provider
        .deliver(order(3, 1500).at(an_hour_ago), &receiver)
        .await?;
    story.tell("evt_3, signed an hour ago", &stale, Outcome::StaleTimestamp)?;

    outln!(
        "\nAn outage: something else holds the store's write lock until the receiver gives up."
    )?;
    let intruder = rusqlite::Connection::open(store)?;
    intruder.execute_batch("BEGIN IMMEDIATE")?;
    let refused = provider.deliver(order(4, 2500), &receiver).await?;
    story.tell(
        "evt_4, during the outage",
        &refused,
        Outcome::StoreUnavailable,
    )?;
    drop(intruder);
    let retried = provider.deliver(order(4, 2500), &receiver).await?;
    story.tell("evt_4, retried after it", &retried, Outcome::Accepted)?;

    receiver.stop().await?;
    let receiver = Running::start(store, &provider).await?;
    outln!("\nThe receiver stops, and a new one starts on the same file:")?;
    let late = provider.deliver(order(1, 4200), &receiver).await?;
    story.tell_repeat("evt_1 after the restart", &late, &first)?;

    outln!("\nA worker hands each event to its handler:")?;
    receiver.source.on("order.*", |event| async move {
        let _ = outln!("  booked {}, on attempt {}", event.id(), event.attempt());
        Ok(())
    });
    story.expect(receiver.inbox.worker().concurrency(1).drain().await? == 2);

    outln!("\nThe inbox, as `oncehook inbox list` shows it:")?;
    inbox::print_table(&receiver.inbox.list(&Filter::new()).await?.items)?;
    outln!("\nWhat was authentic but not admitted, as `oncehook inbox quarantine` shows it:")?;
    inbox::print_table(&receiver.inbox.quarantine(&Filter::new()).await?.items)?;
    receiver.stop().await
}

/// Prints what came back, and counts whatever differs from what was promised.
#[derive(Default)]
struct Story {
    surprises: u32,
}

impl Story {
    fn expect(&mut self, as_promised: bool) {
        self.surprises += u32::from(!as_promised);
    }

    fn tell(
        &mut self,
        sent: &str,
        answer: &ClientResponse,
        promised: Outcome,
    ) -> anyhow::Result<()> {
        let outcome = outcome_of(answer);
        self.expect(outcome == promised.as_str());
        let note = match header(answer, "retry-after") {
            Some(seconds) => format!("retryable, Retry-After: {seconds}"),
            None if answer.status.is_success() => {
                format!(
                    "X-Correlation-Id: {}",
                    header(answer, "x-correlation-id").unwrap_or_default()
                )
            }
            None => problem(answer, "detail"),
        };
        outln!(
            "  {sent:<28} {} {outcome:<17}  {note}",
            answer.status.as_u16()
        )
    }

    fn tell_repeat(
        &mut self,
        sent: &str,
        answer: &ClientResponse,
        first: &ClientResponse,
    ) -> anyhow::Result<()> {
        let same_id = header(answer, "x-correlation-id") == header(first, "x-correlation-id");
        self.expect(same_id && answer.status == first.status && answer.body == first.body);
        self.tell(sent, answer, Outcome::Duplicate)
    }
}

/// The outcome as a provider can tell it, from the response alone.
fn outcome_of(answer: &ClientResponse) -> String {
    match (
        answer.status.is_success(),
        header(answer, "idempotent-replayed"),
    ) {
        (true, Some("true")) => Outcome::Duplicate.to_string(),
        (true, _) => Outcome::Accepted.to_string(),
        (false, _) => problem(answer, "code"),
    }
}

fn problem(answer: &ClientResponse, field: &str) -> String {
    let document: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    document[field].as_str().unwrap_or_default().to_owned()
}

fn header<'a>(answer: &'a ClientResponse, name: &str) -> Option<&'a str> {
    answer.headers.get(name)?.to_str().ok()
}
