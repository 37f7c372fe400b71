//! Finds most of the cheapest merges among long centroids with a float32 screen of them all.
//!
//! Boxes rule out few of those, and a screen meets a pair at a sixth of the cost of an exact search.

use fearless_simd::{f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::centroids::Centroids;
use crate::base::simd::{inlined, with_simd};
use crate::distance::tile::LANES;
use crate::distance::{Frame, NARROW, RowPanel, Rows, Screen};
use crate::graph::NOBODY;

/// With more clusters than this for each coordinate, the index is likely to rule out enough.
const MOST_PER_AXIS: usize = 256;

pub struct Sieve {
    screen: Screen,
    /// The cluster at each centre of the screen, and the centre of each cluster.
    clusters: Vec<u32>,
    centers: Vec<u32>,
    /// For each centre, in a `unit` that suits float32. One that is gone has infinity.
    slacks: Vec<f32>,
    unit: f64,
}

impl Sieve {
    /// A sieve of the `living`, where that pays and their weights fit in float32.
    pub fn of(all: &Centroids, living: Vec<u32>) -> Option<Self> {
        let width = all.places.width();
        if width <= NARROW || living.len() > MOST_PER_AXIS * width || !all.are_even(&living) {
            return None;
        }
        let places = all.places_of(&living);
        let rows = Rows::of_points(&places, None);
        let mut screen = Screen::new(Frame::amid(&rows, rows.magnitude()));
        with_simd!(simd => screen.fill(simd, &rows));
        let (unit, mut centers) = (all.slack(living[0]), vec![NOBODY; all.weights.len()]);
        (0..).zip(&living).for_each(|(center, &cluster)| centers[cluster as usize] = center);
        let mut slacks = Vec::from_iter(living.iter().map(|&it| (all.slack(it) / unit) as f32));
        slacks.resize(screen.panels() * LANES, f32::INFINITY);
        Some(Self { screen, clusters: living, centers, slacks, unit })
    }

    /// Takes in that one cluster has been merged into another.
    pub fn follow(&mut self, all: &Centroids, [kept, gone]: [u32; 2]) {
        let center = self.centers[kept as usize] as usize;
        with_simd!(simd => self.screen.set(simd, center, all.places[kept as usize].into()));
        self.slacks[center] = (all.slack(kept) / self.unit) as f32;
        self.slacks[self.centers[gone as usize] as usize] = f32::INFINITY;
    }

    /// For each cluster of a packet, the cheapest to merge with, or nobody if that is a close call.
    #[simd]
    pub fn partners<S: Simd>(
        &self,
        simd: S,
        all: &Centroids,
        packet: &[u32],
        panel: &mut RowPanel,
    ) -> [u32; LANES] {
        panel.load(simd, self.screen.frame(), &Rows::unmeasured(&all.places), 0, packet);
        let center = |lane: usize| self.centers[packet[lane.min(packet.len() - 1)] as usize];
        let centers = u32x16::from_fn(simd, center);
        let own = f32x16::from_fn(simd, |lane| self.slacks[centers[lane] as usize]);
        // Costs times a row's own slack, which keeps their order.
        let factors = inlined!(|other: usize| {
            let factors = own / (own + self.slacks[other]);
            let counts = centers.simd_ne(other as u32) & factors.simd_gt(0.0);
            counts.select(factors, f32x16::splat(simd, f32::INFINITY))
        });
        let found = self.screen.nearest_scaled(simd, panel, factors);
        let close_calls = found.close_calls(LANES);
        std::array::from_fn(|lane| match close_calls >> lane & 1 {
            0 => self.clusters[found.labels[lane] as usize],
            _ => NOBODY,
        })
    }
}
