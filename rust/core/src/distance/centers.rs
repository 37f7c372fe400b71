//! A set of centres that finds the nearest one to any row, exactly.
//!
//! The answer is always the least [`exact::squared`] distance, and the lowest index among equals.
//! It depends on neither the frame, the batch nor the instruction set.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::rows::largest;
use super::tile::{CONSECUTIVE, LANES, Line, lanes_of};
use super::{Frame, Metric, Nearest, Row, RowPanel, Rows, Screen, blocks, exact};
use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Error, Matrix, Points, Result, Values};

#[derive(Clone, Debug)]
pub struct Centers {
    points: Points,
    screen: Screen,
    moves_since_framing: usize,
}

impl Centers {
    /// Centres in a frame of their own, which suits rows of up to `magnitude` too.
    pub fn new(points: Points, magnitude: f64) -> Self {
        let rows = Rows::of_points(&points, None);
        let frame = Frame::amid(&rows, rows.magnitude().max(magnitude));
        Self::in_frame(points, frame)
    }

    /// Centres in a frame amid the rows that they will meet.
    pub fn among(points: Points, rows: &Rows) -> Self {
        let magnitude = largest(Values::F64(points.values())).max(rows.magnitude());
        Self::in_frame(points, Frame::amid(rows, magnitude))
    }

    fn in_frame(points: Points, frame: Frame) -> Self {
        let mut centers = Self { points, screen: Screen::new(frame), moves_since_framing: 0 };
        centers.rescreen();
        centers
    }

    fn rescreen(&mut self) {
        with_simd!(simd => self.screen.fill(simd, &Rows::unmeasured(&self.points)));
    }

    /// Moves all centres, to as many points. Unlike [`Self::set_each`], it measures no move.
    pub fn set_all(&mut self, to: &Points) {
        self.points.values_mut().copy_from_slice(to.values());
        self.moves_since_framing += self.len();
        self.rescreen();
    }

    /// Chooses a new frame if the centres may have left the old one, or rows of `magnitude` would.
    /// This is for speed alone. It changes the unit of all bounds.
    pub fn reframe_if_stale(&mut self, magnitude: f64) {
        let has_wandered = self.moves_since_framing > 1024 + 64 * self.len();
        if has_wandered || !self.frame().holds(magnitude) {
            *self = Self::new(self.points.clone(), magnitude);
        }
    }

    pub fn len(&self) -> usize {
        self.points.len()
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty()
    }

    pub fn points(&self) -> &Points {
        &self.points
    }

    pub fn screen(&self) -> &Screen {
        &self.screen
    }

    pub fn frame(&self) -> &Frame {
        self.screen.frame()
    }

    /// Roughly the cycles that one row's search takes in a block.
    pub fn cycles_per_row(&self) -> usize {
        (self.len() + 8) * (self.points.width() + 6) / LANES + 8
    }

    pub fn set(&mut self, index: usize, to: Row) {
        self.moves_since_framing += 1;
        with_simd!(simd => {
            to.copy_to(&mut self.points[index]);
            self.screen.set(simd, index, to);
        });
    }

