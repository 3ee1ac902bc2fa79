//! Hook0 signs the names and values of the headers that the `h=` entry of its signature lists.

use std::borrow::Cow;

use super::{OddPart, listed_header};
use crate::Rejection;
use crate::signature::message::{Inputs, ambiguous};

const SIGNATURE: &str = "x-hook0-signature";

/// What our own signer lists.
const USUAL_ENTRY: &str = "h=content-type";

const MAX_NAMES: usize = 64;

#[derive(Debug)]
pub(super) struct Headers;

impl OddPart for Headers {
    fn name(&self) -> &'static str {
        "hook0_headers"
    }

    fn covers_url(&self) -> bool {
        false
    }

    fn covers_body(&self) -> bool {
        false
    }

    fn bytes<'a>(&self, inputs: &Inputs<'a>) -> Result<Cow<'a, [u8]>, Rejection> {
        let view = &inputs.view;
        let signature = view
            .headers
            .map()
            .get(SIGNATURE)
            .and_then(|value| value.to_str().ok());
        let entries = signature.unwrap_or(USUAL_ENTRY).split(',');
        let names = entries
            .map(str::trim)
            .find_map(|entry| entry.strip_prefix("h="));
        let names =
            names.filter(|names| !names.contains('.') && names.split(' ').count() <= MAX_NAMES);
        let names = names.ok_or_else(|| {
            Rejection::malformed_signature(format!(
                "the header `{SIGNATURE}` has no `h=` entry with a list of headers"
            ))
        })?;
        let values = names
            .split_whitespace()
            .map(|name| listed_header(view, name));
        let values = values.collect::<Result<Vec<_>, _>>()?.join(&b'.');
        // A dot follows, and so the start of a body could be moved here.
        if values.iter().any(|byte| b"{[<".contains(byte)) {
            return Err(ambiguous(&"a listed header"));
        }
        Ok([names.as_bytes(), b".", &values].concat().into())
    }

    fn entry_to_add(&self) -> Option<&'static str> {
        Some(USUAL_ENTRY)
    }
}
