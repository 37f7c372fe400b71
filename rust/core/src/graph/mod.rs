//! Graphs over points: disjoint sets, minimum spanning trees and the dendrogram.

mod contraction;
mod dendrogram;
mod growth;
mod scout;
mod spanning;
mod unions;

pub use dendrogram::{Dendrogram, Edge, is_spanning_tree, sort_edges};
pub use growth::{Growth, NOBODY, grow};
pub use spanning::spanning_tree;
pub use unions::{SharedUnions, Unions, number_groups};
