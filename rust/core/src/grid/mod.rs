//! Methods that count rows in the cells of a grid, and join the dense ones.

mod cells;
pub mod clique;
mod map;
mod model;
mod regroup;

pub use model::{Grid, Settings};
