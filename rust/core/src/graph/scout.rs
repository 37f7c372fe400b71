//! Finds, for the points of one leaf, their lightest edges out of their parts.

use fearless_simd::{f64x8, mask32x16, mask64x8, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::NOBODY;
use super::spanning::{Forest, MIXED};
use crate::base::{Control, Result};
use crate::distance::lanes::{Axis, Lane, Mask, Probe, Readings, lanes, load, not_above, widened};
use crate::distance::step::{Step, with_step};
use crate::distance::tile::LANES;
use crate::distance::{OCTET, larger, smaller};
use crate::neighbors::{Quest, Tree, Walk};

/// Where bounds rule out little, a search looks this far beyond the edge to beat. It costs hardly
/// more, and what it learns spares the point later rounds.
const FORESIGHT: f64 = 1.5;

/// What is known of the points of one leaf.
pub struct Lead {
    /// No edge out of the part is lighter.
    pub floors: [f64; LANES],
    /// The slot at the end of an edge of just that weight, if one is known.
    pub partners: [u32; LANES],
    /// The points whose lists of neighbours may still lead out.
    pub listed: Mask,
}

pub struct Scout<'a, T> {
    tree: &'a Tree<T>,
    forest: &'a Forest<'a>,
    leaf: usize,
    /// The part of all points of the leaf, or one that no node has.
    part: u32,
    size: f32,
    foresight: f64,
    floors: [f64; LANES],
    /// Only lighter edges are wanted.
    bounds: [f64; LANES],
    /// The same, as screened distances.
    limits: [T; LANES],
    found: Lead,
    readings: Readings<T>,
}

impl<'a, T: Lane> Scout<'a, T> {
    pub fn new(tree: &'a Tree<T>, forest: &'a Forest<'a>) -> Self {
        let (zeros, limits, readings) = Default::default();
        let found = Lead { floors: zeros, partners: [NOBODY; LANES], listed: 0 };
        Self {
            tree,
            forest,
            leaf: 0,
            part: 0,
            size: 0.0,
            foresight: if tree.gauge.width() > 4 { FORESIGHT } else { 1.0 },
            floors: zeros,
            bounds: zeros,
            limits,
            found,
            readings,
        }
    }

    /// Searches for those points that might beat their `bounds`, and returns the lanes that have a
    /// new partner. A leaf `is_whole` if it lies in one part.
    #[simd]
    pub fn search<S: Simd>(
        &mut self,
        simd: S,
        walk: &mut Walk<T>,
        (leaf, is_whole): (usize, bool),
        mut bounds: [f64; LANES],
        lead: &mut Lead,
        control: &Control,
    ) -> Result<Mask> {
        let unknown =
            u32x16::load_array_ref(simd, &lead.partners).simd_eq(NOBODY).to_bitmask() as Mask;
        let open =
            self.forest.shape.occupied(leaf) & unknown & !not_above(simd, &bounds, &lead.floors);
        if open == 0 {
            return Ok(0);
        }
        self.part = if is_whole { self.forest.parts[leaf][0] } else { MIXED - 1 };
        (self.leaf, self.size, self.floors) = (leaf, self.tree.size_of_leaf(leaf), lead.floors);
        self.found.floors = [f64::INFINITY; LANES];
        bounds.iter_mut().for_each(|bound| *bound *= self.foresight);
        self.set_bounds(bounds);
        walk.out_from_leaf(simd, self, (leaf, open), control)?;
        // An edge above the last bound may not be the lightest.
        let is_found = !not_above(simd, &[f64::INFINITY; LANES], &self.found.floors);
        let partnered = open & is_found & not_above(simd, &self.found.floors, &self.bounds);
        let partners = u32x16::load_array_ref(simd, &lead.partners);
        let found = u32x16::load_array_ref(simd, &self.found.partners);
        lead.partners = *mask32x16::from_bitmask(simd, partnered.into()).select(found, partners);
        for half in 0..2 {
            let (is_open, floors) = (
                mask64x8::from_bitmask(simd, u64::from(open) >> (half * OCTET)),
                load(simd, &lead.floors, half),
            );
            let raised = is_open.select(floors.max(load(simd, &self.bounds, half)), floors);
            raised.store_slice(&mut lead.floors[half * OCTET..][..OCTET]);
        }
        Ok(partnered)
    }

