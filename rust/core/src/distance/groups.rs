//! Screens chosen groups of centres for chosen rows, where rows are long.
//!
//! Lanes hold coordinates here, so four centres can meet any few rows at the full speed of a tile.
//! That suits bounds that rule out different centres for each row.

use std::ops::Range;

use fearless_simd::{f32x16, i32x4, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::CoarseScreen;
use super::coarse::{EDGE, half_norm};
use super::margin::{FAR, PAGE, PLACE_BITS};
use super::step::{Step, TwoNativeProducts};
use super::tile::{LANES, crossed};
use crate::base::simd::inlined;

/// Centres in a tile. A group is one or more such runs of consecutive centres.
pub const QUARTET: usize = 4;
pub const LARGEST_GROUP: usize = PAGE;

#[derive(Clone, Copy)]
pub struct GroupScreen<'a> {
    coarse: &'a CoarseScreen<'a>,
    group_size: usize,
}

/// For some rows, each at a slot, and each group: the least two keys found, or [`FAR`].
pub struct GroupKeys {
    /// The index and the half norm of each row.
    rows: Vec<(usize, i32)>,
    /// The groups, padded to whole vectors.
    stride: usize,
    least: Vec<i32>,
    second: Vec<i32>,
    /// The cache lines of the rows that come next, which are fetched while tiles run.
    ahead: Range<usize>,
}

impl GroupKeys {
    pub fn new(stride: usize) -> Self {
        Self { rows: Vec::new(), stride, least: Vec::new(), second: Vec::new(), ahead: 0..0 }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.least.clear();
        self.second.clear();
    }

    #[inline(always)]
    fn offer(&mut self, slot: usize, group: usize, [a, b, c, d]: [i32; QUARTET]) {
        let (at, low, high) = (slot * self.stride + group, a.min(b), c.min(d));
        let (least, second) = (low.min(high), low.max(high).min(a.max(b)).min(c.max(d)));
        self.second[at] = self.second[at].min(second).min(self.least[at].max(least));
        self.least[at] = self.least[at].min(least);
    }
}

impl<'a> GroupScreen<'a> {
    pub fn new(coarse: &'a CoarseScreen<'a>, group_size: usize) -> Self {
        Self { coarse, group_size }
    }

    pub fn group_size(&self) -> usize {
        self.group_size
    }

    /// Gives a row the next slot.
    #[simd]
    pub fn enlist<S: Simd>(&self, simd: S, row: usize, keys: &mut GroupKeys) {
        keys.rows.push((row, half_norm(simd, self.coarse.rows().row(row))));
        keys.least.resize(keys.rows.len() * keys.stride, FAR);
        keys.second.resize(keys.rows.len() * keys.stride, FAR);
    }

    /// Has the coming screens fetch these rows from memory, a little at a time.
    pub fn expect(&self, rows: Range<usize>, keys: &mut GroupKeys) {
        let lines = self.coarse.opposites.row(0).len() / LANES;
        keys.ahead = rows.start * lines..rows.end * lines;
    }

    /// Screens one group for the rows at `slots`.
    #[simd]
    pub fn screen<S: Simd>(&self, simd: S, group: usize, slots: &[u32], keys: &mut GroupKeys) {
        // Only the widest vectors come with the registers for sixteen sums.
        let fours = if S::i32s::LEN == LANES { (slots.len() + 1) / 4 * 4 } else { 0 };
        let (first, rest) = slots.split_at(fours.min(slots.len()));
        self.screen_by::<S, 4>(simd, group, first, keys);
        self.screen_by::<S, 2>(simd, group, rest, keys);
    }

