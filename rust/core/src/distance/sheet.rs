//! A block of rows in f64, and the tiles of methods that need every distance and not just the least.
//!
//! Nothing here screens: all sums are of direct differences. Lanes hold eight rows, and each lane
//! takes the same steps, so a row's results have the same bits in any block.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Rows;
use super::tile::{Line, crossed};
use crate::base::simd::inlined;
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

    /// The first `axes` lines of some panels.
    #[inline(always)]
    fn panels_from<const N: usize>(&self, first: usize, axes: usize) -> [&[Octet]; N] {
        let mut panels = [&self.columns[..0]; N];
        for (at, panel) in panels.iter_mut().enumerate() {
            *panel = &self.columns[(first + at) * self.lines() * OCTET..][..axes];
        }
        panels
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
        let (width, count, zero) = (self.width, out.count, f64x8::splat(simd, 0.0));
        let panels = self.panels_from::<N>(first, width);
        let rows = inlined!(|axis: usize, at: usize| panels[at][axis].load(simd));
        for point in (0..count).step_by(QUARTET) {
            let centers = quartet(points, point, width);
            let sums: [[_; QUARTET]; N] = if let Some(scales) = scales {
                let scales = quartet(scales, point, width);
                let both = inlined!(|axis: usize, at: usize| (centers[at][axis], scales[at][axis]));
                let step = inlined!(|row: f64x8<S>, (center, scale), sum| add_square(
                    (row - center) * scale,
                    sum
                ));
                crossed(zero, width, (rows, both), step)
            } else {
                let centers = inlined!(|axis: usize, at: usize| centers[at][axis]);
                let step = inlined!(|row: f64x8<S>, center, sum| add_square(row - center, sum));
                crossed(zero, width, (rows, centers), step)
            };
            for (panel, sums) in sums.iter().enumerate() {
                let cells = &mut out.cells[(first + panel) * count..][..count];
                for at in 0..QUARTET {
                    cells[(point + at).min(count - 1)] = sums[at].into();
                }
            }
        }
    }

    /// Writes `|factor (row - center)|^2` as the numbers of one point. `factor` is lower triangular.
    #[simd]
    pub fn whitened_distances<S: Simd>(
        &self,
        simd: S,
        map: (&Points, &[f64]),
        point: usize,
        out: &mut Table,
    ) {
        for_each_tile!(S, self.panels(), first => self.sum_images(simd, first, map, point, out));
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
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for axis in (0..self.width).step_by(QUARTET) {
            let images = self.images::<S, N>(simd, first, map, axis);
            for at in 0..QUARTET {
                if axis + at < self.width {
                    for panel in 0..N {
                        sums[panel] = add_square(images[panel][at], sums[panel]);
                    }
                }
            }
        }
        for (panel, sum) in sums.iter().enumerate() {
            out.cells[(first + panel) * out.count + point] = (*sum).into();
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
            for (panel, images) in self.images::<S, N>(simd, first, map, axis).iter().enumerate() {
                let lines = &mut self.columns[(first + panel) * stride + axis..][..QUARTET];
                (0..QUARTET).for_each(|at| lines[at] = images[at].into());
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
    ) -> [[f64x8<S>; QUARTET]; N] {
        let reach = self.width.min(axis + QUARTET);
        let (panels, center) = (self.panels_from::<N>(first, reach), &center[..reach]);
        let factor = quartet(factor, axis, reach);
        let gaps = inlined!(|axis: usize, at: usize| panels[at][axis].load(simd) - center[axis]);
        let entries = inlined!(|axis: usize, at: usize| factor[at][axis]);
        let step = inlined!(|gap: f64x8<S>, entry, sum| gap.mul_add(entry, sum));
        crossed(f64x8::splat(simd, 0.0), reach, (gaps, entries), step)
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
        let rows = inlined!(|panel: usize, at: usize| self.columns[panel * stride + axis..][..N]
            [at]
            .load(simd));
        for point in (0..count).step_by(QUARTET) {
            let pulls = inlined!(|panel: usize, at: usize| {
                weights.cells[panel * count..][..count][(point + at).min(count - 1)].load(simd)
            });
            let step = inlined!(|pull: f64x8<S>, row, sum| pull.mul_add(row, sum));
            let found: [[_; N]; QUARTET] =
                crossed(f64x8::splat(simd, 0.0), self.panels(), (pulls, rows), step);
            for (at, found) in found.iter().enumerate() {
                if point + at < count {
                    for (sum, found) in sums[point + at][axis..][..N].iter_mut().zip(found) {
                        *sum += found.reduce_sum();
                    }
                }
            }
        }
    }

    /// Adds weighted differences from `origin` to `sums`, which may be empty, and leaves the lanes
    /// apart. For each axis it has their sum, and then their products with the axes from that one
    /// on, each in its place among a whole number of quartets.
    #[simd]
    pub fn add_moments<S: Simd>(
        &self,
        simd: S,
        origin: &[f64],
        weights: &[Octet],
        sums: &mut Vec<Octet>,
    ) {
        let padded = self.width.next_multiple_of(QUARTET);
        sums.resize(padded * (padded + 1), Octet::default());
        for_each_tile!(S, padded, axis => self.add_moments_of(simd, axis, origin, weights, sums));
    }

    #[inline(always)]
    fn add_moments_of<S: Simd, const N: usize>(
        &self,
        simd: S,
        axis: usize,
        origin: &[f64],
        weights: &[Octet],
        sums: &mut [Octet],
    ) {
        let (stride, padded) = (self.lines() * OCTET, self.width.next_multiple_of(QUARTET));
        let (zero, sums) = (f64x8::splat(simd, 0.0), &mut sums[axis * (padded + 1)..]);
        let place =
            |first: usize| [0, 1, 2, 3].map(|at| origin.get(first + at).copied().unwrap_or(0.0));
        let ours = place(axis);
        let gaps = inlined!(|panel: usize, at: usize| self.columns[panel * stride + axis..][..N]
            [at]
            .load(simd)
            - ours[at]);
        let shares = inlined!(|panel: usize, _| weights[panel].load(simd));
        let step = inlined!(|a: f64x8<S>, b, sum| a.mul_add(b, sum));
        let mut add = inlined!(|at: usize, first: usize, found: &[f64x8<S>]| {
            for (sum, more) in sums[at * (padded + 1) + first..].iter_mut().zip(found) {
                *sum = (sum.load(simd) + *more).into();
            }
        });
        // Among a tile's own axes only a triangle is needed.
        let (mut firsts, mut own) = ([zero; N], [[zero; N]; N]);
        for panel in 0..weights.len() {
            for at in 0..N {
                let pull = gaps(panel, at) * shares(panel, at);
                firsts[at] += pull;
                for other in at..N {
                    own[at][other] = pull.mul_add(gaps(panel, other), own[at][other]);
                }
            }
        }
        let rest = (axis + N) / QUARTET * QUARTET;
        for at in 0..N {
            add(at, 0, &[firsts[at]]);
            if rest > axis {
                add(at, 1 + axis, &own[at]);
            }
        }
        for other in (rest..padded).step_by(QUARTET) {
            let theirs = place(other);
            let left = inlined!(|panel: usize, at: usize| gaps(panel, at) * shares(panel, at));
            let right = inlined!(|panel: usize, at: usize| self.columns[panel * stride + other..]
                [..QUARTET][at]
                .load(simd)
                - theirs[at]);
            let seconds: [[_; QUARTET]; N] = crossed(zero, weights.len(), (left, right), step);
            (0..N).for_each(|at| add(at, 1 + other, &seconds[at]));
        }
    }
}

#[inline(always)]
fn add_square<S: Simd>(value: f64x8<S>, sum: f64x8<S>) -> f64x8<S> {
    value.mul_add(value, sum)
}

/// The first `axes` coordinates of four points. Past the end, the last one repeats.
#[inline(always)]
fn quartet(points: &Points, first: usize, axes: usize) -> [&[f64]; QUARTET] {
    let (values, width) = (points.values(), points.width());
    let point = |at: usize| &values[((first + at) * width).min(values.len() - width)..][..axes];
    [point(0), point(1), point(2), point(3)]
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
