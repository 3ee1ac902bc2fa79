//! The proof that a request was authentic.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};

use crate::place::View;
use crate::signature::Scheme;
use crate::signature::check::Authentic;
use crate::signature::keyring::Entry;
use crate::verifier::Settings;
use crate::{Coverage, Identified, PayloadError, RawHeaders, Request, identity, payload};

/// The exact bytes of an authentic request. Only a successful check makes one.
#[derive(Clone)]
pub struct Verified {
    pub(crate) context: Context,
    body: Bytes,
    entry: usize,
    signed_at: Option<SystemTime>,
    digest: Option<Box<[u8; 32]>>,
    claims: Option<Box<[u8]>>,
    /// It is another customer's, so no caller may get it.
    pub(crate) is_foreign: bool,
}

/// What it takes to read a request's payload, besides its bytes.
#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) settings: Arc<Settings>,
    query: Option<Arc<Query>>,
    is_form: bool,
}

struct Query {
    whole: Box<str>,
    signed: Option<Box<str>>,
    /// The rest, without credentials.
    unsigned: Option<Box<str>>,
}

impl Query {
    #[cold]
    fn new(whole: &str, settings: &Settings, entry: usize, body: &[u8]) -> Arc<Self> {
        let scheme = &settings.profile.spec().schemes[settings.keyring.entries[entry].scheme];
        let (signed, rest) = scheme.signed.split_query(whole, body);
        let unsigned = settings.headers.safe_query(&rest);
        Arc::new(Self {
            whole: whole.into(),
            signed: signed.map(Box::from),
            unsigned: (!unsigned.is_empty()).then(|| unsigned.into()),
        })
    }
}

impl Context {
    fn signed_query(&self) -> Option<&str> {
        self.query.as_ref()?.signed.as_deref()
    }

    pub(crate) fn document<'b>(&self, body: &'b [u8]) -> Result<Cow<'b, [u8]>, PayloadError> {
        self.settings
            .content
            .read(body, self.signed_query(), self.is_form)
    }
}

impl Verified {
    #[inline]
    pub(crate) fn new(
        settings: Arc<Settings>,
        request: Request<'_>,
        authentic: Authentic,
        signed_at: Option<SystemTime>,
    ) -> Self {
        let query = request.query().filter(|query| !query.is_empty());
        let query = query.map(|query| Query::new(query, &settings, authentic.entry, &request.body));
        let is_form = !matches!(request.body.first(), Some(b'{' | b'['))
            && (request.headers.all(&CONTENT_TYPE).next()).is_some_and(payload::is_form_type);
        Self {
            context: Context {
                settings,
                query,
                is_form,
            },
            body: request.body,
            entry: authentic.entry,
            signed_at,
            digest: authentic.digest,
            claims: authentic.claims,
            is_foreign: authentic.is_foreign,
        }
    }

    /// The body, byte for byte.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The payload's JSON text, whatever wrapped it: gzip, a byte-order mark, an envelope, or a field of a form
    /// or of a signed query. Any other form becomes an object of its text fields, and any other
    /// body comes back as it is.
    ///
    /// # Errors
    /// If the body cannot be unpacked, or is a form of too many fields.
    pub fn document(&self) -> Result<Cow<'_, [u8]>, PayloadError> {
        self.context.document(&self.body)
    }

    /// The name of the secret that matched.
    pub fn key_name(&self) -> &str {
        &self.entry().name
    }

    /// The tenant whose secret matched, where the endpoint has tenants.
    pub fn tenant(&self) -> Option<&str> {
        self.settings().keyring.tenant().map(|tenant| &**tenant)
    }

    /// Equal for requests that the same secret verified. Nothing can be signed with it, but a weak
    /// secret could be guessed from it, so mix in a key of your own before storing it.
    #[doc(hidden)]
    pub fn key_fingerprint(&self) -> [u8; 32] {
        self.entry().fingerprint
    }

    /// When the provider signed the request, if it says.
    pub fn signed_at(&self) -> Option<SystemTime> {
        self.signed_at
    }

    /// The query, where the signature covers it.
    pub fn signed_query(&self) -> Option<&str> {
        self.context.signed_query()
    }

    /// The query, where the signature does not cover it, without whatever looks like a credential.
    /// Whoever has seen the request can change it.
    pub fn unsigned_query(&self) -> Option<&str> {
        self.context.query.as_ref()?.unsigned.as_deref()
    }

    /// The status that the provider needs for this request, which can depend on its kind.
    #[doc(hidden)]
    pub fn accept_status(&self) -> StatusCode {
        let spec = self.settings().profile.spec();
        let rule = &spec.event;
        if rule.kinds.iter().all(|kind| kind.status.is_none()) {
            return spec.status;
        }
        let body = self
            .settings()
            .content
            .opened(&self.body)
            .unwrap_or_default();
        let json = rule.json(&body, self.signed_query());
        let (fields, no_headers) = (rule.fields.pick(&json).ok(), HeaderMap::new());
        let view = View {
            fields: fields.as_ref(),
            ..View::new(&no_headers, self.query(), &body)
        };
        rule.of_kind(&view, |kind| kind.status)
            .unwrap_or(spec.status)
    }

    /// What the signature of this request covers.
    pub fn coverage(&self) -> Coverage {
        self.scheme()
            .coverage
            .with(Coverage::TIME, self.signed_at.is_some())
    }

    /// Where a time is signed but the id or content is not: the digest that this request spends,
    /// and when its window ends.
    #[doc(hidden)]
    pub fn single_use(&self) -> Option<([u8; 32], SystemTime)> {
        let signed_at = self.signed_at.filter(|_| self.is_single_use())?;
        Some((self.signed_digest(), self.settings().window.end(signed_at)))
    }

    pub(crate) fn is_single_use(&self) -> bool {
        self.scheme().is_single_use(self.coverage())
    }

    /// Splits the request into its events, and reads what identifies each.
    ///
    /// `headers` are those that were verified. An event that cannot be read is still returned, with
    /// a [`problem`](crate::Identity::problem), since it is authentic and must not be lost.
    pub fn identify(&self, headers: &HeaderMap) -> Identified {
        identity::identify(self, headers.into())
    }

    /// The same, for headers that are not in a map yet.
    #[doc(hidden)]
    pub fn identify_raw(&self, headers: &RawHeaders) -> Identified {
        identity::identify(self, headers.into())
    }

    /// The pass over a plain body is put off until here, since most callers never need it.
    pub(crate) fn signed_digest(&self) -> [u8; 32] {
        self.digest
            .as_deref()
            .copied()
            .unwrap_or_else(|| Sha256::digest(&self.body).into())
    }

    /// The claims of its token, where its events are labelled by them.
    pub(crate) fn claims(&self) -> Option<&[u8]> {
        self.claims.as_deref()
    }

    /// The query as it arrived, credentials and all.
    pub(crate) fn query(&self) -> Option<&str> {
        Some(&self.context.query.as_ref()?.whole)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub(crate) fn entry(&self) -> &Entry {
        &self.settings().keyring.entries[self.entry]
    }

    pub(crate) fn scheme(&self) -> &Scheme {
        &self.settings().profile.spec().schemes[self.entry().scheme]
    }
}

impl fmt::Debug for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verified")
            .field("key_name", &self.key_name())
            .field("signed_at", &self.signed_at)
            .field("body_bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}
