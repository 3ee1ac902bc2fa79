//! Requests that were refused for their signature, and what becomes of them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use oncehook_inbox::Outcome::*;
use oncehook_inbox::testing::{Draft, Provider};
use oncehook_inbox::*;
use serde_json::json;

use crate::world::*;

on_every_store!(
    mending_the_secret_is_all_that_it_takes,
    another_node_with_the_right_secret_recovers_them,
    what_the_provider_has_since_retried_is_a_duplicate,
    with_no_id_a_retry_is_known_by_its_bytes_in_either_order,
    a_secret_whose_time_has_ended_admits_nothing,
    only_an_operator_admits_a_late_request,
    a_spent_signature_stays_spent_while_a_kept_request_could_use_it,
    no_operator_can_admit_an_old_signature_that_fits_any_body,
    equal_bytes_are_each_an_event_where_the_provider_never_retries,
    made_up_names_keep_no_tenant_from_its_lookup,
    they_are_kept_for_three_days_or_not_at_all,
    an_inline_mount_runs_a_recovered_event_when_it_is_retried,
    beside_another_consumer_it_still_waits_for_the_inline_mounts_handler,
    a_tenants_requests_wait_for_its_lookup,
    a_flood_stays_within_bounds_and_pushes_out_no_other_tenant,
    a_finding_names_the_mistake,
    erasing_an_event_erases_the_requests_that_hold_it,
    each_recovered_event_with_no_id_awaits_its_own_retry,
    each_item_of_a_recovered_batch_with_no_id_awaits_the_retry,
);

/// Base64, as [`SECRET`] is.
const WRONG: &str = "whsec_d3Jvbmctc2VjcmV0LXdyb25nLXNlY3JldA==";

/// A source with the wrong secret, and its provider with the right one.
fn misconfigured(world: &World, provider: &str) -> Endpoint {
    let source = Endpoint::with_secret(&world.inbox, SHOP, provider, WRONG, |it| it).source;
    Endpoint {
        provider: Provider::new(&source, SECRET).unwrap(),
        source,
    }
}

async fn kept(world: &World) -> Vec<(Outcome, u64)> {
    let groups = world.inbox.refused(&Filter::new()).await.unwrap().groups;
    groups.iter().map(|it| (it.code, it.count)).collect()
}

/// The inbox judges them by itself too, so tests look at what came of it, and not at who did it.
async fn mend(shop: &Endpoint) {
    shop.source.set_secrets([SECRET]).unwrap();
    shop.source.reverify(&Filter::new()).await.unwrap();
}

