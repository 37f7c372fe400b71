//! A lower bound for each row and small group of centres (Ding et al., 2015).
//!
//! A doubtful row first meets the group of its own centre, which makes its upper bound tight, and
//! then the groups whose bounds still cross that.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::{Context, DOWN, Move, Piece, UNASSIGNED, UP, in_frame};
use crate::base::Result;
use crate::base::simd::with_simd;
use crate::distance::tile::LANES;
use crate::distance::{GroupKeys, GroupScreen, Row, blocks, exact};

/// The most rows that are brought up to date together.
const BLOCK: usize = 256;

pub fn update(
    piece: &mut Piece,
    context: Context,
    screen: GroupScreen,
    on_moves: &mut dyn FnMut(&[Move]),
) -> Result<()> {
    let (width, stride) = (context.rows.width(), context.drift.of_group.len());
    // A block's rows stay in the second-level cache while the groups pass by.
    let size = ((1 << 17) / width).clamp(16, BLOCK).min(piece.labels.len());
    let mut update = Update {
        context,
        screen,
        stride,
        doubtful: Vec::new(),
        keys: GroupKeys::new(stride),
        groups: context.group_of(context.centers.len() as u32 - 1) + 1,
        needs: vec![[0; BLOCK]; stride / LANES],
        moves: Vec::new(),
    };
    for block in blocks(0..piece.labels.len(), size) {
        context.control.check()?;
        with_simd!(simd => {
            update.find_doubtful(simd, piece, block.clone());
            if 2 * update.doubtful.len() > size {
                let next = piece.first + block.end;
                screen.expect(next..next + size, &mut update.keys);
            }
            update.screen_needed(simd);
            update.find_open_groups(simd, piece);
            update.screen_needed(simd);
            update.conclude(simd, piece);
        });
        on_moves(&update.moves);
        update.moves.clear();
    }
    Ok(())
}

struct Update<'a> {
    context: Context<'a>,
    screen: GroupScreen<'a>,
    /// The lower bounds of one row.
    stride: usize,
    /// Offsets of the rows whose bounds no longer prove their label. A row's slot is its place here.
    doubtful: Vec<usize>,
    keys: GroupKeys,
    groups: usize,
    /// For each sixteen groups and each slot, a bit for the groups that must be screened.
    needs: Vec<[u32; BLOCK]>,
    moves: Vec<Move>,
}

impl Update<'_> {
    /// Loosens the bounds of a block, and lists the rows whose bounds cross.
    #[simd]
    fn find_doubtful<S: Simd>(&mut self, simd: S, piece: &mut Piece, block: Range<usize>) {
        let drift = self.context.drift;
        self.doubtful.clear();
        self.keys.clear();
        for at in block {
            let lower = &mut piece.lower[at * self.stride..][..self.stride];
            if piece.labels[at] == UNASSIGNED {
                lower[self.groups..].fill(f32::INFINITY);
            } else {
                piece.upper[at] =
                    (piece.upper[at] + drift.of_center[piece.labels[at] as usize]) * UP;
                for (lower, moved) in lower.iter_mut().zip(&drift.of_group) {
                    *lower = (*lower - moved) * DOWN;
                }
                if is_proven(simd, piece.upper[at], lower) {
                    continue;
                }
            }
            let own = self.context.group_of(piece.labels[at]);
            self.needs[own / LANES][self.doubtful.len()] = 1 << (own % LANES);
            self.doubtful.push(at);
            self.screen.enlist(simd, piece.first + at, &mut self.keys);
        }
    }

    #[simd]
    fn find_open_groups<S: Simd>(&mut self, simd: S, piece: &Piece) {
        for (slot, &at) in self.doubtful.iter().enumerate() {
            let own = self.context.group_of(piece.labels[at]);
            let upper = self.screen.upper(simd, &self.keys, slot, own);
            let lower = piece.lower[at * self.stride..][..self.stride].as_chunks().0;
            for (needs, lower) in self.needs.iter_mut().zip(lower) {
                let open = !f32x16::load_array_ref(simd, lower).simd_gt(upper);
                needs[slot] = open.to_bitmask() as u32;
            }
            self.needs[own / LANES][slot] &= !(1 << (own % LANES));
        }
    }

    #[simd]
    fn screen_needed<S: Simd>(&mut self, simd: S) {
        let (mut slots, len) = ([0; BLOCK + LANES], self.doubtful.len().next_multiple_of(LANES));
        for group in 0..self.groups {
            let (mut next, mut count) = (u32x16::from_fn(simd, |lane| lane as u32), 0);
            for needs in self.needs[group / LANES][..len].as_chunks().0 {
                let is_needed =
                    (u32x16::load_array_ref(simd, needs) & (1 << (group % LANES))).simd_gt(0);
                next.compress(is_needed).store_slice(&mut slots[count..][..LANES]);
                count += is_needed.to_bitmask().count_ones() as usize;
                next += LANES as u32;
            }
            self.screen.screen(simd, group, &slots[..count], &mut self.keys);
        }
        self.needs.iter_mut().for_each(|needs| needs[..len].fill(0));
    }

    #[simd]
    fn conclude<S: Simd>(&mut self, simd: S, piece: &mut Piece) {
        let Context { rows, centers, .. } = self.context;
        for (slot, &at) in self.doubtful.iter().enumerate() {
            let (row, lower) =
                (piece.first + at, &mut piece.lower[at * self.stride..][..self.stride]);
            let (mut to, mut upper) = self.screen.conclude(simd, &self.keys, slot, lower);
            if !is_proven(simd, upper, lower) {
                // The bounds leave out the centre that seemed nearest.
                lower[self.context.group_of(to)] = 0.0;
                let (nearest, squared) = self.settle(simd, rows.row(row), upper, lower);
                (to, upper) = (nearest, in_frame(squared, centers) * UP);
            }
            let from = std::mem::replace(&mut piece.labels[at], to);
            piece.upper[at] = upper;
            if from != to {
                self.moves.push(Move { row, from, to });
            }
        }
    }

    /// The nearest centre and its squared distance, among the groups that `upper` leaves open.
    #[inline(always)]
    fn settle<S: Simd>(&self, simd: S, row: Row, upper: f32, lower: &[f32]) -> (u32, f64) {
        let (centers, size) = (self.context.centers, self.screen.group_size());
        let groups = blocks(0..centers.len(), size).zip(lower);
        let open = groups.filter(|(_, lower)| !(**lower > upper)).map(|(group, _)| group);
        // An exact distance costs as much as a few screened ones.
        if lower.iter().filter(|lower| !(**lower > upper)).count() * size > centers.len() / 4 {
            return centers.nearest(row);
        }
        let mut best = (0, f64::INFINITY);
        for center in open.flatten() {
            let squared = exact::squared(simd, row, &centers.points()[center]);
            if squared < best.1 {
                best = (center as u32, squared);
            }
        }
        best
    }
}

impl Context<'_> {
    /// A row without a label starts from the first group.
    #[inline(always)]
    fn group_of(self, label: u32) -> usize {
        if label == UNASSIGNED { 0 } else { self.drift.grouping.of(label as usize) }
    }
}

#[inline(always)]
fn is_proven<S: Simd>(simd: S, upper: f32, lower: &[f32]) -> bool {
    let mut is_proven = true;
    for lower in lower.as_chunks().0 {
        is_proven &= f32x16::load_array_ref(simd, lower).simd_gt(upper).all_true();
    }
    is_proven
}
