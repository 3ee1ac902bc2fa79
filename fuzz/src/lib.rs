//! What the fuzz targets share.

pub mod ends;
pub mod files;
pub mod json;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// On the fuzzer's own thread.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());

/// Writes a target's first inputs where `cargo fuzz run` looks for its corpus.
pub fn seed(target: &str, inputs: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("corpus")
        .join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), input).unwrap();
    }
}

/// The bytes before the first `separator`, and those after it.
pub fn split_once(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut parts = bytes.splitn(2, |&byte| byte == separator);
    (parts.next().unwrap(), parts.next().unwrap_or_default())
}
