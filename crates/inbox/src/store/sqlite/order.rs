//! Frees the events that a claim parked because their ordering key was busy.

use rusqlite::{Connection, Result, params};

use super::rows::{first, run, successor};
use crate::key::Key;
use crate::store::Seq;

pub(super) fn key_of(db: &Connection, seq: Seq, consumer: &str) -> Result<Option<Key>> {
    let sql = "SELECT order_key FROM work WHERE event = ? AND consumer = ?";
    Ok(first(db, sql, params![seq, consumer], |row| row.get())?.flatten())
}

/// Makes the oldest parked event of each route ready, since a worker may have handlers for only some.
pub(super) fn unpark(db: &Connection, order_key: Option<Key>, consumer: &str) -> Result<()> {
    let Some(order_key) = order_key else {
        return Ok(());
    };
    let sql = "SELECT event, route FROM work INDEXED BY work_parked
               WHERE order_key = ? AND consumer = ? AND route >= ? AND due_at IS NULL AND finished_at IS NULL
               ORDER BY route, event LIMIT 1";
    let mut from = String::new();
    while let Some((seq, route)) = first(db, sql, params![order_key, consumer, from], |row| {
        Ok((row.get::<Seq>()?, row.get::<String>()?))
    })? {
        run(
            db,
            "UPDATE work SET due_at = 0 WHERE event = ? AND consumer = ?",
            params![seq, consumer],
        )?;
        from = successor(&route);
    }
    Ok(())
}
