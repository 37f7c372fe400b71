//! CLIQUE (Agrawal et al., 1998): clusters in subspaces, from the bottom up.
//!
//! Each axis is cut into intervals. A *unit* is one interval on each of some axes, and is dense if it
//! holds more than a share of all weight. A unit can only be dense if all its faces are, so each level
//! of units is drawn from the last. Dense units of one subspace that share a face are a cluster.
//! Counting a unit takes a step for every 64 rows. A value on a border is in the upper interval, and a
//! row in several labelled clusters goes to the one with the most axes, and then to the densest.

mod clusters;
mod lattice;
mod model;
mod records;
mod subspaces;

pub use model::{Clique, Settings};
pub use subspaces::{Found, Subspaces};

/// An axis in the upper bits, and an interval in the lowest eight.
type Item = u32;

fn item_of(axis: usize, interval: u8) -> Item {
    (axis as Item) << 8 | Item::from(interval)
}

fn axis_of(item: Item) -> usize {
    (item >> 8) as usize
}

fn interval_of(item: Item) -> u8 {
    item as u8
}
