//! Methods that share each row among all clusters.
//!
//! Both steps of an iteration run on one block of rows while it is in cache, so the matrix of all
//! rows' shares exists only when a user asks for it.

mod desk;
pub mod fuzzy;
pub mod gaussian;
mod intake;

pub use desk::{Blend, shares};

#[cfg(test)]
mod tests;
