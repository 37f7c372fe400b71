//! Lloyd's iteration on sparse rows, with the rules of the dense one.
//!
//! Every row is measured in every iteration, since bounds spare little among so many dimensions. A
//! mean changes by the sum of the rows that came and went, so an update costs only their entries.

use super::SparseCodebook;
use super::codebook::Size;
use crate::base::{Buckets, Control, Result};
use crate::distance::sparse::{SparsePoints, SparseRows, SparseVector};
use crate::distance::{Metric, blocks};
use crate::partition::bounds::UNASSIGNED;
use crate::partition::empty::{empty_among, keep_farthest};
use crate::partition::lloyd::{ITERATIONS, Lloyd};

/// The label of each row, and its squared distance.
pub type Seats = Vec<(u32, f64)>;

/// Means, and the rows that they are the means of.
pub struct Members<'a> {
    pub codebook: SparseCodebook,
    rows: &'a SparseRows<'a>,
    weights: &'a [f64],
    /// Each row's weight times its length.
    masses: Vec<f64>,
    labels: Vec<u32>,
    /// The sum of the masses of each label.
    label_masses: Vec<f64>,
}

impl<'a> Members<'a> {
    pub fn new(start: SparsePoints, rows: &'a SparseRows<'a>, weights: &'a [f64]) -> Self {
        let sizes = vec![Size::default(); start.count()];
        let codebook = SparseCodebook::new(start, sizes, rows.metric);
        let masses =
            (0..rows.len()).map(|row| weights[row] * rows.row(row).square.sqrt()).collect();
        let (labels, label_masses) = (vec![UNASSIGNED; rows.len()], vec![0.0; codebook.count()]);
        Self { codebook, rows, weights, masses, labels, label_masses }
    }

    pub fn iterate(mut self, lloyd: Lloyd, control: &Control) -> Result<(Self, Seats)> {
        let (mut seated, mut has_converged) = (Vec::new(), false);
        let tolerance = if lloyd.max_iterations > 1 { lloyd.tolerance } else { 0.0 };
        let least = least_shift(self.rows, self.weights, tolerance);
        while self.codebook.iterations < lloyd.max_iterations && !has_converged {
            let seats = self.codebook.seat(self.rows, control)?;
            let labels = self.labels_of(&seats);
            let shift = self.take(self.with_relocations(labels.clone(), &seats), control)?;
            (has_converged, seated) = (labels == seated || shift <= least, labels);
            self.codebook.iterations += 1;
            control.advance(ITERATIONS, 1);
        }
        if self.codebook.iterations > 1 {
            // Rows that left a mean have left rounding in its columns.
            self.codebook.sizes.fill(Size::default());
            self.label_masses.fill(0.0);
            let labels = std::mem::replace(&mut self.labels, vec![UNASSIGNED; self.rows.len()]);
            self.take(labels, control)?;
        }
        let seats = self.codebook.seat(self.rows, control)?;
        self.codebook.inertia = self.codebook.inertia_of(self.rows, &seats);
        self.codebook.steps = self.codebook.iterations as u64;
        Ok((self, seats))
    }

    /// Takes one more step, so that each mean is that of the rows that it is said to have.
    pub fn settle(mut self, seats: &[(u32, f64)], control: &Control) -> Result<SparseCodebook> {
        self.take(self.labels_of(seats), control)?;
        self.finish(seats, control)
    }

    /// The centres as they are, with the sizes that these seats give them.
    pub fn finish(mut self, seats: &[(u32, f64)], control: &Control) -> Result<SparseCodebook> {
        let Self { rows, weights, codebook: SparseCodebook { means, sizes, .. }, .. } = &mut self;
        let squares = control.map(3 * rows.entries(), SparseRows::tasks(rows.len()), |task| {
            Ok(Vec::from_iter(
                task.map(|row| means.between(rows.row(row), seats[row].0 as usize, 1.0)),
            ))
        })?;
        sizes.fill(Size::default());
        for ((seat, weight), squared) in seats.iter().zip(*weights).zip(squares.iter().flatten()) {
            let Size { weight: total, scatter } = &mut sizes[seat.0 as usize];
            (*total, *scatter) = (*total + weight, *scatter + weight * squared);
        }
        Ok(self.codebook)
    }

