//! Neighbour search. Algorithms ask for neighbours, and never name an index.
//!
//! [`Index`] serves points that stay as they are, and [`dynamic`] points that come and go.

mod collectors;
mod cores;
pub mod dynamic;
mod hub;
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
mod walk;

pub use collectors::{Detail, Neighbor};
pub use cores::Cores;
pub use hub::add_pulls;
pub use index::{Algorithm, Index, TreeJob, check_size};
pub use landmarks::{Landmarks, check_room_for_queries};
pub use layout::packets;
pub use nearest::core_among;
pub use pairs::{Meeting, PairVisitor};
pub use queries::{Found, Neighbors};
pub use shape::Shape;
pub use terrain::{Packet, Sighting, Surveyor, Terrain};
pub use tree::{Bound, Tree};
pub use walk::{Quest, Walk};

#[cfg(test)]
mod tests;
