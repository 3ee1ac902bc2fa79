//! A refused request, cut down to what can judge it later.

use std::time::SystemTime;

use bytes::Bytes;
use hmac::{Hmac, Mac};
use http::{HeaderMap, HeaderName, HeaderValue};
use sha2::Sha256;

use crate::place::{Lookup, Place, View};
use crate::request::split_url;
use crate::signature::candidates::Candidates;
use crate::signature::key::keyed;
use crate::signature::{Algorithm, SIGNATURE_INPUT, Scheme};
use crate::{Explainer, Explanation, Request, Verifier, credentials};

/// Headers and a URL that are longer than this come from no provider.
const LONGEST_HEAD: usize = 64 << 10;

/// A request that has not been verified, read back from what [`Verifier::keep`] gave.
///
/// The stored form is lines that hold the method, the URL, the seals and each header, an empty line, and the body.
pub struct KeptRequest {
    method: String,
    url: String,
    headers: HeaderMap,
    body: Bytes,
    pub(crate) seals: Seals,
    /// Whether the window is set aside.
    pub(crate) is_timeless: bool,
}

/// Stands for the tokens that a request carried: it can tell whether a secret was one, and cannot be sent as one.
#[derive(Default)]
pub(crate) struct Seals {
    salt: [u8; 16],
    seals: Vec<[u8; 32]>,
}

impl Seals {
    fn seal(&self, token_digest: &[u8]) -> [u8; 32] {
        let mac = keyed::<Hmac<Sha256>>(&self.salt).chain_update(token_digest);
        mac.finalize().into_bytes().into()
    }

    pub(crate) fn has(&self, token_digest: &[u8]) -> bool {
        self.seals.contains(&self.seal(token_digest))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.seals.is_empty()
    }

    fn write(&self) -> String {
        hex::encode([&self.salt[..], self.seals.as_flattened()].concat())
    }

    fn read(text: &[u8]) -> Option<Self> {
        let bytes = hex::decode(text).ok()?;
        let (salt, seals) = bytes.split_first_chunk()?;
        Some(Self {
            salt: *salt,
            seals: seals.as_chunks().0.to_vec(),
        })
    }
}

impl KeptRequest {
    /// `None` if the bytes are not in the stored form.
    pub fn read(stored: &Bytes) -> Option<Self> {
        let end = memchr::memmem::find(stored, b"\n\n")?;
        let mut lines = stored[..end].split(|byte| *byte == b'\n');
        let mut text = || String::from_utf8(lines.next()?.to_vec()).ok();
        let (method, url, seals) = (text()?, text()?, text()?);
        let mut headers = HeaderMap::new();
        for line in lines {
            let (name, value) = line.split_at(memchr::memchr(b':', line)?);
            let name = HeaderName::from_bytes(name).ok()?;
            let value = HeaderValue::from_bytes(&value[1..]).ok()?;
            headers.try_append(name, value).ok()?;
        }
        Some(Self {
            method,
            url,
            headers,
            body: stored.slice(end + 2..),
            seals: Seals::read(seals.as_bytes())?,
            is_timeless: false,
        })
    }

    /// Has it pass whenever it was signed, as an operator may decide.
    pub fn whenever_signed(self) -> Self {
        Self {
            is_timeless: true,
            ..self
        }
    }

    /// Its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Its body.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// Its window is judged as of `arrived`, and its signature under the secrets that are valid now.
    pub fn request(&self, arrived: SystemTime) -> Request<'_> {
        let mut request = Request::new(&self.headers, self.body.clone())
            .with_method(&self.method)
            .with_url(&self.url)
            .at(arrived);
        request.kept = Some(self);
        request
    }
}

