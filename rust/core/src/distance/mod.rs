//! Metrics, exact distances, and the SIMD tile kernel with its consumers.
//!
//! The rule of this layer: float32 tiles screen, and [`exact`] decides whatever they cannot prove.

mod centers;
pub mod exact;
mod frame;
mod metric;
mod pairwise;
mod rows;
mod screen;
pub mod tile;

pub use centers::{Centers, Search, with_scratch};
pub use frame::{Frame, Projected};
pub use metric::Metric;
pub use pairwise::{Output, pairwise};
pub use rows::{Row, Rows, blocks};
pub use screen::{Found, Screen};
