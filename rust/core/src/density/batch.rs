//! DBSCAN of a batch, in one walk over the pairs of near leaves of an index.
//!
//! Each meeting of two leaves adds to their points' mass, and unites those already known to be
//! cores. A meeting with other points in it is kept for a second look. Those are few, since each
//! brings a point closer to being a core; if they are not, the walk is repeated instead, so memory
//! is always linear. Two nodes whose points are all cores of one component are skipped, which makes
//! dense places cheap. No result depends on the order of meetings, and so none on the threads.

use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::rule::{MOST_SUPPORT, Rule};
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::Cloud;
use crate::distance::lanes::{Mask, lanes, lanes_where};
use crate::distance::tile::LANES;
use crate::graph::SharedUnions;
use crate::neighbors::{Index, Meeting, PairVisitor, Shape};

/// The component of a point that is no core.
pub const NO_CORE: u32 = u32::MAX;
const MEETINGS_KEPT_PER_POINT: usize = 4;

pub struct Batch<'a> {
    pub cloud: &'a Cloud<'a>,
    /// All are positive.
    pub weights: Option<&'a [f64]>,
    pub index: &'a Index,
    pub rule: Rule,
    /// Whether to go on adding to the mass of cores, which spares work once points leave.
    pub is_thorough: bool,
    pub control: &'a Control<'a>,
}

/// The cores, and what is needed to find the borders. A point's *place* is its leaf and its lane.
pub struct Cores<'a> {
    /// For each point. They are numbered in the order of their first cores.
    pub components: Vec<u32>,
    pub count: usize,
    walk: Walk<'a>,
    kept: Option<Vec<Vec<Meeting>>>,
}

struct Walk<'a> {
    batch: &'a Batch<'a>,
    shape: &'a Shape,
    masses: Option<Vec<[u64; LANES]>>,
    /// For each place, the mass seen near it.
    supports: Vec<AtomicU64>,
    cores: Vec<AtomicU16>,
    /// For each place, the lanes of its own leaf that are near it.
    mates: Vec<AtomicU16>,
    unions: SharedUnions,
    /// For each node, whether its points are known to be cores of one component.
    is_solid: Vec<AtomicBool>,
}

impl<'a> Batch<'a> {
    pub fn find_cores(&'a self) -> Result<Cores<'a>> {
        let (walk, room) = (Walk::new(self), MEETINGS_KEPT_PER_POINT * self.cloud.len());
        walk.settle_crowds();
        let count = AtomicUsize::new(0);
        let kept = walk.over_index(|meeting, kept: &mut Vec<Meeting>| {
            let is_done = with_simd!(_ => {
                walk.weigh(meeting);
                walk.link(meeting)
            });
            // The count is shared in steps, as a counter that every meeting touched would be slow.
            if !is_done && count.load(Relaxed) <= room {
                kept.push(*meeting);
                if kept.len().is_multiple_of(256) {
                    count.fetch_add(256, Relaxed);
                }
            }
        })?;
        let kept = (count.into_inner() <= room).then_some(kept);
        walk.again(&kept, |meeting| _ = with_simd!(_ => walk.link(meeting)))?;
        let (components, count) = walk.components();
        Ok(Cores { components, count, walk, kept })
    }

    fn mass(&self, point: usize) -> u64 {
        self.weights.map_or(self.rule.unit, |weights| self.rule.mass(weights[point]))
    }
}

impl Cores<'_> {
    /// The mass near each point: all of it unless the point is a core.
    pub fn supports(&self) -> Vec<u64> {
        let batch = self.walk.batch;
        let mut supports: Vec<_> = (0..batch.cloud.len()).map(|point| batch.mass(point)).collect();
        for (place, point) in self.walk.places() {
            supports[point] = self.walk.supports[place as usize].load(Relaxed);
        }
        supports
    }

