//! Walking over coordinates four at a time, with no scalar loop for the rest.

use fearless_simd::{f32x4, f64x4, f64x8, prelude::*};

/// Up to four neighbouring coordinates. Loads pad with zeros.
///
/// Operands must be cut to the walk's width beforehand. The compiler then drops the bounds checks.
#[derive(Clone, Copy)]
pub struct Quad {
    index: usize,
    pub len: usize,
}

/// Calls `visit` for each quad of `width` coordinates, but for the first `skipped`, which are whole
/// quads. Inlining makes every length a constant.
#[inline(always)]
pub fn walk(skipped: usize, width: usize, mut visit: impl FnMut(Quad)) {
    for index in skipped / 4..width / 4 {
        visit(Quad { index, len: 4 });
    }
    match width % 4 {
        1 => visit(Quad { index: width / 4, len: 1 }),
        2 => visit(Quad { index: width / 4, len: 2 }),
        3 => visit(Quad { index: width / 4, len: 3 }),
        _ => {}
    }
}

/// Folds `width` coordinates into two vectors of sums, which quads take turns at, so that neither
/// waits for its own last step. `$span` is a [`Quad`], or [`TwoQuads`] while that many are left.
macro_rules! fold_quads {
    ($simd:expr, $width:expr, |$span:ident, $sum:ident| $next:expr) => {{
        use $crate::distance::quads::{Quad, TwoQuads, walk};
        let mut $sum = fearless_simd::f64x8::splat($simd, 0.0);
        for $span in (0..$width / 8).map(TwoQuads) {
            $sum = $next;
        }
        let (mut even, mut odd) = $sum.split();
        let visit = $crate::base::simd::inlined!(|$span: Quad| {
            let $sum = even;
            (even, odd) = (odd, $next);
        });
        walk($width / 8 * 8, $width, visit);
        (even, odd)
    }};
}
pub(super) use fold_quads;

/// The eight coordinates at this index.
#[derive(Clone, Copy)]
pub struct TwoQuads(pub usize);

impl TwoQuads {
    #[inline(always)]
    pub fn load<S: Simd, T: Copy + Into<f64>>(self, simd: S, values: &[T]) -> f64x8<S> {
        let values = &values.as_chunks::<8>().0[self.0];
        f64x8::from_fn(simd, |lane| values[lane].into())
    }

    #[inline(always)]
    pub fn store(self, lanes: [f64; 8], values: &mut [f64]) {
        values.as_chunks_mut().0[self.0] = lanes;
    }
}

impl Quad {
    #[inline(always)]
    pub fn of<T>(self, values: &[T]) -> &[T] {
        let (whole, rest) = values.as_chunks::<4>();
        if self.len == 4 { &whole[self.index] } else { &rest[..self.len] }
    }

    #[inline(always)]
    pub fn of_mut<T>(self, values: &mut [T]) -> &mut [T] {
        let (whole, rest) = values.as_chunks_mut::<4>();
        if self.len == 4 { &mut whole[self.index] } else { &mut rest[..self.len] }
    }

    #[inline(always)]
    fn padded<T: Copy + Default>(self, values: &[T]) -> [T; 4] {
        let mut lanes = [T::default(); 4];
        lanes[..self.len].copy_from_slice(self.of(values));
        lanes
    }

    #[inline(always)]
    pub fn load<S: Simd, T: Copy + Default + Into<f64>>(self, simd: S, values: &[T]) -> f64x4<S> {
        let [a, b, c, d] = self.padded(values);
        f64x4::load_array(simd, [a.into(), b.into(), c.into(), d.into()])
    }

    #[inline(always)]
    pub fn load_narrow<S: Simd>(self, simd: S, values: &[f32]) -> f32x4<S> {
        f32x4::load_array(simd, self.padded(values))
    }

    #[inline(always)]
    pub fn store<T: Copy>(self, lanes: [T; 4], values: &mut [T]) {
        self.of_mut(values).copy_from_slice(&lanes[..self.len]);
    }
}
