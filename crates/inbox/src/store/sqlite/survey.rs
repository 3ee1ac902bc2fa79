//! Deals new events to their consumers, and says what is ready.

use rusqlite::{Connection, Result, params};

use super::rows::{Columns, all, first, run, successor};
use super::work::mark_if_unwanted;
use super::{consumers, index};
use crate::route::Route;
use crate::store::*;

/// Gives a consumer the events `e` that the rest of the statement chooses.
macro_rules! deal {
    ($consumer:literal) => {
        concat!(
            "INSERT INTO work (event, consumer, source, tenant, route, order_key, state, due_at, ready_at) SELECT seq, ",
            $consumer,
            ", e.source, tenant, coalesce(route, event_type), order_key, 'accepted', 0, received_at FROM events e "
        )
    };
}
pub(super) use deal;

pub(super) fn do_chores(db: &Connection, now: Millis) -> Result<()> {
    let from: Seq = db.query_row("SELECT dealt_to + 1 FROM tally", [], |row| row.get(0))?;
    if let Some((to, _)) = step_from(db, from)? {
        let sql = concat!(
            deal!("coalesce(c.key, 'default')"),
            "LEFT JOIN consumers c ON c.source = e.source AND standing = 'active' WHERE seq BETWEEN ? AND ? ON CONFLICT DO NOTHING"
        );
        run(db, sql, [from, to])?;
        index::queue_dealt(db, from, to)?;
        run(db, "UPDATE tally SET dealt_to = ?", [to])?;
    }
    // Where several columns are IN a query with a LIMIT, SQLite reads the whole table, unless that query is wrapped.
    let ripen = "UPDATE work SET ready_at = due_at, due_at = 0 WHERE (event, consumer) IN (SELECT * FROM (
                     SELECT event, consumer FROM work INDEXED BY work_timed WHERE due_at > 0 AND due_at <= ? AND NOT inline LIMIT ?))";
    run(db, ripen, [now, SURVEY_STEP])?;
    settle_consumers(db, now)
}

/// The last event of the step that starts here, and whether it is a full one.
fn step_from(db: &Connection, from: Seq) -> Result<Option<(Seq, bool)>> {
    let sql = "SELECT max(seq), count(*) = ?2 FROM (SELECT seq FROM events WHERE seq >= ?1 ORDER BY seq LIMIT ?2) HAVING count(*) > 0";
    first(db, sql, [from, SURVEY_STEP], |row| {
        Ok((row.get()?, row.get()?))
    })
}

fn settle_consumers(db: &Connection, now: Millis) -> Result<()> {
    // The active ones sort first, and `default` keeps its events until they have theirs.
    let sql = "SELECT source, key, standing, settle_from, since FROM consumers INDEXED BY consumers_settling
               WHERE settle_from IS NOT NULL ORDER BY standing LIMIT ?";
    let settling = all(db, sql, [SURVEY_CONSUMERS], |row| {
        Ok((
            row.queue()?,
            row.named::<Standing>()?,
            row.get::<Seq>()?,
            row.get::<Option<Millis>>()?,
        ))
    })?;
    for (queue, standing, from, since) in settling {
        let (to, goes_on) = step_from(db, from)?.unwrap_or((from, false));
        let (source, consumer) = (&queue.source, &queue.consumer);
        let seqs = |row: &mut Columns| row.get::<Seq>();
        match standing {
            Standing::Active => {
                let sql = concat!(
                    deal!("?2"),
                    "WHERE seq BETWEEN ?3 AND ?4 AND source = ?1 AND exact_digest IS NULL AND coalesce(received_at >= ?5, EXISTS (
                         SELECT 1 FROM work WHERE event = seq AND consumer = 'default' AND finished_at IS NULL AND NOT inline))
                     ON CONFLICT DO NOTHING RETURNING event"
                );
                for seq in all(db, sql, params![source, consumer, from, to, since], seqs)? {
                    run(
                        db,
                        "UPDATE work SET state = 'skipped' WHERE event = ? AND state = 'unwanted'",
                        [seq],
                    )?;
                }
            }
            Standing::Leaving => {
                let sql = "UPDATE work SET state = 'skipped', due_at = NULL, lease_token = NULL, finished_at = ?5
                           WHERE event BETWEEN ?3 AND ?4 AND source = ?1 AND consumer = ?2 AND NOT inline
                               AND (finished_at IS NULL OR state IN ('terminal_failure', 'unsupported')) RETURNING event";
                for seq in all(db, sql, params![source, consumer, from, to, now], seqs)? {
                    mark_if_unwanted(db, seq, consumer)?;
                }
            }
            Standing::StandIn => {
                let sql = "DELETE FROM work AS w WHERE event BETWEEN ?3 AND ?4 AND source = ?1 AND consumer = ?2 AND state = 'accepted'
                               AND EXISTS (SELECT 1 FROM work WHERE event = w.event AND consumer <> ?2)";
                run(db, sql, params![source, consumer, from, to])?;
            }
        }
        let sql = "UPDATE consumers SET settle_from = ? WHERE source = ? AND key = ?";
        run(
            db,
            sql,
            params![goes_on.then_some(to + 1), source, consumer],
        )?;
        if goes_on {
            break;
        }
        run(
            db,
            "DELETE FROM consumers WHERE source = ? AND key = ? AND standing <> 'active'",
            [source, consumer],
        )?;
    }
    Ok(())
}

