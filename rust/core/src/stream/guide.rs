//! Finds the part of a summary that a row is cheapest to add to, in one float32 tile.
//!
//! The cost is Ward's, not the plain distance: in many dimensions a young part is far from every
//! row, and would otherwise never gain one. The guide may lag the parts, since any choice leaves
//! the summary's sums right. It does steer later results, so it is saved.

use fearless_simd::{f32x16, i32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Group, Moments};
use crate::base::simd::with_simd;
use crate::distance::tile::{self, LANES, Line, Step, tile};
use crate::distance::{Frame, Row, Rows, with_scratch};

/// A part's entry is rewritten whenever its weight has grown by this factor.
const GROWTH: f64 = 1.5;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Guide {
    frame: Frame,
    /// Unused lanes lie at infinity.
    panel: Vec<Line>,
    weights: [f32; LANES],
    /// Brings weights into the range of float32.
    weight_scale: f64,
    stale_at: [f64; LANES],
}

impl Guide {
    pub fn new(parts: &Moments) -> Self {
        let heaviest = parts.iter().max_by(|a, b| a.weight.total_cmp(&b.weight));
        let heaviest = heaviest.expect("a guide needs a part");
        let magnitude = Rows::of_points(parts.means(), None).magnitude();
        let mut guide = Self {
            frame: Frame::at(heaviest.mean.to_vec(), magnitude),
            panel: vec![Line([f32::INFINITY; LANES]); parts.width()],
            weights: [1.0; LANES],
            weight_scale: heaviest.weight.recip(),
            stale_at: [0.0; LANES],
        };
        for (slot, part) in parts.iter().enumerate() {
            guide.set(slot, part);
        }
        guide
    }

    pub fn is_sound(&self, width: usize) -> bool {
        self.frame.width() == width && self.panel.len() == width
    }

    /// Rewrites one entry. Returns false if the part lies beyond the guide's frame.
    pub fn set(&mut self, slot: usize, part: Group) -> bool {
        self.weights[slot] = self.scaled(part.weight);
        self.stale_at[slot] = part.weight * GROWTH;
        with_scratch(part.mean.len(), |point| {
            let norm = with_simd!(simd => self.frame.project(simd, part.mean.into(), point));
            tile::set_lane(&mut self.panel, slot, point.iter().copied());
            norm.is_finite()
        })
    }

    #[inline(always)]
    pub fn is_stale(&self, slot: usize, weight: f64) -> bool {
        weight > self.stale_at[slot]
    }

    /// The cheapest part for a row, and about what it costs: not finite if the row is out of range.
    #[inline(always)]
    pub fn cheapest<S: Simd>(
        &self,
        simd: S,
        row: Row,
        weight: f64,
        scratch: &mut [f32],
    ) -> (usize, f64) {
        const SLOT_BITS: i32 = LANES as i32 - 1;
        self.frame.project(simd, row, scratch);
        // Two halves of the coordinates at once, so that neither waits for the other's sums.
        let (half, width) = (self.panel.len() / 2, self.panel.len());
        let (zero, step) = (f32x16::splat(simd, 0.0), Step::SquaredDifference);
        let panels = [&self.panel[..half], &self.panel[half..]];
        let [front, back] = tile(simd, step, [zero; 2], panels, [scratch, &scratch[half..]]);
        let [squares] = tile(
            simd,
            step,
            [front + back],
            [&self.panel[2 * half..]],
            [&scratch[2 * half..width]],
        );

        let weights = f32x16::load_array_ref(simd, &self.weights);
        let costs = squares * (weights / (weights + self.scaled(weight)));
        let slots = i32x16::from_fn(simd, |slot| slot as i32);
        let key = ((costs.bitcast::<i32x16<S>>() & !SLOT_BITS) | slots).reduce_min();
        let cost = f64::from(f32::from_bits((key & !SLOT_BITS) as u32));
        ((key & SLOT_BITS) as usize, cost / (self.frame.scale() * self.frame.scale()) * weight)
    }

    #[inline(always)]
    fn scaled(&self, weight: f64) -> f32 {
        ((weight * self.weight_scale) as f32).clamp(1e-15, 1e15)
    }
}
