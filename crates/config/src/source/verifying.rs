//! A source's profile and secrets, and what verifies with them.

use std::path::Path;

use oncehook_sender::fixture::Keyring;
use oncehook_support::Adjust;
use oncehook_verify::{ConfigError, Profile, Secret, Verifier};

use super::{SourceSettings, labels};
use crate::document::read_text;
use crate::error::{Error, about, instead_about};

impl SourceSettings {
    /// The provider's profile, with this source's changes to it.
    pub fn profile(&self, base: &Path) -> Result<Profile, Error> {
        if let Some(pinned) = &self.supplied.profile {
            return Ok(pinned.clone());
        }
        let mut profile = match (&self.provider, &self.profile) {
            (Some(name), None) => Profile::builtin(name).map_err(instead_about("provider"))?,
            (None, Some(file)) => {
                let file = base.join(file);
                let parsed =
                    read_text(&file).and_then(|text| Profile::from_toml(&text).map_err(Error::new));
                parsed
                    .map_err(|error| error.located(&file, None))
                    .map_err(about("profile"))?
            }
            _ => {
                return Err(Error::new(
                    "expected either `provider`, a built-in name, or `profile`, a file",
                ));
            }
        };
        if let Some(overrides) = &self.overrides {
            profile = profile
                .with_overrides(&overrides.clone().into())
                .map_err(|error| Error::from(error).within("overrides"))?;
        }
        if let Some(paths) = &self.volatile {
            profile = profile
                .with_volatile(paths)
                .map_err(instead_about("volatile"))?;
        }
        if let Some(paths) = &self.key {
            profile = profile.with_key(paths).map_err(instead_about("key"))?;
        }
        if let Some(enabled) = self.content_keys {
            profile = profile
                .with_content_keys(enabled)
                .map_err(instead_about("content_keys"))?;
        }
        if self.sandbox == Some(true) {
            profile = profile.for_sandbox().map_err(instead_about("sandbox"))?;
        }
        Ok(profile)
    }

    /// Fetches the secrets. There is at least one.
    pub fn secrets(&self, base: &Path) -> Result<Vec<Secret>, Error> {
        let settings = self.secrets.as_deref().unwrap_or_default();
        if settings.is_empty() {
            return Err(
                Error::new(r#"at least one is needed, as in [{ env = "NAME" }]"#).within("secrets"),
            );
        }
        let revealed = settings.iter().enumerate().map(|(index, setting)| {
            setting
                .reveal(base)
                .map(|secret| secret.named(setting.label(index)))
                .map_err(|error| error.within(index).within("secrets"))
        });
        revealed.collect()
    }

    /// The verifier alone.
    pub fn verifier(&self, base: &Path) -> Result<Verifier, Error> {
        let verify_token = self
            .verify_token
            .as_ref()
            .map(|token| token.reveal(base))
            .transpose();
        let verify_token = verify_token.map_err(|error| error.within("verify_token"))?;
        let profile = self.profile(base)?;
        let scopes = self.scopes().filter(|_| profile.needs_scopes());
        let has_no_secrets = self.secrets.as_ref().is_none_or(Vec::is_empty);
        let builder = if !self.has_tenants() {
            let secrets = match has_no_secrets && !profile.needs_secret() {
                true => Vec::new(),
                false => self.secrets(base)?,
            };
            Verifier::builder(profile, secrets)
        } else if has_no_secrets {
            Verifier::builder_for_tenants(profile)
        } else {
            return Err(
                Error::new("a source has either this or `tenant_secrets`").within("secrets")
            );
        };
        builder
            .with(self.tolerance, |it, span| it.tolerance(span.0))
            .with(self.public_url.as_deref(), |it, url| it.public_url(url))
            .with(self.endpoint_id.as_deref(), |it, id| it.endpoint_id(id))
            .with(scopes, |it, scopes| it.scopes(scopes))
            .with(self.audience.as_deref(), |it, text| it.audience(text))
            .with(verify_token, |it, token| it.verify_token(token))
            .with(self.max_signatures, |it, count| it.max_signatures(count))
            .with(self.max_id_bytes, |it, size| it.max_id_bytes(size.0))
            .with(self.max_depth, |it, depth| it.max_depth(depth))
            .with(self.max_items, |it, count| it.max_items(count))
            .keep_headers(self.keep_headers())
            .build()
            .map_err(|error| self.blame(error))
    }

    /// The scopes that it takes, if not all.
    pub fn scopes(&self) -> Option<Vec<String>> {
        self.scopes.as_deref().map(labels)
    }

    /// The profile and current secrets, for the commands that verify or sign fixtures. With `own_secrets`
    /// false, the caller has others, and these need not be set.
    pub fn keyring(&self, base: &Path, own_secrets: bool) -> Result<Keyring, Error> {
        let mut keyring = Keyring::new()
            .profile(self.profile(base)?)
            .with(self.tolerance, |it, span| it.tolerance(span.0))
            .with(self.public_url.as_deref(), Keyring::public_url)
            .with(self.scopes(), Keyring::scopes)
            .with(self.audience.as_deref(), Keyring::audience)
            .with(self.endpoint_id.as_deref(), Keyring::endpoint_id);
        if own_secrets {
            for (index, secret) in self
                .secrets
                .iter()
                .flatten()
                .enumerate()
                .filter(|(_, secret)| !secret.has_ended())
            {
                keyring = keyring.secret(
                    secret
                        .text(base)
                        .map_err(|error| error.within(index).within("secrets"))?,
                );
            }
            if let Some(token) = &self.verify_token {
                keyring = keyring.verify_token(
                    token
                        .reveal(base)
                        .map_err(|error| error.within("verify_token"))?,
                );
            }
        }
        Ok(keyring)
    }

    /// The verifier knows a secret only by its label.
    fn blame(&self, error: ConfigError) -> Error {
        let mut secrets = self.secrets.iter().flatten().enumerate();
        match secrets.find(|(index, secret)| error.setting() == Some(&secret.label(*index))) {
            Some((index, _)) => Error::new(error).within(index).within("secrets"),
            None => error.into(),
        }
    }
}
