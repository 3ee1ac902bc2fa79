//! The rules of identity. Given a request and what is stored under its keys, they say what to write
//! and what to answer, and do neither.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use oncehook_support::time::millis;
use oncehook_verify::Likeness;

use super::Mount;
use super::arrival::{Arrival, Item};
use super::compare::{Comparer, Difference};
use super::twins::{self, Newcomer, Twin};
use crate::key::{Key, Kind, event_key, key, tombstone};
use crate::outcome::Refusal;
use crate::reply::Answer;
use crate::source::Policy;
use crate::store::{
    Candidate, Envelope, Known, Mark, NewEvent, Quarantine, Remains, Repeat, Seq, Start, Stored,
    Takeover, Worth, Writes,
};
use crate::{Origin, Outcome, State};

pub(crate) enum Verdict {
    Accept(Answer),
    Repeat {
        answer: Answer,
        correlation_id: String,
    },
    /// The inline handler is to run for these events, whose leases the request holds.
    Run(Vec<Run>),
    Refuse(Refusal),
}

pub(crate) struct Run {
    pub(crate) candidate: Arc<Candidate>,
    pub(crate) twin_of: Option<String>,
    /// The event that this one repeats, where that is still unanswered.
    pub(crate) resumes: Option<Stored>,
}

/// Plans as if nothing were stored under the request's keys.
///
/// The usual repeat is an answered event's id with its very bytes and labels, for which [`decide`] would
/// note the delivery and give that answer. The store may do so at once, which saves a read and a second write.
pub(super) fn guess(
    policy: &Policy,
    arrival: &Arrival,
    mount: &Mount,
) -> (Verdict, Option<Writes>) {
    let (verdict, mut writes) = decide(policy, arrival, &Known::default(), mount);
    if let ([item], Some(writes)) = (&arrival.items[..], &mut writes)
        && writes.lone_event().is_some()
    {
        writes.events[0].or_repeat = item.spare_id.is_none()
            && item.candidate.content.unsigned_query().is_none()
            && !arrival.is_costly;
    }
    (verdict, writes)
}

/// With no writes, the verdict stands as it is.
pub(super) fn decide(
    policy: &Policy,
    arrival: &Arrival,
    known: &Known,
    mount: &Mount,
) -> (Verdict, Option<Writes>) {
    let reused = |mark: &Option<Mark>| {
        mark.as_ref().is_some_and(|mark| {
            known
                .marks
                .get(&mark.key)
                .is_some_and(|value| *value != mark.value)
        })
    };
    if reused(&arrival.spent) {
        return (Verdict::Refuse(Outcome::ReplayedSignature.into()), None);
    }
    let marks = || arrival.spent.iter().chain(&arrival.delivery);
    let mut plan = Plan {
        policy,
        arrival,
        is_known_request: marks().any(|mark| known.marks.get(&mark.key) == Some(&mark.value)),
        known,
        comparer: Comparer::new(&policy.content_rule),
        delivery_id_is_reused: reused(&arrival.delivery),
        writes: Writes {
            source: policy.name.clone(),
            quarantine_limit: policy.quarantine_limit,
            ..Writes::default()
        },
        planned: HashMap::new(),
        planned_content: HashSet::new(),
        repeated: Vec::new(),
        refusal: None,
    };
    for item in &arrival.items {
        plan.place(item);
    }
    let delivered = arrival.delivery.as_ref().filter(|_| plan.refusal.is_none());
    let new_marks = arrival
        .spent
        .iter()
        .chain(delivered)
        .filter(|mark| !known.marks.contains_key(&mark.key));
    plan.writes.marks.extend(new_marks.cloned());
    plan.conclude(mount)
}

struct Plan<'p> {
    policy: &'p Policy,
    arrival: &'p Arrival,
    /// Its signature or delivery id came with these events before.
    is_known_request: bool,
    known: &'p Known,
    comparer: Comparer<'p>,
    delivery_id_is_reused: bool,
    writes: Writes,
    /// New events so far, since a batch may repeat itself.
    planned: HashMap<Key, &'p Arc<Candidate>>,
    planned_content: HashSet<Key>,
    repeated: Vec<(&'p Stored, &'p Arc<Candidate>)>,
    /// The first, which is the one that the sender is shown.
    refusal: Option<Refusal>,
}

