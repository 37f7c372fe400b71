//! Builds the k-d tree, and applies a batch of changes to it.
//!
//! A subtree that has grown too tall for its size is built again (a scapegoat tree). So a change
//! costs O(log² n) on average, whatever the order of the points, and recursion is shallow.

use fearless_simd::{f64x8, prelude::*};
use smallvec::SmallVec;

use super::ruler::Ruler;
use super::tree::{BUCKET, Bucket, Interval, Node, NodeId, Pivot, Totals, Tree};
use super::{Store, Weighed};
use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Result, sortable};
use crate::distance::lanes::load;
use crate::distance::tile::LANES;
use crate::distance::{NARROW, Norm, larger, smaller};
use crate::neighbors::layout::partition;

/// Fewer points are quicker to list than to treat as a crowd.
const LEAST_CROWD: u32 = 12;
/// A branch of so few points becomes a leaf.
const LEAST_BRANCH: u32 = BUCKET as u32 * 3 / 4;

/// What makes a crowd: this much mass, all within a reduced distance.
#[derive(Clone, Copy, Debug)]
pub struct Crowding {
    pub norm: Norm,
    pub limit: f64,
    pub mass: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Gained,
    Lost,
}

#[derive(Clone, Copy)]
struct Item {
    key: f64,
    slot: u32,
    was_covered: bool,
    is_covered: bool,
}

impl Item {
    fn new(slot: u32) -> Self {
        Self { key: 0.0, slot, was_covered: false, is_covered: false }
    }
}

/// A point to add or to remove, and where its coordinates are.
#[derive(Clone, Copy)]
struct Edit {
    slot: u32,
    point: u32,
    adds: bool,
}

pub struct Grower<'a> {
    tree: &'a mut Tree,
    store: &'a Store,
    mass_of: &'a dyn Fn(u32) -> u64,
    is_sought: &'a dyn Fn(u32) -> bool,
    crowding: Crowding,
    control: &'a Control<'a>,
    /// The coordinates of the edits.
    points: Vec<f64>,
    reports: Vec<(u32, Cover)>,
}

impl<'a> Grower<'a> {
    pub fn new(
        tree: &'a mut Tree,
        Weighed { store, mass_of, is_sought }: Weighed<'a>,
        crowding: Crowding,
        control: &'a Control,
    ) -> Self {
        Self {
            tree,
            store,
            mass_of,
            is_sought,
            crowding,
            control,
            points: Vec::new(),
            reports: Vec::new(),
        }
    }

    pub fn plant(mut self, slots: &[u32]) -> Result<()> {
        self.tree.root =
            self.build(&mut slots.iter().copied().map(Item::new).collect::<Vec<_>>())?;
        Ok(())
    }

    pub fn update(mut self, removed: &[u32], added: &[u32]) -> Result<Vec<(u32, Cover)>> {
        let edit = |(point, &slot)| Edit { slot, point, adds: point as usize >= removed.len() };
        let mut edits: Vec<_> = (0..).zip(removed.iter().chain(added)).map(edit).collect();
        for row in edits.iter().map(|edit| self.store.row(edit.slot)) {
            self.points.extend((0..row.width()).map(|axis| row.at(axis)));
        }
        self.tree.root = self.apply(self.tree.root, &mut edits, true)?;
        Ok(self.reports)
    }

