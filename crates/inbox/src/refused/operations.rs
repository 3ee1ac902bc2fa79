//! What an operator can see of refused requests, and do about them. None of it shows a request's bytes.

use std::collections::BTreeMap;
use std::time::SystemTime;

use oncehook_support::time::from_millis;
use oncehook_verify::{ContentRule, KeptRequest};
use serde::Serialize;

use super::judge::Hearing;
use super::offers::OFFER;
use crate::content::Content;
use crate::key::{namespace, source_and_tenant};
use crate::operations::rfc3339;
use crate::store::{Heap, Kept, Millis, Query, Seq, is_late};
use crate::{Error, Filter, Inbox, Operator, Outcome, Source};

/// `explain` is costly, so one call looks into only this many groups.
const MOST_EXAMINED: usize = 20;
/// Strangers can make up any number of tenants, so one call looks up only this many that were not known.
const MOST_UNKNOWN: usize = 1_000;

/// The refused requests that are kept.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct RefusedRequests {
    /// The largest first.
    pub groups: Vec<RefusedGroup>,
    /// By source, how many have ever been dropped for room.
    pub dropped: BTreeMap<String, u64>,
}

/// Kept requests with one source, tenant and cause. None of them is known to be an event.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RefusedGroup {
    /// The source that they were sent to.
    pub source: String,
    /// The tenant that they claim. It is a stranger's text.
    pub tenant: Option<String>,
    /// Why they are refused.
    pub code: Outcome,
    /// Their number.
    pub count: u64,
    /// When the first arrived.
    #[serde(serialize_with = "rfc3339::time")]
    pub first_at: SystemTime,
    /// When the last arrived.
    #[serde(serialize_with = "rfc3339::time")]
    pub last_at: SystemTime,
    /// Whether they are authentic but outside their window, so that only an operator can admit them.
    pub is_late: bool,
    /// What `explain` found in a recent one, once a node with the secrets has looked.
    pub finding: Option<String>,
}

/// What became of the requests that were judged again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reverified {
    /// They verify, and brought new events.
    pub admitted: u64,
    /// They verify, and their events had come since.
    pub duplicates: u64,
    /// They verify, and met another refusal, such as a conflict, which put them in quarantine.
    pub rejected: u64,
    /// They are authentic but outside their window, and stay kept.
    pub late: u64,
    /// They still do not verify, or their tenant's secrets could not be had, and stay kept.
    pub unverified: u64,
}

impl Reverified {
    pub(super) fn count_settled(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Accepted => self.admitted += 1,
            Outcome::Duplicate | Outcome::Handshake => self.duplicates += 1,
            _ => self.rejected += 1,
        }
    }

    pub(super) fn count_refused(&mut self, code: Outcome) {
        match is_late(code) {
            true => self.late += 1,
            false => self.unverified += 1,
        }
    }
}

