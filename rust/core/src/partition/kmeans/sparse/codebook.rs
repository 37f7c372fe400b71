//! The predictor for sparse rows. It takes dense ones too.

use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Input, Matrix, Result};
use crate::distance::sparse::{SparsePoints, SparseRow, SparseRows, SparseVector, Workspace};
use crate::distance::{Metric, OCTET, check_weights};
use crate::partition::kmeans::Codebook;
use crate::stream::{ClusterInfo, Group, Labels, Predictor, VANISHING_WEIGHT};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseCodebook {
    /// Room for all clusters. One without weight keeps its place.
    pub(super) means: SparsePoints,
    pub metric: Metric,
    /// Those of the clusters so far.
    pub(super) sizes: Vec<Size>,
    /// The rest is as in [`Codebook`].
    pub(super) unit: f64,
    pub inertia: f64,
    pub iterations: usize,
    pub steps: u64,
    pub is_float32: bool,
}

/// The moments of some rows, but for their mean.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Size {
    pub weight: f64,
    pub scatter: f64,
}

impl Size {
    /// The scatter that joining would add, if the means are at this squared distance.
    pub fn merge_cost(self, other: Self, squared: f64) -> f64 {
        let both = self.weight + other.weight;
        if both > 0.0 { self.weight * (other.weight / both) * squared } else { 0.0 }
    }

    /// Returns the shares that each side has in the new mean. The other must have weight.
    pub fn absorb(&mut self, other: Self, squared: f64) -> [f64; 2] {
        let weights = [self.weight, other.weight];
        self.scatter += other.scatter + self.merge_cost(other, squared);
        self.weight += other.weight;
        weights.map(|weight| weight / self.weight)
    }

    pub fn times(self, factor: f64) -> Self {
        let is_gone = self.weight * factor < VANISHING_WEIGHT;
        let factor = if is_gone { 0.0 } else { factor };
        Self { weight: self.weight * factor, scatter: self.scatter * factor }
    }
}

impl SparseCodebook {
    pub(super) fn new(means: SparsePoints, sizes: Vec<Size>, metric: Metric) -> Self {
        let (unit, inertia) = (1.0, 0.0);
        Self { means, metric, sizes, unit, inertia, iterations: 0, steps: 0, is_float32: true }
    }

    /// The centres of a dense model.
    pub fn of_dense(dense: &Codebook) -> Result<Self> {
        let groups = dense.centers().iter().map(|mean| Group { weight: 0.0, mean, scatter: 0.0 });
        Self::of_groups(dense, dense.centers().len(), groups)
    }

