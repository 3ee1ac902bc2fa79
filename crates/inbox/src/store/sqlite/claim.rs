//! Chooses ready events and leases them.

use rusqlite::{Connection, Error, Result, params};

use super::rows::{Columns, all, envelope, first, run, successor};
use super::work::record_loss;
use crate::key::Key;
use crate::store::*;

/// Bounds one claim's time on the writer when many ready events must wait for their ordering key.
const MOST_PARKED_AT_ONCE: usize = 500;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    seq: Seq,
    was_running: bool,
    order_key: Option<Key>,
    tried_at: Option<Millis>,
    tries: u32,
}

macro_rules! select_due {
    ($rest:literal) => {
        concat!("SELECT event, state = 'running', order_key, iif(attempts > 0, claimed_at, NULL), attempts - forgiven FROM work w ", $rest)
    };
}

/// Holds for a ready row that is neither a suspect nor in the worker's hand. It takes `?1` and `?2`.
macro_rules! is_ordinary {
    () => {
        "NOT (state = 'running' AND (losses + 1 >= ?1 OR event IN (SELECT value FROM json_each(?2))))"
    };
}

fn due(row: &mut Columns) -> Result<Due> {
    Ok(Due {
        seq: row.get()?,
        was_running: row.get()?,
        order_key: row.get()?,
        tried_at: row.get()?,
        tries: row.get()?,
    })
}

pub(super) fn claim(db: &Connection, now: Millis, claim: &Claim) -> Result<Vec<Leased>> {
    let (limit, mut picked, mut parked) = (room(db, now, claim)?, Vec::new(), 0);
    if claim.takes_suspect && limit > 0 {
        picked.extend(suspect(db, claim)?);
    }
    let (in_hand, mut leased) = (json_list(claim.in_hand.iter().copied()), 0);
    let tenants = tenants(db, claim, &in_hand, limit - picked.len())?;
    for (turn, tenant) in tenants.iter().enumerate() {
        let most = picked.len() + (limit - picked.len()).div_ceil(tenants.len() - turn);
        while picked.len() < most && parked < MOST_PARKED_AT_ONCE {
            let parked_before = parked;
            for due in oldest(db, claim, &in_hand, tenant, most - picked.len())? {
                if park_if_busy(db, claim, &due, &picked)? {
                    parked += 1;
                } else {
                    picked.push(due);
                }
            }
            if parked == parked_before {
                break;
            }
            // The next search must not find these again.
            lease(db, now, &picked[leased..], claim)?;
            leased = picked.len();
        }
    }
    lease(db, now, &picked[leased..], claim)?;
    picked.iter().map(|due| read(db, due, claim)).collect()
}

fn json_list(events: impl Iterator<Item = Seq>) -> String {
    serde_json::Value::from_iter(events).to_string()
}

/// An ordering key is busy if it is running or was just picked.
fn park_if_busy(db: &Connection, claim: &Claim, due: &Due, picked: &[Due]) -> Result<bool> {
    let Some(key) = due.order_key.filter(|_| !due.was_running) else {
        return Ok(false);
    };
    let is_picked = picked.iter().any(|other| other.order_key == Some(key));
    let sql = "UPDATE work SET due_at = NULL WHERE event = ?1 AND consumer = ?2 AND (?4 OR EXISTS (
                   SELECT 1 FROM work INDEXED BY work_running_in_order WHERE order_key = ?3 AND consumer = ?2 AND state = 'running'))";
    Ok(run(
        db,
        sql,
        params![due.seq, claim.queue.consumer, key, is_picked],
    )? == 1)
}

/// How many events the claim may take.
fn room(db: &Connection, now: Millis, claim: &Claim) -> Result<usize> {
    let Queue { source, consumer } = &claim.queue;
    let sql = "SELECT 1 FROM consumers c JOIN sources s ON s.name = source
               WHERE source = ? AND key = ? AND (c.paused OR s.paused OR standing <> 'active')";
    if first(db, sql, [source, consumer], |_| Ok(()))?.is_some() {
        return Ok(0);
    }
    let Some(most) = claim.most_running else {
        return Ok(claim.limit);
    };
    let sql = "SELECT count(*) FROM work INDEXED BY work_unusual WHERE state <> 'accepted' AND state <> 'delivered'
               AND state = 'running' AND source = ? AND consumer = ? AND due_at > ? AND NOT inline";
    let running = first(db, sql, params![source, consumer, now], |row| {
        row.get::<u32>()
    })?;
    Ok(claim
        .limit
        .min(most.saturating_sub(running.unwrap_or(0) as usize)))
}

/// Few events are running, and many may be ready.
fn suspect(db: &Connection, claim: &Claim) -> Result<Option<Due>> {
    let sql = select_due!(
        "INDEXED BY work_unusual WHERE state <> 'accepted' AND state <> 'delivered' AND state = 'running'
         AND source = ? AND consumer = ? AND route = ? AND due_at = 0 AND losses + 1 >= ?"
    );
    let mut found = Vec::new();
    for route in &claim.routes {
        let values = params![
            claim.queue.source,
            claim.queue.consumer,
            route.0,
            SUSPECT_AFTER_LOSSES
        ];
        found.extend(all(db, sql, values, due)?);
    }
    Ok(found
        .into_iter()
        .filter(|due| !claim.in_hand.contains(&due.seq))
        .min())
}

