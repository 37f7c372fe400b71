//! The tile kernel: a few points against a panel of points, accumulated in registers.
//!
//! A panel stores its points side by side, one cache line for each coordinate. The kernel loads a
//! line, broadcasts another point's coordinate and takes one [`Step`], so it never adds across lanes.
//! Whoever calls it consumes the tile while that is still in registers.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::step::Step;

/// Points in a float32 panel.
pub const LANES: usize = 16;
/// Coordinates summed before the sum is set aside. Rounding error grows with this, not the width.
const RUN: usize = 128;

/// One coordinate of every point in a panel.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
#[repr(align(64))]
pub struct Line<Lanes = [f32; LANES]>(pub Lanes);

impl<Lanes> std::borrow::Borrow<Lanes> for Line<Lanes> {
    #[inline(always)]
    fn borrow(&self) -> &Lanes {
        &self.0
    }
}

/// Writes a point into one lane of a panel.
#[inline(always)]
pub fn set_lane<T, const N: usize>(
    panel: &mut [Line<[T; N]>],
    lane: usize,
    point: impl Iterator<Item = T>,
) {
    panel.iter_mut().zip(point).for_each(|(line, value)| line.0[lane % N] = value);
}

/// Four vectors of four lanes, with rows and columns exchanged.
#[inline(always)]
pub fn transposed<S: Simd, V: SimdBase<S>>([a, b, c, d]: [V; 4]) -> [V; 4] {
    let ((ac_low, ac_high), (bd_low, bd_high)) = (a.interleave(c), b.interleave(d));
    let ((x, y), (z, w)) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
    [x, y, z, w]
}

/// The same for sixteen lines.
#[inline(always)]
pub fn turned<S: Simd>(simd: S, square: &[Line; LANES]) -> [f32x16<S>; LANES] {
    let mut lines = [f32x16::splat(simd, 0.0); LANES];
    for at in 0..LANES {
        lines[at] = f32x16::load_array_ref(simd, &square[at].0);
    }
    for _ in 0..LANES.ilog2() {
        let before = lines;
        for at in 0..LANES / 2 {
            (lines[2 * at], lines[2 * at + 1]) = before[at].interleave(before[at + LANES / 2]);
        }
    }
    lines
}

/// The positions of the set bits, in order.
#[inline(always)]
pub fn lanes_of(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lane
    })
}

/// The offsets of consecutive rows.
pub const CONSECUTIVE: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

/// Calls a function with the number of sums that suits the registers, as a const parameter. It
/// divides [`LANES`], and gives eight independent chains of multiply-adds or more.
macro_rules! with_tile_height {
    ($simd:ty, $($function:ident).+($($argument:expr),*)) => {
        match <<$simd as Simd>::f32s as SimdBase<$simd>>::LEN {
            16 => $($function).+::<$simd, 8>($($argument),*),
            4 if !cfg!(target_arch = "aarch64") => $($function).+::<$simd, 2>($($argument),*),
            _ => $($function).+::<$simd, 4>($($argument),*),
        }
    };
}
pub(crate) use with_tile_height;

/// `N` vectors of sums: each is its `start` plus a step for every one of `width` lines.
///
/// Sums share most of their operands, and the compiler loads those once. The slices behind them
/// should be cut to `width`.
#[inline(always)]
pub fn tile<S: Simd, V: SimdBase<S>, O: Operands<S, V>, const N: usize>(
    simd: S,
    step: impl Step<S, V>,
    start: [V; N],
    width: usize,
    operands: O,
) -> [V; N] {
    if width <= RUN {
        return run(simd, step, start, 0..width, &operands);
    }
    let (mut sums, mut done) = (start, 0);
    while done < width {
        let zeros = [V::splat(simd, Default::default()); N];
        let more = run(simd, step, zeros, done..width.min(done + RUN), &operands);
        for n in 0..N {
            sums[n] = step.join(sums[n], more[n]);
        }
        done += RUN;
    }
    sums
}

#[inline(always)]
fn run<S: Simd, V: SimdBase<S>, O: Operands<S, V>, const N: usize>(
    simd: S,
    step: impl Step<S, V>,
    mut sums: [V; N],
    lines: Range<usize>,
    operands: &O,
) -> [V; N] {
    for line in lines {
        for (n, sum) in sums.iter_mut().enumerate() {
            let (a, b) = operands.get(simd, line, n);
            *sum = step.take(a, b, *sum);
        }
    }
    sums
}

/// The two vectors that sum `n` takes from each line.
pub trait Operands<S: Simd, V: SimdBase<S>> {
    fn get(&self, simd: S, line: usize, n: usize) -> (V, V);
}

/// A function of `(line, n)` that gives a line of a panel, and a coordinate to broadcast.
impl<'a, S: Simd, V: SimdBase<S>, F> Operands<S, V> for F
where
    F: Fn(usize, usize) -> (&'a Line<V::Array>, V::Element),
{
    #[inline(always)]
    fn get(&self, simd: S, line: usize, n: usize) -> (V, V) {
        let (line, value) = self(line, n);
        (V::load_array_ref(simd, &line.0), V::splat(simd, value))
    }
}

/// The tile in which each of `R` things meets each of `C` others, for operands that must be worked
/// out first. For each of the `lines`, `left` and `right` give them, and `step` adds a pair to its sum.
#[inline(always)]
pub fn crossed<Sum: Copy, A: Copy, B: Copy, const R: usize, const C: usize>(
    zero: Sum,
    lines: usize,
    (left, right): (impl Fn(usize, usize) -> A, impl Fn(usize, usize) -> B),
    step: impl Fn(A, B, Sum) -> Sum,
) -> [[Sum; C]; R] {
    let mut sums = [[zero; C]; R];
    for line in 0..lines {
        let (mut lefts, mut rights) = ([left(line, 0); R], [right(line, 0); C]);
        for (at, operand) in lefts.iter_mut().enumerate() {
            *operand = left(line, at);
        }
        for (at, operand) in rights.iter_mut().enumerate() {
            *operand = right(line, at);
        }
        for row in 0..R {
            for column in 0..C {
                sums[row][column] = step(lefts[row], rights[column], sums[row][column]);
            }
        }
    }
    sums
}

/// The most roundings that any term of a tile's sum goes through.
pub(super) fn roundings(width: usize) -> usize {
    width.min(RUN) + width.div_ceil(RUN)
}
