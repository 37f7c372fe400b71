//! Every algorithm of shoal. This crate knows nothing of Python.
//!
//! The modules are layers, in the order `base`, `distance`, `stream`, `partition`: each imports
//! only from those before it.

pub mod base;
pub mod distance;
mod learners;
pub mod partition;
pub mod stream;

pub use learners::AnyLearner;

#[cfg(test)]
mod testing;
