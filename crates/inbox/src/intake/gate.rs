//! Everything that a request meets before the store: limits, its signature and handshakes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue};
use oncehook_support::text::printable;
use oncehook_verify::{Arrival, Request, Secret, Verified, Verifier};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::buffer::{BodyBuffer, Budget, DEFAULT_BUDGET};
use super::keys::Keys;
use super::tenants::{Denial, Tenants};
use super::{IncomingBody, KeyResolver, LookupError, TenantSecrets};
use crate::outcome::Refusal;
use crate::rejections::{RecentRejection, Rejections};
use crate::reply::correlation_id;
use crate::{Error, Outcome, Reply};

/// Caps and verifies requests, with no store. Alone it is the verify-only mount; each source has one too.
#[derive(Clone)]
pub struct Gate(Arc<Shared>);

struct Shared {
    name: Arc<str>,
    verifier: Verifier,
    keys: Keys,
    budget: Arc<Budget>,
    rejections: Arc<Rejections>,
    max_body: usize,
    body_timeout: Duration,
}

/// Sets up a [`Gate`].
#[must_use]
pub struct GateBuilder {
    pub(crate) name: Arc<str>,
    pub(crate) verifier: Verifier,
    pub(crate) budget: Arc<Budget>,
    pub(crate) rejections: Arc<Rejections>,
    max_body: usize,
    body_timeout: Duration,
    allow_unsigned_body: bool,
    tenant_secrets: Option<TenantSecrets>,
    resolver: Option<KeyResolver>,
}

/// An authentic request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passed {
    /// The proof, with the body.
    pub verified: Verified,
    /// What the answer's `X-Correlation-Id` should be.
    pub correlation_id: HeaderValue,
}

impl GateBuilder {
    /// The name in logs and metrics. The default is the provider's.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// The largest body, in bytes, as sent and when unpacked. The default is 25 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// The time for the whole body to arrive. The default is 30 s.
    pub fn body_timeout(mut self, timeout: Duration) -> Self {
        self.body_timeout = timeout;
        self
    }

    /// The bytes that all requests may hold at once. The default is 256 MiB.
    pub fn max_bodies_in_flight(mut self, bytes: usize) -> Self {
        self.budget = Budget::new(bytes);
        self
    }

    /// Allows a provider whose signature leaves the body out, as Mailgun's does. With no store to
    /// spend each signature in, whoever sees one request can send any body until its window ends.
    pub fn danger_allow_unsigned_body(mut self) -> Self {
        self.allow_unsigned_body = true;
        self
    }

    /// Gives each tenant its own secrets. The verifier must be [for tenants](Verifier::for_tenants).
    ///
    /// See [`TenantSecrets::new`] for what `lookup` gives, and when it is called.
    pub fn tenant_secrets<F>(self, lookup: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Option<Vec<Secret>>, LookupError>> + Send + 'static,
    {
        self.tenant_lookup(TenantSecrets::new(lookup))
    }

    /// [`tenant_secrets`](Self::tenant_secrets), from a value.
    pub fn tenant_lookup(mut self, lookup: TenantSecrets) -> Self {
        self.tenant_secrets = Some(lookup);
        self
    }

    /// Fetches keys with this, and not with one of its own.
    #[doc(hidden)]
    pub fn key_resolver(mut self, resolver: KeyResolver) -> Self {
        self.resolver = Some(resolver);
        self
    }

    /// Checks the settings.
    pub fn build(mut self) -> Result<Gate, Error> {
        self.verifier = self.verifier.with_max_body(self.max_body);
        let (profile, coverage) = (self.verifier.profile(), self.verifier.coverage());
        // A bearer token covers nothing, but is no weaker without a store than with one.
        // SNS signs every field that makes its event.
        let signs_event = coverage.body() || coverage.id() && profile.needs_scopes();
        if coverage.time() && !signs_event && !self.allow_unsigned_body {
            return Err(Error::config(format!(
                "{} does not sign its body, so only an inbox can stop a signature's reuse; \
                 mount it with one, or set danger_allow_unsigned_body",
                profile.name()
            )));
        }
        if self.max_body == 0 || self.body_timeout.is_zero() {
            return Err(Error::config(
                "max_body and body_timeout must be above zero",
            ));
        }
        if self.max_body > self.budget.room_for(self.max_body) {
            return Err(Error::config(
                "max_body is more than three quarters of max_bodies_in_flight, so the largest bodies could never be taken",
            ));
        }
        let own = || KeyResolver::new(&self.name, self.verifier.clock().clone());
        let resolver = self.resolver.unwrap_or_else(own);
        Ok(Gate(Arc::new(Shared {
            keys: Keys::new(self.verifier.clone(), self.tenant_secrets, resolver)?,
            name: self.name,
            verifier: self.verifier,
            budget: self.budget,
            rejections: self.rejections,
            max_body: self.max_body,
            body_timeout: self.body_timeout,
        })))
    }
}

impl Gate {
    #[doc(hidden)]
    pub const READ_TOO_SOON: &str = "something read or changed the request's body before oncehook, and the signature \
        covers those exact bytes. Put oncehook ahead of any middleware, hook or decorator that reads, parses or unpacks the body";

