//! Where in a request a value is found: `header:X-Id`, `data.id`, `form:id | query:id`.

use std::borrow::Cow;
use std::fmt;

use http::HeaderName;

use crate::headers::Headers;
use crate::json::{self, FieldPath, Picked};
use crate::payload::{form, gzip};

const SECONDS_PER_DAY: i64 = 86_400;

/// One place in a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Header(HeaderName),
    Query(String),
    Form(String),
    /// A field of the event's own JSON: the body, or its item in a batch.
    Field(FieldPath),
    /// A field of the body around a batch's items.
    Envelope(FieldPath),
    /// The UTC date of a field that holds Unix seconds.
    Day(FieldPath),
    /// The name of a field, if it has a value.
    Key(FieldPath),
    /// A claim of the token that signs the request.
    Claim(FieldPath),
    /// The whole body, where that is a token or an envelope.
    Body,
}

/// Places to try in turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lookup {
    /// Never empty.
    pub(crate) places: Vec<Place>,
    pub(crate) optional: bool,
}

/// The parts of a request that places refer to.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) headers: Headers<'a>,
    pub(crate) query: Option<&'a str>,
    pub(crate) body: &'a [u8],
    pub(crate) fields: Option<&'a Picked<'a, 'a>>,
    pub(crate) envelope: Option<&'a Picked<'a, 'a>>,
    pub(crate) claims: Option<&'a Picked<'a, 'a>>,
}

/// What a place holds.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Found<'a> {
    /// Nothing, `null` or an empty value.
    Absent,
    Text(Cow<'a, [u8]>),
    /// JSON with no text of its own, such as an object.
    Structure(&'a str),
    /// Several values that differ.
    Ambiguous,
}

impl<'a> View<'a> {
    pub(crate) fn new(
        headers: impl Into<Headers<'a>>,
        query: Option<&'a str>,
        body: &'a [u8],
    ) -> Self {
        Self {
            headers: headers.into(),
            query,
            body,
            fields: None,
            envelope: None,
            claims: None,
        }
    }
}

impl Place {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.trim() == "@body" {
            return Ok(Self::Body);
        }
        let (kind, name) = text.split_once(':').unwrap_or(("body", text));
        let name = name.trim();
        match kind.trim() {
            _ if name.is_empty() => Err(format!("{text:?} names no header or field")),
            "header" => HeaderName::try_from(name)
                .map(Self::Header)
                .map_err(|_| format!("{name:?} is not a valid header name")),
            "query" => Ok(Self::Query(name.to_owned())),
            "form" => Ok(Self::Form(name.to_owned())),
            "body" => FieldPath::single(name).map(Self::Field),
            "claim" => FieldPath::single(name).map(Self::Claim),
            "batch" => FieldPath::single(name).map(Self::Envelope),
            "day" => FieldPath::single(name).map(Self::Day),
            "key" => FieldPath::single(name).map(Self::Key),
            other => Err(format!(
                "{other:?} is not a kind of place; use `header:`, `body:`, `form:`, `query:`, `claim:`, `batch:`, `day:` or `key:`"
            )),
        }
    }

    /// Whether its value is worked out, and is not in the request as it stands.
    pub(crate) fn is_derived(&self) -> bool {
        matches!(
            self,
            Self::Envelope(_) | Self::Day(_) | Self::Key(_) | Self::Claim(_)
        )
    }

    #[inline]
    pub(crate) fn read<'a>(&self, view: &View<'a>) -> Found<'a> {
        match self {
            Self::Header(name) => sole(view.headers.all(name).map(Cow::from)),
            _ => self.read_parsed(view),
        }
    }

    fn read_parsed<'a>(&self, view: &View<'a>) -> Found<'a> {
        match self {
            Self::Query(name) => parameter(view.query.unwrap_or_default().as_bytes(), name),
            Self::Form(name) => form_field(view.body, name),
            Self::Header(_) => Found::Absent,
            Self::Field(path) => field(view.fields, path),
            Self::Envelope(path) => field(view.envelope, path),
            Self::Claim(path) => field(view.claims, path),
            Self::Body => sole([view.body.trim_ascii().into()].into_iter()),
            Self::Key(path) => match (field(view.fields, path), path.segments.last()) {
                (Found::Absent, _) | (_, None) => Found::Absent,
                (_, Some(key)) => Found::Text(key.clone().into_bytes().into()),
            },
            Self::Day(path) => match field(view.fields, path) {
                Found::Text(seconds) => {
                    day(&seconds).map_or(Found::Absent, |day| Found::Text(day.into()))
                }
                other => other,
            },
        }
    }
}

