//! Builds a source, or a gate alone, from its settings.

use std::path::Path;

use http::StatusCode;
use oncehook_inbox::{Forward, Gate, GateBuilder, Inbox, Source};
use oncehook_support::Adjust;
use oncehook_verify::Verifier;

use super::{SourceSettings, labels};
use crate::error::{Error, about};
use crate::secret::Address;
use crate::{destination, read};

impl SourceSettings {
    /// The verify-only mount, in front of `verifier`. The caller may add to it before building it.
    pub fn gate(&self, name: &str, verifier: Verifier) -> GateBuilder {
        Gate::builder(verifier)
            .name(name)
            .with(self.max_body, |it, size| it.max_body(size.0))
            .with(self.body_timeout, |it, span| it.body_timeout(span.0))
            .when(self.danger_allow_unsigned_body, |it| {
                it.danger_allow_unsigned_body()
            })
    }

    /// Adds the source to `inbox`.
    pub fn source(&self, inbox: &Inbox, name: &str, base: &Path) -> Result<Source, Error> {
        let source = self.prepare(inbox, name, base)?;
        inbox.add_source(&source)?;
        Ok(source)
    }

    /// Builds the source, and leaves `inbox` as it is.
    pub fn prepare(&self, inbox: &Inbox, name: &str, base: &Path) -> Result<Source, Error> {
        let source = self.receiver(inbox, name, base)?;
        self.forward(&source, base)?;
        if let Some(destinations) = &self.destinations {
            destination::add_all(destinations, &source, self.forward_to.is_some(), base)?;
        }
        Ok(source)
    }

    /// A source that will verify nothing and has no handler, so that it needs no secret but its token.
    pub fn prepare_to_catch_up(
        &self,
        inbox: &Inbox,
        name: &str,
        base: &Path,
    ) -> Result<Source, Error> {
        if self.catch_up.is_none() {
            return Err(Error::new("it has no `catch_up`"));
        }
        let unknown = self.profile(base)?.generate_secret()?;
        let secrets = serde_json::json!([{ "value": unknown.verifying() }]);
        let settings = Self {
            secrets: read::settings(&secrets)?,
            ..self.clone()
        };
        settings.receiver(inbox, name, base)
    }

    /// The source without its destinations.
    fn receiver(&self, inbox: &Inbox, name: &str, base: &Path) -> Result<Source, Error> {
        let catch_up = self
            .catch_up
            .as_ref()
            .map(|it| it.build(base))
            .transpose()?;
        let accept_status = self.accept_status.map(StatusCode::from_u16).transpose();
        let mut builder = inbox
            .source(name, self.verifier(base)?)
            .with(self.tenant_lookup(base)?, |it, lookup| {
                it.tenant_lookup(lookup)
            })
            .with(self.max_body, |it, size| it.max_body(size.0))
            .with(self.body_timeout, |it, span| it.body_timeout(span.0))
            .with(self.scopes(), |it, scopes| it.scopes(scopes))
            .when(self.danger_trust_unsigned_scope, |it| {
                it.danger_trust_unsigned_scope()
            })
            .with(self.versions.as_deref(), |it, versions| {
                it.versions(labels(versions))
            })
            .with(
                accept_status.map_err(about("accept_status"))?,
                |it, status| it.accept_status(status),
            )
            .when(self.quarantine_relabelled, |it| it.quarantine_relabelled())
            .with(self.quarantine_limit, |it, limit| {
                it.quarantine_limit(limit.entries, limit.bytes.0 as u64)
            })
            .with(self.max_kept_response, |it, size| {
                it.max_kept_response(size.0)
            })
            .with(self.inline_wait, |it, span| it.inline_wait(span.0))
            .with(self.inline_lease, |it, span| it.inline_lease(span.0))
            .with(self.retry.as_ref(), |it, delays| {
                it.retry(delays.iter().map(|delay| delay.0))
            })
            .when(self.mark_unhandled_unsupported, |it| {
                it.mark_unhandled_unsupported()
            })
            .with(self.ignore.clone(), |it, patterns| it.ignore(patterns))
            .with(self.order_by.as_ref(), |it, order| {
                it.order_by(&order.key, order.time.as_deref())
            })
            .with(catch_up, |it, settings| it.catch_up(settings))
            .with(self.keep_bodies, |it, span| it.keep_bodies(span.0))
            .with(self.keep_keys, |it, span| it.keep_keys(span.0))
            .with(self.keep_refused, |it, span| it.keep_refused(span.0))
            .with(self.keep_attempts, |it, span| it.keep_attempts(span.0))
            .with(self.keep_quarantine, |it, span| it.keep_quarantine(span.0));
        for (name, path) in self.index() {
            builder = builder.index(name, path);
        }
        for (pattern, schema) in self.schemas(base)? {
            builder = builder.schema(&pattern, schema);
        }
        Ok(builder.prepare()?)
    }

    fn forward(&self, source: &Source, base: &Path) -> Result<(), Error> {
        let Some(Address(url)) = &self.forward_to else {
            return match self.forward_secret {
                Some(_) => Err(Error::new("it needs `forward_to`").within("forward_secret")),
                None => Ok(()),
            };
        };
        let url = url
            .reveal(base)
            .map_err(|error| error.within("forward_to"))?;
        let secret = self
            .forward_secret
            .as_ref()
            .map(|secret| secret.reveal(base))
            .transpose();
        let secret = secret.map_err(|error| error.within("forward_secret"))?;
        let forward = Forward::new(url).with(secret, |it, secret| it.secret(secret));
        Ok(source.forward_to(forward)?)
    }
}