async fn until_there_are(world: &World, events: usize) -> Vec<EventRecord> {
    while world.events().await.len() < events {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    world.events().await
}

async fn mending_the_secret_is_all_that_it_takes(world: &World) {
    let shop = misconfigured(world, "stripe");
    let seen = shop.record("*");
    let forger = Provider::new(&shop.source, "whsec_guess").unwrap();
    forger.deliver(paid("forged", 1)).await.unwrap();
    for n in 0..300 {
        assert_eq!(shop.send(paid(&format!("evt_{n}"), n)).await, BadSignature);
    }
    assert_eq!(kept(world).await, [(BadSignature, 301)]);
    assert_eq!((world.drain().await, world.events().await.len()), (0, 0));

    // Far outside the window, which is judged as of each arrival.
    world.clock.advance(DAY);
    shop.source.set_secrets([SECRET]).unwrap();
    until_there_are(world, 300).await;
    world.drain().await;
    assert_eq!(seen().len(), 300);
    assert!(
        seen()
            .iter()
            .all(|event| event.origin() == Origin::Recovered && event.id() != "forged")
    );
    shop.source.reverify(&Filter::new()).await.unwrap();
    assert_eq!(kept(world).await, [(BadSignature, 1)]);
}

async fn another_node_with_the_right_secret_recovers_them(world: &World) {
    let old = world.another_node().await;
    let source = Endpoint::with_secret(&old, SHOP, "github", WRONG, |it| it).source;
    let github = Provider::new(&source, SECRET).unwrap();
    let reply = github.deliver(github.sample()).await.unwrap();
    old.close().await;

    let _shop = world.shop("github");
    let [event] = until_there_are(world, 1).await.try_into().unwrap();
    assert_eq!(event.origin, Origin::Recovered);
    assert_eq!(event.correlation_id, reply.correlation_id());
}

async fn what_the_provider_has_since_retried_is_a_duplicate(world: &World) {
    let shop = misconfigured(world, "stripe");
    for id in ["retried", "retried", "later"] {
        shop.send(paid(id, 1)).await;
    }
    shop.source.set_secrets([SECRET]).unwrap();
    assert!(shop.deliver(paid("retried", 1)).await.status().is_success());
    mend(&shop).await;
    assert_eq!(shop.send(paid("later", 1)).await, Duplicate);
    assert_eq!(world.ids().await.len(), 2);
    assert_eq!(kept(world).await, []);
}

async fn with_no_id_a_retry_is_known_by_its_bytes_in_either_order(world: &World) {
    let shop = misconfigured(world, "hmac");
    let door = |name: &str| body(json!({"door": name}));
    for name in ["front", "front", "back"] {
        assert_eq!(shop.send(door(name)).await, BadSignature);
    }
    world.clock.advance(MINUTE);
    shop.source.set_secrets([SECRET]).unwrap();
    shop.send(door("back")).await;
    mend(&shop).await;
    assert_eq!(shop.send(door("front")).await, Duplicate);
    assert_eq!(world.ids().await.len(), 2);

    // That retry had its 2xx, so the next is another event.
    shop.accept([door("front")]).await;

    // So is a refused one whose bytes were only seen before it.
    world.clock.advance(MINUTE);
    shop.source.set_secrets([WRONG]).unwrap();
    shop.send(door("back")).await;
    assert_eq!(kept(world).await, [(BadSignature, 1)]);
    shop.source.set_secrets([SECRET]).unwrap();
    let everything = Filter::new();
    let at_once = [(); 3].map(|()| shop.source.reverify(&everything));
    futures_util::future::try_join_all(at_once).await.unwrap();
    assert_eq!(world.ids().await.len(), 4);
}

async fn a_secret_whose_time_has_ended_admits_nothing(world: &World) {
    let shop = misconfigured(world, "stripe");
    shop.send(paid("evt", 1)).await;
    let leaked = Secret::from(SECRET).until(world.clock.now() + MINUTE);
    world.clock.advance(2 * MINUTE);
    shop.source.set_secrets([WRONG.into(), leaked]).unwrap();
    let judged = shop.source.reverify(&Filter::new()).await.unwrap();
    assert_eq!((judged.admitted, judged.unverified), (0, 1));
}

async fn only_an_operator_admits_a_late_request(world: &World) {
    let shop = misconfigured(world, "stripe");
    let [unjudged, early, chosen] =
        ["a", "b", "c"].map(|id| shop.provider.sign(paid(id, 1)).unwrap());
    world.clock.advance(60 * MINUTE);
    assert_eq!(shop.send_signed(&unjudged).await, BadSignature);
    mend(&shop).await;
    assert_eq!(shop.send_signed(&early).await, StaleTimestamp);
    world.clock.advance(MINUTE);
    assert_eq!(shop.send_signed(&chosen).await, StaleTimestamp);
    let judged = shop.source.reverify(&Filter::new()).await.unwrap();
    assert_eq!((judged.late, world.events().await.len()), (3, 0));

    let last_minute = Filter::new().since(world.clock.now());
    let judged = shop.source.admit_late(&last_minute, &operator()).await;
    assert_eq!(judged.unwrap().admitted, 1);
    assert_eq!(world.ids().await, ["c"]);
    let trail = world.inbox.audit(&Filter::new()).await.unwrap().items;
    assert_eq!(trail[0].action, "admit-late");

    // It must still verify.
    shop.source.set_secrets([WRONG]).unwrap();
    let judged = shop.source.admit_late(&Filter::new(), &operator()).await;
    assert_eq!(judged.unwrap().admitted, 0);
    assert_eq!(kept(world).await, [(StaleTimestamp, 2)]);
}

async fn a_spent_signature_stays_spent_while_a_kept_request_could_use_it(world: &World) {
    let shop = world.shop("mailgun");
    let real = shop.provider.sign(shop.provider.sample()).unwrap();
    assert_eq!(shop.send_signed(&real).await, Accepted);

    shop.source.set_secrets([WRONG]).unwrap();
    let mut forged: serde_json::Value = serde_json::from_slice(real.body()).unwrap();
    forged["event-data"]["id"] = "forged".into();
    let forged = real.map(|_| forged.to_string().into());
    assert_eq!(shop.send_signed(&forged).await, BadSignature);

    world.clock.advance(3 * DAY - MINUTE);
    world.inbox.apply_retention().await.unwrap();
    assert_eq!(kept(world).await, [(BadSignature, 1)]);
    mend(&shop).await;
    assert_eq!((world.ids().await.len(), kept(world).await), (1, vec![]));
}

async fn no_operator_can_admit_an_old_signature_that_fits_any_body(world: &World) {
    let shop = misconfigured(world, "mailgun");
    let old = shop.provider.sign(shop.provider.sample()).unwrap();
    world.clock.advance(7 * DAY);
    assert_eq!(shop.send_signed(&old).await, BadSignature);
    shop.source.set_secrets([SECRET]).unwrap();
    assert_eq!(shop.send_signed(&old).await, StaleTimestamp);
    shop.source
        .admit_late(&Filter::new(), &operator())
        .await
        .unwrap();
    assert_eq!((world.ids().await.len(), kept(world).await), (0, vec![]));
}

async fn equal_bytes_are_each_an_event_where_the_provider_never_retries(world: &World) {
    let text = "[signature]\nfrom = 'header:x-signature'\n[delivery]\nown_retries = '0s'";
    let profile = Profile::from_toml(text).unwrap();
    let source = Endpoint::with_secret(&world.inbox, SHOP, profile, WRONG, |it| it).source;
    let provider = Provider::new(&source, SECRET).unwrap();
    let shop = Endpoint { source, provider };
    for _ in 0..3 {
        shop.send(body(json!({"door": "front"}))).await;
    }
    mend(&shop).await;
    mend(&shop).await;
    assert_eq!(world.ids().await.len(), 3);
}

async fn made_up_names_keep_no_tenant_from_its_lookup(world: &World) {
    let table = Table::new(Ok(Some(WRONG)).into());
    let of = tenants(world, &table);
    for n in 0..90 {
        of(&format!("nobody {n}")).send(paid("evt", 1)).await;
    }
    world.clock.advance(MINUTE);
    of("zenith").send(paid("evt", 1)).await;
    *table.lock().unwrap() = Ok(Some(SECRET));
    // However often the others fall due again.
    while world.events().await.is_empty() {
        world.clock.advance(2 * MINUTE);
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(world.events().await[0].tenant.as_deref(), Some("zenith"));
}

async fn they_are_kept_for_three_days_or_not_at_all(world: &World) {
    let off = Endpoint::with_secret(&world.inbox, "off", "stripe", WRONG, |it| {
        it.keep_refused(None)
    });
    let stripe = Provider::new(&off.source, SECRET).unwrap();
    stripe.deliver(paid("evt", 1)).await.unwrap();
    let shop = misconfigured(world, "stripe");
    shop.send(paid("evt", 1)).await;
    let unsigned = http::Request::new("{}".into());
    assert_eq!(shop.send_signed(&unsigned).await, MissingSignature);

    world.clock.advance(3 * DAY - MINUTE);
    assert_eq!(kept(world).await, [(BadSignature, 1)]);
    world.clock.advance(MINUTE);
    mend(&shop).await;
    assert_eq!((world.ids().await.len(), kept(world).await), (0, vec![]));
}

async fn an_inline_mount_runs_a_recovered_event_when_it_is_retried(world: &World) {
    let shop = misconfigured(world, "stripe");
    assert!(shop.begin_inline(paid("evt", 1)).await.is_err());
    mend(&shop).await;
    assert_eq!(world.state("evt").await, State::Accepted);
    assert!(shop.begin_inline(paid("evt", 1)).await.is_ok());
}

async fn beside_another_consumer_it_still_waits_for_the_inline_mounts_handler(world: &World) {
    let shop = misconfigured(world, "stripe");
    let counted = shop.record_as("analytics", "*");
    world.drain().await;
    assert!(shop.begin_inline(paid("evt", 1)).await.is_err());
    mend(&shop).await;
    world.drain().await;
    world.clock.advance(8 * DAY);
    shop.accept([paid("later", 1)]).await;
    world.drain().await;
    world.drain().await;
    assert_eq!(counted().len(), 2);
    let stats = world.inbox.stats().await.unwrap().remove(0);
    assert_eq!(stats.unhandled, [("invoice.paid".to_owned(), 2)].into());

    let booked = shop.record("*");
    world.drain().await;
    assert_eq!((booked().len(), counted().len()), (2, 2));
}

type Table = Arc<Mutex<Result<Option<&'static str>, &'static str>>>;

/// Every tenant but `nobody…` has what the table says.
fn tenants(world: &World, table: &Table) -> impl Fn(&str) -> Endpoint + use<> {
    let table = table.clone();
    let lookup = move |tenant: String| {
        let found = (*table.lock().unwrap()).map(|it| it.filter(|_| !tenant.starts_with("nobody")));
        async move { Ok(found?.map(|secret| vec![secret.into()])) }
    };
    let source = world
        .inbox
        .source(SHOP, Verifier::for_tenants("stripe").unwrap());
    let source = source.tenant_secrets(lookup).build().unwrap();
    move |tenant| Endpoint {
        provider: Provider::for_tenant(&source, tenant, SECRET).unwrap(),
        source: source.clone(),
    }
}

async fn a_tenants_requests_wait_for_its_lookup(world: &World) {
    let table = Table::new(Err("the database is away").into());
    let of = tenants(world, &table);
    assert_eq!(of("away").send(paid("evt", 1)).await, SecretsUnavailable);
    *table.lock().unwrap() = Ok(None);
    assert_eq!(of("new").send(paid("evt", 1)).await, BadSignature);
    *table.lock().unwrap() = Ok(Some(WRONG));
    assert_eq!(of("wrong").send(paid("evt", 1)).await, BadSignature);

    // None of them sends again, and the application tells the source nothing.
    *table.lock().unwrap() = Ok(Some(SECRET));
    world.clock.advance(2 * MINUTE);
    let events = until_there_are(world, 3).await;
    let mut tenants = Vec::from_iter(events.into_iter().flat_map(|event| event.tenant));
    tenants.sort();
    assert_eq!(tenants, ["away", "new", "wrong"]);
}

async fn a_flood_stays_within_bounds_and_pushes_out_no_other_tenant(world: &World) {
    let of = tenants(world, &Table::new(Ok(Some(WRONG)).into()));
    for n in 0..20 {
        of("acme").send(paid(&format!("evt_{n}"), n)).await;
    }
    let large = of("flood").provider.sign(paid("evt", 1)).unwrap();
    let large = large.map(|_| bytes::Bytes::from(vec![b'x'; 8 << 20]));
    let source = of("flood").source;
    for n in 0..20 {
        let tenant = if n % 2 == 0 {
            "flood".to_owned()
        } else {
            format!("nobody {n}")
        };
        let request = Request::new(large.headers(), large.body().clone());
        source.receive(request.with_tenant(&tenant)).await;
        kept(world).await;
    }
    let refused = world.inbox.refused(&Filter::new()).await.unwrap();
    let (acme, others) = refused.groups.split_first().unwrap();
    assert_eq!((acme.tenant.as_deref(), acme.count), (Some("acme"), 20));
    let left: u64 = others.iter().map(|group| group.count).sum();
    assert_eq!((left, refused.dropped[SHOP]), (15, 5));
}

async fn a_finding_names_the_mistake(world: &World) {
    let shop = world.shop("github");
    let signed = shop
        .provider
        .sign(Draft::new(r#"{"a": "private"}"#))
        .unwrap();
    shop.send_signed(&signed.map(|_| r#"{"a":"private"}"#.into()))
        .await;
    let finding = loop {
        let mut groups = world.inbox.refused(&Filter::new()).await.unwrap().groups;
        match groups.remove(0).finding {
            Some(finding) => break finding,
            None => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    };
    assert!(
        finding.contains("raw bytes") && !finding.contains("private"),
        "{finding}"
    );
}

async fn erasing_an_event_erases_the_requests_that_hold_it(world: &World) {
    let shop = world.shop("line");
    shop.accept([batch(&[("a", "private")])]).await;
    let other = Provider::new(&shop.source, WRONG).unwrap();
    for items in [&[("z", "public"), ("a", "private")][..], &[("b", "public")]] {
        other.deliver(batch(items)).await.unwrap();
    }
    world.inbox.erase(SHOP, "a", &operator()).await.unwrap();
    assert_eq!(kept(world).await, [(BadSignature, 1)]);
    assert_eq!(
        world.inbox.erase_refused(SHOP, &operator()).await.unwrap(),
        1
    );
    assert_eq!(kept(world).await, []);
}

#[tokio::test]
async fn every_provider_is_recovered_and_no_credential_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let inbox = Inbox::open(folder.path().join("inbox.db")).await.unwrap();
    let mut secrets = vec!["a-session-cookie".to_owned(), "a-gateway-key".to_owned()];
    let mut sources = Vec::new();
    // Their tokens would serve any body, and cannot be left out, so their requests are not kept.
    let is_kept = |name: &&str| !["google-pubsub", "microsoft-graph"].contains(name);
    for name in Profile::builtin_names().filter(is_kept) {
        let profile = Profile::builtin(name).unwrap();
        let [right, wrong] = [(); 2].map(|()| profile.generate_secret().unwrap());
        let url = "https://example.com/hooks?api_key=a-gateway-key";
        let url = if profile.signs_url() {
            "https://example.com/hooks?a=1"
        } else {
            url
        };
        let verifier = Verifier::builder(&profile, [wrong.verifying()]);
        let verifier = verifier
            .public_url("https://example.com/hooks")
            .endpoint_id("ep");
        let source = inbox
            .source(name, verifier.build().unwrap())
            .build()
            .unwrap();
        let provider = Provider::new(&source, right.signing()).unwrap();
        let draft = provider
            .sample()
            .with_url(url)
            .with_header("cookie", "a-session-cookie");
        let signed = provider.sign(draft.clone()).unwrap();
        let basic = signed
            .headers()
            .get("authorization")
            .and_then(|it| it.to_str().ok()?.strip_prefix("Basic "));
        secrets.extend(
            [right.signing()]
                .into_iter()
                .chain(basic)
                .map(str::to_owned),
        );
        assert_eq!(
            provider.deliver(draft).await.unwrap().outcome(),
            BadSignature,
            "{name}"
        );
        sources.push((source, right));
    }
    assert_eq!(
        inbox.refused(&Filter::new()).await.unwrap().groups.len(),
        sources.len()
    );
    for file in ["inbox.db-refused", "inbox.db-refused-wal"] {
        let stored = std::fs::read(folder.path().join(file)).unwrap();
        let stored = String::from_utf8_lossy(&stored);
        assert_eq!(secrets.iter().find(|secret| stored.contains(*secret)), None);
    }
    for (source, right) in sources {
        source.set_secrets([right.verifying()]).unwrap();
        source.reverify(&Filter::new()).await.unwrap();
        let events = inbox
            .list(&Filter::new().source(source.name()))
            .await
            .unwrap();
        assert!(!events.items.is_empty(), "{source:?}");
    }
    inbox.close().await;
}

async fn each_recovered_event_with_no_id_awaits_its_own_retry(world: &World) {
    let shop = misconfigured(world, "hmac");
    let doors = ["front", "back"].map(|name| body(json!({"door": name})));
    for door in doors.clone() {
        assert_eq!(shop.send(door).await, BadSignature);
    }
    world.clock.advance(MINUTE);
    mend(&shop).await;
    until_there_are(world, 2).await;
    for door in doors {
        assert_eq!(shop.send(door).await, Duplicate);
    }
}

async fn each_item_of_a_recovered_batch_with_no_id_awaits_the_retry(world: &World) {
    let shop = misconfigured(world, "asana");
    let draft = body(json!({"events": [{"action": "added"}, {"action": "removed"}]}));
    assert_eq!(shop.send(draft.clone()).await, BadSignature);
    world.clock.advance(MINUTE);
    mend(&shop).await;
    until_there_are(world, 2).await;
    assert_eq!(shop.send(draft).await, Duplicate);
}
