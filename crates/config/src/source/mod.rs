//! The settings of one source.

mod build;
mod verifying;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use oncehook_inbox::TenantSecrets;
use oncehook_verify::Profile;
use serde::Deserialize;
use serde_json::Value;

use crate::catch_up::CatchUpSetting;
use crate::destination::{self, Destinations};
use crate::document::read_text;
use crate::error::Error;
use crate::index::Index;
use crate::read;
use crate::secret::{Address, Hidden, SecretSetting};
use crate::tenants::TenantSecretsSetting;
use crate::values::{Label, Retention, RetentionOrNone, Size, Span, Timeout};

/// A `[sources.NAME]` table. Whatever is absent keeps the library's default.
///
/// Secrets and files are read only when something is built. Their relative paths start at `base`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [sources.billing]")]
pub struct SourceSettings {
    provider: Option<String>,
    profile: Option<PathBuf>,
    overrides: Option<serde_json::Map<String, Value>>,
    volatile: Option<Vec<String>>,
    key: Option<Vec<String>>,
    content_keys: Option<bool>,

    secrets: Option<Vec<SecretSetting>>,
    tenant_secrets: Option<TenantSecretsSetting>,
    tolerance: Option<Span>,
    public_url: Option<String>,
    endpoint_id: Option<String>,
    audience: Option<String>,
    sandbox: Option<bool>,
    verify_token: Option<Hidden>,
    max_signatures: Option<usize>,
    max_id_bytes: Option<Size>,
    max_depth: Option<usize>,
    max_items: Option<usize>,
    keep_headers: Option<Vec<String>>,

    max_body: Option<Size>,
    body_timeout: Option<Timeout>,
    danger_allow_unsigned_body: Option<bool>,

    scopes: Option<Vec<Label>>,
    danger_trust_unsigned_scope: Option<bool>,
    versions: Option<Vec<Label>>,
    schema: Option<Schemas>,
    accept_status: Option<u16>,
    quarantine_relabelled: Option<bool>,
    quarantine_limit: Option<QuarantineLimit>,

    max_kept_response: Option<Size>,
    inline_wait: Option<Span>,
    inline_lease: Option<Timeout>,

    retry: Option<Vec<Span>>,
    mark_unhandled_unsupported: Option<bool>,
    ignore: Option<Vec<String>>,
    order_by: Option<OrderBy>,
    index: Option<Index>,
    forward_to: Option<Address>,
    forward_secret: Option<SecretSetting>,
    destinations: Option<Destinations>,

    catch_up: Option<CatchUpSetting>,

    keep_bodies: Option<Retention>,
    keep_keys: Option<Retention>,
    keep_attempts: Option<Retention>,
    keep_quarantine: Option<Retention>,
    keep_refused: Option<RetentionOrNone>,

    #[serde(skip)]
    supplied: Supplied,
}

/// What stands in for a setting, and cannot be written in a file.
#[derive(Clone, Default)]
struct Supplied {
    lookup: Option<TenantSecrets>,
    profile: Option<Profile>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"{ entries = 1000, bytes = "64MiB" }"#
)]
struct QuarantineLimit {
    entries: u64,
    bytes: Size,
}

#[derive(Clone, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = r#"{ key = "data.object.id", time = "created" }"#
)]
struct OrderBy {
    key: String,
    time: Option<String>,
}

/// For each pattern of event types, the path of a JSON Schema or the schema itself.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
struct Schemas(BTreeMap<String, Value>);

impl TryFrom<Value> for Schemas {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match value {
            Value::String(_) => Ok(Self([("*".to_owned(), value)].into())),
            Value::Object(by_type) => Ok(Self(by_type.into_iter().collect())),
            _ => Err(
                r#"expected a file's path, or a table such as { "invoice.*" = "invoice.json" }"#,
            ),
        }
    }
}

impl SourceSettings {
    /// Reads the same shape as the TOML table. A `null` counts as absent.
    pub fn from_json(value: &Value) -> Result<Self, Error> {
        read::settings(value)
    }

    /// These settings, with the application's function as `tenant_secrets`.
    pub fn with_tenant_lookup(mut self, lookup: TenantSecrets) -> Self {
        self.supplied.lookup = Some(lookup);
        self
    }

