//! Screening of centres against [`CoarseRows`], with proven bounds in frame units.
//!
//! A tile's sum is half a squared distance: both half norms, plus the products of the row with the
//! centre's opposite.

use fearless_simd::{f32x16, i32x4, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::coarse::{EDGE, Grain, MOST_COORDINATES, half_norm};
use super::margin::{PAGE, PLACE_BITS, least_two};
use super::step::{Step, TwoProducts};
use super::tile::{CONSECUTIVE, LANES, Line, set_lane, tile, transposed, with_tile_height};
use super::{Centers, CoarseRows, Nearest, Rows, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Result, ensure_memory};

/// The half norm of the centres that pad the last tile. It puts them beyond all real ones.
const BEYOND: i32 = 1_600_000_000;

pub struct CoarseScreen<'a> {
    rows: &'a CoarseRows,
    pub(super) opposites: CoarseRows,
    /// The same side by side, sixteen to a panel.
    panels: Vec<Line<[i32; LANES]>>,
    pub(super) half_norms: Vec<i32>,
    count: usize,
    has_far_centers: bool,
}

/// Space for sixteen coarse rows, side by side.
pub struct CoarsePanel(Vec<Line<[i32; LANES]>>);

impl CoarsePanel {
    pub fn new(width: usize) -> Self {
        Self(vec![Line([0; LANES]); width.div_ceil(2).next_multiple_of(4)])
    }
}

impl<'a> CoarseScreen<'a> {
    /// A grain, if rounding the rows will be repaid within `passes` searches of such centres, and
    /// is fine enough to settle most of a sample.
    pub fn grain_if_worthwhile(
        rows: &Rows,
        centers: &Centers,
        passes: usize,
        control: &Control,
    ) -> Result<Option<Grain>> {
        let (count, width) = (rows.len(), rows.width());
        let narrowest = if centers.len() == 2 { 1 } else { 10 };
        if !(narrowest..=MOST_COORDINATES).contains(&width) || passes < 4 || count < 256 {
            return Ok(None);
        }
        let size = (count / 8).min(256).min((count / 32).max(32_768 / width).max(32));
        let sample = rows.gather((0..size).map(|pick| pick * count / size));
        let sample = Rows::of_points(&sample, None);
        let Some(grain) = Grain::suiting(&sample, centers.frame()) else {
            return Ok(None);
        };
        let trial = CoarseRows::new(&sample, size, grain.clone(), control)?;
        let is_fine = CoarseScreen::new(&trial, centers).close_calls(size) <= size / 3;
        let bytes = count as f64 * (4 * CoarseRows::stride_of(width)) as f64;
        Ok((is_fine && ensure_memory(bytes, "", "").is_ok()).then_some(grain))
    }

    /// The centres must have the frame that the rows were made with.
    pub fn new(rows: &'a CoarseRows, centers: &Centers) -> Self {
        let (count, padded) = (centers.len(), centers.len().next_multiple_of(LANES));
        let points = Rows::of_points(centers.points(), None);
        let opposites = CoarseRows::new(&points, padded, rows.grain.mirrored(), &Control::new(1));
        let opposites = opposites.expect("nothing cancels it");
        let mut half_norms: Vec<_> =
            (0..count).map(|at| with_simd!(simd => half_norm(simd, opposites.row(at)))).collect();
        let has_far_centers = half_norms.iter().any(|norm| *norm >= EDGE);
        half_norms.resize(padded, BEYOND);
        let mut panels = vec![Line([0; LANES]); padded / LANES * rows.pairs];
        for center in 0..count {
            let panel = &mut panels[center / LANES * rows.pairs..][..rows.pairs];
            set_lane(panel, center, opposites.row(center).iter().copied());
        }
        Self { rows, opposites, panels, half_norms, count, has_far_centers }
    }

    pub fn rows(&self) -> &CoarseRows {
        self.rows
    }

    pub(super) fn count(&self) -> usize {
        self.count
    }

