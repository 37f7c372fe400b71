//! Keeps rows assigned to their nearest centre as centres move, without redoing most distances.
//!
//! Each row has an upper bound on the distance to its centre, and for each group of centres a
//! lower bound on the distance to the others. Moves loosen the bounds by the triangle inequality,
//! and only rows whose bounds cross are searched again. One group is Hamerly's method (2010);
//! several are Yinyang k-means (Ding et al., 2015). Labels equal those of a full search.
//!
//! Bounds are float32 in the centres' frame, and always rounded to the safe side.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::tile::LANES;
use crate::distance::{Centers, Projected, Rows, Search, blocks, exact};

/// The label of a row that has none yet.
pub const UNASSIGNED: u32 = u32::MAX;

const UP: f32 = 1.0 + 2.0 * f32::EPSILON;
const DOWN: f32 = 1.0 - 2.0 * f32::EPSILON;

/// How centres are grouped: consecutive runs of whole panels.
#[derive(Clone, Copy)]
pub struct Grouping {
    count: usize,
    panels_each: usize,
}

impl Grouping {
    pub fn single(centers: &Centers) -> Self {
        Self { count: 1, panels_each: centers.screen().panels() }
    }

    /// As many groups as repay their upkeep, which keeps bounds under an eighth of the rows' size.
    pub fn best(centers: &Centers) -> Self {
        const CYCLES_PER_GROUP: usize = 96;
        let (panels, width) = (centers.screen().panels(), centers.points().width());
        let count = (panels * width / CYCLES_PER_GROUP).min(width / 8).clamp(1, panels);
        let panels_each = panels.div_ceil(count);
        Self { count: panels.div_ceil(panels_each), panels_each }
    }

    pub fn count(self) -> usize {
        self.count
    }

    fn of(self, center: u32) -> usize {
        center as usize / LANES / self.panels_each
    }
}

/// How far centres have moved since the bounds were last brought up to date.
pub struct Drift {
    of_center: Vec<f32>,
    of_group: Vec<f32>,
    grouping: Grouping,
}

impl Drift {
    pub fn none(centers: &Centers, grouping: Grouping) -> Self {
        Self { of_center: vec![0.0; centers.len()], of_group: vec![0.0; grouping.count], grouping }
    }

    /// Adds the moves of some centres from where they were `before`. Returns the sum of squares.
    pub fn add<'a>(
        &mut self,
        before: impl Iterator<Item = (usize, &'a [f64])>,
        centers: &Centers,
    ) -> f64 {
        let mut total = 0.0;
        for (center, from) in before {
            let squared = exact::between(from, &centers.points()[center]);
            total += squared;
            let moved = (self.of_center[center] + in_frame(squared, centers)) * UP * UP;
            self.of_center[center] = moved;
            let group = &mut self.of_group[self.grouping.of(center as u32)];
            *group = group.max(moved);
        }
        total
    }
}

#[inline(always)]
fn in_frame(squared: f64, centers: &Centers) -> f32 {
    (squared.sqrt() * centers.frame().scale()) as f32
}

/// The labels and bounds of all rows.
pub struct Assignment {
    pub labels: Vec<u32>,
    upper: Vec<f32>,
    lower: Vec<f32>,
    groups: usize,
}

impl Assignment {
    pub fn new(rows: usize, grouping: Grouping) -> Self {
        let (labels, upper) = (vec![UNASSIGNED; rows], vec![f32::INFINITY; rows]);
        Self { labels, upper, lower: vec![0.0; rows * grouping.count], groups: grouping.count }
    }

    /// Cuts a range of rows into pieces of `size`, for threads to share.
    pub fn pieces(
        &mut self,
        rows: std::ops::Range<usize>,
        size: usize,
    ) -> impl ExactSizeIterator<Item = Piece<'_>> {
        let lower = &mut self.lower[rows.start * self.groups..rows.end * self.groups];
        let bounds =
            self.upper[rows.clone()].chunks_mut(size).zip(lower.chunks_mut(size * self.groups));
        let labels = self.labels[rows.clone()].chunks_mut(size);
        (rows.step_by(size).zip(labels).zip(bounds))
            .map(|((first, labels), (upper, lower))| Piece { first, labels, upper, lower })
    }
}

