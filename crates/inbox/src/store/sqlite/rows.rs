//! Runs cached statements, and reads the groups of columns that several queries share.

use std::str::FromStr;
use std::time::SystemTime;

use bytes::Bytes;
use oncehook_support::time::from_millis;
use oncehook_verify::Coverage;
use rusqlite::types::{FromSql, FromSqlError};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row, Statement};

use crate::Error;
use crate::content::Content;
use crate::route::Route;
use crate::store::{Envelope, Queue, Seq};

fn with_statement<T>(
    db: &Connection,
    sql: &str,
    run: impl FnOnce(&mut Statement) -> Result<T>,
) -> Result<T> {
    let mut statement = db.prepare_cached(sql)?;
    let result = run(&mut statement);
    #[cfg(test)]
    super::scans::note(sql, &statement);
    result
}

/// Gives the number of rows changed.
pub(super) fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize> {
    with_statement(db, sql, |statement| statement.execute(params))
}

pub(super) fn all<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(&mut Columns) -> Result<T>,
) -> Result<Vec<T>> {
    with_statement(db, sql, |statement| {
        let rows = statement.query_map(params, |row| read(&mut Columns { row, next: 0 }))?;
        rows.collect()
    })
}

pub(super) fn first<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnOnce(&mut Columns) -> Result<T>,
) -> Result<Option<T>> {
    with_statement(db, sql, |statement| {
        let row = statement.query_row(params, |row| read(&mut Columns { row, next: 0 }));
        row.optional()
    })
}

/// The columns that [`Columns::envelope`] reads.
macro_rules! envelope {
    () => {
        "key, event_id, event_type, route, scope, version, delivery_id, correlation_id, coverage, tenant, origin"
    };
}
pub(super) use envelope;

/// Reads a row from left to right.
pub(super) struct Columns<'r, 's> {
    row: &'r Row<'s>,
    next: usize,
}

impl Columns<'_, '_> {
    pub(super) fn get<T: FromSql>(&mut self) -> Result<T> {
        self.next += 1;
        self.row.get(self.next - 1)
    }

    pub(super) fn named<T: FromStr<Err = Error>>(&mut self) -> Result<T> {
        Ok(self.get::<String>()?.parse().map_err(FromSqlError::other)?)
    }

    pub(super) fn bytes(&mut self) -> Result<Bytes> {
        Ok(self.get::<Option<Vec<u8>>>()?.unwrap_or_default().into())
    }

    pub(super) fn time(&mut self) -> Result<SystemTime> {
        self.get().map(from_millis)
    }

    pub(super) fn optional_time(&mut self) -> Result<Option<SystemTime>> {
        Ok(self.get::<Option<i64>>()?.map(from_millis))
    }

    pub(super) fn envelope(&mut self) -> Result<Envelope> {
        Ok(Envelope {
            key: self.get()?,
            id: self.get()?,
            event_type: Some(self.get::<String>()?).filter(|text| !text.is_empty()),
            route: self.get::<Option<String>>()?.map(Route),
            scope: self.get()?,
            version: self.get()?,
            delivery_id: self.get()?,
            correlation_id: self.get()?,
            coverage: Coverage::from_bits(self.get()?),
            tenant: Some(self.get::<String>()?).filter(|text| !text.is_empty()),
            origin: self.named()?,
        })
    }

    /// Reads a source and a consumer's key.
    pub(super) fn queue(&mut self) -> Result<Queue> {
        Ok(Queue::new(self.get::<String>()?, self.get::<String>()?))
    }

    /// Reads `headers, query, body`.
    pub(super) fn content(&mut self) -> Result<Content> {
        Ok(Content {
            headers: self.bytes()?,
            query: self.get()?,
            body: self.bytes()?,
        })
    }
}

pub(super) fn content_of(db: &Connection, event: Seq) -> Result<Option<Content>> {
    first(
        db,
        "SELECT headers, query, body FROM payloads WHERE event = ?",
        [event],
        |row| row.content(),
    )
}

/// The name of the consumer whose row of `work` or `attempts` is `w`, given its source.
macro_rules! consumer_name {
    ($source:literal) => {
        concat!(
            "coalesce((SELECT name FROM consumers c WHERE c.source = ",
            $source,
            " AND c.key = w.consumer), w.consumer)"
        )
    };
}
pub(super) use consumer_name;

/// The text that sorts straight after `text`.
pub(super) fn successor(text: &str) -> String {
    format!("{text}\0")
}
