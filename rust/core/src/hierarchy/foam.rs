//! The graph of a corpus of bubbles, on which densities and spanning trees allow for their extents.
//!
//! Gaps between bubbles obey no triangle inequality, so no index can search by them. Each is linked to
//! its nearest by centre instead, and the centres' spanning tree keeps the graph whole.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::OnceLock;

use super::Corpus;
use crate::base::{Control, Result};
use crate::graph::{Growth, NOBODY, spanning_tree};
use crate::neighbors::{Cores, Neighbor};

const LINKED: usize = 16;

/// Distances are those that users see.
pub struct Foam {
    pub cores: Vec<f64>,
    /// For each point, others and the gaps to them.
    links: Vec<Vec<(u32, f64)>>,
}

impl Corpus {
    /// `None` if its points are plain rows. Cores have the `wanted` weight around them.
    pub(super) fn foam(&self, wanted: f64, control: &Control) -> Result<Option<Foam>> {
        let (Some(bubbles), Some(landmarks)) = (self.bubbles(), self.landmarks()) else {
            return Ok(None);
        };
        let (cloud, count) = (landmarks.cloud(), self.count());
        let (metric, listed) = (cloud.metric(), count.min(1 + LINKED));
        let near = Vec::from_iter((0..count).map(|_| OnceLock::<(f64, Vec<Neighbor>)>::new()));
        let neighbors = landmarks.neighbors(control)?;
        let wish = (self.weights(), wanted);
        neighbors.for_each_around(cloud, wish, listed, control, &|point, found, last| {
            let core = self.core_of(bubbles[point], found.split_at(last + 1), wanted);
            near[point].get_or_init(|| (metric.of_reduced(core), found[..listed].to_vec()));
        })?;
        let (cores, near): (Vec<f64>, Vec<_>) =
            near.into_iter().filter_map(OnceLock::into_inner).unzip();

        let mut links = vec![Vec::with_capacity(2 * LINKED); count];
        let mut link = |a: usize, b: usize, reduced: f64| {
            let gap = metric.of_reduced(bubbles[a].gap(bubbles[b], reduced));
            links[a].push((b as u32, gap));
            links[b].push((a as u32, gap));
        };
        for (point, near) in near.iter().enumerate() {
            near.iter().for_each(|other| link(point, other.point() as usize, other.reduced()));
        }
        let lists = near.concat();
        for edge in spanning_tree(neighbors, Cores { distances: vec![0.0; count], lists }, control)?
        {
            link(edge.ends[0] as usize, edge.ends[1] as usize, edge.height);
        }
        Ok(Some(Foam { cores, links }))
    }
}

impl Foam {
    /// As [`crate::graph::grow`], along the links.
    pub fn grow(&self, cost: impl Fn(usize, usize, f64) -> f64) -> Growth {
        let count = self.links.len();
        let (mut costs, mut predecessors) = (vec![f64::INFINITY; count], vec![NOBODY; count]);
        let (mut order, mut is_reached) = (Vec::with_capacity(count), vec![false; count]);
        let mut offers = BinaryHeap::new();
        for start in 0..count {
            offers.push(Reverse((0, start)));
            while let Some(Reverse((_, from))) = offers.pop() {
                if std::mem::replace(&mut is_reached[from], true) {
                    continue;
                }
                order.push(from as u32);
                for (to, gap) in self.links[from].iter().map(|&(to, gap)| (to as usize, gap)) {
                    let offer = cost(from, to, gap);
                    if !is_reached[to] && offer < costs[to] {
                        (costs[to], predecessors[to]) = (offer, from as u32);
                        offers.push(Reverse((offer.to_bits(), to)));
                    }
                }
            }
        }
        Growth { order, costs, predecessors }
    }
}
