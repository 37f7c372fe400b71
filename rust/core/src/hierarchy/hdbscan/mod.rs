//! HDBSCAN* (Campello, Moulavi and Sander, 2013), exact.
//!
//! The spanning tree under mutual reachability gives the clusters of DBSCAN* at every radius. Those
//! large enough form the condensed tree, from which the most stable are chosen. Edges of equal height
//! are cut together, so no result depends on the order of the rows. Time is about O(n log n) in few
//! dimensions and O(n^2) in many, and memory is linear.

mod condensed;
mod model;
mod prediction;
mod selection;

pub use model::{Densities, Hdbscan};
pub use selection::Selection;
