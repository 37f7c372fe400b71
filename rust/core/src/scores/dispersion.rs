//! Scores that compare the scatter within clusters with the distances between their means.
//!
//! Both take O(n d) time, and that of Davies and Bouldin O(k^2 d) more.

use super::labelling::Labelling;
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Result};
use crate::distance::{Metric, Rows, Targets, blocks, exact};
use crate::stream::Moments;

struct Clusters<'a> {
    rows: Rows<'a>,
    labelling: Labelling,
    moments: Moments,
}

impl<'a> Clusters<'a> {
    fn new(matrix: Matrix<'a>, labels: &[i64], control: &Control) -> Result<Self> {
        let labelling = Labelling::of_rows(labels, matrix.height)?;
        let rows = Rows::to_fit(matrix, None, Metric::Euclidean, control)?;
        let mut clusters = Self { moments: Moments::empty(rows.width(), 0), rows, labelling };
        let new = || Moments::empty(matrix.width, clusters.labelling.count());
        let parts = clusters.fold(new, control, |moments, block| {
            with_simd!(simd => for row in block {
                moments.add(simd, clusters.labelling.clusters[row] as usize, clusters.rows.row(row), 1.0);
            })
        })?;
        clusters.moments = new();
        parts.iter().for_each(|part| clusters.moments.merge(part));
        Ok(clusters)
    }

    /// A result for each shard of rows. Shards are long enough to repay a value for each cluster.
    fn fold<T: Send>(
        &self,
        new: impl Fn() -> T + Sync,
        control: &Control,
        add: impl Fn(&mut T, std::ops::Range<usize>) + Sync,
    ) -> Result<Vec<T>> {
        let (count, width) = (self.rows.len(), self.rows.width());
        let size = count.div_ceil(16).max(16 * self.labelling.count());
        control.map(count * (width + 20), blocks(0..count, size), |shard| {
            let mut result = new();
            blocks(shard, 4096)
                .try_for_each(|block| control.check().map(|()| add(&mut result, block)))?;
            Ok(result)
        })
    }
}

/// Caliński and Harabasz, 1974.
pub fn calinski_harabasz(matrix: Matrix, labels: &[i64], control: &Control) -> Result<f64> {
    let Clusters { moments, .. } = Clusters::new(matrix, labels, control)?;
    let (all, within) = (Moments::union(matrix.width, moments.iter()), moments.total_scatter());
    let between: f64 =
        moments.iter().map(|it| it.weight * exact::between(it.mean, all.get(0).mean)).sum();
    let (rows, count) = (matrix.height as f64, moments.len() as f64);
    Ok(if within == 0.0 { 1.0 } else { between / within * (rows - count) / (count - 1.0) })
}

/// Davies and Bouldin, 1979. Clusters with the same mean are not compared.
pub fn davies_bouldin(matrix: Matrix, labels: &[i64], control: &Control) -> Result<f64> {
    let clusters = Clusters::new(matrix, labels, control)?;
    let Clusters { rows, labelling, moments } = &clusters;
    let (count, means) = (moments.len(), moments.means());
    let sums = clusters.fold(
        || vec![0.0; count],
        control,
        |sums, block| {
            with_simd!(simd => for row in block {
                let own = labelling.clusters[row] as usize;
                sums[own] += exact::squared(simd, rows.row(row), &means[own]).sqrt();
            })
        },
    )?;
    let radius = |at: usize| sums.iter().map(|sums| sums[at]).sum::<f64>() / moments.weights()[at];
    let radii = Vec::from_iter((0..count).map(radius));
    let mut worst = radii.clone();
    let targets = Targets::new(means.clone(), Metric::Euclidean);
    targets.for_each_row(means.as_matrix(), (&mut worst, 1), control, |distances, own| {
        let others = distances.iter().zip(&radii).filter(|(distance, _)| **distance > 0.0);
        own[0] = others.map(|(distance, radius)| (own[0] + radius) / distance).fold(0.0, f64::max);
    })?;
    Ok(worst.iter().sum::<f64>() / count as f64)
}
