//! The predictor of fuzzy c-means.

use fearless_simd::{f64x8, prelude::*};
use serde::{Deserialize, Serialize};

use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result};
use crate::distance::{Metric, Octet, Table, exact, raise};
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

    /// Turns squared distances into their ratios to the least, which lie between 0 and 1, and fills in
    /// the odds.
    #[inline(always)]
    pub(super) fn weigh<S: Simd>(&self, simd: S, table: &mut Table, odds: &mut Odds) {
        let (Odds { each, leasts, scales }, one) = (odds, f64x8::splat(simd, 1.0));
        [&mut *each, leasts, scales].into_iter().for_each(Vec::clear);
        for costs in table.panels_mut() {
            let least = least(simd, costs);
            for cost in costs.iter_mut() {
                let squared = cost.load(simd);
                *cost = squared.simd_eq(least).select(one, least / squared).into();
            }
            each.extend_from_slice(costs);
            leasts.push(least.into());
        }
        raise(simd, each, (self.fuzziness - 1.0).recip());
        for own in each.chunks_exact(self.count()) {
            let mut total = f64x8::splat(simd, 0.0);
            own.iter().for_each(|odds| total += odds.load(simd));
            scales.push((one / total).into());
        }
    }
}

/// For each eight rows of a table.
#[derive(Default)]
pub(super) struct Odds {
    /// Of one cluster after another.
    pub each: Vec<Octet>,
    /// The least squared distance.
    pub leasts: Vec<Octet>,
    /// What turns odds into memberships.
    pub scales: Vec<Octet>,
}

impl Blend for FuzzyCenters {
    fn count(&self) -> usize {
        self.centers.len()
    }

    fn measure(&self, desk: &mut Desk) {
        with_simd!(simd => desk.sheet.distances(simd, &self.centers, None, &mut desk.table));
    }

    fn share(&self, desk: &mut Desk) {
        let mut odds = Odds::default();
        with_simd!(simd => {
            self.weigh(simd, &mut desk.table, &mut odds);
            let panels = desk.table.panels_mut().zip(odds.each.chunks_exact(self.count()));
            for (panel, (shares, own)) in panels.enumerate() {
                desk.scores[panel] = (f64x8::splat(simd, 0.0) - odds.leasts[panel].load(simd).sqrt()).into();
                for (share, own) in shares.iter_mut().zip(own) {
                    *share = (own.load(simd) * odds.scales[panel].load(simd)).into();
                }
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
