//! What only DBSCAN has: its constructors, deletion, and reads of its points.

use std::sync::Arc;

use pyo3::prelude::*;
use shoal_core::base::{Control, Result};
use shoal_core::density::{Dbscan, Distances, PointType, Precomputed, Settings, Window};
use shoal_core::neighbors::Algorithm;
use shoal_core::stream::{Clock, Label, Span};
use shoal_core::{AnyLearner, density};

use crate::arrays::{Array, Vector, array_of, array_of_rows, column, matrix, values};
use crate::error::OrRaise;
use crate::model::{Identity, Model, wrong_kind};
use crate::neighbors::{NamedMetric, metric_named};
use crate::run::Call;

#[pyfunction]
#[pyo3(signature = (
    identity, eps, min_samples, metric, *, algorithm = "auto", has_ids = false, window = None,
    max_age = None, max_gap = None,
))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn dbscan(
    identity: Identity,
    eps: f64,
    min_samples: u64,
    metric: NamedMetric,
    algorithm: &str,
    has_ids: bool,
    window: Option<usize>,
    max_age: Option<(f64, bool)>,
    max_gap: Option<(f64, bool)>,
) -> PyResult<Model> {
    let (metric, algorithm) = (metric_named(metric)?, Algorithm::named(algorithm).or_raise()?);
    let clock = Clock::expiring(max_age.map(Span::from), max_gap.map(Span::from)).or_raise()?;
    let settings = Settings { metric, eps, min_samples, window, has_ids, algorithm };
    Ok(Model::new(identity, AnyLearner::Dbscan(Dbscan::new(settings, clock).or_raise()?)))
}

#[pyfunction]
#[pyo3(signature = (model, ids, n_jobs, /))]
pub fn dbscan_delete(model: &Model, ids: &Array<'_>, n_jobs: Option<isize>) -> PyResult<()> {
    let (call, ids) = (model.call(ids.py(), n_jobs), values(ids)?);
    let cycles = |learner: &AnyLearner| match learner {
        AnyLearner::Dbscan(learner) => learner.cycles_to_change(ids.len(), 0),
        _ => 0,
    };
    let delete = |learner: &mut AnyLearner, control: &Control| match learner {
        AnyLearner::Dbscan(learner) => learner.delete(ids, control),
        _ => wrong_kind(),
    };
    model.shared.write(call, cycles, delete, |events, _| (events.into(), ()))
}

/// For each row of the last chunk: 0 for noise, 1 for a border and 2 for a core.
#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn dbscan_types<'py>(py: Python<'py>, model: &Model) -> PyResult<Vector<'py, u8>> {
    let codes = |types: &[PointType]| array_of(py, types.iter().map(|it| *it as u8).collect());
    match model.try_predictor_as::<Precomputed>()? {
        Some(precomputed) => Ok(codes(precomputed.types())),
        None => Ok(codes(model.predictor_as::<Window>()?.last_types())),
    }
}

/// The points of one version of a model.
#[pyclass(frozen, module = "shoal._core")]
pub struct Points(Arc<Window>);

impl Points {
    /// Runs a pass over all points.
    fn read<T: Send>(
        &self,
        py: Python<'_>,
        read: impl FnOnce(&Window) -> Result<T> + Send,
    ) -> PyResult<T> {
        let call = Call::plain(py, None);
        call.read(self.0.len(), |_| read(&self.0))
    }
}

#[pymethods]
impl Points {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        model.predictor_as().map(Self)
    }

    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i64>> {
        Ok(array_of(py, self.read(py, |window| Ok(window.live_ids()))?))
    }

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, Label>> {
        Ok(array_of(py, self.read(py, |window| Ok(window.live_labels()))?))
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, self.read(py, Window::live_rows)?.given())
    }

    #[pyo3(signature = (ids, /))]
    fn labels_of<'py>(&self, ids: &Array<'py>) -> PyResult<Vector<'py, Label>> {
        let (py, ids) = (ids.py(), values(ids)?);
        let call = Call::plain(py, None);
        let cycles = 200 * ids.len() + self.0.cycles_to_prepare();
        Ok(array_of(py, call.read(cycles, |_| self.0.labels_of(ids))?))
    }

    fn last_ids<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        array_of(py, self.0.last_ids())
    }

    fn last_cores<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, self.read(py, Window::last_cores)?.given())
    }
}

#[pyfunction]
#[pyo3(signature = (identity, eps, min_samples, /))]
pub fn precomputed(identity: Identity, eps: f64, min_samples: u64) -> Model {
    Model::new(identity, AnyLearner::Precomputed(Precomputed::new(eps, min_samples)))
}

/// The width, and the starts, columns and values of compressed rows.
type Sparse<'py> = (usize, Array<'py>, Array<'py>, Array<'py>);

fn distances<'a>((width, starts, columns, entries): &'a Sparse<'_>) -> PyResult<Distances<'a>> {
    let (starts, columns) = (values(starts)?, values(columns)?);
    Ok(Distances::Sparse { width: *width, starts, columns, values: values(entries)? })
}

#[pyfunction]
#[pyo3(signature = (model, matrix, weights, n_jobs, /))]
pub fn precomputed_fit(
    py: Python<'_>,
    model: &Model,
    matrix: Sparse<'_>,
    weights: Option<&Array<'_>>,
    n_jobs: Option<isize>,
) -> PyResult<()> {
    let (distances, weights) = (distances(&matrix)?, column(weights)?);
    let fit = |learner: &mut AnyLearner, control: &Control| match learner {
        AnyLearner::Precomputed(learner) => learner.cluster(distances, weights, control),
        _ => wrong_kind(),
    };
    model.shared.write(
        model.call(py, n_jobs),
        |_| usize::MAX,
        fit,
        |outcome, _| (outcome.into(), ()),
    )
}

/// The label of each row of a sparse matrix, and its distance to the nearest core.
#[pyfunction]
#[pyo3(signature = (model, matrix, n_jobs, /))]
pub fn precomputed_place<'py>(
    py: Python<'py>,
    model: &Model,
    matrix: Sparse<'_>,
    n_jobs: Option<isize>,
) -> PyResult<(Vector<'py, Label>, Vector<'py, f64>)> {
    let (predictor, distances) = (model.predictor_as::<Precomputed>()?, distances(&matrix)?);
    let places =
        model.call(py, n_jobs).interruptibly(|control| predictor.place(distances, control))?;
    let (labels, nearest) = places.into_iter().unzip();
    Ok((array_of(py, labels), array_of(py, nearest)))
}

#[pyfunction]
#[pyo3(signature = (rows, min_samples, metric, n_jobs, /))]
pub fn suggest_eps(
    rows: &Array<'_>,
    min_samples: usize,
    metric: NamedMetric,
    n_jobs: Option<isize>,
) -> PyResult<f64> {
    let (matrix, metric) = (matrix(rows)?, metric_named(metric)?);
    let call = Call::new(rows.py(), "suggest_eps", n_jobs);
    call.interruptibly(|control| density::suggest_eps(matrix, metric, min_samples, control))
}
