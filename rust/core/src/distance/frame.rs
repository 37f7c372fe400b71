//! The coordinates in which float32 tiles work: moved to an origin amid the data, then scaled.
//!
//! The move keeps precision far from zero. The scale, a power of two, keeps squares in range.

use fearless_simd::{f32x4, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::quads::{self, Quad, TwoQuads};
use super::tile::LANES;
use super::{Row, Rows};
use crate::base::Values;
use crate::base::simd::inlined;

/// The largest coordinate lands near `2^40`: squares have room above, and detail has room below.
const TARGET_EXPONENT: i64 = 40;
/// Scaling further would show the tiles differences whose squares underflow in f64.
const LARGEST_EXPONENT: i64 = 400;
/// Beyond this squared norm the products of a tile might overflow.
pub(super) const LARGEST_NORM: f32 = (1u128 << 120) as f32;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Placement", into = "Placement")]
pub struct Frame {
    origin: Vec<f64>,
    scale: f64,
    /// The same for float32 rows, which need not be widened: the origin rounded, and what the
    /// rounding lost, scaled.
    high: Vec<f32>,
    low: Vec<f32>,
    narrow_scale: f32,
}

impl Frame {
    /// A frame for coordinates of up to about `magnitude`.
    pub fn at(origin: Vec<f64>, magnitude: f64) -> Self {
        let exponent = (magnitude.to_bits() >> 52) as i64 - 1023;
        let shift = (TARGET_EXPONENT - exponent).min(LARGEST_EXPONENT);
        Placement { origin, scale: f64::from_bits(((shift + 1023) as u64) << 52) }.into()
    }

    /// A frame amid nine rows, at the median of medians. Outliers do not drag it, and it moves with
    /// the data.
    pub fn amid(rows: &Rows, magnitude: f64) -> Self {
        if rows.is_empty() {
            return Self::at(vec![0.0; rows.width()], magnitude);
        }
        let sample = rows.gather((0..9).map(|pick| (2 * pick + 1) * rows.len() / 18));
        let medians = |a: &[f64], b: &[f64], c: &[f64]| -> Vec<f64> {
            let columns = a.iter().zip(b).zip(c);
            columns.map(|((a, b), c)| c.max(a.min(*b)).min(a.max(*b))).collect()
        };
        let [a, b, c] = [0, 1, 2].map(|at| medians(&sample[at], &sample[at + 3], &sample[at + 6]));
        Self::at(medians(&a, &b, &c), magnitude)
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
        let out = &mut out[..self.width()];
        let mut sums = f32x16::splat(simd, 0.0);
        self.walk_vectors(
            simd,
            row,
            #[inline(always)]
            |index, moved| {
                out.as_chunks_mut().0[index] = *moved;
                sums = moved.mul_add(moved, sums);
            },
        );
        let (low, high) = sums.split();
        let (mut even, mut odd) = (low + high).split();
        self.walk_quads(
            simd,
            [row],
            #[inline(always)]
            |quad, [moved]| {
                quad.store(moved.to_array(), out);
                (even, odd) = (odd, moved.mul_add(moved, even));
            },
        );
        let norm = (even + odd).reduce_sum();
        if norm <= LARGEST_NORM { norm } else { f32::INFINITY }
    }

    /// How many coordinates go a whole vector at a time. Narrower registers gain nothing by it.
    #[inline(always)]
    pub(super) fn in_vectors<S: Simd>(&self) -> usize {
        if S::f32s::LEN == LANES { self.width() / LANES * LANES } else { 0 }
    }

    /// Calls `visit` with the index and the frame coordinates of each whole vector of a row.
    #[inline(always)]
    pub(super) fn walk_vectors<S: Simd>(
        &self,
        simd: S,
        row: Row,
        mut visit: impl FnMut(usize, f32x16<S>),
    ) {
        let len = self.in_vectors::<S>();
        match row.values {
            Values::F32(values) if row.scale == 1.0 && self.narrow_scale.is_normal() => {
                let [values, high, low] =
                    [&values[..len], &self.high[..len], &self.low[..len]].map(<[_]>::as_chunks);
                for index in 0..len / LANES {
                    let load = |all: &[[f32; LANES]]| f32x16::load_array_ref(simd, &all[index]);
                    let gap = load(values.0) - load(high.0);
                    visit(index, gap.mul_sub(self.narrow_scale, load(low.0)));
                }
            }
            Values::F32(values) => self.walk_wide_vectors(simd, &values[..len], row.scale, visit),
            Values::F64(values) => self.walk_wide_vectors(simd, &values[..len], row.scale, visit),
        }
    }

    #[inline(always)]
    fn walk_wide_vectors<S: Simd, T: Copy + Into<f64>>(
        &self,
        simd: S,
        values: &[T],
        scale: f64,
        mut visit: impl FnMut(usize, f32x16<S>),
    ) {
        let origin = &self.origin[..values.len()];
        for index in 0..values.len() / LANES {
            let half = inlined!(|span: TwoQuads| {
                (span.load(simd, values) * scale - span.load(simd, origin)) * self.scale
            });
            visit(index, half(TwoQuads(2 * index)).narrow(half(TwoQuads(2 * index + 1))));
        }
    }

    /// Calls `visit` with the other coordinates of some rows of one source, a quad at a time.
    #[inline(always)]
    pub(super) fn walk_quads<S: Simd, const N: usize>(
        &self,
        simd: S,
        rows: [Row; N],
        mut visit: impl FnMut(Quad, [f32x4<S>; N]),
    ) {
        let width = self.width();
        let (mut singles, mut doubles) = ([&[][..]; N], [&[][..]; N]);
        let mut is_plain = self.narrow_scale.is_normal();
        for at in 0..N {
            match rows[at].values {
                Values::F32(values) => singles[at] = values,
                Values::F64(values) => doubles[at] = values,
            }
            is_plain &= rows[at].scale == 1.0;
        }
        if matches!(rows[0].values, Values::F64(_)) {
            return self.walk_wide_quads(simd, doubles, rows, visit);
        } else if !is_plain {
            return self.walk_wide_quads(simd, singles, rows, visit);
        }
        singles.iter_mut().for_each(|values| *values = &values[..width]);
        let (high, low) = (&self.high[..width], &self.low[..width]);
        quads::walk(
            self.in_vectors::<S>(),
            width,
            #[inline(always)]
            |quad| {
                let (high, low) = (quad.load_narrow(simd, high), quad.load_narrow(simd, low));
                let mut moved = [high; N];
                for at in 0..N {
                    moved[at] = (quad.load_narrow(simd, singles[at]) - high)
                        .mul_sub(self.narrow_scale, low);
                }
                visit(quad, moved);
            },
        );
    }

    #[inline(always)]
    fn walk_wide_quads<S: Simd, T: Copy + Default + Into<f64>, const N: usize>(
        &self,
        simd: S,
        mut values: [&[T]; N],
        rows: [Row; N],
        mut visit: impl FnMut(Quad, [f32x4<S>; N]),
    ) {
        let (origin, scale) = (&self.origin[..], self.scale);
        values.iter_mut().for_each(|values| *values = &values[..origin.len()]);
        quads::walk(
            self.in_vectors::<S>(),
            origin.len(),
            #[inline(always)]
            |quad| {
                let origin = quad.load(simd, origin);
                let mut moved = [f32x4::splat(simd, 0.0); N];
                for at in 0..N {
                    let [a, b, c, d] =
                        *((quad.load(simd, values[at]) * rows[at].scale - origin) * scale);
                    moved[at] = f32x4::load_array(simd, [a as f32, b as f32, c as f32, d as f32]);
                }
                visit(quad, moved);
            },
        );
    }
}

/// What defines a frame.
#[derive(Serialize, Deserialize)]
struct Placement {
    origin: Vec<f64>,
    scale: f64,
}

impl From<Placement> for Frame {
    fn from(Placement { origin, scale }: Placement) -> Self {
        let high: Vec<_> = origin.iter().map(|&value| value as f32).collect();
        let rest = |(value, high): (&f64, &f32)| ((value - f64::from(*high)) * scale) as f32;
        let low = origin.iter().zip(&high).map(rest).collect();
        // Near the top of float32 a difference could overflow, so such rows are widened first.
        let narrow_scale = if scale > 1e-25 { scale as f32 } else { 0.0 };
        Self { origin, scale, high, low, narrow_scale }
    }
}

impl From<Frame> for Placement {
    fn from(Frame { origin, scale, .. }: Frame) -> Self {
        Self { origin, scale }
    }
}
