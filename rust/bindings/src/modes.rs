//! What only mean shift has.

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::modes::{self, Kernel, MeanShift, Modes, Seeds};
use shoal_core::stream::Edition;

use crate::arrays::{Array, array_of_rows, matrix};
use crate::model::{Identity, Model};
use crate::run::Call;
use crate::summary::Summary;

#[pyfunction]
#[pyo3(signature = (identity, summary, *, bandwidth, is_gaussian, seeds, min_bin_freq, cluster_all, max_iter))]
#[expect(clippy::too_many_arguments, reason = "these are Python keywords")]
pub fn mean_shift(
    identity: Identity,
    summary: Summary,
    bandwidth: Option<f64>,
    is_gaussian: bool,
    seeds: Option<Array<'_>>,
    min_bin_freq: Option<f64>,
    cluster_all: bool,
    max_iter: usize,
) -> PyResult<Model> {
    let seeds = match seeds {
        Some(seeds) => Seeds::Given(matrix(&seeds)?.into()),
        None => min_bin_freq.map_or(Seeds::Rows, Seeds::Bins),
    };
    let kernel = if is_gaussian { Kernel::Gaussian } else { Kernel::Flat };
    let method = MeanShift {
        bandwidth,
        kernel,
        seeds,
        labels_all: cluster_all,
        max_iterations: max_iter,
        is_lenient: false,
    };
    summary.model(identity, AnyLearner::MeanShift, method)
}

/// The modes, the bandwidth and the iterations.
#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn mean_shift_modes<'py>(
    py: Python<'py>,
    model: &Model,
) -> PyResult<(Bound<'py, PyAny>, f64, usize)> {
    let edition = model.predictor_as::<Edition<Modes>>()?;
    let (modes, points) = (&edition.fitted, edition.arrange(&edition.fitted.points().into()));
    Ok((array_of_rows(py, points.as_matrix())?, modes.bandwidth, modes.iterations))
}

#[pyfunction]
#[pyo3(signature = (rows, quantile, n_jobs, /))]
pub fn estimate_bandwidth(rows: &Array<'_>, quantile: f64, n_jobs: Option<isize>) -> PyResult<f64> {
    let (call, matrix) = (Call::new(rows.py(), "estimate_bandwidth", n_jobs), matrix(rows)?);
    call.interruptibly(|control| modes::estimate_bandwidth(matrix, quantile, control))
}
