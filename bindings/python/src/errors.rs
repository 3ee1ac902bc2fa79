//! Rust's errors as the package's exceptions.

use std::fmt::Display;

use oncehook_bindings::{Fault, FaultClass};
use oncehook_verify::Rejection;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, import_exception};

use crate::call_back::{Arguments, call_back};

import_exception!(oncehook._errors, BodyConsumed);
import_exception!(oncehook._errors, ConfigError);
import_exception!(oncehook._errors, EffectError);
import_exception!(oncehook._errors, Error);
import_exception!(oncehook._errors, NotAllowed);
import_exception!(oncehook._errors, NotFound);
import_exception!(oncehook._errors, Rejected);
import_exception!(oncehook._errors, StoreError);

pub(crate) fn misuse(message: impl Display) -> PyErr {
    Error::new_err(message.to_string())
}

pub(crate) fn config(error: impl Display) -> PyErr {
    ConfigError::new_err(error.to_string())
}

pub(crate) fn effect(refusal: impl Display) -> PyErr {
    EffectError::new_err(refusal.to_string())
}

/// It ends as a 500, which the provider retries.
pub(crate) fn consumed() -> PyErr {
    BodyConsumed::new_err(oncehook_inbox::Gate::READ_TOO_SOON)
}

pub(crate) fn rejected(rejection: Rejection) -> PyErr {
    let code = rejection.code().as_str();
    constructed::<Rejected>((code, rejection.to_string(), rejection.skew_seconds()))
}

pub(crate) fn raise(fault: impl Into<Fault>) -> PyErr {
    let fault = fault.into();
    let message = fault.to_string();
    match fault.class() {
        FaultClass::Config => ConfigError::new_err(message),
        FaultClass::NotFound => NotFound::new_err(message),
        FaultClass::NotAllowed => NotAllowed::new_err(message),
        FaultClass::Store { retryable } => constructed::<StoreError>((message, retryable)),
    }
}

/// For a class with an `__init__` of its own, which PyO3 would run unguarded as it raised.
fn constructed<E: PyTypeInfo>(arguments: impl for<'py> Arguments<'py>) -> PyErr {
    Python::attach(|py| {
        let class = py.get_type::<E>();
        match call_back(&class, arguments) {
            // Unlike `from_value`, this chains it to an error that is being handled.
            Ok(instance) => PyErr::from_type(class, instance.unbind()),
            Err(error) => error,
        }
    })
}
