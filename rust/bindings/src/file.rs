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
    let (guard, version) = (model.shared.lock(py)?, model.shared.version());
    let (learner, labels, events) = (guard.clone(), version.labels(py), version.events.clone());
    drop((version, guard));
    let labels = labels_in(&labels.into_array(py)?)?;
    Ok(Saved { identity: model.identity.clone(), learner, labels, events })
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
