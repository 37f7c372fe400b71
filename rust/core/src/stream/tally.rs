//! Adds rows up into an [`Ellipsoid`], in one pass about a point near their mean.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::{Ellipsoid, Scatter};
use crate::base::simd::inlined;
use crate::distance::step::Product;
use crate::distance::tile::{tile, with_tile_height};
use crate::distance::{OCTET, Octet, Sheet};

/// A variance below this share of the mean square about the origin has lost too many digits.
const LEAST_REMAINDER: f64 = 1e-6;

pub struct Tally {
    origin: Vec<f64>,
    weight: Octet,
    /// The weighted sums of the differences from the origin, and of their products.
    first: Vec<Octet>,
    second: Scatter,
    /// More of both, from [`Sheet::add_moments`].
    in_lanes: Vec<Octet>,
}

/// Space that tallies reuse.
#[derive(Default)]
pub struct Scratch {
    roots: Vec<f64>,
    gaps: Vec<Octet>,
}

impl Tally {
    pub fn about(origin: &[f64], is_diagonal: bool) -> Self {
        Self {
            origin: origin.to_vec(),
            weight: Octet::default(),
            first: vec![Octet::default(); origin.len().div_ceil(OCTET)],
            second: Scatter::zero(origin.len(), is_diagonal),
            in_lanes: Vec::new(),
        }
    }

    /// The share of a sheet's rows from which [`Self::add_all`] is faster than listing them.
    pub fn least_density(width: usize, is_diagonal: bool) -> f64 {
        match width {
            ..=4 => 0.15,
            5..=16 if !is_diagonal => 0.35,
            _ => f64::INFINITY,
        }
    }

    /// About the most numbers that a tally holds.
    pub fn size(width: usize, is_diagonal: bool) -> usize {
        match Self::least_density(width, is_diagonal).is_finite() {
            true => OCTET * (width + 2).pow(2),
            false => width * if is_diagonal { 3 } else { width },
        }
    }

    /// Adds every row of a turned sheet.
    #[simd]
    pub fn add_all<S: Simd>(&mut self, simd: S, sheet: &Sheet, weights: &[Octet]) {
        for weights in weights {
            self.weight = (self.weight.load(simd) + weights.load(simd)).into();
        }
        sheet.add_moments(simd, &self.origin, weights, &mut self.in_lanes);
    }

