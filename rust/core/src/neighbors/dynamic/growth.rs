//! Builds the k-d tree, and applies a batch of changes to it.
//!
//! A subtree that has grown too tall for its size is built again (a scapegoat tree). So a change
//! costs O(log² n) on average, whatever the order of the points, and recursion is shallow.

use std::sync::Arc;

use smallvec::SmallVec;

use super::node::{Kind, Leaf, Node, Pivot};
use super::walk::Ruler;
use super::{Entry, Store};
use crate::base::{Control, Result};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Norm, larger, smaller};

/// Fewer points are quicker to list than to treat as a crowd.
const LEAST_CROWD: usize = 3 * LANES / 2;
/// A branch of so few points becomes a leaf.
const LEAST_BRANCH: u32 = 10;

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
pub struct Item {
    key: f64,
    mass: u64,
    slot: u32,
    was_covered: bool,
    is_covered: bool,
}

impl Item {
    pub fn new(&(slot, mass): &Entry) -> Self {
        Self { key: 0.0, mass, slot, was_covered: false, is_covered: false }
    }
}

pub struct Grower<'a> {
    pub store: &'a Store,
    pub crowding: Crowding,
    pub control: &'a Control<'a>,
}

/// A slot to remove, or one to add with its mass.
type Edit = (u32, Option<u64>);
/// Changes of cover. Below a node that was a crowd there are none, as that node answers for them.
type Reports<'a> = Option<&'a mut Vec<(u32, Cover)>>;

