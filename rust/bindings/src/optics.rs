//! What only OPTICS has.

use std::sync::Arc;

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::hierarchy::optics::{Extraction, Optics, Plot, Size};
use shoal_core::stream::{Edition, Label};

use crate::arrays::{Vector, array_of};
use crate::model::{Identity, Model};
use crate::neighbors::{NamedMetric, metric_if_any};
use crate::run::Call;
use crate::summary::Summary;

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