    /// Calls `assign` with each border point and the least `rank(border, core)` of the cores near it.
    pub fn find_borders(
        self,
        rank: impl Fn(usize, usize) -> u64 + Sync,
        mut assign: impl FnMut(usize, u64),
    ) -> Result<()> {
        let (walk, ranks) = (&self.walk, &self.walk.supports);
        ranks.iter().for_each(|rank| rank.store(u64::MAX, Relaxed));
        let offer = |[ours, theirs]: [u32; 2], lane: usize, cores: Mask| {
            let point = |leaf: u32, lane| walk.shape.leaves[leaf as usize].points[lane] as usize;
            let offers = lanes(cores).map(|core| rank(point(ours, lane), point(theirs, core)));
            if let Some(least) = offers.min() {
                ranks[place(ours, lane) as usize].fetch_min(least, Relaxed);
            }
        };
        walk.again(&self.kept, |&Meeting { leaves: [a, b], ref hits }| {
            let (ours, theirs) = (walk.cores_of(a), walk.cores_of(b));
            for lane in lanes(rows_with(hits, theirs) & !ours) {
                offer([a, b], lane, hits[lane] & theirs);
            }
            for lane in lanes(columns_of(hits, ours) & !theirs) {
                offer([b, a], lane, rows_with(hits, 1 << lane) & ours);
            }
        })?;
        let ranks =
            walk.places().map(|(place, point)| (point, ranks[place as usize].load(Relaxed)));
        ranks.filter(|(_, rank)| *rank != u64::MAX).for_each(|(point, rank)| assign(point, rank));
        Ok(())
    }
}

impl<'a> Walk<'a> {
    fn new(batch: &'a Batch<'a>) -> Self {
        fn zeros<T: Default>(count: usize) -> Vec<T> {
            std::iter::repeat_with(T::default).take(count).collect()
        }
        let shape = batch.index.shape();
        let masses = shape.leaves.iter().map(|leaf| leaf.points.map(|at| batch.mass(at as usize)));
        Self {
            batch,
            shape,
            masses: batch.weights.map(|_| masses.collect()),
            supports: zeros(LANES * shape.leaves.len()),
            cores: zeros(shape.leaves.len()),
            mates: zeros(LANES * shape.leaves.len()),
            unions: SharedUnions::new(LANES * shape.leaves.len()),
            is_solid: zeros(shape.nodes.len()),
        }
    }

    /// A node of enough mass whose points are all near each other is one component of cores, and
    /// nothing within it needs to meet.
    fn settle_crowds(&self) {
        let (shape, Batch { index, rule, .. }) = (self.shape, self.batch);
        let mass_of = |leaf: usize| {
            let len = shape.leaves[leaf].points().len();
            let plain = rule.unit * len as u64;
            self.masses.as_ref().map_or(plain, |masses| masses[leaf][..len].iter().sum())
        };
        for node in index.tight_nodes(rule.limit) {
            let leaves = shape.nodes[node].leaves();
            let mass = leaves.clone().map(mass_of).fold(0, u64::saturating_add);
            if mass < rule.threshold {
                continue;
            }
            let (root, mass) = (place(leaves.start as u32, 0), mass.min(MOST_SUPPORT));
            for leaf in leaves {
                let occupied = shape.occupied(leaf);
                self.cores[leaf].store(occupied, Relaxed);
                for place in (place(leaf as u32, 0)..).take(shape.leaves[leaf].points().len()) {
                    self.supports[place as usize].store(mass, Relaxed);
                    self.mates[place as usize].store(occupied, Relaxed);
                    self.unions.attach(place, root);
                }
            }
            shape.subtree(node).for_each(|node| self.is_solid[node].store(true, Relaxed));
        }
    }

    fn over_index<Notes: Default + Send>(
        &self,
        visit: impl Fn(&Meeting, &mut Notes) + Sync,
    ) -> Result<Vec<Notes>> {
        let Batch { cloud, index, rule, control, .. } = *self.batch;
        index.pairs(cloud, rule.limit, &Visitor { walk: self, visit: &visit }, control)
    }

