//! The k-means family on sparse rows, at O(k) for each entry of a row, however wide the rows are.
//!
//! The summaries of the dense learner would cost the width for every row, so this one has its own
//! state: a mean and one [`shoot`] for each cluster. A stream moves the means after every row.

mod batch;
mod codebook;
mod lloyd;
mod model;
mod shoot;
mod steps;
mod versions;

pub use codebook::SparseCodebook;
pub use model::SparseKMeans;
