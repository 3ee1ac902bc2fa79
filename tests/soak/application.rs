//! The application: a source with tenants and one that catches up, each with three consumers.

use std::env;
use std::time::Duration;

use axum::Router;
use oncehook_axum::{CatchUp, Forward, Inbox, Queued, Secret, Verifier, effects};
use oncehook_rig::app::{self, PROVIDER, Part, RETRY};
use oncehook_rig::providers::{Kind, TOKEN};
use oncehook_rig::sender::TYPE;
use tokio_postgres::types::{ToSql, Type};

use crate::plan::{Plan, secret_of};

pub(crate) const MAIL_VARIABLE: &str = "TEST_APP_MAIL";
pub(crate) const STRIPE_VARIABLE: &str = "TEST_APP_STRIPE";
pub(crate) const STRIPE_SECRET: &str = "whsec_soak";
/// Each consumer that writes an effect, and its table.
pub(crate) const WRITERS: [(&str, &str); 2] = [("default", "bookings"), ("audit", "audits")];
/// They have no unique key, so an effect that is doubled shows.
pub(crate) const TABLES: &str = "
    CREATE TABLE bookings (amount BIGINT NOT NULL, tenant TEXT, origin TEXT NOT NULL);
    CREATE TABLE audits (LIKE bookings);
    CREATE INDEX ON bookings (amount)";
/// Handlers linger, so the default would leave the machine idle.
const CONCURRENCY: usize = 128;

/// In a process that the test started, this never returns.
pub(crate) async fn play_part(plan: Plan) {
    let Some(Part { store, books }) = app::part() else {
        return;
    };
    let inbox = Inbox::open(store).await.unwrap();
    let lookup = async |tenant: String| Ok(Some(vec![Secret::from(secret_of(&tenant))]));
    let shops = inbox.source("shops", Verifier::for_tenants(PROVIDER).unwrap());
    let shops = shops.tenant_secrets(lookup).retry(RETRY).build().unwrap();

    let catch_up = CatchUp::new(TOKEN)
        .api(env::var(STRIPE_VARIABLE).unwrap())
        .hook(Kind::Stripe.hook())
        .every(plan.catch_up_every())
        .grace(Duration::from_millis(100));
    let stripe = inbox.source("stripe", Verifier::new("stripe", [STRIPE_SECRET]).unwrap());
    let stripe = stripe.catch_up(catch_up).retry(RETRY).build().unwrap();

    let Some(books) = books else {
        let routes = Router::new()
            .route_service("/shops/{tenant}", Queued::new(shops))
            .route_service("/stripe", Queued::new(stripe));
        return app::receive(routes).await;
    };
    let books = effects::Postgres::open(&books).await.unwrap();
    for source in [&shops, &stripe] {
        for (consumer, table) in WRITERS {
            let write = books.handler(move |event, transaction| {
                Box::pin(async move {
                    let insert = format!("INSERT INTO {table} VALUES ($1, $2, $3)");
                    let (amount, origin) = (app::amount(event)?, event.origin().as_str());
                    let row: [(&(dyn ToSql + Sync), _); 3] = [
                        (&amount, Type::INT8),
                        (&event.tenant(), Type::TEXT),
                        (&origin, Type::TEXT),
                    ];
                    transaction.query_typed(&insert, &row).await?;
                    Ok(())
                })
            });
            let consumer = source.consumer(consumer);
            consumer.on(TYPE, move |event| app::lingering(write(event)));
        }
        let mail = Forward::new(env::var(MAIL_VARIABLE).unwrap());
        source.consumer("mail").forward_to(mail).unwrap();
    }
    let worker = inbox.worker().concurrency(CONCURRENCY);
    app::work(worker.lease(plan.lease())).await;
}
