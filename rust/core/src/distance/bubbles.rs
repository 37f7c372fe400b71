//! What the distance between two means says about the rows behind them (data bubbles: Breunig et
//! al., 2001). Rows are taken to spread evenly about their mean, in a given number of directions.
//!
//! All distances are squared, and between placed points. For a bubble of one row they are unchanged.

use serde::{Deserialize, Serialize};

use super::Metric;

/// A bubble's rim is at up to this many deviations along any direction. An even disc ends at 2, and the
/// rest keeps neighbouring cells, which are no discs, in touch.
const RIM: f64 = 2.25;

/// For rows that are each the mean of others.
pub struct Extents {
    /// The mean squared distance of those from each.
    pub variances: Vec<f64>,
    /// Their number.
    pub counts: Vec<f64>,
    /// The number of directions in which they vary.
    pub dimension: f64,
    /// The squared distance within which rows were put together.
    pub reach: f64,
}

impl Extents {
    pub fn bubble(&self, row: usize, weight: f64, metric: Metric) -> Bubble {
        let (variance, dimension) = (self.variances[row], self.dimension);
        // The farthest of a few rows is not as far out as that of many.
        let deviations = 0.75 * self.counts[row].max(1.0).log2().sqrt();
        Bubble {
            variance,
            grain: variance * weight.max(1.0).powf(-2.0 / dimension),
            rim: deviations.min(RIM) * (variance / dimension).sqrt(),
            length: if metric.is_on_sphere() { (1.0 - variance).max(1e-12).sqrt() } else { 1.0 },
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Bubble {
    pub variance: f64,
    /// Half the squared distance from a row to its nearest in the bubble.
    grain: f64,
    rim: f64,
    /// On a sphere, how far from its middle the mean is, before it is moved out to the surface.
    length: f64,
}

impl Bubble {
    pub const ROW: Self = Self { variance: 0.0, grain: 0.0, rim: 0.0, length: 1.0 };

    /// Between the means, given that between the centres.
    #[inline]
    fn between_means(self, other: Self, squared: f64) -> f64 {
        (self.length - other.length).powi(2) + self.length * other.length * squared
    }

    /// Between a row of each, on average.
    #[inline]
    pub fn typical(self, other: Self, squared: f64) -> f64 {
        self.between_means(other, squared) + (self.variance + other.variance)
    }

    /// Between their nearest rows.
    #[inline]
    pub fn gap(self, other: Self, squared: f64) -> f64 {
        let (squared, rims) = (self.between_means(other, squared), self.rim + other.rim);
        let open = if rims > 0.0 { (squared.sqrt() - rims).max(0.0).powi(2) } else { squared };
        open + (self.grain + other.grain)
    }

    /// The farthest that their centres can be for their rims to be within a length.
    pub fn farthest(self, other: Self, clearance: f64) -> f64 {
        let means = (clearance + (self.rim + other.rim)).powi(2);
        (means - (self.length - other.length).powi(2)).max(0.0) / (self.length * other.length)
    }

    /// The share of another's weight that lies among its rows and those of the `last` bubble around
    /// it, as if both were Gaussian. Subclusters that were halved, or have drifted, overlap a good deal.
    pub fn overlap(self, last: (Self, f64), (other, squared): (Self, f64), dimension: f64) -> f64 {
        let both = self.variance + other.variance;
        let exponent =
            (self.typical(last.0, last.1) / both).ln() - self.between_means(other, squared) / both;
        if both > 0.0 { (0.5 * dimension * exponent).exp().min(1.0) } else { 0.0 }
    }

    /// The core distance of its rows. The weight that is wanted is a `share` of all that lies around
    /// it up to and with the `last` bubble.
    pub fn core(self, (last, squared): (Self, f64), share: f64, dimension: f64) -> f64 {
        let all = self.typical(last, squared);
        (all * share.min(1.0).powf(2.0 / dimension)).max(self.gap(last, squared)).min(all)
    }
}
