//! Which points are in which node of an index, apart from where they lie.

use std::ops::Range;

use super::layout::Leaf;
use crate::distance::lanes::{Mask, first_lanes};
use crate::distance::tile::LANES;

/// Nodes come after all that they hold, so each subtree is a range that ends with its root.
pub struct Shape {
    pub nodes: Vec<Node>,
    pub leaves: Vec<Leaf>,
}

#[derive(Clone, Copy)]
pub struct Node {
    first_leaf: u32,
    leaf_count: u32,
    /// How many nodes back the left child is. The right child is the node before this one.
    to_left: u32,
    pub least_point: u32,
}

impl Node {
    #[inline(always)]
    pub fn leaves(self) -> Range<usize> {
        self.first_leaf as usize..(self.first_leaf + self.leaf_count) as usize
    }
}

impl Shape {
    pub fn new(leaves: Vec<Leaf>) -> Self {
        let mut nodes = Vec::<Node>::with_capacity(2 * leaves.len());
        // The subtrees that wait for their right sibling, with their depths.
        let mut waiting: Vec<(usize, u8)> = Vec::new();
        for (first_leaf, leaf) in (0..).zip(&leaves) {
            let least_point = leaf.points.into_iter().fold(u32::MAX, u32::min);
            let mut node = Node { first_leaf, leaf_count: 1, to_left: 0, least_point };
            let mut depth = leaf.depth;
            while let Some((left, _)) = waiting.pop_if(|(_, other)| *other == depth) {
                nodes.push(node);
                node = Node {
                    first_leaf: nodes[left].first_leaf,
                    leaf_count: nodes[left].leaf_count + node.leaf_count,
                    to_left: (nodes.len() - left) as u32,
                    least_point: nodes[left].least_point.min(node.least_point),
                };
                depth -= 1;
            }
            waiting.push((nodes.len(), depth));
            nodes.push(node);
        }
        Self { nodes, leaves }
    }

    pub fn root(&self) -> Option<usize> {
        self.nodes.len().checked_sub(1)
    }

    #[inline(always)]
    pub fn children(&self, node: usize) -> Option<[usize; 2]> {
        let to_left = self.nodes[node].to_left as usize;
        (to_left > 0).then(|| [node - to_left, node - 1])
    }

    /// The node of a leaf. `pass` gets each node above it, and that one's child that is not.
    #[inline(always)]
    pub fn descend_to(&self, leaf: usize, mut pass: impl FnMut(usize, usize)) -> usize {
        self.descend(self.nodes.len() - 1, leaf, |above, _, other| pass(above, other))
    }

    /// The node of a leaf. A `path` of the nodes below the root and their siblings is made to lead
    /// there, which costs little if it led to a leaf nearby.
    #[inline(always)]
    pub fn redirect(&self, path: &mut Vec<(usize, usize)>, leaf: usize) -> usize {
        while path.pop_if(|(node, _)| !self.nodes[*node].leaves().contains(&leaf)).is_some() {}
        let start = path.last().map_or(self.nodes.len() - 1, |(node, _)| *node);
        self.descend(start, leaf, |_, next, other| path.push((next, other)))
    }

    #[inline(always)]
    fn descend(
        &self,
        mut node: usize,
        leaf: usize,
        mut pass: impl FnMut(usize, usize, usize),
    ) -> usize {
        while let Some([left, right]) = self.children(node) {
            let (next, other) =
                if leaf < self.first_leaf(right) { (left, right) } else { (right, left) };
            pass(node, next, other);
            node = next;
        }
        node
    }

    /// A value for each node, from those of the leaves.
    pub fn fold<T: Copy>(&self, of_leaf: impl Fn(usize) -> T, join: impl Fn(T, T) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.nodes.len());
        for node in 0..self.nodes.len() {
            values.push(match self.children(node) {
                Some([left, right]) => join(values[left], values[right]),
                None => of_leaf(self.first_leaf(node)),
            });
        }
        values
    }

    #[inline(always)]
    pub fn point_in(&self, slot: u32) -> u32 {
        self.leaves[slot as usize / LANES].points[slot as usize % LANES]
    }

    /// For each of `count` points, sixteen times its leaf plus its lane.
    pub fn slots(&self, count: usize) -> Vec<u32> {
        let mut slots = vec![u32::MAX; count];
        for (first, leaf) in (0..).step_by(LANES).zip(&self.leaves) {
            (first..).zip(leaf.points()).for_each(|(slot, &point)| slots[point as usize] = slot);
        }
        slots
    }

    /// All nodes of a subtree, children first.
    pub fn subtree(&self, root: usize) -> Range<usize> {
        root + 2 - 2 * self.nodes[root].leaves().len()..root + 1
    }

    #[inline(always)]
    pub fn first_leaf(&self, node: usize) -> usize {
        self.nodes[node].first_leaf as usize
    }

    /// The lanes of a leaf that hold a point.
    #[inline(always)]
    pub fn occupied(&self, leaf: usize) -> Mask {
        first_lanes(self.leaves[leaf].len.into())
    }
}