    /// Starts with the default limits.
    pub fn builder(verifier: Verifier) -> GateBuilder {
        GateBuilder {
            name: verifier.profile().name().into(),
            verifier,
            budget: Budget::new(DEFAULT_BUDGET),
            rejections: Arc::default(),
            max_body: 25 << 20,
            body_timeout: Duration::from_secs(30),
            allow_unsigned_body: false,
            tenant_secrets: None,
            resolver: None,
        }
    }

    /// Replaces the secrets, for every clone and from the next request on. List the newest first.
    ///
    /// # Errors
    /// If a secret is wrong, or there are tenants. Nothing has then changed.
    pub fn set_secrets(
        &self,
        secrets: impl IntoIterator<Item = impl Into<Secret>>,
    ) -> Result<(), Error> {
        let secrets = secrets.into_iter().map(Into::into).collect();
        self.0.keys.replace(&self.0.verifier, secrets)
    }

    /// Whether it has `tenant_secrets`.
    pub fn has_tenants(&self) -> bool {
        self.0.keys.tenants().is_some()
    }

    /// Drops what this process has cached of a tenant, so that its next request looks its secrets up.
    pub fn forget_tenant(&self, tenant: &str) {
        if let Some(tenants) = self.0.keys.tenants() {
            tenants.forget(tenant);
        }
    }

    /// Has the next request of every tenant look its secrets up.
    pub fn forget_tenants(&self) {
        if let Some(tenants) = self.0.keys.tenants() {
            tenants.forget_all();
        }
    }

    /// The verifier with which it was built, for its profile and settings. Its secrets may have been replaced.
    #[doc(hidden)]
    pub fn verifier(&self) -> &Verifier {
        &self.0.verifier
    }

    /// The largest body, in bytes.
    pub fn max_body(&self) -> usize {
        self.0.max_body
    }

    /// The time that a mount gives the whole body to arrive.
    pub fn body_timeout(&self) -> Duration {
        self.0.body_timeout
    }

    /// Checks that a server can verify with `verifier`. A mount sees only a request's path, and trusts no header for the rest.
    #[doc(hidden)]
    pub fn check_mountable(verifier: &Verifier) -> Result<(), Error> {
        if verifier.needs_public_url() {
            return Err(Error::config(format!(
                "public_url: {} signs the URL, so a mount needs it as the provider has it",
                verifier.profile().name()
            )));
        }
        Ok(())
    }

    /// The length that a request gives for its body. A chunked one gives none, whatever its `Content-Length`.
    #[doc(hidden)]
    pub fn declared_length(headers: &HeaderMap) -> Option<u64> {
        let length = headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        length.filter(|_| !headers.contains_key(TRANSFER_ENCODING))
    }

    /// Starts collecting a body. A declared length past the limit is refused unread.
    #[doc(hidden)]
    pub fn begin_body(&self, declared_length: Option<u64>) -> IncomingBody {
        let buffer = BodyBuffer::begin(&self.0.budget, self.0.max_body, declared_length);
        IncomingBody::new(buffer, declared_length, self.0.body_timeout)
    }

    /// The body that was collected, or the answer to its request.
    #[doc(hidden)]
    pub fn whole_body(&self, body: IncomingBody, headers: &HeaderMap) -> Result<Bytes, Reply> {
        body.finish()
            .map_err(|outcome| self.refuse(outcome, headers))
    }

    /// Answers a request whose body could not be collected.
    ///
    /// # Panics
    ///
    /// If `outcome` is no refusal.
    #[doc(hidden)]
    pub fn refuse(&self, outcome: Outcome, headers: &HeaderMap) -> Reply {
        let correlation_id = correlation_id(headers);
        let _span = self.span(&correlation_id).entered();
        if outcome == Outcome::BodyConsumed {
            tracing::error!("{}", Self::READ_TOO_SOON);
        }
        self.refused(&outcome.into(), correlation_id)
    }