    /// These settings, with the `secrets` of `other`.
    pub fn with_secrets_of(&self, other: &Self) -> Self {
        Self {
            secrets: other.secrets.clone(),
            ..self.clone()
        }
    }

    /// These settings, with their profile and schemas as the files have them now. Secrets are still read afresh.
    pub fn pinned(&self, base: &Path) -> Result<Self, Error> {
        let mut pinned = self.clone();
        pinned.supplied.profile = Some(self.profile(base)?);
        pinned.schema = Some(Schemas(self.schemas(base)?));
        Ok(pinned)
    }

    /// The files of its profile and schemas.
    pub fn definition_files(&self, base: &Path) -> Vec<PathBuf> {
        let schemas = self.schema.iter().flat_map(|schemas| schemas.0.values());
        let schemas = schemas.filter_map(Value::as_str).map(Path::new);
        schemas
            .chain(self.profile.as_deref())
            .map(|file| base.join(file))
            .collect()
    }

    /// The files that its secrets and addresses are read from as it is built.
    pub fn secret_files(&self, base: &Path) -> Vec<PathBuf> {
        let secrets = self.secrets.iter().flatten().chain(&self.forward_secret);
        let others = self
            .verify_token
            .iter()
            .chain(self.catch_up.iter().map(|it| &it.token))
            .chain(self.forward_to.iter().map(|url| &url.0));
        let destinations = self.destinations.iter().flat_map(BTreeMap::values);
        secrets
            .map(|secret| secret.file(base))
            .chain(others.map(|text| text.file(base)))
            .chain(self.tenant_secrets.iter().map(|it| it.url_file(base)))
            .flatten()
            .chain(destinations.flat_map(|it| it.secret_files(base)))
            .collect()
    }

    /// Whether each tenant has secrets of its own.
    pub fn has_tenants(&self) -> bool {
        self.tenant_secrets.is_some() || self.supplied.lookup.is_some()
    }

    /// What finds a tenant's secrets, if there are tenants.
    pub fn tenant_lookup(&self, base: &Path) -> Result<Option<TenantSecrets>, Error> {
        match (&self.supplied.lookup, &self.tenant_secrets) {
            (None, Some(setting)) => setting
                .lookup(base)
                .map(Some)
                .map_err(|error| error.within("tenant_secrets")),
            (supplied, _) => Ok(supplied.clone()),
        }
    }

    /// The names of the consumers that it forwards to.
    pub fn destination_names(&self) -> impl Iterator<Item = &str> {
        let named = self.destinations.iter().flat_map(BTreeMap::keys);
        let default = self.forward_to.as_ref().map(|_| destination::DEFAULT);
        default.into_iter().chain(named.map(String::as_str))
    }

    /// The names and paths in its `index`.
    pub fn index(&self) -> &[(String, String)] {
        self.index.as_ref().map_or(&[], |index| &index.0)
    }

    /// The headers and parameters that are known to be harmless.
    pub fn keep_headers(&self) -> &[String] {
        self.keep_headers.as_deref().unwrap_or_default()
    }

    /// Events that were waiting before their type was ignored need a worker to close them.
    pub fn needs_worker(&self) -> bool {
        self.destination_names().next().is_some() || self.ignore.is_some()
    }

    fn schemas(&self, base: &Path) -> Result<BTreeMap<String, Value>, Error> {
        let load = |(pattern, schema): (&String, &Value)| {
            let schema = load_schema(schema, base)
                .map_err(|error| error.within(&**pattern).within("schema"))?;
            Ok((pattern.clone(), schema))
        };
        self.schema
            .iter()
            .flat_map(|schemas| &schemas.0)
            .map(load)
            .collect()
    }
}

fn labels(labels: &[Label]) -> Vec<String> {
    labels.iter().map(|label| label.0.clone()).collect()
}

fn load_schema(schema: &Value, base: &Path) -> Result<Value, Error> {
    let Value::String(file) = schema else {
        return Ok(schema.clone());
    };
    let file = base.join(file);
    let parsed = read_text(&file).and_then(|text| serde_json::from_str(&text).map_err(Error::new));
    parsed.map_err(|error| Error::new(error.located(&file, None)))
}
