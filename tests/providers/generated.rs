//! Writes the files that come from the profiles and fixtures, and checks that they are current.

use std::fmt::Write;
use std::{env, fs};

use serde_json::Value;

use crate::command::providers;
use crate::receiver::{in_project, sources, text};

const MARK: &str =
    "<!-- The rest comes from the profiles: UPDATE_DOCS=1 cargo test --test providers -->\n";

fn span(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        _ if seconds < 7200 || !seconds.is_multiple_of(3600) => format!("{} min", seconds / 60),
        _ if seconds == 86_400 || !seconds.is_multiple_of(86_400) => {
            format!("{} h", seconds / 3600)
        }
        _ => format!("{} days", seconds / 86_400),
    }
}

/// Signed bytes that would stretch the table are spelt out in the profile's section.
fn is_long(signed: &str) -> bool {
    signed.len() > 45
}

fn signature(profile: &Value) -> String {
    match (text(profile, "algorithm"), text(profile, "signed")) {
        ("token", _) => "The secret itself".to_owned(),
        (algorithm, "") => algorithm.to_owned(),
        (algorithm, signed) if is_long(signed) => format!("{algorithm} of several parts"),
        (algorithm, signed) => format!("{algorithm} of `{}`", signed.replace('\n', "\\n")),
    }
}

fn checked(profile: &Value) -> String {
    match text(profile, "sdk").split_once(' ') {
        Some((registry, package)) => format!("SDK: {registry} `{package}`"),
        None => profile["checked"].as_str().unwrap_or("-").to_owned(),
    }
}

fn counts(profiles: &[Value]) -> String {
    let by = |how: &str| profiles.iter().filter(|it| it["checked"] == how).count();
    let [live, sdk, vector, docs] = ["live", "sdk", "vector", "docs"].map(by);
    let providers = live + sdk + vector + docs;
    format!(
        "There are {providers} providers' profiles and {} generic ones. Of the former, {sdk} are checked against an SDK, {vector} against \
         a vector,\n{live} against a live server and {docs} against docs.\n",
        profiles.len() - providers
    )
}

fn summary(profiles: &[Value]) -> String {
    let mut table =
        "| Profile | Signs with | Covers | Equal bytes | Checked |\n|---|---|---|---|---|\n"
            .to_owned();
    for profile in profiles {
        let mut covers = vec!["body", "time", "id", "type", "scope"];
        covers.retain(|part| profile["covers"][part] == true);
        if covers.is_empty() {
            covers.push("nothing");
        }
        let name = text(profile, "name");
        writeln!(
            table,
            "| [`{name}`](#{name}) | {} | {} | {} | {} |",
            signature(profile).replace('|', "\\|"),
            covers.join(", "),
            text(profile, "equal_bytes"),
            checked(profile),
        )
        .unwrap();
    }
    table
}

/// The answer, and those of the three spans that the profile has.
fn timing(profile: &Value) -> String {
    let mut line = profile["accept_status"].to_string();
    for (label, key) in [
        (" within", "deadline_seconds"),
        (". **Window:**", "window_seconds"),
        (". **Retry span:**", "retry_span_seconds"),
    ] {
        if let Some(seconds) = profile[key].as_u64() {
            write!(line, "{label} {}", span(seconds)).unwrap();
        }
    }
    line + "."
}

fn list<'a>(profile: &'a Value, key: &str) -> Vec<&'a str> {
    let items = profile[key].as_array().unwrap();
    items.iter().flat_map(Value::as_str).collect()
}

/// The lines on one-off and dated types, and on other names.
fn types(profile: &Value) -> String {
    let holding = |key: &str| {
        let mark = profile[key].as_str();
        mark.map_or(String::new(), |mark| format!(", if it has `{mark}`"))
    };
    let twin_span = span(profile["twin_span_seconds"].as_u64().unwrap());
    let mut lines = String::new();
    for (label, key) in [
        (format!("One-off{}", holding("one_off_by")), "one_off"),
        (
            format!("Dated, for {twin_span}{}", holding("dated_by")),
            "dated",
        ),
        ("Can recur".to_owned(), "recurring"),
        ("Names".to_owned(), "names"),
    ] {
        let items = list(profile, key).join("`, `");
        if !items.is_empty() {
            writeln!(lines, "- **{label}:** `{items}`").unwrap();
        }
    }
    lines
}

fn section(profile: &Value) -> String {
    let [name, title] = ["name", "title"].map(|key| text(profile, key));
    let batched = if profile["batched"] == true {
        " Each item of a batch is one event."
    } else {
        ""
    };
    let mut section = format!("\n### {name}\n\n{title}.{batched}\n\n");
    for (label, value) in [
        ("Secret", text(profile, "secret")),
        ("Key", text(profile, "key")),
        ("Retries", text(profile, "retries")),
        ("Answer", &timing(profile)),
    ] {
        assert!(!value.is_empty(), "{name} says nothing under {label}");
        writeln!(section, "- **{label}:** {value}").unwrap();
    }
    let signed = text(profile, "signed");
    if is_long(signed) {
        writeln!(section, "- **Signed:** `{}`", signed.replace('\n', "\\n")).unwrap();
    }
    section += &types(profile);
    for (label, key, separator) in [
        ("Notes", "notes", " "),
        ("Assumed", "assumed", " "),
        ("Unconfirmed", "unconfirmed", " "),
        ("Sources", "sources", "; "),
    ] {
        let items = list(profile, key);
        if !items.is_empty() {
            writeln!(section, "- **{label}:** {}", items.join(separator)).unwrap();
        }
    }
    section
}

fn read(path: &str) -> String {
    let text = fs::read_to_string(in_project(path)).unwrap();
    text.replace("\r\n", "\n")
}

fn keep_current(path: &str, current: &str) {
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(in_project(path), current).unwrap();
    }
    assert!(
        read(path) == current,
        "{path} is out of date; run UPDATE_DOCS=1 cargo test --test providers"
    );
}

#[test]
fn the_reference_page_is_current() {
    let page = read("docs/reference/providers.md");
    let (by_hand, _) = page.split_once(MARK).expect("the page has lost its mark");
    let profiles = providers(&["--json"]).exits(0).json_lines();
    let sections: String = profiles.iter().map(section).collect();
    let current = format!(
        "{by_hand}{MARK}\n## At a glance\n\n{}\n{}\n## Each profile\n{sections}",
        counts(&profiles),
        summary(&profiles)
    );
    keep_current("docs/reference/providers.md", &current);
}

#[test]
fn the_config_for_the_fixtures_is_current() {
    let head = "# A receiver for every fixture in this folder. Its secrets are public, so use it for nothing else.\n\
        # It comes from the fixtures: UPDATE_DOCS=1 cargo test --test providers\n";
    keep_current("fixtures/oncehook.toml", &format!("{head}{}", sources()));
}
