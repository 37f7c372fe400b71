//! Metrics, exact distances, and the SIMD tile kernel with its consumers.
//!
//! The rule of this layer: float32 and 16-bit tiles screen, and [`exact`] decides whatever they cannot prove.

mod bubbles;
mod centers;
mod chart;
mod cloud;
mod coarse;
mod coarse_screen;
mod columns;
mod divider;
pub mod exact;
mod frame;
mod gauge;
mod groups;
pub mod lanes;
mod margin;
mod metric;
mod norm;
mod pairwise;
mod powers;
mod projected;
mod quads;
mod repeats;
mod roster;
mod rows;
mod screen;
mod sheet;
mod source;
pub mod sparse;
pub mod step;
mod targets;
pub mod tile;

pub use bubbles::{Bubble, Extents};
pub use centers::{Centers, with_scratch};
pub use chart::Chart;
pub use cloud::Cloud;
pub use coarse::CoarseRows;
pub use coarse_screen::{CoarsePanel, CoarseScreen};
pub use columns::Columns;
pub use divider::{CoarsePanels, Divider};
pub use frame::Frame;
pub use gauge::{Band, Gauge};
pub use groups::{GroupKeys, GroupScreen, LARGEST_GROUP, QUARTET};
pub use metric::Metric;
pub use norm::{NARROW, Norm};
pub use pairwise::{pairwise, symmetric};
pub use powers::raise;
pub use projected::RowPanel;
pub use repeats::Repeats;
pub use roster::Roster;
pub use rows::{
    Batch, Row, Rows, blocks, check_count, check_resolution, check_weight, check_weights,
};
pub use screen::{Nearest, Screen};
pub use sheet::{OCTET, Octet, Sheet, Table};
pub use source::{Source, largest_distance};
pub use targets::Targets;

/// The larger of two numbers that are not NaN, in one instruction.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[cfg(test)]
mod tests;
