//! Finds the cheapest merges among few centroids from a [`Chart`], which is screened only once.
//!
//! An entry is the mean squared distance between the points of two clusters. A merge blends two lines,
//! which cancels no digit, and the squared distance between centroids is the entry less both variances.
//! Columns would miss the cache at every step, so a line blends its own only when it is next read.

use fearless_simd::{f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::centroids::{Centroids, Finder, Step};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Result};
use crate::distance::tile::{LANES, lanes_of};
use crate::distance::{Chart, Rows, exact};
use crate::graph::NOBODY;
use crate::neighbors::Neighbor;

/// Covers the rounding of centroids in f64, as a share of their squared lengths.
const CENTROID_ROUNDING: f64 = 1e-20;
/// Covers the costs that float32 loses.
const UNDERFLOW: f32 = 1e-30;

pub struct Blended {
    chart: Chart,
    /// The cluster of each row of the chart, and the row of each cluster.
    clusters: Vec<u32>,
    rows: Vec<u32>,
    /// These are by row. One that is gone has a variance of minus infinity.
    variances: Vec<f32>,
    slacks: Vec<f32>,
    /// The slack that counts as 1 in those.
    slack_unit: f64,
    merges: Vec<Blend>,
    /// For each row, the merges that its line has taken in, and the depth of its cluster's tree.
    known: Vec<usize>,
    depths: Vec<u16>,
    /// Each level of a tree rounds the entries again.
    deepest: u16,
    /// Space for one search: the vectors of a line that may hold the nearest, with lower bounds on their costs.
    bounds: Vec<(usize, [f32; LANES])>,
}

#[derive(Clone, Copy)]
struct Blend {
    rows: [u32; 2],
    shares: [f32; 2],
}

impl Blend {
    #[inline(always)]
    fn of(self, kept: f32, gone: f32) -> f32 {
        kept * self.shares[0] + gone * self.shares[1]
    }
}

impl Blended {
    /// The weights of the `living` must fit in float32. `None` is as for [`Chart::new`].
    pub fn new(all: &Centroids, living: Vec<u32>, control: &Control) -> Result<Option<Self>> {
        let (count, places) = (living.len(), all.places_of(&living));
        let Some(mut chart) = Chart::new(&Rows::of_points(&places, None), control)? else {
            return Ok(None);
        };
        for (floor, place) in chart.floors.iter_mut().zip(places.iter()) {
            *floor += (exact::squared_length(place) * chart.unit * CENTROID_ROUNDING) as f32;
        }
        let (slack_unit, mut rows) = (all.slack(living[0]), vec![NOBODY; all.weights.len()]);
        (0..).zip(&living).for_each(|(row, &cluster)| rows[cluster as usize] = row);
        let mut slacks =
            Vec::from_iter(living.iter().map(|&it| (all.slack(it) / slack_unit) as f32));
        slacks.resize(count.next_multiple_of(LANES), 1.0);
        Ok(Some(Self {
            chart,
            clusters: living,
            rows,
            variances: vec![0.0; slacks.len()],
            slacks,
            slack_unit,
            merges: Vec::with_capacity(count),
            known: vec![0; count],
            depths: vec![0; count],
            deepest: 0,
            bounds: Vec::new(),
        }))
    }

    fn catch_up(&mut self, row: usize) {
        // Blends come in no order, so the processor would not foresee them.
        self.chart.line(row).iter().for_each(|entries| prefetch(entries));
        let [line] = self.chart.lines_mut([row]);
        for blend in &self.merges[std::mem::replace(&mut self.known[row], self.merges.len())..] {
            let [kept, gone] = blend.rows.map(|row| row as usize);
            line[kept] = blend.of(line[kept], line[gone]);
        }
    }

    #[simd]
    fn nearest<S: Simd>(&mut self, simd: S, all: &Centroids, cluster: u32) -> Neighbor {
        let row = self.rows[cluster as usize] as usize;
        self.catch_up(row);
        let relative = self.chart.relative + 8.0 * f32::EPSILON * f32::from(self.deepest);
        let (floor, per_slack) = (self.chart.floors[row], self.slacks[row].recip());
        let own_variance = std::mem::replace(&mut self.variances[row], f32::NEG_INFINITY);
        let others = self.variances.as_chunks().0.iter().zip(self.slacks.as_chunks().0);
        // Costs are times the cluster's own slack, which keeps their order.
        let mut limit = f32::MAX;
        self.bounds.clear();
        for (at, (entries, (variances, slacks))) in
            self.chart.line(row).iter().zip(others).enumerate()
        {
            let load = |lanes| f32x16::load_array_ref(simd, lanes);
            let (variances, divisors) =
                (load(variances) + own_variance, load(slacks).mul_add(per_slack, 1.0));
            let lower = load(entries).mul_sub(1.0 - relative, variances + floor);
            if lower.simd_le(divisors * limit).any_true() {
                let upper = load(entries).mul_sub(1.0 + relative, variances - floor);
                limit = limit.min((upper / divisors).reduce_min() + UNDERFLOW);
                self.bounds.push((at, *(lower / divisors)));
            }
        }
        self.variances[row] = own_variance;

        let mut best = (f64::INFINITY, u32::MAX);
        for (at, bounds) in &self.bounds {
            let open = f32x16::load_array_ref(simd, bounds).simd_le(limit).to_bitmask();
            for other in lanes_of(open).map(|lane| self.clusters[at * LANES + lane]) {
                let [a, b] = [cluster, other].map(|it| &all.places[it as usize]);
                // In this unit a cost underflows only where the screen sees a close call too.
                let slack = (all.slack(cluster) + all.slack(other)) / self.slack_unit;
                let found = (exact::squared(simd, a.into(), b) / slack, other ^ cluster);
                best = if found < best { found } else { best };
            }
        }
        Neighbor::new(best.0 / self.slack_unit, best.1 ^ cluster)
    }
}

impl Finder for Blended {
    fn is_stale(&self, _: usize) -> bool {
        false
    }

    fn follow(&mut self, all: &Centroids, ends: [u32; 2], (share, squared): Step) {
        let rows = ends.map(|end| self.rows[end as usize]);
        let (blend, [kept, gone]) = (
            Blend { rows, shares: [(1.0 - share) as f32, share as f32] },
            rows.map(|it| it as usize),
        );
        self.catch_up(kept);
        self.catch_up(gone);
        let [ours, theirs] = self.chart.lines_mut([kept, gone]);
        with_simd!(_ => ours.iter_mut().zip(theirs).for_each(|(a, b)| *a = blend.of(*a, *b)));
        self.merges.push(blend);
        let between = (share * (1.0 - share) * squared * self.chart.unit) as f32;
        self.variances[kept] = blend.of(self.variances[kept], self.variances[gone]) + between;
        self.variances[gone] = f32::NEG_INFINITY;
        self.chart.floors[kept] = blend.of(self.chart.floors[kept], self.chart.floors[gone]);
        self.slacks[kept] = (all.slack(ends[0]) / self.slack_unit) as f32;
        self.depths[kept] = 1 + self.depths[kept].max(self.depths[gone]);
        self.deepest = self.deepest.max(self.depths[kept]);
    }

    fn search(
        &mut self,
        all: &Centroids,
        own: &mut [u32],
        control: &Control,
    ) -> Result<Vec<Neighbor>> {
        let mut found = Vec::with_capacity(own.len());
        for (at, &cluster) in own.iter().enumerate() {
            if at % 4 == 0 {
                control.check()?;
            }
            found.push(with_simd!(simd => self.nearest(simd, all, cluster)));
        }
        Ok(found)
    }
}
