//! Finds the clusters that are cheapest to merge with.

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x16};
use fearless_simd_macros::simd;
use smallvec::SmallVec;

use super::centroids::Centroids;
use super::places::Places;
use crate::base::{Control, Result};
use crate::distance::lanes::{
    Axis, Mask, Probe, Readings, between_boxes, distances_to_point, first_lanes, lanes,
    lanes_among, load, not_above,
};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Norm, OCTET};
use crate::graph::NOBODY;
use crate::neighbors::{Quest, Walk};

/// Covers the rounding between a cost and the squared distance that it allows.
const LEEWAY: f64 = 1.0 + 1e-14;

/// Up to this many clusters search one by one, and not as a packet.
const MOST_ALONE: usize = 4;

/// The search of a packet of clusters for their nearest.
pub struct Hunt<'a> {
    index: &'a Places,
    panel: Vec<Axis<f64>>,
    clusters: [u32; LANES],
    slacks: [f64; LANES],
    pub costs: [f64; LANES],
    pub partners: [u32; LANES],
    unlimited: Mask,
    readings: Readings<f64>,
}

impl<'a> Hunt<'a> {
    pub fn new(index: &'a Places, width: usize) -> Self {
        let (clusters, slacks, costs, partners, unlimited, readings) = Default::default();
        Self {
            index,
            panel: vec![Line([0.0; LANES]); width],
            clusters,
            slacks,
            costs,
            partners,
            unlimited,
            readings,
        }
    }

    #[simd]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        walk: &mut Walk<f64>,
        all: &Centroids,
        packet: &[u32],
        control: &Control,
    ) -> Result<()> {
        for (lane, &cluster) in packet.iter().enumerate() {
            set_lane(&mut self.panel, lane, all.places[cluster as usize].iter().copied());
            (self.clusters[lane], self.slacks[lane]) = (cluster, all.slack(cluster));
        }
        (self.costs, self.partners, self.unlimited) =
            ([f64::INFINITY; LANES], [NOBODY; LANES], Mask::MAX);
        // Each looks in its own leaf first, which gives it a limit.
        let mut rest = first_lanes(packet.len());
        while rest != 0 {
            let leaf = self.index.place_of(packet[rest.trailing_zeros() as usize]).0;
            let own = lanes_among(rest, |lane| self.index.place_of(packet[lane]).0 == leaf);
            self.take_leaf(simd, leaf, own, f64::MAX);
            rest &= !own;
        }
        if packet.len() > MOST_ALONE {
            return walk.down_from_root(simd, self, first_lanes(packet.len()), control);
        }
        for (lane, &cluster) in packet.iter().enumerate() {
            self.go_alone(simd, lane, &all.places[cluster as usize]);
        }
        control.check()
    }

    /// Searches for one lane, which spares the other fifteen their distances to boxes.
    #[inline(always)]
    fn go_alone<S: Simd>(&mut self, simd: S, lane: usize, place: &[f64]) {
        let Places { tree, shape, most_slacks, .. } = self.index;
        let mut stack = SmallVec::<[_; 32]>::from_iter(shape.root().map(|root| (0.0, root)));
        while let Some((gap, node)) = stack.pop() {
            let (slack, leaves) = (most_slacks[node], shape.nodes[node].leaves());
            let limit = (self.slacks[lane] + slack) * self.costs[lane] * LEEWAY + 1e-300;
            if slack < 0.0 || gap > limit {
                continue;
            }
            // The more axes, the less the box of a small node rules out.
            if let Some(children) = shape.children(node).filter(|_| leaves.len() > place.len()) {
                let point = (place, place);
                let [a, b] =
                    children.map(|at| (between_boxes(Norm::Squares, tree.corners(at), point), at));
                stack.extend(if a.0 < b.0 { [b, a] } else { [a, b] });
                continue;
            }
            for leaf in leaves {
                let squares = distances_to_point(simd, Norm::Squares, tree.panel(leaf), place);
                if not_above(simd, &squares, &[limit; LANES]) & self.index.occupied[leaf] != 0 {
                    self.take_leaf(simd, leaf, 1 << lane, slack);
                }
            }
        }
    }

    /// The squared distances beyond which no cluster with at most this slack is nearer.
    #[inline(always)]
    fn limits<S: Simd>(&self, simd: S, slack: f64) -> [f64; LANES] {
        let mut limits = [0.0; LANES];
        for (part, out) in limits.chunks_exact_mut(OCTET).enumerate() {
            ((load(simd, &self.slacks, part) + slack) * load(simd, &self.costs, part) * LEEWAY
                + 1e-300)
                .store_slice(out);
        }
        limits
    }

    #[inline(always)]
    fn take_leaf<S: Simd>(&mut self, simd: S, leaf: usize, open: Mask, most_slack: f64) {
        let Places { tree, shape, occupied, slacks, .. } = self.index;
        let probe =
            Probe { panel: &self.panel, lanes: open, limits: &self.limits(simd, most_slack) };
        probe.measure(simd, Norm::Squares, tree.panel(leaf), &mut self.readings);
        let others = u32x16::load_array_ref(simd, &shape.leaves[leaf].points);
        for lane in lanes(self.readings.points_with_hits(occupied[leaf])) {
            let own = self.clusters[lane];
            let hits = self.readings.hits[lane]
                & occupied[leaf]
                & others.simd_ne(own).to_bitmask() as Mask;
            let mut costs = [f64x8::splat(simd, f64::INFINITY); 2];
            for (part, cost) in costs.iter_mut().enumerate() {
                let is_hit = mask64x8::from_bitmask(simd, u64::from(hits) >> (part * OCTET));
                let found = load(simd, &self.readings.distances[lane], part)
                    / (load(simd, &slacks[leaf], part) + self.slacks[lane]);
                *cost = is_hit.select(found.min(f64::MAX), *cost);
            }
            let least = costs[0].min(costs[1]).reduce_min();
            let places = costs[0].simd_eq(least).to_bitmask()
                | costs[1].simd_eq(least).to_bitmask() << OCTET;
            for other in lanes(hits & places as Mask).map(|at| shape.leaves[leaf].points[at]) {
                if (least, other ^ own) < (self.costs[lane], self.partners[lane] ^ own) {
                    (self.costs[lane], self.partners[lane]) = (least, other);
                    self.unlimited &= !(1 << lane);
                }
            }
        }
    }
}

impl Quest<f64> for Hunt<'_> {
    #[inline(always)]
    fn panel(&self) -> &[Axis<f64>] {
        &self.panel
    }

    #[inline(always)]
    fn ignores(&self, node: usize) -> bool {
        self.index.most_slacks[node] < 0.0
    }

    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, node: usize, gaps: &[f64; LANES]) -> Mask {
        not_above(simd, gaps, &self.limits(simd, self.index.most_slacks[node]))
    }

    #[inline(always)]
    fn unlimited(&self) -> Mask {
        self.unlimited
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, open: Mask) {
        self.take_leaf(simd, self.index.shape.first_leaf(node), open, self.index.most_slacks[node]);
    }
}
