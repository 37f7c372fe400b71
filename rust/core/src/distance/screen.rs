//! Float32 screening of a set of centres, with proven bounds on what it reports.
//!
//! Distances here are in frame units. Overflow gives NaN or infinity, which proves nothing.

use fearless_simd::{f32x16, i32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::frame::LARGEST_NORM;
use super::margin::{LeastTwo, Margin, center_norm, least_two};
use super::step::Product;
use super::tile::{self, CONSECUTIVE, LANES, Line, lanes_of, tile, with_tile_height};
use super::{Frame, Row, RowPanel, Rows, blocks, with_scratch};
use crate::base::simd::inlined;

#[derive(Clone, Debug)]
pub struct Screen {
    frame: Frame,
    /// For each panel, a line of squared norms and then the coordinates times -2. Unused lanes
    /// have an infinite norm.
    lines: Vec<Line>,
    count: usize,
    margin: Margin,
}

/// What a screen found for sixteen rows.
pub struct Nearest<S: Simd> {
    /// The centre that seems nearest. It is if `upper < others`.
    pub labels: u32x16<S>,
    /// Bounds on the distance to that centre.
    pub upper: f32x16<S>,
    pub lower: f32x16<S>,
    /// A lower bound on the distance to every other centre that was screened.
    pub others: f32x16<S>,
}

impl<S: Simd> Nearest<S> {
    /// A bit for each of the first `count` rows whose label is not proven.
    #[inline(always)]
    pub fn close_calls(&self, count: usize) -> u64 {
        !self.upper.simd_lt(self.others).to_bitmask() & ((1 << count) - 1)
    }
}

impl Screen {
    pub fn new(frame: Frame) -> Self {
        Self { margin: Margin::of_width(frame.width()), frame, lines: Vec::new(), count: 0 }
    }

    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    pub fn panels(&self) -> usize {
        self.count.div_ceil(LANES)
    }

    /// Makes these rows the centres, which is quicker than setting each.
    #[simd]
    pub fn fill<S: Simd>(&mut self, simd: S, centers: &Rows) {
        let (width, mut turned) = (self.frame.width(), RowPanel::new(self.frame.width()));
        self.count = centers.len();
        self.lines.resize(self.panels() * (width + 1), Line([0.0; LANES]));
        let (zero, lanes) = (f32x16::splat(simd, 0.0), u32x16::load_array(simd, CONSECUTIVE));
        for (own, panel) in blocks(0..self.count, LANES).zip(self.lines.chunks_exact_mut(width + 1))
        {
            turned.load(simd, &self.frame, centers, own.start, &CONSECUTIVE[..own.len()]);
            let (is_used, mut sums) = (lanes.simd_lt(own.len() as u32), [zero; 8]);
            for (to, from) in panel[1..].chunks_mut(8).zip(turned.lines().chunks(8)) {
                for (at, sum) in sums.iter_mut().enumerate() {
                    if let Some((to, from)) = to.get_mut(at).zip(from.get(at)) {
                        let values = is_used.select(f32x16::load_array_ref(simd, &from.0), zero);
                        (to.0, *sum) = (*(values * -2.0), values.mul_add(values, *sum));
                    }
                }
            }
            let [a, b, c, d, e, f, g, h] = sums;
            let norms = ((a + b) + (c + d)) + ((e + f) + (g + h));
            panel[0].0 = is_used.select(norms, zero + f32::INFINITY).to_array();
            panel[0].0[..own.len()].iter_mut().for_each(|norm| *norm = center_norm(*norm));
        }
    }

    /// Moves a centre, or adds the next one.
    #[simd]
    pub fn set<S: Simd>(&mut self, simd: S, center: usize, point: Row) {
        let height = self.frame.width() + 1;
        self.count = self.count.max(center + 1);
        if self.lines.len() < self.panels() * height {
            self.lines.reserve(height);
            self.lines.push(Line([f32::INFINITY; LANES]));
            self.lines.resize(self.panels() * height, Line([0.0; LANES]));
        }
        let panel = &mut self.lines[center / LANES * height..][..height];
        let write = inlined!(|moved: &mut [f32]| {
            panel[0].0[center % LANES] = center_norm(self.frame.project(simd, point, moved));
            tile::set_lane(&mut panel[1..], center, moved.iter().map(|value| -2.0 * value));
        });
        with_scratch(point.width(), write);
    }

    #[inline(always)]
    fn panel(&self, index: usize) -> (&Line, &[Line]) {
        let width = self.frame.width();
        let panel = &self.lines[index * (width + 1)..];
        (&panel[0], &panel[1..][..width])
    }

    /// Screens all centres for a panel of rows. Lanes hold rows, so nothing is done row by row.
    #[inline(always)]
    pub fn nearest<S: Simd>(&self, simd: S, rows: &RowPanel) -> Nearest<S> {
        let unchanged = inlined!(|_, squares| squares);
        let (best, labels) = with_tile_height!(S, self.scan_centers(simd, rows, unchanged));
        let (margin, slack) = (self.margin, self.margin.slack(rows.norms(simd)));
        Nearest {
            labels,
            upper: margin.upper(best.least, slack),
            lower: margin.lower(best.least, slack),
            others: margin.lower(best.second, slack),
        }
    }

    /// The same once each square is multiplied by what `factors` gives for its centre: at most 1 and
    /// within a few roundings, or infinity to leave the centre out.
    #[inline(always)]
    pub fn nearest_scaled<S: Simd>(
        &self,
        simd: S,
        rows: &RowPanel,
        factors: impl Fn(usize) -> f32x16<S>,
    ) -> Nearest<S> {
        // Each pair's slack is scaled with it, so keys are lower bounds already.
        let (margin, slack) = (self.margin, self.margin.slack(rows.norms(simd)));
        let scale = inlined!(|center, squares: f32x16<S>| {
            let factors = factors(center);
            factors.simd_le(1.0).select((squares - slack) * factors, factors)
        });
        let (best, labels) = with_tile_height!(S, self.scan_centers(simd, rows, scale));
        let (mut own, underflow) = (slack, margin.slack(f32x16::splat(simd, 0.0)));
        for lane in 0..LANES {
            own[lane] *= 2.0 * factors(labels[lane] as usize)[lane];
        }
        Nearest {
            labels,
            upper: margin.upper(best.least, own + underflow),
            lower: margin.lower(best.least, underflow),
            others: margin.lower(best.second, underflow),
        }
    }

    #[inline(always)]
    fn scan_centers<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        rows: &RowPanel,
        adjust: impl Fn(usize, f32x16<S>) -> f32x16<S>,
    ) -> (LeastTwo<S>, u32x16<S>) {
        let (lines, norms) = (rows.lines(), rows.norms(simd));
        least_two::<S, HEIGHT>(
            simd,
            self.count,
            #[inline(always)]
            |first| {
                let (center_norms, centers) = self.panel(first / LANES);
                let (centers, lane) = (&centers[..lines.len()], first % LANES / HEIGHT * HEIGHT);
                let mut start = [norms; HEIGHT];
                for (n, start) in start.iter_mut().enumerate() {
                    *start += center_norms.0[lane + n];
                }
                let operands = |axis: usize, n: usize| (&lines[axis], centers[axis].0[lane + n]);
                let squares = tile(simd, Product, start, lines.len(), operands);
                let mut bits = [i32x16::splat(simd, 0); HEIGHT];
                for n in 0..HEIGHT {
                    bits[n] = adjust(first + n, squares[n]).bitcast();
                }
                bits
            },
        )
    }

    /// Calls `visit`, in order, with every centre that might be nearest to `row`.
    #[inline(always)]
    pub fn candidates<S: Simd>(
        &self,
        simd: S,
        row: Row,
        scratch: &mut [f32],
        visit: impl FnMut(usize),
    ) {
        let scan = self.scan_one(simd, row, scratch);
        self.within(simd, &scan, (scan.least + scan.slack) * (1.0 + self.margin.relative), visit);
    }

    /// Calls `visit` with every centre that might lie within `radius` of `point`. Returns a lower
    /// bound on the distance to all others.
    #[inline(always)]
    pub fn around<S: Simd>(
        &self,
        simd: S,
        point: Row,
        radius: f32,
        scratch: &mut [f32],
        visit: impl FnMut(usize),
    ) -> f32 {
        let scan = self.scan_one(simd, point, scratch);
        let beyond = self.within(simd, &scan, radius * radius, visit);
        ((beyond - scan.slack) * (1.0 - self.margin.relative)).max(0.0).sqrt()
    }

    /// Becomes a screen of just these centres of `whole`, which has the same frame.
    pub fn select(&mut self, whole: &Self, centers: &[u32]) {
        self.count = centers.len();
        let height = self.frame.width() + 1;
        self.lines.resize(self.panels() * height, Line([0.0; LANES]));
        for (panel, centers) in self.lines.chunks_exact_mut(height).zip(centers.chunks(LANES)) {
            panel[0] = Line([f32::INFINITY; LANES]);
            for (lane, &center) in centers.iter().enumerate() {
                let from = &whole.lines[center as usize / LANES * height..];
                tile::set_lane(
                    panel,
                    lane,
                    from.iter().map(|line| line.0[center as usize % LANES]),
                );
            }
        }
    }

    /// One row against all centres. Lanes hold centres.
    #[inline(always)]
    fn scan_one<'a, S: Simd>(&self, simd: S, row: Row, scratch: &'a mut [f32]) -> Scan<'a> {
        const AT_ONCE: usize = 4;
        let (x, squares) = scratch.split_at_mut(self.frame.width());
        let norm = self.frame.project(simd, row, x);
        let squares = &mut squares.as_chunks_mut::<LANES>().0[..self.panels()];
        let mut least = f32x16::splat(simd, f32::INFINITY);
        for (batch, out) in squares.chunks_mut(AT_ONCE).enumerate() {
            let mut start = [least; AT_ONCE];
            let mut panels = [&[][..]; AT_ONCE];
            for n in 0..AT_ONCE {
                let (norms, lines) = self.panel(batch * AT_ONCE + n.min(out.len() - 1));
                (start[n], panels[n]) =
                    (f32x16::load_array_ref(simd, &norms.0) + norm, &lines[..x.len()]);
            }
            let sums = tile(simd, Product, start, x.len(), |axis: usize, n: usize| {
                (&panels[n][axis], x[axis])
            });
            for (square, out) in sums.into_iter().zip(out) {
                square.store_array(out);
                least = square.simd_lt(least).select(square, least);
            }
        }
        Scan { squares, least: least.reduce_min(), slack: self.margin.slack(norm) }
    }

    /// Calls `visit`, in order, with every centre whose squared distance might be at most `limit`.
    /// Returns the least screened square among the others.
    #[inline(always)]
    fn within<S: Simd>(
        &self,
        simd: S,
        scan: &Scan,
        limit: f32,
        mut visit: impl FnMut(usize),
    ) -> f32 {
        let limit = limit * (1.0 + 2.0 * self.margin.relative) + scan.slack;
        let mut beyond = f32x16::splat(simd, LARGEST_NORM);
        // Collecting a word of bits at a time saves branches that cannot be predicted.
        for (word, panels) in scan.squares.chunks(64 / LANES).enumerate() {
            let mut near = 0;
            for (panel, squares) in panels.iter().enumerate() {
                let squares = f32x16::load_array_ref(simd, squares);
                let is_far = squares.simd_gt(limit);
                beyond = beyond.min(is_far.select(squares, beyond));
                near |= (!is_far).to_bitmask() << (panel * LANES);
            }
            let centers = lanes_of(near).map(|bit| word * 64 + bit);
            for center in centers.take_while(|center| *center < self.count) {
                visit(center);
            }
        }
        beyond.reduce_min()
    }

    /// The length of the scratch space that a scan of one row needs.
    pub fn scratch_len(&self) -> usize {
        self.frame.width() + self.panels() * LANES
    }
}

/// The screened squared distances from one row to all centres.
struct Scan<'a> {
    squares: &'a [[f32; LANES]],
    least: f32,
    slack: f32,
}
