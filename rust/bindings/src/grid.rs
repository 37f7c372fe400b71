//! What only the grid methods have.

use pyo3::prelude::*;
use shoal_core::AnyLearner;
use shoal_core::grid::clique::{self, Clique, Found, Subspaces};
use shoal_core::grid::{Grid, Settings};
use shoal_core::stream::Label;

use crate::arrays::{Vector, array_of};
use crate::error::OrRaise;
use crate::model::{Identity, Model, fading};

#[pyfunction]
#[pyo3(name = "grid", signature = (identity, cell_sizes, min_weight, *, half_life, max_gap))]
pub fn new_grid(
    identity: Identity,
    cell_sizes: Vec<f64>,
    min_weight: f64,
    half_life: Option<(f64, bool)>,
    max_gap: Option<(f64, bool)>,
) -> PyResult<Model> {
    let grid = fading(half_life, max_gap)
        .and_then(|clock| Grid::new(Settings { cell_sizes, min_weight }, clock));
    Ok(Model::new(identity, AnyLearner::Grid(grid.or_raise()?)))
}

#[pyfunction]
#[pyo3(name = "clique", signature = (identity, intervals, density, bounds, max_cells, /))]
pub fn new_clique(
    identity: Identity,
    intervals: u8,
    density: f64,
    bounds: Vec<[f64; 2]>,
    max_cells: usize,
) -> PyResult<Model> {
    let clique = Clique::new(clique::Settings { intervals, density, bounds, max_cells });
    Ok(Model::new(identity, AnyLearner::Clique(clique.or_raise()?)))
}

#[pyfunction]
#[pyo3(signature = (model, /))]
pub fn clique_bounds(model: &Model) -> PyResult<Vec<[f64; 2]>> {
    Ok(model.predictor_as::<Subspaces>()?.bounds().to_vec())
}

type Fields<'py> = (Label, f64, Vec<usize>, Vec<[f64; 2]>, Vector<'py, i64>);

#[pyfunction]
#[pyo3(signature = (model, n_jobs, /))]
pub fn clique_clusters<'py>(
    py: Python<'py>,
    model: &Model,
    n_jobs: Option<isize>,
) -> PyResult<Vec<Fields<'py>>> {
    let subspaces = model.predictor_as::<Subspaces>()?;
    let found = model.call(py, n_jobs).interruptibly(|control| subspaces.all(control))?;
    let fields = |Found { label, weight, axes, ranges, rows }| {
        (label, weight, axes, ranges, array_of(py, rows))
    };
    Ok(found.into_iter().map(fields).collect())
}
