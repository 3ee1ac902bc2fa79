//! What keeping refused requests costs the real ones.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::Effort;
use crate::deliveries::{Deliveries, KIB, SECRET, Scheme};
use crate::load::{Load, read_answer, write_request};
use crate::report::{heading, ratio};
use crate::rounds::{Rounds, Run};
use crate::server::{Server, oncehook};
use crate::store::{DATABASES, Store};

const SCHEME: Scheme = Scheme::StandardWebhooks;
const EACH_SECOND: u32 = 1_000;
/// Sent at once, so that a busy machine does not slow them down.
const BURST: u32 = 20;

pub(crate) async fn run(effort: Effort) -> Result<()> {
    for (name, database) in DATABASES {
        heading(&format!(
            "Durable accept on {name} beside {EACH_SECOND} forgeries a second, kept and not kept"
        ));
        let mut results = ["false", "'3d'"].map(|setting| (setting, Rounds::default()));
        for _ in 0..effort.rounds {
            for (setting, rounds) in &mut results {
                let store = Store::new(database)?;
                let config = format!(
                    "listen = '127.0.0.1:0'\nstore = '{}'\n[sources.bench]\nprovider = '{}'\nsecrets = [{{ value = '{SECRET}' }}]\nkeep_refused = {setting}\n",
                    store.address,
                    SCHEME.provider(),
                );
                let file = store.file("oncehook.toml");
                std::fs::write(&file, config)?;
                let server = Server::start(oncehook()?.args(["serve", "--config"]).arg(file))?;
                // Long enough for the kept ones to be counted and result again too.
                let length = effort.length().max(Duration::from_secs(8));
                let real = Load::usual(length).against(&server.address);
                let ((speed, _), ()) = tokio::try_join!(real, forge(&server.address, length))?;
                let peak_mib = server.peak_mib()?;
                rounds.push(Run { speed, peak_mib });
            }
        }
        let [(_, not_kept), (_, kept)] = &results;
        not_kept.speed().print("not kept");
        kept.speed().print("kept");
        ratio("times the rate not kept", &kept.times(not_kept));
    }
    Ok(())
}

async fn forge(address: &str, length: Duration) -> Result<()> {
    let deliveries = Deliveries::new(SCHEME, KIB);
    let mut streams = Vec::new();
    for _ in 0..BURST {
        streams.push(TcpStream::connect(address).await?);
    }
    let mut ticks = tokio::time::interval(Duration::from_secs(1) * BURST / EACH_SECOND);
    let (started, mut sent, mut buffer) = (Instant::now(), 0, Vec::new());
    while started.elapsed() < length {
        ticks.tick().await;
        for stream in &mut streams {
            let mut forgery = deliveries.next();
            forgery.body.push(' ');
            write_request(&mut buffer, &forgery, None)?;
            stream.write_all(&buffer).await?;
        }
        for stream in &mut streams {
            let status = read_answer(stream, &mut buffer).await?;
            ensure!(status == 401, "a forgery got {status}");
        }
        sent += BURST;
    }
    let rate = f64::from(sent) / started.elapsed().as_secs_f64();
    ensure!(
        rate > 0.95 * f64::from(EACH_SECOND),
        "only {rate:.0} forgeries a second were sent"
    );
    Ok(())
}
