//! Moves centres from where they are least needed to where they gain most.
//!
//! All work is done on the parts of the clusters' summaries, never on rows. A review weighs the
//! gain of splitting one cluster against the cost of the cheapest merge anywhere. If the move looks
//! promising, Lloyd's iteration tries it on the clusters around both places, and it is kept only if
//! it beats the same iteration without the move. So the cost never rises, and a trial takes the
//! same time however many clusters there are. The move is that of Fritzke's LBG-U (1997).

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::register::Register;
use crate::base::{Buckets, Control, Points, Result};
use crate::distance::{Metric, Rows, exact};
use crate::partition::lloyd::{Lloyd, Solution};
use crate::stream::{Cluster, EventKind, Moments, Shift, reduced_weight};

/// The clusters around each end of a move that take part in its trial.
const NEIGHBOURS: usize = 6;
const TRIAL_ITERATIONS: usize = 5;
const POLISH_ITERATIONS: usize = 16;
/// The share of the cost nearby that a move must save. Labels should not change for less.
const LEAST_SAVING: f64 = 1e-3;

/// From twice this, short streams end measurably worse.
const CHANCE_ROWS: f64 = 2.0;

/// The least ratio of gain to cost at which a move is tried.
///
/// From 1 a move is certain to pay. Below that it often does too, since neighbours shift to share
/// a merge, but how far below depends on the data. So failures raise the bar and successes lower it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bar(f64);

impl Default for Bar {
    fn default() -> Self {
        Self::LOWEST
    }
}

impl Bar {
    /// The ratio between evenly spaced centres in one or two dimensions.
    pub const LOWEST: Self = Self(0.1);

    pub fn times(self, factor: f64) -> Self {
        Self((self.0 * factor).clamp(Self::LOWEST.0, 1.0))
    }
}

pub struct Repair<'a> {
    clusters: &'a mut [Cluster],
    register: Register,
    metric: Metric,
    control: &'a Control<'a>,
    pub bar: Bar,
    /// The rows that the clusters hold, where gains that chance explains are to be left alone.
    pub rows: Option<f64>,
    pub shifts: Vec<Shift>,
}

/// The parts of some clusters, taken out of their summaries.
struct Pool {
    members: Vec<usize>,
    parts: Moments,
    /// For each part, its cluster's position in `members`.
    owners: Vec<u32>,
}

impl Pool {
    /// What the parts cost with their present owners at these centres.
    fn cost(&self, centers: &Points) -> f64 {
        let parts = self.parts.iter().zip(&self.owners);
        parts
            .map(|(part, &at)| part.weight * exact::between(part.mean, &centers[at as usize]))
            .sum()
    }
}

/// The cheapest way to free a centre.
#[derive(Clone, Copy)]
struct Removal {
    freed: usize,
    heir: usize,
}

impl<'a> Repair<'a> {
    pub fn new(
        clusters: &'a mut [Cluster],
        metric: Metric,
        bar: Bar,
        control: &'a Control<'a>,
    ) -> Self {
        let register = Register::new(clusters);
        Self { clusters, register, metric, control, bar, rows: None, shifts: Vec::new() }
    }

    /// Lets all parts find their nearest centre again.
    pub fn polish(&mut self) -> Result<()> {
        let has_parts = |&label: &usize| !self.clusters[label].summary().parts().is_empty();
        let members: Vec<_> = (0..self.clusters.len()).filter(has_parts).collect();
        if members.len() > 1 {
            let pool = self.pool(members);
            let solution = self.iterate(&pool, self.means(&pool), POLISH_ITERATIONS)?;
            self.commit(&pool, &solution);
        }
        Ok(())
    }

    /// Reviews every cluster, the most divisible first, until none moves. Returns whether any did.
    pub fn review_all(&mut self) -> Result<bool> {
        const MOST_ROUNDS: usize = 8;
        self.clusters.iter_mut().for_each(|cluster| cluster.removal_cost = 0.0);
        self.register.removal_costs.fill(0.0);
        let mut order = Vec::from_iter(0..self.clusters.len());
        for round in 0..MOST_ROUNDS {
            let key = |label: usize| self.clusters[label].resolved_scatter();
            order.sort_by(|&a, &b| key(b).total_cmp(&key(a)));
            let mut has_moved = false;
            for &label in &order {
                has_moved |= self.review(label)?;
            }
            if !has_moved {
                return Ok(round > 0);
            }
        }
        Ok(true)
    }

