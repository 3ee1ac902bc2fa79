//! Tells the store of this process's sources and consumers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use oncehook_support::StoreError;
use oncehook_support::time::{millis, to_millis};

use super::roster::{Roster, rosters};
use super::{Policy, Source, Subscriber};
use crate::Inbox;
use crate::key::{Kind, key};
use crate::store::{Presence, Queue, SourceFacts};

impl Source {
    /// From now on `default` is dealt what comes by other ways, such as a fetched event, even beside other consumers.
    pub(super) fn note_inline_mount(&self) {
        let runs_inline = &self.policy.default_consumer().runs_inline;
        if !runs_inline.load(Ordering::Relaxed) && !runs_inline.swap(true, Ordering::SeqCst) {
            self.inbox.note_change(&self.policy);
        }
    }

    /// Comes before anything is stored, so that a consumer gets all that its own process accepts.
    pub(crate) async fn remember(&self) -> Result<(), StoreError> {
        if !self.policy.is_enrolled.load(Ordering::SeqCst) {
            Box::pin(self.inbox.enrol(Some(&self.policy))).await?;
        }
        let handlers = &self.policy.default_consumer().handlers;
        if handlers.should_ask_after_others() {
            handlers
                .learn_of_others(self.inbox.store(), &self.policy.name)
                .await?;
        }
        Ok(())
    }
}

impl Inbox {
    /// For all its sources that have changed, and for `also`, which a reload may just have replaced.
    pub(crate) async fn enrol(&self, also: Option<&Arc<Policy>>) -> Result<(), StoreError> {
        let mut enrolled = self.registry().enrolled.lock().await;
        let changes = self.registry().changes();
        let mut sources = if *enrolled == changes {
            Vec::new()
        } else {
            self.registry().all()
        };
        sources.retain(|source| !source.is_enrolled.load(Ordering::SeqCst));
        if let Some(also) = also.filter(|also| {
            !also.is_enrolled.load(Ordering::SeqCst)
                && !sources.iter().any(|it| Arc::ptr_eq(it, also))
        }) {
            self.enrol_all(std::slice::from_ref(also)).await?;
        }
        if !sources.is_empty() {
            self.enrol_all(&sources).await?;
        }
        *enrolled = changes;
        Ok(())
    }

    /// Tells the store of the sources that have an index, and says whether there are any. It enrols no consumer,
    /// since the application may be yet to add some.
    pub(crate) async fn remember_indexed(&self) -> Result<bool, StoreError> {
        let mut sources = self.registry().all();
        sources.retain(|source| source.index_fields.is_some());
        let unknown = sources.iter().filter(|it| it.inbox_id.get().is_none());
        let unknown = Vec::from_iter(unknown.cloned());
        if !unknown.is_empty() {
            self.remember(&unknown).await?;
        }
        Ok(!sources.is_empty())
    }

    async fn remember(&self, sources: &[Arc<Policy>]) -> Result<(), StoreError> {
        let facts = |source: &Arc<Policy>| SourceFacts {
            name: source.name.to_string(),
            content_rule: source.content_rule.to_string(),
            key_floor: millis(source.retention.key_floor),
            index_fields: source.index_fields.clone(),
            roster_version: 0,
        };
        let seed = self
            .store()
            .remember(sources.iter().map(facts).collect())
            .await?;
        let inbox_id = hex::encode(key(Kind::Fingerprint, &seed, []));
        for source in sources {
            source.inbox_id.get_or_init(|| inbox_id.clone());
        }
        Ok(())
    }

    async fn enrol_all(&self, sources: &[Arc<Policy>]) -> Result<(), StoreError> {
        let counts = Vec::from_iter(
            sources
                .iter()
                .map(|source| source.consumers.handler_count()),
        );
        self.remember(sources).await?;
        let wanted = sources
            .iter()
            .map(|source| (&source.name, source.consumers.to_enrol()));
        let wanted = Vec::from_iter(wanted.filter(|(_, consumers)| !consumers.is_empty()));
        if !wanted.is_empty() {
            self.enrol_consumers(&wanted).await?;
        }
        for (source, count) in sources.iter().zip(counts) {
            source.is_enrolled.store(true, Ordering::SeqCst);
            // A handler was added meanwhile.
            if source.consumers.handler_count() != count {
                self.note_change(source);
            }
        }
        Ok(())
    }

    async fn enrol_consumers(
        &self,
        wanted: &[(&Arc<str>, Vec<Arc<Subscriber>>)],
    ) -> Result<(), StoreError> {
        let mut has_dealt = false;
        loop {
            let versions: HashMap<_, _> = self
                .store()
                .sources()
                .await?
                .into_iter()
                .map(|it| (it.name, it.roster_version))
                .collect();
            let rosters = rosters(self.store().consumers().await?);
            let (now, mut changes, mut places) =
                (to_millis(self.clock().now()), Vec::new(), Vec::new());
            for (source, consumers) in wanted {
                let roster = Roster {
                    source,
                    stored: rosters.get(*source).map_or(&[], Vec::as_slice),
                    version: versions.get(&***source).copied().unwrap_or_default(),
                };
                let queues = roster.place(consumers, now, &mut changes);
                places.extend(consumers.iter().zip(queues));
            }
            // What came before a consumer must not be dealt to it.
            if !changes.is_empty() && !has_dealt {
                self.finish_chores().await?;
                has_dealt = true;
            } else if changes.is_empty() || self.store().enrol(changes, None).await? {
                let present = places
                    .iter()
                    .map(|(consumer, queue)| consumer.presence(queue.clone()));
                self.store().announce(present.collect()).await?;
                for (consumer, queue) in places {
                    consumer.key.get_or_init(|| queue.consumer);
                }
                return Ok(());
            }
        }
    }
}

impl Subscriber {
    pub(crate) fn presence(&self, queue: Queue) -> Presence {
        let mut patterns = if self.is_default() {
            self.handlers.patterns()
        } else {
            Vec::new()
        };
        if self.runs_inline.load(Ordering::SeqCst) {
            patterns.push(Presence::INLINE.to_owned());
        }
        Presence { queue, patterns }
    }
}
