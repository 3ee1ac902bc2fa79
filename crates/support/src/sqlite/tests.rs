use std::sync::{Barrier, mpsc};

use super::*;
use crate::StoreErrorKind;

const TABLE: &str = "CREATE TABLE notes (text TEXT NOT NULL UNIQUE)";
static FIRST: Format = Format {
    name: "notebook",
    application_id: 7,
    migrations: &[TABLE],
    is_dispensable: false,
};
static SECOND: Format = Format {
    migrations: &[TABLE, "UPDATE notes SET text = upper(text)"],
    ..FIRST
};

fn notebook() -> (tempfile::TempDir, std::path::PathBuf, Database) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.db");
    let database = Database::open(&path, &FIRST).unwrap();
    (folder, path, database)
}

fn add(
    database: &Database,
    texts: &'static [&'static str],
) -> impl Future<Output = Result<(), StoreError>> + use<> {
    database.write(0, move |connection| {
        texts.iter().try_for_each(|text| {
            connection
                .execute("INSERT INTO notes VALUES (?)", [text])
                .map(drop)
        })
    })
}

async fn notes(database: &Database) -> Vec<String> {
    let all = |connection: &Connection| {
        connection
            .prepare("SELECT text FROM notes ORDER BY text")?
            .query_map([], |row| row.get(0))?
            .collect()
    };
    database.read(all).await.unwrap()
}

/// Keeps the writer busy until the result is dropped, so that later jobs share a commit.
fn hold(database: &Database) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    let (started, has_started) = mpsc::channel();
    drop(database.write(0, move |_| Ok((started.send(()), released.recv()))));
    has_started.recv().unwrap();
    release
}

#[tokio::test]
async fn commits_are_synced_to_a_log() {
    let (_folder, _, database) = notebook();
    let settings = database.write(0, |connection| {
        connection.query_row(
            "SELECT * FROM pragma_journal_mode, pragma_synchronous",
            [],
            |row| Ok((row.get::<_, String>(0)?, row.get::<_, i32>(1)?)),
        )
    });
    assert_eq!(settings.await.unwrap(), ("wal".to_owned(), 2));
}

#[tokio::test]
async fn a_bad_job_is_undone_alone() {
    let (_folder, _, database) = notebook();
    let held = hold(&database);
    let before = add(&database, &["a"]);
    let bad = add(&database, &["b", "a"]);
    let panicking = database.write(0, |_| -> rusqlite::Result<()> { panic!("on purpose") });
    let after = add(&database, &["c"]);
    drop(held);
    let results = [before.await, bad.await, panicking.await, after.await];
    assert_eq!(
        results.map(|result| result.is_ok()),
        [true, false, false, true]
    );
    assert_eq!(notes(&database).await, ["a", "c"]);
}

#[tokio::test]
async fn a_full_disk_fails_the_whole_batch_and_no_later_one() {
    let (_folder, _, database) = notebook();
    let held = hold(&database);
    let neighbour = add(&database, &["a"]);
    let too_large = database.write(0, |connection| {
        connection.execute_batch(
            "PRAGMA max_page_count = 9; INSERT INTO notes VALUES (hex(zeroblob(99999)))",
        )
    });
    drop(held);
    assert_eq!(
        neighbour.await.unwrap_err().kind(),
        StoreErrorKind::Unavailable
    );
    assert_eq!(
        too_large.await.unwrap_err().kind(),
        StoreErrorKind::Unavailable
    );
    add(&database, &["b"]).await.unwrap();
    assert_eq!(notes(&database).await, ["b"]);
}

#[tokio::test]
async fn the_queue_is_bounded_in_bytes_and_count() {
    let (_folder, _, database) = notebook();
    for (jobs, bytes) in [(1, 256 << 20), (16_384, 0)] {
        let held = hold(&database);
        let mut queued: Vec<_> = (0..jobs)
            .map(|_| database.write(bytes, |_| Ok(())))
            .collect();
        let refused = add(&database, &["a"]).await.unwrap_err();
        assert_eq!(refused.kind(), StoreErrorKind::Overloaded);
        drop(held);
        queued.pop().unwrap().await.unwrap();
    }
}

