//! Rows rounded to 16-bit integers, for work that reads them many times.
//!
//! They take half the memory traffic of float32, and a processor multiplies twice as many at once.
//! Distances between rounded points are exact in 32 bits, so the only error is how far rounding
//! moved each point, which is measured. A point beyond [`RADIUS`] is first pulled onto that sphere.
//! That brings no two points further apart, so its lower bounds hold, but it gets no upper bound.

use std::ops::Range;

use fearless_simd::{f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::step::{Step, TwoProducts};
use super::tile::LANES;
use super::{Frame, Rows, blocks};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Result};

/// Half the square of twice this still fits in an `i32`, and is below the key of no centre.
pub(super) const RADIUS: f32 = 32_000.0;
/// Rounding moves a point of this many coordinates by at most 128.
pub const MOST_COORDINATES: usize = 1 << 16;
/// A point with half a squared norm of this much may have been pulled in.
pub(super) const EDGE: i32 = ((RADIUS - 130.0) * (RADIUS - 130.0) / 2.0) as i32;
/// Covers the float32 arithmetic before and after the integers.
const FLOAT_ERROR: f32 = 0.05;

/// How points are rounded.
#[derive(Clone)]
pub struct Grain {
    pub(super) frame: Frame,
    /// Integer steps for one unit of the frame.
    pub(super) steps: f32,
}

impl Grain {
    /// A grain that holds nearly all rows like those of `sample`.
    pub fn suiting(sample: &Rows, frame: &Frame) -> Option<Self> {
        let mut point = vec![0.0; sample.width()];
        let norm = |index| with_simd!(simd => frame.project(simd, sample.row(index), &mut point));
        let mut norms: Vec<_> = (0..sample.len()).map(norm).collect();
        norms.sort_unstable_by(f32::total_cmp);
        let radius = (1.7 * norms.last()?).min(9.0 * norms[norms.len() * 9 / 10]).sqrt();
        Some(Self { frame: frame.clone(), steps: RADIUS / radius }).filter(|_| radius > 1e-10)
    }

    /// The same rounding of the opposite points.
    pub fn mirrored(&self) -> Self {
        Self { frame: self.frame.clone(), steps: -self.steps }
    }

    /// Rounds some rows into `stride` values each, and returns the largest squared length of a rounding.
    #[simd]
    fn round_all<S: Simd>(
        &self,
        simd: S,
        (rows, block): (&Rows, Range<usize>),
        stride: usize,
        out: &mut [i32],
    ) -> f32 {
        // Points are written in quads and read in whole vectors, which stalls unless time passes between.
        const BATCH: usize = 8;
        let padded = rows.width().next_multiple_of(2 * LANES);
        let (mut points, mut norms, mut error) = (vec![0.0; BATCH * padded], [0.0; BATCH], 0f32);
        for (batch, out) in blocks(block, BATCH).zip(out.chunks_mut(BATCH * stride)) {
            for (at, index) in batch.clone().enumerate() {
                norms[at] = self.frame.project(simd, rows.row(index), &mut points[at * padded..]);
            }
            for at in 0..batch.len() {
                let (point, out) = (&points[at * padded..][..padded], &mut out[at * stride..]);
                error = error.max(self.round(simd, point, norms[at], &mut out[..stride]));
            }
        }
        error
    }

