//! What only medoids and medians have.

use std::sync::Arc;

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::base::{Error, Points, Values};
use shoal_core::partition::Prototypes as Fitted;
use shoal_core::partition::medians::{self, Medians};
use shoal_core::partition::medoids::{self, Medoids, Search};
use shoal_core::stream::{Edition, Predictor};

use crate::arrays::{Array, Vector, array_of, array_of_rows, matrix};
use crate::error::OrRaise;
use crate::model::{Identity, Model};
use crate::neighbors::{NamedMetric, distances, metric_if_any};
use crate::run::Call;
use crate::summary::Summary;

#[derive(FromPyObject)]
pub enum Start<Given> {
    Named(String),
    Given(Given),
}

/// `size` is that of CLARA's samples, or the patience of CLARANS.
#[pyfunction]
#[pyo3(name = "medoids", signature = (identity, summary, metric, *, n_clusters, method, size, init, n_init, max_iter, seed))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn new_medoids(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    n_clusters: usize,
    method: &str,
    size: usize,
    init: Start<Vec<i64>>,
    n_init: usize,
    max_iter: usize,
    seed: u64,
) -> PyResult<Model> {
    let search = match method {
        "pam" => Search::Pam,
        "clara" => Search::Clara(size),
        "clarans" => Search::Clarans(size),
        _ => Search::FasterPam,
    };
    let start = match init {
        Start::Given(rows) => medoids::Start::Given(rows),
        Start::Named(name) if name == "build" => medoids::Start::Build,
        Start::Named(name) if name == "random" => medoids::Start::Random,
        Start::Named(_) => medoids::Start::PlusPlus,
    };
    let metric = metric_if_any(metric)?;
    let method = Medoids {
        metric,
        clusters: n_clusters,
        search,
        start,
        runs: n_init,
        max_passes: max_iter,
        seed,
    };
    summary.model(identity, AnyLearner::Medoids, method)
}

#[pyfunction]
#[pyo3(name = "medians", signature = (identity, summary, *, n_clusters, init, n_init, max_iter, tol, seed))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn new_medians(
    identity: Identity,
    summary: Summary,
    n_clusters: usize,
    init: Start<Array<'_>>,
    n_init: usize,
    max_iter: usize,
    tol: f64,
    seed: u64,
) -> PyResult<Model> {
    let start = match init {
        Start::Given(centers) => medians::Start::Given(matrix(&centers)?.into()),
        Start::Named(name) if name == "random" => medians::Start::Random,
        Start::Named(_) => medians::Start::Robust,
    };
    let method = Medians {
        clusters: n_clusters,
        start,
        runs: n_init,
        max_iterations: max_iter,
        tolerance: tol,
        seed,
    };
    summary.model(identity, AnyLearner::Medians, method)
}

/// One version of such a model. All is in the order of the labels.
#[pyclass(frozen, module = "shoal._core")]
pub struct Prototypes(Arc<Edition<Fitted>>, String);

#[pymethods]
impl Prototypes {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        Ok(Self(model.predictor_as()?, model.name().into()))
    }

    /// `None` if distances were given.
    fn centers<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let order = self.0.order();
        self.0
            .fitted
            .cloud()
            .map(|cloud| array_of_rows(py, cloud.select(order).given()))
            .transpose()
    }

    /// Where the medoids were among the fitted rows, or in the stream.
    fn positions<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        let positions =
            self.0.clusters().into_iter().map(|it| it.exemplar.map_or(-1, |at| at as i64));
        array_of(py, positions.collect())
    }

    /// The inertia and the iterations.
    fn progress(&self) -> (f64, usize) {
        (self.0.fitted.inertia(), self.0.fitted.iterations)
    }

    /// `None` if distances were given.
    #[pyo3(signature = (rows, n_jobs, /))]
    fn transform<'py>(
        &self,
        rows: &Array<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (call, matrix) = (Call::new(rows.py(), &self.1, n_jobs), matrix(rows)?);
        Error::unless_width(matrix.width, self.0.width()).or_raise_for(&self.1)?;
        let Some(cloud) = self.0.fitted.cloud() else { return Ok(None) };
        let points: Points = self.0.arrange(&cloud.placed());
        distances(call, matrix, points, cloud.metric(), matches!(matrix.values, Values::F32(_)))
            .map(Some)
    }
}
