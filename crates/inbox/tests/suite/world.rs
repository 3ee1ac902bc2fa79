//! A store, a manual clock, and short ways to send to it and look into it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oncehook_inbox::testing::{self, Draft, Provider};
use oncehook_inbox::*;
use oncehook_verify::IntoProfile;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::backend::Backend;

/// Base64, so that every HMAC profile takes it.
pub(crate) const SECRET: &str = "whsec_c3VpdGUtc2VjcmV0LXN1aXRlLXNlY3JldA==";
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);
/// The name of the source in most tests.
pub(crate) const SHOP: &str = "shop";

pub(crate) struct World {
    pub(crate) backend: Backend,
    pub(crate) clock: Clock,
    pub(crate) inbox: Inbox,
    others: Mutex<Vec<Inbox>>,
}

impl World {
    pub(crate) async fn new(backend: Backend) -> Self {
        let clock = testing::clock();
        let inbox = open(&backend, &clock).await;
        Self {
            backend,
            clock,
            inbox,
            others: Mutex::default(),
        }
    }

    /// The same store through other connections, as another process has it.
    pub(crate) async fn another_node(&self) -> Inbox {
        self.node_on(&self.clock).await
    }

    pub(crate) async fn node_on(&self, clock: &Clock) -> Inbox {
        let inbox = open(&self.backend, clock).await;
        self.others.lock().unwrap().push(inbox.clone());
        inbox
    }

    pub(crate) async fn close(self) {
        for inbox in self
            .others
            .into_inner()
            .unwrap()
            .into_iter()
            .chain([self.inbox])
        {
            inbox.close().await;
        }
    }

    pub(crate) fn shop(&self, provider: &str) -> Endpoint {
        self.shop_with(provider, |source| source)
    }

    pub(crate) fn shop_with(
        &self,
        provider: &str,
        settings: impl FnOnce(SourceBuilder) -> SourceBuilder,
    ) -> Endpoint {
        Endpoint::new(&self.inbox, SHOP, provider, settings)
    }

    /// Oldest first.
    pub(crate) async fn events(&self) -> Vec<EventRecord> {
        let mut events = self.matching(Filter::new().limit(1_000)).await;
        events.reverse();
        events
    }

    /// Every page.
    pub(crate) async fn matching(&self, mut filter: Filter) -> Vec<EventRecord> {
        let mut events = Vec::new();
        loop {
            let page = self.inbox.list(&filter).await.unwrap();
            events.extend(page.items);
            match page.next_cursor {
                Some(cursor) => filter = filter.cursor(cursor),
                None => return events,
            }
        }
    }

    pub(crate) async fn ids(&self) -> Vec<String> {
        self.events()
            .await
            .into_iter()
            .map(|event| event.event_id)
            .collect()
    }

    /// Oldest first.
    pub(crate) async fn quarantine(&self) -> Vec<QuarantineRecord> {
        let page = self
            .inbox
            .quarantine(&Filter::new().limit(1_000))
            .await
            .unwrap();
        page.items.into_iter().rev().collect()
    }

    pub(crate) async fn release_oldest(&self) -> EventRecord {
        self.inbox
            .release(self.quarantine().await[0].number, &operator())
            .await
            .unwrap()
    }

    /// The latest revision.
    pub(crate) async fn history(&self, id: &str) -> Revision {
        self.inbox
            .show(SHOP, id)
            .await
            .unwrap()
            .revisions
            .pop()
            .unwrap()
    }

    pub(crate) async fn state(&self, id: &str) -> State {
        self.history(id).await.event.state
    }

    pub(crate) async fn results(&self, id: &str) -> Vec<AttemptResult> {
        self.history(id)
            .await
            .attempts
            .iter()
            .map(|attempt| attempt.result)
            .collect()
    }

    pub(crate) async fn wait_for(&self, id: &str, state: State) {
        while self.state(id).await != state {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    pub(crate) async fn drain(&self) -> u64 {
        self.inbox.drain().await.unwrap()
    }
}

async fn open(backend: &Backend, clock: &Clock) -> Inbox {
    Inbox::builder(&backend.address)
        .clock(clock.clone())
        .without_retention()
        .open()
        .await
        .unwrap()
}

pub(crate) fn operator() -> Operator {
    Operator::new("on-call", "testing")
}

/// A source and the provider that sends to it.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) source: Source,
    pub(crate) provider: Provider,
}

impl Endpoint {
    pub(crate) fn new(
        inbox: &Inbox,
        name: &str,
        provider: impl IntoProfile,
        settings: impl FnOnce(SourceBuilder) -> SourceBuilder,
    ) -> Self {
        Self::with_secret(inbox, name, provider, SECRET, settings)
    }

