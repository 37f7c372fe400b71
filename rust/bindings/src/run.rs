//! How work runs with respect to the interpreter.

use std::sync::OnceLock;

use pyo3::prelude::*;
use shoal_core::base::{Control, Progress, Result, pool};

use crate::error::OrRaise;

/// Up to this many cycles, letting go of the GIL would cost more than holding it.
pub const BRIEF: usize = 40_000;
/// Up to this many cycles, work ends too soon for Ctrl-C to matter.
pub const BEARABLE: usize = 100_000_000;

/// The context of one call from Python.
#[derive(Clone, Copy)]
pub struct Call<'py, 'a> {
    pub py: Python<'py>,
    pub estimator: &'a str,
    pub n_jobs: Option<isize>,
    /// Called with the stage, the count and the total of work that can be interrupted.
    pub on_progress: Option<&'a Py<PyAny>>,
}

impl<'py, 'a> Call<'py, 'a> {
    #[inline]
    pub fn new(py: Python<'py>, estimator: &'a str, n_jobs: Option<isize>) -> Self {
        Self { py, estimator, n_jobs, on_progress: None }
    }

    /// A call whose errors name no estimator.
    pub fn plain(py: Python<'py>, n_jobs: Option<isize>) -> Self {
        Self::new(py, "the model", n_jobs)
    }

    /// Runs work that changes nothing, in the manner that suits its `cycles`.
    #[inline]
    pub fn read<T: Send>(
        self,
        cycles: usize,
        work: impl FnOnce(&Control) -> Result<T> + Send,
    ) -> PyResult<T> {
        if cycles <= BRIEF { self.inline(work) } else { self.interruptibly(work) }
    }

    /// On this thread alone, holding the GIL.
    #[inline]
    pub fn inline<T>(self, work: impl FnOnce(&Control) -> Result<T>) -> PyResult<T> {
        work(&Control::new(1)).or_raise_for(self.estimator)
    }

    /// Without the GIL, to the end.
    pub fn detached<T: Send>(self, work: impl FnOnce(&Control) -> Result<T> + Send) -> PyResult<T> {
        let control = Control::new(pool::threads(self.n_jobs));
        self.py.detach(|| work(&control)).or_raise_for(self.estimator)
    }

    /// Without the GIL, until a signal handler raises.
    pub fn interruptibly<T: Send>(
        self,
        work: impl FnOnce(&Control) -> Result<T> + Send,
    ) -> PyResult<T> {
        let (raised, on_progress) = (OnceLock::new(), self.on_progress);
        let poll = |py: Python<'_>, Progress { stage, done, total }| {
            on_progress.map(|show| show.call1(py, (stage, done, total))).transpose()?;
            py.check_signals()
        };
        let should_stop = |progress| {
            let error = Python::try_attach(|py| poll(py, progress).err()).flatten();
            error.map(|error| raised.set(error)).is_some()
        };
        let control = Control::interruptible(pool::threads(self.n_jobs), &should_stop);
        let result = self.py.detach(|| work(&control));
        raised
            .get()
            .map_or_else(|| poll(self.py, control.progress()), |it| Err(it.clone_ref(self.py)))?;
        result.or_raise_for(self.estimator)
    }
}
