//! What rows add up to under a mixture.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::component::{Component, stretch_for};
use super::feed::add_rows;
use super::members::Members;
use super::{Covariance, Gaussians};
use crate::base::math::sum_of_products;
use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Error, Points, Random, Result};
use crate::distance::{OCTET, Octet, Rows};
use crate::mixture::Blend;
use crate::mixture::desk::{Desk, least, shards};
use crate::stream::{Ellipsoid, Predictor, Question, Scratch, Tally};

/// Shares below this part of a row's largest are left out of the moments.
const NEGLIGIBLE: f64 = 1e-12;

/// Asks for the moments of each component, and for the total score.
#[derive(Serialize, Deserialize)]
pub struct Expectation {
    pub(super) mixture: Gaussians,
    pub(super) sharing: Sharing,
    pub(super) ridge: f64,
}

/// How a row is shared among components.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Sharing {
    ByDensity,
    ToNearest,
    AtRandom { seed: u64 },
}

impl Question for Expectation {
    const NAME: &str = "expectation";
    type Answer = (Vec<Ellipsoid>, f64);

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Self::Answer> {
        Error::unless_width(rows.width(), self.mixture.width())?;
        let (moments, score, is_sure) = self.add_up_about(&self.mixture.means, rows, control)?;
        if is_sure {
            return Ok((moments, score));
        }
        // A second pass is needed only when a mean moves by a thousand deviations.
        let origins = Points::collect(rows.width(), moments.iter().map(|it| &it.mean[..]));
        self.add_up_about(&origins, rows, control).map(|(moments, score, _)| (moments, score))
    }

    fn merge(&self, ours: &mut Self::Answer, theirs: Self::Answer) -> Result<()> {
        ours.0.iter_mut().zip(&theirs.0).for_each(|(ours, theirs)| ours.absorb(theirs));
        ours.1 += theirs.1;
        Ok(())
    }
}

impl Expectation {
    fn share(&self, desk: &mut Desk, block: Range<usize>) {
        let mixture = &self.mixture;
        match self.sharing {
            Sharing::ByDensity => {
                mixture.measure(desk);
                Gaussians::share_above(desk, NEGLIGIBLE);
                if mixture.covariance == Covariance::Tied {
                    // Measuring left whitened rows in the lanes.
                    with_simd!(simd => desk.sheet.turn(simd));
                }
            }
            Sharing::ToNearest => give_to_nearest(desk, &mixture.means),
            Sharing::AtRandom { seed } => {
                let random = Random::new(seed.wrapping_add(block.start as u64));
                share_at_random(desk, mixture.count(), random);
            }
        }
    }

    /// The last result is as for [`Tally::finish`].
    fn add_up_about(
        &self,
        origins: &Points,
        rows: &Rows,
        control: &Control,
    ) -> Result<(Vec<Ellipsoid>, f64, bool)> {
        let (mixture, is_diagonal) = (&self.mixture, self.mixture.covariance.is_diagonal());
        let cycles = 2 * mixture.cycles(rows.len());
        let tasks = shards(rows, cycles, mixture.count() * Tally::size(rows.width(), is_diagonal));
        let parts = control.map(cycles, tasks, |shard| {
            let new = |origin| Tally::about(origin, is_diagonal);
            let (mut tallies, mut score) = (Vec::from_iter(origins.iter().map(new)), 0.0);
            let least_density = Tally::least_density(rows.width(), is_diagonal);
            let mut space = Space { least_density, ..Space::default() };
            Desk::new(rows.width()).work_through(rows, shard, control, |desk, block| {
                self.share(desk, block);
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
            tallies.into_iter().map(|it| it.finish(self.ridge)).unzip();
        Ok((moments, score, !are_sure.contains(&false)))
    }
}

/// Asks for the components that a stream can go on from.
#[derive(Serialize, Deserialize)]
pub struct Components(pub(super) Gaussians);

impl Components {
    /// Also the labels of the rows.
    pub(super) fn of(&self, rows: &Rows, control: &Control) -> Result<(Vec<Component>, Vec<i32>)> {
        let (mixture, stretch) = (&self.0, stretch_for(&self.0.mean_variances()));
        let empty = |mean| Component::empty_at(mean, mixture.covariance.is_diagonal(), &stretch);
        let (mut components, mut labels) =
            (Vec::from_iter(mixture.means.iter().map(empty)), vec![0; rows.len()]);
        add_rows(&mut components, mixture, (rows, 0..rows.len()), (&mut labels, false), control)?;
        Ok((components, labels))
    }
}

impl Question for Components {
    const NAME: &str = "components";
    type Answer = Vec<Component>;

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Vec<Component>> {
        Error::unless_width(rows.width(), self.0.width())?;
        Ok(self.of(rows, control)?.0)
    }

    fn merge(&self, ours: &mut Vec<Component>, theirs: Vec<Component>) -> Result<()> {
        ours.iter_mut().zip(&theirs).for_each(|(ours, theirs)| ours.absorb(theirs));
        Ok(())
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
