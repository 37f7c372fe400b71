//! The clusters of a dendrogram that reach a least weight. A level is the reciprocal of a height.

use crate::graph::{Dendrogram, Edge};

pub struct Condensed {
    /// The root is first, and parents come before their children.
    pub clusters: Vec<Branch>,
    /// For each point, the last cluster that it is in, and the height at which it leaves.
    pub exits: Vec<(u32, f64)>,
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub parent: usize,
    pub weight: f64,
    /// The heights at which it breaks from its parent, and at which it splits or ends.
    pub birth: f64,
    pub death: f64,
    /// The integral of its weight over its levels.
    pub stability: f64,
}

/// What a node of the dendrogram is to the cluster that holds it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// All that is left of it.
    Whole,
    /// A piece of a merge of several at one height, in which it goes on or splits.
    Tied { splits: bool },
    /// It has left, at the height beside this.
    Fallen,
}

impl Condensed {
    /// A point of some weight is that many rows, which part at its core distance.
    pub fn new(
        tree: &Dendrogram,
        cores: &[f64],
        weight: impl Fn(usize) -> f64,
        least_weight: f64,
    ) -> Self {
        let (count, weights) = (tree.rows(), tree.totals(weight));
        let height_of = |node: usize| {
            node.checked_sub(count).map_or_else(|| cores[node], |at| tree.merges()[at].height)
        };
        // For each merge, how many heavy pieces meet at its height below it.
        let mut heavy = Vec::<u8>::with_capacity(count);
        for &Edge { ends, height } in tree.merges() {
            let pieces = |end: u32| match end as usize {
                node if weights[node] < least_weight => 0,
                node if height_of(node) < height => 1,
                node => node.checked_sub(count).map_or(0, |at| heavy[at]),
            };
            heavy.push((pieces(ends[0]) + pieces(ends[1])).min(2));
        }

        let born =
            |parent, weight, birth| Branch { parent, weight, birth, death: birth, stability: 0.0 };
        let mut clusters = vec![born(0, weights[2 * count - 2], f64::INFINITY)];
        let (mut places, mut roles) =
            (vec![(0, 0.0); 2 * count - 1], vec![Role::Whole; 2 * count - 1]);
        for node in (0..2 * count - 1).rev() {
            let (cluster, role) = (places[node].0, roles[node]);
            if role == Role::Whole {
                clusters[cluster as usize].last_until(height_of(node), weights[node]);
                places[node].1 = height_of(node);
            }
            let Some(at) = node.checked_sub(count) else { continue };
            let Edge { ends, height } = tree.merges()[at];
            let splits =
                role == Role::Tied { splits: true } || role == Role::Whole && heavy[at] > 1;
            for child in ends.map(|end| end as usize) {
                (places[child], roles[child]) =
                    if role == Role::Fallen || weights[child] < least_weight {
                        (places[node], Role::Fallen)
                    } else if !(height_of(child) < height) {
                        (places[node], Role::Tied { splits })
                    } else if splits {
                        clusters.push(born(cluster as usize, weights[child], height));
                        ((clusters.len() as u32 - 1, height), Role::Whole)
                    } else {
                        (places[node], Role::Whole)
                    };
            }
        }
        places.truncate(count);
        places.shrink_to_fit();
        Self { clusters, exits: places }
    }

    /// For each cluster, the lowest height at which anything of it or its offspring is left.
    pub fn depths(&self) -> Vec<f64> {
        let mut depths = Vec::from_iter(self.clusters.iter().map(|cluster| cluster.death));
        for (at, cluster) in self.clusters.iter().enumerate().rev() {
            depths[cluster.parent] = depths[cluster.parent].min(depths[at]);
        }
        depths
    }
}

impl Branch {
    fn last_until(&mut self, height: f64, weight: f64) {
        self.stability += weight * (height.recip() - self.death.recip());
        self.death = height;
    }
}

/// The level of a height as a share of that of a `peak`, up to 1.
pub fn strength(height: f64, peak: f64) -> f64 {
    if height > peak { peak / height } else { 1.0 }
}
