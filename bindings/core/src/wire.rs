//! Headers between HTTP's bytes and a host's text.

use std::borrow::Cow;

use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode};

/// Servers decode headers as Latin-1, so that undoes it. Other text is taken as UTF-8.
#[inline]
pub fn bytes_of(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(ascii) if ascii.is_ascii() => ascii.as_bytes().into(),
        other => {
            let latin1: Result<Vec<u8>, _> = other.chars().map(u8::try_from).collect();
            latin1
                .unwrap_or_else(|_| other.into_owned().into_bytes())
                .into()
        }
    }
}

/// A header's value as a host's server would have decoded it.
pub fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// Each name once, with its values joined by commas.
pub fn joined(headers: &HeaderMap) -> Vec<(&str, String)> {
    let joined = headers.keys().map(|name| {
        let values = Vec::from_iter(headers.get_all(name).iter().map(HeaderValue::as_bytes));
        (name.as_str(), latin1(&values.join(&b", "[..])))
    });
    joined.collect()
}

/// Every header of an answer, repeated ones apart, with the length of the body as it is now.
pub fn to_send<T>(
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
    pair: impl Fn(&str, &[u8]) -> T,
) -> Vec<T> {
    let all = headers.iter();
    let kept = all.filter(|(name, _)| *name != CONTENT_LENGTH && *name != TRANSFER_ENCODING);
    let mut pairs = Vec::from_iter(kept.map(|(name, value)| pair(name.as_str(), value.as_bytes())));
    if !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        pairs.push(pair("content-length", body.len().to_string().as_bytes()));
    }
    pairs
}
