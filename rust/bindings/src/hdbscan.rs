//! What only HDBSCAN has.

use std::sync::Arc;

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::hierarchy::hdbscan::{Densities, Hdbscan, Selection};
use shoal_core::neighbors::Algorithm;
use shoal_core::stream::{Edition, Label, Predictor};

use crate::arrays::{Array, Vector, array_of, array_of_rows, matrix, zeros};
use crate::error::OrRaise;
use crate::model::{Identity, Model};
use crate::neighbors::{NamedMetric, metric_if_any};
use crate::run::Call;
use crate::summary::Summary;

#[pyfunction]
#[pyo3(signature = (
    identity, summary, metric, *, min_samples, min_cluster_size, alpha, takes_leaves, allows_root,
    epsilon, max_cluster_size, finds_medoids, algorithm,
))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn hdbscan(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    min_samples: f64,
    min_cluster_size: f64,
    alpha: f64,
    takes_leaves: bool,
    allows_root: bool,
    epsilon: f64,
    max_cluster_size: f64,
    finds_medoids: bool,
    algorithm: &str,
) -> PyResult<Model> {
    let selection = Selection { takes_leaves, allows_root, epsilon, most_weight: max_cluster_size };
    let (metric, algorithm) = (metric_if_any(metric)?, Algorithm::named(algorithm).or_raise()?);
    let method = Hdbscan {
        metric,
        min_samples,
        min_cluster_size,
        alpha,
        selection,
        finds_medoids,
        algorithm,
    };
    summary.model(identity, AnyLearner::Hdbscan, method)
}

/// One version of an HDBSCAN model.
#[pyclass(frozen, module = "shoal._core")]
pub struct DensityTree(Arc<Edition<Densities>>);

#[pymethods]
impl DensityTree {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        model.predictor_as().map(Self)
    }

    fn probabilities<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        array_of(py, py.detach(|| self.0.fitted.probabilities()))
    }

    fn outlier_scores<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        array_of(py, py.detach(|| self.0.fitted.outlier_scores()))
    }

    fn core_distances<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        array_of(py, self.0.fitted.core_distances())
    }

    fn persistences<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        let all = py.detach(|| self.0.fitted.persistences());
        array_of(py, self.0.order().into_iter().map(|piece| all[piece]).collect())
    }

    fn condensed_tree<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, py.detach(|| self.0.fitted.condensed_tree()).as_matrix())
    }

    fn spanning_tree<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, py.detach(|| self.0.fitted.spanning_tree()).as_matrix())
    }

    #[pyo3(signature = (are_medoids, /))]
    fn centers<'py>(&self, py: Python<'py>, are_medoids: bool) -> PyResult<Bound<'py, PyAny>> {
        let centers = py.detach(|| self.0.fitted.centers(are_medoids)).or_raise()?;
        array_of_rows(py, self.0.arrange(&centers).as_matrix())
    }

    #[pyo3(signature = (radius, least_weight, /))]
    fn labels_at<'py>(
        &self,
        py: Python<'py>,
        radius: f64,
        least_weight: f64,
    ) -> Vector<'py, Label> {
        array_of(py, py.detach(|| self.0.fitted.labels_at(radius, least_weight)))
    }

    #[pyo3(signature = (rows, n_jobs, /))]
    fn memberships<'py>(
        &self,
        rows: &Array<'py>,
        n_jobs: Option<isize>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, matrix, order) = (rows.py(), matrix(rows)?, self.0.order());
        let mut found = zeros(py, [matrix.height, order.len()], "the matrix of memberships")?;
        let out = found.as_slice_mut()?;
        let cycles = self.0.fitted.cycles(matrix.height).saturating_add(100 * out.len());
        Call { estimator: "HDBSCAN", ..Call::plain(py, n_jobs) }
            .read(cycles, |control| self.0.fitted.memberships(matrix, &order, out, control))?;
        Ok(found.as_any().clone())
    }
}
