//! What rows add up to under fuzzy memberships.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::FuzzyCenters;
use super::centers::Odds;
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Points, Result};
use crate::distance::{Octet, Rows, exact, raise};
use crate::mixture::Blend;
use crate::mixture::desk::{Desk, shards};
use crate::stream::{Group, Moments, Predictor, Question};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulls {
    /// Of the rows, weighted by their memberships to the power `m`.
    pub moments: Moments,
    /// The weighted sum of each cluster's memberships.
    pub masses: Vec<f64>,
    /// The weighted sum of all squared memberships.
    pub squares: f64,
}

impl Pulls {
    /// There must be a row. A row with one of the `extents` stands for a group of that variance.
    pub fn of(
        rows: &Rows,
        extents: Option<&[f64]>,
        centers: &FuzzyCenters,
        control: &Control,
    ) -> Result<Self> {
        let (count, width, cycles) =
            (centers.count(), rows.width(), 2 * centers.cycles(rows.len()));
        let parts = control.map(cycles, shards(rows, cycles, count * (width + 32)), |shard| {
            let mut sums = Sums::new(count, width);
            Desk::new(width).work_through(rows, shard, control, |desk, block| {
                centers.measure(desk);
                with_simd!(simd => sums.add(simd, desk, centers, extents.map(|all| &all[block])));
            })?;
            Ok(sums.about(&centers.centers))
        })?;
        let merged = parts.into_iter().reduce(|mut all, part| {
            all.merge(&part);
            all
        });
        Ok(merged.expect("there are rows"))
    }

    pub fn is_sound(&self, count: usize, width: usize) -> bool {
        self.moments.is_sound(width) && [self.moments.len(), self.masses.len()] == [count; 2]
    }

    pub fn merge(&mut self, other: &Self) {
        self.moments.merge(&other.moments);
        self.masses.iter_mut().zip(&other.masses).for_each(|(ours, theirs)| *ours += theirs);
        self.squares += other.squares;
    }

    /// Moves centres to their means, and returns the sum of the squared moves.
    ///
    /// `supports` may give the weight of the rows nearest to each centre. One whose pulls are mostly
    /// from other rows then stays: in a stream its own have paused, and it would be lost to them.
    pub fn draw(&mut self, centers: &mut Points, supports: &[f64]) -> f64 {
        let mut shift = 0.0;
        for label in 0..centers.len() {
            let group = self.moments.get(label);
            if let Some(&weight) = supports.get(label).filter(|&own| group.weight > 2.0 * own) {
                let scatter = group.variance() * weight;
                self.moments.clear(label);
                self.moments.absorb(label, Group { weight, mean: &centers[label], scatter });
            } else if group.weight > 0.0 {
                shift += exact::between(group.mean, &centers[label]);
                centers[label].copy_from_slice(group.mean);
            }
        }
        shift
    }

    pub fn fade(&mut self, factor: f64) {
        self.moments.fade(factor);
        self.masses.iter_mut().for_each(|mass| *mass *= factor);
        self.squares *= factor;
    }
}

/// Centres ask for the pulls on them.
impl Question for FuzzyCenters {
    const NAME: &str = "pulls";
    type Answer = Pulls;

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Pulls> {
        Error::unless_width(rows.width(), self.width())?;
        Pulls::of(rows, None, self, control)
    }

    fn merge(&self, ours: &mut Pulls, theirs: Pulls) -> Result<()> {
        ours.merge(&theirs);
        Ok(())
    }
}

/// Sums in lanes, for each cluster: of the pulls, of the pulls times squared distances, and of the
/// memberships.
struct Sums {
    lanes: Vec<[Octet; 3]>,
    squares: Octet,
    /// Of the pulls times the rows.
    rows: Points,
    odds: Odds,
    dampings: Vec<Octet>,
}

impl Sums {
    fn new(count: usize, width: usize) -> Self {
        let zero = Octet::default();
        Self {
            lanes: vec![[zero; 3]; count],
            squares: zero,
            rows: Points::zeros(width, count),
            odds: Odds::default(),
            dampings: Vec::new(),
        }
    }

    #[simd]
    fn add<S: Simd>(
        &mut self,
        simd: S,
        desk: &mut Desk,
        centers: &FuzzyCenters,
        extents: Option<&[f64]>,
    ) {
        if let Some(extents) = extents {
            for (panel, costs) in desk.table.panels_mut().enumerate() {
                let extents = Octet::of(extents, panel).load(simd);
                costs.iter_mut().for_each(|cost| *cost = (cost.load(simd) + extents).into());
            }
        }
        centers.weigh(simd, &mut desk.table, &mut self.odds);
        // A membership to the power `m - 1` is its ratio times this, so no pair needs a second power.
        self.dampings.clone_from(&self.odds.scales);
        raise(simd, &mut self.dampings, centers.fuzziness - 1.0);
        let (Odds { each, leasts, scales }, mut squares) = (&self.odds, self.squares.load(simd));
        let panels = desk.table.panels_mut().zip(each.chunks_exact(centers.count()));
        for (panel, (ratios, odds)) in panels.enumerate() {
            let (scale, damping) = (scales[panel].load(simd), self.dampings[panel].load(simd));
            let (weights, cost) =
                (desk.weights[panel].load(simd), leasts[panel].load(simd) * damping);
            for ((ratio, odds), sums) in ratios.iter_mut().zip(odds).zip(&mut self.lanes) {
                let membership = odds.load(simd) * scale;
                let mass = membership * weights;
                let pull = mass * ratio.load(simd) * damping;
                squares = mass.mul_add(membership, squares);
                let more: [f64x8<S>; 3] = [pull, mass * cost, mass];
                (0..3).for_each(|at| sums[at] = (sums[at].load(simd) + more[at]).into());
                *ratio = pull.into();
            }
        }
        self.squares = squares.into();
        desk.sheet.add_up(simd, &desk.table, &mut self.rows);
    }

    /// `centers` are those that the distances were from.
    fn about(mut self, centers: &Points) -> Pulls {
        let mut moments = Moments::with_capacity(centers.width(), centers.len());
        let mut masses = Vec::with_capacity(centers.len());
        for (label, lanes) in self.lanes.iter().enumerate() {
            let [weight, cost, mass] = lanes.map(|sums| sums.0.iter().sum::<f64>());
            let (mean, center) = (&mut self.rows[label], &centers[label]);
            // Products with smaller weights have lost their digits.
            moments.push(if weight > 1e-200 {
                mean.iter_mut().for_each(|sum| *sum /= weight);
                let scatter = (cost - weight * exact::between(&*mean, center)).max(0.0);
                Group { weight, mean, scatter }
            } else {
                Group { weight: 0.0, mean: center, scatter: 0.0 }
            });
            masses.push(mass);
        }
        Pulls { moments, masses, squares: self.squares.0.iter().sum() }
    }
}
