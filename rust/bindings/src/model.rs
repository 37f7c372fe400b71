//! The one Python class behind every estimator.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use serde::{Deserialize, Serialize};
use shoal_core::AnyLearner;
use shoal_core::base::{Control, Error, Input, Matrix, Result, Values, ensure_memory};
use shoal_core::partition::kmeans::{Codebook, SparseCodebook};
use shoal_core::stream::{
    Chunk, Clock, ClusterInfo, Event, Label, Labels, Outcome, Predictor, Span, Time, Timestamps,
};

use crate::arrays::{Array, Given, Vector, array_of, array_of_labels, column, readable, values};
use crate::error::OrRaise;
use crate::run::{BRIEF, Call};
use crate::shared::{Report, Shared};

/// Seconds or plain numbers, and whether they are dates.
type Dated<T> = (T, bool);
type ClusterFields<'py> = (Label, f64, Vector<'py, f64>, f64, Option<(usize, f64)>, Option<u64>);
type EventFields<'py> = (&'static str, Label, Vec<Label>, Dated<f64>, f64, Vector<'py, f64>);

/// A read of one row holds the GIL for this many times the work that other reads do.
const ONE_ROW_DISCOUNT: usize = 25;
/// The most cycles for which learning one row holds the GIL.
const ONE_ROW_WITH_THE_GIL: usize = 30_000_000;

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
    /// Those of the features, from the first rows that had any.
    names: OnceLock<Py<PyTuple>>,
}

impl Model {
    pub fn new(identity: Identity, learner: AnyLearner) -> Self {
        Self::of(identity, Shared::new(learner, Labels::Long(Vec::new()), Vec::new()))
    }

    pub fn of(identity: Identity, shared: Shared) -> Self {
        Self { identity, shared, names: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.identity.name
    }

    pub fn call<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> Call<'py, '_> {
        Call::new(py, &self.identity.name, n_jobs)
    }

    #[inline]
    pub fn predictor(&self) -> PyResult<Arc<dyn Predictor>> {
        let predictor = self.shared.version().predictor.clone();
        predictor.ok_or(Error::NotFitted).or_raise_for(&self.identity.name)
    }

    /// The current predictor, for calls that only one kind of model has.
    pub fn predictor_as<T: Predictor>(&self) -> PyResult<Arc<T>> {
        self.try_predictor_as()?.map_or_else(wrong_kind, Ok).or_raise()
    }

    pub fn try_predictor_as<T: Predictor>(&self) -> PyResult<Option<Arc<T>>> {
        let any: Arc<dyn Any + Send + Sync> = self.predictor()?;
        Ok(any.downcast().ok())
    }

    /// The predictor that answers sparse rows.
    pub fn sparse_codebook(&self) -> PyResult<Arc<SparseCodebook>> {
        match self.try_predictor_as::<Codebook>()? {
            Some(dense) => SparseCodebook::of_dense(&dense).map(Arc::new).or_raise(),
            None => self.predictor_as(),
        }
    }

    /// Runs work that has one answer for each row, in the form that suits the rows.
    #[inline]
    fn answer<T: Send>(
        &self,
        rows: &Given<'_>,
        n_jobs: Option<isize>,
        dense: impl Fn(&dyn Predictor, Matrix, &Control) -> Result<T> + Sync,
        sparse: impl Fn(&SparseCodebook, Input, &Control) -> Result<T> + Sync,
    ) -> PyResult<T> {
        let (call, input) = (self.call(rows.py(), n_jobs), rows.input()?);
        let bytes = 24.0 * input.height() as f64;
        ensure_memory(bytes, "an answer for each of these rows", "use predict_stream")
            .or_raise()?;
        // Getting the GIL back can take longer than one row does.
        let urgency = |cycles| if input.height() == 1 { cycles / ONE_ROW_DISCOUNT } else { cycles };
        if let Input::Dense(matrix) = input {
            let predictor = self.predictor()?;
            let cycles = urgency(predictor.cycles(matrix.height));
            return call.read(cycles, |control| dense(&*predictor, matrix, control));
        }
        let codebook = self.sparse_codebook()?;
        call.read(urgency(codebook.cycles_for(input)), |control| sparse(&codebook, input, control))
    }

    #[inline]
    fn learn_with<R>(
        &self,
        call: Call,
        chunk: Chunk<Input>,
        report: impl FnOnce(&Outcome, u64) -> R,
    ) -> PyResult<R> {
        let learn =
            |learner: &mut AnyLearner, control: &Control| learner.learn_input(chunk, control);
        self.shared.write(
            call,
            |learner| cycles_to_learn(learner, chunk),
            learn,
            |outcome, learner| {
                let answer = report(&outcome, learner.seen());
                (outcome.into(), answer)
            },
        )
    }
}

#[pymethods]
impl Model {
    /// Learns a batch. The model must be new.
    #[pyo3(signature = (rows, weights, n_jobs, on_progress, /))]
    fn fit(
        &self,
        rows: Given<'_>,
        weights: Option<&Array<'_>>,
        n_jobs: Option<isize>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<()> {
        let chunk = chunk(&rows, weights, &None, None)?;
        let fit = |learner: &mut AnyLearner, control: &Control| learner.fit_input(chunk, control);
        self.shared.write(
            Call { on_progress: on_progress.as_ref(), ..self.call(rows.py(), n_jobs) },
            |_| usize::MAX,
            fit,
            |outcome, _| (outcome.into(), ()),
        )
    }

    #[pyo3(signature = (rows, weights, timestamps, ids, n_jobs, /))]
    fn learn(
        &self,
        rows: Given<'_>,
        weights: Option<&Array<'_>>,
        timestamps: Option<Dated<Array<'_>>>,
        ids: Option<&Array<'_>>,
        n_jobs: Option<isize>,
    ) -> PyResult<()> {
        let chunk = chunk(&rows, weights, &timestamps, ids)?;
        self.shared.write(
            self.call(rows.py(), n_jobs),
            |learner| cycles_to_learn(learner, chunk),
            |learner, control| learner.learn_input_lazily(chunk, control),
            |Outcome { labels, events }, _| (Report { labels: Some(labels), events }, ()),
        )
    }

    /// Learns a chunk, and returns its own labels, events and count of rows, whoever learns next.
    #[pyo3(signature = (rows, weights, timestamps, ids, n_jobs, /))]
    fn step<'py>(
        &self,
        rows: Given<'py>,
        weights: Option<&Array<'_>>,
        timestamps: Option<Dated<Array<'_>>>,
        ids: Option<&Array<'_>>,
        n_jobs: Option<isize>,
    ) -> PyResult<(Bound<'py, PyAny>, Vec<EventFields<'py>>, u64)> {
        let (py, chunk) = (rows.py(), chunk(&rows, weights, &timestamps, ids)?);
        let copy = |outcome: &Outcome, seen| (outcome.labels.clone(), outcome.events.clone(), seen);
        let (labels, events, seen) = self.learn_with(self.call(py, n_jobs), chunk, copy)?;
        Ok((array_of_labels(py, labels), event_fields(py, events), seen))
    }

