//! What belongs to one process, and how a forked child comes by its own.
//!
//! A child inherits memory but no threads. It never uses or drops the runtimes and stores that it
//! inherits: it leaks them, and starts its own when it needs them.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use oncehook_bindings::{Link, Lookup, OpenStore, Place, Plan, Runtimes, lock, logs};
use oncehook_support::sqlite::{pause_for_fork, resume_after_fork};
use pyo3::prelude::*;
use tokio::runtime::Handle;

use crate::call_back::call_back;
use crate::errors;

const PAUSE_PATIENCE: Duration = Duration::from_secs(5);

/// The head of a chain from parent to child. Following it takes no lock, which a fork could leave held.
static FIRST: OnceLock<Process> = OnceLock::new();

thread_local! {
    /// While this thread forks, the runtimes' threads wait for these to be dropped.
    static PAUSED: RefCell<Option<Vec<mpsc::Sender<()>>>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(crate) struct WaitingLogs {
    pub(crate) records: Vec<logs::Record>,
    pub(crate) dropped: u64,
}

pub(crate) struct Process {
    id: u32,
    runtimes: Runtimes,
    pub(crate) logs: Mutex<WaitingLogs>,
    /// Those that no caller is waiting for, each with the number of its function.
    pub(crate) lookups: Mutex<Vec<(u64, Lookup)>>,
    is_inherited: AtomicBool,
    child: OnceLock<Box<Process>>,
}

impl Process {
    fn new() -> Self {
        Self {
            id: std::process::id(),
            runtimes: Runtimes::default(),
            logs: Mutex::default(),
            lookups: Mutex::default(),
            is_inherited: AtomicBool::new(false),
            child: OnceLock::new(),
        }
    }

    pub(crate) fn current() -> &'static Self {
        let mut process = FIRST.get_or_init(Self::new);
        while process.is_inherited.load(Ordering::Relaxed) {
            process = process.child.get_or_init(|| Box::new(Self::new()));
        }
        process
    }

    /// The runtime for requests and operations.
    pub(crate) fn runtime(&self) -> PyResult<&Handle> {
        self.check_fork()?;
        Ok(self.runtimes.for_calls()?)
    }

    /// A runtime whose thread is one worker's alone, until it is given back.
    pub(crate) fn take_lane(&self) -> PyResult<Handle> {
        self.check_fork()?;
        Ok(self.runtimes.take_lane()?)
    }

    pub(crate) fn give_back_lane(&self, lane: Handle) {
        self.runtimes.give_back_lane(lane);
    }

    fn is_this_one(&self) -> bool {
        self.id == std::process::id()
    }

    /// After such a fork SQLite's record of its locks is wrong, and going on could corrupt the file.
    fn check_fork(&self) -> PyResult<()> {
        if self.is_this_one() {
            return Ok(());
        }
        Err(errors::misuse(
            "this process was forked without Python's fork hooks after oncehook had started; \
             load the app after the fork (in uWSGI, with lazy-apps)",
        ))
    }

    /// Stops each runtime's thread between two tasks, where it holds no lock.
    fn pause(&self) -> Vec<mpsc::Sender<()>> {
        let pause = |handle: Handle| {
            let (paused, has_paused) = mpsc::channel();
            let (resume, resumed) = mpsc::channel();
            handle.spawn(async move {
                let _ = paused.send(());
                let _ = resumed.recv();
            });
            let _ = has_paused.recv_timeout(PAUSE_PATIENCE);
            resume
        };
        self.runtimes.handles().into_iter().map(pause).collect()
    }
}

#[pyfunction]
pub(crate) fn before_fork(py: Python<'_>) {
    py.detach(|| {
        let process = Process::current();
        if process.is_this_one() {
            PAUSED.set(Some(process.pause()));
            pause_for_fork();
        }
    });
}

#[pyfunction]
pub(crate) fn after_fork_in_parent() {
    resume_after_fork();
    PAUSED.take();
}

#[pyfunction]
pub(crate) fn after_fork_in_child() {
    if let Some(paused) = PAUSED.take() {
        std::mem::forget(paused);
        resume_after_fork();
        Process::current()
            .is_inherited
            .store(true, Ordering::Relaxed);
    }
}

/// An inbox's plan, and each process's store.
#[derive(Clone)]
pub(crate) struct InboxLinks {
    pub(crate) plan: Arc<Plan>,
    stores: Arc<PerProcess<OpenStore>>,
    /// Lets the package choose a test's store at the last moment.
    pub(crate) before_use: Arc<OnceLock<Py<PyAny>>>,
}

impl InboxLinks {
    pub(crate) fn new(plan: Plan) -> Self {
        Self {
            plan: plan.into(),
            stores: PerProcess::new().into(),
            before_use: Arc::default(),
        }
    }

    /// The way to this process's store, for work on a Rust thread.
    pub(crate) fn link(&self) -> PyResult<Link> {
        if let Some(hook) = self.before_use.get() {
            Python::attach(|py| call_back(hook.bind(py), ()).map(drop))?;
        }
        Ok(self.wiring())
    }

    /// The same, for work that leaves the store alone.
    pub(crate) fn wiring(&self) -> Link {
        Link::new(self.plan.clone(), self.stores.get())
    }

    /// Work that has begun goes on at the former place.
    pub(crate) fn move_to(&self, place: Arc<Place>) {
        self.plan.move_to(place);
        self.stores.renew();
    }
}

/// A value of which each process has its own. Only threads that are attached to Python touch this.
struct PerProcess<T: Default + Send + Sync + 'static>(Mutex<(&'static Process, Arc<T>)>);

impl<T: Default + Send + Sync> PerProcess<T> {
    fn new() -> Self {
        Self(Mutex::new((Process::current(), Arc::default())))
    }

    fn get(&self) -> Arc<T> {
        let (process, mut held) = (Process::current(), lock(&self.0));
        if !std::ptr::eq(held.0, process) {
            std::mem::forget(std::mem::replace(&mut *held, (process, Arc::default())));
        }
        held.1.clone()
    }

    fn renew(&self) {
        let (process, value) = &mut *lock(&self.0);
        let value = std::mem::take(value);
        match process.is_this_one() {
            true => process.runtimes.drop_elsewhere(value),
            false => std::mem::forget(value),
        }
    }
}

impl<T: Default + Send + Sync> Drop for PerProcess<T> {
    fn drop(&mut self) {
        self.renew();
    }
}
