//! Linkages that need only centroids, in linear memory, on an index that follows them as they move.
//!
//! Ward's merges every two clusters that are each other's nearest, and then searches again for all
//! that pointed at one of them. The others must always take the nearest pair of all. Of equally near
//! clusters, the one whose number differs least in its bits is taken, so that ties pair up at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::{f64x8, mask64x8, prelude::*, u32x16};
use fearless_simd_macros::simd;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Linkage;
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Result};
use crate::distance::lanes::{
    Axis, Mask, Probe, Readings, first_lanes, lanes, lanes_among, load, not_above,
};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Cloud, Gauge, Metric, Norm, OCTET, Rows, exact, larger};
use crate::graph::{Edge, NOBODY};
use crate::neighbors::{Bound, Neighbor, Quest, Shape, Tree, Walk, packets};

/// Covers the rounding between a cost and the squared distance that it allows.
const LEEWAY: f64 = 1.0 + 1e-14;

pub fn merge(
    linkage: Linkage,
    cloud: &Cloud,
    weights: &[f64],
    control: &Control,
) -> Result<Vec<Edge>> {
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

/// A cluster is numbered by one of its points, and has no weight once it is merged into another.
pub(super) struct Centroids {
    linkage: Linkage,
    places: Points,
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

    fn slack(&self, cluster: u32) -> f64 {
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

struct Swarm {
    clusters: Centroids,
    index: Places,
    living: usize,
}

/// The index. Its boxes only grow, so it is built afresh once many clusters have gone.
struct Places {
    tree: Tree<f64>,
    shape: Shape,
    slots: Vec<u32>,
    /// For each leaf, the lanes that hold a cluster, and their slacks.
    occupied: Vec<Mask>,
    slacks: Vec<[f64; LANES]>,
    /// For each node. It is negative once the node is empty.
    most_slacks: Vec<f64>,
    built_for: usize,
}

impl Places {
    fn new(clusters: &Centroids, control: &Control) -> Result<Self> {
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

    fn place_of(&self, cluster: u32) -> (usize, usize) {
        let slot = self.slots[cluster as usize] as usize;
        (slot / LANES, slot % LANES)
    }
}

impl Swarm {
    fn new(clusters: Centroids, control: &Control) -> Result<Self> {
        let index = Places::new(&clusters, control)?;
        Ok(Self { clusters, living: index.built_for, index })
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
        let ([kept, gone], index) = (edge.ends, &mut self.index);
        let ((leaf, lane), (old_leaf, old_lane)) = (index.place_of(kept), index.place_of(gone));
        let before = [leaf, old_leaf].map(|leaf| index.most_slack_in(leaf));
        index.occupied[old_leaf] &= !(1 << old_lane);
        index.slacks[leaf][lane] = self.clusters.slack(kept);
        index.tighten(leaf, before[0]);
        index.tighten(old_leaf, before[1]);
        index.tree.move_point(&index.shape, (leaf, lane), &self.clusters.places[kept as usize]);
        self.living -= 1;
        edge
    }

    /// Sorts some clusters by place, and finds the nearest to each, with its cost.
    fn search(&mut self, clusters: &mut [u32], control: &Control) -> Result<Vec<Neighbor>> {
        if 3 * self.living < 2 * self.index.built_for {
            self.index = Places::new(&self.clusters, control)?;
        }
        let index = &self.index;
        clusters.sort_unstable_by_key(|&cluster| index.slots[cluster as usize]);
        let width = self.clusters.places.width();
        let cycles = index.shape.leaves.len().min(2 << width.min(20)) * (width + 8) + 200;
        let tasks = clusters.chunks(LANES * (1 + 20_000 / cycles));
        let found = control.map(clusters.len() * cycles, tasks, |clusters| {
            let (mut walk, mut found) =
                (Walk::new(&index.tree, &index.shape), Vec::with_capacity(clusters.len()));
            let mut hunt = Hunt::new(index, width);
            for packet in clusters.chunks(LANES) {
                with_simd!(simd => hunt.run(simd, &mut walk, &self.clusters, packet, control))?;
                found.extend(
                    (0..packet.len())
                        .map(|lane| Neighbor::new(hunt.costs[lane], hunt.partners[lane])),
                );
            }
            Ok(found)
        })?;
        Ok(found.concat())
    }

    fn merge_reciprocal(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        let count = self.clusters.weights.len();
        // The clusters that point at each one form a list: its first, and after each the next.
        let [mut partners, mut firsts, mut nexts] = [(); 3].map(|()| vec![NOBODY; count]);
        let mut stale = self.all();
        while self.living > 1 {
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
            for end in edges[before..].iter().flat_map(|edge| edge.ends) {
                let mut follower = std::mem::replace(&mut firsts[end as usize], NOBODY);
                while follower != NOBODY {
                    stale.extend(
                        (self.clusters.weights[follower as usize] > 0.0).then_some(follower),
                    );
                    partners[follower as usize] = NOBODY;
                    follower = nexts[follower as usize];
                }
            }
            // Ties and rounding can leave the known partners in a cycle, which a full search never does.
            if stale.is_empty() {
                firsts.fill(NOBODY);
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

/// The search of a packet of clusters for their nearest.
struct Hunt<'a> {
    index: &'a Places,
    panel: Vec<Axis<f64>>,
    clusters: [u32; LANES],
    slacks: [f64; LANES],
    costs: [f64; LANES],
    partners: [u32; LANES],
    unlimited: Mask,
    readings: Readings<f64>,
}

impl<'a> Hunt<'a> {
    fn new(index: &'a Places, width: usize) -> Self {
        let (clusters, slacks, costs, partners, unlimited, readings) = Default::default();
        Self {
            index,
            panel: vec![Line([0.0; LANES]); width],
            clusters,
            slacks,
            costs,
            partners,
            unlimited,
            readings,
        }
    }

    #[simd]
    fn run<S: Simd>(
        &mut self,
        simd: S,
        walk: &mut Walk<f64>,
        all: &Centroids,
        packet: &[u32],
        control: &Control,
    ) -> Result<()> {
        for (lane, &cluster) in packet.iter().enumerate() {
            set_lane(&mut self.panel, lane, all.places[cluster as usize].iter().copied());
            (self.clusters[lane], self.slacks[lane]) = (cluster, all.slack(cluster));
        }
        (self.costs, self.partners, self.unlimited) =
            ([f64::INFINITY; LANES], [NOBODY; LANES], Mask::MAX);
        // Each looks in its own leaf first, which gives it a limit.
        let mut rest = first_lanes(packet.len());
        while rest != 0 {
            let leaf = self.index.place_of(packet[rest.trailing_zeros() as usize]).0;
            let own = lanes_among(rest, |lane| self.index.place_of(packet[lane]).0 == leaf);
            self.take_leaf(simd, leaf, own, f64::MAX);
            rest &= !own;
        }
        walk.down_from_root(simd, self, first_lanes(packet.len()), control)
    }

    /// The squared distances beyond which no cluster with at most this slack is nearer.
    #[inline(always)]
    fn limits<S: Simd>(&self, simd: S, slack: f64) -> [f64; LANES] {
        let mut limits = [0.0; LANES];
        for (part, out) in limits.chunks_exact_mut(OCTET).enumerate() {
            ((load(simd, &self.slacks, part) + slack) * load(simd, &self.costs, part) * LEEWAY
                + 1e-300)
                .store_slice(out);
        }
        limits
    }

    #[inline(always)]
    fn take_leaf<S: Simd>(&mut self, simd: S, leaf: usize, open: Mask, most_slack: f64) {
        let Places { tree, shape, occupied, slacks, .. } = self.index;
        let probe =
            Probe { panel: &self.panel, lanes: open, limits: &self.limits(simd, most_slack) };
        probe.measure(simd, Norm::Squares, tree.panel(leaf), &mut self.readings);
        let others = u32x16::load_array_ref(simd, &shape.leaves[leaf].points);
        for lane in lanes(self.readings.points_with_hits(occupied[leaf])) {
            let own = self.clusters[lane];
            let hits = self.readings.hits[lane]
                & occupied[leaf]
                & others.simd_ne(own).to_bitmask() as Mask;
            let mut costs = [f64x8::splat(simd, f64::INFINITY); 2];
            for (part, cost) in costs.iter_mut().enumerate() {
                let is_hit = mask64x8::from_bitmask(simd, u64::from(hits) >> (part * OCTET));
                let found = load(simd, &self.readings.distances[lane], part)
                    / (load(simd, &slacks[leaf], part) + self.slacks[lane]);
                *cost = is_hit.select(found.min(f64::MAX), *cost);
            }
            let least = costs[0].min(costs[1]).reduce_min();
            let places = costs[0].simd_eq(least).to_bitmask()
                | costs[1].simd_eq(least).to_bitmask() << OCTET;
            for other in lanes(hits & places as Mask).map(|at| shape.leaves[leaf].points[at]) {
                if (least, other ^ own) < (self.costs[lane], self.partners[lane] ^ own) {
                    (self.costs[lane], self.partners[lane]) = (least, other);
                    self.unlimited &= !(1 << lane);
                }
            }
        }
    }
}

impl Quest<f64> for Hunt<'_> {
    #[inline(always)]
    fn panel(&self) -> &[Axis<f64>] {
        &self.panel
    }

    #[inline(always)]
    fn ignores(&self, node: usize) -> bool {
        self.index.most_slacks[node] < 0.0
    }

    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, node: usize, gaps: &[f64; LANES]) -> Mask {
        not_above(simd, gaps, &self.limits(simd, self.index.most_slacks[node]))
    }

    #[inline(always)]
    fn unlimited(&self) -> Mask {
        self.unlimited
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, open: Mask) {
        self.take_leaf(simd, self.index.shape.first_leaf(node), open, self.index.most_slacks[node]);
    }
}
