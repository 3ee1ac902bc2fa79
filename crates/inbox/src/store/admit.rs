//! What admission reads and writes.

use std::collections::HashMap;
use std::sync::Arc;

use oncehook_verify::Coverage;

use super::{Audit, Lease, Millis, Seq};
use crate::content::{Content, Digests};
use crate::key::Key;
use crate::outcome::Refusal;
use crate::reply::Answer;
use crate::route::Route;
use crate::{Origin, State};

/// What names and describes an event. Its text is the sender's, and may hold any character.
#[derive(Clone)]
pub(crate) struct Envelope {
    pub(crate) key: Key,
    pub(crate) id: String,
    /// Never empty, so that a store can keep `None` as the empty text.
    pub(crate) event_type: Option<String>,
    /// Set where the provider has more names for it than its type.
    pub(crate) route: Option<Route>,
    pub(crate) scope: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) delivery_id: Option<String>,
    pub(crate) correlation_id: String,
    pub(crate) coverage: Coverage,
    /// Never empty, likewise.
    pub(crate) tenant: Option<String>,
    pub(crate) origin: Origin,
}

impl Envelope {
    /// The names that patterns are tried on.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        let event_type = self.event_type.as_deref().unwrap_or_default();
        [event_type].into_iter().chain(self.aliases())
    }

    pub(crate) fn aliases(&self) -> impl Iterator<Item = &str> + Clone {
        self.route.iter().flat_map(|route| route.names().skip(1))
    }
}

/// An authentic event that may be admitted or quarantined.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) envelope: Envelope,
    pub(crate) content: Content,
    /// Names its signed bytes, where no signed id tells it from other events with those bytes.
    pub(crate) content_key: Option<Key>,
    pub(crate) order_key: Option<Key>,
    /// Sorts as bytes.
    pub(crate) order_time: Option<[u8; 16]>,
}

/// One atomic step, planned from a [`Known`] that may have changed since. Each part says when it clashes.
#[derive(Default)]
pub(crate) struct Writes {
    pub(crate) source: Arc<str>,
    /// Clashes if the key and revision, or the content key and rank, are taken.
    pub(crate) events: Vec<NewEvent>,
    /// Clashes if the key is taken.
    pub(crate) marks: Vec<Mark>,
    /// Clashes if the event is gone.
    pub(crate) repeats: Vec<Repeat>,
    /// Clashes if the event has changed.
    pub(crate) takeovers: Vec<Takeover>,
    /// Adds one to the count of an entry with the same fingerprint.
    pub(crate) quarantine: Vec<Quarantine>,
    /// Entries make room by their [`Worth`], and then oldest first.
    pub(crate) quarantine_limit: QuarantineLimit,
    /// Deletes the quarantine entry with this number. Clashes if it is gone.
    pub(crate) release: Option<(Seq, Audit)>,
}

impl Writes {
    /// The one event, where there is nothing else to write, as in nearly every request.
    pub(crate) fn lone_event(&self) -> Option<&NewEvent> {
        let others =
            self.marks.len() + self.repeats.len() + self.takeovers.len() + self.quarantine.len();
        let is_lone = self.events.len() == 1 && others == 0 && self.release.is_none();
        self.events.first().filter(|_| is_lone)
    }

    /// The memory that these hold while they are queued.
    pub(crate) fn bytes(&self) -> usize {
        let events = self.events.iter().map(|event| &event.candidate);
        let candidates = events.chain(self.quarantine.iter().map(|entry| &entry.candidate));
        candidates.map(|candidate| candidate.content.len()).sum()
    }
}

pub(crate) struct NewEvent {
    pub(crate) candidate: Arc<Candidate>,
    pub(crate) revision: u32,
    /// Counts the events with one content key from 0, so that the unique index settles their races.
    pub(crate) content_rank: u32,
    pub(crate) twin_of: Option<String>,
    pub(crate) start: Start,
    /// Where revision 1 of its key has an answer, and this very body, query, type, scope and version, a store
    /// may note a repeat of that in place of a clash. Only a [lone event](Writes::lone_event) has this set.
    pub(crate) or_repeat: bool,
}

/// Who is to run an event for `default`. Any other consumer is dealt it by a survey.
#[derive(Clone)]
pub(crate) enum Start {
    /// A worker, at once. With no answer, no 2xx stands for it yet, and an inline mount may take it.
    Queued(Option<Answer>),
    /// The request itself, as its next attempt. It has no ordering key, and workers never claim it.
    Inline(Lease),
    /// Nobody.
    Ignored(Answer),
}

impl Start {
    pub(crate) fn answer(&self) -> Option<&Answer> {
        match self {
            Self::Queued(answer) => answer.as_ref(),
            Self::Inline(_) => None,
            Self::Ignored(answer) => Some(answer),
        }
    }

