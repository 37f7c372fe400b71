//! Methods that stand for each cluster by a centre.

mod bisecting;
mod bounds;
mod empty;
pub mod kmeans;
mod lloyd;
pub mod medians;
pub mod medoids;
mod plus_plus;
mod prototypes;
mod seeding;

pub use bisecting::{Bisecting, Bisections};
pub use lloyd::variance;
pub use prototypes::Prototypes;
pub use seeding::{Seeding, read_starts};

#[cfg(test)]
mod tests;
