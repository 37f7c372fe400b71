//! Moments whose scatter has a direction: a sum of squares for each axis, or for each pair of axes.

use serde::{Deserialize, Serialize};

use super::Group;
use crate::base::Points;
use crate::base::simd::with_simd;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ellipsoid {
    pub weight: f64,
    pub mean: Vec<f64>,
    pub scatter: Scatter,
}

/// A symmetric matrix. It is kept as its diagonal in one row, or as a square in which only the
/// entries on and above the diagonal mean anything.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scatter(pub Points);

impl Scatter {
    pub fn zero(width: usize, is_diagonal: bool) -> Self {
        Self(Points::zeros(width, if is_diagonal { 1 } else { width }))
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        self.0.is_sound(width) && self.0.len() == if is_diagonal { 1 } else { width }
    }

    pub fn is_diagonal(&self) -> bool {
        self.0.values().len() == self.0.width()
    }

    fn diagonal_step(&self) -> usize {
        if self.is_diagonal() { 1 } else { self.0.width() + 1 }
    }

    pub fn diagonal(&self) -> impl Iterator<Item = f64> + Clone {
        self.0.values().iter().copied().step_by(self.diagonal_step())
    }

    pub fn diagonal_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        let step = self.diagonal_step();
        self.0.values_mut().iter_mut().step_by(step)
    }

    pub fn trace(&self) -> f64 {
        self.diagonal().sum()
    }

    pub fn times(mut self, factor: f64) -> Self {
        self.scale(factor);
        self
    }

    pub fn scale(&mut self, factor: f64) {
        self.0.values_mut().iter_mut().for_each(|value| *value *= factor);
    }

    pub fn add(&mut self, factor: f64, other: &Self) {
        add_multiple(self.0.values_mut(), factor, other.0.values());
    }

    pub fn add_diagonal(&mut self, factor: f64, values: impl IntoIterator<Item = f64>) {
        self.diagonal_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
    }

    /// Adds `factor` times the outer product of a vector with itself.
    pub fn add_outer(&mut self, factor: f64, vector: &[f64]) {
        if self.is_diagonal() {
            return self.add_diagonal(factor, vector.iter().map(|value| value * value));
        }
        with_simd!(_ => for (row, value) in vector.iter().enumerate() {
            add_multiple(&mut self.0[row][row..], factor * value, &vector[row..]);
        });
    }

    /// The diagonal, or the whole square.
    pub fn completed(&self) -> Points {
        let mut whole = self.0.clone();
        for row in 0..whole.len() {
            (0..row).for_each(|column| whole[row][column] = self.0[column][row]);
        }
        whole
    }
}

#[inline(always)]
fn add_multiple(sums: &mut [f64], factor: f64, values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

pub fn difference(to: &[f64], from: &[f64]) -> Vec<f64> {
    to.iter().zip(from).map(|(to, from)| to - from).collect()
}

impl Ellipsoid {
    pub fn empty_at(place: &[f64], is_diagonal: bool) -> Self {
        Self { weight: 0.0, mean: place.to_vec(), scatter: Scatter::zero(place.len(), is_diagonal) }
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        (self.weight >= 0.0 && self.weight.is_finite())
            && (self.mean.len() == width && self.scatter.is_sound(width, is_diagonal))
    }

    pub fn group(&self) -> Group<'_> {
        Group { weight: self.weight, mean: &self.mean, scatter: self.scatter.trace() }
    }

    pub fn add_point(&mut self, weight: f64, point: &[f64]) {
        if weight > 0.0 {
            let (gap, total) = (difference(point, &self.mean), self.weight + weight);
            self.scatter.add_outer(self.weight * (weight / total), &gap);
            // Starting from the heavier end keeps that one's digits.
            if weight > self.weight {
                self.mean.copy_from_slice(point);
                add_multiple(&mut self.mean, -self.weight / total, &gap);
            } else {
                add_multiple(&mut self.mean, weight / total, &gap);
            }
            self.weight = total;
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.add_point(other.weight, &other.mean);
        self.scatter.add(1.0, &other.scatter);
    }

    pub fn fade(&mut self, factor: f64) {
        self.weight *= factor;
        self.scatter.scale(factor);
    }
}
