//! A node of the k-d tree that changes.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::distance::Row;
use crate::distance::lanes::{Axis, Mask, first_lanes};
use crate::distance::tile::LANES;

#[derive(Clone, Debug)]
pub struct Node {
    /// The least and the greatest coordinate of its points, for each axis.
    pub bounds: SmallVec<[[f64; 2]; 3]>,
    pub size: u32,
    pub mass: u64,
    pub height: u8,
    pub is_crowd: bool,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// Its points are in the first lanes.
    Leaf(Box<Leaf>),
    Branch(Pivot, [Arc<Node>; 2]),
}

#[derive(Clone, Debug)]
pub struct Leaf {
    pub panel: Vec<Axis<f64>>,
    pub slots: [u32; LANES],
    pub masses: [u64; LANES],
}

/// The first point of a right child. Equal coordinates go by slot, so that repeats split too.
#[derive(Clone, Copy, Debug)]
pub struct Pivot {
    pub axis: usize,
    pub key: (f64, u32),
}

impl Pivot {
    #[inline(always)]
    pub fn side(self, row: Row, slot: u32) -> usize {
        usize::from((row.at(self.axis), slot) >= self.key)
    }
}

impl Node {
    #[inline(always)]
    pub fn occupied(&self) -> Mask {
        first_lanes(self.size as usize)
    }

    /// The highest crowd above a point.
    pub fn crowd_of(&self, row: Row, slot: u32) -> Option<&Self> {
        let mut node = self;
        while let (false, Kind::Branch(pivot, children)) = (node.is_crowd, &node.kind) {
            node = &children[pivot.side(row, slot)];
        }
        node.is_crowd.then_some(node)
    }

    /// Every leaf with its size, and whether it is in a crowd below this node.
    pub fn leaves(&self) -> impl Iterator<Item = (&Leaf, usize, bool)> {
        let mut waiting: SmallVec<[_; 24]> = smallvec::smallvec![(self, false)];
        std::iter::from_fn(move || {
            loop {
                let (node, is_covered) = waiting.pop()?;
                match &node.kind {
                    Kind::Leaf(leaf) => return Some((&**leaf, node.size as usize, is_covered)),
                    Kind::Branch(_, children) => {
                        waiting
                            .extend(children.iter().map(|it| (&**it, is_covered || it.is_crowd)));
                    }
                }
            }
        })
    }
}
