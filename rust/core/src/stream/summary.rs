//! The bounded summary in its flat form: any number of rows as at most [`BUDGET`] weighted parts.
//!
//! A row joins the part that it is cheapest to add to, and that cost runs up a debt. When the debt
//! passes a share of the summary's scatter, the row starts a part of its own instead. This is
//! Meyerson's online facility location with a running sum in place of the coin: parts open rarely
//! while rows are typical, and at once when they come from somewhere new. A full summary first
//! merges its cheapest pairs, by Ward's criterion. A row costs one tile, whatever came before.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::guide::Guide;
use super::moments::reduced_weight;
use super::{Group, Moments};
use crate::base::simd::with_simd;
use crate::distance::tile::LANES;
use crate::distance::{Row, exact};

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
        Self { parts: Moments::empty(width, 0), scatter: 0.0, debt: 0.0, guide: None }
    }

    pub fn is_sound(&self, width: usize) -> bool {
        (self.parts.is_sound(width) && self.parts.len() <= BUDGET)
            && self.parts.weights().iter().all(|weight| *weight > 0.0)
            && self.guide.as_ref().is_none_or(|guide| guide.is_sound(width))
    }

    pub fn parts(&self) -> &Moments {
        &self.parts
    }

    /// The scatter within parts: what the summary no longer knows of its rows.
    pub fn scatter(&self) -> f64 {
        self.scatter
    }

    /// Adds a row of positive weight, and returns how much of its scatter went into a part.
    /// `scratch` is as long as the row.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, row: Row, weight: f64, scratch: &mut [f32]) -> f64 {
        if !self.parts.is_empty() {
            let guide = self.guide.get_or_insert_with(|| Guide::new(&self.parts));
            let (slot, cost) = guide.cheapest(simd, row, weight, scratch);
            self.debt += cost;
            if self.debt <= self.scatter * PRICE && slot < self.parts.len() {
                let added = self.parts.add(simd, slot, row, weight);
                self.scatter += added;
                if guide.is_stale(slot, self.parts.weights()[slot]) {
                    guide.set(slot, self.parts.get(slot));
                }
                return added;
            }
        }
        self.open(row, weight);
        0.0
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

    pub fn fade(&mut self, factor: f64) {
        self.parts.fade(factor);
        let living = self.parts.iter().filter(|part| part.weight > 0.0);
        self.replace_parts(Moments::collect(self.parts.width(), living));
        self.debt *= factor;
    }

    fn make_room(&mut self) {
        if self.parts.len() == BUDGET {
            self.replace_parts(self.merged_down(AFTER_MERGING));
        }
    }

    fn replace_parts(&mut self, parts: Moments) {
        self.scatter = parts.total_scatter();
        self.parts = parts;
        self.guide = None;
    }

    /// The parts, with the cheapest pair merged until `count` are left. There must be that many.
    pub fn merged_down(&self, count: usize) -> Moments {
        let leaders = with_simd!(simd => ward_leaders(simd, &self.parts, count));
        let rank = |leader: usize| (0..leader).filter(|&part| leaders[part] == part).count();
        self.parts.regroup(count, leaders.into_iter().map(rank))
    }
}

/// For each part, the first part of the group that Ward's method puts it in.
#[simd]
fn ward_leaders<S: Simd>(simd: S, parts: &Moments, count: usize) -> [usize; BUDGET] {
    const NO_PAIR: f64 = f64::INFINITY;
    const PAIR_BITS: u64 = (BUDGET * BUDGET - 1) as u64;
    // A cost carries its pair in its lowest bits, so that one minimum finds both.
    let mut costs = [NO_PAIR; BUDGET * BUDGET];
    let pair = |a: usize, b: usize| a.min(b) * BUDGET + a.max(b);
    let keyed = |cost: f64, pair: usize| {
        let cost = if cost < f64::MAX { cost.max(f64::MIN_POSITIVE) } else { f64::MAX };
        f64::from_bits(cost.to_bits() & !PAIR_BITS | pair as u64)
    };

    let (len, means) = (parts.len(), parts.means());
    let mut weights = [0.0; BUDGET];
    weights[..len].copy_from_slice(parts.weights());
    for b in 0..len {
        for a in 0..b {
            let squared = exact::squared(simd, means[a].into(), &means[b]);
            costs[pair(a, b)] = keyed(reduced_weight(weights[a], weights[b]) * squared, pair(a, b));
        }
    }

    let mut leaders = std::array::from_fn(|part| part);
    for _ in count..len {
        let mut least = f64x8::splat(simd, NO_PAIR);
        for lanes in costs.as_chunks().0 {
            least = least.min(f64x8::load_array_ref(simd, lanes));
        }
        let least = least.reduce_min();
        let cheapest = (least.to_bits() & PAIR_BITS) as usize;
        let (a, b) = (cheapest / BUDGET, cheapest % BUDGET);
        costs[cheapest] = NO_PAIR;
        for c in (0..len).filter(|&c| leaders[c] == c && c != a && c != b) {
            // The update of Lance and Williams.
            let per_weight = (weights[a] + weights[b] + weights[c]).recip();
            let cost = (weights[a] + weights[c]) * per_weight * costs[pair(a, c)]
                + (weights[b] + weights[c]) * per_weight * costs[pair(b, c)]
                - weights[c] * per_weight * least;
            (costs[pair(a, c)], costs[pair(b, c)]) = (keyed(cost, pair(a, c)), NO_PAIR);
        }
        weights[a] += weights[b];
        leaders = leaders.map(|leader| if leader == b { a } else { leader });
    }
    leaders
}
