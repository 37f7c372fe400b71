//! Methods that order all rows in a tree, and cut clusters from that.

mod charted;
mod corpus;
mod cuts;
mod divisive;
mod foam;
pub mod hdbscan;
pub mod linkage;
pub mod optics;
mod reachability;

pub use corpus::Corpus;
pub use cuts::{Cut, Cuts, Hierarchy, Strategy};

#[cfg(test)]
mod tests;
