use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ipnet::IpNet;
use oncehook_support::{
    http::{AddressGuard, Client, ClientBuilder, Resolver},
    schedule::Schedule,
    sqlite::{Database, Format},
};
use oncehook_verify::Profile;
use tokio::net::TcpListener;
use zeroize::Zeroizing;

use super::{
    Error, Misbehaviour, Policy, Sender, Service, Token,
    access::Tokens,
    events::check_type,
    settings::Settings,
    state::Shared,
    statements::Sql,
    vault::{Vault, random_text},
};

static FORMAT: Format = Format {
    name: "sender",
    application_id: i32::from_be_bytes(*b"ohks"),
    migrations: &[
        include_str!("sql/0001_sender.sql"),
        include_str!("sql/0002_secret_labels.sql"),
    ],
    is_dispensable: false,
};

/// The settings of a [`Sender`]. Those marked *scaled* are divided by the [time scale](Self::time_scale).
#[must_use]
pub struct SenderBuilder {
    store: PathBuf,
    listen: SocketAddr,
    tokens: Vec<Token>,
    key: Option<Zeroizing<String>>,
    delays: Option<Vec<Duration>>,
    jitter: f64,
    timeout: Duration,
    networks: Vec<String>,
    client: ClientBuilder,
    settings: Settings,
}

impl Sender {
    /// Starts from the defaults. The file is made if it is missing.
    pub fn builder(store: impl AsRef<Path>) -> SenderBuilder {
        SenderBuilder::new(store.as_ref().to_owned())
    }
}

impl SenderBuilder {
    fn new(store: PathBuf) -> Self {
        Self {
            store,
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tokens: Vec::new(),
            key: None,
            delays: None,
            jitter: 0.1,
            timeout: Duration::from_secs(15),
            networks: Vec::new(),
            client: Client::builder().max_response(4096),
            settings: Settings::default(),
        }
    }

    /// Where the API listens; a free port on loopback by default. Only on loopback may endpoints be on loopback too.
    pub fn listen(mut self, address: SocketAddr) -> Self {
        self.listen = address;
        self
    }

    /// Adds a token. [`Sender`]'s own methods use the first; with none, a random admin's token is made.
    pub fn token(mut self, token: Token) -> Self {
        self.tokens.push(token);
        self
    }

