//! A block of rows in f64, and the tiles of methods that need every distance and not just the least.
//!
//! Nothing here screens: all sums are of direct differences. Lanes hold eight rows, and each lane
//! takes the same steps, so a row's results have the same bits in any block.

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Rows;
use super::tile::Line;
use crate::base::Values;
use crate::base::simd::{inlined, prefetch};

pub const OCTET: usize = 8;
/// The points that a tile takes at once.
const QUARTET: usize = 4;

pub type Octet = Line<[f64; OCTET]>;

impl Octet {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    /// The eight values from `8 * line` on, with zeros past the end.
    #[inline(always)]
    pub fn of(values: &[f64], line: usize) -> Self {
        let rest = &values[line * OCTET..];
        Self(
            rest.first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0.0))
            }),
        )
    }

    /// Adds to the values that [`Self::of`] would read.
    #[inline(always)]
    pub fn add_to<S: Simd>(vector: f64x8<S>, values: &mut [f64], line: usize) {
        let rest = &mut values[line * OCTET..];
        match rest.first_chunk_mut() {
            Some(whole) => *whole = *(f64x8::load_array_ref(vector.simd, whole) + vector),
            None => rest.iter_mut().zip(*vector).for_each(|(value, more)| *value += more),
        }
    }
}

impl<S: Simd> From<f64x8<S>> for Octet {
    #[inline(always)]
    fn from(vector: f64x8<S>) -> Self {
        Self(*vector)
    }
}

/// Calls a method for each run of `count` things that share a tile, with the first of them. The const
/// parameter is their number: as many as the registers hold a quartet of sums for.
macro_rules! for_each_tile {
    ($simd:ty, $count:expr, $first:ident => $($function:ident).+($($argument:expr),*)) => {{
        let has_room = <<$simd as Simd>::f64s as SimdBase<$simd>>::LEN == OCTET;
        let (count, mut $first) = ($count, 0);
        while has_room && $first + 4 <= count {
            $($function).+::<$simd, 4>($($argument),*);
            $first += 4;
        }
        for $first in $first..count {
            $($function).+::<$simd, 1>($($argument),*);
        }
    }};
}

// After the macro, which they use.
mod distances;
mod sums;

/// A number for each row of a sheet and each of some points.
#[derive(Default)]
pub struct Table {
    count: usize,
    cells: Vec<Octet>,
}

impl Table {
    /// Its contents are then arbitrary.
    pub fn fit(&mut self, sheet: &Sheet, count: usize) {
        self.count = count;
        self.cells.resize(sheet.panels() * count, Octet::default());
    }

    /// For each eight rows, their numbers for one point after another.
    #[inline(always)]
    pub fn panels(&self) -> impl Iterator<Item = &[Octet]> {
        self.cells.chunks_exact(self.count)
    }

    #[inline(always)]
    pub fn panels_mut(&mut self) -> impl Iterator<Item = &mut [Octet]> {
        self.cells.chunks_exact_mut(self.count)
    }
}

pub struct Sheet {
    width: usize,
    len: usize,
    /// Each row in whole lines, padded with zeros.
    rows: Vec<Octet>,
    /// For each eight rows, a line for each padded coordinate.
    columns: Vec<Octet>,
    /// The address and the size of the rows to be loaded next. Tiles fetch them bit by bit while they compute.
    upcoming: Cell<(usize, usize)>,
}

impl Sheet {
    pub fn new(width: usize) -> Self {
        Self { width, len: 0, rows: Vec::new(), columns: Vec::new(), upcoming: Cell::default() }
    }

    /// How many rows of this width a sheet should hold, to stay in cache.
    pub fn capacity(width: usize) -> usize {
        32 * if width <= 32 { 4 } else { (1024 / width).clamp(1, 3) }
    }

    #[inline(always)]
    pub fn lines(&self) -> usize {
        self.width.div_ceil(OCTET)
    }

