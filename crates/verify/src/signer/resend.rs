//! Sends a stored event again, as its provider would have sent it alone.

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::Signer;
use crate::json::edit;
use crate::place::{Lookup, Place};
use crate::profile::Spec;
use crate::rehearse::{Around, Wire};
use crate::signature::TimePlace;
use crate::{ConfigError, Draft, Profile, Verifier};

/// An event as an inbox holds it.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Stored<'a> {
    /// `None` where it was made from the content.
    pub id: Option<&'a str>,
    pub delivery_id: Option<&'a str>,
    pub event_type: Option<&'a str>,
    pub scope: Option<&'a str>,
    pub version: Option<&'a str>,
    /// The same on every attempt. It stands in for an id that a header needs and the event lacks.
    pub key: &'a str,
    /// All that were stored. Only those in `passed_on`, and those that are signed, leave.
    pub headers: &'a HeaderMap,
    pub passed_on: &'a [HeaderName],
    pub signed_query: Option<&'a str>,
    pub unsigned_query: Option<&'a str>,
    pub body: &'a Bytes,
}

impl Signer {
    /// The request that the provider would send to `url` for this one event, signed as of now.
    ///
    /// # Errors
    /// If the event lacks what the profile signs.
    #[doc(hidden)]
    pub fn resend(&self, event: Stored<'_>, url: &str) -> Result<Wire, ConfigError> {
        let spec = self.profile.spec();
        // A signature over the URL must not vouch for what the provider's did not.
        let unsigned = event.unsigned_query.filter(|_| !self.profile.signs_url());
        let queries = Vec::from_iter(event.signed_query.into_iter().chain(unsigned));
        let is_get = event.body.is_empty()
            && !queries.is_empty()
            && !event.headers.contains_key(CONTENT_TYPE);
        let is_passed_on = |name: &HeaderName| {
            event.passed_on.contains(name) || signed_headers(spec).any(|signed| signed == name)
        };
        let headers = event.headers.iter().filter(|(name, _)| is_passed_on(name));
        let mut wire = Wire {
            method: if is_get { Method::GET } else { Method::POST },
            url: with_queries(url, &queries),
            headers: headers
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect(),
            body: event.body.clone(),
        };
        wire.wrap_in_batch(&self.profile, Around::default());
        self.restore_labels(&mut wire, &event);
        // No token is stored, so a scope that was its claim is put back.
        let is_claim = spec
            .event
            .scope
            .iter()
            .any(|it| it.claims().next().is_some());
        let scope = event.scope.filter(|_| is_claim);
        let mut wire = wire.signed(self, self.clock.now(), |draft| {
            scope.into_iter().fold(draft, Draft::with_scope)
        })?;
        follow_spelling(spec, &mut wire.headers);
        for (name, value) in &mut wire.headers {
            value.set_sensitive(spec.header_rule.secret.contains(name));
        }
        Ok(wire)
    }

    /// Whether one of its secrets is a public key of `verifier`, which can look just like a private one.
    #[doc(hidden)]
    pub fn has_public_key_of(&self, verifier: &Verifier) -> bool {
        let (schemes, theirs) = (&self.profile.spec().schemes, &verifier.settings.keyring);
        self.keyring.entries.iter().any(|ours| {
            schemes[ours.scheme].algorithm.has_public_key()
                && (theirs.entries.iter()).any(|it| it.fingerprint == ours.fingerprint)
        })
    }

