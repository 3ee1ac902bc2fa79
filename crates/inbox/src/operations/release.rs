//! Admits a quarantined event.

use std::sync::Arc;

use crate::admission::{Comparer, Difference, MOST_CLASHES};
use crate::store::{Admitted, Lookup, NewEvent, Seq, Start, Writes};
use crate::{Error, ErrorKind, EventRecord, Inbox, Operator};

impl Inbox {
    /// Admits a quarantine entry under its own id, in one operation. Its repeats are duplicates from then on.
    ///
    /// A conflict becomes the next revision of its id. If the same event was admitted meanwhile, only
    /// the entry goes, so that the event does not take effect twice.
    pub async fn release(&self, number: u64, operator: &Operator) -> Result<EventRecord, Error> {
        for _ in 0..MOST_CLASHES {
            let (record, candidate) = self.quarantine_entry(number).await?;
            let namespace = record.namespace();
            let rule = self.content_rule(&record.source).await?;
            let (key, content_key) = (candidate.envelope.key, candidate.content_key);
            let keys = Lookup {
                events: vec![key],
                content_keys: Vec::from_iter(content_key),
                marks: Vec::new(),
                largest_body: usize::MAX,
            };
            let mut known = self.store().lookup(keys).await?;
            let revisions = known.events.remove(&key).unwrap_or_default();
            let twins = content_key
                .and_then(|key| known.twins.remove(&key))
                .unwrap_or_default();

            let next_revision = revisions
                .last()
                .map_or(1, |(latest, _)| latest.revision + 1);
            let candidate = Arc::new(candidate);
            let ours = candidate.clone();
            let admitted_as = crate::off_thread(move || {
                Comparer::new(&rule)
                    .same_event(&ours, &revisions)
                    .filter(|(_, difference)| *difference == Difference::None)
                    .map(|(stored, _)| stored.revision)
            })
            .await;
            let revision = admitted_as.unwrap_or(next_revision);
            let event = NewEvent {
                candidate,
                revision,
                content_rank: twins.last().map_or(0, |newest| newest.content_rank + 1),
                twin_of: record
                    .twin_of
                    .or_else(|| twins.first().map(|oldest| oldest.envelope.id.clone()))
                    .filter(|id| *id != record.event_id),
                start: Start::Queued(None),
                or_repeat: false,
            };

            let result = if admitted_as.is_some() {
                "was already admitted as"
            } else {
                "became"
            };
            let detail = format!(
                "quarantine entry {number} ({}) {result} revision {revision}",
                record.code
            );
            let writes = Writes {
                source: record.source.as_str().into(),
                events: Vec::from_iter(admitted_as.is_none().then_some(event)),
                release: Some((
                    number as Seq,
                    operator.does(
                        "release",
                        Some(&namespace),
                        Some(&record.event_id),
                        Some(detail),
                    ),
                )),
                ..Writes::default()
            };
            if let Admitted::Committed { .. } = self.store().admit(writes).await? {
                let released = self
                    .event(&namespace, &record.event_id, Some(revision))
                    .await;
                self.wake_workers();
                return released;
            }
        }
        Err(Error::new(
            ErrorKind::Overloaded,
            "the event kept changing during its release; try again",
        ))
    }
}
