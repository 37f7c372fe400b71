//! The distances below the diagonal, row by row, in slabs that can be handed on one at a time.

use std::ops::Range;

pub type Slab = crate::base::Slab<f64>;

pub struct Triangle {
    /// Those at the end may be gone.
    slabs: Vec<Slab>,
    /// For each row, its slab and where it starts there.
    places: Vec<(u32, u32)>,
}

impl Triangle {
    /// The rows of each slab, if that holds up to `size` distances, which is at least `count`.
    pub fn plan(count: usize, size: usize) -> Vec<Range<usize>> {
        let (mut plan, mut first, mut used) = (Vec::new(), 0, 0);
        for row in 0..count {
            if used + row > size {
                plan.push(first..row);
                (first, used) = (row, 0);
            }
            used += row;
        }
        plan.push(first..count);
        plan
    }

    pub fn new(plan: &[Range<usize>], slabs: Vec<Slab>) -> Self {
        let before = |row: usize| row * row.saturating_sub(1) / 2;
        let places = (0..).zip(plan).flat_map(|(slab, rows)| {
            rows.clone().map(move |row| (slab, (before(row) - before(rows.start)) as u32))
        });
        Self { slabs, places: places.collect() }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        let (slab, start) = self.places[row];
        &self.slabs[slab as usize][start as usize..][..row]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        let (slab, start) = self.places[row];
        &mut self.slabs[slab as usize][start as usize..][..row]
    }

    /// Gives up the slabs that hold only rows from `first` on.
    pub fn release_from(&mut self, first: usize) -> Vec<Slab> {
        let kept = first.checked_sub(1).map_or(0, |last| self.places[last].0 as usize + 1);
        self.slabs.split_off(kept.min(self.slabs.len()))
    }
}
