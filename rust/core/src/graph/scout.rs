//! Finds, for the points of one leaf, their lightest edges out of their parts.

use fearless_simd::{f64x8, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::NOBODY;
use super::spanning::{Forest, MIXED};
use crate::base::{Control, Result};
use crate::distance::lanes::{Axis, Lane, Mask, Probe, Readings, lanes, load, not_above, widened};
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
}

pub struct Scout<'a, T> {
    tree: &'a Tree<T>,
    forest: &'a Forest<'a>,
    leaf: usize,
    /// The part of all points of the leaf, or one that no node has.
    part: u32,
    size: f32,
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
        let found = Lead { floors: zeros, partners: [NOBODY; LANES] };
        Self {
            tree,
            forest,
            leaf: 0,
            part: 0,
            size: 0.0,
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
        bounds: [f64; LANES],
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
        for (lane, bound) in bounds.into_iter().enumerate() {
            self.set_bound(lane, self.beyond(bound));
        }
        walk.out_from_leaf(simd, self, (leaf, open), control)?;
        let mut partnered = 0;
        for lane in lanes(open) {
            // An edge above the last bound may not be the lightest.
            let is_lightest = self.found.floors[lane] <= self.bounds[lane]
                && self.found.floors[lane] < f64::INFINITY;
            lead.floors[lane] = larger(lead.floors[lane], self.bounds[lane]);
            lead.partners[lane] = if is_lightest { self.found.partners[lane] } else { NOBODY };
            partnered |= Mask::from(is_lightest) << lane;
        }
        Ok(partnered)
    }

    #[inline(always)]
    fn beyond(&self, bound: f64) -> f64 {
        if self.tree.gauge.width() > 4 { bound * FORESIGHT } else { bound }
    }

    #[inline(always)]
    fn set_bound(&mut self, lane: usize, bound: f64) {
        self.bounds[lane] = bound;
        self.limits[lane] = self.tree.gauge.band(bound, self.size).outer;
    }

    /// The lightest edge from one lane to those `hits` of a leaf, and the lane that it ends in.
    #[inline(always)]
    fn lightest<S: Simd>(&self, simd: S, lane: usize, leaf: usize, hits: Mask) -> (f64, usize) {
        let (forest, core) = (self.forest, self.forest.cores[self.leaf][lane]);
        if !self.tree.gauge.is_exact() {
            let row = |leaf: usize, lane: usize| {
                forest.cloud.row(forest.shape.leaves[leaf].points[lane] as usize)
            };
            let edge = |other: usize| {
                let length = self.tree.gauge.norm().between(row(self.leaf, lane), row(leaf, other));
                (larger(length, larger(core, forest.cores[leaf][other])), other)
            };
            return lanes(hits).map(edge).fold((f64::INFINITY, 0), smaller);
        }
        let lengths = widened(&self.readings.distances[lane]);
        let mut heights = [f64x8::splat(simd, f64::INFINITY); 2];
        for (part, height) in heights.iter_mut().enumerate() {
            let is_hit =
                fearless_simd::mask64x8::from_bitmask(simd, u64::from(hits) >> (part * OCTET));
            let own =
                load(simd, &lengths, part).max(load(simd, &forest.cores[leaf], part)).max(core);
            *height = is_hit.select(own, *height);
        }
        let least = heights[0].min(heights[1]).reduce_min();
        let places = heights[0].simd_eq(least).to_bitmask()
            | heights[1].simd_eq(least).to_bitmask() << OCTET;
        (least, places.trailing_zeros() as usize)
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
    fn unlimited(&self) -> Mask {
        0
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, open: Mask) {
        let (Forest { shape, cores, parts, .. }, leaf) =
            (self.forest, self.forest.shape.first_leaf(node));
        let probe = Probe { panel: self.tree.panel(self.leaf), lanes: open, limits: &self.limits };
        probe.measure(simd, self.tree.gauge.screen(), self.tree.panel(leaf), &mut self.readings);
        let (theirs, occupied) = (u32x16::load_array_ref(simd, &parts[leaf]), shape.occupied(leaf));
        let mut least = f64::INFINITY;
        for lane in lanes(self.readings.points_with_hits(occupied)) {
            let outside = theirs.simd_ne(parts[self.leaf][lane]).to_bitmask() as Mask;
            let is_light = !not_above(simd, &[self.bounds[lane]; LANES], &cores[leaf]);
            let hits = self.readings.hits[lane] & occupied & outside & is_light;
            if hits == 0 {
                continue;
            }
            let (height, other) = self.lightest(simd, lane, leaf, hits);
            if height < self.bounds[lane] {
                (self.found.floors[lane], self.found.partners[lane]) =
                    (height, (leaf * LANES + other) as u32);
                self.set_bound(lane, height);
                least = smaller(least, height);
            }
        }
        if self.part != MIXED - 1 && least < f64::INFINITY {
            for lane in 0..LANES {
                self.set_bound(lane, smaller(self.bounds[lane], self.beyond(least)));
            }
        }
    }
}
