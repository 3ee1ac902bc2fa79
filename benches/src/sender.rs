//! The reference sender, end to end: raised over HTTP, stored, sent, and stored by `oncehook serve`.

use std::collections::HashMap;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::routing::post;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use oncehook_support::http::Client;
use oncehook_verify::Signer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::accept::serve;
use crate::deliveries::{KIB, SECRET, random_id};
use crate::report::{figure, heading, percentile, result};
use crate::server::{Server, oncehook};
use crate::store::{Database, Store};

const TOKEN: &str = "benchmark-sender-token";
const MINUTE: Duration = Duration::from_secs(60);
const ENDPOINTS: usize = 10;

#[derive(Clone)]
struct Api {
    client: Client,
    address: String,
}

impl Api {
    fn start(mut command: Command, store: &Store) -> Result<(Server, Self)> {
        command.args([
            "sender",
            "--listen",
            "127.0.0.1:0",
            "--store",
            &store.address,
        ]);
        let server = Server::start(
            command
                .env("ONCEHOOK_TOKEN", TOKEN)
                .env("ONCEHOOK_LOG", "error"),
        )?;
        let api = Self {
            client: Client::builder().build(),
            address: server.address.clone(),
        };
        Ok((server, api))
    }

    async fn call(&self, method: &str, path: &str, body: Option<Value>) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("http://{}/v1/{path}", self.address));
        let request = request
            .header("authorization", format!("Bearer {TOKEN}"))
            .header("content-type", "application/json");
        let answer = self
            .client
            .send(request.body(body.map(|body| body.to_string()).unwrap_or_default().into())?)
            .await?;
        ensure!(
            answer.status.is_success(),
            "{path} answered {}",
            String::from_utf8_lossy(&answer.body)
        );
        Ok(serde_json::from_slice(&answer.body)?)
    }

    async fn subscribe(&self, address: &str, event_type: usize) -> Result<()> {
        let endpoint = json!({"url": format!("http://{address}/hooks/bench"), "event_types": [format!("type.{event_type}")], "secret": SECRET});
        let made = self
            .call("POST", "webhook-endpoints", Some(endpoint))
            .await?;
        let (id, challenge) = made["endpoint_id"]
            .as_str()
            .zip(made["challenge"].as_str())
            .context("no challenge came")?;
        let response = json!({"challenge_response": Signer::new("rivane", [SECRET])?.challenge_response(challenge)});
        self.call(
            "POST",
            &format!("webhook-endpoints/{id}/verify"),
            Some(response),
        )
        .await
        .map(drop)
    }

    async fn raise(self, event_id: String, event_type: usize) -> Result<()> {
        let event = json!({"event_id": event_id, "event_type": format!("type.{event_type}"), "data": {"text": "x".repeat(KIB - 160)}});
        self.call("POST", "events", Some(event)).await.map(drop)
    }
}

/// A sender that stays up for any number of turns, with endpoints that answer at once.
pub(crate) struct Sending {
    api: Api,
    arrivals: mpsc::UnboundedReceiver<()>,
    _running: (Server, JoinSet<std::io::Result<()>>, Store),
}

impl Sending {
    pub(crate) async fn start(program: Command) -> Result<Self> {
        let (arrive, arrivals) = mpsc::unbounded_channel();
        let route = post(move |_: Bytes| async move { _ = arrive.send(()) });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut endpoints) = (listener.local_addr()?.to_string(), JoinSet::new());
        endpoints.spawn(axum::serve(listener, Router::new().fallback(route)).into_future());
        let outbox = Store::new(Database::Sqlite)?;
        let (sender, api) = Api::start(program, &outbox)?;
        for event_type in 0..ENDPOINTS {
            api.subscribe(&address, event_type).await?;
        }
        Ok(Self {
            api,
            arrivals,
            _running: (sender, endpoints, outbox),
        })
    }

    /// Raises `events`, eight at a time. Gives how many go through in a second, until the last has arrived.
    pub(crate) async fn turn(&mut self, events: usize) -> Result<f64> {
        let started = Instant::now();
        let raise = |event| self.api.clone().raise(random_id(), event % ENDPOINTS);
        let raising = stream::iter(0..events).map(raise).buffer_unordered(8);
        raising.try_collect::<()>().await?;
        for _ in 0..events {
            let arrival = tokio::time::timeout(MINUTE, self.arrivals.recv()).await;
            arrival.context("a raised event was not sent")?;
        }
        Ok(events as f64 / started.elapsed().as_secs_f64())
    }
}

