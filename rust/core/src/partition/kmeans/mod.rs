//! The k-means family: one state, with a batch fit and two ways to continue it. Sparse rows have
//! their own, in [`sparse`].
//!
//! A centre is the mean of the rows that were nearest to it when they came. On its own that rule
//! never recovers from a bad start or an unshuffled stream, so each cluster also keeps a bounded
//! summary of its rows, on which [`repair`] moves centres to where they are needed.

mod batch;
mod codebook;
mod model;
mod patience;
mod register;
mod repair;
mod schedule;
mod settings;
mod sparse;
mod spread;
mod steps;

pub use batch::centers;
pub use codebook::Codebook;
pub use model::KMeans;
pub use settings::{Init, Method, MiniBatches, Settings};
pub use sparse::{SparseCodebook, SparseKMeans};
pub use spread::{Farthest, Members, Summaries};
