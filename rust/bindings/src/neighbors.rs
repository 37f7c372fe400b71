//! The public trees, and matrices of distances.

use numpy::Element;
use pyo3::prelude::*;
use shoal_core::base::{Matrix, Points, Values};
use shoal_core::distance::lanes::Lane;
use shoal_core::distance::{Cloud, Columns, Metric, Rows, Source, pairwise, symmetric};
use shoal_core::neighbors::{Algorithm, Detail, Neighbors};

use crate::arrays::{Array, Vector, array_of, array_of_rows, matrix, values, zeros};
use crate::error::OrRaise;
use crate::run::Call;

/// A name and Minkowski's power.
pub type NamedMetric = (String, f64);

pub fn metric_named((name, power): NamedMetric) -> PyResult<Metric> {
    Metric::named(&name, power).or_raise()
}

/// A missing metric stands for a matrix of distances.
pub fn metric_if_any(metric: NamedMetric) -> PyResult<Option<Metric>> {
    (metric.0 != "precomputed").then(|| metric_named(metric)).transpose()
}

#[pyclass(frozen, module = "shoal._core")]
pub struct Tree(Neighbors<'static>);

fn call(py: Python<'_>) -> Call<'_, 'static> {
    Call::new(py, "the tree", None)
}

#[pymethods]
impl Tree {
    #[new]
    #[pyo3(signature = (rows, metric, algorithm, /))]
    fn new(rows: &Array<'_>, metric: NamedMetric, algorithm: &str) -> PyResult<Self> {
        let (matrix, metric) = (matrix(rows)?, metric_named(metric)?);
        call(rows.py()).read(matrix.height * (200 + 30 * matrix.width), |control| {
            let cloud = Neighbors::admit(matrix, metric, control)?.part(0..matrix.height);
            Neighbors::new(cloud, Algorithm::named(algorithm)?, control).map(Self)
        })
    }

    fn rows<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        array_of_rows(py, self.0.cloud().given())
    }

    /// The distances and the indices.
    #[pyo3(signature = (rows, count, /))]
    fn nearest<'py>(
        &self,
        rows: &Array<'py>,
        count: usize,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let (py, matrix, job) = (rows.py(), matrix(rows)?, "the answer to this query");
        self.0.check_count(count).or_raise()?;
        let mut distances = zeros(py, [matrix.height, count], job)?;
        let mut points = zeros(py, [matrix.height, count], job)?;
        let out = (distances.as_slice_mut()?, points.as_slice_mut()?);
        call(py).read(matrix.height * (self.0.cycles_per_query() + 100 * count), |control| {
            self.0.nearest(&self.0.queries(matrix, control)?, count, out, control)
        })?;
        Ok((distances.as_any().clone(), points.as_any().clone()))
    }

    /// The counts, and as far as `detail` asks, a list of arrays of indices and one of distances.
    #[pyo3(signature = (rows, radii, detail, /))]
    #[expect(clippy::type_complexity)]
    fn within<'py>(
        &self,
        rows: &Array<'py>,
        radii: &Array<'_>,
        detail: &str,
    ) -> PyResult<(Vector<'py, i64>, Vec<Vector<'py, i64>>, Vec<Vector<'py, f64>>)> {
        let (py, matrix, radii) = (rows.py(), matrix(rows)?, values(radii)?);
        let detail = match detail {
            "count" => Detail::Count,
            "points" => Detail::Points,
            "distances" => Detail::Distances,
            _ => Detail::SortedDistances,
        };
        // The answer may be as long as the tree, whatever it takes to find.
        let cycles = self.0.cycles_per_query() + self.0.cloud().len() / 16;
        let found = call(py).read(cycles.saturating_mul(matrix.height), |control| {
            self.0.within(&self.0.queries(matrix, control)?, radii, detail, control)
        })?;
        let counts = array_of(py, found.iter().map(|it| it.count as i64).collect());
        let (mut points, mut distances) = (Vec::new(), Vec::new());
        for found in found.into_iter().filter(|_| detail != Detail::Count) {
            points.push(array_of(py, found.points));
            distances.extend((detail != Detail::Points).then(|| array_of(py, found.distances)));
        }
        Ok((counts, points, distances))
    }
}

/// In float32 if both matrices are.
#[pyfunction]
#[pyo3(signature = (rows, others, metric, n_jobs, /))]
pub fn pairwise_distances<'py>(
    rows: &Array<'py>,
    others: &Array<'_>,
    metric: NamedMetric,
    n_jobs: Option<isize>,
) -> PyResult<Bound<'py, PyAny>> {
    let (call, metric) = (Call { n_jobs, ..call(rows.py()) }, metric_named(metric)?);
    let (is_square, rows, others) = (rows.is(others), matrix(rows)?, matrix(others)?);
    let is_float32 = matches!((rows.values, others.values), (Values::F32(_), Values::F32(_)));
    let cycles = others.height * others.width;
    if is_square && rows.height > 0 {
        let cloud = call.read(cycles, |control| Cloud::of(rows, metric, control))?;
        // Measuring each pair once pays only if that costs more than mirroring it.
        return match (Columns::are_dear(Source::Points(&cloud), 0), is_float32) {
            (true, true) => among::<f32>(call, &cloud),
            (true, false) => among::<f64>(call, &cloud),
            (false, _) => distances(call, rows, cloud.placed(), metric, is_float32),
        };
    }
    let points = call.read(cycles, |control| {
        // X is checked first, and even if Y is empty and so leaves no distance to compute.
        Rows::new(rows, None, metric, control)?;
        Ok(Cloud::of(others, metric, control).map_err(|error| error.about("Y"))?.placed())
    })?;
    distances(call, rows, points, metric, is_float32)
}

fn among<'py, T: Element + Lane>(
    call: Call<'py, '_>,
    cloud: &Cloud,
) -> PyResult<Bound<'py, PyAny>> {
    let mut distances = zeros::<T>(call.py, [cloud.len(); 2], "the matrix of distances")?;
    let (rows, out) = (Vec::from_iter(0..cloud.len() as u32), distances.as_slice_mut()?);
    let cycles = out.len().saturating_mul(cloud.width() / 4);
    call.read(cycles, |control| symmetric(Source::Points(cloud), &rows, out, control))?;
    Ok(distances.as_any().clone())
}

/// The distance from each row to each of some placed points.
pub fn distances<'py>(
    call: Call<'py, '_>,
    rows: Matrix,
    points: Points,
    metric: Metric,
    is_float32: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match is_float32 {
        true => distances_as::<f32>(call, rows, points, metric),
        false => distances_as::<f64>(call, rows, points, metric),
    }
}

fn distances_as<'py, T: Element + Lane>(
    call: Call<'py, '_>,
    rows: Matrix,
    points: Points,
    metric: Metric,
) -> PyResult<Bound<'py, PyAny>> {
    let shape = [rows.height, points.len()];
    let cycles = rows.height.saturating_mul(points.len() * (points.width() / 4 + 2) + 50);
    let mut distances = zeros::<T>(call.py, shape, "the matrix of distances")?;
    if let out @ [_, ..] = distances.as_slice_mut()? {
        call.read(cycles, |control| pairwise(rows, points, metric, out, control))?;
    }
    Ok(distances.as_any().clone())
}
