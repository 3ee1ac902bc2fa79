//! Closed-loop HTTP load, lean because it shares the cores with the server that it measures.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::deliveries::{Deliveries, Delivery, KIB, Scheme};
use crate::report::{figure, percentile};

#[derive(Clone, Copy)]
pub(crate) struct Load {
    pub(crate) scheme: Scheme,
    pub(crate) body_size: usize,
    pub(crate) connections: usize,
    pub(crate) length: Duration,
    /// It ends early, once it has sent this many requests.
    pub(crate) most: usize,
    /// Requests go to this many tenants, each in its turn. With 0 the source has none.
    pub(crate) tenants: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Speed {
    pub(crate) per_second: f64,
    pub(crate) p99_ms: f64,
}

impl Speed {
    pub(crate) fn print(self, name: &str) {
        figure(name, self);
    }
}

impl std::fmt::Display for Speed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:>9.0}/s  p99 {:.1} ms", self.per_second, self.p99_ms)
    }
}

impl Load {
    pub(crate) fn usual(length: Duration) -> Self {
        Self {
            scheme: Scheme::StandardWebhooks,
            body_size: KIB,
            connections: 64,
            length,
            most: usize::MAX,
            tenants: 0,
        }
    }

    /// Gives the ids that had a 2xx too. Any other answer is an error.
    pub(crate) async fn against(self, address: &str) -> Result<(Speed, Vec<String>)> {
        self.spread_over(vec![address.to_owned()]).await
    }

    /// Deals the connections out among several servers.
    pub(crate) async fn spread_over(self, addresses: Vec<String>) -> Result<(Speed, Vec<String>)> {
        self.on_its_own_thread(addresses, Arc::default()).await
    }

    /// Sends again events that the server has acknowledged, picked at random.
    pub(crate) async fn repeating(self, address: &str, ids: &[String]) -> Result<Speed> {
        ensure!(!ids.is_empty(), "there is nothing to repeat");
        let sent = self.on_its_own_thread(vec![address.to_owned()], ids.into());
        Ok(sent.await?.0)
    }

    async fn on_its_own_thread(
        self,
        addresses: Vec<String>,
        repeated: Arc<[String]>,
    ) -> Result<(Speed, Vec<String>)> {
        let run = move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(self.run(&addresses, repeated))
        };
        tokio::task::spawn_blocking(run).await?
    }

    async fn run(
        self,
        addresses: &[String],
        repeated: Arc<[String]>,
    ) -> Result<(Speed, Vec<String>)> {
        let addresses = addresses.iter().cycle().take(self.connections);
        let streams = try_join_all(addresses.map(TcpStream::connect)).await?;
        let deliveries = Deliveries::new(self.scheme, self.body_size);
        let started = Instant::now();
        let sender = Arc::new(Sender {
            deliveries,
            repeated,
            tenants: self.tenants,
            end: started + self.length,
            most: self.most,
            begun: AtomicUsize::new(0),
        });
        let senders = streams
            .into_iter()
            .map(|stream| tokio::spawn(sender.clone().send(stream)));
        let sent = try_join_all(senders.collect::<Vec<_>>())
            .await?
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let elapsed = started.elapsed().as_secs_f64();
        let (ids, latencies): (Vec<String>, Vec<f64>) = sent.into_iter().flatten().unzip();
        Ok((
            Speed {
                per_second: ids.len() as f64 / elapsed,
                p99_ms: percentile(latencies, 0.99),
            },
            ids,
        ))
    }
}

/// The stride is prime, so that each gets its turn and neighbours in an index do not follow each other.
fn next_tenant(tenants: usize) -> usize {
    static TURN: AtomicUsize = AtomicUsize::new(0);
    TURN.fetch_add(1, Ordering::Relaxed) * 7_919 % tenants
}

/// What the connections of one load share.
struct Sender {
    deliveries: Deliveries,
    /// With none, each event is new.
    repeated: Arc<[String]>,
    tenants: usize,
    end: Instant,
    most: usize,
    begun: AtomicUsize,
}

impl Sender {
    /// Gives each id with the milliseconds that its answer took.
    async fn send(self: Arc<Self>, mut stream: TcpStream) -> Result<Vec<(String, f64)>> {
        stream.set_nodelay(true)?;
        let (mut sent, mut buffer) = (Vec::new(), Vec::new());
        while Instant::now() < self.end && self.begun.fetch_add(1, Ordering::Relaxed) < self.most {
            let delivery = match fastrand::choice(&self.repeated[..]) {
                Some(id) => self.deliveries.with_id(id.clone()),
                None => self.deliveries.next(),
            };
            let tenant = (self.tenants > 0).then(|| next_tenant(self.tenants));
            write_request(&mut buffer, &delivery, tenant)?;
            let started = Instant::now();
            stream.write_all(&buffer).await?;
            let status = read_answer(&mut stream, &mut buffer).await?;
            ensure!(
                (200..300).contains(&status),
                "the server answered {}",
                String::from_utf8_lossy(&buffer)
            );
            sent.push((delivery.id, started.elapsed().as_secs_f64() * 1e3));
        }
        Ok(sent)
    }
}

pub(crate) fn write_request(
    buffer: &mut Vec<u8>,
    delivery: &Delivery,
    tenant: Option<usize>,
) -> Result<()> {
    buffer.clear();
    write!(buffer, "POST /hooks/bench")?;
    if let Some(tenant) = tenant {
        write!(buffer, "/{tenant}")?;
    }
    let length = delivery.body.len();
    write!(
        buffer,
        " HTTP/1.1\r\nhost: bench\r\ncontent-length: {length}\r\n"
    )?;
    for (name, value) in &delivery.headers {
        write!(buffer, "{name}: {value}\r\n")?;
    }
    Ok(write!(buffer, "\r\n{}", delivery.body)?)
}

pub(crate) async fn read_answer(stream: &mut TcpStream, buffer: &mut Vec<u8>) -> Result<u16> {
    buffer.clear();
    loop {
        ensure!(stream.read_buf(buffer).await? > 0, "the server hung up");
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(head) = response.parse(buffer)? else {
            continue;
        };
        let length = response
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length: usize =
            str::from_utf8(length.context("the answer has no length")?.value)?.parse()?;
        if buffer.len() >= head + length {
            return response.code.context("the answer has no status");
        }
    }
}
