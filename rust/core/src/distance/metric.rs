//! The metrics. Each places rows in a space, and is a rising function of a [`Norm`] there.
//!
//! Cosine places them on the unit sphere, and the two metrics of the globe on the unit sphere in
//! three dimensions. Searches work on the *reduced* distance, which spares the function.

use std::borrow::Cow;
use std::f64::consts::{FRAC_PI_2, TAU};

use serde::{Deserialize, Serialize};

use super::{Norm, Row, exact};
use crate::base::{Error, Points, Result, require};

/// The mean radius of the Earth, in metres.
const EARTH: f64 = 6_371_008.8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    Euclidean,
    /// One minus the cosine, which is half the squared distance between unit vectors.
    Cosine,
    Manhattan,
    Chebyshev,
    Minkowski(f64),
    /// Latitude and longitude in radians, and the angle between them.
    Haversine,
    /// Latitude and longitude in degrees, and metres along the surface.
    Geo,
}

impl Metric {
    /// `power` matters to Minkowski's metric alone.
    pub fn named(name: &str, power: f64) -> Result<Self> {
        Ok(match (name, power) {
            ("euclidean", _) | ("minkowski", 2.0) => Self::Euclidean,
            ("manhattan", _) | ("minkowski", 1.0) => Self::Manhattan,
            ("chebyshev", _) | ("minkowski", f64::INFINITY) => Self::Chebyshev,
            ("minkowski", _) => {
                require!(Self::Minkowski(power).is_sound(), "p must be at least 1; got {power}");
                Self::Minkowski(power)
            }
            ("cosine", _) => Self::Cosine,
            ("haversine", _) => Self::Haversine,
            ("geo", _) => Self::Geo,
            _ => return Err(Error::Invalid(format!("unknown metric {name:?}"))),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Euclidean => "euclidean",
            Self::Cosine => "cosine",
            Self::Manhattan => "manhattan",
            Self::Chebyshev => "chebyshev",
            Self::Minkowski(_) => "minkowski",
            Self::Haversine => "haversine",
            Self::Geo => "geo",
        }
    }

    pub fn is_sound(self) -> bool {
        !matches!(self, Self::Minkowski(power) if !(1.0..f64::INFINITY).contains(&power))
    }

    pub fn norm(self) -> Norm {
        match self {
            Self::Manhattan => Norm::Sum,
            Self::Chebyshev => Norm::Largest,
            Self::Minkowski(power) => Norm::Power(power),
            _ => Norm::Squares,
        }
    }

    pub fn is_on_globe(self) -> bool {
        matches!(self, Self::Haversine | Self::Geo)
    }

    pub fn is_on_sphere(self) -> bool {
        self == Self::Cosine || self.is_on_globe()
    }

    /// One checked row, placed.
    #[inline]
    pub fn place(self, row: &[f64]) -> Cow<'_, [f64]> {
        match row.len() {
            2 if self.is_on_globe() => self.lift(row.into()).to_vec().into(),
            1.. if self == Self::Cosine => self.position_of(row).into(),
            _ => row.into(),
        }
    }

    /// The coordinates that a row of `width` has once it is placed.
    pub fn placed_width(self, width: usize) -> usize {
        if self.is_on_globe() { 3 } else { width }
    }

    fn radians_per_unit(self) -> f64 {
        if self == Self::Geo { 1f64.to_radians() } else { 1.0 }
    }

    /// Refuses a row that is no place on the globe.
    pub(super) fn check_place(self, index: usize, row: Row) -> Result<()> {
        // Float32 rounds a right angle up.
        const LEEWAY: f64 = 1.0 + 1e-7;
        let (latitude, longitude) = (row.at(0), row.at(1));
        if self == Self::Geo {
            require!(
                latitude.abs() <= 90.0,
                "row {index} of X has latitude {latitude:?}, outside -90 to 90; rows must be \
                 (latitude, longitude) in degrees"
            );
        } else {
            require!(
                latitude.abs() <= FRAC_PI_2 * LEEWAY && longitude.abs() <= TAU * LEEWAY,
                "row {index} of X, ({latitude:?}, {longitude:?}), is no latitude and longitude in \
                 radians; for degrees and metres, use metric=\"geo\""
            );
        }
        Ok(())
    }

