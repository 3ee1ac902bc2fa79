//! Refused requests, in a file of their own that is made when the first one comes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use oncehook_support::StoreError;
use oncehook_support::sqlite::{Database, Format};
use rusqlite::{Connection, Result, params};
use tokio::sync::OnceCell;

use super::rows::{all, first, run};
use crate::Outcome;
use crate::store::{Heap, Kept, LEAST_WEIGHT, Millis, Pending, RefusedStore, Seq, WEIGHT_PER_READ};

static FORMAT: Format = Format {
    name: "oncehook file of refused requests",
    application_id: i32::from_be_bytes(*b"1hkR"),
    migrations: &[include_str!("../../../sql/sqlite/refused.sql")],
    is_dispensable: true,
};

pub(super) struct RefusedFile {
    path: PathBuf,
    database: OnceCell<Database>,
}

impl RefusedFile {
    pub(super) fn beside(inbox: &Path) -> Self {
        let mut path = inbox.as_os_str().to_owned();
        path.push("-refused");
        Self {
            path: path.into(),
            database: OnceCell::new(),
        }
    }

    pub(super) async fn close(&self) {
        if let Some(database) = self.database.get() {
            database.close().await;
        }
    }

    pub(super) async fn open(&self) -> Result<&Database, StoreError> {
        let path = self.path.clone();
        let open = || crate::off_thread(move || Database::open(&path, &FORMAT));
        self.database.get_or_try_init(open).await
    }

    /// With no file, nothing is kept.
    fn if_made<'s, T: Default, F: Future<Output = Result<T, StoreError>> + Send>(
        &'s self,
        work: impl FnOnce(&'s Database) -> F + Send + 's,
    ) -> Pending<'s, T> {
        Box::pin(async move {
            if !self.database.initialized() && !self.path.exists() {
                return Ok(T::default());
            }
            let database = self.open().await?;
            work(database).await
        })
    }

    fn read<T: Default + Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        self.if_made(|database| database.read(job))
    }

    fn write<T: Default + Send + 'static>(
        &self,
        job: impl FnMut(&Connection) -> Result<T> + Send + 'static,
    ) -> Pending<'_, T> {
        self.if_made(|database| database.write(0, job))
    }
}

