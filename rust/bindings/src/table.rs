//! Fits to rows that are elsewhere. Python carries the questions and the answers, as bytes.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use shoal_core::AnyLearner;
use shoal_core::base::encoding::{seal, unseal};
use shoal_core::base::{Control, Error, Matrix, Result};
use shoal_core::distance::Rows;
use shoal_core::mixture::fuzzy::FuzzyCenters;
use shoal_core::mixture::gaussian::{Bulk, Components, Expectation};
use shoal_core::partition::kmeans::{Farthest, Members, Summaries};
use shoal_core::stream::{Census, Labels, LazyLabels, Question, Table};

use crate::arrays::{Array, column, matrix};
use crate::model::{Model, wrong_kind};
use crate::run::Call;
use crate::shared::Report;

struct Partitions {
    /// Takes the name of a question and the question, and returns each partition's answer.
    ask: Py<PyAny>,
    raised: OnceLock<PyErr>,
}

impl Table for Partitions {
    fn ask<Q: Question>(&self, question: Q, control: &Control) -> Result<Q::Answer> {
        control.check()?;
        let answers = self.send(Q::NAME, &seal(&question))?;
        let mut answers = answers.iter().map(|answer| unseal::<Q::Answer>(answer));
        let none = || Error::Invalid("X has no rows (n_samples=0), but fit needs some".into());
        let mut all = answers.next().ok_or_else(none)??;
        answers.try_for_each(|answer| question.merge(&mut all, answer?)).map(|()| all)
    }
}

impl Partitions {
    fn send(&self, name: &str, question: &[u8]) -> Result<Vec<PyBackedBytes>> {
        let answers = Python::attach(|py| {
            self.ask.bind(py).call1((name, PyBytes::new(py, question)))?.extract()
        });
        answers.map_err(|error| self.raised.set(error)).map_err(|_| Error::Interrupted)
    }
}

/// Fits a new model, from the start that it was given.
#[pyfunction]
#[pyo3(signature = (model, ask, on_progress, /))]
pub fn fit_table(
    py: Python<'_>,
    model: &Model,
    ask: Py<PyAny>,
    on_progress: Option<Py<PyAny>>,
) -> PyResult<()> {
    let table = Partitions { ask, raised: OnceLock::new() };
    let fitted = model.shared.write(
        Call { on_progress: on_progress.as_ref(), ..model.call(py, None) },
        |_| usize::MAX,
        |learner, control| match learner {
            AnyLearner::KMeans(learner) => learner.fit_table(&table, control),
            AnyLearner::Gaussian(learner) => learner.fit_table(&table, control),
            AnyLearner::Fuzzy(learner) => learner.fit_table(&table, control),
            _ => wrong_kind(),
        },
        |events, _| {
            (Report { labels: Some(LazyLabels::Known(Labels::Short(Vec::new()))), events }, ())
        },
    );
    table.raised.into_inner().map_or(fitted, Err)
}

/// The answer of one partition, which must have rows.
#[pyfunction]
#[pyo3(signature = (name, question, rows, weights, n_jobs, /))]
pub fn answer<'py>(
    name: &str,
    question: &[u8],
    rows: &Array<'py>,
    weights: Option<&Array<'_>>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (py, matrix, weights) = (rows.py(), matrix(rows)?, column(weights)?);
    let reply = match name {
        Census::NAME => reply::<Census>,
        Members::NAME => reply::<Members>,
        Farthest::NAME => reply::<Farthest>,
        Summaries::NAME => reply::<Summaries>,
        FuzzyCenters::NAME => reply::<FuzzyCenters>,
        Bulk::NAME => reply::<Bulk>,
        Expectation::NAME => reply::<Expectation>,
        Components::NAME => reply::<Components>,
        _ => |_: &[u8], _: Matrix, _: Option<&[f64]>, _: &Control| wrong_kind(),
    };
    let call = Call::plain(py, n_jobs);
    Ok(PyBytes::new(py, &call.interruptibly(|control| reply(question, matrix, weights, control))?))
}

fn reply<Q: Question>(
    question: &[u8],
    matrix: Matrix,
    weights: Option<&[f64]>,
    control: &Control,
) -> Result<Vec<u8>> {
    let question: Q = unseal(question)?;
    let rows = Rows::new(matrix, weights, question.metric(), control)?;
    Ok(seal(&question.answer(&rows, control)?))
}
