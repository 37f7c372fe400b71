//! The one Python class behind every estimator.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use numpy::{Element, PyArray1, PyUntypedArray, prelude::*};
use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use shoal_core::AnyLearner;
use shoal_core::base::{Control, Error, Matrix, Result, ensure_memory};
use shoal_core::stream::{Chunk, Event, Outcome, Predictor, Time, Timestamps};

use crate::arrays::{array_of, column, matrix};
use crate::error::OrRaise;
use crate::run::{BEARABLE, BRIEF, Call};
use crate::shared::{Labels, Report, Shared};

pub type Array<'py> = Bound<'py, PyUntypedArray>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;
/// Seconds or plain numbers, and whether they are dates.
type Dated<T> = (T, bool);
type ClusterFields<'py> = (u32, f64, Vector<'py, f64>, f64);
type EventFields<'py> = (&'static str, u32, Vec<u32>, Dated<f64>, f64, Vector<'py, f64>);

/// What a model remembers of the estimator that made it.
#[derive(Clone, FromPyObject, Serialize, Deserialize)]
#[pyo3(from_item_all)]
pub struct Identity {
    /// The name that messages call it by.
    name: String,
    /// The parameters that cannot change during a stream, as text.
    fixed: BTreeMap<String, String>,
}

#[pyclass(frozen, module = "shoal._core")]
pub struct Model {
    pub identity: Identity,
    pub shared: Shared,
}

impl Model {
    pub fn new(identity: Identity, learner: AnyLearner) -> Self {
        Self { identity, shared: Shared::new(learner, Vec::new(), Vec::new()) }
    }

    pub fn call<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> Call<'py, '_> {
        Call { py, estimator: &self.identity.name, n_jobs }
    }

    #[inline]
    fn predictor(&self) -> PyResult<Arc<dyn Predictor>> {
        let predictor = self.shared.version().predictor.clone();
        predictor.ok_or(Error::NotFitted).or_raise_for(&self.identity.name)
    }

    /// The current predictor, for calls that only one kind of model has.
    pub fn predictor_as<T: Predictor>(&self) -> PyResult<Arc<T>> {
        let any: Arc<dyn Any + Send + Sync> = self.predictor()?;
        any.downcast().map_err(|_| Error::Invalid("wrong kind of model".into())).or_raise()
    }

    /// One answer for each row.
    #[inline]
    fn answer<'py, T: Element + Copy + Default>(
        &self,
        rows: &Array<'py>,
        n_jobs: Option<isize>,
        read: impl Fn(&dyn Predictor, Matrix, &mut [T], &Control) -> Result<()> + Sync,
    ) -> PyResult<Vector<'py, T>> {
        let (predictor, matrix) = (self.predictor()?, matrix(rows)?);
        let cycles = matrix.height.saturating_mul(predictor.cycles_per_row());
        let answers = self.call(rows.py(), n_jobs).read(cycles, |control| {
            let bytes = (matrix.height * size_of::<T>()) as f64;
            ensure_memory(bytes, "an answer for each of these rows", "use predict_stream")?;
            let mut answers = vec![T::default(); matrix.height];
            read(&*predictor, matrix, &mut answers, control).map(|()| answers)
        })?;
        Ok(array_of(rows.py(), answers))
    }

    #[inline]
    fn answer_one<T: Copy + Default>(
        &self,
        row: &Array<'_>,
        read: impl Fn(&dyn Predictor, Matrix, &mut [T], &Control) -> Result<()>,
    ) -> PyResult<T> {
        let (predictor, matrix) = (self.predictor()?, matrix(row)?.slice(0..1));
        let mut answer = [T::default()];
        self.call(row.py(), None)
            .inline(|control| read(&*predictor, matrix, &mut answer, control))?;
        Ok(answer[0])
    }

    #[inline]
    fn learn_with<R>(
        &self,
        call: Call,
        chunk: Chunk,
        report: impl FnOnce(&Outcome, u64) -> R,
    ) -> PyResult<R> {
        let cycles = |learner: &AnyLearner| match learner.cycles(chunk.matrix) {
            // A detached update copies the predictor, which one plain row never repays.
            ..=BEARABLE if chunk.matrix.height == 1 => BRIEF,
            cycles => cycles,
        };
        let learn = |learner: &mut AnyLearner, control: &Control| learner.learn(chunk, control);
        self.shared.write(call, cycles, learn, |outcome, learner| {
            let answer = report(&outcome, learner.seen());
            (outcome.into(), answer)
        })
    }
}

#[pymethods]
impl Model {
    /// Learns a batch. The model must be new.
    #[pyo3(signature = (rows, weights, n_jobs, /))]
    fn fit(
        &self,
        rows: &Array<'_>,
        weights: Option<&Array<'_>>,
        n_jobs: Option<isize>,
    ) -> PyResult<()> {
        let chunk = chunk(rows, weights, &None)?;
        let fit = |learner: &mut AnyLearner, control: &Control| learner.fit(chunk, control);
        self.shared.write(
            self.call(rows.py(), n_jobs),
            |_| usize::MAX,
            fit,
            |outcome, _| (outcome.into(), ()),
        )
    }

    #[pyo3(signature = (rows, weights, timestamps, n_jobs, /))]
    fn learn(
        &self,
        rows: &Array<'_>,
        weights: Option<&Array<'_>>,
        timestamps: Option<Dated<Array<'_>>>,
        n_jobs: Option<isize>,
    ) -> PyResult<()> {
        self.learn_with(self.call(rows.py(), n_jobs), chunk(rows, weights, &timestamps)?, |_, _| ())
    }