impl Verifier {
    /// What to store of a refused request, for [`KeptRequest::read`]. It holds the signatures, and no token or other
    /// credential. `None` where that cannot be done.
    #[doc(hidden)]
    pub fn keep(&self, request: &Request<'_>) -> Option<Vec<u8>> {
        let (tokens, signatures): (Vec<&Scheme>, Vec<&Scheme>) =
            (self.profile().spec().schemes.iter())
                .partition(|scheme| scheme.algorithm == Algorithm::Token);
        let needed = || {
            let lookups = signatures.iter();
            lookups.flat_map(|scheme| {
                let key = scheme.keys.as_ref().and_then(|source| source.lookup());
                scheme.signed.values().chain([&scheme.from]).chain(key)
            })
        };
        if signatures.iter().any(|scheme| scheme.has_bearer_token()) {
            return None;
        }
        let is_token = |name| tokens.iter().any(|it| it.from.headers().any(|h| h == name));

        let seals = self.seal_tokens(request, &tokens)?.write();
        // The query keeps its credentials only if the signature could not be checked without them.
        let query = request.query().unwrap_or_default();
        let safe = self.safe_query(query);
        let loses_signed_part = |scheme: &&Scheme| {
            let signed = |query| scheme.signed.split_query(query, &request.body).0;
            signed(query) != signed(&safe)
        };
        let loses_parameter = |name: &String| {
            let count = |query: &str| {
                let pairs = form_urlencoded::parse(query.as_bytes());
                pairs.filter(|(key, _)| key == name).count()
            };
            count(query) != count(&safe)
        };
        let is_query_signed = self.profile().signs_url()
            || signatures.iter().any(loses_signed_part)
            || needed().any(|lookup| lookup.parameters().any(loses_parameter));
        let url = self.url_to_keep(request, &tokens, is_query_signed);
        let lines = [request.method, &url, &seals];
        if lines.iter().any(|it| it.is_empty() || it.contains('\n')) {
            return None;
        }
        let mut stored = (lines.join("\n") + "\n").into_bytes();
        for (name, value) in request.headers() {
            let is_needed = || {
                name == SIGNATURE_INPUT || needed().flat_map(Lookup::headers).any(|it| it == name)
            };
            if !is_token(name) && (self.settings.headers.is_safe(name, value) || is_needed()) {
                stored.extend([name.as_ref(), &b":"[..], value.as_bytes(), b"\n"].concat());
            }
        }
        (stored.len() <= LONGEST_HEAD).then(|| [&stored[..], b"\n", &request.body].concat())
    }

    /// The known mistake that a kept request shows. It is as costly as [`Explainer::explain`].
    #[doc(hidden)]
    pub fn explain_kept(&self, kept: &KeptRequest, arrived: SystemTime) -> Option<Explanation> {
        // There is nothing left of a token to try variants against.
        if !kept.seals.is_empty() {
            return None;
        }
        let secrets = self.settings.keyring.texts();
        let mut explainer = Explainer::new(self.profile(), secrets).tolerance(self.tolerance());
        explainer = (self.public_url().into_iter()).fold(explainer, Explainer::public_url);
        explainer = (self.endpoint_id().into_iter()).fold(explainer, Explainer::endpoint_id);
        explainer = (self.audience().into_iter()).fold(explainer, Explainer::audience);
        explainer = explainer.scopes(self.scopes());
        explainer.explain(kept.request(arrived)).ok()
    }

    fn seal_tokens(&self, request: &Request<'_>, schemes: &[&Scheme]) -> Option<Seals> {
        let mut sealed = Seals::default();
        let view = View::new(request.headers, request.query(), &request.body);
        for scheme in schemes {
            let can_be_cut_out =
                |place: &Place| matches!(place, Place::Header(_) | Place::Query(_));
            if !scheme.from.places.iter().all(can_be_cut_out) {
                return None;
            }
            let mut tokens = Candidates::new();
            if (tokens.collect(scheme, &view, self.settings.limits.signatures)).is_err() {
                continue;
            }
            if sealed.is_empty() {
                getrandom::fill(&mut sealed.salt).ok()?;
            }
            for token in tokens.iter() {
                sealed.seals.push(sealed.seal(token.bytes()));
            }
        }
        Some(sealed)
    }

    /// A path may be a secret too, and counts only where it is signed.
    fn url_to_keep(
        &self,
        request: &Request<'_>,
        tokens: &[&Scheme],
        is_query_signed: bool,
    ) -> String {
        let (path, query) = match (request.url, self.public_url()) {
            (None, Some(public)) => ("/", split_url(public).1),
            (url, _) => split_url(url.unwrap_or("/")),
        };
        let path = if self.needs_public_url() { path } else { "/" };
        let Some(query) = query else {
            return path.to_owned();
        };
        let query = if is_query_signed {
            let names = || tokens.iter().flat_map(|scheme| scheme.from.parameters());
            credentials::filtered(query, |field| !names().any(|name| field.is(name)))
        } else {
            self.safe_query(query)
        };
        format!("{path}?{query}")
    }
}
