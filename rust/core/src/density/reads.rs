//! What readers ask of a window.
//!
//! A new row gets the lowest label among the cores within `eps`, as a new border point would.

use super::rule::PointType;
use super::window::{Status, Window};
use crate::base::{Control, Error, Matrix, Result, ensure_memory};
use crate::distance::{Cloud, Row, blocks};
use crate::neighbors::dynamic::Dynamic;
use crate::stream::{ClusterInfo, Label, Labels, NOISE, Predictor};

/// Rows are searched in blocks of this many, which bounds the memory beside the answers.
const BLOCK: usize = 1 << 14;

impl Window {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Roughly the cycles that it takes to make the lookups that a fit left out.
    pub fn cycles_to_prepare(&self) -> usize {
        let is_ready = self.index.get().is_some() && self.directory.get().is_some();
        if is_ready { 0 } else { self.len * (500 + 4 * self.store.kind().width()) }
    }

    pub(super) fn labels_of_handles(&self) -> Vec<Label> {
        (0..self.links.len() as u32).map(|handle| self.follow(handle).1).collect()
    }

    pub fn live_labels(&self) -> Vec<Label> {
        let of_handles = [vec![NOISE], self.labels_of_handles()].concat();
        // Copying whole pages costs less than finding each slot's.
        let (of_handles, statuses) = (&of_handles[..], &self.statuses.to_vec()[..]);
        self.map_slots(move |slot| of_handles[statuses[slot as usize].handle_from_1()])
    }

    pub fn live_ids(&self) -> Vec<i64> {
        self.map_slots(|slot| self.ids[slot as usize])
    }

    pub fn live_rows(&self) -> Result<Cloud<'static>> {
        self.copies(&self.slots())
    }

    fn copies(&self, slots: &[u32]) -> Result<Cloud<'static>> {
        let bytes = 16.0 * slots.len() as f64 * self.store.kind().width() as f64;
        ensure_memory(bytes, "a copy of these points", "read their labels alone")?;
        Ok(self.store.gather(slots))
    }

    pub(super) fn slots_of(&self, ids: &[i64]) -> Result<Vec<u32>> {
        let by_id = &self.directory().by_id;
        ids.iter().map(|&id| by_id.get(id).ok_or(Error::UnknownId(id))).collect()
    }

    pub fn labels_of(&self, ids: &[i64]) -> Result<Vec<Label>> {
        Ok(self.slots_of(ids)?.into_iter().map(|slot| self.label(slot)).collect())
    }

    pub fn last_ids(&self) -> Vec<i64> {
        (0..self.last.types.len()).map(|row| self.last.ids.of(row)).collect()
    }

    pub fn last_types(&self) -> &[PointType] {
        &self.last.types
    }

    /// The rows of the last chunk that were cores, unless one has left since.
    pub fn last_cores(&self) -> Result<Cloud<'static>> {
        let cores = self.last_ids().into_iter().zip(self.last_types());
        let ids: Vec<_> =
            cores.filter(|(_, kind)| **kind == PointType::Core).map(|(id, _)| id).collect();
        self.copies(&self.slots_of(&ids)?)
    }

    pub(super) fn labels_near(&self, rows: &[Row], control: &Control) -> Result<Vec<Label>> {
        let mut labels = Vec::with_capacity(rows.len());
        let core_label = |slot| match self.status(slot) {
            Status::Core(handle) => self.follow(handle).1,
            _ => Label::MAX,
        };
        self.index(control)?.search(&self.store, rows, true, control, |at, near| {
            let least = near.delegates().map(core_label).fold(Label::MAX, Label::min);
            labels.push(if least == Label::MAX || self.rule.isolates(rows[at]) {
                NOISE
            } else {
                least
            });
        })?;
        Ok(labels)
    }

    /// Checks rows, and joins the answers for each block of them.
    fn answer<T>(
        &self,
        matrix: Matrix,
        control: &Control,
        answer: impl Fn(&[Row]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        Error::unless_width(matrix.width, self.width())?;
        let (cloud, mut answers) =
            (Cloud::of(matrix, self.rule.metric, control)?, Vec::with_capacity(matrix.height));
        for block in blocks(0..matrix.height, BLOCK) {
            answers.append(&mut answer(&block.map(|row| cloud.row(row)).collect::<Vec<_>>())?);
        }
        Ok(answers)
    }
}

impl Predictor for Window {
    fn width(&self) -> usize {
        self.store.kind().given().width
    }

    fn cycles(&self, rows: usize) -> usize {
        let unready = if self.index.get().is_some() { 0 } else { self.cycles_to_prepare() };
        rows.saturating_mul(Dynamic::cycles_per_search(self.store.kind().width(), self.len))
            .saturating_add(unready)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.answer(matrix, control, |rows| self.labels_near(rows, control)).map(Labels::Long)
    }

    /// Minus the distance to the nearest core.
    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        let found = self.answer(matrix, control, |rows| {
            let nearest = |is_blank: bool| {
                let accepts = |slot| {
                    self.is_core(slot) && self.store.row(slot).has_no_direction() == is_blank
                };
                self.index(control)?.nearest(&self.store, rows, &accepts, control)
            };
            let distance = |(reduced, row): (f64, &Row)| match reduced.is_finite() {
                true => self.rule.metric.distance(*row, reduced),
                false => reduced,
            };
            let mut distances: Vec<_> =
                nearest(false)?.into_iter().zip(rows).map(distance).collect();
            if self.rule.links_blanks() && distances.iter().any(|distance| *distance > 1.0) {
                let to_blanks = distances.iter_mut().zip(nearest(true)?);
                to_blanks
                    .filter(|(_, reduced)| reduced.is_finite())
                    .for_each(|(it, _)| *it = it.min(1.0));
            }
            Ok(distances)
        })?;
        scores.iter_mut().zip(found).for_each(|(score, distance)| *score = 0.0 - distance);
        Ok(())
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.survey()
    }

    fn resolve(&self, label: Label) -> Result<Label> {
        self.tracker.resolve(label)
    }
}
