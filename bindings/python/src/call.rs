//! Work for a Rust thread, and the two ways in which Python gets its result.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use oncehook_bindings::{Fault, asking, lock};
use oncehook_inbox::within_trace;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::call_back::call_back;
use crate::errors;
use crate::lookup::Lookup;
use crate::process::Process;

/// Python sees Ctrl-C only when we let it look.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// A result that becomes a Python object once a Python thread takes it.
pub(crate) type Parcel = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

pub(crate) fn parcel<T>(result: Result<T, Fault>) -> Parcel
where
    T: for<'py> IntoPyObject<'py> + Send + 'static,
{
    Box::new(move |py| result.map_err(errors::raise)?.into_py_any(py))
}

/// The result of `work`. A panic becomes an exception that `except Exception` catches.
pub(crate) async fn parcel_of<T>(work: impl Future<Output = Result<T, Fault>>) -> Parcel
where
    T: for<'py> IntoPyObject<'py> + Send + 'static,
{
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => parcel(result),
        Err(_) => Box::new(|_| Err(panicked())),
    }
}

fn panicked() -> PyErr {
    errors::misuse("oncehook panicked, which is a bug in it")
}

/// Runs `work` on the runtime, and blocks this thread alone. Ctrl-C ends the wait, but not the work.
pub(crate) fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = T> + Send + 'static,
) -> PyResult<T> {
    wait_answering(py, work, None)
}

fn start(
    work: impl Future<Output = ()> + Send + 'static,
    ask: Option<impl Fn(oncehook_bindings::Lookup) + Send + Sync + 'static>,
) -> PyResult<()> {
    let runtime = Process::current().runtime()?;
    match ask {
        Some(ask) => runtime.spawn(asking(ask, work)),
        None => runtime.spawn(work),
    };
    Ok(())
}

enum Message<T> {
    Question(Lookup),
    Done(T),
}

/// Like [`wait`], and meanwhile calls `answer`, on this thread, with each lookup that `work` needs.
fn wait_answering<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = T> + Send + 'static,
    answer: Option<&Bound<'_, PyAny>>,
) -> PyResult<T> {
    // A request needs at most one lookup, so no send blocks.
    let (sender, mut receiver) = mpsc::sync_channel(2);
    let questions = sender.clone();
    let ask = move |lookup| drop(questions.try_send(Message::Question(Lookup(lookup))));
    start(
        work.map(move |result| drop(sender.send(Message::Done(result)))),
        answer.map(|_| ask),
    )?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_CHECK)) {
            Ok(Message::Done(result)) => return Ok(result),
            Ok(Message::Question(lookup)) => {
                answer
                    .map(|answer| call_back(answer, (lookup,)))
                    .transpose()?;
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
        }
    }
}

/// Work that starts when it is waited for or given to a mailbox. Once started, it runs to its end.
#[pyclass(frozen, generic, module = "oncehook._native")]
pub(crate) struct Call(Mutex<Option<BoxFuture<'static, Parcel>>>);

impl Call {
    pub(crate) fn new<T>(work: impl Future<Output = Result<T, Fault>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        Self(Mutex::new(Some(parcel_of(work).boxed())))
    }

    fn take(&self) -> PyResult<BoxFuture<'static, Parcel>> {
        lock(&self.0)
            .take()
            .ok_or_else(|| errors::misuse("the call has already started"))
    }
}

#[pymethods]
impl Call {
    /// The same work, whose events point to this span.
    fn within_trace(&self, traceparent: &str) -> PyResult<Self> {
        let traced = within_trace(Some(traceparent), self.take()?);
        Ok(Self(Mutex::new(Some(traced.boxed()))))
    }

    fn wait(&self, py: Python<'_>, answer: Option<&Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        wait_answering(py, self.take()?, answer)?(py)
    }
}

/// Numbered results for an event loop. Its descriptor is readable while any is waiting.
#[pyclass(frozen, module = "oncehook._native")]
#[derive(Clone)]
pub(crate) struct Mailbox(Arc<Post>);

struct Post {
    parcels: Mutex<Vec<(u64, Parcel)>>,
    bell: UnixStream,
    ear: UnixStream,
}

impl Mailbox {
    pub(crate) fn deliver(&self, ticket: u64, parcel: Parcel) {
        let mut parcels = lock(&self.0.parcels);
        parcels.push((ticket, parcel));
        let is_first = parcels.len() == 1;
        drop(parcels);
        // One ring serves all that arrive before the loop looks. A full socket is already ringing.
        if is_first {
            let _ = (&self.0.bell).write(&[0]);
        }
    }
}

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        let parcels = Mutex::default();
        Ok(Self(Arc::new(Post { parcels, bell, ear })))
    }

    fn fileno(&self) -> RawFd {
        self.0.ear.as_raw_fd()
    }

    /// With `answers_lookups`, a lookup that the call needs comes under its ticket too, ahead of its result.
    fn start(&self, call: &Call, ticket: u64, answers_lookups: bool) -> PyResult<()> {
        let (mailbox, questions) = (self.clone(), self.clone());
        let ask = move |lookup| questions.deliver(ticket, parcel(Ok(Lookup(lookup))));
        let delivered = call
            .take()?
            .map(move |parcel| mailbox.deliver(ticket, parcel));
        start(delivered, answers_lookups.then_some(ask))
    }

    /// Each waiting ticket, with its result or its exception.
    fn take(&self, py: Python<'_>) -> Vec<(u64, Py<PyAny>)> {
        // Silenced first, so that a ring for a later parcel is never lost.
        let _ = (&self.0.ear).read(&mut [0; 64]);
        let parcels = std::mem::take(&mut *lock(&self.0.parcels));
        let open =
            |parcel: Parcel| parcel(py).unwrap_or_else(|error| error.into_value(py).into_any());
        let opened = parcels
            .into_iter()
            .map(|(ticket, parcel)| (ticket, open(parcel)));
        opened.collect()
    }
}
