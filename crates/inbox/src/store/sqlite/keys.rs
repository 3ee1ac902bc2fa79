//! Finds an event by its key or its content key, without a random write in each commit.
//!
//! Keys are hashes, so a unique index would dirty a page of its own for every event. Instead each
//! process keeps the keys of the latest events in memory, read from `events` itself, and now and then
//! a commit files one range of them in `event_keys`, many to a page. Only writers decide that a key is
//! new, and they do so under SQLite's write lock, after reading what other processes have added.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use oncehook_support::sqlite::Transactions;
use rusqlite::{Connection, Error, Result, params};

use super::rows::{Columns, all, first, run};
use crate::key::Key;
use crate::lock;
use crate::store::{Candidate, NewEvent, Seq};

/// These three are part of the stored format. The event whose place is a multiple of `FILE_EVERY` files
/// the next range, so every key is filed within `WINDOW` events.
const FILE_EVERY: Seq = 1_024;
const RANGES: Seq = 64;
const WINDOW: Seq = FILE_EVERY * RANGES;
/// A key stays in memory for this many events after its filing, for readers whose snapshot is from before.
const MARGIN: Seq = 8_192;

/// Chooses every revision of the event whose first is at this place.
macro_rules! revisions_of {
    ($seq:literal) => {
        concat!(
            "seq IN (SELECT ",
            $seq,
            " UNION ALL SELECT seq FROM events INDEXED BY events_revised
              WHERE revision > 1 AND key = (SELECT key FROM events WHERE seq = ",
            $seq,
            "))"
        )
    };
}
pub(super) use revisions_of;

pub(super) struct Keys {
    latest: Mutex<Latest>,
    transactions: Arc<Transactions>,
}

pub(super) struct Place {
    /// The next one, unless the event clashes.
    pub(super) free: Option<Seq>,
    /// That of revision 1 of its key.
    pub(super) first: Option<Seq>,
}

#[derive(Default)]
struct Latest {
    /// Only hints, since an event may have been undone or deleted. Each is checked before it is believed.
    places: BTreeSet<(Key, Seq)>,
    /// Every key of a committed event up to here is filed, or in `places`.
    read_to: Seq,
    /// The two counts of [`Transactions`] when the writer last caught up.
    begun: u64,
    after_others: u64,
}

impl Keys {
    pub(super) fn new(transactions: Arc<Transactions>) -> Self {
        Self {
            latest: Mutex::default(),
            transactions,
        }
    }

    /// For readers: the place of revision 1.
    pub(super) fn find(&self, db: &Connection, key: Key) -> Result<Option<Seq>> {
        first_revision(db, key, self.hints_for_reader(db, key)?)
    }

    /// For readers: the places of the events with this content key, oldest first.
    pub(super) fn with_content(&self, db: &Connection, content_key: Key) -> Result<Vec<Seq>> {
        let ranked = ranks(db, content_key, self.hints_for_reader(db, content_key)?)?;
        Ok(ranked.into_values().collect())
    }

    fn hints_for_reader(&self, db: &Connection, key: Key) -> Result<Vec<Seq>> {
        let (highest, [is_filed, _]) = highest_and_filed(db, key, None)?;
        let mut latest = lock(&self.latest);
        latest.catch_up(db, highest)?;
        let hints = latest.hints(key);
        drop(latest);
        with_filed(db, key, hints, is_filed)
    }

    /// For the writer: where `event` would go, and what has its keys.
    pub(super) fn place(&self, db: &Connection, event: &NewEvent) -> Result<Place> {
        let (key, content_key) = (event.candidate.envelope.key, event.candidate.content_key);
        let (highest, [is_filed, is_content_filed]) = highest_and_filed(db, key, content_key)?;
        let mut latest = lock(&self.latest);
        // Later in a transaction there are rows that may yet be undone, and their places taken by another process.
        let begun = self.transactions.begun.load(Ordering::Relaxed);
        if latest.begun != begun {
            let after_others = self.transactions.after_others.load(Ordering::Relaxed);
            if latest.after_others == after_others {
                // Whatever is new was added here.
                latest.advance(highest);
            } else {
                latest.catch_up(db, highest)?;
            }
            (latest.begun, latest.after_others) = (begun, after_others);
        }
        let hints = latest.hints(key);
        let by_content = content_key.map(|key| (key, latest.hints(key)));
        drop(latest);

        let first = first_revision(db, key, with_filed(db, key, hints, is_filed)?)?;
        // A later revision needs the first, whose key stands for them all.
        let mut is_free = first.is_some() == (event.revision > 1);
        if is_free && let Some((key, hints)) = by_content {
            let hints = with_filed(db, key, hints, is_content_filed)?;
            is_free = !ranks(db, key, hints)?.contains_key(&event.content_rank);
        }
        Ok(Place {
            free: is_free.then_some(highest + 1),
            first,
        })
    }

    /// Call it for each event that is inserted, at the place that [`place`](Self::place) gave.
    pub(super) fn added(&self, db: &Connection, event: &Candidate, seq: Seq) -> Result<()> {
        let mut latest = lock(&self.latest);
        latest.note(seq, event.envelope.key, event.content_key);
        if seq % FILE_EVERY != 0 {
            return Ok(());
        }
        let range = seq / FILE_EVERY % RANGES;
        let mut start = Key::default();
        start[0] = (range * 256 / RANGES) as u8;
        let in_range = latest
            .places
            .range((start, 0)..)
            .take_while(|(key, _)| range_of(key) == range);
        let sql = "INSERT OR IGNORE INTO event_keys
                   SELECT ?1, ?2 FROM tally WHERE ?2 > highest_deleted OR EXISTS (SELECT 1 FROM events WHERE seq = ?2)";
        for (key, place) in in_range.filter(|(key, place)| filed_at(key, *place) == seq) {
            run(db, sql, params![key, place])?;
        }
        Ok(())
    }
}

impl Latest {
    /// `db` must show only committed events, the newest of them at `highest`.
    fn catch_up(&mut self, db: &Connection, highest: Seq) -> Result<()> {
        if highest <= self.read_to {
            return Ok(());
        }
        let sql = "SELECT seq, key, content_key FROM events WHERE seq > ?";
        let after = self.read_to.max(highest - WINDOW - MARGIN);
        let read = |row: &mut Columns| Ok((row.get()?, row.get()?, row.get()?));
        for (seq, key, content_key) in all(db, sql, [after], read)? {
            self.note(seq, key, content_key);
        }
        self.advance(highest);
        Ok(())
    }

    fn note(&mut self, seq: Seq, key: Key, content_key: Option<Key>) {
        let keys = [key].into_iter().chain(content_key);
        self.places.extend(keys.map(|key| (key, seq)));
    }

    fn advance(&mut self, highest: Seq) {
        if self.read_to / MARGIN < highest / MARGIN {
            self.places
                .retain(|(key, seq)| filed_at(key, *seq) > highest - MARGIN);
        }
        self.read_to = self.read_to.max(highest);
    }

    fn hints(&self, key: Key) -> Vec<Seq> {
        self.places
            .range((key, 0)..=(key, Seq::MAX))
            .map(|(_, seq)| *seq)
            .collect()
    }
}

fn range_of(key: &Key) -> Seq {
    Seq::from(key[0]) * RANGES / 256
}

/// The place of the event that files a key of the one at `seq`.
fn filed_at(key: &Key, seq: Seq) -> Seq {
    seq + (range_of(key) * FILE_EVERY - seq).rem_euclid(WINDOW)
}

/// The highest place that was ever used, and whether each key is filed. One statement, since each admission needs all three.
fn highest_and_filed(db: &Connection, key: Key, other: Option<Key>) -> Result<(Seq, [bool; 2])> {
    let sql = "SELECT max(highest_deleted, coalesce((SELECT max(seq) FROM events), 0)),
                      EXISTS (SELECT 1 FROM event_keys WHERE key = ?1),
                      iif(?2 IS NULL, false, EXISTS (SELECT 1 FROM event_keys WHERE key = ?2)) FROM tally";
    let read = |row: &mut Columns| Ok((row.get()?, [row.get()?, row.get()?]));
    first(db, sql, params![key, other], read)?.ok_or(Error::QueryReturnedNoRows)
}

fn with_filed(db: &Connection, key: Key, mut hints: Vec<Seq>, is_filed: bool) -> Result<Vec<Seq>> {
    if is_filed {
        let sql = "SELECT seq FROM event_keys WHERE key = ?";
        hints.extend(all(db, sql, [key], |row| row.get::<Seq>())?);
    }
    Ok(hints)
}

fn first_revision(db: &Connection, key: Key, hints: Vec<Seq>) -> Result<Option<Seq>> {
    let sql = "SELECT seq FROM events WHERE seq = ? AND key = ? AND revision = 1";
    hints
        .into_iter()
        .find_map(|seq| first(db, sql, params![seq, key], |row| row.get()).transpose())
        .transpose()
}

/// The places of those `hints` that have this content key, by their rank.
fn ranks(db: &Connection, content_key: Key, hints: Vec<Seq>) -> Result<BTreeMap<u32, Seq>> {
    let sql = "SELECT content_rank, seq FROM events WHERE seq = ? AND content_key = ?";
    let read = |row: &mut Columns| Ok((row.get()?, row.get()?));
    hints
        .into_iter()
        .filter_map(|seq| first(db, sql, params![seq, content_key], read).transpose())
        .collect()
}
