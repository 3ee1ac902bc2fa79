//! Creates, configures and migrates a file.

use std::fs::OpenOptions;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::Format;
use super::error::{broken, unavailable};
use crate::StoreError;

/// Before 3.51.3, a write that races a checkpoint can corrupt the file.
const OLDEST_SAFE_SQLITE: i32 = 3_051_003;
pub(super) const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// Far shorter than SQLite's own back-off, under which a busy process starves the others.
const LOCK_POLL: Duration = Duration::from_micros(300);

/// A larger cache or rarer checkpoints gain no speed, and lengthen the slowest answers.
const WRITER_SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -4096;
    PRAGMA journal_size_limit = 67108864;";

const DISPENSABLE_SETTINGS: &str = "
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 4194304;";

/// Makes the file for its owner alone, and says whether it was missing. SQLite gives its side files the same mode.
///
/// An existing file is never opened here, since closing it would drop this process's locks on it.
pub(super) fn create(path: &Path) -> io::Result<bool> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        created => Ok(created.is_ok()),
    }
}

pub(super) fn reader(path: &Path) -> Result<Connection, StoreError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    wait_for_locks(&mut connection, LOCK_PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(96);
    // Otherwise a statement is planned again whenever a bound value changes.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(connection)
}

pub(super) fn writer(path: &Path, format: &Format) -> Result<Connection, StoreError> {
    if rusqlite::version_number() < OLDEST_SAFE_SQLITE {
        let linked = rusqlite::version();
        return Err(broken(format_args!(
            "SQLite {linked} can corrupt a busy file; link 3.51.3 or later"
        )));
    }
    let mut connection = reader(path)?;
    // A file that is not ours is refused before anything in it changes.
    let is_new = version(&connection, format)? == 0;
    connection.execute_batch(WRITER_SETTINGS)?;
    if format.is_dispensable {
        connection.execute_batch(DISPENSABLE_SETTINGS)?;
    }
    if format.is_dispensable && is_new {
        connection.execute_batch("PRAGMA auto_vacuum = FULL")?;
    }
    switch_to_wal(&connection)?;
    // This read also makes the log of a file that had none, such as a restored backup.
    if version(&connection, format)? < format.migrations.len() {
        migrate(&mut connection, format)?;
    }
    Ok(connection)
}

pub(super) fn wait_for_locks(
    connection: &mut Connection,
    patience: Duration,
) -> rusqlite::Result<()> {
    let most_polls = patience.as_micros() / LOCK_POLL.as_micros();
    connection.busy_handler(Some(move |polls: i32| {
        std::thread::sleep(LOCK_POLL);
        u128::from(polls.unsigned_abs()) < most_polls
    }))
}

fn version(connection: &Connection, format: &Format) -> Result<usize, StoreError> {
    let name = format.name;
    let found = connection.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| {
            Ok((
                row.get::<_, i32>(0)?,
                row.get::<_, i32>(1)?,
                row.get::<_, bool>(2)?,
            ))
        },
    );
    match found {
        Ok((0, 0, false)) => Ok(0),
        Ok((id, version, _)) if id == format.application_id => known_version(version, format),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
            Err(error.into())
        }
        _ => Err(broken(format_args!(
            "the file is not a {name}; give the {name} a file of its own"
        ))),
    }
}

/// Refuses a file that a newer release has migrated.
pub(super) fn known_version(version: i32, format: &Format) -> Result<usize, StoreError> {
    let newest = format.migrations.len();
    usize::try_from(version).ok().filter(|version| *version <= newest).ok_or_else(|| {
        broken(format_args!(
            "the {} has format {version}, from a newer release; this one reads formats up to {newest}",
            format.name
        ))
    })
}

/// The switch does not wait for a lock, so processes that open a new file together take turns here.
fn switch_to_wal(connection: &Connection) -> Result<(), StoreError> {
    let deadline = Instant::now() + 4 * LOCK_PATIENCE;
    loop {
        match connection.query_row("PRAGMA journal_mode = WAL", [], |row| {
            row.get::<_, String>(0)
        }) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err(unavailable("the file system cannot hold a write-ahead log")),
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && Instant::now() < deadline =>
            {
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn migrate(connection: &mut Connection, format: &Format) -> Result<(), StoreError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have got here first.
    let found = version(&transaction, format)?;
    for script in &format.migrations[found..] {
        for step in crate::migration::steps(script, found > 0) {
            transaction.execute_batch(step)?;
        }
    }
    transaction.execute_batch(&format!(
        "PRAGMA application_id = {}; PRAGMA user_version = {}",
        format.application_id,
        format.migrations.len()
    ))?;
    Ok(transaction.commit()?)
}
