//! What handlers and views are given. No `repr` here shows a body.

use std::time::SystemTime;

use oncehook_bindings::Run;
use oncehook_verify::RawHeaders;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyFrozenSet;

use crate::{convert, errors};

/// The exact bytes of an authentic request. Only a successful check makes one.
#[pyclass(frozen, module = "oncehook")]
#[derive(Clone)]
pub(crate) struct Verified {
    pub(crate) proof: oncehook_verify::Verified,
    pub(crate) headers: RawHeaders,
}

#[pymethods]
impl Verified {
    /// The body, byte for byte.
    #[getter]
    fn body(&self) -> &[u8] {
        self.proof.body()
    }

    /// The name of the secret that matched.
    #[getter]
    fn key_name(&self) -> &str {
        self.proof.key_name()
    }

    /// The tenant whose secret matched, where the endpoint has tenants.
    #[getter]
    fn tenant(&self) -> Option<&str> {
        self.proof.tenant()
    }

    /// When the provider signed the request, if it says.
    #[getter]
    fn signed_at(&self) -> Option<SystemTime> {
        // PyO3 panics on an earlier time, which a wide window could let in.
        self.proof
            .signed_at()
            .map(|time| time.max(SystemTime::UNIX_EPOCH))
    }

    /// Which of `body`, `time`, `id`, `type` and `scope` the signature covers.
    #[getter]
    fn coverage<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        convert::coverage(py, self.proof.coverage())
    }

    /// The payload, parsed, whatever wrapped it.
    fn json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let document = py.detach(|| self.proof.document()).map_err(unreadable)?;
        convert::parse_json(py, &document)
    }

    /// The request's events: one, or each item of a batch.
    fn identify(&self, py: Python<'_>) -> Vec<Identity> {
        let identified = py.detach(|| self.proof.identify_raw(&self.headers));
        identified.events.into_iter().map(Identity).collect()
    }

    fn __repr__(&self) -> String {
        format!(
            "<Verified {} bytes, by {:?}>",
            self.body().len(),
            self.key_name()
        )
    }
}

/// One event of a verified request, and what identifies it.
#[pyclass(frozen, module = "oncehook")]
pub(crate) struct Identity(oncehook_verify::Identity);

#[pymethods]
impl Identity {
    /// The same in each retry. `None` where nothing tells a retry from a new event.
    #[getter]
    fn id(&self) -> Option<&str> {
        Some(self.0.id()).filter(|_| !self.0.is_anonymous())
    }

    /// Its type, such as `invoice.paid`.
    #[getter(r#type)]
    fn event_type(&self) -> Option<&str> {
        self.0.event_type()
    }

    /// The account, tenant or shop that it belongs to.
    #[getter]
    fn scope(&self) -> Option<&str> {
        self.0.scope()
    }

    /// Its contract version.
    #[getter]
    fn version(&self) -> Option<&str> {
        self.0.version()
    }

    /// The body, or this event's item of a batch.
    #[getter]
    fn body(&self) -> &[u8] {
        self.0.body()
    }

    /// `malformed_payload` or `missing_event_id`, if it is authentic but cannot be read.
    #[getter]
    fn problem(&self) -> Option<&'static str> {
        self.0.problem().map(|problem| problem.code().as_str())
    }

    fn __repr__(&self) -> String {
        format!(
            "<Identity {:?} of type {:?}>",
            self.0.id(),
            self.event_type().unwrap_or_default()
        )
    }
}

/// One stored event, on one attempt.
#[pyclass(frozen, module = "oncehook")]
#[derive(Clone)]
pub(crate) struct Event(pub(crate) oncehook_inbox::Event, pub(crate) Run);

#[pymethods]
impl Event {
    /// The name of the source that received it.
    #[getter]
    fn source(&self) -> &str {
        self.0.source()
    }

    /// The tenant that it was sent to, on a source that has tenants.
    #[getter]
    fn tenant(&self) -> Option<&str> {
        self.0.tenant()
    }

