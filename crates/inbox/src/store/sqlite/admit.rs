//! Admission's look-up and its one write.

use http::StatusCode;
use rusqlite::{Connection, Result, params};

use super::keys::{Keys, Place, revisions_of};
use super::rows::{Columns, all, content_of, envelope, first, run};
use super::survey::deal;
use super::{order, quarantine, tidy, work};
use crate::State;
use crate::content::Digests;
use crate::reply::Answer;
use crate::store::*;

pub(super) fn admit(
    db: &Connection,
    now: Millis,
    keys: &Keys,
    writes: &Writes,
) -> Result<Admitted> {
    // The usual request is one event, whose clash leaves nothing to undo.
    if let Some(event) = writes.lone_event() {
        let place = keys.place(db, event)?;
        let admitted = match place.first.filter(|_| event.or_repeat) {
            Some(first) => repeat_if_same(db, now, first, &event.candidate)?,
            None => insert_event(db, now, keys, place, &writes.source, event)?.map(|seq| {
                Admitted::Committed {
                    seqs: vec![seq],
                    at: now,
                }
            }),
        };
        return Ok(admitted.unwrap_or(Admitted::Clash));
    }
    run(db, "SAVEPOINT admission", [])?;
    let admitted = apply(db, now, keys, writes)?;
    if !matches!(admitted, Admitted::Committed { .. }) {
        run(db, "ROLLBACK TO admission", [])?;
    }
    run(db, "RELEASE admission", [])?;
    Ok(admitted)
}

fn apply(db: &Connection, now: Millis, keys: &Keys, writes: &Writes) -> Result<Admitted> {
    let mut seqs = Vec::with_capacity(writes.events.len());
    for event in &writes.events {
        match insert_event(db, now, keys, keys.place(db, event)?, &writes.source, event)? {
            Some(seq) => seqs.push(seq),
            None => return Ok(Admitted::Clash),
        }
    }
    let in_step = every(&writes.marks, |mark| insert_mark(db, mark))?
        && every(&writes.repeats, |repeat| note_repeat(db, now, repeat))?
        && every(&writes.takeovers, |takeover| take_over(db, now, takeover))?
        && every(writes.release.as_slice(), |(number, audit)| {
            tidy::audit(db, now, audit)?;
            Ok(run(db, "DELETE FROM quarantine WHERE number = ?", [number])? == 1)
        })?;
    if !in_step {
        return Ok(Admitted::Clash);
    }
    if !every(&writes.quarantine, |entry| {
        quarantine::add(db, now, &writes.source, entry, writes.quarantine_limit)
    })? {
        return Ok(Admitted::QuarantineFull);
    }
    Ok(Admitted::Committed { seqs, at: now })
}

fn every<T>(items: &[T], write: impl Fn(&T) -> Result<bool>) -> Result<bool> {
    items
        .iter()
        .try_fold(true, |so_far, item| Ok(so_far && write(item)?))
}

fn insert_event(
    db: &Connection,
    now: Millis,
    keys: &Keys,
    place: Place,
    source: &str,
    event: &NewEvent,
) -> Result<Option<Seq>> {
    let Candidate {
        envelope,
        content,
        content_key,
        order_key,
        order_time,
    } = &*event.candidate;
    let answer = event.start.answer();
    let Some(seq) = place.free else {
        return Ok(None);
    };
    let inserted = run(
        db,
        concat!(
            "INSERT INTO events (",
            envelope!(),
            ", revision, source, content_key, content_rank, twin_of, order_key, order_time, received_at,
               answer_status, answer_headers, answer_body, seq)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO NOTHING"
        ),
        params![
            envelope.key,
            envelope.id,
            envelope.event_type.as_deref().unwrap_or_default(),
            envelope.route.as_ref().map(|route| &route.0),
            envelope.scope,
            envelope.version,
            envelope.delivery_id,
            envelope.correlation_id,
            envelope.coverage.bits(),
            envelope.tenant.as_deref().unwrap_or_default(),
            envelope.origin.as_str(),
            event.revision,
            source,
            content_key,
            event.content_rank,
            event.twin_of,
            order_key,
            order_time,
            now,
            answer.map(|answer| answer.status.as_u16()),
            answer.map(|answer| &answer.headers[..]),
            answer.map(|answer| &answer.body[..]),
            seq,
        ],
    )?;
    if inserted == 0 {
        return Ok(None);
    }
    keys.added(db, &event.candidate, seq)?;
    run(
        db,
        "INSERT INTO payloads VALUES (?, ?, ?, ?)",
        params![seq, &content.headers[..], content.query, &content.body[..]],
    )?;
    if !matches!(event.start, Start::Queued(_)) {
        deal_to_default(db, seq)?;
        start(db, now, seq, &event.start)?;
    }
    Ok(Some(seq))
}

