//! What happened to clusters during a call.

use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Born,
    Merged,
    Died,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Born => "born",
            Self::Merged => "merged",
            Self::Died => "died",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub cluster: u32,
    /// For a merge, the clusters that `cluster` absorbed.
    pub others: Vec<u32>,
    pub time: Time,
    /// The weight and centre of `cluster` just after the event.
    pub weight: f64,
    pub center: Vec<f64>,
}
