//! The tile kernel: a few rows against a panel of points, accumulated in registers.
//!
//! A panel stores its points side by side, one cache line for each coordinate. The kernel loads a
//! line, broadcasts a row's coordinate and takes one [`Step`], so it never adds across lanes.
//! Whoever calls it consumes the tile while that is still in registers.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};

/// Points in a float32 panel.
pub const LANES: usize = 16;
/// Coordinates summed before the sum is set aside. Rounding error grows with this, not the width.
const RUN: usize = 128;

/// One coordinate of every point in a panel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(transparent)]
#[repr(align(64))]
pub struct Line<Lanes = [f32; LANES]>(pub Lanes);

/// Writes a point into one lane of a panel.
#[inline(always)]
pub fn set_lane<T, const N: usize>(
    panel: &mut [Line<[T; N]>],
    lane: usize,
    point: impl Iterator<Item = T>,
) {
    panel.iter_mut().zip(point).for_each(|(line, value)| line.0[lane % N] = value);
}

/// What one coordinate adds to a sum.
#[derive(Clone, Copy)]
pub enum Step {
    Product,
    SquaredDifference,
}

/// Calls a function whose one const parameter is the tallest tile that fits the registers.
macro_rules! with_tile_height {
    ($simd:ty, $($function:ident).+($($argument:expr),*)) => {
        match <<$simd as Simd>::f32s as SimdBase<$simd>>::LEN {
            16 => $($function).+::<$simd, 8>($($argument),*),
            4 if !cfg!(target_arch = "aarch64") => $($function).+::<$simd, 2>($($argument),*),
            _ => $($function).+::<$simd, 6>($($argument),*),
        }
    };
}
pub(crate) use with_tile_height;

/// For each of `N` pairs of a panel and a row: `start` plus the steps over all coordinates.
///
/// A block of rows passes one panel `N` times, and a single row is passed `N` times with different
/// panels. The compiler shares the repeated loads.
#[inline(always)]
pub fn tile<S: Simd, V: SimdFloat<S>, const N: usize>(
    simd: S,
    step: Step,
    start: [V; N],
    panels: [&[Line<V::Array>]; N],
    rows: [&[V::Element]; N],
) -> [V; N] {
    let width = panels[0].len();
    let mut sums = run(simd, step, start, panels, rows, 0, width.min(RUN));
    let mut done = RUN;
    while done < width {
        let zeros = [V::splat(simd, Default::default()); N];
        let more = run(simd, step, zeros, panels, rows, done, RUN.min(width - done));
        for pair in 0..N {
            sums[pair] += more[pair];
        }
        done += RUN;
    }
    sums
}

#[inline(always)]
fn run<S: Simd, V: SimdFloat<S>, const N: usize>(
    simd: S,
    step: Step,
    mut sums: [V; N],
    mut panels: [&[Line<V::Array>]; N],
    mut rows: [&[V::Element]; N],
    first: usize,
    len: usize,
) -> [V; N] {
    // Equal lengths let the compiler drop every bounds check from the loop below.
    for pair in 0..N {
        panels[pair] = &panels[pair][first..][..len];
        rows[pair] = &rows[pair][first..][..len];
    }
    for axis in 0..len {
        for pair in 0..N {
            let line = V::load_array_ref(simd, &panels[pair][axis].0);
            let value = V::splat(simd, rows[pair][axis]);
            sums[pair] = match step {
                Step::Product => line.mul_add(value, sums[pair]),
                Step::SquaredDifference => (line - value).mul_add(line - value, sums[pair]),
            };
        }
    }
    sums
}

/// The most roundings that any term of a tile's sum goes through.
pub(super) fn roundings(width: usize) -> usize {
    width.min(RUN) + width.div_ceil(RUN)
}