    /// Encrypts payloads and secrets with this key, of 32 random characters or more. By default one is made, and kept
    /// in a file named like the store plus `.key`.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(Zeroizing::new(key.into()));
        self
    }

    /// Whose rules and schedule apply; Rivane's by default.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.settings.policy = policy;
        self
    }

    /// The waits between attempts, in place of the policy's. Scaled.
    pub fn retry(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.delays = Some(delays.into_iter().collect());
        self
    }

    /// Lengthens each wait at random by up to this share of it; 0.1 by default.
    pub fn jitter(mut self, fraction: f64) -> Self {
        self.jitter = fraction;
        self
    }

    /// Runs the schedule and retention this many times faster. Signatures and network timeouts keep the real time.
    pub fn time_scale(mut self, factor: f64) -> Self {
        self.settings.time_scale = factor;
        self
    }

    /// How long an endpoint has to answer; 15 s by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long after a crash its attempts are sent again; 5 s by default. A live sender renews its leases.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long attempts in flight may take once the sender is stopped; 5 s by default.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.settings.grace = grace;
        self
    }

    /// The longest `Retry-After` that is honoured; 1 h by default. Scaled.
    pub fn max_retry_after(mut self, max: Duration) -> Self {
        self.settings.max_retry_after = max;
        self
    }

    /// Follows up to this many redirects, which sends signed events to URLs that met no challenge. None by default.
    pub fn danger_follow_redirects(mut self, count: usize) -> Self {
        self.client = self.client.redirects(count);
        self
    }

    /// Lets endpoints be at a private address or in a private network, such as `10.1.0.0/16`.
    pub fn danger_allow_network(mut self, network: impl Into<String>) -> Self {
        self.networks.push(network.into());
        self
    }

    /// Resolves endpoints' names with `lookup` instead of DNS. Its answers still pass the address guard.
    pub fn resolver(
        mut self,
        lookup: impl Fn(&str) -> std::io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        self.client = self.client.resolver(Resolver::from_fn(lookup));
        self
    }

    /// How many failed deliveries in a row break an endpoint's circuit; 50 by default.
    pub fn circuit_limit(mut self, failures: u32) -> Self {
        self.settings.circuit_limit = failures;
        self
    }

    /// Counts failed attempts toward the circuit's limit, instead of failed deliveries.
    pub fn circuit_counts_attempts(mut self) -> Self {
        self.settings.circuit_counts_attempts = true;
        self
    }

    /// How long after it is raised an event can be redelivered; 72 h by default. Scaled.
    pub fn redelivery_window(mut self, window: Duration) -> Self {
        self.settings.redelivery_window = window;
        self
    }

    /// Redeliveries of one delivery before each needs approval; 5 by default.
    pub fn redelivery_budget(mut self, count: u32) -> Self {
        self.settings.redelivery_budget = count;
        self
    }

    /// How long an event, its deliveries and their attempts stay after the last has ended; 30 days by default. Scaled.
    pub fn keep_attempts(mut self, span: Duration) -> Self {
        self.settings.keep_attempts = span;
        self
    }

    /// Erases payloads of a type, or of a prefix such as `customer.*`, sooner than that. The first match applies. Scaled.
    pub fn keep_payloads(mut self, event_type: impl Into<String>, span: Duration) -> Self {
        self.settings.keep_payloads.push((event_type.into(), span));
        self
    }

    /// How many deliveries an org may have waiting before raising gets 503; two million by default.
    pub fn max_waiting(mut self, deliveries: u32) -> Self {
        self.settings.max_waiting = deliveries;
        self
    }

    /// The largest request that the API reads; 1 MiB by default.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.settings.max_request = bytes;
        self
    }

    /// Attempts in flight to one endpoint; 64 by default.
    pub fn max_in_flight_per_endpoint(mut self, count: usize) -> Self {
        self.settings.in_flight.per_endpoint = count;
        self
    }

    /// Attempts in flight for one org; 512 by default.
    pub fn max_in_flight_per_org(mut self, count: usize) -> Self {
        self.settings.in_flight.per_org = count;
        self
    }

    /// Attempts in flight in all; 1024 by default.
    pub fn max_in_flight(mut self, count: usize) -> Self {
        self.settings.in_flight.total = count;
        self
    }

    /// Registers an event type, so that it can be raised before any endpoint names it.
    pub fn event_type(mut self, name: impl Into<String>) -> Self {
        self.settings.event_types.push(name.into());
        self
    }

    /// Adds a profile that endpoints can name, or replaces the built-in one of its name.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.settings
            .profiles
            .insert(profile.name().to_owned(), profile);
        self
    }

    /// Treats receivers as real senders do on a bad day.
    pub fn misbehaviour(mut self, misbehaviour: Misbehaviour) -> Self {
        self.settings.misbehaviour = misbehaviour;
        self
    }

    /// Opens or creates the store, and starts the API and the scheduler on the current tokio runtime.
    ///
    /// # Errors
    /// A setting is invalid, the address is taken, or the store or its key cannot be used.
    pub async fn start(self) -> Result<Sender, Error> {
        let asked = self.listen;
        let unusable = |error| Error::invalid("listen", format_args!("{asked}: {error}"));
        let listener = TcpListener::bind(asked).await.map_err(unusable)?;
        let bound = listener.local_addr().map_err(unusable)?;
        let mut sender = self.listen(bound).start_unserved().await?;
        sender.serve(listener);
        Ok(sender)
    }

    /// Starts all but the listener, for a caller that serves [`Service::router`] at the `listen` address.
    #[doc(hidden)]
    pub async fn start_unserved(mut self) -> Result<Sender, Error> {
        self.check()?;
        let mut settings = self.settings;
        let delays = self.delays.unwrap_or_else(|| settings.policy.delays());
        settings.schedule = Schedule::new(delays).with_jitter(self.jitter);
        let networks: Result<Vec<_>, _> = self.networks.iter().map(|text| network(text)).collect();
        settings.guard = AddressGuard::public_only()
            .with_loopback(self.listen.ip().to_canonical().is_loopback())
            .with_networks(networks?);
        if self.tokens.is_empty() {
            self.tokens.push(Token::new(random_text()));
        }
        let tokens = Tokens::new(&self.tokens)?;

        let path = self.store.clone();
        let opened = tokio::task::spawn_blocking(move || Database::open(&path, &FORMAT)).await;
        let database = opened.map_err(|error| Error::internal(error.to_string()))??;
        // A migration or an erasure may have left old pages behind it. A reader can delay this, and must not stop the start.
        if let Err(error) = database.scrub().await {
            tracing::warn!(%error, "the store's log could not be emptied");
        }
        let vault = Vault::unlock(&database, &self.store, self.key).await?;
        let service = Service {
            database,
            client: self
                .client
                .timeout(self.timeout)
                .guard(settings.guard.clone())
                .build(),
            shared: Arc::new(Shared {
                settings,
                tokens,
                vault,
                wakeups: Default::default(),
                worker: format!("{}-{:04x}", std::process::id(), fastrand::u16(..)),
            }),
        };
        let add_orgs = service.write(0, |db, shared| {
            for org in shared.tokens.orgs() {
                db.run("INSERT OR IGNORE INTO orgs (org) VALUES (?1)", [org])?;
            }
            Ok(())
        });
        add_orgs.await?;
        Ok(Sender::run(
            service,
            self.listen,
            self.tokens.swap_remove(0),
        ))
    }

    fn check(&self) -> Result<(), Error> {
        let settings = &self.settings;
        for (name, positive) in [
            (
                "time_scale",
                settings.time_scale.is_finite() && settings.time_scale > 0.0,
            ),
            ("timeout", !self.timeout.is_zero()),
            ("circuit_limit", settings.circuit_limit > 0),
            ("max_waiting", settings.max_waiting > 0),
            ("max_body", settings.max_request > 0),
            (
                "max_in_flight_per_endpoint",
                settings.in_flight.per_endpoint > 0,
            ),
            ("max_in_flight_per_org", settings.in_flight.per_org > 0),
            ("max_in_flight", settings.in_flight.total > 0),
        ] {
            if !positive {
                return Err(Error::invalid(name, "must be above zero"));
            }
        }
        if !(Duration::from_millis(100)..=Duration::from_secs(3600)).contains(&settings.lease) {
            return Err(Error::invalid("lease", "must be from 100 ms to 1 h"));
        }
        if !(0.0..=1.0).contains(&self.jitter) {
            return Err(Error::invalid("jitter", "must be from 0 to 1"));
        }
        for name in &settings.event_types {
            check_type("event_type", name)?;
        }
        for (pattern, _) in settings
            .keep_payloads
            .iter()
            .filter(|(name, _)| name != "*")
        {
            check_type(
                "keep_payloads",
                pattern.strip_suffix('*').unwrap_or(pattern),
            )?;
        }
        settings.misbehaviour.check()
    }
}

fn network(text: &str) -> Result<IpNet, Error> {
    let parsed = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    parsed.map_err(|_| {
        let why = format!("{text:?} is neither an address nor a network such as 10.1.0.0/16");
        Error::invalid("danger_allow_network", why)
    })
}