fn deal_to_default(db: &Connection, seq: Seq) -> Result<()> {
    let sql = concat!(deal!("'default'"), " WHERE seq = ? ON CONFLICT DO NOTHING");
    run(db, sql, [seq]).map(drop)
}

fn start(db: &Connection, now: Millis, seq: Seq, start: &Start) -> Result<()> {
    let (state, due_at) = match start {
        Start::Queued(_) => (State::Accepted, Some(AT_ONCE)),
        Start::Inline(lease) => (State::Running, Some(now + lease.length)),
        Start::Ignored(_) => (State::Ignored, None),
    };
    let (state, lease) = (state.as_str(), start.lease());
    let sql = "UPDATE work
               SET state = ?3, due_at = ?4, finished_at = iif(?4 IS NULL, ?2, NULL), inline = ?5, attempts = attempts + ?5,
                   forgiven = attempts, order_key = iif(?5, NULL, order_key), lease_token = ?6, worker = ?7, claimed_at = ?2
               WHERE event = ?1 AND consumer = 'default'";
    let (token, worker) = lease.map(|lease| (lease.token, &lease.worker)).unzip();
    run(
        db,
        sql,
        params![seq, now, state, due_at, lease.is_some(), token, worker],
    )
    .map(drop)
}

pub(super) fn insert_mark(db: &Connection, mark: &Mark) -> Result<bool> {
    let sql = "INSERT INTO marks VALUES (?, ?, ?) ON CONFLICT DO NOTHING";
    Ok(run(db, sql, params![mark.key, mark.value, mark.expires_at])? == 1)
}

/// Does what [`NewEvent::or_repeat`] asks, for the event at `seq`.
fn repeat_if_same(
    db: &Connection,
    now: Millis,
    seq: Seq,
    ours: &Candidate,
) -> Result<Option<Admitted>> {
    // The lengths come first, so that a small request has no large body read.
    let sql = "SELECT correlation_id, answer_status, answer_headers, answer_body FROM events JOIN payloads ON event = seq
               WHERE seq = ?1 AND event_type = ?2 AND scope IS ?3 AND version IS ?4 AND query IS ?5
                   AND iif(length(body) = length(?6), body = ?6, false)";
    let Candidate {
        envelope, content, ..
    } = ours;
    let values = params![
        seq,
        envelope.event_type.as_deref().unwrap_or_default(),
        envelope.scope,
        envelope.version,
        content.query,
        &content.body[..]
    ];
    let same = first(db, sql, values, |row| Ok((row.get()?, answer(row)?)))?;
    let Some((correlation_id, Some(answer))) = same else {
        return Ok(None);
    };
    note_repeat(db, now, &Repeat::of(seq, envelope))?;
    Ok(Some(Admitted::Repeated {
        answer,
        correlation_id,
    }))
}

fn note_repeat(db: &Connection, now: Millis, repeat: &Repeat) -> Result<bool> {
    let latest = first(
        db,
        "SELECT (SELECT coalesce(max(number), 1) FROM repeats WHERE event = seq) FROM events WHERE seq = ?",
        [repeat.seq],
        |row| row.get::<i64>(),
    )?;
    let Some(latest) = latest else {
        return Ok(false);
    };
    if latest > Repeat::KEPT {
        run(
            db,
            "DELETE FROM repeats WHERE event = ? AND number = ?",
            [repeat.seq, latest],
        )?;
    }
    let values = params![
        repeat.seq,
        latest + 1,
        now,
        repeat.delivery_id,
        repeat.correlation_id
    ];
    Ok(run(db, "INSERT INTO repeats VALUES (?, ?, ?, ?, ?)", values)? == 1)
}

