//! How far a screened squared distance can be from the true one.
//!
//! Tiles compute `|x|² + |c|² - 2 x·c` in a [`super::Frame`]. With unit roundoff `u` and `n`
//! roundings, the error is at most `n u (|x| + |c|)²`. As `|c| ≤ |x| + D` for a centre at distance
//! `D`, that is at most `n u (8 |x|² + 2 D²)`, whatever outliers there are among the centres.

use std::ops::{Add, Mul};

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};

use super::frame::LARGEST_NORM;
use super::{blocks, tile};

/// A key is a squared distance with its centre's place in the lowest bits, so that one integer
/// minimum finds both. That leaves room for this many centres at a time.
pub const PAGE: usize = 256;
pub const PLACE_BITS: i32 = PAGE as i32 - 1;
/// The key of no centre.
pub const FAR: i32 = LARGEST_NORM.to_bits() as i32;

const ROUNDOFF: f32 = f32::EPSILON / 2.0;
/// Covers underflow.
const LEAST_SLACK: f32 = 1e-35;

#[derive(Clone, Copy, Debug)]
pub struct Margin {
    per_norm: f32,
    pub relative: f32,
}

impl Margin {
    pub fn of_width(width: usize) -> Self {
        // A centre's norm is summed in eight lanes. A row's has four, but is one of the bound's
        // eight. Sixteen more roundings cover the projection and the arithmetic around the tile.
        let error = (tile::roundings(width) + width / 8 + 16) as f32 * ROUNDOFF;
        Self { per_norm: 8.0 * error, relative: 3.0 * error + 2.0 * PAGE as f32 * ROUNDOFF }
    }

    /// The absolute part of the error, for a row with this squared norm.
    #[inline(always)]
    pub fn slack<T: Mul<f32, Output = T> + Add<f32, Output = T>>(self, norm: T) -> T {
        norm * self.per_norm + LEAST_SLACK
    }

    /// Upper bounds on the distances that `keys` stand for.
    #[inline(always)]
    pub fn upper<S: Simd>(self, keys: i32x16<S>, slack: f32x16<S>) -> f32x16<S> {
        (((keys & !PLACE_BITS).bitcast::<f32x16<S>>() + slack) * (1.0 + self.relative)).sqrt()
    }

    #[inline(always)]
    pub fn lower<S: Simd>(self, keys: i32x16<S>, slack: f32x16<S>) -> f32x16<S> {
        let squares = (keys & !PLACE_BITS).bitcast::<f32x16<S>>() - slack;
        (squares * (1.0 - self.relative)).max_precise(0.0).sqrt()
    }
}

/// A centre out of range is put at NaN from every row, with the sign that sorts first.
#[inline(always)]
pub fn center_norm(norm: f32) -> f32 {
    if norm <= LARGEST_NORM { norm } else { -f32::NAN }
}

/// The least two keys seen in each lane.
#[derive(Clone, Copy)]
pub struct LeastTwo<S: Simd> {
    pub least: i32x16<S>,
    pub second: i32x16<S>,
}

impl<S: Simd> LeastTwo<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { least: i32x16::splat(simd, FAR), second: i32x16::splat(simd, FAR) }
    }

    #[inline(always)]
    fn offer(&mut self, keys: i32x16<S>) {
        self.second = self.second.min(self.least.max(keys));
        self.least = self.least.min(keys);
    }
}

/// The least two keys among `count` centres, and the centre of the least, for sixteen rows.
///
/// `squares` gives the bits of the squared distances to `HEIGHT` centres, from the one named. Keys
/// sort like those, except among floats that came out negative, which are too close to call anyway.
#[inline(always)]
pub fn least_two<S: Simd, const HEIGHT: usize>(
    simd: S,
    count: usize,
    squares: impl Fn(usize) -> [i32x16<S>; HEIGHT],
) -> (LeastTwo<S>, u32x16<S>) {
    let (mut best, mut labels) = (LeastTwo::new(simd), i32x16::splat(simd, 0));
    for page in blocks(0..count, PAGE) {
        let (mut leaders, mut center) = (LeastTwo::new(simd), page.start);
        while center < page.end {
            for squares in squares(center) {
                leaders.offer((squares & !PLACE_BITS) | (center % PAGE) as i32);
                center += 1;
            }
        }
        let place = (leaders.least & PLACE_BITS) + page.start as i32;
        labels = leaders.least.simd_lt(best.least).select(place, labels);
        best.offer(leaders.least);
        best.second = best.second.min(leaders.second);
    }
    (best, labels.bitcast())
}
