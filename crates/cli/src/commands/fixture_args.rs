//! The options that `verify`, `explain`, `replay` and `check` share.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use anyhow::Context;
use http::{HeaderName, HeaderValue};
use oncehook_config::{Config, SourceSettings, from_env, read_text};
use oncehook_inbox::{Inbox, Source};
use oncehook_sender::fixture::{Fixture, Fixtures, Keyring, parse_time};
use oncehook_sender::replay::Edit;
use oncehook_verify::Profile;
use tempfile::TempDir;

/// Saved requests, to be judged with no receiver.
#[derive(clap::Args)]
pub(crate) struct SavedRequests {
    /// Fixture files, raw HTTP requests or folders of them; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    pub(super) paths: Vec<PathBuf>,
    /// When they arrived, in Unix seconds or RFC 3339 [default: the fixture's `now`, or the clock]
    #[arg(long, value_name = "TIME", value_parser = time)]
    now: Option<SystemTime>,
    /// Print a line of JSON for each request
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    pub(super) keys: KeyArgs,
}

impl SavedRequests {
    pub(super) fn as_of_now(&self, fixture: Fixture) -> Fixture {
        self.now.into_iter().fold(fixture, Fixture::with_now)
    }
}

#[derive(clap::Args)]
pub(super) struct ProfileArgs {
    /// A built-in profile; `oncehook providers` lists them
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// A profile of your own
    #[arg(long, value_name = "FILE", conflicts_with = "provider")]
    profile: Option<PathBuf>,
}

impl ProfileArgs {
    pub(super) fn profile(&self) -> anyhow::Result<Option<Profile>> {
        if let Some(path) = &self.profile {
            let file = || path.display().to_string();
            let text = read_text(path).with_context(file)?;
            return Profile::from_toml(&text).map(Some).with_context(file);
        }
        let builtin = self.provider.as_deref().map(Profile::builtin);
        builtin.transpose().context("--provider")
    }
}

/// Who signs, and with what. Each wins over what a fixture says.
#[derive(clap::Args)]
#[command(next_help_heading = "Provider and secrets")]
pub(super) struct KeyArgs {
    #[command(flatten)]
    profile: ProfileArgs,
    /// A source of the config file, whose profile, secrets and window to use
    #[arg(long, value_name = "NAME", conflicts_with_all = ["provider", "profile"])]
    source: Option<String>,
    /// The config file that has --source
    #[arg(
        long,
        env = "ONCEHOOK_CONFIG",
        value_name = "FILE",
        default_value = "oncehook.toml"
    )]
    config: PathBuf,
    /// An environment variable that holds a secret; give it again for another
    #[arg(long, value_name = "VAR")]
    secret_env: Vec<String>,
    /// A file that holds a secret; give it again for another
    #[arg(long, value_name = "FILE")]
    secret_file: Vec<PathBuf>,
    /// The endpoint's URL as the provider has it, where the URL is signed
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// The endpoint's id, where it is signed
    #[arg(long, value_name = "ID")]
    endpoint_id: Option<String>,
    /// Your topic, service account or bundle, where one key signs for all of a provider's customers
    #[arg(long, value_name = "SCOPE,...", value_delimiter = ',')]
    scopes: Vec<String>,
    /// What a token's audience must be [default: --public-url]
    #[arg(long, value_name = "TEXT")]
    audience: Option<String>,
    /// Take the provider's sandbox in place of its production
    #[arg(long)]
    sandbox: bool,
    /// An environment variable that holds the token of a subscription handshake
    #[arg(long, value_name = "VAR")]
    verify_token_env: Option<String>,
    /// The receiver's replay window, such as 10m [default: the profile's]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    tolerance: Option<Duration>,
}

impl KeyArgs {
    pub(super) fn keyring(&self) -> anyhow::Result<Keyring> {
        self.keyring_with(self.secret_env.is_empty() && self.secret_file.is_empty())
    }

    /// Like [`keyring`](Self::keyring), with only the secrets that the options give.
    pub(super) fn keyring_without_sources_secrets(&self) -> anyhow::Result<Keyring> {
        self.keyring_with(false)
    }

    pub(super) fn config(&self) -> anyhow::Result<Config> {
        Ok(Config::load(&self.config)?)
    }

    /// The source that is named, if one is, as `serve` would build it, and the names of its destinations.
    pub(super) fn source(&self, inbox: &Inbox) -> anyhow::Result<Option<(Source, Vec<String>)>> {
        let Some(name) = &self.source else {
            return Ok(None);
        };
        let config = self.config()?;
        let settings = self.settings(&config, name)?;
        let source = settings
            .source(inbox, name, config.base())
            .map_err(|error| config.locate_in_source(name, error))?;
        let destinations = settings.destination_names().map(str::to_owned);
        Ok(Some((source, destinations.collect())))
    }