    /// Reviews those of these clusters that are due, and then all that a move makes due. Returns
    /// whether there was one.
    pub fn review_due(&mut self, mut labels: Range<usize>) -> Result<bool> {
        let (count, mut moves) = (self.clusters.len(), 0);
        while let Some(label) = labels.find(|&label| self.clusters[label].is_due_for_review()) {
            if self.review(label)? {
                moves += 1;
                labels = 0..if moves < 4 * count { count } else { 0 };
            }
        }
        Ok(moves > 0)
    }

    /// Brings another centre to this cluster if that pays, and otherwise sets its next review.
    /// Returns whether anything changed.
    fn review(&mut self, label: usize) -> Result<bool> {
        self.control.check()?;
        self.clusters[label].follow_anchor();
        let mut gain = self.clusters[label].resolved_scatter().max(0.0);
        let is_divisible = self.clusters[label].summary().parts().len() > 1;
        let chance = self.chance_gain(label);
        if is_divisible && gain - chance > self.bar.0 * self.register.cheapest(label).1 {
            let halves = self.clusters[label].summary().halves();
            gain = halves.get(0).merge_cost(halves.get(1));
            if let Some(removal) = self.removal_below((gain - chance) / self.bar.0, label) {
                let has_moved = self.try_move(label, &halves, removal)?;
                self.bar = self.bar.times(if has_moved { 0.8 } else { 1.15 });
                if has_moved {
                    return Ok(true);
                }
            }
        }
        let needed = chance + self.bar.0 * self.register.cheapest(label).1;
        self.clusters[label].headroom = (needed - gain).max(0.5 * gain);
        Ok(false)
    }

    /// What a split gains even where there is nothing to find: the cost of a few ordinary rows.
    /// Without it, a young model would keep trading one stray row's centre for another's.
    fn chance_gain(&self, except: usize) -> f64 {
        let others = (self.register.scatter - self.clusters[except].total().scatter).max(0.0);
        self.rows.map_or(0.0, |rows| CHANCE_ROWS * others / rows)
    }

    /// The cheapest removal of a centre other than `except`, if it costs less than `limit`.
    ///
    /// Merges grow dearer as clusters gain weight, so known costs serve as lower bounds and only
    /// the least is computed again.
    fn removal_below(&mut self, limit: f64, except: usize) -> Option<Removal> {
        for _ in 0..=self.clusters.len() {
            let (freed, known) = self.register.cheapest(except);
            if !(known < limit) {
                break;
            }
            let weight = self.clusters[freed].total().weight;
            let factor = |other| reduced_weight(weight, other);
            let (cost, heir) = self.register.rank(self.clusters, (freed, 1), factor)[0];
            (self.clusters[freed].removal_cost, self.register.removal_costs[freed]) = (cost, cost);
            if cost <= known {
                // Of a pair, the heavier keeps its label.
                let swaps = heir != except
                    && self.clusters[heir].total().weight < self.clusters[freed].total().weight;
                let (freed, heir) = if swaps { (heir, freed) } else { (freed, heir) };
                return Some(Removal { freed, heir });
            }
        }
        None
    }

