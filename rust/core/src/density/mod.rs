//! DBSCAN (Ester et al., 1996), of a batch and of a window whose points come and go, and DenStream.
//!
//! A point with enough weight within `eps` is a core. Cores within `eps` of each other are one cluster,
//! and any other point that near to a core is its border. A fit takes about O(n log n) in few
//! dimensions and O(n^2) in many, in linear memory. A border of several clusters stays in the one
//! that it was in, and otherwise takes the lowest label.

mod batch;
mod census;
mod denstream;
mod eps;
mod incoming;
mod model;
mod plan;
mod precomputed;
mod reads;
mod refit;
mod rule;
mod succession;
mod sum;
mod survey;
mod turnover;
mod update;
mod window;

pub use denstream::DenStream;
pub use eps::suggest_eps;
pub use model::{Dbscan, Settings};
pub use precomputed::{Distances, Precomputed};
pub use rule::PointType;
pub use window::Window;

#[cfg(test)]
mod tests;
