//! Linkage on the matrix of all distances, in O(n^2) time and memory.
//!
//! Walking down a column of a large matrix misses the cache at every step. So while many clusters are
//! each other's nearest, a round merges them all and writes a smaller matrix, row by row and on all
//! threads. The first round reads the source, which is never held whole. The rest is merged one pair
//! at a time, with lazy bounds on each row's least entry (Müllner, 2011).

use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Linkage;
use super::triangle::{Slab, Triangle};
use crate::base::math::least;
use crate::base::simd::{inlined, prefetch, with_simd};
use crate::base::{Control, Result, ensure_memory};
use crate::distance::{OCTET, Roster, blocks, smaller};
use crate::graph::Edge;

/// A round must merge one cluster in this many to be cheaper than merging them one by one.
const SPARSEST_ROUND: usize = 48;
const LARGEST_SLAB: usize = (1 << 20) - OCTET;
/// The slabs that are written before the old ones that they replace are freed.
const WAVE: usize = 8;

/// `members` are the point and the weight of each row of the roster.
pub fn merge(
    linkage: Linkage,
    roster: &Roster,
    members: impl Iterator<Item = (u32, f64)>,
    control: &Control,
) -> Result<Vec<Edge>> {
    let ((points, weights), count) = (members.unzip(), roster.count());
    let alternative = "single, ward, centroid and median linkage of rows need no matrix";
    ensure_memory(
        4.0 * (count as f64).powi(2),
        "the matrix of distances for this linkage",
        alternative,
    )?;
    let mut clusters = Clusters { linkage, points, weights, edges: Vec::with_capacity(count) };
    let size = (count * count / 64).min(LARGEST_SLAB).max(count);
    let (mut old, mut nearest) = (Old::Given(roster), Vec::new());
    let round = Round { linkage, size, spare: Mutex::default(), control };
    if !linkage.needs_centroids() {
        nearest = round.run(&mut old, &clusters.pair_up(&[]), false)?.1;
    }
    loop {
        let before = clusters.points.len();
        control.report("merges", roster.count() - before, roster.count() - 1);
        let groups = clusters.pair_up(&nearest);
        let (triangle, found) = round.run(&mut old, &groups, true)?;
        let is_dense = SPARSEST_ROUND * (before - groups.len()) >= before;
        if !is_dense {
            drop((old, round));
            return clusters.finish(triangle, control);
        }
        (old, nearest) = (Old::Stored(triangle), found);
    }
}

struct Clusters {
    linkage: Linkage,
    /// For each row of the matrix, the point that stands for it, and its weight.
    points: Vec<u32>,
    weights: Vec<f64>,
    edges: Vec<Edge>,
}

/// One or two rows of the old matrix, as a row of the new. `share` is that of the last.
#[derive(Clone, Copy)]
struct Group {
    first: u32,
    last: u32,
    share: f64,
}

/// A distance and a row. Of equal distances the first row is nearest.
type Nearest = (f64, u32);

impl Clusters {
    /// Merges the rows that are each other's `nearest`, if those are known.
    fn pair_up(&mut self, nearest: &[Nearest]) -> Vec<Group> {
        let mut groups = Vec::with_capacity(self.points.len());
        for last in 0..self.points.len() as u32 {
            let partner = nearest
                .get(last as usize)
                .filter(|it| nearest.get(it.1 as usize).is_some_and(|it| it.1 == last));
            match partner {
                Some(&(_, other)) if other > last => {}
                Some(&(height, first)) if first < last => {
                    let share =
                        self.linkage.share([first, last].map(|row| self.weights[row as usize]));
                    self.join(first as usize, last as usize, height);
                    groups.push(Group { first, last, share });
                }
                _ => groups.push(Group { first: last, last, share: 1.0 }),
            }
        }
        self.points = groups.iter().map(|group| self.points[group.last as usize]).collect();
        self.weights = groups.iter().map(|group| self.weights[group.last as usize]).collect();
        groups
    }

    fn join(&mut self, gone: usize, kept: usize, height: f64) {
        self.edges.push(Edge { ends: [self.points[kept], self.points[gone]], height });
        self.weights[kept] += self.weights[gone];
    }

