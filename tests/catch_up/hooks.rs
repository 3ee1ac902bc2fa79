//! Hooks that belong to something other than one repository or project.

use http::Method;
use oncehook_axum::{CatchUp, Profile, Remedy};
use oncehook_rig::providers::{Kind, TOKEN, Trouble};

use crate::world::{Store, World, ids, remedies};

/// One missed event is sent again and the other fetched, and every call goes to `path`.
async fn heals(kind: Kind, settings: CatchUp, path: &str) {
    let world = World::with(kind, Store::sqlite(), |source, provider| {
        source.catch_up(settings.api(&provider.api).on_demand())
    })
    .await;
    let missed = world.miss(2);
    world.provider.cause(Method::POST, 1, Trouble::Status(422));
    let report = world.pass().await;
    assert_eq!(ids(&report), missed);
    assert_eq!(remedies(&report), [Remedy::Resent, Remedy::Fetched]);
    assert_eq!(world.handled().await, missed);
    let calls = world.provider.calls();
    assert!(
        calls.iter().all(|it| it.path.starts_with(path)),
        "{calls:?}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_gitlab_subgroups_hook() {
    let settings = CatchUp::new(TOKEN).hook("groups/example/shop/hooks/7");
    heals(
        Kind::GitLab,
        settings,
        "/api/v4/groups/example%2Fshop/hooks/7/events",
    )
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_github_apps_hook() {
    let rsa = Profile::builtin("paypal")
        .unwrap()
        .generate_secret()
        .unwrap();
    let (label, key) = ("PRIVATE KEY-----", rsa.signing());
    let pem = format!("-----BEGIN {label}\n{key}\n-----END {label}");
    let settings = CatchUp::new(pem).hook("app").app_id("123");
    heals(Kind::GitHub, settings, "/app/hook/deliveries").await;
}
