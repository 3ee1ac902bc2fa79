//! Listings, one event's history, and counts.

use std::time::Duration;

use bytes::Bytes;
use rusqlite::{Connection, Result, params};

use super::keys::{Keys, revisions_of};
use super::quarantine::{self, record_columns};
use super::rows::{Columns, all, consumer_name, content_of, envelope, first};
use crate::content::Content;
use crate::key::Key;
use crate::store::*;
use crate::{
    AttemptRecord, AuditRecord, ConsumerRecord, Copies, DeliveryRecord, EventDetail, EventRecord,
    QuarantineRecord, Revision, State,
};

macro_rules! select_events {
    ($($rest:expr),+) => {
        concat!(
            "SELECT ",
            envelope!(),
            ", seq, source, revision, twin_of, received_at, exact_digest IS NULL, answer_status,
               NOT EXISTS (SELECT 1 FROM events later INDEXED BY events_revised
                           WHERE later.key = e.key AND later.revision > 1 AND later.revision > e.revision)
               FROM events e ",
            $($rest),+
        )
    };
}

/// Every listing binds the same parameters: ?1 and ?2 bound the scan, then the limit, source, state,
/// type, since, until, search, tenant, scope, consumer, the events to choose among and the searched event's key.
macro_rules! list_events {
    ($scan:literal) => {
        select_events!(
            $scan,
            " AND seq BETWEEN ?1 AND ?2 AND (?4 IS NULL OR source = ?4) AND (?10 IS NULL OR tenant = ?10) AND (?11 IS NULL OR scope = ?11)
              AND (coalesce(?5, ?12) IS NULL OR EXISTS (
                  SELECT 1 FROM work w WHERE event = seq AND state = coalesce(?5, state) AND (?12 IS NULL OR ?12 = ",
            consumer_name!("e.source"),
            ")))
              AND (?6 IS NULL OR event_type GLOB ?6 OR route GLOB '*' || char(10) || ?6 || char(10) || '*')
              AND received_at >= ?7 AND received_at < ?8
              AND (?9 IS NULL OR ?9 IN (event_id, delivery_id, correlation_id) OR seq IN (
                  SELECT event FROM repeats r WHERE event BETWEEN ?1 AND ?2 AND ?9 IN (r.delivery_id, r.correlation_id)))
              AND ?14 IS ?14 ORDER BY seq DESC LIMIT ?3"
        )
    };
}

/// One way of walking a table from its newest row.
struct Scan {
    /// Gives the place [`Step::ROWS`] (?2) rows below ?1, among those in state ?3 if it uses that.
    floor: &'static str,
    rows: &'static str,
}

const ALL_EVENTS: Scan = Scan {
    floor: "SELECT seq, ?3 FROM events WHERE seq <= (SELECT max(seq) FROM events WHERE seq <= ?1) - ?2 ORDER BY seq DESC LIMIT 1",
    rows: list_events!("NOT INDEXED WHERE true"),
};

const GIVEN_EVENTS: Scan = Scan {
    floor: "SELECT ?1, ?2, ?3 WHERE false",
    rows: list_events!("WHERE seq IN (SELECT value FROM json_each(?13))"),
};

/// These states have no index, which would slow every event. Their narrow table is quick to go through.
const USUAL_EVENTS: Scan = Scan {
    floor: "SELECT event FROM work WHERE +state = ?3 AND event <= ?1 ORDER BY event DESC LIMIT 1 OFFSET ?2",
    rows: list_events!(
        "WHERE seq IN (SELECT event FROM work WHERE +state = ?5 AND event BETWEEN ?1 AND ?2)"
    ),
};

const UNUSUAL_EVENTS: Scan = Scan {
    floor: "SELECT event FROM work INDEXED BY work_unusual
            WHERE state <> 'accepted' AND state <> 'delivered' AND state = ?3 AND event <= ?1
            ORDER BY event DESC LIMIT 1 OFFSET ?2",
    rows: list_events!(
        "WHERE seq IN (SELECT event FROM work INDEXED BY work_unusual
                       WHERE state <> 'accepted' AND state <> 'delivered' AND state = ?5 AND event BETWEEN ?1 AND ?2)"
    ),
};

const QUARANTINE: Scan = Scan {
    floor: "SELECT number, ?3 FROM quarantine WHERE number <= ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2",
    rows: concat!(
        "SELECT ",
        record_columns!(),
        " FROM quarantine NOT INDEXED WHERE number BETWEEN ?1 AND ?2 AND (?4 IS NULL OR source = ?4)
          AND (?6 IS NULL OR event_type GLOB ?6 OR route GLOB '*' || char(10) || ?6 || char(10) || '*')
          AND last_at >= ?7 AND first_at < ?8 AND (?10 IS NULL OR tenant = ?10) AND (?11 IS NULL OR scope = ?11) AND ?14 IS ?14
          AND (?9 IS NULL OR ?9 IN (event_id, delivery_id, correlation_id)) ORDER BY number DESC LIMIT ?3"
    ),
};

const AUDIT: Scan = Scan {
    floor: "SELECT number, ?3 FROM audit WHERE number <= ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2",
    rows: "SELECT number, at, actor, reason, action, source, tenant, event_id, detail FROM audit
           WHERE number BETWEEN ?1 AND ?2 AND at >= ?7 AND at < ?8
           AND ((?4 IS NULL OR source = ?4) AND (?9 IS NULL OR event_id = ?9) AND (?10 IS NULL OR tenant = ?10) OR ?9 NOT NULL AND EXISTS (
               SELECT 1 FROM audit_events a WHERE entry = number AND a.event_id = ?9 AND a.source = coalesce(?4, a.source) AND key = coalesce(?14, key)))
           ORDER BY number DESC LIMIT ?3",
};

impl Scan {
    fn step<T>(
        &self,
        db: &Connection,
        query: &Query,
        read: impl Fn(&mut Columns) -> Result<T>,
        place: fn(&T) -> Seq,
    ) -> Result<Step<T>> {
        let state = query.state.map(State::as_str);
        let floor = first(
            db,
            self.floor,
            params![query.from, Step::ROWS, state],
            |row| row.get::<Seq>(),
        )?;
        let glob = query.event_type.as_ref().map(|pattern| {
            let literal = |piece: &str| piece.replace('[', "[[]").replace('?', "[?]");
            pattern.pieces().map(literal).collect::<Vec<_>>().join("*")
        });
        let values = params![
            floor.map_or(0, |floor| floor + 1),
            query.from,
            query.limit as i64,
            query.source,
            state,
            glob,
            query.since.unwrap_or(Millis::MIN),
            query.until.unwrap_or(Millis::MAX),
            query.search,
            query.tenant,
            query.scope,
            query.consumer,
            (query.among.as_deref()).map(|seqs| serde_json::Value::from(seqs).to_string()),
            query.tenants_event(),
        ];
        let rows = all(db, self.rows, values, read)?;
        let next = rows
            .last()
            .filter(|_| rows.len() == query.limit)
            .map(|last| place(last) - 1)
            .or(floor);
        Ok(Step { rows, next })
    }
}

pub(super) fn events(db: &Connection, query: &Query) -> Result<Step<EventRecord>> {
    let scan = match query.state {
        _ if query.among.is_some() => GIVEN_EVENTS,
        None => ALL_EVENTS,
        Some(State::Accepted | State::Delivered) => USUAL_EVENTS,
        Some(_) => UNUSUAL_EVENTS,
    };
    scan.step(db, query, |row| event(db, row), |event| event.seq)
}

pub(super) fn quarantine(db: &Connection, query: &Query) -> Result<Step<QuarantineRecord>> {
    QUARANTINE.step(db, query, quarantine::record, |entry| entry.number as Seq)
}

pub(super) fn audit(db: &Connection, query: &Query) -> Result<Step<AuditRecord>> {
    let record = |row: &mut Columns| {
        Ok(AuditRecord {
            number: row.get::<i64>()?.unsigned_abs(),
            at: row.time()?,
            actor: row.get()?,
            reason: row.get()?,
            action: row.get()?,
            source: row.get()?,
            tenant: row.get()?,
            event_id: row.get()?,
            detail: row.get()?,
        })
    };
    AUDIT.step(db, query, record, |entry| entry.number as Seq)
}

fn event(db: &Connection, row: &mut Columns) -> Result<EventRecord> {
    let listed = Listed {
        envelope: row.envelope()?,
        seq: row.get()?,
        source: row.get()?,
        revision: row.get()?,
        twin_of: row.get()?,
        received_at: row.time()?,
        has_payload: row.get()?,
        answer_status: row.get()?,
        is_latest: row.get()?,
    };
    let sql = concat!(
        "SELECT consumer, ",
        consumer_name!("w.source"),
        ", state, inline, attempts, iif(state = 'running', NULL, iif(due_at = 0, ready_at, due_at)), finished_at FROM work w WHERE event = ?"
    );
    let consumers = all(db, sql, [listed.seq], |row| {
        Ok(ConsumerRecord {
            key: row.get()?,
            name: row.get()?,
            state: row.named()?,
            inline: row.get()?,
            attempts: row.get()?,
            next_attempt_at: row.optional_time()?,
            finished_at: row.optional_time()?,
        })
    })?;
    Ok(EventRecord::new(listed, consumers))
}

pub(super) fn detail(db: &Connection, keys: &Keys, key: Key) -> Result<EventDetail> {
    let revisions = all(
        db,
        select_events!("WHERE ", revisions_of!("?1"), " ORDER BY revision"),
        [keys.find(db, key)?],
        |row| {
            let event = event(db, row)?;
            Ok(Revision::new(
                attempts(db, &event)?,
                repeats(db, event.seq)?,
                event,
            ))
        },
    )?;
    let sql = concat!(
        "SELECT ",
        record_columns!(),
        " FROM quarantine WHERE key = ? ORDER BY number"
    );
    Ok(EventDetail {
        revisions,
        quarantined: all(db, sql, [key], quarantine::record)?,
    })
}

pub(super) fn copies(db: &Connection, keys: &Keys, family: &Family) -> Result<Copies> {
    macro_rules! content_keys {
        () => {
            concat!(
                "(SELECT content_key FROM quarantine WHERE key = ?2 UNION SELECT content_key FROM events WHERE ",
                revisions_of!("?3"),
                ")"
            )
        };
    }
    let ids = serde_json::Value::from(&family.ids[..]).to_string();
    let first = keys.find(db, family.key)?;
    let sql = concat!(
        "SELECT content_key FROM ",
        content_keys!(),
        " WHERE content_key NOT NULL"
    );
    let mut alike = Vec::new();
    for content_key in all(db, sql, params![family.source, family.key, first], |row| {
        row.get()
    })? {
        alike.extend(keys.with_content(db, content_key)?);
    }
    let alike = serde_json::Value::from(alike).to_string();
    let events = select_events!(
        "WHERE source = ?1 AND seq IN (
             SELECT seq FROM events WHERE twin_of IN (SELECT value FROM json_each(?2)) UNION SELECT value FROM json_each(?3)
         ) ORDER BY seq"
    );
    let quarantined = concat!(
        "SELECT ",
        record_columns!(),
        " FROM quarantine WHERE source = ?1 AND (twin_of IN (SELECT value FROM json_each(?4)) OR content_key IN ",
        content_keys!(),
        ") ORDER BY number"
    );
    Ok(Copies {
        events: all(db, events, params![family.source, ids, alike], |row| {
            event(db, row)
        })?,
        quarantined: all(
            db,
            quarantined,
            params![family.source, family.key, first, ids],
            quarantine::record,
        )?,
    })
}

fn attempts(db: &Connection, event: &EventRecord) -> Result<Vec<AttemptRecord>> {
    let sql = concat!(
        "SELECT ",
        consumer_name!("?2"),
        ", number, started_at, duration, result, http_status, reason, next_at, worker
         FROM attempts w WHERE event = ?1 ORDER BY consumer, number"
    );
    all(db, sql, params![event.seq, event.source], |row| {
        Ok(AttemptRecord {
            consumer: row.get()?,
            number: row.get()?,
            started_at: row.time()?,
            duration: row
                .get::<Option<Millis>>()?
                .map(|millis| Duration::from_millis(millis.unsigned_abs())),
            result: row.named()?,
            http_status: row.get()?,
            reason: row.get()?,
            next_attempt_at: row.optional_time()?,
            worker: row.get()?,
            correlation_id: event.correlation_id.clone(),
        })
    })
}

fn repeats(db: &Connection, event: Seq) -> Result<Vec<DeliveryRecord>> {
    let sql = "SELECT number, at, delivery_id, correlation_id FROM repeats WHERE event = ? ORDER BY number";
    all(db, sql, [event], |row| {
        let number = row.get::<i64>()?.unsigned_abs();
        Ok(DeliveryRecord {
            number,
            at: row.time()?,
            delivery_id: row.get()?,
            correlation_id: row.get()?,
        })
    })
}

pub(super) fn contents(db: &Connection, events: &[Seq]) -> Result<Vec<(Seq, Content)>> {
    let content = |&seq: &Seq| Ok(content_of(db, seq)?.map(|content| (seq, content)));
    events
        .iter()
        .map(content)
        .filter_map(Result::transpose)
        .collect()
}

pub(super) fn held(db: &Connection, events: &[Seq]) -> Result<Vec<Held>> {
    let source = "SELECT content_rule, index_fields FROM events CROSS JOIN sources ON name = source WHERE seq = ?";
    let answers = "SELECT said FROM attempts WHERE event = ?1 AND said NOT NULL
                   UNION ALL SELECT CAST(answer_headers || answer_body AS BLOB) FROM events
                   WHERE seq = ?1 AND answer_body NOT NULL AND EXISTS (SELECT 1 FROM work WHERE event = ?1 AND inline)";
    let (mut held, mut bytes) = (Vec::new(), 0);
    for &seq in events {
        let (content_rule, index_fields) =
            first(db, source, [seq], |row| Ok((row.get()?, row.get()?)))?.unwrap_or_default();
        let (content, answers) = (
            content_of(db, seq)?,
            all(db, answers, [seq], |row| row.bytes())?,
        );
        bytes += content.as_ref().map_or(0, Content::len);
        bytes += answers.iter().map(Bytes::len).sum::<usize>();
        held.push(Held {
            seq,
            content_rule,
            index_fields,
            content,
            answers,
        });
        if bytes >= Held::BYTES_PER_READ {
            break;
        }
    }
    Ok(held)
}

pub(super) fn said(db: &Connection, event: Seq) -> Result<Vec<(String, u32, Bytes)>> {
    let sql = concat!(
        "SELECT ",
        consumer_name!("(SELECT source FROM events WHERE seq = ?1)"),
        ", number, said FROM attempts w WHERE event = ?1 AND said NOT NULL ORDER BY consumer, number"
    );
    all(db, sql, [event], |row| {
        Ok((row.get()?, row.get()?, row.bytes()?))
    })
}

pub(super) fn counts(db: &Connection) -> Result<Vec<Count>> {
    let sql = "SELECT source, consumer, count, state FROM counts WHERE count <> 0";
    let mut counts = all(db, sql, [], |row| {
        Ok(Count {
            queue: row.queue()?,
            count: row.get()?,
            state: Some(row.named()?),
        })
    })?;
    let sql = "SELECT source, '', entries FROM quarantine_usage WHERE entries <> 0";
    counts.extend(all(db, sql, [], |row| {
        Ok(Count {
            queue: row.queue()?,
            count: row.get()?,
            state: None,
        })
    })?);
    Ok(counts)
}
