//! One lower bound for each row (Hamerly, 2010), with rows searched sixteen at a time.

use std::ops::Range;

use fearless_simd::{f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::{Context, DOWN, Drift, Move, Piece, UNASSIGNED, UP};
use crate::base::simd::with_simd;
use crate::base::{Buckets, Result};
use crate::distance::tile::{LANES, lanes_of};
use crate::distance::{
    Centers, CoarsePanel, CoarseScreen, Nearest, RowPanel, Rows, Screen, blocks,
};

pub fn update(
    piece: &mut Piece,
    context: Context,
    on_moves: &mut dyn FnMut(&[Move]),
) -> Result<()> {
    let Context { rows, centers, coarse, drift, control } = context;
    let (count, width) = (piece.labels.len(), rows.width());
    // In few dimensions most centres are far from any row, and worth leaving out of its search.
    let is_local = (width <= 8 && centers.len() >= 80)
        && (count >= LANES * centers.len() && piece.labels[0] != UNASSIGNED);
    let size = LANES * if is_local { 16 * centers.len() } else { (4096 / width).clamp(4, 64) };
    let room = size.min(count).min(4096) + LANES;
    let (doubtful, moves) = (Vec::with_capacity(room), Vec::with_capacity(room));
    let mut update = Update { rows, centers, doubtful, moves, panel: RowPanel::new(width) };
    let mut buckets = Buckets::default();
    let mut coarse = coarse.map(|screen| (screen, CoarsePanel::new(width), Vec::new()));
    for block in blocks(0..count, size) {
        control.check()?;
        let is_last = block.end == count;
        with_simd!(simd => {
            match &mut coarse {
                None => find_doubtful(simd, piece, block, drift, &mut update.doubtful),
                Some((screen, panel, listed)) => {
                    find_doubtful(simd, piece, block, drift, listed);
                    update.search_coarsely(simd, piece, screen, panel, listed, is_last);
                }
            }
            if is_local {
                update.search_nearby(simd, piece, &mut buckets);
            }
            update.search_all(simd, piece, is_last);
        });
        on_moves(&update.moves);
        update.moves.clear();
    }
    Ok(())
}

/// Loosens the bounds of a block, and lists the rows whose bounds cross.
#[simd]
fn find_doubtful<S: Simd>(
    simd: S,
    piece: &mut Piece,
    block: Range<usize>,
    drift: &Drift,
    doubtful: &mut Vec<u32>,
) {
    if piece.labels[block.start] == UNASSIGNED {
        return doubtful.extend(block.start as u32..block.end as u32);
    }
    let (of_center, of_others) = (&drift.of_center[..], drift.of_group[0]);
    let nearby = &drift.nearby[..];
    let (labels, rest) = piece.labels[block.clone()].as_chunks::<LANES>();
    let upper = piece.upper[block.clone()].as_chunks_mut().0;
    let lower = piece.lower[block.clone()].as_chunks_mut().0;
    let mut count = doubtful.len();
    doubtful.resize(count + block.len(), 0);
    let mut offsets = u32x16::from_fn(simd, |lane| (block.start + lane) as u32);
    for ((labels, upper), lower) in labels.iter().zip(upper).zip(lower) {
        let moved = f32x16::from_fn(simd, |lane| of_center[labels[lane] as usize]);
        let above = (f32x16::load_array_ref(simd, upper) + moved) * UP;
        let before = f32x16::load_array_ref(simd, lower);
        let mut below = before - of_others;
        if !nearby.is_empty() {
            let [mut moved, mut beyond] = [[0.0; LANES]; 2];
            for lane in 0..LANES {
                [moved[lane], beyond[lane]] = nearby[labels[lane] as usize];
            }
            let (moved, beyond) =
                (f32x16::load_array(simd, moved), f32x16::load_array(simd, beyond));
            below = below.max((before - moved).min(beyond - above));
        }
        below *= DOWN;
        (*upper, *lower) = (*above, *below);
        let crossed = !above.simd_lt(below);
        offsets.compress(crossed).store_slice(&mut doubtful[count..][..LANES]);
        count += crossed.to_bitmask().count_ones() as usize;
        offsets += LANES as u32;
    }
    doubtful.truncate(count);
    for at in block.end - rest.len()..block.end {
        piece.upper[at] = (piece.upper[at] + of_center[piece.labels[at] as usize]) * UP;
        piece.lower[at] = (piece.lower[at] - of_others) * DOWN;
        doubtful.extend((!(piece.upper[at] < piece.lower[at])).then_some(at as u32));
    }
}

/// How many listed rows to search now. Those that do not fill a panel wait for more.
#[inline(always)]
fn ready(listed: &[u32], is_last: bool) -> usize {
    listed.len() - if is_last { 0 } else { listed.len() % LANES }
}

struct Update<'a> {
    rows: &'a Rows<'a>,
    centers: &'a Centers,
    /// Offsets of the rows whose bounds no longer prove their label.
    doubtful: Vec<u32>,
    moves: Vec<Move>,
    panel: RowPanel,
}

