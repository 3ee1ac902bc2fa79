//! Removes what has outlived its retention, in steps small enough not to stall acceptance.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use oncehook_support::time::{millis, to_millis};
use oncehook_verify::ContentRule;

use super::Retention;
use crate::inbox::WeakInbox;
use crate::key::Key;
use crate::source::Policy;
use crate::store::{Expired, Expiry, Leftovers, Millis, Part, Query, Seq, Step};
use crate::{Error, Inbox, Pruned};

const RETENTION_STARTS_AFTER: Duration = Duration::from_secs(60);
const RETENTION_EVERY: Duration = Duration::from_secs(3600);
/// Marks outlive their windows by this much, for nodes whose clocks differ.
const MARK_MARGIN: Duration = Duration::from_secs(3600);
const EVENTS_PER_WRITE: usize = 200;
const BYTES_PER_WRITE: i64 = 2 << 20;
/// Quarantine entries hold their bodies, whose sizes are not known beforehand.
const LEFTOVERS_PER_WRITE: usize = 50;

/// What to remove from one source, as ages.
pub(crate) struct Rule {
    pub(crate) content: ContentRule,
    pub(crate) bodies: Millis,
    pub(crate) keys: Option<Millis>,
    pub(crate) attempts: Millis,
    pub(crate) quarantine: Millis,
    pub(crate) has_order: bool,
}

impl Rule {
    fn age_for(&self, part: Part) -> Option<Millis> {
        match part {
            Part::Content => Some(self.bodies),
            Part::Attempts => Some(self.attempts),
            Part::Whole => self.keys,
        }
    }
}

/// One walk over the old events serves every source.
pub(crate) struct Sweep {
    pub(crate) rules: HashMap<String, Rule>,
    /// Also what had a 2xx and was never delivered. Only an operator asks for this.
    pub(crate) unfinished: bool,
}

pub(crate) async fn retain_while_open(weak: WeakInbox) {
    tokio::time::sleep(RETENTION_STARTS_AFTER).await;
    while let Some(inbox) = weak.if_open() {
        if let Err(error) = inbox.apply_retention().await {
            tracing::warn!(%error, "retention could not run, and will be tried again");
        }
        drop(inbox);
        tokio::time::sleep(RETENTION_EVERY).await;
    }
}

impl Inbox {
    /// Removes what has outlived the retention settings of this process's sources.
    ///
    /// An open inbox does this by itself every hour. It touches only what was refused, or what every
    /// consumer has delivered, ignored, skipped or superseded, or an operator has dismissed.
    #[doc(hidden)]
    pub async fn apply_retention(&self) -> Result<Pruned, Error> {
        self.enrol(None).await?;
        let rule = |source: Arc<Policy>| {
            let Retention {
                bodies,
                keys,
                attempts,
                quarantine,
                ..
            } = source.retention;
            let rule = Rule {
                content: source.content_rule.clone(),
                bodies: millis(bodies),
                keys: keys.map(millis),
                attempts: millis(attempts),
                quarantine: millis(quarantine),
                has_order: source.order.is_some(),
            };
            (source.name.to_string(), rule)
        };
        let rules = self.registry().all().into_iter().map(rule).collect();
        let pruned = self
            .sweep(&Sweep {
                rules,
                unfinished: false,
            })
            .await?;
        self.sweep_leftovers(Leftovers::Marks {
            age: millis(MARK_MARGIN),
        })
        .await?;
        Ok(pruned)
    }

    pub(crate) async fn sweep(&self, sweep: &Sweep) -> Result<Pruned, Error> {
        self.finish_chores().await?;
        let counts = self.store().counts().await?;
        let mut pruned = Pruned {
            // Whole events go first, so that no digest is made for a key that is about to go.
            keys: self.sweep_part(sweep, Part::Whole).await?,
            bodies: self.sweep_part(sweep, Part::Content).await?,
            attempts: self.sweep_part(sweep, Part::Attempts).await?,
            quarantined: 0,
        };
        let held: BTreeSet<_> = counts
            .iter()
            .map(|count| (count.queue.source.to_string(), count.state.is_none()))
            .collect();
        for (source, is_quarantine) in held {
            let Some(rule) = sweep.rules.get(&source) else {
                continue;
            };
            if is_quarantine {
                let old = Leftovers::Quarantine {
                    source,
                    age: rule.quarantine,
                    answered: sweep.unfinished,
                };
                pruned.quarantined += self.sweep_leftovers(old).await?;
            } else if let Some(age) = rule.keys.filter(|_| rule.has_order) {
                self.sweep_leftovers(Leftovers::OrderKeys { source, age })
                    .await?;
            }
        }
        Ok(pruned)
    }