    #[inline(always)]
    fn set_bounds(&mut self, bounds: [f64; LANES]) {
        let (gauge, mut limits) = (&self.tree.gauge, [T::default(); LANES]);
        match gauge.is_exact() {
            true => (0..LANES).for_each(|lane| limits[lane] = T::from_f64(bounds[lane])),
            false => {
                (0..LANES).for_each(|lane| limits[lane] = gauge.band(bounds[lane], self.size).outer)
            }
        }
        (self.bounds, self.limits) = (bounds, limits);
    }

    /// Takes a leaf one lane at a time.
    #[inline(always)]
    fn take_by_lane<S: Simd>(&mut self, simd: S, leaf: usize, open: Mask) {
        let (Forest { shape, cores, parts, cloud, .. }, gauge) = (self.forest, &self.tree.gauge);
        let probe = Probe { panel: self.tree.panel(self.leaf), lanes: open, limits: &self.limits };
        probe.measure(simd, gauge.screen(), self.tree.panel(leaf), &mut self.readings);
        let (theirs, occupied) = (u32x16::load_array_ref(simd, &parts[leaf]), shape.occupied(leaf));
        let row = |leaf: usize, lane: usize| cloud.row(shape.leaves[leaf].points[lane] as usize);
        for lane in lanes(self.readings.points_with_hits(occupied)) {
            let outside = theirs.simd_ne(parts[self.leaf][lane]).to_bitmask() as Mask;
            let is_light = !not_above(simd, &[self.bounds[lane]; LANES], &cores[leaf]);
            for other in lanes(self.readings.hits[lane] & occupied & outside & is_light) {
                let length = match self.readings.distances[lane][other] {
                    screened if gauge.is_exact() => screened.into(),
                    screened if screened > self.limits[lane] => continue,
                    _ => gauge.norm().between(row(self.leaf, lane), row(leaf, other)),
                };
                let height = larger(length, larger(cores[self.leaf][lane], cores[leaf][other]));
                if height < self.bounds[lane] {
                    (self.found.floors[lane], self.found.partners[lane]) =
                        (height, (leaf * LANES + other) as u32);
                    self.bounds[lane] = height;
                    self.limits[lane] = gauge.band(height, self.size).outer;
                }
            }
        }
    }

