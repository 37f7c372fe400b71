//! What one line of a tile adds to a sum.

use fearless_simd::{i16x32, i32x16, prelude::*};

pub trait Step<S: Simd, V: SimdBase<S>>: Copy {
    fn take(self, a: V, b: V, sum: V) -> V;

    /// Combines the sums of two runs of lines.
    #[inline(always)]
    fn join(self, first: V, second: V) -> V {
        first + second
    }
}

macro_rules! float_step {
    ($(#[$doc:meta])* $name:ident, |$a:ident, $b:ident, $sum:ident| $take:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name;

        impl<S: Simd, V: SimdFloat<S>> Step<S, V> for $name {
            #[inline(always)]
            fn take(self, $a: V, $b: V, $sum: V) -> V {
                $take
            }
        }
    };
}

float_step!(Product, |a, b, sum| a.mul_add(b, sum));
float_step!(SquaredDifference, |a, b, sum| (a - b).mul_add(a - b, sum));

float_step!(
    /// Not fused in f64, where the sum has the same bits on every processor.
    SquaredGap,
    |a, b, sum| match size_of::<V::Element>() {
        8 => sum + (a - b) * (a - b),
        _ => (a - b).mul_add(a - b, sum),
    }
);
float_step!(AbsoluteGap, |a, b, sum| sum + (a - b).abs());

#[derive(Clone, Copy)]
pub struct LargestGap;

impl<S: Simd, V: SimdFloat<S>> Step<S, V> for LargestGap {
    #[inline(always)]
    fn take(self, a: V, b: V, most: V) -> V {
        most.max((a - b).abs())
    }

    #[inline(always)]
    fn join(self, first: V, second: V) -> V {
        first.max(second)
    }
}

/// Evaluates an expression with the step of a norm that is a screen.
macro_rules! with_step {
    ($norm:expr, $step:ident => $body:expr) => {{
        use $crate::distance::{Norm, step::*};
        match $norm {
            Norm::Squares => {
                let $step = SquaredGap;
                $body
            }
            Norm::Sum => {
                let $step = AbsoluteGap;
                $body
            }
            Norm::Largest | Norm::Power(_) => {
                let $step = LargestGap;
                $body
            }
        }
    }};
}
pub(crate) use with_step;

/// The products of the two 16-bit integers in each lane, in vectors of sixteen lanes.
#[derive(Clone, Copy)]
pub struct TwoProducts;

impl<S: Simd> Step<S, i32x16<S>> for TwoProducts {
    #[inline(always)]
    fn take(self, a: i32x16<S>, b: i32x16<S>, sum: i32x16<S>) -> i32x16<S> {
        sum + a.bitcast::<i16x32<S>>().pairwise_dot_product(b.bitcast::<i16x32<S>>())
    }
}

/// The same in vectors of the processor's own width.
#[derive(Clone, Copy)]
pub struct TwoNativeProducts;

impl<S: Simd> Step<S, S::i32s> for TwoNativeProducts {
    #[inline(always)]
    fn take(self, a: S::i32s, b: S::i32s, sum: S::i32s) -> S::i32s {
        sum + a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>())
    }
}
