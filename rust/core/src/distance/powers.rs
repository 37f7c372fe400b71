//! Powers in lanes, for fuzzy memberships and Minkowski's distance.

use fearless_simd::{f64x8, prelude::*};

use super::Octet;
use crate::base::math::{exp, ln};

/// Raises numbers between 0 and 1 to a positive power.
#[inline(always)]
pub fn raise<S: Simd>(simd: S, numbers: &mut [Octet], exponent: f64) {
    macro_rules! each {
        (|$x:ident| $new:expr) => {
            for number in numbers.iter_mut() {
                let $x = number.load(simd);
                *number = Octet::from($new);
            }
        };
    }
    // The usual exponents need no logarithm.
    match exponent {
        1.0 => {}
        2.0 => each!(|x| x * x),
        3.0 => each!(|x| x * x * x),
        4.0 => each!(|x| (x * x) * (x * x)),
        1.5 => each!(|x| x * x.sqrt()),
        0.5 => each!(|x| x.sqrt()),
        _ => {
            // In one loop the chain would be too long for the processor to overlap with the next.
            let nothing = f64x8::splat(simd, f64::NEG_INFINITY);
            each!(|x| x.simd_ge(f64::MIN_POSITIVE).select(ln(x) * exponent, nothing));
            each!(|x| exp(x));
        }
    }
}

/// Minkowski's lengths of eight vectors, given a line of sizes for each coordinate. It overwrites those.
#[inline(always)]
pub(super) fn minkowski<S: Simd>(simd: S, sizes: &mut [Octet], power: f64) -> f64x8<S> {
    // Relative to the largest, no power overflows.
    let (mut unit, mut sum) = (f64x8::splat(simd, f64::MIN_POSITIVE), f64x8::splat(simd, 0.0));
    sizes.iter().for_each(|size| unit = unit.max(size.load(simd)));
    let (one, scale) = (f64x8::splat(simd, 1.0), f64x8::splat(simd, 1.0) / unit);
    for size in sizes.iter_mut() {
        *size =
            size.load(simd).simd_lt(unit).select((size.load(simd) * scale).min(one), one).into();
    }
    raise(simd, sizes, power);
    sizes.iter().for_each(|share| sum += share.load(simd));
    sum.simd_gt(0.0).select(unit * exp(ln(sum.max(1.0)) * power.recip()), sum)
}
