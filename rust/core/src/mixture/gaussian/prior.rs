//! The conjugate prior: Dirichlet on the weights, and normal-inverse-Wishart on each component.
//!
//! What the user leaves open follows the rows, much as in Fraley and Raftery (2007).

use serde::{Deserialize, Serialize};

use super::Gaussians;
use super::settings::values_of;
use super::shape::Shape;
use crate::base::{Control, Points, Result, require};
use crate::distance::Rows;
use crate::stream::{Question, Scatter, Table, difference};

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

    /// The same with nothing left open, for a mixture of some rows.
    pub(super) fn completed(
        &self,
        (table, width): (&impl Table, usize),
        components: usize,
        control: &Control,
    ) -> Result<Self> {
        let Bulk { means: mean, variances } = Bulk::of(table, width, control)?;
        // Each component is expected to fill its share of the volume.
        let share = (components as f64).powf(-2.0 / width as f64);
        let scale = variances.into_iter().map(|variance| variance * share).collect();
        Ok(Self {
            freedom: self.freedom.or(Some(width as f64 + 2.0)),
            mean: self.mean.clone().or(Some((vec![width], mean))),
            scale: self.scale.clone().or(Some((vec![width], scale))),
            ..*self
        })
    }

    /// `None` unless this is complete, for rows of that width.
    pub(super) fn belief(&self, width: usize, is_diagonal: bool, unit: f64) -> Option<Belief> {
        let mean = self.mean.as_ref().filter(|(_, values)| values.len() == width)?.1.clone();
        let scale = &self
            .scale
            .as_ref()
            .filter(|(_, values)| [1, width, width * width].contains(&values.len()))?
            .1;
        let (scale, mut scatter) = (scatter_of(scale, width), Scatter::zero(width, is_diagonal));
        match scatter.is_diagonal() == scale.is_diagonal() {
            true => scatter.add(unit, &scale),
            false => scatter.add_diagonal(unit, scale.diagonal()),
        }
        Some(Belief {
            bonus: unit * (self.concentration - 1.0),
            mean,
            mean_weight: unit * self.mean_weight,
            scatter,
            scatter_weight: unit * (self.freedom? + width as f64 + 1.0),
            unit,
        })
    }
}

/// Asks for the weight, mean and scatter along each axis, of the values near these means.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bulk {
    means: Vec<f64>,
    variances: Vec<f64>,
}

impl Bulk {
    /// The mean and the variance along each axis, without values so far out that they would decide them.
    fn of(table: &impl Table, width: usize, control: &Control) -> Result<Self> {
        const ROUNDS: usize = 4;
        let mut bulk = Self { means: vec![0.0; width], variances: vec![f64::INFINITY; width] };
        for _ in 0..ROUNDS {
            let sums = table.ask(bulk.clone(), control)?;
            // A feature that is rarely anything but one value keeps its whole variance.
            for (axis, [total, mean, scatter]) in sums.into_iter().enumerate() {
                if scatter > 0.0 || bulk.variances[axis].is_infinite() {
                    (bulk.means[axis], bulk.variances[axis]) = (mean, scatter.max(0.0) / total);
                }
            }
        }
        Ok(bulk)
    }
}

/// Adds one weight, mean and scatter to another.
#[inline(always)]
fn absorb([total, mean, scatter]: &mut [f64; 3], [weight, value, own]: [f64; 3]) {
    if weight > 0.0 {
        let gap = value - *mean;
        *total += weight;
        *mean += gap * (weight / *total);
        *scatter += own + weight * gap * (value - *mean);
    }
}

impl Question for Bulk {
    const NAME: &str = "bulk";
    type Answer = Vec<[f64; 3]>;

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Self::Answer> {
        const FAR: f64 = 5.0;
        let (mut sums, mut point) = (vec![[0.0; 3]; self.means.len()], vec![0.0; self.means.len()]);
        for row in 0..rows.len() {
            if row % 1024 == 0 {
                control.check()?;
            }
            rows.row(row).copy_to(&mut point);
            let bulk = self.means.iter().zip(&self.variances);
            for ((sums, &value), (middle, variance)) in sums.iter_mut().zip(&point).zip(bulk) {
                if (value - middle).powi(2) <= FAR * FAR * variance {
                    absorb(sums, [rows.weight(row), value, 0.0]);
                }
            }
        }
        Ok(sums)
    }

    fn merge(&self, ours: &mut Self::Answer, theirs: Self::Answer) -> Result<()> {
        ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| absorb(ours, theirs));
        Ok(())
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
