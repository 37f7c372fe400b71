//! The two halves of every model: a learner with one writer, and the predictor that it publishes.

use std::any::Any;
use std::sync::Arc;

use super::{Event, Time, Timestamps};
use crate::base::{Control, Matrix, Result};

/// The arguments of one learning call, not yet checked.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub matrix: Matrix<'a>,
    pub weights: Option<&'a [f64]>,
    pub timestamps: Option<Timestamps<'a>>,
}

/// What a learning call reports.
#[derive(Default)]
pub struct Outcome {
    /// The label of each row once the whole chunk is learned, or -1.
    pub labels: Vec<i32>,
    pub events: Vec<Event>,
}

pub struct ClusterInfo {
    pub label: u32,
    pub weight: f64,
    pub center: Vec<f64>,
    pub spread: f64,
}

/// The mutable half.
///
/// Every method checks its arguments before it changes anything, so only a cancellation can leave
/// a learner half-way. A caller that allows cancellation therefore works on a clone.
pub trait Learner: Any + Send {
    /// The current version, or `None` while there is nothing to predict with.
    ///
    /// The learner updates it in place while nobody else holds it, and copies it first otherwise.
    fn predictor(&self) -> Option<Arc<dyn Predictor>>;

    /// The number of rows learned so far, whatever their weight.
    fn seen(&self) -> u64;

    /// Roughly the most cycles that learning a matrix of this shape can take.
    fn cycles(&self, matrix: Matrix) -> usize;

    /// Learns all rows as one batch. The learner must be new.
    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome>;

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome>;

    /// Moves the clock forward without data.
    fn advance(&mut self, now: Time) -> Result<Vec<Event>>;

    /// Absorbs a learner of the same kind and settings.
    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>>;

    /// Whether a learner read from a file upholds the invariants that its methods rely on.
    fn is_sound(&self) -> bool;
}

/// The immutable half. A row's answer never depends on the rows beside it.
pub trait Predictor: Any + Send + Sync {
    fn width(&self) -> usize;

    /// Roughly the cycles that an answer for one row takes.
    fn cycles_per_row(&self) -> usize;

    fn predict(&self, matrix: Matrix, labels: &mut [i32], control: &Control) -> Result<()>;

    /// How typical each row is. Lower is more anomalous.
    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()>;

    fn clusters(&self) -> Vec<ClusterInfo>;
}
