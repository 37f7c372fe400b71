//! Silhouettes (Rousseeuw, 1987), from every distance, in O(n^2 d) time and linear memory.
//!
//! A block of rows sits in the lanes while other rows pass by, one cluster after another. A lane so needs
//! only the sum for the cluster under way. If the block is of one large cluster, the sum across the lanes
//! serves the row that passes, so such pairs are measured once.

use std::cmp::Reverse;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::labelling::Labelling;
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Result};
use crate::distance::{Columns, Metric, OCTET, Source, smaller};
use crate::stream::Chunk;

const BLOCK: usize = 128;
const SHARDS: usize = 8;

/// A row's sum of distances within its cluster, and its least mean distance to another.
#[derive(Clone, Copy)]
struct View {
    inside: f64,
    outside: f64,
}

const BLIND: View = View { inside: 0.0, outside: f64::INFINITY };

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
    let mut clusters = Vec::from_iter(members.iter());
    clusters.sort_by_key(|rows| Reverse(rows.len()));
    let large = clusters.partition_point(|rows| rows.len() >= 2 * BLOCK);

    let (mut views, small) = (vec![BLIND; matrix.height], clusters[large..].concat());
    for first in 0..=large {
        let (own, others) =
            (clusters[..large].get(first).copied().unwrap_or(&small), &clusters[first..]);
        let pass = Pass {
            source,
            labels: &labelling.clusters,
            others,
            is_one_cluster: first < large,
            control,
        };
        let shards = own.chunks(own.len().div_ceil(SHARDS).max(1).next_multiple_of(2 * OCTET));
        let found = control
            .map(own.len().saturating_mul(2 * matrix.height), shards, |rows| pass.run(rows))?;
        for (&row, view) in own.iter().zip(found.iter().flat_map(|(views, _)| views)) {
            let outside = smaller(view.outside, views[row as usize].outside);
            views[row as usize] = View { outside, ..*view };
        }
        for (at, &row) in others.iter().copied().flatten().enumerate().skip(own.len()) {
            let (sum, view) =
                (found.iter().map(|(_, sums)| sums[at]).sum::<f64>(), &mut views[row as usize]);
            view.outside = smaller(view.outside, sum / own.len() as f64);
        }
    }
    let score = |(row, View { inside, outside }): (usize, View)| {
        // A zero row is at cosine distance 1 even from itself.
        let is_blank = cloud.as_ref().is_some_and(|cloud| cloud.row(row).has_no_direction());
        let others = labelling.sizes[labelling.clusters[row] as usize] - 1;
        let inside = (inside - f64::from(u8::from(is_blank))) / others as f64;
        Some((outside - inside) / inside.max(outside))
            .filter(|it| others > 0 && it.is_finite())
            .unwrap_or(0.0)
    };
    Ok(views.into_iter().enumerate().map(score).collect())
}

struct Pass<'a> {
    source: Source<'a>,
    labels: &'a [u32],
    /// The clusters that pass by.
    others: &'a [&'a [u32]],
    is_one_cluster: bool,
    control: &'a Control<'a>,
}

impl Pass<'_> {
    /// What some rows see of the others, and for each of those the sum of its distances to them.
    fn run(&self, rows: &[u32]) -> Result<(Vec<View>, Vec<f64>)> {
        let passing =
            if self.is_one_cluster { self.others.iter().map(|it| it.len()).sum() } else { 0 };
        let (mut views, mut across, mut distances) =
            (vec![BLIND; rows.len()], vec![0.0; passing], Vec::new());
        for (block, views) in rows.chunks(BLOCK).zip(views.chunks_mut(BLOCK)) {
            let (columns, mut across) =
                (Columns::new(self.source, block.to_vec()), across.iter_mut());
            for cluster in self.others {
                let mut sums = [0.0; BLOCK];
                for batch in cluster.chunks(columns.batch()) {
                    self.control.check()?;
                    columns.fill(batch, &mut distances);
                    with_simd!(simd => add_up(simd, (&mut distances, block.len()), &mut sums, &mut across));
                }
                for ((view, &row), sum) in views.iter_mut().zip(block).zip(sums) {
                    if self.labels[row as usize] == self.labels[cluster[0] as usize] {
                        view.inside = sum;
                    } else {
                        view.outside = smaller(view.outside, sum / cluster.len() as f64);
                    }
                }
            }
        }
        Ok((views, across))
    }
}

/// Adds rows of `count` distances down the lanes, and each one's own sum to the next of `across`.
#[simd]
fn add_up<S: Simd>(
    simd: S,
    (distances, count): (&mut [f64], usize),
    sums: &mut [f64; BLOCK],
    across: &mut std::slice::IterMut<f64>,
) {
    for row in distances.chunks_exact_mut(count.next_multiple_of(OCTET)) {
        row[count..].iter_mut().for_each(|spare| *spare = 0.0);
        let mut total = f64x8::splat(simd, 0.0);
        for (sums, distances) in sums.as_chunks_mut().0.iter_mut().zip(row.as_chunks().0) {
            let distances = f64x8::load_array_ref(simd, distances);
            (f64x8::load_array_ref(simd, sums) + distances).store_array(sums);
            total += distances;
        }
        across.next().into_iter().for_each(|sum| *sum += total.reduce_sum());
    }
}
