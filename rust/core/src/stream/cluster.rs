//! One of a fixed number of clusters, with what it takes to move its centre elsewhere.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::{Group, Moments, Summary};
use crate::distance::{Batch, RowPanel, Rows, exact};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cluster {
    /// One group: all rows of the cluster. Without weight, its mean still marks the centre's place.
    total: Moments,
    summary: Summary,
    /// Where the cluster has long been. When it splits, the side nearer to it keeps the label.
    pub anchor: Vec<f64>,
    /// How much more scatter may arise between parts before a split could pay.
    pub headroom: f64,
    /// The cost of the cheapest merge with another cluster when last computed, or 0.
    pub removal_cost: f64,
    /// Whether the predictor is behind.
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

    /// Hands the cluster new parts, and makes it due for review. Unless it `is_continued` by them,
    /// it forgets where it has been.
    pub fn replace_parts<'a>(
        &mut self,
        parts: impl IntoIterator<Item = Group<'a>>,
        is_continued: bool,
    ) {
        self.total.clear(0);
        self.summary.clear();
        parts.into_iter().for_each(|part| self.insert(part));
        (self.headroom, self.removal_cost, self.has_changed) = (-f64::MIN_POSITIVE, 0.0, true);
        if !is_continued {
            self.anchor.copy_from_slice(self.total.get(0).mean);
        }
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

    /// Lets a centre that repair has not seen stand until there is news.
    pub fn put_off_review(&mut self) {
        self.headroom = 0.5 * self.resolved_scatter();
    }

    /// Moves the anchor to the nearest part that still counts. It thus keeps up with a drift, but
    /// is not dragged off by a new group of rows as the mean is.
    pub fn follow_anchor(&mut self) {
        let least_weight = self.total().weight / 64.0;
        let parts = self.summary.parts().iter().filter(|part| part.weight >= least_weight);
        let distances = parts.map(|part| (exact::between(part.mean, &self.anchor), part.mean));
        if let Some((_, mean)) = distances.min_by(|a, b| a.0.total_cmp(&b.0)) {
            self.anchor.copy_from_slice(mean);
        }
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
            for part in self.summary.parts().iter() {
                self.total.absorb_with(simd, 0, part);
            }
        }
        self.headroom -= self.resolved_scatter() - resolved;
        self.has_changed = true;
    }

    pub fn expect_new_part(&mut self) {
        self.summary.expect_new_part();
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
