//! Decides whether a request is authentic under one scheme.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use super::candidates::Candidates;
use super::message::{Inputs, Message, signed_value};
use super::time::{TimeFormat, round_trip_form};
use super::{Algorithm, Format, Scheme, TimePlace};
use crate::json::Unreadable;
use crate::payload::gzip;
use crate::place::{Found, View};
use crate::request::{is_whole_url, split_url};
use crate::verifier::Settings;
use crate::{Code, Rejection, Request};

const MAX_GROUPS: usize = 4;

/// What a good signature established. Its time has not been judged yet.
pub(crate) struct Authentic {
    /// The keyring entry that matched.
    pub(crate) entry: usize,
    pub(crate) signed_at: Option<Duration>,
    /// SHA-256 of the signed bytes, where a replay could be relabelled and they are not just the body.
    pub(crate) digest: Option<Box<[u8; 32]>>,
    /// The claims of its token, where they label its events.
    pub(crate) claims: Option<Box<[u8]>>,
    /// It names none of our `scopes`.
    pub(crate) is_foreign: bool,
}

/// One request against one scheme.
pub(crate) struct Check<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) index: usize,
    pub(crate) scheme: &'a Scheme,
    pub(crate) request: &'a Request<'a>,
    pub(crate) now: SystemTime,
}

