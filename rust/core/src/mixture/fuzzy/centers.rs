//! The predictor of fuzzy c-means.

use fearless_simd::{f64x8, prelude::*};
use serde::{Deserialize, Serialize};

use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result};
use crate::distance::{Metric, Octet, exact, raise};
use crate::mixture::Blend;
use crate::mixture::desk::{self, Desk, least};
use crate::stream::{ClusterInfo, Labels, Predictor};

/// Centres count as one if they are within this share of their spread.
const COINCIDENT: f64 = 1e-2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FuzzyCenters {
    pub centers: Points,
    pub(super) fuzziness: f64,
    /// The stored sum of memberships, and the variance under the pulls, of each cluster.
    pub(super) sizes: Vec<(f64, f64)>,
    /// The stored weight that counts as 1 now.
    pub(super) unit: f64,
    /// The mean over rows of their squared memberships' sum.
    pub partition_coefficient: f64,
    /// Those of the last batch fit.
    pub iterations: usize,
}

impl FuzzyCenters {
    pub(super) fn at(centers: Points, fuzziness: f64) -> Self {
        let sizes = vec![(0.0, 0.0); centers.len()];
        Self { centers, fuzziness, sizes, unit: 1.0, partition_coefficient: 1.0, iterations: 0 }
    }

    /// The number of centres that do not coincide with an earlier one.
    pub fn distinct(&self) -> usize {
        let is_apart = |a: usize, b: usize| {
            let variance = self.sizes[a].1.min(self.sizes[b].1);
            exact::between(&self.centers[a], &self.centers[b]) > COINCIDENT.powi(2) * variance
        };
        (0..self.count()).filter(|&a| (0..a).all(|b| is_apart(a, b))).count()
    }

    /// Turns squared distances into their ratios to the least, which lie between 0 and 1, and writes
    /// the odds of each cluster. Returns the least, and the sum of the odds.
    #[inline(always)]
    pub(super) fn odds<S: Simd>(
        &self,
        simd: S,
        costs: &mut [Octet],
        odds: &mut [Octet],
    ) -> [f64x8<S>; 2] {
        let (least, mut total) = (least(simd, costs), f64x8::splat(simd, 0.0));
        for (cost, odds) in costs.iter_mut().zip(&mut *odds) {
            let squared = cost.load(simd);
            let ratio = squared.simd_eq(least).select(f64x8::splat(simd, 1.0), least / squared);
            (*cost, *odds) = (ratio.into(), ratio.into());
        }
        raise(simd, odds, (self.fuzziness - 1.0).recip());
        odds.iter().for_each(|odds| total += odds.load(simd));
        [least, total]
    }
}

impl Blend for FuzzyCenters {
    fn count(&self) -> usize {
        self.centers.len()
    }

    fn measure(&self, desk: &mut Desk) {
        with_simd!(simd => desk.sheet.distances(simd, &self.centers, None, &mut desk.table));
    }

    fn share(&self, desk: &mut Desk) {
        let mut odds = vec![Octet::default(); self.count()];
        with_simd!(simd => for (costs, score) in desk.table.panels_mut().zip(&mut desk.scores) {
            let [least, total] = self.odds(simd, costs, &mut odds);
            *score = (f64x8::splat(simd, 0.0) - least.sqrt()).into();
            let scale = total.recip();
            for (share, odds) in costs.iter_mut().zip(&odds) {
                *share = (odds.load(simd) * scale).into();
            }
        });
    }
}

impl Predictor for FuzzyCenters {
    fn width(&self) -> usize {
        self.centers.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul((self.count() + 8) * (self.width() + 16) / 8)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        desk::labels(self, matrix, control)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        desk::scores(self, matrix, scores, control)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        ClusterInfo::of_centers(&self.centers, &self.sizes, self.unit, Metric::Euclidean)
    }
}
