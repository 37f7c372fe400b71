//! What only the k-means family has: its constructor, and reads of its centres.

use std::sync::Arc;

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::base::{Error, Input, Matrix, Points, Result};
use shoal_core::distance::Metric;
use shoal_core::partition::kmeans::{
    Codebook, Init, KMeans, Method, MiniBatches, Settings, SparseCodebook,
};
use shoal_core::partition::{Bisecting, Bisections, Seeding};
use shoal_core::stream::{Edition, Predictor};

use crate::arrays::{Array, Given, array_of_rows, column, matrix, zeros};
use crate::error::OrRaise;
use crate::model::{Identity, Model, fading};
use crate::neighbors::distances;
use crate::summary::Summary;

#[derive(FromPyObject)]
pub enum Start<'py> {
    Named(String),
    Given(Vec<Array<'py>>),
}

impl Start<'_> {
    pub fn into_init(self, starts: usize) -> PyResult<Init> {
        Ok(match self {
            Self::Named(name) => {
                Init::Seeded { seeding: Seeding::named(&name).or_raise()?, starts }
            }
            Self::Given(starts) => {
                let copy = |start| Ok(Points::from(matrix(start)?));
                Init::Given(starts.iter().map(copy).collect::<PyResult<_>>()?)
            }
        })
    }
}

#[pyfunction]
#[pyo3(signature = (
    identity, *, n_clusters, metric, half_life, max_gap, seed, init = None, n_init = 1, max_iter = 1,
    tol = 0.0, relocates = true, batches = None,
))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn kmeans(
    identity: Identity,
    n_clusters: usize,
    metric: &str,
    half_life: Option<(f64, bool)>,
    max_gap: Option<(f64, bool)>,
    seed: u64,
    init: Option<Start<'_>>,
    n_init: usize,
    max_iter: usize,
    tol: f64,
    relocates: bool,
    batches: Option<(usize, usize, Option<usize>)>,
) -> PyResult<Model> {
    let method = match (&init, batches) {
        (None, _) => Method::Online,
        (Some(_), None) => Method::Lloyd,
        (Some(_), Some((size, seeding_size, patience))) => {
            Method::MiniBatch(MiniBatches { size, seeding_size, patience })
        }
    };
    let init = init.unwrap_or(Start::Named("k-means++".into())).into_init(n_init)?;
    let build = || -> Result<KMeans> {
        let settings = Settings {
            clusters: n_clusters,
            metric: Metric::named(metric, 2.0)?,
            method,
            init,
            seed,
            max_iterations: max_iter,
            tolerance: tol,
            relocates,
        };
        KMeans::new(settings, fading(half_life, max_gap)?)
    };
    Ok(Model::new(identity, AnyLearner::KMeans(build().or_raise()?)))
}

#[pyfunction]
#[pyo3(signature = (identity, summary, *, n_clusters, metric, init, n_init, seed, max_iter, tol, goes_by_weight))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn bisecting(
    identity: Identity,
    summary: Summary,
    n_clusters: usize,
    metric: &str,
    init: &str,
    n_init: usize,
    seed: u64,
    max_iter: usize,
    tol: f64,
    goes_by_weight: bool,
) -> PyResult<Model> {
    let method = Bisecting {
        clusters: n_clusters,
        metric: Metric::named(metric, 2.0).or_raise()?,
        seeding: Seeding::named(init).or_raise()?,
        starts: n_init,
        seed,
        max_iterations: max_iter,
        tolerance: tol,
        goes_by_weight,
    };
    summary.model(identity, AnyLearner::Bisecting, method)
}

fn codebook_of(model: &Model) -> PyResult<Arc<Codebook>> {
    match model.try_predictor_as::<Edition<Bisections>>()? {
        Some(edition) => Ok(edition.fitted.codebook.clone()),
        None => model.predictor_as(),
    }
}

