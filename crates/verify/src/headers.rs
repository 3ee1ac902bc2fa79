//! A request's headers: in a map, or as another language handed them over.

use std::sync::OnceLock;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::scan::find_byte;

/// Up to this many, comparing names is quicker than hashing one.
const FEW_IN_A_MAP: usize = 16;

/// Up to this many, searching them is quicker than making a map.
const FEW_RAW: usize = 64;

/// Headers in one buffer. A map of a dozen costs more to make than a signature does to check, and
/// most schemes read two or three.
///
/// One that HTTP could not have carried counts as absent.
#[derive(Clone)]
pub struct RawHeaders {
    bytes: Vec<u8>,
    /// Where each name starts, where its value starts, and where that ends.
    bounds: Vec<[usize; 3]>,
    map: OnceLock<Box<HeaderMap>>,
}

impl RawHeaders {
    /// With room for so many headers, of so many bytes in all.
    #[inline]
    pub fn with_capacity(headers: usize, bytes: usize) -> Self {
        Self {
            bytes: Vec::with_capacity(bytes),
            bounds: Vec::with_capacity(headers),
            map: OnceLock::new(),
        }
    }

    /// Adds a header, without the space around its value.
    #[inline]
    pub fn push(&mut self, name: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(value.trim_ascii());
        self.bounds
            .push([start, start + name.len(), self.bytes.len()]);
        self.map.take();
    }

    /// The same headers in a map.
    pub fn to_map(&self) -> HeaderMap {
        let mut map = HeaderMap::try_with_capacity(self.bounds.len()).unwrap_or_default();
        for (name, value) in self.bounds.iter().map(|bounds| self.at(bounds)) {
            if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), value.try_into()) {
                // The map is full only after many thousands.
                let _ = map.try_append(name, value);
            }
        }
        map
    }

    fn map(&self) -> &HeaderMap {
        self.map.get_or_init(|| self.to_map().into())
    }

    #[inline]
    fn at(&self, &[start, value, end]: &[usize; 3]) -> (&[u8], &[u8]) {
        (&self.bytes[start..value], &self.bytes[value..end])
    }

    /// What the map would hold under `name`.
    #[inline]
    fn all(&self, name: &HeaderName) -> impl Iterator<Item = &[u8]> {
        let name = name.as_str().as_bytes();
        (self.bounds.iter())
            .filter(move |[start, value, _]| value - start == name.len())
            .map(|bounds| self.at(bounds))
            .filter(move |(other, value)| is_spelling_of(name, other) && is_header_value(value))
            .map(|(_, value)| value)
    }
}

impl From<&HeaderMap> for RawHeaders {
    fn from(map: &HeaderMap) -> Self {
        let sizes = map.iter().map(|(name, it)| name.as_str().len() + it.len());
        let mut raw = Self::with_capacity(map.len(), sizes.sum());
        for (name, value) in map {
            raw.push(name.as_ref(), value.as_bytes());
        }
        raw
    }
}

#[inline]
fn is_spelling_of(lower_case: &[u8], name: &[u8]) -> bool {
    name == lower_case || name.eq_ignore_ascii_case(lower_case)
}

/// Whether [`HeaderValue`] would take it.
#[inline]
fn is_header_value(value: &[u8]) -> bool {
    let is_banned = |byte| ((byte < b' ') & (byte != b'\t')) | (byte == 0x7f);
    find_byte(value, is_banned).is_none()
}

/// Either kind. Every method gives the same answer for raw headers as for their map.
#[derive(Clone, Copy)]
pub(crate) enum Headers<'a> {
    Map(&'a HeaderMap),
    Raw(&'a RawHeaders),
}

impl<'a> From<&'a HeaderMap> for Headers<'a> {
    #[inline]
    fn from(map: &'a HeaderMap) -> Self {
        Self::Map(map)
    }
}

impl<'a> From<&'a RawHeaders> for Headers<'a> {
    #[inline]
    fn from(raw: &'a RawHeaders) -> Self {
        match raw.bounds.len() {
            ..=FEW_RAW => Self::Raw(raw),
            _ => Self::Map(raw.map()),
        }
    }
}

impl<'a> Headers<'a> {
    /// As a map, which is made on first use.
    pub(crate) fn map(self) -> &'a HeaderMap {
        match self {
            Self::Map(map) => map,
            Self::Raw(raw) => raw.map(),
        }
    }

    /// The values of a header, in the order in which they came.
    pub(crate) fn all(self, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> {
        let (mut mapped, mut raw) = match self {
            Self::Map(map) => (Some(map.get_all(name).iter()), None),
            Self::Raw(raw) => (None, Some(raw.all(name))),
        };
        std::iter::from_fn(move || match &mut mapped {
            Some(values) => values.next().map(HeaderValue::as_bytes),
            None => raw.as_mut()?.next(),
        })
    }

    /// The value of a header that came exactly once.
    #[inline]
    pub(crate) fn only(self, name: &HeaderName) -> Option<&'a [u8]> {
        match self {
            Self::Map(map) if map.len() == map.keys_len() && map.len() <= FEW_IN_A_MAP => {
                let (_, value) = map.iter().find(|(other, _)| *other == name)?;
                Some(value.as_bytes())
            }
            Self::Map(map) => only(map.get_all(name).iter()).map(HeaderValue::as_bytes),
            Self::Raw(raw) => only(raw.all(name)),
        }
    }
}

#[inline(never)]
fn only<T>(values: impl Iterator<Item = T>) -> Option<T> {
    let (count, last) = values.fold((0, None), |(count, _), value| (count + 1, Some(value)));
    last.filter(|_| count == 1)
}
