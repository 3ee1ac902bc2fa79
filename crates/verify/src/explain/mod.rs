//! Finds the known mistake that makes a signature fail, by undoing each until one verifies.

mod body;
mod cause;
mod explanation;
mod search;
mod secret;
mod time;
mod url;

use std::fmt;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::rehearse::Wire;
use crate::{Code, ConfigError, IntoProfile, Profile, Request, Secret, Verifier, VerifierBuilder};
pub use cause::Cause;
pub use explanation::{Explanation, Mistake};
use search::Search;

/// Says why a request fails to verify, and how to mend it.
///
/// It tries up to some thousands of variants of the request, so it is for tests and for looking into a fault.
/// Never call it on requests as they arrive, and never accept a request because it found a cause.
///
/// ```
/// use oncehook_verify::{Cause, Draft, Explainer, Request, Signer};
///
/// let sent = Signer::new("github", ["example"])?.sign(Draft::new(r#"{"a": 1}"#))?;
/// let rebuilt = Request::new(sent.headers(), r#"{"a":1}"#);
///
/// let explanation = Explainer::new("github", ["example"]).explain(rebuilt)?;
/// assert_eq!(explanation.mistakes()[0].cause(), Cause::BodyReserialised);
/// # Ok::<(), oncehook_verify::ConfigError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Explainer {
    profile: Result<Profile, ConfigError>,
    secrets: Vec<Zeroizing<String>>,
    tolerance: Option<Duration>,
    public_url: Option<String>,
    endpoint_id: Option<String>,
    scopes: Vec<String>,
    audience: Option<String>,
}

impl Explainer {
    /// Takes the secrets as the receiver has them, slips and all.
    pub fn new(
        profile: impl IntoProfile,
        secrets: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let own =
            |secret: &str| Zeroizing::new(secret.trim_start_matches('\u{feff}').trim().to_owned());
        Self {
            profile: profile.into_profile(),
            secrets: secrets
                .into_iter()
                .map(|secret| own(secret.as_ref()))
                .collect(),
            tolerance: None,
            public_url: None,
            endpoint_id: None,
            scopes: Vec::new(),
            audience: None,
        }
    }

    /// The receiver's window, if it is not the profile's.
    pub fn tolerance(mut self, tolerance: Duration) -> Self {
        self.tolerance = Some(tolerance);
        self
    }

