//! The streaming updates: one for each row (MacQueen, 1967), or for each chunk (Sculley, 2010).
//!
//! Both add every row to the cluster of its nearest centre, at O(k d) a row. They differ in when
//! centres follow their clusters' means and when repair gets its turn.

use std::ops::Range;
use std::sync::Arc;

use super::{KMeans, Method};
use crate::base::simd::with_simd;
use crate::base::{Buckets, Control, Points, Random, Result};
use crate::distance::{Batch, Row, RowPanel, Rows, blocks};
use crate::partition::bounds::{Assignment, Context, Drift, Grouping, UNASSIGNED};
use crate::stream::{Cluster, EventKind, Timestamps};

/// Repair gets a turn within a chunk after about one cluster's worth of rows, within these limits,
/// so that no summary has to hold many new clusters at once.
const STRIDE: Range<usize> = 256..1 << 16;

impl KMeans {
    /// Learns admitted rows, and returns their labels afterwards.
    pub(super) fn learn_rows(
        &mut self,
        rows: &Rows,
        times: Option<Timestamps>,
        control: &Control,
    ) -> Result<Vec<u32>> {
        let is_online = self.settings.method == Method::Online;
        let is_first = !is_online && self.clusters.is_empty() && self.try_begin(rows, control)?;
        // Chunks too go row by row while centres are missing.
        let (mut done, mut last) = (0, None);
        while done < rows.len()
            && (is_online || rows.len() == 1 || self.clusters.len() < self.settings.clusters)
        {
            if done % 64 == 63 {
                control.check()?;
            }
            last = self.learn_row(rows, times, done, control)?;
            done += 1;
        }
        if self.clusters.is_empty() {
            return Ok(vec![UNASSIGNED; rows.len()]);
        }
        let (labels, inertia) = if rows.len() == 1 {
            let (label, squared) = self.codebook.centers.nearest_after_move(rows.row(0), last);
            (vec![label], rows.given_weight(0) * self.settings.metric.cost(rows.row(0), squared))
        } else {
            let labels = self.learn_rest(rows, times, done, is_first, control)?;
            let inertia = self.codebook.inertia_of(rows, &labels, control)?;
            (labels, inertia)
        };
        let codebook = self.codebook_mut();
        codebook.steps += if is_online { rows.len() as u64 } else { 1 };
        codebook.inertia = inertia;
        Ok(labels)
    }

    /// Learns the rows after those `done` in one update, and labels all of them.
    fn learn_rest(
        &mut self,
        rows: &Rows,
        times: Option<Timestamps>,
        mut done: usize,
        is_first: bool,
        control: &Control,
    ) -> Result<Vec<u32>> {
        self.codebook_mut().centers.reframe_if_stale(rows.magnitude());
        let mut pass = Pass::new(rows, self);
        // The first chunk is one plain step from the chosen start.
        let repairs = self.settings.relocates && !is_first;
        while done < rows.len() {
            let per_cluster = self.clock.horizon() as usize / self.clusters.len();
            let stride =
                if repairs { per_cluster.clamp(STRIDE.start, STRIDE.end) } else { STRIDE.end };
            let block = done..rows.len().min(done + stride);
            done = block.end;
            self.learn_block(&mut pass, times, block, control)?;
            if repairs && self.maintain(0..self.clusters.len(), control)? {
                self.publish(Some(&mut pass.drift));
            }
        }
        if is_first {
            self.report_births();
            if self.settings.relocates && !self.settings.init.is_given() {
                self.overhaul(control)?;
            }
        }
        self.publish(Some(&mut pass.drift));
        pass.assign(0..rows.len(), self, control)?;
        Ok(pass.assignment.labels)
    }

    /// Places all centres at once, if they are given or the first chunk has the rows to seed them.
    fn try_begin(&mut self, rows: &Rows, control: &Control) -> Result<bool> {
        let needed = self.settings.rows_to_begin();
        if (0..rows.len()).filter(|&row| rows.weight(row) > 0.0).nth(needed - 1).is_none() {
            return Ok(false);
        }
        let start = self.best_start(rows, &mut Random::new(self.settings.seed), control)?;
        self.begin(start, rows.magnitude());
        if self.settings.init.is_given() {
            self.schedule.pause(self.clusters.len());
        }
        Ok(true)
    }

    /// Moves the clock past some rows.
    #[inline]
    fn pass_time(&mut self, times: Option<Timestamps>, rows: Range<usize>) {
        let lapse = self.schedule.pass(&mut self.clock, times, rows, self.clusters.len());
        self.age(lapse);
    }

    /// Returns the centre that was nearest and its squared distance then, if no other has moved.
    fn learn_row(
        &mut self,
        rows: &Rows,
        times: Option<Timestamps>,
        index: usize,
        control: &Control,
    ) -> Result<Option<(usize, f64)>> {
        self.pass_time(times, index..index + 1);
        let (row, weight) = (rows.row(index), rows.weight(index));
        let weight = weight * self.clock.factor(times, index, index + 1);
        if !(weight > 0.0) {
            return Ok(None);
        }
        let (label, squared) = self.label_for(row);
        let cluster = &mut self.clusters[label];
        let was_empty = cluster.total().weight == 0.0;
        let batch = Batch { first: index, offsets: &[0], weights: &[weight] };
        with_simd!(simd => cluster.add(simd, rows, batch, None));
        let codebook = Arc::make_mut(&mut self.codebook);
        codebook.follow(label, cluster);
        codebook.centers.reframe_if_stale(rows.magnitude());
        if was_empty {
            self.report(EventKind::Born, label);
        }
        if self.maintain(label..label + 1, control)? {
            self.publish(None);
            return Ok(None);
        }
        Ok(Some((label, squared)))
    }

