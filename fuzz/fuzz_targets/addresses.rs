//! PostgreSQL's addresses, its password file and its service file. An input is the text of each.
//!
//! The inbox reads an address only to connect to it, so its parsers are compiled in here, without the part that would.

#![no_main]

use std::fs;
use std::os::unix::fs::PermissionsExt;

use libfuzzer_sys::fuzz_target;
use oncehook_fuzz::files::as_file;
use oncehook_fuzz::seed;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

#[allow(dead_code)]
#[path = "../../crates/inbox/src/store/postgres/address/parameters.rs"]
mod parameters;
#[path = "../../crates/inbox/src/store/postgres/address/password_file.rs"]
mod password_file;
#[path = "../../crates/inbox/src/store/postgres/address/search_path.rs"]
mod search_path;
#[path = "../../crates/inbox/src/store/postgres/address/text.rs"]
mod text;

use parameters::Parameters;
use password_file::PasswordFile;

type Error = String;

fn unusable(cause: impl std::fmt::Display) -> Error {
    cause.to_string()
}

const SEEDS: [&str; 5] = [
    "postgres://ada:p%40ss@a.example:5433,[::1]/shop?sslmode=require&pgbouncer=true",
    "jdbc:postgresql:///shop?options=-c%20search_path%3D%22A%22%22b%22,c",
    r"host=a.example user = ada password='it\'s' dbname=shop options='--search-path=a,b'",
    "# comment\n*:5432:shop:ada:p\\:w\n",
    "[other]\nhost=a\n[shop]\nuser=ada\n",
];

fuzz_target!(init: seed("addresses", SEEDS.map(Vec::from)), |input: &[u8]| check(input));

fn read(address: &str) -> Result<Parameters, Error> {
    Parameters::gather(address, &|_| None)
}

fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Ok(parameters) = read(&text) {
        drop(search_path::application_schema(&parameters));
        compare_with_the_driver(&text, &parameters);
    }
    if !input.is_empty() {
        check_as_value(input, &text);
    }

    // Pasted unescaped, a password is still in no message. Only after a `?` can part of it pass for a parameter.
    let password = format!("hunter{}hunter", text.replace('?', ""));
    if let Err(message) = read(&format!("postgres://ada:{password}@a.example/shop")) {
        assert!(!message.contains("hunter"), "{message}");
    }

    let file = as_file(input);
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    PasswordFile::read(&file).find(["a.example", "5432", "shop", "ada"]);
    let environment = |name: &str| (name == "PGSERVICEFILE").then(|| file.clone().into());
    drop(Parameters::gather("service=shop", &environment));
}

/// Only for keywords: in a URL, the driver splits at the first `@` and libpq's clients at the last.
fn compare_with_the_driver(address: &str, ours: &Parameters) {
    // The driver stops without a word at an empty keyword, and takes more kinds of space than libpq.
    let is_plain = address.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if let Ok(theirs) = address.parse::<tokio_postgres::Config>()
        && is_plain
        && !address.contains("://")
    {
        let given = |value: &&[u8]| !value.is_empty();
        assert_eq!(ours.bytes("password"), theirs.get_password().filter(given));
        for (name, value) in [("user", theirs.get_user()), ("dbname", theirs.get_dbname())] {
            assert_eq!(ours.bytes(name), value.map(str::as_bytes).filter(given));
        }
    }
}

/// Any value that is escaped as the manual of each form says comes back as it was.
fn check_as_value(bytes: &[u8], text: &str) {
    let encoded = percent_encode(bytes, NON_ALPHANUMERIC);
    let url = read(&format!(
        "postgres://{encoded}:{encoded}@a/{encoded}?options={encoded}"
    ))
    .unwrap();
    for name in ["user", "password", "dbname", "options"] {
        assert_eq!(url.bytes(name), Some(bytes));
    }

    let escaped = |special: char| {
        let doubled = text.replace('\\', r"\\");
        doubled.replace(special, &format!("\\{special}"))
    };
    let keywords = read(&format!("password='{}' user=ada", escaped('\''))).unwrap();
    assert_eq!(keywords.text("password"), Ok(Some(text)));
    assert_eq!(keywords.text("user"), Ok(Some("ada")));

    if !text.contains(['\n', '\r']) {
        let file = as_file(format!("a:*:{0}:ada:{0}\r\n", escaped(':')).as_bytes());
        fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
        let found = PasswordFile::read(&file).find(["a", "5432", text, "ada"]);
        assert_eq!(found.as_deref(), Some(text));
    }
}
