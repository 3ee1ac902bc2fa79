//! Recognises and answers a provider's test of a new endpoint.

mod reply;

use std::fmt;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::condition::Condition;
use crate::json::Picker;
use crate::oddities::{ebay, sns, zoom};
use crate::payload::gzip;
use crate::place::{Found, Lookup, View};
use crate::request::split_url;
use crate::signature::key::equal;
use crate::signature::message::Message;
use crate::{Code, Draft, Rejection, Request, Verified, Verifier};
use reply::Values;
pub(crate) use reply::{ChallengeForm, Piece, Reply};

const MAX_CHALLENGE_BYTES: usize = 2048;

const MAX_SHOWN_SECRET_BYTES: usize = 256;

const NO_VERIFY_TOKEN: &str = "the handshake needs a `verify_token`, and the receiver has none set";

const TEXT: &str = "text/plain";
const JSON: &str = "application/json";

/// A stranger's body is searched for a handshake only if it is as small as a real one.
const MAX_UNSIGNED_BODY_BYTES: usize = 16 * 1024;

/// A larger body is a delivery, and is not parsed once more for each handshake.
const MAX_SIGNED_BODY_BYTES: usize = 1 << 20;

/// What a handshake needs besides its answer. It is among the answer's extensions.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum FollowUp {
    /// GET this URL, with no redirect, to confirm a subscription to one of the source's topics.
    Confirm(String),
    /// What the request says is the secret. Anyone can say so: show it to an operator, and never adopt it.
    ShowSecret(String),
}

impl fmt::Debug for FollowUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Confirm(_) => "Confirm(..)",
            Self::ShowSecret(_) => "ShowSecret(..)",
        })
    }
}

/// A compiled `[handshakes.NAME]` table.
#[derive(Clone, Debug)]
pub(crate) struct Handshake {
    pub(crate) signed: bool,
    pub(crate) method: Option<String>,
    pub(crate) condition: Condition,
    pub(crate) challenge: Option<Lookup>,
    /// Where the request shows the verifier's `verify_token`.
    pub(crate) token: Option<Lookup>,
    pub(crate) answer: HandshakeAnswer,
    pub(crate) status: StatusCode,
    pub(crate) body: Option<(HeaderValue, Bytes)>,
    /// The answer's body, as text or as the members of an object.
    pub(crate) text: Option<Reply>,
    pub(crate) json: Vec<(String, Reply)>,
    pub(crate) headers: Vec<(HeaderName, Reply)>,
    pub(crate) challenge_form: Option<ChallengeForm>,
    /// Where the request brings the secret that will sign its events.
    pub(crate) secret: Option<Lookup>,
    pub(crate) fields: Picker,
    pub(crate) sample: Option<Draft>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HandshakeAnswer {
    /// The profile's own status and body.
    #[default]
    Fixed,
    /// The challenge, as plain text.
    Echo,
    /// The challenge and its HMAC under the signing key, as JSON.
    Zoom,
    /// The challenge's HMAC under a derived key, in a header.
    StandardWebhooks,
    /// The hash of the challenge, the `verify_token` and the URL, as JSON.
    Ebay,
    /// Nothing, and a call that confirms the subscription.
    Sns,
}

/// Answers a signed handshake if the request has been `verified`, and an unsigned one if not.
pub(crate) fn answer(
    verifier: &Verifier,
    request: &Request<'_>,
    verified: Option<&Verified>,
) -> Result<Option<Response<Bytes>>, Rejection> {
    for handshake in &verifier.profile().spec().handshakes {
        if handshake.signed != verified.is_some() || !handshake.may_be(verifier, request) {
            continue;
        }
        // Nothing is unpacked for a stranger.
        let unpacked =
            verified.and_then(|_| gzip::unpacked(&request.body, MAX_SIGNED_BODY_BYTES).ok());
        let body = unpacked.as_deref().unwrap_or(&request.body);
        let fields = (!handshake.fields.is_empty())
            .then(|| handshake.fields.pick(body).ok())
            .flatten();
        let view = View {
            fields: fields.as_ref(),
            ..View::new(request.headers, request.query(), body)
        };
        let challenge = match handshake
            .challenge
            .as_ref()
            .map(|lookup| lookup.read(&view))
        {
            None => Default::default(),
            Some(Found::Text(challenge)) => challenge,
            Some(_) => continue,
        };
        let secret = match handshake.secret.as_ref().map(|lookup| lookup.read(&view)) {
            None => None,
            Some(Found::Text(secret)) => Some(secret),
            Some(_) => continue,
        };
        let is_foreign = verified.is_some_and(|verified| verified.is_foreign);
        if !handshake.condition.holds(&view) || (is_foreign && !handshake.gives_nothing()) {
            continue;
        }
        handshake.check_token(verifier, &view)?;
        let mut response = handshake.respond(&challenge, verifier, request, verified)?;
        if let Some(secret) = secret {
            response.extensions_mut().insert(shown(&secret)?);
        }
        // AWS knows no subscription that a generated key has signed for.
        if handshake.answer == HandshakeAnswer::Sns && !verifier.settings.keyring.is_generated {
            response
                .extensions_mut()
                .insert(FollowUp::Confirm(sns::confirmation(&view)?));
        }
        return Ok(Some(response));
    }
    Ok(None)
}

fn shown(secret: &[u8]) -> Result<FollowUp, Rejection> {
    if secret.len() > MAX_SHOWN_SECRET_BYTES || !secret.iter().all(u8::is_ascii_graphic) {
        return Err(Rejection::malformed_payload(format!(
            "the handshake's secret is not one word of at most {MAX_SHOWN_SECRET_BYTES} ASCII characters"
        )));
    }
    Ok(FollowUp::ShowSecret(
        String::from_utf8_lossy(secret).into_owned(),
    ))
}

impl Handshake {
    /// Whether answering it agrees to nothing and tells nothing, so that any customer's may be answered.
    fn gives_nothing(&self) -> bool {
        self.answer == HandshakeAnswer::Fixed
            && self.challenge.is_none()
            && self.secret.is_none()
            && self.replies().next().is_none()
    }

