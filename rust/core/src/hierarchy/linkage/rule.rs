//! The linkages, as rules for the distance from a merged cluster (Lance and Williams, 1967).

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};
use crate::distance::{larger, smaller};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Linkage {
    Single,
    Complete,
    Average,
    Weighted,
    Ward,
    Centroid,
    Median,
}

impl Linkage {
    pub fn named(name: &str) -> Result<Self> {
        use Linkage::*;
        let known = [Single, Complete, Average, Weighted, Ward, Centroid, Median]
            .into_iter()
            .find(|it| it.name() == name);
        known.ok_or_else(|| Error::Invalid(format!("unknown linkage {name:?}")))
    }

    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Such linkages work on squared distances.
    pub(super) fn needs_centroids(self) -> bool {
        matches!(self, Self::Ward | Self::Centroid | Self::Median)
    }

    /// Whether a merge brings no cluster nearer than its two sides were. Two clusters that are each
    /// other's nearest can then be merged at once.
    pub(super) fn is_monotone(self) -> bool {
        !matches!(self, Self::Centroid | Self::Median)
    }

    /// How much the second of two clusters of these weights counts in their union.
    #[inline(always)]
    pub(super) fn share(self, [first, second]: [f64; 2]) -> f64 {
        if matches!(self, Self::Weighted | Self::Median) { 0.5 } else { second / (first + second) }
    }

    /// The squared distance between two centroids, over the sum of their slacks, is that between
    /// their clusters.
    #[inline(always)]
    pub(super) fn slack(self, weight: f64) -> f64 {
        if self == Self::Ward { (0.5 / weight).min(1e300) } else { 0.5 }
    }

    /// For linkages without centroids: the distance from a union, given those from its sides.
    #[inline(always)]
    pub(super) fn blend(self, [first, second]: [f64; 2], share: f64) -> f64 {
        match self {
            Self::Single => smaller(first, second),
            Self::Complete => larger(first, second),
            _ => first * (1.0 - share) + second * share,
        }
    }

    /// The same for any linkage. The sides were `apart`, and the other cluster has `weight`.
    #[inline(always)]
    pub(super) fn update(
        self,
        distances: [f64; 2],
        weights: [f64; 2],
        apart: f64,
        weight: f64,
    ) -> f64 {
        let share = self.share(weights);
        let found = match self {
            Self::Ward => {
                let total = weights[0] + weights[1] + weight;
                let pulls = [0, 1].map(|side| (weights[side] + weight) / total * distances[side]);
                pulls[0] + pulls[1] - weight / total * apart
            }
            Self::Centroid | Self::Median => {
                self.blend(distances, share) - share * (1.0 - share) * apart
            }
            _ => self.blend(distances, share),
        };
        larger(found, 0.0)
    }
}
