//! EM on a whole matrix. From the same start, its iterations and its end are scikit-learn's.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::estimate::{Estimate, Evidence};
use super::members::Members;
use super::{Covariance, Gaussians, Start};
use crate::base::math::sum_of_products;
use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Points, Random, Result};
use crate::distance::{Metric, OCTET, Octet, Rows};
use crate::mixture::Blend;
use crate::mixture::desk::{Desk, least, shards};
use crate::partition::{Seeding, kmeans};
use crate::stream::{Ellipsoid, Predictor, Scratch, Tally, difference};

/// Shares below this part of a row's largest are left out of the moments.
const NEGLIGIBLE: f64 = 1e-12;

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
            let (mut moments, _) =
                self.add_up(&mixture, |desk, block| match has_random_shares {
                    true => share_at_random(
                        desk,
                        count,
                        Random::new(seed.wrapping_add(block.start as u64)),
                    ),
                    false => give_to_nearest(desk, &means),
                })?;
            for (moments, mean) in
                moments.iter_mut().zip(means.iter()).filter(|_| !has_random_shares)
            {
                // The scatter is to be about the mean that stays.
                moments.scatter.add_outer(moments.weight, &difference(&moments.mean, mean));
            }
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
                if settings.covariance == Covariance::Tied {
                    // Measuring left whitened rows in the lanes.
                    with_simd!(simd => desk.sheet.turn(simd));
                }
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
        let (moments, score, is_sure) = self.add_up_about(&mixture.means, mixture, &share)?;
        if is_sure {
            return Ok((moments, score));
        }
        // A second pass is needed only when a mean moves by a thousand deviations.
        let origins = Points::collect(self.rows.width(), moments.iter().map(|it| &it.mean[..]));
        self.add_up_about(&origins, mixture, &share).map(|(moments, score, _)| (moments, score))
    }

    /// The last result is as for [`Tally::finish`].
    fn add_up_about(
        &self,
        origins: &Points,
        mixture: &Gaussians,
        share: &(dyn Fn(&mut Desk, Range<usize>) + Sync),
    ) -> Result<(Vec<Ellipsoid>, f64, bool)> {
        let Self { rows, control, estimate: Estimate { settings, .. } } = *self;
        let cycles = 2 * mixture.cycles(rows.len());
        let tasks = shards(
            rows,
            cycles,
            mixture.count() * Tally::size(rows.width(), settings.covariance.is_diagonal()),
        );
        let parts = control.map(cycles, tasks, |shard| {
            let new = |origin| Tally::about(origin, settings.covariance.is_diagonal());
            let (mut tallies, mut score) = (Vec::from_iter(origins.iter().map(new)), 0.0);
            let least_density =
                Tally::least_density(rows.width(), settings.covariance.is_diagonal());
            let mut space = Space { least_density, ..Space::default() };
            Desk::new(rows.width()).work_through(rows, shard, control, |desk, block| {
                share(desk, block);
                score += with_simd!(simd => space.tally(simd, desk, &mut tallies));
            })?;
            Ok((tallies, score))
        })?;
        let merged = parts.into_iter().reduce(|(mut tallies, score), (others, more)| {
            tallies.iter_mut().zip(&others).for_each(|(ours, theirs)| ours.merge(theirs));
            (tallies, score + more)
        });
        let (tallies, score) = merged.expect("there are rows");
        let (moments, are_sure): (_, Vec<_>) =
            tallies.into_iter().map(|it| it.finish(settings.ridge)).unzip();
        Ok((moments, score, !are_sure.contains(&false)))
    }
}

#[derive(Default)]
struct Space {
    least_density: f64,
    weights: Vec<Octet>,
    members: Members,
    scratch: Scratch,
}

impl Space {
    /// Copies the rows' weights in one component, and returns the share of them that have any.
    #[inline(always)]
    fn gather<S: Simd>(&mut self, simd: S, desk: &Desk, label: usize) -> f64 {
        self.weights.resize(desk.weights.len(), Octet::default());
        let mut count = 0;
        for (out, weights) in self.weights.iter_mut().zip(desk.weights_in(simd, label)) {
            count += weights.simd_gt(0.0).to_bitmask().count_ones();
            *out = weights.into();
        }
        f64::from(count) / (OCTET * self.weights.len()) as f64
    }

    /// Adds the shares on a desk to each component's tally, and returns the rows' total score.
    #[simd]
    fn tally<S: Simd>(&mut self, simd: S, desk: &Desk, tallies: &mut [Tally]) -> f64 {
        for (label, tally) in tallies.iter_mut().enumerate() {
            if self.least_density.is_finite() && self.gather(simd, desk, label) > self.least_density
            {
                tally.add_all(simd, &desk.sheet, &self.weights);
                continue;
            }
            self.members.clear();
            self.members.extend(simd, desk.weights_in(simd, label), 0);
            if let lists @ ([_, ..], _) = self.members.lists() {
                tally.add(simd, &desk.sheet, lists, &mut self.scratch);
            }
        }
        let rows = desk.scores.iter().zip(&desk.weights);
        let factors =
            inlined!(|(score, weight): (&Octet, &Octet)| (score.load(simd), weight.load(simd)));
        sum_of_products(simd, rows, factors).reduce_sum()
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
        for lane in 0..OCTET {
            shares.iter_mut().for_each(|share| share.0[lane] = 1.0 - random.unit());
            let total: f64 = shares.iter().map(|share| share.0[lane]).sum();
            shares.iter_mut().for_each(|share| share.0[lane] /= total);
        }
    }
}
