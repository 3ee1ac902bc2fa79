//! Admission's look-up and its writes.

use http::StatusCode;

use super::call::{Call, Ordinal};
use super::database::Database;
use super::error::Result;
use super::outbox::Batched;
use super::rows::{Row, only};
use super::tidy::action;
use crate::content::Digests;
use crate::reply::Answer;
use crate::store::*;

/// How much care a request's writes need.
pub(super) enum Shape {
    /// One new event for the workers and nothing else, as nearly every request has.
    Plain,
    /// Events, marks and repeats. These may wait for a lock, which must not hold up the plain ones.
    Compound,
    Alone,
}

pub(super) fn shape(writes: &Writes) -> Shape {
    let is_plain = |event: &NewEvent| {
        matches!(event.start, Start::Queued(_))
            && (event.revision, event.content_rank) == (1, 0)
            && event.twin_of.is_none()
    };
    if writes.lone_event().is_some_and(is_plain) {
        Shape::Plain
    } else if writes.takeovers.is_empty()
        && writes.quarantine.is_empty()
        && writes.release.is_none()
    {
        Shape::Compound
    } else {
        Shape::Alone
    }
}

/// One call stores the events of many plain requests, and notes those that are exact repeats.
pub(super) struct PlainAdmissions;

impl Batched for PlainAdmissions {
    type Job = Writes;
    type Output = Admitted;

    async fn write(&self, database: &Database, jobs: &[Writes]) -> Result<Option<Vec<Admitted>>> {
        let rows = by_key(jobs);
        let call = (database.timed("admit_plain").arg(Repeat::KEPT))
            .column(&rows, |(_, place, _)| place)
            .column(&rows, |(.., event)| event.or_repeat)
            .column(&rows, |(request, ..)| &*jobs[request.0 - 1].source);
        let events = || rows.iter().map(|(.., event)| event);
        let call = candidate_columns(call, &Vec::from_iter(events().map(|it| &*it.candidate)));
        let call = answer_columns(call, &Vec::from_iter(events().map(|it| it.start.answer())));

        let rows = database.run(call).await?;
        let whole = only(&rows)?;
        let (at, added): (Millis, Vec<Seq>) = (whole.get("at")?, whole.get("added")?);
        let admitted = |seq| match added.len() == jobs.len() || added.contains(&seq) {
            true => Admitted::Committed {
                seqs: vec![seq],
                at,
            },
            false => Admitted::Clash,
        };
        let mut admitted = Vec::from_iter(whole.get::<Vec<Seq>>("seqs")?.into_iter().map(admitted));
        for row in &rows[1..] {
            if let Some(answer) = answer(row)? {
                let correlation_id = row.get("correlation_id")?;
                admitted[row.get::<usize>("place")? - 1] = Admitted::Repeated {
                    answer,
                    correlation_id,
                };
            }
        }
        Ok(Some(admitted))
    }
}

/// One call makes the writes of many requests, and leaves out each request that clashes.
pub(super) struct Admissions;

impl Batched for Admissions {
    type Job = Writes;
    type Output = Admitted;

    async fn write(&self, database: &Database, jobs: &[Writes]) -> Result<Option<Vec<Admitted>>> {
        let call = database.timed("admit_each").arg(Ordinal(jobs.len()));
        let rows = database.run(shared_writes(call, jobs)).await?;
        let row = only(&rows)?;
        let (at, clashed): (Millis, Vec<bool>) = (row.get("at")?, row.get("clashed")?);
        let mut seqs = row.get::<Vec<Seq>>("seqs")?.into_iter();
        let admitted = |(job, clashed): (&Writes, bool)| {
            let seqs = seqs.by_ref().take(job.events.len()).collect();
            if clashed {
                Admitted::Clash
            } else {
                Admitted::Committed { seqs, at }
            }
        };
        Ok(Some(jobs.iter().zip(clashed).map(admitted).collect()))
    }
}

