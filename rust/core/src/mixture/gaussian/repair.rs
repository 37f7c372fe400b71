//! Moves components from where they are least needed to where they gain most.
//!
//! A review splits one component along the parts of its summary and then makes the cheapest merge,
//! if the two together raise the likelihood (Ueda et al., 2000). Both are judged from moments alone.
//! Describing two groups by one Gaussian loses what their covariances say (Runnalls, 2007), but saves
//! having to tell which group a row is from.

use super::Covariance;
use super::component::Component;
use super::estimate::Estimate;
use super::shape::Shape;
use crate::base::{Control, Points, Result};
use crate::distance::exact;
use crate::stream::{Ellipsoid, EventKind, Group, Moments, Scatter, Shift, difference};

/// A move must gain this many nats for each row of the divided component.
const LEAST_GAIN: f64 = 0.01;
/// The growth of the scatter between a component's parts that makes it due again.
const REVIEW_GROWTH: f64 = 0.2;
/// The merges of a component, first by a rough measure, whose cost is worked out.
const CANDIDATES: usize = 2;

pub struct Repair<'a> {
    pub components: &'a mut Vec<Component>,
    pub estimate: Estimate<'a>,
    /// The stored weight of the fewest rows that make a usable covariance.
    pub least_weight: f64,
    pub control: &'a Control<'a>,
    pub shifts: Vec<Shift>,
}

#[derive(Clone, Copy)]
struct Merge {
    pair: [usize; 2],
    cost: f64,
}

