//! Weighted moments: for each of some groups of rows, the weight, the mean and the scatter.
//!
//! The scatter is the weighted sum of squared distances from the mean. Updates work on differences
//! from the mean (Welford's for a row, Chan's for a group), so they hold far from the origin.

use fearless_simd::Simd;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::VANISHING_WEIGHT;
use crate::base::Points;
use crate::base::simd::with_simd;
use crate::distance::{Batch, Row, Rows, exact};

/// A removal that leaves less than this share of a sum has cancelled too many of its digits.
const LEAST_REMAINDER: f64 = 1e-4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Moments {
    weights: Vec<f64>,
    means: Points,
    scatters: Vec<f64>,
}

/// One group.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub weight: f64,
    pub mean: &'a [f64],
    pub scatter: f64,
}

impl Group<'_> {
    /// The mean squared distance from the mean: 0 without weight.
    pub fn variance(self) -> f64 {
        if self.weight > 0.0 { self.scatter / self.weight } else { 0.0 }
    }

    /// The same rows, each with its weight multiplied.
    pub fn times(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, scatter: self.scatter * factor, ..self }
    }

    /// The scatter that merging two groups would add (Ward's criterion).
    pub fn merge_cost(self, other: Group) -> f64 {
        reduced_weight(self.weight, other.weight) * exact::between(self.mean, other.mean)
    }
}

/// What merging groups of these weights costs for each unit of squared distance between their means.
#[inline(always)]
pub fn reduced_weight(a: f64, b: f64) -> f64 {
    if a > 0.0 { a * (b / (a + b)) } else { 0.0 }
}

impl Moments {
    /// `count` groups without weight.
    pub fn empty(width: usize, count: usize) -> Self {
        let means = Points::zeros(width, count);
        Self { weights: vec![0.0; count], means, scatters: vec![0.0; count] }
    }

