//! An index of centroids that follows them through merges.

use smallvec::SmallVec;

use super::centroids::Centroids;
use crate::base::{Control, Result};
use crate::distance::lanes::{Mask, lanes};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, Gauge, Metric, Norm, Rows, larger};
use crate::neighbors::{Bound, Shape, Tree, packets};

/// Its boxes only grow, so it is built afresh once many clusters have gone.
pub struct Places {
    pub tree: Tree<f64>,
    pub shape: Shape,
    pub slots: Vec<u32>,
    /// For each leaf, the lanes that hold a cluster, and their slacks.
    pub occupied: Vec<Mask>,
    pub slacks: Vec<[f64; LANES]>,
    /// For each node. It is negative once the node is empty.
    pub most_slacks: Vec<f64>,
    pub built_for: usize,
}

impl Places {
    pub fn new(clusters: &Centroids, control: &Control) -> Result<Self> {
        let cloud =
            Cloud::new(&Rows::of_points(&clusters.places, None), Metric::Euclidean, control)?;
        let shape = Shape::new(packets(&cloud, |point| clusters.weights[point] > 0.0, control)?);
        let tree = Tree::new(
            &cloud,
            &shape,
            Gauge::exact(Norm::Squares, cloud.width()),
            Bound::Box,
            control,
        )?;
        let occupied = Vec::from_iter((0..shape.leaves.len()).map(|leaf| shape.occupied(leaf)));
        let slacks = Vec::from_iter(
            shape.leaves.iter().map(|leaf| leaf.points.map(|point| clusters.slack(point))),
        );
        let most_slacks = shape.fold(|leaf| slacks[leaf].into_iter().fold(0.0, larger), larger);
        let built_for = shape.leaves.iter().map(|leaf| leaf.points().len()).sum();
        Ok(Self {
            slots: shape.slots(cloud.len()),
            tree,
            shape,
            occupied,
            slacks,
            most_slacks,
            built_for,
        })
    }

    /// Takes in that one cluster has been merged into another.
    pub fn follow(&mut self, clusters: &Centroids, [kept, gone]: [u32; 2]) {
        let ((leaf, lane), (old_leaf, old_lane)) = (self.place_of(kept), self.place_of(gone));
        let before = [leaf, old_leaf].map(|leaf| self.most_slack_in(leaf));
        self.occupied[old_leaf] &= !(1 << old_lane);
        self.slacks[leaf][lane] = clusters.slack(kept);
        self.tighten(leaf, before[0]);
        self.tighten(old_leaf, before[1]);
        self.tree.move_point(&self.shape, (leaf, lane), &clusters.places[kept as usize]);
    }

    /// Without this, searches would keep entering the leaves that merges have emptied.
    fn tighten(&mut self, leaf: usize, before: f64) {
        let most = self.most_slack_in(leaf);
        if most == before {
            return;
        }
        let mut path = SmallVec::<[_; 32]>::new();
        let mut node = self.shape.descend_to(leaf, |above, sibling| path.push((above, sibling)));
        self.most_slacks[node] = most;
        for (above, sibling) in path.into_iter().rev() {
            self.most_slacks[above] = larger(self.most_slacks[node], self.most_slacks[sibling]);
            node = above;
        }
    }

    fn most_slack_in(&self, leaf: usize) -> f64 {
        lanes(self.occupied[leaf]).map(|lane| self.slacks[leaf][lane]).fold(-1.0, larger)
    }

    pub fn place_of(&self, cluster: u32) -> (usize, usize) {
        let slot = self.slots[cluster as usize] as usize;
        (slot / LANES, slot % LANES)
    }
}
