//! Compares the distances to boxes and to the points of panels with one reduced limit.

use fearless_simd::Simd;

use super::tree::{Interval, Panel};
use crate::distance::lanes::{Mask, distances_to_point, lanes_among, not_above};
use crate::distance::tile::LANES;
use crate::distance::{NARROW, Norm, Row, larger};

/// Covers the rounding of a norm that its screen only bounds.
const LEEWAY: f64 = 1.0 + 1e-13;

/// The coordinates of a short row.
#[derive(Clone, Copy)]
pub struct Point([f64; NARROW], usize);

impl Point {
    #[inline(always)]
    pub fn from_fn(width: usize, coordinate: impl Fn(usize) -> f64) -> Self {
        let mut point = Self([0.0; NARROW], width);
        (0..width).for_each(|axis| point.0[axis] = coordinate(axis));
        point
    }

    #[inline(always)]
    pub fn of(row: Row) -> Self {
        Self::from_fn(row.width(), |axis| row.at(axis))
    }
}

impl std::ops::Deref for Point {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        &self.0[..self.1]
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ruler {
    pub norm: Norm,
    pub limit: f64,
    /// The screened distance beyond which nothing is within the limit.
    pub outer: f64,
}

impl Ruler {
    #[inline(always)]
    pub fn new(norm: Norm, limit: f64) -> Self {
        let outer =
            if norm.screen() == norm { limit } else { norm.screen().reduced(limit * LEEWAY) };
        Self { norm, limit, outer }
    }

    /// How far along one axis a point within the limit can be. Smaller squares underflow.
    pub fn reach(self) -> f64 {
        self.norm.screen().length(self.outer) * LEEWAY + 1e-150
    }

    /// Whether every vector with no coordinate larger than these is within the limit.
    #[inline(always)]
    pub fn spans(self, extents: impl Iterator<Item = f64> + Clone) -> bool {
        self.norm.of(extents) * LEEWAY <= self.limit
    }

    /// The screened distance between two boxes.
    #[inline(always)]
    pub fn gap(self, a: &[Interval], b: impl Iterator<Item = Interval> + Clone) -> f64 {
        let gaps = a.iter().zip(b).map(|(a, b)| larger(larger(a[0] - b[1], b[0] - a[1]), 0.0));
        self.norm.screen().of(gaps)
    }

    #[inline(always)]
    pub fn gap_to(self, bounds: &[Interval], point: &[f64]) -> f64 {
        self.gap(bounds, point.iter().map(|&x| [x, x]))
    }

    /// The points of a panel that may be within the limit, and their screened distances.
    #[inline(always)]
    pub fn screen<S: Simd>(self, simd: S, panel: Panel, point: &[f64]) -> (Mask, [f64; LANES]) {
        let distances = distances_to_point(simd, self.norm.screen(), panel.axes, point);
        let occupied = not_above(simd, &[0.0; LANES], panel.slots);
        (not_above(simd, &distances, &[self.outer; LANES]) & occupied, distances)
    }

    pub fn between(self, panel: Panel, lane: usize, point: &[f64]) -> f64 {
        self.norm.of(point.iter().zip(panel.axes).map(|(x, axis)| x - axis[lane]))
    }

    #[inline(always)]
    pub fn hits<S: Simd>(self, simd: S, panel: Panel, point: &[f64]) -> Mask {
        let (hits, _) = self.screen(simd, panel, point);
        if !matches!(self.norm, Norm::Power(_)) {
            return hits;
        }
        lanes_among(hits, |lane| self.between(panel, lane, point) <= self.limit)
    }
}
