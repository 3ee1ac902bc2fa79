//! The store in PostgreSQL, which any number of nodes can share. Its logic is in `sql/postgres`.

pub(crate) mod address;
mod admit;
mod browse;
mod call;
mod catch_up;
mod console;
mod consumers;
mod database;
pub(crate) mod error;
mod index;
mod install;
mod outbox;
mod refused;
mod rows;
mod schema;
mod scripts;
mod setup;
mod survey;
mod tidy;
mod tls;
mod vacuum;
mod work;

use futures_util::future::try_join3;

use self::admit::{Admissions, PlainAdmissions, Shape};
use self::call::Call;
use self::database::Database;
use self::outbox::{Lane, Outbox};
use self::rows::{Row, only};
use self::vacuum::Vacuum;
use self::work::Finishes;
use super::*;

/// For everything but the lanes, which have one each so that no listing can hold up acceptance.
const SHARED_CONNECTIONS: usize = 5;

pub(super) struct Postgres {
    database: Database,
    outbox: Outbox,
    plain: Lane<PlainAdmissions>,
    compound: Lane<Admissions>,
    finishes: Lane<Finishes>,
}

impl Postgres {
    pub(super) async fn open(url: &str, opening: Opening) -> Result<Self, Error> {
        let server = setup::prepare(url, opening).await?;
        let database = Database::new(&server, SHARED_CONNECTIONS);
        Ok(Self {
            outbox: Outbox::new(),
            plain: Lane::start(PlainAdmissions, Database::new(&server, 1)),
            compound: Lane::start(Admissions, Database::new(&server, 1)),
            finishes: Lane::start(
                Finishes(Vacuum::start(database.clone())),
                Database::new(&server, 1),
            ),
            database,
        })
    }

    /// For a write that is sent once, even if its connection is lost.
    fn write<T: Send + 'static>(
        &self,
        call: Call,
        read: impl FnOnce(&Row) -> error::Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        let database = self.database.clone();
        self.outbox.spawn(call.bytes(), async move {
            read(only(&database.run_once(call).await?)?)
        })
    }

    fn write_and_count(&self, call: Call) -> Pending<'_, u64> {
        self.write(call, |row| row.get("count"))
    }
}

