//! The k-d tree that changes.
//!
//! A search waits for memory more than it computes. So what a descent reads is small and lies
//! together, apart from the boxes, the totals and the points.

use std::sync::Arc;

use fearless_simd::{mask32x16, prelude::*, u32x16};
use smallvec::{SmallVec, smallvec};

use crate::base::Pages;
use crate::base::simd::prefetch;
use crate::distance::Row;
use crate::distance::lanes::Mask;
use crate::distance::tile::LANES;

pub const PANELS: usize = 2;
pub const BUCKET: usize = PANELS * LANES;

pub type NodeId = u32;
/// The least and the greatest coordinate along one axis.
pub type Interval = [f64; 2];

#[derive(Clone, Debug)]
pub struct Tree {
    pub width: usize,
    pub root: NodeId,
    pub nodes: Pages<Node>,
    pub totals: Pages<Totals>,
    /// For each node, an interval for each axis, padded to a power of two.
    boxes: Pages<Interval>,
    /// For each leaf. Copying a page touches all its buckets, so pages are short.
    buckets: Pages<Option<Bucket>, 16>,
    /// Unused nodes are a list through their first children.
    unused: Option<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Node {
    pub pivot: Pivot,
    /// `None` for a leaf.
    pub children: Option<[NodeId; 2]>,
    pub is_crowd: bool,
    /// False only if none of its points is sought.
    pub has_sought: bool,
}

/// The first point of a right child. Equal coordinates go by slot, so that repeats split too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pivot {
    pub coordinate: f64,
    pub slot: u32,
    pub axis: u8,
}

impl Pivot {
    #[inline(always)]
    pub fn side(self, point: &[f64], slot: u32) -> usize {
        let own = point[usize::from(self.axis)];
        usize::from((own > self.coordinate) | (own == self.coordinate) & (slot >= self.slot))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub mass: u64,
    pub size: u32,
    pub height: u8,
}

/// The points of a leaf, in its first places. Each panel has a line for each axis, and then one
/// for the slots. A place without a point has the slot -1.
#[derive(Clone, Debug)]
pub struct Bucket(Arc<[[f64; LANES]]>);

/// Sixteen places of a bucket.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub axes: &'a [[f64; LANES]],
    pub slots: &'a [f64; LANES],
}

impl Panel<'_> {
    #[inline(always)]
    pub fn slot(self, lane: usize) -> u32 {
        self.slots[lane] as i64 as u32
    }

    /// Appends the slots in some lanes, without a branch for each.
    #[inline(always)]
    pub fn list<S: Simd>(self, simd: S, lanes: Mask, out: &mut Vec<u32>) {
        // Adding 2^52 leaves a whole number in the low bits.
        let slots =
            u32x16::from_fn(simd, |at| (self.slots[at] + (1u64 << 52) as f64).to_bits() as u32);
        let len = out.len() + lanes.count_ones() as usize;
        out.extend_from_slice(
            slots.compress(mask32x16::from_bitmask(simd, lanes.into())).as_slice(),
        );
        out.truncate(len);
    }
}

impl Bucket {
    pub fn new(width: usize) -> Self {
        Self(std::iter::repeat_n([-1.0; LANES], PANELS * (width + 1)).collect())
    }

    #[inline(always)]
    pub fn panels(&self) -> impl Iterator<Item = Panel<'_>> {
        let height = self.0.len() / PANELS;
        (0..PANELS).map(move |at| {
            let (axes, rest) = self.0[at * height..][..height].split_at(height - 1);
            Panel { axes, slots: &rest[0] }
        })
    }

    /// The panel and the lane of each point.
    pub fn places(&self) -> impl Iterator<Item = (Panel<'_>, usize)> {
        let all = self.panels().flat_map(|panel| (0..LANES).map(move |lane| (panel, lane)));
        all.take_while(|(panel, lane)| panel.slots[*lane] >= 0.0)
    }

    pub fn edit(&mut self) -> Editor<'_> {
        Editor(Arc::make_mut(&mut self.0))
    }

    /// Asks the processor to fetch it.
    #[inline(always)]
    pub fn prefetch(&self) {
        self.0.as_flattened().iter().step_by(8).for_each(|at| prefetch(at));
    }
}

pub struct Editor<'a>(&'a mut [[f64; LANES]]);