    /// Verifies a request. The error is the answer to send instead: a refusal, or a handshake's.
    pub async fn check(&self, request: Request<'_>) -> Result<Passed, Reply> {
        let correlation_id = correlation_id(request.headers());
        let span = self.span(&correlation_id);
        let verified = self
            .screen(request, &correlation_id)
            .instrument(span.clone())
            .await
            .map_err(|mut reply| {
                if reply.take_offered_secret().is_some() {
                    span.in_scope(|| tracing::warn!("a handshake brought a secret, which only a mount with an inbox can keep for you to see"));
                }
                reply
            })?;
        span.in_scope(|| tracing::info!(key = verified.key_name(), "verified"));
        self.count("verified");
        Ok(Passed {
            verified,
            correlation_id,
        })
    }

    pub(crate) fn resolver(&self) -> &KeyResolver {
        &self.0.keys.resolver
    }

    pub(crate) fn tenants(&self) -> Option<&Tenants> {
        self.0.keys.tenants()
    }

    /// The verifier with the current secrets, if it takes no lookup. `tenant` is empty where there are none.
    pub(crate) fn verifier_at_hand(&self, tenant: &str) -> Option<Verifier> {
        match self.tenants() {
            Some(tenants) => tenants.at_hand(tenant),
            None => tenant.is_empty().then(|| self.0.keys.verifier()),
        }
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub(crate) fn span(&self, correlation_id: &HeaderValue) -> Span {
        let correlation_id = correlation_id.to_str().unwrap_or_default();
        tracing::info_span!(
            "webhook",
            source = &*self.0.name,
            correlation_id,
            tenant = Empty,
            event_id = Empty,
            key = Empty,
            outcome = Empty
        )
    }

    pub(crate) async fn screen(
        &self,
        request: Request<'_>,
        correlation_id: &HeaderValue,
    ) -> Result<Verified, Reply> {
        if request.body().len() > self.0.max_body {
            return Err(self.refused(&Outcome::BodyTooLarge.into(), correlation_id.clone()));
        }
        if let Some(tenant) = request
            .tenant()
            .filter(|name| self.has_tenants() && Verifier::is_tenant(name))
        {
            Span::current().record("tenant", &*printable(tenant));
        }
        match self.0.keys.judge(request).await {
            Ok(Arrival::Delivery(verified)) => Ok(verified),
            Ok(Arrival::Handshake(response)) => Err(self.answered(Reply::new(
                Outcome::Handshake,
                response,
                correlation_id.clone(),
            ))),
            Err(Denial::NoKeys(reason)) => {
                let refusal = Refusal {
                    outcome: Outcome::SecretsUnavailable,
                    detail: reason.to_owned(),
                };
                Err(self.refused(&refusal, correlation_id.clone()))
            }
            Err(Denial::Rejected(rejection)) => {
                if let Some(skew_seconds) = rejection.skew_seconds() {
                    tracing::warn!(
                        skew_seconds,
                        "an authentic request is outside the window, and its event may be lost"
                    );
                }
                Err(self.refused(&(&rejection).into(), correlation_id.clone()))
            }
        }
    }

    pub(crate) fn refused(&self, refusal: &Refusal, correlation_id: HeaderValue) -> Reply {
        let reply = Reply::refused_for(self.0.verifier.profile(), refusal, correlation_id);
        self.0.rejections.add(RecentRejection {
            at: self.0.verifier.clock().now(),
            source: self.0.name.to_string(),
            code: refusal.outcome,
            reason: refusal.detail.clone(),
            correlation_id: reply.correlation_id().to_owned(),
        });
        self.note(&reply, Some(&refusal.detail));
        reply
    }

    pub(crate) fn answered(&self, reply: Reply) -> Reply {
        self.note(&reply, None);
        reply
    }

    fn note(&self, reply: &Reply, reason: Option<&str>) {
        Span::current().record("outcome", reply.outcome().as_str());
        tracing::info!(status = reply.status().as_u16(), reason, "answered");
        self.count(reply.outcome().as_str());
    }

    fn count(&self, outcome: &'static str) {
        metrics::counter!("oncehook_requests_total", "source" => self.0.name.clone(), "outcome" => outcome).increment(1);
    }
}

impl std::fmt::Debug for Gate {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Gate").field(&self.0.name).finish()
    }
}
