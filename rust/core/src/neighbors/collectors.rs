//! What a search hands its finds to.

use fearless_simd::Simd;

use crate::distance::lanes::{Mask, lanes};
use crate::distance::tile::LANES;

/// Keeps what one query finds.
pub trait Collector {
    /// Whether [`Self::offer`] needs true distances. If not, all hits are within the limit.
    fn needs_distances(&self) -> bool {
        true
    }

    /// The reduced distance beyond which nothing is wanted, and the last point wanted at just that.
    fn limit(&self) -> (f64, u32);

    /// Takes the points of a leaf in the lanes of `hits`.
    fn offer<S: Simd>(
        &mut self,
        simd: S,
        hits: Mask,
        points: &[u32; LANES],
        reduced: impl Fn(usize) -> f64,
    );
}

/// A point at a reduced distance. They sort by distance, and then by index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbor(u128);

impl Neighbor {
    #[inline(always)]
    pub const fn new(reduced: f64, point: u32) -> Self {
        Self((reduced.to_bits() as u128) << 64 | point as u128)
    }

    #[inline(always)]
    pub fn reduced(self) -> f64 {
        f64::from_bits((self.0 >> 64) as u64)
    }

    #[inline(always)]
    pub fn point(self) -> u32 {
        self.0 as u32
    }
}

/// How much a search within a radius reports.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Count,
    /// The points, by index.
    Points,
    /// The same, with their distances.
    Distances,
    /// The same, nearest first.
    SortedDistances,
}

pub struct Within {
    pub limit: f64,
    pub detail: Detail,
    pub count: usize,
    pub found: Vec<Neighbor>,
}

impl Within {
    pub fn add(&mut self, neighbor: Neighbor) {
        self.count += 1;
        if self.detail != Detail::Count {
            self.found.push(neighbor);
        }
    }
}

impl Collector for Within {
    fn needs_distances(&self) -> bool {
        matches!(self.detail, Detail::Distances | Detail::SortedDistances)
    }

    #[inline(always)]
    fn limit(&self) -> (f64, u32) {
        (self.limit, u32::MAX)
    }

    #[inline(always)]
    fn offer<S: Simd>(
        &mut self,
        _: S,
        hits: Mask,
        points: &[u32; LANES],
        reduced: impl Fn(usize) -> f64,
    ) {
        if self.detail == Detail::Count {
            self.count += hits.count_ones() as usize;
            return;
        }
        for (lane, reduced) in lanes(hits).map(|lane| (lane, reduced(lane))) {
            if reduced <= self.limit {
                self.add(Neighbor::new(reduced, points[lane]));
            }
        }
    }
}
