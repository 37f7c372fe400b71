//! Sixteen rows in frame coordinates, laid out as tiles read them.

use fearless_simd::{f32x4, f32x16, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::frame::LARGEST_NORM;
use super::step::SquaredDifference;
use super::tile::{self, LANES, Line, tile, with_tile_height};
use super::{Frame, Row, Rows};
use crate::base::Values;
use crate::base::simd::inlined;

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

    /// Loads the rows at `first` plus each of `offsets`. What spare lanes hold has no meaning.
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
        // Whole vectors are written a row to a line, and then turned about their diagonal.
        let squares = lines[..frame.in_vectors::<S>()].as_chunks_mut::<LANES>().0;
        let mut sums = [f32x16::splat(simd, 0.0); 4];
        for lane in 0..if squares.is_empty() { 0 } else { LANES } {
            let write = inlined!(|index: usize, moved: f32x16<S>| squares[index][lane].0 = *moved);
            frame.walk_vectors(simd, row(offsets[lane.min(offsets.len() - 1)]), write);
        }
        for square in squares {
            let columns = tile::turned(simd, square);
            for axis in 0..LANES {
                square[axis].0 = *columns[axis];
                sums[axis % 4] = columns[axis].mul_add(columns[axis], sums[axis % 4]);
            }
        }
        self.norms.0 = *((sums[0] + sums[1]) + (sums[2] + sums[3]));
        if frame.in_vectors::<S>() == frame.width() {
            return;
        }
        for (quartet, offsets) in offsets.chunks(4).enumerate().take(LANES / 4) {
            let row = |at: usize| row(offsets[at.min(offsets.len() - 1)]);
            let mut sums = [f32x4::splat(simd, 0.0); 4];
            frame.walk_quads(
                simd,
                [row(0), row(1), row(2), row(3)],
                #[inline(always)]
                |quad, rows| {
                    let (lines, columns) = (quad.of_mut(lines), tile::transposed(rows));
                    for axis in 0..quad.len {
                        lines[axis].0.as_chunks_mut().0[quartet] = *columns[axis];
                        sums[axis] = columns[axis].mul_add(columns[axis], sums[axis]);
                    }
                },
            );
            let norms = &mut self.norms.0.as_chunks_mut().0[quartet];
            *norms = *((sums[0] + sums[1]) + (sums[2] + sums[3]) + f32x4::load_array(simd, *norms));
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

    /// For each of the first `count` rows, its squared distances to those in the `lines` of another
    /// panel, by direct differences.
    #[simd]
    pub fn squares_to<S: Simd>(
        &self,
        simd: S,
        lines: &[Line],
        count: usize,
        out: &mut [f32x16<S>; LANES],
    ) {
        with_tile_height!(S, self.fill_squares(simd, lines, count, out));
    }

    /// The same for the row in one lane.
    #[inline(always)]
    pub fn square_to<S: Simd>(&self, simd: S, lines: &[Line], lane: usize) -> f32x16<S> {
        let points = &self.lines[..lines.len()];
        let operands = |axis: usize, _| (&lines[axis], points[axis].0[lane % LANES]);
        tile(simd, SquaredDifference, [f32x16::splat(simd, 0.0)], lines.len(), operands)[0]
    }

    #[inline(always)]
    fn fill_squares<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        lines: &[Line],
        count: usize,
        out: &mut [f32x16<S>; LANES],
    ) {
        let points = &self.lines[..lines.len()];
        let zeros = [f32x16::splat(simd, 0.0); HEIGHT];
        for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
            if index * HEIGHT < count {
                let operands = |axis: usize, n| (&lines[axis], points[axis].0[index * HEIGHT + n]);
                *out = tile(simd, SquaredDifference, zeros, lines.len(), operands);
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