    fn close_calls(&self, rows: usize) -> usize {
        let mut panel = CoarsePanel::new(2 * self.rows.pairs);
        let in_block = |block: std::ops::Range<usize>| {
            let offsets = &CONSECUTIVE[..block.len()];
            with_simd!(simd => self.nearest(simd, block.start, offsets, &mut panel).close_calls(block.len()))
        };
        blocks(0..rows, LANES).map(in_block).map(|bits| bits.count_ones() as usize).sum()
    }

    /// Screens all centres for up to sixteen rows, those at `first` plus each of `offsets`.
    #[simd]
    pub fn nearest<S: Simd>(
        &self,
        simd: S,
        first: usize,
        offsets: &[u32],
        panel: &mut CoarsePanel,
    ) -> Nearest<S> {
        let quads = panel.0.as_chunks_mut::<4>().0;
        for (quartet, offsets) in offsets.chunks(4).enumerate().take(LANES / 4) {
            let row = |at: usize| {
                let row = self.rows.row(first + offsets[at.min(offsets.len() - 1)] as usize);
                &row.as_chunks::<4>().0[..quads.len()]
            };
            let [a, b, c, d] = [row(0), row(1), row(2), row(3)];
            for (at, lines) in quads.iter_mut().enumerate() {
                let load = |row: &[[i32; 4]]| i32x4::load_array_ref(simd, &row[at]);
                let columns = transposed([load(a), load(b), load(c), load(d)]);
                for axis in 0..4 {
                    lines[axis].0.as_chunks_mut().0[quartet] = *columns[axis];
                }
            }
        }
        with_tile_height!(S, self.scan_centers(simd, &panel.0[..self.rows.pairs]))
    }

    #[inline(always)]
    fn scan_centers<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        lines: &[Line<[i32; LANES]>],
    ) -> Nearest<S> {
        let mut norms = i32x16::splat(simd, 1);
        for line in lines {
            let values = i32x16::load_array_ref(simd, &line.0);
            norms = TwoProducts.take(values, values, norms);
        }
        let norms = norms >> 1;
        let (best, labels) = least_two::<S, HEIGHT>(
            simd,
            self.count,
            #[inline(always)]
            |first| {
                let centers = &self.panels[first / LANES * lines.len()..][..lines.len()];
                let (mut start, lane) = ([norms; HEIGHT], first % LANES / HEIGHT * HEIGHT);
                for (start, half_norm) in start.iter_mut().zip(&self.half_norms[first..][..HEIGHT])
                {
                    *start += *half_norm;
                }
                let operands = |pair: usize, n: usize| (&lines[pair], centers[pair].0[lane + n]);
                tile(simd, TwoProducts, start, lines.len(), operands)
            },
        );
        let unbounded = f32x16::splat(simd, f32::INFINITY);
        let mut upper = norms.simd_lt(EDGE).select(self.upper(best.least), unbounded);
        if self.has_far_centers {
            for lane in (0..LANES).filter(|&lane| self.is_far(labels[lane] as usize)) {
                upper[lane] = f32::INFINITY;
            }
        }
        Nearest { labels, upper, lower: self.lower(best.least), others: self.lower(best.second) }
    }

    /// Whether a centre may have been pulled in.
    #[inline(always)]
    pub(super) fn is_far(&self, center: usize) -> bool {
        self.half_norms[center] >= EDGE
    }

    /// Upper bounds on the distances that `keys` stand for, unless a point was pulled in.
    #[inline(always)]
    pub(super) fn upper<S: Simd>(&self, keys: i32x16<S>) -> f32x16<S> {
        let halves: f32x16<S> = (keys & !PLACE_BITS).to_float();
        (((halves + PAGE as f32) * 2.0).sqrt() + self.error()) * self.rows.grain.steps.recip()
    }

    #[inline(always)]
    pub(super) fn lower<S: Simd>(&self, keys: i32x16<S>) -> f32x16<S> {
        let halves: f32x16<S> = ((keys & !PLACE_BITS) - 1).max(0).to_float();
        ((halves * 2.0).sqrt() - self.error()) * self.rows.grain.steps.recip()
    }

    #[inline(always)]
    fn error(&self) -> f32 {
        self.rows.error + self.opposites.error
    }
}
