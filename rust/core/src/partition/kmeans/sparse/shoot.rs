//! Moves centres from where they are least needed to where they gain most, as `repair` does.
//!
//! Each cluster tries out one split: a shoot of recent rows, and the rest. A row joins the side that
//! it is cheaper to add to. A shoot takes a centre when that gains more than the cheapest merge of two
//! clusters costs, and starts again when it grows too slowly ever to do so. Only a shoot's mean is
//! stored. The distances to the rest, and between all means, follow from those that each row has
//! anyway, by Stewart's theorem.

use serde::{Deserialize, Serialize};

use super::SparseCodebook;
use super::codebook::Size;
use crate::distance::Metric;
use crate::distance::sparse::{SparsePoints, SparseRow, Workspace};

/// A move must gain this many times its cost. Labels should not change for less.
const MARGIN: f64 = 1.05;
/// A shoot is judged by its growth when its cluster has taken so many rows, and at each doubling.
const FEWEST_ROWS: u64 = 16;
/// A row takes the place of a shoot if it alone gains this many times as much. With less, shoots
/// would all start at outliers, which no other row joins.
const NOVEL: f64 = 4.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shoots {
    means: SparsePoints,
    shoots: Vec<Shoot>,
    /// The squared distances between the clusters' means, as a square matrix.
    gaps: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Shoot {
    size: Size,
    /// The weight of the cluster's other rows, and the squared distance to their mean.
    rest: f64,
    gap: f64,
    /// The count and the weight of the rows that the cluster has taken since the shoot began.
    rows: u64,
    grown: f64,
    /// The gain when it was last judged.
    earlier_gain: f64,
    /// The gain that is worth a look at the merges.
    bar: f64,
}

impl Shoot {
    fn rest(&self) -> Size {
        Size { weight: self.rest, scatter: 0.0 }
    }

    fn gain(&self) -> f64 {
        self.size.merge_cost(self.rest(), self.gap)
    }

    /// The squared distance from a point to the rest, given those to the cluster and to the shoot.
    fn to_rest(self, to_all: f64, to_shoot: f64) -> f64 {
        let [share, left] =
            [self.size.weight, self.rest].map(|it| it / (self.size.weight + self.rest));
        ((to_all - share * to_shoot) / left + share * self.gap).max(0.0)
    }
}

/// The squared distance from a point to a blend of two others, from those to them and between them.
fn to_blend([a, b]: [f64; 2], [to_a, to_b]: [f64; 2], between: f64) -> f64 {
    (a * to_a + b * to_b - a * b * between).max(0.0)
}

/// A centre that has left its rows to an heir, and moved to a shoot.
pub struct Move {
    pub freed: usize,
    pub heir: usize,
    pub had_weight: bool,
}

impl Shoots {
    pub fn new(codebook: &SparseCodebook) -> Self {
        let count = codebook.means.count();
        let means = SparsePoints::new(codebook.means.width(), count);
        let mut all =
            Self { means, shoots: vec![Shoot::default(); count], gaps: vec![0.0; count * count] };
        (0..codebook.count()).for_each(|label| all.survey(codebook, label));
        all
    }

    pub fn is_sound(&self, of: &SparsePoints) -> bool {
        [self.means.count(), self.shoots.len()] == [of.count(); 2]
            && (self.means.width() == of.width() && self.gaps.len() == of.count().pow(2))
            && self.shoots.iter().all(|shoot| shoot.rows < 1 << 62)
    }

    pub fn fade(&mut self, factor: f64) {
        for Shoot { size, rest, grown, earlier_gain, bar, .. } in &mut self.shoots {
            *earlier_gain *= factor;
            (*size, *rest, *grown, *bar) =
                (size.times(factor), *rest * factor, *grown * factor, 0.0);
        }
    }

    pub fn forget(&mut self) {
        self.shoots.fill(Shoot::default());
    }

    /// Measures a mean that has jumped, and drops its shoot.
    fn survey(&mut self, codebook: &SparseCodebook, label: usize) {
        let (mean, mut space) = (codebook.means.point(label), Workspace::default());
        codebook.means.measure(mean.as_row(), codebook.count(), Metric::Euclidean, &mut space);
        self.follow(label, [0.0, 1.0], &space.squares);
        self.shoots[label] = Shoot::default();
    }

    /// Notes that a mean was blended with a point at these squared distances from all means.
    fn follow(&mut self, label: usize, shares: [f64; 2], squares: &[f64]) {
        let count = self.shoots.len();
        let between = squares.get(label).copied().unwrap_or(0.0);
        for (other, &squared) in squares.iter().enumerate().filter(|(other, _)| *other != label) {
            let gap = to_blend(shares, [self.gaps[label * count + other], squared], between);
            (self.gaps[label * count + other], self.gaps[other * count + label]) = (gap, gap);
        }
    }

    /// Notes that a cluster of the size `before` takes a row. `squares` are the row's distances from
    /// the means until then. Returns whether the cluster is due for review.
    pub fn grow(
        &mut self,
        (label, before): (usize, Size),
        (row, size): (SparseRow, Size),
        squares: &[f64],
    ) -> bool {
        let to_all = squares.get(label).copied().unwrap_or(0.0);
        self.follow(label, { before }.absorb(size, to_all), squares);
        let shoot = &mut self.shoots[label];
        let (gain, is_judged) =
            (shoot.gain(), shoot.rows >= FEWEST_ROWS && shoot.rows.is_power_of_two());
        let is_slow = is_judged
            && (gain < 1.25 * shoot.earlier_gain || gain / shoot.grown < shoot.bar / before.weight);
        if is_judged || shoot.rows == 1 {
            shoot.earlier_gain = gain;
        }
        let is_all = !(shoot.rest > 1e-3 * shoot.size.weight && shoot.size.weight > 0.0);
        if is_slow || is_all || before.merge_cost(size, to_all) > NOVEL * gain {
            let bar = if is_slow { 0.5 * shoot.bar } else { shoot.bar };
            *shoot = Shoot { size, rest: before.weight, gap: to_all, bar, ..Shoot::default() };
            self.means.set(label, row);
        } else {
            let to_shoot = self.means.between(row, label, 1.0);
            let (to_rest, mut rest) = (shoot.to_rest(to_all, to_shoot), shoot.rest());
            if shoot.size.merge_cost(size, to_shoot) < rest.merge_cost(size, to_rest) {
                let shares = shoot.size.absorb(size, to_shoot);
                shoot.gap = to_blend(shares, [shoot.gap, to_rest], to_shoot);
                self.means.blend(label, shares[0], row, shares[1]);
            } else {
                shoot.gap = to_blend(rest.absorb(size, to_rest), [shoot.gap, to_shoot], to_rest);
                shoot.rest = rest.weight;
            }
        }
        (shoot.rows, shoot.grown) = (shoot.rows + 1, shoot.grown + size.weight);
        shoot.gain() > shoot.bar
    }

    /// Gives the shoot of a cluster a centre if that pays, and otherwise sets its next review.
    pub fn review(&mut self, codebook: &mut SparseCodebook, label: usize) -> Option<Move> {
        let (count, shoot, mean) = (codebook.count(), self.shoots[label], self.means.point(label));
        let mut space = Workspace::default();
        codebook.means.measure(mean.as_row(), count, Metric::Euclidean, &mut space);
        // The cluster takes part without its shoot.
        let size = |at: usize| if at == label { shoot.rest() } else { codebook.sizes[at] };
        let gap = |a: usize, b: usize| match (self.gaps[a * count + b], a == label || b == label) {
            (gap, true) => shoot.to_rest(gap, space.squares[a + b - label]),
            (gap, false) => gap,
        };
        let pairs = (0..count).flat_map(|a| (0..a).map(move |b| (a, b)));
        let costs = pairs.map(|(a, b)| (size(a).merge_cost(size(b), gap(a, b)), a, b));
        let (cost, a, b) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((f64::MAX, 0, 0));
        if !(shoot.gain() > MARGIN * cost) {
            self.shoots[label].bar = (0.5 * cost).max(1.25 * shoot.gain());
            return None;
        }
        // Of a pair, the heavier keeps its label.
        let (freed, heir) = if size(a).weight <= size(b).weight { (a, b) } else { (b, a) };
        let (between, SparseCodebook { means, sizes, .. }) = (gap(a, b), &mut *codebook);
        let odds = shoot.size.weight / shoot.rest;
        means.blend(label, 1.0 + odds, mean.as_row(), -odds);
        let scatter = (sizes[label].scatter - shoot.size.scatter - shoot.gain()).max(0.0);
        sizes[label] = Size { weight: shoot.rest, scatter };
        let left = std::mem::replace(&mut sizes[freed], shoot.size);
        if left.weight > 0.0 {
            let ([kept, share], point) = (sizes[heir].absorb(left, between), means.point(freed));
            means.blend(heir, kept, point.as_row(), share);
        }
        means.set(freed, mean.as_row());
        [label, heir, freed].into_iter().for_each(|at| self.survey(codebook, at));
        // The halves of the split may now be the cheapest pair.
        self.shoots.iter_mut().for_each(|other| other.bar = other.bar.min(shoot.gain()));
        Some(Move { freed, heir, had_weight: left.weight > 0.0 })
    }
}
