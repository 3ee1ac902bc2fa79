//! Copies an inbox from one store to another, of either kind.
//!
//! A pass makes the target equal to one moment of the source: it compares them stretch by stretch, writes
//! those that differ, and reads each back. So copying, going on after a kill, bringing over what is new and
//! checking are all one thing, and there is no position to keep.

mod parts;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod seal;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;
mod standing;
mod stretch;
pub(crate) mod tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use self::parts::{EVENTS, PARTS, Part};
use self::seal::Seal;
use self::standing::Standing;
use self::stretch::Shelf;
use self::tables::Tables;
use crate::{Error, ErrorKind, Inbox, Operator};

/// Sets up a copy of an inbox.
#[must_use]
pub struct InboxCopy<'a> {
    inbox: &'a Inbox,
    target: PathBuf,
    operator: &'a Operator,
    cuts_over: bool,
    reopens: bool,
    on_progress: Box<dyn FnMut(CopyProgress) + Send + 'a>,
}

/// How far a pass has come.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CopyProgress {
    /// What is being copied, such as `events`.
    pub part: &'static str,
    /// The rows that are known to be equal in both stores.
    pub done: u64,
    /// The rows of all parts.
    pub rows: u64,
}

/// What a copy did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct CopyReport {
    /// The events in the target.
    pub events: u64,
    /// The rows in the target, each of which was compared with the source's.
    pub checked: u64,
    /// The rows that this run wrote.
    pub written: u64,
    /// Whether the source took a delivery, an attempt or an action that the target lacks.
    pub is_behind: bool,
    /// Whether the source now refuses to accept and to work.
    pub is_cut_over: bool,
}

impl Inbox {
    /// Starts to copy all that this inbox holds to the store at `address`.
    #[doc(hidden)]
    pub fn copy_to<'a>(
        &'a self,
        address: impl AsRef<Path>,
        operator: &'a Operator,
    ) -> InboxCopy<'a> {
        InboxCopy {
            inbox: self,
            target: address.as_ref().to_owned(),
            operator,
            cuts_over: false,
            reopens: false,
            on_progress: Box::new(drop),
        }
    }
}

impl<'a> InboxCopy<'a> {
    /// Ends with a second pass, from the start of which the source refuses to accept and to work, for good.
    pub fn cut_over(mut self) -> Self {
        self.cuts_over = true;
        self
    }

    /// Copies from a store that was cut over to another, though it lacks whatever that one has taken and done.
    pub fn danger_from_moved(mut self) -> Self {
        self.reopens = true;
        self
    }

    /// Calls `report` after each stretch of rows.
    pub fn on_progress(mut self, report: impl FnMut(CopyProgress) + Send + 'a) -> Self {
        self.on_progress = Box::new(report);
        self
    }

    /// Copies. Until it has succeeded, the target refuses to accept and to work.
    pub async fn run(mut self) -> Result<CopyReport, Error> {
        let target = Inbox::builder(&self.target).without_retention();
        let target = target.open().await?;
        let filled = async {
            let report = self.fill(&target).await?;
            // What was erased since an earlier run would linger in its log.
            target.store().scrub().await?;
            target.store().refused().scrub().await?;
            Ok(report)
        };
        let report = filled.await;
        target.close().await;
        report
    }

    async fn fill(&mut self, target: &Inbox) -> Result<CopyReport, Error> {
        let store = self.inbox.store();
        let audit = self.operator.does("copy", None, None, None);
        store.audit(audit).await?;
        let (source, target) = (store.tables().await?, target.store().tables().await?);
        let (source, target) = (&*source, &*target);
        let was_moved = take_over(source, target, self.reopens).await?;
        if was_moved {
            // A run may have been killed while it sealed the source.
            Seal::Moved.put_on(source).await?;
        }

        let mut report = CopyReport::default();
        let mut copied = self.pass(source, target, &mut report).await?;
        if self.cuts_over && !was_moved {
            let last_pass = async {
                Seal::Moved.put_on(source).await?;
                self.pass(source, target, &mut report).await
            };
            copied = match last_pass.await {
                Ok(copied) => copied,
                Err(error) => {
                    // The connection may be lost, or within a failed transaction.
                    let _ = source.run("ROLLBACK".into()).await;
                    Seal::Moved.take_off(&*store.tables().await?).await?;
                    return Err(error);
                }
            };
        }

        open_sealed(target).await?;
        copied.complete(target).await?;
        let unsealing = Seal::Unfinished.taking(target.engine());
        target.run(unsealing.concat()).await?;
        target.commit().await?;
        report.is_cut_over = self.cuts_over || was_moved;
        report.is_behind =
            !report.is_cut_over && Standing::now(source).await?.state != copied.state;
        Ok(report)
    }

