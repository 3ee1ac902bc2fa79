//! A request on its way through a mount: its body is collected, and then it is let in or answered.

use bytes::Bytes;
use http::{Response, StatusCode};
use oncehook_inbox::{IncomingBody, InlineRun, Outcome};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::convert::{self, Tenant};
use crate::errors;
use crate::event::{Delivery, Event, Verified};
use crate::reply::Reply;

/// The limits in front of a mount.
#[pyclass(frozen, module = "oncehook._native")]
pub(crate) struct Gate(oncehook_inbox::Gate);

impl Gate {
    pub(crate) fn for_mount(gate: oncehook_inbox::Gate) -> PyResult<Self> {
        oncehook_inbox::Gate::check_mountable(gate.verifier()).map_err(errors::config)?;
        Ok(Self(gate))
    }
}

#[pymethods]
impl Gate {
    #[getter]
    fn body_timeout(&self) -> f64 {
        self.0.body_timeout().as_secs_f64()
    }

    fn begin(
        &self,
        headers: &Bound<'_, PyAny>,
        method: String,
        target: &Bound<'_, PyAny>,
    ) -> PyResult<Incoming> {
        let head = convert::head(headers, method, Some(target), None)?;
        Ok(Incoming(Some(oncehook_bindings::Incoming::begin(
            &self.0, head,
        ))))
    }
}

/// A request whose body is still arriving, until it is handed in.
#[pyclass(module = "oncehook._native")]
pub(crate) struct Incoming(Option<oncehook_bindings::Incoming>);

impl Incoming {
    pub(crate) fn take(&mut self, tenant: Option<Tenant>) -> PyResult<oncehook_bindings::Incoming> {
        let mut incoming = self.0.take().ok_or_else(handed_in)?;
        incoming.head.tenant = tenant.map(|tenant| tenant.0);
        Ok(incoming)
    }

    fn body(&mut self) -> PyResult<&mut IncomingBody> {
        Ok(&mut self.0.as_mut().ok_or_else(handed_in)?.body)
    }
}

fn handed_in() -> PyErr {
    errors::misuse("the request has already been handed in")
}

#[pymethods]
impl Incoming {
    #[getter]
    fn declared(&mut self) -> PyResult<Option<u64>> {
        Ok(self.body()?.declared())
    }

    #[getter]
    fn received(&mut self) -> PyResult<u64> {
        Ok(self.body()?.received())
    }

    /// False once the request is refused, after which no more of it should be read.
    #[getter]
    fn is_open(&mut self) -> PyResult<bool> {
        Ok(self.body()?.refusal().is_none())
    }

    fn push(&mut self, piece: &Bound<'_, PyAny>) -> PyResult<()> {
        self.body()?.push(convert::body(piece)?.as_bytes());
        Ok(())
    }

    /// The stream has ended. `sent_whole` says that the server would have told of a client that stopped early.
    fn end(&mut self, sent_whole: bool) -> PyResult<()> {
        self.body()?.end(sent_whole);
        match self.body()?.refusal() {
            Some(Outcome::BodyConsumed) => self.consumed(),
            _ => Ok(()),
        }
    }

    /// The framework says that the body was read before. As an exception, it reaches the application's error reports.
    fn consumed(&self) -> PyResult<()> {
        Err(errors::consumed())
    }

    fn cut_short(&mut self) -> PyResult<()> {
        self.body().map(IncomingBody::cut_short)
    }

    fn too_large(&mut self) -> PyResult<()> {
        self.body().map(IncomingBody::too_large)
    }
}

/// What a guard does next.
#[derive(IntoPyObject)]
#[expect(
    clippy::large_enum_variant,
    reason = "it moves straight into a Python object"
)]
pub(crate) enum Verdict {
    Reply(Reply),
    Pass(Passage),
}

impl From<Result<oncehook_bindings::Passage, oncehook_inbox::Reply>> for Verdict {
    fn from(result: Result<oncehook_bindings::Passage, oncehook_inbox::Reply>) -> Self {
        match result {
            Ok(passage) => Self::Pass(Passage(passage)),
            Err(reply) => Self::Reply(Reply(reply)),
        }
    }
}

/// Leave for a request to reach its view.
#[pyclass(frozen, module = "oncehook._native")]
pub(crate) struct Passage(oncehook_bindings::Passage);

impl Passage {
    fn take_run(&self) -> PyResult<InlineRun> {
        self.0
            .take_run()
            .ok_or_else(|| errors::misuse("the run has already ended"))
    }
}

#[pymethods]
impl Passage {
    #[getter]
    fn correlation_id(&self) -> &str {
        &self.0.correlation_id
    }

    #[getter]
    fn number(&self) -> u64 {
        self.0.number
    }

    fn delivery(&self) -> Delivery {
        let events = self.0.events().into_iter();
        Delivery {
            verified: Verified {
                proof: self.0.verified.clone(),
                headers: (&self.0.headers).into(),
            },
            events: events.map(|event| Event(event, self.0.number)).collect(),
            correlation_id: self.0.correlation_id.clone(),
        }
    }

    fn finish(&self, status: u16, headers: &Bound<'_, PyAny>, body: &[u8]) -> PyResult<Call> {
        let mut response = Response::new(Bytes::copy_from_slice(body));
        *response.status_mut() = StatusCode::from_u16(status)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        *response.headers_mut() = convert::headers(headers)?;
        let run = self.take_run()?;
        Ok(Call::new(
            async move { Ok(Reply(run.finish(response).await)) },
        ))
    }

    fn fail(&self, reason: String) -> PyResult<Call> {
        let run = self.take_run()?;
        Ok(Call::new(async move { Ok(Reply(run.fail(&reason).await)) }))
    }

    /// Hands the event back if the run has not ended, without waiting for the garbage collector.
    fn release(&self) {
        self.0.take_run();
    }
}