    #[inline(always)]
    fn screen_by<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        group: usize,
        slots: &[u32],
        keys: &mut GroupKeys,
    ) {
        let (coarse, first) = (self.coarse, group * self.group_size);
        let len = coarse.opposites.row(0).len() / S::i32s::LEN;
        let load = inlined!(|row: &[i32], line: usize| {
            S::i32s::from_slice(simd, &row[line * S::i32s::LEN..][..S::i32s::LEN])
        });
        for quartet in (first..coarse.count().min(first + self.group_size)).step_by(QUARTET) {
            let center = |n: usize| &coarse.opposites.row(quartet + n)[..len * S::i32s::LEN];
            let points = [center(0), center(1), center(2), center(3)];
            let norms = i32x4::from_slice(simd, &coarse.half_norms[quartet..][..QUARTET]);
            let places = i32x4::from_fn(simd, |n| (quartet - first + n) as i32);
            for slots in slots.chunks(ROWS) {
                let mut rows = [&[][..]; ROWS];
                for (at, row) in rows.iter_mut().enumerate() {
                    let (index, _) = keys.rows[slots[at.min(slots.len() - 1)] as usize];
                    *row = &coarse.rows().row(index)[..len * S::i32s::LEN];
                }
                for line in keys.ahead.by_ref().take(len.div_ceil(3)) {
                    coarse.rows().prefetch_line(line);
                }
                let operands = (
                    inlined!(|line, at: usize| load(rows[at], line)),
                    inlined!(|line, at: usize| load(points[at], line)),
                );
                let step = inlined!(|a, b, sum| Step::<S, _>::take(TwoNativeProducts, a, b, sum));
                let sums: [_; ROWS] = crossed(S::i32s::splat(simd, 0), len, operands, step);
                let mut products = [norms; ROWS];
                for (products, sums) in products.iter_mut().zip(&sums) {
                    *products += lane_sums(simd, sums);
                }
                for (&slot, products) in slots.iter().zip(products) {
                    let halves = products + keys.rows[slot as usize].1;
                    keys.offer(slot as usize, group, *((halves & !PLACE_BITS) | places));
                }
            }
        }
    }

    /// An upper bound on a row's distance to the nearest centre in a group that was screened.
    #[inline(always)]
    pub fn upper<S: Simd>(&self, simd: S, keys: &GroupKeys, slot: usize, group: usize) -> f32 {
        let key = keys.least[slot * keys.stride + group];
        if keys.rows[slot].1 >= EDGE || self.coarse.is_far(self.center(group, key)) {
            f32::INFINITY
        } else {
            self.coarse.upper(i32x16::splat(simd, key))[0]
        }
    }

    #[inline(always)]
    fn center(&self, group: usize, key: i32) -> usize {
        group * self.group_size + (key & PLACE_BITS) as usize
    }

    /// The centre that seems nearest to a row, and an upper bound on its distance. Each screened
    /// group's entry in `lower` becomes a lower bound on the distance to its other centres.
    #[inline(always)]
    pub fn conclude<S: Simd>(
        &self,
        simd: S,
        keys: &GroupKeys,
        slot: usize,
        lower: &mut [f32],
    ) -> (u32, f32) {
        let least = &keys.least[slot * keys.stride..][..keys.stride];
        let best = least.iter().copied().fold(FAR, i32::min);
        let group = least.iter().position(|key| *key == best).unwrap_or(0);
        let second = keys.second[slot * keys.stride + group];
        let mut groups = i32x16::from_fn(simd, |lane| lane as i32);
        for (least, lower) in least.as_chunks::<LANES>().0.iter().zip(lower.as_chunks_mut().0) {
            let least = i32x16::load_array_ref(simd, least);
            let others = groups.simd_eq(group as i32).select(i32x16::splat(simd, second), least);
            let known = f32x16::load_array_ref(simd, lower);
            *lower = *least.simd_eq(FAR).select(known, self.coarse.lower(others));
            groups += LANES as i32;
        }
        (self.center(group, best) as u32, self.upper(simd, keys, slot, group))
    }
}

/// The sum of the lanes of each of four vectors.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, [a, b, c, d]: &[S::i32s; QUARTET]) -> i32x4<S> {
    // Interleaving and adding halves the lanes that each sum is spread over.
    let (left, right) = (a.zip_low(*c) + a.zip_high(*c), b.zip_low(*d) + b.zip_high(*d));
    let all = left.zip_low(right) + left.zip_high(right);
    let mut sums = i32x4::splat(simd, 0);
    for quad in all.as_slice().as_chunks().0 {
        sums += i32x4::load_array_ref(simd, quad);
    }
    sums
}