    /// Counts what [`sweep`](Self::sweep) would remove.
    pub(crate) async fn rehearse_sweep(&self, sweep: &Sweep) -> Result<Pruned, Error> {
        self.settle().await?;
        let (mut pruned, mut go_whole) = (Pruned::default(), HashSet::<Key>::new());
        for (part, count) in [
            (Part::Whole, &mut pruned.keys),
            (Part::Content, &mut pruned.bodies),
            (Part::Attempts, &mut pruned.attempts),
        ] {
            let mut next = Some(0);
            while let Some(from) = next {
                let step = self.expired_step(sweep, part, from).await?;
                for row in step.rows {
                    if part == Part::Whole {
                        go_whole.insert(row.key);
                    } else if go_whole.contains(&row.key) {
                        continue;
                    }
                    *count += row.count.unsigned_abs();
                }
                next = step.next;
            }
        }
        let (now, mut next) = (to_millis(self.clock().now()), Some(Seq::MAX));
        while let Some(from) = next {
            let query = Query {
                from,
                limit: Step::ROWS as usize,
                ..Query::default()
            };
            let step = self.store().list_quarantine(query).await?;
            let old = step.rows.iter().filter(|entry| {
                let (rule, age) = (
                    sweep.rules.get(&entry.source),
                    now - to_millis(entry.last_at),
                );
                rule.is_some_and(|rule| age > rule.quarantine)
                    && (sweep.unfinished || entry.twin_of.is_none())
            });
            pruned.quarantined += old.count() as u64;
            next = step.next;
        }
        Ok(pruned)
    }

    /// One step of the search for events whose `part` is older than their source's rule allows.
    async fn expired_step(
        &self,
        sweep: &Sweep,
        part: Part,
        from: Seq,
    ) -> Result<Step<Expired>, Error> {
        let Sweep { rules, unfinished } = sweep;
        let Some(age) = rules.values().filter_map(|rule| rule.age_for(part)).min() else {
            let (rows, next) = (Vec::new(), None);
            return Ok(Step { rows, next });
        };
        let search = Expiry {
            part,
            age,
            unfinished: *unfinished,
            from,
        };
        let mut step = self.store().expired(search).await?;
        step.rows.retain(|row| {
            rules
                .get(&row.source)
                .and_then(|rule| rule.age_for(part))
                .is_some_and(|age| row.age > age)
        });
        Ok(step)
    }

    async fn sweep_part(&self, sweep: &Sweep, part: Part) -> Result<u64, Error> {
        let (rules, unfinished) = (&sweep.rules, sweep.unfinished);
        let (mut removed, mut next) = (0, Some(0));
        while let Some(from) = next {
            let step = paced(self.expired_step(sweep, part, from)).await?;
            for group in small_groups(&step.rows) {
                removed += match part {
                    Part::Content => paced(self.drop_content(rules, group, unfinished)).await?,
                    _ => {
                        paced(self.store().delete(
                            part,
                            group.iter().map(|row| row.seq).collect(),
                            unfinished,
                        ))
                        .await?
                    }
                };
            }
            next = step.next;
        }
        Ok(removed)
    }

    async fn drop_content(
        &self,
        rules: &HashMap<String, Rule>,
        rows: &[Expired],
        unfinished: bool,
    ) -> Result<u64, Error> {
        let rule_of: HashMap<_, _> = rows
            .iter()
            .map(|row| (row.seq, rules[&row.source].content.clone()))
            .collect();
        let contents = self
            .store()
            .contents(rows.iter().map(|row| row.seq).collect())
            .await?;
        let digests = crate::off_thread(move || {
            contents
                .iter()
                .map(|(seq, content)| (*seq, content.digests(&rule_of[seq])))
                .collect()
        });
        Ok(self.store().drop_content(digests.await, unfinished).await?)
    }

    async fn sweep_leftovers(&self, leftovers: Leftovers) -> Result<u64, Error> {
        let mut removed = 0;
        loop {
            let step = paced(
                self.store()
                    .delete_leftovers(leftovers.clone(), LEFTOVERS_PER_WRITE),
            )
            .await?;
            removed += step;
            if step < LEFTOVERS_PER_WRITE as u64 {
                return Ok(removed);
            }
        }
    }
}

/// Rests for as long as the step took, which leaves the store to other writers at least half the time.
async fn paced<T>(step: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let result = step.await;
    tokio::time::sleep(started.elapsed()).await;
    result
}

fn small_groups(rows: &[Expired]) -> Vec<&[Expired]> {
    let (mut events, mut bytes) = (0, 0);
    let goes_on = |last: &Expired, next: &Expired| {
        (events, bytes) = (events + 1, bytes + last.bytes);
        let fits = events < EVENTS_PER_WRITE && bytes + next.bytes <= BYTES_PER_WRITE;
        if !fits {
            (events, bytes) = (0, 0);
        }
        fits
    };
    rows.chunk_by(goes_on).collect()
}
