//! Keys, prepared once from a secret's text.

#[cfg(feature = "public-key")]
use std::sync::Arc;

use ed25519_dalek::Signer as _;
use hmac::{Hmac, KeyInit, Mac};
use p256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use p256::pkcs8::DecodePrivateKey;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use super::candidates::Candidates;
use super::encoding::Encoding;
use super::generate::GENERATED_MARK;
use super::message::Message;
#[cfg(feature = "public-key")]
use super::public::{self, RsaPublic, chain::Root, issue::Certified};
use super::{Algorithm, Format, Scheme};
use crate::keys::{Validity, jwk};

/// Which half of a key pair a secret is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Verify,
    Sign,
}

/// Key material. Each kind wipes itself on drop.
#[derive(Clone)]
pub(crate) enum Key {
    HmacSha1(Hmac<Sha1>),
    HmacSha256(Hmac<Sha256>),
    HmacSha512(Box<Hmac<Sha512>>),
    Token(Zeroizing<Vec<u8>>),
    Ed25519Public(Box<ed25519_dalek::VerifyingKey>),
    Ed25519Private(Box<ed25519_dalek::SigningKey>),
    P256Public(p256::ecdsa::VerifyingKey),
    P256Private(p256::ecdsa::SigningKey),
    #[cfg(feature = "public-key")]
    RsaPublic(Arc<RsaPublic>),
    #[cfg(feature = "public-key")]
    RsaPrivate(Arc<rsa::PrivateKey>),
    /// Vouches for the keys that requests bring with them.
    #[cfg(feature = "public-key")]
    Root(Arc<Root>),
    #[cfg(feature = "public-key")]
    Certified(Arc<Certified>),
    /// It is hashed after the signed bytes.
    Suffix(Zeroizing<Vec<u8>>),
    /// Stands for the keys that the provider serves, with the credentials that it wants for them.
    Served(Zeroizing<String>),
    /// Verifies nothing.
    Nothing,
}

/// The bytes that a secret's text stands for under `scheme`, or what is wrong with it.
pub(crate) fn decode(
    scheme: &Scheme,
    text: &str,
    role: Role,
) -> Result<Zeroizing<Vec<u8>>, String> {
    let mut text = text;
    if scheme.algorithm.has_public_key() {
        if scheme.marks_generated {
            text = text.strip_prefix(GENERATED_MARK).unwrap_or(text);
        }
        if text.starts_with(PEM_START) {
            return unarmoured(text).ok_or_else(|| "is not valid PEM".to_owned());
        }
        if text.starts_with('{') {
            return Ok(Zeroizing::new(text.into()));
        }
    } else if text.starts_with(PEM_START) && !matches!(scheme.format, Format::List) {
        // These formats let a sender choose, and anyone could sign with a public key that is taken for a secret.
        return Err(
            "is a key in PEM, but this profile takes a shared secret; set its `algorithm`"
                .to_owned(),
        );
    }
    if scheme.algorithm == Algorithm::Token
        && scheme.prefix.ends_with(' ')
        && text.starts_with(&scheme.prefix)
    {
        return Err(format!(
            "starts with `{}`, which is not part of the secret; remove it",
            scheme.prefix
        ));
    }
    if scheme.is_basic_auth() && !text.contains(':') {
        return Err("must be `user:password`, not encoded".to_owned());
    }
    let prefix = scheme.prefix_for(role);
    let bare = text.strip_prefix(prefix).unwrap_or(text);
    if bare.is_empty() {
        return Err(format!("has nothing after `{prefix}`"));
    }
    let bare = if scheme.keep_prefix { text } else { bare };
    scheme.secret_encoding.decode(bare).ok_or_else(|| {
        let after = if bare.len() < text.len() {
            format!(" after `{prefix}`")
        } else {
            String::new()
        };
        format!(
            "is not valid {}{after}",
            scheme.secret_encoding.encoding().name()
        )
    })
}

