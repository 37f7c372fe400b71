//! Finds all pairs of points within a distance, by walking an index against itself.
//!
//! Each node's pairs are those within its children, and those between them. Small subtrees go
//! first, from the leaves up, so that a visitor learns early what lets it skip whole nodes.

use super::Shape;
use super::tree::Tree;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::Cloud;
use crate::distance::lanes::{Lane, Mask, Readings};
use crate::distance::tile::LANES;

/// Two leaves, and for each point of the first, the lanes of the second that are near it.
#[derive(Clone, Copy)]
pub struct Meeting {
    pub leaves: [u32; 2],
    pub hits: [Mask; LANES],
}

/// Many threads call it at once, in no fixed order.
pub trait PairVisitor: Sync {
    /// What one task keeps.
    type Notes: Default + Send;

    /// Whether the pairs between two nodes are no longer of interest.
    fn skips(&self, a: usize, b: usize) -> bool;

    fn visit(&self, meeting: &Meeting, notes: &mut Self::Notes);
}

type Meet<'a> = dyn FnMut([usize; 2]) -> [Mask; LANES] + 'a;

/// A tree, whatever its lanes hold.
pub(super) trait Geometry: Sync {
    fn prunes(&self, shape: &Shape, limit: f64) -> bool;

    fn gap(&self, a: usize, b: usize, limit: f64) -> Option<f64>;

    fn meeter<'a>(
        &'a self,
        cloud: &'a Cloud,
        shape: &'a Shape,
        limit: (f64, bool),
    ) -> Box<Meet<'a>>;
}

impl<T: Lane> Geometry for Tree<T> {
    fn prunes(&self, shape: &Shape, limit: f64) -> bool {
        self.prunes(shape, limit)
    }

    fn gap(&self, a: usize, b: usize, limit: f64) -> Option<f64> {
        self.gap(a, b, limit)
    }

    fn meeter<'a>(
        &'a self,
        cloud: &'a Cloud,
        shape: &'a Shape,
        limit: (f64, bool),
    ) -> Box<Meet<'a>> {
        let mut readings = Readings::default();
        Box::new(
            move |nodes| with_simd!(simd => self.meet(simd, cloud, shape, nodes, limit, &mut readings)),
        )
    }
}

pub(super) struct Meetings<'a> {
    pub shape: &'a Shape,
    pub geometry: &'a dyn Geometry,
    pub cloud: &'a Cloud<'a>,
    pub limit: f64,
    /// Whether bounds are worth testing.
    pub prunes: bool,
    pub control: &'a Control<'a>,
}

impl Meetings<'_> {
    pub fn visit<V: PairVisitor>(&self, visitor: &V, cycles: usize) -> Result<Vec<V::Notes>> {
        let (shape, task) = (self.shape, (self.shape.leaves.len() / 48).max(16));
        let is_small = |node: usize| shape.nodes[node].leaves().len() <= task;
        let (mut subtrees, mut between) = (Vec::new(), Vec::new());
        let mut nodes = Vec::from_iter(shape.root());
        while let Some(node) = nodes.pop() {
            match shape.children(node).filter(|_| !is_small(node)) {
                None => subtrees.push(node),
                Some(children) => {
                    nodes.extend(children);
                    let mut waiting = vec![children];
                    while let Some(pair) = waiting.pop() {
                        match pair.into_iter().all(is_small) {
                            true => between.push(pair),
                            false => self.divide(pair, &mut waiting),
                        }
                    }
                }
            }
        }
        let mut notes = self.control.map(cycles, subtrees.into_iter(), |root| {
            let pairs = shape.subtree(root).map(|node| shape.children(node).unwrap_or([node; 2]));
            self.walk(pairs, visitor)
        })?;
        let walk = |pair| self.walk([pair].into_iter(), visitor);
        notes.extend(self.control.map(cycles, between.into_iter().rev(), walk)?);
        Ok(notes)
    }

    fn walk<V: PairVisitor>(
        &self,
        pairs: impl Iterator<Item = [usize; 2]>,
        visitor: &V,
    ) -> Result<V::Notes> {
        let shape = self.shape;
        let mut meet = self.geometry.meeter(self.cloud, shape, (self.limit, self.prunes));
        let (mut notes, mut waiting, mut steps) = (V::Notes::default(), Vec::new(), 0u32);
        for pair in pairs {
            waiting.push(pair);
            while let Some(pair @ [a, b]) = waiting.pop() {
                steps = steps.wrapping_add(1);
                if steps % 512 == 0 {
                    self.control.check()?;
                }
                if visitor.skips(a, b) {
                    continue;
                }
                if shape.children(a).is_some() || shape.children(b).is_some() {
                    self.divide(pair, &mut waiting);
                    continue;
                }
                let hits = meet(pair);
                if hits != [0; LANES] {
                    let leaves = pair.map(|node| shape.first_leaf(node) as u32);
                    visitor.visit(&Meeting { leaves, hits }, &mut notes);
                }
            }
        }
        Ok(notes)
    }

    /// Splits the larger node, and adds the pairs that are near enough, the nearer last.
    #[inline]
    fn divide(&self, [a, b]: [usize; 2], waiting: &mut Vec<[usize; 2]>) {
        let size = |node: usize| self.shape.nodes[node].leaves().len();
        let (large, small) = if size(a) >= size(b) { (a, b) } else { (b, a) };
        let Some([left, right]) = self.shape.children(large) else {
            return;
        };
        let gap = |child| {
            if self.prunes { self.geometry.gap(small, child, self.limit) } else { Some(0.0) }
        };
        match [gap(left), gap(right)] {
            [Some(to_left), Some(to_right)] if to_left <= to_right => {
                waiting.extend([[small, right], [small, left]]);
            }
            [to_left, to_right] => {
                waiting.extend(to_left.map(|_| [small, left]));
                waiting.extend(to_right.map(|_| [small, right]));
            }
        }
    }
}
