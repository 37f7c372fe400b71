//! The distances below the diagonal, row by row, in slabs that can be handed on one at a time.

use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

use crate::base::{Error, Result};

/// Memory straight from the system. Touching it costs a quarter of a whole fit in small pages.
pub struct Slab(MmapMut);

impl Slab {
    pub fn new(size: usize) -> Result<Self> {
        let refused =
            |error| Error::Memory(format!("the matrix of distances does not fit: {error}"));
        let memory = MmapMut::map_anon(size * size_of::<f64>()).map_err(refused)?;
        // Only a hint, which a system without huge pages declines.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self(memory))
    }
}

impl Deref for Slab {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl DerefMut for Slab {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}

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