    /// A latitude and longitude as a unit vector.
    pub(super) fn lift(self, row: Row) -> [f64; 3] {
        let (up, out) = (row.at(0) * self.radians_per_unit()).sin_cos();
        let (east, front) = (row.at(1) * self.radians_per_unit()).sin_cos();
        [out * front, out * east, up]
    }

    /// The distance that users see.
    #[inline(always)]
    pub fn of_reduced(self, reduced: f64) -> f64 {
        let angle = || 2.0 * (0.5 * reduced.sqrt()).min(1.0).asin();
        match self {
            Self::Euclidean => reduced.sqrt(),
            Self::Cosine => (0.5 * reduced).min(2.0),
            Self::Haversine => angle(),
            Self::Geo => EARTH * angle(),
            _ => reduced,
        }
    }

    /// The largest reduced distance that users see as at most `radius`, which is not negative. So a
    /// radius includes whatever was reported to lie at that distance.
    pub fn limit(self, radius: f64) -> f64 {
        // Floats that are not negative sort like their bits.
        let (mut within, mut beyond) = (0, f64::INFINITY.to_bits());
        // Most metrics are their norm, and these two trials then leave only a few more.
        let plain = self.norm().reduced(radius).to_bits();
        let mut trials = [plain.saturating_sub(2), plain.saturating_add(2)].into_iter();
        while beyond - within > 1 {
            let trial = trials.find(|trial| (within + 1..beyond).contains(trial));
            let middle = trial.unwrap_or(within.midpoint(beyond));
            match self.of_reduced(f64::from_bits(middle)) <= radius {
                true => within = middle,
                false => beyond = middle,
            }
        }
        f64::from_bits(within)
    }

    /// The distance that users see between `row` and a point at this reduced distance from it.
    #[inline(always)]
    pub fn distance(self, row: Row, reduced: f64) -> f64 {
        if row.has_no_direction() { 1.0 } else { self.of_reduced(reduced) }
    }

    /// What such a row adds to the inertia, for each unit of its weight.
    #[inline(always)]
    pub fn cost(self, row: Row, squared: f64) -> f64 {
        if self == Self::Cosine { self.distance(row, squared) } else { squared }
    }

    /// The placed point that best stands for rows with this mean, or `None` if all are as good.
    #[inline]
    pub fn center_of(self, mean: &[f64]) -> Option<Row<'_>> {
        let row = Row::from(mean);
        if self.is_on_sphere() {
            Some(exact::to_unit_length(row)).filter(|row| !row.has_no_direction())
        } else {
            Some(row)
        }
    }

    /// The centres of groups with these means. A mean that has none stands for itself.
    pub fn centers_of<'a>(self, width: usize, means: impl Iterator<Item = &'a [f64]>) -> Points {
        let mut centers = Points::zeros(width, 0);
        means.for_each(|mean| self.center_of(mean).unwrap_or(mean.into()).copy_to(centers.grow()));
        centers
    }

    /// The centre of rows with this mean, in the coordinates that users give.
    pub fn position_of(self, mean: &[f64]) -> Vec<f64> {
        match *mean {
            [front, east, up] if self.is_on_globe() => {
                [up.atan2(front.hypot(east)), east.atan2(front)]
                    .map(|angle| angle / self.radians_per_unit())
                    .to_vec()
            }
            _ => self.centers_of(mean.len(), [mean].into_iter())[0].to_vec(),
        }
    }

    /// The squared distance up to which points count as equal: the error of normalising them.
    pub fn resolution(self) -> f64 {
        if self == Self::Cosine { (64.0 * f64::EPSILON).powi(2) } else { 0.0 }
    }

    /// The typical distance of rows from their centre, given their total variance: the root mean
    /// square for Euclidean distance and on the globe, and the mean for cosine.
    pub fn spread(self, variance: f64) -> f64 {
        match self {
            Self::Cosine => variance / (1.0 + (1.0 - variance).max(0.0).sqrt()),
            Self::Haversine | Self::Geo => self.of_reduced(variance),
            _ => variance.sqrt(),
        }
    }
}