    fn replies(&self) -> impl Iterator<Item = &Reply> {
        let members = self.json.iter().map(|(_, reply)| reply);
        members
            .chain(self.headers.iter().map(|(_, reply)| reply))
            .chain(&self.text)
    }

    pub(crate) fn writes(&self, piece: &Piece) -> bool {
        self.replies().any(|reply| reply.has(piece))
    }

    /// The challenge's HMAC under the first current secret.
    fn signature(
        challenge: &[u8],
        verifier: &Verifier,
        request: &Request<'_>,
    ) -> Result<String, Rejection> {
        let now = verifier.now(request);
        let mut entries = verifier.settings.keyring.entries.iter();
        let entry = entries.find(|entry| entry.is_live(now) && !verifier.is_for_tenants());
        let signature = entry.and_then(|entry| {
            let scheme = &verifier.profile().spec().schemes[entry.scheme];
            let signature = entry.key.sign(scheme.algorithm, &Message::of(challenge))?;
            Some(scheme.encoding.encode(&signature))
        });
        signature
            .ok_or_else(|| Rejection::bad_signature("no current secret can answer the challenge"))
    }

    /// Sets the answer's headers, and gives its content type and body.
    fn filled(
        &self,
        challenge: &[u8],
        verifier: &Verifier,
        request: &Request<'_>,
        response: &mut Response<Bytes>,
    ) -> Result<Option<(HeaderValue, Bytes)>, Rejection> {
        if self.replies().next().is_none() {
            return Ok(self.body.clone());
        }
        let unfit = || Rejection::malformed_payload("the challenge is not one line of text");
        let signature = self
            .writes(&Piece::Signature)
            .then(|| Self::signature(challenge, verifier, request));
        let endpoint_id = verifier.endpoint_id();
        if endpoint_id.is_none() && self.writes(&Piece::EndpointId) {
            return Err(Rejection::bad_signature(
                "the handshake needs an `endpoint_id`, and the receiver has none set",
            ));
        }
        let values = Values {
            challenge: str::from_utf8(challenge).map_err(|_| unfit())?,
            signature: &signature.transpose()?.unwrap_or_default(),
            endpoint_id: endpoint_id.unwrap_or_default(),
        };
        for (name, reply) in &self.headers {
            let value = reply.filled(&values).try_into().map_err(|_| unfit())?;
            response.headers_mut().insert(name, value);
        }
        let members = (self.json.iter()).map(|(name, reply)| (name.clone(), reply.filled(&values)));
        Ok(match &self.text {
            Some(text) => Some((HeaderValue::from_static(TEXT), text.filled(&values).into())),
            None if self.json.is_empty() => self.body.clone(),
            None => Some((
                HeaderValue::from_static(JSON),
                serde_json::Value::from_iter(members).to_string().into(),
            )),
        })
    }

