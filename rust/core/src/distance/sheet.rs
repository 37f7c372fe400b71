//! A block of rows in f64, and the tiles of methods that need every distance and not just the least.
//!
//! Nothing here screens: all sums are of direct differences. Lanes hold eight rows, and each lane
//! takes the same steps, so a row's results have the same bits in any block.

use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Rows;
use super::step::{Product, SquaredDifference};
use super::tile::{Computed, Line, tile};
use crate::base::{Points, Values};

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
/// parameter is the number of sums: a quartet for each thing, and as many things as registers allow.
macro_rules! for_each_tile {
    ($simd:ty, $count:expr, $first:ident => $($function:ident).+($($argument:expr),*)) => {{
        let has_room = <<$simd as Simd>::f64s as SimdBase<$simd>>::LEN == OCTET;
        let (count, mut $first) = ($count, 0);
        while has_room && $first + 4 <= count {
            $($function).+::<$simd, 16>($($argument),*);
            $first += 4;
        }
        for $first in $first..count {
            $($function).+::<$simd, 4>($($argument),*);
        }
    }};
}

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
}

impl Sheet {
    pub fn new(width: usize) -> Self {
        Self { width, len: 0, rows: Vec::new(), columns: Vec::new() }
    }

    /// How many rows of this width a sheet should hold, to stay in cache.
    pub fn capacity(width: usize) -> usize {
        32 * (1024 / width).clamp(1, 4)
    }

    #[inline(always)]
    pub fn lines(&self) -> usize {
        self.width.div_ceil(OCTET)
    }

    fn panels(&self) -> usize {
        self.len.div_ceil(OCTET)
    }

    #[inline(always)]
    pub fn line(&self, row: u32, line: usize) -> &Octet {
        &self.rows[row as usize * self.lines() + line]
    }