    /// Returns the node that takes this one's place. Below a node that was a crowd, nothing
    /// `reports` changes of cover, as that node answers for them.
    fn apply(&mut self, mut id: NodeId, edits: &mut [Edit], reports: bool) -> Result<NodeId> {
        if edits.is_empty() {
            return Ok(id);
        } else if edits.len() > 1024 {
            self.control.check()?;
        }
        let (node, width) = (*self.tree.node(id), self.tree.width);
        if let Some(children) = node.children {
            let count = partition(edits, |Edit { slot, point, .. }| {
                node.pivot.side(&self.points[point as usize * width..], slot) == 0
            });
            let ((left, right), reports) = (edits.split_at_mut(count), reports && !node.is_crowd);
            let children =
                [self.apply(children[0], left, reports)?, self.apply(children[1], right, reports)?];
            if let Some(empty) =
                children.iter().position(|&child| self.tree.totals(child).size == 0)
            {
                [id, children[empty]].into_iter().for_each(|id| self.tree.discard(id));
                id = children[1 - empty];
            } else {
                self.measure(id, Node { children: Some(children), ..node });
            }
        } else {
            let overflow = self.edit_leaf(id, edits);
            if !overflow.is_empty() {
                return self.rebuild(id, overflow, reports);
            }
            self.measure(id, node);
        }
        if reports && self.tree.node(id).is_crowd != node.is_crowd {
            let cover = if node.is_crowd { Cover::Lost } else { Cover::Gained };
            let exposed = self.tree.points(id).filter(|(.., is_covered)| !is_covered);
            self.reports.extend(exposed.map(|(slot, ..)| (slot, cover)));
        }
        let Totals { size, height, .. } = self.tree.totals(id);
        let tallest =
            if size <= LEAST_BRANCH { 0 } else { 3 * (size / LANES as u32).ilog2() / 2 + 2 };
        if u32::from(height) > tallest { self.rebuild(id, Vec::new(), reports) } else { Ok(id) }
    }

    /// Returns the new points that do not fit.
    fn edit_leaf(&mut self, leaf: NodeId, edits: &[Edit]) -> Vec<Item> {
        let Totals { mut size, mut mass, .. } = self.tree.totals(leaf);
        let mut bucket = self.tree.bucket_mut(leaf).edit();
        for edit in edits.iter().filter(|edit| !edit.adds) {
            if bucket.remove(edit.slot, size as usize) {
                (size, mass) = (size - 1, mass - (self.mass_of)(edit.slot));
            }
        }
        let mut added = edits.iter().filter(|edit| edit.adds).map(|edit| edit.slot);
        for slot in added.by_ref().take(BUCKET - size as usize) {
            bucket.put(size as usize, self.store.row(slot), slot);
            (size, mass) = (size + 1, mass + (self.mass_of)(slot));
        }
        self.tree.totals[leaf as usize] = Totals { size, mass, height: 0 };
        added.map(Item::new).collect()
    }

    /// Stores a node, with all that follows from its children, or from its bucket and its totals.
    fn measure(&mut self, id: NodeId, node: Node) {
        let (tree, mut bounds) = (&mut *self.tree, [NOWHERE; NARROW]);
        let (bounds, mut totals) = (&mut bounds[..tree.width], tree.totals(id));
        if let Some([left, right]) = node.children {
            let pairs = tree.bounds(left).iter().zip(tree.bounds(right));
            bounds
                .iter_mut()
                .zip(pairs)
                .for_each(|(all, (left, right))| *all = joined(*left, *right));
            let (left, right) = (tree.totals(left), tree.totals(right));
            (totals.size, totals.height) =
                (left.size + right.size, 1 + left.height.max(right.height));
            totals.mass = left.mass.saturating_add(right.mass);
        } else {
            for panel in tree.bucket(id).panels() {
                for (all, axis) in bounds.iter_mut().zip(panel.axes) {
                    *all = joined(*all, with_simd!(simd => extent(simd, axis, panel.slots)));
                }
            }
        }
        let Crowding { norm, limit, mass } = self.crowding;
        let is_crowd = (totals.size >= LEAST_CROWD && totals.mass >= mass)
            && Ruler::new(norm, limit).spans(bounds.iter().map(|[low, high]| high - low));
        let has_sought = match node.children {
            Some(children) => children.into_iter().any(|child| tree.node(child).has_sought),
            None => {
                tree.bucket(id).places().any(|(panel, lane)| (self.is_sought)(panel.slot(lane)))
            }
        };
        tree.set_bounds(id, bounds);
        tree.totals.set_if_changed(id as usize, totals);
        tree.nodes.set_if_changed(id as usize, Node { is_crowd, has_sought, ..node });
    }

    fn rebuild(&mut self, top: NodeId, mut items: Vec<Item>, reports: bool) -> Result<NodeId> {
        let is_crowd = self.tree.node(top).is_crowd;
        let item =
            |(slot, is_covered)| Item { was_covered: is_covered || is_crowd, ..Item::new(slot) };
        items.extend(self.tree.points(top).map(item));
        for (id, _) in self.tree.subtree(top).collect::<Vec<_>>() {
            self.tree.discard(id);
        }
        let top = self.build(&mut items)?;
        let changed = items.iter().filter(|item| reports && item.is_covered != item.was_covered);
        let cover = |item: &Item| if item.is_covered { Cover::Gained } else { Cover::Lost };
        self.reports.extend(changed.map(|item| (item.slot, cover(item))));
        Ok(top)
    }

