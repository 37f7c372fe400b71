//! The parameters of the k-means family.

use serde::{Deserialize, Serialize};

use crate::base::Points;
use crate::distance::Metric;
use crate::partition::Seeding;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub clusters: usize,
    pub metric: Metric,
    pub method: Method,
    pub init: Init,
    pub seed: u64,
    pub max_iterations: usize,
    pub tolerance: f64,
    /// Whether a centre may jump to a place where it lowers the cost.
    pub relocates: bool,
}

impl Settings {
    /// The defaults of `KMeans`, for methods that build on it.
    pub fn lloyd(clusters: usize, init: Init, seed: u64) -> Self {
        let (metric, method) = (Metric::Euclidean, Method::Lloyd);
        Self {
            clusters,
            metric,
            method,
            init,
            seed,
            max_iterations: 300,
            tolerance: 1e-4,
            relocates: true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// Fits by Lloyd's iteration, and continues with an update for each chunk.
    Lloyd,
    /// Fits on random batches, and continues with an update for each chunk.
    MiniBatch(MiniBatches),
    /// An update for each row, in a fit too.
    Online,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MiniBatches {
    pub size: usize,
    /// The number of rows that seeding looks at.
    pub seeding_size: usize,
    /// The number of steps without improvement that ends a fit.
    pub patience: Option<usize>,
}

/// Where fits start. The best result wins.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    Seeded { seeding: Seeding, starts: usize },
    Given(Vec<Points>),
}

impl Init {
    pub fn starts(&self) -> usize {
        match self {
            Self::Seeded { starts, .. } => *starts,
            Self::Given(starts) => starts.len(),
        }
    }
}
