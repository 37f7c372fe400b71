//! One published clustering of a batch method: its predictor, under the labels that the stream knows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ClusterInfo, Label, Labels, NOISE, Predictor, Tracker};
use crate::base::{Control, Matrix, Points, Result};

#[derive(Serialize, Deserialize)]
pub struct Edition<Fitted> {
    pub fitted: Arc<Fitted>,
    /// The label for each of `fitted`'s own, which are *pieces*.
    pub(super) labels: Vec<Label>,
    /// In the order of their labels.
    pub(super) clusters: Vec<ClusterInfo>,
    /// What was clustered, unless that was the rows of a fit.
    pub(super) parts: Option<Parts>,
    /// Missing if labels are reused.
    pub(super) tracker: Option<Tracker>,
    /// If they are: for each, a placed point where its cluster has long been, unless that is its centre.
    pub(super) anchors: Vec<Option<Vec<f64>>>,
}

/// The subclusters of a digest, as they were clustered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parts {
    /// In the coordinates that users give.
    pub centers: Points,
    pub weights: Vec<f64>,
    pub labels: Vec<Label>,
}

impl<Fitted: Predictor> Edition<Fitted> {
    pub(super) fn is_sound(&self) -> bool {
        self.labels.len() == self.fitted.clusters().len()
            && self.clusters.is_sorted_by(|a, b| a.label < b.label)
            && self.clusters.iter().all(|cluster| (0..1 << 62).contains(&cluster.label))
            && self.clusters.iter().all(|cluster| [0, self.width()].contains(&cluster.center.len()))
            && self.parts.as_ref().is_none_or(|parts| parts.centers.is_sound(self.width()))
    }

    #[inline]
    pub fn label_of(&self, piece: Label) -> Label {
        self.labels.get(piece as usize).copied().unwrap_or(NOISE)
    }

    /// The living pieces, in the order of their labels.
    pub fn order(&self) -> Vec<usize> {
        let mut order =
            Vec::from_iter((0..self.labels.len()).filter(|&at| self.labels[at] != NOISE));
        order.sort_unstable_by_key(|&at| self.labels[at]);
        order
    }

    /// A point for each piece, as one for each cluster.
    pub fn arrange(&self, points: &Points) -> Points {
        let order = self.order().into_iter().filter(|&at| at < points.len());
        Points::collect(points.width(), order.map(|at| &points[at]))
    }

    pub(super) fn label(&self, matrix: Matrix, control: &Control) -> Result<Vec<Label>> {
        let mut labels = self.fitted.predict(matrix, control)?.into_long();
        labels.iter_mut().for_each(|label| *label = self.label_of(*label));
        Ok(labels)
    }
}

impl<Fitted: Predictor> Predictor for Edition<Fitted> {
    fn width(&self) -> usize {
        self.fitted.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        self.fitted.cycles(rows)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.label(matrix, control).map(Labels::Long)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.fitted.score(matrix, scores, control)?;
        if self.clusters.is_empty()
            && self.parts.as_ref().is_some_and(|parts| parts.weights.is_empty())
        {
            scores.fill(f64::NEG_INFINITY);
        }
        Ok(())
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.clusters.clone()
    }

    fn resolve(&self, label: Label) -> Result<Label> {
        self.tracker.as_ref().map_or(Ok(label), |tracker| tracker.resolve(label))
    }

    fn parts(&self) -> Option<&Parts> {
        self.parts.as_ref()
    }
}
