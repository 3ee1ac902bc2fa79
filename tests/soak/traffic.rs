//! What is sent to the application: the reference sender's events for its tenants, Stripe's, and requests that it must refuse.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use oncehook_axum::{Draft, Signer};
use oncehook_rig::app::{self, PROVIDER};
use oncehook_rig::common::{PATIENCE, Process};
use oncehook_rig::providers::StandIn;
use oncehook_rig::sender::{self, Api, TYPE, text};
use oncehook_support::http::Client;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::plan::{Plan, Way, secret_of, tenant};

const PUBLISHERS: usize = 64;

#[derive(Clone)]
pub(crate) struct Traffic {
    plan: Plan,
    receiver: String,
    /// Each tenant is an org of the sender's, whose token is its name.
    orgs: Arc<[Api]>,
    stripe: StandIn,
    /// The ids of the events that Stripe has yet to send late, by amount.
    held_back: Arc<Mutex<HashMap<i64, String>>>,
    client: Client,
}

impl Traffic {
    /// It also gives the sender's process.
    pub(crate) async fn start(
        plan: Plan,
        folder: &Path,
        receiver: String,
        stripe: StandIn,
    ) -> (Self, Process) {
        let tenants = Vec::from_iter((0..plan.tenants).map(tenant));
        let token = |name| {
            format!("[tokens.{name}]\norg = '{name}'\nrole = 'admin'\ntoken.value = '{name}'\n")
        };
        let tokens = String::from_iter(tenants.iter().map(token));
        std::fs::write(folder.join("tokens.toml"), tokens).unwrap();
        let flags = app::sender_flags(plan.seed) + " --tokens tokens.toml";
        let mut sender =
            Process::spawn(sender::command(folder, &flags).env("ONCEHOOK_LOG", "warn"));
        let api = Api::new(sender.url(), "admin");
        stripe.aim_at(format!("{receiver}stripe"));
        let traffic = Self {
            orgs: tenants.iter().map(|name| api.with_token(name)).collect(),
            held_back: Arc::default(),
            client: Client::builder().timeout(PATIENCE).build(),
            plan,
            receiver,
            stripe,
        };
        for (name, org) in tenants.iter().zip(&*traffic.orgs) {
            let url = traffic.url_of(name);
            let endpoint = json!({ "url": url, "event_types": [TYPE], "secret": secret_of(name) });
            let endpoint = org.post("/v1/webhook-endpoints", endpoint).await.is(201);
            let response = signer_of(name).challenge_response(&text(&endpoint["challenge"]));
            let (id, answer) = (
                text(&endpoint["endpoint_id"]),
                json!({ "challenge_response": response }),
            );
            org.verify(&id, answer).await.is(200);
        }
        (traffic, sender)
    }

    /// Returns once the sender has stored its share, and Stripe has sent what it sends unasked.
    pub(crate) async fn publish(self, amounts: Range<i64>) {
        let mut random = Rng::with_seed(self.plan.seed ^ amounts.start as u64);
        let (mut for_tenants, mut sending) = (Vec::new(), JoinSet::new());
        for amount in amounts {
            let this = self.clone();
            match self.plan.way(amount) {
                Way::Tenant(number) => for_tenants.push((amount, number)),
                Way::NeverSent => drop(self.stripe.miss(TYPE, amount)),
                Way::SentOnce => {
                    sending.spawn(async move { drop(this.stripe.send(TYPE, amount).await) });
                }
                Way::Raced => {
                    let id = self.stripe.miss(TYPE, amount);
                    let delay = self.plan.catch_up_every().mul_f64(2.0 * random.f64());
                    sending.spawn(async move {
                        tokio::time::sleep(delay).await;
                        this.send_until_taken(&id).await;
                    });
                }
                Way::SentLate => {
                    let id = self.stripe.miss(TYPE, amount);
                    self.held_back.lock().unwrap().insert(amount, id);
                }
            }
        }
        let raise = |(amount, number)| self.raise(amount, number);
        (stream::iter(for_tenants).for_each_concurrent(PUBLISHERS, raise)).await;
        sending.join_all().await;
    }

    /// The amounts of the events that wait for [`send_late`](Self::send_late).
    pub(crate) fn held_back(&self) -> Vec<i64> {
        Vec::from_iter(self.held_back.lock().unwrap().keys().copied())
    }

    pub(crate) fn send_late(&self, amount: i64) -> impl Future<Output = ()> + use<> {
        let (this, id) = (self.clone(), self.held_back.lock().unwrap().remove(&amount));
        async move { this.send_until_taken(&id.unwrap()).await }
    }

    /// Sends a booked event's id with another amount, which the sender would never do: first under another tenant's secret.
    pub(crate) async fn contradict(self, booked: i64) {
        let Way::Tenant(number) = self.plan.way(booked) else {
            panic!("{booked} was booked for a tenant, and is not one's");
        };
        let mut event = self.event(booked);
        event["data"] = (-1).into();
        let draft = Draft::new(event.to_string()).with_url(self.url_of(&tenant(number)));
        for (signer, refusal) in [((number + 1) % self.plan.tenants, 401), (number, 409)] {
            let signer = signer_of(&tenant(signer));
            let send = || {
                let (client, request) = (self.client.clone(), signer.sign(draft.clone()));
                async move { Some(client.send(request.unwrap()).await.ok()?.status.as_u16()) }
            };
            assert_eq!(last_answer(send).await, refusal);
        }
    }

    /// Waits until the sender has delivered all that it was given.
    pub(crate) async fn drained(&self) {
        for org in &*self.orgs {
            org.drained().await;
            assert!(org.list("/v1/dead-letters").await.is_empty());
        }
    }

    /// Not through [`Api`], which would check each answer against a schema.
    async fn raise(&self, amount: i64, tenant: i64) {
        // The sender may close an unused connection just as it is taken. The event's id makes a second try safe.
        let send = || async {
            let request = self.orgs[tenant as usize].request("POST", "/v1/events");
            let request = request.body(self.event(amount).to_string().into());
            let answer = self.client.send(request.unwrap()).await;
            let answer = answer.inspect_err(|why| println!("raising {amount} again: {why}"));
            Some(answer.ok()?.status.as_u16())
        };
        assert_eq!(last_answer(send).await, 202);
    }

    async fn send_until_taken(&self, id: &str) {
        let status = last_answer(|| self.stripe.retry(id)).await;
        assert_eq!(status / 100, 2, "{id} got {status}");
    }

    fn event(&self, amount: i64) -> Value {
        json!({ "event_type": TYPE, "event_id": self.plan.event_id(amount), "data": amount })
    }

    fn url_of(&self, tenant: &str) -> String {
        format!("{}shops/{tenant}", self.receiver)
    }
}

/// Sends a request again for as long as the receiver or its store is away.
async fn last_answer<F: Future<Output = Option<u16>>>(send: impl Fn() -> F) -> u16 {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match send().await {
            None | Some(503) => assert!(Instant::now() < deadline, "no request is answered"),
            Some(status) => return status,
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn signer_of(tenant: &str) -> Signer {
    Signer::new(PROVIDER, [secret_of(tenant)]).unwrap()
}
