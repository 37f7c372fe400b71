//! Weighted moments that each remember one of their rows.

use serde::{Deserialize, Serialize};

use super::Arrivals;
use crate::base::simd::with_simd;
use crate::base::{Points, Random};
use crate::distance::{Metric, exact};
use crate::stream::{Label, Moments, NOISE};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subclusters {
    /// Of placed rows. Each has positive weight.
    pub moments: Moments,
    /// A row near each mean, as it was given.
    pub exemplars: Points,
    pub notes: Vec<Note>,
    /// Whether exemplars are drawn by weight instead.
    are_drawn: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Note {
    /// The exemplar's position in the stream, and its squared distance from the mean when last measured.
    pub position: u64,
    pub offset: f64,
    /// The squared distance to the nearest subcluster that its first row found.
    pub leap: f64,
    /// The stored weight that the rows would have if each had been given 1.
    pub rows: f64,
    /// Their number.
    pub count: f64,
    /// Its label in the last clustering, and the stored weight that it had then: 0 if it is newer.
    pub label: Label,
    pub labelled: f64,
}

impl Subclusters {
    /// `width` is that of rows as they are given.
    pub fn new(metric: Metric, width: usize, are_drawn: bool) -> Self {
        let moments = Moments::empty(metric.placed_width(width), 0);
        Self { moments, exemplars: Points::zeros(width, 0), notes: Vec::new(), are_drawn }
    }

    pub fn is_sound(&self, metric: Metric, width: usize) -> bool {
        (self.moments.is_sound(metric.placed_width(width)) && self.exemplars.is_sound(width))
            && [self.moments.len(), self.exemplars.len()] == [self.len(); 2]
            && self.moments.weights().iter().all(|weight| *weight > 0.0)
            && self.moments.means().values().iter().all(|value| value.abs() <= 1e101)
            && self.notes.iter().all(|note| note.position < 1 << 62)
    }

    pub fn len(&self) -> usize {
        self.notes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.notes.is_empty()
    }

    /// Starts a subcluster of one row.
    pub(super) fn open(&mut self, arrivals: &Arrivals, index: usize, leap: f64) {
        let ((weight, rows), position) = (arrivals.weigh(index), arrivals.position(index));
        self.moments.push_row(arrivals.placed.row(index), weight);
        arrivals.given(index).copy_to(self.exemplars.grow());
        self.notes.push(Note {
            position,
            offset: 0.0,
            leap,
            rows,
            count: 1.0,
            label: NOISE,
            labelled: 0.0,
        });
    }

    /// Halves a subcluster as if it were a Gaussian in so many dimensions, across the line to a row
    /// that is not on its mean. That row becomes the exemplar of its half.
    pub(super) fn divide(
        &mut self,
        at: usize,
        (arrivals, index): (&Arrivals, usize),
        dimension: f64,
    ) {
        self.moments.divide(
            at,
            arrivals.placed.row(index),
            std::f64::consts::FRAC_2_PI / dimension,
        );
        arrivals.given(index).copy_to(self.exemplars.grow());
        let note = &mut self.notes[at];
        (note.rows, note.count, note.labelled) =
            (0.5 * note.rows, 0.5 * note.count, 0.5 * note.labelled);
        (note.offset, note.leap) = (note.offset + self.moments.get(at).variance() / dimension, 0.0);
        let other = Note { position: arrivals.position(index), offset: f64::MAX, ..*note };
        self.notes.push(other);
    }

    pub fn append(&mut self, other: &Self, chosen: impl IntoIterator<Item = usize>) {
        for at in chosen {
            self.moments.push(other.moments.get(at));
            self.exemplars.push(&other.exemplars[at]);
            self.notes.push(other.notes[at]);
        }
    }

    /// None, of the same kind, with room for `count`.
    pub fn with_room(&self, count: usize) -> Self {
        Self {
            moments: Moments::with_capacity(self.moments.width(), count),
            exemplars: Points::with_capacity(self.exemplars.width(), count),
            notes: Vec::with_capacity(count),
            are_drawn: self.are_drawn,
        }
    }

    /// Keeps those that have weight and pass a test.
    pub fn retain(&mut self, test: impl Fn(usize, &Note) -> bool) {
        let stays = |&at: &usize| self.moments.weights()[at] > 0.0 && test(at, &self.notes[at]);
        if !(0..self.len()).all(|at| stays(&at)) {
            let mut kept = self.with_room(self.len());
            kept.append(self, (0..self.len()).filter(stays));
            *self = kept;
        }
    }

    /// Whether newcomers with this share of the weight give the exemplar.
    #[inline(always)]
    pub(super) fn prefers(&self, are_nearer: bool, share: f64, seed: u64) -> bool {
        if self.are_drawn { Random::new(seed).unit() < share } else { are_nearer }
    }

    /// Moves the rows of `gone` into `kept`. The heavier gives the exemplar, and the more labelled the label.
    pub fn join(&mut self, kept: usize, gone: usize) {
        let (ours, theirs) = (self.notes[kept], self.notes[gone]);
        let [own, other] = [kept, gone].map(|at| self.moments.weights()[at]);
        let seed = theirs.position.rotate_left(32) ^ ours.position;
        let takes_theirs = self.prefers(other > own, other / (own + other), seed);
        let note = &mut self.notes[kept];
        if takes_theirs {
            let [ours, other] = self.exemplars.pair_mut([kept, gone]);
            ours.copy_from_slice(other);
            note.position = theirs.position;
        }
        if theirs.label == ours.label {
            note.labelled += theirs.labelled;
        } else if theirs.labelled > ours.labelled {
            (note.label, note.labelled) = (theirs.label, theirs.labelled);
        }
        (note.rows, note.count) = (note.rows + theirs.rows, note.count + theirs.count);
        self.moments.join(kept, gone);
    }

    /// Measures how far the means have moved from their exemplars, so that nearer rows can take over.
    pub fn measure_offsets(&mut self, metric: Metric) {
        let pairs = self.exemplars.iter().zip(self.moments.means().iter());
        with_simd!(simd => for (note, (exemplar, mean)) in self.notes.iter_mut().zip(pairs) {
            note.offset = exact::squared(simd, metric.place(exemplar)[..].into(), mean);
        });
    }

    pub fn fade(&mut self, factor: f64) {
        self.moments.fade(factor);
        for note in &mut self.notes {
            (note.rows, note.labelled) = (note.rows * factor, note.labelled * factor);
        }
        self.retain(|_, _| true);
    }
}