impl Inbox {
    /// The refused requests, by cause. The filter's source and tenant count, and its times choose whole groups.
    pub async fn refused(&self, filter: &Filter) -> Result<RefusedRequests, Error> {
        let (query, mut groups) = (filter.query(), BTreeMap::new());
        let heaps = self.refused_heaps(query).await?;
        for heap in heaps.into_iter().filter(|heap| heap.code != OFFER) {
            let (first_at, last_at) = (from_millis(heap.first_at), from_millis(heap.last_at));
            let name = (heap.source.clone(), heap.tenant.clone(), heap.code.as_str());
            let group = groups.entry(name).or_insert(RefusedGroup {
                source: heap.source,
                tenant: Some(heap.tenant).filter(|name| !name.is_empty()),
                code: heap.code,
                count: 0,
                first_at,
                last_at,
                is_late: is_late(heap.code),
                finding: None,
            });
            group.count += heap.count.unsigned_abs();
            group.first_at = group.first_at.min(first_at);
            group.last_at = group.last_at.max(last_at);
            group.finding = heap.finding.or(group.finding.take());
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        let dropped = self.store().refused().dropped().await?.into_iter();
        let dropped = dropped
            .filter(|(source, count)| *count > 0 && query.source.iter().all(|it| it == source))
            .map(|(source, count)| (source, count.unsigned_abs()));
        Ok(RefusedRequests {
            groups,
            dropped: dropped.collect(),
        })
    }

    /// Removes the refused requests of `SOURCE` or `SOURCE/TENANT`, and gives their number. They can never be recovered.
    pub async fn erase_refused(&self, source: &str, operator: &Operator) -> Result<u64, Error> {
        let heaps = self
            .refused_heaps(Filter::new().source(source).query())
            .await?;
        let count: i64 = heaps.iter().map(|heap| heap.count).sum();
        let detail = Some(format!("refused requests: {count}"));
        let audit = operator.does("erase-refused", Some(source), None, detail);
        self.store().audit(audit).await?;
        let mut erased = 0;
        for heap in &heaps {
            erased += self
                .remove_refused(&heap.source, &heap.tenant, |_| true)
                .await?;
        }
        self.store().refused().scrub().await?;
        Ok(erased)
    }

    /// Removes the kept requests that hold a payload which is being erased.
    pub(crate) async fn erase_kept_copies(
        &self,
        namespace: &str,
        content: Content,
        rule: ContentRule,
    ) -> Result<(), Error> {
        self.flush_refused().await?;
        let (source, tenant) = source_and_tenant(namespace);
        let (query, body) = (content.query, content.body);
        let holds_it = move |kept: &Kept| {
            let Some(request) = KeptRequest::read(&kept.request) else {
                return false;
            };
            // An item of a batch is part of its request, and a retry may differ in volatile fields.
            let unpacked = rule.unpacked(request.body()).unwrap_or_default();
            let is_similar = unpacked.len().abs_diff(body.len()) <= body.len();
            let holds = |text: &[u8], part: &[u8]| {
                !part.is_empty() && memchr::memmem::find(text, part).is_some()
            };
            holds(&unpacked, &body)
                || (query.iter()).any(|query| holds(&kept.request, query.as_bytes()))
                || is_similar
                    && !body.is_empty()
                    && rule.digest(&unpacked, None) == rule.digest(&body, None)
        };
        if self
            .remove_refused(source, tenant.unwrap_or_default(), holds_it)
            .await?
            > 0
        {
            self.store().refused().scrub().await?;
        }
        Ok(())
    }

    async fn remove_refused(
        &self,
        source: &str,
        tenant: &str,
        is_doomed: impl Fn(&Kept) -> bool + Clone + Send + 'static,
    ) -> Result<u64, Error> {
        let numbers = self.find_refused(source, tenant, is_doomed).await?;
        let removed = numbers.len() as u64;
        if removed > 0 {
            self.store().refused().remove(numbers).await?;
        }
        Ok(removed)
    }

    pub(crate) async fn find_refused(
        &self,
        source: &str,
        tenant: &str,
        is_wanted: impl Fn(&Kept) -> bool + Clone + Send + 'static,
    ) -> Result<Vec<Seq>, Error> {
        let (store, mut found) = (self.store().refused(), Vec::new());
        let mut rows = store.after(source, tenant, 0).await?;
        while let Some(&(last, _)) = rows.last() {
            let is_wanted = is_wanted.clone();
            let numbers: Vec<_> = crate::off_thread(move || {
                let wanted = rows.iter().filter(|(_, kept)| is_wanted(kept));
                wanted.map(|(number, _)| *number).collect()
            })
            .await;
            found.extend(numbers);
            rows = store.after(source, tenant, last).await?;
        }
        Ok(found)
    }

    pub(crate) async fn refused_heaps(&self, query: &Query) -> Result<Vec<Heap>, Error> {
        self.flush_refused().await?;
        let is_chosen = |heap: &&Heap| {
            query.source.iter().all(|name| *name == heap.source)
                && query.tenant.iter().all(|name| *name == heap.tenant)
                && query.since.is_none_or(|since| heap.last_at >= since)
                && query.until.is_none_or(|until| heap.first_at < until)
        };
        let heaps = self.count_refused().await?;
        Ok(heaps.iter().filter(is_chosen).cloned().collect())
    }
}

impl Source {
    /// Judges its refused requests now, under the current secrets, and admits those that verify. An open inbox does so
    /// by itself when the secrets change. The filter's tenant and times count.
    pub async fn reverify(&self, filter: &Filter) -> Result<Reverified, Error> {
        self.hear_all(filter, false).await
    }

