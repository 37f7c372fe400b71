//! The bounded summary in its flat form: any number of rows as at most [`BUDGET`] weighted parts.
//!
//! A row joins the part that it is cheapest to add to, and that cost runs up a debt. When the debt
//! passes a share of the summary's scatter, the row starts a part of its own instead. This is
//! Meyerson's online facility location with a running sum in place of the coin: parts open rarely
//! while rows are typical, and at once when they come from somewhere new. A full summary first
//! merges its cheapest pairs, by Ward's criterion. A row costs one tile, whatever came before.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::guide::{Choices, Guide};
use super::{Group, Moments};
use crate::base::simd::with_simd;
use crate::distance::tile::LANES;
use crate::distance::{Batch, Row, RowPanel, Rows};

const BUDGET: usize = LANES;
/// The parts that a full summary is merged down to. The room left lets new parts prove themselves.
const AFTER_MERGING: usize = 10;
/// The share of the scatter that buys a new part.
const PRICE: f64 = 1.0 / 8.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// Each has positive weight.
    parts: Moments,
    /// The sum of the parts' scatters.
    scatter: f64,
    debt: f64,
    /// Built when a row needs it.
    guide: Option<Guide>,
}

impl Summary {
    /// The most bytes that a summary takes for each coordinate.
    pub const BYTES_PER_AXIS: usize = BUDGET * (size_of::<f64>() + size_of::<f32>());

    pub fn new(width: usize) -> Self {
        Self { parts: Moments::with_capacity(width, BUDGET), scatter: 0.0, debt: 0.0, guide: None }
    }

    pub fn is_sound(&self, width: usize) -> bool {
        (self.parts.is_sound(width) && self.parts.len() <= BUDGET)
            && self.parts.weights().iter().all(|weight| *weight > 0.0)
            && self.guide.as_ref().is_none_or(|guide| guide.is_sound(width, self.parts.len()))
    }

    pub fn parts(&self) -> &Moments {
        &self.parts
    }

    /// The scatter within parts: what the summary no longer knows of its rows.
    pub fn scatter(&self) -> f64 {
        self.scatter
    }

    /// Adds the rows of a batch. `panel` is scratch space, which a single row does without.
    #[simd]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        rows: &Rows,
        batch: Batch,
        mut panel: Option<&mut RowPanel>,
    ) {
        let mut done = 0;
        while done < batch.offsets.len() {
            // Until parts have any scatter, every new point opens one.
            let size = if self.scatter > 0.0 { LANES } else { 1 };
            let batch = batch.slice(done..batch.offsets.len().min(done + size));
            let mut choices = Choices::default();
            if !self.parts.is_empty() {
                let guide = self.guide.get_or_insert_with(|| Guide::new(&self.parts));
                guide.choose(simd, rows, batch, panel.as_deref_mut(), &mut choices);
            }
            let mut has_opened = false;
            for (at, (index, weight)) in batch.iter().enumerate() {
                let (slot, row) = (choices.slots[at] as usize, rows.row(index));
                let debt = self.debt + choices.costs[at];
                match &mut self.guide {
                    Some(guide) if debt <= self.scatter * PRICE && slot < self.parts.len() => {
                        self.debt = debt;
                        self.scatter += self.parts.add(simd, slot, row, weight);
                        guide.keep_up(slot, &self.parts);
                    }
                    // The choice did not know of the new part, so it is made again.
                    _ if has_opened => break,
                    _ => {
                        self.open(row, weight);
                        has_opened = true;
                    }
                }
                done += 1;
            }
        }
    }

    /// Makes the next row start a part of its own.
    pub fn expect_new_part(&mut self) {
        self.debt = f64::INFINITY;
    }

    #[cold]
    fn open(&mut self, row: Row, weight: f64) {
        self.make_room();
        self.debt = 0.0;
        let slot = self.parts.len();
        self.parts.push_row(row, weight);
        self.guide.take_if(|guide| !guide.set(slot, self.parts.get(slot)));
    }

    /// Adds a part of another summary.
    pub fn insert(&mut self, part: Group) {
        if part.weight > 0.0 {
            self.make_room();
            self.parts.push(part);
            self.scatter += part.scatter;
            self.guide = None;
        }
    }

    pub fn clear(&mut self) {
        self.parts.truncate(0);
        self.start_afresh();
        self.debt = 0.0;
    }

    pub fn fade(&mut self, factor: f64) {
        self.parts.fade(factor);
        let living = self.parts.iter().filter(|part| part.weight > 0.0);
        self.parts = Moments::collect(self.parts.width(), living);
        self.start_afresh();
        self.debt *= factor;
    }

    fn make_room(&mut self) {
        if self.parts.len() == BUDGET {
            self.parts.fold_into(&Guide::new(&self.parts).ward_leaders(AFTER_MERGING));
            self.start_afresh();
        }
    }

    fn start_afresh(&mut self) {
        self.scatter = self.parts.total_scatter();
        self.guide = None;
    }

    /// The parts, merged into two. There must be that many.
    pub fn halves(&self) -> Moments {
        // The guide may lag, but it only has to find the sides.
        let leaders = match &self.guide {
            Some(guide) => guide.ward_leaders(2),
            None => Guide::new(&self.parts).ward_leaders(2),
        };
        let mut halves = Moments::empty(self.parts.width(), 2);
        with_simd!(simd => for (part, leader) in self.parts.iter().zip(leaders) {
            halves.absorb_with(simd, usize::from(leader > 0), part);
        });
        halves
    }
}
