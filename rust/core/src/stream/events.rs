//! What happened to clusters during a call.

use serde::{Deserialize, Serialize};

use super::{Clock, ClusterInfo, Group, Label, Time};
use crate::distance::Metric;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Born,
    Merged,
    Split,
    Died,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Born => "born",
            Self::Merged => "merged",
            Self::Split => "split",
            Self::Died => "died",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub cluster: Label,
    /// The clusters that `cluster` absorbed, or that split from it.
    pub others: Vec<Label>,
    pub time: Time,
    /// The weight and centre of `cluster` just after the event.
    pub weight: f64,
    pub center: Vec<f64>,
}

impl Event {
    /// The birth of a cluster in a model that has no clock.
    pub fn of_fit(ClusterInfo { label, weight, center, .. }: ClusterInfo) -> Self {
        let time = Time { value: 0.0, is_date: false };
        Self { kind: EventKind::Born, cluster: label, others: Vec::new(), time, weight, center }
    }
}

/// An event among a fixed number of clusters, before it has a time.
pub struct Shift {
    kind: EventKind,
    cluster: usize,
    absorbed: Option<usize>,
    weight: f64,
    mean: Vec<f64>,
}

impl Shift {
    /// `rows` are those of the cluster just afterwards.
    pub fn new(kind: EventKind, cluster: usize, absorbed: Option<usize>, rows: Group) -> Self {
        Self { kind, cluster, absorbed, weight: rows.weight, mean: rows.mean.to_vec() }
    }

    pub fn event(self, clock: &Clock, metric: Metric) -> Event {
        Event {
            kind: self.kind,
            cluster: self.cluster as Label,
            others: self.absorbed.into_iter().map(|label| label as Label).collect(),
            time: clock.now(),
            weight: self.weight / clock.unit(),
            center: metric.position_of(&self.mean),
        }
    }
}
