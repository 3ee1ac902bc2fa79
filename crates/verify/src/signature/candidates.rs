//! Finds the signatures that a request offers.

use sha2::{Digest, Sha256};

use super::key::Key;
use super::keyring::Keyring;
use super::message::{signed_value, unusable};
use super::{Algorithm, Format, Scheme, TimePlace};
use crate::Rejection;
use crate::kept::Seals;
use crate::oddities::{braintree, ebay};
use crate::place::{Found, Place, View};
use crate::scan::find_byte;

/// The longest signature but RSA's, which is ECDSA's in DER.
const MAX_BYTES: usize = 72;

/// One decoded signature, or the SHA-256 of a token.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    bytes: [u8; MAX_BYTES],
    length: usize,
}

impl Candidate {
    const EMPTY: Self = Self {
        bytes: [0; MAX_BYTES],
        length: 0,
    };

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// The well-formed signatures of a request, and the time that came in the same header.
pub(crate) struct Candidates<'a> {
    /// Room for an old and a new secret's signatures without an allocation.
    first: [Candidate; 2],
    more: Vec<Candidate>,
    kept: usize,
    offered: usize,
    rare: Option<Box<Rare>>,
    pub(crate) timestamp: Option<&'a [u8]>,
}

/// What only public keys need, kept apart so that the rest stays quick to set up.
#[derive(Default)]
struct Rare {
    rsa: Vec<Vec<u8>>,
    key_id: Option<String>,
}

impl<'a> Candidates<'a> {
    pub(crate) fn new() -> Self {
        Self {
            first: [Candidate::EMPTY; 2],
            more: Vec::new(),
            kept: 0,
            offered: 0,
            rare: None,
            timestamp: None,
        }
    }

    /// One signature, if `algorithm` could have made it.
    pub(crate) fn of(algorithm: Algorithm, signature: Vec<u8>) -> Option<Self> {
        let mut candidates = Self::new();
        candidates.keep(algorithm, signature).then_some(candidates)
    }

    /// Notes which key the request says signed it.
    pub(crate) fn name_key(&mut self, id: Option<String>) {
        if id.is_some() {
            self.rare.get_or_insert_default().key_id = id;
        }
    }

    pub(crate) fn key_id(&self) -> Option<&str> {
        self.rare.as_ref()?.key_id.as_deref()
    }

    pub(crate) fn rsa(&self) -> &[Vec<u8>] {
        self.rare.as_ref().map_or(&[], |rare| &rare.rsa)
    }

    #[inline(never)]
    fn keep(&mut self, algorithm: Algorithm, signature: Vec<u8>) -> bool {
        if !algorithm.allows_length(signature.len()) {
            return false;
        }
        if algorithm.is_rsa() {
            self.rare.get_or_insert_default().rsa.push(signature);
        } else {
            let candidate = self.next_slot();
            candidate.length = signature.len();
            candidate.bytes[..signature.len()].copy_from_slice(&signature);
            self.kept += 1;
        }
        true
    }

    #[inline(never)]
    fn keep_encoded(&mut self, scheme: &Scheme, text: &[u8]) -> bool {
        let bytes = scheme.encoding.decode(text);
        bytes.is_some_and(|mut bytes| self.keep(scheme.algorithm, std::mem::take(&mut *bytes)))
    }