    /// The receiver's `public_url`.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.public_url = Some(url.into());
        self
    }

    /// The receiver's `endpoint_id`.
    pub fn endpoint_id(mut self, id: impl Into<String>) -> Self {
        self.endpoint_id = Some(id.into());
        self
    }

    /// The receiver's `scopes`, where one key signs for all of the provider's customers.
    pub fn scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// The receiver's `audience`.
    pub fn audience(mut self, audience: impl Into<String>) -> Self {
        self.audience = Some(audience.into());
        self
    }

    /// Verifies `request` and, if that fails, looks for the cause.
    ///
    /// # Errors
    /// If a setting is wrong, or a secret is unusable in a way that no known mistake accounts for.
    pub fn explain(&self, request: Request<'_>) -> Result<Explanation, ConfigError> {
        let profile = self.profile.clone()?;
        // It holds the settings while the given secrets may be unusable.
        let stand_in = self.stand_in(&profile)?;
        let now = stand_in.now(&request);
        let wire = Wire {
            method: request
                .method
                .parse()
                .map_err(|_| ConfigError::new("method", "is not an HTTP method"))?,
            url: self.url(&profile, &request)?,
            headers: request.headers().clone(),
            body: request.body.clone(),
        };
        let given = self.verifier(&profile, self.secrets.iter().map(|secret| secret.as_str()));
        let rejection = given.as_ref().ok().map(|verifier| {
            verifier
                .verify(
                    Request {
                        keys: request.keys,
                        ..wire.request()
                    }
                    .at(now),
                )
                .err()
        });
        let mut explanation = match &rejection {
            Some(None) => return Ok(Explanation::of_valid()),
            Some(Some(rejection)) if rejection.is_for_good() => {
                return Ok(Explanation::of_final(rejection));
            }
            Some(Some(rejection)) => Explanation::of(Some(rejection.code()), rejection.to_string()),
            None => Explanation::of(None, "the secret is not usable as it is".to_owned()),
        };
        let search = Search::new(self, given.as_ref().unwrap_or(&stand_in), wire, now);
        search.with_keys(request.keys).run(&mut explanation);
        let lacking = rejection
            .flatten()
            .filter(|why| why.code() == Code::KeyUnavailable);
        if let Some(rejection) = lacking.filter(|_| explanation.mistakes().is_empty()) {
            // Without the key, nothing was ruled out.
            return Ok(Explanation::of_final(&rejection));
        }
        match given {
            Err(error) if explanation.mistakes().is_empty() => Err(error),
            _ => Ok(explanation),
        }
    }

    /// The URL that the receiver takes to be signed.
    fn url(&self, profile: &Profile, request: &Request<'_>) -> Result<String, ConfigError> {
        let arrived = request.url.unwrap_or_default();
        let Some(public_url) = &self.public_url else {
            return Ok(arrived.to_owned());
        };
        let receiver = Verifier::builder_for_tenants(profile).public_url(public_url);
        if public_url.contains("{tenant}") {
            return Err(ConfigError::new(
                "public_url",
                "holds `{tenant}`, which needs `tenant_secrets`",
            ));
        }
        let receiver = self.with_stand_in_id(receiver).build_for_anyone()?;
        Ok(receiver
            .settings
            .signed_url(request)
            .map_or(arrived.to_owned(), |url| url.into_owned()))
    }

    fn verifier(
        &self,
        profile: &Profile,
        secrets: impl IntoIterator<Item = impl Into<Secret>>,
    ) -> Result<Verifier, ConfigError> {
        let builder = Verifier::builder(profile, secrets);
        let builder = (self.endpoint_id.iter()).fold(builder, VerifierBuilder::endpoint_id);
        self.built(profile, builder)
    }

    /// A verifier with these settings, under which nothing verifies.
    fn stand_in(&self, profile: &Profile) -> Result<Verifier, ConfigError> {
        self.built(
            profile,
            self.with_stand_in_id(Verifier::builder_for_tenants(profile)),
        )
    }

    fn with_stand_in_id(&self, builder: VerifierBuilder) -> VerifierBuilder {
        builder.endpoint_id(self.endpoint_id.as_deref().unwrap_or("unknown"))
    }

    fn built(&self, profile: &Profile, builder: VerifierBuilder) -> Result<Verifier, ConfigError> {
        let scopes = self.scopes.iter().filter(|_| profile.needs_scopes());
        let audience = self.audience.as_ref().or(self.public_url.as_ref());
        let builder = audience
            .into_iter()
            .fold(builder.scopes(scopes), VerifierBuilder::audience);
        (self.tolerance.into_iter())
            .fold(builder, VerifierBuilder::tolerance)
            .build_for_anyone()
    }

    /// The built-in profiles other than `own` whose well-formed signature the request carries,
    /// each with whether one of the secrets verifies it.
    fn other_providers(
        &self,
        own: &Profile,
        request: &Request<'_>,
    ) -> Vec<(&'static str, Option<Verifier>)> {
        let fits = |name: &'static str| {
            let profile = Profile::builtin(name)
                .ok()
                .filter(|profile| profile.name() != own.name())?;
            let usable = self
                .secrets
                .iter()
                .filter_map(|secret| self.verifier(&profile, [secret.as_str()]).ok())
                .filter(|verifier| !verifier.fetches_keys());
            let mut usable = usable.peekable();
            let any = match usable.peek() {
                Some(verifier) => verifier.clone(),
                None => self.stand_in(&profile).ok()?,
            };
            let judge = |verifier: &Verifier| verifier.authenticate(request, verifier.now(request));
            let verifying = usable.find(|verifier| judge(verifier).is_ok());
            let is_well_formed = || judge(&any).is_err_and(|why| why.code() == Code::BadSignature);
            (verifying.is_some() || is_well_formed()).then_some((name, verifying))
        };
        Profile::builtin_names().filter_map(fits).collect()
    }
}

impl fmt::Debug for Explainer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Explainer")
            .field("profile", &self.profile)
            .finish_non_exhaustive()
    }
}
