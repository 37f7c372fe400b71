//! Screens chosen groups of centres for chosen rows, where rows are long.
//!
//! Lanes hold coordinates here, so four centres can meet any two rows at the full speed of a tile.
//! That suits bounds that rule out different centres for each row.

use fearless_simd::{f32x4, f32x16, i32x4, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::margin::{FAR, Margin, PAGE, PLACE_BITS, center_norm};
use super::tile::{LANES, Pairs, Step, tile};
use super::{Centers, RowList};
use crate::base::simd::with_simd;

/// Centres in a tile. A group is one or more such runs of consecutive centres.
pub const QUARTET: usize = 4;
pub const LARGEST_GROUP: usize = PAGE;

pub struct GroupScreen {
    centers: RowList,
    /// Padded with infinity to whole quartets.
    norms: Vec<f32>,
    group_size: usize,
    margin: Margin,
}

/// For each row of a block and each group, the least two keys found: [`FAR`] if none was screened.
pub struct GroupKeys {
    /// The groups, padded to whole vectors.
    stride: usize,
    least: Vec<i32>,
    second: Vec<i32>,
}

impl GroupKeys {
    pub fn new(stride: usize) -> Self {
        Self { stride, least: Vec::new(), second: Vec::new() }
    }

    pub fn reset(&mut self, rows: usize) {
        for keys in [&mut self.least, &mut self.second] {
            keys.clear();
            keys.resize(rows * self.stride, FAR);
        }
    }
}

impl GroupScreen {
    pub fn new(centers: &Centers, group_size: usize) -> Self {
        let points = centers.points();
        let padded = points.len().next_multiple_of(QUARTET);
        let mut list = RowList::new(points.width(), padded);
        for point in points.iter() {
            with_simd!(simd => list.push(simd, centers.frame(), point.into()));
        }
        let mut norms: Vec<_> = list.norms().iter().copied().map(center_norm).collect();
        norms.resize(padded, f32::INFINITY);
        Self { centers: list, norms, group_size, margin: Margin::of_width(points.width()) }
    }

    /// Screens one group for the rows at `slots`.
    #[simd]
    pub fn screen<S: Simd>(
        &self,
        simd: S,
        group: usize,
        rows: &RowList,
        slots: &[u32],
        keys: &mut GroupKeys,
    ) {
        let first = group * self.group_size;
        for quartet in (first..self.norms.len().min(first + self.group_size)).step_by(QUARTET) {
            let len = rows.row(0).len();
            let center = |n: usize| &self.centers.row(quartet + n)[..len];
            let points = [center(0), center(1), center(2), center(3)];
            let norms = f32x4::from_slice(simd, &self.norms[quartet..][..QUARTET]);
            let places = i32x4::from_fn(simd, |n| (quartet - first + n) as i32);
            for pair in slots.chunks(2) {
                let row = |at: usize| &rows.row(pair[at] as usize)[..len];
                let pairs = Pairs { rows: [row(0), row(pair.len() - 1)], points };
                let zeros = [S::f32s::splat(simd, 0.0); 2 * QUARTET];
                let sums = tile(simd, Step::Product, zeros, len, pairs);
                for (&slot, sums) in pair.iter().zip(sums.as_chunks().0) {
                    let squares =
                        lane_sums(simd, sums).mul_add(-2.0, norms + rows.norms()[slot as usize]);
                    let at = slot as usize * keys.stride + group;
                    let [a, b, c, d] = *((squares.bitcast::<i32x4<S>>() & !PLACE_BITS) | places);
                    let (low, high) = (a.min(b), c.min(d));
                    let (least, second) =
                        (low.min(high), low.max(high).min(a.max(b)).min(c.max(d)));
                    keys.second[at] = keys.second[at].min(second).min(keys.least[at].max(least));
                    keys.least[at] = keys.least[at].min(least);
                }
            }
        }
    }

    /// An upper bound on a row's distance to the nearest centre screened in one group.
    #[inline(always)]
    pub fn upper<S: Simd>(
        &self,
        simd: S,
        rows: &RowList,
        keys: &GroupKeys,
        slot: usize,
        group: usize,
    ) -> f32 {
        let key = keys.least[slot * keys.stride + group];
        let slack = f32x16::splat(simd, self.margin.slack(rows.norms()[slot]));
        if key == FAR {
            f32::INFINITY
        } else {
            self.margin.upper(i32x16::splat(simd, key), slack)[0]
        }
    }

    /// The centre that seems nearest to a row, and an upper bound on its distance. Each screened
    /// group's entry in `lower` becomes a lower bound on the distance to its other centres.
    #[inline(always)]
    pub fn conclude<S: Simd>(
        &self,
        simd: S,
        rows: &RowList,
        keys: &GroupKeys,
        slot: usize,
        lower: &mut [f32],
    ) -> (u32, f32) {
        let least = &keys.least[slot * keys.stride..][..keys.stride];
        let best = least.iter().copied().fold(FAR, i32::min);
        let group = least.iter().position(|key| *key == best).unwrap_or(0);
        let second = keys.second[slot * keys.stride + group];
        let slack = f32x16::splat(simd, self.margin.slack(rows.norms()[slot]));
        let mut groups = i32x16::from_fn(simd, |lane| lane as i32);
        for (least, lower) in least.as_chunks::<LANES>().0.iter().zip(lower.as_chunks_mut().0) {
            let least = i32x16::load_array_ref(simd, least);
            let others = groups.simd_eq(group as i32).select(i32x16::splat(simd, second), least);
            let known = f32x16::load_array_ref(simd, lower);
            *lower = *least.simd_eq(FAR).select(known, self.margin.lower(others, slack));
            groups += LANES as i32;
        }
        let label = group * self.group_size + (best & PLACE_BITS) as usize;
        (label as u32, self.upper(simd, rows, keys, slot, group))
    }
}

/// The sum of the lanes of each of four vectors.
#[inline(always)]
fn lane_sums<S: Simd>(simd: S, vectors: &[S::f32s; QUARTET]) -> f32x4<S> {
    let mut quads = [f32x4::splat(simd, 0.0); QUARTET];
    for (sum, vector) in quads.iter_mut().zip(vectors) {
        let parts = vector.as_slice().as_chunks().0;
        *sum = f32x4::load_array_ref(simd, &parts[0]);
        for part in &parts[1..] {
            *sum += f32x4::load_array_ref(simd, part);
        }
    }
    let [a, b, c, d] = quads;
    let (left, right) = (a.zip_low(c) + a.zip_high(c), b.zip_low(d) + b.zip_high(d));
    left.zip_low(right) + left.zip_high(right)
}