    #[pyo3(signature = (row, weight, timestamp, id, n_jobs, /))]
    fn learn_one(
        &self,
        row: Given<'_>,
        weight: f64,
        timestamp: Option<Dated<f64>>,
        id: Option<i64>,
        n_jobs: Option<isize>,
    ) -> PyResult<Label> {
        let timestamps = timestamp.as_ref().map(|(time, are_dates)| Timestamps {
            values: std::slice::from_ref(time),
            are_dates: *are_dates,
        });
        let ids = id.as_ref().map(std::slice::from_ref);
        let chunk = Chunk { matrix: row.input()?, weights: Some(&[weight]), timestamps, ids };
        self.learn_with(self.call(row.py(), n_jobs), chunk, |outcome, _| outcome.labels.first())
    }

    /// `learn_one` for an array that needs no conversion. Anything else gives `None`.
    #[pyo3(signature = (row, weight, n_jobs, /))]
    fn learn_plain(
        &self,
        row: &Bound<'_, PyAny>,
        weight: f64,
        n_jobs: Option<isize>,
    ) -> PyResult<Option<Label>> {
        let learn = |matrix| {
            let weights = Some(std::slice::from_ref(&weight));
            let chunk =
                Chunk { matrix: Input::Dense(matrix), weights, timestamps: None, ids: None };
            self.learn_with(self.call(row.py(), n_jobs), chunk, |outcome, _| outcome.labels.first())
        };
        readable(row, 1).map(learn).transpose()
    }

    #[pyo3(signature = (now, n_jobs, /))]
    fn advance(&self, py: Python<'_>, now: Dated<f64>, n_jobs: Option<isize>) -> PyResult<()> {
        let now = Time { value: now.0, is_date: now.1 };
        let matrix = Matrix { values: Values::F64(&[]), height: 0, width: 0 };
        let timestamps = Some(Timestamps { values: &[now.value], are_dates: now.is_date });
        self.shared.write(
            self.call(py, n_jobs),
            |learner| learner.cycles(Chunk { matrix, weights: None, timestamps, ids: None }),
            |learner, control| learner.advance(now, control),
            |events, _| (events.into(), ()),
        )
    }

    #[pyo3(signature = (n_jobs, /))]
    fn refresh(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<()> {
        self.shared.write(
            self.call(py, n_jobs),
            |_| usize::MAX,
            |learner, control| learner.refresh(control),
            |events, _| (events.into(), ()),
        )
    }

    #[pyo3(signature = (other, n_jobs, /))]
    fn merge(&self, py: Python<'_>, other: &Self, n_jobs: Option<isize>) -> PyResult<()> {
        // A copy, so that two models can merge each other at once, or one itself.
        let other = other.shared.lock(py)?.clone();
        let merge =
            move |learner: &mut AnyLearner, control: &Control| learner.absorb(other, control);
        self.shared.write(
            self.call(py, n_jobs),
            |_| usize::MAX,
            merge,
            |events, _| (events.into(), ()),
        )
    }

    #[pyo3(signature = (rows, n_jobs, /))]
    fn predict<'py>(&self, rows: Given<'py>, n_jobs: Option<isize>) -> PyResult<Bound<'py, PyAny>> {
        let labels = self.answer(
            &rows,
            n_jobs,
            |it, rows, control| it.predict(rows, control),
            SparseCodebook::label,
        );
        Ok(array_of_labels(rows.py(), labels?))
    }