    /// Like [`reverify`](Self::reverify), and also admits authentic requests that came outside their time window.
    /// Any of those may be a replay, so choose the time in which you know that a clock or a queue was at fault.
    pub async fn admit_late(
        &self,
        filter: &Filter,
        operator: &Operator,
    ) -> Result<Reverified, Error> {
        let Query {
            tenant,
            since,
            until,
            ..
        } = filter.query();
        let bounds = [("from", since), ("until", until)].into_iter();
        let said = |(word, time): (&str, &Option<Millis>)| {
            Some(format!(
                "{word} {}",
                jiff::Timestamp::from_millisecond((*time)?).ok()?
            ))
        };
        let detail = Vec::from_iter(bounds.filter_map(said)).join(" ");
        let (name, detail) = (namespace(self.name(), tenant.as_deref()), Some(detail));
        let audit = operator.does(
            "admit-late",
            Some(&name),
            None,
            detail.filter(|it| !it.is_empty()),
        );
        self.inbox().store().audit(audit).await?;
        self.hear_all(filter, true).await
    }

    async fn hear_all(&self, filter: &Filter, admits_late: bool) -> Result<Reverified, Error> {
        let query = Query {
            source: Some(self.name().to_owned()),
            ..filter.query().clone()
        };
        let heaps = self.inbox().refused_heaps(&query).await?;
        let (mut tally, mut examinations) = (Reverified::default(), MOST_EXAMINED);
        let (mut by_tenant, mut unknown) = (BTreeMap::<&str, Vec<&Heap>>::new(), 0);
        for heap in heaps.iter().filter(|heap| heap.code != OFFER) {
            by_tenant.entry(&heap.tenant).or_default().push(heap);
        }
        for (tenant, heaps) in by_tenant {
            let own = || heaps.iter();
            let verifier = match self.gate().tenants() {
                None => self.gate().verifier_at_hand(tenant),
                Some(tenants) => {
                    unknown += usize::from(own().all(|heap| heap.share.is_empty()));
                    let is_allowed = unknown <= MOST_UNKNOWN
                        || tenants.knows(tenant)
                        || own().any(|heap| !heap.share.is_empty());
                    // A stranger can choose a name whose lookup fails. It is logged, and stops no other.
                    match is_allowed {
                        true => tenants.look_up(tenant).await.unwrap_or_default(),
                        false => None,
                    }
                }
            };
            let Some(verifier) = verifier else {
                tally.unverified += own().map(|heap| heap.count.unsigned_abs()).sum::<u64>();
                continue;
            };
            let hearing = Hearing {
                arrived: query.since.unwrap_or(Millis::MIN)..query.until.unwrap_or(Millis::MAX),
                admits_late,
                ..Hearing::new(self.clone(), tenant, verifier)
            };
            // A flood that is still going on cannot make this last for ever.
            let (newest, mut heard) = (own().map(|heap| heap.newest).max().unwrap_or(0), 0);
            while heard < newest {
                let step = hearing.step(heard, &mut tally).await?;
                heard = step.map_or(newest, |step| step.last);
            }
            for heap in own().take(examinations) {
                hearing.examine(heap.newest).await?;
                examinations -= 1;
            }
        }
        Ok(tally)
    }
}
