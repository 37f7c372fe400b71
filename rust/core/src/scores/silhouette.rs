//! Silhouettes (Rousseeuw, 1987), from every distance, in O(n^2 d) time and linear memory.
//!
//! A block of rows sits in the lanes while all rows pass by, one cluster after another. A lane so needs
//! only the sum for the cluster under way, and the least mean among those before.

use super::labelling::Labelling;
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Result};
use crate::distance::{Columns, Metric, Source, smaller};
use crate::stream::Chunk;

const BLOCK: usize = 128;

/// Without a metric, the matrix is one of distances. A row that is alone in its cluster gets 0.
pub fn silhouettes(
    matrix: Matrix,
    labels: &[i64],
    metric: Option<Metric>,
    control: &Control,
) -> Result<Vec<f64>> {
    let labelling = Labelling::of_rows(labels, matrix.height)?;
    let (cloud, members) =
        (Chunk::plain(matrix, None).admit(metric, control)?.0, labelling.members());
    let source = cloud.as_ref().map_or(Source::Square(matrix), Source::Points);
    let mut scores = vec![0.0; matrix.height];
    let cycles = matrix.height.saturating_mul(matrix.height).saturating_mul(2);
    control.map(cycles, scores.chunks_mut(BLOCK).enumerate(), |(task, scores)| {
        let rows = task * BLOCK..task * BLOCK + scores.len();
        let columns = Columns::new(source, rows.clone().map(|row| row as u32).collect());
        let (mut inside, mut outside, mut distances) =
            ([0.0; BLOCK], [f64::INFINITY; BLOCK], Vec::new());
        for (cluster, own) in (0..).zip(members.iter()) {
            let mut sums = [0.0; BLOCK];
            for (index, batch) in own.chunks(columns.batch()).enumerate() {
                if index % 16 == 0 {
                    control.check()?;
                }
                columns.fill(batch, &mut distances);
                with_simd!(_ => for distances in distances.chunks_exact(columns.stride()) {
                    match distances.first_chunk::<BLOCK>() {
                        Some(whole) => (0..BLOCK).for_each(|lane| sums[lane] += whole[lane]),
                        None => sums.iter_mut().zip(distances).for_each(|(sum, it)| *sum += it),
                    }
                });
            }
            for (lane, &label) in labelling.clusters[rows.clone()].iter().enumerate() {
                if label == cluster {
                    inside[lane] = sums[lane];
                } else {
                    outside[lane] = smaller(outside[lane], sums[lane] / own.len() as f64);
                }
            }
        }
        for (lane, (row, score)) in rows.zip(scores).enumerate() {
            // A zero row is at cosine distance 1 even from itself.
            let is_blank = cloud.as_ref().is_some_and(|cloud| cloud.row(row).has_no_direction());
            let others = labelling.sizes[labelling.clusters[row] as usize] - 1;
            let inside = (inside[lane] - f64::from(u8::from(is_blank))) / others as f64;
            let found = (outside[lane] - inside) / inside.max(outside[lane]);
            *score = if others > 0 && found.is_finite() { found } else { 0.0 };
        }
        Ok(())
    })?;
    Ok(scores)
}