/// Also the centres in the order of their labels, if that is another.
fn arranged_codebook_of(model: &Model) -> PyResult<(Arc<Codebook>, Option<Points>)> {
    let Some(edition) = model.try_predictor_as::<Edition<Bisections>>()? else {
        return Ok((model.predictor_as()?, None));
    };
    let codebook = edition.fitted.codebook.clone();
    Ok((codebook.clone(), Some(edition.arrange(codebook.centers()))))
}

/// The centres, and whether every row so far was float32.
#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn kmeans_centers<'py>(py: Python<'py>, model: &Model) -> PyResult<(Bound<'py, PyAny>, bool)> {
    if let Some(sparse) = model.try_predictor_as::<SparseCodebook>()? {
        let mut centers = zeros(py, [sparse.count(), sparse.width()], "the matrix of centres")?;
        sparse.write_centers(centers.as_slice_mut()?);
        return Ok((centers.as_any().clone(), sparse.is_float32));
    }
    let (codebook, arranged) = arranged_codebook_of(model)?;
    let centers = arranged.as_ref().unwrap_or(codebook.centers());
    Ok((array_of_rows(py, centers.as_matrix())?, codebook.is_float32))
}

/// The inertia, the iterations, the steps, and the number of clusters that have weight.
#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn kmeans_progress(model: &Model) -> PyResult<(f64, usize, u64, usize)> {
    if let Some(sparse) = model.try_predictor_as::<SparseCodebook>()? {
        return Ok((sparse.inertia, sparse.iterations, sparse.steps, sparse.occupied()));
    }
    let codebook = codebook_of(model)?;
    Ok((codebook.inertia, codebook.iterations, codebook.steps, codebook.occupied()))
}

/// The rows, if both they and the model are dense.
fn dense_pair<'a>(model: &Model, input: Input<'a>) -> PyResult<Option<Matrix<'a>>> {
    let is_sparse = model.try_predictor_as::<SparseCodebook>()?.is_some();
    Ok(if let (Input::Dense(matrix), false) = (input, is_sparse) { Some(matrix) } else { None })
}

#[pyfunction]
#[pyo3(signature = (model, rows, weights, n_jobs, /))]
pub fn kmeans_cost(
    model: &Model,
    rows: Given<'_>,
    weights: Option<&Array<'_>>,
    n_jobs: Option<isize>,
) -> PyResult<f64> {
    let (call, input, weights) = (model.call(rows.py(), n_jobs), rows.input()?, column(weights)?);
    let Some(matrix) = dense_pair(model, input)? else {
        let sparse = model.sparse_codebook()?;
        return call.read(sparse.cycles_for(input), |control| sparse.cost(input, weights, control));
    };
    let codebook = codebook_of(model)?;
    call.read(codebook.cycles(matrix.height), |control| codebook.cost(matrix, weights, control))
}

/// The distances to all centres, in the float type of the rows.
#[pyfunction]
#[pyo3(signature = (model, rows, n_jobs, /))]
pub fn kmeans_transform<'py>(
    model: &Model,
    rows: Given<'py>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let (call, input) = (model.call(rows.py(), n_jobs), rows.input()?);
    let Some(matrix) = dense_pair(model, input)? else {
        let sparse = model.sparse_codebook()?;
        let mut found =
            zeros(call.py, [input.height(), sparse.count()], "the matrix of distances")?;
        let out = found.as_slice_mut()?;
        call.read(sparse.cycles_for(input), |control| sparse.transform(input, out, control))?;
        let found = found.as_any().clone();
        return if input.is_float32() {
            found.call_method1("astype", ("float32",))
        } else {
            Ok(found)
        };
    };
    let (codebook, arranged) = arranged_codebook_of(model)?;
    Error::unless_width(matrix.width, codebook.width()).or_raise_for(model.name())?;
    let centers = arranged.unwrap_or_else(|| codebook.centers().clone());
    distances(call, matrix, centers, codebook.metric, input.is_float32())
}