/// Up to `most` tenants that have ready events, in turn from the one after the last. One whose events would all be
/// passed over gets no turn, since the turn moves on only with a claimed event.
fn tenants(db: &Connection, claim: &Claim, in_hand: &str, most: usize) -> Result<Vec<String>> {
    let sql = concat!(
        "SELECT tenant FROM work INDEXED BY work_ready WHERE ",
        is_ordinary!(),
        " AND due_at = 0 AND source = ?3 AND consumer = ?4 AND route = ?5 AND tenant >= ?6 ORDER BY tenant LIMIT 1"
    );
    let Queue { source, consumer } = &claim.queue;
    let next = |from: &str| {
        let on_each = claim.routes.iter().map(|route| {
            let values = params![
                SUSPECT_AFTER_LOSSES,
                in_hand,
                source,
                consumer,
                route.0,
                from
            ];
            first(db, sql, values, |row| row.get::<String>())
        });
        Ok::<_, Error>(
            on_each
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .min(),
        )
    };
    let (mut tenants, mut from) = (Vec::new(), successor(&claim.after_tenant));
    while tenants.len() < most
        && let Some(tenant) = next(&from)?
    {
        from = successor(&tenant);
        tenants.push(tenant);
    }
    // Most sources have no tenants.
    if claim.after_tenant.is_empty() && tenants.is_empty() {
        return Ok(vec![String::new()]);
    }
    from.clear();
    while tenants.len() < most
        && let Some(tenant) = next(&from)?.filter(|tenant| *tenant <= claim.after_tenant)
    {
        from = successor(&tenant);
        tenants.push(tenant);
    }
    Ok(tenants)
}

fn oldest(
    db: &Connection,
    claim: &Claim,
    in_hand: &str,
    tenant: &str,
    limit: usize,
) -> Result<Vec<Due>> {
    let sql = concat!(
        select_due!("INDEXED BY work_ready WHERE "),
        is_ordinary!(),
        " AND due_at = 0 AND source = ?3 AND consumer = ?4 AND route = ?5 AND tenant = ?6 AND event > ?7 AND event < ?8
         AND (?7 = 0 OR order_key IS NULL OR NOT EXISTS (
             SELECT 1 FROM work INDEXED BY work_in_order
             WHERE order_key = w.order_key AND consumer = ?4 AND finished_at IS NULL AND event < w.event AND coalesce(due_at, 0) = 0))
         ORDER BY event LIMIT ?9"
    );
    let mut found: Vec<Due> = Vec::new();
    for route in &claim.routes {
        let before = found
            .last()
            .filter(|_| found.len() == limit)
            .map_or(Seq::MAX, |last| last.seq);
        let Queue { source, consumer } = &claim.queue;
        let values = params![
            SUSPECT_AFTER_LOSSES,
            in_hand,
            source,
            consumer,
            route.0,
            tenant,
            claim.after,
            before,
            limit as i64
        ];
        found.extend(all(db, sql, values, due)?);
        found.sort_unstable();
        found.truncate(limit);
    }
    Ok(found)
}

/// One statement for all, since each that fires a trigger first copies every page that it changes.
fn lease(db: &Connection, now: Millis, picked: &[Due], claim: &Claim) -> Result<()> {
    if picked.is_empty() {
        return Ok(());
    }
    let (consumer, lease) = (&claim.queue.consumer, &claim.lease);
    for due in picked.iter().filter(|due| due.was_running) {
        record_loss(db, now, due.seq, consumer)?;
    }
    let sql = "UPDATE work SET state = 'running', attempts = attempts + 1, due_at = ?, lease_token = ?, worker = ?, claimed_at = ?,
                   losses = iif(state = 'running', losses + 1, 0)
               WHERE event IN (SELECT value FROM json_each(?)) AND consumer = ?";
    let events = json_list(picked.iter().map(|due| due.seq));
    let values = params![
        now + lease.length,
        lease.token,
        lease.worker,
        now,
        events,
        consumer
    ];
    run(db, sql, values).map(drop)
}

fn read(db: &Connection, due: &Due, claim: &Claim) -> Result<Leased> {
    let consumer = &claim.queue.consumer;
    let sql = concat!(
        "SELECT ",
        envelope!(),
        ", headers, query, iif(length(body) <= ?3, body, NULL), revision, twin_of, received_at, attempts, losses,
           attempts > 1 AND EXISTS (
               SELECT 1 FROM events later INDEXED BY events_revised JOIN work ON event = later.seq AND consumer = ?2
               WHERE later.key = e.key AND later.revision > 1 AND later.revision > e.revision AND state = 'delivered'),
           order_time IS NOT NULL AND EXISTS (
               SELECT 1 FROM order_keys o WHERE o.key = order_key AND consumer = ?2 AND latest > order_time),
           iif(length(body) <= ?3, NULL, coalesce(length(body), 0))
         FROM events e JOIN (SELECT attempts, losses FROM work WHERE event = ?1 AND consumer = ?2)
         LEFT JOIN payloads p ON p.event = seq WHERE seq = ?1"
    );
    let leased = first(
        db,
        sql,
        params![due.seq, consumer, LARGEST_CLAIMED_BODY as i64],
        |row| {
            let claimed = Claimed {
                seq: due.seq,
                consumer: consumer.clone(),
                envelope: row.envelope()?,
                content: row.content()?,
                revision: row.get()?,
                twin_of: row.get()?,
                received_at: row.get()?,
                attempt: row.get()?,
                tries: due.tries + 1,
                tried_at: due.tried_at,
                losses: row.get()?,
                is_superseded: row.get()?,
                stale: row.get()?,
            };
            let unread = row.get::<Option<u32>>()?.map(|bytes| bytes as usize);
            Ok(Leased { claimed, unread })
        },
    )?;
    leased.ok_or(Error::QueryReturnedNoRows)
}
