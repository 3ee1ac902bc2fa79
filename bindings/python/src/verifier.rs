//! Verifying and signing, with no store.

use std::sync::Arc;

use bytes::Bytes;
use oncehook_bindings::{Endpoint, Head, Wanted, verify_only};
use oncehook_support::Adjust;
use oncehook_verify::Request;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::call::{Call, wait};
use crate::clock::Clock;
use crate::convert::{self, Moment, Tenant};
use crate::errors::{self, raise};
use crate::event::Verified;
use crate::incoming::{Gate, Incoming, Verdict};
use crate::lookup::recipe;

/// Below this a check takes a few microseconds, less than handing the GIL over and getting it back.
const DETACH_FROM_BYTES: usize = 16 << 10;

/// The base of `oncehook.Verifier`, so that `verify` runs no Python code.
#[pyclass(frozen, subclass, module = "oncehook._native")]
pub(crate) struct Verifier(pub(crate) Arc<Endpoint>);

/// Settings in JSON, or a verifier to share.
#[derive(FromPyObject)]
enum Basis<'py> {
    Settings(String),
    Same(Bound<'py, Verifier>),
}

/// A request's method, URL, headers and body.
type Signed<'py> = (String, String, Bound<'py, PyAny>, Bound<'py, PyBytes>);

#[pymethods]
impl Verifier {
    #[new]
    #[pyo3(signature = (basis, clock=None, finder=None))]
    fn new(basis: Basis<'_>, clock: Option<&Clock>, finder: Option<u64>) -> PyResult<Self> {
        Ok(Self(match basis {
            Basis::Same(other) => other.get().0.clone(),
            Basis::Settings(json) => {
                Endpoint::alone(recipe(&json, finder)?, clock.map(|clock| clock.0.clone()))
                    .map_err(raise)?
            }
        }))
    }

    /// The name of the provider's profile.
    #[getter]
    fn provider(&self) -> String {
        self.0.verifier().profile().name().to_owned()
    }

    /// Checks a request's signature and then its time. Raises `Rejected` if either is wrong.
    ///
    /// Where the provider's key has to be fetched, it waits for that.
    #[pyo3(signature = (body, headers, *, url=None, method="POST", now=None))]
    fn verify(
        &self,
        body: &Bound<'_, PyAny>,
        headers: &Bound<'_, PyAny>,
        url: Option<&Bound<'_, PyAny>>,
        method: &str,
        now: Option<Moment>,
    ) -> PyResult<Verified> {
        let py = body.py();
        let (body, headers) = (convert::body(body)?, convert::raw_headers(headers)?);
        let (url, now) = (convert::url(url)?, now.map(|now| now.0));
        let shared = Bytes::from_owner(PyBackedBytes::from(body.clone()));
        let is_large = shared.len() >= DETACH_FROM_BYTES;
        let request = Request::of_raw(&headers, shared)
            .with_method(method)
            .with(url.as_deref(), Request::with_url)
            .with(now, Request::at);
        let verdict = if is_large {
            py.detach(|| self.0.verify_at_once(request))
        } else {
            self.0.verify_at_once(request)
        };
        let verdict = match verdict {
            Some(verdict) => verdict,
            None => {
                let head = Head {
                    headers: headers.to_map(),
                    method: method.to_owned(),
                    url,
                    tenant: None,
                    now,
                };
                // A copy, since no other thread may drop what is Python's.
                let (endpoint, body) = (self.0.clone(), Bytes::copy_from_slice(body.as_bytes()));
                wait(py, async move { endpoint.verify(head.request(body)).await })?
            }
        };
        // Asked last, since such a verifier refuses everything.
        if verdict.is_err() && self.0.verifier().is_for_tenants() {
            return Err(errors::config(
                "only a mount looks a tenant's secrets up; use `guard`",
            ));
        }
        Ok(Verified {
            proof: verdict.map_err(errors::rejected)?,
            headers,
        })
    }

    /// Whether the provider that these settings choose can do nothing without a secret.
    #[staticmethod]
    fn _needs_secret(settings: &str) -> bool {
        let profile = recipe(settings, None).ok().and_then(|it| it.profile().ok());
        profile.is_none_or(|profile| profile.needs_secret())
    }

    fn _sign<'py>(&self, py: Python<'py>, wanted: SignArguments<'py>) -> PyResult<Signed<'py>> {
        let signed = self.0.sign(wanted.convert()?).map_err(raise)?;
        Ok((
            signed.method().to_string(),
            signed.uri().to_string(),
            convert::header_dict(py, signed.headers())?,
            PyBytes::new(py, signed.body()),
        ))
    }

    fn _gate(&self) -> PyResult<Gate> {
        Gate::for_mount(self.0.guard().map_err(raise)?)
    }

    /// The verify-only mount.
    fn _check(
        &self,
        mut incoming: PyRefMut<'_, Incoming>,
        tenant: Option<Tenant>,
    ) -> PyResult<Call> {
        let (gate, incoming) = (self.0.guard().map_err(raise)?, incoming.take(tenant)?);
        Ok(Call::new(async move {
            Ok(Verdict::from(verify_only(gate, incoming).await))
        }))
    }

    fn _set_secrets(&self, settings: &str) -> PyResult<()> {
        self.0
            .set_secrets(&recipe(settings, None)?, None)
            .map_err(raise)
    }

    fn _forget_tenant(&self, tenant: Tenant) {
        self.0.forget_tenant(&tenant.0);
    }
}

/// The arguments of `Verifier.sign`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct SignArguments<'py> {
    body: Option<Bound<'py, PyAny>>,
    headers: Option<Bound<'py, PyAny>>,
    method: Option<String>,
    url: Option<String>,
    event_id: Option<String>,
    delivery_id: Option<String>,
    event_type: Option<String>,
    scope: Option<String>,
    now: Option<Moment>,
    private_key: Option<String>,
}

impl SignArguments<'_> {
    fn convert(self) -> PyResult<Wanted> {
        let body = self.body.as_ref().map(convert::body).transpose()?;
        Ok(Wanted {
            body: body.map(|body| Bytes::copy_from_slice(body.as_bytes())),
            headers: self
                .headers
                .as_ref()
                .map(convert::headers)
                .transpose()?
                .unwrap_or_default(),
            method: self.method,
            url: self.url,
            event_id: self.event_id,
            delivery_id: self.delivery_id,
            event_type: self.event_type,
            scope: self.scope,
            now: self.now.map(|now| now.0),
            private_key: self.private_key,
        })
    }
}