impl<'p> Plan<'p> {
    fn place(&mut self, item: &'p Item) {
        let Item {
            candidate, refusal, ..
        } = item;
        // Only a write of ours that was tried twice can have stored the spare id.
        let spare = item.spare_id.as_ref();
        let spare = spare.map(|id| event_key(&self.arrival.namespace, id));
        let mut other_keys = self.arrival.whole.into_iter().chain(spare);
        if let Some((stored, _)) = other_keys.find_map(|key| self.revisions(key).first()) {
            return self.repeated.push((stored, candidate));
        }
        let revisions = self.revisions(candidate.envelope.key);
        let earlier_in_batch = self.planned.get(&candidate.envelope.key).copied();

        // A repeat gets the prior result whatever the contract says today, and so does a released refusal.
        if let Some((stored, difference)) = self.comparer.same_event(candidate, revisions)
            && (!self.delivery_id_is_reused
                || stored.envelope.delivery_id == candidate.envelope.delivery_id)
            && (self.id_decides(item) || self.continues(stored, candidate))
        {
            self.keep_what_differs(candidate, difference, &stored.envelope);
            return self.repeated.push((stored, candidate));
        }
        if item.spare_id.is_some()
            && let Some((stored, _)) = self.comparer.same_event(candidate, revisions)
            && self.is_retry_around_refusal(item, stored)
        {
            let detail = "the bytes of a request that was refused: its retry, or a second event";
            self.keep_copy(candidate, &stored.envelope, Worth::Spare, detail);
            return self.repeated.push((stored, candidate));
        }
        if let Some(earlier) = earlier_in_batch.filter(|_| self.id_decides(item))
            && let Some(difference) = self.comparer.same_as_planned(candidate, earlier)
        {
            return self.keep_what_differs(candidate, difference, &earlier.envelope);
        }
        if let Some(refusal) = refusal {
            return self.refuse(candidate, refusal.clone());
        }
        if self.delivery_id_is_reused {
            let detail = "the delivery id is known, with other events".to_owned();
            return self.refuse(
                candidate,
                Refusal {
                    outcome: Outcome::Conflict,
                    detail,
                },
            );
        }
        if item.spare_id.is_none() && (!revisions.is_empty() || earlier_in_batch.is_some()) {
            return self.refuse(candidate, Outcome::Conflict.into());
        }
        match earlier_in_batch {
            Some(earlier) => self.admit(item, None, Some(&earlier.envelope)),
            None => self.place_by_bytes(item, revisions),
        }
    }

