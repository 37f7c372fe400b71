//! What a query keeps: its nearest points, or all within a radius.

use std::collections::BinaryHeap;

use super::search::Collector;
use crate::distance::lanes::{Mask, lanes};
use crate::distance::tile::LANES;

/// A point at a reduced distance. They sort by distance, and then by index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Neighbor(u128);

impl Neighbor {
    const NONE: Self = Self::new(f64::INFINITY, u32::MAX);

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

pub struct Nearest {
    count: usize,
    /// Always `count` long, with the farthest on top.
    heap: BinaryHeap<Neighbor>,
}

impl Nearest {
    pub fn new(count: usize) -> Self {
        Self { count, heap: vec![Neighbor::NONE; count].into() }
    }

    #[inline(always)]
    pub fn consider(&mut self, neighbor: Neighbor) {
        if let Some(mut farthest) = self.heap.peek_mut().filter(|farthest| neighbor < **farthest) {
            *farthest = neighbor;
        }
    }

    /// Hands over what was found, nearest first, and starts afresh.
    pub fn finish(&mut self, consume: impl FnOnce(&[Neighbor])) {
        let mut found = std::mem::take(&mut self.heap).into_vec();
        found.sort_unstable();
        consume(&found);
        found.clear();
        found.resize(self.count, Neighbor::NONE);
        self.heap = found.into();
    }
}

impl Collector for Nearest {
    fn needs_distances(&self) -> bool {
        true
    }

    #[inline(always)]
    fn limit(&self) -> (f64, u32) {
        let farthest = self.heap.peek().unwrap_or(&Neighbor::NONE);
        (farthest.reduced(), farthest.point())
    }

    #[inline(always)]
    fn offer(&mut self, hits: Mask, points: &[u32; LANES], reduced: impl Fn(usize) -> f64) {
        lanes(hits).for_each(|lane| self.consider(Neighbor::new(reduced(lane), points[lane])));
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
    fn offer(&mut self, hits: Mask, points: &[u32; LANES], reduced: impl Fn(usize) -> f64) {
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