    /// Learns a chunk, and returns its own labels, events and count of rows, whoever learns next.
    #[pyo3(signature = (rows, weights, timestamps, n_jobs, /))]
    fn step<'py>(
        &self,
        rows: &Array<'py>,
        weights: Option<&Array<'_>>,
        timestamps: Option<Dated<Array<'_>>>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Vector<'py, i32>, Vec<EventFields<'py>>, u64)> {
        let (py, chunk) = (rows.py(), chunk(rows, weights, &timestamps)?);
        let copy = |outcome: &Outcome, seen| (outcome.labels.clone(), outcome.events.clone(), seen);
        let (labels, events, seen) = self.learn_with(self.call(py, n_jobs), chunk, copy)?;
        Ok((array_of(py, labels), event_fields(py, events), seen))
    }

    #[pyo3(signature = (row, weight, timestamp, n_jobs, /))]
    fn learn_one(
        &self,
        row: &Array<'_>,
        weight: f64,
        timestamp: Option<Dated<f64>>,
        n_jobs: Option<isize>,
    ) -> PyResult<i32> {
        let timestamps = timestamp.as_ref().map(|(time, are_dates)| Timestamps {
            values: std::slice::from_ref(time),
            are_dates: *are_dates,
        });
        let chunk = Chunk { matrix: matrix(row)?, weights: Some(&[weight]), timestamps };
        self.learn_with(self.call(row.py(), n_jobs), chunk, |outcome, _| outcome.labels[0])
    }

    #[pyo3(signature = (now, /))]
    fn advance(&self, py: Python<'_>, now: Dated<f64>) -> PyResult<()> {
        let now = Time { value: now.0, is_date: now.1 };
        let advance = |learner: &mut AnyLearner, _: &Control| learner.advance(now);
        self.shared.write(self.call(py, None), |_| BRIEF, advance, |events, _| (events.into(), ()))
    }

    #[pyo3(signature = (other, n_jobs, /))]
    fn merge(&self, py: Python<'_>, other: &Self, n_jobs: Option<isize>) -> PyResult<()> {
        // A copy, so that two models can merge each other at once, or one itself.
        let other = other.shared.lock(py)?.clone();
        let merge =
            move |learner: &mut AnyLearner, control: &Control| learner.merge(&*other, control);
        self.shared.write(
            self.call(py, n_jobs),
            |_| usize::MAX,
            merge,
            |events, _| (events.into(), ()),
        )
    }

    #[pyo3(signature = (rows, n_jobs, /))]
    fn predict<'py>(&self, rows: &Array<'py>, n_jobs: Option<isize>) -> PyResult<Vector<'py, i32>> {
        self.answer(rows, n_jobs, |model, rows, out, control| model.predict(rows, out, control))
    }

    #[pyo3(signature = (rows, n_jobs, /))]
    fn score<'py>(&self, rows: &Array<'py>, n_jobs: Option<isize>) -> PyResult<Vector<'py, f64>> {
        self.answer(rows, n_jobs, |model, rows, out, control| model.score(rows, out, control))
    }

    #[pyo3(signature = (row, /))]
    fn predict_one(&self, row: &Array<'_>) -> PyResult<i32> {
        self.answer_one(row, |model, row, out, control| model.predict(row, out, control))
    }

    #[pyo3(signature = (row, /))]
    fn score_one(&self, row: &Array<'_>) -> PyResult<f64> {
        self.answer_one(row, |model, row, out, control| model.score(row, out, control))
    }

    fn fixed_parameters(&self) -> &BTreeMap<String, String> {
        &self.identity.fixed
    }

    fn is_fitted(&self) -> bool {
        self.shared.version().predictor.is_some()
    }

    fn seen(&self) -> u64 {
        self.shared.version().seen
    }

    fn width(&self) -> PyResult<usize> {
        Ok(self.predictor()?.width())
    }

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i32>> {
        self.predictor()?;
        Ok(self.shared.labels(py))
    }

    fn events<'py>(&self, py: Python<'py>) -> PyResult<Vec<EventFields<'py>>> {
        self.predictor()?;
        let events = self.shared.version().events.clone();
        Ok(event_fields(py, events))
    }

    fn clusters<'py>(&self, py: Python<'py>) -> PyResult<Vec<ClusterFields<'py>>> {
        let clusters = self.predictor()?.clusters().into_iter();
        Ok(clusters.map(|it| (it.label, it.weight, it.center.to_pyarray(py), it.spread)).collect())
    }
}

fn chunk<'a>(
    rows: &'a Array<'_>,
    weights: Option<&'a Array<'_>>,
    timestamps: &'a Option<Dated<Array<'_>>>,
) -> PyResult<Chunk<'a>> {
    let values = column(timestamps.as_ref().map(|(values, _)| values))?;
    let are_dates = matches!(timestamps, Some((_, true)));
    let timestamps = values.map(|values| Timestamps { values, are_dates });
    Ok(Chunk { matrix: matrix(rows)?, weights: column(weights)?, timestamps })
}

fn event_fields(py: Python<'_>, events: Vec<Event>) -> Vec<EventFields<'_>> {
    let fields = |Event { kind, cluster, others, time, weight, center }| {
        (kind.name(), cluster, others, (time.value, time.is_date), weight, array_of(py, center))
    };
    events.into_iter().map(fields).collect()
}

impl From<Outcome> for Report {
    fn from(outcome: Outcome) -> Self {
        Self { labels: Some(Labels::Plain(outcome.labels)), events: outcome.events }
    }
}

impl From<Vec<Event>> for Report {
    fn from(events: Vec<Event>) -> Self {
        Self { labels: None, events }
    }
}
