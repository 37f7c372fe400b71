//! The predictor of a Gaussian mixture, and the expectation step.

use std::f64::consts::TAU;
use std::sync::Arc;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::Covariance;
use super::shape::Shape;
use crate::base::math::{exp, ln};
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result};
use crate::mixture::Blend;
use crate::mixture::desk::{self, Desk, least};
use crate::stream::{ClusterInfo, Labels, Predictor, Scatter, difference};

/// Costs stop here, so that a row far from every component still has finite shares.
const LARGEST_COST: f64 = 1e300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gaussians {
    pub covariance: Covariance,
    pub weights: Vec<f64>,
    pub means: Points,
    /// One for each component, or one for all. Versions share those that did not change.
    pub(super) shapes: Vec<Arc<Shape>>,
    /// The stored weight and the variance of each component's rows.
    pub(super) sizes: Vec<(f64, f64)>,
    /// The stored weight that counts as 1 now.
    pub(super) unit: f64,
    /// The objective before each iteration of the last batch EM.
    pub objectives: Arc<[f64]>,
    pub has_converged: bool,
    plan: Plan,
}

/// What the expectation step reads. A cost is `offset + slope * squared distance`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    offsets: Vec<f64>,
    slopes: Vec<f64>,
    /// For each component, its whitened mean if covariances are tied, or its factor if diagonal.
    vectors: Points,
    /// The component whose mean is the origin of whitened coordinates.
    origin: usize,
}

impl Gaussians {
    /// Equal components of unit variance.
    pub(super) fn at(means: Points, covariance: Covariance) -> Self {
        let (count, width) = (means.len(), means.width());
        let shape = Shape::new(Scatter::zero(width, covariance.is_diagonal()), 1.0);
        let vectors = Points::zeros(width, 0);
        let mut mixture = Self {
            covariance,
            weights: vec![1.0 / count as f64; count],
            means,
            shapes: std::iter::repeat_n(Arc::new(shape), covariance.count(count)).collect(),
            sizes: vec![(0.0, 0.0); count],
            unit: 1.0,
            objectives: Arc::new([]),
            has_converged: false,
            plan: Plan { offsets: Vec::new(), slopes: Vec::new(), vectors, origin: 0 },
        };
        mixture.prepare();
        mixture
    }

    pub(super) fn is_sound(&self, count: usize, covariance: Covariance) -> bool {
        let (width, Plan { offsets, slopes, vectors, origin }) = (self.width(), &self.plan);
        let has_vectors = matches!(covariance, Covariance::Tied | Covariance::Diag);
        (self.covariance == covariance && self.means.is_sound(width) && vectors.is_sound(width))
            && [self.means.len(), self.weights.len(), self.sizes.len()] == [count; 3]
            && ([offsets.len(), slopes.len()] == [count; 2] && *origin < count)
            && vectors.len() == if has_vectors { count } else { 0 }
            && self.shapes.len() == covariance.count(count)
            && self.shapes.iter().all(|shape| shape.is_sound(width, covariance.is_diagonal()))
    }

    pub(super) fn shape(&self, label: usize) -> &Shape {
        &self.shapes[label.min(self.shapes.len() - 1)]
    }

    /// For each axis, the weighted mean of the components' variances.
    pub(super) fn mean_variances(&self) -> Vec<f64> {
        let mut variances = vec![0.0; self.width()];
        for (label, weight) in self.weights.iter().enumerate() {
            let own = self.shape(label).covariance.diagonal();
            variances.iter_mut().zip(own).for_each(|(sum, variance)| *sum += weight * variance);
        }
        variances
    }

    /// What a component's own mean costs.
    #[inline]
    pub(super) fn least_cost(&self, label: usize) -> f64 {
        self.plan.offsets[label]
    }

    /// The number of components that have rows.
    pub fn occupied(&self) -> usize {
        self.sizes.iter().filter(|(weight, _)| *weight > 0.0).count()
    }

