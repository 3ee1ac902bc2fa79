//! The servers that `oncehook serve` is compared with, and two that embed the library.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::routing::{MethodRouter, post};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use oncehook_axum::{Inbox, Queued, Verifier, effects};
use standardwebhooks::Webhook;
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::types::Type;

use crate::deliveries::SECRET;

const POSTGRES_POOL: usize = 16;
const POSTGRES_TABLE: &str = "CREATE TABLE events (id text PRIMARY KEY, body bytea NOT NULL)";
const SQLITE_INSERT: &str = "INSERT OR IGNORE INTO events VALUES (?, ?)";
const LARGEST_BATCH: usize = 1024;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Peer {
    /// Reads the body and answers: the limit.
    Nothing,
    /// The usual receiver: a synced SQLite transaction for each request, behind a mutex.
    Usual,
    /// The usual receiver's two columns, with one writer that shares commits: the limit for any durable one.
    Shared,
    /// The same on PostgreSQL, through `unnest`.
    SharedPostgres,
    /// An insert for each request, through a pool.
    UsualPostgres,
    /// oncehook in axum, while a worker drains the inbox and retention prunes it without a pause.
    Busy,
    /// oncehook in axum, with a worker that adds a row to `payments` exactly once for each event.
    Booking,
}

impl Peer {
    pub(crate) async fn serve(self, store: String) -> Result<()> {
        let route = match self {
            Self::Nothing => post(|_: Bytes| async { StatusCode::ACCEPTED }),
            Self::Usual => usual(&store)?,
            Self::UsualPostgres => usual_postgres(&store).await?,
            Self::Shared => shared(&store)?,
            Self::SharedPostgres => shared_postgres(&store).await?,
            Self::Busy => busy(&store).await?,
            Self::Booking => booking(&store).await?,
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("listening on http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, Router::new().route("/hooks/bench", route)).await?)
    }
}

fn verified_id(webhook: &Webhook, headers: &HeaderMap, body: &[u8]) -> Result<String> {
    webhook.verify(body, headers)?;
    Ok(headers["webhook-id"].to_str()?.to_owned())
}

fn status(stored: Result<()>) -> StatusCode {
    stored.map_or(StatusCode::INTERNAL_SERVER_ERROR, |()| StatusCode::ACCEPTED)
}

fn sqlite(path: &str) -> Result<rusqlite::Connection> {
    let db = rusqlite::Connection::open(path)?;
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         CREATE TABLE events (id TEXT PRIMARY KEY, body BLOB NOT NULL)",
    )?;
    Ok(db)
}

fn usual(path: &str) -> Result<MethodRouter> {
    let db = sqlite(path)?;
    let shared = Arc::new((Webhook::new(SECRET)?, Mutex::new(db)));
    Ok(post(move |headers: HeaderMap, body: Bytes| async move {
        let stored = async {
            let id = verified_id(&shared.0, &headers, &body)?;
            let insert = move || {
                let db = shared.1.lock().expect("no insert panics");
                db.prepare_cached(SQLITE_INSERT)?.execute((id, &body[..]))
            };
            tokio::task::spawn_blocking(insert).await??;
            Ok(())
        };
        status(stored.await)
    }))
}

async fn usual_postgres(url: &str) -> Result<MethodRouter> {
    let manager = deadpool_postgres::Manager::new(url.parse()?, tokio_postgres::NoTls);
    let pool = deadpool_postgres::Pool::builder(manager)
        .max_size(POSTGRES_POOL)
        .build()?;
    pool.get().await?.batch_execute(POSTGRES_TABLE).await?;
    let webhook = Arc::new(Webhook::new(SECRET)?);
    Ok(post(move |headers: HeaderMap, body: Bytes| async move {
        let stored = async {
            let id = verified_id(&webhook, &headers, &body)?;
            let client = pool.get().await?;
            let insert = client
                .prepare_cached("INSERT INTO events VALUES ($1, $2) ON CONFLICT DO NOTHING")
                .await?;
            client.execute(&insert, &[&id, &&body[..]]).await?;
            Ok(())
        };
        status(stored.await)
    }))
}

/// An id, a body, and who waits for their commit.
type Row = (String, Bytes, oneshot::Sender<()>);

/// Verifies with oncehook, so that only the storing differs.
fn queueing() -> Result<(MethodRouter, mpsc::UnboundedReceiver<Row>)> {
    let (queue, queued) = mpsc::unbounded_channel();
    let verifier = Verifier::new("standard-webhooks", [SECRET])?;
    let route = post(move |headers: HeaderMap, body: Bytes| async move {
        let stored = async {
            verifier.verify(oncehook_axum::Request::new(&headers, body.clone()))?;
            let (waiter, committed) = oneshot::channel();
            queue.send((headers["webhook-id"].to_str()?.to_owned(), body, waiter))?;
            Ok(committed.await?)
        };
        status(stored.await)
    });
    Ok((route, queued))
}

fn answer(batch: &mut Vec<Row>) {
    batch.drain(..).for_each(|(.., waiter)| _ = waiter.send(()));
}

fn shared(path: &str) -> Result<MethodRouter> {
    let (mut db, (route, mut queued)) = (sqlite(path)?, queueing()?);
    std::thread::spawn(move || -> Result<()> {
        let mut batch = Vec::new();
        while queued.blocking_recv_many(&mut batch, LARGEST_BATCH) > 0 {
            let transaction = db.transaction()?;
            for (id, body, _) in &batch {
                transaction
                    .prepare_cached(SQLITE_INSERT)?
                    .execute((id, &body[..]))?;
            }
            transaction.commit()?;
            answer(&mut batch);
        }
        Ok(())
    });
    Ok(route)
}

async fn shared_postgres(url: &str) -> Result<MethodRouter> {
    let (client, (route, mut queued)) = (crate::cluster::connect(url).await, queueing()?);
    client.batch_execute(POSTGRES_TABLE).await?;
    let insert = client.prepare("INSERT INTO events SELECT * FROM unnest($1::text[], $2::bytea[]) ON CONFLICT DO NOTHING").await?;
    tokio::spawn(async move {
        let mut batch = Vec::new();
        while queued.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
            let (ids, bodies): (Vec<&str>, Vec<&[u8]>) = batch
                .iter()
                .map(|(id, body, _)| (&id[..], &body[..]))
                .unzip();
            client.execute(&insert, &[&ids, &bodies]).await?;
            answer(&mut batch);
        }
        anyhow::Ok(())
    });
    Ok(route)
}

