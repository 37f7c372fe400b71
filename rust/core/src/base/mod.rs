//! Matrix views, errors, threads, randomness and encoding.

mod buckets;
mod control;
pub mod encoding;
mod error;
mod matrix;
pub mod pool;
mod random;
pub mod simd;

pub use buckets::Buckets;
pub use control::Control;
pub(crate) use error::require;
pub use error::{Error, Result, ensure_memory};
pub use matrix::{Matrix, Points, Values};
pub use random::{Masses, Random};