impl Update<'_> {
    /// Settles the `listed` rows in 16 bits where that proves their label. The others are doubtful.
    #[simd]
    fn search_coarsely<S: Simd>(
        &mut self,
        simd: S,
        piece: &mut Piece,
        screen: &CoarseScreen,
        panel: &mut CoarsePanel,
        listed: &mut Vec<u32>,
        is_last: bool,
    ) {
        let (count, mut ahead) = (ready(listed, is_last), listed.iter().skip(2 * LANES));
        for offsets in listed[..count].chunks(LANES) {
            let next = ahead.by_ref().take(LANES);
            next.for_each(|&at| screen.rows().prefetch(piece.first + at as usize));
            let mut found = screen.nearest(simd, piece.first, offsets, panel);
            for lane in lanes_of(found.close_calls(offsets.len())) {
                found.labels[lane] = piece.labels[offsets[lane] as usize];
                self.doubtful.push(offsets[lane]);
            }
            let known = self.moves.len();
            piece.record(offsets, found, &mut self.moves);
            self.moves[known..].iter().for_each(|moved| self.rows.prefetch(moved.row));
        }
        listed.drain(..count);
    }

    /// Searches all centres for the doubtful rows.
    #[simd]
    fn search_all<S: Simd>(&mut self, simd: S, piece: &mut Piece, is_last: bool) {
        let count = ready(&self.doubtful, is_last);
        let mut ahead = self.doubtful.iter().skip(2 * LANES);
        for offsets in self.doubtful[..count].chunks(LANES) {
            if self.rows.width() > 4 {
                ahead
                    .by_ref()
                    .take(LANES)
                    .for_each(|&at| self.rows.prefetch(piece.first + at as usize));
            }
            let found = self.centers.search(simd, self.rows, piece.first, offsets, &mut self.panel);
            piece.record(offsets, found, &mut self.moves);
        }
        self.doubtful.drain(..count);
    }

    /// Searches the doubtful rows of each cluster among the centres around its own, where that
    /// leaves out many. A centre more than twice as far away as a row cannot be nearer to that row.
    #[simd]
    fn search_nearby<S: Simd>(&mut self, simd: S, piece: &mut Piece, buckets: &mut Buckets) {
        /// Looking beyond twice the distance leaves the rows a lower bound that lasts.
        const REACH: f32 = 2.1;
        let (rows, centers, first) = (self.rows, self.centers, piece.first);
        let label = |at: u32| piece.labels[at as usize] as usize;
        buckets.sort(centers.len(), self.doubtful.iter().copied(), label);
        self.doubtful.clear();
        let (whole, mut near) = (centers.screen(), Vec::new());
        let (mut screen, mut scratch) =
            (Screen::new(whole.frame().clone()), vec![0.0; whole.scratch_len()]);
        for (center, offsets) in centers.points().iter().zip(buckets.iter()) {
            let upper = |at: &u32| piece.upper[*at as usize].to_bits();
            let farthest = f32::from_bits(offsets.iter().map(upper).max().unwrap_or(0));
            if offsets.len() < LANES / 4 {
                self.doubtful.extend(offsets);
                continue;
            }
            near.clear();
            let note = |center| near.push(center as u32);
            let beyond = whole.around(simd, center.into(), REACH * farthest, &mut scratch, note);
            if near.len() > centers.len() / 2 {
                self.doubtful.extend(offsets);
                continue;
            }
            screen.select(whole, &near);
            for offsets in offsets.chunks(LANES) {
                self.panel.load(simd, centers.frame(), rows, first, offsets);
                let mut found = screen.nearest(simd, &self.panel);
                let mut upper = found.upper;
                for (lane, &at) in offsets.iter().enumerate() {
                    found.labels[lane] = near[(found.labels[lane] as usize).min(near.len() - 1)];
                    upper[lane] = piece.upper[at as usize];
                }
                let beyond = (-upper + beyond) * DOWN;
                (found.others, found.lower) = (found.others.min(beyond), found.lower.min(beyond));
                piece.record(
                    offsets,
                    centers.settle_lanes(rows, first, offsets, found),
                    &mut self.moves,
                );
            }
        }
    }
}

impl Piece<'_> {
    /// Stores what a search of all centres found for the rows at `offsets`.
    #[inline(always)]
    fn record<S: Simd>(&mut self, offsets: &[u32], found: Nearest<S>, moves: &mut Vec<Move>) {
        let len = self.labels.len();
        let (labels, upper, lower) =
            (&mut *self.labels, &mut self.upper[..len], &mut self.lower[..len]);
        let mut changed = 0;
        let mut before = [0; LANES];
        for (lane, &at) in offsets.iter().enumerate().take(LANES) {
            let at = at as usize;
            before[lane] = std::mem::replace(&mut labels[at], found.labels[lane]);
            changed |= u64::from(before[lane] != found.labels[lane]) << lane;
            (upper[at], lower[at]) = (found.upper[lane], found.others[lane]);
        }
        for lane in lanes_of(changed) {
            let row = self.first + offsets[lane] as usize;
            moves.push(Move { row, from: before[lane], to: found.labels[lane] });
        }
    }
}
