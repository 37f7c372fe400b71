//! Neighbour search. Algorithms ask for neighbours, and never name an index.
//!
//! [`Index`] serves points that stay as they are, and [`dynamic`] points that come and go.

mod collectors;
pub mod dynamic;
mod index;
mod landmarks;
mod layout;
mod nearest;
mod pairs;
mod queries;
mod search;
mod shape;
mod terrain;
mod tree;

pub use collectors::{Detail, Neighbor};
pub use index::{Algorithm, Index, check_size};
pub use landmarks::Landmarks;
pub use pairs::{Meeting, PairVisitor};
pub use queries::{Found, Neighbors};
pub use shape::Shape;
pub use terrain::{Packet, Sighting, Surveyor, Terrain, packets};

#[cfg(test)]
mod tests;
