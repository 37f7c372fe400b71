//! Finds the nearer of just two centres, as the side of the plane between them.
//!
//! That is one product for each row, where a search takes two and a minimum. On coarse rows it costs
//! less than keeping bounds would.

use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::coarse::{EDGE, RADIUS};
use super::lanes::Mask;
use super::step::{Step, TwoProducts};
use super::tile::{LANES, transposed};
use super::{Centers, CoarseRows, blocks, exact};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Result, Values};

/// Coarse rows in panels of sixteen.
pub struct CoarsePanels {
    rows: CoarseRows,
    /// For each panel, the rows that rounding may have pulled in.
    strays: Vec<Mask>,
}

impl CoarsePanels {
    /// `rows` must be padded to whole panels.
    pub fn new(mut rows: CoarseRows, control: &Control) -> Result<Self> {
        let (stride, all) = rows.all_mut();
        let size = LANES * stride * 1024;
        let strays = control.map(all.len(), all.chunks_mut(size), |part| {
            let mut copy = vec![0; LANES * stride];
            let panels = part.chunks_exact_mut(LANES * stride);
            Ok(panels
                .map(|panel| with_simd!(simd => turn(simd, panel, &mut copy)))
                .collect::<Vec<_>>())
        })?;
        Ok(Self { rows, strays: strays.concat() })
    }

    pub fn divider(&self, centers: &Centers) -> Divider<'_> {
        let (CoarseRows { grain, error, pairs, .. }, points) = (&self.rows, centers.points());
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
        let normal = (0..*pairs)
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

/// Puts sixteen rows into lanes, and returns those near the edge.
#[simd]
fn turn<S: Simd>(simd: S, panel: &mut [i32], copy: &mut [i32]) -> Mask {
    copy.copy_from_slice(panel);
    let (quads, out) = (copy.as_chunks::<4>().0, panel.as_chunks_mut::<4>().0);
    let per_row = quads.len() / LANES;
    for (quartet, rows) in blocks(0..LANES, 4).enumerate() {
        for quad in 0..per_row {
            let load = |row: usize| {
                fearless_simd::i32x4::load_array_ref(
                    simd,
                    &quads[(rows.start + row) * per_row + quad],
                )
            };
            for (line, values) in
                transposed([load(0), load(1), load(2), load(3)]).into_iter().enumerate()
            {
                out[(4 * quad + line) * 4 + quartet] = *values;
            }
        }
    }
    let mut norms = i32x16::splat(simd, 0);
    for line in panel.as_chunks().0 {
        let line = i32x16::load_array_ref(simd, line);
        norms = TwoProducts.take(line, line, norms);
    }
    norms.simd_ge(2 * EDGE - 1).to_bitmask() as Mask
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
        for (line, &normal) in
            self.panels.rows.onward(panel * LANES).as_chunks().0.iter().zip(&self.normal)
        {
            prefetch(std::ptr::from_ref(line).wrapping_add(48));
            products = TwoProducts.take(
                i32x16::load_array_ref(simd, line),
                i32x16::splat(simd, normal),
                products,
            );
        }
        let [first, second] = [products.simd_lt(self.band[0]), products.simd_gt(self.band[1])];
        let doubtful = !(first | second).to_bitmask() as Mask | self.panels.strays[panel];
        [second.to_bitmask() as Mask & !doubtful, doubtful]
    }
}
