//! What users are told of a cluster.

use serde::{Deserialize, Serialize};

use super::{Label, NOISE};
use crate::base::Points;
use crate::distance::{Cloud, Metric, Norm};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClusterInfo {
    pub label: Label,
    pub weight: f64,
    pub center: Vec<f64>,
    pub spread: f64,
    /// Only a model that keeps its points knows it.
    pub reach: Option<Reach>,
    /// The position in the stream of a row near the centre, in a model that has a digest.
    pub exemplar: Option<u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Reach {
    /// The number of points.
    pub size: usize,
    /// The distance from the centre to the farthest of them.
    pub extent: f64,
}

impl ClusterInfo {
    /// Clusters with labels from 0. Each has a stored weight, in this `unit`, and a variance.
    pub fn of_centers(
        centers: &Points,
        sizes: &[(f64, f64)],
        unit: f64,
        metric: Metric,
    ) -> Vec<Self> {
        let describe = |(label, (center, &(weight, variance))): (_, (&[f64], _))| Self {
            label,
            weight: weight / unit,
            center: center.to_vec(),
            spread: metric.spread(variance),
            ..Self::default()
        };
        (0..).zip(centers.iter().zip(sizes)).map(describe).collect()
    }

    /// The clusters of points with labels from 0. Distances alone give no centre.
    pub fn of_members(
        cloud: Option<&Cloud>,
        labels: &[Label],
        weight: impl Fn(usize) -> f64,
    ) -> Vec<Self> {
        let blank = |label| Self { label, spread: f64::NAN, ..Self::default() };
        let mut clusters =
            Vec::from_iter((0..=labels.iter().copied().max().unwrap_or(NOISE)).map(blank));
        let members = labels.iter().enumerate().filter(|(_, label)| **label != NOISE);
        members
            .clone()
            .for_each(|(point, &label)| clusters[label as usize].weight += weight(point));
        if let Some(cloud) = cloud {
            let (means, mut scatters) =
                (means_of(cloud, labels, &weight), vec![0.0; clusters.len()]);
            for (point, label) in members.map(|(point, &label)| (point, label as usize)) {
                let squared = Norm::Squares.between(cloud.row(point), means[label].into());
                scatters[label] += weight(point) * squared;
            }
            for ((cluster, mean), scatter) in clusters.iter_mut().zip(means.iter()).zip(scatters) {
                cluster.center = cloud.metric().position_of(mean);
                cluster.spread = cloud.metric().spread(scatter / cluster.weight);
            }
        }
        clusters
    }
}

/// The mean of the placed points of each cluster, under any weights.
pub fn means_of(cloud: &Cloud, labels: &[Label], weight: impl Fn(usize) -> f64) -> Points {
    let count = labels.iter().max().map_or(0, |most| most + 1) as usize;
    let (mut totals, mut means) = (vec![0.0; count], Points::zeros(cloud.width(), count));
    for (point, &label) in labels.iter().enumerate().filter(|(_, label)| **label != NOISE) {
        let (total, row) = (&mut totals[label as usize], cloud.row(point));
        *total += weight(point);
        let share = if *total > 0.0 { weight(point) / *total } else { 1.0 };
        means[label as usize]
            .iter_mut()
            .enumerate()
            .for_each(|(axis, mean)| *mean += (row.at(axis) - *mean) * share);
    }
    means
}
