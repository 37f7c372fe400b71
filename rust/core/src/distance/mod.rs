//! Metrics, exact distances, and the SIMD tile kernel with its consumers.
//!
//! The rule of this layer: float32 and 16-bit tiles screen, and [`exact`] decides whatever they cannot prove.

mod centers;
mod coarse;
mod coarse_screen;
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
pub mod step;
pub mod tile;

pub use centers::{Centers, with_scratch};
pub use coarse::CoarseRows;
pub use coarse_screen::{CoarsePanel, CoarseScreen};
pub use frame::Frame;
pub use groups::{GroupKeys, GroupScreen, LARGEST_GROUP, QUARTET};
pub use metric::Metric;
pub use pairwise::{Output, pairwise};
pub use projected::RowPanel;
pub use rows::{Batch, Row, Rows, blocks};
pub use screen::{Nearest, Screen};

#[cfg(test)]
mod tests;