    pub(crate) fn lease(&self) -> Option<&Lease> {
        match self {
            Self::Inline(lease) => Some(lease),
            Self::Queued(_) | Self::Ignored(_) => None,
        }
    }
}

/// A delivery id or a spent signature, and a fingerprint of what it came with.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) key: Key,
    pub(crate) value: Key,
    pub(crate) expires_at: Millis,
}

/// Notes one more delivery of a stored event. The first [`Repeat::KEPT`] and the latest are kept.
pub(crate) struct Repeat {
    pub(crate) seq: Seq,
    pub(crate) delivery_id: Option<String>,
    pub(crate) correlation_id: String,
}

impl Repeat {
    pub(crate) const KEPT: i64 = 20;

    /// `delivery` brought the event at `seq` again.
    pub(crate) fn of(seq: Seq, delivery: &Envelope) -> Self {
        Self {
            seq,
            delivery_id: delivery.delivery_id.clone(),
            correlation_id: delivery.correlation_id.clone(),
        }
    }
}

/// Starts an unanswered event again, if it still has this state and count of attempts and holds no
/// live lease. A running attempt is recorded as lost.
pub(crate) struct Takeover {
    pub(crate) seq: Seq,
    pub(crate) state: State,
    pub(crate) attempts: u32,
    pub(crate) start: Start,
}

pub(crate) struct Quarantine {
    pub(crate) candidate: Arc<Candidate>,
    pub(crate) fingerprint: Key,
    pub(crate) refusal: Refusal,
    /// Set where it was answered as a duplicate of that event.
    pub(crate) twin_of: Option<String>,
    pub(crate) worth: Worth,
    /// It is not kept if this mark is set.
    pub(crate) tombstone: Key,
}

/// What becomes of an entry when quarantine is full. The numbers are part of the stored format.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Worth {
    /// A copy of what is stored already. It goes first, and pushes out only its like.
    Spare = -1,
    /// The provider was told that it was not taken. One that cannot fit is not kept.
    Refused = 0,
    /// It had a 2xx and may be a real event, so it is never dropped.
    Held = 1,
}

impl Worth {
    /// The least worth that an entry of this one may not push out.
    pub(crate) fn spares(self) -> Self {
        match self {
            Self::Spare => Self::Refused,
            Self::Refused | Self::Held => Self::Held,
        }
    }
}

/// For each source.
#[derive(Clone, Copy, Default)]
pub(crate) struct QuarantineLimit {
    pub(crate) entries: i64,
    pub(crate) bytes: i64,
}

pub(crate) enum Admitted {
    /// With the place of each new event, in order, and the time that they were given.
    Committed {
        seqs: Vec<Seq>,
        at: Millis,
    },
    /// As [`NewEvent::or_repeat`] allowed, with what the stored event was answered.
    Repeated {
        answer: Answer,
        correlation_id: String,
    },
    Clash,
    /// An entry that may not be dropped has no room.
    QuarantineFull,
}

#[derive(Default)]
pub(crate) struct Lookup {
    pub(crate) events: Vec<Key>,
    pub(crate) content_keys: Vec<Key>,
    pub(crate) marks: Vec<Key>,
    /// Bodies of more bytes than this are left unread.
    pub(crate) largest_body: usize,
}

/// What the store holds under the keys of a [`Lookup`], all from one snapshot.
#[derive(Default)]
pub(crate) struct Known {
    /// By revision, oldest first.
    pub(crate) events: HashMap<Key, Vec<(Stored, Remains)>>,
    /// By content rank, oldest first.
    pub(crate) twins: HashMap<Key, Vec<Stored>>,
    pub(crate) marks: HashMap<Key, Key>,
    /// An event was left out for the size of its body, so nothing may be decided from this.
    pub(crate) is_partial: bool,
}

/// An event, and where it stands for `default`.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) seq: Seq,
    pub(crate) envelope: Envelope,
    pub(crate) revision: u32,
    pub(crate) content_rank: u32,
    pub(crate) twin_of: Option<String>,
    pub(crate) received_at: Millis,
    pub(crate) state: State,
    pub(crate) inline: bool,
    pub(crate) attempts: u32,
    pub(crate) lease_is_live: bool,
    pub(crate) is_erased: bool,
    pub(crate) answer: Option<Answer>,
}

impl Stored {
    pub(crate) fn is_unanswered(&self) -> bool {
        self.answer.is_none() && !self.state.is_finished() && !self.is_erased
    }
}

pub(crate) enum Remains {
    Content(Content),
    Digests(Digests),
}

pub(crate) struct SourceFacts {
    pub(crate) name: String,
    /// A `ContentRule`, as text.
    pub(crate) content_rule: String,
    /// No key younger than this may be deleted.
    pub(crate) key_floor: Millis,
    /// Its `Fields`, as text, if it has any. A change has its events indexed again.
    pub(crate) index_fields: Option<String>,
    /// Counts the changes to its consumers. It is only read.
    pub(crate) roster_version: i64,
}
