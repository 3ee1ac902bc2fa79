//! Stand-ins for the providers that can be asked for missed events. Each sends webhooks, and has an API
//! that pages, throttles and fails as the real one is documented to. `tests/sdks` has the providers' SDKs read them.

mod github;
mod gitlab;
mod paddle;
mod paypal;
mod stripe;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, Uri};
use oncehook_support::Adjust;
use oncehook_support::http::Client;
use oncehook_verify::{Clock, Draft, Signer};
use serde_json::{Value, json};

use crate::common::PATIENCE;

/// The only one that the APIs take.
pub const TOKEN: &str = "token-of-the-stand-in";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    GitHub,
    GitLab,
    Paddle,
    PayPal,
    Stripe,
}

impl Kind {
    /// Those that sign with a shared secret.
    pub const ALL: [Self; 4] = [Self::GitHub, Self::GitLab, Self::Paddle, Self::Stripe];

    fn dialect(self) -> &'static Dialect {
        match self {
            Self::GitHub => &github::DIALECT,
            Self::GitLab => &gitlab::DIALECT,
            Self::Paddle => &paddle::DIALECT,
            Self::PayPal => &paypal::DIALECT,
            Self::Stripe => &stripe::DIALECT,
        }
    }

    pub fn profile(self) -> &'static str {
        self.dialect().profile
    }

    /// What `catch_up` calls the stand-in's webhook.
    pub fn hook(self) -> &'static str {
        self.dialect().hook
    }

    /// A type that the webhook is subscribed to.
    pub fn usual_type(self) -> &'static str {
        self.dialect().usual_type
    }
}

/// What one provider does in its own way.
struct Dialect {
    profile: &'static str,
    hook: &'static str,
    base: &'static str,
    usual_type: &'static str,
    id: fn(usize) -> String,
    payload: fn(&Attempt) -> Value,
    headers: fn(&Attempt) -> Vec<(&'static str, String)>,
    error: fn(StatusCode, &str) -> Value,
    answer: fn(&mut Ledger, &Call) -> Answer,
}

/// What the API does with a call, instead of answering it.
#[derive(Clone)]
pub enum Trouble {
    /// 429, with `Retry-After` in seconds unless the provider sends none.
    Throttle(Option<u64>),
    /// GitHub's 403 for an hourly allowance that is reset in this many seconds.
    Exhausted(u64),
    Status(u16),
    Redirect(String),
    /// A 200 that is no JSON.
    Garbage,
    Hang,
}

/// One try to deliver an event.
#[derive(Clone)]
struct Attempt {
    number: usize,
    /// The number of the event's first attempt.
    first: usize,
    event_id: String,
    event_type: String,
    data: Value,
    raised_at: SystemTime,
    at: SystemTime,
    /// `None` where no answer came.
    status: Option<u16>,
    /// The provider means to try again by itself.
    is_pending: bool,
}

impl Attempt {
    fn is_again(&self) -> bool {
        self.number != self.first
    }

    fn is_delivered(&self) -> bool {
        self.status.is_some_and(|status| status / 100 == 2)
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub path: String,
    pub query: Vec<(String, String)>,
    pub bearer: Option<String>,
    pub body: Value,
    pub at: SystemTime,
}

impl Call {
    fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.query.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| &**value)
    }

    fn number(&self, name: &str) -> Option<usize> {
        self.parameter(name)?.parse().ok()
    }

    fn segments(&self) -> Vec<&str> {
        self.path.split('/').skip(1).collect()
    }
}