    /// The cluster for a row: the nearest, or a new one while some are still missing. Also gives
    /// the squared distance to its centre.
    pub(super) fn label_for(&mut self, row: Row) -> (usize, f64) {
        let count = self.clusters.len();
        if count == 0 {
            self.begin(Points::zeros(row.width(), 0), 0.0);
        } else {
            let (label, squared) = self.codebook.centers.nearest(row);
            if count == self.settings.clusters || squared <= self.settings.metric.resolution() {
                return (label as usize, squared);
            }
        }
        self.codebook_mut().push(row);
        self.clusters.push(Cluster::empty_at(&self.codebook.centers()[count]));
        (count, 0.0)
    }

    /// Does the repair that is due, looking at these clusters. Returns whether it changed any.
    #[inline]
    fn maintain(&mut self, labels: Range<usize>, control: &Control) -> Result<bool> {
        if !self.may_repair() || self.clusters.len() < self.settings.clusters {
            return Ok(false);
        }
        if self.schedule.is_overhaul_due_within(0) {
            self.overhaul(control)?;
            return Ok(true);
        }
        let is_due = self.clusters[labels.clone()].iter().any(Cluster::is_due_for_review);
        if is_due { self.review(labels, control) } else { Ok(false) }
    }

    /// Adds a block of rows to the clusters of the published centres.
    fn learn_block(
        &mut self,
        pass: &mut Pass,
        times: Option<Timestamps>,
        block: Range<usize>,
        control: &Control,
    ) -> Result<()> {
        pass.assign(block.clone(), self, control)?;
        self.pass_time(times, block.clone());
        let (rows, clock) = (pass.rows, &self.clock);
        let weight = |index| rows.weight(index) * clock.factor(times, index, block.end);
        let labels = &pass.assignment.labels[block.clone()];
        add_rows(&mut self.clusters, rows, block.start, labels, weight, control)
    }
}

/// Adds the rows from `first` on to the clusters that `labels` name.
///
/// Threads split the clusters, so each cluster sees its rows in order whatever their number.
pub(super) fn add_rows(
    clusters: &mut [Cluster],
    rows: &Rows,
    first: usize,
    labels: &[u32],
    weight: impl Fn(usize) -> f64 + Sync,
    control: &Control,
) -> Result<()> {
    // Rows are sorted by cluster a block at a time: few enough to stay in cache, yet several for
    // each cluster while that is in cache.
    let block_size = ((1 << 16) / rows.width()).max(8 * clusters.len());
    let cycles = labels.len() * (3 * rows.width() + 60);
    let threads = control.threads_for(cycles);
    // A small chunk is still in the cache.
    let is_far = threads > 1 || labels.len() * rows.width() > 1 << 13;
    // Each task sorts all rows, which for long ones is cheap beside a thread that waits.
    let size = clusters.len().div_ceil(if threads > 1 {
        threads * (1 + rows.width() / 64).min(8)
    } else {
        1
    });
    control.map(cycles, clusters.chunks_mut(size).enumerate(), |(task, clusters)| {
        let (mut buckets, mut panel) = (Buckets::default(), RowPanel::new(rows.width()));
        let (mut own, mut weights) = (Vec::new(), Vec::with_capacity(128));
        for block in blocks(0..labels.len(), block_size) {
            control.check()?;
            let (first, labels) = (first + block.start, &labels[block]);
            let position =
                |offset: u32| (labels[offset as usize] as usize).wrapping_sub(task * size);
            buckets.sort(clusters.len(), 0..labels.len() as u32, position);
            for (cluster, mut offsets) in clusters.iter_mut().zip(buckets.iter()) {
                weights.clear();
                weights.extend(offsets.iter().map(|&offset| {
                    if is_far {
                        rows.prefetch(first + offset as usize);
                    }
                    weight(first + offset as usize)
                }));
                if weights.contains(&0.0) {
                    own.clear();
                    own.extend(
                        offsets.iter().zip(&weights).filter(|row| *row.1 > 0.0).map(|row| row.0),
                    );
                    weights.retain(|weight| *weight > 0.0);
                    offsets = &own;
                }
                if !offsets.is_empty() {
                    let batch = Batch { first, offsets, weights: &weights };
                    with_simd!(simd => cluster.add(simd, rows, batch, Some(&mut panel)));
                }
            }
        }
        Ok(())
    })?;
    Ok(())
}

/// The labels of a chunk's rows. Their bounds spare most rows a second search once centres move.
struct Pass<'a> {
    rows: &'a Rows<'a>,
    assignment: Assignment,
    /// All moves of the centres since the chunk began.
    drift: Drift,
}

impl<'a> Pass<'a> {
    fn new(rows: &'a Rows<'a>, model: &KMeans) -> Self {
        let centers = &model.codebook.centers;
        let assignment = Assignment::new(rows.len(), centers.len(), Grouping::All);
        Self { rows, assignment, drift: Drift::none(centers, Grouping::All) }
    }

    fn assign(&mut self, range: Range<usize>, model: &KMeans, control: &Control) -> Result<()> {
        let centers = &model.codebook.centers;
        let is_repeat = self.assignment.labels[range.start] != UNASSIGNED;
        let cycles = range.len() * centers.cycles_per_row() / if is_repeat { 8 } else { 1 };
        let size = range.len().div_ceil(control.threads_for(cycles));
        control.map(cycles, self.assignment.pieces(range, size), |mut piece| {
            piece.update(
                Context { rows: self.rows, centers, coarse: None, drift: &self.drift, control },
                &mut |_| {},
            )
        })?;
        Ok(())
    }
}
