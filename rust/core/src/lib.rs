//! Every algorithm of shoal. This crate knows nothing of Python.
//!
//! The modules are layers, in the order `base`, `distance`, `neighbors`, `graph`, `stream`, and then
//! the families of methods: each imports only from those before it.

pub mod base;
pub mod density;
pub mod distance;
pub mod graph;
pub mod grid;
pub mod hierarchy;
mod learners;
pub mod mixture;
pub mod modes;
pub mod neighbors;
pub mod partition;
pub mod scores;
pub mod stream;

pub use learners::AnyLearner;

#[cfg(test)]
mod testing;