    /// Visits at least the meetings that had points not yet known to be cores.
    fn again(
        &self,
        kept: &Option<Vec<Vec<Meeting>>>,
        visit: impl Fn(&Meeting) + Sync,
    ) -> Result<()> {
        let Some(kept) = kept else {
            return self.over_index(|meeting, _: &mut ()| visit(meeting)).map(drop);
        };
        let tasks = kept.iter().flat_map(|meetings| meetings.chunks(1024));
        let cycles = 200 * kept.iter().map(Vec::len).sum::<usize>();
        self.batch.control.map(cycles, tasks, |meetings| {
            meetings.iter().for_each(&visit);
            Ok(())
        })?;
        Ok(())
    }

    #[inline(always)]
    fn cores_of(&self, leaf: u32) -> Mask {
        self.cores[leaf as usize].load(Relaxed)
    }

    #[inline(always)]
    fn mates_of(&self, leaf: u32, lane: usize) -> Mask {
        self.mates[place(leaf, lane) as usize].load(Relaxed) | 1 << lane
    }

    /// A leaf meets itself before any other.
    #[inline(always)]
    fn weigh(&self, &Meeting { leaves: [a, b], ref hits }: &Meeting) {
        if a == b {
            let mates = &self.mates[place(a, 0) as usize..];
            mates.iter().zip(hits).for_each(|(mates, hits)| mates.store(*hits, Relaxed));
        }
        self.add_mass([a, b], rows_with(hits, Mask::MAX), |lane| hits[lane]);
        if a != b {
            self.add_mass([b, a], columns_of(hits, Mask::MAX), |lane| rows_with(hits, 1 << lane));
        }
    }

    #[inline(always)]
    fn add_mass(&self, [ours, theirs]: [u32; 2], met: Mask, near: impl Fn(usize) -> Mask) {
        let (Batch { rule, is_thorough, .. }, known) = (self.batch, self.cores_of(ours));
        let mut cores = 0;
        for lane in lanes(if *is_thorough { met } else { met & !known }) {
            let mass = match &self.masses {
                None => rule.unit * u64::from(near(lane).count_ones()),
                Some(masses) => lanes(near(lane)).map(|at| masses[theirs as usize][at]).sum(),
            };
            // A sum that wraps round is still a lower bound.
            let before = self.supports[place(ours, lane) as usize].fetch_add(mass, Relaxed);
            cores |= Mask::from(before.saturating_add(mass) >= rule.threshold) << lane;
        }
        if cores & !known != 0 {
            let mut earlier = self.cores[ours as usize].fetch_or(cores, Relaxed);
            for lane in lanes(cores & !earlier) {
                self.unite_with(place(ours, lane), ours, self.mates_of(ours, lane) & earlier);
                earlier |= 1 << lane;
            }
        }
    }

    /// Cores of one leaf that are near each other are united as they become cores, so one union
    /// serves a core and all its mates.
    #[inline(always)]
    fn unite_with(&self, core: u32, leaf: u32, mut cores: Mask) {
        while let Some(lane) = lanes(cores).next() {
            self.unions.unite(core, place(leaf, lane));
            cores &= !self.mates_of(leaf, lane);
        }
    }

    /// Unites the cores that meet. Returns whether only cores did.
    #[inline(always)]
    fn link(&self, &Meeting { leaves: [a, b], ref hits }: &Meeting) -> bool {
        let (ours, theirs) = (self.cores_of(a), self.cores_of(b));
        let mut rows = if a == b { 0 } else { rows_with(hits, theirs) & ours };
        while let Some(lane) = lanes(rows).next() {
            let group = self.mates_of(a, lane) & rows;
            self.unite_with(place(a, lane), b, columns_of(hits, group) & theirs);
            rows &= !group;
        }
        rows_with(hits, Mask::MAX) & !ours == 0 && columns_of(hits, Mask::MAX) & !theirs == 0
    }

