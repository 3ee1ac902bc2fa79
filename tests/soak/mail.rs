//! A destination that can be down, and that tells a repeat by its `webhook-id` as the manual says.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use oncehook_rig::receiver::Endpoint;
use serde_json::Value;

use crate::plan::Effect;

pub(crate) struct Mail {
    pub(crate) url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_down: bool,
    /// Requests that came while it was down.
    turned_away: usize,
    effects: HashMap<String, Effect>,
}

impl Mail {
    pub(crate) async fn start() -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let take = async move |headers: HeaderMap, body: Bytes| {
            let mut state = shared.lock().unwrap();
            if state.is_down {
                state.turned_away += 1;
                return StatusCode::BAD_GATEWAY;
            }
            let event: Value = serde_json::from_slice(&body).unwrap();
            let amount = event["data"].as_i64().unwrap();
            let tenant = headers.get("oncehook-tenant");
            let tenant = tenant.map(|name| name.to_str().unwrap().to_owned());
            // A clone would hold on to the connection's whole buffer.
            let id = headers["webhook-id"].to_str().unwrap().to_owned();
            let effect = state.effects.entry(id);
            effect.or_insert((amount, tenant));
            StatusCode::OK
        };
        let url = Endpoint::of(Router::new().fallback(take)).await.url;
        Self { url, state }
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.state.lock().unwrap().is_down = is_down;
    }

    pub(crate) fn turned_away(&self) -> usize {
        self.state.lock().unwrap().turned_away
    }

    pub(crate) fn effects(&self) -> Vec<Effect> {
        Vec::from_iter(self.state.lock().unwrap().effects.values().cloned())
    }
}
