//! Weighted sums over the rows of a sheet.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::{OCTET, Octet, QUARTET, Sheet, Table};
use crate::base::Points;
use crate::base::simd::inlined;
use crate::distance::tile::crossed;

impl Sheet {
    /// Adds to each point of `sums` the rows, weighted by their numbers for that point.
    #[simd]
    pub fn add_up<S: Simd>(&self, simd: S, weights: &Table, sums: &mut Points) {
        for_each_tile!(S, self.width, axis => self.add_up_axes(simd, axis, weights, sums));
    }

    #[inline(always)]
    fn add_up_axes<S: Simd, const N: usize>(
        &self,
        simd: S,
        axis: usize,
        weights: &Table,
        sums: &mut Points,
    ) {
        let (stride, count) = (self.lines() * OCTET, weights.count);
        let rows = inlined!(|panel: usize, at: usize| self.columns[panel * stride + axis..][..N]
            [at]
            .load(simd));
        for point in (0..count).step_by(QUARTET) {
            let pulls = inlined!(|panel: usize, at: usize| {
                weights.cells[panel * count..][..count][(point + at).min(count - 1)].load(simd)
            });
            let step = inlined!(|pull: f64x8<S>, row, sum| pull.mul_add(row, sum));
            let found: [[_; N]; QUARTET] =
                crossed(f64x8::splat(simd, 0.0), self.panels(), (pulls, rows), step);
            for (at, found) in found.iter().enumerate() {
                if point + at < count {
                    for (sum, found) in sums[point + at][axis..][..N].iter_mut().zip(found) {
                        *sum += found.reduce_sum();
                    }
                }
            }
        }
    }

    /// Adds weighted differences from `origin` to `sums`, which may be empty, and leaves the lanes
    /// apart. For each axis it has their sum, and then their products with the axes from that one
    /// on, each in its place among a whole number of quartets.
    #[simd]
    pub fn add_moments<S: Simd>(
        &self,
        simd: S,
        origin: &[f64],
        weights: &[Octet],
        sums: &mut Vec<Octet>,
    ) {
        let padded = self.width.next_multiple_of(QUARTET);
        sums.resize(padded * (padded + 1), Octet::default());
        for_each_tile!(S, padded, axis => self.add_moments_of(simd, axis, origin, weights, sums));
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "plain loops stay in registers")]
    fn add_moments_of<S: Simd, const N: usize>(
        &self,
        simd: S,
        axis: usize,
        origin: &[f64],
        weights: &[Octet],
        sums: &mut [Octet],
    ) {
        let (stride, padded) = (self.lines() * OCTET, self.width.next_multiple_of(QUARTET));
        let (zero, sums) = (f64x8::splat(simd, 0.0), &mut sums[axis * (padded + 1)..]);
        let place =
            |first: usize| [0, 1, 2, 3].map(|at| origin.get(first + at).copied().unwrap_or(0.0));
        let ours = place(axis);
        let gaps = inlined!(|panel: usize, at: usize| self.columns[panel * stride + axis..][..N]
            [at]
            .load(simd)
            - ours[at]);
        let shares = inlined!(|panel: usize, _| weights[panel].load(simd));
        let step = inlined!(|a: f64x8<S>, b, sum| a.mul_add(b, sum));
        let mut add = inlined!(|at: usize, first: usize, found: &[f64x8<S>]| {
            for (sum, more) in sums[at * (padded + 1) + first..].iter_mut().zip(found) {
                *sum = (sum.load(simd) + *more).into();
            }
        });
        // Among a tile's own axes only a triangle is needed.
        let (mut firsts, mut own) = ([zero; N], [[zero; N]; N]);
        for panel in 0..weights.len() {
            for at in 0..N {
                let pull = gaps(panel, at) * shares(panel, at);
                firsts[at] += pull;
                for other in at..N {
                    own[at][other] = pull.mul_add(gaps(panel, other), own[at][other]);
                }
            }
        }
        let rest = (axis + N) / QUARTET * QUARTET;
        for at in 0..N {
            add(at, 0, &[firsts[at]]);
            if rest > axis {
                add(at, 1 + axis, &own[at]);
            }
        }
        for other in (rest..padded).step_by(QUARTET) {
            let theirs = place(other);
            let left = inlined!(|panel: usize, at: usize| gaps(panel, at) * shares(panel, at));
            let right = inlined!(|panel: usize, at: usize| self.columns[panel * stride + other..]
                [..QUARTET][at]
                .load(simd)
                - theirs[at]);
            let seconds: [[_; QUARTET]; N] = crossed(zero, weights.len(), (left, right), step);
            (0..N).for_each(|at| add(at, 1 + other, &seconds[at]));
        }
    }
}
