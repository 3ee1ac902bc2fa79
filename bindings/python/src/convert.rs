//! Bodies, headers and times, as Python's frameworks give and take them.

use std::borrow::Cow;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::HeaderMap;
use oncehook_bindings::{Head, LAST_SECOND, wire};
use oncehook_verify::{Coverage, RawHeaders};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{
    PyBytes, PyDateTime, PyDelta, PyDict, PyFrozenSet, PyList, PyMemoryView, PyString,
};

use crate::call_back::{call_back, method, text_of};
use crate::errors;

const USUAL_HEADERS: usize = 16;
const USUAL_HEADER_BYTES: usize = 768;

pub(crate) fn head(
    headers: &Bound<'_, PyAny>,
    method: String,
    url: Option<&Bound<'_, PyAny>>,
    now: Option<Moment>,
) -> PyResult<Head> {
    Ok(Head {
        headers: self::headers(headers)?,
        method,
        url: self::url(url)?,
        tenant: None,
        now: now.map(|now| now.0),
    })
}

/// A tenant's name. A route's converter may have made a number or a UUID of it.
pub(crate) struct Tenant(pub(crate) String);

impl FromPyObject<'_, '_> for Tenant {
    type Error = PyErr;

    fn extract(tenant: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if tenant.is_instance_of::<PyBytes>() {
            return Err(PyTypeError::new_err("a tenant must be text, not bytes"));
        }
        // What is not Unicode gets a name that no tenant has.
        Ok(Self(
            text_of(&tenant)?.to_str().unwrap_or_default().to_owned(),
        ))
    }
}

/// Any bytes-like object as `bytes`, which nobody can change after it is verified.
pub(crate) fn body<'py>(body: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = body.cast::<PyBytes>() {
        return Ok(bytes.clone());
    }
    match PyMemoryView::from(body) {
        Ok(view) => Ok(view.call_method0("tobytes")?.cast_into()?),
        Err(_) => Err(PyTypeError::new_err(format!(
            "the body must be the request's raw bytes, not {}. The signature covers the exact bytes that were sent, \
             and a body that was parsed or decoded does not give them back. Use `await request.body()` in FastAPI, \
             `request.get_data()` in Flask or `request.body` in Django",
            body.get_type().name()?
        ))),
    }
}

pub(crate) fn headers(headers: &Bound<'_, PyAny>) -> PyResult<HeaderMap> {
    Ok(raw_headers(headers)?.to_map())
}

/// Headers from a mapping or from pairs.
pub(crate) fn raw_headers(headers: &Bound<'_, PyAny>) -> PyResult<RawHeaders> {
    let mut raw = RawHeaders::with_capacity(USUAL_HEADERS, USUAL_HEADER_BYTES);
    if let Ok(dict) = headers.cast_exact::<PyDict>() {
        for (name, value) in dict {
            add_header(&mut raw, &name, &value)?;
        }
        return Ok(raw);
    }
    static PAIRS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let pairs: Bound<'_, PyList> = match headers.cast_exact::<PyList>() {
        Ok(list) => list.clone(),
        Err(_) => {
            let pairs_of = PAIRS.import(headers.py(), "oncehook._headers", "pairs_of")?;
            call_back(pairs_of, (headers,))?.cast_into()?
        }
    };
    let no_pairs =
        |_| PyTypeError::new_err("headers must be a mapping, or pairs of a name and a value");
    for pair in pairs {
        let (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>) = match pair.cast::<PyList>() {
            Ok(list) => list.to_tuple().extract(),
            Err(_) => pair.extract(),
        }
        .map_err(no_pairs)?;
        add_header(&mut raw, &name, &value)?;
    }
    Ok(raw)
}

fn add_header(
    raw: &mut RawHeaders,
    name: &Bound<'_, PyAny>,
    value: &Bound<'_, PyAny>,
) -> PyResult<()> {
    // What `request.headers.get(name)` gives for a header that was not sent.
    if value.is_none() {
        return Ok(());
    }
    raw.push(&wire_bytes(name)?, &wire_bytes(value)?);
    Ok(())
}

fn wire_bytes<'a>(text: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(text) = text.cast::<PyString>() {
        return Ok(wire::bytes_of(text.to_string_lossy()));
    }
    let Ok(bytes) = text.cast::<PyBytes>() else {
        let found = text.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "a header's name and value must be str or bytes, not {found}"
        )));
    };
    Ok(bytes.as_bytes().into())
}

/// An `oncehook.Headers`.
pub(crate) fn header_dict<'py>(
    py: Python<'py>,
    headers: &HeaderMap,
) -> PyResult<Bound<'py, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.import(py, "oncehook._headers", "Headers")?;
    call_back(class, (wire::joined(headers),))
}

/// A URL as text. Starlette's and other URL objects give theirs through `str`.
pub(crate) fn url(url: Option<&Bound<'_, PyAny>>) -> PyResult<Option<String>> {
    let text = |url: &Bound<'_, PyAny>| match url.cast::<PyBytes>() {
        Ok(bytes) => Ok(String::from_utf8_lossy(bytes.as_bytes()).into_owned()),
        Err(_) => Ok(text_of(url)?.to_string_lossy().into_owned()),
    };
    url.map(text).transpose()
}

/// Unix seconds, or a `datetime` that has a zone.
pub(crate) struct Moment(pub(crate) SystemTime);

impl Moment {
    pub(crate) fn from_seconds(seconds: f64) -> PyResult<Self> {
        if !(0.0..=LAST_SECOND).contains(&seconds) {
            return Err(PyValueError::new_err(
                "a time must be in Unix seconds, from 1970 to the year 9999",
            ));
        }
        Ok(Self(UNIX_EPOCH + Duration::from_secs_f64(seconds)))
    }
}

impl FromPyObject<'_, '_> for Moment {
    type Error = PyErr;

    fn extract(time: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if !time.is_instance_of::<PyDateTime>() {
            return Self::from_seconds(time.extract()?);
        }
        if method(&time, "utcoffset")?.is_none() {
            return Err(PyValueError::new_err(
                "a datetime needs its zone, as in datetime.now(UTC)",
            ));
        }
        Self::from_seconds(method(&time, "timestamp")?.extract()?)
    }
}

/// Seconds, or a `timedelta`.
pub(crate) struct Span(pub(crate) Duration);

impl FromPyObject<'_, '_> for Span {
    type Error = PyErr;

    fn extract(span: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let seconds: f64 = match span.is_instance_of::<PyDelta>() {
            true => method(&span, "total_seconds")?.extract()?,
            false => span.extract()?,
        };
        if !(0.0..=LAST_SECOND).contains(&seconds) {
            return Err(PyValueError::new_err(
                "a length of time must be from zero to 8,000 years",
            ));
        }
        Ok(Self(Duration::from_secs_f64(seconds)))
    }
}

pub(crate) fn coverage(py: Python<'_>, coverage: Coverage) -> PyResult<Bound<'_, PyFrozenSet>> {
    let parts = serde_json::to_value(coverage).map_err(errors::misuse)?;
    let parts = parts.as_object().into_iter().flatten();
    PyFrozenSet::new(
        py,
        parts
            .filter(|(_, covered)| **covered == true)
            .map(|(name, _)| name),
    )
}

pub(crate) fn parse_json<'py>(py: Python<'py>, body: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let loads = LOADS.import(py, "json", "loads")?;
    call_back(loads, (PyBytes::new(py, body),))
}
