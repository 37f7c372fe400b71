//! The conjugate prior: Dirichlet on the weights, and normal-inverse-Wishart on each component.
//!
//! What the user leaves open follows the rows, much as in Fraley and Raftery (2007).

use serde::{Deserialize, Serialize};

use super::Gaussians;
use super::settings::values_of;
use super::shape::Shape;
use crate::base::{Points, Result, require};
use crate::stream::{Ellipsoid, Scatter, difference};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prior {
    /// At least 1.
    pub concentration: f64,
    /// The number of rows that `mean` is worth.
    pub mean_weight: f64,
    pub freedom: Option<f64>,
    /// These two are a shape and its values.
    pub mean: Option<(Vec<usize>, Vec<f64>)>,
    /// A number, a diagonal or a matrix.
    pub scale: Option<(Vec<usize>, Vec<f64>)>,
}

/// A prior with nothing left open, in the unit of the stored weights.
pub struct Belief {
    /// The weight that each component has without any row.
    pub bonus: f64,
    pub mean: Vec<f64>,
    pub mean_weight: f64,
    pub scatter: Scatter,
    /// The weight with which a covariance is drawn to `scatter`, and its rise for each mean.
    pub scatter_weight: f64,
    pub unit: f64,
}

impl Prior {
    pub(super) fn check(&self, width: usize) -> Result<()> {
        let is_bounded = |values: &[f64], most: f64| values.iter().all(|value| value.abs() <= most);
        let mean = values_of("the mean of prior", &self.mean, &[width])?;
        require!(is_bounded(mean.unwrap_or(&[]), 1e100), "the mean of prior is beyond 1e100");
        require!(
            self.freedom.is_none_or(|freedom| freedom > width as f64 - 1.0),
            "degrees_of_freedom of prior must be more than {}, for rows of {width} features",
            width - 1
        );
        let rank = self.scale.as_ref().map_or(0, |(shape, _)| shape.len().min(2));
        if let Some(values) = values_of("the scale of prior", &self.scale, &vec![width; rank])? {
            require!(
                is_bounded(values, 1e200) && Shape::of_given(scatter_of(values, width)).is_some(),
                "the scale of prior must be symmetric, positive-definite and at most 1e200"
            );
        }
        Ok(())
    }

    /// The prior for a mixture with these moments, of which there is at least one.
    pub(super) fn settle(&self, moments: &[&Ellipsoid], unit: f64) -> Belief {
        let mut all = moments[0].along_axes();
        moments[1..].iter().for_each(|other| all.absorb(&other.along_axes()));
        let width = all.mean.len();
        let given = self.scale.as_ref().map(|(_, values)| scatter_of(values, width));
        let scale = given.unwrap_or_else(|| {
            // Each component is expected to fill its share of the volume.
            let share = (moments.len() as f64).powf(-2.0 / width as f64);
            all.scatter.times(if all.weight > 0.0 { share / all.weight } else { 0.0 })
        });
        let mut scatter = Scatter::zero(width, moments[0].scatter.is_diagonal());
        match scatter.is_diagonal() == scale.is_diagonal() {
            true => scatter.add(unit, &scale),
            false => scatter.add_diagonal(unit, scale.diagonal()),
        }
        Belief {
            bonus: unit * (self.concentration - 1.0),
            mean: self.mean.as_ref().map_or(all.mean, |(_, values)| values.clone()),
            mean_weight: unit * self.mean_weight,
            scatter,
            scatter_weight: unit
                * (self.freedom.unwrap_or(width as f64 + 2.0) + width as f64 + 1.0),
            unit,
        }
    }
}

fn scatter_of(values: &[f64], width: usize) -> Scatter {
    Scatter(Points::new(
        width,
        values.iter().copied().cycle().take(values.len().max(width)).collect(),
    ))
}

impl Belief {
    /// The log density of a mixture's parameters, up to a constant.
    pub fn log_density(&self, mixture: &Gaussians) -> f64 {
        let scatter = self.scatter.completed();
        let of_covariances = mixture.shapes.iter().map(|shape| {
            let inverse = shape.inverse();
            let products = inverse.0.values().iter().zip(scatter.values()).map(|(a, b)| a * b);
            self.scatter_weight * shape.log_determinant + products.sum::<f64>()
        });
        let of_means = mixture.means.iter().enumerate().map(|(label, mean)| {
            let shape = mixture.shape(label);
            self.unit * shape.log_determinant
                + self.mean_weight * shape.squared_length(&difference(mean, &self.mean))
        });
        let of_weights = mixture.weights.iter().map(|weight| weight.max(f64::MIN_POSITIVE).ln());
        self.bonus * of_weights.sum::<f64>() - 0.5 * of_covariances.chain(of_means).sum::<f64>()
    }
}
