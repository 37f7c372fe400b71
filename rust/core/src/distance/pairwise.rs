//! The whole matrix of distances between rows and points.

use super::lanes::Lane;
use super::{Cloud, Columns, Metric, Rows, Source, Targets, blocks};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Matrix, Points, Result};

/// Fills `out`, row by row, with the distance to each point. Points are as `metric` places them,
/// and there is at least one.
pub fn pairwise<T: Lane>(
    matrix: Matrix,
    points: &Points,
    metric: Metric,
    out: &mut [T],
    control: &Control,
) -> Result<()> {
    let (count, targets) = (points.len(), Targets::new(points.clone(), metric));
    targets.for_each_row(matrix, (out, count), control, narrow)
}

fn narrow<T: Lane>(distances: &[f64], out: &mut [T]) {
    with_simd!(_ => out.iter_mut().zip(distances).for_each(|(out, it)| *out = T::from_f64(*it)));
}

/// Fills `out` with the distances among some rows, at least one. Each pair is measured once.
pub fn symmetric<T: Lane>(
    source: Source,
    rows: &[u32],
    out: &mut [T],
    control: &Control,
) -> Result<()> {
    const STRIPE: usize = 256;
    const TASK: usize = 64;
    /// The rows that are mirrored side by side.
    const TILE: usize = 16;
    let count = rows.len();
    for stripe in blocks(0..count, STRIPE) {
        let columns = Columns::new(source, rows[stripe.clone()].to_vec());
        let tasks = rows[..stripe.end].chunks(TASK).zip(out.chunks_mut(TASK * count));
        control.map(stripe.end * columns.cycles_per_row(), tasks, |(rows, out)| {
            let mut found = Vec::new();
            columns.fill(rows, &mut found);
            for (out, found) in out.chunks_exact_mut(count).zip(found.chunks(columns.stride())) {
                narrow(found, &mut out[stripe.clone()]);
            }
            Ok(())
        })?;
    }
    let halves = out.chunks_exact_mut(count).enumerate().map(|(row, all)| all.split_at_mut(row));
    let (mut lefts, rights): (Vec<_>, Vec<_>) = halves.unzip();
    control.map(count * count, lefts.chunks_mut(TILE).enumerate().rev(), |(tile, lefts)| {
        for (column, right) in rights[..tile * TILE + lefts.len()].iter().enumerate() {
            // Each column is far from the last, so the processor does not foresee it.
            let ahead = column + 2 * TILE;
            for at in [0, TILE / 2, TILE - 1].into_iter().filter(|_| ahead < tile * TILE) {
                prefetch(rights[ahead].as_ptr().wrapping_add(tile * TILE + at - ahead));
            }
            for (row, left) in (tile * TILE..).zip(&mut *lefts).filter(|(row, _)| *row > column) {
                left[column] = right[row - column];
            }
        }
        Ok(())
    })?;
    Ok(())
}

impl Targets {
    /// Has `answer` fill in the places in `out`, so many for each row, from the row's distances. Rows
    /// are checked as they are read.
    pub fn for_each_row<T: Send>(
        &self,
        matrix: Matrix,
        (out, each): (&mut [T], usize),
        control: &Control,
        answer: impl Fn(&[f64], &mut [T]) + Sync,
    ) -> Result<()> {
        let (metric, cycles) = (self.metric(), self.cycles_per_row());
        let batch = self.batch();
        let step = batch * (1 + 100_000 / (batch * cycles));
        let work = (matrix.height.saturating_mul(cycles), step);
        Rows::answer_in_parts((matrix, metric), (out, each), work, control, |rows, out| {
            let rows = Cloud::new(&rows, metric, &Control::new(1))?;
            let (all, mut distances) = (Vec::from_iter(0..rows.len() as u32), Vec::new());
            for (own, out) in all.chunks(batch).zip(out.chunks_mut(batch * each)) {
                self.fill(&rows, own, &mut distances);
                for (distances, out) in
                    distances.chunks_exact(self.stride()).zip(out.chunks_mut(each))
                {
                    answer(&distances[..self.count()], out);
                }
            }
            Ok(())
        })
    }
}
