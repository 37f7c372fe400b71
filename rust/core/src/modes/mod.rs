//! Mean shift (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002).
//!
//! Each seed climbs the density by moving to the mean of the rows around it, until it hardly moves.
//! Of ends within a bandwidth of each other the densest is a mode, and of equally dense ones that
//! with the greatest coordinates. A step reads the rows on the rim of its window, or with the Gaussian
//! kernel all in it: O(sqrt n) of them in two dimensions, and O(n) in many.

mod bandwidth;
mod climb;
mod model;

pub use bandwidth::estimate_bandwidth;
pub use climb::Kernel;
pub use model::{MeanShift, Modes, Seeds};

#[cfg(test)]
mod tests;