    pub fn collect<'a>(width: usize, groups: impl IntoIterator<Item = Group<'a>>) -> Self {
        let groups = groups.into_iter();
        let mut all = Self::with_capacity(width, groups.size_hint().0);
        groups.for_each(|group| all.push(group));
        all
    }

    /// One group of all the rows of these.
    pub fn union<'a>(width: usize, groups: impl IntoIterator<Item = Group<'a>>) -> Self {
        let mut all = Self::empty(width, 1);
        groups.into_iter().for_each(|group| all.absorb(0, group));
        all
    }

    /// Lends the group of a batch that is not empty. Sums are about the heaviest row, so they cancel
    /// no more digits than the number of rows has.
    pub fn with_group_of<T>(rows: &Rows, batch: Batch, work: impl FnOnce(Group) -> T) -> T {
        let (mut weight, mut heaviest) = (0.0, (0, 0.0));
        for row in batch.iter() {
            weight += row.1;
            if row.1 > heaviest.1 {
                heaviest = row;
            }
        }
        let mut mean = SmallVec::<[f64; 32]>::from_elem(0.0, rows.width());
        rows.row(heaviest.0).copy_to(&mut mean);
        let scatter = with_simd!(simd => exact::move_to_mean(simd, &mut mean, rows, batch, weight));
        work(Group { weight, mean: &mean, scatter: scatter.max(0.0) })
    }

    /// No groups, but room for `count`.
    pub fn with_capacity(width: usize, count: usize) -> Self {
        let means = Points::with_capacity(width, count);
        Self { weights: Vec::with_capacity(count), means, scatters: Vec::with_capacity(count) }
    }

    pub fn is_sound(&self, width: usize) -> bool {
        self.means.is_sound(width)
            && [&self.weights, &self.scatters].iter().all(|sums| {
                sums.len() == self.means.len() && sums.iter().all(|x| x.is_finite() && *x >= 0.0)
            })
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub fn width(&self) -> usize {
        self.means.width()
    }

    pub fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub fn means(&self) -> &Points {
        &self.means
    }

    /// The first of the groups with the most weight. There must be a group.
    pub fn heaviest(&self) -> usize {
        let weights = self.weights.iter().enumerate();
        weights
            .fold((0, 0.0), |most, (at, &weight)| if weight > most.1 { (at, weight) } else { most })
            .0
    }

    pub fn total_scatter(&self) -> f64 {
        self.scatters.iter().sum()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Group<'_> {
        let (weight, scatter) = (self.weights[index], self.scatters[index]);
        Group { weight, mean: &self.means[index], scatter }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Group<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn push(&mut self, group: Group) {
        self.weights.push(group.weight);
        self.means.push(group.mean);
        self.scatters.push(group.scatter);
    }

    /// Starts a group of one row.
    pub fn push_row(&mut self, row: Row, weight: f64) {
        self.weights.push(weight);
        row.copy_to(self.means.grow());
        self.scatters.push(0.0);
    }

    /// Adds a row of positive weight to a group, and returns the scatter that this adds.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, index: usize, row: Row, weight: f64) -> f64 {
        let before = self.weights[index];
        self.weights[index] = before + weight;
        let share = weight / (before + weight);
        let squared = exact::pull(simd, &mut self.means[index], row, share);
        if share == 1.0 {
            // Going the whole way by a difference would round off the row's own digits.
            row.copy_to(&mut self.means[index]);
        }
        let added = before * share * squared;
        self.scatters[index] += added;
        added
    }

    /// Takes a row out of its group. If this returns false, too little was left to trust the
    /// difference, and the caller should add up the group again.
    #[inline(always)]
    pub fn remove<S: Simd>(&mut self, simd: S, index: usize, row: Row, weight: f64) -> bool {
        let (before, scatter) = (self.weights[index], self.scatters[index]);
        let after = before - weight;
        if !(after > before * LEAST_REMAINDER) {
            self.clear(index);
            return false;
        }
        let share = weight / after;
        let squared = exact::pull(simd, &mut self.means[index], row, -share);
        self.weights[index] = after;
        self.scatters[index] = (scatter - before * share * squared).max(0.0);
        self.scatters[index] >= scatter * LEAST_REMAINDER
    }

    /// The same for a group of rows.
    pub fn remove_group(&mut self, index: usize, group: Group) -> bool {
        let scatter = self.scatters[index];
        let has_rest =
            with_simd!(simd => self.remove(simd, index, group.mean.into(), group.weight));
        self.scatters[index] = (self.scatters[index] - group.scatter).max(0.0);
        has_rest && self.scatters[index] >= scatter * LEAST_REMAINDER
    }

    /// Empties a group, which keeps its place.
    pub fn clear(&mut self, index: usize) {
        (self.weights[index], self.scatters[index]) = (0.0, 0.0);
    }

    /// Adds another group to the one at `index`.
    pub fn absorb(&mut self, index: usize, group: Group) {
        with_simd!(simd => self.absorb_with(simd, index, group));
    }

    #[inline(always)]
    pub fn absorb_with<S: Simd>(&mut self, simd: S, index: usize, group: Group) {
        if group.weight > 0.0 {
            self.add(simd, index, group.mean.into(), group.weight);
            self.scatters[index] += group.scatter;
        }
    }

    /// Adds the group at `gone` to the one at `kept`, and empties it.
    pub fn join(&mut self, kept: usize, gone: usize) {
        let Group { weight, mean, scatter } = self.get(gone);
        let mean = SmallVec::<[f64; 32]>::from_slice(mean);
        self.absorb(kept, Group { weight, mean: &mean, scatter });
        self.clear(gone);
    }

    /// Halves a group, and pushes the half that lies towards a row. Their means part by the square root
    /// of a `share` of its variance each, and together they have the moments that it had.
    pub fn divide(&mut self, index: usize, row: Row, share: f64) {
        let whole = self.get(index);
        let step = (share * whole.variance() / exact::between(row, whole.mean)).sqrt();
        let (weight, scatter) = (0.5 * whole.weight, 0.5 * (1.0 - share) * whole.scatter);
        let mut mean = whole.mean.to_vec();
        for (axis, (ours, theirs)) in self.means[index].iter_mut().zip(&mut mean).enumerate() {
            let shift = step * (row.at(axis) - *ours);
            (*ours, *theirs) = (*ours - shift, *ours + shift);
        }
        (self.weights[index], self.scatters[index]) = (weight, scatter);
        self.push(Group { weight, mean: &mean, scatter });
    }

    /// Adds the groups of `other`, each to its namesake.
    pub fn merge(&mut self, other: &Self) {
        other.iter().enumerate().for_each(|(index, group)| self.absorb(index, group));
    }

    /// Merges each group into the one that `leaders` names for it: itself, or an earlier leader.
    pub fn fold_into(&mut self, leaders: &[usize]) {
        let (width, mut kept) = (self.width(), 0);
        let mut place = vec![0; self.len()];
        let mut mean = vec![0.0; width];
        for (index, &leader) in leaders.iter().enumerate().take(self.len()) {
            let Group { weight, scatter, .. } = self.get(index);
            mean.copy_from_slice(&self.means[index]);
            if leader == index {
                (place[index], self.weights[kept], self.scatters[kept]) = (kept, weight, scatter);
                self.means[kept].copy_from_slice(&mean);
                kept += 1;
            } else {
                self.absorb(place[leader], Group { weight, mean: &mean, scatter });
            }
        }
        self.truncate(kept);
    }

    pub fn truncate(&mut self, count: usize) {
        self.weights.truncate(count);
        self.means.truncate(count);
        self.scatters.truncate(count);
    }

    /// Multiplies every weight by `factor`. A weight about to underflow becomes 0.
    pub fn fade(&mut self, factor: f64) {
        for index in 0..self.len() {
            self.weights[index] *= factor;
            self.scatters[index] *= factor;
            if self.weights[index] < VANISHING_WEIGHT {
                self.clear(index);
            }
        }
    }
}
