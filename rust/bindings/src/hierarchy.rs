//! What only dendrograms have: linkage, BIRCH and DIANA.

use std::sync::Arc;

use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::base::{Control, Result};
use shoal_core::hierarchy::linkage::{Linkage, Links, of_condensed};
use shoal_core::hierarchy::{Cut, Cuts, Hierarchy, Strategy};
use shoal_core::stream::{Chunk, Edition, Grain, Label};

use crate::arrays::{Array, Vector, array_of, matrix, values, zeros};
use crate::error::OrRaise;
use crate::model::{Identity, Model};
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