fn take_over(db: &Connection, now: Millis, takeover: &Takeover) -> Result<bool> {
    let (seq, answer) = (takeover.seq, takeover.start.answer());
    deal_to_default(db, seq)?;
    let sql = "UPDATE events SET answer_status = ?5, answer_headers = ?6, answer_body = ?7
               WHERE seq = ?1 AND answer_status IS NULL AND EXISTS (
                   SELECT 1 FROM work WHERE event = ?1 AND consumer = 'default' AND state = ?2 AND attempts = ?3
                       AND (state <> 'running' OR due_at <= ?4))";
    let values = params![
        seq,
        takeover.state.as_str(),
        takeover.attempts,
        now,
        answer.map(|answer| answer.status.as_u16()),
        answer.map(|answer| &answer.headers[..]),
        answer.map(|answer| &answer.body[..]),
    ];
    if run(db, sql, values)? == 0 {
        return Ok(false);
    }
    let order_key = order::key_of(db, seq, DEFAULT_CONSUMER)?;
    work::record_loss(db, now, seq, DEFAULT_CONSUMER)?;
    start(db, now, seq, &takeover.start)?;
    order::unpark(db, order_key, DEFAULT_CONSUMER)?;
    Ok(true)
}

macro_rules! select_stored {
    ($rest:expr) => {
        concat!(
            "SELECT seq, ",
            envelope!(),
            ", revision, content_rank, twin_of, received_at, coalesce(state, iif(exact_digest IS NULL, 'accepted', 'skipped')),
               inline IS true, coalesce(attempts, 0), (state = 'running' AND due_at > ?2) IS true,
               erased, answer_status, answer_headers, answer_body, exact_digest, canonical_digest
             FROM events LEFT JOIN (SELECT event, state, inline, attempts, due_at FROM work WHERE consumer = 'default') ON event = seq ",
            $rest
        )
    };
}

pub(super) fn lookup(db: &Connection, now: Millis, keys: &Keys, wanted: &Lookup) -> Result<Known> {
    let mut known = Known::default();
    for key in &wanted.events {
        let Some(first) = keys.find(db, *key)? else {
            continue;
        };
        let sql = concat!(
            "SELECT 1 FROM events JOIN payloads ON event = seq WHERE length(body) > ?2 AND ",
            revisions_of!("?1")
        );
        let largest = Seq::try_from(wanted.largest_body).unwrap_or(Seq::MAX);
        if !all(db, sql, [first, largest], |_| Ok(()))?.is_empty() {
            known.is_partial = true;
            continue;
        }
        let revisions = all(
            db,
            select_stored!(concat!("WHERE ", revisions_of!("?1"), " ORDER BY revision")),
            [first, now],
            |row| {
                let stored = stored(row)?;
                let remains = match content_of(db, stored.seq)? {
                    Some(content) => Remains::Content(content),
                    None => Remains::Digests(Digests {
                        exact: row.get()?,
                        canonical: row.get()?,
                    }),
                };
                Ok((stored, remains))
            },
        )?;
        known.events.insert(*key, revisions);
    }
    for key in &wanted.content_keys {
        let twins = known.twins.entry(*key).insert_entry(Vec::new()).into_mut();
        for seq in keys.with_content(db, *key)? {
            twins.extend(first(
                db,
                select_stored!("WHERE seq = ?1"),
                [seq, now],
                stored,
            )?);
        }
    }
    for key in &wanted.marks {
        known.marks.extend(first(
            db,
            "SELECT value FROM marks WHERE key = ?",
            [key],
            |row| Ok((*key, row.get()?)),
        )?);
    }
    Ok(known)
}

fn stored(row: &mut Columns) -> Result<Stored> {
    Ok(Stored {
        seq: row.get()?,
        envelope: row.envelope()?,
        revision: row.get()?,
        content_rank: row.get()?,
        twin_of: row.get()?,
        received_at: row.get()?,
        state: row.named()?,
        inline: row.get()?,
        attempts: row.get()?,
        lease_is_live: row.get()?,
        is_erased: row.get()?,
        answer: answer(row)?,
    })
}

/// Reads `answer_status, answer_headers, answer_body`.
fn answer(row: &mut Columns) -> Result<Option<Answer>> {
    let status = row
        .get::<Option<u16>>()?
        .and_then(|code| StatusCode::from_u16(code).ok());
    let (headers, body) = (row.bytes()?, row.bytes()?);
    Ok(status.map(|status| Answer {
        status,
        headers,
        body,
    }))
}
