//! The parts of a summary as one float32 panel, which says what is cheapest to merge.
//!
//! The cost is Ward's, not the plain distance: in many dimensions a young part is far from every
//! row, and would otherwise never gain one. The guide may lag the parts, since any choice leaves
//! the summary's sums right. It does steer later results, so it is saved.

use fearless_simd::{f32x16, i32x16, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Group, Moments};
use crate::base::simd::with_simd;
use crate::distance::step::SquaredDifference;
use crate::distance::tile::{CONSECUTIVE, LANES, lanes_of, tile};
use crate::distance::{Batch, Frame, Row, RowPanel, Rows, with_scratch};

/// A part's entry is rewritten whenever its weight has grown by this factor.
const GROWTH: f64 = 1.5;
/// From this many rows, a panel of them is cheaper than one row at a time.
const WORTH_A_PANEL: usize = 7;
/// A cost carries its slot, or its pair of slots, in its lowest bits.
const SLOT_BITS: i32 = LANES as i32 - 1;
const PAIR_BITS: i32 = (LANES * LANES) as i32 - 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Guide {
    frame: Frame,
    panel: RowPanel,
    count: usize,
    weights: [f32; LANES],
    /// Brings weights into the range of float32.
    weight_scale: f64,
    stale_at: [f64; LANES],
}

/// For each row of a batch, the cheapest part and about what it costs. A cost is not finite if its
/// row is out of the guide's range.
#[derive(Default)]
pub(super) struct Choices {
    pub slots: [i32; LANES],
    pub costs: [f64; LANES],
}

impl Guide {
    pub fn new(parts: &Moments) -> Self {
        let heaviest = parts.get(parts.heaviest());
        let means = Rows::of_points(parts.means(), None);
        let mut guide = Self {
            frame: Frame::at(heaviest.mean.to_vec(), means.magnitude()),
            panel: RowPanel::new(parts.width()),
            count: parts.len(),
            weights: [1.0; LANES],
            weight_scale: heaviest.weight.max(f64::MIN_POSITIVE).recip(),
            stale_at: [0.0; LANES],
        };
        with_simd!(simd => guide.panel.load(simd, &guide.frame, &means, 0, &CONSECUTIVE[..parts.len()]));
        (0..).zip(parts.weights()).for_each(|(slot, &weight)| guide.set_weight(slot, weight));
        guide
    }

    pub fn is_sound(&self, width: usize, count: usize) -> bool {
        self.frame.width() == width && self.panel.lines().len() == width && self.count == count
    }

    /// Rewrites or adds one entry. Returns false if the part lies beyond the guide's frame.
    pub fn set(&mut self, slot: usize, part: Group) -> bool {
        self.count = self.count.max(slot + 1);
        self.set_weight(slot, part.weight);
        with_scratch(part.mean.len(), |point| {
            let norm = with_simd!(simd => self.frame.project(simd, part.mean.into(), point));
            self.panel.set_lane(slot, point);
            norm.is_finite()
        })
    }

    fn set_weight(&mut self, slot: usize, weight: f64) {
        (self.weights[slot], self.stale_at[slot]) = (self.scaled(weight), weight * GROWTH);
    }

    #[inline(always)]
    fn scaled(&self, weight: f64) -> f32 {
        ((weight * self.weight_scale) as f32).clamp(1e-15, 1e9)
    }

    /// Rewrites the entry of a part if that has outgrown it.
    #[inline(always)]
    pub fn keep_up(&mut self, slot: usize, parts: &Moments) {
        if parts.weights()[slot] > self.stale_at[slot] {
            self.set(slot, parts.get(slot));
        }
    }

    /// Chooses for a batch of up to sixteen rows.
    #[inline(always)]
    pub fn choose<S: Simd>(
        &self,
        simd: S,
        rows: &Rows,
        batch: Batch,
        panel: Option<&mut RowPanel>,
        choices: &mut Choices,
    ) {
        let mut keys = i32x16::splat(simd, 0);
        match panel {
            Some(panel) if batch.offsets.len() >= WORTH_A_PANEL => {
                panel.load(simd, &self.frame, rows, batch.first, batch.offsets);
                keys = self.cheapest_for_panel(simd, panel, batch.weights);
            }
            _ => with_scratch(
                rows.width(),
                #[inline(always)]
                |scratch| {
                    for (at, (index, weight)) in batch.iter().enumerate() {
                        keys[at] = self.cheapest_for_row(simd, rows.row(index), weight, scratch);
                    }
                },
            ),
        }
        let per_square = (self.frame.scale() * self.frame.scale()).recip();
        for (at, weight) in batch.weights.iter().enumerate() {
            let cost = f32::from_bits((keys[at] & !SLOT_BITS) as u32);
            choices.slots[at] = keys[at] & SLOT_BITS;
            choices.costs[at] = f64::from(cost) * per_square * weight;
        }
    }

