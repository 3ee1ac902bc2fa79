//! Makes a stored event fit to leave the inbox: whole again, and with chosen values hidden.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use super::edit::{form, rewrite_pairs, steps, with_document};
use super::{Wire, json};
use crate::identity::EventRule;
use crate::json::{FieldPath, document, edit, is_container};
use crate::place::{Lookup, Place};
use crate::{ConfigError, Profile};

const MASK: &str = "masked";

/// What to hide.
pub enum Mask {
    /// Every value of a header.
    Header(HeaderName),
    /// A field of JSON, or of a form or a query, by its path and as it was written.
    Field(FieldPath, String),
}

impl Mask {
    /// Reads `header:NAME`, or a path in which `*` is any key.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        match Place::parse(text) {
            Ok(Place::Header(name)) => Ok(Self::Header(name)),
            _ => FieldPath::pattern(text)
                .map(|path| Self::Field(path, text.to_owned()))
                .map_err(|cause| ConfigError::new("", cause)),
        }
    }
}

/// What an inbox knows of an event that may have stood outside its own bytes.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Around<'a> {
    pub event_type: Option<&'a str>,
    pub delivery_id: Option<&'a str>,
    pub scope: Option<&'a str>,
    pub version: Option<&'a str>,
}

impl<'a> Around<'a> {
    /// Each value, with where `rule` reads it.
    pub(crate) fn places(self, rule: &EventRule) -> Vec<(&Lookup, &'a str)> {
        let is_of_a_kind =
            |name: &&str| (rule.kinds.iter()).any(|kind| kind.event_type.as_deref() == Some(*name));
        let name = self.event_type.filter(|name| !is_of_a_kind(name));
        let parts = name
            .into_iter()
            .flat_map(|name| name.splitn(rule.event_type.len(), '.'));
        let others = [
            rule.delivery_id.as_ref().zip(self.delivery_id),
            rule.scope.as_ref().zip(self.scope),
            rule.version.as_ref().zip(self.version),
        ];
        let parts = rule.event_type.iter().zip(parts);
        parts.chain(others.into_iter().flatten()).collect()
    }
}

impl Wire {
    /// Puts an item that was stored alone back into a batch, beside whatever belongs around the items.
    pub fn wrap_in_batch(&mut self, profile: &Profile, mut around: Around<'_>) {
        let (spec, rule) = (profile.spec(), &profile.spec().event);
        let is_item = json::text(&self.body).and_then(json::members).is_some();
        let Some(batch) = spec.batch.as_ref().filter(|_| is_item) else {
            return;
        };
        // Each item now has a request of its own, and an id that names one request would make all but the first conflict.
        if rule.delivery_id_is_key {
            around.delivery_id = None;
        }
        let mut body = batch.of_one(&self.body);
        for (lookup, value) in around.places(rule) {
            if let Place::Envelope(path) = &lookup.places[0] {
                body = edit::set(&body, path, value).unwrap_or(body);
            }
        }
        self.body = body.into();
    }

    /// Hides the values that `mask` names, and tells whether there were any. JSON keeps its shape and its types.
    /// In a batch, a path may start at the body or at the event.
    ///
    /// # Errors
    /// If the body cannot be read, and so may hold the field unseen.
    pub fn mask(&mut self, mask: &Mask, profile: Option<&Profile>) -> Result<bool, ConfigError> {
        let (path, name) = match mask {
            Mask::Field(path, name) => (steps(path), name),
            Mask::Header(name) => {
                let is_there = self.headers.contains_key(name);
                return Ok(is_there
                    && self
                        .headers
                        .insert(name, HeaderValue::from_static(MASK))
                        .is_some());
            }
        };
        if let Some(profile) = profile {
            self.open(profile);
        }
        let in_json = |text: &str| edit::rewrite(text, &path, blank);
        // Some providers put the event's JSON in a field.
        let in_form = |form: &str| {
            rewrite_pairs(form, |key, value| {
                if key == name {
                    Some(MASK.to_owned())
                } else {
                    in_json(value)
                }
            })
        };

        let url = self
            .url
            .split_once('?')
            .and_then(|(base, query)| Some(format!("{base}?{}", in_form(query)?)));
        let mut any = url.map(|url| self.url = url).is_some();
        let body = if is_container(&self.body) && json::text(document(&self.body)).is_some() {
            let in_events = profile.and_then(|profile| self.with_each_event(profile, in_json));
            any |= in_events.map(|body| self.body = body).is_some();
            with_document(&self.body, in_json)
        } else if let Some(form) = form(&self.body) {
            in_form(form).map(Bytes::from)
        } else if self.body.is_empty() {
            None
        } else {
            return Err(ConfigError::new(
                "",
                "its body is neither JSON nor a form, so nothing in it can be masked",
            ));
        };
        Ok(body.map(|body| self.body = body).is_some() || any)
    }
}

fn blank(value: &str) -> String {
    let (mut tokens, mut blanked) = (json::tokens(value).peekable(), String::new());
    while let Some(token) = tokens.next() {
        match token.as_bytes()[0] {
            b'"' if tokens.peek() != Some(&":") => blanked.push_str(&edit::quoted(MASK)),
            b'-' | b'0'..=b'9' => blanked.push('0'),
            b't' => blanked.push_str("false"),
            _ => blanked.push_str(token),
        }
    }
    blanked
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Draft;

    fn masked(body: &'static str, path: &str) -> Result<Option<Bytes>, ConfigError> {
        let mut wire = Wire::from_draft(&Draft::new(body));
        Ok(wire.mask(&Mask::parse(path)?, None)?.then_some(wire.body))
    }

    #[test]
    fn masking_hides_values_and_keeps_everything_else() {
        for (body, path, expected) in [
            (
                r#"{"a": {"b": "x"}, "c": 1.0}"#,
                "a.b",
                Some(r#"{"a": {"b": "masked"}, "c": 1.0}"#),
            ),
            (
                r#"{"a":{"n":-1.5,"t":true,"s":["x"]}}"#,
                "a",
                Some(r#"{"a":{"n":0,"t":false,"s":["masked"]}}"#),
            ),
            (
                r#"{"l":[{"e":"x"},{"e":"y","e":"z"}]}"#,
                "l.e",
                Some(r#"{"l":[{"e":"masked"},{"e":"masked","e":"masked"}]}"#),
            ),
            (
                r#"{"a":{"e":1},"b":{"e":2}}"#,
                "*.e",
                Some(r#"{"a":{"e":0},"b":{"e":0}}"#),
            ),
            (r#"{"\u0061":"x"}"#, "a", Some(r#"{"\u0061":"masked"}"#)),
            ("From=%2B1555&To=2", "From", Some("From=masked&To=2")),
            (
                "payload=%7B%22a%22%3A7%7D",
                "a",
                Some("payload=%7B%22a%22%3A0%7D"),
            ),
            (r#"{"a":1}"#, "b", None),
        ] {
            assert_eq!(
                masked(body, path).unwrap().as_deref(),
                expected.map(str::as_bytes),
                "{body}"
            );
        }
        assert!(masked(r#"{"a":"cut off"#, "a").is_err());
    }
}
