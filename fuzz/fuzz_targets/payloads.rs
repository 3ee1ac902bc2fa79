//! Forms, multipart forms and gzip. An input is a body.

#![no_main]

use std::collections::BTreeMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use libfuzzer_sys::fuzz_target;
use oncehook_fuzz::json::parse;
use oncehook_fuzz::seed;
use oncehook_verify::ContentRule;
use serde_json::{Value, json};

const FORM: &[u8] = b"application/x-www-form-urlencoded; charset=utf-8";
const BOUNDARY: &str = "--the-boundary";

fuzz_target!(init: seed("payloads", seeds()), |input: &[u8]| check(input));

fn seeds() -> [Vec<u8>; 5] {
    [
        b"a=1&b=x+y&a=%E2%82%AC&c".into(),
        b"payload=%7B%22a%22%3A1%7D".into(),
        "\u{feff}{\"a\":1}".into(),
        multipart(b"text"),
        packed(b"a=1"),
    ]
}

fn document(body: &[u8]) -> Option<Vec<u8>> {
    let document = ContentRule::default().document(body, None, Some(FORM));
    document.ok().map(Vec::from)
}

fn packed(body: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::none());
    packer.write_all(body).unwrap();
    packer.finish().unwrap()
}

/// `content` as a field, and as a file.
fn multipart(content: &[u8]) -> Vec<u8> {
    let part = |parameters| {
        let head = format!("{BOUNDARY}\r\nContent-Disposition: form-data; {parameters}\r\n\r\n");
        [head.as_bytes(), content, b"\r\n"].concat()
    };
    let end = format!("{BOUNDARY}--\r\n").into();
    [part(r#"name="a;b""#), part("name=c; filename=d"), end].concat()
}

fn check(body: &[u8]) {
    let rule = ContentRule::default();
    if ContentRule::is_packed(body) {
        if let Ok(ours) = rule.unpacked(body) {
            let mut theirs = Vec::new();
            MultiGzDecoder::new(body).read_to_end(&mut theirs).unwrap();
            assert_eq!(ours, theirs);
        }
        return;
    }
    let ours = document(body).unwrap();
    assert_eq!(document(&packed(body)).unwrap(), ours);
    assert_eq!(rule.digest(&packed(body), None), rule.digest(body, None));

    // What does not come back as it is was a form.
    let is_multipart = body.trim_ascii_start().starts_with(b"--");
    let pairs = Vec::from_iter(form_urlencoded::parse(body));
    let wraps_json = matches!(&pairs[..], [(name, _)] if name == "payload");
    if !body.ends_with(&ours) && !wraps_json {
        let (_, object) = parse(&ours).unwrap();
        assert!(is_multipart || object == as_object(&pairs), "{object}");
    }

    let text = String::from_utf8_lossy(body);
    if !text.contains(BOUNDARY) {
        let fields = document(&multipart(body)).unwrap();
        assert_eq!(parse(&fields).unwrap().1, json!({ "a;b": text }));
    }
}

fn as_object(pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> Value {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in pairs {
        let values = by_name.entry(name.as_ref()).or_default();
        values.push(value.as_ref());
    }
    let member = |(name, values): (&str, Vec<&str>)| match values[..] {
        [only] => (name.to_owned(), json!(only)),
        _ => (name.to_owned(), json!(values)),
    };
    by_name.into_iter().map(member).collect()
}