impl Editor<'_> {
    fn column(&mut self, place: usize) -> impl Iterator<Item = &mut f64> {
        let height = self.0.len() / PANELS;
        self.0[place / LANES * height..][..height]
            .iter_mut()
            .map(move |line| &mut line[place % LANES])
    }

    pub fn put(&mut self, place: usize, row: Row, slot: u32) {
        let values = (0..row.width()).map(|axis| row.at(axis)).chain([slot.into()]);
        self.column(place).zip(values).for_each(|(to, value)| *to = value);
    }

    /// Removes one of `size` points, and returns whether it was there.
    pub fn remove(&mut self, slot: u32, size: usize) -> bool {
        let height = self.0.len() / PANELS;
        let slots = self.0.chunks_exact(height).flat_map(|panel| &panel[height - 1]);
        let Some(place) = slots.take(size).position(|other| *other == f64::from(slot)) else {
            return false;
        };
        let last: SmallVec<[_; 16]> = self.column(size - 1).map(|value| *value).collect();
        self.column(place).zip(last).for_each(|(to, value)| *to = value);
        self.column(size - 1).for_each(|value| *value = -1.0);
        true
    }
}

impl Tree {
    /// It has no root yet.
    pub fn new(width: usize) -> Self {
        let (nodes, totals, boxes, buckets) = Default::default();
        Self { width, root: 0, nodes, totals, boxes, buckets, unused: None }
    }

    #[inline(always)]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline(always)]
    pub fn totals(&self, id: NodeId) -> Totals {
        self.totals[id as usize]
    }

    #[inline(always)]
    pub fn bounds(&self, id: NodeId) -> &[Interval] {
        self.boxes.run(id as usize * self.width.next_power_of_two(), self.width)
    }

    #[inline(always)]
    pub fn set_bounds(&mut self, id: NodeId, bounds: &[Interval]) {
        let first = id as usize * self.width.next_power_of_two();
        (first..).zip(bounds).for_each(|(at, interval)| self.boxes.set_if_changed(at, *interval));
    }

    #[inline(always)]
    pub fn bucket(&self, leaf: NodeId) -> &Bucket {
        self.buckets[leaf as usize].as_ref().expect("a leaf has a bucket")
    }

    pub fn bucket_mut(&mut self, leaf: NodeId) -> &mut Bucket {
        self.buckets[leaf as usize].as_mut().expect("a leaf has a bucket")
    }

    /// Its bounds are still to be measured.
    pub fn add(&mut self, node: Node, totals: Totals, bucket: Option<Bucket>) -> NodeId {
        let id = self.unused.unwrap_or(self.nodes.len() as NodeId);
        self.unused = self.unused.and_then(|id| self.node(id).children).map(|[next, _]| next);
        self.nodes.set(id as usize, node);
        self.totals.set(id as usize, totals);
        self.buckets.set(id as usize, bucket);
        while self.boxes.len() < self.nodes.len() * self.width.next_power_of_two() {
            self.boxes.set(self.boxes.len(), [0.0; 2]);
        }
        id
    }

    pub fn discard(&mut self, id: NodeId) {
        if self.node(id).children.is_none() {
            self.buckets[id as usize] = None;
        }
        self.nodes[id as usize].children = self.unused.replace(id).map(|next| [next; 2]);
    }

    pub fn mark(&mut self, point: &[f64], slot: u32) {
        let mut next = Some(self.root);
        while let Some(id) = next {
            let node = *self.node(id);
            self.nodes.set_if_changed(id as usize, Node { has_sought: true, ..node });
            next = node.children.map(|children| children[node.pivot.side(point, slot)]);
        }
    }

    /// The highest crowd above a point.
    pub fn crowd_of(&self, point: &[f64], slot: u32) -> Option<NodeId> {
        let mut id = self.root;
        while !self.node(id).is_crowd {
            id = self.node(id).children?[self.node(id).pivot.side(point, slot)];
        }
        Some(id)
    }

    /// Every node of a subtree, and whether it is in a crowd that is below `top`.
    pub fn subtree(&self, top: NodeId) -> impl Iterator<Item = (NodeId, bool)> {
        let mut waiting: SmallVec<[_; 32]> = smallvec![(top, false)];
        std::iter::from_fn(move || {
            let (id, is_covered) = waiting.pop()?;
            let children = self.node(id).children.into_iter().flatten();
            waiting.extend(children.map(|child| (child, is_covered || self.node(child).is_crowd)));
            Some((id, is_covered))
        })
    }

    /// The same for every point.
    pub fn points(&self, top: NodeId) -> impl Iterator<Item = (u32, bool)> {
        let leaves = self.subtree(top).filter(|(id, _)| self.node(*id).children.is_none());
        leaves.flat_map(|(leaf, is_covered)| {
            let places = self.bucket(leaf).places();
            places.map(move |(panel, lane)| (panel.slot(lane), is_covered))
        })
    }
}
