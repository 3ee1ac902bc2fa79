//! Operators' actions, and the steps of retention.

use rusqlite::{Connection, Result, params};

use super::admit::insert_mark;
use super::index::remove_entries;
use super::keys::revisions_of;
use super::order::unpark;
use super::rows::{all, first, run};
use super::work::record_loss;
use crate::content::Digests;
use crate::store::*;
use crate::{AuditRecord, State};

pub(super) fn audit(db: &Connection, now: Millis, audit: &Audit) -> Result<()> {
    let Audit {
        actor,
        reason,
        action,
        source,
        tenant,
        event_id,
        detail,
    } = audit;
    let sql = "INSERT INTO audit (at, actor, reason, action, source, tenant, event_id, detail) VALUES (?, ?, ?, ?, ?, ?, ?, ?)";
    run(
        db,
        sql,
        params![now, actor, reason, action, source, tenant, event_id, detail],
    )
    .map(drop)
}

pub(super) fn audit_many(
    db: &Connection,
    now: Millis,
    entry: Option<Seq>,
    action: &Audit,
    events: &[Subject],
) -> Result<Seq> {
    let number = match entry {
        Some(number) => {
            let sql = "UPDATE audit SET detail = ? WHERE number = ?";
            run(db, sql, params![action.detail, number]).map(|_| number)?
        }
        None => audit(db, now, action).map(|()| db.last_insert_rowid())?,
    };
    let sql = "INSERT OR IGNORE INTO audit_events VALUES (?, ?, ?, ?)";
    for it in events {
        run(db, sql, params![number, it.key, it.source, it.event_id])?;
    }
    Ok(number)
}

pub(super) fn reword_audit(db: &Connection, entries: &[AuditRecord]) -> Result<()> {
    let sql = "UPDATE audit SET reason = ?, tenant = ?, detail = ? WHERE number = ?";
    entries.iter().try_for_each(|it| {
        let values = params![it.reason, it.tenant, it.detail, it.number as Seq];
        run(db, sql, values).map(drop)
    })
}

pub(super) fn retry(
    db: &Connection,
    now: Millis,
    work: &[(Seq, String)],
    only_in: Option<State>,
    entry: Option<&Audit>,
) -> Result<u64> {
    let may_run = "SELECT state, EXISTS (
                       SELECT 1 FROM events later INDEXED BY events_revised
                       WHERE later.key = e.key AND later.revision > 1 AND later.revision > e.revision)
                   FROM events e JOIN work ON event = seq
                   WHERE seq = ? AND consumer = ? AND state = coalesce(?, state) AND state <> 'running' AND exact_digest IS NULL";
    let restart = "UPDATE work
                   SET state = iif(attempts = 0, 'accepted', 'retrying'), due_at = iif(inline, NULL, 0), ready_at = ?, finished_at = NULL,
                       forgiven = attempts, lease_token = NULL, claimed_at = iif(finished_at IS NULL, claimed_at, NULL)
                   WHERE event = ? AND consumer = ?";
    let forget_answer = "UPDATE events SET answer_status = NULL, answer_headers = NULL, answer_body = NULL
                         WHERE seq = ?1 AND (SELECT inline FROM work WHERE event = ?1 AND consumer = ?2)";
    let supersede =
        "UPDATE work SET state = 'superseded', finished_at = ? WHERE event = ? AND consumer = ?";
    let (mut retried, mut superseded) = (0, 0);
    for (seq, consumer) in work {
        let values = params![seq, consumer, only_in.map(State::as_str)];
        match first(db, may_run, values, |row| Ok((row.named()?, row.get()?)))? {
            Some((_, false)) => {
                retried += run(db, restart, params![now, seq, consumer])?;
                run(db, forget_answer, params![seq, consumer])?;
            }
            Some((State::TerminalFailure | State::Unsupported | State::Unwanted, true)) => {
                superseded += run(db, supersede, params![now, seq, consumer])?;
            }
            _ => {}
        }
    }
    if let Some(entry) = entry.filter(|_| retried + superseded > 0) {
        audit(db, now, entry)?;
    }
    Ok(retried as u64)
}

/// For one consumer or, with none, for each.
fn close_dead_letter(
    db: &Connection,
    now: Millis,
    seq: Seq,
    consumer: Option<&str>,
) -> Result<usize> {
    let sql = "UPDATE work SET state = 'dismissed', finished_at = ?
               WHERE event = ? AND consumer = coalesce(?, consumer) AND state IN ('terminal_failure', 'unsupported', 'unwanted')";
    run(db, sql, params![now, seq, consumer])
}

