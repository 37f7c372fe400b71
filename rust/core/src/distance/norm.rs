//! The norms that metrics reduce to, and the definition of distance for neighbour search.
//!
//! Up to [`NARROW`] coordinates are added one by one, as a lane of an f64 tile adds them, so such
//! tiles need no second opinion. Longer rows are added as [`super::exact`] adds them.

use fearless_simd::{f64x4, f64x8, prelude::*};

use super::Row;
use super::quads::fold_quads;
use super::step::{Step, with_step};
use crate::base::Values;
use crate::base::simd::with_simd;

pub const NARROW: usize = 12;

/// How the differences of coordinates make a reduced distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    /// The sum of their squares.
    Squares,
    Sum,
    Largest,
    /// Minkowski's distance itself, for a power above 1.
    Power(f64),
}

impl Norm {
    /// The norm that tiles compute in its place. Its lengths are never greater.
    pub fn screen(self) -> Self {
        match self {
            Self::Power(..2.0) => Self::Squares,
            Self::Power(_) => Self::Largest,
            exact => exact,
        }
    }

    /// The length that a reduced distance stands for. Lengths obey the triangle inequality.
    #[inline(always)]
    pub fn length(self, reduced: f64) -> f64 {
        if self == Self::Squares { reduced.sqrt() } else { reduced }
    }

    #[inline(always)]
    pub fn reduced(self, length: f64) -> f64 {
        if self == Self::Squares { length * length } else { length }
    }

    /// The reduced length of a vector, one coordinate after another.
    #[inline(always)]
    pub fn of(self, gaps: impl Iterator<Item = f64> + Clone) -> f64 {
        let largest = || gaps.clone().fold(0.0, |most, gap| super::larger(most, gap.abs()));
        match self {
            Self::Squares => gaps.fold(0.0, |sum, gap| sum + gap * gap),
            Self::Sum => gaps.fold(0.0, |sum, gap| sum + gap.abs()),
            Self::Largest => largest(),
            Self::Power(power) => {
                // Relative to the largest, no power overflows.
                let unit = largest().max(f64::MIN_POSITIVE);
                let raise = |share: f64| match power {
                    ..64.0 if power.fract() == 0.0 => share.powi(power as i32),
                    _ => share.powf(power),
                };
                unit * gaps.map(|gap| raise(gap.abs() / unit)).sum::<f64>().powf(power.recip())
            }
        }
    }

    /// The reduced distance between two placed rows.
    #[inline]
    pub fn between(self, a: Row, b: Row) -> f64 {
        if a.width() <= NARROW || matches!(self, Self::Power(_)) {
            return self.of((0..a.width()).map(|axis| a.at(axis) - b.at(axis)));
        }
        self.between_long(a, b)
    }

    fn between_long(self, a: Row, b: Row) -> f64 {
        use Values::{F32, F64};
        let scales = [a.scale, b.scale];
        with_simd!(simd => with_step!(self, step => match (a.values, b.values) {
            (F32(a), F32(b)) => by_quads(simd, step, a, b, scales),
            (F32(a), F64(b)) => by_quads(simd, step, a, b, scales),
            (F64(a), F32(b)) => by_quads(simd, step, a, b, scales),
            (F64(a), F64(b)) => by_quads(simd, step, a, b, scales),
        }))
    }
}

#[inline(always)]
fn by_quads<S: Simd, A: Copy + Default + Into<f64>, B: Copy + Default + Into<f64>>(
    simd: S,
    step: impl Step<S, f64x4<S>> + Step<S, f64x8<S>>,
    a: &[A],
    b: &[B],
    scales: [f64; 2],
) -> f64 {
    let b = &b[..a.len()];
    let (even, odd) = fold_quads!(simd, a.len(), |span, sum| {
        step.take(span.load(simd, a) * scales[0], span.load(simd, b) * scales[1], sum)
    });
    let sums = step.join(even, odd);
    let pairs = step.join(sums, sums.rotate_elements_left::<2>());
    step.join(pairs, pairs.rotate_elements_left::<1>())[0]
}