    #[inline(always)]
    fn cheapest_for_panel<S: Simd>(&self, simd: S, rows: &RowPanel, weights: &[f64]) -> i32x16<S> {
        let mut own = [1.0; LANES];
        own.iter_mut().zip(weights).for_each(|(own, weight)| *own = self.scaled(*weight));
        let own = f32x16::load_array(simd, own);
        let mut squares = [own; LANES];
        self.panel.squares_to(simd, rows.lines(), self.count, &mut squares);
        let mut least = i32x16::splat(simd, i32::MAX);
        for (slot, (squares, weight)) in
            (0..self.count as i32).zip(squares.iter().zip(self.weights))
        {
            let costs = *squares * (f32x16::splat(simd, weight) / (own + weight));
            least = least.min((costs.bitcast::<i32x16<S>>() & !SLOT_BITS) | slot);
        }
        least
    }

    #[inline(always)]
    fn cheapest_for_row<S: Simd>(
        &self,
        simd: S,
        row: Row,
        weight: f64,
        scratch: &mut [f32],
    ) -> i32 {
        self.frame.project(simd, row, scratch);
        // Four coordinates have their own sums, so that none waits for another.
        let (panel, x) = (self.panel.lines(), &scratch[..self.panel.lines().len()]);
        let (zero, step) = (f32x16::splat(simd, 0.0), SquaredDifference);
        let (lines, values) = (panel.as_chunks::<4>(), x.as_chunks::<4>());
        let [a, b, c, d] = tile(simd, step, [zero; 4], lines.0.len(), |quad: usize, n: usize| {
            (&lines.0[quad][n], values.0[quad][n])
        });
        let [squares] = tile(simd, step, [(a + b) + (c + d)], lines.1.len(), |axis: usize, _| {
            (&lines.1[axis], values.1[axis])
        });

        let weights = f32x16::load_array_ref(simd, &self.weights);
        let costs = squares * (weights / (weights + self.scaled(weight)));
        let slots = i32x16::from_fn(simd, |slot| slot as i32);
        let keys = (costs.bitcast::<i32x16<S>>() & !SLOT_BITS) | slots;
        slots.simd_lt(self.count as i32).select(keys, i32x16::splat(simd, i32::MAX)).reduce_min()
    }

    /// For each part, the first part of its group once Ward's method has left `groups`.
    pub fn ward_leaders(&self, groups: usize) -> [usize; LANES] {
        with_simd!(simd => self.merge_down(simd, groups))
    }

    #[inline(always)]
    fn merge_down<S: Simd>(&self, simd: S, groups: usize) -> [usize; LANES] {
        let mut weights = f32x16::load_array_ref(simd, &self.weights);
        let mut costs = [weights; LANES];
        self.panel.squares_to(simd, self.panel.lines(), self.count, &mut costs);
        for (costs, weight) in costs.iter_mut().zip(self.weights) {
            *costs *= weights / (weights + weight) * weight;
        }
        let slots = i32x16::from_fn(simd, |slot| slot as i32);
        let mut leaders = slots;
        let mut living = (1u64 << self.count) - 1;
        for _ in groups..self.count {
            let is_living = leaders.simd_eq(slots) & slots.simd_lt(self.count as i32);
            let mut least = i32x16::splat(simd, i32::MAX);
            for a in lanes_of(living) {
                let keys =
                    (costs[a].bitcast::<i32x16<S>>() & !PAIR_BITS) | slots | (a * LANES) as i32;
                least = (is_living & slots.simd_gt(a as i32)).select(least.min(keys), least);
            }
            let pair = (least.reduce_min() & PAIR_BITS) as usize;
            let (a, b) = (pair / LANES, pair % LANES);
            // The update of Lance and Williams.
            let (first, second) = (weights[a], weights[b]);
            let share = (weights + (first + second)).recip();
            costs[a] = (weights + first) * share * costs[a] + (weights + second) * share * costs[b]
                - weights * share * costs[a][b];
            for (cost, of_other) in costs[a].to_array().into_iter().zip(&mut costs) {
                of_other[a] = cost;
            }
            weights[a] = first + second;
            leaders = leaders.simd_eq(b as i32).select(i32x16::splat(simd, a as i32), leaders);
            living &= !(1 << b);
        }
        leaders.to_array().map(|leader| leader as usize)
    }
}
