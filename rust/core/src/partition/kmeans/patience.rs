//! When a fit on random batches ends.

use super::MiniBatches;

/// Follows the costs of a fit's batches, smoothed over about one pass.
pub struct Patience {
    smoothing: f64,
    smoothed: Option<f64>,
    least: f64,
    /// The steps since the last new low.
    stalled: usize,
    most_stalled: Option<usize>,
    steps_left: usize,
}

impl Patience {
    pub fn new(batches: MiniBatches, rows: usize, passes: usize) -> Self {
        let size = batches.size.min(rows);
        Self {
            smoothing: (2.0 * size as f64 / (rows + 1) as f64).min(1.0),
            smoothed: None,
            least: f64::INFINITY,
            stalled: 0,
            most_stalled: batches.patience,
            steps_left: passes.saturating_mul(rows) / size,
        }
    }

    pub fn lasts(&self) -> bool {
        self.steps_left > 0 && self.most_stalled.is_none_or(|most| self.stalled < most.max(1))
    }

    pub fn note(&mut self, cost: f64) {
        let cost = self.smoothed.map_or(cost, |old| old + self.smoothing * (cost - old));
        (self.least, self.stalled) =
            if cost < self.least { (cost, 0) } else { (self.least, self.stalled + 1) };
        (self.smoothed, self.steps_left) = (Some(cost), self.steps_left - 1);
    }
}