    fn labels_of(&self, seats: &[(u32, f64)]) -> Vec<u32> {
        let seats = seats.iter().zip(self.weights);
        seats.map(|(seat, weight)| if *weight > 0.0 { seat.0 } else { UNASSIGNED }).collect()
    }

    /// The weight and the mass of the rows of each label.
    fn totals(&self, labels: &[u32]) -> (Vec<f64>, Vec<f64>) {
        let mut totals = vec![[0.0; 2]; self.codebook.count()];
        for ((&label, weight), mass) in labels.iter().zip(self.weights).zip(&self.masses) {
            if let Some(total) = totals.get_mut(label as usize) {
                *total = [total[0] + weight, total[1] + mass];
            }
        }
        totals.into_iter().map(<(f64, f64)>::from).unzip()
    }

    /// Gives each empty cluster one of the rows farthest from their centres.
    fn with_relocations(&self, mut labels: Vec<u32>, seats: &[(u32, f64)]) -> Vec<u32> {
        let mut has_rows = vec![0.0; self.codebook.count() + 1];
        labels
            .iter()
            .for_each(|&label| has_rows[(label as usize).min(self.codebook.count())] = 1.0);
        let empty = empty_among(&has_rows[..self.codebook.count()]);
        if !empty.is_empty() {
            let apart =
                (0..labels.len()).filter(|&row| self.weights[row] > 0.0 && seats[row].1 > 0.0);
            let farthest =
                keep_farthest(apart.map(|row| (seats[row].1, row)).collect(), empty.len());
            farthest.into_iter().zip(empty).for_each(|((_, row), to)| labels[row] = to as u32);
        }
        labels
    }

    /// Moves the means to those of these labels. Returns the sum of the centres' squared moves.
    pub fn take(&mut self, labels: Vec<u32>, control: &Control) -> Result<f64> {
        let Self { rows, weights, labels: old, .. } = &*self;
        let (totals, label_masses) = self.totals(&labels);
        let mut going = vec![0.0; totals.len()];
        let changed = Vec::from_iter(
            (0..labels.len() as u32).filter(|&row| labels[row as usize] != old[row as usize]),
        );
        for row in changed.iter().map(|&row| row as usize).filter(|&row| old[row] != UNASSIGNED) {
            going[old[row] as usize] += self.masses[row];
        }
        // A mean is added up afresh once most of it goes, as a difference would then lose digits.
        let is_fresh = |label: usize| {
            going.get(label).is_some_and(|going| 2.0 * going >= self.label_masses[label])
        };
        let [mut came, mut went] = [Buckets::default(), Buckets::default()];
        let unless = |is_spared: bool, label: usize| if is_spared { usize::MAX } else { label };
        let comes_to = |row: u32| {
            let label = labels[row as usize];
            unless(label == old[row as usize] && !is_fresh(label as usize), label as usize)
        };
        match (0..totals.len()).any(is_fresh) {
            true => came.sort(totals.len(), 0..labels.len() as u32, comes_to),
            false => came.sort(totals.len(), changed.iter().copied(), comes_to),
        }
        went.sort(totals.len(), changed.into_iter(), |row| {
            unless(is_fresh(old[row as usize] as usize), old[row as usize] as usize)
        });
        let moves = Vec::from_iter(came.iter().zip(went.iter()));
        let moved: usize = moves.iter().map(|(came, went)| came.len() + went.len()).sum();
        let cycles = 8 * moved * (1 + rows.entries() / rows.len());
        let tasks = blocks(0..totals.len(), totals.len().div_ceil(2 * control.threads_for(cycles)));
        let steps = control.map(cycles, tasks, |task| {
            let mut sums = Sums::new(rows.width);
            let steps = task.filter(|&label| totals[label] > 0.0).map(|label| {
                for (members, sign) in [(moves[label].0, 1.0), (moves[label].1, -1.0)] {
                    for some in members.chunks(256) {
                        control.check()?;
                        for (at, &row) in some.iter().enumerate() {
                            rows.prefetch(some[(at + 4).min(some.len() - 1)] as usize);
                            sums.add(rows, row as usize, sign * weights[row as usize]);
                        }
                    }
                }
                let before = if is_fresh(label) { 0.0 } else { self.codebook.sizes[label].weight };
                let (kept, step) = (before / totals[label], sums.take(totals[label]));
                Ok((label, kept, self.shift(label, kept, &step), step))
            });
            steps.collect::<Result<Vec<_>>>()
        })?;
        let mut shift = 0.0;
        for (label, kept, squared, step) in steps.into_iter().flatten() {
            self.codebook.means.blend(label, kept, step.as_row(), 1.0);
            shift += squared;
        }
        self.codebook.sizes.iter_mut().zip(totals).for_each(|(size, total)| size.weight = total);
        (self.labels, self.label_masses) = (labels, label_masses);
        Ok(shift)
    }

