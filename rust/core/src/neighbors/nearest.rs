//! Keeps the nearest points to one query.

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
