//! Places new rows in a fitted hierarchy, which stays as it is.
//!
//! A row gets the core distance that a fitted row in its place would have, and hangs on the point
//! within that which it reaches lowest. So a fitted row hangs on itself, and keeps its label.

use super::Densities;
use super::condensed::strength;
use super::model::Derived;
use crate::base::{Control, Matrix, Result};
use crate::distance::{Cloud, Row};
use crate::neighbors::{Neighbor, check_room_for_queries};
use crate::stream::{ClusterInfo, Label, Labels, NOISE, Predictor};

/// The point that a row hangs on, and the height of that edge.
#[derive(Clone, Copy, Default)]
struct Hold {
    point: usize,
    height: f64,
}

impl Densities {
    fn holds(&self, matrix: Matrix, control: &Control) -> Result<Vec<Hold>> {
        check_room_for_queries(matrix)?;
        let mut holds = vec![Hold::default(); matrix.height];
        self.corpus.around(
            matrix,
            self.method.min_samples,
            &mut holds,
            control,
            |found, core, out| {
                let hold = |neighbor: &Neighbor| {
                    let point = neighbor.point() as usize;
                    Hold {
                        point,
                        height: (neighbor.reduced() / self.method.alpha)
                            .max(core)
                            .max(self.cores[point]),
                    }
                };
                *out = found
                    .iter()
                    .map(hold)
                    .min_by(|a, b| a.height.total_cmp(&b.height))
                    .unwrap_or_default();
            },
        )?;
        Ok(holds)
    }

    fn label_of(&self, Hold { point, height }: Hold) -> Label {
        let Derived { tree, labels, chosen, root_reach } = self.derived();
        let is_inside = match chosen.get(labels[point] as usize) {
            Some((0, _)) => height <= *root_reach,
            Some(&(cluster, _)) => height < tree.clusters[cluster].birth,
            None => false,
        };
        if is_inside { labels[point] } else { NOISE }
    }

    pub(super) fn label(&self, matrix: Matrix, control: &Control) -> Result<Vec<Label>> {
        Ok(self.holds(matrix, control)?.into_iter().map(|hold| self.label_of(hold)).collect())
    }

    /// Fills `out`, row by row, with the membership in each of the clusters that `order` lists.
    ///
    /// A row is as far from its own cluster as the height at which it would leave it. From another it
    /// is as far as the height at which they join, or its distance to that one's densest point if that
    /// is more. Shares fall with the square of this, and sum to the row's strength in the nearest.
    pub fn memberships(
        &self,
        matrix: Matrix,
        order: &[usize],
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let (holds, Derived { tree, chosen, .. }) = (self.holds(matrix, control)?, self.derived());
        let chosen = Vec::from_iter(order.iter().map(|&at| chosen[at]));
        let queries = self
            .corpus
            .cloud()
            .map(|cloud| Cloud::of(matrix, cloud.metric(), control))
            .transpose()?;
        let distance = |row: usize, point: usize| match self.corpus.cloud().zip(queries.as_ref()) {
            Some((cloud, queries)) => {
                let (metric, row) = (cloud.metric(), queries.row(row));
                metric.distance(row, metric.norm().between(row, cloud.row(point)))
            }
            None => Row::plain(matrix.row(row)).at(self.corpus.row_of(point)),
        };
        let cycles = out.len().saturating_mul(30 + self.width().min(1000));
        let size = 1 + 2000 / chosen.len().max(1);
        let tasks = out.chunks_mut(size * chosen.len().max(1)).enumerate();
        control.map(cycles, tasks, |(task, out)| {
            let mut joins = vec![0.0; tree.clusters.len()];
            for (row, out) in (task * size..).zip(out.chunks_mut(chosen.len())) {
                self.find_joins(holds[row], &mut joins);
                let own = self.label_of(holds[row]);
                for (&label, (out, &(cluster, densest))) in
                    order.iter().zip(out.iter_mut().zip(&chosen))
                {
                    *out = if label as Label == own {
                        joins[cluster]
                    } else {
                        joins[cluster].max(distance(row, densest))
                    };
                }
                let nearest =
                    (0..out.len()).min_by(|&a, &b| out[a].total_cmp(&out[b])).unwrap_or(0);
                let (least, cluster) = (out[nearest], chosen[nearest].0);
                out.iter_mut().for_each(|far| *far = strength(*far, least).powi(2));
                let scale = strength(joins[cluster], tree.clusters[cluster].death)
                    / out.iter().sum::<f64>();
                out.iter_mut().for_each(|share| *share *= scale);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// For each cluster of the tree, the lowest height at which a row is connected to it.
    fn find_joins(&self, hold: Hold, joins: &mut [f64]) {
        let tree = &self.derived().tree;
        let (mut cluster, exit) = (tree.exits[hold.point].0 as usize, tree.exits[hold.point].1);
        let mut height = hold.height.max(exit);
        joins.fill(f64::NAN);
        while joins[cluster].is_nan() {
            joins[cluster] = height;
            (cluster, height) =
                (tree.clusters[cluster].parent, height.max(tree.clusters[cluster].birth));
        }
        for (at, branch) in tree.clusters.iter().enumerate() {
            if joins[at].is_nan() {
                joins[at] = joins[branch.parent];
            }
        }
    }
}

impl Predictor for Densities {
    fn width(&self) -> usize {
        self.corpus.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        self.corpus.cycles(rows).saturating_mul(2 + self.method.min_samples as usize / 8)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.label(matrix, control).map(Labels::Long)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        let holds = self.holds(matrix, control)?;
        scores.iter_mut().zip(holds).for_each(|(score, hold)| *score = 0.0 - hold.height);
        Ok(())
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.corpus.describe(&self.derived().labels)
    }
}