    /// Copies some rows, for [`Self::line`].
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
        let in_row = mask64x8::from_bitmask(simd, 0xff >> (lines * OCTET - width));
        for (out, index) in self.rows.chunks_exact_mut(lines).zip(indices) {
            // Reading on into the next row spares a loop for the last few coordinates.
            let span = index * width..index * width + lines * OCTET;
            match rows.unscaled_values() {
                Some(Values::F64(all)) if span.end <= all.len() => widen(&all[span], out),
                Some(Values::F32(all)) if span.end <= all.len() => widen(&all[span], out),
                _ => {
                    (0..width).for_each(|at| out[at / OCTET].0[at % OCTET] = rows.row(index).at(at))
                }
            }
            let last = &mut out[lines - 1];
            *last = in_row.select(last.load(simd), f64x8::splat(simd, 0.0)).into();
        }
    }

    /// Puts the loaded rows into lanes, for all the methods below.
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

    /// The first `axes` lines of each panel of a tile.
    #[inline(always)]
    fn tile_panels<const N: usize>(&self, first: usize, axes: usize) -> [&[Octet]; N] {
        let stride = self.lines() * OCTET;
        std::array::from_fn(
            #[inline(always)]
            |n| &self.columns[(first + n / QUARTET) * stride..][..axes],
        )
    }

    /// Fills a table with squared distances. With `scales`, each point stretches the axes its own way.
    #[simd]
    pub fn distances<S: Simd>(
        &self,
        simd: S,
        points: &Points,
        scales: Option<&Points>,
        out: &mut Table,
    ) {
        out.fit(self, points.len());
        for_each_tile!(S, self.panels(), first => self.distance_tiles(simd, first, points, scales, out));
    }

    #[inline(always)]
    fn distance_tiles<S: Simd, const N: usize>(
        &self,
        simd: S,
        first: usize,
        points: &Points,
        scales: Option<&Points>,
        out: &mut Table,
    ) {
        let (width, count) = (self.width, out.count);
        let (panels, zeros) = (self.tile_panels::<N>(first, width), [f64x8::splat(simd, 0.0); N]);
        for point in (0..count).step_by(QUARTET) {
            let centers = quartet(points, point, width);
            let sums = if let Some(scales) = scales {
                let scales = quartet(scales, point, width);
                let operands = Computed(
                    #[inline(always)]
                    |axis: usize, n: usize| {
                        let gap = panels[n][axis].load(simd) - centers[n % QUARTET][axis];
                        [gap * scales[n % QUARTET][axis]; 2]
                    },
                );
                tile(simd, Product, zeros, width, operands)
            } else {
                let operands =
                    |axis: usize, n: usize| (&panels[n][axis], centers[n % QUARTET][axis]);
                tile(simd, SquaredDifference, zeros, width, operands)
            };
            for n in (0..N).filter(|n| point + n % QUARTET < count) {
                out.cells[(first + n / QUARTET) * count + point + n % QUARTET] = sums[n].into();
            }
        }
    }

    /// Writes `|factor (row - center)|^2` as the numbers of one point. `factor` is lower triangular.
    #[simd]
    pub fn whitened_distances<S: Simd>(
        &self,
        simd: S,
        (factor, center): (&Points, &[f64]),
        point: usize,
        out: &mut Table,
    ) {
        for_each_tile!(S, self.panels(), first => self.sum_images(simd, first, (factor, center), point, out));
    }

    #[inline(always)]
    fn sum_images<S: Simd, const N: usize>(
        &self,
        simd: S,
        first: usize,
        map: (&Points, &[f64]),
        point: usize,
        out: &mut Table,
    ) {
        let mut sums = [f64x8::splat(simd, 0.0); QUARTET];
        for axis in (0..self.width).step_by(QUARTET) {
            let images = self.images::<S, N>(simd, first, map, axis);
            for n in (0..N).filter(|n| axis + n % QUARTET < self.width) {
                sums[n / QUARTET] = images[n].mul_add(images[n], sums[n / QUARTET]);
            }
        }
        for (panel, sum) in (first..first + N / QUARTET).zip(sums) {
            out.cells[panel * out.count + point] = sum.into();
        }
    }

    /// Replaces the rows in the lanes by `factor (row - center)`.
    #[simd]
    pub fn whiten<S: Simd>(&mut self, simd: S, map: (&Points, &[f64])) {
        for_each_tile!(S, self.panels(), first => self.store_images(simd, first, map));
    }

    #[inline(always)]
    fn store_images<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        first: usize,
        map: (&Points, &[f64]),
    ) {
        let stride = self.lines() * OCTET;
        // Backwards, since an image needs only the coordinates up to its own.
        for axis in (0..self.width).step_by(QUARTET).rev() {
            for (n, image) in self.images::<S, N>(simd, first, map, axis).into_iter().enumerate() {
                self.columns[(first + n / QUARTET) * stride + axis + n % QUARTET] = image.into();
            }
        }
    }

    /// Four coordinates of `factor (row - center)`, from `axis` on.
    #[inline(always)]
    fn images<S: Simd, const N: usize>(
        &self,
        simd: S,
        first: usize,
        (factor, center): (&Points, &[f64]),
        axis: usize,
    ) -> [f64x8<S>; N] {
        let reach = self.width.min(axis + QUARTET);
        let (panels, center) = (self.tile_panels::<N>(first, reach), &center[..reach]);
        let factor = quartet(factor, axis, reach);
        let operands = Computed(
            #[inline(always)]
            |axis: usize, n: usize| {
                let gap = panels[n][axis].load(simd) - center[axis];
                [gap, f64x8::splat(simd, factor[n % QUARTET][axis])]
            },
        );
        tile(simd, Product, [f64x8::splat(simd, 0.0); N], reach, operands)
    }

    /// Adds to each point of `sums` the rows, weighted by their numbers for that point.
    #[simd]
    pub fn add_up<S: Simd>(&self, simd: S, weights: &Table, sums: &mut Points) {
        for_each_tile!(S, self.width, axis => self.add_up_axes(simd, axis, weights, sums));
    }

    #[inline(always)]
    fn add_up_axes<S: Simd, const N: usize>(
        &self,
        simd: S,
        axis: usize,
        weights: &Table,
        sums: &mut Points,
    ) {
        let (stride, count) = (self.lines() * OCTET, weights.count);
        for point in (0..count).step_by(QUARTET) {
            let operands = Computed(
                #[inline(always)]
                |panel: usize, n: usize| {
                    let axes = &self.columns[panel * stride + axis..][..N / QUARTET];
                    let weights = &weights.cells[panel * count..][..count];
                    let weight = &weights[(point + n % QUARTET).min(count - 1)];
                    [axes[n / QUARTET].load(simd), weight.load(simd)]
                },
            );
            let found = tile(simd, Product, [f64x8::splat(simd, 0.0); N], self.panels(), operands);
            for n in (0..N).filter(|n| point + n % QUARTET < count) {
                sums[point + n % QUARTET][axis + n / QUARTET] += found[n].reduce_sum();
            }
        }
    }
}

/// The first `axes` coordinates of four points. Past the end, the last one repeats.
#[inline(always)]
fn quartet(points: &Points, first: usize, axes: usize) -> [&[f64]; QUARTET] {
    let (values, width) = (points.values(), points.width());
    std::array::from_fn(
        #[inline(always)]
        |at| &values[((first + at) * width).min(values.len() - width)..][..axes],
    )
}

#[inline(always)]
fn widen<T: Copy + Into<f64>>(values: &[T], out: &mut [Octet]) {
    for (out, values) in out.iter_mut().zip(values.as_chunks::<OCTET>().0) {
        (0..OCTET).for_each(|lane| out.0[lane] = values[lane].into());
    }
}