    /// Merges one pair at a time. The entries of a row that is gone are infinite.
    fn finish(mut self, mut triangle: Triangle, control: &Control) -> Result<Vec<Edge>> {
        let (linkage, count) = (self.linkage, self.points.len());
        let mut living = Vec::from_iter(0..count);
        if linkage.needs_centroids() {
            for row in 0..count {
                let slack = linkage.slack(self.weights[row]);
                let entries = triangle.row_mut(row).iter_mut().zip(&self.weights);
                entries.for_each(|(entry, &weight)| {
                    *entry *= *entry / (slack + linkage.slack(weight))
                });
            }
        }
        // For each row, a bound on its least entry, and the column where that last was.
        let (mut bounds, mut columns): (Vec<_>, Vec<_>) =
            (0..count).map(|row| least(triangle.row(row))).unzip();
        while living.len() > 1 {
            control.report("merges", self.edges.len(), self.edges.len() + living.len() - 1);
            control.check()?;
            let (apart, kept) = least(&bounds);
            let (kept, gone) = (kept as usize, columns[kept as usize] as usize);
            if triangle.row(kept)[gone] != apart {
                (bounds[kept], columns[kept]) = least(triangle.row(kept));
                continue;
            }
            living.retain(|&row| row != gone);
            let weights = [self.weights[gone], self.weights[kept]];
            for (at, &row) in living.iter().enumerate().filter(|(_, row)| **row != kept) {
                if let Some(&ahead) = living.get(at + 16).filter(|ahead| **ahead > gone) {
                    prefetch(&triangle.row(ahead)[gone]);
                    prefetch(&triangle.row(ahead)[kept.min(ahead - 1)]);
                }
                let from_gone = match row < gone {
                    true => triangle.row(gone)[row],
                    false => std::mem::replace(&mut triangle.row_mut(row)[gone], f64::INFINITY),
                };
                let entry = &mut triangle.row_mut(row.max(kept))[row.min(kept)];
                *entry = smaller(
                    linkage.update([from_gone, *entry], weights, apart, self.weights[row]),
                    f64::MAX,
                );
                if row > kept && *entry <= bounds[row] {
                    (bounds[row], columns[row]) = (*entry, kept as u32);
                }
            }
            triangle.row_mut(kept)[gone] = f64::INFINITY;
            ((bounds[kept], columns[kept]), bounds[gone]) =
                (least(triangle.row(kept)), f64::INFINITY);
            self.join(gone, kept, if linkage.needs_centroids() { apart.sqrt() } else { apart });
        }
        Ok(self.edges)
    }
}

enum Old<'a> {
    Given(&'a Roster<'a>),
    Stored(Triangle),
}

struct Round<'a> {
    linkage: Linkage,
    /// The distances that a slab has room for.
    size: usize,
    /// Slabs to use again, since new memory costs more to touch than to fill.
    spare: Mutex<Vec<Slab>>,
    control: &'a Control<'a>,
}

impl Round<'_> {
    /// The matrix of the groups, which is empty unless it `is_kept`, and the nearest to each.
    fn run(
        &self,
        old: &mut Old,
        groups: &[Group],
        is_kept: bool,
    ) -> Result<(Triangle, Vec<Nearest>)> {
        let plan = Triangle::plan(groups.len(), self.size);
        let lasts = Vec::from_iter(groups.iter().map(|group| group.last));
        let mut are_lasts = vec![0u8; lasts.last().map_or(0, |&last| last as usize / OCTET + 1)];
        lasts
            .iter()
            .for_each(|&last| are_lasts[last as usize / OCTET] |= 1 << (last as usize % OCTET));
        let pairs = Vec::from_iter(
            groups.iter().copied().enumerate().filter(|(_, it)| it.first != it.last),
        );
        let (mut slabs, mut nearest) = (Vec::new(), vec![(f64::INFINITY, u32::MAX); groups.len()]);
        // From the end, since a row of the new matrix reads no old row beyond its own.
        for wave in plan.rchunks(WAVE) {
            let sheet = Rewrite {
                linkage: self.linkage,
                old,
                groups,
                lasts: &lasts,
                are_lasts: &are_lasts,
                pairs: &pairs,
            };
            let found = self.control.map(WAVE * self.size * 2, wave.iter().rev(), |rows| {
                let slab = self.spare().pop();
                let slab = slab.map_or_else(|| Slab::new(self.size + OCTET), Ok)?;
                with_simd!(simd => sheet.write(simd, rows.clone(), slab, self.control))
            })?;
            for (slab, found) in found {
                nearest
                    .iter_mut()
                    .zip(found)
                    .for_each(|(known, found)| *known = smaller(*known, found));
                if is_kept { slabs.push(slab) } else { self.spare().push(slab) }
            }
            if let Old::Stored(triangle) = old {
                let needed = wave[0].start.checked_sub(1).map_or(0, |row| lasts[row] as usize + 1);
                self.spare().append(&mut triangle.release_from(needed));
            }
        }
        slabs.reverse();
        Ok((Triangle::new(&plan, slabs), nearest))
    }

    fn spare(&self) -> std::sync::MutexGuard<'_, Vec<Slab>> {
        self.spare.lock().expect("no holder panics")
    }
}

