//! Lloyd's iteration (1982), exact, with distances skipped by [`super::bounds`].
//!
//! An iteration is three steps: the statistics of each shard of rows, their merge, and the update
//! of the centres. Shards depend on the data alone and merge in order, so the number of threads
//! changes no bit. A shard keeps its statistics and corrects them for the rows that moved.
//!
//! An iteration takes at most O(n k d). A row equally near two centres takes the lower label. The
//! stopping rule and the treatment of [empty](super::empty) clusters are scikit-learn's.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::bounds::{Assignment, Context, Drift, Grouping, Halves, Move, Transfer, UNASSIGNED};
use super::empty::{empty_among, farthest_rows, parking_place};
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Result, ensure_memory};
use crate::distance::tile::LANES;
use crate::distance::{Centers, CoarsePanels, CoarseRows, CoarseScreen, Metric, Rows, exact};
use crate::stream::{Group, Moments};

/// The stage of progress that a run counts.
pub const ITERATIONS: &str = "iterations";

#[derive(Clone, Copy)]
pub struct Lloyd {
    /// Decides where a mean puts its centre. Rows always go to the nearest by Euclidean distance.
    pub metric: Metric,
    pub max_iterations: usize,
    /// Stop once the squared moves of all centres sum to this share of a feature's mean variance.
    pub tolerance: f64,
}

pub struct Solution {
    pub centers: Centers,
    /// The nearest centre of each row.
    pub labels: Vec<u32>,
    /// The moments of the rows with each label.
    pub totals: Moments,
    pub iterations: usize,
    pub has_converged: bool,
}

impl Solution {
    /// The weighted sum of squared distances from rows to their centres, from the moments.
    pub fn cost(&self) -> f64 {
        let clusters = self.totals.iter().zip(self.centers.points().iter());
        clusters.map(|(rows, at)| rows.scatter + rows.weight * exact::between(rows.mean, at)).sum()
    }
}

impl Lloyd {
    /// The rows must have some weight.
    pub fn run(&self, rows: &Rows, start: Points, control: &Control) -> Result<Solution> {
        let mut centers = Centers::among(start, rows);
        let mut shards = Shards::new(rows, &centers, self.max_iterations, control)?;
        let grouping = shards.grouping;
        let mut drift = Drift::none(&centers, grouping);
        let (mut iterations, mut has_converged, mut least_shift) = (0, false, 0.0);
        let mut shift = f64::INFINITY;
        while iterations < self.max_iterations && !has_converged {
            let has_moves = shards.update(rows, &centers, &drift, control)?;
            let mut totals = shards.merged();
            if iterations == 0 && self.tolerance > 0.0 {
                least_shift = self.tolerance * variance(rows.width(), totals.iter());
            }

            let has_relocated =
                shards.relocate_empty(rows, centers.points(), self.metric, &mut totals, control)?;
            let moves = self.move_centers(&mut centers, &totals, has_relocated);
            shift = moves.iter().sum();
            drift.clear();
            (0..).zip(moves).for_each(|(center, squared)| drift.add(center, squared, &centers));
            if grouping == Grouping::All && rows.len() >= 64 * centers.len() && shift > 0.0 {
                drift.localise(&centers, totals.iter().map(Group::variance));
            }
            iterations += 1;
            control.advance(ITERATIONS, 1);
            has_converged = !has_moves || shift <= least_shift;
        }
        if shift > 0.0 {
            shards.update(rows, &centers, &drift, control)?;
        }
        let totals = shards.merged();
        Ok(Solution {
            centers,
            labels: shards.assignment.labels,
            totals,
            iterations,
            has_converged,
        })
    }

    /// Returns the squared length of each centre's move.
    pub fn move_centers(
        &self,
        centers: &mut Centers,
        totals: &Moments,
        has_relocated: bool,
    ) -> Vec<f64> {
        let is_empty = |label: usize| totals.weights()[label] == 0.0;
        let park = |label| is_empty(label).then(|| parking_place(totals, label, has_relocated));
        let parked = Vec::from_iter((0..totals.len()).map(park));
        let mean = |label: usize| parked[label].as_deref().unwrap_or(&totals.means()[label]);
        centers.set_each(|label| self.metric.center_of(mean(label)))
    }
}

/// The mean over features of the variance of all rows.
pub fn variance<'a>(width: usize, totals: impl Iterator<Item = Group<'a>>) -> f64 {
    let all = Moments::union(width, totals);
    all.get(0).variance() / width as f64
}

/// The rows in fixed pieces, each with the statistics of its own rows.
struct Shards {
    assignment: Assignment,
    grouping: Grouping,
    coarse: Option<CoarseRows>,
    /// In place of those, for two centres.
    panels: Option<CoarsePanels>,
    size: usize,
    statistics: Vec<Moments>,
}

