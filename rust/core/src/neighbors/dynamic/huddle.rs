//! A few points copied side by side, to be compared among themselves without a search.

use smallvec::SmallVec;

use super::Store;
use super::ruler::Point;
use crate::base::simd::with_simd;
use crate::distance::lanes::{
    Mask, distances_to_point, first_lanes, lanes, lanes_among, not_above,
};
use crate::distance::tile::LANES;
use crate::distance::{NARROW, Norm, Row};

pub struct Huddle<'a> {
    store: &'a Store,
    norm: Norm,
    limit: f64,
    slots: Vec<u32>,
    /// Empty unless lanes can decide.
    panels: Vec<[f64; LANES]>,
}

impl<'a> Huddle<'a> {
    /// Points are near within the reduced `limit`.
    pub fn new(store: &'a Store, limit: f64) -> Self {
        Self {
            store,
            norm: store.kind().metric().norm(),
            limit,
            slots: Vec::new(),
            panels: Vec::new(),
        }
    }

    /// Takes these points in place of any others.
    pub fn gather(&mut self, slots: &[u32]) {
        let width = self.store.kind().width();
        slots.clone_into(&mut self.slots);
        if width <= NARROW && self.norm.screen() == self.norm {
            self.panels.resize(slots.len().div_ceil(LANES) * width, [0.0; LANES]);
            for (panel, slots) in self.panels.chunks_exact_mut(width).zip(slots.chunks(LANES)) {
                for (lane, row) in slots.iter().map(|&slot| self.store.row(slot)).enumerate() {
                    panel.iter_mut().enumerate().for_each(|(axis, line)| line[lane] = row.at(axis));
                }
            }
        }
    }

    fn everyone(&self) -> impl Iterator<Item = Mask> {
        self.slots.chunks(LANES).map(|panel| first_lanes(panel.len()))
    }

    /// Those of `among`, in one panel, that are near a row.
    #[inline]
    fn near(&self, row: Row, panel: usize, among: Mask) -> Mask {
        if self.panels.is_empty() {
            let other = |lane: usize| self.store.row(self.slots[panel * LANES + lane]);
            return lanes_among(among, |lane| self.norm.between(row, other(lane)) <= self.limit);
        }
        let (point, axes) = (Point::of(row), &self.panels[panel * row.width()..][..row.width()]);
        among
            & with_simd!(simd => not_above(simd, &distances_to_point(simd, self.norm, axes, &point), &[self.limit; LANES]))
    }

    pub fn is_any_near(&self, row: Row) -> bool {
        self.mass_near(row, 1, |_| 1) > 0
    }

    /// The mass near a row, or at least `enough` of it.
    pub fn mass_near(&self, row: Row, enough: u64, mass_of: impl Fn(u32) -> u64) -> u64 {
        let mut mass = 0;
        for (panel, all) in self.everyone().enumerate() {
            mass += lanes(self.near(row, panel, all))
                .map(|lane| mass_of(self.slots[panel * LANES + lane]))
                .sum::<u64>();
            if mass >= enough {
                break;
            }
        }
        mass
    }

    /// One point of each connected group. A group is left incomplete, and so counts as several,
    /// after `patience` comparisons that did not add to it.
    pub fn one_of_each_group(&self, patience: usize) -> SmallVec<[u32; 4]> {
        let (mut apart, mut waiting) =
            (SmallVec::<[_; 8]>::from_iter(self.everyone()), SmallVec::<[_; 64]>::new());
        let (mut firsts, mut left, mut fruitless) = (SmallVec::new(), self.slots.len(), 0);
        while let Some(panel) = apart.iter().position(|mask| *mask != 0) {
            let Some(point) = waiting.pop().filter(|_| fruitless <= patience) else {
                let first = panel * LANES + apart[panel].trailing_zeros() as usize;
                apart[panel] &= apart[panel] - 1;
                firsts.push(self.slots[first]);
                (waiting, left, fruitless) = (smallvec::smallvec![first], left - 1, 0);
                continue;
            };
            let (row, before) = (self.store.row(self.slots[point]), left);
            for (panel, apart) in apart.iter_mut().enumerate().filter(|(_, mask)| **mask != 0) {
                let near = self.near(row, panel, *apart);
                *apart &= !near;
                left -= near.count_ones() as usize;
                lanes(near).for_each(|lane| waiting.push(panel * LANES + lane));
            }
            fruitless = if left < before { 0 } else { fruitless + left };
        }
        firsts
    }
}
