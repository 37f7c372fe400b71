//! The clusters of a lattice, and which of them get labels.
//!
//! A cluster shows again in every projection of its subspace, and often with an axis of mere noise added.
//! So going from the most axes to the fewest, and by density, a cluster *stands out* only if it is
//! concentrated along each of its axes, and those that stood out before do not explain most of it.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::lattice::{Lattice, Level, without};
use super::{Item, axis_of, interval_of, item_of};
use crate::base::{Control, Result};
use crate::graph::{Unions, number_groups};
use crate::stream::{Label, NOISE};

/// To be concentrated along an axis, a cluster must hold this many times what an even spread along it
/// would put there, and this many standard deviations more.
const LEAST_LIFT: f64 = 1.25;
const LEAST_DEVIATIONS: f64 = 4.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    /// For each axis, in order: the first and the last item.
    pub spans: Vec<[Item; 2]>,
    /// In order.
    pub units: Vec<Vec<Item>>,
    pub weights: Vec<f64>,
    pub label: Label,
}

impl Cluster {
    fn of(level: &Level, members: &[u32]) -> Self {
        let units = Vec::from_iter(members.iter().map(|&at| level.unit(at).to_vec()));
        let span = |at: usize| {
            units
                .iter()
                .fold([Item::MAX, 0], |[low, high], unit| [low.min(unit[at]), high.max(unit[at])])
        };
        let weights = members.iter().map(|&at| level.weight(at)).collect();
        Self { spans: (0..level.size).map(span).collect(), units, weights, label: NOISE }
    }

    pub fn is_sound(&self, width: usize) -> bool {
        (self.units.len() == self.weights.len()
            && self.units.iter().all(|unit| unit.len() == self.spans.len()))
            && self.axes().all(|axis| axis < width)
    }

    pub fn weight(&self) -> f64 {
        self.weights.iter().sum()
    }

    pub fn axes(&self) -> impl Iterator<Item = usize> {
        self.spans.iter().map(|span| axis_of(span[0]))
    }

    /// Whether it has a row that is in this interval of each axis.
    #[inline]
    pub fn contains(&self, interval: impl Fn(usize) -> u8) -> bool {
        let mut unit = SmallVec::<[Item; 8]>::new();
        for &[first, last] in &self.spans {
            let item = item_of(axis_of(first), interval(axis_of(first)));
            if !(first..=last).contains(&item) {
                return false;
            }
            unit.push(item);
        }
        self.units.binary_search_by(|own| own.iter().cmp(&unit)).is_ok()
    }

    /// How much of its weight lies in another, if it is spread evenly along the axes that it lacks. 0
    /// if they have no axis in common.
    pub fn weight_in(&self, other: &Self, intervals: u8) -> f64 {
        let same_axis = |(at, own): (usize, &[Item; 2])| {
            other
                .spans
                .iter()
                .position(|it| axis_of(it[0]) == axis_of(own[0]))
                .map(|theirs| (at, theirs))
        };
        let common = self.spans.iter().enumerate().filter_map(same_axis);
        let is_apart = |(a, b): (usize, usize)| {
            self.spans[a][1] < other.spans[b][0] || other.spans[b][1] < self.spans[a][0]
        };
        if common.clone().next().is_none() || common.clone().any(is_apart) {
            return 0.0;
        }
        let common: SmallVec<[_; 8]> = common.collect();
        // A subspace of more axes than fit here has more dense faces than a lattice may.
        let key = |unit: &[Item], side: usize| {
            let intervals =
                common.iter().map(|&pair| interval_of(unit[<[_; 2]>::from(pair)[side]]));
            intervals.fold(0, |key, interval| key << 8 | u128::from(interval))
        };
        let mut counts = FxHashMap::<u128, f64>::default();
        counts.reserve(other.units.len());
        other.units.iter().for_each(|unit| *counts.entry(key(unit, 1)).or_default() += 1.0);
        let terms = self.units.iter().zip(&self.weights);
        let sum: f64 =
            terms.map(|(unit, weight)| weight * counts.get(&key(unit, 0)).unwrap_or(&0.0)).sum();
        sum / f64::from(intervals).powi(other.spans.len().saturating_sub(common.len()) as i32)
    }
}

pub struct Census<'a> {
    pub lattice: &'a Lattice,
    pub intervals: u8,
    /// The weight of all rows, and that which counts as one.
    pub total: f64,
    pub row_weight: f64,
}

impl Census<'_> {
    /// Those that stand out, and the others. Both go from the most axes to the fewest, and by density.
    pub fn clusters(&self, control: &Control) -> Result<[Vec<Cluster>; 2]> {
        let [mut outstanding, mut others] = [Vec::<Cluster>::new(), Vec::new()];
        for level in self.lattice.levels.iter().rev() {
            for cluster in components(level) {
                control.check()?;
                let (half, mut explained) = (0.5 * cluster.weight(), 0.0);
                let leaves_half = |other: &Cluster| {
                    explained += other.weight_in(&cluster, self.intervals);
                    explained <= half
                };
                let stands_out =
                    self.is_concentrated(&cluster) && outstanding.iter().all(leaves_half);
                if stands_out { &mut outstanding } else { &mut others }.push(cluster);
            }
        }
        Ok([outstanding, others])
    }

    fn is_concentrated(&self, cluster: &Cluster) -> bool {
        let (size, weight, mut face) = (cluster.spans.len(), cluster.weight(), Vec::new());
        let below = size.checked_sub(2).map(|at| &self.lattice.levels[at]);
        (0..size).all(|skipped| {
            let face_weight = |unit: &Vec<Item>| {
                face.splice(.., without(unit, skipped));
                below
                    .and_then(|level| level.find(&face).map(|at| level.weight(level.dense[at])))
                    .unwrap_or(self.total)
            };
            let even =
                cluster.units.iter().map(face_weight).sum::<f64>() / f64::from(self.intervals);
            weight > LEAST_LIFT * even
                && weight
                    > even
                        + LEAST_DEVIATIONS
                            * (even * (1.0 - f64::from(self.intervals).recip()) * self.row_weight)
                                .sqrt()
        })
    }
}

/// The densest first.
fn components(level: &Level) -> Vec<Cluster> {
    let (count, mut next) = (level.dense.len(), vec![0; level.size]);
    let (mut unions, unit) = (Unions::apart(count), |own: usize| level.unit(level.dense[own]));
    for stepped in 0..level.size {
        // A step along one axis keeps units in order, so one pass finds all their neighbours.
        let mut other = 0;
        for own in 0..count {
            next.copy_from_slice(unit(own));
            next[stepped] += 1;
            while other < count && unit(other) < &next[..] {
                other += 1;
            }
            if other < count && unit(other) == next {
                unions.unite(own as u32, other as u32);
            }
        }
    }
    let groups = number_groups((0..count as u32).map(|own| unions.find(own)), count);
    let mut members = vec![Vec::new(); groups.iter().max().map_or(0, |most| *most as usize + 1)];
    groups.into_iter().zip(&level.dense).for_each(|(group, &at)| members[group as usize].push(at));
    let mut clusters = Vec::from_iter(members.iter().map(|own| Cluster::of(level, own)));
    clusters.sort_by_cached_key(|cluster| {
        std::cmp::Reverse((cluster.weight() / cluster.units.len() as f64).to_bits())
    });
    clusters
}
