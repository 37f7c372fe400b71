//! A model to bytes and back.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::{Deserialize, Serialize};
use shoal_core::AnyLearner;
use shoal_core::base::encoding::{damaged, seal, unseal};
use shoal_core::stream::{Event, Labels};

use crate::arrays::labels_in;
use crate::error::OrRaise;
use crate::model::{Identity, Model};
use crate::shared::Shared;

#[derive(Serialize, Deserialize)]
struct File {
    /// The estimator's class and parameters, as JSON.
    header: String,
    model: Option<Saved>,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    identity: Identity,
    learner: AnyLearner,
    labels: Labels,
    events: Vec<Event>,
}

#[pyfunction]
#[pyo3(signature = (header, model, /))]
pub fn encode<'py>(
    py: Python<'py>,
    header: String,
    model: Option<&Model>,
) -> PyResult<Bound<'py, PyBytes>> {
    let model = model.map(|model| snapshot(py, model)).transpose()?;
    Ok(PyBytes::new(py, &py.detach(move || seal(&File { header, model }))))
}

fn snapshot(py: Python<'_>, model: &Model) -> PyResult<Saved> {
    let learner = model.shared.lock(py)?;
    let labels = labels_in(&model.shared.labels(model.call(py, None))?)?;
    let (identity, events) = (model.identity.clone(), model.shared.version().events.clone());
    Ok(Saved { identity, learner: learner.clone(), labels, events })
}

#[pyfunction]
#[pyo3(signature = (data, /))]
pub fn decode(py: Python<'_>, data: &[u8]) -> PyResult<(String, Option<Model>)> {
    let File { header, model } = py.detach(|| unseal(data)).or_raise()?;
    let restore = |Saved { identity, learner, labels, events }| {
        if !learner.is_sound() {
            return Err(damaged("its parts do not fit together"));
        }
        Ok(Model::of(identity, Shared::new(learner, labels, events)))
    };
    Ok((header, model.map(restore).transpose().or_raise()?))
}
