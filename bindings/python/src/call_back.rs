//! How a native call runs Python code.
//!
//! Before 3.14, an exiting interpreter ends a daemon thread by unwinding it. Our frames would then free Python's objects
//! without the GIL, and crash the process. So such a thread stops here for good, as later interpreters make it.

use std::hint::black_box;
use std::mem::{forget, transmute};

use pyo3::ffi::{PyObject, PyObject_CallObject};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

type AsDeclared = unsafe extern "C" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
type MayUnwind = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;

/// A Rust tuple.
pub(crate) trait Arguments<'py>: IntoPyObject<'py, Output = Bound<'py, PyTuple>> {}

impl<'py, T: IntoPyObject<'py, Output = Bound<'py, PyTuple>>> Arguments<'py> for T {}

struct StopsTheThread;

impl Drop for StopsTheThread {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// `function(*arguments)`.
#[expect(unsafe_code, reason = "PyO3 declares that no call unwinds")]
pub(crate) fn call_back<'py>(
    function: &Bound<'py, PyAny>,
    arguments: impl Arguments<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    let arguments = arguments.into_pyobject(py).map_err(Into::into)?;
    // SAFETY: The two types differ only in that one may unwind. The GIL is held, both objects outlive the call, and it
    // gives a new reference or null.
    unsafe {
        // If the optimiser saw which function it is, it would trust PyO3's word and drop the guard.
        let call = black_box(transmute::<AsDeclared, MayUnwind>(PyObject_CallObject));
        let guard = StopsTheThread;
        let result = call(function.as_ptr(), arguments.as_ptr());
        forget(guard);
        Bound::from_owned_ptr_or_err(py, result)
    }
}

/// `object.name()`.
pub(crate) fn method<'py>(object: &Bound<'py, PyAny>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    call_back(&object.getattr(name)?, ())
}

/// `str(object)`.
pub(crate) fn text_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyString>> {
    if let Ok(text) = object.cast_exact::<PyString>() {
        return Ok(text.clone());
    }
    Ok(call_back(&object.py().get_type::<PyString>(), (object,))?.cast_into()?)
}