/// The labels and bounds of consecutive rows, from `first` on.
pub struct Piece<'a> {
    pub first: usize,
    pub labels: &'a mut [u32],
    upper: &'a mut [f32],
    lower: &'a mut [f32],
}

/// A row that changed its label.
#[derive(Clone, Copy)]
pub struct Move {
    pub row: usize,
    pub from: u32,
    pub to: u32,
}

#[derive(Default)]
struct Scratch {
    /// Offsets of the rows whose label is in doubt.
    doubtful: Vec<u32>,
    search: Search,
    moves: Vec<Move>,
    slots: Vec<u32>,
    leaders: Vec<Leader>,
}

/// The nearest centre that a row has met so far, and a lower bound on the distance to it.
#[derive(Clone, Copy)]
struct Leader {
    label: u32,
    lower: f32,
}

impl Piece<'_> {
    /// Brings labels and bounds up to date. `on_moves` sees the changes in row order, a block at a
    /// time, while those rows are still in cache.
    pub fn update(
        &mut self,
        rows: &Rows,
        centers: &Centers,
        drift: &Drift,
        control: &Control,
        on_moves: &mut dyn FnMut(&[Move]),
    ) -> Result<()> {
        let full = Projected::rows_per_block(rows.width());
        let mut scratch = Scratch::default();
        for block in blocks(0..self.labels.len(), full / 2) {
            let is_last = block.end == self.labels.len();
            with_simd!(simd => self.find_doubtful(simd, block, rows, centers, drift, &mut scratch));
            if scratch.doubtful.len() >= full / 2 || is_last {
                control.check()?;
                match drift.grouping.count {
                    1 => self.search_all(rows, centers, &mut scratch),
                    _ => self.search_groups(rows, centers, drift.grouping, &mut scratch),
                }
                on_moves(&scratch.moves);
                scratch.moves.clear();
                scratch.doubtful.clear();
            }
        }
        Ok(())
    }

    /// Loosens the bounds of a block, and lists the rows for which they no longer prove the label.
    #[simd]
    fn find_doubtful<S: Simd>(
        &mut self,
        simd: S,
        block: std::ops::Range<usize>,
        rows: &Rows,
        centers: &Centers,
        drift: &Drift,
        scratch: &mut Scratch,
    ) {
        let doubtful = &mut scratch.doubtful;
        let listed = doubtful.len();
        doubtful.extend(block.start as u32..block.end as u32);
        // Rows without a label come before all that have one.
        if self.labels[block.start] == UNASSIGNED {
            return;
        }
        let groups = drift.grouping.count;
        let lower = &mut self.lower[block.start * groups..block.end * groups];
        let (labels, upper) = (&self.labels[block.clone()], &mut self.upper[block.clone()]);
        let list = &mut doubtful[listed..];
        let mut count = 0;
        // Writing every row and counting only some avoids a branch that nothing could predict.
        let mut note = |at: usize, least: f32| {
            upper[at] = (upper[at] + drift.of_center[labels[at] as usize]) * UP;
            list[count] = at as u32;
            count += usize::from(!(upper[at] < least));
        };
        if let [moved] = drift.of_group[..] {
            lower.iter_mut().for_each(|lower| *lower = (*lower - moved) * DOWN);
            lower.iter().enumerate().for_each(|(at, lower)| note(at, *lower));
        } else {
            for (at, lower) in lower.chunks_exact_mut(groups).enumerate() {
                for (lower, moved) in lower.iter_mut().zip(&drift.of_group) {
                    *lower = (*lower - moved) * DOWN;
                }
                note(at, least(lower));
            }
        }

        // One exact distance, to the row's own centre, settles many of them.
        let mut kept = 0;
        for position in 0..count {
            let at = list[position] as usize;
            let row = rows.row(self.first + block.start + at);
            let squared = exact::squared(simd, row, &centers.points()[labels[at] as usize]);
            upper[at] = in_frame(squared, centers) * UP;
            list[kept] = (block.start + at) as u32;
            kept += usize::from(!(upper[at] < least(&lower[at * groups..][..groups])));
        }
        doubtful.truncate(listed + kept);
    }

    fn search_all(&mut self, rows: &Rows, centers: &Centers, scratch: &mut Scratch) {
        centers.search(rows, self.first, &scratch.doubtful, &mut scratch.search);
        let found = &scratch.search.found;
        for (slot, &at) in scratch.doubtful.iter().enumerate() {
            let at = at as usize;
            (self.upper[at], self.lower[at]) = (found.upper[slot], found.others[slot]);
            self.relabel(at, found.labels[slot], &mut scratch.moves);
        }
    }

    /// Searches, group by group, only the groups that might hold a nearer centre.
    fn search_groups(
        &mut self,
        rows: &Rows,
        centers: &Centers,
        grouping: Grouping,
        scratch: &mut Scratch,
    ) {
        let Scratch { doubtful, search: Search { block, found, .. }, moves, slots, leaders } =
            scratch;
        let (groups, screen) = (grouping.count, centers.screen());
        with_simd!(simd => block.load(simd, centers.frame(), rows, self.first, doubtful));
        leaders.clear();
        leaders.extend(doubtful.iter().map(|&at| {
            // The upper bound is exact here, but for its rounding.
            let lower = self.upper[at as usize].min(f32::MAX.sqrt()) * DOWN * DOWN * DOWN;
            Leader { label: self.labels[at as usize], lower }
        }));

        for (group, panels) in blocks(0..screen.panels(), grouping.panels_each).enumerate() {
            slots.resize(doubtful.len(), 0);
            let mut count = 0;
            for (slot, &at) in doubtful.iter().enumerate() {
                let at = at as usize;
                slots[count] = slot as u32;
                count += usize::from(!(self.upper[at] < self.lower[at * groups + group]));
            }
            with_simd!(simd => screen.nearest_two(simd, block, &slots[..count], panels, found));
            for (result, &slot) in slots[..count].iter().enumerate() {
                let (at, leader) = (doubtful[slot as usize] as usize, &mut leaders[slot as usize]);
                let lower = &mut self.lower[at * groups..][..groups];
                if found.labels[result] == leader.label {
                    lower[group] = found.others[result];
                } else if found.upper[result] < self.upper[at] {
                    lower[group] = found.others[result];
                    if leader.label != UNASSIGNED {
                        let deposed = &mut lower[grouping.of(leader.label)];
                        *deposed = deposed.min(leader.lower);
                    }
                    *leader = Leader { label: found.labels[result], lower: found.lower[result] };
                    self.upper[at] = found.upper[result];
                } else {
                    lower[group] = found.lower[result];
                }
            }
        }

        for (&at, leader) in doubtful.iter().zip(leaders) {
            let at = at as usize;
            let lower = &mut self.lower[at * groups..][..groups];
            let mut label = leader.label;
            if !(self.upper[at] < least(lower)) {
                let squared;
                (label, squared) = centers.nearest(rows.row(self.first + at));
                self.upper[at] = in_frame(squared, centers) * UP;
                if ![label, UNASSIGNED].contains(&leader.label) {
                    lower[grouping.of(leader.label)] = 0.0;
                }
            }
            self.relabel(at, label, moves);
        }
    }

    #[inline(always)]
    fn relabel(&mut self, at: usize, to: u32, moves: &mut Vec<Move>) {
        let from = std::mem::replace(&mut self.labels[at], to);
        if from != to {
            moves.push(Move { row: self.first + at, from, to });
        }
    }
}

#[inline(always)]
fn least(bounds: &[f32]) -> f32 {
    bounds.iter().fold(f32::INFINITY, |least, &bound| if bound < least { bound } else { least })
}
