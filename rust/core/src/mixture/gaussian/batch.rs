//! EM on a whole matrix. From the same start, its iterations and its end are scikit-learn's.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f64x8, prelude::*};

use super::component::Members;
use super::estimate::{Estimate, Evidence};
use super::{Covariance, Gaussians, Start};
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Random, Result};
use crate::distance::{Metric, Rows};
use crate::mixture::Blend;
use crate::mixture::desk::{Desk, least, shards};
use crate::partition::{Seeding, kmeans};
use crate::stream::{Ellipsoid, Predictor, Scratch};

/// Shares below this part of a row's largest are left out of the moments.
const NEGLIGIBLE: f64 = 1e-14;

/// The rows must have some weight.
pub struct Batch<'a> {
    pub estimate: Estimate<'a>,
    pub rows: &'a Rows<'a>,
    pub control: &'a Control<'a>,
}

impl Batch<'_> {
    /// The best result of all the starts that the settings ask for.
    pub fn fit(&self) -> Result<Gaussians> {
        let settings = self.estimate.settings;
        let mut random = Random::new(settings.seed);
        let starts = if settings.given.means.is_some() { 1 } else { settings.starts };
        let objective = |mixture: &Gaussians| mixture.objectives.last().copied();
        let mut best = self.iterate(self.start(&mut random)?)?;
        for _ in 1..starts {
            let next = self.iterate(self.start(&mut random)?)?;
            if objective(&next) > objective(&best) {
                best = next;
            }
        }
        Ok(best)
    }

    /// Whatever is not given comes from the rows that are nearest to each mean.
    fn start(&self, random: &mut Random) -> Result<Gaussians> {
        let Self { estimate: Estimate { settings, .. }, rows, control } = *self;
        let (count, fixed) = (settings.components, settings.fixed(rows.width())?);
        let has_random_shares = fixed.means.is_none() && settings.start == Start::RandomShares;
        let seeding =
            if settings.start == Start::PlusPlus { Seeding::PlusPlus } else { Seeding::Random };
        let means = match fixed.means {
            Some(means) => means,
            None if settings.start == Start::KMeans => {
                kmeans::centers(rows, count, random, control)?
            }
            None => seeding.centers(rows, count, Metric::Euclidean, random, control)?,
        };
        let mut mixture = Gaussians::at(means.clone(), settings.covariance);
        if fixed.weights.is_none() || fixed.shapes.is_none() {
            let seed = random.seed();
            let (moments, _) = self.add_up(&mixture, |desk, block| match has_random_shares {
                true => {
                    share_at_random(desk, count, Random::new(seed.wrapping_add(block.start as u64)))
                }
                false => give_to_nearest(desk, &means),
            })?;
            // A component without rows would otherwise keep a variance of 1, whatever the scale.
            let point = self.estimate.shape(moments[0].scatter.clone().times(0.0));
            mixture.shapes.fill(Arc::new(point));
            self.estimate.update(&mut mixture, &evidence(&moments), control)?;
        }
        if !has_random_shares {
            mixture.means = means;
        }
        if let Some(weights) = fixed.weights {
            mixture.weights = weights.to_vec();
        }
        if let Some(shapes) = fixed.shapes {
            mixture.shapes = shapes.into_iter().map(Arc::new).collect();
        }
        mixture.prepare();
        Ok(mixture)
    }

    pub fn iterate(&self, mut mixture: Gaussians) -> Result<Gaussians> {
        let settings = self.estimate.settings;
        let (mut objectives, mut has_converged) = (Vec::new(), false);
        while objectives.len() < settings.max_iterations && !has_converged {
            let (moments, likelihood) = self.add_up(&mixture, |desk, _| {
                mixture.measure(desk);
                Gaussians::share_above(desk, NEGLIGIBLE);
            })?;
            let before = mixture.clone();
            let prior = self.estimate.update(&mut mixture, &evidence(&moments), self.control)?;
            let weight: f64 = moments.iter().map(|it| it.weight).sum();
            let objective = (likelihood + prior.map_or(0.0, |it| it.log_density(&before))) / weight;
            let last = objectives.last().copied().or(settings.given.objective);
            has_converged = last.is_some_and(|last| (objective - last).abs() < settings.tolerance);
            objectives.push(objective);
        }
        (mixture.objectives, mixture.has_converged) = (objectives.into(), has_converged);
        Ok(mixture)
    }

    /// The moments of each component under the shares that `share` gives, and the total score.
    fn add_up(
        &self,
        mixture: &Gaussians,
        share: impl Fn(&mut Desk, Range<usize>) + Sync,
    ) -> Result<(Vec<Ellipsoid>, f64)> {
        let Self { rows, control, .. } = *self;
        let covariance: Covariance = mixture.covariance;
        let cycles = 2 * mixture.cycles(rows.len());
        let tasks = shards(rows, cycles, mixture.count() * covariance.size(rows.width()));
        let parts = control.map(cycles, tasks, |shard| {
            let empty = |mean| Ellipsoid::empty_at(mean, covariance.is_diagonal());
            let (mut moments, mut score) = (Vec::from_iter(mixture.means.iter().map(empty)), 0.0);
            let (mut members, mut scratch) = (Members::default(), Scratch::default());
            Desk::new(rows.width()).work_through(rows, shard, control, |desk, block| {
                share(desk, block);
                with_simd!(simd => {
                    for (label, moments) in moments.iter_mut().enumerate() {
                        members.clear();
                        members.extend(simd, desk, label, 0);
                        moments.add(simd, &desk.sheet, members.lists(), &mut scratch);
                    }
                    let mut sum = f64x8::splat(simd, 0.0);
                    for (scores, weights) in desk.scores.iter().zip(&desk.weights) {
                        sum = scores.load(simd).mul_add(weights.load(simd), sum);
                    }
                    score += sum.reduce_sum();
                });
            })?;
            Ok((moments, score))
        })?;
        let merged = parts.into_iter().reduce(|(mut moments, score), (others, more)| {
            moments.iter_mut().zip(&others).for_each(|(ours, theirs)| ours.absorb(theirs));
            (moments, score + more)
        });
        Ok(merged.expect("there are rows"))
    }
}

fn evidence(moments: &[Ellipsoid]) -> Vec<Evidence<'_>> {
    moments.iter().map(Evidence::from).collect()
}

fn give_to_nearest(desk: &mut Desk, means: &Points) {
    with_simd!(simd => {
        desk.sheet.distances(simd, means, None, &mut desk.table);
        for costs in desk.table.panels_mut() {
            let (least, zero) = (least(simd, costs), f64x8::splat(simd, 0.0));
            let mut left = f64x8::splat(simd, 1.0);
            for cost in costs {
                let share = cost.load(simd).simd_eq(least).select(left, zero);
                left -= share;
                *cost = share.into();
            }
        }
    });
}

fn share_at_random(desk: &mut Desk, count: usize, mut random: Random) {
    desk.table.fit(&desk.sheet, count);
    for shares in desk.table.panels_mut() {
        for lane in 0..crate::distance::OCTET {
            shares.iter_mut().for_each(|share| share.0[lane] = 1.0 - random.unit());
            let total: f64 = shares.iter().map(|share| share.0[lane]).sum();
            shares.iter_mut().for_each(|share| share.0[lane] /= total);
        }
    }
}
