//! Arithmetic on single rows, by direct differences in f64.
//!
//! Sums run in one fixed order and without fused multiply-add, so every instruction set gives the
//! same bits. [`squared`] is the definition of distance that all fast paths must agree with.

use fearless_simd::{f64x4, prelude::*};

use super::Row;
use super::quads::{Quad, walk};
use crate::base::Values;
use crate::base::simd::{inlined, with_simd};

/// The sum of the squares of `term` over the coordinates of `row`, which has `width` of them.
#[inline(always)]
pub(super) fn sum_of_squares<S: Simd>(
    simd: S,
    row: Row,
    width: usize,
    term: impl FnMut(Quad, f64x4<S>) -> f64x4<S>,
) -> f64 {
    match row.values {
        Values::F32(values) => sweep(simd, &values[..width], row.scale, term),
        Values::F64(values) => sweep(simd, &values[..width], row.scale, term),
    }
}

#[inline(always)]
fn sweep<S: Simd, T: Copy + Default + Into<f64>>(
    simd: S,
    values: &[T],
    scale: f64,
    mut term: impl FnMut(Quad, f64x4<S>) -> f64x4<S>,
) -> f64 {
    // Two sums take turns, so that neither waits for its own last addition.
    let [mut even, mut odd] = [f64x4::splat(simd, 0.0); 2];
    walk(
        values.len(),
        #[inline(always)]
        |quad| {
            let value = term(quad, quad.load(simd, values) * scale);
            (even, odd) = (odd, even + value * value);
        },
    );
    let (low, high) = (even + odd).split();
    let pair = low + high;
    pair[0] + pair[1]
}

/// Whether a row goes to the second of two points. Ties and rows without a direction go to the first.
#[inline(always)]
pub fn prefers_second<S: Simd>(simd: S, row: Row, first: &[f64], second: &[f64]) -> bool {
    squared(simd, row, second) < squared(simd, row, first) && !row.has_no_direction()
}

/// The squared Euclidean distance.
#[inline(always)]
pub fn squared<S: Simd>(simd: S, row: Row, point: &[f64]) -> f64 {
    sum_of_squares(
        simd,
        row,
        point.len(),
        #[inline(always)]
        |quad, x| x - quad.load(simd, point),
    )
}

/// [`squared`], for code outside the hot loops.
pub fn between<'a>(row: impl Into<Row<'a>>, point: &[f64]) -> f64 {
    let row = row.into();
    with_simd!(simd => squared(simd, row, point))
}

pub fn squared_length(values: &[f64]) -> f64 {
    with_simd!(simd => sum_of_squares(simd, values.into(), values.len(), #[inline(always)] |_, x| x))
}

/// Moves `point` by `share` of the way to `row`, and returns their squared distance before.
#[inline(always)]
pub fn pull<S: Simd>(simd: S, point: &mut [f64], row: Row, share: f64) -> f64 {
    sum_of_squares(
        simd,
        row,
        point.len(),
        #[inline(always)]
        |quad, x| {
            let old = quad.load(simd, point);
            let gap = x - old;
            quad.store((old + gap * share).to_array(), point);
            gap
        },
    )
}

/// The same direction at length 1. A row of zeros gets scale 0.
pub fn to_unit_length(row: Row) -> Row {
    Row { scale: with_simd!(simd => unit_scale(simd, row)), ..row }
}

#[inline(always)]
pub(super) fn unit_scale<S: Simd>(simd: S, row: Row) -> f64 {
    let length = inlined!(|scale| {
        sum_of_squares(simd, Row { scale, ..row }, row.width(), inlined!(|_, x| x)).sqrt()
    });
    // Squares of tiny values underflow, so those rows are measured again, magnified.
    let scale = match length(1.0) {
        plain if plain > 1e-140 => plain.recip(),
        _ => 1e200 / length(1e200),
    };
    if scale.is_finite() { scale } else { 0.0 }
}
