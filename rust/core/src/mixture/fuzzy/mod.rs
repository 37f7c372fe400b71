//! Fuzzy c-means (Dunn, 1973; Bezdek, 1981).
//!
//! A row's membership in a cluster falls with its squared distance to the power `1 / (m - 1)`, and
//! it pulls on the centre with that membership to the power `m`. A row costs O(k d). A row on one
//! or more centres belongs to those alone, in equal shares, and its label is the lowest of them.

mod centers;
mod model;
mod pulls;

pub use centers::FuzzyCenters;
pub use model::{FuzzyCMeans, Settings};