    fn panels(&self) -> usize {
        self.len.div_ceil(OCTET)
    }

    /// Some consecutive lines of a row.
    #[inline(always)]
    pub fn lines_of<const N: usize>(&self, row: u32, first: usize) -> &[Octet; N] {
        let rest = &self.rows[row as usize * self.lines() + first..];
        rest.first_chunk().expect("the row has these lines")
    }

    /// Copies some Euclidean rows, for [`Self::lines_of`].
    #[simd]
    pub fn load<S: Simd>(
        &mut self,
        simd: S,
        rows: &Rows,
        indices: impl ExactSizeIterator<Item = usize>,
    ) {
        let (width, lines) = (self.width, self.lines());
        self.len = indices.len();
        self.rows.resize(self.panels() * OCTET * lines, Octet::default());
        let out = self.rows.chunks_exact_mut(lines).zip(indices);
        match rows.matrix().values {
            Values::F64(all) => {
                out.for_each(inlined!(|(out, at)| widen(simd, &all[at * width..], width, out)))
            }
            Values::F32(all) => {
                out.for_each(inlined!(|(out, at)| widen(simd, &all[at * width..], width, out)))
            }
        }
    }

    /// Says which rows will be loaded next.
    pub fn expect(&self, rows: &Rows, next: Range<usize>) {
        self.upcoming.set(match rows.matrix().slice(next).values {
            Values::F32(values) => (values.as_ptr().addr(), size_of_val(values)),
            Values::F64(values) => (values.as_ptr().addr(), size_of_val(values)),
        });
    }

    #[inline(always)]
    fn fetch_upcoming(&self, lines: usize) {
        let (start, left) = self.upcoming.get();
        let bytes = left.min(lines * size_of::<Octet>());
        for address in (start..start + bytes).step_by(size_of::<Octet>()) {
            prefetch(std::ptr::without_provenance::<u8>(address));
        }
        self.upcoming.set((start + bytes, left - bytes));
    }

    /// Puts the loaded rows into lanes, for distances and sums.
    #[simd]
    pub fn turn<S: Simd>(&mut self, simd: S) {
        let lines = self.lines();
        self.columns.resize(self.rows.len(), Octet::default());
        let panels = self.rows.chunks_exact(OCTET * lines);
        for (rows, columns) in panels.zip(self.columns.chunks_exact_mut(OCTET * lines)) {
            for (line, columns) in columns.as_chunks_mut::<OCTET>().0.iter_mut().enumerate() {
                let mut square = [f64x8::splat(simd, 0.0); OCTET];
                (0..OCTET).for_each(|row| square[row] = rows[row * lines + line].load(simd));
                for _ in 0..3 {
                    let old = square;
                    for at in 0..4 {
                        (square[2 * at], square[2 * at + 1]) = old[at].interleave(old[at + 4]);
                    }
                }
                (0..OCTET).for_each(|axis| columns[axis] = square[axis].into());
            }
        }
    }
}

/// Copies the first `width` values. Reading on into the next row spares a loop for the last few.
#[inline(always)]
fn widen<S: Simd, T: Copy + Into<f64>>(simd: S, values: &[T], width: usize, out: &mut [Octet]) {
    let Some(lines) = values.as_chunks::<OCTET>().0.get(..out.len()) else {
        out.fill(Octet::default());
        return (0..width).for_each(|axis| out[axis / OCTET].0[axis % OCTET] = values[axis].into());
    };
    let mut axes = f64x8::from_fn(simd, |lane| lane as f64);
    for (out, &[a, b, c, d, e, f, g, h]) in out.iter_mut().zip(lines) {
        let wide = [a.into(), b.into(), c.into(), d.into(), e.into(), f.into(), g.into(), h.into()];
        *out = axes
            .simd_lt(width as f64)
            .select(f64x8::load_array(simd, wide), f64x8::splat(simd, 0.0))
            .into();
        axes += OCTET as f64;
    }
}