    /// For the formats that single providers have made up.
    #[inline(never)]
    fn collect_odd(
        &mut self,
        scheme: &Scheme,
        view: &View<'a>,
        limit: usize,
    ) -> Result<(), Rejection> {
        let (text, mut any) = (signed_value(&scheme.from, view)?, false);
        if matches!(scheme.format, Format::Braintree) {
            for signature in braintree::signatures(&text) {
                self.count(limit)?;
                any |= self.keep_encoded(scheme, signature);
            }
        } else if let Some((key_id, signature)) = ebay::read(&text) {
            self.name_key(Some(key_id));
            any = self.keep(scheme.algorithm, signature);
        }
        any.then_some(()).ok_or_else(|| {
            Rejection::malformed_signature(format!(
                "{} has no signature in the provider's form",
                scheme.from
            ))
        })
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Candidate> {
        self.first.iter().chain(&self.more).take(self.kept)
    }

    /// Collects from every place and every repeat of a header. Succeeds only with at least one.
    #[inline]
    pub(crate) fn collect(
        &mut self,
        scheme: &Scheme,
        view: &View<'a>,
        limit: usize,
    ) -> Result<(), Rejection> {
        if !matches!(scheme.format, Format::List) {
            return self.collect_odd(scheme, view, limit);
        }
        let usual = scheme.from.usual_header(view.headers);
        if let Some(value) = usual {
            self.add_header(scheme, value, limit)?;
        }
        let mut is_present = usual.is_some();
        for place in &scheme.from.places[usize::from(is_present)..] {
            if let Place::Header(name) = place {
                for value in view.headers.all(name) {
                    is_present |= !value.is_empty();
                    self.add_header(scheme, value, limit)?;
                }
                continue;
            }
            match place.read(view) {
                Found::Absent => continue,
                Found::Text(value) => drop(self.add_entry(scheme, &value, limit)?),
                found => return Err(unusable(&scheme.from, &found)),
            }
            is_present = true;
        }
        match (self.kept, is_present) {
            (0, _) if !self.rsa().is_empty() => Ok(()),
            (0, false) => Err(unusable(&scheme.from, &Found::Absent)),
            (0, true) => Err(none_well_formed(scheme)),
            _ => Ok(()),
        }
    }

    /// Takes those of our own tokens that a kept request once carried.
    #[cold]
    pub(crate) fn unseal(&mut self, seals: &Seals, keyring: &Keyring) {
        for entry in &keyring.entries {
            if let Key::Token(token) = &entry.key
                && seals.has(&Sha256::digest(&**token))
            {
                self.keep_token(token);
            }
        }
    }

    /// Reads a list. Any of space, comma and semicolon ends an entry, which also takes care of
    /// repeated headers that a proxy has joined. Entries of other kinds are passed over.
    #[inline]
    fn add_header(
        &mut self,
        scheme: &Scheme,
        value: &'a [u8],
        limit: usize,
    ) -> Result<(), Rejection> {
        if scheme.algorithm == Algorithm::Token {
            return self.add_token(scheme, value, limit);
        }
        if find_byte(value, |byte| !byte.is_ascii()).is_some() {
            return Err(Rejection::malformed_signature(format!(
                "{} is not ASCII",
                scheme.from
            )));
        }
        let mut rest = value;
        while !rest.is_empty() {
            let length = if let Some(time) = time_entry(scheme, rest, rest.len() == value.len()) {
                if self
                    .timestamp
                    .replace(time.1)
                    .is_some_and(|earlier| earlier != time.1)
                {
                    return Err(Rejection::malformed_signature(format!(
                        "{} has two different times",
                        scheme.from
                    )));
                }
                time.0
            } else {
                self.add_entry(scheme, rest, limit)?
                    .unwrap_or_else(|| word(rest).len())
            };
            rest = rest.get(length + 1..).unwrap_or_default();
        }
        Ok(())
    }

    /// Keeps the signature that `text` starts with, if it does, and says how long its entry is.
    #[inline]
    fn add_entry(
        &mut self,
        scheme: &Scheme,
        text: &[u8],
        limit: usize,
    ) -> Result<Option<usize>, Rejection> {
        if scheme.algorithm == Algorithm::Token {
            return self.add_token(scheme, text, limit).map(|()| None);
        }
        let encoded = text
            .strip_prefix(scheme.prefix.as_bytes())
            .map(word)
            .unwrap_or_default();
        if encoded.is_empty() {
            return Ok(None);
        }
        self.count(limit)?;
        let colon = scheme
            .key_id
            .then(|| encoded.iter().position(|byte| *byte == b':'))
            .flatten();
        let signature = colon.map_or(encoded, |colon| &encoded[colon + 1..]);
        if scheme.algorithm.is_rsa() {
            let is_kept = self.keep_encoded(scheme, signature);
            return Ok(is_kept.then_some(scheme.prefix.len() + encoded.len()));
        }
        let candidate = self.next_slot();
        candidate.length = scheme
            .encoding
            .decode_into(signature, &mut candidate.bytes)
            .unwrap_or(0);
        if !scheme.algorithm.allows_length(candidate.length) {
            return Ok(None);
        }
        self.kept += 1;
        Ok(Some(scheme.prefix.len() + encoded.len()))
    }

    /// Tokens are compared by digest, so that not even their length shows in the time taken.
    fn add_token(&mut self, scheme: &Scheme, value: &[u8], limit: usize) -> Result<(), Rejection> {
        self.count(limit)?;
        let token = scheme
            .after_prefix(value)
            .and_then(|token| scheme.encoding.decode(token));
        if let Some(token) = token.filter(|token| !token.is_empty()) {
            self.keep_token(&token);
        }
        Ok(())
    }

    fn keep_token(&mut self, token: &[u8]) {
        let candidate = self.next_slot();
        candidate.length = 32;
        candidate.bytes[..32].copy_from_slice(&Sha256::digest(token));
        self.kept += 1;
    }

    #[inline]
    fn count(&mut self, limit: usize) -> Result<(), Rejection> {
        self.offered += 1;
        if self.offered > limit {
            return Err(Rejection::malformed_signature(format!(
                "the request has more than {limit} signatures"
            )));
        }
        Ok(())
    }

    /// Where the next signature is decoded. It counts only once `kept` has been raised.
    #[inline]
    fn next_slot(&mut self) -> &mut Candidate {
        let Some(index) = self.kept.checked_sub(self.first.len()) else {
            return &mut self.first[self.kept];
        };
        self.more.resize(index + 1, Candidate::EMPTY);
        &mut self.more[index]
    }
}

/// The length and value of the time entry that `text` starts with.
#[inline]
fn time_entry<'a>(scheme: &Scheme, text: &'a [u8], is_first: bool) -> Option<(usize, &'a [u8])> {
    let Some(TimePlace::Entry(prefix)) = &scheme.timestamp else {
        return None;
    };
    if prefix.is_empty() && !is_first {
        return None;
    }
    let time = word(text.strip_prefix(prefix.as_bytes())?);
    Some((prefix.len() + time.len(), time))
}

/// `text` up to the end of its first entry.
#[inline]
fn word(text: &[u8]) -> &[u8] {
    let is_end = |byte| (byte == b' ') | (byte == b',') | (byte == b';') | (byte == b'\t');
    &text[..find_byte(text, is_end).unwrap_or(text.len())]
}

#[cold]
fn none_well_formed(scheme: &Scheme) -> Rejection {
    let value = match scheme.algorithm {
        Algorithm::Token => "token".to_owned(),
        algorithm => format!("{} in {}", algorithm.name(), scheme.encoding.name()),
    };
    Rejection::malformed_signature(format!(
        "{} has no entry of the form `{}<{value}>`",
        scheme.from, scheme.prefix
    ))
}