pub(crate) const PEM_START: &str = "-----BEGIN ";

/// The bytes of the first PEM block, or of plain base64. Line breaks may be anywhere, or missing.
pub(crate) fn unarmoured(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let content = match text.split_once(PEM_START) {
        Some((_, block)) => block.split("-----").nth(1)?,
        None => text,
    };
    let joined = Zeroizing::new(content.split_whitespace().collect::<String>());
    Encoding::Base64.decode(joined.as_bytes())
}

/// The key in a certificate or a `SubjectPublicKeyInfo`.
pub(crate) fn public_of_der(der: &[u8]) -> Option<(Key, Validity)> {
    #[cfg(feature = "public-key")]
    return public::of_der(der);
    #[cfg(not(feature = "public-key"))]
    {
        let key = p256::pkcs8::DecodePublicKey::from_public_key_der(der).ok()?;
        Some((Key::P256Public(key), crate::keys::ALWAYS))
    }
}

impl Scheme {
    pub(super) fn is_basic_auth(&self) -> bool {
        self.algorithm == Algorithm::Token && self.prefix.eq_ignore_ascii_case("Basic ")
    }

    /// What a secret starts with in this role.
    pub(crate) fn prefix_for(&self, role: Role) -> &str {
        match role {
            Role::Sign if self.algorithm.has_public_key() => &self.private_prefix,
            _ => &self.secret_prefix,
        }
    }
}

pub(crate) fn keyed<M: KeyInit>(bytes: &[u8]) -> M {
    M::new_from_slice(bytes).expect("HMAC takes a key of any length")
}