pub(super) fn dismiss(
    db: &Connection,
    now: Millis,
    work: &[(Seq, String)],
    entry: Option<&Audit>,
) -> Result<u64> {
    let mut closed = 0;
    for (seq, consumer) in work {
        closed += close_dead_letter(db, now, *seq, Some(consumer))?;
    }
    if let Some(entry) = entry.filter(|_| closed > 0) {
        audit(db, now, entry)?;
    }
    Ok(closed as u64)
}

pub(super) fn erase(db: &Connection, now: Millis, erase: &Erase) -> Result<()> {
    for (seq, digests) in &erase.events {
        if let Some(digests) = digests {
            swap_for_digests(db, now, *seq, digests)?;
        }
        run(db, "UPDATE events SET erased = 1 WHERE seq = ?", [seq])?;
        let sql = "UPDATE events SET answer_headers = NULL, answer_body = NULL
                   WHERE seq = ?1 AND EXISTS (SELECT 1 FROM work WHERE event = ?1 AND inline)";
        run(db, sql, [seq])?;
        remove_entries(db, *seq)?;
        close_dead_letter(db, now, *seq, None)?;
        for value in &erase.values {
            let sql = "UPDATE attempts SET reason = ? WHERE event = ? AND instr(reason, ?)";
            run(db, sql, params![ERASED, seq, value])?;
        }
    }
    run(db, "DELETE FROM quarantine WHERE key = ?", [erase.key])?;
    for number in &erase.entries {
        run(db, "DELETE FROM quarantine WHERE number = ?", [number])?;
    }
    for &key in &erase.tombstones {
        let tombstone = Mark {
            key,
            value: key,
            expires_at: Millis::MAX,
        };
        insert_mark(db, &tombstone)?;
    }
    erase.audit.iter().try_for_each(|it| audit(db, now, it))
}

fn swap_for_digests(db: &Connection, now: Millis, seq: Seq, digests: &Digests) -> Result<usize> {
    end_unfinished(db, now, seq)?;
    let sql = "UPDATE events SET exact_digest = ?, canonical_digest = ? WHERE seq = ?";
    run(db, sql, params![digests.exact, digests.canonical, seq])?;
    run(
        db,
        "UPDATE attempts SET said = NULL WHERE event = ? AND said NOT NULL",
        [seq],
    )?;
    // A kept response outlives the payload, and an erasure must still find it.
    let sql = "DELETE FROM index_entries WHERE event = ?1 AND NOT EXISTS (
                   SELECT 1 FROM events JOIN work ON event = seq WHERE seq = ?1 AND inline AND length(answer_body) > 0)";
    run(db, sql, [seq])?;
    run(db, "DELETE FROM payloads WHERE event = ?", [seq])
}

fn end_unfinished(db: &Connection, now: Millis, seq: Seq) -> Result<()> {
    let sql = "SELECT consumer, order_key FROM work WHERE event = ? AND finished_at IS NULL";
    for (consumer, order_key) in all(db, sql, [seq], |row| Ok((row.get::<String>()?, row.get()?)))?
    {
        record_loss(db, now, seq, &consumer)?;
        let sql = "UPDATE work SET state = 'terminal_failure', finished_at = ?, due_at = NULL, lease_token = NULL, worker = NULL
                   WHERE event = ? AND consumer = ?";
        run(db, sql, params![now, seq, consumer])?;
        unpark(db, order_key, &consumer)?;
    }
    Ok(())
}

/// Since when event `e` has been free to go, or NULL if it is not. ?1 says whether unfinished events may go too.
macro_rules! done_at {
    () => {
        "(SELECT max(coalesce(finished_at, e.received_at)) FROM work WHERE event = e.seq AND event <= (SELECT dealt_to FROM tally)
          HAVING min(state IN ('delivered', 'ignored', 'superseded', 'skipped', 'dismissed') OR (?1 AND state <> 'running')))"
    };
}

/// Walks the part's own table, so that events that have already lost it cost nothing.
macro_rules! walk {
    ($count:expr, $bytes:literal, $done_at:expr, $rows:literal) => {
        concat!(
            "SELECT seq, key, source, ",
            $count,
            ", ",
            $bytes,
            ", received_at < ?4, iif(received_at < ?4, ",
            $done_at,
            ", NULL) FROM ",
            $rows,
            " LIMIT ?3"
        )
    };
}

