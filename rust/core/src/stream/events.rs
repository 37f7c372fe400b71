//! What happened to clusters during a call.

use serde::{Deserialize, Serialize};

use super::{Label, Time};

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
