//! Carries exceptions through Rust, and Rust's errors into Python.

use auxrl::Interrupted;
use auxrl::core::EnvError;
use auxrl::source::StopRequest;
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    auxrl,
    Error,
    PyValueError,
    "A setting, a space, a label or a file that auxrl cannot use."
);

/// An exception. It reads as its traceback, which is what the command and a sweep report.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct Raised {
    error: PyErr,
    text: String,
    #[source]
    request: Option<StopRequest>,
}

impl Raised {
    pub fn new(error: PyErr) -> Self {
        Python::attach(|py| {
            let traceback = || -> PyResult<String> {
                let value = error.clone_ref(py).into_value(py);
                let lines: Vec<String> =
                    py.import("traceback")?.call_method1("format_exception", (value,))?.extract()?;
                Ok(format!("\n{}", lines.concat()))
            };
            let text =
                if error.is_instance_of::<Error>(py) { Ok(error.value(py).to_string()) } else { traceback() };
            let request = error.is_instance_of::<PyKeyboardInterrupt>(py).then_some(StopRequest);
            Self { text: text.unwrap_or_else(|_| error.to_string()), error, request }
        })
    }

    pub fn boxed(error: PyErr) -> EnvError {
        Box::new(Self::new(error))
    }
}

pub fn refuse(problem: impl ToString) -> PyErr {
    Error::new_err(problem.to_string())
}

/// An exception that caused the error is raised again as it was.
pub fn to_python(error: anyhow::Error) -> PyErr {
    Python::attach(|py| match error.chain().find_map(|cause| cause.downcast_ref::<Raised>()) {
        Some(raised) if !raised.error.is_instance_of::<Error>(py) => {
            if !error.is::<Raised>() {
                // Notes came with Python 3.11.
                raised.error.value(py).call_method1("add_note", (format!("auxrl: {error}"),)).ok();
            }
            raised.error.clone_ref(py)
        }
        _ if error.is::<Interrupted>() => PyKeyboardInterrupt::new_err(error.to_string()),
        _ => refuse(format!("{error:#}")),
    })
}
