//! Assembles the bytes that a signature covers, without copying the body.

use std::borrow::Cow;
use std::fmt::Display;

use sha2::{Digest, Sha256};

use super::Scheme;
use super::template::{MAX_PARTS, Part};
use crate::place::{Found, Lookup, Place, View};
use crate::scan::find_byte;
use crate::{Code, Rejection};

/// Everything that a template can refer to.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub(crate) view: View<'a>,
    pub(crate) method: &'a str,
    /// The whole URL as the provider has it; empty where it is not signed.
    pub(crate) url: &'a str,
    pub(crate) timestamp: &'a [u8],
    pub(crate) endpoint_id: &'a str,
    pub(crate) max_items: usize,
}

/// The signed bytes, in pieces.
pub(crate) struct Message<'a> {
    pieces: [&'a [u8]; MAX_PARTS],
    count: usize,
    /// Pieces that had to be computed, by position. Most schemes have none.
    computed: Vec<(usize, Vec<u8>)>,
}

impl<'a> Message<'a> {
    pub(crate) fn empty() -> Self {
        Self {
            pieces: [&[]; MAX_PARTS],
            count: 0,
            computed: Vec::new(),
        }
    }

    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        let mut message = Self::empty();
        message.push(bytes);
        message
    }

    pub(crate) fn assemble(scheme: &'a Scheme, inputs: &Inputs<'a>) -> Result<Self, Rejection> {
        let mut message = Self::empty();
        message.fill(scheme, inputs)?;
        Ok(message)
    }

    /// Assembles in place, which spares a hot caller the move.
    #[inline]
    pub(crate) fn fill(
        &mut self,
        scheme: &'a Scheme,
        inputs: &Inputs<'a>,
    ) -> Result<(), Rejection> {
        let (view, parts) = (&inputs.view, &scheme.signed.parts);
        for (index, part) in parts.iter().enumerate() {
            match part {
                Part::Literal(text) => self.push(text.as_bytes()),
                Part::Body => self.push(view.body),
                Part::Timestamp => self.push(inputs.timestamp),
                Part::Method => self.push(inputs.method.as_bytes()),
                Part::Url => self.push(inputs.url.as_bytes()),
                Part::EndpointId => self.push(inputs.endpoint_id.as_bytes()),
                Part::FreeText(lookup) => self.push(signed_value(lookup, view)?),
                Part::Value(lookup) => {
                    let value = signed_value(lookup, view)?;
                    if could_hold_an_end(&value, &parts[..index])
                        || could_swallow(&value, lookup, &parts[index + 1..], inputs.timestamp)
                    {
                        return Err(ambiguous(lookup));
                    }
                    self.push(value);
                }
                Part::Odd(part) => self.push(part.bytes(inputs)?),
            }
        }
        if scheme.prehash {
            let digest = self.sha256();
            *self = Self::empty();
            self.push(digest.to_vec());
        }
        Ok(())
    }

    #[inline(always)]
    fn push(&mut self, piece: impl Into<Cow<'a, [u8]>>) {
        match piece.into() {
            Cow::Borrowed(bytes) => self.pieces[self.count] = bytes,
            Cow::Owned(bytes) => self.computed.push((self.count, bytes)),
        }
        self.count += 1;
    }

    #[inline]
    pub(crate) fn feed(&self, mut sink: impl FnMut(&[u8])) {
        for (index, piece) in self.pieces[..self.count].iter().enumerate() {
            let computed = self
                .computed
                .iter()
                .find(|(position, _)| *position == index);
            sink(computed.map_or(piece, |(_, bytes)| bytes));
        }
    }

    pub(crate) fn sha256(&self) -> [u8; 32] {
        let mut digest = Sha256::new();
        self.feed(|piece| digest.update(piece));
        digest.finalize().into()
    }

    /// In one piece, which takes a copy only if there are several.
    pub(crate) fn joined(&self) -> Cow<'_, [u8]> {
        match (self.count, &self.computed[..]) {
            (1, []) => self.pieces[0].into(),
            (1, [(_, bytes)]) => bytes.into(),
            _ => {
                let mut bytes = Vec::new();
                self.feed(|piece| bytes.extend_from_slice(piece));
                bytes.into()
            }
        }
    }
}

#[inline(always)]
pub(crate) fn signed_value<'a>(
    lookup: &Lookup,
    view: &View<'a>,
) -> Result<Cow<'a, [u8]>, Rejection> {
    if let Some(value) = lookup.usual_header(view.headers) {
        return Ok(value.into());
    }
    match lookup.read(view) {
        Found::Text(value) => Ok(value),
        Found::Absent if lookup.optional => Ok(Cow::Borrowed(&[])),
        found => Err(unusable(lookup, &found)),
    }
}

#[cold]
pub(crate) fn unusable(lookup: &dyn Display, found: &Found<'_>) -> Rejection {
    match found {
        Found::Absent => Rejection::new(Code::MissingSignature, format!("{lookup} is missing")),
        Found::Ambiguous => {
            Rejection::malformed_signature(format!("{lookup} is repeated with different values"))
        }
        _ => Rejection::malformed_signature(format!("{lookup} is not text")),
    }
}

#[cold]
pub(crate) fn ambiguous(lookup: &dyn Display) -> Rejection {
    Rejection::malformed_signature(format!(
        "{lookup} could be read as running into another signed part"
    ))
}

/// Whether `value` may hold the end of a body or of free text. Either can be cut short, which
/// pushes its end into the values after it.
#[inline]
fn could_hold_an_end(value: &[u8], before: &[Part]) -> bool {
    let can_be_cut = |part: &Part| part.is_body() || matches!(part, Part::FreeText(_));
    before.iter().any(can_be_cut)
        && match before.last() {
            Some(Part::Literal(separator)) => value.contains(&separator.as_bytes()[0]),
            // What JSON and XML close with.
            _ => value.iter().any(|byte| b"}]>".contains(byte)),
        }
}

/// Whether `value` may be a true value with some of the parts after it moved into it.
///
/// Joined parts do not show where one ends, so `id.time.body` also verifies with a longer id and a
/// shorter body. A field may therefore not hold its separator. Some senders do put dots in their
/// ids, so a header may, as long as it has none of a body's punctuation and nothing like the time.
#[inline]
fn could_swallow(value: &[u8], lookup: &Lookup, following: &[Part], time: &[u8]) -> bool {
    let separator = match following.first() {
        Some(Part::Literal(text)) => text.as_bytes()[0],
        Some(_) => return has_body_punctuation(value),
        None => return false,
    };
    if find_byte(value, |byte| byte == separator).is_none() {
        return false;
    }
    let is_time = |piece: &[u8]| piece.len() == time.len() && piece.iter().all(u8::is_ascii_digit);
    let holds_time = following.get(1) == Some(&Part::Timestamp)
        && value.split(|byte| *byte == separator).skip(1).any(is_time);
    !matches!(lookup.places[0], Place::Header(_)) || has_body_punctuation(value) || holds_time
}

/// What JSON, XML and forms open with. An id in base64 may end in `=`.
fn has_body_punctuation(value: &[u8]) -> bool {
    let mut unpadded = value.iter().rev().skip_while(|byte| **byte == b'=');
    unpadded.any(|byte| b"{[\"<=&".contains(byte))
}
