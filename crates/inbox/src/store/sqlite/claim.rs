//! Chooses ready events and leases them.

use rusqlite::{Connection, Error, Result, params};

use super::order::park_if_busy;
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
    let (limit, mut leased, mut parked) = (room(db, now, claim)?, Vec::new(), 0);
    if claim.takes_suspect
        && limit > 0
        && let Some(due) = suspect(db, claim)?
    {
        leased.push(lease(db, now, &due, claim)?);
    }
    let tenants = tenants(db, claim, limit - leased.len())?;
    for (turn, tenant) in tenants.iter().enumerate() {
        let most = leased.len() + (limit - leased.len()).div_ceil(tenants.len() - turn);
        while leased.len() < most && parked < MOST_PARKED_AT_ONCE {
            let parked_before = parked;
            for due in oldest(db, claim, tenant, most - leased.len())? {
                if !due.was_running
                    && park_if_busy(db, due.seq, &claim.queue.consumer, due.order_key)?
                {
                    parked += 1;
                } else {
                    leased.push(lease(db, now, &due, claim)?);
                }
            }
            if parked == parked_before {
                break;
            }
        }
    }
    Ok(leased)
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
fn tenants(db: &Connection, claim: &Claim, most: usize) -> Result<Vec<String>> {
    let sql = "SELECT tenant FROM work INDEXED BY work_ready
               WHERE due_at = 0 AND source = ? AND consumer = ? AND route = ? AND tenant >= ?
                   AND NOT (state = 'running' AND (losses + 1 >= ? OR event IN (SELECT value FROM json_each(?))))
               ORDER BY tenant LIMIT 1";
    let (Queue { source, consumer }, in_hand) = (&claim.queue, in_hand(claim));
    let next = |from: &str| {
        let on_each = claim.routes.iter().map(|route| {
            let values = params![
                source,
                consumer,
                route.0,
                from,
                SUSPECT_AFTER_LOSSES,
                in_hand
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

fn in_hand(claim: &Claim) -> String {
    serde_json::Value::from(&claim.in_hand[..]).to_string()
}

fn oldest(db: &Connection, claim: &Claim, tenant: &str, limit: usize) -> Result<Vec<Due>> {
    let sql = select_due!(
        "INDEXED BY work_ready WHERE due_at = 0 AND source = ?1 AND consumer = ?2 AND route = ?3 AND tenant = ?4
         AND event > ?5 AND event < ?6 AND NOT (state = 'running' AND losses + 1 >= ?7)
         AND (?5 = 0 OR order_key IS NULL OR NOT EXISTS (
             SELECT 1 FROM work INDEXED BY work_in_order
             WHERE order_key = w.order_key AND consumer = ?2 AND finished_at IS NULL AND event < w.event AND coalesce(due_at, 0) = 0))
         AND (state <> 'running' OR event NOT IN (SELECT value FROM json_each(?9)))
         ORDER BY event LIMIT ?8"
    );
    let in_hand = in_hand(claim);
    let mut found: Vec<Due> = Vec::new();
    for route in &claim.routes {
        let before = found
            .last()
            .filter(|_| found.len() == limit)
            .map_or(Seq::MAX, |last| last.seq);
        let Queue { source, consumer } = &claim.queue;
        let values = params![
            source,
            consumer,
            route.0,
            tenant,
            claim.after,
            before,
            SUSPECT_AFTER_LOSSES,
            limit as i64,
            in_hand
        ];
        found.extend(all(db, sql, values, due)?);
        found.sort_unstable();
        found.truncate(limit);
    }
    Ok(found)
}

fn lease(db: &Connection, now: Millis, due: &Due, claim: &Claim) -> Result<Leased> {
    let (consumer, lease) = (&claim.queue.consumer, &claim.lease);
    if due.was_running {
        record_loss(db, now, due.seq, consumer)?;
    }
    let sql = "UPDATE work SET state = 'running', attempts = attempts + 1, due_at = ?, lease_token = ?, worker = ?, claimed_at = ?,
                   losses = iif(state = 'running', losses + 1, 0)
               WHERE event = ? AND consumer = ?";
    run(
        db,
        sql,
        params![
            now + lease.length,
            lease.token,
            lease.worker,
            now,
            due.seq,
            consumer
        ],
    )?;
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