impl Key {
    pub(crate) fn new(scheme: &Scheme, bytes: &[u8], role: Role) -> Result<Self, &'static str> {
        Ok(match scheme.algorithm {
            Algorithm::HmacSha1 => Self::HmacSha1(keyed(bytes)),
            Algorithm::HmacSha256 => Self::HmacSha256(keyed(bytes)),
            Algorithm::HmacSha512 => Self::HmacSha512(Box::new(keyed(bytes))),
            Algorithm::Token => Self::Token(Zeroizing::new(bytes.to_vec())),
            Algorithm::Sha1WithSecret | Algorithm::Sha256WithSecret => {
                Self::Suffix(Zeroizing::new(bytes.to_vec()))
            }
            _ if role == Role::Verify => Self::public(scheme, bytes)?,
            _ => Self::private(scheme, bytes)?,
        })
    }

    fn public(scheme: &Scheme, bytes: &[u8]) -> Result<Self, &'static str> {
        #[cfg(feature = "public-key")]
        if scheme.chain().is_some() {
            let root = Root::new(bytes).ok_or("is not a root certificate")?;
            return Ok(Self::Root(Arc::new(root)));
        }
        let key = Self::ed25519(bytes)
            .or_else(|| Some(public_of_der(bytes)?.0))
            .or_else(|| Some(jwk::read(&serde_json::from_slice(bytes).ok()?)?.key));
        match (key, scheme.algorithm) {
            (Some(key @ Self::Ed25519Public(_)), Algorithm::Ed25519) => Ok(key),
            (_, Algorithm::Ed25519) => Err("is not an Ed25519 public key of 32 bytes"),
            (Some(key @ Self::P256Public(_)), algorithm) if algorithm.is_p256() => Ok(key),
            (_, algorithm) if algorithm.is_p256() => Err("is not a P-256 public key"),
            #[cfg(feature = "public-key")]
            (Some(key @ Self::RsaPublic(_)), _) => Ok(key),
            _ => Err("is not an RSA public key or certificate of 2,048 to 8,192 bits"),
        }
    }

    fn private(scheme: &Scheme, bytes: &[u8]) -> Result<Self, &'static str> {
        #[cfg(feature = "public-key")]
        if scheme.algorithm.is_rsa() {
            return public::rsa_private(bytes).ok_or(
                "is not an RSA private key of 2,048 to 8,192 bits; signing needs the private key",
            );
        }
        if scheme.algorithm == Algorithm::Ed25519 {
            let key = match bytes.try_into() {
                Ok(pair) => ed25519_dalek::SigningKey::from_keypair_bytes(pair),
                Err(_) => ed25519_dalek::SigningKey::try_from(bytes),
            };
            let key = key.map_err(|_| "is not an Ed25519 private key of 32 or 64 bytes")?;
            return Ok(Self::Ed25519Private(Box::new(key)));
        }
        let key = p256::ecdsa::SigningKey::from_pkcs8_der(bytes)
            .map_err(|_| "is not a P-256 private key in PKCS #8; signing needs the private key")?;
        #[cfg(feature = "public-key")]
        if let Some(rule) = scheme.chain() {
            let own = Certified::under(&key, rule).ok_or("can issue no certificates")?;
            return Ok(Self::Certified(Arc::new(own)));
        }
        Ok(Self::P256Private(key))
    }

    pub(crate) fn ed25519(bytes: &[u8]) -> Option<Self> {
        let key = ed25519_dalek::VerifyingKey::try_from(bytes).ok()?;
        (!key.is_weak()).then(|| Self::Ed25519Public(Box::new(key)))
    }

    pub(crate) fn p256(point: &[u8]) -> Option<Self> {
        let key = p256::ecdsa::VerifyingKey::from_sec1_bytes(point);
        key.ok().map(Self::P256Public)
    }

    /// Whether any candidate is this key's signature of `message`. A fetched key can be of another
    /// kind than `algorithm` needs, and then verifies nothing.
    #[inline]
    pub(crate) fn verifies(
        &self,
        algorithm: Algorithm,
        message: &Message<'_>,
        candidates: &Candidates<'_>,
    ) -> bool {
        match self {
            Self::HmacSha1(key) => is_among(&mac(key, message), candidates),
            Self::HmacSha256(key) => is_among(&mac(key, message), candidates),
            Self::HmacSha512(key) => is_among(&mac(&**key, message), candidates),
            _ => self.verifies_otherwise(algorithm, message, candidates),
        }
    }

    #[inline(never)]
    fn verifies_otherwise(
        &self,
        algorithm: Algorithm,
        message: &Message<'_>,
        candidates: &Candidates<'_>,
    ) -> bool {
        let mut signatures = candidates.iter().map(|candidate| candidate.bytes());
        match self {
            Self::Token(token) => is_among(&Sha256::digest(&**token), candidates),
            Self::Suffix(secret) => is_among(&hash(algorithm, message, secret), candidates),
            Self::Ed25519Public(key) if algorithm == Algorithm::Ed25519 => {
                let bytes = message.joined();
                (signatures.flat_map(ed25519_dalek::Signature::from_slice))
                    .any(|signature| key.verify_strict(&bytes, &signature).is_ok())
            }
            #[cfg(feature = "public-key")]
            Self::P256Public(key)
                if matches!(algorithm, Algorithm::EcdsaP256 | Algorithm::EcdsaP256Fixed) =>
            {
                let (point, bytes) = (key.to_sec1_bytes(), message.joined());
                let is_der = algorithm == Algorithm::EcdsaP256;
                signatures.any(|signature| public::p256_verifies(&point, is_der, &bytes, signature))
            }
            Self::P256Public(key) if algorithm.is_p256() => {
                let digest = hash(algorithm, message, &[]);
                signatures.any(|bytes| {
                    let signature = match algorithm {
                        Algorithm::EcdsaP256Fixed => p256::ecdsa::Signature::from_slice(bytes),
                        _ => p256::ecdsa::Signature::from_der(bytes),
                    };
                    signature.is_ok_and(|signature| key.verify_prehash(&digest, &signature).is_ok())
                })
            }
            #[cfg(feature = "public-key")]
            Self::RsaPublic(key) => {
                let bytes = message.joined();
                (candidates.rsa().iter())
                    .any(|signature| public::rsa_verifies(key, algorithm, &bytes, signature))
            }
            _ => false,
        }
    }

    /// The signature of `message`, or `None` for a public key.
    pub(crate) fn sign(&self, algorithm: Algorithm, message: &Message<'_>) -> Option<Vec<u8>> {
        Some(match self {
            Self::HmacSha1(key) => mac(key, message).to_vec(),
            Self::HmacSha256(key) => mac(key, message).to_vec(),
            Self::HmacSha512(key) => mac(&**key, message).to_vec(),
            Self::Token(token) => token.to_vec(),
            Self::Suffix(secret) => hash(algorithm, message, secret),
            Self::Ed25519Private(key) => key.sign(&message.joined()).to_bytes().to_vec(),
            Self::P256Private(key) => {
                let signature: p256::ecdsa::Signature =
                    key.sign_prehash(&hash(algorithm, message, &[])).ok()?;
                match algorithm {
                    Algorithm::EcdsaP256Fixed => signature.to_bytes().to_vec(),
                    _ => signature.to_der().as_bytes().to_vec(),
                }
            }
            #[cfg(feature = "public-key")]
            Self::RsaPrivate(key) => public::rsa_sign(key, algorithm, &message.joined())?,
            #[cfg(feature = "public-key")]
            Self::Certified(own) => own.key.sign(algorithm, message)?,
            _ => return None,
        })
    }

    /// The key that checks what this one signs.
    pub(crate) fn verifying_half(&self) -> Self {
        match self {
            Self::Ed25519Private(key) => Self::Ed25519Public(Box::new(key.verifying_key())),
            Self::P256Private(key) => Self::P256Public(*key.verifying_key()),
            #[cfg(feature = "public-key")]
            Self::RsaPrivate(key) => public::rsa_half(key),
            #[cfg(feature = "public-key")]
            Self::Certified(own) => {
                Root::new(&own.chain[2]).map_or(Self::Nothing, |root| Self::Root(Arc::new(root)))
            }
            shared => shared.clone(),
        }
    }

    pub(crate) fn ed25519_public_bytes(&self) -> Option<[u8; 32]> {
        match self {
            Self::Ed25519Public(key) => Some(key.to_bytes()),
            Self::Ed25519Private(key) => Some(key.verifying_key().to_bytes()),
            _ => None,
        }
    }
}

