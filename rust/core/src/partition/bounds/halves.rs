//! Reassigns rows between two centres, for which no bounds are needed.

use fearless_simd::{mask32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::UNASSIGNED;
use crate::base::{Control, Result};
use crate::distance::lanes::{Mask, first_lanes, lanes};
use crate::distance::tile::{CONSECUTIVE, LANES};
use crate::distance::{Batch, Centers, Divider, Rows, blocks, exact};

/// The most rows whose moves are listed at once.
const BLOCK: usize = 64 * LANES;

pub struct Halves<'a> {
    pub rows: &'a Rows<'a>,
    pub centers: &'a Centers,
    pub divider: Divider<'a>,
    pub control: &'a Control<'a>,
}

/// Some rows with weight that all changed their label in one way.
pub struct Transfer<'a> {
    pub batch: Batch<'a>,
    pub from: u32,
    pub to: u32,
}

impl Halves<'_> {
    /// Updates the labels of the rows from `first` on, which begins a panel, and reports their moves.
    /// Either all have labels, or none.
    #[simd]
    pub fn update<S: Simd>(
        &self,
        simd: S,
        first: usize,
        labels: &mut [u32],
        apply: &mut dyn FnMut(Transfer),
    ) -> Result<()> {
        let (mut arrivals, mut weights) = ([[0; BLOCK + LANES]; 2], Vec::new());
        for (first, labels) in (first..).step_by(BLOCK).zip(labels.chunks_mut(BLOCK)) {
            self.control.check()?;
            let (is_new, mut counts) = (labels[0] == UNASSIGNED, [0; 2]);
            for (offset, labels) in (0..).step_by(LANES).zip(labels.chunks_mut(LANES)) {
                let moved = self.relabel(simd, first + offset, labels);
                if moved == [0; 2] {
                    continue;
                }
                let offsets = u32x16::load_array(simd, CONSECUTIVE) + offset as u32;
                for to in 0..2 {
                    let listed = offsets.compress(mask32x16::from_bitmask(simd, moved[to].into()));
                    listed.store_slice(&mut arrivals[to][counts[to]..][..LANES]);
                    counts[to] += moved[to].count_ones() as usize;
                }
            }
            for (to, (offsets, count)) in (0..).zip(arrivals.iter_mut().zip(counts)) {
                let from = if is_new { UNASSIGNED } else { 1 - to };
                let batch = self.rows.batch(first, &mut offsets[..count], &mut weights);
                // A batch is read once for every eight coordinates, so it must stay in the cache.
                for part in blocks(0..batch.offsets.len(), (4096 / self.rows.width()).max(LANES)) {
                    apply(Transfer { batch: batch.slice(part), from, to });
                }
            }
        }
        Ok(())
    }

    /// Labels the rows of one panel, and returns those that moved to each centre.
    #[inline(always)]
    fn relabel<S: Simd>(&self, simd: S, first: usize, labels: &mut [u32]) -> [Mask; 2] {
        let (all, points) = (first_lanes(labels.len()), self.centers.points());
        let [mut second, doubtful] = self.divider.sides(simd, first / LANES);
        for lane in lanes(doubtful & all) {
            let row = self.rows.row(first + lane);
            second |= Mask::from(exact::prefers_second(simd, row, &points[0], &points[1])) << lane;
        }
        let one = u32x16::splat(simd, 1);
        let mut known = *mask32x16::from_bitmask(simd, second.into()).select(one, one - 1);
        match labels.first_chunk_mut() {
            Some(whole) => std::mem::swap(whole, &mut known),
            None => known[..labels.len()].swap_with_slice(labels),
        }
        let before = u32x16::load_array(simd, known);
        let was_not = |label| before.simd_ne(label).to_bitmask() as Mask & all;
        [was_not(0) & !second, was_not(1) & second]
    }
}
