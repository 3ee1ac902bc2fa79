//! The store in a SQLite file.

mod admit;
mod browse;
mod catch_up;
mod claim;
mod console;
mod consumers;
mod index;
mod keys;
mod order;
mod quarantine;
mod refused;
mod rows;
#[cfg(test)]
mod scans;
mod survey;
mod tidy;
mod work;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use oncehook_support::sqlite::{Database, Format};
use oncehook_support::time::to_millis;
use oncehook_verify::Clock;
use rusqlite::Connection;

use self::keys::Keys;
use self::refused::RefusedFile;
use super::*;
use crate::ErrorKind;
use crate::operations::copy::sqlite::SqliteTables;

pub(crate) static FORMAT: Format = Format {
    name: "oncehook inbox",
    application_id: i32::from_be_bytes(*b"1hkI"),
    migrations: &[
        include_str!("../../../sql/sqlite/0001_inbox.sql"),
        include_str!("../../../sql/sqlite/0002.sql"),
    ],
    is_dispensable: false,
};

pub(super) struct Sqlite {
    database: Database,
    clock: Clock,
    keys: Arc<Keys>,
    refused: RefusedFile,
}

impl Sqlite {
    pub(super) async fn open(path: &Path, clock: Clock, must_exist: bool) -> Result<Self, Error> {
        if must_exist && !path.exists() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no inbox at {}", path.display()),
            ));
        }
        let path = path.to_owned();
        let database = crate::off_thread(move || Database::open(&path, &FORMAT)).await?;
        let keys = Arc::new(Keys::new(database.transactions()));
        Ok(Self {
            refused: RefusedFile::beside(database.path()),
            database,
            clock,
            keys,
        })
    }

    /// Jobs read the clock when they run, since a lease must not start while it waits in the queue.
    fn write<T: Send + 'static>(
        &self,
        bytes: usize,
        job: impl Fn(&Connection, Millis) -> rusqlite::Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        let clock = self.clock.clone();
        Box::pin(
            self.database
                .write(bytes, move |db| job(db, to_millis(clock.now()))),
        )
    }

    fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection, Millis) -> rusqlite::Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        let clock = self.clock.clone();
        Box::pin(
            self.database
                .read(move |db| job(db, to_millis(clock.now()))),
        )
    }
}