impl RefusedStore for RefusedFile {
    fn keep(&self, requests: Vec<Kept>, dropped: Vec<(Arc<str>, i64)>) -> Pending<'_, ()> {
        let job = move |db: &Connection| {
            requests.iter().try_for_each(|kept| insert(db, kept))?;
            (dropped.iter()).try_for_each(|(source, count)| count_dropped(db, source, *count))
        };
        Box::pin(async {
            let database = self.open().await?;
            database.write(0, job).await
        })
    }

    fn newest(&self) -> Pending<'_, Seq> {
        let sql = "SELECT number FROM refused ORDER BY number DESC LIMIT 1";
        self.read(|db| Ok(first(db, sql, [], |row| row.get())?.unwrap_or(0)))
    }

    fn heaps(&self) -> Pending<'_, Vec<Heap>> {
        let sql = "
            SELECT heaps.*, finding FROM (
                SELECT source, tenant, share, code, count(*), sum(weight), min(at), max(at), min(expires_at), max(number),
                    max(number) FILTER (WHERE finding IS NOT NULL) AS examined
                FROM refused GROUP BY source, tenant, share, code
            ) heaps LEFT JOIN refused ON number = examined";
        self.read(|db| {
            all(db, sql, [], |row| {
                Ok(Heap {
                    source: row.get()?,
                    tenant: row.get()?,
                    share: row.get()?,
                    code: row.named()?,
                    count: row.get()?,
                    weight: row.get()?,
                    first_at: row.get()?,
                    last_at: row.get()?,
                    first_expiry: row.get()?,
                    newest: row.get()?,
                    finding: row.get::<Option<Seq>>().and_then(|_| row.get())?,
                })
            })
        })
    }

    fn dropped(&self) -> Pending<'_, Vec<(String, i64)>> {
        let sql = "SELECT source, count FROM refused_dropped";
        self.read(|db| all(db, sql, [], |row| Ok((row.get()?, row.get()?))))
    }

    fn after(&self, source: &str, tenant: &str, number: Seq) -> Pending<'_, Vec<(Seq, Kept)>> {
        let sql = "
            SELECT number, share, code, correlation_id, at, expires_at, request FROM (
                SELECT *, sum(weight) OVER (ORDER BY number) - weight AS before
                FROM (SELECT * FROM refused WHERE source = ?1 AND tenant = ?2 AND number > ?3 ORDER BY number LIMIT ?4 / ?5)
            ) JOIN requests USING (number) WHERE before < ?4 ORDER BY number";
        let (source, tenant) = (Arc::<str>::from(source), tenant.to_owned());
        self.read(move |db| {
            let values = params![source, tenant, number, WEIGHT_PER_READ, LEAST_WEIGHT];
            all(db, sql, values, |row| {
                let number = row.get()?;
                let kept = Kept {
                    source: source.clone(),
                    tenant: tenant.clone(),
                    share: row.get()?,
                    code: row.named()?,
                    correlation_id: row.get()?,
                    at: row.get()?,
                    expires_at: row.get()?,
                    request: row.get::<Vec<u8>>()?.into(),
                };
                Ok((number, kept))
            })
        })
    }

    fn relabel(&self, numbers: Vec<Seq>, code: Outcome) -> Pending<'_, ()> {
        let sql = "UPDATE refused SET code = ?, finding = NULL WHERE number = ?";
        self.write(move |db| {
            (numbers.iter()).try_for_each(|it| run(db, sql, params![code.as_str(), it]).map(drop))
        })
    }

    fn note_finding(&self, number: Seq, finding: String) -> Pending<'_, ()> {
        let sql = "UPDATE refused SET finding = ? WHERE number = ?";
        self.write(move |db| run(db, sql, params![finding, number]).map(drop))
    }

    fn remove(&self, numbers: Vec<Seq>) -> Pending<'_, ()> {
        let sql = "DELETE FROM refused WHERE number = ?";
        self.write(move |db| (numbers.iter()).try_for_each(|it| run(db, sql, [it]).map(drop)))
    }

    fn trim(&self, source: &str, share: &str, weight: i64) -> Pending<'_, (i64, i64)> {
        let sql = "
            DELETE FROM refused WHERE number IN (
                SELECT number FROM (
                    SELECT number, sum(weight) OVER (ORDER BY number) - weight AS before
                    FROM (SELECT number, weight FROM refused WHERE source = ?1 AND share = ?2 ORDER BY number LIMIT ?3 / ?4 + 1)
                ) WHERE before < ?3
            ) RETURNING weight";
        let (source, share) = (source.to_owned(), share.to_owned());
        self.write(move |db| {
            let values = params![source, share, weight, LEAST_WEIGHT];
            let freed: Vec<i64> = all(db, sql, values, |row| row.get())?;
            count_dropped(db, &source, freed.len() as i64)?;
            Ok((freed.len() as i64, freed.iter().sum()))
        })
    }

    fn expire(&self, now: Millis, limit: i64) -> Pending<'_, i64> {
        let sql = "DELETE FROM refused WHERE number IN (SELECT number FROM refused WHERE expires_at <= ? LIMIT ?)";
        self.write(move |db| Ok(run(db, sql, [now, limit])? as i64))
    }

    fn scrub(&self) -> Pending<'_, ()> {
        self.if_made(Database::scrub)
    }

    fn free_space(&self) -> BoxFuture<'_, Option<i64>> {
        let folder = self.path.with_file_name("");
        Box::pin(crate::off_thread(move || {
            fs4::available_space(folder).ok()?.try_into().ok()
        }))
    }
}

fn insert(db: &Connection, kept: &Kept) -> Result<()> {
    let sql = "INSERT INTO refused VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)";
    let values = params![
        kept.source,
        kept.tenant,
        kept.share,
        kept.code.as_str(),
        kept.correlation_id,
        kept.at,
        kept.expires_at,
        kept.weight()
    ];
    run(db, sql, values)?;
    let sql = "INSERT INTO requests VALUES (last_insert_rowid(), ?)";
    run(db, sql, [&kept.request[..]]).map(drop)
}

fn count_dropped(db: &Connection, source: &str, count: i64) -> Result<()> {
    let sql = "INSERT INTO refused_dropped VALUES (?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
    run(db, sql, params![source, count]).map(drop)
}
