//! Sparse rows, and points that meet them at the cost of the rows' entries and not of their width.

mod points;
mod rows;

pub use points::{SparsePoints, Workspace};
pub use rows::{SparseRow, SparseRows, SparseVector};