impl Check<'_> {
    #[inline]
    pub(crate) fn run(&self) -> Result<Authentic, Rejection> {
        let view = View::new(
            self.request.headers,
            self.request.query(),
            &self.request.body,
        );
        if self.scheme.unpack && gzip::is_packed(view.body) {
            self.unpacked(view)
        } else if self.scheme.fields.is_empty() {
            self.one(view)
        } else {
            self.with_fields(view)
        }
    }

    /// For a body that was signed before it was packed, which alone is unpacked for a stranger.
    #[cold]
    fn unpacked(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        let from = &self.scheme.from;
        if from.headers().count() == from.places.len() {
            Candidates::new().collect(self.scheme, &view, self.settings.limits.signatures)?;
        }
        let body = self.settings.content.unpacked(view.body).map_err(|why| {
            Rejection::malformed_signature(format!("{why}, so its signature cannot be checked"))
        })?;
        let view = View {
            body: &body,
            ..view
        };
        let mut authentic = if self.scheme.fields.is_empty() {
            self.one(view)
        } else {
            self.with_fields(view)
        }?;
        // Packed anew, it is still the same request.
        authentic
            .digest
            .get_or_insert_with(|| Box::new(Message::of(&body).sha256()));
        Ok(authentic)
    }

    /// For a signature that lives in the body or signs fields of it. Each item of a batch has its own.
    fn with_fields(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        let unreadable = |why: Unreadable| match why {
            Unreadable::NotJson | Unreadable::NotAList if self.scheme.is_in_body() => {
                Rejection::new(
                    Code::MissingSignature,
                    format!("{why}, so it has no signature"),
                )
            }
            _ => Rejection::malformed_signature(why.to_string()),
        };
        let document = |body| {
            let fields = self.scheme.fields.pick(body).map_err(unreadable)?;
            self.one(View {
                body,
                fields: Some(&fields),
                ..view
            })
        };
        let Some(batch) = self
            .settings
            .profile
            .spec()
            .batch
            .as_ref()
            .filter(|_| self.scheme.is_in_body())
        else {
            return document(view.body);
        };
        let limit = self.settings.limits.items;
        if batch.is_too_long(view.body, limit) {
            return Err(unreadable(Unreadable::TooManyItems(limit)));
        }
        let mut first = None;
        for item in batch.split(view.body, limit).map_err(unreadable)?.items {
            let authentic = document(item)?;
            first.get_or_insert(authentic);
        }
        first.ok_or_else(|| {
            Rejection::new(
                Code::MissingSignature,
                "the batch is empty, so it has no signature",
            )
        })
    }

    #[inline]
    fn one(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        match self.scheme.is_usual {
            true => self.listed(view),
            false => self.unusual(view),
        }
    }

    #[inline(never)]
    fn unusual(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        if self
            .scheme
            .when
            .as_ref()
            .is_some_and(|when| !when.holds(&view))
        {
            return Err(Rejection::new(
                Code::MissingSignature,
                "the request is not signed in a way that the profile knows",
            ));
        }
        match &self.scheme.format {
            Format::Jwt(rule) => self.token(rule, view),
            Format::Detached => self.detached(view),
            #[cfg(feature = "http-signatures")]
            Format::HttpMessage(required) => self.http_message(required, view),
            _ if self.scheme.paired => self.paired(view),
            _ => self.listed(view),
        }
    }

    /// Judges each group of the header as if it were the whole.
    fn paired(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        let mut verdict = self.listed(view);
        let (Some(name), Ok(value)) = (
            self.scheme.from.headers().next(),
            signed_value(&self.scheme.from, &view),
        ) else {
            return verdict;
        };
        // Each group costs a pass over the body, and a rotation needs two.
        for group in value.split(|byte| *byte == b' ').take(MAX_GROUPS) {
            if verdict.is_ok() || group.len() == value.len() {
                break;
            }
            let mut headers = view.headers.map().clone();
            if let Ok(group) = http::HeaderValue::from_bytes(group) {
                headers.insert(name, group);
            }
            verdict = self.listed(View {
                headers: (&headers).into(),
                ..view
            });
        }
        verdict
    }

    #[inline]
    fn listed(&self, view: View<'_>) -> Result<Authentic, Rejection> {
        let scheme = self.scheme;
        let mut candidates = Candidates::new();
        match self.request.kept {
            Some(kept) if scheme.algorithm == Algorithm::Token => {
                candidates.unseal(&kept.seals, &self.settings.keyring);
            }
            _ => candidates.collect(scheme, &view, self.settings.limits.signatures)?,
        }
        let timestamp = signed_time(scheme, &view, &candidates)?;
        let signed_at = timestamp
            .as_deref()
            .map(|text| parse_time(scheme, text))
            .transpose()?
            .filter(|_| scheme.time_format != TimeFormat::Nonce);
        let url = if scheme.signed.has_url {
            self.settings.signed_url(self.request)?
        } else {
            "".into()
        };
        let inputs = Inputs {
            view,
            method: self.request.method,
            url: &url,
            timestamp: timestamp.as_deref().unwrap_or_default(),
            endpoint_id: self.settings.endpoint_id.as_deref().unwrap_or_default(),
            max_items: self.settings.limits.items,
        };
        let (entry, digest) = match self.matching(&inputs, &candidates, signed_at)? {
            Some(found) => found,
            None => self.matching_respelled(&inputs, &candidates, signed_at)?,
        };
        Ok(Authentic {
            entry,
            signed_at: signed_at.or_else(|| self.time_in_body(view)),
            digest,
            claims: None,
            is_foreign: self.is_foreign(&view),
        })
    }

    /// Tries every current key, and gives the first that matched.
    #[inline(always)]
    fn matching(
        &self,
        inputs: &Inputs<'_>,
        candidates: &Candidates<'_>,
        signed_at: Option<Duration>,
    ) -> Result<Option<Matched>, Rejection> {
        let mut message = Message::empty();
        message.fill(self.scheme, inputs)?;
        let matched = self.entry_that_signed(&message, candidates, &inputs.view, signed_at)?;
        let Some(entry) = matched else {
            return Ok(None);
        };
        let covered = self.scheme.coverage;
        if (covered.id() && covered.body()) || self.scheme.signed.is_body_alone() {
            return Ok(Some((entry, None)));
        }
        // Both spellings of one time are the same request, so they spend the same digest.
        let digest = match self.round_trip_time(inputs) {
            Some(time) => Message::assemble(
                self.scheme,
                &Inputs {
                    timestamp: time.as_bytes(),
                    ..*inputs
                },
            )?
            .sha256(),
            None => message.sha256(),
        };
        Ok(Some((entry, Some(Box::new(digest)))))
    }

    /// Tries the other spellings of the time or URL that some providers sign.
    #[cold]
    fn matching_respelled(
        &self,
        inputs: &Inputs<'_>,
        candidates: &Candidates<'_>,
        signed_at: Option<Duration>,
    ) -> Result<Matched, Rejection> {
        let time = self.round_trip_time(inputs);
        let odd_parts = self.scheme.signed.odd_parts();
        let urls: Vec<_> = odd_parts
            .flat_map(|part| part.other_urls(inputs.url))
            .collect();
        let times = time.iter().map(|time| Inputs {
            timestamp: time.as_bytes(),
            ..*inputs
        });
        for inputs in times.chain(urls.iter().map(|url| Inputs { url, ..*inputs })) {
            if let Some(found) = self.matching(&inputs, candidates, signed_at)? {
                return Ok(found);
            }
        }
        Err(self.mismatch())
    }

    #[cold]
    pub(super) fn mismatch(&self) -> Rejection {
        Rejection::bad_signature(match self.scheme.algorithm {
            Algorithm::Token => "the token matches no current secret",
            _ => "the signature matches no current secret",
        })
    }

    /// A signed body without its time is still authentic. It is then treated like any untimed request.
    #[inline]
    pub(super) fn time_in_body(&self, view: View<'_>) -> Option<Duration> {
        let Some(TimePlace::InBody(lookup, picker)) = &self.scheme.timestamp else {
            return None;
        };
        let body = &*self.settings.content.opened(view.body).ok()?;
        let fields = picker.pick(body).ok();
        match lookup.read(&View {
            body,
            fields: fields.as_ref(),
            ..view
        }) {
            Found::Text(text) => self.scheme.time_format.parse(&text),
            _ => None,
        }
    }

    /// The time in .NET's form, where the scheme may sign that and the request spelt it otherwise.
    fn round_trip_time(&self, inputs: &Inputs<'_>) -> Option<String> {
        let is_dotnet = self.scheme.time_format == TimeFormat::Dotnet;
        is_dotnet
            .then(|| round_trip_form(inputs.timestamp))?
            .filter(|time| time.as_bytes() != inputs.timestamp)
    }
}

