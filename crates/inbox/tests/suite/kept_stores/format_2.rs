//! What format 2 added: tenants, consumers, twins, origins, the index, kept refusals, catching up and the console's records.

use std::time::{Duration, SystemTime};

use oncehook_inbox::Outcome::{Accepted, BadSignature, Duplicate};
use oncehook_inbox::testing::{Draft, Provider};
use oncehook_inbox::*;
use serde_json::{Value, json};

use super::written_at;
use crate::world::*;

const SIGN_IN: [u8; 32] = [7; 32];

/// A little before the rest, so that its retries are due as the store is opened.
fn began_at() -> SystemTime {
    written_at() - MINUTE
}

struct Sources {
    shops: Source,
    hooks: Endpoint,
    payments: Endpoint,
}

impl Sources {
    async fn of(inbox: &Inbox) -> Self {
        let shops = inbox.source("shops", Verifier::for_tenants("stripe").unwrap());
        let shops = shops
            .tenant_secrets(async |tenant: String| Ok(Some(vec![tenant.into()])))
            .index("customer", "customer")
            .ignore(["ignored"]);
        let catch_up = CatchUp::new("token").api(stripe_api().await).types(["*"]);
        let catch_up = catch_up.grace(Duration::ZERO).on_demand();
        Self {
            shops: shops.build().unwrap(),
            hooks: Endpoint::new(inbox, "hooks", "github", |source| source),
            payments: Endpoint::new(inbox, "payments", "stripe", |it| it.catch_up(catch_up)),
        }
    }

    /// A tenant's secret is its name, and an event's type is its id.
    async fn send(&self, tenant: &str, id: &str) -> Outcome {
        let provider = Provider::for_tenant(&self.shops, tenant, tenant).unwrap();
        let event = body(json!({"id": id, "type": id, "customer": format!("of {tenant}")}));
        provider.deliver(event).await.unwrap().outcome()
    }
}

/// It lists one event, which was never sent.
async fn stripe_api() -> String {
    let created = began_at().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    let event =
        json!({"id": "fetched", "type": "a", "created": created.as_secs(), "pending_webhooks": 1});
    let list = axum::Json(json!({"data": [event], "has_more": false}));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(list)).into_future());
    url
}

fn dispatch(id: &str) -> Draft {
    let draft = body(json!({"action": "deploy"})).with_event_id(id);
    draft.with_event_type("repository_dispatch")
}

pub(super) async fn fill(world: &World) {
    let clock = Clock::manual(began_at());
    let inbox = world.node_on(&clock).await;
    let sources = Sources::of(&inbox).await;
    let (shops, operator) = (&sources.shops, operator());
    for name in ["default", "audit", "mail"] {
        shops
            .consumer(name)
            .on("*d", async |event| match (event.consumer(), event.id()) {
                ("audit", "retried") => Err(Failure::retry(event.idempotency_key())),
                ("audit", "dismissed") => Err(Failure::permanent("never")),
                _ => Ok(()),
            });
    }
    let drain = async || inbox.worker().name("worker").drain().await.unwrap();
    for (tenant, id) in [
        ("a", "paid"),
        ("b", "paid"),
        ("a", "retried"),
        ("b", "dismissed"),
        ("a", "ignored"),
    ] {
        assert_eq!(sources.send(tenant, id).await, Accepted);
    }
    drain().await;
    let dismissed = inbox.dismiss("shops/b", "dismissed", Some("audit"), &operator);
    dismissed.await.unwrap();
    inbox.pause("shops", Some("mail"), &operator).await.unwrap();
    let admitted = shops.admit_for("b", "{}", "admitted", "admitted");
    admitted.await.unwrap();
    drain().await;

    (sources.hooks.accept(["first", "twin"].map(dispatch))).await;
    sources.payments.accept([event("pushed", "a")]).await;
    clock.advance(Duration::from_secs(1));
    sources.payments.source.catch_up().run().await.unwrap();

    let mistaken = Endpoint::with_secret(&inbox, "mended", "stripe", "whsec_wrong", |it| it);
    let provider = Provider::new(&mistaken.source, SECRET).unwrap();
    let reply = provider.deliver(event("recovered", "a")).await.unwrap();
    assert_eq!(reply.outcome(), BadSignature);

    let sign_in = SignIn {
        key: SIGN_IN,
        role: "operator".into(),
        name: "on-call".into(),
        ends_at: i64::MAX,
    };
    inbox.keep_sign_in(sign_in, 0).await.unwrap();
    assert_eq!(sources.send("b", "queued").await, Accepted);
    inbox.close().await;
}