    /// A dense model with other clusters, and room for `count`.
    pub(super) fn of_groups<'a>(
        dense: &Codebook,
        count: usize,
        groups: impl Iterator<Item = Group<'a>>,
    ) -> Result<Self> {
        SparsePoints::ensure_room(dense.width(), count, usize::MAX, 2.0)?;
        let (mut means, mut sizes) = (SparsePoints::new(dense.width(), count), Vec::new());
        for Group { weight, mean, scatter } in groups {
            let mut point = SparseVector::default();
            point.extend(mean);
            means.set(sizes.len(), point.as_row());
            sizes.push(Size { weight, scatter });
        }
        let Codebook { metric, unit, inertia, iterations, steps, is_float32, .. } = *dense;
        Ok(Self { means, metric, sizes, unit, inertia, iterations, steps, is_float32 })
    }

    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// The number of clusters that have weight.
    pub fn occupied(&self) -> usize {
        self.sizes.iter().filter(|size| size.weight > 0.0).count()
    }

    /// Writes the centres into a matrix of zeros.
    pub fn write_centers(&self, out: &mut [f64]) {
        let centers = out.chunks_exact_mut(self.width()).enumerate();
        centers.for_each(|(label, out)| self.means.write_center(label, self.metric, out));
    }

    pub fn cycles_for(&self, input: Input) -> usize {
        (input.entries() + 16 * input.height()).saturating_mul(4 * self.count().div_ceil(OCTET) + 6)
    }

    pub(super) fn nearest(&self, row: SparseRow, space: &mut Workspace) -> (usize, f64) {
        self.means.measure(row, self.count(), self.metric, space);
        first_least(&space.squares)
    }

    /// The cluster whose scatter grows least with rows at these squared distances (Hartigan's rule).
    /// One without weight is charged for the whole distance.
    pub(super) fn cheapest(&self, rows: Size, squares: &[f64]) -> usize {
        let cost = |at: usize| match self.sizes[at] {
            size if size.weight > 0.0 => size.merge_cost(rows, squares[at]),
            _ => rows.weight * squares[at],
        };
        let costs = (0..self.count()).map(|at| (cost(at), at));
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, at)| at)
    }

    /// The label of each row, and its squared distance.
    pub(super) fn seat(&self, rows: &SparseRows, control: &Control) -> Result<Vec<(u32, f64)>> {
        let cycles = (rows.entries() + 16 * rows.len()) * 4 * self.count().div_ceil(OCTET);
        let parts = control.map(cycles, SparseRows::tasks(rows.len()), |task| {
            let mut seats = Vec::with_capacity(task.len());
            self.means.measure_all((rows, task), self.count(), |_, squares| {
                let (label, squared) = first_least(squares);
                seats.push((label as u32, squared));
            });
            Ok(seats)
        })?;
        Ok(parts.concat())
    }

    fn distance(&self, row: SparseRow, squared: f64) -> f64 {
        let is_blank = self.metric == Metric::Cosine && row.square == 0.0;
        if is_blank { 1.0 } else { self.metric.of_reduced(squared) }
    }

    /// What a row adds to the inertia, for each unit of its weight.
    fn cost_of(&self, row: SparseRow, squared: f64) -> f64 {
        if self.metric == Metric::Cosine { self.distance(row, squared) } else { squared }
    }

    pub(super) fn inertia_of(&self, rows: &SparseRows, seats: &[(u32, f64)]) -> f64 {
        let cost = |row| rows.given_weight(row) * self.cost_of(rows.row(row), seats[row].1);
        (0..rows.len()).map(cost).sum()
    }

    /// Lets `answer` fill `size` values for each row, given its nearest centre and all squared distances.
    fn answer<T: Send>(
        &self,
        input: Input,
        (out, size): (&mut [T], usize),
        control: &Control,
        answer: impl Fn(SparseRow, usize, &[f64], &mut [T]) + Sync,
    ) -> Result<()> {
        Error::unless_width(input.width(), self.width())?;
        let mut rest = out;
        let tasks = SparseRows::tasks(input.height())
            .map(move |task| (rest.split_off_mut(..size * task.len()).unwrap_or_default(), task));
        control.map(self.cycles_for(input), tasks, |(out, task)| {
            let rows = SparseRows::part(input, task, self.metric)?;
            self.means.measure_all((&rows, 0..rows.len()), self.count(), |row, squares| {
                answer(
                    rows.row(row),
                    first_least(squares).0,
                    squares,
                    &mut out[row * size..][..size],
                );
            });
            Ok(())
        })?;
        Ok(())
    }

    pub fn label(&self, input: Input, control: &Control) -> Result<Labels> {
        let mut labels = vec![0; input.height()];
        self.answer(input, (&mut labels, 1), control, |_, label, _, out| out[0] = label as i32)?;
        Ok(Labels::Short(labels))
    }

    pub fn rate(&self, input: Input, control: &Control) -> Result<Vec<f64>> {
        let mut scores = vec![0.0; input.height()];
        self.answer(input, (&mut scores, 1), control, |row, label, squares, out| {
            out[0] = 0.0 - self.distance(row, squares[label]);
        })?;
        Ok(scores)
    }

    pub fn transform(&self, input: Input, out: &mut [f64], control: &Control) -> Result<()> {
        self.answer(input, (out, self.count()), control, |row, _, squares, out| {
            out.iter_mut().zip(squares).for_each(|(out, it)| *out = self.distance(row, *it));
        })
    }

    /// The inertia of any rows.
    pub fn cost(&self, input: Input, weights: Option<&[f64]>, control: &Control) -> Result<f64> {
        weights.map(|weights| check_weights(weights, input.height())).transpose()?;
        let mut costs = vec![0.0; input.height()];
        self.answer(input, (&mut costs, 1), control, |row, label, squares, out| {
            out[0] = self.cost_of(row, squares[label]);
        })?;
        Ok(costs
            .iter()
            .enumerate()
            .map(|(row, cost)| cost * weights.map_or(1.0, |it| it[row]))
            .sum())
    }
}

/// The position of the first of the least squares, and that square. It takes no branch.
#[inline(always)]
fn first_least(squares: &[f64]) -> (usize, f64) {
    let keys = squares.iter().map(|squared| squared.to_bits()).enumerate();
    let better =
        |best: (usize, u64), next: (usize, u64)| select_unpredictable(next.1 < best.1, next, best);
    let (at, bits) = keys.fold((0, f64::INFINITY.to_bits()), better);
    (at, f64::from_bits(bits))
}

impl Predictor for SparseCodebook {
    fn width(&self) -> usize {
        self.means.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul(self.width()).saturating_mul(self.count().div_ceil(OCTET))
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.label(Input::Dense(matrix), control)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.rate(Input::Dense(matrix), control).map(|found| scores.copy_from_slice(&found))
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        let describe = |(at, &Size { weight, scatter }): (usize, &Size)| {
            let mut center = vec![0.0; self.width()];
            self.means.write_center(at, self.metric, &mut center);
            let spread = self.metric.spread(if weight > 0.0 { scatter / weight } else { 0.0 });
            let (label, weight) = (at as _, weight / self.unit);
            ClusterInfo { label, weight, center, spread, ..ClusterInfo::default() }
        };
        self.sizes.iter().enumerate().map(describe).collect()
    }
}