    fn keyring_with(&self, sources_secrets: bool) -> anyhow::Result<Keyring> {
        let mut keyring = match &self.source {
            Some(name) => {
                let config = self.config()?;
                self.settings(&config, name)?
                    .keyring(config.base(), sources_secrets)
                    .map_err(|error| config.locate_in_source(name, error))?
            }
            None => Keyring::new(),
        };
        if let Some(profile) = self.profile.profile()? {
            keyring = keyring.profile(profile);
        }
        if self.sandbox {
            keyring = keyring.sandbox();
        }
        if !self.scopes.is_empty() {
            keyring = keyring.scopes(&self.scopes);
        }
        if let Some(audience) = &self.audience {
            keyring = keyring.audience(audience);
        }
        for name in &self.secret_env {
            keyring = keyring.secret(from_env(name).context("--secret-env")?);
        }
        for path in &self.secret_file {
            // The path is not shown, in case it is the secret itself.
            keyring = keyring.secret(read_text(path).context("--secret-file")?);
        }
        if let Some(name) = &self.verify_token_env {
            keyring = keyring.verify_token(from_env(name).context("--verify-token-env")?);
        }
        if let Some(url) = &self.public_url {
            keyring = keyring.public_url(url);
        }
        if let Some(id) = &self.endpoint_id {
            keyring = keyring.endpoint_id(id);
        }
        if let Some(tolerance) = self.tolerance {
            keyring = keyring.tolerance(tolerance);
        }
        Ok(keyring)
    }

    fn settings<'c>(&self, config: &'c Config, name: &str) -> anyhow::Result<&'c SourceSettings> {
        config.source_settings().get(name).with_context(|| {
            let known: Vec<_> = config
                .source_settings()
                .keys()
                .map(String::as_str)
                .collect();
            let known = if known.is_empty() {
                "none".to_owned()
            } else {
                known.join(", ")
            };
            format!(
                "{} has no source {name:?}; it has {known}",
                self.config.display()
            )
        })
    }
}

/// Changes to an event before it is signed.
#[derive(clap::Args)]
#[command(next_help_heading = "Changing the event")]
#[group(id = "edits")]
pub(super) struct EditArgs {
    /// Set a field of the body, such as data.amount=500; the value is JSON where it parses, else text
    #[arg(long, value_name = "PATH=VALUE", value_parser = field)]
    set: Vec<Edit>,
    /// Set a header
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Set the event's id, wherever the provider keeps it
    #[arg(long, value_name = "ID")]
    event_id: Option<String>,
    /// Set the event's type
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Set the event's scope, such as an account or a shop
    #[arg(long)]
    scope: Option<String>,
}

impl EditArgs {
    pub(super) fn edits(self) -> anyhow::Result<Vec<Edit>> {
        let mut edits = self.set;
        // Parsed here, since clap would quote a faulty header and it may be a credential.
        for text in &self.header {
            edits.push(header(text).context("--header must look like `Name: value`")?);
        }
        edits.extend(self.event_id.map(Edit::EventId));
        edits.extend(self.event_type.map(Edit::EventType));
        edits.extend(self.scope.map(Edit::Scope));
        Ok(edits)
    }
}

fn field(text: &str) -> Result<Edit, &'static str> {
    match text.split_once('=') {
        Some((path, value)) if !path.is_empty() => {
            Ok(Edit::Field(path.to_owned(), value.to_owned()))
        }
        _ => Err("expected PATH=VALUE"),
    }
}

fn header(text: &str) -> Option<Edit> {
    let (name, value) = text.split_once(':')?;
    let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(Edit::Header(HeaderName::try_from(name.trim()).ok()?, value))
}

fn time(text: &str) -> Result<SystemTime, &'static str> {
    parse_time(text).ok_or("expected Unix seconds or an RFC 3339 time")
}

/// Opens the fixtures at `paths`. Standard input (`-`) and pipes are copied to a private folder, which
/// lasts as long as the second value, since a run reads its files more than once.
pub(super) fn open(paths: &[PathBuf]) -> anyhow::Result<(Fixtures, Vec<TempDir>)> {
    let (mut files, mut copies) = (Vec::new(), Vec::new());
    for path in paths {
        let mut pipe: Box<dyn io::Read> = if path.as_os_str() == "-" {
            Box::new(io::stdin())
        } else if path.exists() && !path.is_file() && !path.is_dir() {
            Box::new(fs::File::open(path).with_context(|| path.display().to_string())?)
        } else {
            files.push(path.clone());
            continue;
        };
        let folder = tempfile::Builder::new().prefix("oncehook").tempdir()?;
        let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
        io::copy(&mut pipe, &mut copy).context("cannot read the piped fixtures")?;
        let file = folder.path().join("piped");
        copy.persist(&file)?;
        files.push(file);
        copies.push(folder);
    }
    Ok((Fixtures::open(files)?, copies))
}

/// `1 fixture`, `2 fixtures`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