impl Repair<'_> {
    /// Divides a component whose covariance is `shape` if that pays, and otherwise sets its next
    /// review. Returns whether anything changed.
    pub fn review(&mut self, label: usize, shape: &Shape) -> Result<bool> {
        self.control.check()?;
        self.components[label].cluster.follow_anchor();
        self.put_off(label);
        let newcomer = self.components.len();
        let is_divisible =
            newcomer > 1 && self.components[label].weight() >= 2.0 * self.least_weight;
        let Some(side) = is_divisible.then(|| self.best_cut(label, shape)).flatten() else {
            return Ok(false);
        };
        let [mut stays, mut leaves] = self.components[label].halves(side);
        let from_anchor =
            |half: &Component| exact::between(half.cluster.total().mean, &half.cluster.anchor);
        if from_anchor(&leaves) < from_anchor(&stays) {
            std::mem::swap(&mut stays, &mut leaves);
        }
        leaves.cluster.anchor = leaves.cluster.total().mean.to_vec();
        stays.nurse(self.least_weight, self.estimate.unit);
        leaves.nurse(self.least_weight, self.estimate.unit);
        let whole = std::mem::replace(&mut self.components[label], stays);
        self.components.push(leaves);

        let tied = self.tied_shape();
        let [a, b] = [label, newcomer].map(|at| &self.components[at].moments);
        // The parts are cut hard, so telling the halves apart costs the whole entropy.
        let saving = self.saving(a, b, tied.as_ref()).0
            - whole.weight() * entropy(a.weight / whole.weight());
        let gain = saving - LEAST_GAIN * whole.weight() - 2.0 * self.least_weight;
        if gain > 0.0
            && let Some(merge) = self.merge_below(gain, Some(label), tied.as_ref())
        {
            self.commit(merge);
            return Ok(true);
        }
        self.components.pop();
        self.components[label] = whole;
        Ok(false)
    }

    /// Makes room for a component of another model.
    pub fn adopt(&mut self, mut component: Component) {
        component.restretch(&self.components[0].stretch);
        self.components.push(component);
        let tied = self.tied_shape();
        let fallback = Merge { pair: [0, self.components.len() - 1], cost: f64::NAN };
        let merge = self.merge_below(f64::INFINITY, None, tied.as_ref());
        self.commit(merge.unwrap_or(fallback));
    }

    /// The most promising of the groups that Ward's method forms of the whitened parts, as bits.
    fn best_cut(&self, label: usize, shape: &Shape) -> Option<u32> {
        let cluster = &self.components[label].cluster;
        let (parts, total) = (cluster.summary().parts(), cluster.total());
        let mut whitened = Points::zeros(parts.width(), 0);
        parts.iter().for_each(|part| {
            whitened.push(
                &shape.whiten(
                    &self.components[label].unstretched(&difference(part.mean, total.mean)),
                ),
            )
        });
        let groups = parts.iter().zip(whitened.iter());
        let groups = groups.map(|(part, mean)| Group { mean, scatter: 0.0, ..part });
        let mut groups = Moments::collect(parts.width(), groups);
        let mut plain = parts.clone();
        let mut sides = Vec::from_iter((0..parts.len()).map(|at| 1u32 << at));
        let mut living = Vec::from_iter(0..parts.len());
        let mut best = (0.0, None);
        let mut consider = |side, whitened: Group, plain: Group| {
            let promise = self.promise(whitened, plain, total);
            if promise > best.0 {
                best = (promise, Some(side));
            }
        };
        if living.len() > 1 {
            living.iter().for_each(|&at| consider(sides[at], groups.get(at), plain.get(at)));
        }
        let mut costs = Points::zeros(parts.len().max(1), parts.len());
        for (a, b) in pairs(&living) {
            costs[a][b] = groups.get(a).merge_cost(groups.get(b));
        }
        while living.len() > 2 {
            let (kept, gone) =
                pairs(&living).min_by(|x, y| costs[x.0][x.1].total_cmp(&costs[y.0][y.1]))?;
            groups.join(kept, gone);
            plain.join(kept, gone);
            sides[kept] |= sides[gone];
            living.retain(|&at| at != gone);
            consider(sides[kept], groups.get(kept), plain.get(kept));
            for &other in &living {
                costs[other.min(kept)][other.max(kept)] =
                    groups.get(kept).merge_cost(groups.get(other));
            }
        }
        best.1
    }

    /// Roughly the nats for each row that parting one group from the rest of `total` would gain.
    fn promise(&self, whitened: Group, plain: Group, total: Group) -> f64 {
        let (share, rest) = (plain.weight / total.weight, total.weight - plain.weight);
        let squared: f64 = whitened.mean.iter().map(|value| value * value).sum();
        // The share of the variance along the cut that it explains. Past 1, as it can be unless the
        // covariance is full, the curve goes on as a line.
        let explained = squared * plain.weight / rest;
        let by_place = -0.5 * (1.0 - explained.min(0.99)).ln() + 50.0 * (explained - 0.99).max(0.0);

        let between = exact::between(plain.mean, total.mean) * plain.weight * (total.weight / rest);
        let within = total.scatter - between;
        let relative_size = |weight: f64, scatter: f64| {
            (scatter.max(0.0) / within * total.weight + self.least_weight)
                / (weight + self.least_weight)
        };
        let logarithms = share * relative_size(plain.weight, plain.scatter).ln()
            + (1.0 - share) * relative_size(rest, within - plain.scatter).ln();
        let has_sizes = within > 0.0 && self.estimate.settings.covariance != Covariance::Tied;
        let by_size = if has_sizes { -0.5 * total.mean.len() as f64 * logarithms } else { 0.0 };
        by_place + by_size.max(0.0) - entropy(share)
    }

    /// The covariance that all components share, if they do.
    fn tied_shape(&self) -> Option<Shape> {
        (self.estimate.settings.covariance == Covariance::Tied).then(|| {
            let all = self.components.iter().map(|it| &it.moments);
            let (covariance, ridge) = self.pooled(all);
            self.shape(covariance, &ridge)
        })
    }

    /// The mean covariance of some groups, and a ridge against what few rows make up.
    fn pooled<'a>(
        &self,
        groups: impl Iterator<Item = &'a Ellipsoid> + Clone,
    ) -> (Scatter, Vec<f64>) {
        let weight = groups.clone().map(|it| it.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let mut scatter = self.components[0].moments.scatter.clone().times(0.0);
        groups.for_each(|group| scatter.add(weight.recip(), &group.scatter));
        let share = (self.least_weight / weight).min(1.0);
        let ridge = scatter.diagonal().map(|variance| variance * share).collect();
        (scatter, ridge)
    }

    fn shape(&self, mut covariance: Scatter, ridge: &[f64]) -> Shape {
        covariance.add_diagonal(1.0, ridge.iter().copied());
        self.estimate.shape(covariance)
    }

    /// What two Gaussians fit their own rows better than one fits all, and the squared distance at
    /// which two unit Gaussians would be about as easy to tell apart.
    fn saving(&self, a: &Ellipsoid, b: &Ellipsoid, tied: Option<&Shape>) -> (f64, f64) {
        let (gap, weight) = (difference(&a.mean, &b.mean), a.weight + b.weight);
        let reduced_weight = a.weight * (b.weight / weight);
        if let Some(shape) = tied {
            let all: f64 = self.components.iter().map(Component::weight).sum();
            let squared = shape.squared_length(&gap);
            return (0.5 * all * (squared * reduced_weight / all).ln_1p(), squared);
        }
        let (pooled, ridge) = self.pooled([a, b].into_iter());
        let mut merged = pooled.clone();
        merged.add_outer(reduced_weight / weight, &gap);
        let merged = self.shape(merged, &ridge).log_determinant;
        let average = self.shape(pooled.clone(), &ridge);
        let by_shape = |own: &Ellipsoid| {
            // A few rows would seem far tighter than they are.
            let mut scatter = own.scatter.clone();
            scatter.add(self.least_weight, &pooled);
            let shape = self.shape(scatter.times((own.weight + self.least_weight).recip()), &ridge);
            0.5 * own.weight * (average.log_determinant - shape.log_determinant)
        };
        let by_place = 0.5 * weight * (merged - average.log_determinant);
        let by_shape = by_shape(a) + by_shape(b);
        (
            by_place + by_shape,
            average.squared_length(&gap) + 2.0 * by_shape.max(0.0) / reduced_weight,
        )
    }

    /// The cheapest merge if it costs less than `limit`. The last component is new, and may not go
    /// back to its `sibling`.
    ///
    /// Merges grow dearer as components gain weight, so known costs serve as lower bounds.
    fn merge_below(
        &mut self,
        limit: f64,
        sibling: Option<usize>,
        tied: Option<&Shape>,
    ) -> Option<Merge> {
        let last = self.components.len() - 1;
        let barred = sibling.map(|sibling| [sibling, last]);
        let mut order = Vec::from_iter(0..=last);
        let known = |label: usize| {
            if label == last { 0.0 } else { self.components[label].cluster.removal_cost }
        };
        order.sort_by(|&a, &b| known(a).total_cmp(&known(b)));
        let mut best: Option<Merge> = None;
        for label in order {
            let least = best.map_or(limit, |merge| merge.cost);
            if label != last && !(self.components[label].cluster.removal_cost < least) {
                continue;
            }
            if let Some(merge) = self.best_partner(label, barred, tied) {
                self.components[label].cluster.removal_cost = merge.cost;
                best = Some(merge).filter(|merge| merge.cost < least).or(best);
            }
        }
        best
    }

    fn best_partner(
        &self,
        label: usize,
        barred: Option<[usize; 2]>,
        tied: Option<&Shape>,
    ) -> Option<Merge> {
        let own = &self.components[label].moments;
        let pairs = (0..self.components.len()).map(|other| [label.min(other), label.max(other)]);
        let mut pairs = pairs.filter(|pair| pair[0] != pair[1] && Some(*pair) != barred);
        if own.weight == 0.0 {
            // An empty component is best given to the newcomer.
            return pairs.next_back().map(|pair| Merge { pair, cost: 0.0 });
        }
        let moments = |pair: [usize; 2]| pair.map(|at| &self.components[at].moments);
        let rough =
            |pair| Merge { pair, cost: rough_cost(moments(pair), self.estimate.settings.ridge) };
        let pairs = pairs.filter(|pair| moments(*pair).iter().all(|it| it.weight > 0.0));
        let mut merges: Vec<_> = pairs.map(rough).collect();
        merges.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let merges = merges.into_iter().take(CANDIDATES).map(|Merge { pair, .. }| {
            let [a, b] = moments(pair);
            let ((saving, squared), weight) = (self.saving(a, b, tied), a.weight + b.weight);
            Merge {
                pair,
                cost: (saving - weight * information(a.weight / weight, squared.sqrt())).max(0.0),
            }
        });
        merges.min_by(|a, b| a.cost.total_cmp(&b.cost))
    }

    /// Merges a pair, and gives the last component the label that this frees.
    fn commit(&mut self, Merge { pair: [low, high], .. }: Merge) {
        let newcomer = self.components.pop().expect("there is a newcomer");
        if high == self.components.len() {
            let is_reborn = self.components[low].weight() == 0.0;
            self.merge_into(low, &newcomer);
            if is_reborn {
                self.report(EventKind::Born, low, None);
            }
            return;
        }
        let is_lighter = self.components[low].weight() < self.components[high].weight();
        let (kept, freed) = if is_lighter { (high, low) } else { (low, high) };
        let absorbed = std::mem::replace(&mut self.components[freed], newcomer);
        self.components[freed].cluster.has_changed = true;
        if absorbed.weight() > 0.0 {
            self.merge_into(kept, &absorbed);
            self.report(EventKind::Merged, kept, Some(freed));
        }
        self.report(EventKind::Born, freed, None);
    }

    /// Gains and costs are estimates, so dividing the result at once could go round in circles.
    fn merge_into(&mut self, label: usize, other: &Component) {
        let had_weight = self.components[label].weight() > 0.0;
        self.components[label].absorb(other);
        if had_weight {
            self.put_off(label);
        }
    }

    pub fn put_off(&mut self, label: usize) {
        let cluster = &mut self.components[label].cluster;
        cluster.headroom = REVIEW_GROWTH * cluster.resolved_scatter().max(0.0);
        cluster.removal_cost = 0.0;
    }

    fn report(&mut self, kind: EventKind, label: usize, absorbed: Option<usize>) {
        self.shifts.push(Shift::new(kind, label, absorbed, self.components[label].moments.group()));
    }
}

