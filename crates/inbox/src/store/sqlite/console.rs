//! The counts for charts, and the sign-ins.

use rusqlite::{Result, params};

use super::Sqlite;
use super::rows::{Columns, all, first, run};
use crate::store::*;
use crate::{Activity, Outcome, SignIn};

const ADD: &str = "INSERT INTO activity VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    accepted = accepted + excluded.accepted, repeated = repeated + excluded.repeated, refused = refused + excluded.refused,
    delivered = delivered + excluded.delivered, failed = failed + excluded.failed, waited = waited + excluded.waited,
    longest_wait = max(longest_wait, excluded.longest_wait), first_at = min(first_at, excluded.first_at),
    admitted_at = max(admitted_at, excluded.admitted_at), refused_at = max(refused_at, excluded.refused_at),
    refusal = iif(excluded.refused_at >= refused_at, excluded.refusal, refusal)";
const EXPIRE: &str = "DELETE FROM activity WHERE (width, at, source, consumer) IN
    (SELECT * FROM (SELECT width, at, source, consumer FROM activity WHERE width = ? AND at < ? LIMIT ?))";
const ONE: &str = "SELECT accepted, repeated, refused, delivered, failed, waited, longest_wait, first_at, admitted_at, refused_at, refusal
    FROM activity WHERE width = ? AND at = ? AND source = ? AND consumer = ?";
/// The last refusal is found by sorting each behind its time.
const BY_SOURCE: &str = "SELECT source, sum(accepted), sum(repeated), sum(refused), sum(delivered), sum(failed), sum(waited),
    max(longest_wait), min(first_at), max(admitted_at), max(refused_at), substr(max(format('%020d', refused_at) || refusal), 21)
    FROM activity WHERE width = ? AND at >= ? AND consumer = '' GROUP BY source";

fn activity(row: &mut Columns) -> Result<Activity> {
    Ok(Activity {
        accepted: row.get()?,
        repeated: row.get()?,
        refused: row.get()?,
        delivered: row.get()?,
        failed: row.get()?,
        waited: row.get()?,
        longest_wait: row.get()?,
        first_at: row.get()?,
        admitted_at: row.get()?,
        refused_at: row.get()?,
        refusal: row.get::<String>()?.parse().ok(),
    })
}

impl ConsoleStore for Sqlite {
    fn add_activity(
        &self,
        rows: Vec<(Slot, Activity)>,
        expired: Vec<(Millis, Millis)>,
    ) -> Pending<'_, ()> {
        self.write(0, move |db, _| {
            for (slot, it) in &rows {
                let values = params![
                    slot.width,
                    slot.at,
                    &*slot.queue.source,
                    &*slot.queue.consumer,
                    it.accepted,
                    it.repeated,
                    it.refused,
                    it.delivered,
                    it.failed,
                    it.waited,
                    it.longest_wait,
                    it.first_at,
                    it.admitted_at,
                    it.refused_at,
                    it.refusal.map_or("", Outcome::as_str),
                ];
                run(db, ADD, values)?;
            }
            for (width, before) in &expired {
                run(db, EXPIRE, params![width, before, MOST_EXPIRED as i64])?;
            }
            Ok(())
        })
    }

    fn activity(
        &self,
        queues: Vec<Queue>,
        width: Millis,
        times: Vec<Millis>,
    ) -> Pending<'_, Vec<(usize, Millis, Activity)>> {
        self.read(move |db, _| {
            let mut found = Vec::new();
            for at in times {
                for (index, queue) in queues.iter().enumerate() {
                    let slot = params![width, at, &*queue.source, &*queue.consumer];
                    found.extend(first(db, ONE, slot, activity)?.map(|it| (index, at, it)));
                }
            }
            Ok(found)
        })
    }

    fn activity_by_source(
        &self,
        width: Millis,
        since: Millis,
    ) -> Pending<'_, Vec<(String, Activity)>> {
        self.read(move |db, _| {
            all(db, BY_SOURCE, [width, since], |row| {
                Ok((row.get()?, activity(row)?))
            })
        })
    }

    fn keep_sign_in(&self, it: SignIn, now: Millis, most: usize) -> Pending<'_, ()> {
        self.write(0, move |db, _| {
            let sql = "INSERT OR IGNORE INTO sign_ins VALUES (?, ?, ?, ?)";
            run(db, sql, params![it.key, it.role, it.name, it.ends_at])?;
            let sql = "DELETE FROM sign_ins WHERE ends_at < ?
                OR key IN (SELECT key FROM sign_ins WHERE role = ? ORDER BY ends_at DESC LIMIT -1 OFFSET ?)";
            run(db, sql, params![now, it.role, most as i64]).map(drop)
        })
    }

    fn sign_ins(&self, keys: Vec<[u8; 32]>) -> Pending<'_, Vec<SignIn>> {
        self.read(move |db, _| {
            let sql = "SELECT role, name, ends_at FROM sign_ins WHERE key = ?";
            let find = |key| {
                first(db, sql, [key], |row| {
                    Ok(SignIn {
                        key,
                        role: row.get()?,
                        name: row.get()?,
                        ends_at: row.get()?,
                    })
                })
            };
            let found = keys.into_iter().map(find);
            found.filter_map(Result::transpose).collect()
        })
    }

    fn end_sign_ins(&self, keys: Vec<[u8; 32]>) -> Pending<'_, ()> {
        self.write(0, move |db, _| {
            let end = |key| run(db, "DELETE FROM sign_ins WHERE key = ?", [key]).map(drop);
            keys.iter().try_for_each(end)
        })
    }
}
