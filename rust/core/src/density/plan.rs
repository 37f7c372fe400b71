//! Whether a change is cheaper as an update or as a fresh batch. Both give the same result.

use super::window::Window;
use crate::base::{Control, Result};
use crate::distance::{NARROW, Row};
use crate::neighbors::dynamic::Dynamic;

/// Fewer changes than this are always cheaper as an update, however dense the points.
const FEW: usize = 32;

/// What the work on a window costs, in cycles.
pub struct Costs {
    pub len: usize,
    pub width: usize,
    /// How many neighbours a search lists.
    pub listed: usize,
}

impl Costs {
    pub fn of_update(&self, changes: usize) -> usize {
        let per_neighbor = 80 + self.width;
        let per_change = 2 * Dynamic::cycles_per_search(self.width, self.len) + 6000;
        changes.saturating_mul(per_change + self.listed * per_neighbor)
    }

    /// A batch meets each pair once and sixteen at a time, and skips those of dense clusters.
    fn of_batch(&self) -> usize {
        let search = |len| Dynamic::cycles_per_search(self.width, len);
        let pairs = match self.width {
            // Bounds rule out other clusters, so the denser the points, the more is skipped.
            ..=NARROW => search(self.len) * 16 / (128 + self.listed),
            _ => search(self.len.saturating_sub(self.listed)),
        };
        self.len.saturating_mul(2000 + 30 * self.width + pairs)
    }
}

impl Window {
    /// Whether to update for this many changes, given the rows of a few. Notes what a search lists.
    pub(super) fn favors_update(
        &self,
        changes: usize,
        sample: &[Row],
        listed: &mut usize,
        control: &Control,
    ) -> Result<bool> {
        let (len, width) = (self.len, self.store.kind().width());
        let is_cheaper = |listed| {
            let costs = Costs { len, width, listed };
            costs.of_update(changes) <= costs.of_batch()
        };
        if changes < FEW || !is_cheaper(0) {
            return Ok(changes < FEW);
        }
        *listed =
            self.index(control)?.listed_near(&self.store, sample, control)? / sample.len().max(1);
        Ok(is_cheaper(*listed))
    }
}
