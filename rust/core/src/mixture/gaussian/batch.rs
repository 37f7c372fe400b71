//! EM on a whole table. From the same start, its iterations and its end are scikit-learn's.

use std::sync::Arc;

use super::estimate::{Estimate, Evidence};
use super::expectation::{Expectation, Sharing};
use super::{Gaussians, Start};
use crate::base::{Control, Points, Random, Result};
use crate::distance::{Metric, Rows};
use crate::partition::{Seeding, kmeans};
use crate::stream::{Ellipsoid, Table, difference};

/// The rows must have some weight.
pub struct Batch<'a, T> {
    pub estimate: Estimate<'a>,
    pub rows: &'a T,
    pub control: &'a Control<'a>,
}

impl Batch<'_, Rows<'_>> {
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

    fn start(&self, random: &mut Random) -> Result<Gaussians> {
        let Self { estimate: Estimate { settings, .. }, rows, control } = *self;
        let (count, given) = (settings.components, settings.fixed(rows.width())?.means);
        let has_random_shares = given.is_none() && settings.start == Start::RandomShares;
        let seeding =
            if settings.start == Start::PlusPlus { Seeding::PlusPlus } else { Seeding::Random };
        let means = match given {
            Some(means) => means,
            None if settings.start == Start::KMeans => {
                kmeans::centers(rows, count, random, control)?
            }
            None => seeding.centers(rows, count, Metric::Euclidean, random, control)?,
        };
        let seed = random.seed();
        self.start_at(
            means,
            if has_random_shares { Sharing::AtRandom { seed } } else { Sharing::ToNearest },
        )
    }
}

impl<T: Table> Batch<'_, T> {
    /// Whatever is not given comes from the rows' first shares.
    pub fn start_at(&self, means: Points, sharing: Sharing) -> Result<Gaussians> {
        let Self { estimate: Estimate { settings, .. }, control, .. } = *self;
        let (fixed, keeps_means) =
            (settings.fixed(means.width())?, matches!(sharing, Sharing::ToNearest));
        let mut mixture = Gaussians::at(means.clone(), settings.covariance);
        if fixed.weights.is_none() || fixed.shapes.is_none() {
            let (mut moments, _) = self.expect(&mixture, sharing)?;
            for (moments, mean) in moments.iter_mut().zip(means.iter()).filter(|_| keeps_means) {
                // The scatter is to be about the mean that stays.
                moments.scatter.add_outer(moments.weight, &difference(&moments.mean, mean));
            }
            // A component without rows would otherwise keep a variance of 1, whatever the scale.
            let point = self.estimate.shape(moments[0].scatter.clone().times(0.0));
            mixture.shapes.fill(Arc::new(point));
            self.estimate.update(&mut mixture, &evidence(&moments), control)?;
        }
        if keeps_means {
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
            let (moments, likelihood) = self.expect(&mixture, Sharing::ByDensity)?;
            let before = mixture.clone();
            let prior = self.estimate.update(&mut mixture, &evidence(&moments), self.control)?;
            let weight: f64 = moments.iter().map(|it| it.weight).sum();
            let objective = (likelihood + prior.map_or(0.0, |it| it.log_density(&before))) / weight;
            let last = objectives.last().copied().or(settings.given.objective);
            has_converged = last.is_some_and(|last| (objective - last).abs() < settings.tolerance);
            objectives.push(objective);
            self.control.report("EM iterations", objectives.len(), None);
        }
        (mixture.objectives, mixture.has_converged) = (objectives.into(), has_converged);
        Ok(mixture)
    }

    fn expect(&self, mixture: &Gaussians, sharing: Sharing) -> Result<(Vec<Ellipsoid>, f64)> {
        let (mixture, ridge) = (mixture.clone(), self.estimate.settings.ridge);
        self.rows.ask(Expectation { mixture, sharing, ridge }, self.control)
    }
}

fn evidence(moments: &[Ellipsoid]) -> Vec<Evidence<'_>> {
    moments.iter().map(Evidence::from).collect()
}
