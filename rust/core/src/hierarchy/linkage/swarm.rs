//! Linkages that need only centroids, with a [`Finder`] that follows them as they move.
//!
//! Ward's merges every two clusters that are each other's nearest, and then searches again for all
//! that pointed at one of them. The others must always take the nearest pair of all. Of equally near
//! clusters, the one whose number differs least in its bits is taken, so that ties pair up at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Linkage;
use super::blended::Blended;
use super::centroids::{Centroids, Finder};
use super::indexed::Indexed;
use crate::base::{Control, Result, ensure_memory};
use crate::distance::{Chart, Cloud, Repeats};
use crate::graph::{Edge, NOBODY};
use crate::neighbors::Neighbor;

/// In many dimensions hundreds point at one cluster, and would search again after each of its merges.
/// Beyond this many, they sleep until some other points at them.
const MOST_FOLLOWERS_AWAKE: usize = 6;

pub fn merge(
    linkage: Linkage,
    cloud: &Cloud,
    weights: &[f64],
    control: &Control,
) -> Result<Vec<Edge>> {
    let bytes = cloud.len() as f64 * (160 + 28 * cloud.width()) as f64;
    ensure_memory(bytes, "a linkage of these rows", "learn them with fit_stream")?;
    let mut clusters = Centroids::new(linkage, cloud, weights);
    let mut edges = Vec::with_capacity(cloud.len());
    // Every repeat of a point would search through all the others.
    for ends in Repeats::of(clusters.places.as_matrix(), control)?.pairs() {
        clusters.join(ends);
        edges.push(Edge { ends, height: 0.0 });
    }
    let (finder, living) = (finder_for(&clusters, control)?, cloud.len() - edges.len());
    let mut swarm = Swarm { clusters, finder, living };
    match linkage.is_monotone() {
        true => swarm.merge_reciprocal(&mut edges, control)?,
        false => swarm.merge_nearest(&mut edges, control)?,
    }
    Ok(edges)
}

fn finder_for(all: &Centroids, control: &Control) -> Result<Box<dyn Finder>> {
    let living = all.living();
    if Chart::suits(living.len(), all.places.width())
        && all.are_even(&living)
        && let Some(blended) = Blended::new(all, living, control)?
    {
        return Ok(Box::new(blended));
    }
    Ok(Box::new(Indexed::new(all, control)?))
}

struct Swarm {
    clusters: Centroids,
    finder: Box<dyn Finder>,
    living: usize,
}

impl Swarm {
    /// Merges two clusters into the heavier, whose centroid moves least.
    fn join(&mut self, [a, b]: [u32; 2], cost: f64) -> Edge {
        let weights = &self.clusters.weights;
        let ends = if weights[a as usize] < weights[b as usize] { [b, a] } else { [a, b] };
        let step = self.clusters.join(ends);
        self.finder.follow(&self.clusters, ends, step);
        self.living -= 1;
        Edge { ends, height: cost.sqrt() }
    }

    fn search(&mut self, clusters: &mut [u32], control: &Control) -> Result<Vec<Neighbor>> {
        if self.finder.is_stale(self.living) {
            self.finder = finder_for(&self.clusters, control)?;
        }
        self.finder.search(&self.clusters, clusters, control)
    }

    fn merge_reciprocal(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        let count = self.clusters.weights.len();
        // The clusters that point at each one form a list: its first, and after each the next.
        let [mut partners, mut firsts, mut nexts] = [(); 3].map(|()| vec![NOBODY; count]);
        let (mut stale, mut is_asleep) = (self.clusters.living(), vec![false; count]);
        while self.living > 1 {
            control.report("merges", edges.len(), edges.len() + self.living - 1);
            let found = self.search(&mut stale, control)?;
            for (&cluster, partner) in stale.iter().zip(found.iter().map(|it| it.point())) {
                partners[cluster as usize] = partner;
                nexts[cluster as usize] = std::mem::replace(&mut firsts[partner as usize], cluster);
            }
            let before = edges.len();
            for (&cluster, nearest) in stale.iter().zip(&found) {
                let pair = [cluster, nearest.point()];
                if partners[pair[1] as usize] == cluster && partners[cluster as usize] == pair[1] {
                    edges.push(self.join(pair, nearest.reduced()));
                    pair.iter().for_each(|&end| partners[end as usize] = NOBODY);
                }
            }
            stale.clear();
            for pointed_at in found.iter().map(|it| it.point()) {
                let was_asleep = std::mem::take(&mut is_asleep[pointed_at as usize]);
                stale.extend(was_asleep.then_some(pointed_at));
            }
            for ends in edges[before..].iter().map(|edge| edge.ends) {
                let mut count = 0;
                for end in ends {
                    let mut follower = std::mem::replace(&mut firsts[end as usize], NOBODY);
                    while follower != NOBODY {
                        let at = follower as usize;
                        count += 1;
                        is_asleep[at] = count > MOST_FOLLOWERS_AWAKE
                            && firsts[at] == NOBODY
                            && !ends.contains(&follower);
                        stale.extend(
                            (self.clusters.weights[at] > 0.0 && !is_asleep[at]).then_some(follower),
                        );
                        (partners[at], follower) = (NOBODY, nexts[at]);
                    }
                }
            }
            // Ties and rounding can leave the known partners in a cycle, which a full search never does.
            if stale.is_empty() {
                firsts.fill(NOBODY);
                is_asleep.fill(false);
                stale = self.clusters.living();
            }
        }
        Ok(())
    }

    /// Each cluster waits with the cost of its nearest when it last searched. A pair is covered by the
    /// one of them that changed later, so an entry whose partner has changed is still a lower bound.
    fn merge_nearest(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        // When each cluster last changed, and when it last searched, in merges.
        let [mut changed, mut searched] = [(); 2].map(|()| vec![0; self.clusters.weights.len()]);
        let (mut waiting, mut stale) = (BinaryHeap::new(), self.clusters.living());
        while self.living > 1 {
            control.report("merges", edges.len(), edges.len() + self.living - 1);
            for (nearest, cluster) in
                self.search(&mut stale, control)?.into_iter().zip(stale.drain(..))
            {
                searched[cluster as usize] = edges.len();
                waiting.push(Reverse((nearest, cluster, edges.len())));
            }
            let Reverse((nearest, cluster, time)) =
                waiting.pop().expect("every living cluster waits");
            if searched[cluster as usize] != time || changed[cluster as usize] > time {
                continue;
            }
            if changed[nearest.point() as usize] > time {
                stale.push(cluster);
                continue;
            }
            let edge = self.join([cluster, nearest.point()], nearest.reduced());
            edges.push(edge);
            edge.ends.iter().for_each(|&end| changed[end as usize] = edges.len());
            stale.push(edge.ends[0]);
        }
        Ok(())
    }
}