    fn may_be(&self, verifier: &Verifier, request: &Request<'_>) -> bool {
        // What carries a signature is a delivery, and a 2xx for it would say that it was stored.
        // A Standard Webhooks challenge is marked by its own header, and may be signed too.
        // One that brings the secret may be signed with it, as Notion's is, and we cannot check that.
        let looks_unsigned = || {
            let signature_headers = &verifier.profile().spec().header_rule.secret;
            request.body.len() <= MAX_UNSIGNED_BODY_BYTES
                && (self.secret.is_some()
                    || !signature_headers
                        .iter()
                        .any(|name| request.headers().contains_key(name)))
        };
        self.method
            .as_ref()
            .is_none_or(|method| method.eq_ignore_ascii_case(request.method))
            && request.body.len() <= MAX_SIGNED_BODY_BYTES
            && (self.signed || self.answer == HandshakeAnswer::StandardWebhooks || looks_unsigned())
    }

    fn check_token(&self, verifier: &Verifier, view: &View<'_>) -> Result<(), Rejection> {
        let Some(lookup) = &self.token else {
            return Ok(());
        };
        let sentence = match (&verifier.settings.verify_token, lookup.read(view)) {
            (Some(expected), Found::Text(shown))
                if equal(
                    &Sha256::digest(expected.as_bytes()),
                    &Sha256::digest(&shown),
                ) =>
            {
                return Ok(());
            }
            (Some(_), _) => "the handshake's token does not match `verify_token`",
            (None, _) => NO_VERIFY_TOKEN,
        };
        Err(Rejection::new(Code::BadSignature, sentence))
    }

    fn respond(
        &self,
        challenge: &[u8],
        verifier: &Verifier,
        request: &Request<'_>,
        verified: Option<&Verified>,
    ) -> Result<Response<Bytes>, Rejection> {
        if challenge.len() > MAX_CHALLENGE_BYTES {
            return Err(Rejection::malformed_payload(format!(
                "the challenge is longer than {MAX_CHALLENGE_BYTES} bytes"
            )));
        }
        if self
            .challenge_form
            .is_some_and(|form| !form.fits(challenge))
        {
            return Err(Rejection::malformed_payload(
                "the challenge is not in the provider's form",
            ));
        }
        let mut response = Response::new(Bytes::new());
        *response.status_mut() = self.status;
        let body = match self.answer {
            HandshakeAnswer::Fixed | HandshakeAnswer::Sns => {
                self.filled(challenge, verifier, request, &mut response)?
            }
            HandshakeAnswer::Ebay => {
                let settings = &verifier.settings;
                let token = (settings.verify_token.as_ref())
                    .ok_or_else(|| Rejection::bad_signature(NO_VERIFY_TOKEN))?;
                let arrived = || Ok(split_url(&settings.signed_url(request)?).0.to_owned());
                let url = settings
                    .public_url
                    .clone()
                    .map_or_else(arrived, Ok::<_, Rejection>)?;
                Some((
                    HeaderValue::from_static(JSON),
                    ebay::answer(challenge, token, &url),
                ))
            }
            HandshakeAnswer::Echo => Some((
                HeaderValue::from_static(TEXT),
                Bytes::copy_from_slice(challenge),
            )),
            HandshakeAnswer::Zoom => Some((
                HeaderValue::from_static(JSON),
                zoom::answer(challenge, verified)?,
            )),
            HandshakeAnswer::StandardWebhooks => {
                let mut answers = verifier
                    .settings
                    .keyring
                    .challenge_responses(challenge, verifier.now(request));
                let answer = answers.next().and_then(|answer| answer.try_into().ok()).ok_or_else(|| {
                    Rejection::new(Code::BadSignature, "no current secret can answer the challenge; a public key needs `endpoint_id`")
                })?;
                response
                    .headers_mut()
                    .insert("webhook-challenge-response", answer);
                None
            }
        };
        if let Some((content_type, bytes)) = body {
            response.headers_mut().insert(CONTENT_TYPE, content_type);
            response
                .headers_mut()
                .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            *response.body_mut() = bytes;
        }
        Ok(response)
    }
}