    /// Adds the rows of a sheet at some `offsets`, with their `weights`.
    #[simd]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        sheet: &Sheet,
        lists: (&[u32], &[f64]),
        scratch: &mut Scratch,
    ) {
        let (count, is_diagonal) = (lists.0.len(), self.second.is_diagonal());
        scratch.roots.clear();
        for line in 0..count.div_ceil(OCTET) {
            let weights = Octet::of(lists.1, line).load(simd);
            self.weight = (self.weight.load(simd) + weights).into();
            if !is_diagonal {
                scratch.roots.extend_from_slice(&*weights.sqrt());
            }
        }
        if !is_diagonal && scratch.gaps.len() < sheet.lines() * count {
            scratch.gaps.resize(sheet.lines() * count, Octet::default());
        }
        let (mut line, has_room) = (0, S::f64s::LEN == OCTET);
        while line < sheet.lines() {
            line += match sheet.lines() - line {
                6.. if has_room => self.add_lines::<S, 6>(simd, sheet, line, lists, scratch),
                4.. if has_room => self.add_lines::<S, 4>(simd, sheet, line, lists, scratch),
                2.. => self.add_lines::<S, 2>(simd, sheet, line, lists, scratch),
                _ => self.add_lines::<S, 1>(simd, sheet, line, lists, scratch),
            };
        }
        if !is_diagonal {
            with_tile_height!(S, self.add_products(simd, &scratch.gaps, count));
        }
    }

    /// Sums `N` lines of the differences and, if that is all, of their squares. Otherwise it leaves
    /// them in the scratch, times the roots of their weights. Returns `N`.
    #[inline(always)]
    fn add_lines<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        sheet: &Sheet,
        line: usize,
        (offsets, weights): (&[u32], &[f64]),
        scratch: &mut Scratch,
    ) -> usize {
        let [mut origin, mut first, mut second] = [[f64x8::splat(simd, 0.0); N]; 3];
        for (at, origin) in origin.iter_mut().enumerate() {
            *origin = Octet::of(&self.origin, line + at).load(simd);
        }
        let lines_of = inlined!(|row: u32| sheet.lines_of::<N>(row, line));
        if self.second.is_diagonal() {
            for (&row, &weight) in offsets.iter().zip(weights) {
                for (at, values) in lines_of(row).iter().enumerate() {
                    let gap = values.load(simd) - origin[at];
                    first[at] += gap * weight;
                    second[at] = (gap * weight).mul_add(gap, second[at]);
                }
            }
            for (at, sum) in second.iter().enumerate() {
                Octet::add_to(*sum, &mut self.second.0[0], line + at);
            }
        } else {
            let gaps = &mut scratch.gaps[line * offsets.len()..];
            for (member, (&row, &root)) in offsets.iter().zip(&scratch.roots).enumerate() {
                for (at, values) in lines_of(row).iter().enumerate() {
                    let gap = (values.load(simd) - origin[at]) * root;
                    first[at] = gap.mul_add(root, first[at]);
                    gaps[at * offsets.len() + member] = gap.into();
                }
            }
        }
        for (sum, more) in self.first[line..].iter_mut().zip(first) {
            *sum = (sum.load(simd) + more).into();
        }
        N
    }

    /// Adds the outer products of `count` vectors, which `gaps` holds one line after another.
    #[inline(always)]
    fn add_products<S: Simd, const HEIGHT: usize>(
        &mut self,
        simd: S,
        gaps: &[Octet],
        count: usize,
    ) {
        let width = self.origin.len();
        for first in (0..width).step_by(HEIGHT) {
            let (rows, lane) = (&gaps[first / OCTET * count..][..count], first % OCTET / HEIGHT);
            for line in first / OCTET..width.div_ceil(OCTET) {
                let columns = &gaps[line * count..][..count];
                let operands = |at: usize, n: usize| (&columns[at], rows[at].0[lane * HEIGHT + n]);
                let sums = tile(simd, Product, [f64x8::splat(simd, 0.0); HEIGHT], count, operands);
                for (n, sum) in sums.iter().enumerate() {
                    if first + n < width {
                        Octet::add_to(*sum, &mut self.second.0[first + n], line);
                    }
                }
            }
        }
    }

    /// Adds a tally about the same origin.
    pub fn merge(&mut self, other: &Self) {
        self.in_lanes.resize(self.in_lanes.len().max(other.in_lanes.len()), Octet::default());
        let first = self.first.iter_mut().zip(&other.first);
        let sums = first.chain(self.in_lanes.iter_mut().zip(&other.in_lanes));
        for (ours, theirs) in sums.chain([(&mut self.weight, &other.weight)]) {
            ours.0.iter_mut().zip(theirs.0).for_each(|(sum, more)| *sum += more);
        }
        self.second.add(1.0, &other.second);
    }

    /// The moments, and whether the origin was near enough to trust variances that will have `ridge`
    /// added. If not, their mean is a better origin.
    pub fn finish(self, ridge: f64) -> (Ellipsoid, bool) {
        let Self { origin: mut mean, weight, first, mut second, in_lanes } = self;
        let (width, total) = (mean.len(), |sums: &Octet| sums.0.iter().sum::<f64>());
        let mut shift = Vec::from_iter(first.iter().flat_map(|line| line.0).take(width));
        for (axis, sums) in in_lanes.chunks(width.next_multiple_of(4) + 1).take(width).enumerate() {
            shift[axis] += total(&sums[0]);
            match second.is_diagonal() {
                true => second.0[0][axis] += total(&sums[1 + axis]),
                false => (axis..width).for_each(|at| second.0[axis][at] += total(&sums[1 + at])),
            }
        }
        let (weight, mut is_sure) = (total(&weight), true);
        if weight > 0.0 {
            for ((shift, mean), squares) in shift.iter_mut().zip(&mut mean).zip(second.diagonal()) {
                *shift /= weight;
                *mean += *shift;
                is_sure &= squares / weight - *shift * *shift + ridge
                    >= LEAST_REMAINDER * squares / weight;
            }
            second.add_outer(-weight, &shift);
            second.diagonal_mut().for_each(|scatter| *scatter = scatter.max(0.0));
        }
        (Ellipsoid { weight, mean, scatter: second }, is_sure)
    }
}
