//! The parameters of the k-means family.

use serde::{Deserialize, Serialize};

use crate::base::{Points, Result, require};
use crate::distance::{Metric, Rows, check_count};
use crate::partition::Seeding;
use crate::partition::lloyd::Lloyd;
use crate::partition::seeding::check_start;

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

    /// Lloyd's iteration under these settings, for at most so many passes.
    pub(super) fn iterations(&self, most: usize) -> Lloyd {
        Lloyd { metric: self.metric, max_iterations: most, tolerance: self.tolerance }
    }

    /// The rows with weight that a first chunk needs to place all centres at once.
    pub(super) fn rows_to_begin(&self) -> usize {
        if self.init.is_given() { 1 } else { self.clusters.max(2) }
    }

    /// One of the given starts, as the metric places it. Its shape must have been checked.
    pub(super) fn given_start(&self, index: usize) -> Result<Points> {
        let start = self.init.given()[index].as_matrix();
        Ok(Rows::part(start, 0..self.clusters, self.metric)?.gather(0..self.clusters))
    }

    pub fn check(&self) -> Result<()> {
        require!(
            (1..=i32::MAX as usize).contains(&self.clusters),
            "n_clusters must be between 1 and {}",
            i32::MAX
        );
        require!(
            matches!(self.metric, Metric::Euclidean | Metric::Cosine),
            "k-means has no such metric"
        );
        require!(self.init.starts() > 0, "n_init must be at least 1");
        Ok(())
    }

    pub fn is_sound(&self) -> bool {
        self.check().is_ok() && self.init.given().iter().all(|it| it.is_sound(it.width()))
    }

    /// Refuses given centres that do not suit rows of this width.
    pub fn check_starts(&self, width: usize) -> Result<()> {
        let check = |start| check_start(start, (self.clusters, width), self.metric);
        self.init.given().iter().try_for_each(check)
    }

    pub fn check_count(&self, rows: usize) -> Result<()> {
        check_count(rows, self.clusters)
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
    Seeded {
        seeding: Seeding,
        #[serde(deserialize_with = "crate::partition::read_starts")]
        starts: usize,
    },
    Given(Vec<Points>),
}

impl Init {
    pub fn is_given(&self) -> bool {
        matches!(self, Self::Given(_))
    }

    pub fn given(&self) -> &[Points] {
        if let Self::Given(starts) = self { starts } else { &[] }
    }

    pub fn starts(&self) -> usize {
        match self {
            Self::Seeded { starts, .. } => *starts,
            Self::Given(starts) => starts.len(),
        }
    }
}