async fn busy(store: &str) -> Result<MethodRouter> {
    let inbox = Inbox::open(store).await?;
    let source = inbox.source("bench", Verifier::new("standard-webhooks", [SECRET])?);
    let source = source
        .keep_bodies(Duration::ZERO)
        .keep_attempts(Duration::ZERO)
        .build()?;
    source.on("*", |_| async { Ok(()) });
    tokio::spawn(
        inbox
            .worker()
            .concurrency(64)
            .run_until(std::future::pending()),
    );
    tokio::spawn(async move { while inbox.apply_retention().await.is_ok() {} });
    Ok(axum::routing::post_service(Queued::new(source)))
}

async fn booking(url: &str) -> Result<MethodRouter> {
    #[derive(serde::Deserialize)]
    struct Payment {
        id: String,
    }

    let (inbox, ledger) = (Inbox::open(url).await?, effects::Postgres::open(url).await?);
    let source = inbox
        .source("bench", Verifier::new("standard-webhooks", [SECRET])?)
        .build()?;
    let book = ledger.handler(|event, transaction| {
        Box::pin(async move {
            let Payment { id } = event.json()?;
            // Unlike `execute`, this takes one round trip.
            transaction
                .execute_typed("INSERT INTO payments VALUES ($1)", &[(&id, Type::TEXT)])
                .await?;
            Ok(())
        })
    });
    source.on("*", book);
    // Claims and results are batches of up to this many.
    tokio::spawn(
        inbox
            .worker()
            .concurrency(256)
            .run_until(std::future::pending()),
    );
    Ok(axum::routing::post_service(Queued::new(source)))
}
