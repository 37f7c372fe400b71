//! How the rows of a stream reach a soft model: checked, weighed by their age, and in strides.
//!
//! A row's shares are fixed when it comes, so those of the first rows, which meet a poor model,
//! would mislead it for long. The first rows are therefore kept, and fitted afresh whenever their
//! number has doubled, until there are enough to start from.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Points, Result, ensure_memory};
use crate::distance::{Metric, Rows};
use crate::stream::{Chunk, Clock, Lapse, Time, Timestamps};

const FEWEST_EARLY_ROWS: usize = 4096;
const MOST_EARLY_NUMBERS: usize = 1 << 21;
/// Early rows are given up once fading leaves less than this share of the rows seen.
const LEAST_REMEMBERED: f64 = 0.4;
const MOST_SHARES_PER_STRIDE: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intake {
    pub clock: Clock,
    pub seen: u64,
    /// The largest coordinate learned.
    pub magnitude: f64,
    clusters: usize,
    /// The early rows to keep for each coordinate of each centre, within limits.
    rows_per_axis: u8,
    early: Option<Early>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Early {
    /// Only rows with weight.
    points: Points,
    weights: Vec<f64>,
    /// The number of them at which the next fit is due.
    due_at: usize,
}

/// Rows that are learned with one version of a model.
pub struct Stride {
    pub range: Range<usize>,
    /// The weights to store.
    pub weights: Vec<f64>,
    /// What the stride's time asks of the weights stored before.
    pub lapse: Lapse,
}

impl Intake {
    pub fn new(clock: Clock, clusters: usize, rows_per_axis: u8) -> Self {
        let early = Early { points: Points::zeros(1, 0), weights: Vec::new(), due_at: 1 };
        Self { clock, seen: 0, magnitude: 0.0, clusters, rows_per_axis, early: Some(early) }
    }

    /// `width` is that of the model, if it has one.
    pub fn is_sound(&self, clusters: usize, width: Option<usize>) -> bool {
        let is_sound = |Early { points, weights, .. }: &Early| {
            (points.is_sound(points.width()) && points.len() == weights.len())
                && weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0)
                && (weights.is_empty() || Some(points.width()) == width)
        };
        (self.clock.is_sound() && self.seen < 1 << 62 && self.clusters == clusters)
            && self.early.as_ref().map_or(width.is_some(), is_sound)
    }

    /// Checks a chunk for a model that may have a `width`.
    pub fn admit<'a>(
        &self,
        chunk: Chunk<'a>,
        width: Option<usize>,
        control: &Control,
    ) -> Result<Rows<'a>> {
        width.map_or(Ok(()), |width| Error::unless_width(chunk.matrix.width, width))?;
        let rows = Rows::new(chunk.matrix, chunk.weights, Metric::Euclidean, control)?;
        rows.check_resolution(self.magnitude)?;
        ensure_memory(24.0 * rows.len() as f64, "learning these rows", "use smaller chunks")?;
        Ok(rows)
    }

    /// Notes a batch fit of so many rows, which is start enough.
    pub fn hold(&mut self, count: usize, magnitude: f64) {
        self.clock.hold(count);
        (self.seen, self.magnitude, self.early) = (count as u64, magnitude, None);
    }

    fn capacity(&self, width: usize) -> usize {
        let wanted = self
            .clusters
            .saturating_mul(usize::from(self.rows_per_axis) * width)
            .max(FEWEST_EARLY_ROWS);
        wanted.min(MOST_EARLY_NUMBERS / width).max(2 * self.clusters)
    }

    /// Takes the next stride of admitted rows, after those `done`.
    pub fn take(&mut self, rows: &Rows, times: Option<Timestamps>, done: usize) -> Stride {
        let size = match &self.early {
            Some(early) => self.capacity(rows.width()).saturating_sub(early.weights.len()).max(1),
            // A small share of what the model remembers, but enough rows to repay its update.
            None => (self.clock.horizon() as usize / self.clusters.max(8))
                .min(MOST_SHARES_PER_STRIDE / self.clusters.max(16))
                .max(64 + 2 * rows.width()),
        };
        let range = done..rows.len().min(done + size);
        let lapse = self.clock.pass(times, range.clone());
        self.age(lapse);
        self.seen += range.len() as u64;
        self.magnitude = self.magnitude.max(rows.magnitude());
        let weights = self.weigh(rows, times, range.clone());
        self.keep(&rows.reweighted(range.clone(), &weights));
        Stride { range, weights, lapse }
    }

    /// The weights to store for rows that end with the last one taken.
    pub fn weigh(&self, rows: &Rows, times: Option<Timestamps>, range: Range<usize>) -> Vec<f64> {
        let end = range.end;
        range.map(|row| rows.weight(row) * self.clock.factor(times, row, end)).collect()
    }

    fn keep(&mut self, rows: &Rows) {
        let Some(early) = &mut self.early else {
            return;
        };
        for row in (0..rows.len()).filter(|&row| rows.weight(row) > 0.0) {
            if early.weights.is_empty() {
                early.points = Points::zeros(rows.width(), 0);
            }
            rows.row(row).copy_to(early.points.grow());
            early.weights.push(rows.weight(row));
        }
    }

    fn age(&mut self, lapse: Lapse) {
        if let (Some(factor), Some(early)) = (lapse.rescale, &mut self.early) {
            early.weights.iter_mut().for_each(|weight| *weight *= factor);
        }
    }

    /// All rows so far, while they are kept and have weight.
    pub fn early_rows(&self) -> Option<Rows<'_>> {
        let early = self.early.as_ref()?;
        Some(Rows::of_points(&early.points, Some(&early.weights))).filter(Rows::has_weight)
    }

    /// The number of early rows.
    pub fn kept(&self) -> usize {
        self.early.as_ref().map_or(0, |early| early.weights.len())
    }

    pub fn is_early(&self) -> bool {
        self.early.is_some()
    }

    /// The number of rows in the fit that this many more would make due, or 0.
    pub fn fit_due_within(&self, rows: usize, width: usize) -> usize {
        self.early.as_ref().map_or(0, |early| {
            let (count, capacity) = (early.weights.len() + rows, self.capacity(width.max(1)));
            if count >= early.due_at.min(capacity) { count.min(capacity) } else { 0 }
        })
    }

    /// Ends a stride, in which the early rows may have been fitted.
    pub fn settle(&mut self, has_fitted: bool) {
        let Some(Early { points, weights, .. }) = &self.early else {
            return;
        };
        let count = weights.len();
        let has_faded = count > 0 && self.clock.horizon() < LEAST_REMEMBERED * self.seen as f64;
        if has_faded || count >= self.capacity(points.width()) {
            self.early = None;
        } else if let Some(early) = self.early.as_mut().filter(|_| has_fitted) {
            // Every row counts while there are hardly more than clusters.
            early.due_at = if count < self.clusters + 16 { count + 1 } else { 2 * count };
        }
    }

    pub fn advance(&mut self, now: Time) -> Result<Lapse> {
        let lapse = self.clock.advance(now)?;
        self.age(lapse);
        self.settle(false);
        Ok(lapse)
    }

    /// As [`Clock::merge`]. Early rows stay only if both have them.
    pub fn merge(&mut self, other: &Self) -> Result<(Lapse, f64)> {
        let (lapse, factor) = self.clock.merge(&other.clock)?;
        self.age(lapse);
        self.seen += other.seen;
        self.magnitude = self.magnitude.max(other.magnitude);
        match &other.early {
            Some(Early { points, weights, .. }) => {
                let weights: Vec<_> = weights.iter().map(|weight| weight * factor).collect();
                self.keep(&Rows::of_points(points, Some(&weights)));
            }
            None => self.early = None,
        }
        if self.early.as_ref().is_some_and(|early| early.weights.is_empty()) {
            self.early = None;
        }
        Ok((lapse, factor))
    }
}