    /// Takes a leaf one of its points at a time, for all lanes at once and with no branch.
    #[inline(always)]
    fn take_by_point<S: Simd>(&mut self, simd: S, step: impl Step<S, f64x8<S>>, leaf: usize) {
        let Forest { shape, cores, parts, .. } = self.forest;
        let (ours, theirs) = (self.tree.panel(self.leaf), self.tree.panel(leaf));
        let (own_parts, own_cores) =
            (u32x16::load_array_ref(simd, &parts[self.leaf]), &cores[self.leaf]);
        let mut partners = u32x16::load_array_ref(simd, &self.found.partners);
        let (mut bounds, mut improved) =
            ([load(simd, &self.bounds, 0), load(simd, &self.bounds, 1)], 0);
        let points = cores[leaf].iter().zip(&parts[leaf]);
        for (slot, (&core, &part)) in
            ((leaf * LANES) as u32..).zip(points.take(shape.leaves[leaf].len.into()))
        {
            let mut lengths = [f64x8::splat(simd, 0.0); 2];
            for (ours, theirs) in ours.iter().zip(theirs) {
                let coordinate = f64x8::splat(simd, theirs.0[slot as usize % LANES].into());
                for (half, length) in lengths.iter_mut().enumerate() {
                    *length = step.take(load(simd, &widened(&ours.0), half), coordinate, *length);
                }
            }
            let (outside, mut better) = (own_parts.simd_ne(part).to_bitmask(), 0);
            for (half, bound) in bounds.iter_mut().enumerate() {
                let height = lengths[half].max(load(simd, own_cores, half).max(core));
                let height =
                    mask64x8::from_bitmask(simd, outside >> (half * OCTET)).select(height, *bound);
                better |= height.simd_lt(*bound).to_bitmask() << (half * OCTET);
                *bound = bound.min(height);
            }
            partners =
                mask32x16::from_bitmask(simd, better).select(u32x16::splat(simd, slot), partners);
            improved |= better;
        }
        self.found.partners = *partners;
        for (half, bound) in bounds.into_iter().enumerate() {
            let is_new = mask64x8::from_bitmask(simd, improved >> (half * OCTET));
            let found = is_new.select(bound, load(simd, &self.found.floors, half));
            found.store_slice(&mut self.found.floors[half * OCTET..][..OCTET]);
            bound.store_slice(&mut self.bounds[half * OCTET..][..OCTET]);
        }
    }
}

impl<T: Lane> Quest<T> for Scout<'_, T> {
    #[inline(always)]
    fn panel(&self) -> &[Axis<T>] {
        self.tree.panel(self.leaf)
    }

    #[inline(always)]
    fn ignores(&self, node: usize) -> bool {
        self.forest.node_parts[node] == self.part
    }

    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, node: usize, gaps: &[T; LANES]) -> Mask {
        let mut hopeful = 0;
        for part in 0..2 {
            let mut least = load(simd, &self.floors, part).max(self.forest.least_cores[node]);
            if self.tree.gauge.is_exact() {
                // A node that can at best tie is of no use.
                least = least.max(load(simd, &widened(gaps), part));
            }
            hopeful |= least.simd_lt(load(simd, &self.bounds, part)).to_bitmask() << (part * OCTET);
        }
        if self.tree.gauge.is_exact() {
            return hopeful as Mask;
        }
        hopeful as Mask & self.tree.within(simd, node, gaps, &self.limits)
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, open: Mask) {
        let (gauge, leaf) = (&self.tree.gauge, self.forest.shape.first_leaf(node));
        let before = self.found.floors;
        if gauge.is_exact() && open.count_ones() as usize + 2 >= 2 * gauge.width() {
            with_step!(gauge.screen(), step => self.take_by_point(simd, step, leaf));
        } else {
            self.take_by_lane(simd, leaf, open);
        }
        let mut bounds = self.bounds;
        // A part needs only its lightest edge.
        if self.part != MIXED - 1 {
            let least = load(simd, &self.found.floors, 0)
                .min(load(simd, &self.found.floors, 1))
                .reduce_min();
            bounds.iter_mut().for_each(|bound| *bound = smaller(*bound, least * self.foresight));
        } else if self.forest.has_joined {
            let parts = u32x16::load_array_ref(simd, &self.forest.parts[self.leaf]);
            let mut halves = [load(simd, &bounds, 0), load(simd, &bounds, 1)];
            for lane in lanes(!not_above(simd, &before, &self.found.floors)) {
                let (mates, found) =
                    (parts.simd_eq(parts[lane]).to_bitmask(), self.found.floors[lane]);
                for (half, bound) in halves.iter_mut().enumerate() {
                    let is_mate = mask64x8::from_bitmask(simd, mates >> (half * OCTET));
                    *bound = is_mate.select(bound.min(found * self.foresight), *bound);
                }
            }
            for (half, bound) in halves.into_iter().enumerate() {
                bound.store_slice(&mut bounds[half * OCTET..][..OCTET]);
            }
        }
        self.set_bounds(bounds);
    }
}