pub(super) fn expired(db: &Connection, now: Millis, search: &Expiry) -> Result<Step<Expired>> {
    let sql = match search.part {
        Part::Content => walk!(
            "1",
            "length(body)",
            done_at!(),
            "payloads p CROSS JOIN events e ON seq = p.event WHERE p.event >= ?2 ORDER BY p.event"
        ),
        Part::Attempts => walk!(
            "(SELECT count(*) FROM attempts WHERE event = seq)",
            "0",
            done_at!(),
            "attempts a CROSS JOIN events e ON seq = a.event WHERE a.event >= ?2 ORDER BY a.event"
        ),
        Part::Whole => walk!(
            "1 + (SELECT count(*) FROM events INDEXED BY events_revised WHERE key = oldest.key AND revision > 1)",
            "coalesce((SELECT length(body) FROM payloads WHERE event = seq), 0)",
            concat!(
                "iif(revision = 1, (SELECT max(coalesce(",
                done_at!(),
                ", 9000000000000000)) FROM events e WHERE ",
                revisions_of!("oldest.seq"),
                "), NULL)"
            ),
            "events oldest WHERE seq >= ?2 ORDER BY seq"
        ),
    };
    let before = now - search.age;
    let seen = all(
        db,
        sql,
        params![search.unfinished, search.from, Step::ROWS, before],
        |row| {
            let (seq, key, source, count, bytes, is_old) = (
                row.get::<Seq>()?,
                row.get()?,
                row.get()?,
                row.get()?,
                row.get()?,
                row.get::<bool>()?,
            );
            let done_at = row.get::<Option<Millis>>()?.filter(|at| *at < before);
            Ok((
                seq,
                is_old,
                done_at.map(|at| Expired {
                    seq,
                    key,
                    source,
                    count,
                    bytes,
                    age: now - at,
                }),
            ))
        },
    )?;
    // Events lie in order of arrival, so a whole step of young ones ends the search.
    let goes_on = seen.len() as i64 == Step::ROWS && seen.iter().any(|(_, is_old, _)| *is_old);
    let next = seen.last().filter(|_| goes_on).map(|(last, ..)| last + 1);
    let mut rows: Vec<_> = seen
        .into_iter()
        .filter_map(|(.., expired)| expired)
        .collect();
    rows.dedup_by_key(|row| row.seq);
    Ok(Step { rows, next })
}

fn still_may_go(db: &Connection, seq: Seq, unfinished: bool) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM events e WHERE seq = ?2 AND ",
        done_at!(),
        " NOT NULL"
    );
    Ok(first(db, sql, params![unfinished, seq], |_| Ok(()))?.is_some())
}

pub(super) fn drop_content(
    db: &Connection,
    now: Millis,
    events: &[(Seq, Digests)],
    unfinished: bool,
) -> Result<u64> {
    let mut dropped = 0;
    for (seq, digests) in events {
        if still_may_go(db, *seq, unfinished)? {
            dropped += swap_for_digests(db, now, *seq, digests)? as u64;
        }
    }
    Ok(dropped)
}

pub(super) fn delete(
    db: &Connection,
    now: Millis,
    part: Part,
    events: &[Seq],
    unfinished: bool,
) -> Result<u64> {
    let mut deleted = 0;
    for &seq in events {
        if part == Part::Whole {
            deleted += delete_revisions(db, now, seq, unfinished)?;
        } else if still_may_go(db, seq, unfinished)? {
            deleted += run(db, "DELETE FROM attempts WHERE event = ?", [seq])?;
        }
    }
    Ok(deleted as u64)
}

fn delete_revisions(db: &Connection, now: Millis, seq: Seq, unfinished: bool) -> Result<usize> {
    let sql = concat!(
        "SELECT seq, ",
        done_at!(),
        " NOT NULL FROM events e WHERE ",
        revisions_of!("?2")
    );
    let revisions = all(db, sql, params![unfinished, seq], |row| {
        Ok((row.get::<Seq>()?, row.get::<bool>()?))
    })?;
    if !revisions.iter().all(|(_, may_go)| *may_go) {
        return Ok(0);
    }
    for &(seq, _) in &revisions {
        end_unfinished(db, now, seq)?;
        run(db, "DELETE FROM events WHERE seq = ?", [seq])?;
    }
    Ok(revisions.len())
}

pub(super) fn delete_leftovers(
    db: &Connection,
    now: Millis,
    leftovers: &Leftovers,
    limit: usize,
) -> Result<u64> {
    let limit = limit as i64;
    let deleted = match leftovers {
        Leftovers::Marks { age } => {
            run(db, "DELETE FROM marks WHERE key IN (SELECT key FROM marks WHERE expires_at < ? LIMIT ?)", [now - age, limit])
        }
        Leftovers::Quarantine { source, age, answered } => run(
            db,
            "DELETE FROM quarantine WHERE number IN (
                 SELECT number FROM quarantine WHERE source = ? AND last_at < ? AND (? OR twin_of IS NULL) LIMIT ?)",
            params![source, now - age, answered, limit],
        ),
        Leftovers::OrderKeys { source, age } => run(
            db,
            "DELETE FROM order_keys WHERE (key, consumer) IN (
                 SELECT * FROM (SELECT key, consumer FROM order_keys WHERE source = ? AND handled_at < ? LIMIT ?))",
            params![source, now - age, limit],
        ),
    };
    Ok(deleted? as u64)
}