fn pairs(items: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    items.iter().enumerate().flat_map(|(at, &b)| items[..at].iter().map(move |&a| (a, b)))
}

/// What a merge loses if the two have the same diagonal covariance and do not overlap.
fn rough_cost([a, b]: [&Ellipsoid; 2], ridge: f64) -> f64 {
    let weight = a.weight + b.weight;
    let scatters = a.scatter.diagonal().zip(b.scatter.diagonal());
    let gaps = a.mean.iter().zip(&b.mean).zip(scatters);
    let squared: f64 =
        gaps.map(|((a, b), (s, t))| (a - b) * (a - b) / (s + t + weight * ridge + 1e-280)).sum();
    weight * (squared * a.weight * (b.weight / weight)).ln_1p()
}

/// Of a choice that has this chance.
fn entropy(chance: f64) -> f64 {
    let term = |chance: f64| if chance > 0.0 { -chance * chance.ln() } else { 0.0 };
    term(chance) + term(1.0 - chance)
}

/// What a row tells of which of two unit Gaussians it is from, if they are `distance` apart and the
/// first has this share.
fn information(share: f64, distance: f64) -> f64 {
    const STEP: f64 = 0.5;
    let surprise = |own: f64, other: f64| {
        let samples = (-10..=10).map(|at| f64::from(at) * STEP).map(|x| {
            let odds = (distance * (x - 0.5 * distance)).exp();
            (-0.5 * x * x).exp() * -(own + other * odds).ln()
        });
        if own > 0.0 {
            own * samples.sum::<f64>() * STEP / std::f64::consts::TAU.sqrt()
        } else {
            0.0
        }
    };
    surprise(share, 1.0 - share) + surprise(1.0 - share, share)
}
