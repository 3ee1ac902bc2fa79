//! Inputs as files, and as files of fixtures.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use oncehook_sender::fixture::{Fixture, FixtureError, Fixtures};
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// Writes the process's one file, which is named `input`.
pub fn as_file(bytes: &[u8]) -> PathBuf {
    let path = FOLDER.path().join("input");
    // Some file systems sync a file that is written over.
    drop(fs::remove_file(&path));
    fs::write(&path, bytes).unwrap();
    path
}

/// Whether `bytes` could spell `body_file`, and so have us open a path that the fuzzer made up.
pub fn may_name_a_file(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    ["file", "\\u004", "\\u006"]
        .iter()
        .any(|part| text.contains(part))
}

/// The fixtures in `bytes`. An error must name one of its lines, and be safe to print.
pub fn read(bytes: &[u8]) -> Result<Vec<Fixture>, FixtureError> {
    let fixtures: Result<Vec<_>, _> = Fixtures::open([as_file(bytes)]).unwrap().collect();
    fixtures.inspect_err(|error| {
        let lines = bytes.split(|&byte| byte == b'\n').count();
        let line = error.place().line().unwrap() as usize;
        assert!((1..=lines).contains(&line), "{error}");
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    })
}

pub fn assert_same_request(a: &Fixture, b: &Fixture) {
    assert_eq!(a.method(), b.method());
    assert_eq!(a.headers(), b.headers());
    assert_eq!(a.body(), b.body());
}
