//! Matrix views, errors, threads, randomness, encoding, and collections that share pages.

mod buckets;
mod control;
pub mod encoding;
mod error;
mod gather;
mod lazy;
pub mod math;
mod matrix;
mod pages;
pub mod pool;
mod quantile;
mod random;
pub mod simd;
mod slab;
mod sorted;
mod transpose;

pub use buckets::Buckets;
pub use control::{Control, Progress};
pub(crate) use error::require;
pub use error::{Error, Result, ensure_memory};
pub use gather::Gatherer;
pub use lazy::Lazy;
pub use matrix::{Compressed, Input, Matrix, Points, Values};
pub use pages::Pages;
pub use quantile::{median, weighted_median, weighted_quantile};
pub use random::{Masses, Random, Sampler};
pub use slab::Slab;
pub use sorted::{Sorted, sortable};
pub use transpose::transpose;
