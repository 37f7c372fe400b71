//! Float32 screening of a set of centres, with proven bounds on what it reports.
//!
//! Tiles compute `|x|² + |c|² - 2 x·c` in a [`Frame`]. With unit roundoff `u` and `n` roundings,
//! the error is at most `n u (|x| + |c|)²`. As `|c| ≤ |x| + D` for a centre at distance `D`, that
//! is at most `n u (8 |x|² + 2 D²)`, whatever outliers there are among the centres.
//!
//! Distances here are in frame units. Overflow gives NaN or infinity, which proves nothing.

use std::ops::Range;

use fearless_simd::{f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::frame::LARGEST_NORM;
use super::tile::{self, LANES, Line, Step, tile, with_tile_height};
use super::{Frame, Projected, Row, blocks};

/// A squared distance carries its centre's place in its lowest bits, so one integer minimum finds
/// both. That leaves room for this many centres at a time.
const PAGE: usize = 256;
const PLACE_BITS: i32 = PAGE as i32 - 1;
const ROUNDOFF: f32 = f32::EPSILON / 2.0;
/// Covers underflow.
const LEAST_SLACK: f32 = 1e-35;

#[derive(Clone, Debug)]
pub struct Screen {
    frame: Frame,
    /// For each panel, a line of squared norms and then the coordinates times -2. Unused lanes
    /// have an infinite norm.
    lines: Vec<Line>,
    panels: usize,
    error_per_norm: f32,
    relative_error: f32,
}

/// What a screen found for each of some rows.
#[derive(Default)]
pub struct Found {
    /// The centre that seems nearest. It is if `upper < others`.
    pub labels: Vec<u32>,
    /// Bounds on the distance to that centre.
    pub upper: Vec<f32>,
    pub lower: Vec<f32>,
    /// A lower bound on the distance to every other centre that was screened.
    pub others: Vec<f32>,
}

impl Screen {
    pub fn new(frame: Frame) -> Self {
        // Eight more roundings cover the projection, both norms and the bounds' own arithmetic.
        let error = (tile::roundings(frame.width()) + 8) as f32 * ROUNDOFF;
        let relative_error = 3.0 * error + 2.0 * PAGE as f32 * ROUNDOFF;
        Self { frame, lines: Vec::new(), panels: 0, error_per_norm: 8.0 * error, relative_error }
    }

    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    pub fn panels(&self) -> usize {
        self.panels
    }

    /// Moves a centre, or adds the next one.
    #[simd]
    pub fn set<S: Simd>(&mut self, simd: S, center: usize, point: &[f64], scratch: &mut [f32]) {
        let height = self.frame.width() + 1;
        if center == self.panels * LANES {
            self.panels += 1;
            self.lines.push(Line([f32::INFINITY; LANES]));
            self.lines.resize(self.panels * height, Line([0.0; LANES]));
        }
        let panel = &mut self.lines[center / LANES * height..][..height];
        let norm = self.frame.project(simd, point.into(), scratch);
        // A centre out of range seems to be at NaN from every row, with the sign that sorts first.
        panel[0].0[center % LANES] = if norm.is_finite() { norm } else { -f32::NAN };
        tile::set_lane(&mut panel[1..], center, scratch.iter().map(|value| -2.0 * value));
    }

    #[inline(always)]
    fn panel<S: Simd>(&self, simd: S, index: usize) -> (f32x16<S>, &[Line]) {
        let height = self.frame.width() + 1;
        let panel = &self.lines[index * height..][..height];
        (f32x16::load_array_ref(simd, &panel[0].0), &panel[1..])
    }

    /// Finds the nearest two centres within `panels` for the rows of `block` at `slots`.
    #[simd]
    pub fn nearest_two<S: Simd>(
        &self,
        simd: S,
        block: &Projected,
        slots: &[u32],
        panels: Range<usize>,
        found: &mut Found,
    ) {
        // Until the last loop, `upper` and `others` hold the two least squares, `lower` the slack.
        found.labels.resize(slots.len(), 0);
        for column in [&mut found.upper, &mut found.lower, &mut found.others] {
            column.resize(slots.len(), 0.0);
        }
        for page in blocks(panels.clone(), PAGE / LANES) {
            let is_first = page.start == panels.start;
            with_tile_height!(S, self.scan_page(simd, block, slots, page, is_first, found));
        }
        let (grow, shrink) = (1.0 + self.relative_error, 1.0 - self.relative_error);
        let columns = found.upper.iter_mut().zip(&mut found.lower).zip(&mut found.others);
        for ((upper, lower), others) in columns {
            let (least, slack) = (*upper, *lower);
            *upper = ((least + slack) * grow).sqrt();
            *lower = ((least - slack) * shrink).max(0.0).sqrt();
            *others = ((*others - slack) * shrink).max(0.0).sqrt();
        }
    }

    #[inline(always)]
    fn scan_page<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        block: &Projected,
        slots: &[u32],
        page: Range<usize>,
        is_first: bool,
        found: &mut Found,
    ) {
        for first in (0..slots.len()).step_by(HEIGHT) {
            let mut rows = [&[][..]; HEIGHT];
            let mut norms = [0.0; HEIGHT];
            for at in 0..HEIGHT {
                // A short last tile repeats its last row.
                let slot = slots[(first + at).min(slots.len() - 1)] as usize;
                (rows[at], norms[at]) = (block.row(slot), block.norm(slot));
            }
            let mut leaders = [LeastTwo::new(simd); HEIGHT];
            let mut places = i32x16::from_fn(simd, |lane| lane as i32);
            for panel in page.clone() {
                let (start, lines) = self.panel(simd, panel);
                let sums = tile(simd, Step::Product, [start; HEIGHT], [lines; HEIGHT], rows);
                for at in 0..HEIGHT {
                    leaders[at].offer(simd, sums[at] + norms[at], places);
                }
                places += LANES as i32;
            }
            for (at, row) in (first..slots.len().min(first + HEIGHT)).enumerate() {
                let (mut least, mut second) = leaders[at].finish();
                let mut label = (page.start * LANES) as u32 + (least & PLACE_BITS) as u32;
                if !is_first {
                    let earlier = found.upper[row].to_bits() as i32;
                    second = second.min(found.others[row].to_bits() as i32).min(least.max(earlier));
                    if earlier <= least {
                        (least, label) = (earlier, found.labels[row]);
                    }
                }
                found.labels[row] = label;
                found.upper[row] = f32::from_bits((least & !PLACE_BITS) as u32);
                found.others[row] = f32::from_bits((second & !PLACE_BITS) as u32);
                found.lower[row] = self.slack(norms[at]);
            }
        }
    }

    /// Calls `visit`, in order, with every centre that might be nearest to `row`. An unused lane
    /// may be among them.
    #[inline(always)]
    pub fn candidates<S: Simd>(
        &self,
        simd: S,
        row: Row,
        scratch: &mut [f32],
        mut visit: impl FnMut(usize),
    ) {
        const AT_ONCE: usize = 4;
        let (x, squares) = scratch.split_at_mut(self.frame.width());
        let norm = self.frame.project(simd, row, x);
        let squares = &mut squares.as_chunks_mut::<LANES>().0[..self.panels];
        let mut least = f32x16::splat(simd, f32::INFINITY);
        for (batch, out) in squares.chunks_mut(AT_ONCE).enumerate() {
            let mut start = [least; AT_ONCE];
            let mut panels = [&[][..]; AT_ONCE];
            for at in 0..AT_ONCE {
                (start[at], panels[at]) = self.panel(simd, batch * AT_ONCE + at.min(out.len() - 1));
            }
            let sums = tile(simd, Step::Product, start, panels, [x; AT_ONCE]);
            for (sum, out) in sums.into_iter().zip(out) {
                let square = sum + norm;
                square.store_array(out);
                least = square.simd_lt(least).select(square, least);
            }
        }
        let slack = self.slack(norm);
        let limit = (least.reduce_min() + slack) * (1.0 + 3.0 * self.relative_error) + slack;
        for (panel, squares) in squares.iter().enumerate() {
            let mut near = (!f32x16::load_array_ref(simd, squares).simd_gt(limit)).to_bitmask();
            while near != 0 {
                visit(panel * LANES + near.trailing_zeros() as usize);
                near &= near - 1;
            }
        }
    }

    /// The length of the scratch space that [`Self::candidates`] needs.
    pub fn scratch_len(&self) -> usize {
        self.frame.width() + self.panels * LANES
    }

    #[inline(always)]
    fn slack(&self, norm: f32) -> f32 {
        norm * self.error_per_norm + LEAST_SLACK
    }
}

/// The least two squares seen in each lane, as integers. Those sort like the floats, except among
/// squares that came out negative, which are too close to call anyway.
#[derive(Clone, Copy)]
struct LeastTwo<S: Simd> {
    least: S::i32s,
    second: S::i32s,
}

impl<S: Simd> LeastTwo<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let far = S::i32s::splat(simd, LARGEST_NORM.to_bits() as i32);
        Self { least: far, second: far }
    }

    #[inline(always)]
    fn offer(&mut self, simd: S, squares: f32x16<S>, places: i32x16<S>) {
        let keys = (squares.bitcast::<i32x16<S>>() & !PLACE_BITS) | places;
        for keys in keys.as_slice().chunks_exact(S::i32s::LEN) {
            let keys = S::i32s::from_slice(simd, keys);
            self.second = self.second.min(self.least.max(keys));
            self.least = self.least.min(keys);
        }
    }

    #[inline(always)]
    fn finish(self) -> (i32, i32) {
        let least = self.least.reduce_min();
        let rest = self.least.simd_eq(least).select(self.second, self.least);
        (least, rest.reduce_min())
    }
}