#[tokio::test]
async fn a_dropped_write_commits_and_a_closed_file_is_whole_without_its_log() {
    let (folder, path, database) = notebook();
    drop(add(&database, &["a"]));
    database.close().await;
    assert!(add(&database, &["b"]).await.is_err());
    let copy = folder.path().join("copy.db");
    std::fs::copy(path, &copy).unwrap();
    assert_eq!(notes(&Database::open(&copy, &FIRST).unwrap()).await, ["a"]);
}

#[tokio::test]
async fn a_backup_opens() {
    let (folder, path, database) = notebook();
    add(&database, &["a"]).await.unwrap();
    let backup = folder.path().join("backup.db");
    Connection::open(path)
        .unwrap()
        .execute("VACUUM INTO ?", [backup.to_str()])
        .unwrap();
    assert_eq!(
        notes(&Database::open(&backup, &FIRST).unwrap()).await,
        ["a"]
    );
}

#[tokio::test]
async fn an_older_file_is_migrated_and_a_newer_one_refused() {
    let (_folder, path, old) = notebook();
    add(&old, &["a"]).await.unwrap();
    assert_eq!(notes(&Database::open(&path, &SECOND).unwrap()).await, ["A"]);
    for refusal in [
        add(&old, &["b"]).await.unwrap_err(),
        Database::open(&path, &FIRST).unwrap_err(),
    ] {
        assert_eq!(refusal.kind(), StoreErrorKind::Broken);
        assert!(
            refusal
                .to_string()
                .contains("format 2, from a newer release"),
            "{refusal}"
        );
    }
}

#[test]
fn a_foreign_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (theirs, text) = (
        folder.path().join("app.db"),
        folder.path().join("notes.txt"),
    );
    Connection::open(&theirs)
        .unwrap()
        .execute_batch(TABLE)
        .unwrap();
    std::fs::write(&text, "not a database, though longer than a few bytes").unwrap();
    for path in [theirs, text] {
        let before = std::fs::read(&path).unwrap();
        let refusal = Database::open(&path, &FIRST).unwrap_err();
        assert!(
            refusal.to_string().contains("is not a notebook"),
            "{refusal}"
        );
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}

#[test]
fn many_can_open_a_new_file_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let start = Barrier::new(8);
    std::thread::scope(|threads| {
        let open = || {
            start.wait();
            setup::create(&folder.path().join("notes.db")).unwrap();
            // Past the registry, which would make threads take turns where processes do not.
            setup::writer(&folder.path().join("notes.db"), &FIRST)
        };
        for opener in [(); 8].map(|()| threads.spawn(open)) {
            assert_eq!(
                opener
                    .join()
                    .unwrap()
                    .unwrap()
                    .execute("DELETE FROM notes", []),
                Ok(0)
            );
        }
    });
}

#[cfg(unix)]
#[tokio::test]
async fn the_files_are_the_owners_alone() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, _, _database) = notebook();
    let modes = std::fs::read_dir(folder.path())
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes.collect::<Vec<_>>(), [0o600; 3]);
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_committed_to_a_deleted_file() {
    for name in ["notes.db", "notes.db-wal"] {
        let (folder, _, database) = notebook();
        std::fs::remove_file(folder.path().join(name)).unwrap();
        assert_eq!(
            add(&database, &["a"]).await.unwrap_err().kind(),
            StoreErrorKind::Broken
        );
    }
}

#[tokio::test]
async fn scrubbing_leaves_deleted_text_in_no_file() {
    let (folder, _, database) = notebook();
    add(&database, &["private words"]).await.unwrap();
    database
        .write(0, |connection| connection.execute("DELETE FROM notes", []))
        .await
        .unwrap();
    database.scrub().await.unwrap();
    for file in std::fs::read_dir(folder.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("private words"));
    }
}

#[tokio::test]
async fn work_queued_during_a_pause_is_done_after_it() {
    let (_folder, _, database) = notebook();
    pause_for_fork();
    let queued = add(&database, &["a"]);
    resume_after_fork();
    queued.await.unwrap();
    assert_eq!(notes(&database).await, ["a"]);
}

#[test]
fn a_database_s_address_is_refused_unquoted() {
    let refusal = Database::open("postgres://app:private@db/app".as_ref(), &FIRST).unwrap_err();
    assert!(!refusal.to_string().contains("private"), "{refusal}");
}
