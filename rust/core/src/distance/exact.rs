//! Arithmetic on single rows, by direct differences in f64.
//!
//! Sums run in one fixed order and without fused multiply-add, so every instruction set gives the
//! same bits. [`squared`] is the definition of distance that all fast paths must agree with.

use fearless_simd::{f64x4, prelude::*};

use super::quads::fold_quads;
use super::{Batch, Row, Rows};
use crate::base::Values;
use crate::base::simd::{inlined, with_simd};

/// The sum of the squares of `$term` over the coordinates `$x` of a row that has `$width` of them.
macro_rules! sum_of_squares {
    ($simd:expr, $row:expr, $width:expr, |$span:ident, $x:ident| $term:expr) => {{
        let (row, width) = ($row, $width);
        macro_rules! over {
            ($values:expr) => {{
                let values = &$values[..width];
                fold_quads!($simd, width, |$span, sum| {
                    let $x = $span.load($simd, values) * row.scale;
                    let term = $term;
                    sum + term * term
                })
            }};
        }
        total(match row.values {
            Values::F32(values) => over!(values),
            Values::F64(values) => over!(values),
        })
    }};
}

#[inline(always)]
fn total<S: Simd>((even, odd): (f64x4<S>, f64x4<S>)) -> f64 {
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
    sum_of_squares!(simd, row, point.len(), |span, x| x - span.load(simd, point))
}

/// [`squared`], for code outside the hot loops.
pub fn between<'a>(row: impl Into<Row<'a>>, point: &[f64]) -> f64 {
    let row = row.into();
    with_simd!(simd => squared(simd, row, point))
}

pub fn squared_length(values: &[f64]) -> f64 {
    with_simd!(simd => sum_of_squares!(simd, Row::from(values), values.len(), |span, x| x))
}

/// Moves `point` by `share` of the way to `row`, and returns their squared distance before.
#[inline(always)]
pub fn pull<S: Simd>(simd: S, point: &mut [f64], row: Row, share: f64) -> f64 {
    sum_of_squares!(simd, row, point.len(), |span, x| {
        let old = span.load(simd, point);
        let gap = x - old;
        span.store((old + gap * share).to_array(), point);
        gap
    })
}

/// Moves `point` to the mean of a batch of this total `weight`, and returns the scatter about that.
#[inline(always)]
pub fn move_to_mean<S: Simd>(
    simd: S,
    point: &mut [f64],
    rows: &Rows,
    batch: Batch,
    weight: f64,
) -> f64 {
    let width = point.len();
    macro_rules! over {
        ($all:expr) => {
            fold_quads!(simd, width, |span, scatter| {
                let origin = span.load(simd, point);
                let [mut sum, mut squares] = [origin * 0.0; 2];
                for (index, own) in batch.iter() {
                    // Tiny weights times tiny gaps would underflow.
                    let share = own / weight;
                    let values = span.load(simd, &$all[index * width..][..width]);
                    let gap = values * rows.scale(index) - origin;
                    (sum, squares) = (sum + gap * share, squares + gap * share * gap);
                }
                span.store((origin + sum).to_array(), point);
                scatter + (squares - sum * sum) * weight
            })
        };
    }
    total(match rows.matrix().values {
        Values::F32(all) => over!(all),
        Values::F64(all) => over!(all),
    })
}

/// The same direction at length 1. A row of zeros gets scale 0.
pub fn to_unit_length(row: Row) -> Row {
    Row { scale: with_simd!(simd => unit_scale(simd, row)), ..row }
}

#[inline(always)]
pub(super) fn unit_scale<S: Simd>(simd: S, row: Row) -> f64 {
    let length = inlined!(|scale| {
        sum_of_squares!(simd, Row { scale, ..row }, row.width(), |span, x| x).sqrt()
    });
    // Squares of tiny values underflow, so those rows are measured again, magnified.
    let scale = match length(1.0) {
        plain if plain > 1e-140 => plain.recip(),
        _ => 1e200 / length(1e200),
    };
    if scale.is_finite() { scale } else { 0.0 }
}
