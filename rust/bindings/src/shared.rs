//! A learner that threads share: one writer at a time, and readers that wait for nobody.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{FairMutex, FairMutexGuard, Mutex, MutexGuard};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::base::{Control, Result};
use shoal_core::stream::{Event, Labels, LazyLabels, Outcome, Predictor};

use crate::arrays::array_of_labels;
use crate::run::{BEARABLE, BRIEF, Call};

/// What readers see: the state after one whole call.
pub struct Version {
    pub predictor: Option<Arc<dyn Predictor>>,
    pub seen: u64,
    /// The labels of the last chunk. They become an array when first read, and stay that array.
    labels: LastLabels,
    pub events: Vec<Event>,
    /// Counts the changes of `labels`.
    serial: u64,
    /// The process of the last writer to let go of the GIL, and its thread until it is done.
    process: Option<u32>,
    writer: Option<ThreadId>,
}

pub enum LastLabels {
    /// With the `n_jobs` of the call that learned them.
    Plain(LazyLabels, Option<isize>),
    Array(Py<PyAny>),
}

impl LastLabels {
    fn clone_ref(&self, py: Python<'_>) -> Self {
        match self {
            Self::Plain(labels, n_jobs) => Self::Plain(labels.clone(), *n_jobs),
            Self::Array(array) => Self::Array(array.clone_ref(py)),
        }
    }

    /// This can take long and run signal handlers, so no lock may be held.
    pub fn into_array(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Plain(labels, n_jobs) => Call::plain(py, n_jobs)
                .read(labels.cycles(), |control| labels.resolve(control))
                .map(|labels| array_of_labels(py, labels)),
            Self::Array(array) => Ok(array.into_bound(py)),
        }
    }
}

impl Version {
    pub fn labels(&self, py: Python<'_>) -> LastLabels {
        self.labels.clone_ref(py)
    }
}

/// What a write leaves for readers. Without `labels`, the earlier ones stay.
pub struct Report {
    pub labels: Option<LazyLabels>,
    pub events: Vec<Event>,
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self { labels: Some(LazyLabels::Known(outcome.labels)), events: outcome.events }
    }
}

impl From<Vec<Event>> for Report {
    fn from(events: Vec<Event>) -> Self {
        Self { labels: None, events }
    }
}

pub struct Shared {
    /// Fair, so that a thread that saves gets its turn between the chunks of one that streams.
    learner: FairMutex<AnyLearner>,
    /// Held only for moments, only with the GIL, and never while Python code runs.
    version: Mutex<Version>,
}

impl Shared {
    pub fn new(learner: AnyLearner, labels: Labels, events: Vec<Event>) -> Self {
        let (predictor, seen) = (learner.predictor(), learner.seen());
        let version = Version {
            predictor,
            seen,
            labels: LastLabels::Plain(LazyLabels::Known(labels), None),
            events,
            serial: 0,
            process: None,
            writer: None,
        };
        Self { learner: FairMutex::new(learner), version: Mutex::new(version) }
    }

    #[inline]
    pub fn version(&self) -> MutexGuard<'_, Version> {
        self.version.lock()
    }

    pub fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let version = self.version();
        let (labels, serial) = (version.labels(py), version.serial);
        drop(version);
        let array = labels.into_array(py)?;
        let mut version = self.version();
        if version.serial == serial && matches!(version.labels, LastLabels::Plain(..)) {
            version.labels = LastLabels::Array(array.clone().unbind());
        }
        Ok(array)
    }

    /// Waits for the current writer, if any.
    #[inline]
    pub fn lock(&self, py: Python<'_>) -> PyResult<FairMutexGuard<'_, AnyLearner>> {
        self.learner.try_lock().map_or_else(|| self.wait(py), Ok)
    }

    #[cold]
    fn wait(&self, py: Python<'_>) -> PyResult<FairMutexGuard<'_, AnyLearner>> {
        loop {
            // These two writers would never finish.
            let version = self.version();
            let (process, writer) = (version.process, version.writer);
            drop(version);
            if process.is_some_and(|process| process != std::process::id()) {
                return Err(PyRuntimeError::new_err(
                    "this process was forked while another thread was updating the model, so its \
                     copy can only predict; fork between updates, or load a saved model",
                ));
            }
            if writer == Some(thread::current().id()) {
                return Err(PyRuntimeError::new_err(
                    "a signal handler cannot change or save the model whose update it \
                     interrupted; set a flag and act on it between chunks",
                ));
            }
            if let Some(guard) = py.detach(|| self.learner.try_lock_for(Duration::from_millis(50)))
            {
                return Ok(guard);
            }
            py.check_signals()?;
        }
    }

    /// Runs `change` whole or not at all, and publishes its result. `report` turns that result
    /// into what readers and the caller get, before any other writer has a turn.
    #[inline]
    pub fn write<T: Send, R>(
        &self,
        call: Call,
        cycles: impl FnOnce(&AnyLearner) -> usize,
        change: impl FnOnce(&mut AnyLearner, &Control) -> Result<T> + Send,
        report: impl FnOnce(T, &AnyLearner) -> (Report, R),
    ) -> PyResult<R> {
        let mut guard = self.lock(call.py)?;
        let learner = &mut *guard;
        let cycles = cycles(learner);
        let (mut version, changed) = if cycles <= BRIEF {
            // With no predictor published, the learner can update its own in place.
            let mut version = self.version();
            version.predictor = None;
            let changed = change(learner, &Control::new(1));
            version.predictor = learner.predictor();
            match changed {
                Ok(changed) => (version, changed),
                Err(error) => {
                    drop(version);
                    return call.inline(|_| Err(error));
                }
            }
        } else {
            let mut version = self.version();
            (version.process, version.writer) =
                (Some(std::process::id()), Some(thread::current().id()));
            drop(version);
            let changed = if cycles <= BEARABLE {
                call.detached(|control| change(learner, control))
            } else {
                let finished = call.interruptibly(|control| {
                    let mut copy = learner.clone();
                    Ok((change(&mut copy, control)?, copy))
                });
                finished.map(|(changed, copy)| {
                    *learner = copy;
                    changed
                })
            };
            let mut version = self.version();
            (version.writer, version.predictor) = (None, learner.predictor());
            (version, changed?)
        };
        let (Report { labels, events }, answer) = report(changed, learner);
        (version.seen, version.events) = (learner.seen(), events);
        version.serial += u64::from(labels.is_some());
        let labels = labels.map(|labels| LastLabels::Plain(labels, call.n_jobs));
        let outdated = labels.map(|labels| std::mem::replace(&mut version.labels, labels));
        // Freeing an array can run Python code.
        drop((version, guard, outdated));
        Ok(answer)
    }
}
