//! Linkages that need only centroids, in linear memory, on an index that follows them as they move.
//!
//! Ward's merges every two clusters that are each other's nearest, and then searches again for all
//! that pointed at one of them. The others must always take the nearest pair of all. Of equally near
//! clusters, the one whose number differs least in its bits is taken, so that ties pair up at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::Linkage;
use super::centroids::{Centroids, Places};
use super::hunt::Hunt;
use super::sieve::Sieve;
use crate::base::simd::with_simd;
use crate::base::{Control, Result, ensure_memory};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, RowPanel};
use crate::graph::{Edge, NOBODY};
use crate::neighbors::{Neighbor, Walk};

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
    let mut firsts = FxHashMap::default();
    for point in 0..cloud.len() as u32 {
        let bits = clusters.places[point as usize].iter().map(|value| (value + 0.0).to_bits());
        let key = std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, Bits(bits));
        let first = *firsts.entry(key).or_insert(point);
        if first != point && clusters.places[first as usize] == clusters.places[point as usize] {
            edges.push(clusters.join([first, point], 0.0));
        }
    }
    drop(firsts);
    let mut swarm = Swarm::new(clusters, control)?;
    match linkage.is_monotone() {
        true => swarm.merge_reciprocal(&mut edges, control)?,
        false => swarm.merge_nearest(&mut edges, control)?,
    }
    Ok(edges)
}

struct Bits<I>(I);

impl<I: Iterator<Item = u64> + Clone> std::hash::Hash for Bits<I> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.clone().for_each(|bits| state.write_u64(bits ^ bits >> 32));
    }
}

struct Swarm {
    clusters: Centroids,
    index: Places,
    sieve: Option<Sieve>,
    living: usize,
}

impl Swarm {
    fn new(clusters: Centroids, control: &Control) -> Result<Self> {
        let index = Places::new(&clusters, control)?;
        let mut swarm = Self { clusters, living: index.built_for, index, sieve: None };
        swarm.sieve = Sieve::of(&swarm.clusters, swarm.all());
        Ok(swarm)
    }

    fn all(&self) -> Vec<u32> {
        self.index.shape.leaves.iter().flat_map(|leaf| leaf.points()).copied().collect()
    }

    /// Merges two clusters into the heavier, whose centroid moves least.
    fn join(&mut self, [a, b]: [u32; 2], cost: f64) -> Edge {
        let weights = &self.clusters.weights;
        let edge = self
            .clusters
            .join(if weights[a as usize] < weights[b as usize] { [b, a] } else { [a, b] }, cost);
        self.index.follow(&self.clusters, edge.ends);
        self.sieve.iter_mut().for_each(|sieve| sieve.follow(&self.clusters, edge.ends));
        self.living -= 1;
        edge
    }

    /// Sorts some clusters by place, and finds the nearest to each, with its cost.
    fn search(&mut self, clusters: &mut [u32], control: &Control) -> Result<Vec<Neighbor>> {
        if 3 * self.living < 2 * self.index.built_for {
            self.index = Places::new(&self.clusters, control)?;
            self.sieve = Sieve::of(&self.clusters, self.all());
        }
        let index = &self.index;
        clusters.sort_unstable_by_key(|&cluster| index.slots[cluster as usize]);
        let width = self.clusters.places.width();
        let cycles = index.shape.leaves.len().min(2 << width.min(20)) * (width + 8) + 200;
        let tasks = clusters.chunks(LANES * (1 + 20_000 / cycles));
        let found = control.map(clusters.len() * cycles, tasks, |own| match &self.sieve {
            // A screen costs as much for one cluster as for sixteen.
            Some(sieve) if own.len() * width >= 48 => self.sift(sieve, own, control),
            _ => self.hunt(own, control),
        })?;
        Ok(found.concat())
    }

    fn hunt(&self, clusters: &[u32], control: &Control) -> Result<Vec<Neighbor>> {
        let (index, mut found) = (&self.index, Vec::with_capacity(clusters.len()));
        let mut walk = Walk::new(&index.tree, &index.shape);
        let mut hunt = Hunt::new(index, self.clusters.places.width());
        for packet in clusters.chunks(LANES) {
            with_simd!(simd => hunt.run(simd, &mut walk, &self.clusters, packet, control))?;
            let nearest = |lane| Neighbor::new(hunt.costs[lane], hunt.partners[lane]);
            found.extend((0..packet.len()).map(nearest));
        }
        Ok(found)
    }

    /// The same partners, with only the close calls hunted.
    fn sift(&self, sieve: &Sieve, clusters: &[u32], control: &Control) -> Result<Vec<Neighbor>> {
        let (all, mut partners) = (&self.clusters, Vec::with_capacity(clusters.len()));
        let mut panel = RowPanel::new(all.places.width());
        for packet in clusters.chunks(LANES) {
            let found = with_simd!(simd => sieve.partners(simd, all, packet, &mut panel));
            partners.extend_from_slice(&found[..packet.len()]);
        }
        let nearest = |own, other| {
            Neighbor::new(if other == NOBODY { 0.0 } else { all.cost([own, other]) }, other)
        };
        let mut found = Vec::from_iter(clusters.iter().zip(partners).map(|(&a, b)| nearest(a, b)));
        // Costs that underflow tie in a hunt, and both searches must keep one order.
        let open = Vec::from_iter((0..clusters.len()).filter(|&at| found[at].reduced() < 1e-280));
        if !open.is_empty() {
            let hunted =
                self.hunt(&Vec::from_iter(open.iter().map(|&at| clusters[at])), control)?;
            for (at, other) in open.into_iter().zip(hunted) {
                found[at] = nearest(clusters[at], other.point());
            }
        }
        Ok(found)
    }

    fn merge_reciprocal(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        let count = self.clusters.weights.len();
        // The clusters that point at each one form a list: its first, and after each the next.
        let [mut partners, mut firsts, mut nexts] = [(); 3].map(|()| vec![NOBODY; count]);
        let (mut stale, mut is_asleep) = (self.all(), vec![false; count]);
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
                stale.extend(
                    self.all().into_iter().filter(|&it| self.clusters.weights[it as usize] > 0.0),
                );
            }
        }
        Ok(())
    }

    /// Each cluster waits with the cost of its nearest when it last searched. A pair is covered by the
    /// one of them that changed later, so an entry whose partner has changed is still a lower bound.
    fn merge_nearest(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        // When each cluster last changed, and when it last searched, in merges.
        let [mut changed, mut searched] = [(); 2].map(|()| vec![0; self.clusters.weights.len()]);
        let (mut waiting, mut stale) = (BinaryHeap::new(), self.all());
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
