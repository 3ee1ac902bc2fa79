//! What a look-up by field costs among many events, and what the index costs accepting.

use std::time::Instant;

use anyhow::{Result, ensure};
use oncehook_axum::testing::{Draft, Provider};
use oncehook_axum::{Filter, Inbox, SourceBuilder, Verifier};
use oncehook_support::Adjust;
use serde_json::json;

use crate::deliveries::{KIB, SECRET, Scheme};
use crate::report::{figure, heading, median, result};
use crate::store::{DATABASES, Database, Store, admit};
use crate::{Effort, cluster};

const SCHEME: Scheme = Scheme::Stripe;
const CUSTOMERS: usize = 20;
const PAGE: usize = 50;

/// Other customers' delivered events, at each `n` in `places`. Their keys are spread as real ones are, but rise
/// with `n`, which fills the store in seconds. They have no bodies, since a page reads none.
const SQLITE_FILLER: &str = "
    PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;
    UPDATE tally SET dealt_to = {stored};
    CREATE TEMP VIEW places AS
    WITH RECURSIVE every (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM every WHERE n < {stored})
    SELECT n, unhex(printf('%08x%024x', n * {step}, n)) AS key FROM every WHERE n % {gap} <> 0;
    INSERT INTO events (seq, key, revision, source, tenant, origin, event_id, event_type, correlation_id, coverage, content_rank, received_at)
    SELECT n, key, 1, 'bench', '', 'pushed', hex(key), 'invoice.paid', hex(key), 0, 0, 0 FROM places;
    INSERT INTO work (event, consumer, source, tenant, route, state, ready_at, attempts, finished_at)
    SELECT n, 'default', 'bench', '', 'invoice.paid', 'delivered', 0, 1, 0 FROM places;
    INSERT INTO index_entries SELECT key, n FROM places;";
const POSTGRES_FILLER: &str = "
    CREATE TEMP VIEW places AS
    SELECT n, int4send((n * {step})::bit(32)::integer) || int4send(0) || int8send(n) AS key
    FROM generate_series(1::bigint, {stored}) n WHERE n % {gap} <> 0;
    INSERT INTO events (seq, key, revision, source, event_id, event_type, correlation_id, coverage, content_rank, received_at)
    SELECT n, key, 1, 'bench', n::text::bytea, 'invoice.paid', n::text::bytea, 0, 0, 0 FROM places;
    INSERT INTO finished (seq, received_at, attempts, finished_at, inline, has_content, state, source)
    SELECT n, 0, 1, 0, false, false, 'delivered', 'bench' FROM places;
    INSERT INTO index_entries SELECT key, n FROM places;
    ANALYZE events, finished, index_entries;";

pub(crate) async fn look_up(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        let sizes = [effort.stored / 100, effort.stored];
        heading(&format!(
            "A page of {PAGE} by a field of the index, on {name}"
        ));
        let stores = [
            filled(database, sizes[0]).await?,
            filled(database, sizes[1]).await?,
        ];
        let (small, large) = (
            stores[0].open(SCHEME).await?.0,
            stores[1].open(SCHEME).await?.0,
        );
        let mut times = [Vec::new(), Vec::new()];
        for customer in (0..CUSTOMERS).cycle().take(CUSTOMERS * effort.rounds) {
            for (inbox, times) in [&small, &large].into_iter().zip(&mut times) {
                let (filter, started) = (of_customer(customer), Instant::now());
                let found = inbox.list(&filter).await?.items.len();
                times.push(started.elapsed().as_secs_f64() * 1000.0);
                ensure!(found == PAGE, "a page had {found} events");
            }
        }
        let times = times.map(median);
        for (size, time) in sizes.iter().zip(times) {
            figure(
                &format!("among {size} events"),
                format_args!("{time:>9.2} ms"),
            );
        }
        result("times as long", times[1] / times[0]);
        small.close().await;
        large.close().await;
    }
    Ok(())
}

/// Every event has a value of its own, which is the costly case, and indexing runs in the background as usual.
pub(crate) async fn accepting(effort: Effort) -> Result<()> {
    let events = effort.stored / 20;
    for (name, database) in DATABASES {
        heading(&format!(
            "Accepting {events} events through the library, on {name}"
        ));
        let rate = async |path: Option<&str>| {
            let store = Store::new(database)?;
            let inbox = Inbox::open(&store.address).await?;
            let source = source(&inbox)?.with(path, |it, path| it.index("id", path));
            let (source, started) = (source.build()?, Instant::now());
            admit(&source, SCHEME, KIB, events).await?;
            let rate = events as f64 / started.elapsed().as_secs_f64();
            inbox.close().await;
            anyhow::Ok(rate)
        };
        let mut ratios = Vec::new();
        for _ in 0..effort.rounds {
            ratios.push(rate(Some("id")).await? / rate(None).await?);
        }
        result("with an index, times the rate without", median(ratios));
    }
    Ok(())
}

fn source(inbox: &Inbox) -> Result<SourceBuilder> {
    Ok(inbox.source("bench", Verifier::new(SCHEME.provider(), [SECRET])?))
}

fn of_customer(number: usize) -> Filter {
    Filter::new()
        .field("customer", format!("cus_{number}"))
        .limit(PAGE)
}

/// The events that are looked up are real ones, which are then moved apart to lie evenly among the rest.
async fn filled(database: Database, stored: usize) -> Result<Store> {
    let (store, real) = (Store::new(database)?, CUSTOMERS * PAGE);
    ensure!(stored >= real, "--stored must be at least {}", real * 100);
    let inbox = Inbox::builder(&store.address)
        .without_retention()
        .open()
        .await?;
    let source = source(&inbox)?.index("customer", "data.customer").build()?;
    source.on("*", async |_| Ok(()));
    let provider = Provider::new(&source, SECRET)?;
    for id in 0..real {
        let data = json!({"customer": format!("cus_{}", id % CUSTOMERS)});
        let event = json!({"id": id.to_string(), "type": "invoice.paid", "data": data});
        provider.deliver(Draft::new(event.to_string())).await?;
    }
    inbox.drain().await?;
    inbox.list(&of_customer(0)).await?;
    inbox.close().await;

    let gap = stored / real;
    let script = |tables: &[(&str, &str)], filler: &str| {
        let spread = tables.iter().map(|(table, seq)| {
            format!("UPDATE {table} SET {seq} = -{seq}; UPDATE {table} SET {seq} = -{seq} * {gap};")
        });
        let filler = filler
            .replace("{stored}", &stored.to_string())
            .replace("{gap}", &gap.to_string())
            .replace("{step}", &(u32::MAX as usize / stored).to_string());
        String::from_iter(spread) + &filler
    };
    let (events, entries) = (("events", "seq"), ("index_entries", "event"));
    match database {
        Database::Sqlite => {
            let script = script(&[events, entries, ("work", "event")], SQLITE_FILLER);
            rusqlite::Connection::open(&store.address)?.execute_batch(&script)?;
        }
        Database::Postgres => {
            let script = script(&[events, entries, ("finished", "seq")], POSTGRES_FILLER);
            let client = cluster::connect(&store.address).await;
            client
                .batch_execute("SET search_path = oncehook_inbox")
                .await?;
            client.batch_execute(&script).await?;
        }
    }
    Ok(store)
}
