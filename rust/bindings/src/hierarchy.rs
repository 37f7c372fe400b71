//! What only the hierarchies have.

use std::sync::Arc;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::base::{Control, Result};
use shoal_core::hierarchy::hdbscan::{Densities, Hdbscan, Selection};
use shoal_core::hierarchy::linkage::{Linkage, Links, of_condensed};
use shoal_core::hierarchy::optics::{Extraction, Optics, Plot, Size};
use shoal_core::hierarchy::{Cut, Cuts, Hierarchy, Strategy};
use shoal_core::neighbors::Algorithm;
use shoal_core::stream::{Chunk, Edition, Grain, Label, Predictor};

use crate::arrays::{array_of, array_of_rows, matrix, values, zeros};
use crate::error::OrRaise;
use crate::model::{Array, Identity, Model, Vector};
use crate::neighbors::{NamedMetric, metric_if_any};
use crate::run::Call;
use crate::summary::Summary;

/// An integer is a number of clusters, and a float is a height.
#[derive(FromPyObject)]
pub enum Where {
    Count(usize),
    Height(f64),
}

impl From<Where> for Cut {
    fn from(cut: Where) -> Self {
        match cut {
            Where::Count(count) => Self::Count(count),
            Where::Height(height) => Self::Height(height),
        }
    }
}

/// `connectivity` is a number of rows, and pairs of them. With a `threshold` this is BIRCH.
#[pyfunction]
#[pyo3(signature = (identity, summary, metric, cut, linkage, connectivity, threshold = None, /))]
pub fn agglomerative(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    cut: Where,
    linkage: &str,
    connectivity: Option<(usize, Array<'_>)>,
    threshold: Option<f64>,
) -> PyResult<Model> {
    let connectivity = connectivity.map(|(rows, pairs)| -> PyResult<_> {
        Ok((rows, Arc::new(Links(values(&pairs)?.as_chunks().0.to_vec()))))
    });
    let strategy = Strategy::Merge {
        linkage: Linkage::named(linkage).or_raise()?,
        connectivity: connectivity.transpose()?,
    };
    let grain = threshold.map_or(Grain::Rows, |radius| Grain::Variance(radius * radius));
    let method = Hierarchy { metric: metric_if_any(metric)?, strategy, cut: cut.into(), grain };
    summary.model(identity, AnyLearner::Hierarchy, method)
}

#[pyfunction]
#[pyo3(signature = (identity, summary, metric, cut, is_whole, /))]
pub fn divisive(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    cut: Where,
    is_whole: bool,
) -> PyResult<Model> {
    let (strategy, grain) = (Strategy::Divide { is_whole }, Grain::Rows);
    let method = Hierarchy { metric: metric_if_any(metric)?, strategy, cut: cut.into(), grain };
    summary.model(identity, AnyLearner::Hierarchy, method)
}

fn linkage_matrix<'py>(
    call: Call<'py, '_>,
    rows: usize,
    write: impl FnOnce(&mut [f64], &Control) -> Result<()> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let mut found = zeros(call.py, [rows - 1, 4], "the linkage matrix")?;
    let out = found.as_slice_mut()?;
    call.interruptibly(|control| write(out, control))?;
    Ok(found.as_any().clone())
}

/// The linkage matrix of rows, of a square matrix, or of a condensed one if that is 1-d.
#[pyfunction]
#[pyo3(signature = (data, method, metric, n_jobs, /))]
pub fn linkage<'py>(
    data: &Array<'py>,
    method: &str,
    metric: NamedMetric,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let (call, linkage) = (Call::plain(data.py(), n_jobs), Linkage::named(method).or_raise()?);
    if data.ndim() == 1 {
        let values = values(data)?;
        let tree = call.interruptibly(|control| of_condensed(linkage, values, control))?;
        return linkage_matrix(call, tree.rows(), |out, _| {
            tree.write_matrix(out);
            Ok(())
        });
    }
    let (matrix, metric) = (matrix(data)?, metric_if_any(metric)?);
    let method = Hierarchy {
        metric,
        strategy: Strategy::Merge { linkage, connectivity: None },
        cut: Cut::Count(1),
        grain: Grain::Rows,
    };
    let cuts =
        call.interruptibly(|control| method.build(Chunk::plain(matrix, None), None, control))?;
    linkage_matrix(call, cuts.rows(), |out, control| cuts.write_matrix(out, control))
}