pub(super) async fn admit_alone(database: &Database, writes: &Writes) -> Result<Admitted> {
    let call = shared_writes(database.timed("admit"), std::slice::from_ref(writes))
        .group(&writes.takeovers, |call, rows| {
            let call = call
                .column(rows, |takeover| takeover.seq)
                .column(rows, |takeover| takeover.state)
                .column(rows, |takeover| takeover.attempts);
            starts(call, rows.iter().map(|takeover| &takeover.start))
        })
        .group(&writes.quarantine, |call, rows| {
            let call = call
                .arg(&*writes.source)
                .arg(writes.quarantine_limit.entries)
                .arg(writes.quarantine_limit.bytes)
                .column(rows, |entry| entry.fingerprint)
                .column(rows, |entry| entry.refusal.outcome)
                .column(rows, |entry| &entry.refusal.detail)
                .column(rows, |entry| &entry.twin_of)
                .column(rows, |entry| entry.candidate.content.len())
                .column(rows, |entry| entry.worth)
                .column(rows, |entry| entry.worth.spares())
                .column(rows, |entry| entry.tombstone);
            candidates(call, rows.iter().map(|entry| &*entry.candidate))
        });
    let release = writes.release.as_ref();
    let call = action(
        call.arg(release.map(|(number, _)| *number)),
        release.map(|(_, audit)| audit),
    );

    let rows = database.run(call).await?;
    let row = only(&rows)?;
    Ok(match &*row.get::<Box<str>>("outcome")? {
        "committed" => Admitted::Committed {
            seqs: row.get("seqs")?,
            at: row.get("at")?,
        },
        "quarantine_full" => Admitted::QuarantineFull,
        _ => Admitted::Clash,
    })
}

/// Adds a `new_events`, a `new_marks` and a `new_repeats`.
fn shared_writes(call: Call, jobs: &[Writes]) -> Call {
    events(call, jobs)
        .group(&by_request(jobs, |job| &job.marks), |call, rows| {
            call.column(rows, |(request, _)| request)
                .column(rows, |(_, mark)| mark.key)
                .column(rows, |(_, mark)| mark.value)
                .column(rows, |(_, mark)| mark.expires_at)
        })
        .group(&by_request(jobs, |job| &job.repeats), |call, rows| {
            call.arg(Repeat::KEPT)
                .column(rows, |(request, _)| request)
                .column(rows, |(_, repeat)| repeat.seq)
                .column(rows, |(_, repeat)| &repeat.delivery_id)
                .column(rows, |(_, repeat)| &repeat.correlation_id)
        })
}

fn by_request<R>(jobs: &[Writes], rows: fn(&Writes) -> &Vec<R>) -> Vec<(Ordinal, &R)> {
    (1..)
        .zip(jobs)
        .flat_map(|(request, job)| rows(job).iter().map(move |row| (Ordinal(request), row)))
        .collect()
}

/// Each event with its request and its place. The sort is stable, so of two with one key the earlier is stored.
fn by_key(jobs: &[Writes]) -> Vec<(Ordinal, Ordinal, &NewEvent)> {
    let mut rows: Vec<_> = (1..)
        .zip(by_request(jobs, |job| &job.events))
        .map(|(place, (request, event))| (request, Ordinal(place), event))
        .collect();
    rows.sort_by_key(|(.., event)| event.candidate.envelope.key);
    rows
}

fn events(call: Call, jobs: &[Writes]) -> Call {
    let rows = by_key(jobs);
    call.group(&rows, |call, rows| {
        let call = call
            .column(rows, |(request, ..)| request)
            .column(rows, |(_, place, _)| place)
            .column(rows, |(request, ..)| &*jobs[request.0 - 1].source)
            .column(rows, |(.., event)| event.revision)
            .column(rows, |(.., event)| event.content_rank)
            .column(rows, |(.., event)| &event.twin_of)
            .column(rows, |(.., event)| {
                matches!(event.start, Start::Ignored(_)).then_some(true)
            });
        let call = candidates(call, rows.iter().map(|(.., event)| &*event.candidate));
        starts(call, rows.iter().map(|(.., event)| &event.start))
    })
}

fn candidates<'c>(call: Call, rows: impl Iterator<Item = &'c Candidate>) -> Call {
    call.group(&Vec::from_iter(rows), candidate_columns)
}