impl Store for Postgres {
    fn admit(&self, writes: Writes) -> Pending<'_, Admitted> {
        let bytes = writes.bytes();
        match admit::shape(&writes) {
            Shape::Plain => self.outbox.send(&self.plain, bytes, writes),
            Shape::Compound => self.outbox.send(&self.compound, bytes, writes),
            Shape::Alone => {
                let database = self.database.clone();
                self.outbox.spawn(bytes, async move {
                    admit::admit_alone(&database, &writes).await
                })
            }
        }
    }

    fn lookup(&self, keys: Lookup) -> Pending<'_, Known> {
        Box::pin(admit::lookup(&self.database, keys))
    }

    fn remember(&self, sources: Vec<SourceFacts>) -> Pending<'_, String> {
        Box::pin(consumers::remember(&self.database, sources))
    }

    fn sources(&self) -> Pending<'_, Vec<SourceFacts>> {
        Box::pin(consumers::sources(&self.database))
    }

    fn consumers(&self) -> Pending<'_, Vec<ConsumerFacts>> {
        Box::pin(browse::all(
            &self.database,
            Call::new("list_consumers"),
            consumers::facts,
        ))
    }

    fn enrol(&self, changes: Vec<Enrolment>, audit: Option<Audit>) -> Pending<'_, bool> {
        self.write(
            consumers::enrol(&self.database, &changes, audit.as_ref()),
            |row| row.get("is_written"),
        )
    }

    fn announce(&self, present: Vec<Presence>) -> Pending<'_, ()> {
        self.write(consumers::announce(&self.database, &present), |_| Ok(()))
    }

    fn announced(&self, sources: Vec<String>) -> Pending<'_, Vec<(String, String)>> {
        let call = Call::new("announced").array(&sources);
        Box::pin(browse::all(&self.database, call, |row| {
            Ok((row.get("source")?, row.get("pattern")?))
        }))
    }

    fn steer(&self, queue: Queue, change: Option<StoredFlow>) -> Pending<'_, Steered> {
        Box::pin(consumers::steer(&self.database, queue, change))
    }

    fn pause(&self, pause: Pause) -> Pending<'_, ()> {
        self.write(consumers::pause(&self.database, &pause), |_| Ok(()))
    }

    fn bookmark(&self, source: String, change: Option<Bookmark>) -> Pending<'_, Bookmarked> {
        Box::pin(catch_up::bookmark(&self.database, source, change))
    }

    fn bookmarks(&self) -> Pending<'_, Vec<(String, String)>> {
        Box::pin(catch_up::bookmarks(&self.database))
    }

    fn recorded(&self, events: Vec<Key>) -> Pending<'_, Recorded> {
        Box::pin(catch_up::recorded(&self.database, events))
    }

    fn survey(&self, by_tenant: bool) -> Pending<'_, Survey> {
        Box::pin(survey::survey(&self.database, by_tenant))
    }

    fn count_waiting(&self, queue: Queue, routes: Vec<Route>) -> Pending<'_, Vec<u64>> {
        Box::pin(async move { survey::count(&self.database, &queue, &routes).await })
    }

    fn waiting(&self, queue: Queue, route: Route, limit: usize) -> Pending<'_, Vec<Seq>> {
        let call = Call::new("waiting").queue(&queue).arg(route).arg(limit);
        Box::pin(async { only(&self.database.run(call).await?)?.get("seqs") })
    }

    fn set_routes(&self, routes: Vec<(Seq, Route)>) -> Pending<'_, ()> {
        let call = self
            .database
            .timed("set_routes")
            .column(&routes, |(seq, _)| seq)
            .column(&routes, |(_, route)| route);
        self.write(call, |_| Ok(()))
    }

    fn unanswered(&self) -> Pending<'_, Vec<Unanswered>> {
        Box::pin(work::unanswered(&self.database))
    }

    fn end_lapsed_inline(&self) -> Pending<'_, ()> {
        self.write(self.database.timed("end_lapsed_inline"), |_| Ok(()))
    }

    fn claim(&self, claim: Claim) -> Pending<'_, Vec<Leased>> {
        self.outbox
            .spawn(0, work::claim(self.database.clone(), claim))
    }

    fn renew(&self, consumer: Arc<str>, events: Arc<[Seq]>, lease: Lease) -> Pending<'_, bool> {
        let call = self
            .database
            .timed("renew")
            .arg(&*consumer)
            .array(&events)
            .arg(lease.token)
            .arg(lease.length);
        self.write(call, move |row| {
            Ok(row.get::<usize>("renewed")? == events.len())
        })
    }

    fn finish(&self, finish: Finish) -> Pending<'_, bool> {
        let kept = finish
            .ending
            .answer
            .as_ref()
            .map_or(0, |answer| answer.body.len());
        self.outbox.send(&self.finishes, kept, finish)
    }

    fn list(&self, query: Query) -> Pending<'_, Step<EventRecord>> {
        Box::pin(browse::EVENTS.step(&self.database, query))
    }

    fn list_quarantine(&self, query: Query) -> Pending<'_, Step<QuarantineRecord>> {
        Box::pin(browse::QUARANTINE.step(&self.database, query))
    }

    fn list_audit(&self, query: Query) -> Pending<'_, Step<AuditRecord>> {
        Box::pin(browse::AUDIT.step(&self.database, query))
    }

    fn detail(&self, key: Key) -> Pending<'_, EventDetail> {
        Box::pin(browse::detail(&self.database, key))
    }

    fn contents(&self, events: Vec<Seq>) -> Pending<'_, Vec<(Seq, Content)>> {
        Box::pin(async move { browse::contents(&self.database, &events).await })
    }

    fn held(&self, events: Vec<Seq>) -> Pending<'_, Vec<Held>> {
        Box::pin(browse::held(&self.database, events))
    }

    fn said(&self, event: Seq) -> Pending<'_, Vec<(String, u32, Bytes)>> {
        let said = |row: &Row| {
            Ok((
                row.get("consumer_name")?,
                row.get("number")?,
                row.get("said")?,
            ))
        };
        Box::pin(browse::all(
            &self.database,
            Call::new("said").arg(event),
            said,
        ))
    }

    fn quarantined(&self, number: Seq) -> Pending<'_, Option<(QuarantineRecord, Candidate)>> {
        Box::pin(browse::quarantined(&self.database, number))
    }

    fn copies(&self, family: Family) -> Pending<'_, Copies> {
        Box::pin(browse::copies(&self.database, family))
    }

    fn counts(&self) -> Pending<'_, Vec<Count>> {
        Box::pin(browse::counts(&self.database))
    }

    fn retry(
        &self,
        work: Vec<(Seq, String)>,
        only_in: Option<State>,
        audit: Option<Audit>,
    ) -> Pending<'_, u64> {
        let call = tidy::work(self.database.timed("retry"), &work).arg(only_in);
        self.write_and_count(tidy::action(call, audit.as_ref()))
    }

    fn dismiss(&self, work: Vec<(Seq, String)>, audit: Option<Audit>) -> Pending<'_, u64> {
        let call = tidy::work(self.database.timed("dismiss"), &work);
        self.write_and_count(tidy::action(call, audit.as_ref()))
    }

    fn erase(&self, erase: Erase) -> Pending<'_, ()> {
        self.write(tidy::erase(&self.database, &erase), |_| Ok(()))
    }

    /// The server frees old rows in its own time.
    fn scrub(&self) -> Pending<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn expired(&self, search: Expiry) -> Pending<'_, Step<Expired>> {
        Box::pin(tidy::expired(&self.database, search))
    }

    fn drop_content(&self, events: Vec<(Seq, Digests)>, unfinished: bool) -> Pending<'_, u64> {
        self.write_and_count(
            tidy::digests(self.database.timed("drop_content"), &events).arg(unfinished),
        )
    }

    fn delete(&self, part: Part, events: Vec<Seq>, unfinished: bool) -> Pending<'_, u64> {
        self.write_and_count(
            self.database
                .timed("delete_part")
                .arg(tidy::word(part))
                .array(&events)
                .arg(unfinished),
        )
    }

    fn delete_leftovers(&self, leftovers: Leftovers, limit: usize) -> Pending<'_, u64> {
        self.write_and_count(tidy::leftovers(&self.database, &leftovers).arg(limit))
    }

    fn audit(&self, audit: Audit) -> Pending<'_, ()> {
        self.write(
            tidy::action(self.database.timed("add_audit"), Some(&audit)),
            |_| Ok(()),
        )
    }

    fn audit_many(
        &self,
        entry: Option<Seq>,
        audit: Audit,
        events: Vec<Subject>,
    ) -> Pending<'_, Seq> {
        let call = tidy::audit_many(&self.database, entry, &audit, &events);
        self.write(call, |row| row.get("made"))
    }

    fn reword_audit(&self, entries: Vec<AuditRecord>) -> Pending<'_, ()> {
        self.write(tidy::reword_audit(&self.database, &entries), |_| Ok(()))
    }

    fn index(&self) -> &dyn IndexStore {
        self
    }

    fn tables(&self) -> Pending<'_, Box<dyn Tables>> {
        Box::pin(self.database.tables())
    }

    fn refused(&self) -> &dyn RefusedStore {
        &self.database
    }

    fn console(&self) -> &dyn ConsoleStore {
        self
    }

    fn warning(&self) -> Pending<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    fn probe(&self) -> Pending<'_, ()> {
        let written = self.write(self.database.timed("probe"), |row| {
            install::check_version(row.get("version")?).map(drop)
        });
        Box::pin(async {
            try_join3(written, self.plain.check(), self.compound.check()).await?;
            Ok(())
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.outbox.close().await;
            self.plain.close();
            self.compound.close();
            self.finishes.close();
            self.database.close();
        })
    }
}