/// Inlined, so that each comparison is compiled for its length.
#[inline(always)]
fn is_among(expected: &[u8], candidates: &Candidates<'_>) -> bool {
    let mut found = false;
    for candidate in candidates.iter() {
        found |= equal(expected, candidate.bytes());
    }
    found
}

/// The SHA-1 or SHA-256, as `algorithm` has it, of `message` and then `suffix`.
fn hash(algorithm: Algorithm, message: &Message<'_>, suffix: &[u8]) -> Vec<u8> {
    fn of<D: Digest>(message: &Message<'_>, suffix: &[u8]) -> Vec<u8> {
        let mut digest = D::new();
        message.feed(|piece| digest.update(piece));
        digest.chain_update(suffix).finalize().to_vec()
    }
    match algorithm {
        Algorithm::Sha1WithSecret | Algorithm::EcdsaP256Sha1 => of::<Sha1>(message, suffix),
        _ => of::<Sha256>(message, suffix),
    }
}

#[inline]
fn mac<M: Mac + Clone>(key: &M, message: &Message<'_>) -> hmac::digest::Output<M> {
    let mut mac = key.clone();
    message.feed(|piece| mac.update(piece));
    mac.finalize().into_bytes()
}

/// Constant-time equality. The differences are gathered first, as `subtle` pays for a barrier on each element.
#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    let differences = a.iter().zip(b).fold(0, |found, (a, b)| found | (a ^ b));
    std::hint::black_box(differences).ct_eq(&0).into()
}
