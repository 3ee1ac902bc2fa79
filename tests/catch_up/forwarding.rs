//! A fetched event had no signature, and still reaches an application that checks its provider's.

use std::sync::{Arc, Mutex};

use axum::Router;
use bytes::Bytes;
use http::{HeaderMap, Method};
use oncehook_axum::{Remedy, Request, Verifier};
use oncehook_inbox::Forward;
use oncehook_rig::providers::{Kind, Trouble};
use oncehook_rig::receiver::{Endpoint, OTHER_SECRET};

use crate::world::{Store, World, remedies};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_fetched_event_is_forwarded_as_its_provider_would_send_it() {
    for kind in Kind::ALL {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let list = seen.clone();
        let take =
            async move |headers: HeaderMap, body: Bytes| list.lock().unwrap().push((headers, body));
        let url = Endpoint::of(Router::new().fallback(take)).await.url;
        let world = World::new(kind, Store::sqlite()).await;
        let forward = Forward::new(url).secret(OTHER_SECRET).as_provider();
        world.source.consumer("app").forward_to(forward).unwrap();
        world.provider.cause(Method::POST, 0, Trouble::Status(403));
        let missed = world.miss(1);
        assert_eq!(remedies(&world.pass().await), [Remedy::Fetched]);
        world.inbox.drain().await.unwrap();

        let [(headers, body)] = seen.lock().unwrap().clone().try_into().unwrap();
        let verifier = Verifier::new(kind.profile(), [OTHER_SECRET]).unwrap();
        let verified = verifier.verify(Request::new(&headers, body)).unwrap();
        let event = &verified.identify(&headers).events[0];
        assert_eq!(
            (event.id(), event.event_type()),
            (&*missed[0], Some(kind.usual_type()))
        );
    }
}