    /// Moves the centres for which `to` has a place, and returns the squared length of every move.
    pub fn set_each<'a>(&mut self, to: impl Fn(usize) -> Option<Row<'a>>) -> Vec<f64> {
        let (mut moves, mut count) = (vec![0.0; self.len()], 0);
        with_simd!(simd => for (index, squared) in moves.iter_mut().enumerate() {
            let Some(to) = to(index) else { continue };
            *squared = exact::squared(simd, to, &self.points[index]);
            if *squared > 0.0 {
                to.copy_to(&mut self.points[index]);
                count += 1;
            }
        });
        self.moves_since_framing += count;
        if 3 * count > self.len() {
            self.rescreen();
        } else {
            with_simd!(simd => for index in (0..self.len()).filter(|&at| moves[at] > 0.0) {
                self.screen.set(simd, index, Row::from(&self.points[index]));
            });
        }
        moves
    }

    pub fn push(&mut self, row: Row) {
        row.copy_to(self.points.grow());
        if self.len().is_power_of_two() {
            *self = Self::new(self.points.clone(), 0.0);
        } else {
            with_simd!(simd => self.screen.set(simd, self.points.len() - 1, row));
        }
    }

    /// The centre nearest to one row, and its squared distance. There must be a centre.
    pub fn nearest(&self, row: Row) -> (u32, f64) {
        let len = self.screen.scratch_len();
        with_simd!(simd => with_scratch(len, inlined!(|scratch: &mut [f32]| self.settle(simd, row, scratch))))
    }

    /// The same, given the nearest centre and its squared distance before that centre alone moved.
    pub fn nearest_after_move(&self, row: Row, before: Option<(usize, f64)>) -> (u32, f64) {
        let still_nearest = before.and_then(|(label, before)| {
            let squared = exact::between(row, &self.points[label]);
            (squared <= before).then_some((label as u32, squared))
        });
        still_nearest.unwrap_or_else(|| self.nearest(row))
    }

    #[inline(always)]
    fn settle<S: Simd>(&self, simd: S, row: Row, scratch: &mut [f32]) -> (u32, f64) {
        if row.has_no_direction() {
            return (0, 1.0);
        }
        let mut best = (0, f64::INFINITY);
        self.screen.candidates(
            simd,
            row,
            scratch,
            #[inline(always)]
            |center| {
                let squared = exact::squared(simd, row, &self.points[center]);
                if squared < best.1 {
                    best = (center as u32, squared);
                }
            },
        );
        best
    }

    /// Finds the nearest centre of up to sixteen rows, those at `first` plus each of `offsets`.
    /// The labels are exact, and `upper` and `others` hold for them.
    #[simd]
    pub fn search<S: Simd>(
        &self,
        simd: S,
        rows: &Rows,
        first: usize,
        offsets: &[u32],
        panel: &mut RowPanel,
    ) -> Nearest<S> {
        panel.load(simd, self.frame(), rows, first, offsets);
        self.settle_lanes(rows, first, offsets, self.screen.nearest(simd, panel))
    }

    pub fn rows_per_task(&self) -> usize {
        LANES * (4000 / self.cycles_per_row()).max(1)
    }

    /// Calls `consume` with the first row and the labels of each block.
    pub fn label_blocks(
        &self,
        rows: &Rows,
        range: std::ops::Range<usize>,
        mut consume: impl FnMut(usize, &[u32]),
    ) {
        if range.len() == 1 {
            return consume(range.start, &[self.nearest(rows.row(range.start)).0]);
        }
        let mut panel = RowPanel::new(rows.width());
        with_simd!(simd => for block in blocks(range, LANES) {
            let found = self.search(simd, rows, block.start, &CONSECUTIVE[..block.len()], &mut panel);
            consume(block.start, &found.labels.as_array()[..block.len()]);
        });
    }

    /// The labels of some rows, on all threads.
    pub fn label(
        &self,
        rows: &Rows,
        range: std::ops::Range<usize>,
        control: &Control,
    ) -> Result<Vec<u32>> {
        let (mut labels, size) = (vec![0; range.len()], self.rows_per_task().max(128));
        let cycles = range.len() * self.cycles_per_row();
        control.map(
            cycles,
            blocks(range, size).zip(labels.chunks_mut(size)),
            |(task, labels)| {
                self.label_blocks(rows, task.clone(), |first, found| {
                    labels[first - task.start..][..found.len()].copy_from_slice(found);
                });
                Ok(())
            },
        )?;
        Ok(labels)
    }

    /// Writes `answer(row, label)` for every row. Rows are checked as they are read.
    pub fn answer<T: Send>(
        &self,
        matrix: Matrix,
        metric: Metric,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(Row, u32) -> T + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.points.width())?;
        let work = (matrix.height.saturating_mul(self.cycles_per_row()), self.rows_per_task());
        Rows::answer_in_parts((matrix, metric), (out, 1), work, control, |rows, out| {
            self.label_blocks(&rows, 0..rows.len(), |first, labels| {
                for (index, &label) in (first..).zip(labels) {
                    out[index] = answer(rows.row(index), label);
                }
            });
            Ok(())
        })
    }

    /// Decides the close calls in what a screen found for these rows.
    #[inline(always)]
    pub fn settle_lanes<S: Simd>(
        &self,
        rows: &Rows,
        first: usize,
        offsets: &[u32],
        mut nearest: Nearest<S>,
    ) -> Nearest<S> {
        for lane in lanes_of(nearest.close_calls(offsets.len())) {
            nearest.labels[lane] = self.nearest(rows.row(first + offsets[lane] as usize)).0;
            (nearest.upper[lane], nearest.others[lane]) = (f32::INFINITY, nearest.lower[lane]);
        }
        nearest
    }
}

/// Only the points are saved, since no answer depends on the rest.
impl Serialize for Centers {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.points.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Centers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let points = Points::deserialize(deserializer)?;
        // Values bound the width, and so the memory that a file can claim.
        let is_bounded = points.width() <= points.values().len().max(1);
        if !(is_bounded && points.is_sound(points.width())) {
            return Err(de::Error::custom("the centres are not a finite matrix"));
        }
        Ok(Self::new(points, 0.0))
    }
}

/// Lends `len` floats, from the stack if they are few: single rows cannot afford an allocation.
#[inline(always)]
pub fn with_scratch<R>(len: usize, mut work: impl FnMut(&mut [f32]) -> R) -> R {
    let (mut few, mut many) = (Line([0.0; 6 * LANES]), Vec::new());
    work(few.0.get_mut(..len).unwrap_or_else(|| {
        many.resize(len, 0.0);
        &mut many
    }))
}