    fn try_move(&mut self, divided: usize, halves: &Moments, removal: Removal) -> Result<bool> {
        let Removal { freed, heir } = removal;
        let mut members = Vec::with_capacity(2 * NEIGHBOURS + 3);
        members.extend([divided, freed]);
        for end in [divided, freed] {
            let near = self.register.rank(self.clusters, (end, NEIGHBOURS), |_| 1.0);
            for label in near.into_iter().map(|(_, label)| label).chain([heir]) {
                // An empty cluster would be relocated by the iteration, unasked.
                if !members.contains(&label) && self.clusters[label].total().weight > 0.0 {
                    members.push(label);
                }
            }
        }
        let pool = self.pool(members);

        let mut start = self.means(&pool);
        if let Some(position) = pool.members.iter().position(|&label| label == heir) {
            let pair = [freed, heir].map(|label| self.clusters[label].total());
            let merged = Moments::union(start.width(), pair);
            start[position].copy_from_slice(merged.get(0).mean);
        }
        let from_anchor =
            |half| exact::between(halves.get(half).mean, &self.clusters[divided].anchor);
        let stays = usize::from(from_anchor(1) < from_anchor(0));
        start[0].copy_from_slice(halves.get(stays).mean);
        start[1].copy_from_slice(halves.get(1 - stays).mean);

        // Parts may only have needed to change sides, and then no centre should jump.
        let mut best = self.iterate(&pool, start, TRIAL_ITERATIONS)?;
        let is_better = |new: f64, old: f64| new < old - LEAST_SAVING * old;
        let means = self.means(&pool);
        let present = pool.cost(&self.metric.centers_of(means.width(), means.iter()));
        if !is_better(best.cost(), present) {
            return Ok(false);
        }
        if self.clusters[freed].total().weight > 0.0 {
            let unmoved = self.iterate(&pool, means, TRIAL_ITERATIONS)?;
            if !is_better(best.cost(), unmoved.cost()) {
                best = unmoved;
            }
        }
        self.commit(&pool, &best);
        Ok(true)
    }

    fn pool(&self, members: Vec<usize>) -> Pool {
        let parts_of = |&label: &usize| self.clusters[label].summary().parts();
        let width = self.clusters[0].anchor.len();
        let count = members.iter().map(|label| parts_of(label).len()).sum();
        let (mut parts, mut owners) =
            (Moments::with_capacity(width, count), Vec::with_capacity(count));
        for (at, own) in (0..).zip(members.iter().map(parts_of)) {
            own.iter().for_each(|part| parts.push(part));
            owners.resize(parts.len(), at);
        }
        Pool { members, parts, owners }
    }

    fn means(&self, pool: &Pool) -> Points {
        let means = pool.members.iter().map(|&label| self.clusters[label].total().mean);
        Points::collect(pool.parts.width(), means)
    }

    fn iterate(&self, pool: &Pool, means: Points, iterations: usize) -> Result<Solution> {
        let start = self.metric.centers_of(means.width(), means.iter());
        let rows = Rows::of_points(pool.parts.means(), Some(pool.parts.weights()));
        let lloyd = Lloyd { metric: self.metric, max_iterations: iterations, tolerance: 0.0 };
        lloyd.run(&rows, start, self.control)
    }

    /// Hands the parts to their new owners, and reports each cluster that kept none of its own.
    fn commit(&mut self, pool: &Pool, solution: &Solution) {
        let count = pool.members.len();
        let (mut has_traded, mut has_kept) = (vec![false; count], vec![false; count]);
        // For each cluster, the weight and the new owner of its heaviest part.
        let mut heirs = vec![None; count];
        for (index, (&from, &to)) in pool.owners.iter().zip(&solution.labels).enumerate() {
            let (from, to, part) = (from as usize, to as usize, pool.parts.get(index));
            has_kept[from] |= from == to;
            has_traded[from] |= from != to;
            has_traded[to] |= from != to;
            if heirs[from].is_none_or(|(weight, _)| part.weight > weight) {
                heirs[from] = Some((part.weight, pool.members[to]));
            }
        }
        let mut received = Buckets::default();
        received.sort(count, 0..pool.owners.len() as u32, |at| solution.labels[at as usize] as _);
        for (at, own) in received.iter().enumerate().filter(|(at, _)| has_traded[*at]) {
            let parts = own.iter().map(|&index| pool.parts.get(index as usize));
            self.clusters[pool.members[at]].replace_parts(parts, has_kept[at]);
        }
        self.register.follow(self.clusters, &pool.members);
        for at in (0..count).filter(|&at| has_traded[at] && !has_kept[at]) {
            let label = pool.members[at];
            if let Some((_, heir)) = heirs[at] {
                self.report(EventKind::Merged, heir, Some(label));
            }
            if self.clusters[label].total().weight > 0.0 {
                self.report(EventKind::Born, label, None);
            }
        }
    }

    fn report(&mut self, kind: EventKind, cluster: usize, absorbed: Option<usize>) {
        self.shifts.push(Shift::new(kind, cluster, absorbed, self.clusters[cluster].total()));
    }
}
