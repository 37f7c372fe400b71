//! Reassigns rows between two centres, for which no bounds are needed.

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::Move;
use crate::base::{Control, Result};
use crate::distance::lanes::{Mask, first_lanes, lanes};
use crate::distance::tile::LANES;
use crate::distance::{Centers, Divider, Rows, exact};

pub struct Halves<'a> {
    pub rows: &'a Rows<'a>,
    pub centers: &'a Centers,
    pub divider: Divider<'a>,
    pub control: &'a Control<'a>,
}

impl Halves<'_> {
    /// Updates the labels of the rows from `first` on, which begins a panel, and reports their moves.
    #[simd]
    pub fn update<S: Simd>(
        &self,
        simd: S,
        first: usize,
        labels: &mut [u32],
        apply: &mut dyn FnMut(&[Move]),
    ) -> Result<()> {
        const BLOCK: usize = 64 * LANES;
        let (mut moves, points) = (Vec::with_capacity(BLOCK), self.centers.points());
        for (first, labels) in (first..).step_by(BLOCK).zip(labels.chunks_mut(BLOCK)) {
            self.control.check()?;
            for (first, labels) in (first..).step_by(LANES).zip(labels.chunks_mut(LANES)) {
                let [second, doubtful] = self.divider.sides(simd, first / LANES);
                let settled = labels.first_chunk().map_or(0, |labels| {
                    let is = |label| {
                        u32x16::load_array_ref(simd, labels).simd_eq(label).to_bitmask() as Mask
                    };
                    (is(0) & !second | is(1) & second) & !doubtful
                });
                for lane in lanes(first_lanes(labels.len()) & !settled) {
                    let (row, from) = (first + lane, labels[lane]);
                    let to = if doubtful >> lane & 1 == 0 {
                        u32::from(second >> lane & 1)
                    } else {
                        let row = self.rows.row(row);
                        u32::from(exact::prefers_second(simd, row, &points[0], &points[1]))
                    };
                    if to != from {
                        self.rows.prefetch(row);
                        labels[lane] = to;
                        moves.push(Move { row, from, to });
                    }
                }
            }
            apply(&moves);
            moves.clear();
        }
        Ok(())
    }
}
