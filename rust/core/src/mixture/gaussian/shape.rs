//! A covariance, with the factor that whitens it.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::base::Points;
use crate::base::math::sum_of_products;
use crate::base::simd::with_simd;
use crate::distance::{OCTET, Octet, larger};
use crate::stream::Scatter;

/// If earlier axes leave less than this share of a variance unexplained, the rest is mostly rounding.
const LEAST_PIVOT: f64 = 1e-13;
/// The shares of each variance that are added in turn until a covariance can be factorised.
const JITTERS: [f64; 5] = [0.0, 1e-11, 1e-8, 1e-5, 1e-2];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub covariance: Scatter,
    /// The inverse of the lower Cholesky factor, or one row of reciprocal deviations.
    pub factor: Points,
    pub log_determinant: f64,
}

impl Shape {
    /// Never fails: variances are raised to the positive `floor`, and collinear axes are parted by
    /// as little as works.
    pub fn new(mut covariance: Scatter, floor: f64) -> Self {
        covariance.diagonal_mut().for_each(|variance| *variance = larger(*variance, floor));
        for jitter in JITTERS {
            covariance.diagonal_mut().for_each(|variance| *variance *= 1.0 + jitter);
            if let Some((factor, log_determinant)) = factorise(&covariance) {
                return Self { covariance, factor, log_determinant };
            }
        }
        let mut diagonal = Scatter::zero(covariance.0.width(), covariance.is_diagonal());
        diagonal.add_diagonal(1.0, covariance.diagonal().map(|variance| variance.min(1e300)));
        let (factor, log_determinant) = factorise(&diagonal).expect("the diagonal is positive");
        Self { covariance: diagonal, factor, log_determinant }
    }

    /// `None` unless a user's matrix is symmetric and positive-definite.
    pub fn of_given(covariance: Scatter) -> Option<Self> {
        let (given, deviations) =
            (&covariance.0, Vec::from_iter(covariance.diagonal().map(f64::sqrt)));
        let mirrors = |row: usize, column: usize| {
            (given[row][column] - given[column][row]).abs()
                <= 1e-5 * deviations[row] * deviations[column]
        };
        let is_symmetric = (0..given.len()).all(|row| (0..row).all(|column| mirrors(row, column)));
        let (factor, log_determinant) = factorise(&covariance).filter(|_| is_symmetric)?;
        Some(Self { covariance, factor, log_determinant })
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        self.covariance.is_sound(width, is_diagonal)
            && (self.factor.is_sound(width) && self.factor.len() == self.covariance.0.len())
    }

    /// The precision, with both triangles filled in.
    pub fn inverse(&self) -> Scatter {
        let mut inverse = Scatter::zero(self.factor.width(), self.covariance.is_diagonal());
        self.factor.iter().for_each(|row| inverse.add_outer(1.0, row));
        Scatter(inverse.completed())
    }

    /// A difference in the coordinates in which this covariance is the identity.
    pub fn whiten(&self, gap: &[f64]) -> Vec<f64> {
        if self.covariance.is_diagonal() {
            return gap.iter().zip(&self.factor[0]).map(|(gap, scale)| gap * scale).collect();
        }
        with_simd!(simd => self.multiply(simd, gap))
    }

    #[simd]
    fn multiply<S: Simd>(&self, simd: S, gap: &[f64]) -> Vec<f64> {
        let mut image = Vec::with_capacity(gap.len());
        for (axis, row) in self.factor.iter().enumerate() {
            let products = sum_of_products(
                simd,
                0..=axis / OCTET,
                #[inline(always)]
                |line| (Octet::of(row, line).load(simd), Octet::of(gap, line).load(simd)),
            );
            image.push(products.reduce_sum());
        }
        image
    }

    /// The squared Mahalanobis length of a difference.
    pub fn squared_length(&self, gap: &[f64]) -> f64 {
        self.whiten(gap).iter().map(|value| value * value).sum()
    }
}

/// The factor and the log determinant.
fn factorise(covariance: &Scatter) -> Option<(Points, f64)> {
    if !covariance.diagonal().all(|variance| variance > 0.0 && variance.is_finite()) {
        return None;
    }
    let factor = Scatter(match covariance.is_diagonal() {
        true => {
            let scales = covariance.diagonal().map(|variance| variance.sqrt().recip());
            Points::new(covariance.0.width(), scales.collect())
        }
        false => with_simd!(simd => inverse_cholesky(simd, &covariance.0))?,
    });
    let log_determinant = -2.0 * sum_of_logarithms(factor.diagonal());
    Some((factor.0, log_determinant))
}

/// Takes a logarithm only when the product so far nears the end of the range.
fn sum_of_logarithms(factors: impl Iterator<Item = f64>) -> f64 {
    let (sum, product) =
        factors.fold((0.0, 1.0), |(sum, product): (f64, f64), factor| {
            match (1e-100..1e100).contains(&product) {
                true => (sum, product * factor),
                false => (sum + product.ln(), factor),
            }
        });
    sum + product.ln()
}

/// Eliminates row by row, on the matrix and on an identity beside it, which becomes the result.
///
/// A stream does this for every component that a row touches, mostly on matrices so small that a
/// general library would spend its time on calls and allocations.
#[simd]
fn inverse_cholesky<S: Simd>(simd: S, matrix: &Points) -> Option<Points> {
    let (width, lines) = (matrix.width(), matrix.width().div_ceil(OCTET));
    // Each holds one line of every row, then the next line of every row.
    let mut work = vec![Octet::default(); 2 * lines * width];
    let (upper, lower) = work.split_at_mut(lines * width);
    let (mut inverse, mut multiples) = (Points::zeros(width, width), Vec::with_capacity(width));
    for row in 0..width {
        let (own, lane) = (row / OCTET, row % OCTET);
        multiples.clear();
        multiples.extend(upper[own * width..][..row].iter().map(|line| line.0[lane]));
        let mut scale = 0.0;
        for line in own..lines {
            let earlier = combine(simd, &upper[line * width..], &multiples);
            let rest = Octet::of(&matrix[row], line).load(simd) - earlier;
            if line == own {
                if !(rest[lane] > LEAST_PIVOT * matrix[row][row]) {
                    return None;
                }
                scale = rest[lane].sqrt().recip();
            }
            upper[line * width + row] = (rest * scale).into();
        }
        for line in 0..=own {
            let first = line * OCTET;
            let mut rest =
                combine(simd, &lower[line * width + first..], &multiples[first..]) * -scale;
            if line == own {
                rest[lane] = scale;
            }
            lower[line * width + row] = rest.into();
            Octet::add_to(rest, &mut inverse[row], line);
        }
    }
    Some(inverse)
}

#[inline(always)]
fn combine<S: Simd>(simd: S, lines: &[Octet], multiples: &[f64]) -> f64x8<S> {
    sum_of_products(
        simd,
        lines.iter().zip(multiples),
        #[inline(always)]
        |(line, &multiple)| (line.load(simd), f64x8::splat(simd, multiple)),
    )
}