impl Grower<'_> {
    pub fn update(
        &self,
        root: &mut Arc<Node>,
        removed: &[u32],
        added: &[Entry],
    ) -> Result<Vec<(u32, Cover)>> {
        let removals = removed.iter().map(|&slot| (slot, None));
        let mut edits: Vec<_> = removals.chain(added.iter().map(|it| (it.0, Some(it.1)))).collect();
        let mut reports = Vec::new();
        self.apply(root, &mut edits, Some(&mut reports))?;
        Ok(reports)
    }

    fn apply(
        &self,
        shared: &mut Arc<Node>,
        edits: &mut [Edit],
        mut reports: Reports,
    ) -> Result<()> {
        if edits.is_empty() {
            return Ok(());
        } else if edits.len() > 1024 {
            self.control.check()?;
        }
        let was_crowd = shared.is_crowd;
        let node = Arc::make_mut(shared);
        match &mut node.kind {
            Kind::Leaf(leaf) => {
                let overflow = self.edit_leaf(leaf, &mut node.size, edits);
                if !overflow.is_empty() {
                    return self.rebuild(shared, overflow, reports);
                }
            }
            Kind::Branch(pivot, children) => {
                let mut left = 0;
                for at in 0..edits.len() {
                    let slot = edits[at].0;
                    edits.swap(at, left);
                    left += 1 - pivot.side(self.store.row(slot), slot);
                }
                let halves: [_; 2] = edits.split_at_mut(left).into();
                for (child, edits) in children.iter_mut().zip(halves) {
                    self.apply(child, edits, reports.as_deref_mut().filter(|_| !was_crowd))?;
                }
            }
        }
        self.measure(node);
        if let Kind::Branch(_, children) = &node.kind
            && let Some(empty) = children.iter().position(|child| child.size == 0)
        {
            *shared = children[1 - empty].clone();
        }
        if let Some(reports) = reports.as_deref_mut().filter(|_| shared.is_crowd != was_crowd) {
            let cover = if was_crowd { Cover::Lost } else { Cover::Gained };
            for (leaf, size, _) in shared.leaves().filter(|(.., is_covered)| !is_covered) {
                reports.extend(leaf.slots[..size].iter().map(|&slot| (slot, cover)));
            }
        }
        let tallest = 3 * (shared.size / 8).max(1).ilog2() / 2 + 2;
        if u32::from(shared.height) > if shared.size <= LEAST_BRANCH { 0 } else { tallest } {
            self.rebuild(shared, Vec::new(), reports)?;
        }
        Ok(())
    }

    /// Returns the new points that do not fit.
    fn edit_leaf(&self, leaf: &mut Leaf, size: &mut u32, edits: &[Edit]) -> Vec<Item> {
        for (slot, _) in edits.iter().filter(|(_, mass)| mass.is_none()) {
            if let Some(lane) = leaf.slots[..*size as usize].iter().position(|it| it == slot) {
                *size -= 1;
                let last = *size as usize;
                (leaf.slots[lane], leaf.masses[lane]) = (leaf.slots[last], leaf.masses[last]);
                leaf.panel.iter_mut().for_each(|Line(axis)| axis[lane] = axis[last]);
            }
        }
        let mut added = edits.iter().filter_map(|&(slot, mass)| Some(Item::new(&(slot, mass?))));
        for item in added.by_ref().take(LANES - *size as usize) {
            self.put(leaf, *size as usize, &item);
            *size += 1;
        }
        added.collect()
    }

    fn put(&self, leaf: &mut Leaf, lane: usize, item: &Item) {
        let row = self.store.row(item.slot);
        set_lane(&mut leaf.panel, lane, (0..row.width()).map(|axis| row.at(axis)));
        (leaf.slots[lane], leaf.masses[lane]) = (item.slot, item.mass);
    }

    /// Brings all that a node knows of its points up to date with its leaf or its children.
    fn measure(&self, node: &mut Node) {
        match &node.kind {
            Kind::Leaf(leaf) => {
                let size = node.size as usize;
                for (bounds, Line(axis)) in node.bounds.iter_mut().zip(&leaf.panel) {
                    *bounds = axis[..size].iter().fold(NOWHERE, |all, &x| joined(all, [x, x]));
                }
                node.mass = leaf.masses[..size].iter().sum();
            }
            Kind::Branch(_, [left, right]) => {
                for (axis, bounds) in node.bounds.iter_mut().enumerate() {
                    *bounds = joined(left.bounds[axis], right.bounds[axis]);
                }
                node.size = left.size + right.size;
                node.mass = left.mass.saturating_add(right.mass);
                node.height = 1 + left.height.max(right.height);
            }
        }
        let Crowding { norm, limit, mass } = self.crowding;
        node.is_crowd = (node.size as usize >= LEAST_CROWD && node.mass >= mass)
            && Ruler::new(norm, limit).spans(node.bounds.iter().map(|[low, high]| high - low));
    }

    fn rebuild(&self, node: &mut Arc<Node>, mut items: Vec<Item>, reports: Reports) -> Result<()> {
        for (leaf, size, is_covered) in node.leaves() {
            let entries = leaf.slots.into_iter().zip(leaf.masses).take(size);
            let was_covered = is_covered || node.is_crowd;
            items.extend(entries.map(|entry| Item { was_covered, ..Item::new(&entry) }));
        }
        *node = self.build(&mut items, reports.is_some())?;
        if let Some(reports) = reports {
            let changed = items.iter().filter(|item| item.is_covered != item.was_covered);
            let cover = |item: &Item| if item.is_covered { Cover::Gained } else { Cover::Lost };
            reports.extend(changed.map(|item| (item.slot, cover(item))));
        }
        Ok(())
    }

    /// A balanced tree. If it `notes_cover`, the items say afterwards whether they are in a crowd.
    pub fn build(&self, items: &mut [Item], notes_cover: bool) -> Result<Arc<Node>> {
        let (width, count) = (self.store.kind().width(), items.len());
        let kind = if count <= LANES {
            let panel = vec![Line([0.0; LANES]); width];
            let mut leaf = Box::new(Leaf { panel, slots: [0; LANES], masses: [0; LANES] });
            items.iter().enumerate().for_each(|(lane, item)| self.put(&mut leaf, lane, item));
            Kind::Leaf(leaf)
        } else {
            let pivot = self.split(items);
            let [left, right]: [_; 2] = items.split_at_mut(count / 2).into();
            let children = if count < 4096 {
                [self.build(left, notes_cover)?, self.build(right, notes_cover)?]
            } else {
                let build = |half| self.build(half, notes_cover);
                let halves = self.control.map(200 * count, [left, right].into_iter(), build)?;
                halves.try_into().expect("two tasks have two results")
            };
            Kind::Branch(pivot, children)
        };
        let bounds = SmallVec::from_elem(NOWHERE, width);
        let mut node =
            Node { bounds, size: count as u32, mass: 0, height: 0, is_crowd: false, kind };
        self.measure(&mut node);
        if notes_cover && node.is_crowd {
            items.iter_mut().for_each(|item| item.is_covered = true);
        }
        Ok(Arc::new(node))
    }

    /// Puts the median along the widest axis of a sample in the middle.
    fn split(&self, items: &mut [Item]) -> Pivot {
        let mut bounds: SmallVec<[_; 12]> = SmallVec::from_elem(NOWHERE, self.store.kind().width());
        for item in items.iter().step_by(items.len() / 12) {
            let row = self.store.row(item.slot);
            for (axis, bounds) in bounds.iter_mut().enumerate() {
                *bounds = joined(*bounds, [row.at(axis); 2]);
            }
        }
        let extents = bounds.iter().map(|[low, high]| high - low).enumerate();
        let (axis, _) = extents.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        // Adding 0 makes the two zeros one, as they are to a pivot.
        items.iter_mut().for_each(|item| item.key = self.store.row(item.slot).at(axis) + 0.0);
        let order = |a: &Item, b: &Item| a.key.total_cmp(&b.key).then(a.slot.cmp(&b.slot));
        let (_, median, _) = items.select_nth_unstable_by(items.len() / 2, order);
        Pivot { axis, key: (median.key, median.slot) }
    }
}

const NOWHERE: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

#[inline(always)]
fn joined(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [smaller(a[0], b[0]), larger(a[1], b[1])]
}
