//! Decides which queue a consumer has, and where a new one starts.

use std::collections::HashMap;
use std::sync::Arc;

use oncehook_support::time::millis;

use super::Subscriber;
use crate::store::{ConsumerFacts, Enrolment, FirstEvents, Millis, Queue, Standing};

/// The consumers of each source.
pub(crate) fn rosters(consumers: Vec<ConsumerFacts>) -> HashMap<Arc<str>, Vec<ConsumerFacts>> {
    let mut rosters = HashMap::<_, Vec<_>>::new();
    for consumer in consumers {
        let source = consumer.queue.source.clone();
        rosters.entry(source).or_default().push(consumer);
    }
    rosters
}

/// One source's consumers, as the store has them.
pub(super) struct Roster<'r> {
    pub(super) source: &'r Arc<str>,
    pub(super) stored: &'r [ConsumerFacts],
    pub(super) version: i64,
}

impl Roster<'_> {
    fn active(&self) -> impl Iterator<Item = &ConsumerFacts> {
        self.stored
            .iter()
            .filter(|stored| stored.standing == Standing::Active)
    }

    /// Gives each consumer's queue, and adds what the store must change for that.
    pub(super) fn place(
        &self,
        consumers: &[Arc<Subscriber>],
        now: Millis,
        changes: &mut Vec<Enrolment>,
    ) -> Vec<Queue> {
        let has_none = self.active().next().is_none();
        // A migration gives a source `default`, and leaves its version at 0.
        let are_first = has_none || self.version == 0;
        let mut change = |queue: &Queue, name: &str, standing, start| {
            changes.push(Enrolment {
                queue: queue.clone(),
                name: name.to_owned(),
                standing,
                start,
                roster_version: self.version,
            });
        };
        let mut queues = Vec::new();
        for consumer in consumers {
            let (name, habits) = (&*consumer.name, consumer.habits());
            let former = habits.renamed_from.as_deref();
            let named = |name| self.active().find(|stored| Some(&*stored.name) == name);
            let (key, found) = (
                former.unwrap_or(name),
                named(Some(name)).or_else(|| named(former)),
            );
            // A process from before a rename still has the old name, which is the key.
            let found =
                found.or_else(|| self.active().find(|stored| *stored.queue.consumer == *key));
            let queue = found.map_or_else(
                || Queue::new(self.source.clone(), key),
                |stored| stored.queue.clone(),
            );
            let start = match habits.go_back {
                _ if found.is_some() => FirstEvents::New,
                Some(time) => FirstEvents::Since(now.saturating_sub(millis(time))),
                // It was dealt every event, unless another consumer came before it.
                None if queue.is_default() && self.version > 0 => FirstEvents::Since(0),
                None if are_first && !queue.is_default() => FirstEvents::Waiting,
                None => FirstEvents::New,
            };
            if found.is_none_or(|stored| self.version == 0 || Some(&*stored.name) == former) {
                change(&queue, name, Standing::Active, start);
            }
            queues.push(queue);
        }
        if has_none && !queues.iter().any(Queue::is_default) {
            let queue = Queue::default_of(self.source.clone());
            change(&queue, &queue.consumer, Standing::StandIn, FirstEvents::New);
        }
        queues
    }
}