pub(super) async fn show(world: &World) -> Value {
    let inbox = &world.inbox;
    let activity = inbox.activity_by_source(Grain::Day, 0).await.unwrap();
    let activity = (activity.iter()).map(|(name, it)| (name, it.accepted, it.delivered, it.failed));
    let sign_ins = inbox.sign_ins(vec![SIGN_IN]).await.unwrap();
    json!({
        "refused": inbox.refused(&Filter::new()).await.unwrap().groups,
        "indexed": inbox.indexed_fields().await.unwrap(),
        "activity": Vec::from_iter(activity),
        "signed_in": sign_ins[0].name,
    })
}

pub(super) async fn carries_on(world: &World) {
    let inbox = world.another_node().await;
    let sources = Sources::of(&inbox).await;
    let found = world
        .matching(Filter::new().field("customer", "of b"))
        .await;
    let found = Vec::from_iter(found.into_iter().map(|event| event.event_id));
    assert_eq!(found, ["queued", "dismissed", "paid"]);
    for (tenant, outcome) in [("a", Duplicate), ("b", Duplicate), ("c", Accepted)] {
        assert_eq!(sources.send(tenant, "paid").await, outcome, "{tenant}");
    }
    assert_eq!(sources.hooks.send(dispatch("twin")).await, Duplicate);
    let pass = sources.payments.source.catch_up().run().await.unwrap();
    assert_eq!((pass.listed, pass.missed.len()), (1, 0));
    let mended = Endpoint::new(&inbox, "mended", "stripe", |source| source);
    mended.source.reverify(&Filter::new()).await.unwrap();

    let (handled, events) = std::sync::mpsc::channel::<Event>();
    let record = move |event| {
        handled.send(event).unwrap();
        async { Ok(()) }
    };
    for name in ["default", "audit", "mail"] {
        sources.shops.consumer(name).on("*d", record.clone());
    }
    for endpoint in [&sources.hooks, &sources.payments, &mended] {
        endpoint.source.on("*", record.clone());
    }
    let drained = async move |inbox: &Inbox| {
        inbox.drain().await.unwrap();
        Vec::from_iter(events.try_iter())
    };
    let first = drained(&inbox).await;
    assert_eq!(
        described(&first),
        [
            "audit a/retried pushed 2",
            "audit b/queued pushed 1",
            "audit c/paid pushed 1",
            "default /fetched fetched 1",
            "default /first pushed 1",
            "default /pushed pushed 1",
            "default /recovered recovered 1",
            "default /twin pushed 1 first",
            "default b/queued pushed 1",
            "default c/paid pushed 1",
        ]
    );
    // Its first attempt left its idempotency key in the ledger.
    let retried = first.iter().find(|event| event.id() == "retried").unwrap();
    let ledger = json!(inbox.show("shops/a", "retried").await.unwrap().revisions);
    assert!(ledger.to_string().contains(&retried.idempotency_key()));

    (inbox.resume("shops", Some("mail"), &operator()).await).unwrap();
    assert_eq!(
        described(&drained(&inbox).await),
        [
            "mail b/admitted admitted 1",
            "mail b/queued pushed 1",
            "mail c/paid pushed 1"
        ]
    );
}

/// Sorted.
fn described(events: &[Event]) -> Vec<String> {
    let describe = |event: &Event| {
        let (tenant, twin_of) = (event.tenant().unwrap_or(""), event.twin_of().unwrap_or(""));
        let (consumer, id, origin) = (event.consumer(), event.id(), event.origin());
        let line = format!(
            "{consumer} {tenant}/{id} {origin} {} {twin_of}",
            event.attempt()
        );
        line.trim_end().to_owned()
    };
    let mut lines = Vec::from_iter(events.iter().map(describe));
    lines.sort();
    lines
}
