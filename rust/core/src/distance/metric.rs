//! The metrics, each as a function of a squared Euclidean distance.

use serde::{Deserialize, Serialize};

use super::{Row, exact};
use crate::base::{Error, Points, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Euclidean,
    /// One minus the cosine, which is half the squared distance between unit vectors.
    Cosine,
}

impl Metric {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "euclidean" | "l2" => Ok(Self::Euclidean),
            "cosine" => Ok(Self::Cosine),
            _ => Err(Error::Invalid(format!("unknown metric {name:?}"))),
        }
    }

    /// The distance that users see between `row` and a point at this squared distance from it.
    #[inline(always)]
    pub fn distance(self, row: Row, squared: f64) -> f64 {
        match self {
            Self::Euclidean => squared.sqrt(),
            Self::Cosine => self.cost(row, squared),
        }
    }

    /// What such a row adds to the inertia, for each unit of its weight.
    #[inline(always)]
    pub fn cost(self, row: Row, squared: f64) -> f64 {
        match self {
            Self::Euclidean => squared,
            Self::Cosine if row.has_no_direction() => 1.0,
            Self::Cosine => (0.5 * squared).min(2.0),
        }
    }

    /// The point that best stands for rows with this mean, or `None` if every point is as good.
    #[inline]
    pub fn center_of(self, mean: &[f64]) -> Option<Row<'_>> {
        let row = Row::from(mean);
        match self {
            Self::Euclidean => Some(row),
            Self::Cosine => Some(exact::to_unit_length(row)).filter(|row| !row.has_no_direction()),
        }
    }

    /// The centres of groups with these means. A mean that has none stands for itself.
    pub fn centers_of<'a>(self, width: usize, means: impl Iterator<Item = &'a [f64]>) -> Points {
        let mut centers = Points::zeros(width, 0);
        means.for_each(|mean| self.center_of(mean).unwrap_or(mean.into()).copy_to(centers.grow()));
        centers
    }

    /// The squared distance up to which points count as equal: the error of normalising them.
    pub fn resolution(self) -> f64 {
        match self {
            Self::Euclidean => 0.0,
            Self::Cosine => (64.0 * f64::EPSILON).powi(2),
        }
    }

    /// The typical distance of rows from their centre, given their total variance: the root mean
    /// square for Euclidean distance, and the mean for cosine.
    pub fn spread(self, variance: f64) -> f64 {
        match self {
            Self::Euclidean => variance.sqrt(),
            Self::Cosine => variance / (1.0 + (1.0 - variance).max(0.0).sqrt()),
        }
    }
}