fn candidate_columns(call: Call, rows: &[&Candidate]) -> Call {
    call.column(rows, |row| row.envelope.key)
        .column(rows, |row| &row.envelope.id)
        .column(rows, |row| {
            row.envelope.event_type.as_deref().unwrap_or_default()
        })
        .column(rows, |row| &row.envelope.route)
        .column(rows, |row| &row.envelope.scope)
        .column(rows, |row| &row.envelope.version)
        .column(rows, |row| &row.envelope.delivery_id)
        .column(rows, |row| &row.envelope.correlation_id)
        .column(rows, |row| row.envelope.coverage.bits())
        .column(rows, |row| row.content_key)
        .column(rows, |row| row.order_key)
        .column(rows, |row| row.order_time)
        .column(rows, |row| &row.content.headers)
        .column(rows, |row| &row.content.query)
        .column(rows, |row| &row.content.body)
        .column(rows, |row| &row.envelope.tenant)
        .column(rows, |row| row.envelope.origin)
}

/// Adds a `leases` and an `answers`.
fn starts<'s>(call: Call, rows: impl Iterator<Item = &'s Start>) -> Call {
    let (leases, given): (Vec<_>, Vec<_>) =
        rows.map(|start| (start.lease(), start.answer())).unzip();
    let call = call.group(&leases, |call, rows| {
        call.column(rows, |lease| lease.map(|lease| lease.token))
            .column(rows, |lease| lease.map(|lease| lease.length))
            .column(rows, |lease| lease.map(|lease| &*lease.worker))
    });
    answers(call, &given)
}

pub(super) fn answers(call: Call, rows: &[Option<&Answer>]) -> Call {
    call.group(rows, answer_columns)
}

fn answer_columns(call: Call, rows: &[Option<&Answer>]) -> Call {
    call.column(rows, |answer| answer.map(|answer| answer.status.as_u16()))
        .column(rows, |answer| answer.map(|answer| &answer.headers))
        .column(rows, |answer| answer.map(|answer| &answer.body))
}

pub(super) async fn lookup(database: &Database, keys: Lookup) -> Result<Known> {
    let call = database
        .timed("lookup")
        .array(&keys.events)
        .array(&keys.content_keys)
        .array(&keys.marks)
        .arg(keys.largest_body);
    let columns = "mark, mark_value, as_twin, (event).*, lease_is_live, answer_headers, answer_body, headers, query, body";
    let mut known = Known::default();
    for row in database.run(call.selecting(columns)).await? {
        if let Some(mark) = row.get("mark")? {
            known.marks.insert(mark, row.get("mark_value")?);
        } else if row.get("as_twin")? {
            known
                .twins
                .entry(row.get("content_key")?)
                .or_default()
                .push(stored(&row)?);
        } else {
            let remains = match (row.content()?, row.get("exact_digest")?) {
                (Some(content), _) => Remains::Content(content),
                (None, Some(exact)) => Remains::Digests(Digests {
                    exact,
                    canonical: row.get("canonical_digest")?,
                }),
                (None, None) => {
                    known.is_partial = true;
                    continue;
                }
            };
            known
                .events
                .entry(row.get("key")?)
                .or_default()
                .push((stored(&row)?, remains));
        }
    }
    Ok(known)
}

fn answer(row: &Row) -> Result<Option<Answer>> {
    let status = row
        .get::<Option<u16>>("answer_status")?
        .and_then(|code| StatusCode::from_u16(code).ok());
    let (headers, body) = (
        row.bytes_or_none("answer_headers")?,
        row.bytes_or_none("answer_body")?,
    );
    Ok(status.map(|status| Answer {
        status,
        headers,
        body,
    }))
}

fn stored(row: &Row) -> Result<Stored> {
    Ok(Stored {
        seq: row.get("seq")?,
        envelope: row.envelope()?,
        revision: row.get("revision")?,
        content_rank: row.get("content_rank")?,
        twin_of: row.get("twin_of")?,
        received_at: row.get("received_at")?,
        state: row.get("state")?,
        inline: row.get("inline")?,
        attempts: row.get("attempts")?,
        lease_is_live: row.get("lease_is_live")?,
        is_erased: row.get("erased")?,
        answer: answer(row)?,
    })
}
