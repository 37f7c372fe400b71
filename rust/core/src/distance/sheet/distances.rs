//! Squared distances from the rows of a sheet: plain, stretched or whitened.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::{OCTET, Octet, QUARTET, Sheet, Table};
use crate::base::Points;
use crate::base::simd::inlined;
use crate::distance::tile::crossed;

impl Sheet {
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
        let share = (N * width).div_ceil(count.div_ceil(QUARTET));
        for point in (0..count).step_by(QUARTET) {
            self.fetch_upcoming(share);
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
    #[expect(clippy::needless_range_loop, reason = "plain loops stay in registers")]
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
            self.fetch_upcoming(N);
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