/// Whether there are chores, and when there will be. It leaves out what is ready.
pub(super) fn outlook(db: &Connection, now: Millis) -> Result<Survey> {
    let sql = "SELECT coalesce((SELECT max(seq) FROM events), 0), dealt_to,
                      (SELECT min(due_at) FROM work INDEXED BY work_timed WHERE due_at > 0 AND NOT inline),
                      EXISTS (SELECT 1 FROM consumers INDEXED BY consumers_settling WHERE settle_from IS NOT NULL),
                      EXISTS (SELECT 1 FROM work INDEXED BY work_unusual
                              WHERE state <> 'accepted' AND state <> 'delivered' AND state = 'running' AND due_at = 0 AND losses + 1 >= ?)
               FROM tally";
    let survey = first(db, sql, [SUSPECT_AFTER_LOSSES], |row| {
        let (highest, dealt_to): (Seq, Seq) = (row.get()?, row.get()?);
        let next_due: Option<Millis> = row.get()?;
        Ok(Survey {
            now,
            highest,
            next_due,
            is_behind: row.get::<bool>()?
                || highest > dealt_to
                || next_due.is_some_and(|due| due <= now),
            has_suspects: row.get()?,
            ..Survey::default()
        })
    })?;
    Ok(survey.unwrap_or_default())
}

/// Skips from route to route in the index, so that the number of waiting events does not matter.
pub(super) fn with_ready(db: &Connection, mut survey: Survey, by_tenant: bool) -> Result<Survey> {
    let sql = "SELECT source, consumer, route, ready_at, tenant FROM work INDEXED BY work_ready
               WHERE due_at = 0 AND (source, consumer, route, tenant) >= (?, ?, ?, ?) ORDER BY source, consumer, route, tenant LIMIT 1";
    let read = |row: &mut Columns| {
        let ready = Ready {
            queue: row.queue()?,
            route: Route(row.get()?),
            since: row.get()?,
        };
        Ok((ready, row.get::<String>()?))
    };
    let mut next = first(db, sql, [""; 4], read)?;
    while let Some((ready, tenant)) = next {
        let Queue { source, consumer } = &ready.queue;
        if survey
            .ready
            .last()
            .is_none_or(|last| last.queue.source != *source)
        {
            survey.consumers.extend(consumers::of_source(db, source)?);
        }
        next = match by_tenant {
            true => first(
                db,
                sql,
                params![source, consumer, ready.route.0, successor(&tenant)],
                read,
            )?,
            false => first(
                db,
                sql,
                params![source, consumer, successor(&ready.route.0), ""],
                read,
            )?,
        };
        survey.ready.push(ready);
    }
    Ok(survey)
}

macro_rules! on_route {
    ($what:literal, $rest:literal) => {
        concat!("SELECT ", $what, " FROM work INDEXED BY work_ready WHERE due_at = 0 AND source = ? AND consumer = ? AND route = ? ", $rest)
    };
}

pub(super) fn count(db: &Connection, queue: &Queue, routes: &[Route]) -> Result<Vec<u64>> {
    let count = |route: &Route| {
        let values = params![queue.source, queue.consumer, route.0];
        let count = first(db, on_route!("count(*)", ""), values, |row| {
            row.get::<i64>()
        })?;
        Ok(count.unwrap_or(0).unsigned_abs())
    };
    routes.iter().map(count).collect()
}

pub(super) fn waiting(
    db: &Connection,
    queue: &Queue,
    route: &Route,
    limit: usize,
) -> Result<Vec<Seq>> {
    let values = params![queue.source, queue.consumer, route.0, limit as i64];
    all(db, on_route!("event", "LIMIT ?"), values, |row| row.get())
}

pub(super) fn set_routes(db: &Connection, routes: &[(Seq, Route)]) -> Result<()> {
    for (seq, route) in routes {
        run(
            db,
            "UPDATE events SET route = ? WHERE seq = ?",
            params![route.0, seq],
        )?;
        run(
            db,
            "UPDATE work SET route = ? WHERE event = ?",
            params![route.0, seq],
        )?;
    }
    Ok(())
}