    /// The squared move of a centre whose mean becomes `kept` times itself plus `step`.
    fn shift(&self, label: usize, kept: f64, step: &SparseVector) -> f64 {
        let (means, step) = (&self.codebook.means, step.as_row());
        if self.rows.metric != Metric::Cosine {
            return means.between(step, label, 1.0 - kept);
        }
        let (old, dot) = (means.square(label), means.dot(step, label));
        let new = kept * (kept * old + 2.0 * dot) + step.square;
        (2.0 - 2.0 * (kept * old + dot) / (old * new).sqrt()).max(0.0)
    }
}

/// The sum of squared moves that ends a fit: a share of the mean variance of the features.
pub fn least_shift(rows: &SparseRows, weights: &[f64], tolerance: f64) -> f64 {
    if tolerance == 0.0 {
        return 0.0;
    }
    let (mut sums, total, mut square) = (Sums::new(rows.width), weights.iter().sum::<f64>(), 0.0);
    for (row, &weight) in weights.iter().enumerate() {
        sums.add(rows, row, weight);
        square += weight / total * rows.row(row).square;
    }
    // Far from the origin the difference is rounding, and the fit then runs until no row moves.
    let variance = square - sums.take(total).as_row().square;
    if variance > 1e-10 * square { tolerance * variance / rows.width as f64 } else { 0.0 }
}

/// A sum of rows that costs only their entries to add up and to clear.
struct Sums {
    values: Vec<f64>,
    /// Some come twice, if their sums were zero on the way.
    columns: Vec<u32>,
}

impl Sums {
    fn new(width: usize) -> Self {
        Self { values: vec![0.0; width], columns: Vec::new() }
    }

    fn add(&mut self, rows: &SparseRows, row: usize, weight: f64) {
        // Whether a column is new cannot be predicted, so each is written and only the new are kept.
        let (row, mut end) = (rows.row(row), self.columns.len());
        self.columns.resize(end + row.columns.len(), 0);
        for (column, value) in row.entries() {
            self.columns[end] = column as u32;
            end += usize::from(self.values[column] == 0.0);
            self.values[column] += weight * value;
        }
        self.columns.truncate(end);
    }

    fn take(&mut self, divisor: f64) -> SparseVector {
        let sums =
            self.columns.drain(..).map(|at| (at, std::mem::take(&mut self.values[at as usize])));
        let (columns, values) =
            sums.filter(|it| it.1 != 0.0).map(|(at, sum)| (at, sum / divisor)).unzip();
        SparseVector { columns, values }
    }
}
