//! Metrics, exact distances, and the SIMD tile kernel with its consumers.
//!
//! The rule of this layer: float32 tiles screen, and [`exact`] decides whatever they cannot prove.

mod centers;
pub mod exact;
mod frame;
mod groups;
mod margin;
mod metric;
mod pairwise;
mod projected;
mod quads;
mod rows;
mod screen;
pub mod tile;

pub use centers::{Centers, with_scratch};
pub use frame::Frame;
pub use groups::{GroupKeys, GroupScreen, LARGEST_GROUP, QUARTET};
pub use metric::Metric;
pub use pairwise::{Output, pairwise};
pub use projected::{RowList, RowPanel};
pub use rows::{Batch, Row, Rows, blocks};
pub use screen::{Nearest, Screen};

#[cfg(test)]
mod tests;