    pub(crate) fn with_secret(
        inbox: &Inbox,
        name: &str,
        provider: impl IntoProfile,
        secret: &str,
        settings: impl FnOnce(SourceBuilder) -> SourceBuilder,
    ) -> Self {
        let source = settings(inbox.source(name, Verifier::new(provider, [secret]).unwrap()))
            .build()
            .unwrap();
        Self {
            provider: Provider::new(&source, secret).unwrap(),
            source,
        }
    }

    pub(crate) async fn deliver(&self, draft: Draft) -> Reply {
        self.provider.deliver(draft).await.unwrap()
    }

    pub(crate) async fn send(&self, draft: Draft) -> Outcome {
        self.deliver(draft).await.outcome()
    }

    /// Sends each, and expects each to be new.
    pub(crate) async fn accept(&self, drafts: impl IntoIterator<Item = Draft>) {
        for draft in drafts {
            assert_eq!(self.send(draft).await, Outcome::Accepted);
        }
    }

    pub(crate) async fn send_signed(&self, signed: &http::Request<bytes::Bytes>) -> Outcome {
        self.source
            .receive(Request::new(signed.headers(), signed.body().clone()))
            .await
            .outcome()
    }

    pub(crate) async fn begin_inline(&self, draft: Draft) -> Result<InlineRun, Reply> {
        let signed = self.provider.sign(draft).unwrap();
        self.source
            .begin_inline(Request::new(signed.headers(), signed.body().clone()))
            .await
    }

    /// Adds a handler that succeeds, and gives what it has seen.
    pub(crate) fn record(&self, pattern: &str) -> impl Fn() -> Vec<Event> + use<> {
        self.record_as("default", pattern)
    }

    pub(crate) fn record_as(
        &self,
        consumer: &str,
        pattern: &str,
    ) -> impl Fn() -> Vec<Event> + use<> {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        self.source.consumer(consumer).on(pattern, move |event| {
            log.lock().unwrap().push(event);
            async { Ok(()) }
        });
        move || seen.lock().unwrap().clone()
    }

    /// Adds a handler that runs until the test says how it ends.
    pub(crate) fn hold(&self, pattern: &str) -> Calls {
        let (call, calls) = mpsc::unbounded_channel();
        self.source.on(pattern, move |event| {
            let (end, ended) = oneshot::channel();
            let _ = call.send(Call { event, end });
            async { ended.await.unwrap_or(Ok(())) }
        });
        Calls(calls)
    }
}

pub(crate) struct Calls(mpsc::UnboundedReceiver<Call>);

impl Calls {
    pub(crate) async fn next(&mut self) -> Call {
        self.0.recv().await.unwrap()
    }

    /// Has `worker` start so many handlers, and kills it.
    pub(crate) async fn crash(&mut self, worker: Worker, handlers: usize) {
        let (worker, mut running) = (Running::start(worker), Vec::new());
        while running.len() < handlers {
            running.push(self.next().await);
        }
        worker.kill().await;
        for mut call in running {
            call.end.closed().await;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A running handler. Dropping this lets it succeed.
pub(crate) struct Call {
    pub(crate) event: Event,
    pub(crate) end: oneshot::Sender<Result<(), Failure>>,
}

/// A worker in the background.
pub(crate) struct Running {
    stop: oneshot::Sender<()>,
    task: tokio::task::JoinHandle<()>,
}

impl Running {
    pub(crate) fn start(worker: Worker) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self {
            stop,
            task: tokio::spawn(worker.run_until(async { stopped.await.unwrap_or(()) })),
        }
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap();
    }

    /// As if its process died: nothing more is recorded.
    pub(crate) async fn kill(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}

pub(crate) fn body(json: serde_json::Value) -> Draft {
    Draft::new(json.to_string())
}

/// For `stripe`.
pub(crate) fn event(id: &str, event_type: &str) -> Draft {
    body(json!({"id": id, "type": event_type}))
}

/// For `stripe`.
pub(crate) fn paid(id: &str, amount: u64) -> Draft {
    body(json!({"id": id, "type": "invoice.paid", "data": {"amount": amount}}))
}

/// For `line`.
pub(crate) fn batch(items: &[(&str, &str)]) -> Draft {
    let item =
        |(id, text): &(&str, &str)| json!({"webhookEventId": id, "type": "message", "text": text});
    body(json!({"destination": "bot", "events": items.iter().map(item).collect::<Vec<_>>()}))
}

/// For `shopify`, whose id, type and scope are all unsigned. The body is always the same.
pub(crate) fn order(id: &str, topic: &str, shop: &str) -> Draft {
    Draft::new(r#"{"order": 1}"#)
        .with_event_id(id)
        .with_event_type(topic)
        .with_scope(shop)
}

pub(crate) fn ids_of(events: Vec<Event>) -> Vec<String> {
    Vec::from_iter(events.iter().map(|event| event.id().to_owned()))
}
