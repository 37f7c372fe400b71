//! The coordinates in which float32 tiles work: moved to an origin amid the data, then scaled.
//!
//! The move keeps precision far from zero. The scale, a power of two, keeps squares in range.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::{Row, Rows, exact};

/// The largest coordinate lands near `2^40`: squares have room above, and detail has room below.
const TARGET_EXPONENT: i64 = 40;
/// Scaling further would show the tiles differences whose squares underflow in f64.
const LARGEST_EXPONENT: i64 = 400;
/// Beyond this squared norm the products of a tile might overflow.
pub(super) const LARGEST_NORM: f32 = (1u128 << 120) as f32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    origin: Vec<f64>,
    scale: f64,
}

impl Frame {
    /// A frame for coordinates of up to about `magnitude`.
    pub fn at(origin: Vec<f64>, magnitude: f64) -> Self {
        let exponent = (magnitude.to_bits() >> 52) as i64 - 1023;
        let shift = (TARGET_EXPONENT - exponent).min(LARGEST_EXPONENT);
        Self { origin, scale: f64::from_bits(((shift + 1023) as u64) << 52) }
    }

    /// A frame at the median of a few rows. Outliers do not drag it, and it moves with the data.
    pub fn amid(rows: &Rows, magnitude: f64) -> Self {
        const SAMPLE: usize = 15;
        let count = rows.len().min(SAMPLE);
        let sample = rows.gather((0..count).map(|pick| (2 * pick + 1) * rows.len() / (2 * count)));
        let median = |axis: usize| {
            let mut column = [0.0; SAMPLE];
            column.iter_mut().zip(sample.iter()).for_each(|(to, point)| *to = point[axis]);
            column[..count].sort_unstable_by(f64::total_cmp);
            column[count / 2]
        };
        Self::at((0..rows.width()).map(median).collect(), magnitude)
    }

    pub fn width(&self) -> usize {
        self.origin.len()
    }

    /// Frame units for one unit of the data.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// Whether coordinates of this size are well within range.
    pub fn holds(&self, magnitude: f64) -> bool {
        magnitude * self.scale < (1u64 << (TARGET_EXPONENT + 8)) as f64
    }

    /// Writes `row` in frame coordinates and returns its squared norm there: infinity if the row
    /// is too far away for tiles.
    #[inline(always)]
    pub fn project<S: Simd>(&self, simd: S, row: Row, out: &mut [f32]) -> f32 {
        let (origin, scale) = (&self.origin[..], self.scale);
        let out = &mut out[..origin.len()];
        let norm = exact::sum_of_squares(
            simd,
            row,
            origin.len(),
            #[inline(always)]
            |quad, x| {
                let moved = (x - quad.load(simd, origin)) * scale;
                let (low, high) = moved.split();
                quad.store(low.narrow(high).to_array(), out);
                moved
            },
        ) as f32;
        if norm <= LARGEST_NORM { norm } else { f32::INFINITY }
    }
}

/// A block of rows in frame coordinates. It is reused from block to block.
#[derive(Default)]
pub struct Projected {
    width: usize,
    values: Vec<f32>,
    norms: Vec<f32>,
}

impl Projected {
    /// Every tile height divides this, and this divides the size of every block.
    pub const WHOLE_TILES: usize = 48;

    /// How many rows to take at a time: enough to fill tiles, few enough to stay in cache.
    pub fn rows_per_block(width: usize) -> usize {
        Self::WHOLE_TILES * (1400 / width).clamp(1, 10)
    }

    /// Replaces the block with the rows at `first` plus each of `offsets`.
    #[simd]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        frame: &Frame,
        rows: &Rows,
        first: usize,
        offsets: &[u32],
    ) {
        self.width = frame.width();
        if self.norms.len() < offsets.len() {
            self.norms.resize(offsets.len(), 0.0);
            self.values.resize(offsets.len() * self.width, 0.0);
        }
        let slots = self.values.chunks_exact_mut(self.width).zip(&mut self.norms);
        for (&offset, (out, norm)) in offsets.iter().zip(slots) {
            *norm = frame.project(simd, rows.row(first + offset as usize), out);
        }
    }

    #[inline(always)]
    pub fn row(&self, slot: usize) -> &[f32] {
        &self.values[slot * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn norm(&self, slot: usize) -> f32 {
        self.norms[slot]
    }
}
