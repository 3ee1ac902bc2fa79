//! What single providers do that is not worth a general setting. A profile reaches each by name.
//!
//! Each provider has a file here. One that signs bytes of its own making implements [`OddPart`],
//! and is listed in [`PARTS`].

pub(crate) mod apple;
pub(crate) mod braintree;
mod contentful;
pub(crate) mod ebay;
mod gitea;
mod hook0;
mod hubspot;
mod mercado_pago;
mod paypal;
pub(crate) mod sns;
mod twilio;
pub(crate) mod woocommerce;
pub(crate) mod zoom;

use std::borrow::Cow;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;

use crate::Rejection;
use crate::place::{Place, View};
use crate::signature::message::Inputs;

pub(crate) const PARTS: [&dyn OddPart; 8] = [
    &hubspot::Url,
    &twilio::Request,
    &gitea::Payload,
    &paypal::Checksum,
    &sns::Fields,
    &mercado_pago::Ids,
    &contentful::Request,
    &hook0::Headers,
];

/// A placeholder of `signed` that is worked out from the request.
pub(crate) trait OddPart: Debug + RefUnwindSafe + Sync {
    /// What stands between the braces.
    fn name(&self) -> &'static str;

    /// What it stands for.
    fn bytes<'a>(&self, inputs: &Inputs<'a>) -> Result<Cow<'a, [u8]>, Rejection>;

    fn covers_url(&self) -> bool;

    fn covers_body(&self) -> bool;

    /// The single values that it signs.
    fn places(&self) -> &'static [Place] {
        &[]
    }

    /// Which other requests give the same bytes.
    fn leeway(&self) -> Leeway {
        Leeway::None
    }

    /// The other ways in which the provider may have written the URL that it signed.
    fn other_urls(&self, _url: &str) -> Vec<String> {
        Vec::new()
    }

    /// The one `name=value` of a query that it covers, where it does not cover the URL.
    fn signed_parameter<'q>(&self, _query: &'q str, _body: &[u8]) -> Option<&'q str> {
        None
    }

    /// A parameter that a signer must put in the URL first.
    fn parameter_to_add(&self, _query: &str, _body: &[u8]) -> Option<(&'static str, String)> {
        None
    }

    /// A header that a signer must set first.
    fn header_to_add(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// An entry that a signer must put in the signature's header.
    fn entry_to_add(&self) -> Option<&'static str> {
        None
    }
}

/// The value of a header that a request lists as signed. The name is a stranger's, so no refusal quotes it.
fn listed_header<'a>(view: &View<'a>, name: &str) -> Result<&'a [u8], Rejection> {
    let mut values = view.headers.map().get_all(name).iter();
    match (values.next(), values.next()) {
        (Some(value), None) => Ok(value.as_bytes()),
        _ => Err(Rejection::malformed_signature(
            "a header that the signature lists is missing or repeated",
        )),
    }
}

impl PartialEq for dyn OddPart {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for dyn OddPart {}

/// What a replay can change while its signature holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Leeway {
    None,
    /// The body's spelling, and so a key that is made from its bytes.
    Spelling,
    /// Where one field ends and the next starts, and so any key.
    Fields,
}
