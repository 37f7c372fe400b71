//! The streaming updates on sparse rows: a first chunk as a batch, and then one row at a time.

use std::ops::Range;

use super::batch::Batch;
use super::codebook::Size;
use super::lloyd::Seats;
use super::shoot::{Move, Shoots};
use super::versions::Versions;
use super::{SparseCodebook, SparseKMeans};
use crate::base::{Control, Result};
use crate::distance::Metric;
use crate::distance::sparse::{SparsePoints, SparseRow, SparseRows, Workspace};
use crate::partition::bounds::UNASSIGNED;
use crate::partition::kmeans::{Method, Settings};
use crate::stream::{EventKind, Timestamps};

/// The iterations that the first chunk of a stream gets, after a seeding.
const FIRST_ITERATIONS: usize = 8;

impl SparseKMeans {
    /// Places all centres at once. After a seeding, they have learned the rows.
    pub(super) fn begin(&mut self, batch: Batch) -> Result<bool> {
        self.ensure_room_to_stream()?;
        let is_given = self.settings.init.is_given();
        let (fit, seats) = batch.descend(if is_given { 0 } else { FIRST_ITERATIONS })?;
        let mut codebook = if is_given { fit.codebook } else { fit.settle(&seats, batch.control)? };
        (codebook.iterations, codebook.steps) = (0, 0);
        if is_given {
            self.schedule.pause(codebook.count());
        }
        self.adopt(codebook);
        Ok(!is_given)
    }

    fn pass_time(&mut self, times: Option<Timestamps>, rows: Range<usize>) {
        let lapse = self.schedule.pass(&mut self.clock, times, rows, self.settings.clusters);
        self.age(lapse);
    }

    /// Makes the codebook and the shoots, if they are missing.
    pub(super) fn make_room(&mut self, width: usize) {
        let Settings { clusters, metric, relocates, .. } = self.settings;
        let empty = || SparseCodebook::new(SparsePoints::new(width, clusters), Vec::new(), metric);
        let codebook = self.codebook.get_or_insert_with(|| Versions::new(empty()));
        if relocates && self.shoots.is_none() {
            self.shoots = Some(Shoots::new(codebook));
        }
    }

    /// Adds a row, or the mean of a group, to a cluster, which is a new one while some are
    /// missing. Returns its squared distance from the nearest centre.
    pub(super) fn add(&mut self, row: SparseRow, size: Size, space: &mut Workspace) -> f64 {
        let Settings { clusters, metric, relocates, .. } = self.settings;
        let codebook = self.codebook.as_mut().expect("there is room").edit();
        let ((nearest, squared), count) = (codebook.nearest(row, space), codebook.count());
        if metric == Metric::Cosine {
            codebook.means.measure_again(row, count, Metric::Euclidean, space);
        }
        let label = match count < clusters && squared > 0.0 {
            true => count,
            // In many dimensions the mean of few rows is far from all others, and would never grow.
            false if metric == Metric::Euclidean && relocates => {
                codebook.cheapest(size, &space.squares)
            }
            false => nearest,
        };
        codebook.sizes.resize(count.max(label + 1), Size::default());
        let before = codebook.sizes[label];
        let to_mean = space.squares.get(label).copied().unwrap_or(0.0);
        let [kept, share] = codebook.sizes[label].absorb(size, to_mean);
        codebook.means.blend(label, kept, row, share);
        let moved = self.shoots.as_mut().and_then(|shoots| {
            let is_due = shoots.grow((label, before), (row, size), &space.squares);
            let may_move = count == clusters && !self.schedule.is_paused();
            (is_due && may_move).then(|| shoots.review(codebook, label))?
        });
        if before.weight == 0.0 {
            self.report(EventKind::Born, label, None);
        }
        if let Some(Move { freed, heir, had_weight }) = moved {
            if had_weight {
                self.report(EventKind::Merged, heir, Some(freed));
            }
            self.report(EventKind::Born, freed, None);
        }
        squared
    }

    /// Learns rows of weight 1 and no age, and returns their cost from before each was learned.
    pub(super) fn learn_sample<'a>(
        &mut self,
        rows: impl Iterator<Item = SparseRow<'a>>,
        control: &Control,
    ) -> Result<f64> {
        let (mut space, mut cost) = (Workspace::default(), 0.0);
        self.make_room(0);
        for row in rows {
            control.check()?;
            self.schedule.seen += 1;
            cost += self.add(row, Size { weight: 1.0, scatter: 0.0 }, &mut space);
        }
        self.events.clear();
        Ok(cost)
    }

    /// Learns a first chunk as a batch, if it has the rows for that. Returns whether it did.
    fn try_begin(
        &mut self,
        rows: &SparseRows,
        times: Option<Timestamps>,
        control: &Control,
    ) -> Result<bool> {
        let (settings, mut clock) = (self.settings.clone(), self.clock.clone());
        clock.pass(times, 0..rows.len());
        let weight = |row| rows.weight(row) * clock.factor(times, row, rows.len());
        let weights = Vec::from_iter((0..rows.len()).map(weight));
        if weights.iter().filter(|weight| **weight > 0.0).count() < settings.rows_to_begin() {
            return Ok(false);
        }
        if !settings.init.is_given() {
            self.pass_time(times, 0..rows.len());
        }
        self.begin(Batch { settings: &settings, rows, weights: &weights, control })
    }

    pub(super) fn learn_rows(
        &mut self,
        rows: &SparseRows,
        times: Option<Timestamps>,
        control: &Control,
    ) -> Result<Seats> {
        let is_online = self.settings.method == Method::Online;
        let is_done =
            !is_online && self.codebook.is_none() && self.try_begin(rows, times, control)?;
        let mut space = Workspace::default();
        for row in 0..if is_done { 0 } else { rows.len() } {
            control.check()?;
            self.pass_time(times, row..row + 1);
            let weight = rows.weight(row) * self.clock.factor(times, row, row + 1);
            if weight > 0.0 {
                self.make_room(rows.width);
                self.add(rows.row(row), Size { weight, scatter: 0.0 }, &mut space);
            }
        }
        let Some(codebook) = self.codebook.as_mut().map(Versions::edit) else {
            return Ok(vec![(UNASSIGNED, 0.0); rows.len()]);
        };
        let seats = codebook.seat(rows, control)?;
        codebook.inertia = codebook.inertia_of(rows, &seats);
        codebook.steps += if is_online { rows.len() as u64 } else { 1 };
        Ok(seats)
    }
}
