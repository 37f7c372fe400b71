//! What the models with a bounded summary share, and DenStream, which has nothing more.

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::density::DenStream;
use shoal_core::stream::{BatchMethod, Label, Streaming, Summarised};

use crate::arrays::{Vector, array_of, array_of_rows};
use crate::error::OrRaise;
use crate::model::{Identity, Model, fading};
use crate::neighbors::{NamedMetric, metric_named};

type Span = Option<(f64, bool)>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Summary {
    max_subclusters: usize,
    half_life: Span,
    max_gap: Span,
    compute_labels: bool,
}

impl Summary {
    pub fn model<Method: BatchMethod>(
        self,
        identity: Identity,
        kind: fn(Summarised<Method>) -> AnyLearner,
        method: Method,
    ) -> PyResult<Model> {
        let clock = fading(self.half_life, self.max_gap).or_raise()?;
        let streaming =
            Streaming { budget: self.max_subclusters, clock, labels_rows: self.compute_labels };
        Ok(Model::new(identity, kind(Summarised::new(method, streaming))))
    }
}

#[pyfunction]
#[pyo3(signature = (identity, summary, metric, eps, min_weight, /))]
pub fn denstream(
    identity: Identity,
    summary: Summary,
    metric: NamedMetric,
    eps: f64,
    min_weight: f64,
) -> PyResult<Model> {
    summary.model(
        identity,
        AnyLearner::DenStream,
        DenStream { metric: metric_named(metric)?, eps, min_weight },
    )
}

/// The centres, the weights and the labels of what was last clustered, unless that was rows.
#[pyfunction]
#[pyo3(signature = (model, /))]
#[expect(clippy::type_complexity)]
pub fn subclusters<'py>(
    py: Python<'py>,
    model: &Model,
) -> PyResult<Option<(Bound<'py, PyAny>, Vector<'py, f64>, Vector<'py, Label>)>> {
    let predictor = model.predictor()?;
    let Some(parts) = predictor.parts() else { return Ok(None) };
    let centers = array_of_rows(py, parts.centers.as_matrix())?;
    Ok(Some((centers, array_of(py, parts.weights.clone()), array_of(py, parts.labels.clone()))))
}
