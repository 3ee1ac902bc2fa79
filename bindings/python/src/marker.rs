//! Completion markers. Python runs the statements on the user's connection, and Rust decides.

use std::path::PathBuf;

use oncehook_bindings::marker::{self, Dialect, Refusal};
use pyo3::prelude::*;

use crate::errors;
use crate::event::Event;

/// The writing of one event's marker.
#[pyclass(module = "oncehook._native")]
pub(crate) struct Marking(marker::Marking);

#[pymethods]
impl Marking {
    #[classattr]
    const POSTGRES_TRANSACTION: &'static str = marker::POSTGRES_TRANSACTION;
    #[classattr]
    const ROLLED_BACK: &'static str = marker::ROLLED_BACK;
    #[classattr]
    const SQLITE_GUARDS: [&'static str; 2] = marker::SQLITE_GUARDS;

    #[new]
    fn new(
        py: Python<'_>,
        is_sqlite: bool,
        event: &Event,
        service: Option<&str>,
    ) -> PyResult<Self> {
        py.detach(|| marker::Marking::new(dialect(is_sqlite), &event.0, service))
            .map(Self)
            .map_err(refused)
    }

    /// The statement that makes the markers' table if it is missing.
    #[staticmethod]
    fn set_up(is_sqlite: bool) -> String {
        dialect(is_sqlite).set_up()
    }

    #[staticmethod]
    fn check_service(name: &str) -> PyResult<()> {
        marker::check_service(name).map_err(refused)
    }

    fn statement(&self) -> Option<String> {
        self.0.statement()
    }

    fn with_parameters(&self) -> Option<(String, [String; 2])> {
        self.0.with_parameters()
    }

    fn advance(&mut self, rows: Vec<Vec<String>>) -> PyResult<()> {
        self.0.advance(&rows).map_err(refused)
    }

    fn recover(&mut self, error: &str) -> bool {
        self.0.recover(error)
    }

    fn proof(&self) -> PyResult<Option<String>> {
        self.0.proof().map_err(refused)
    }

    #[getter]
    fn is_first(&self) -> bool {
        self.0.is_first()
    }

    #[getter]
    fn transaction(&self) -> Option<&str> {
        self.0.survey().map(|survey| &*survey.transaction)
    }

    #[getter]
    fn was_unwritten(&self) -> bool {
        self.0.survey().is_some_and(|survey| survey.was_unwritten)
    }
}

/// Makes a commit to a SQLite file durable, given the `synchronous` level at which it was made.
#[pyfunction]
pub(crate) fn sync_sqlite(py: Python<'_>, file: PathBuf, level: u8) -> PyResult<()> {
    Ok(py.detach(|| oncehook_bindings::syncing::sync_commit(&file, level))?)
}

fn dialect(is_sqlite: bool) -> Dialect {
    match is_sqlite {
        true => Dialect::Sqlite,
        false => Dialect::Postgres,
    }
}

fn refused(refusal: Refusal) -> PyErr {
    match refusal {
        Refusal::BadName => errors::config(refusal),
        _ => errors::effect(refusal),
    }
}
