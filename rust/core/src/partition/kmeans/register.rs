//! What repair asks of all clusters at once, laid side by side so that a scan follows no pointer.

use smallvec::SmallVec;

use crate::base::math::least;
use crate::base::simd::with_simd;
use crate::distance::Norm;
use crate::distance::lanes::{Axis, distances_to_point, lanes, not_above};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::stream::Cluster;

/// Keys in rising order, with their clusters. Of equals the first comes first.
pub type Ranking = SmallVec<[(f64, usize); 8]>;

pub struct Register {
    /// Padded to whole panels.
    weights: Vec<f64>,
    pub removal_costs: Vec<f64>,
    /// The sum over all clusters.
    pub scatter: f64,
    /// The means. Many reviews need none, so this is empty until one does.
    panels: Vec<Axis<f64>>,
}

impl Register {
    pub fn new(clusters: &[Cluster]) -> Self {
        let mut weights = Vec::with_capacity(clusters.len().next_multiple_of(LANES));
        weights.extend(clusters.iter().map(|cluster| cluster.total().weight));
        weights.resize(clusters.len().next_multiple_of(LANES), 0.0);
        let removal_costs = clusters.iter().map(|cluster| cluster.removal_cost).collect();
        Self { weights, removal_costs, scatter: total_scatter(clusters), panels: Vec::new() }
    }

    /// Takes in that some clusters have changed.
    pub fn follow(&mut self, clusters: &[Cluster], changed: &[usize]) {
        for &label in changed {
            let (total, removal_cost) = (clusters[label].total(), clusters[label].removal_cost);
            (self.weights[label], self.removal_costs[label]) = (total.weight, removal_cost);
            if !self.panels.is_empty() {
                let panel = &mut self.panels[label / LANES * total.mean.len()..];
                set_lane(panel, label, total.mean.iter().copied());
            }
        }
        self.scatter = total_scatter(clusters);
    }

    /// The cluster of least known cost of removal, and that cost. It is infinite if there is no other.
    pub fn cheapest(&mut self, except: usize) -> (usize, f64) {
        let own = std::mem::replace(&mut self.removal_costs[except], f64::INFINITY);
        let (cost, label) = least(&self.removal_costs);
        self.removal_costs[except] = own;
        (label as usize, cost)
    }

    /// The `count` clusters nearest to another, by squared distance times a `factor` of their weight.
    pub fn rank(
        &mut self,
        clusters: &[Cluster],
        (label, count): (usize, usize),
        factor: impl Fn(f64) -> f64,
    ) -> Ranking {
        let (mean, mut ranking) = (clusters[label].total().mean, Ranking::new());
        if self.panels.is_empty() {
            self.panels.resize(self.weights.len() / LANES * mean.len(), Line([0.0; LANES]));
            self.follow(clusters, &Vec::from_iter(0..clusters.len()));
        }
        let panels = self.panels.chunks_exact(mean.len()).zip(self.weights.as_chunks::<LANES>().0);
        let mut limit = f64::INFINITY;
        with_simd!(simd => for (at, (panel, weights)) in panels.enumerate() {
            let mut keys = distances_to_point(simd, Norm::Squares, panel, mean);
            (0..LANES).for_each(|lane| keys[lane] *= factor(weights[lane]));
            for lane in lanes(not_above(simd, &keys, &[limit; LANES])) {
                let (key, other) = (keys[lane], at * LANES + lane);
                if other != label && other < clusters.len() && (key < limit || ranking.len() < count) {
                    ranking.insert(ranking.partition_point(|(known, _)| *known <= key), (key, other));
                    ranking.truncate(count);
                    limit = ranking.get(count - 1).map_or(limit, |last| last.0);
                }
            }
        });
        ranking
    }
}

fn total_scatter(clusters: &[Cluster]) -> f64 {
    clusters.iter().map(|cluster| cluster.total().scatter).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stream::Group;

    proptest! {
        #![proptest_config(crate::testing::config(100))]

        #[test]
        fn a_ranking_is_the_start_of_a_stable_sort(
            places in prop::collection::vec((0..4u8, 0..4u8, 1..4u8), 2..50),
            count in 1..7usize,
        ) {
            let cluster = |&(x, y, weight): &(u8, u8, u8)| {
                let mut cluster = Cluster::empty_at(&[0.0; 2]);
                cluster.insert(Group { weight: weight.into(), mean: &[x.into(), y.into()], scatter: 0.0 });
                cluster
            };
            let mut clusters = Vec::from_iter(places.iter().map(cluster));
            let mut register = Register::new(&clusters);
            for moved in [1, places.len() - 1] {
                let key = |other: &Cluster| {
                    let [ours, theirs] = [&clusters[0], other].map(Cluster::total);
                    theirs.weight * crate::testing::squared(ours.mean, theirs.mean)
                };
                let mut expected = Vec::from_iter(clusters.iter().map(key).zip(0..).skip(1));
                expected.sort_by(|a, b| a.0.total_cmp(&b.0));
                expected.truncate(count);
                prop_assert_eq!(&register.rank(&clusters, (0, count), |weight| weight)[..], expected);
                clusters[moved] = cluster(&(1, 1, 5));
                register.follow(&clusters, &[moved]);
            }
        }
    }
}