    #[pyo3(signature = (rows, n_jobs, /))]
    fn score<'py>(&self, rows: Given<'py>, n_jobs: Option<isize>) -> PyResult<Vector<'py, f64>> {
        let dense = |model: &dyn Predictor, rows: Matrix, control: &Control| {
            let mut scores = vec![0.0; rows.height];
            model.score(rows, &mut scores, control).map(|()| scores)
        };
        Ok(array_of(rows.py(), self.answer(&rows, n_jobs, dense, SparseCodebook::rate)?))
    }

    #[pyo3(signature = (row, /))]
    fn predict_one(&self, row: Given<'_>) -> PyResult<Label> {
        self.answer(
            &row,
            None,
            |model, row, control| model.predict_one(row, control),
            |model, row, control| Ok(model.label(row, control)?.first()),
        )
    }

    #[pyo3(signature = (row, /))]
    fn score_one(&self, row: Given<'_>) -> PyResult<f64> {
        let dense = |model: &dyn Predictor, row: Matrix, control: &Control| {
            let mut score = [0.0];
            model.score(row, &mut score, control).map(|()| score[0])
        };
        self.answer(&row, None, dense, |model, row, control| Ok(model.rate(row, control)?[0]))
    }

    #[pyo3(signature = (labels, /))]
    fn resolve<'py>(&self, labels: &Array<'py>) -> PyResult<Vector<'py, Label>> {
        let (predictor, old) = (self.predictor()?, values::<Label>(labels)?);
        let resolved = self
            .call(labels.py(), None)
            .read(100 * old.len(), |_| old.iter().map(|&label| predictor.resolve(label)).collect());
        Ok(array_of(labels.py(), resolved?))
    }

    fn fixed_parameters(&self) -> &BTreeMap<String, String> {
        &self.identity.fixed
    }

    fn names(&self) -> Option<&Py<PyTuple>> {
        self.names.get()
    }

    /// Gives the features names, unless they have some.
    #[pyo3(signature = (names, /))]
    fn adopt_names(&self, names: Option<Py<PyTuple>>) {
        names.map(|names| self.names.set(names));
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

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.predictor()?;
        self.shared.labels(py)
    }

    fn events<'py>(&self, py: Python<'py>) -> PyResult<Vec<EventFields<'py>>> {
        self.predictor()?;
        let events = self.shared.version().events.clone();
        Ok(event_fields(py, events))
    }

    fn clusters<'py>(&self, py: Python<'py>) -> PyResult<Vec<ClusterFields<'py>>> {
        let predictor = self.predictor()?;
        let clusters =
            self.call(py, None).read(predictor.cycles(100), |_| Ok(predictor.clusters()))?;
        let fields = |ClusterInfo { label, weight, center, spread, reach, exemplar }| {
            (
                label,
                weight,
                array_of(py, center),
                spread,
                reach.map(|it| (it.size, it.extent)),
                exemplar,
            )
        };
        Ok(clusters.into_iter().map(fields).collect())
    }
}

#[inline]
fn cycles_to_learn(learner: &AnyLearner, chunk: Chunk<Input>) -> usize {
    match learner.cycles_for(chunk) {
        // A detached update copies the predictor, which one plain row never repays.
        ..=ONE_ROW_WITH_THE_GIL if chunk.matrix.height() == 1 => BRIEF,
        cycles => cycles,
    }
}

pub fn fading(half_life: Option<Dated<f64>>, max_gap: Option<Dated<f64>>) -> Result<Clock> {
    Clock::fading(half_life.map(Span::from), max_gap.map(Span::from))
}

pub fn wrong_kind<T>() -> Result<T> {
    Err(Error::Invalid("wrong kind of model".into()))
}

fn chunk<'a>(
    rows: &'a Given<'_>,
    weights: Option<&'a Array<'_>>,
    timestamps: &'a Option<Dated<Array<'_>>>,
    ids: Option<&'a Array<'_>>,
) -> PyResult<Chunk<'a, Input<'a>>> {
    let values = column(timestamps.as_ref().map(|(values, _)| values))?;
    let are_dates = matches!(timestamps, Some((_, true)));
    let timestamps = values.map(|values| Timestamps { values, are_dates });
    Ok(Chunk { matrix: rows.input()?, weights: column(weights)?, timestamps, ids: column(ids)? })
}

fn event_fields(py: Python<'_>, events: Vec<Event>) -> Vec<EventFields<'_>> {
    let fields = |Event { kind, cluster, others, time, weight, center }| {
        (kind.name(), cluster, others, (time.value, time.is_date), weight, array_of(py, center))
    };
    events.into_iter().map(fields).collect()
}