/// Takes connections and never answers, until its tasks are dropped.
async fn hanging_endpoint(tasks: &mut JoinSet<()>) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?.to_string();
    tasks.spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
        }
    });
    Ok(address)
}

pub(crate) async fn run() -> Result<()> {
    heading("Sender to receiver: 100,000 events of 1 KiB in a minute, to 10 endpoints");
    for_a_minute(100_000, false).await?;
    heading(
        "Sender to receiver: 10,000 events in a minute, each also sent to one of 10 endpoints that hang",
    );
    for_a_minute(10_000, true).await?;
    a_million_waiting().await
}

/// Raises events on a fixed timetable, and times each from its place in it, so that a stall hides nothing.
async fn for_a_minute(events: u32, half_hang: bool) -> Result<()> {
    let (outbox, inbox) = (Store::new(Database::Sqlite)?, Store::new(Database::Sqlite)?);
    let receiver = Server::start(&mut serve(&inbox, "rivane", false)?)?;
    let (_sender, api) = Api::start(oncehook()?, &outbox)?;
    let mut hanging = JoinSet::new();
    for event_type in 0..ENDPOINTS {
        api.subscribe(&receiver.address, event_type).await?;
        if half_hang {
            api.subscribe(&hanging_endpoint(&mut hanging).await?, event_type)
                .await?;
        }
    }

    let (started, started_at) = (tokio::time::Instant::now(), SystemTime::now());
    let (mut raised_at, mut raising) = (HashMap::new(), JoinSet::new());
    for event in 0..events {
        let (id, due) = (random_id(), MINUTE * event / events);
        tokio::time::sleep_until(started + due).await;
        raised_at.insert(id.clone(), started_at + due);
        raising.spawn(api.clone().raise(id, event as usize % ENDPOINTS));
    }
    raising
        .join_all()
        .await
        .into_iter()
        .collect::<Result<()>>()?;

    let received_at = loop {
        let received_at = inbox.received_at(raised_at.keys().cloned()).await?;
        if received_at.len() == raised_at.len() {
            break received_at;
        }
        ensure!(
            started.elapsed() < 3 * MINUTE,
            "only {} of {events} events arrived",
            received_at.len()
        );
        tokio::time::sleep(Duration::from_secs(1)).await;
    };
    let seconds = received_at.iter().map(|(id, at)| {
        at.duration_since(raised_at[id])
            .unwrap_or_default()
            .as_secs_f64()
    });
    let seconds: Vec<f64> = seconds.collect();
    figure(
        "from raising to acceptance, median",
        format_args!("{:>9.3} s", percentile(seconds.clone(), 0.5)),
    );
    result("p99, s", percentile(seconds, 0.99));
    Ok(())
}

async fn a_million_waiting() -> Result<()> {
    heading("Sender: 10,000 events for each of 100 endpoints that hang");
    let outbox = Store::new(Database::Sqlite)?;
    let (sender, api) = Api::start(oncehook()?, &outbox)?;
    let mut hanging = JoinSet::new();
    let address = hanging_endpoint(&mut hanging).await?;
    for _ in 0..100 {
        api.subscribe(&address, 0).await?;
    }
    let raising = stream::iter(0..10_000).map(|event| api.clone().raise(event.to_string(), 0));
    raising.buffer_unordered(32).try_collect::<()>().await?;
    let waiting = api.call("GET", "queue", None).await?["waiting"]
        .as_f64()
        .context("no count came")?;
    result("deliveries waiting, millions", waiting / 1e6);
    result("peak memory, MiB", sender.peak_mib()?);
    Ok(())
}
