//! Shows that another process writes nothing to its SQLite store but the charts' counts, which go on a timer.

use std::path::{Path, PathBuf};
use std::time::Instant;

use rusqlite::Connection;
use rusqlite::types::Value;

const SECONDS_BETWEEN_FLUSHES: u64 = 5;

pub struct StoreWatch {
    file: PathBuf,
    since: Instant,
    commits: u32,
    rows: Vec<Vec<Value>>,
}

impl StoreWatch {
    pub(crate) fn new(file: PathBuf) -> Self {
        Self {
            since: Instant::now(),
            commits: commits(&file),
            rows: rows(&file),
            file,
        }
    }

    #[track_caller]
    pub fn saw_no_write(self) {
        let commits = u64::from(commits(&self.file) - self.commits);
        let flushes = 1 + self.since.elapsed().as_secs() / SECONDS_BETWEEN_FLUSHES;
        assert!(commits <= flushes, "the store had {commits} commits");
        assert!(
            rows(&self.file) == self.rows,
            "the store's rows have changed"
        );
    }
}

/// The header of the log's index counts them, in its third word.
fn commits(file: &Path) -> u32 {
    let index = std::fs::read(format!("{}-shm", file.display())).unwrap();
    u32::from_ne_bytes(index[8..12].try_into().unwrap())
}

fn rows(file: &Path) -> Vec<Vec<Value>> {
    let store = Connection::open(file).unwrap();
    let rows = |sql: &str| {
        let mut statement = store.prepare(sql).unwrap();
        let columns = statement.column_count();
        let rows = statement.query_map([], |row| (0..columns).map(|it| row.get(it)).collect());
        rows.unwrap().map(Result::unwrap).collect::<Vec<Vec<_>>>()
    };
    let tables = "SELECT 'SELECT * FROM ' || name FROM sqlite_schema WHERE type = 'table' AND name <> 'activity'";
    let of_table = |query: Vec<_>| match &query[..] {
        [Value::Text(query)] => rows(query),
        other => panic!("{other:?}"),
    };
    rows(tables).into_iter().flat_map(of_table).collect()
}
