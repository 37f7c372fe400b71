//! Rows in frame coordinates, in the two layouts that tiles read.

use fearless_simd::{f32x4, f32x16, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::frame::LARGEST_NORM;
use super::tile::{self, LANES, Line, Step, tile, with_tile_height};
use super::{Frame, Row, Rows};
use crate::base::Values;

/// Sixteen rows side by side, one in each lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowPanel {
    lines: Vec<Line>,
    #[serde(skip)]
    norms: Line,
}

impl RowPanel {
    pub fn new(width: usize) -> Self {
        Self { lines: vec![Line([0.0; LANES]); width], norms: Line([0.0; LANES]) }
    }

    /// Loads the rows at `first` plus each of `offsets`. Spare lanes keep what they had, or repeat
    /// the last row.
    #[simd]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        rows: &Rows,
        first: usize,
        offsets: &[u32],
    ) {
        // Deciding the kind of row once, outside the loops, matters when rows are short.
        let width = frame.width();
        let span = |offset: u32| (first + offset as usize) * width;
        match rows.unscaled_values() {
            Some(Values::F32(all)) => self.fill(simd, frame, offsets, |offset| {
                Row::plain(Values::F32(&all[span(offset)..][..width]))
            }),
            Some(Values::F64(all)) => self.fill(simd, frame, offsets, |offset| {
                Row::plain(Values::F64(&all[span(offset)..][..width]))
            }),
            None => self.fill(simd, frame, offsets, |offset| rows.row(first + offset as usize)),
        }
    }

    #[inline(always)]
    fn fill<'a, S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        offsets: &[u32],
        row: impl Fn(u32) -> Row<'a>,
    ) {
        let lines = &mut self.lines[..frame.width()];
        for (quartet, offsets) in offsets.chunks(4).enumerate().take(LANES / 4) {
            let row = |at: usize| row(offsets[at.min(offsets.len() - 1)]);
            let mut sums = [f32x4::splat(simd, 0.0); 4];
            frame.walk(
                simd,
                [row(0), row(1), row(2), row(3)],
                #[inline(always)]
                |quad, [a, b, c, d]| {
                    let ((ac_low, ac_high), (bd_low, bd_high)) = (a.interleave(c), b.interleave(d));
                    let ((x, y), (z, w)) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
                    for (axis, (line, values)) in
                        quad.of_mut(lines).iter_mut().zip([x, y, z, w]).enumerate()
                    {
                        line.0.as_chunks_mut().0[quartet] = *values;
                        sums[axis] = values.mul_add(values, sums[axis]);
                    }
                },
            );
            self.norms.0.as_chunks_mut().0[quartet] = *((sums[0] + sums[1]) + (sums[2] + sums[3]));
        }
    }

    #[inline(always)]
    pub fn lines(&self) -> &[Line] {
        &self.lines
    }

    /// Puts a row that is already in frame coordinates into one lane. Its norm is not kept.
    pub fn set_lane(&mut self, lane: usize, point: &[f32]) {
        tile::set_lane(&mut self.lines, lane, point.iter().copied());
    }

    /// For each of the first `count` points of `other`, its squared distances to these rows, by
    /// direct differences.
    #[simd]
    pub fn squares_to<S: Simd>(
        &self,
        simd: S,
        other: &Self,
        count: usize,
        out: &mut [f32x16<S>; LANES],
    ) {
        with_tile_height!(S, self.fill_squares(simd, other, count, out));
    }

    #[inline(always)]
    fn fill_squares<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        other: &Self,
        count: usize,
        out: &mut [f32x16<S>; LANES],
    ) {
        let (lines, points) = (&self.lines[..], &other.lines[..self.lines.len()]);
        let zeros = [f32x16::splat(simd, 0.0); HEIGHT];
        for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
            if index * HEIGHT < count {
                let operands = |axis: usize, n| (&lines[axis], points[axis].0[index * HEIGHT + n]);
                *out = tile(simd, Step::SquaredDifference, zeros, lines.len(), operands);
            }
        }
    }

    /// The squared norms: infinity for a row that is too far away for tiles.
    #[inline(always)]
    pub fn norms<S: Simd>(&self, simd: S) -> f32x16<S> {
        let norms = f32x16::load_array_ref(simd, &self.norms.0);
        norms.simd_le(LARGEST_NORM).select(norms, f32x16::splat(simd, f32::INFINITY))
    }
}

/// Any number of rows, one after another, each padded with zeros to whole cache lines.
pub struct RowList {
    stride: usize,
    /// Rows begin at `start`, the first value that begins a cache line.
    values: Vec<f32>,
    start: usize,
    norms: Vec<f32>,
}

impl RowList {
    pub fn new(width: usize, capacity: usize) -> Self {
        let stride = width.next_multiple_of(LANES);
        let values = vec![0.0; capacity * stride + LANES];
        let start = values.as_ptr().align_offset(align_of::<Line>()).min(LANES);
        Self { stride, values, start, norms: Vec::with_capacity(capacity) }
    }

    pub fn clear(&mut self) {
        self.norms.clear();
    }

    #[simd]
    pub fn push<S: Simd>(&mut self, simd: S, frame: &Frame, row: Row) {
        let out = &mut self.values[self.start + self.norms.len() * self.stride..];
        self.norms.push(frame.project(simd, row, out));
    }

    #[inline(always)]
    pub fn row(&self, slot: usize) -> &[[f32; LANES]] {
        self.values[self.start + slot * self.stride..][..self.stride].as_chunks().0
    }

    #[inline(always)]
    pub fn norms(&self) -> &[f32] {
        &self.norms
    }
}
