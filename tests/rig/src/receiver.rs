//! A folder with a config, servers on it, and a provider that sends to them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use axum::Router;
use bytes::Bytes;
use http::{HeaderMap, Request};
use oncehook_axum::{Draft, Inbox, Signer, Source, Verifier};
use oncehook_support::http::{Client, ClientBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{PATIENCE, Process, Ran, oncehook, run};
use crate::store_watch::StoreWatch;

/// Every profile that these tests use takes it, as text or as base64.
pub const SECRET: &str = "whsec_dGhlLXRlc3RzLW93bi1zaWduaW5nLWtleS0wMDAx";
pub const OTHER_SECRET: &str = "whsec_YW5vdGhlci1rZXktdGhhdC1ub2JvZHktdHJ1c3Rz";

/// The part of [`SECRET`] that no output may hold.
pub fn secret_core() -> &'static str {
    &SECRET[6..]
}

pub struct Site {
    folder: TempDir,
}

impl Site {
    /// One source, named `main`, with more of its settings or further tables in `rest`.
    pub fn new(provider: &str, rest: &str) -> Self {
        Self::with_config(format!(
            "[sources.main]\nprovider = \"{provider}\"\nsecrets = [{{ env = \"HOOK_SECRET\" }}]\n{rest}\n"
        ))
    }

    pub fn with_config(config: impl AsRef<[u8]>) -> Self {
        let site = Self {
            folder: tempfile::tempdir().unwrap(),
        };
        site.write("oncehook.toml", config);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn serve_command(&self) -> Command {
        let mut command = oncehook();
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--config"])
            .arg(self.path("oncehook.toml"));
        command.env("HOOK_SECRET", SECRET);
        command
    }

    pub fn serve(&self) -> Server {
        Server::start(&mut self.serve_command())
    }

    /// The inbox and its source `main`, as an application has them.
    pub async fn open(&self, provider: &str) -> (Inbox, Source) {
        let inbox = Inbox::open(self.path("oncehook.db")).await.unwrap();
        let verifier = Verifier::new(provider, [SECRET]).unwrap();
        let source = inbox.source("main", verifier).build().unwrap();
        (inbox, source)
    }

    /// Runs `oncehook inbox`, with no secret in its environment.
    pub fn inbox(&self, args: &[&str]) -> Ran {
        run(self.inbox_command().args(args))
    }

    pub fn inbox_command(&self) -> Command {
        let mut command = oncehook();
        command
            .args(["inbox", "--config"])
            .arg(self.path("oncehook.toml"));
        command
    }

    /// The ids of the stored events, oldest first.
    pub fn event_ids(&self) -> Vec<String> {
        let mut ids = column(
            &self
                .inbox(&["list", "--all", "--json"])
                .exits(0)
                .json_lines(),
            "event_id",
        );
        ids.reverse();
        ids
    }

    pub fn quarantine(&self) -> Vec<Value> {
        self.inbox(&["quarantine", "--all", "--json"])
            .exits(0)
            .json_lines()
    }

    pub fn stored_body(&self, event_id: &str) -> Vec<u8> {
        let output = self
            .inbox_command()
            .args(["show", "main", event_id, "--body"])
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    /// Call it while a server has the store open.
    pub fn watch_store(&self) -> StoreWatch {
        StoreWatch::new(self.path("oncehook.db"))
    }

    /// Every byte of the store, its write-ahead log included.
    pub fn store_bytes(&self) -> Vec<u8> {
        ["oncehook.db", "oncehook.db-wal"]
            .iter()
            .flat_map(|name| fs::read(self.path(name)).unwrap_or_default())
            .collect()
    }
}

pub fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter()
        .map(|row| row[name].as_str().expect(name).to_owned())
        .collect()
}

pub fn holds(bytes: &[u8], text: &str) -> bool {
    bytes
        .windows(text.len())
        .any(|window| window == text.as_bytes())
}

pub struct Server {
    pub process: Process,
    pub endpoint: Endpoint,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let endpoint = Endpoint::at(process.url());
        Self { process, endpoint }
    }
}

impl std::ops::Deref for Server {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

/// Where [`Endpoint::send`] posts.
pub const HOOK: &str = "/hooks/main";

#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    client: Client,
}

