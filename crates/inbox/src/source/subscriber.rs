//! What one process knows of a source's consumers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use oncehook_support::schedule::Schedule;
use oncehook_verify::FieldPath;

use super::Handlers;
use crate::lock;
use crate::store::DEFAULT_CONSUMER;

pub(crate) struct Consumers {
    pub(super) default: Arc<Subscriber>,
    named: Mutex<Vec<Arc<Subscriber>>>,
    retry: Schedule,
    ignore: Vec<String>,
}

pub(crate) struct Subscriber {
    pub(crate) name: Arc<str>,
    /// What the store knows it by. It is set when it is enrolled.
    pub(crate) key: OnceLock<Arc<str>>,
    pub(crate) handlers: Handlers,
    /// Whether a request has come through an inline mount, which stands for `default` as a handler does.
    pub(super) runs_inline: AtomicBool,
    habits: Mutex<Arc<Habits>>,
}

/// A consumer's settings.
#[derive(Clone)]
pub(crate) struct Habits {
    pub(crate) retry: Schedule,
    pub(crate) timeout: Option<Duration>,
    pub(crate) pace: Pace,
    /// Each field must have one of its values.
    pub(crate) conditions: Vec<(FieldPath, Vec<String>)>,
    pub(crate) go_back: Option<Duration>,
    pub(crate) renamed_from: Option<String>,
    /// What a destination was set up with, so that a test can be sent the same.
    #[cfg(feature = "forward")]
    pub(crate) forward: Option<crate::Forward>,
}

impl Consumers {
    pub(super) fn new(
        retry: Schedule,
        ignore: Vec<String>,
        mark_unhandled_unsupported: bool,
    ) -> Self {
        let handlers = Handlers::new(&ignore, mark_unhandled_unsupported);
        Self {
            default: Subscriber::new(DEFAULT_CONSUMER, handlers, &retry),
            named: Mutex::default(),
            retry,
            ignore,
        }
    }

    pub(super) fn get_or_add(&self, name: &str) -> Arc<Subscriber> {
        let mut named = lock(&self.named);
        if let Some(known) = named
            .iter()
            .chain([&self.default])
            .find(|known| *known.name == *name)
        {
            return known.clone();
        }
        let added = Subscriber::new(name, Handlers::new(&self.ignore, false), &self.retry);
        named.push(added.clone());
        added
    }

    pub(crate) fn with_handlers(&self) -> Vec<Arc<Subscriber>> {
        let named = lock(&self.named);
        let all = [&self.default].into_iter().chain(&*named);
        all.filter(|consumer| consumer.handlers.has_handler())
            .cloned()
            .collect()
    }

    pub(super) fn to_enrol(&self) -> Vec<Arc<Subscriber>> {
        let mut all = self.with_handlers();
        if self.default.runs_inline.load(Ordering::SeqCst) && !self.default.handlers.has_handler() {
            all.insert(0, self.default.clone());
        }
        all
    }

    pub(super) fn handler_count(&self) -> usize {
        let consumers = self.with_handlers();
        let handlers: usize = consumers.iter().map(|it| it.handlers.count()).sum();
        handlers + usize::from(self.default.runs_inline.load(Ordering::SeqCst))
    }

    /// `default` may have nothing but types to ignore, and is then not enrolled.
    pub(crate) fn by_key(&self, key: &str) -> Option<Arc<Subscriber>> {
        let has_key =
            |consumer: &&Arc<Subscriber>| consumer.key.get().is_some_and(|ours| **ours == *key);
        let enrolled = lock(&self.named)
            .iter()
            .chain([&self.default])
            .find(has_key)
            .cloned();
        enrolled.or_else(|| {
            let only_ignores = !self.ignore.is_empty() && !self.default.handlers.has_handler();
            (key == DEFAULT_CONSUMER && only_ignores).then(|| self.default.clone())
        })
    }
}

impl Subscriber {
    fn new(name: &str, handlers: Handlers, retry: &Schedule) -> Arc<Self> {
        let habits = Habits {
            retry: retry.clone(),
            timeout: None,
            pace: Pace::default(),
            conditions: Vec::new(),
            go_back: None,
            renamed_from: None,
            #[cfg(feature = "forward")]
            forward: None,
        };
        Arc::new(Self {
            name: name.into(),
            key: OnceLock::new(),
            handlers,
            runs_inline: AtomicBool::new(false),
            habits: Mutex::new(habits.into()),
        })
    }

    pub(crate) fn is_default(&self) -> bool {
        &*self.name == DEFAULT_CONSUMER
    }

    pub(crate) fn habits(&self) -> Arc<Habits> {
        lock(&self.habits).clone()
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Habits)) {
        change(Arc::make_mut(&mut lock(&self.habits)));
    }
}

impl Habits {
    pub(crate) fn is_destination(&self) -> bool {
        #[cfg(feature = "forward")]
        return self.forward.is_some();
        #[cfg(not(feature = "forward"))]
        false
    }

    /// A payload that cannot be read has no fields.
    pub(crate) fn wants(&self, document: &[u8]) -> bool {
        let holds = |(path, values): &(FieldPath, Vec<String>)| {
            path.read(document)
                .is_some_and(|found| values.contains(&found))
        };
        self.conditions.iter().all(holds)
    }
}

/// How fast the user lets it go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pace {
    pub(crate) interval: Duration,
    pub(crate) concurrency: Option<usize>,
}
