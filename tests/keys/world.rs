//! A provider that signs for all its customers, and one customer's source, on a clock that the test moves.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use oncehook_axum::{
    Clock, Draft, Inbox, KeyResolver, Outcome, Profile, Reply, Request, Signer, Source, Verifier,
    testing,
};
use oncehook_rig::cluster::Cluster;
use oncehook_rig::key_server::KeyServer;
use oncehook_support::Adjust;
use oncehook_support::http::ClientBuilder;
use oncehook_verify::SecretPair;
use tempfile::TempDir;

pub(crate) type Sent = http::Request<Bytes>;

/// Longer than a key's id rests between calls.
pub(crate) const A_WHILE: Duration = Duration::from_secs(6);
pub(crate) const HOUR: Duration = Duration::from_secs(3_600);
pub(crate) const URL: &str = "https://shop.example/hooks/main";
pub(crate) const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:orders";
pub(crate) const WEBHOOK_ID: &str = "OURWEBHOOK0000001";

/// One of two private keys that `provider` can sign with.
pub(crate) fn key(provider: &str, number: usize) -> &'static SecretPair {
    fn two(provider: &str) -> [SecretPair; 2] {
        [(); 2].map(|()| {
            Profile::builtin(provider)
                .unwrap()
                .generate_secret()
                .unwrap()
        })
    }
    static RSA: LazyLock<[SecretPair; 2]> = LazyLock::new(|| two("paypal"));
    static P256: LazyLock<[SecretPair; 2]> = LazyLock::new(|| two("circle"));
    match provider {
        "circle" | "ebay" | "plaid" => &P256[number],
        _ => &RSA[number],
    }
}

/// What a customer of `provider` sets, with no key among the secrets unless it is `pinned`.
pub(crate) fn verifier(provider: &str, scope: &str, pinned: Option<&str>) -> Verifier {
    let credential = match provider {
        "ebay" | "plaid" => Some("client:hush-hush"),
        "circle" => Some("hush-hush"),
        _ => None,
    };
    let profile = Profile::builtin(provider).unwrap();
    Verifier::builder(&profile, pinned.or(credential))
        .public_url(URL)
        .when(Some(profile.needs_scopes()), |it| it.scopes([scope]))
        .when(Some(provider == "paypal"), |it| it.endpoint_id(WEBHOOK_ID))
        .build()
        .unwrap()
}

pub(crate) fn request(sent: &Sent) -> Request<'_> {
    Request::new(sent.headers(), sent.body().clone())
}

pub(crate) struct World {
    pub(crate) provider: &'static str,
    pub(crate) clock: Clock,
    pub(crate) server: KeyServer,
    pub(crate) inbox: Inbox,
    pub(crate) source: Source,
    _folder: TempDir,
}

impl World {
    pub(crate) async fn new(provider: &'static str) -> Self {
        Self::with(provider, verifier(provider, TOPIC, None), KeyServer::client).await
    }

    pub(crate) async fn with(
        provider: &'static str,
        verifier: Verifier,
        client: fn(&KeyServer) -> ClientBuilder,
    ) -> Self {
        Self::in_store(None, provider, verifier, client).await
    }

    pub(crate) async fn on_postgres(provider: &'static str) -> Self {
        let (database, verifier) = (
            Cluster::shared().database(),
            verifier(provider, TOPIC, None),
        );
        Self::in_store(Some(database.into()), provider, verifier, KeyServer::client).await
    }

    async fn in_store(
        address: Option<PathBuf>,
        provider: &'static str,
        verifier: Verifier,
        client: fn(&KeyServer) -> ClientBuilder,
    ) -> Self {
        let (folder, clock) = (tempfile::tempdir().unwrap(), testing::clock());
        let server = KeyServer::start().await;
        let address = address.unwrap_or_else(|| folder.path().join("inbox.db"));
        let inbox = Inbox::builder(address).clock(clock.clone());
        let inbox = inbox.open().await.unwrap();
        let resolver = KeyResolver::with_client("main", clock.clone(), client(&server));
        let source = inbox.source("main", verifier).key_resolver(resolver);
        Self {
            source: source.build().unwrap(),
            provider,
            clock,
            server,
            inbox,
            _folder: folder,
        }
    }

    pub(crate) fn resolver(&self) -> KeyResolver {
        KeyResolver::with_client("other", self.clock.clone(), self.server.client())
    }

    pub(crate) fn signer(&self, number: usize) -> Signer {
        let private = key(self.provider, number).signing();
        testing::signer_for(self.source.gate().verifier(), [private]).unwrap()
    }

    /// An event like no other.
    pub(crate) fn draft(&self) -> Draft {
        testing::sample_for(self.source.gate().verifier())
            .with_url(URL)
            .with_event_id(fastrand::u64(..).to_string())
    }

    pub(crate) fn event(&self, key: usize) -> Sent {
        self.signer(key).sign(self.draft()).unwrap()
    }

    /// Has the provider serve this key, and gives its URL.
    pub(crate) fn publish(&self, key: usize) -> String {
        let refusal = self
            .source
            .gate()
            .verifier()
            .verify(request(&self.event(key)));
        let refusal = refusal.unwrap_err();
        let wanted = refusal.key_request().unwrap_or_else(|| panic!("{refusal}"));
        let document = self.signer(key).key_document().unwrap();
        self.server.publish(wanted.id(), document);
        wanted.url().to_owned()
    }

    pub(crate) async fn answer(&self, sent: &Sent) -> Reply {
        self.source.receive(request(sent).with_url(URL)).await
    }

    pub(crate) async fn receive(&self, sent: &Sent) -> Outcome {
        self.answer(sent).await.outcome()
    }

    /// Sends a new event under this key.
    pub(crate) async fn send(&self, key: usize) -> Outcome {
        self.receive(&self.event(key)).await
    }

    pub(crate) fn calls(&self) -> usize {
        self.server.calls().len()
    }

    /// The same source with no store, so that nothing but the test's own requests causes a call.
    pub(crate) fn gate(&self) -> oncehook_axum::Gate {
        let gate = oncehook_axum::Gate::builder(self.source.gate().verifier().clone());
        let gate = gate.key_resolver(self.resolver());
        gate.danger_allow_unsigned_body().build().unwrap()
    }
}

/// `Accepted` stands for a request that passes.
pub(crate) async fn check(gate: &oncehook_axum::Gate, sent: &Sent) -> Outcome {
    let verdict = gate.check(request(sent).with_url(URL)).await;
    verdict.map_or_else(|reply| reply.outcome(), |_| Outcome::Accepted)
}

/// A PayPal request that names another certificate.
pub(crate) fn naming(sent: &Sent, url: &str) -> Sent {
    let mut sent = sent.clone();
    let url = url.parse().unwrap();
    sent.headers_mut().insert("paypal-cert-url", url).unwrap();
    sent
}