impl Shards {
    fn new(rows: &Rows, centers: &Centers, passes: usize, control: &Control) -> Result<Self> {
        let (count, width) = (centers.len(), rows.width());
        let (coarse, panels) =
            match CoarseScreen::grain_if_worthwhile(rows, centers, passes, control)? {
                Some(grain) if count == 2 => (None, Some(CoarsePanels::new(rows, grain, control)?)),
                Some(grain) => (Some(CoarseRows::new(rows, rows.len(), grain, control)?), None),
                None => (None, None),
            };
        let grouping = Grouping::best(centers, coarse.is_some());
        // Enough shards to share among threads, but few enough that merging them stays cheap.
        let by_work = rows.len() * centers.cycles_per_row() / 200_000;
        let by_merge = (rows.len() / (48 * count)).max(8);
        let shards = 1 << by_work.min(by_merge).clamp(1, 64).ilog2();
        let size = rows.len().div_ceil(shards).min(1 << 31).next_multiple_of(LANES);

        let bounds = rows.len() as f64 * 4.0 * (2 + grouping.bounds_per_row(count)) as f64;
        let bytes = bounds + 8.0 * ((shards + 3) * count) as f64 * width as f64;
        ensure_memory(bytes, "a batch fit of these rows", "learn them in chunks with fit_stream")?;
        let statistics = vec![Moments::empty(width, count); rows.len().div_ceil(size)];
        let assignment = Assignment::new(rows.len(), count, grouping);
        Ok(Self { assignment, grouping, coarse, panels, size, statistics })
    }

    /// Reassigns the rows. Returns whether any with weight changed its label.
    fn update(
        &mut self,
        rows: &Rows,
        centers: &Centers,
        drift: &Drift,
        control: &Control,
    ) -> Result<bool> {
        let screen = self.coarse.as_ref().map(|coarse| CoarseScreen::new(coarse, centers));
        let context = Context { rows, centers, coarse: screen.as_ref(), drift, control };
        let halves = self.panels.as_ref().map(|it| Halves {
            rows,
            centers,
            divider: it.divider(centers),
            control,
        });
        let tasks = self.assignment.pieces(0..rows.len(), self.size).zip(&mut self.statistics);
        let cycles = rows.len() * centers.cycles_per_row() / 2;
        let has_moves = control.map(cycles, tasks, |(mut piece, statistics)| {
            let mut tally = Tally { statistics, has_moves: false, spoiled: Vec::new() };
            match &halves {
                Some(halves) => {
                    let mut apply = |transfer: Transfer| tally.apply_all(rows, transfer);
                    with_simd!(simd => halves.update(simd, piece.first, piece.labels, &mut apply))
                }
                None => {
                    let mut apply =
                        |moves: &[Move]| with_simd!(simd => tally.apply(simd, rows, moves));
                    piece.update(context, &mut apply)
                }
            }?;
            tally.recount(rows, piece.first, piece.labels);
            Ok(tally.has_moves)
        })?;
        Ok(has_moves.contains(&true))
    }

    fn merged(&self) -> Moments {
        let mut totals = self.statistics[0].clone();
        self.statistics[1..].iter().for_each(|statistics| totals.merge(statistics));
        totals
    }

    /// Gives each empty cluster one of the rows farthest from their centres, in `totals` alone.
    /// Returns whether there was any such pair.
    fn relocate_empty(
        &self,
        rows: &Rows,
        centers: &Points,
        metric: Metric,
        totals: &mut Moments,
        control: &Control,
    ) -> Result<bool> {
        let empty = empty_among(totals.weights());
        if empty.is_empty() {
            return Ok(false);
        }
        let labels = &self.assignment.labels;
        let farthest = farthest_rows(rows, centers, labels, empty.len(), control)?;
        if farthest.first().is_none_or(|(squared, _)| *squared <= metric.resolution()) {
            return Ok(false);
        }

        let mut labels = labels.clone();
        let moves = (farthest.iter().zip(&empty))
            .map(|(&(_, row), &to)| Move { row, from: labels[row], to: to as u32 })
            .collect::<Vec<_>>();
        moves.iter().for_each(|moved| labels[moved.row] = moved.to);
        let mut tally = Tally { statistics: totals, has_moves: false, spoiled: Vec::new() };
        with_simd!(simd => tally.apply(simd, rows, &moves));
        tally.recount(rows, 0, &labels);
        Ok(true)
    }
}

/// Corrects statistics for rows that move.
struct Tally<'a> {
    statistics: &'a mut Moments,
    has_moves: bool,
    /// The clusters whose sums a removal has cancelled.
    spoiled: Vec<u32>,
}

impl Tally<'_> {
    #[simd]
    fn apply<S: Simd>(&mut self, simd: S, rows: &Rows, moves: &[Move]) {
        for &Move { row, from, to } in moves {
            let (row, weight) = (rows.row(row), rows.weight(row));
            if weight > 0.0 {
                self.has_moves = true;
                if from != UNASSIGNED && !self.statistics.remove(simd, from as usize, row, weight) {
                    self.spoiled.push(from);
                }
                self.statistics.add(simd, to as usize, row, weight);
            }
        }
    }

    /// The same for rows that all go one way, which are quicker to add up first.
    fn apply_all(&mut self, rows: &Rows, Transfer { batch, from, to }: Transfer) {
        self.has_moves = true;
        Moments::with_group_of(rows, batch, |group| {
            if from != UNASSIGNED && !self.statistics.remove_group(from as usize, group) {
                self.spoiled.push(from);
            }
            self.statistics.absorb(to as usize, group);
        });
    }

    /// Adds up the spoiled clusters again, from the labels of the rows from `first` on.
    fn recount(&mut self, rows: &Rows, first: usize, labels: &[u32]) {
        if self.spoiled.is_empty() {
            return;
        }
        let mut is_spoiled = vec![false; self.statistics.len()];
        for cluster in std::mem::take(&mut self.spoiled) {
            is_spoiled[cluster as usize] = true;
            self.statistics.clear(cluster as usize);
        }
        for (row, &to) in (first..).zip(labels).filter(|(_, label)| is_spoiled[**label as usize]) {
            with_simd!(simd => self.apply(simd, rows, &[Move { row, from: UNASSIGNED, to }]));
        }
    }
}
