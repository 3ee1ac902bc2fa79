//! Type patterns, paths into JSON, `Retry-After` and the times of filters. An input is one of them, a line break and a name.

#![no_main]

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use libfuzzer_sys::fuzz_target;
use oncehook_fuzz::ends::now;
use oncehook_fuzz::seed;
use oncehook_support::http::retry_after;
use oncehook_support::moment::parse_time;
use oncehook_verify::{FieldPath, Pattern};

const SEEDS: [&str; 6] = [
    "invoice.*.p*d\ninvoice.item.paid",
    "data.items.0.a\\.b\n",
    "120\n",
    "Thu, 15 Jan 2026 09:31:00 GMT\n",
    "2026-01-15T09:30:00+01:00\n",
    "2h 30m\n",
];

fuzz_target!(init: seed("values", SEEDS.map(Vec::from)), |input: &[u8]| check(input));

fn check(input: &[u8]) {
    let input = String::from_utf8_lossy(&input[..input.len().min(256)]);
    let (text, name) = input.split_once('\n').unwrap_or((&input, ""));

    let pattern = Pattern::new(text);
    assert_eq!(pattern.matches(name), fits(text, name));
    assert!(pattern.matches(&text.replace('*', name)));

    if let Ok(path) = FieldPath::parse(text) {
        assert_eq!(FieldPath::parse(&path.to_string()).unwrap(), path);
    }

    if let Ok(value) = HeaderValue::from_str(text) {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, value)]);
        let longest = Duration::from_secs(3600);
        let wait = retry_after(&headers, now(), longest);
        assert!(wait <= Some(longest));
        if let Ok(seconds) = text.parse::<u64>()
            && !text.starts_with('+')
        {
            assert_eq!(wait, Some(longest.min(Duration::from_secs(seconds))));
        }
    }

    // Whatever time a filter takes, a store can be asked for.
    if let Ok(time) = parse_time(text) {
        oncehook_support::time::to_millis(time);
    }
}

/// The plain way: for each start of the name, whether the pattern so far fits it.
fn fits(pattern: &str, name: &str) -> bool {
    let mut fits = Vec::from_iter((0..=name.len()).map(|length| length == 0));
    for symbol in pattern.bytes() {
        if symbol == b'*' {
            let shortest = fits.iter().position(|it| *it).unwrap_or(fits.len());
            fits[shortest..].fill(true);
        } else {
            let longer = (name.bytes().zip(&fits)).map(|(byte, fits)| *fits && byte == symbol);
            fits = [false].into_iter().chain(longer).collect();
        }
    }
    fits[name.len()]
}