    /// Puts back what belongs outside the event's own bytes. It is missing from a batch's item, and
    /// from an event that no request brought.
    fn restore_labels(&self, wire: &mut Wire, event: &Stored<'_>) {
        let spec = self.profile.spec();
        let rule = &spec.event;
        let sole_id = rule.id_lookups().next().filter(|_| rule.id.len() == 1);
        let mut delivery_id = event.delivery_id;
        // The items of a batch now come in a request each, which must not look like repeats of one.
        if let Some(lookup) = &rule.delivery_id
            && (spec.batch.is_some() || spec.nesting.is_some())
            && rule.id_lookups().all(|id| id != lookup)
        {
            for name in lookup.headers() {
                wire.headers.remove(name);
            }
            delivery_id = Some(event.key);
        }
        let around = Around {
            event_type: event.event_type,
            delivery_id,
            scope: event.scope,
            version: event.version,
        };
        for (lookup, value) in sole_id.zip(event.id).into_iter().chain(around.places(rule)) {
            restore(wire, lookup, value);
        }
        // Signing would make these up anew on each attempt.
        let ids = rule.id_lookups().filter(|_| !rule.id_is_default);
        let schemes = self.keyring.schemes.iter().map(|&at| &spec.schemes[at]);
        let needed = ids
            .chain(&rule.delivery_id)
            .chain(schemes.flat_map(|scheme| scheme.signed.values()));
        for lookup in needed.filter(|lookup| !lookup.optional && is_in_headers(lookup)) {
            let holds_id = sole_id.is_some_and(|id| id.places.contains(&lookup.places[0]));
            restore(
                wire,
                lookup,
                event.id.filter(|_| holds_id).unwrap_or(event.key),
            );
        }
    }
}

impl Profile {
    /// The headers that a signer writes or signs.
    #[doc(hidden)]
    pub fn signing_headers(&self) -> impl Iterator<Item = &HeaderName> {
        let rule = &self.spec().header_rule;
        (rule.secret.iter().chain(&rule.timing)).chain(signed_headers(self.spec()))
    }
}

fn signed_headers(spec: &Spec) -> impl Iterator<Item = &HeaderName> {
    let lookups = (spec.schemes.iter()).flat_map(|scheme| scheme.signed.values());
    lookups.flat_map(Lookup::headers)
}

fn is_in_headers(lookup: &Lookup) -> bool {
    lookup.headers().count() == lookup.places.len()
}

/// Writes `value` where it belongs in a header that is missing, or around a batch's items.
fn restore(wire: &mut Wire, lookup: &Lookup, value: &str) {
    match &lookup.places[0] {
        Place::Header(name) if is_in_headers(lookup) => {
            if !lookup.headers().any(|name| wire.headers.contains_key(name))
                && let Ok(value) = HeaderValue::from_str(value)
            {
                wire.headers.insert(name, value);
            }
        }
        Place::Envelope(path) => {
            if let Some(body) = edit::set(&wire.body, path, value) {
                wire.body = body.into();
            }
        }
        _ => {}
    }
}

/// Where a provider has two spellings of its headers, an application expects one throughout: that of the id.
fn follow_spelling(spec: &Spec, headers: &mut HeaderMap) {
    let Some(id) = spec.event.id_lookups().next() else {
        return;
    };
    let Some(spelling) = id.headers().position(|name| headers.contains_key(name)) else {
        return;
    };
    for scheme in &spec.schemes {
        let time = match &scheme.timestamp {
            Some(TimePlace::Signed(lookup)) => Some(lookup),
            _ => None,
        };
        for lookup in time.into_iter().chain([&scheme.from]) {
            let names = Vec::from_iter(lookup.headers());
            if names.len() == id.places.len()
                && let Some(value) = headers.remove(names[0])
            {
                headers.insert(names[spelling], value);
            }
        }
    }
}

/// The parameters that `url` has of its own are not the sender's to change.
fn with_queries(url: &str, queries: &[&str]) -> String {
    let name = |pair: &str| {
        let first = form_urlencoded::parse(pair.as_bytes()).next();
        first.map(|(name, _)| name.into_owned())
    };
    let (base, own) = url.split_once('?').unwrap_or((url, ""));
    let taken = Vec::from_iter(own.split('&').map(name));
    let added = queries.iter().flat_map(|query| query.split('&'));
    let added = added.filter(|pair| !taken.contains(&name(pair)));
    let pairs = Vec::from_iter(own.split('&').chain(added).filter(|pair| !pair.is_empty()));
    if pairs.is_empty() {
        base.to_owned()
    } else {
        format!("{base}?{}", pairs.join("&"))
    }
}
