//! The maximisation step: a mixture's parameters from the moments of its components.

use std::sync::Arc;

use super::prior::Belief;
use super::shape::Shape;
use super::{Covariance, Gaussians, Prior, Settings};
use crate::base::{Control, Points, Result};
use crate::stream::{Ellipsoid, Scatter};

/// The share of all weight that a component has without rows, so that it can win some again.
const LEAST_WEIGHT: f64 = 1e-16;

#[derive(Clone, Copy)]
pub struct Estimate<'a> {
    pub settings: &'a Settings,
    /// That of the settings, completed.
    pub prior: Option<&'a Prior>,
    /// The largest coordinate of the rows.
    pub magnitude: f64,
    /// The stored weight that counts as 1.
    pub unit: f64,
}

/// What is known of one component.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub moments: &'a Ellipsoid,
    /// Whether the mixture is behind.
    pub is_new: bool,
    /// A weight of imagined rows, and their variances.
    pub filler: (f64, &'a [f64]),
}

impl<'a> From<&'a Ellipsoid> for Evidence<'a> {
    fn from(moments: &'a Ellipsoid) -> Self {
        Self { moments, is_new: true, filler: (0.0, &[]) }
    }
}

impl Estimate<'_> {
    /// The shape of the right kind for rows with this mean scatter.
    pub fn shape(&self, mut covariance: Scatter) -> Shape {
        if self.settings.covariance == Covariance::Spherical {
            let mean = covariance.trace() / covariance.0.width() as f64;
            covariance.diagonal_mut().for_each(|variance| *variance = mean);
        }
        covariance.add_diagonal(1.0, std::iter::repeat(self.settings.ridge));
        // Without a ridge, a constant column gets about the variance of its own rounding.
        let floor = if self.settings.ridge > 0.0 { 0.0 } else { (1e-16 * self.magnitude).powi(2) };
        Shape::new(covariance, floor.clamp(1e-280, 1e280))
    }

    /// A component with no weight and no prior keeps its mean and its covariance. Returns the prior
    /// that was used.
    pub fn update(
        &self,
        mixture: &mut Gaussians,
        evidence: &[Evidence],
        control: &Control,
    ) -> Result<Option<Belief>> {
        let is_diagonal = self.settings.covariance.is_diagonal();
        let prior =
            self.prior.and_then(|it| it.belief(mixture.means.width(), is_diagonal, self.unit));
        let weights =
            evidence.iter().map(|it| it.moments.weight + prior.as_ref().map_or(0.0, |it| it.bonus));
        let total: f64 = weights.clone().sum();
        if total > 0.0 {
            let shares = weights.map(|weight| (weight / total).max(LEAST_WEIGHT));
            mixture.weights.iter_mut().zip(shares).for_each(|(weight, share)| *weight = share);
        }

        let size = if self.settings.covariance == Covariance::Tied { evidence.len() } else { 1 };
        let is_behind = |it: &Evidence| prior.is_some() || it.is_new && it.moments.weight > 0.0;
        let groups =
            evidence.chunks(size).enumerate().filter(|(_, group)| group.iter().any(is_behind));
        let width = mixture.means.width();
        let cycles =
            groups.clone().count() * self.settings.covariance.size(width) * (width / 16 + 4 * size);
        let estimate = |(at, group)| Ok((at, self.pool(group, prior.as_ref())));
        for (at, (means, shape)) in control.map(cycles, groups, estimate)? {
            mixture.shapes[at] = Arc::new(shape);
            for (label, mean) in (at * size..).zip(means.iter()) {
                mixture.means[label].copy_from_slice(mean);
            }
        }
        mixture.prepare();
        Ok(prior)
    }

    /// The means and the shape of components that share a covariance.
    fn pool(&self, group: &[Evidence], prior: Option<&Belief>) -> (Points, Shape) {
        let first = group[0].moments;
        // Its weight and mean are those of each component in turn, while its scatter adds up.
        let mut pool = Ellipsoid::empty_at(&first.mean, first.scatter.is_diagonal());
        let mut weight = 0.0;
        if let Some(prior) = prior {
            pool.scatter.add(1.0, &prior.scatter);
            weight = prior.scatter_weight;
        }
        let mut means = Points::zeros(first.mean.len(), 0);
        for &Evidence { moments, filler: (filled, variances), .. } in group {
            pool.weight = moments.weight;
            pool.mean.copy_from_slice(&moments.mean);
            pool.scatter.add(1.0, &moments.scatter);
            pool.scatter.add_diagonal(filled, variances.iter().copied());
            weight += moments.weight + filled;
            if let Some(prior) = prior {
                pool.add_point(prior.mean_weight, &prior.mean);
                weight += prior.unit;
            }
            means.push(&pool.mean);
        }
        (means, self.shape(pool.scatter.times(weight.recip())))
    }
}