/// The one value that all of `values` share.
#[inline]
fn sole<'a>(mut values: impl Iterator<Item = Cow<'a, [u8]>>) -> Found<'a> {
    match values.next() {
        Some(first) if values.any(|other| other != first) => Found::Ambiguous,
        Some(first) if !first.is_empty() => Found::Text(first),
        _ => Found::Absent,
    }
}

/// A parameter of a query.
pub(crate) fn parameter<'a>(encoded: &'a [u8], name: &str) -> Found<'a> {
    named(form::encoded_fields(encoded), name)
}

/// A text field of a form, URL-encoded or multipart.
pub(crate) fn form_field<'a>(body: &'a [u8], name: &str) -> Found<'a> {
    // Text inside JSON must not pass for a form's field, nor text beside gzipped content, which
    // is what handlers would read.
    if json::is_container(body) || gzip::is_packed(body) {
        return Found::Absent;
    }
    named(form::fields(body), name)
}

fn named<'a>(fields: impl Iterator<Item = form::Field<'a>>, name: &str) -> Found<'a> {
    let fitting = fields.filter(|field| field.is(name));
    sole(fitting.map(|field| into_bytes(field.text())))
}

fn field<'a>(picked: Option<&Picked<'_, 'a>>, path: &FieldPath) -> Found<'a> {
    let Some(raw) = picked.and_then(|picked| picked.raw(path)) else {
        return Found::Absent;
    };
    json::text(raw).map_or(Found::Structure(raw), |text| {
        sole([into_bytes(text)].into_iter())
    })
}

fn day(seconds: &[u8]) -> Option<Vec<u8>> {
    let whole: i64 = str::from_utf8(seconds)
        .ok()?
        .split('.')
        .next()?
        .parse()
        .ok()?;
    let midnight = jiff::Timestamp::from_second(whole - whole % SECONDS_PER_DAY).ok()?;
    Some(midnight.strftime("%F").to_string().into_bytes())
}

pub(crate) fn into_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

impl Lookup {
    pub(crate) fn of(place: Place) -> Self {
        Self {
            places: vec![place],
            optional: false,
        }
    }

    /// Reads `a | b`, with a `?` at the end if the value may be absent.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let required = text.strip_suffix('?').unwrap_or(text);
        let places = required
            .split('|')
            .map(Place::parse)
            .collect::<Result<_, _>>()?;
        Ok(Self {
            places,
            optional: required.len() < text.len(),
        })
    }

    /// The first value found. A structure is reported only if no later place has text.
    #[inline]
    pub(crate) fn read<'a>(&self, view: &View<'a>) -> Found<'a> {
        let mut structure = None;
        for place in &self.places {
            match place.read(view) {
                Found::Absent => {}
                Found::Structure(raw) => structure = Some(raw),
                found => return found,
            }
        }
        structure.map_or(Found::Absent, Found::Structure)
    }

    /// A shortcut for [`read`](Self::read): the value, if the first place is a header that came once.
    #[inline]
    pub(crate) fn usual_header<'a>(&self, headers: Headers<'a>) -> Option<&'a [u8]> {
        match &self.places[0] {
            Place::Header(name) => headers.only(name).filter(|value| !value.is_empty()),
            _ => None,
        }
    }

    pub(crate) fn headers(&self) -> impl Iterator<Item = &HeaderName> {
        self.places.iter().filter_map(|place| match place {
            Place::Header(name) => Some(name),
            _ => None,
        })
    }

    pub(crate) fn claims(&self) -> impl Iterator<Item = &FieldPath> {
        self.places.iter().filter_map(|place| match place {
            Place::Claim(path) => Some(path),
            _ => None,
        })
    }

    /// The parameters that it reads in the query.
    pub(crate) fn parameters(&self) -> impl Iterator<Item = &String> {
        self.places.iter().filter_map(|place| match place {
            Place::Query(name) => Some(name),
            _ => None,
        })
    }

    /// The paths that it reads in the event's own JSON.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.places.iter().filter_map(|place| match place {
            Place::Field(path) | Place::Day(path) | Place::Key(path) => Some(path),
            _ => None,
        })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Header(name) => write!(f, "the header `{name}`"),
            Self::Query(name) => write!(f, "the query parameter `{name}`"),
            Self::Claim(path) => write!(f, "the claim `{path}`"),
            Self::Body => f.write_str("the body"),
            Self::Form(name) => write!(f, "the form field `{name}`"),
            Self::Field(path) | Self::Envelope(path) | Self::Day(path) | Self::Key(path) => {
                write!(f, "the field `{path}`")
            }
        }
    }
}

/// The usual place, for messages.
impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.places[0].fmt(f)
    }
}
