//! What makes a point a core: enough weight within a distance, its own included.
//!
//! Weights are added as integers, called *mass*, so that a sum depends on neither the order of its
//! terms nor those that came and went. A mass is rounded up, by under 2e-12 of the threshold.

use serde::{Deserialize, Serialize};

use crate::base::{Result, require};
use crate::distance::{Metric, Row};
use crate::neighbors::dynamic::Crowding;

const THRESHOLD_BITS: u32 = 40;
/// The mass near a point is counted up to here. Any less than all of it is a lower bound still.
pub const MOST_SUPPORT: u64 = 1 << 62;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PointType {
    Noise,
    Border,
    Core,
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub metric: Metric,
    /// `eps` as a reduced distance.
    pub limit: f64,
    /// The mass that makes a core.
    pub threshold: u64,
    /// The mass of a weight of 1.
    pub unit: u64,
    /// A zero row is at cosine distance 1 from everything. The origin stands in for it once `eps`
    /// reaches that, and until then it is near nothing.
    isolates_blanks: bool,
}

impl Rule {
    pub fn new(metric: Metric, eps: f64, min_samples: u64) -> Result<Self> {
        require!(eps > 0.0 && metric.is_sound(), "eps must be positive");
        require!(
            (1..1 << THRESHOLD_BITS).contains(&min_samples),
            "min_samples must be at least 1, and below 2**{THRESHOLD_BITS}"
        );
        let unit = 1 << (THRESHOLD_BITS - 1 - min_samples.ilog2());
        let (limit, threshold) = (metric.limit(eps), min_samples * unit);
        Ok(Self { metric, limit, threshold, unit, isolates_blanks: eps < 1.0 })
    }

    #[inline(always)]
    pub fn mass(&self, weight: f64) -> u64 {
        if weight == 1.0 {
            return self.unit;
        }
        ((weight * self.unit as f64).ceil() as u64).min(self.threshold)
    }

    /// Whether a row has no neighbour, wherever others lie. Indexes leave it out.
    #[inline(always)]
    pub fn isolates(&self, row: Row) -> bool {
        self.isolates_blanks && row.has_no_direction()
    }

    /// Whether zero rows are near everything.
    pub fn links_blanks(&self) -> bool {
        self.metric == Metric::Cosine && !self.isolates_blanks
    }

    pub fn crowding(&self) -> Crowding {
        Crowding { norm: self.metric.norm(), limit: self.limit, mass: self.threshold }
    }
}
