//! What only Gaussian mixtures and fuzzy c-means have.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, prelude::*};
use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::mixture::fuzzy::{self, FuzzyCMeans, FuzzyCenters};
use shoal_core::mixture::gaussian::{
    Covariance, GaussianMixture, Gaussians, Given, Prior, Settings, Start,
};
use shoal_core::mixture::{Blend, shares};
use shoal_core::stream::Predictor;

use crate::arrays::{Array, Vector, array_of_rows, matrix, values, zeros};
use crate::error::OrRaise;
use crate::kmeans;
use crate::model::{Identity, Model, fading};

type Shaped = Option<(Vec<usize>, Vec<f64>)>;

fn shaped(array: Option<Array<'_>>) -> PyResult<Shaped> {
    array.map(|array| Ok((array.shape().to_vec(), values(&array)?.to_vec()))).transpose()
}

/// The concentration, the mean's weight, the degrees of freedom, the mean and the scale.
type PriorFields<'py> = (f64, f64, Option<f64>, Option<Array<'py>>, Option<Array<'py>>);

#[pyfunction]
#[pyo3(signature = (
    identity, *, n_components, covariance_type, reg_covar, prior, half_life, max_gap, seed,
    init_params, n_init, max_iter, tol, start, objective,
))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn gaussian_mixture(
    identity: Identity,
    n_components: usize,
    covariance_type: &str,
    reg_covar: f64,
    prior: Option<PriorFields<'_>>,
    half_life: Option<(f64, bool)>,
    max_gap: Option<(f64, bool)>,
    seed: u64,
    init_params: &str,
    n_init: usize,
    max_iter: usize,
    tol: f64,
    start: [Option<Array<'_>>; 3],
    objective: Option<f64>,
) -> PyResult<Model> {
    let prior = prior.map(|(concentration, mean_weight, freedom, mean, scale)| -> PyResult<_> {
        Ok(Prior {
            concentration,
            mean_weight,
            freedom,
            mean: shaped(mean)?,
            scale: shaped(scale)?,
        })
    });
    let [weights, means, precisions] = start.map(shaped);
    let settings = Settings {
        components: n_components,
        covariance: Covariance::named(covariance_type).or_raise()?,
        ridge: reg_covar,
        prior: prior.transpose()?,
        start: Start::named(init_params).or_raise()?,
        starts: n_init,
        given: Given { weights: weights?, means: means?, precisions: precisions?, objective },
        seed,
        max_iterations: max_iter,
        tolerance: tol,
    };
    let learner =
        fading(half_life, max_gap).and_then(|clock| GaussianMixture::new(settings, clock));
    Ok(Model::new(identity, AnyLearner::Gaussian(learner.or_raise()?)))
}

/// One version of a mixture.
#[pyclass(frozen, module = "shoal._core")]
pub struct Mixture(Arc<Gaussians>);

#[pymethods]
impl Mixture {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        model.predictor_as().map(Self)
    }

    fn weights<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        PyArray1::from_slice(py, &self.0.weights)
    }

    fn means<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, self.0.means.as_matrix())
    }

    /// "covariances", "precisions" or "factors".
    #[pyo3(signature = (name, /))]
    fn matrices<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let layout = self.0.covariance.layout(self.0.count(), self.0.width());
        Ok(py.detach(|| self.0.matrices(name)).into_pyarray(py).reshape(layout)?.into_any())
    }

    fn covariance_type(&self) -> String {
        format!("{:?}", self.0.covariance).to_lowercase()
    }

    /// The objectives, whether they converged, and the number of components that have rows.
    fn progress(&self) -> (Vec<f64>, bool, usize) {
        (self.0.objectives.to_vec(), self.0.has_converged, self.0.occupied())
    }
}

#[pyfunction]
#[pyo3(signature = (identity, *, n_clusters, m, half_life, max_gap, seed, init, max_iter, tol))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn fuzzy_cmeans(
    identity: Identity,
    n_clusters: usize,
    m: f64,
    half_life: Option<(f64, bool)>,
    max_gap: Option<(f64, bool)>,
    seed: u64,
    init: kmeans::Start<'_>,
    max_iter: usize,
    tol: f64,
) -> PyResult<Model> {
    let settings = fuzzy::Settings {
        clusters: n_clusters,
        fuzziness: m,
        max_iterations: max_iter,
        tolerance: tol,
    };
    let init = init.into_init(1)?;
    let learner =
        fading(half_life, max_gap).and_then(|clock| FuzzyCMeans::new(settings, init, seed, clock));
    Ok(Model::new(identity, AnyLearner::Fuzzy(learner.or_raise()?)))
}

/// The centres, the partition coefficient and the iterations.
#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn fuzzy_centers<'py>(
    py: Python<'py>,
    model: &Model,
) -> PyResult<(Bound<'py, PyAny>, f64, usize)> {
    let found = model.predictor_as::<FuzzyCenters>()?;
    Ok((
        array_of_rows(py, found.centers.as_matrix())?,
        found.partition_coefficient,
        found.iterations,
    ))
}

#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn fuzzy_distinct(py: Python<'_>, model: &Model) -> PyResult<usize> {
    let found = model.predictor_as::<FuzzyCenters>()?;
    Ok(py.detach(|| found.distinct()))
}

/// Each row's share in each cluster of a soft model.
#[pyfunction]
#[pyo3(signature = (model, rows, n_jobs, /))]
pub fn soft_labels<'py>(
    model: &Model,
    rows: &Array<'py>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    match model.try_predictor_as::<FuzzyCenters>()? {
        Some(centers) => shares_in(&*centers, model, rows, n_jobs),
        None => shares_in(&*model.predictor_as::<Gaussians>()?, model, rows, n_jobs),
    }
}

fn shares_in<'py>(
    blend: &impl Blend,
    model: &Model,
    rows: &Array<'py>,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, matrix) = (rows.py(), matrix(rows)?);
    let mut found = zeros(py, [matrix.height, blend.count()], "the matrix of memberships")?;
    let out = found.as_slice_mut()?;
    model
        .call(py, n_jobs)
        .read(blend.cycles(matrix.height), |control| shares(blend, matrix, out, control))?;
    Ok(found.as_any().clone())
}
