//! The parameters of a Gaussian mixture.

use serde::{Deserialize, Serialize};

use super::Prior;
use super::shape::Shape;
use crate::base::{Error, Points, Result, require};
use crate::distance::{Metric, Rows};
use crate::stream::Scatter;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub components: usize,
    pub covariance: Covariance,
    /// Added to every variance.
    pub ridge: f64,
    pub prior: Option<Prior>,
    pub start: Start,
    #[serde(deserialize_with = "crate::partition::read_starts")]
    pub starts: usize,
    pub given: Given,
    pub seed: u64,
    pub max_iterations: usize,
    /// Stop once an iteration changes the mean log-likelihood by less.
    pub tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Covariance {
    Full,
    Tied,
    Diag,
    Spherical,
}

impl Covariance {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "full" => Ok(Self::Full),
            "tied" => Ok(Self::Tied),
            "diag" => Ok(Self::Diag),
            "spherical" => Ok(Self::Spherical),
            _ => Err(Error::Invalid(format!("unknown covariance_type {name:?}"))),
        }
    }

    pub fn is_diagonal(self) -> bool {
        matches!(self, Self::Diag | Self::Spherical)
    }

    /// The number of covariances in a mixture of so many components.
    pub(super) fn count(self, components: usize) -> usize {
        if self == Self::Tied { 1 } else { components }
    }

    /// The numbers in one scatter.
    pub(super) fn size(self, width: usize) -> usize {
        if self.is_diagonal() { width } else { width.saturating_mul(width) }
    }

    /// The fewest rows that make a usable covariance.
    pub(super) fn least_rows(self, width: usize) -> f64 {
        if self.is_diagonal() { 4.0 } else { width as f64 + 2.0 }
    }

    /// The shape of scikit-learn's array of covariances.
    pub fn layout(self, components: usize, width: usize) -> Vec<usize> {
        match self {
            Self::Full => vec![components, width, width],
            Self::Tied => vec![width, width],
            Self::Diag => vec![components, width],
            Self::Spherical => vec![components],
        }
    }
}

/// Where the means start, unless they are given.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    KMeans,
    PlusPlus,
    Rows,
    RandomShares,
}

impl Start {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "kmeans" => Ok(Self::KMeans),
            "k-means++" => Ok(Self::PlusPlus),
            "random_from_data" => Ok(Self::Rows),
            "random" => Ok(Self::RandomShares),
            _ => Err(Error::Invalid(format!("unknown init_params {name:?}"))),
        }
    }
}

/// What the user fixed of the start. Each array is its shape and its values.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Given {
    pub weights: Option<(Vec<usize>, Vec<f64>)>,
    pub means: Option<(Vec<usize>, Vec<f64>)>,
    pub precisions: Option<(Vec<usize>, Vec<f64>)>,
    /// For a warm start, `precisions` holds covariances, and this is the objective reached so far.
    pub objective: Option<f64>,
}

/// The same, checked.
pub(super) struct Fixed<'a> {
    pub weights: Option<&'a [f64]>,
    pub means: Option<Points>,
    pub shapes: Option<Vec<Shape>>,
}

impl Settings {
    /// Checks what was given against the width of the rows.
    pub(super) fn fixed(&self, width: usize) -> Result<Fixed<'_>> {
        self.prior.as_ref().map_or(Ok(()), |prior| prior.check(width))?;
        let (count, given) = (self.components, &self.given);
        let weights = values_of("weights_init", &given.weights, &[count])?;
        if let Some(weights) = weights {
            let sum: f64 = weights.iter().sum();
            require!(
                weights.iter().all(|weight| *weight >= 0.0) && (sum - 1.0).abs() <= 1e-6,
                "weights_init must not be negative, and must sum to 1; its sum is {sum:?}"
            );
        }
        let means = values_of("means_init", &given.means, &[count, width])?
            .map(|values| Points::new(width, values.to_vec()));
        if let Some(means) = &means {
            Rows::part(means.as_matrix(), 0..count, Metric::Euclidean)
                .map_err(|error| error.about("means_init"))?;
        }
        let layout = self.covariance.layout(count, width);
        let shapes = values_of("precisions_init", &given.precisions, &layout)?.map(|values| {
            let each = values.chunks(values.len() / self.covariance.count(count));
            each.map(|values| self.given_shape(values, width)).collect::<Result<_>>()
        });
        Ok(Fixed { weights, means, shapes: shapes.transpose()? })
    }

    fn given_shape(&self, values: &[f64], width: usize) -> Result<Shape> {
        let repeated = values.iter().copied().cycle().take(self.covariance.size(width));
        let shape = Shape::of_given(Scatter(Points::new(width, repeated.collect())));
        let shape = match self.given.objective {
            Some(_) => shape,
            None => shape.and_then(|shape| Shape::of_given(shape.inverse())),
        };
        shape.ok_or_else(|| {
            Error::Invalid("precisions_init must be symmetric and positive-definite".into())
        })
    }
}

pub(super) fn values_of<'a>(
    name: &str,
    array: &'a Option<(Vec<usize>, Vec<f64>)>,
    expected: &[usize],
) -> Result<Option<&'a [f64]>> {
    let Some((shape, values)) = array else {
        return Ok(None);
    };
    require!(
        shape == expected && values.len() == shape.iter().product(),
        "{name} has shape {shape:?}, but these parameters and rows need {expected:?}"
    );
    require!(values.iter().all(|value| value.is_finite()), "{name} contains NaN or infinity");
    Ok(Some(values))
}