impl Endpoint {
    pub fn at(url: String) -> Self {
        Self::through(Client::builder(), url)
    }

    pub fn through(client: ClientBuilder, url: String) -> Self {
        Self {
            url,
            client: client.timeout(PATIENCE).max_response(8 << 20).build(),
        }
    }

    /// Serves `app` the way a user's service does, until the test ends.
    pub async fn of(app: Router) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, app).into_future());
        Self::at(url)
    }

    pub async fn send(&self, request: Request<Bytes>) -> Reply {
        self.try_send(HOOK, request).await.expect("no answer came")
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.try_send(path, Request::new(Bytes::new()))
            .await
            .expect("no answer came")
    }

    pub async fn try_send(&self, path: &str, mut request: Request<Bytes>) -> Option<Reply> {
        *request.uri_mut() = format!("{}{path}", self.url).parse().unwrap();
        let answer = self.client.send(request).await.ok()?;
        Some(Reply {
            status: answer.status.as_u16(),
            headers: answer.headers,
            body: answer.body,
        })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn is_replayed(&self) -> bool {
        self.header("idempotent-replayed") == Some("true")
    }

    /// What a repeat must get again.
    #[track_caller]
    pub fn essence(&self) -> (u16, &str, &Bytes) {
        (
            self.status,
            self.header("x-correlation-id").expect("no correlation id"),
            &self.body,
        )
    }

    #[track_caller]
    pub fn accepted(self) -> Self {
        assert!(
            (200..300).contains(&self.essence().0) && !self.is_replayed(),
            "{self:?}"
        );
        self
    }

    #[track_caller]
    pub fn repeats(&self, first: &Reply) {
        assert_eq!(self.essence(), first.essence());
        assert!(self.is_replayed(), "{self:?}");
    }

    /// Checks everything that the table of answers says of a refusal.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) {
        let problem: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        assert_eq!(
            (self.essence().0, problem["code"].as_str()),
            (status, Some(code)),
            "{self:?}"
        );
        assert_eq!(
            self.header("content-type"),
            Some("application/problem+json")
        );
        assert_eq!(problem["retryable"], matches!(status, 408 | 500 | 503));
        let wait = self
            .header("retry-after")
            .map(|seconds| seconds.parse::<u32>().unwrap());
        assert_eq!(
            wait.is_some_and(|seconds| (1..=60).contains(&seconds)),
            status == 503,
            "{self:?}"
        );
    }
}

pub fn sign(provider: &str, draft: Draft) -> Request<Bytes> {
    sign_with(provider, SECRET, draft)
}

pub fn sign_with(provider: &str, secret: &str, draft: Draft) -> Request<Bytes> {
    Signer::new(provider, [secret])
        .unwrap()
        .sign(draft)
        .unwrap()
}

/// An event in Stripe's form.
pub fn invoice(id: &str, data: impl Into<Value>) -> Draft {
    Draft::new(json!({ "id": id, "type": "invoice.paid", "data": data.into() }).to_string())
}

/// A signed event from Stripe.
pub fn stripe(id: &str) -> Request<Bytes> {
    sign("stripe", invoice(id, 4200))
}

/// Sends every request at once, and gives the answers in the same order.
pub async fn all_at_once(
    sends: impl IntoIterator<Item = (Endpoint, Request<Bytes>)>,
) -> Vec<Reply> {
    let tasks: Vec<_> = sends
        .into_iter()
        .map(|(to, request)| tokio::spawn(async move { to.send(request).await }))
        .collect();
    let mut answers = Vec::new();
    for task in tasks {
        answers.push(task.await.unwrap());
    }
    answers
}

/// One of them is the first answer, and all the others repeat it.
#[track_caller]
pub fn assert_one_answer(answers: &[Reply]) {
    let (firsts, repeats): (Vec<_>, Vec<_>) =
        answers.iter().partition(|answer| !answer.is_replayed());
    assert_eq!(firsts.len(), 1, "{firsts:?}");
    assert!((200..300).contains(&firsts[0].status), "{firsts:?}");
    repeats.iter().for_each(|repeat| repeat.repeats(firsts[0]));
}
