//! The whole matrix of distances between rows and points.

use super::lanes::Lane;
use super::{Cloud, Columns, Metric, Rows, Source, Targets, blocks};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Matrix, Points, Result};

/// Fills `out`, row by row, with the distance to each point. Points are as `metric` places them,
/// and there is at least one.
pub fn pairwise<T: Lane>(
    matrix: Matrix,
    points: Points,
    metric: Metric,
    out: &mut [T],
    control: &Control,
) -> Result<()> {
    let (count, targets) = (points.len(), Targets::new(points, metric));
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
    /// The rows that are measured, and those that are mirrored, side by side.
    const BATCH: usize = 64;
    const TILE: usize = 16;
    let count = rows.len();
    // Each stripe reads all the rows before it, and measures its own pairs twice.
    let size = (count / 8).next_multiple_of(TILE).clamp(TILE, 256);
    let cycles = count * count / 16 * Columns::new(source, vec![rows[0]]).cycles_per_row();
    control.map(cycles, out.chunks_mut(size * count).enumerate().rev(), |(stripe, out)| {
        let own = stripe * size..count.min((stripe + 1) * size);
        let (columns, mut found) = (Columns::new(source, rows[own.clone()].to_vec()), Vec::new());
        for batch in blocks(0..own.end, BATCH) {
            control.check()?;
            columns.fill(&rows[batch.clone()], &mut found);
            for (at, out) in out.chunks_exact_mut(count).enumerate() {
                let column = found[at..].iter().step_by(columns.stride());
                out[batch.clone()]
                    .iter_mut()
                    .zip(column)
                    .for_each(|(out, it)| *out = T::from_f64(*it));
            }
        }
        Ok(())
    })?;
    let halves = out.chunks_exact_mut(count).enumerate().map(|(row, all)| all.split_at_mut(row));
    let (lefts, mut rights): (Vec<_>, Vec<_>) = halves.unzip();
    control.map(count * count, rights.chunks_mut(TILE).enumerate(), |(tile, rights)| {
        let first = tile * TILE;
        for (column, left) in lefts.iter().enumerate().skip(first) {
            // Each column is far from the last, so the processor does not foresee it.
            if let Some(ahead) = lefts.get(column + 2 * TILE) {
                [0, TILE / 2, TILE - 1].iter().for_each(|at| prefetch(&ahead[first + at]));
            }
            for ((row, right), value) in (first..).zip(&mut *rights).zip(&left[first..]) {
                right[column - row] = *value;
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