    /// A balanced subtree. The items say afterwards whether they are in a crowd.
    fn build(&mut self, items: &mut [Item]) -> Result<NodeId> {
        let mut pivots = Vec::new();
        arrange(self.store, items, &mut pivots, self.control)?;
        self.assemble(items, &mut pivots.into_iter())
    }

    fn assemble(
        &mut self,
        items: &mut [Item],
        pivots: &mut impl Iterator<Item = Pivot>,
    ) -> Result<NodeId> {
        let (mut node, mut bucket) = (Node::default(), None);
        let mut totals = Totals { size: items.len() as u32, mass: 0, height: 0 };
        if items.len() > 1024 {
            self.control.check()?;
        }
        if items.len() > BUCKET {
            node.pivot = pivots.next().expect("each split has left a pivot");
            let (left, right) = items.split_at_mut(items.len() / 2);
            node.children = Some([self.assemble(left, pivots)?, self.assemble(right, pivots)?]);
        } else {
            let mut bucket = bucket.insert(Bucket::new(self.tree.width)).edit();
            for (place, item) in items.iter().enumerate() {
                bucket.put(place, self.store.row(item.slot), item.slot);
                totals.mass += (self.mass_of)(item.slot);
            }
        }
        let id = self.tree.add(node, totals, bucket);
        self.measure(id, node);
        if self.tree.node(id).is_crowd {
            items.iter_mut().for_each(|item| item.is_covered = true);
        }
        Ok(id)
    }
}

/// Splits at the median along the widest axis of a sample, over and over. Parents' pivots go first.
fn arrange(
    store: &Store,
    items: &mut [Item],
    pivots: &mut Vec<Pivot>,
    control: &Control,
) -> Result<()> {
    let count = items.len();
    if count <= BUCKET {
        return Ok(());
    }
    let mut bounds: SmallVec<[_; NARROW]> = SmallVec::from_elem(NOWHERE, store.kind().width());
    for row in items.iter().step_by(count / 12).map(|item| store.row(item.slot)) {
        bounds
            .iter_mut()
            .enumerate()
            .for_each(|(axis, all)| *all = joined(*all, [row.at(axis); 2]));
    }
    let extents = bounds.iter().map(|[low, high]| high - low).enumerate();
    let (axis, _) = extents.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
    items.iter_mut().for_each(|item| item.key = store.row(item.slot).at(axis));
    let order = |item: &Item| u128::from(sortable(item.key)) << 64 | u128::from(item.slot);
    let (_, median, _) = items.select_nth_unstable_by_key(count / 2, order);
    pivots.push(Pivot { coordinate: median.key, slot: median.slot, axis: axis as u8 });

    let halves: [_; 2] = items.split_at_mut(count / 2).into();
    if count < 4096 {
        return halves.into_iter().try_for_each(|half| arrange(store, half, pivots, control));
    }
    let below = control.map(200 * count, halves.into_iter(), |half| {
        let mut pivots = Vec::new();
        arrange(store, half, &mut pivots, control).map(|()| pivots)
    })?;
    pivots.extend(below.into_iter().flatten());
    Ok(())
}

const NOWHERE: Interval = [f64::INFINITY, f64::NEG_INFINITY];

/// That of the places of a line which have a point.
#[inline(always)]
fn extent<S: Simd>(simd: S, line: &[f64; LANES], slots: &[f64; LANES]) -> Interval {
    let half = inlined!(|part, spare: f64| {
        let is_taken = load(simd, slots, part).simd_ge(0.0);
        is_taken.select(load(simd, line, part), f64x8::splat(simd, spare))
    });
    let [low, high] = NOWHERE;
    [half(0, low).min(half(1, low)).reduce_min(), half(0, high).max(half(1, high)).reduce_max()]
}

#[inline(always)]
fn joined(a: Interval, b: Interval) -> Interval {
    [smaller(a[0], b[0]), larger(a[1], b[1])]
}
