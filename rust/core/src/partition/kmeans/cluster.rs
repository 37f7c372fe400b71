//! One cluster as the learner keeps it.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::distance::{Batch, RowPanel, Rows};
use crate::stream::{Group, Moments, Summary};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    /// One group: all rows of the cluster. Without weight, its mean still marks the centre's place.
    total: Moments,
    summary: Summary,
    /// The mean at the last review. When the cluster splits, the side nearer to it keeps the label.
    pub anchor: Vec<f64>,
    /// How much more scatter may arise between parts before a split could pay.
    pub headroom: f64,
    /// The cost of the cheapest merge with another cluster when last computed, or 0.
    pub removal_cost: f64,
    /// Whether the codebook is behind.
    #[serde(skip)]
    pub has_changed: bool,
}

impl Cluster {
    pub fn empty_at(place: &[f64]) -> Self {
        let total = Group { weight: 0.0, mean: place, scatter: 0.0 };
        Self {
            total: Moments::collect(place.len(), [total]),
            summary: Summary::new(place.len()),
            anchor: place.to_vec(),
            headroom: 0.0,
            removal_cost: 0.0,
            has_changed: true,
        }
    }

    /// A cluster of these parts, or an empty one at `place` if they have no weight.
    pub fn of_parts<'a>(place: &[f64], parts: impl IntoIterator<Item = Group<'a>>) -> Self {
        let mut cluster = Self::empty_at(place);
        parts.into_iter().for_each(|part| cluster.insert(part));
        cluster.drop_anchor();
        cluster
    }

    pub fn is_sound(&self, width: usize) -> bool {
        (self.total.is_sound(width) && self.total.len() == 1)
            && (self.summary.is_sound(width) && self.anchor.len() == width)
    }

    #[inline]
    pub fn total(&self) -> Group<'_> {
        self.total.get(0)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The scatter between parts: no split can gain more.
    pub fn resolved_scatter(&self) -> f64 {
        self.total().scatter - self.summary.scatter()
    }

    pub fn is_due_for_review(&self) -> bool {
        self.headroom < 0.0
    }

    pub fn drop_anchor(&mut self) {
        self.anchor.copy_from_slice(self.total.get(0).mean);
    }

    /// Adds a batch of rows. `panel` is as for [`Summary::add`].
    #[simd]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        rows: &Rows,
        batch: Batch,
        panel: Option<&mut RowPanel>,
    ) {
        let resolved = self.resolved_scatter();
        self.summary.add(simd, rows, batch, panel);
        // The total grows by the rows, or is added up from the parts if those are fewer.
        if batch.offsets.len() <= self.summary.parts().len() {
            for (index, weight) in batch.iter() {
                self.total.add(simd, 0, rows.row(index), weight);
            }
        } else {
            self.total.clear(0);
            self.summary.parts().iter().for_each(|part| self.total.absorb(0, part));
        }
        self.headroom -= self.resolved_scatter() - resolved;
        self.has_changed = true;
    }

    pub fn insert(&mut self, part: Group) {
        self.total.absorb(0, part);
        self.summary.insert(part);
        self.has_changed = true;
    }

    pub fn fade(&mut self, factor: f64) {
        self.total.fade(factor);
        self.summary.fade(factor);
        self.removal_cost *= factor;
        self.headroom = 0.0;
    }
}
