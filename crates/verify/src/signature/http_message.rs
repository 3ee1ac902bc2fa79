//! HTTP message signatures (RFC 9421), which bind the body through its digest (RFC 9530).

use std::time::Duration;

use http::header::HOST;
use http::{HeaderMap, Uri};
use sfv::{Dictionary, FieldType, InnerList, ListEntry, Parser};
use sha2::{Digest, Sha256, Sha512};

use super::candidates::Candidates;
use super::check::{Authentic, Check};
use super::key::equal;
use super::message::{Message, unusable};
use super::{CONTENT_DIGEST, SIGNATURE_INPUT};
use crate::place::{Found, View};
use crate::{Code, Rejection};

const MAX_COMPONENTS: usize = 64;

/// What the components of a request are taken from.
pub(crate) struct Target<'a> {
    pub(crate) method: &'a str,
    pub(crate) url: &'a str,
    pub(crate) headers: &'a HeaderMap,
}

impl Target<'_> {
    /// The signature base. `parameters` is the signature's entry in `Signature-Input`.
    pub(crate) fn base(&self, components: &[&str], parameters: &str) -> Option<Vec<u8>> {
        let mut base = Vec::new();
        for name in components {
            base.extend(
                [
                    &b"\""[..],
                    name.as_bytes(),
                    b"\": ",
                    &self.component(name)?,
                    b"\n",
                ]
                .concat(),
            );
        }
        base.extend([&b"\"@signature-params\": "[..], parameters.as_bytes()].concat());
        Some(base)
    }

    fn component(&self, name: &str) -> Option<Vec<u8>> {
        if !name.starts_with('@') {
            let is_lower_case = !name.bytes().any(|byte| byte.is_ascii_uppercase());
            return joined(self.headers, name).filter(|_| is_lower_case);
        }
        if name == "@method" {
            return Some(self.method.into());
        }
        let uri: Uri = self.url.parse().ok()?;
        let text = match name {
            "@target-uri" => uri.scheme().map(|_| uri.to_string())?,
            "@scheme" => uri.scheme_str()?.to_owned(),
            "@authority" => self.authority(&uri)?,
            "@request-target" => uri.path_and_query()?.to_string(),
            "@path" => uri.path().to_owned(),
            "@query" => format!("?{}", uri.query().unwrap_or_default()),
            _ => return None,
        };
        Some(text.into())
    }

    /// `Host` serves where there is no `public_url`. No coverage is claimed for it.
    fn authority(&self, uri: &Uri) -> Option<String> {
        let usual_port = if uri.scheme_str() == Some("http") {
            ":80"
        } else {
            ":443"
        };
        let written = match uri.authority() {
            Some(authority) => authority.as_str(),
            None => self.headers.get(HOST)?.to_str().ok()?,
        };
        Some(
            written
                .strip_suffix(usual_port)
                .unwrap_or(written)
                .to_ascii_lowercase(),
        )
    }
}

fn joined(headers: &HeaderMap, name: &str) -> Option<Vec<u8>> {
    let values = Vec::from_iter(
        headers
            .get_all(name)
            .iter()
            .map(|it| it.as_bytes().trim_ascii()),
    );
    (!values.is_empty()).then(|| values.join(&b", "[..]))
}

fn dictionary(headers: &HeaderMap, name: &str) -> Result<Dictionary, Rejection> {
    let text = joined(headers, name).filter(|text| !text.is_empty());
    let text = text.ok_or_else(|| {
        Rejection::new(
            Code::MissingSignature,
            format!("the header `{name}` is missing"),
        )
    })?;
    Parser::new(&text).parse().map_err(|_| {
        Rejection::malformed_signature(format!(
            "the header `{name}` is not a structured dictionary"
        ))
    })
}

fn bytes(entry: &ListEntry) -> Option<&[u8]> {
    match entry {
        ListEntry::Item(item) => item.bare_item.as_byte_sequence(),
        ListEntry::InnerList(_) => None,
    }
}

fn has_digest(view: &View<'_>) -> Result<(), Rejection> {
    let digests = dictionary(view.headers.map(), CONTENT_DIGEST)?;
    let claimed = |name: &str| {
        digests
            .get(name)
            .map(|entry| bytes(entry).unwrap_or_default())
    };
    let holds = match (claimed("sha-256"), claimed("sha-512")) {
        (Some(digest), _) => equal(digest, &Sha256::digest(view.body)),
        (_, Some(digest)) => equal(digest, &Sha512::digest(view.body)),
        _ => false,
    };
    holds.then_some(()).ok_or_else(|| {
        Rejection::bad_signature("`content-digest` is not the SHA-256 or SHA-512 of this body")
    })
}

