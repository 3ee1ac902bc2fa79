//! A request as it arrived.

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use http::HeaderMap;

use crate::headers::Headers;
use crate::{KeptRequest, KeyCache, RawHeaders};

/// The headers and exact body bytes of a request, and its method and URL where those matter.
#[derive(Clone)]
pub struct Request<'a> {
    pub(crate) headers: Headers<'a>,
    pub(crate) body: Bytes,
    pub(crate) method: &'a str,
    pub(crate) url: Option<&'a str>,
    pub(crate) at: Option<SystemTime>,
    pub(crate) tenant: Option<&'a str>,
    pub(crate) keys: Option<&'a dyn KeyCache>,
    /// Set where it is being judged again.
    pub(crate) kept: Option<&'a KeptRequest>,
}

impl<'a> Request<'a> {
    /// A POST with these headers and this body.
    pub fn new(headers: &'a HeaderMap, body: impl Into<Bytes>) -> Self {
        Self::post(headers.into(), body.into())
    }

    /// The same, for headers that are not in a map yet.
    #[doc(hidden)]
    #[inline]
    pub fn of_raw(headers: &'a RawHeaders, body: Bytes) -> Self {
        Self::post(headers.into(), body)
    }

    #[inline]
    fn post(headers: Headers<'a>, body: Bytes) -> Self {
        Self {
            headers,
            body,
            method: "POST",
            url: None,
            at: None,
            tenant: None,
            keys: None,
            kept: None,
        }
    }

    /// Sets the method.
    pub fn with_method(self, method: &'a str) -> Self {
        Self { method, ..self }
    }

    /// Sets the URL: the whole of it, or `path?query` where the verifier has a `public_url`.
    pub fn with_url(self, url: &'a str) -> Self {
        Self {
            url: Some(url),
            ..self
        }
    }

    /// Says whose secrets a source or gate with tenants checks it against. Any other ignores this.
    pub fn with_tenant(self, tenant: &'a str) -> Self {
        Self {
            tenant: Some(tenant),
            ..self
        }
    }

    /// Gives the keys that have been fetched. A source or a gate does this itself.
    pub fn with_keys(self, keys: &'a dyn KeyCache) -> Self {
        Self {
            keys: Some(keys),
            ..self
        }
    }

    /// Judges the request as of this time instead of the verifier's clock.
    pub fn at(self, now: SystemTime) -> Self {
        Self {
            at: Some(now),
            ..self
        }
    }

    /// The headers.
    pub fn headers(&self) -> &'a HeaderMap {
        self.headers.map()
    }

    /// The body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The method.
    pub fn method(&self) -> &'a str {
        self.method
    }

    /// The URL, if one was given.
    pub fn url(&self) -> Option<&'a str> {
        self.url
    }

    /// The tenant that it claims, if one was given.
    pub fn tenant(&self) -> Option<&'a str> {
        self.tenant
    }

    pub(crate) fn query(&self) -> Option<&'a str> {
        split_url(self.url?).1
    }
}

// Headers and URLs can hold tokens, and bodies personal data.
impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", &self.method)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// A URL before its `?`, and its query. A fragment is never sent, so it is dropped.
pub(crate) fn split_url(url: &str) -> (&str, Option<&str>) {
    let url = url.split_once('#').map_or(url, |(sent, _)| sent);
    url.split_once('?')
        .map_or((url, None), |(base, query)| (base, Some(query)))
}

pub(crate) fn is_whole_url(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}
