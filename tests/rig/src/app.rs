//! An application as a user writes it, in processes that a test can kill, and the publisher of its events.
//!
//! Each process is the test's own binary, run again. Each event's data is an amount, which a worker books.

use std::env;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::process::Command;
use std::time::Duration;

use axum::Router;
use oncehook_axum::{Event, Failure, Inbox, Queued, Verifier, Worker};
use oncehook_inbox::effects;
use serde_json::{Value, json};

use crate::common::Process;
use crate::sender::{Api, SECRET, TYPE};

pub const PROVIDER: &str = "rivane";
/// It has no unique key, so an effect that is doubled shows.
pub const BOOKINGS: &str =
    "CREATE TABLE bookings (amount BIGINT NOT NULL); CREATE INDEX amounts ON bookings (amount)";
/// Quick, and long enough for any run of kills.
pub const RETRY: [Duration; 100] = [Duration::from_millis(100); 100];

const STORE_VARIABLE: &str = "TEST_APP_STORE";
/// Set for a worker alone.
const BOOKS_VARIABLE: &str = "TEST_APP_BOOKS";

pub struct App {
    test: &'static str,
    store: String,
    books: String,
    /// The port stays this test's while the receiver is down.
    listener: TcpListener,
    variables: Vec<(&'static str, String)>,
}

impl App {
    /// `test` must begin with [`play_part`], or play its own [`part`]. The other two are each a file or a PostgreSQL URL.
    pub fn new(test: &'static str, store: &str, books: &str) -> Self {
        Self {
            test,
            store: store.to_owned(),
            books: books.to_owned(),
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
            variables: Vec::new(),
        }
    }

    /// Sets an environment variable for each of its processes.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.listener.local_addr().unwrap())
    }

    pub fn receiver(&self) -> Process {
        let listener = OwnedFd::from(self.listener.try_clone().unwrap());
        started(self.command().stdin(listener))
    }

    pub fn worker(&self) -> Process {
        started(self.command().env(BOOKS_VARIABLE, &self.books))
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", self.test, "--nocapture"]);
        command.env(STORE_VARIABLE, &self.store);
        command.envs(self.variables.clone());
        command
    }
}

fn started(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.announced("ready");
    process
}

/// What a process that [`App`] started is to be.
pub struct Part {
    pub store: String,
    /// A worker has them, and the receiver does not.
    pub books: Option<String>,
}

/// `None` in the test's own process.
pub fn part() -> Option<Part> {
    Some(Part {
        store: env::var(STORE_VARIABLE).ok()?,
        books: env::var(BOOKS_VARIABLE).ok(),
    })
}

/// In a process that [`App`] started, this never returns. The books are a SQLite file.
pub async fn play_part() {
    let Some(Part { store, books }) = part() else {
        return;
    };
    let inbox = Inbox::open(store).await.unwrap();
    let source = inbox.source("billing", Verifier::new(PROVIDER, [SECRET]).unwrap());
    let source = source.retry(RETRY).build().unwrap();
    let Some(books) = books else {
        return receive(Router::new().route_service("/", Queued::new(source))).await;
    };
    let books = effects::Sqlite::open(books).await.unwrap();
    let book = books.handler(|event, transaction| {
        transaction.execute("INSERT INTO bookings VALUES (?)", [amount(event)?])?;
        Ok(())
    });
    source.on(TYPE, move |event| lingering(book(event)));
    work(inbox.worker().lease(Duration::from_secs(1))).await;
}

/// Listens on the socket that is its stdin, until it is killed.
pub async fn receive(routes: Router) {
    let listener = TcpListener::from(std::io::stdin().as_fd().try_clone_to_owned().unwrap());
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    println!("\nready");
    axum::serve(listener, routes).await.unwrap();
}

/// Works until it is killed.
pub async fn work(worker: Worker) {
    println!("\nready");
    worker.run_until(std::future::pending()).await;
}

pub fn amount(event: &Event) -> Result<Option<i64>, Failure> {
    Ok(event.json::<Value>()?["data"].as_i64())
}

/// Widens the gap between an effect and the inbox's record of it, for a kill to land in.
pub async fn lingering(effect: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    effect.await?;
    tokio::time::sleep(Duration::from_millis(20)).await;
    Ok(())
}

/// Flags for a sender that repeats and reorders deliveries, and outlasts any outage in a test.
pub fn sender_flags(seed: u64) -> String {
    let waits = ["250ms"; 400].join(",");
    format!("--misbehave 0.3 --seed {seed} --lease 300ms --max-retry-after 1s --retry {waits}")
}

/// Registers a running application with the sender, and gives the endpoint's id.
pub async fn subscribe(api: &Api, app: &App) -> String {
    let endpoint = api.register(&app.url(), &[TYPE]).await;
    let id = endpoint["endpoint_id"].as_str().unwrap();
    api.verify(id, json!({})).await.is(200);
    id.to_owned()
}

pub fn event(amount: i64) -> Value {
    json!({ "event_type": TYPE, "event_id": format!("evt_{amount}"), "data": amount })
}

/// Returns the amounts that got no 202, which a publisher raises again.
pub async fn raise_all(api: Api, mut amounts: Vec<i64>) -> Vec<i64> {
    while let Some(&amount) = amounts.last() {
        let request = api.request("POST", "/v1/events");
        let Ok(reply) = api.try_send(request, event(amount).to_string()).await else {
            break;
        };
        reply.is(202);
        amounts.pop();
    }
    amounts
}