/// A keyring entry, and the digest for [`Authentic`].
type Matched = (usize, Option<Box<[u8; 32]>>);

/// The text that stands for `{timestamp}`.
#[inline(always)]
pub(crate) fn signed_time<'a>(
    scheme: &Scheme,
    view: &View<'a>,
    candidates: &Candidates<'a>,
) -> Result<Option<Cow<'a, [u8]>>, Rejection> {
    match (&scheme.timestamp, candidates.timestamp) {
        (Some(TimePlace::Signed(lookup)), _) => signed_value(lookup, view).map(Some),
        (Some(TimePlace::Entry(_)), Some(time)) => Ok(Some(time.into())),
        (Some(TimePlace::Entry(prefix)), None) if prefix.is_empty() => Err(
            Rejection::malformed_signature(format!("{} starts with no time", scheme.from)),
        ),
        (Some(TimePlace::Entry(prefix)), None) => Err(Rejection::malformed_signature(format!(
            "{} has no `{prefix}` entry",
            scheme.from
        ))),
        (Some(TimePlace::InBody(..)) | None, _) => Ok(None),
    }
}

#[inline]
fn parse_time(scheme: &Scheme, text: &[u8]) -> Result<Duration, Rejection> {
    let format = scheme.time_format;
    format.parse(text).ok_or_else(|| {
        Rejection::malformed_signature(format!(
            "the signed time is not in {}",
            format.description()
        ))
    })
}

impl Settings {
    /// The URL as the provider has it: `public_url` with the query that arrived. No header is trusted for it.
    pub(crate) fn signed_url<'a>(
        &'a self,
        request: &Request<'a>,
    ) -> Result<Cow<'a, str>, Rejection> {
        match (self.public_url.as_deref(), request.url) {
            (Some(public), Some(_)) => Ok(match (split_url(public).0, request.query()) {
                (base, Some(query)) => format!("{base}?{query}").into(),
                (base, None) => base.into(),
            }),
            (Some(url), None) | (None, Some(url)) if is_whole_url(url) => {
                Ok(url.split('#').next().unwrap_or(url).into())
            }
            _ => Err(Rejection::new(
                Code::BadSignature,
                "this provider signs the URL, and the receiver has no `public_url` set",
            )),
        }
    }
}
