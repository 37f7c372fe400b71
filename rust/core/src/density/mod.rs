//! DBSCAN (Ester et al., 1996), of a batch and of a window whose points come and go, and DenStream.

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
