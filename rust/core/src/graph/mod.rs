//! Graphs over points.

mod unions;

pub use unions::{SharedUnions, Unions};