impl Check<'_> {
    /// One good signature is enough, if it covers all that is `required`.
    pub(super) fn http_message(
        &self,
        required: &[String],
        view: View<'_>,
    ) -> Result<Authentic, Rejection> {
        let from = &self.scheme.from;
        let name = from
            .headers()
            .next()
            .ok_or_else(|| unusable(from, &Found::Absent))?;
        let signatures = dictionary(view.headers.map(), name.as_str())?;
        let inputs = dictionary(view.headers.map(), SIGNATURE_INPUT)?;
        let limit = self.settings.limits.signatures;
        if signatures.len() > limit {
            return Err(Rejection::malformed_signature(format!(
                "the request has more than {limit} signatures"
            )));
        }
        let mut refusal: Option<Rejection> = None;
        for (label, signature) in &signatures {
            let (Some(signature), Some(ListEntry::InnerList(input))) =
                (bytes(signature), inputs.get(label))
            else {
                continue;
            };
            match self.labelled(required, signature, input, &view) {
                Ok(authentic) => return has_digest(&view).map(|()| authentic),
                Err(later) => {
                    refusal = refusal
                        .into_iter()
                        .chain([later])
                        .max_by_key(Rejection::progress)
                }
            }
        }
        Err(refusal.unwrap_or_else(|| {
            Rejection::malformed_signature(format!(
                "{from} has no signature that `{SIGNATURE_INPUT}` describes"
            ))
        }))
    }

    fn labelled(
        &self,
        required: &[String],
        signature: &[u8],
        input: &InnerList,
        view: &View<'_>,
    ) -> Result<Authentic, Rejection> {
        let components = components(input, required)?;
        let text = |name: &str| Some(input.params.get(name)?.as_string()?.as_str());
        let seconds =
            |name: &str| u64::try_from(i64::from(input.params.get(name)?.as_integer()?)).ok();
        let created = seconds("created").map(Duration::from_secs);
        if created.is_none() {
            return Err(Rejection::malformed_signature(
                "the signature has no `created` time",
            ));
        }
        let algorithm = self.scheme.algorithm;
        let candidates = Candidates::of(algorithm, signature.to_vec())
            .filter(|_| text("alg").is_none_or(|name| Some(name) == algorithm.http_name()));
        let mut candidates = candidates.ok_or_else(|| {
            Rejection::malformed_signature(format!("the signature is not {}", algorithm.name()))
        })?;
        candidates.name_key(text("keyid").map(str::to_owned));

        let url = match self.settings.signed_url(self.request) {
            Err(rejection) if self.scheme.signed.has_url => return Err(rejection),
            url => url.unwrap_or(self.request.url.unwrap_or_default().into()),
        };
        let target = Target {
            method: self.request.method,
            url: &url,
            headers: view.headers.map(),
        };
        let parameters = vec![ListEntry::InnerList(input.clone())].serialize();
        let base = target.base(&components, &parameters.unwrap_or_default()).ok_or_else(|| {
            Rejection::new(
                Code::MissingSignature,
                "a component that the signature covers is missing or unknown, or needs `public_url`",
            )
        })?;
        let message = Message::of(&base);
        let entry = self.entry_that_signed(&message, &candidates, view, created)?;
        let entry = entry.ok_or_else(|| self.mismatch())?;
        self.within_lifetime(created, None, seconds("expires"))?;
        Ok(Authentic {
            entry,
            signed_at: created,
            digest: (!self.scheme.coverage.id()).then(|| Box::new(message.sha256())),
            claims: None,
            is_foreign: self.is_foreign(view),
        })
    }
}

/// The sender chooses what it signs, and could choose nothing.
fn components<'i>(input: &'i InnerList, required: &[String]) -> Result<Vec<&'i str>, Rejection> {
    let mut names = Vec::new();
    for item in &input.items {
        let name = item.bare_item.as_string().map(|name| name.as_str());
        let is_usable = |name: &&str| {
            item.params.is_empty() && !names.contains(name) && names.len() < MAX_COMPONENTS
        };
        let name = name.filter(is_usable).ok_or_else(|| {
            Rejection::malformed_signature(format!(
                "the signature's components must be at most {MAX_COMPONENTS} different names, without parameters"
            ))
        })?;
        names.push(name);
    }
    match required.iter().find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(Rejection::malformed_signature(format!(
            "the signature does not cover `{name}`"
        ))),
        None => Ok(names),
    }
}