    /// Looks no further than a node's children, which the walk has been to before.
    #[inline]
    fn is_solid(&self, node: usize) -> bool {
        let is_known = |node: usize| self.is_solid[node].load(Relaxed);
        if is_known(node) {
            return true;
        }
        let leaf = self.shape.first_leaf(node);
        let is_solid = match self.shape.children(node) {
            Some([left, right]) => {
                is_known(left) && is_known(right) && self.are_united(left, right)
            }
            None => {
                let (leaf, mut rest) = (leaf as u32, self.shape.occupied(leaf));
                let root = |lane| self.unions.find(place(leaf, lane));
                if self.cores_of(leaf) == rest {
                    while let Some(lane) = lanes(rest).next().filter(|&it| root(it) == root(0)) {
                        rest &= !self.mates_of(leaf, lane);
                    }
                }
                rest == 0
            }
        };
        if is_solid {
            self.is_solid[node].store(true, Relaxed);
        }
        is_solid
    }

    #[inline]
    fn are_united(&self, a: usize, b: usize) -> bool {
        let root = |node| self.unions.find(place(self.shape.first_leaf(node) as u32, 0));
        root(a) == root(b)
    }

    /// Each place that has a point, with that point.
    fn places(&self) -> impl Iterator<Item = (u32, usize)> {
        (0..).zip(&self.shape.leaves).flat_map(|(index, leaf)| {
            (place(index, 0)..).zip(leaf.points().iter().map(|&point| point as usize))
        })
    }

    fn components(&self) -> (Vec<u32>, usize) {
        let Batch { cloud, rule, .. } = self.batch;
        let mut components = vec![NO_CORE; cloud.len()];
        for (index, leaf) in (0..).zip(&self.shape.leaves) {
            let mut cores = self.cores_of(index);
            // Mates are in one component.
            while let Some(lane) = lanes(cores).next() {
                let (root, mates) =
                    (self.unions.find(place(index, lane)), self.mates_of(index, lane));
                lanes(cores & mates).for_each(|mate| components[leaf.points[mate] as usize] = root);
                cores &= !mates;
            }
        }
        let (mut numbers, mut count) = (vec![NO_CORE; self.supports.len()], 0);
        for (point, component) in components.iter_mut().enumerate() {
            let mut alone = NO_CORE;
            let number = match numbers.get_mut(*component as usize) {
                Some(number) => number,
                None if rule.isolates(cloud.row(point))
                    && self.batch.mass(point) >= rule.threshold =>
                {
                    &mut alone
                }
                None => continue,
            };
            if *number == NO_CORE {
                (*number, count) = (count, count + 1);
            }
            *component = *number;
        }
        (components, count as usize)
    }
}

struct Visitor<'a, Notes> {
    walk: &'a Walk<'a>,
    visit: &'a (dyn Fn(&Meeting, &mut Notes) + Sync),
}

impl<Notes: Default + Send> PairVisitor for Visitor<'_, Notes> {
    type Notes = Notes;

    #[inline]
    fn skips(&self, a: usize, b: usize) -> bool {
        // Both are asked, since a node becomes known as solid only when it is.
        (self.walk.is_solid(a) & self.walk.is_solid(b)) && self.walk.are_united(a, b)
    }

    fn visit(&self, meeting: &Meeting, notes: &mut Notes) {
        (self.visit)(meeting, notes);
    }
}

#[inline(always)]
fn place(leaf: u32, lane: usize) -> u32 {
    leaf * LANES as u32 + lane as u32
}

/// The rows that hit any of some columns.
#[inline(always)]
fn rows_with(hits: &[Mask; LANES], columns: Mask) -> Mask {
    lanes_where(|row| hits[row] & columns != 0)
}

/// The columns that any of some rows hit.
#[inline(always)]
fn columns_of(hits: &[Mask; LANES], rows: Mask) -> Mask {
    (0..LANES).fold(0, |columns, row| columns | if rows & 1 << row != 0 { hits[row] } else { 0 })
}