struct Rewrite<'a> {
    linkage: Linkage,
    old: &'a Old<'a>,
    groups: &'a [Group],
    lasts: &'a [u32],
    /// The same as a bit for each old row.
    are_lasts: &'a [u8],
    /// The groups of two, with their positions.
    pairs: &'a [(usize, Group)],
}

impl Rewrite<'_> {
    /// Some new rows, and the nearest that they show for each group up to their end.
    #[simd]
    fn write<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        mut slab: Slab,
        control: &Control,
    ) -> Result<(Slab, Vec<Nearest>)> {
        let (mut distances, mut others) = (vec![f64::INFINITY; rows.end], vec![u32::MAX; rows.end]);
        let batch = if let Old::Given(roster) = self.old { roster.batch().max(8) / 2 } else { 1 };
        let mut lines = vec![Vec::new(); 2 * batch];
        let mut rest = &mut slab[..];
        for batch in blocks(rows, batch) {
            control.check()?;
            let groups = &self.groups[batch.clone()];
            if let Old::Given(roster) = self.old {
                let wanted = groups.iter().flat_map(|it| {
                    [it.first, it.last].into_iter().skip(usize::from(it.first == it.last))
                });
                roster.fill(
                    &Vec::from_iter(wanted),
                    self.lasts[batch.end - 1] as usize,
                    &mut lines,
                );
            }
            let mut lines = lines.iter_mut();
            for (row, group) in batch.zip(groups) {
                self.narrow(simd, self.line_of(*group, &mut lines), row, rest);
                let new;
                (new, rest) = rest.split_at_mut(row);
                (distances[row], others[row]) = least(&*new);
                for ((known, other), &distance) in distances.iter_mut().zip(&mut others).zip(&*new)
                {
                    *other = if distance < *known { row as u32 } else { *other };
                    *known = smaller(distance, *known);
                }
            }
        }
        Ok((slab, distances.into_iter().zip(others).collect()))
    }

    /// The distances from a group to the old rows before its last.
    #[inline(always)]
    fn line_of<'b>(
        &'b self,
        group: Group,
        lines: &mut impl Iterator<Item = &'b mut Vec<f64>>,
    ) -> &'b [f64] {
        let (first, last) = (group.first as usize, group.last as usize);
        let line = lines.next().expect("there is a line for each old row");
        let own = match self.old {
            Old::Given(_) if first == last => return line,
            Old::Given(_) => &lines.next().expect("there is a line for each old row")[..],
            Old::Stored(triangle) if first == last => return triangle.row(last),
            Old::Stored(triangle) => {
                line.clear();
                line.extend_from_slice(triangle.row(first));
                line.push(0.0);
                line.extend((first + 1..last).map(|row| triangle.row(row)[first]));
                triangle.row(last)
            }
        };
        let entries = line.iter_mut().zip(own);
        match self.linkage {
            Linkage::Complete => entries
                .for_each(|(entry, &own)| *entry = Linkage::Complete.blend([*entry, own], 0.0)),
            _ => entries.for_each(|(entry, &own)| {
                *entry = Linkage::Average.blend([*entry, own], group.share)
            }),
        }
        line
    }

    /// Writes the distances to the first `count` groups, from those to the old rows. It may spoil the
    /// next few places of `out`.
    #[inline(always)]
    fn narrow<S: Simd>(&self, simd: S, line: &[f64], count: usize, out: &mut [f64]) {
        let (mut done, needed) =
            (0, count.checked_sub(1).map_or(0, |last| self.lasts[last] as usize + 1));
        for (values, &kept) in line[..needed].as_chunks().0.iter().zip(self.are_lasts) {
            let values = f64x8::load_array_ref(simd, values)
                .compress(mask64x8::from_bitmask(simd, kept.into()));
            values.store_slice(&mut out[done..][..OCTET]);
            done += kept.count_ones() as usize;
        }
        (done..count).for_each(|at| out[at] = line[self.lasts[at] as usize]);
        let pairs = self.pairs[..self.pairs.partition_point(|(at, _)| *at < count)].iter();
        let mut blend = inlined!(|linkage: Linkage| {
            for &(at, Group { first, share, .. }) in pairs.clone() {
                out[at] = linkage.blend([line[first as usize], out[at]], share);
            }
        });
        if self.linkage == Linkage::Complete {
            blend(Linkage::Complete)
        } else {
            blend(Linkage::Average)
        }
    }
}
