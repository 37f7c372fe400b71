//! Scores of clusterings. Labels are int64.

use pyo3::prelude::*;
use shoal_core::scores::{self, Average};

use crate::arrays::{Array, Vector, array_of, matrix, values};
use crate::neighbors::{NamedMetric, metric_if_any};
use crate::run::Call;

#[pyfunction]
#[pyo3(signature = (rows, labels, metric, n_jobs, /))]
pub fn silhouettes<'py>(
    rows: &Array<'py>,
    labels: &Array<'_>,
    metric: NamedMetric,
    n_jobs: Option<isize>,
) -> PyResult<Vector<'py, f64>> {
    let (py, matrix, labels, metric) =
        (rows.py(), matrix(rows)?, values(labels)?, metric_if_any(metric)?);
    let found = Call::plain(py, n_jobs)
        .interruptibly(|control| scores::silhouettes(matrix, labels, metric, control))?;
    Ok(array_of(py, found))
}

#[pyfunction]
#[pyo3(signature = (rows, labels, /))]
pub fn davies_bouldin(rows: &Array<'_>, labels: &Array<'_>) -> PyResult<f64> {
    let (matrix, labels) = (matrix(rows)?, values(labels)?);
    Call::plain(rows.py(), None)
        .interruptibly(|control| scores::davies_bouldin(matrix, labels, control))
}

#[pyfunction]
#[pyo3(signature = (rows, labels, /))]
pub fn calinski_harabasz(rows: &Array<'_>, labels: &Array<'_>) -> PyResult<f64> {
    let (matrix, labels) = (matrix(rows)?, values(labels)?);
    Call::plain(rows.py(), None)
        .interruptibly(|control| scores::calinski_harabasz(matrix, labels, control))
}

#[pyfunction]
#[pyo3(signature = (first, second, /))]
pub fn adjusted_rand(first: &Array<'_>, second: &Array<'_>) -> PyResult<f64> {
    let (py, first, second) = (first.py(), values(first)?, values(second)?);
    Call::plain(py, None).read(50 * first.len(), |_| scores::adjusted_rand(first, second))
}

#[pyfunction]
#[pyo3(signature = (first, second, average, /))]
pub fn normalized_mutual_information(
    first: &Array<'_>,
    second: &Array<'_>,
    average: &str,
) -> PyResult<f64> {
    let (py, first, second) = (first.py(), values(first)?, values(second)?);
    let average = match average {
        "min" => Average::Min,
        "geometric" => Average::Geometric,
        "max" => Average::Max,
        _ => Average::Arithmetic,
    };
    Call::plain(py, None)
        .read(50 * first.len(), |_| scores::normalized_mutual_information(first, second, average))
}
