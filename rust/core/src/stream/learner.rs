//! The two halves of every model: a learner with one writer, and the predictor that it publishes.

use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterInfo, Event, Label, NOISE, Parts, Time, Timestamps};
use crate::base::{Control, Error, Matrix, Result, require};
use crate::distance::Cloud;

/// The arguments of one learning call, not yet checked.
#[derive(Clone, Copy)]
pub struct Chunk<'a, M = Matrix<'a>> {
    pub matrix: M,
    pub weights: Option<&'a [f64]>,
    pub timestamps: Option<Timestamps<'a>>,
    /// Models that keep no rows ignore them.
    pub ids: Option<&'a [i64]>,
}

impl<'a> Chunk<'a> {
    pub fn plain(matrix: Matrix<'a>, weights: Option<&'a [f64]>) -> Self {
        Self { matrix, weights, timestamps: None, ids: None }
    }
}

impl<'a, M> Chunk<'a, M> {
    /// The same with its rows in another form.
    #[inline]
    pub fn with<N>(self, matrix: N) -> Chunk<'a, N> {
        Chunk { matrix, weights: self.weights, timestamps: self.timestamps, ids: self.ids }
    }
}

/// Labels that are never reused can outgrow 32 bits. Those of a fixed number of clusters cannot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Labels {
    Short(Vec<i32>),
    Long(Vec<Label>),
}

impl Labels {
    pub fn into_long(self) -> Vec<Label> {
        match self {
            Self::Short(labels) => labels.into_iter().map(Label::from).collect(),
            Self::Long(labels) => labels,
        }
    }

    pub fn first(&self) -> Label {
        match self {
            Self::Short(labels) => labels[0].into(),
            Self::Long(labels) => labels[0],
        }
    }
}

/// What a learning call reports.
pub struct Outcome<L = Labels> {
    /// The label of each row once the whole chunk is learned, or -1.
    pub labels: L,
    pub events: Vec<Event>,
}

impl Outcome {
    /// For rows of which nothing was learned.
    pub fn noise(rows: usize) -> Self {
        Self { labels: Labels::Long(vec![NOISE; rows]), events: Vec::new() }
    }
}

impl From<Outcome> for Outcome<LazyLabels> {
    #[inline]
    fn from(Outcome { labels, events }: Outcome) -> Self {
        Self { labels: LazyLabels::Known(labels), events }
    }
}

#[derive(Clone)]
pub enum LazyLabels {
    Known(Labels),
    /// What a predictor gives for a copy of the rows.
    Pending(Arc<dyn Predictor>, Arc<Cloud<'static>>),
}

impl LazyLabels {
    pub fn cycles(&self) -> usize {
        match self {
            Self::Known(_) => 0,
            Self::Pending(predictor, rows) => predictor.cycles(rows.len()),
        }
    }

    pub fn resolve(self, control: &Control) -> Result<Labels> {
        match self {
            Self::Known(labels) => Ok(labels),
            Self::Pending(predictor, rows) => predictor.predict(rows.given(), control),
        }
    }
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

    /// Roughly the most cycles that learning a chunk can take. An advance is a chunk with one
    /// timestamp and no row.
    fn cycles(&self, chunk: Chunk) -> usize;

    /// Learns all rows as one batch. The learner must be new.
    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome>;

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome>;

    /// As [`Self::learn`], for a caller who may never ask for the labels.
    fn learn_lazily(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome<LazyLabels>> {
        self.learn(chunk, control).map(Outcome::from)
    }

    /// Moves the clock forward without data.
    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>>;

    /// Brings the predictor up to date, if it can be behind.
    fn refresh(&mut self, _: &Control) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    /// Absorbs a learner of the same kind and settings.
    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>>;

    /// Whether a learner read from a file upholds the invariants that its methods rely on.
    fn is_sound(&self) -> bool;
}

/// The other learner of a merge.
pub fn same_kind<T: Learner>(other: &dyn Learner) -> Result<&T> {
    let other = (other as &dyn Any).downcast_ref();
    other.ok_or_else(|| Error::Invalid("the models differ in kind".into()))
}

/// Refuses to merge a model of another width. Ours may have none yet.
pub fn check_widths(ours: Option<usize>, theirs: usize) -> Result<()> {
    let ours = ours.unwrap_or(theirs);
    require!(ours == theirs, "the other model has {theirs} features, but this one has {ours}");
    Ok(())
}

/// The immutable half. A row's answer never depends on the rows beside it.
pub trait Predictor: Any + Send + Sync {
    fn width(&self) -> usize;

    /// Roughly the cycles that the answers for this many rows take.
    fn cycles(&self, rows: usize) -> usize;

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels>;

    /// The label of a matrix of one row, for which some models need no allocation.
    fn predict_one(&self, row: Matrix, control: &Control) -> Result<Label> {
        Ok(self.predict(row, control)?.first())
    }

    /// How typical each row is. Lower is more anomalous.
    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()>;

    fn clusters(&self) -> Vec<ClusterInfo>;

    /// What a label from an earlier version stands for now.
    fn resolve(&self, label: Label) -> Result<Label> {
        Ok(label)
    }

    /// The subclusters that were clustered, if any.
    fn parts(&self) -> Option<&Parts> {
        None
    }
}
