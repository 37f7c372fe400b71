//! Finds the nearer of just two centres, as the side of the plane between them.
//!
//! That is one product for each row, where a search takes two and a minimum. On coarse rows it costs
//! less than keeping bounds would.

use fearless_simd::{f32x16, i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::coarse::{Grain, RADIUS, moved_by};
use super::lanes::Mask;
use super::step::{Step, TwoProducts};
use super::tile::{CONSECUTIVE, LANES, Line};
use super::{Centers, RowPanel, Rows, blocks, exact};
use crate::base::simd::{inlined, prefetch, with_simd};
use crate::base::{Control, Result, Values};

/// The panels that are made, and kept, together.
const SHELF: usize = 64;

/// Rows rounded as [`super::CoarseRows`] are, in panels of sixteen.
pub struct CoarsePanels {
    grain: Grain,
    shelves: Vec<Shelf>,
    /// The furthest that rounding moved a row, in steps.
    error: f32,
}

#[derive(Default)]
struct Shelf {
    /// For each panel, a line for every two coordinates.
    lines: Vec<Line<[i32; LANES]>>,
    /// For each panel, the rows that are too far away to be rounded.
    strays: Vec<Mask>,
    squared_error: f32,
}

impl Shelf {
    #[simd]
    fn push<S: Simd>(&mut self, simd: S, panel: &RowPanel, steps: f32) {
        let is_near = (panel.norms(simd).sqrt() * steps).simd_le(RADIUS);
        let zero = f32x16::splat(simd, 0.0);
        let mut errors = zero;
        let mut round = inlined!(|line: &Line| -> i32x16<S> {
            let scaled = is_near.select(f32x16::load_array_ref(simd, &line.0) * steps, zero);
            let rounded = scaled.round_ties_even();
            errors = (scaled - rounded).mul_add(scaled - rounded, errors);
            rounded.to_int()
        });
        for pair in panel.lines().chunks(2) {
            let mut packed = round(&pair[0]) & 0xffff;
            if let Some(second) = pair.get(1) {
                packed |= round(second) << 16;
            }
            self.lines.push(Line(*packed));
        }
        self.strays.push(!is_near.to_bitmask() as Mask);
        self.squared_error = self.squared_error.max(errors.reduce_max());
    }
}

impl CoarsePanels {
    pub fn new(rows: &Rows, grain: Grain, control: &Control) -> Result<Self> {
        let (width, tasks) = (rows.width(), blocks(0..rows.len(), SHELF * LANES));
        let shelves = control.map(rows.len() * (width + 4), tasks, |block| {
            // Panels are written in quads and read in whole vectors, which stalls unless time passes between.
            let (mut shelf, mut panels) =
                (Shelf::default(), [(); 4].map(|()| RowPanel::new(width)));
            shelf.lines.reserve_exact(block.len().div_ceil(LANES) * width.div_ceil(2));
            with_simd!(simd => for batch in blocks(block, panels.len() * LANES) {
                for (own, panel) in blocks(batch.clone(), LANES).zip(&mut panels) {
                    panel.load(simd, &grain.frame, rows, own.start, &CONSECUTIVE[..own.len()]);
                }
                for panel in &panels[..batch.len().div_ceil(LANES)] {
                    shelf.push(simd, panel, grain.steps);
                }
            });
            Ok(shelf)
        })?;
        let error = moved_by(shelves.iter().map(|shelf| shelf.squared_error));
        Ok(Self { grain, shelves, error })
    }

    pub fn divider(&self, centers: &Centers) -> Divider<'_> {
        let (Self { grain, error, .. }, points) = (self, centers.points());
        let (width, length) = (points.width(), exact::between(&points[0], &points[1]).sqrt());
        let axes = points[0].iter().zip(&points[1]);
        let direction = Vec::from_iter(axes.clone().map(|(from, to)| (to - from) / length));
        let middle = Vec::from_iter(axes.map(|(from, to)| from.midpoint(*to)));
        let mut place = vec![0.0; width];
        let size =
            with_simd!(simd => centers.frame().project(simd, middle[..].into(), &mut place)).sqrt();
        let level: f64 = place
            .iter()
            .zip(&direction)
            .map(|(at, along)| f64::from(at * grain.steps) * along)
            .sum();
        // Rounding moves a row, turns the direction, and shifts the middle, which is a float's work.
        let lost = 1e-15 * super::rows::largest(Values::F64(&middle)) * centers.frame().scale();
        let shift =
            (1e-6 * f64::from(size) + lost * (width as f64).sqrt()) * f64::from(grain.steps);
        let slack = f64::from(*error) + 0.51 * (width as f64).sqrt() + shift;
        let whole = |axis: usize| {
            direction.get(axis).map_or(0, |along| (along * f64::from(RADIUS)).round() as i16 as u16)
        };
        let normal = (0..width.div_ceil(2))
            .map(|pair| (u32::from(whole(2 * pair)) | u32::from(whole(2 * pair + 1)) << 16) as i32);
        let [below, above] = [level - slack, level + slack].map(|edge| edge * f64::from(RADIUS));
        // Centres that coincide, or are out of range, leave every row in doubt.
        let band = if below < above {
            [below.floor() as i32, above.ceil() as i32]
        } else {
            [i32::MIN, i32::MAX]
        };
        Divider { panels: self, normal: normal.collect(), band }
    }
}

pub struct Divider<'a> {
    panels: &'a CoarsePanels,
    normal: Vec<i32>,
    /// Products within this prove nothing.
    band: [i32; 2],
}

impl Divider<'_> {
    /// The rows of a panel that are surely nearer the second centre, and those in doubt.
    #[inline(always)]
    pub fn sides<S: Simd>(&self, simd: S, panel: usize) -> [Mask; 2] {
        let mut products = i32x16::splat(simd, 0);
        let (shelf, panel) = (&self.panels.shelves[panel / SHELF], panel % SHELF);
        for (line, &normal) in shelf.lines[panel * self.normal.len()..].iter().zip(&self.normal) {
            prefetch(std::ptr::from_ref(line).wrapping_add(48));
            products = TwoProducts.take(
                i32x16::load_array_ref(simd, &line.0),
                i32x16::splat(simd, normal),
                products,
            );
        }
        let [first, second] = [products.simd_lt(self.band[0]), products.simd_gt(self.band[1])];
        let doubtful = !(first | second).to_bitmask() as Mask | shelf.strays[panel];
        [second.to_bitmask() as Mask & !doubtful, doubtful]
    }
}