    /// Gives how the source stood at the moment that was copied.
    async fn pass(
        &mut self,
        source: &dyn Tables,
        target: &dyn Tables,
        report: &mut CopyReport,
    ) -> Result<Standing, Error> {
        source.begin(false).await?;
        let standing = Standing::of(source).await?;
        let mut rows = 0;
        for part in PARTS {
            let table = part.layout(source.engine()).from;
            let count = source.query(format!("SELECT count(*) FROM {table}"), Vec::new());
            let count = count.await?.cells[0][0].integer().unsigned_abs();
            rows += count;
            if part.name == EVENTS.name {
                report.events = count;
            }
        }
        report.checked = 0;
        for part in PARTS {
            let on_stretch = |checked, written| {
                (report.checked, report.written) =
                    (report.checked + checked, report.written + written);
                (self.on_progress)(CopyProgress {
                    part: part.name,
                    done: report.checked,
                    rows,
                });
            };
            copy_part(part, source, target, on_stretch).await?;
        }
        source.commit().await?;
        Ok(standing)
    }
}

/// Seals the target, unless it holds anything that the copy would destroy. True if the source has been cut over.
async fn take_over(source: &dyn Tables, target: &dyn Tables, reopens: bool) -> Result<bool, Error> {
    let (ours, theirs) = (Standing::now(source).await?, Standing::now(target).await?);
    if let Some(refusal) = objection(&ours, &theirs, reopens) {
        return Err(refused(refusal));
    }
    Seal::Unfinished.put_on(target).await?;
    if Standing::now(target).await?.state != theirs.state {
        Seal::Unfinished.take_off(target).await?;
        return Err(refused("the target is in use"));
    }
    Seal::Moved.take_off(target).await?;
    open_sealed(target).await?;
    ours.give_seed(target).await?;
    commit_sealed(target).await?;
    Ok(ours.seal == Some(Seal::Moved))
}

/// Why a store that stands as `ours` may not be copied to one that stands as `theirs`.
fn objection(ours: &Standing, theirs: &Standing, reopens: bool) -> Option<&'static str> {
    let unless_moved_elsewhere =
        (ours.seal == Some(Seal::Moved) && !theirs.was_moved_to() && !reopens).then_some(
            "this inbox has moved, and lacks what has happened since; copy it from where it is now \
         or, if that store is lost, add --danger-from-moved",
        );
    match (ours.seal, theirs.seal) {
        (Some(Seal::Unfinished), _) => Some("this store is itself a copy that has not finished"),
        (_, None) if theirs.is_empty => unless_moved_elsewhere,
        _ if theirs.is_empty => None,
        _ if theirs.seed != ours.seed => Some("the target holds another inbox"),
        (Some(Seal::Moved), Some(Seal::Moved)) => {
            Some("the inbox has moved on from both stores; copy it from where it is now")
        }
        (_, Some(_)) => None,
        _ if !theirs.is_untouched_copy() => Some(
            "the target is this inbox, or a copy that has been used since, and that use would be lost",
        ),
        _ if theirs.has_own_refused() => Some(
            "the target has kept refused requests since it was copied, which may be real events \
             and would be lost; copy to an empty store",
        ),
        _ => unless_moved_elsewhere,
    }
}

/// `on_stretch` is told how many rows were checked, and how many of them written.
async fn copy_part(
    part: &'static Part,
    source: &dyn Tables,
    target: &dyn Tables,
    mut on_stretch: impl FnMut(u64, u64),
) -> Result<(), Error> {
    target.begin(false).await?;
    let (from, to) = (
        Shelf::of(source, part).await?,
        Shelf::of(target, part).await?,
    );
    target.commit().await?;
    let mut after = None;
    loop {
        let stretch = from.stretch_after(after).await?;
        let rows = Arc::new(from.read(&stretch).await?);
        target.begin(false).await?;
        let is_equal = to.outline(&stretch).await? == from.outline(&stretch).await?
            && to.read(&stretch).await? == *rows;
        target.commit().await?;
        if !is_equal {
            open_sealed(target).await?;
            to.replace(&stretch, &rows).await?;
            if to.read(&stretch).await? != *rows {
                let cause = format!("the target's {} differ from what was written", part.name);
                return Err(Error::new(ErrorKind::Broken, cause));
            }
            commit_sealed(target).await?;
        }
        let count = rows.cells.len() as u64;
        on_stretch(count, if is_equal { 0 } else { count });
        after = stretch.up_to;
        if after.is_none() {
            return Ok(());
        }
    }
}

/// Begins a transaction that may write to the sealed target.
async fn open_sealed(target: &dyn Tables) -> Result<(), Error> {
    target.begin(true).await?;
    if Seal::of(target).await? != Some(Seal::Unfinished) {
        return Err(refused("another copy has finished filling the target"));
    }
    let [opening, _] = Seal::Unfinished.way_through(target.engine());
    Ok(target.run(opening).await?)
}

async fn commit_sealed(target: &dyn Tables) -> Result<(), Error> {
    let [_, closing] = Seal::Unfinished.way_through(target.engine());
    target.run(closing).await?;
    Ok(target.commit().await?)
}

fn refused(cause: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("nothing was copied: {cause}"))
}
