//! Distinct, signed deliveries. They are signed here, cheaply and apart from the code under test.

use std::fmt::Write;
use std::time::SystemTime;

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use http::HeaderMap;
use sha2::Sha256;

pub(crate) const SECRET: &str = "whsec_YmVuY2htYXJrLWJlbmNobWFyay1iZW5jaG1hcmsh";
pub(crate) const KIB: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scheme {
    StandardWebhooks,
    Stripe,
    /// Its id is unsigned, so each event has a second key.
    GitHub,
}

impl Scheme {
    pub(crate) fn provider(self) -> &'static str {
        match self {
            Self::StandardWebhooks => "standard-webhooks",
            Self::Stripe => "stripe",
            Self::GitHub => "github",
        }
    }

    pub(crate) fn keyed_mac(self) -> Hmac<Sha256> {
        let decoded = BASE64_STANDARD
            .decode(&SECRET["whsec_".len()..])
            .expect("the secret is base64");
        let key = if self == Self::StandardWebhooks {
            &decoded[..]
        } else {
            SECRET.as_bytes()
        };
        Hmac::new_from_slice(key).expect("HMAC takes any key")
    }
}

#[derive(Clone)]
pub(crate) struct Deliveries {
    scheme: Scheme,
    mac: Hmac<Sha256>,
    /// All of the body that follows the id.
    rest: String,
}

pub(crate) struct Delivery {
    pub(crate) id: String,
    pub(crate) headers: Vec<(&'static str, String)>,
    pub(crate) body: String,
}

impl Deliveries {
    /// Each body is a JSON invoice of `size` bytes.
    pub(crate) fn new(scheme: Scheme, size: usize) -> Self {
        let size = size - r#"{"id":"""#.len() - 32;
        let mut rest = String::from(r#","type":"invoice.paid","data":{"lines":["#);
        for line in (0..).take(size.saturating_sub(128) / 80) {
            let _ = write!(
                rest,
                r#"{{"line":"il_{line:06}","amount":4200,"currency":"eur","taxable":true,"note":null}},"#
            );
        }
        let padding = size.saturating_sub(rest.len() + r#"""]}}"#.len());
        let _ = write!(rest, r#""{}"]}}}}"#, "x".repeat(padding));
        Self {
            scheme,
            mac: scheme.keyed_mac(),
            rest,
        }
    }

    /// Its id is random, which is the costly case for an index.
    pub(crate) fn next(&self) -> Delivery {
        self.with_id(random_id())
    }

    /// The same id gives the same body, signed afresh, as in a provider's retry.
    pub(crate) fn with_id(&self, id: String) -> Delivery {
        let body = [r#"{"id":""#, &id, "\"", &self.rest].concat();
        let time = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs()
            .to_string();
        let sign = |before: &[&str]| {
            let mut mac = self.mac.clone();
            before
                .iter()
                .chain([&&body[..]])
                .for_each(|part| mac.update(part.as_bytes()));
            mac.finalize().into_bytes()
        };
        let mut headers = match self.scheme {
            Scheme::StandardWebhooks => vec![
                (
                    "webhook-signature",
                    format!(
                        "v1,{}",
                        BASE64_STANDARD.encode(sign(&[&id, ".", &time, "."]))
                    ),
                ),
                ("webhook-id", id.clone()),
                ("webhook-timestamp", time),
            ],
            Scheme::Stripe => vec![(
                "stripe-signature",
                format!("t={time},v1={}", hex::encode(sign(&[&time, "."]))),
            )],
            Scheme::GitHub => vec![
                (
                    "x-hub-signature-256",
                    format!("sha256={}", hex::encode(sign(&[]))),
                ),
                ("x-github-delivery", id.clone()),
                ("x-github-event", "push".to_owned()),
            ],
        };
        headers.push(("content-type", "application/json".to_owned()));
        Delivery { id, headers, body }
    }
}

impl Delivery {
    pub(crate) fn header_map(&self) -> HeaderMap {
        let header = |(name, value): &(&'static str, String)| {
            (
                http::HeaderName::from_static(name),
                value.parse().expect("it is plain text"),
            )
        };
        self.headers.iter().map(header).collect()
    }
}

pub(crate) fn random_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