/// One version of an agglomerative or divisive model.
#[pyclass(frozen, module = "shoal._core")]
pub struct Dendrogram(Arc<Edition<Cuts>>);

#[pymethods]
impl Dendrogram {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        model.predictor_as().map(Self)
    }

    /// The number of clusters, that of the parts of the connectivity, and that of the leaves.
    fn counts(&self) -> (usize, usize, usize) {
        (self.0.order().len(), self.0.fitted.connected_parts, self.0.fitted.rows())
    }

    #[pyo3(signature = (n_jobs, /))]
    fn matrix<'py>(&self, py: Python<'py>, n_jobs: Option<isize>) -> PyResult<Bound<'py, PyAny>> {
        linkage_matrix(Call::plain(py, n_jobs), self.0.fitted.rows(), |out, control| {
            self.0.fitted.write_matrix(out, control)
        })
    }

    #[pyo3(signature = (cut, n_jobs, /))]
    fn cut<'py>(
        &self,
        py: Python<'py>,
        cut: Where,
        n_jobs: Option<isize>,
    ) -> PyResult<Vector<'py, Label>> {
        Ok(array_of(
            py,
            Call::plain(py, n_jobs)
                .interruptibly(|control| self.0.fitted.cut(cut.into(), control))?,
        ))
    }

    #[pyo3(signature = (n_jobs, /))]
    fn coefficient(&self, py: Python<'_>, n_jobs: Option<isize>) -> PyResult<f64> {
        Call::plain(py, n_jobs).interruptibly(|control| self.0.fitted.coefficient(control))
    }
}

#[pyfunction]
#[pyo3(signature = (
    identity, summary, metric, *, min_samples, min_cluster_size, alpha, takes_leaves, allows_root, epsilon,
    max_cluster_size, finds_medoids, algorithm,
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

/// An integer is a weight, and a float is a share of all.
#[derive(FromPyObject)]
pub enum Amount {
    Weight(u64),
    Share(f64),
}

impl From<Amount> for Size {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Weight(weight) => Self::Weight(weight as f64),
            Amount::Share(share) => Self::Share(share),
        }
    }
}

/// `eps`, or else `xi`, `min_cluster_size` and `predecessor_correction`.
#[derive(FromPyObject)]
pub enum Method {
    Dbscan(f64),
    Xi(f64, Option<Amount>, bool),
}

impl From<Method> for Extraction {
    fn from(method: Method) -> Self {
        match method {
            Method::Dbscan(eps) => Self::Dbscan(eps),
            Method::Xi(xi, size, corrects) => {
                Self::Xi { xi, min_cluster_size: size.map(Size::from), corrects }
            }
        }
    }
}

#[pyfunction]
#[pyo3(signature = (identity, summary, metric, min_samples, max_eps, method, /))]
pub fn optics(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    min_samples: Amount,
    max_eps: f64,
    method: Method,
) -> PyResult<Model> {
    let method = Optics {
        metric: metric_if_any(metric)?,
        min_samples: min_samples.into(),
        max_eps,
        extraction: method.into(),
    };
    summary.model(identity, AnyLearner::Optics, method)
}

/// One version of an OPTICS model.
#[pyclass(frozen, module = "shoal._core")]
pub struct ReachabilityPlot(Arc<Edition<Plot>>);

#[pymethods]
impl ReachabilityPlot {
    #[new]
    #[pyo3(signature = (model, /))]
    fn new(model: &Model) -> PyResult<Self> {
        model.predictor_as().map(Self)
    }

    fn ordering<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        array_of(py, self.0.fitted.ordering())
    }

    fn predecessors<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        array_of(py, self.0.fitted.predecessors())
    }

    fn core_distances<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        array_of(py, self.0.fitted.core_distances())
    }

    fn reachabilities<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        array_of(py, self.0.fitted.reachabilities())
    }

    /// The ends of one valley after another.
    fn hierarchy<'py>(&self, py: Python<'py>) -> Option<Vector<'py, i64>> {
        self.0.fitted.hierarchy().map(|valleys| {
            array_of(py, valleys.as_flattened().iter().map(|&at| at as i64).collect())
        })
    }

    #[pyo3(signature = (method, /))]
    fn extract<'py>(&self, py: Python<'py>, method: Method) -> PyResult<Vector<'py, Label>> {
        Ok(array_of(
            py,
            Call::plain(py, None)
                .interruptibly(|control| self.0.fitted.extract(method.into(), control))?,
        ))
    }
}
