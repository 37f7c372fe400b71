//! Describes the clusters of a window, in two passes over its points.

use std::collections::BTreeMap;

use super::sum::Centroid;
use super::window::Window;
use crate::distance::Metric;
use crate::stream::{ClusterInfo, NOISE, Reach};

impl Window {
    /// In the order of labels.
    pub(super) fn survey(&self) -> Vec<ClusterInfo> {
        let (slots, metric) = (self.slots(), self.rule.metric);
        let labels = self.labels_of_handles();
        let mut numbers: BTreeMap<_, _> = labels.iter().map(|label| (*label, 0)).collect();
        numbers.values_mut().enumerate().for_each(|(at, number)| *number = at);
        let of_handle: Vec<_> = labels.iter().map(|label| numbers[label]).collect();
        let members = || {
            slots.iter().filter_map(|&slot| {
                let cluster = of_handle[self.status(slot).handle()? as usize];
                Some((cluster, self.store.row(slot), self.weights[slot as usize]))
            })
        };
        let mut centroids = vec![Centroid::default(); numbers.len()];
        members().for_each(|(cluster, row, weight)| centroids[cluster].add(row, weight));
        let means: Vec<_> = centroids.iter().map(Centroid::mean).collect();
        let centers: Vec<_> =
            means.iter().map(|it| metric.center_of(it).unwrap_or(it[..].into())).collect();
        let mut sums = vec![(0.0, Reach::default()); numbers.len()];
        for (cluster, row, weight) in members() {
            let distance = metric.distance(row, metric.norm().between(row, centers[cluster]));
            let (cost, reach) = &mut sums[cluster];
            *cost += weight * if metric == Metric::Cosine { distance } else { distance * distance };
            *reach = Reach { size: reach.size + 1, extent: reach.extent.max(distance) };
        }
        let clusters =
            numbers.into_iter().filter(|&(label, at)| label != NOISE && sums[at].1.size > 0);
        let describe = |(label, at): (_, usize)| {
            let (weight, (cost, reach)) = (centroids[at].weight(), sums[at]);
            let spread =
                if metric == Metric::Cosine { cost / weight } else { (cost / weight).sqrt() };
            ClusterInfo {
                label,
                weight,
                center: metric.position_of(&means[at]),
                spread,
                reach: Some(reach),
                exemplar: None,
            }
        };
        clusters.map(describe).collect()
    }
}
