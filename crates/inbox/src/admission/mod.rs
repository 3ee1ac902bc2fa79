//! Admits a verified request, as one atomic write.
//!
//! The first try assumes that nothing is known of it, which is nearly always so. If the store says
//! otherwise, what is stored is read, the rules are applied to it, and the write is tried again.

mod arrival;
mod compare;
mod decide;
mod twins;
mod vouched;

use std::sync::Arc;
use std::time::Duration;

use oncehook_support::StoreError;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

pub(crate) use self::arrival::Arrival;
pub(crate) use self::compare::{Comparer, Difference};
pub(crate) use self::decide::{Run, Verdict};
pub(crate) use self::vouched::Vouched;
use crate::content::Content;
use crate::store::{Admitted, Known, Lease, Lookup, Millis, Remains, Seq, Writes};
use crate::{Outcome, Source};

/// Each clash means that another request made progress, so a few rounds settle any race.
pub(crate) const MOST_CLASHES: usize = 32;
/// Past this many bytes, parsing content would hold up a runtime thread.
const COSTLY_BYTES: usize = 128 << 10;
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// How the request is mounted.
#[derive(Clone)]
pub(crate) enum Mount {
    Queued,
    Inline(Lease),
}

/// A verdict whose writes are durable.
pub(crate) struct Admission {
    pub(crate) verdict: Verdict,
    /// The places of the new events, in order.
    pub(crate) seqs: Vec<Seq>,
    pub(crate) at: Millis,
}

/// With no new event.
impl From<Verdict> for Admission {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            seqs: Vec::new(),
            at: 0,
        }
    }
}

impl From<Outcome> for Admission {
    fn from(outcome: Outcome) -> Self {
        Verdict::Refuse(outcome.into()).into()
    }
}

pub(crate) async fn admit(
    source: &Source,
    arrival: Arrival,
    mount: Mount,
) -> Result<Admission, StoreError> {
    let events = arrival.items.len();
    let admission = settle(source, arrival, mount).await?;
    if !matches!(admission.verdict, Verdict::Refuse(_)) {
        let counter = source.inbox().counter();
        counter.admitted(&source.policy().name, events, admission.seqs.len());
    }
    Ok(admission)
}

async fn settle(source: &Source, arrival: Arrival, mount: Mount) -> Result<Admission, StoreError> {
    source.remember().await?;
    let store = source.inbox().store();
    let arrival = Arc::new(arrival);
    let (started, mut poll) = (Instant::now(), Duration::from_millis(5));
    let mut clashes = 0;
    let mut look_first = arrival.needs_a_look();
    while clashes < MOST_CLASHES {
        let (verdict, writes) = if look_first {
            look_and_decide(source, &arrival, &mount).await?
        } else {
            decide::guess(source.policy(), &arrival, &mount)
        };
        look_first = true;
        let Some(writes) = writes else {
            match verdict {
                Verdict::Refuse(refusal)
                    if refusal.outcome == Outcome::InProgress
                        && started.elapsed() < source.policy().inline_wait => {}
                verdict => return Ok(verdict.into()),
            }
            tokio::time::sleep(poll).await;
            poll = LONGEST_POLL.min(poll * 2);
            continue;
        };
        let makes_work = !(writes.events.is_empty() && writes.takeovers.is_empty());
        match store.admit(writes).await? {
            Admitted::Committed { seqs, at } => {
                if makes_work {
                    source.inbox().wake_workers();
                }
                return Ok(Admission { verdict, seqs, at });
            }
            Admitted::Repeated {
                answer,
                correlation_id,
            } => {
                return Ok(Verdict::Repeat {
                    answer,
                    correlation_id,
                }
                .into());
            }
            Admitted::Clash => clashes += 1,
            Admitted::QuarantineFull => {
                tracing::error!(
                    "quarantine is full of entries that had a 2xx and may be real events; release or prune them"
                );
                break;
            }
        }
    }
    Ok(Outcome::Overloaded.into())
}

/// Large bodies wait their turn before the stored ones are read, so that only one pair is in memory.
async fn look_and_decide(
    source: &Source,
    arrival: &Arc<Arrival>,
    mount: &Mount,
) -> Result<(Verdict, Option<Writes>), StoreError> {
    if !arrival.is_costly {
        let known = look_up(source, arrival, COSTLY_BYTES).await?;
        if !known.is_partial && stored_bytes(&known) <= COSTLY_BYTES {
            return Ok(decide::decide(source.policy(), arrival, &known, mount));
        }
    }
    let turn = source.policy().parsing.clone().acquire_owned().await.ok();
    let known = look_up(source, arrival, usize::MAX).await?;
    let (source, arrival, mount) = (source.clone(), arrival.clone(), mount.clone());
    let decide = move || decide::decide(source.policy(), &arrival, &known, &mount);
    Ok(parse_off_thread(turn, decide).await)
}

async fn look_up(
    source: &Source,
    arrival: &Arrival,
    largest_body: usize,
) -> Result<Known, StoreError> {
    let store = source.inbox().store();
    let mut known = store.lookup(arrival.keys(largest_body)).await?;
    // Only where one signature can fit other content is a twin's own content of interest.
    let twins = known.twins.values().flatten();
    let unread = twins
        .map(|twin| twin.envelope.key)
        .filter(|key| source.policy().profile.signs_url() && !known.events.contains_key(key));
    let events: Vec<_> = unread.collect();
    if !events.is_empty() {
        let wanted = Lookup {
            events,
            largest_body,
            ..Lookup::default()
        };
        let more = store.lookup(wanted).await?;
        known.is_partial |= more.is_partial;
        known.events.extend(more.events);
    }
    Ok(known)
}

/// The turn goes with the work, which carries on if its request is dropped.
async fn parse_off_thread<T: Send + 'static>(
    turn: Option<OwnedSemaphorePermit>,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    crate::off_thread(move || {
        let _turn = turn;
        work()
    })
    .await
}

fn stored_bytes(known: &Known) -> usize {
    let stored = known
        .events
        .values()
        .flatten()
        .filter_map(|(_, remains)| match remains {
            Remains::Content(content) => Some(content),
            Remains::Digests(_) => None,
        });
    stored.map(Content::len).sum()
}

#[cfg(all(test, feature = "sqlite"))]
mod tests {
    use futures_util::FutureExt;

    use crate::testing::Provider;
    use crate::{Inbox, Verifier};

    /// Workers also poll, so from outside a missed wake-up shows only as a delay.
    #[tokio::test]
    async fn a_new_event_wakes_workers_and_a_repeat_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("inbox.db");
        let inbox = Inbox::open(path.to_str().unwrap()).await.unwrap();
        let verifier = Verifier::new("stripe", ["secret"]).unwrap();
        let source = inbox.source("shop", verifier).build().unwrap();
        let stripe = Provider::new(&source, "secret").unwrap();
        for is_new in [true, false] {
            let woken = inbox.new_work();
            stripe.deliver(stripe.sample()).await.unwrap();
            assert_eq!(woken.now_or_never().is_some(), is_new);
        }
    }
}
