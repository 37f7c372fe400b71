//! The whole matrix of distances between rows and points, by direct differences in f64 tiles.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::lanes::Lane;
use super::step::{SquaredDifference, Step, with_step};
use super::tile::{self, Line, tile, with_tile_height};
use super::{Cloud, Metric, NARROW, Norm, Rows, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result};

const LANES: usize = 8;

/// Fills `out`, row by row, with the distance to each point. Points are as `metric` places them,
/// and there is at least one.
pub fn pairwise<T: Lane>(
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
    let is_blank = |&at: &usize| metric == Metric::Cosine && points[at].iter().all(|x| *x == 0.0);
    let blanks: Vec<_> = (0..count).filter(is_blank).collect();

    let cycles_per_row = count * (width / 8 + 2);
    let step = 8 * (1 + 12_000 / cycles_per_row);
    let tasks = blocks(0..matrix.height, step).zip(out.chunks_mut(step * count));
    control.map(matrix.height * cycles_per_row, tasks, |(range, out)| {
        let rows = Cloud::new(&Rows::part(matrix, range, metric)?, metric, &Control::new(1))?;
        if let norm @ Norm::Power(_) = metric.norm() {
            for (index, out) in out.chunks_mut(count).enumerate() {
                control.check()?;
                let distances =
                    points.iter().map(|point| norm.between(rows.row(index), point.into()));
                out.iter_mut().zip(distances).for_each(|(out, found)| *out = T::from_f64(found));
            }
        } else {
            with_simd!(simd => fill(simd, &rows, &lines, out));
        }
        for out in out.chunks_mut(count) {
            blanks.iter().for_each(|&at| out[at] = T::from_f64(1.0));
        }
        Ok(())
    })?;
    Ok(())
}

#[simd]
fn fill<S: Simd, T: Lane>(simd: S, rows: &Cloud, lines: &[Line<[f64; LANES]>], out: &mut [T]) {
    let (metric, count) = (rows.metric(), out.len() / rows.len());
    let mut write = |index: usize, sums: &[f64]| {
        let (row, pairs) = (rows.row(index), out[index * count..][..count].iter_mut().zip(sums));
        match metric {
            Metric::Euclidean => pairs.for_each(|(out, sum)| *out = T::from_f64(sum.sqrt())),
            _ => pairs.for_each(|(out, sum)| *out = T::from_f64(metric.distance(row, *sum))),
        }
    };
    match metric.norm() {
        Norm::Squares if rows.width() > NARROW => {
            let sums = Sums { step: SquaredDifference, rows, lines };
            with_tile_height!(S, sums.by_row(simd, &mut write));
        }
        norm => with_step!(norm, step => {
            let sums = Sums { step, rows, lines };
            with_tile_height!(S, sums.by_row(simd, &mut write));
        }),
    }
}

struct Sums<'a, Take> {
    step: Take,
    rows: &'a Cloud<'a>,
    lines: &'a [Line<[f64; LANES]>],
}

impl<Take> Sums<'_, Take> {
    #[inline(always)]
    fn by_row<S: Simd, const HEIGHT: usize>(&self, simd: S, consume: &mut dyn FnMut(usize, &[f64]))
    where
        Take: Step<S, f64x8<S>>,
    {
        let Self { step, rows, lines } = *self;
        let width = rows.width();
        let mut copies = Points::zeros(width, HEIGHT);
        let mut sums = Points::zeros(lines.len() / width * LANES, HEIGHT);
        for batch in blocks(0..rows.len(), HEIGHT) {
            for (at, index) in batch.clone().enumerate() {
                rows.row(index).copy_to(&mut copies[at]);
            }
            let batch_rows: [_; HEIGHT] = std::array::from_fn(|at| &copies[at][..width]);
            for (index, panel) in lines.chunks_exact(width).enumerate() {
                let zeros = [f64x8::splat(simd, 0.0); HEIGHT];
                let operands = |axis: usize, at: usize| (&panel[axis], batch_rows[at][axis]);
                for (at, sum) in tile(simd, step, zeros, width, operands).into_iter().enumerate() {
                    sum.store_slice(&mut sums[at][index * LANES..][..LANES]);
                }
            }
            for (at, index) in batch.enumerate() {
                consume(index, &sums[at]);
            }
        }
    }
}