    /// How it came to be stored, such as `pushed`.
    #[getter]
    fn origin(&self) -> &'static str {
        self.0.origin().as_str()
    }

    /// The name of the consumer that is handling it.
    #[getter]
    fn consumer(&self) -> &str {
        self.0.consumer()
    }

    /// The provider's id for it or, where there is none, one made from its content.
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    /// 1, unless an operator released a conflicting version of this id.
    #[getter]
    fn revision(&self) -> u32 {
        self.0.revision()
    }

    /// 32 hex digits that name this source, tenant, id, revision and consumer on every attempt.
    #[getter]
    fn idempotency_key(&self) -> String {
        self.0.idempotency_key()
    }

    /// Its type, such as `invoice.paid`.
    #[getter(r#type)]
    fn event_type(&self) -> Option<&str> {
        self.0.event_type()
    }

    /// The account, tenant or shop that it belongs to.
    #[getter]
    fn scope(&self) -> Option<&str> {
        self.0.scope()
    }

    /// Its contract version.
    #[getter]
    fn version(&self) -> Option<&str> {
        self.0.version()
    }

    /// The provider's id for the request that first brought it.
    #[getter]
    fn delivery_id(&self) -> Option<&str> {
        self.0.delivery_id()
    }

    /// The `X-Correlation-Id` that its answers carry.
    #[getter]
    fn correlation_id(&self) -> &str {
        self.0.correlation_id()
    }

    /// Which of `body`, `time`, `id`, `type` and `scope` the signature covered.
    #[getter]
    fn coverage<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        convert::coverage(py, self.0.coverage())
    }

    /// The id of an earlier event with the same signed bytes.
    #[getter]
    fn twin_of(&self) -> Option<&str> {
        self.0.twin_of()
    }

    /// When it was stored.
    #[getter]
    fn received_at(&self) -> SystemTime {
        self.0.received_at()
    }

    /// The number of this attempt, from 1.
    #[getter]
    fn attempt(&self) -> u32 {
        self.0.attempt()
    }

    /// Whether a newer event with its ordering key was already handled.
    #[getter]
    fn is_stale(&self) -> bool {
        self.0.is_stale()
    }

    /// The body as it was sent; for a batch, this event's part of it.
    #[getter]
    fn body(&self) -> &[u8] {
        self.0.body()
    }

    /// The request's headers, without credentials and signatures.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        convert::header_dict(py, &self.0.headers())
    }

    /// The request's query, where it was signed or a token vouches for the whole request.
    #[getter]
    fn query(&self) -> Option<&str> {
        self.0.query()
    }

    /// The request's query where no signature covered it. Whoever has seen the request can change it.
    #[getter]
    fn unsigned_query(&self) -> Option<&str> {
        self.0.unsigned_query()
    }

    /// The payload, parsed, whatever wrapped it: a form's field, gzip or a byte-order mark.
    fn json<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        convert::parse_json(py, self._document(py)?)
    }

    fn _document(&self, py: Python<'_>) -> PyResult<&[u8]> {
        Ok(py.detach(|| self.0.document()).map_err(unreadable)?)
    }

    #[getter]
    fn _traceparent(&self) -> Option<&str> {
        self.0.traceparent()
    }

    #[getter]
    fn _run(&self) -> Run {
        self.1
    }

    fn __repr__(&self) -> String {
        format!(
            "<Event {:?} of {}, attempt {}>",
            self.id(),
            self.source(),
            self.attempt()
        )
    }
}

/// What a guarded view knows of its request.
#[pyclass(frozen, module = "oncehook")]
pub(crate) struct Delivery {
    /// The proof, with the whole body.
    #[pyo3(get)]
    pub(crate) verified: Verified,
    /// The events to handle now. Empty behind a verify-only mount, which stores none.
    #[pyo3(get)]
    pub(crate) events: Vec<Event>,
    /// The `X-Correlation-Id` that the answer will carry.
    #[pyo3(get)]
    pub(crate) correlation_id: String,
}

#[pymethods]
impl Delivery {
    /// The one event to handle. For a provider that sends batches, use `events`.
    #[getter]
    fn event(&self) -> PyResult<Event> {
        match &self.events[..] {
            [event] => Ok(event.clone()),
            [] => Err(errors::misuse(
                "a verify-only mount stores no event; use `verified.identify()`",
            )),
            _ => Err(errors::misuse(
                "this request is a batch; handle each of `events`",
            )),
        }
    }

    fn __repr__(&self) -> String {
        format!("<Delivery {}>", self.correlation_id)
    }
}

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
