//! Makes and changes requests for `replay`, `check`, `explain` and `inbox export`. It has no stable API,
//! and nothing here runs when a request is received.

mod edit;
mod export;
mod forge;
mod ids;

use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method};

pub use crate::json::slices as json;
use crate::{Arrival, ConfigError, Draft, Request, Signer, Verifier, handshake};
pub use edit::with_field;
pub use export::{Around, Mask};
pub use forge::{other_secret, verifier_of};

/// A request that is open to change, before or after it is signed.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Wire {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Wire {
    /// One of a profile's samples, unsigned. Its URL is only a query, if it has one.
    pub fn from_draft(draft: &Draft) -> Self {
        let header = |(name, value): &(String, Vec<u8>)| {
            Some((
                HeaderName::try_from(name).ok()?,
                HeaderValue::from_bytes(value).ok()?,
            ))
        };
        let own_query = draft
            .url
            .as_deref()
            .and_then(|url| Some(url.split_once('?')?.1));
        let query: Vec<_> = own_query
            .into_iter()
            .chain(draft.query.as_deref())
            .collect();
        Self {
            method: draft.method.parse().unwrap_or(Method::POST),
            url: if query.is_empty() {
                String::new()
            } else {
                format!("?{}", query.join("&"))
            },
            headers: draft.headers.iter().filter_map(header).collect(),
            body: draft.body.clone(),
        }
    }

    /// As a verifier takes it.
    pub fn request(&self) -> Request<'_> {
        Request::new(&self.headers, self.body.clone())
            .with_method(self.method.as_str())
            .with_url(&self.url)
    }

    /// Signed at the time `at`, after `label` has set any id, type or scope.
    pub fn signed(
        &self,
        signer: &Signer,
        at: SystemTime,
        label: impl FnOnce(Draft) -> Draft,
    ) -> Result<Self, ConfigError> {
        let draft = Draft::new(self.body.clone())
            .with_method(self.method.as_str())
            .with_url(&self.url);
        let draft = self
            .headers
            .iter()
            .fold(draft, |draft, (name, value)| draft.with_header(name, value));
        let (head, body) = signer.sign(label(draft).at(at))?.into_parts();
        let mut headers = head.headers;
        // A draft holds one value for each name, so repeats that the signer left alone are put back.
        for name in self
            .headers
            .keys()
            .filter(|name| !signer.profile().spec().header_rule.secret.contains(name))
        {
            let values = self.headers.get_all(name);
            if values.iter().nth(1).is_some() && values.iter().next_back() == headers.get(name) {
                headers.remove(name);
                headers.extend(values.iter().map(|value| (name.clone(), value.clone())));
            }
        }
        Ok(Self {
            method: head.method,
            url: head.uri.to_string(),
            headers,
            body,
        })
    }

    /// Whether it is a handshake of the kind that the provider does not sign.
    pub fn is_unsigned_handshake(&self, verifier: &Verifier) -> bool {
        !matches!(handshake::answer(verifier, &self.request(), None), Ok(None))
    }

    /// The right answer, if it is a handshake that `verifier` takes.
    pub fn handshake_answer(&self, verifier: &Verifier) -> Option<http::Response<Bytes>> {
        if verifier.profile().spec().handshakes.is_empty() {
            return None;
        }
        match verifier.receive(self.request()) {
            Ok(Arrival::Handshake(answer)) => Some(answer),
            _ => None,
        }
    }
}
