//! Methods that stand for each cluster by a centre.

mod bisecting;
mod bounds;
pub mod kmeans;
mod lloyd;
mod plus_plus;
mod seeding;

pub use bisecting::{Bisecting, Bisections};
pub use lloyd::variance;
pub use seeding::Seeding;

#[cfg(test)]
mod tests;