    /// Must follow any change of the parameters.
    pub(super) fn prepare(&mut self) {
        let (count, width, Self { covariance, weights, means, shapes, plan, .. }) =
            (self.count(), self.width(), &mut *self);
        plan.origin =
            (0..count).fold(0, |most, at| if weights[at] > weights[most] { at } else { most });
        plan.offsets.clear();
        plan.slopes.clear();
        plan.vectors.truncate(0);
        for (label, shape) in shapes.iter().cycle().take(count).enumerate() {
            let volume = width as f64 * TAU.ln() + shape.log_determinant;
            plan.offsets.push((0.5 * volume - weights[label].ln()).min(LARGEST_COST));
            plan.slopes.push(match covariance {
                Covariance::Spherical => 0.5 / shape.covariance.0[0][0],
                _ => 0.5,
            });
            match covariance {
                Covariance::Diag => plan.vectors.push(&shape.factor[0]),
                Covariance::Tied => {
                    plan.vectors
                        .push(&shape.whiten(&difference(&means[label], &means[plan.origin])));
                }
                _ => {}
            }
        }
    }

    /// The covariances, the precisions, or the upper Cholesky factors of those, as
    /// [`Covariance::layout`] has them.
    pub fn matrices(&self, name: &str) -> Vec<f64> {
        let of_shape = |shape: &Arc<Shape>| {
            let mut matrix = match name {
                "covariances" => shape.covariance.completed(),
                "precisions" => shape.inverse().0,
                _ => shape.factor.transposed(),
            };
            let size = if self.covariance == Covariance::Spherical { 1 } else { usize::MAX };
            matrix.values_mut().iter().copied().take(size).collect::<Vec<_>>()
        };
        self.shapes.iter().flat_map(of_shape).collect()
    }

    #[simd]
    fn measure_with<S: Simd>(&self, simd: S, Desk { sheet, table, .. }: &mut Desk) {
        let Plan { offsets, slopes, vectors, origin } = &self.plan;
        match self.covariance {
            Covariance::Full => {
                table.fit(sheet, self.count());
                for (label, (shape, mean)) in self.shapes.iter().zip(self.means.iter()).enumerate()
                {
                    sheet.whitened_distances(simd, (&shape.factor, mean), label, table);
                }
            }
            Covariance::Tied => {
                sheet.whiten(simd, (&self.shapes[0].factor, &self.means[*origin]));
                sheet.distances(simd, vectors, None, table);
            }
            Covariance::Diag => sheet.distances(simd, &self.means, Some(vectors), table),
            Covariance::Spherical => sheet.distances(simd, &self.means, None, table),
        }
        for costs in table.panels_mut() {
            for ((cost, &offset), &slope) in costs.iter_mut().zip(offsets).zip(slopes) {
                *cost = cost.load(simd).mul_add(slope, offset).min_precise(LARGEST_COST).into();
            }
        }
    }

    /// As [`Blend::share`], but a share of at most `cut` times the row's largest becomes 0.
    pub(super) fn share_above(desk: &mut Desk, cut: f64) {
        with_simd!(simd => for (costs, score) in desk.table.panels_mut().zip(&mut desk.scores) {
            let (least, zero) = (least(simd, costs), f64x8::splat(simd, 0.0));
            let mut total = zero;
            for cost in costs.iter_mut() {
                let odds = exp(least - cost.load(simd));
                let odds = odds.simd_gt(cut).select(odds, zero);
                total += odds;
                *cost = odds.into();
            }
            *score = (ln(total) - least).into();
            let scale = total.recip();
            for odds in costs {
                *odds = (odds.load(simd) * scale).into();
            }
        });
    }
}

impl Blend for Gaussians {
    fn count(&self) -> usize {
        self.weights.len()
    }

    fn measure(&self, desk: &mut Desk) {
        with_simd!(simd => self.measure_with(simd, desk));
    }

    fn share(&self, desk: &mut Desk) {
        Self::share_above(desk, 0.0);
    }
}

impl Predictor for Gaussians {
    fn width(&self) -> usize {
        self.means.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        let (count, width) = (self.count(), self.width());
        let products = self.shapes.len() * self.covariance.size(width) / 2 + count * (width + 24);
        // A lone row takes a whole vector.
        rows.max(4).saturating_mul(products / 8 + width)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        desk::labels(self, matrix, control)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        desk::scores(self, matrix, scores, control)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        ClusterInfo::of_centers(
            &self.means,
            &self.sizes,
            self.unit,
            crate::distance::Metric::Euclidean,
        )
    }
}
