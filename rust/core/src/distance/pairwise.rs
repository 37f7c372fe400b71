//! The whole matrix of distances between rows and points, by direct differences in f64 tiles.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::step::SquaredDifference;
use super::tile::{self, Line, tile, with_tile_height};
use super::{Metric, Rows, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result};

const LANES: usize = 8;

/// A float type that distances can be written in.
pub trait Output: Send {
    fn from_f64(value: f64) -> Self;
}

impl Output for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Output for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Fills `out`, row by row, with the distance to each point. Cosine needs points of length 1.
pub fn pairwise<T: Output>(
    matrix: Matrix,
    points: &Points,
    metric: Metric,
    out: &mut [T],
    control: &Control,
) -> Result<()> {
    let (count, width) = (points.len(), points.width());
    let mut lines = vec![Line([0.0; LANES]); count.div_ceil(LANES) * width];
    for (index, point) in points.iter().enumerate() {
        tile::set_lane(&mut lines[index / LANES * width..], index, point.iter().copied());
    }
    let cycles_per_row = count * (width / 8 + 2);
    let step = 24 * (1 + 4096 / cycles_per_row);
    let tasks = blocks(0..matrix.height, step).zip(out.chunks_mut(step * count));
    control.map(matrix.height * cycles_per_row, tasks, |(range, out)| {
        let rows = Rows::part(matrix, range, metric)?;
        with_simd!(simd => fill(simd, &rows, &lines, metric, out));
        Ok(())
    })?;
    Ok(())
}

#[simd]
fn fill<S: Simd, T: Output>(
    simd: S,
    rows: &Rows,
    lines: &[Line<[f64; LANES]>],
    metric: Metric,
    out: &mut [T],
) {
    let count = out.len() / rows.len();
    let mut write = |index: usize, squares: &[f64]| {
        let row = rows.row(index);
        for (out, square) in out[index * count..][..count].iter_mut().zip(squares) {
            *out = T::from_f64(metric.distance(row, *square));
        }
    };
    with_tile_height!(S, squares_by_row(simd, rows, lines, &mut write));
}

#[inline(always)]
fn squares_by_row<S: Simd, const HEIGHT: usize>(
    simd: S,
    rows: &Rows,
    lines: &[Line<[f64; LANES]>],
    consume: &mut dyn FnMut(usize, &[f64]),
) {
    let width = rows.width();
    let panels = lines.len() / width;
    let mut copies = Points::zeros(width, HEIGHT);
    let mut squares = Points::zeros(panels * LANES, HEIGHT);
    for batch in blocks(0..rows.len(), HEIGHT) {
        for (at, index) in batch.clone().enumerate() {
            rows.row(index).copy_to(&mut copies[at]);
        }
        let batch_rows: [_; HEIGHT] = std::array::from_fn(|at| &copies[at][..width]);
        for (index, panel) in lines.chunks_exact(width).enumerate() {
            let zeros = [f64x8::splat(simd, 0.0); HEIGHT];
            let sums = tile(simd, SquaredDifference, zeros, width, |axis: usize, at: usize| {
                (&panel[axis], batch_rows[at][axis])
            });
            for (at, sum) in sums.into_iter().enumerate() {
                sum.store_slice(&mut squares[at][index * LANES..][..LANES]);
            }
        }
        for (at, index) in batch.enumerate() {
            consume(index, &squares[at]);
        }
    }
}