    fn revisions(&self, key: Key) -> &'p [(Stored, Remains)] {
        self.known.events.get(&key).map_or(&[], Vec::as_slice)
    }

    /// Whether whatever has this item's id and content is the same event. An id that was made from
    /// content says so only where two events cannot share that.
    fn id_decides(&self, item: &Item) -> bool {
        item.spare_id.is_none()
            || item.identity.problem().is_some()
            || self.is_known_request
            || item.identity.likeness() == Likeness::OneOff
    }

    /// Whether `stored` came from this very request, or is waiting for the retry that it asked for.
    fn continues(&self, stored: &Stored, candidate: &Candidate) -> bool {
        let is_ours = self.arrival.has_own_correlation_id
            && stored.envelope.correlation_id == candidate.envelope.correlation_id;
        is_ours || (stored.inline && stored.is_unanswered() && !stored.lease_is_live)
    }

    /// A provider retries what we refused, so equal bytes with no id are one event here: a kept request and what
    /// was stored after it, or a recovered event and the first to be pushed after it.
    fn is_retry_around_refusal(&mut self, item: &Item, stored: &Stored) -> bool {
        if !self.policy.profile.retries_by_itself() {
            return false;
        }
        if self.arrival.origin == Origin::Recovered {
            return stored.received_at >= self.arrival.at;
        }
        let expires_at = stored.received_at + millis(self.policy.profile.twin_span());
        let is_awaited =
            stored.envelope.origin == Origin::Recovered && self.arrival.at <= expires_at;
        let key = self.arrival.retry_key(item).filter(|key| {
            let is_planned = self.writes.marks.iter().any(|mark| mark.key == *key);
            is_awaited && !is_planned && !self.known.marks.contains_key(key)
        });
        (self.writes.marks).extend(key.map(|key| Mark {
            key,
            value: key,
            expires_at,
        }));
        key.is_some()
    }

    /// `same_id` has the events whose id was made from the same content.
    fn place_by_bytes(&mut self, item: &'p Item, same_id: &'p [(Stored, Remains)]) {
        let candidate = &item.candidate;
        let ranked = candidate
            .content_key
            .and_then(|key| self.known.twins.get(&key))
            .map_or(&[][..], Vec::as_slice);
        let unranked = same_id
            .first()
            .map(|(stored, _)| stored)
            .filter(|stored| ranked.iter().all(|twin| twin.seq != stored.seq));
        let twins: Vec<&Stored> = unranked.into_iter().chain(ranked).collect();
        if self.arrival.origin.is_vouched() {
            let oldest = twins.first().map(|twin| &twin.envelope);
            return self.admit(item, oldest.is_none().then_some(0), oldest);
        }
        let newcomer = Newcomer {
            envelope: &candidate.envelope,
            identity: &item.identity,
            has_id: item.spare_id.is_none(),
            at: self.arrival.at,
        };
        let (of, worth, detail) = match twins::judge(self.policy, &newcomer, &twins) {
            None => return self.admit(item, Some(0), None),
            Some(Twin::Event { of, rank }) if !self.is_cut_anew(candidate, of) => {
                return self.admit(item, rank, Some(&of.envelope));
            }
            Some(Twin::Event { of, .. }) => (
                of,
                Worth::Held,
                "the signed bytes of a stored event, cut into other fields: likely a forgery",
            ),
            Some(Twin::Repeat { of, copy }) => (
                of,
                copy,
                "the signed bytes of a stored event under a new id, type or scope: likely a replay",
            ),
        };
        let adds_nothing = !newcomer.has_id
            && candidate.envelope.has_labels_of(&of.envelope)
            && !same_id.is_empty();
        if !(of.is_erased || adds_nothing) {
            self.keep_copy(candidate, &of.envelope, worth, detail);
        }
        self.repeated.push((of, candidate));
    }

    /// A signature over a URL and fields that are simply joined, as Twilio's are, holds wherever the
    /// borders between them are moved.
    fn is_cut_anew(&mut self, candidate: &Candidate, twin: &Stored) -> bool {
        let revisions = self.revisions(twin.envelope.key).iter();
        self.policy.profile.signs_url()
            && (self.comparer)
                .same_content(&candidate.content, revisions)
                .is_none()
    }

    /// With a `rank`, later arrivals with its bytes will find it.
    fn admit(&mut self, item: &'p Item, rank: Option<u32>, twin_of: Option<&Envelope>) {
        let mut candidate = item.candidate.clone();
        match item.spare_id.as_ref().filter(|_| twin_of.is_some()) {
            Some(id) => {
                let envelope = &mut Arc::make_mut(&mut candidate).envelope;
                (envelope.key, envelope.id) = (event_key(&self.arrival.namespace, id), id.clone());
            }
            None => drop(self.planned.insert(candidate.envelope.key, &item.candidate)),
        }
        // Two ids under one signature are no replay of each other, and would clash for ever.
        if candidate
            .content_key
            .is_some_and(|key| rank.is_none() || !self.planned_content.insert(key))
        {
            Arc::make_mut(&mut candidate).content_key = None;
        }
        self.writes.events.push(NewEvent {
            candidate,
            revision: 1,
            content_rank: rank.unwrap_or(0),
            twin_of: twin_of.map(|twin| twin.id.clone()),
            start: match item.is_ignored {
                true => Start::Ignored(self.arrival.accept.clone()),
                false => Start::Queued(None),
            },
            or_repeat: false,
        });
    }

    fn refuse(&mut self, candidate: &Arc<Candidate>, refusal: Refusal) {
        self.refusal.get_or_insert_with(|| refusal.clone());
        // What is past a limit is not parsed to its end.
        let digest = match refusal.outcome {
            Outcome::MalformedPayload => candidate.content.exact_digest(),
            _ => (candidate.content).canonical_digest(&self.policy.content_rule),
        };
        self.quarantine(candidate, &digest, refusal, None, Worth::Refused);
    }

    fn keep_what_differs(
        &mut self,
        candidate: &Arc<Candidate>,
        difference: Difference,
        of: &Envelope,
    ) {
        let (worth, detail) = match difference {
            Difference::None => return,
            Difference::UnsignedQuery => (Worth::Spare, "a repeat with another unsigned query"),
            Difference::Rendering => (
                Worth::Spare,
                "a repeat in another form, where one of the two was fetched or admitted",
            ),
            Difference::UnsignedFields => (
                Worth::Held,
                "a repeat that differs in unsigned fields: a second event, or a forgery",
            ),
            Difference::SignedLabel => {
                (Worth::Held, "a repeat whose type or scope reads otherwise")
            }
        };
        self.keep_copy(candidate, of, worth, detail);
    }

    /// For what is answered as a duplicate. Under its own id, it differs only where content does not count.
    fn keep_copy(&mut self, candidate: &Arc<Candidate>, of: &Envelope, worth: Worth, detail: &str) {
        let refusal = Refusal {
            outcome: Outcome::Duplicate,
            detail: detail.to_owned(),
        };
        let digest = match candidate.envelope.key == of.key {
            true => candidate.content.exact_digest(),
            false => (candidate.content).canonical_digest(&self.policy.content_rule),
        };
        self.quarantine(candidate, &digest, refusal, Some(of.id.clone()), worth);
    }

    fn quarantine(
        &mut self,
        candidate: &Arc<Candidate>,
        content: &[u8; 32],
        refusal: Refusal,
        twin_of: Option<String>,
        worth: Worth,
    ) {
        let name = &self.arrival.namespace;
        let event = candidate.fingerprint(&candidate.envelope.id, content);
        let query = candidate.content.unsigned_query().map(str::as_bytes);
        let parts = [&event[..], refusal.outcome.as_str().as_bytes()];
        self.writes.quarantine.push(Quarantine {
            candidate: candidate.clone(),
            fingerprint: key(Kind::Fingerprint, name, parts.into_iter().chain(query)),
            tombstone: tombstone(name, content),
            refusal,
            twin_of,
            worth,
        });
    }

    /// Says who runs the events, and what the request is answered.
    fn conclude(self, mount: &Mount) -> (Verdict, Option<Writes>) {
        let Self {
            arrival,
            mut writes,
            repeated,
            refusal,
            ..
        } = self;
        let start = match mount {
            // Its provider has had no 2xx for it, so a retry to an inline mount still runs it.
            Mount::Queued if arrival.origin != Origin::Pushed => Start::Queued(None),
            Mount::Queued => Start::Queued(Some(arrival.accept.clone())),
            // The handler would see the refused items too, so the good ones wait for a release or a worker.
            Mount::Inline(_) if refusal.is_some() => Start::Queued(None),
            Mount::Inline(lease) => Start::Inline(lease.clone()),
        };
        let runs_here = matches!(start, Start::Inline(_));
        let mut runs = Vec::new();
        let is_wanted = |event: &&mut NewEvent| !matches!(event.start, Start::Ignored(_));
        for event in writes.events.iter_mut().filter(is_wanted) {
            event.start = start.clone();
            if runs_here {
                runs.push(Run {
                    candidate: event.candidate.clone(),
                    twin_of: event.twin_of.clone(),
                    resumes: None,
                });
            }
        }

        let mut seen = HashSet::<Seq>::new();
        for &(stored, candidate) in repeated
            .iter()
            .filter(|(stored, _)| seen.insert(stored.seq))
        {
            writes
                .repeats
                .push(Repeat::of(stored.seq, &candidate.envelope));
            let is_ours_to_run = stored.inline || runs_here && stored.state == State::Accepted;
            if arrival.origin == Origin::Recovered || !(stored.is_unanswered() && is_ours_to_run) {
                continue;
            }
            if stored.lease_is_live {
                return (Verdict::Refuse(Outcome::InProgress.into()), None);
            }
            writes.takeovers.push(Takeover {
                seq: stored.seq,
                state: stored.state,
                attempts: stored.attempts,
                start: start.clone(),
            });
            if runs_here {
                runs.push(Run {
                    candidate: candidate.clone(),
                    twin_of: stored.twin_of.clone(),
                    resumes: Some(stored.clone()),
                });
            }
        }

        let verdict = match (refusal, repeated.first()) {
            (Some(refusal), _) => Verdict::Refuse(refusal),
            _ if !runs.is_empty() => Verdict::Run(runs),
            (None, Some((stored, _))) if writes.events.is_empty() => Verdict::Repeat {
                answer: stored.answer.as_ref().unwrap_or(&arrival.accept).clone(),
                correlation_id: stored.envelope.correlation_id.clone(),
            },
            _ => Verdict::Accept(arrival.accept.clone()),
        };
        (verdict, Some(writes))
    }
}
