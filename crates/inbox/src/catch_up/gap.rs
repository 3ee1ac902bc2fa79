//! Finds the events that the provider lists and the inbox lacks.

use std::collections::{BTreeMap, HashMap, HashSet};

use oncehook_support::StoreError;
use oncehook_verify::Pattern;

use super::Plan;
use super::api::Fault;
use super::providers::{Listed, Span};
use super::standing::Subscribed;
use crate::key::{Key, event_key};
use crate::store::Millis;
use crate::{Outcome, Source};

/// The memory that a gap may hold. One that is larger is closed in parts, from its oldest end.
pub(super) const GAP_BYTES: usize = 64 << 20;
const BYTES_BESIDES_PAYLOAD: usize = 512;

/// What the inbox has of an id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Record {
    None,
    /// Only this quarantine entry, which was taken for a replay of its twin.
    Twin(u64),
    /// An event, or a refusal that is an operator's to decide.
    Known,
}

/// For each of `events`, in order.
pub(super) async fn records(source: &Source, events: &[Listed]) -> Result<Vec<Record>, StoreError> {
    let store = source.inbox().store();
    let key = |event: &Listed| event_key(source.name(), &event.id);
    let keys: Vec<Key> = events.iter().map(key).collect();
    let recorded = store.recorded(keys.clone()).await?;
    let mut records: HashMap<_, _> = (recorded.events.into_iter())
        .map(|key| (key, Record::Known))
        .collect();
    for key in recorded.quarantined {
        let detail = store.detail(key).await?;
        let mut entries = detail.quarantined.iter();
        let twin = entries.find(|entry| entry.code == Outcome::Duplicate);
        let twin = twin.filter(|_| detail.revisions.is_empty());
        records.insert(
            key,
            twin.map_or(Record::Known, |it| Record::Twin(it.number)),
        );
    }
    let record = |key| records.get(key).copied().unwrap_or(Record::None);
    Ok(keys.iter().map(record).collect())
}

/// Missed events, oldest first.
pub(super) struct Gap {
    /// By time, and then against the order of the listing.
    events: BTreeMap<(Millis, i64), Listed>,
    places: HashMap<String, (Millis, i64)>,
    room: usize,
    bytes: usize,
    added: i64,
    /// The time of the oldest event that had no room.
    pub(super) cut_at: Option<Millis>,
    pub(super) listed: u64,
}

impl Gap {
    pub(super) fn new(room: usize) -> Self {
        Self {
            events: BTreeMap::new(),
            places: HashMap::new(),
            room,
            bytes: 0,
            added: 0,
            cut_at: None,
            listed: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.events.len()
    }

    pub(super) fn into_events(self) -> impl Iterator<Item = Listed> + Send {
        self.events.into_values()
    }

    /// Of two attempts with one id, the older stays.
    pub(super) fn add(&mut self, event: Listed) {
        self.added += 1;
        let place = (event.at, -self.added);
        if let Some(&other) = self.places.get(&event.id) {
            if other < place {
                return;
            }
            self.remove(other);
        }
        self.bytes += weight(&event);
        self.places.insert(event.id.clone(), place);
        self.events.insert(place, event);
        while let Some((&newest, _)) = self.events.last_key_value()
            && self.bytes > self.room
            && self.len() > 1
        {
            self.remove(newest);
            self.cut_at = Some(self.cut_at.map_or(newest.0, |at| at.min(newest.0)));
        }
    }

    fn remove(&mut self, place: (Millis, i64)) {
        if let Some(event) = self.events.remove(&place) {
            self.bytes -= weight(&event);
            self.places.remove(&event.id);
        }
    }
}

fn weight(event: &Listed) -> usize {
    BYTES_BESIDES_PAYLOAD + event.message.as_ref().map_or(0, |it| it.body.len())
}

/// Goes through the whole of `span`, and calls `found` after each page with how many it has listed.
/// It gives the listing's [subscription](super::providers::Listing::subscription).
///
/// With `subscribed`, it leaves out what may be from before the webhook took its type.
pub(super) async fn search(
    source: &Source,
    plan: &Plan,
    span: Span,
    subscribed: Option<&Subscribed>,
    mut found: impl FnMut(u64, Vec<Listed>) + Send,
) -> Result<Vec<Pattern>, Fault> {
    let listing = plan.provider.list(span).await?;
    let is_chosen = |event: &Listed| {
        let any_fits = |types: &[Pattern]| types.iter().any(|pattern| event.fits(pattern));
        (span.since..span.until).contains(&event.at)
            && listing.subscription().is_none_or(any_fits)
            && (event.names.is_empty() || plan.types.as_deref().is_none_or(any_fits))
    };
    let was_meant_for_us = |event: &Listed| {
        let was_taken = |subscribed: &Subscribed| {
            let mut patterns = subscribed.iter();
            patterns.any(|(text, since)| *since <= event.at && event.fits(&Pattern::new(text)))
        };
        event.was_addressed || subscribed.is_none_or(was_taken)
    };
    let (mut cursor, mut cursors) = (None, HashSet::new());
    loop {
        let mut page = listing.page(cursor.as_deref()).await?;
        page.events.retain(is_chosen);
        let listed = page.events.len() as u64;
        page.events.retain(was_meant_for_us);
        let records = records(source, &page.events).await?;
        let missed = (page.events.into_iter().zip(records))
            .filter_map(|(event, record)| (record != Record::Known).then_some(event));
        found(listed, missed.collect());
        cursor = match page.next {
            None => return Ok(listing.subscription().unwrap_or_default().to_vec()),
            Some(next) if cursors.insert(next.clone()) => Some(next),
            Some(_) => return Err(Fault::unreadable("its pages lead in a circle")),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(id: &str, at: Millis) -> Listed {
        Listed {
            id: id.to_owned(),
            names: Vec::new(),
            at,
            handle: String::new(),
            can_be_resent: false,
            was_addressed: true,
            message: None,
        }
    }

    #[test]
    fn a_gap_that_is_too_large_keeps_its_oldest_end() {
        let mut gap = Gap::new(3 * BYTES_BESIDES_PAYLOAD);
        for (id, at) in [("a", 9), ("e", 5), ("d", 4), ("c", 2), ("b", 2), ("a", 1)] {
            gap.add(listed(id, at));
        }
        assert_eq!(gap.cut_at, Some(4));
        let ids = Vec::from_iter(gap.into_events().map(|event| event.id));
        assert_eq!(ids, ["a", "b", "c"]);
    }
}