impl Store for Sqlite {
    fn admit(&self, writes: Writes) -> Pending<'_, Admitted> {
        let keys = self.keys.clone();
        self.write(writes.bytes(), move |db, now| {
            admit::admit(db, now, &keys, &writes)
        })
    }

    fn lookup(&self, wanted: Lookup) -> Pending<'_, Known> {
        let keys = self.keys.clone();
        self.read(move |db, now| admit::lookup(db, now, &keys, &wanted))
    }

    fn remember(&self, sources: Vec<SourceFacts>) -> Pending<'_, String> {
        self.write(0, move |db, now| consumers::remember(db, now, &sources))
    }

    fn sources(&self) -> Pending<'_, Vec<SourceFacts>> {
        self.read(|db, _| consumers::sources(db))
    }

    fn consumers(&self) -> Pending<'_, Vec<ConsumerFacts>> {
        self.read(|db, _| consumers::every(db))
    }

    fn enrol(&self, changes: Vec<Enrolment>, audit: Option<Audit>) -> Pending<'_, bool> {
        self.write(0, move |db, now| {
            consumers::enrol(db, now, &changes, audit.as_ref())
        })
    }

    fn announce(&self, present: Vec<Presence>) -> Pending<'_, ()> {
        self.write(0, move |db, now| consumers::announce(db, now, &present))
    }

    fn announced(&self, sources: Vec<String>) -> Pending<'_, Vec<(String, String)>> {
        self.read(move |db, _| consumers::announced(db, &sources))
    }

    fn steer(&self, queue: Queue, change: Option<StoredFlow>) -> Pending<'_, Steered> {
        match change {
            None => self.read(move |db, now| consumers::steer(db, now, &queue, None)),
            Some(flow) => self.write(0, move |db, now| {
                consumers::steer(db, now, &queue, Some(&flow))
            }),
        }
    }

    fn pause(&self, pause: Pause) -> Pending<'_, ()> {
        self.write(0, move |db, now| consumers::pause(db, now, &pause))
    }

    fn bookmark(&self, source: String, change: Option<Bookmark>) -> Pending<'_, Bookmarked> {
        match change {
            None => self.read(move |db, now| catch_up::bookmark(db, now, &source, None)),
            Some(new) => self.write(0, move |db, now| {
                catch_up::bookmark(db, now, &source, Some(&new))
            }),
        }
    }

    fn bookmarks(&self) -> Pending<'_, Vec<(String, String)>> {
        self.read(|db, _| catch_up::bookmarks(db))
    }

    fn recorded(&self, events: Vec<Key>) -> Pending<'_, Recorded> {
        let keys = self.keys.clone();
        self.read(move |db, _| catch_up::recorded(db, &keys, &events))
    }

    /// An idle worker takes no write lock, and skipping through many tenants holds none.
    fn survey(&self, by_tenant: bool) -> Pending<'_, Survey> {
        Box::pin(async move {
            let without_chores = self.read(move |db, now| {
                let outlook = Some(survey::outlook(db, now)?).filter(|outlook| !outlook.is_behind);
                outlook
                    .map(|outlook| survey::with_ready(db, outlook, by_tenant))
                    .transpose()
            });
            if let Some(survey) = without_chores.await? {
                return Ok(survey);
            }
            let outlook = self.write(0, |db, now| {
                survey::do_chores(db, now)?;
                survey::outlook(db, now)
            });
            let outlook = outlook.await?;
            self.read(move |db, _| survey::with_ready(db, outlook, by_tenant))
                .await
        })
    }

    fn count_waiting(&self, queue: Queue, routes: Vec<Route>) -> Pending<'_, Vec<u64>> {
        self.read(move |db, _| survey::count(db, &queue, &routes))
    }

    fn waiting(&self, queue: Queue, route: Route, limit: usize) -> Pending<'_, Vec<Seq>> {
        self.read(move |db, _| survey::waiting(db, &queue, &route, limit))
    }

    fn set_routes(&self, routes: Vec<(Seq, Route)>) -> Pending<'_, ()> {
        self.write(0, move |db, _| survey::set_routes(db, &routes))
    }

    fn unanswered(&self) -> Pending<'_, Vec<Unanswered>> {
        self.read(work::unanswered)
    }

    fn end_lapsed_inline(&self) -> Pending<'_, ()> {
        self.write(0, work::end_lapsed_inline)
    }

    fn claim(&self, claim: Claim) -> Pending<'_, Vec<Leased>> {
        self.write(0, move |db, now| claim::claim(db, now, &claim))
    }

    fn renew(&self, consumer: Arc<str>, events: Arc<[Seq]>, lease: Lease) -> Pending<'_, bool> {
        self.write(0, move |db, now| {
            work::renew(db, now, &consumer, &events, &lease)
        })
    }

    fn finish(&self, finish: Finish) -> Pending<'_, bool> {
        self.write(0, move |db, now| work::finish(db, now, &finish))
    }

    fn list(&self, query: Query) -> Pending<'_, Step<EventRecord>> {
        self.read(move |db, _| browse::events(db, &query))
    }

    fn list_quarantine(&self, query: Query) -> Pending<'_, Step<QuarantineRecord>> {
        self.read(move |db, _| browse::quarantine(db, &query))
    }

    fn list_audit(&self, query: Query) -> Pending<'_, Step<AuditRecord>> {
        self.read(move |db, _| browse::audit(db, &query))
    }

    fn detail(&self, key: Key) -> Pending<'_, EventDetail> {
        let keys = self.keys.clone();
        self.read(move |db, _| browse::detail(db, &keys, key))
    }

    fn contents(&self, events: Vec<Seq>) -> Pending<'_, Vec<(Seq, Content)>> {
        self.read(move |db, _| browse::contents(db, &events))
    }

    fn held(&self, events: Vec<Seq>) -> Pending<'_, Vec<Held>> {
        self.read(move |db, _| browse::held(db, &events))
    }

    fn said(&self, event: Seq) -> Pending<'_, Vec<(String, u32, Bytes)>> {
        self.read(move |db, _| browse::said(db, event))
    }

    fn quarantined(&self, number: Seq) -> Pending<'_, Option<(QuarantineRecord, Candidate)>> {
        self.read(move |db, _| quarantine::entry(db, number))
    }

    fn copies(&self, family: Family) -> Pending<'_, Copies> {
        let keys = self.keys.clone();
        self.read(move |db, _| browse::copies(db, &keys, &family))
    }

    fn counts(&self) -> Pending<'_, Vec<Count>> {
        self.read(|db, _| browse::counts(db))
    }

    fn retry(
        &self,
        work: Vec<(Seq, String)>,
        only_in: Option<State>,
        audit: Option<Audit>,
    ) -> Pending<'_, u64> {
        self.write(0, move |db, now| {
            tidy::retry(db, now, &work, only_in, audit.as_ref())
        })
    }

    fn dismiss(&self, work: Vec<(Seq, String)>, audit: Option<Audit>) -> Pending<'_, u64> {
        self.write(0, move |db, now| {
            tidy::dismiss(db, now, &work, audit.as_ref())
        })
    }

    fn erase(&self, erase: Erase) -> Pending<'_, ()> {
        self.write(0, move |db, now| tidy::erase(db, now, &erase))
    }

    fn scrub(&self) -> Pending<'_, ()> {
        Box::pin(self.database.scrub())
    }

    fn expired(&self, search: Expiry) -> Pending<'_, Step<Expired>> {
        self.read(move |db, now| tidy::expired(db, now, &search))
    }

    fn drop_content(&self, events: Vec<(Seq, Digests)>, unfinished: bool) -> Pending<'_, u64> {
        self.write(0, move |db, now| {
            tidy::drop_content(db, now, &events, unfinished)
        })
    }

    fn delete(&self, part: Part, events: Vec<Seq>, unfinished: bool) -> Pending<'_, u64> {
        self.write(0, move |db, now| {
            tidy::delete(db, now, part, &events, unfinished)
        })
    }

    fn delete_leftovers(&self, leftovers: Leftovers, limit: usize) -> Pending<'_, u64> {
        self.write(0, move |db, now| {
            tidy::delete_leftovers(db, now, &leftovers, limit)
        })
    }

    fn audit(&self, audit: Audit) -> Pending<'_, ()> {
        self.write(0, move |db, now| tidy::audit(db, now, &audit))
    }

    fn audit_many(
        &self,
        entry: Option<Seq>,
        audit: Audit,
        events: Vec<Subject>,
    ) -> Pending<'_, Seq> {
        self.write(0, move |db, now| {
            tidy::audit_many(db, now, entry, &audit, &events)
        })
    }

    fn reword_audit(&self, entries: Vec<AuditRecord>) -> Pending<'_, ()> {
        self.write(0, move |db, _| tidy::reword_audit(db, &entries))
    }

    fn index(&self) -> &dyn IndexStore {
        self
    }

    fn tables(&self) -> Pending<'_, Box<dyn Tables>> {
        Box::pin(async {
            let (connection, refused) =
                (self.database.connect().await?, self.refused.open().await?);
            Ok(Box::new(SqliteTables::new(connection, refused.path())?) as _)
        })
    }

    fn refused(&self) -> &dyn RefusedStore {
        &self.refused
    }

    fn console(&self) -> &dyn ConsoleStore {
        self
    }

    fn warning(&self) -> Pending<'_, Option<String>> {
        Box::pin(self.database.log_warning())
    }

    fn probe(&self) -> Pending<'_, ()> {
        self.write(0, |db, _| {
            db.execute_batch("UPDATE tally SET probes = probes + 1")
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.database.close().await;
            self.refused.close().await;
        })
    }
}
