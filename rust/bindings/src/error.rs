//! The one place where errors of the core become Python exceptions.

use pyo3::exceptions::{PyKeyError, PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use shoal_core::base::{Error, Result};

pub trait OrRaise<T>: Sized {
    /// `estimator` is the name that messages call the model by.
    fn or_raise_for(self, estimator: &str) -> PyResult<T>;

    fn or_raise(self) -> PyResult<T> {
        self.or_raise_for("the model")
    }
}

impl<T> OrRaise<T> for Result<T> {
    #[inline]
    fn or_raise_for(self, estimator: &str) -> PyResult<T> {
        self.map_err(|error| exception(error, estimator))
    }
}

#[cold]
fn exception(error: Error, estimator: &str) -> PyErr {
    match error {
        Error::Invalid(message) => PyValueError::new_err(message),
        // scikit-learn's checks expect these words.
        Error::Width { given, expected } => PyValueError::new_err(format!(
            "X has {given} features, but {estimator} is expecting {expected} features as input."
        )),
        Error::UnknownId(id) => PyKeyError::new_err(id),
        Error::Memory(message) => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        // The class depends on whether scikit-learn is loaded, which Python decides.
        Error::NotFitted => Python::attach(|py| {
            let module = py.import("shoal._exceptions");
            let made = module.and_then(|module| module.call_method1("not_fitted", (estimator,)));
            made.map_or_else(|failure| failure, PyErr::from_value)
        }),
    }
}
