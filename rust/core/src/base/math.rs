//! Arithmetic on vectors of eight doubles. A lane's result never depends on the lanes beside it.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use fearless_simd::{f64x8, prelude::*};

use super::simd::{inlined, with_simd};

/// `ln 2` in two parts. The first has 32 bits, so its products with exponents are exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding this rounds a small number to an integer, which is then in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;
const MANTISSA_BITS: u32 = 52;

/// `e^x` for `x` up to 700, within a few roundings. It is 0 where it would not be a normal number.
#[inline(always)]
pub fn exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const LEAST: f64 = -708.0;
    const TAYLOR: [f64; 13] = {
        let (mut terms, mut power) = ([1.0; 13], 1);
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };
    let clamped = x.max(LEAST);
    let rounded = clamped.mul_add(LOG2_E, ROUNDER);
    let exponent = rounded - ROUNDER;
    let rest = exponent.mul_add(-LN_2_LOW, exponent.mul_add(-LN_2_HIGH, clamped));
    let bits = polynomial(rest, TAYLOR).to_bits() + (rounded.to_bits() << MANTISSA_BITS);
    x.simd_gt(LEAST).select(f64x8::from_bits(bits), f64x8::splat(x.simd, 0.0))
}

/// The logarithm of a positive normal number, within a few roundings.
#[inline(always)]
pub fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const ONE: u64 = 1f64.to_bits();
    // The series of `2 atanh`, in the square of its argument.
    const SERIES: [f64; 10] = {
        let (mut terms, mut at) = ([0.0; 10], 0);
        while at < terms.len() {
            terms[at] = 2.0 / (2 * at + 1) as f64;
            at += 1;
        }
        terms
    };
    // The exponent is chosen to leave a mantissa within a factor of `sqrt 2` of 1.
    let biased = (x.to_bits() + (ONE - (SQRT_2 / 2.0).to_bits())) >> MANTISSA_BITS;
    let mantissa = f64x8::from_bits(x.to_bits() - (biased << MANTISSA_BITS) + ONE);
    let exponent = f64x8::from_bits(biased + ROUNDER.to_bits()) - (ROUNDER + 1023.0);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    exponent.mul_add(LN_2, ratio * polynomial(ratio * ratio, SERIES))
}

/// The first coefficient is the constant.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f64x8<S>, coefficients: [f64; N]) -> f64x8<S> {
    // Even and odd powers have a chain each, which halves the wait.
    let square = x * x;
    let chain = inlined!(|lowest: usize| {
        let mut at = N - 1 - (N - 1 - lowest) % 2;
        let mut value = f64x8::splat(x.simd, coefficients[at]);
        while at > lowest {
            at -= 2;
            value = value.mul_add(square, coefficients[at]);
        }
        value
    });
    chain(2).mul_add(x, chain(1)).mul_add(x, coefficients[0])
}

/// The sum of the products of the pairs that `factors` makes of some items. Four sums take turns, so
/// that none waits for its own last addition.
#[inline(always)]
pub fn sum_of_products<S: Simd, Item>(
    simd: S,
    items: impl Iterator<Item = Item>,
    factors: impl Fn(Item) -> (f64x8<S>, f64x8<S>),
) -> f64x8<S> {
    let [mut first, mut second, mut third, mut fourth] = [f64x8::splat(simd, 0.0); 4];
    for item in items {
        let (a, b) = factors(item);
        (first, second, third, fourth) = (second, third, fourth, a.mul_add(b, first));
    }
    (first + second) + (third + fourth)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks(), b.as_chunks());
    let whole = with_simd!(simd => {
        let load = inlined!(|(a, b)| (f64x8::load_array_ref(simd, a), f64x8::load_array_ref(simd, b)));
        sum_of_products(simd, a.iter().zip(b), load).reduce_sum()
    });
    whole + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// The least value and its first position: infinity at 0 if there is none below that.
pub fn least(values: &[f64]) -> (f64, u32) {
    with_simd!(simd => least_times(simd, values, 1.0))
}

pub fn greatest(values: &[f64]) -> (f64, u32) {
    let (negated, at) = with_simd!(simd => least_times(simd, values, -1.0));
    (-negated, at)
}

#[inline(always)]
fn least_times<S: Simd>(simd: S, values: &[f64], sign: f64) -> (f64, u32) {
    const RUN: usize = 64;
    let (runs, rest) = values.as_chunks::<RUN>();
    let mut best = (f64::INFINITY, 0);
    for (at, run) in runs.iter().enumerate() {
        let mut low = f64x8::splat(simd, f64::INFINITY);
        for values in run.as_chunks().0 {
            low = low.min(f64x8::load_array_ref(simd, values) * sign);
        }
        if low.simd_lt(best.0).any_true() {
            best = (low.reduce_min(), at * RUN);
        }
    }
    best.1 +=
        values[best.1..].iter().take(RUN).position(|value| value * sign == best.0).unwrap_or(0);
    for (at, value) in (runs.len() * RUN..).zip(rest) {
        best = if value * sign < best.0 { (value * sign, at) } else { best };
    }
    (best.0, best.1 as u32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Random;

    #[test]
    fn agrees_with_the_standard_library() {
        let mut random = Random::new(0);
        for _ in 0..20_000 {
            let power = -700.0 * random.unit().powi(6);
            let found = with_simd!(simd => exp(f64x8::splat(simd, power))[0]);
            assert!((found / power.exp() - 1.0).abs() < 1e-15, "exp {power}");
            for number in [power.exp(), (-power).exp()] {
                let found = with_simd!(simd => ln(f64x8::splat(simd, number))[0]);
                assert!((found - number.ln()).abs() <= 1e-15 * number.ln().abs(), "ln {number}");
            }
        }
        let edges = [0.0, -709.0, -1e300, f64::NEG_INFINITY, -0.0, 0.0, 0.0, 0.0];
        let found = with_simd!(simd => exp(f64x8::load_array(simd, edges)).to_array());
        assert_eq!(found[..5], [1.0, 0.0, 0.0, 0.0, 1.0]);
    }
}
