//! Keeps the nearest points to one query: a number of them, or enough for some weight.

use std::collections::BinaryHeap;

use fearless_simd::{f64x8, prelude::*};

use super::collectors::{Collector, Neighbor};
use crate::distance::lanes::{Mask, lanes};
use crate::distance::tile::LANES;

pub trait Nearest: Collector {
    fn new(count: usize) -> Self;

    /// Appends what was found to `found`, nearest first, and starts afresh.
    fn finish(&mut self, found: &mut Vec<Neighbor>);
}

/// Up to sixteen, kept in order in vectors. An insertion takes no branch.
pub struct Few {
    count: usize,
    distances: [[f64; 8]; 2],
    points: [[f64; 8]; 2],
}

impl Nearest for Few {
    fn new(count: usize) -> Self {
        Self { count, distances: [[f64::INFINITY; 8]; 2], points: [[u32::MAX.into(); 8]; 2] }
    }

    fn finish(&mut self, found: &mut Vec<Neighbor>) {
        let all = self.distances.as_flattened().iter().zip(self.points.as_flattened());
        found.extend(
            all.take(self.count).map(|(reduced, point)| Neighbor::new(*reduced, *point as u32)),
        );
        *self = Self::new(self.count);
    }
}

impl Collector for Few {
    #[inline(always)]
    fn limit(&self) -> (f64, u32) {
        let last = self.count - 1;
        (self.distances.as_flattened()[last], self.points.as_flattened()[last] as i64 as u32)
    }

    #[inline(always)]
    fn offer<S: Simd>(
        &mut self,
        simd: S,
        hits: Mask,
        points: &[u32; LANES],
        reduced: impl Fn(usize) -> f64,
    ) {
        let load = |halves: &[[f64; 8]; 2]| {
            [f64x8::load_array_ref(simd, &halves[0]), f64x8::load_array_ref(simd, &halves[1])]
        };
        let (mut distances, mut kept) = (load(&self.distances), load(&self.points));
        for lane in lanes(hits) {
            let (distance, point) =
                (f64x8::splat(simd, reduced(lane)), f64x8::splat(simd, points[lane].into()));
            // Each place keeps the later of the newcomer and its predecessor, if that precedes its own.
            let mut carried = (distance, point);
            for half in (0..2).filter(|half| 8 * half < self.count) {
                let own = (distances[half], kept[half]);
                let stays =
                    own.0.simd_lt(distance) | own.0.simd_eq(distance) & own.1.simd_lt(point);
                let pushed = (stays.select(distance, own.0), stays.select(point, own.1));
                distances[half] = stays.select(own.0, carried.0.slide::<7>(pushed.0));
                kept[half] = stays.select(own.1, carried.1.slide::<7>(pushed.1));
                carried = pushed;
            }
        }
        (self.distances, self.points) = ([*distances[0], *distances[1]], [*kept[0], *kept[1]]);
    }
}

/// Any number, in a heap that is always full, with the farthest on top.
pub struct Many(BinaryHeap<Neighbor>);

impl Nearest for Many {
    fn new(count: usize) -> Self {
        Self(vec![Neighbor::new(f64::INFINITY, u32::MAX); count].into())
    }

    fn finish(&mut self, found: &mut Vec<Neighbor>) {
        let (start, empty) = (found.len(), Self::new(self.0.len()));
        found.extend(std::mem::replace(self, empty).0);
        found[start..].sort_unstable();
    }
}

impl Collector for Many {
    #[inline(always)]
    fn limit(&self) -> (f64, u32) {
        self.0.peek().map_or((0.0, 0), |farthest| (farthest.reduced(), farthest.point()))
    }

    #[inline(always)]
    fn offer<S: Simd>(
        &mut self,
        _: S,
        hits: Mask,
        points: &[u32; LANES],
        reduced: impl Fn(usize) -> f64,
    ) {
        for neighbor in lanes(hits).map(|lane| Neighbor::new(reduced(lane), points[lane])) {
            if let Some(mut farthest) = self.0.peek_mut().filter(|farthest| neighbor < **farthest) {
                *farthest = neighbor;
            }
        }
    }
}

/// The position of the neighbour at which the weight reaches `wanted`, or else of the last.
pub fn core_among(weights: impl Iterator<Item = f64>, wanted: f64) -> usize {
    let (mut total, mut last) = (0.0, 0);
    for (at, weight) in weights.enumerate() {
        (total, last) = (total + weight, at);
        if total >= wanted {
            break;
        }
    }
    last
}

/// Keeps the fewest nearest points that have some weight and number, the farthest on top.
pub struct Enough<'a> {
    pub weights: &'a [f64],
    pub wanted: f64,
    pub fewest: usize,
    pub heap: BinaryHeap<Neighbor>,
    /// No weight counts for more than is wanted, so that taking one out cancels no others.
    pub total: f64,
}

impl Enough<'_> {
    fn weight(&self, neighbor: Neighbor) -> f64 {
        self.weights[neighbor.point() as usize].min(self.wanted)
    }
}

impl Collector for Enough<'_> {
    fn limit(&self) -> (f64, u32) {
        let farthest = self
            .heap
            .peek()
            .filter(|_| self.total >= self.wanted && self.heap.len() >= self.fewest);
        farthest.map_or((f64::INFINITY, u32::MAX), |it| (it.reduced(), it.point()))
    }

    fn offer<S: Simd>(
        &mut self,
        _: S,
        hits: Mask,
        points: &[u32; LANES],
        reduced: impl Fn(usize) -> f64,
    ) {
        for neighbor in lanes(hits).map(|lane| Neighbor::new(reduced(lane), points[lane])) {
            let (limit, last) = self.limit();
            if neighbor > Neighbor::new(limit, last) {
                continue;
            }
            self.heap.push(neighbor);
            self.total += self.weight(neighbor);
            // The margin keeps a point that only rounding in the running total would drop.
            while let Some(&farthest) = self.heap.peek().filter(|_| self.heap.len() > self.fewest)
                && self.total - self.weight(farthest) >= self.wanted * (1.0 + 1e-9)
            {
                self.total -= self.weight(farthest);
                self.heap.pop();
            }
        }
    }
}