enum Answer {
    Json(Value, Vec<(&'static str, String)>),
    /// Sends this attempt's event again, and answers thus.
    Resend(usize, StatusCode, Value),
    Error(StatusCode, &'static str),
}

const NOT_FOUND: Answer = Answer::Error(StatusCode::NOT_FOUND, "not_found");

struct Ledger {
    clock: Clock,
    /// Oldest first. An attempt's number is its place, from 1.
    attempts: Vec<Attempt>,
    calls: Vec<Call>,
    /// Each strikes the next call that it has a method for, once `after` calls have passed.
    troubles: VecDeque<(Method, usize, Trouble)>,
    target: Option<String>,
    /// What the links to further pages start with.
    links: String,
    has_other_hook: bool,
    forgotten: Vec<String>,
    broken: Option<String>,
    /// Each type, and the number of the first attempt that it can have.
    enabled: Vec<(String, usize)>,
}

impl Ledger {
    fn attempt(&self, number: Option<usize>) -> Option<&Attempt> {
        self.attempts.get(number?.checked_sub(1)?)
    }

    /// Newest first, as far back as the provider keeps them.
    fn kept(&self, days: u64) -> impl Iterator<Item = &Attempt> {
        let oldest = self.clock.now() - Duration::from_secs(days * 86_400);
        self.attempts.iter().rev().filter(move |it| it.at >= oldest)
    }

    fn again(&mut self, number: usize) -> Attempt {
        let attempt = Attempt {
            number: self.attempts.len() + 1,
            at: self.clock.now(),
            status: None,
            ..self.attempts[number - 1].clone()
        };
        self.attempts.push(attempt.clone());
        attempt
    }

    fn trouble_for(&mut self, method: &Method) -> Option<Trouble> {
        let (struck, after, _) = self.troubles.front_mut()?;
        if struck != method {
            return None;
        }
        if *after > 0 {
            *after -= 1;
            return None;
        }
        self.troubles.pop_front().map(|(.., trouble)| trouble)
    }
}

/// It serves until the test ends. Clones share it.
#[derive(Clone)]
pub struct StandIn {
    pub kind: Kind,
    /// The API's base URL.
    pub api: String,
    ledger: Arc<Mutex<Ledger>>,
    signer: Signer,
    client: Client,
}

impl StandIn {
    pub async fn start(kind: Kind, secret: &str, clock: Clock) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let signer = Signer::builder(kind.profile(), [secret])
            .clock(clock.clone())
            .when(Some(kind == Kind::PayPal), |it| it.endpoint_id(kind.hook()));
        let stand_in = Self {
            kind,
            api: format!("{origin}{}", kind.dialect().base),
            ledger: Arc::new(Mutex::new(Ledger {
                clock,
                attempts: Vec::new(),
                calls: Vec::new(),
                troubles: VecDeque::new(),
                target: None,
                links: origin,
                has_other_hook: false,
                forgotten: Vec::new(),
                broken: None,
                enabled: ["invoice.paid", "invoice.voided"]
                    .map(|name| (name.to_owned(), 0))
                    .into(),
            })),
            signer: signer.build().unwrap(),
            client: Client::builder().timeout(PATIENCE).build(),
        };
        let app = Router::new().fallback(serve).with_state(stand_in.clone());
        tokio::spawn(axum::serve(listener, app).into_future());
        stand_in
    }

    /// The fields of a `catch_up` table that lead here.
    pub fn setting(&self) -> String {
        let (api, hook) = (&self.api, self.kind.hook());
        format!(r#"token = {{ value = "{TOKEN}" }}, api = "{api}", hook = "{hook}""#)
    }

    /// Sets the webhook's URL. Until then nothing is delivered.
    pub fn aim_at(&self, url: impl Into<String>) {
        self.ledger().target = Some(url.into());
    }

    /// Raises an event whose delivery is lost on the way, and gives its id. `data` is in its payload, as `data`.
    pub fn miss(&self, event_type: &str, data: impl Into<Value>) -> String {
        self.raise(event_type, data.into()).event_id
    }

    /// Raises an event and sends it once, whatever comes of that. It gives the id.
    pub async fn send(&self, event_type: &str, data: impl Into<Value>) -> String {
        let attempt = self.raise(event_type, data.into());
        self.deliver(&attempt).await;
        attempt.event_id
    }

    /// Sends an event again of the provider's own accord, and gives the answer's status.
    pub async fn retry(&self, event_id: &str) -> Option<u16> {
        let first = self.first_attempt(event_id);
        let attempt = self.ledger().again(first);
        self.deliver(&attempt).await
    }

    /// Has Paddle or PayPal say that its own retries of an event go on.
    pub fn keep_trying(&self, event_id: &str) {
        let first = self.first_attempt(event_id);
        self.ledger().attempts[first - 1].is_pending = true;
    }

    /// Has GitHub answer 500 when it is asked for one delivery, or to send it again. `None` mends that.
    pub fn break_delivery(&self, event_id: Option<&str>) {
        self.ledger().broken = event_id.map(str::to_owned);
    }

    /// Has Stripe's endpoint take one more type, from the next event on.
    pub fn enable(&self, event_type: &str) {
        let mut ledger = self.ledger();
        let next = ledger.attempts.len() + 1;
        ledger.enabled.push((event_type.to_owned(), next));
    }

    /// Has GitHub list a delivery and answer 404 for all else about it, and GitLab log it as oversize.
    pub fn forget_payload(&self, event_id: &str) {
        self.ledger().forgotten.push(event_id.to_owned());
    }

    /// Gives a Stripe or Paddle account a second webhook.
    pub fn add_other_hook(&self) {
        self.ledger().has_other_hook = true;
    }

    /// Has the links to further pages name another origin.
    pub fn link_to(&self, origin: &str) {
        self.ledger().links = origin.to_owned();
    }

    /// Lets `after` more calls with `method` pass, once earlier troubles are over, and strikes the next.
    pub fn cause(&self, method: Method, after: usize, trouble: Trouble) {
        self.ledger().troubles.push_back((method, after, trouble));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.ledger().calls.clone()
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    fn first_attempt(&self, event_id: &str) -> usize {
        let ledger = self.ledger();
        let found = ledger.attempts.iter().find(|it| it.event_id == event_id);
        found.expect("no such event was raised").first
    }

    fn raise(&self, event_type: &str, data: Value) -> Attempt {
        let mut ledger = self.ledger();
        let (number, now) = (ledger.attempts.len() + 1, ledger.clock.now());
        let attempt = Attempt {
            number,
            first: number,
            event_id: (self.kind.dialect().id)(number),
            event_type: event_type.to_owned(),
            data,
            raised_at: now,
            at: now,
            status: None,
            is_pending: false,
        };
        ledger.attempts.push(attempt.clone());
        attempt
    }

    async fn deliver(&self, attempt: &Attempt) -> Option<u16> {
        let target = self.ledger().target.clone()?;
        let dialect = self.kind.dialect();
        // The API's text is compact, so what is pushed has other bytes than what is fetched.
        let mut draft = Draft::new(format!("{:#}", (dialect.payload)(attempt)));
        for (name, value) in (dialect.headers)(attempt) {
            draft = draft.with_header(name, value);
        }
        let mut request = self.signer.sign(draft).unwrap();
        *request.uri_mut() = target.parse().unwrap();
        let status = self.client.send(request).await.ok()?.status.as_u16();
        self.ledger().attempts[attempt.number - 1].status = Some(status);
        Some(status)
    }

    fn refuse(&self, status: StatusCode, code: &str, headers: Vec<(&str, String)>) -> Response {
        respond(status, &(self.kind.dialect().error)(status, code), headers)
    }

    async fn act_out(&self, trouble: Trouble) -> Response {
        match trouble {
            Trouble::Throttle(seconds) => {
                let wait = seconds.map(|seconds| ("retry-after", seconds.to_string()));
                let status = StatusCode::TOO_MANY_REQUESTS;
                self.refuse(status, "too_many_requests", Vec::from_iter(wait))
            }
            Trouble::Exhausted(wait) => {
                let reset = seconds(SystemTime::now()) + wait;
                let headers = vec![
                    ("x-ratelimit-remaining", "0".to_owned()),
                    ("x-ratelimit-reset", reset.to_string()),
                ];
                self.refuse(StatusCode::FORBIDDEN, "API rate limit exceeded", headers)
            }
            Trouble::Status(status) => {
                self.refuse(status.try_into().unwrap(), "failed", Vec::new())
            }
            Trouble::Redirect(url) => {
                let status = StatusCode::TEMPORARY_REDIRECT;
                self.refuse(status, "moved", vec![("location", url)])
            }
            Trouble::Garbage => format!("<html>{TOKEN}</html>").into_response(),
            Trouble::Hang => std::future::pending().await,
        }
    }
}

async fn serve(
    State(stand_in): State<StandIn>,
    Query(query): Query<Vec<(String, String)>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let credential = headers.get("authorization").and_then(|it| it.to_str().ok());
    let bearer = credential.and_then(|text| Some(text.split_once(' ')?.1.to_owned()));
    let call = Call {
        method,
        path: uri.path().to_owned(),
        query,
        bearer,
        body: serde_json::from_str(&body).unwrap_or_default(),
        at: SystemTime::now(),
    };
    stand_in.ledger().calls.push(call.clone());
    if call.path == "/v1/oauth2/token" && call.bearer.as_deref() == Some(paypal::CLIENT) {
        let granted = json!({ "access_token": TOKEN, "expires_in": 32_400 });
        return respond(StatusCode::OK, &granted, Vec::new());
    }
    // An App signs its own tokens. `tests/sdks` checks one against its key.
    let is_known = |token: &str| match call.path.starts_with("/app/") {
        true => token.split('.').count() == 3,
        false => token == TOKEN,
    };
    if !call.bearer.as_deref().is_some_and(is_known) {
        // Stripe does quote a part of a wrong key.
        let quoted = format!("invalid token: {}", call.bearer.unwrap_or_default());
        return stand_in.refuse(StatusCode::UNAUTHORIZED, &quoted, Vec::new());
    }
    let trouble = stand_in.ledger().trouble_for(&call.method);
    if let Some(trouble) = trouble {
        return stand_in.act_out(trouble).await;
    }
    let answer = (stand_in.kind.dialect().answer)(&mut stand_in.ledger(), &call);
    match answer {
        Answer::Json(body, headers) => respond(StatusCode::OK, &body, headers),
        Answer::Error(status, code) => stand_in.refuse(status, code, Vec::new()),
        Answer::Resend(number, status, mut body) => {
            let attempt = stand_in.ledger().again(number);
            let is_awaited = stand_in.kind == Kind::GitLab;
            let delivery = tokio::spawn(async move { stand_in.deliver(&attempt).await });
            if is_awaited {
                body["response_status"] = json!(delivery.await.unwrap());
            }
            respond(status, &body, Vec::new())
        }
    }
}

fn respond(status: StatusCode, body: &Value, headers: Vec<(&str, String)>) -> Response {
    let mut response = Response::builder().status(status);
    for (name, value) in headers {
        response = response.header(name, value);
    }
    let response = response.header("content-type", "application/json");
    response.body(body.to_string().into()).unwrap()
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn timestamp(time: SystemTime) -> jiff::Timestamp {
    time.try_into().unwrap()
}

/// Up to `size` items, and whether more follow.
fn page<T>(items: impl Iterator<Item = T>, size: usize) -> (Vec<T>, bool) {
    let mut items = Vec::from_iter(items.take(size + 1));
    let has_more = items.len() > size;
    items.truncate(size);
    (items, has_more)
}

fn uuid(number: usize) -> String {
    format!("0b9e0000-0000-4000-8000-{number:012}")
}

fn as_object(headers: Vec<(&str, String)>) -> Value {
    let pairs = headers.into_iter();
    pairs
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}
