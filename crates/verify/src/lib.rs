//! Verify, sign and identify webhooks from any provider.
//!
//! A provider is data: a [`Profile`] says where the signature is, which bytes it covers and what
//! identifies an event. One engine verifies and signs from it, with no I/O and no async runtime.
//!
//! ```
//! use oncehook_verify::{Draft, Request, Signer, Verifier};
//!
//! let verifier = Verifier::new("stripe", ["whsec_example"])?;
//!
//! // Stand in for Stripe.
//! let draft = Draft::new(r#"{"id":"evt_1","type":"invoice.paid"}"#);
//! let sent = Signer::new("stripe", ["whsec_example"])?.sign(draft)?;
//!
//! let verified = verifier.verify(Request::new(sent.headers(), sent.body().clone()))?;
//! let identified = verified.identify(sent.headers());
//! assert_eq!(identified.events[0].id(), "evt_1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod batch;
mod clock;
mod condition;
mod content;
mod coverage;
mod credentials;
mod draft;
mod error;
mod explain;
mod handshake;
mod headers;
mod identity;
mod json;
mod kept;
mod keys;
mod nesting;
mod oddities;
mod pattern;
mod payload;
mod place;
mod profile;
#[doc(hidden)]
pub mod rehearse;
mod request;
mod safe_headers;
mod scan;
mod secret;
mod signature;
mod signer;
#[doc(hidden)]
pub mod toml_lines;
mod verified;
mod verifier;

pub use clock::Clock;
#[doc(hidden)]
pub use content::ContentRule;
pub use coverage::Coverage;
pub use draft::Draft;
#[doc(hidden)]
pub use error::nearest;
pub use error::{Code, ConfigError, Rejection};
pub use explain::{Cause, Explainer, Explanation, Mistake};
pub use handshake::FollowUp;
#[doc(hidden)]
pub use headers::RawHeaders;
#[doc(hidden)]
pub use identity::Likeness;
pub use identity::{Identified, Identity};
#[doc(hidden)]
pub use json::FieldPath;
#[doc(hidden)]
pub use kept::KeptRequest;
pub use keys::{KeyCache, KeyError, KeyRequest, KeySet};
#[doc(hidden)]
pub use pattern::{Pattern, best_match};
pub use payload::PayloadError;
#[doc(hidden)]
pub use profile::{About, Checked};
pub use profile::{IntoProfile, Profile};
pub use request::Request;
pub use secret::{Secret, SecretPair};
#[doc(hidden)]
pub use signer::Stored;
pub use signer::{Signer, SignerBuilder};
pub use verified::Verified;
pub use verifier::{Arrival, Verifier, VerifierBuilder};
