//! Clusters as weighted centroids, and an index that follows them through merges.

use smallvec::SmallVec;

use super::Linkage;
use crate::base::{Control, Points, Result};
use crate::distance::lanes::{Mask, lanes};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, Gauge, Metric, Norm, Rows, exact, larger};
use crate::graph::Edge;
use crate::neighbors::{Bound, Shape, Tree, packets};

/// A cluster is numbered by one of its points, and has no weight once it is merged into another.
pub struct Centroids {
    linkage: Linkage,
    pub places: Points,
    pub weights: Vec<f64>,
}

impl Centroids {
    pub fn new(linkage: Linkage, cloud: &Cloud, weights: &[f64]) -> Self {
        let mut places = cloud.placed();
        // Centroids keep more digits near the origin, and this move takes no point farther from it.
        let (mut low, mut high) = (places[0].to_vec(), places[0].to_vec());
        for (axis, value) in places.iter().flat_map(|place| place.iter().enumerate()) {
            (low[axis], high[axis]) = (low[axis].min(*value), high[axis].max(*value));
        }
        let origin = low.iter().zip(&high).map(|(low, high)| 0f64.clamp(*low, *high)).cycle();
        places.values_mut().iter_mut().zip(origin).for_each(|(value, origin)| *value -= origin);
        Self { linkage, places, weights: weights.to_vec() }
    }

    pub fn slack(&self, cluster: u32) -> f64 {
        self.linkage.slack(self.weights[cluster as usize])
    }

    /// The squared distance between two clusters.
    pub fn cost(&self, [a, b]: [u32; 2]) -> f64 {
        let squared = exact::between(&self.places[a as usize], &self.places[b as usize]);
        squared / (self.slack(a) + self.slack(b))
    }

    /// Merges the second cluster into the first.
    pub fn join(&mut self, ends: [u32; 2], cost: f64) -> Edge {
        let [kept, gone] = ends.map(|end| end as usize);
        let share = self.linkage.share([self.weights[kept], self.weights[gone]]);
        for axis in 0..self.places.width() {
            self.places[kept][axis] += (self.places[gone][axis] - self.places[kept][axis]) * share;
        }
        self.weights[kept] += std::mem::take(&mut self.weights[gone]);
        Edge { ends, height: cost.sqrt() }
    }
}

/// The index. Its boxes only grow, so it is built afresh once many clusters have gone.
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