    /// Writes two coordinates into each value of `out`. `point` is padded to whole pairs of vectors.
    #[inline(always)]
    fn round<S: Simd>(&self, simd: S, point: &[f32], norm: f32, out: &mut [i32]) -> f32 {
        let mut steps = self.steps;
        if !(norm.sqrt() * steps.abs() <= RADIUS) {
            let length = point.iter().map(|x| f64::from(*x).powi(2)).sum::<f64>().sqrt();
            steps = ((f64::from(RADIUS) / length) as f32).copysign(steps);
        }
        let mut errors = f32x16::splat(simd, 0.0);
        for (pair, out) in point.as_chunks().0.chunks_exact(2).zip(out.chunks_mut(LANES)) {
            let mut whole = [i32x16::splat(simd, 0); 2];
            for (whole, values) in whole.iter_mut().zip(pair) {
                let scaled = f32x16::load_array_ref(simd, values) * steps;
                let rounded = scaled.round_ties_even();
                errors = (scaled - rounded).mul_add(scaled - rounded, errors);
                *whole = rounded.to_int();
            }
            let packed: i32x16<S> = whole[0].saturating_narrow(whole[1]).bitcast();
            for (out, quad) in out.as_chunks_mut::<4>().0.iter_mut().zip(packed.as_chunks().0) {
                *out = *quad;
            }
        }
        errors.reduce_sum()
    }
}

pub struct CoarseRows {
    pub(super) grain: Grain,
    /// Rows begin at `start`, the first value that begins a cache line.
    values: Vec<i32>,
    start: usize,
    stride: usize,
    /// The values of a row that are not padding.
    pub(super) pairs: usize,
    /// The furthest that rounding moved a row, in steps.
    pub(super) error: f32,
}

impl CoarseRows {
    /// Rows are padded with zeros to whole quads of values, and long ones to whole cache lines.
    pub(super) fn stride_of(width: usize) -> usize {
        width.div_ceil(2).next_multiple_of(if width >= 128 { LANES } else { 4 })
    }

    /// Rounds `rows`, and adds rows of zeros up to `count`.
    pub fn new(rows: &Rows, count: usize, grain: Grain, control: &Control) -> Result<Self> {
        let (width, stride) = (rows.width(), Self::stride_of(rows.width()));
        let mut values = vec![0; count * stride + LANES];
        let start = values.as_ptr().align_offset(4 * LANES).min(LANES);
        let size = 1 + (rows.len() * stride / 8).clamp(1 << 13, 1 << 19) / stride;
        let tasks = blocks(0..rows.len(), size).zip(values[start..].chunks_mut(size * stride));
        let errors = control.map(rows.len() * (width + 20), tasks, |(block, out)| {
            Ok(with_simd!(simd => grain.round_all(simd, (rows, block), stride, out)))
        })?;
        let error = moved_by(errors.into_iter());
        Ok(Self { grain, values, start, stride, pairs: width.div_ceil(2), error })
    }

    #[inline(always)]
    pub(super) fn row(&self, index: usize) -> &[i32] {
        &self.values[self.start + index * self.stride..][..self.stride]
    }

    /// Asks the processor to fetch one cache line, counting from the first row's.
    #[inline(always)]
    pub(super) fn prefetch_line(&self, line: usize) {
        prefetch(self.values.as_ptr().wrapping_add(self.start + line * LANES));
    }

    /// Asks the processor to fetch the start of a row that will be read soon.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let row = self.values.as_ptr().wrapping_add(self.start + index * self.stride);
        prefetch(row);
        prefetch(row.wrapping_add(self.stride.min(2 * LANES) - 1));
    }
}

/// A bound on how far rounding moved any point, given the squares that were measured.
pub(super) fn moved_by(squared_errors: impl Iterator<Item = f32>) -> f32 {
    squared_errors.fold(0.0, f32::max).sqrt() * 1.001 + FLOAT_ERROR
}

/// Half of a squared norm, rounded up so that no squared distance comes out negative.
#[inline(always)]
pub(super) fn half_norm<S: Simd>(simd: S, row: &[i32]) -> i32 {
    let ((whole, rest), mut last) = (row.as_chunks(), [0; LANES]);
    last[..rest.len()].copy_from_slice(rest);
    let mut sums = i32x16::splat(simd, 0);
    for values in whole.iter().chain([&last]) {
        let values = i32x16::load_array_ref(simd, values);
        sums = TwoProducts.take(values, values, sums);
    }
    (sums.reduce_sum() + 1) >> 1
}
