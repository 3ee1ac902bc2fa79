//! Claims and their results.

use std::collections::{HashMap, HashSet};

use super::admit::answers;
use super::browse::contents;
use super::database::Database;
use super::error::Result;
use super::queue::Batched;
use super::rows::only;
use super::vacuum::Vacuum;
use crate::store::*;

pub(super) async fn backlog(database: &Database, source: &str) -> Result<Vec<Backlog>> {
    let rows = database.run(database.timed("backlog").arg(source)).await?;
    rows.iter()
        .map(|row| {
            Ok(Backlog {
                event_type: row.get("event_type")?,
                due_in: row.get("due_in")?,
            })
        })
        .collect()
}

pub(super) async fn claim(database: Database, claim: Claim) -> Result<Vec<Claimed>> {
    let call = database
        .timed("claim")
        .arg(&*claim.source)
        .array(&claim.event_types)
        .arg(claim.limit)
        .arg(claim.lease.token)
        .arg(claim.lease.length)
        .arg(&*claim.lease.worker);
    let rows = database.run(call).await?;
    let (mut found, mut left_out) = (HashMap::new(), Vec::new());
    for row in &rows {
        let seq: Seq = row.get("seq")?;
        match row.content()? {
            Some(content) => found.extend([(seq, content)]),
            None => left_out.push(seq),
        }
    }
    if !left_out.is_empty() {
        found.extend(contents(&database, &left_out).await?);
    }
    let mut claimed = Vec::with_capacity(rows.len());
    for row in &rows {
        let seq = row.get("seq")?;
        // An event that was erased meanwhile has lost its lease too.
        let Some(content) = found.remove(&seq) else {
            continue;
        };
        claimed.push(Claimed {
            seq,
            envelope: row.envelope()?,
            content,
            revision: row.get("revision")?,
            twin_of: row.get("twin_of")?,
            received_at: row.get("received_at")?,
            attempt: row.get("attempt")?,
            tries: row.get("tries")?,
            after_loss: row.get("after_loss")?,
            stale: row.get("stale")?,
        });
    }
    Ok(claimed)
}

pub(super) struct Finishes(pub(super) Vacuum);

impl Batched for Finishes {
    type Job = Finish;
    type Output = bool;

    async fn write(&self, database: &Database, jobs: &[Finish]) -> Result<Option<Vec<bool>>> {
        let mut events: Vec<(Seq, i64)> = jobs
            .iter()
            .zip(1..)
            .flat_map(|(job, ending)| job.events.iter().map(move |seq| (*seq, ending)))
            .collect();
        events.sort_unstable();
        events.dedup();
        // A late worker and its successor are both ending one event.
        if events.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Ok(None);
        }
        let given: Vec<_> = jobs.iter().map(|job| job.ending.answer.as_ref()).collect();
        let call = database
            .timed("finish")
            .column(&events, |(seq, _)| seq)
            .column(&events, |(_, ending)| ending)
            .group(jobs, |call, rows| {
                let call = call
                    .column(rows, |job| job.token)
                    .column(rows, |job| job.ending.state)
                    .column(rows, |job| job.ending.state.is_finished())
                    .column(rows, |job| job.ending.retry_in)
                    .column(rows, |job| job.ending.result)
                    .column(rows, |job| job.ending.http_status)
                    .column(rows, |job| &job.ending.reason);
                answers(call, &given)
            });
        let rows = database.run(call).await?;
        let held: HashSet<Seq> = only(&rows)?.get::<Vec<Seq>>("held")?.into_iter().collect();
        self.0.note(held.len());
        Ok(Some(
            jobs.iter()
                .map(|job| job.events.iter().all(|seq| held.contains(seq)))
                .collect(),
        ))
    }
}
