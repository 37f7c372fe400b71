//! Clusters as weighted centroids.

use super::Linkage;
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Result};
use crate::distance::{Cloud, exact, larger, smaller};
use crate::neighbors::Neighbor;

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
        for place in places.iter() {
            for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(place) {
                (*low, *high) = (smaller(*low, value), larger(*high, value));
            }
        }
        let origin =
            Vec::from_iter(low.iter().zip(&high).map(|(low, high)| 0f64.clamp(*low, *high)));
        for place in places.values_mut().chunks_exact_mut(origin.len()) {
            // Adding zero gives all zeros one sign, so that equal places have the same bits.
            place
                .iter_mut()
                .zip(&origin)
                .for_each(|(value, origin)| *value = *value - origin + 0.0);
        }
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

    pub fn living(&self) -> Vec<u32> {
        (0..self.weights.len() as u32).filter(|&it| self.weights[it as usize] > 0.0).collect()
    }

    pub fn places_of(&self, clusters: &[u32]) -> Points {
        Points::collect(self.places.width(), clusters.iter().map(|&it| &self.places[it as usize]))
    }

    /// Whether float32 can hold the ratios of their weights, however they merge.
    pub fn are_even(&self, clusters: &[u32]) -> bool {
        let weights = clusters.iter().map(|&it| self.weights[it as usize]);
        weights.clone().sum::<f64>() < 1e20 * weights.fold(f64::INFINITY, f64::min)
    }

    /// Merges the second cluster into the first.
    pub fn join(&mut self, ends: [u32; 2]) -> Step {
        let [kept, gone] = ends.map(|end| end as usize);
        let share = self.linkage.share([self.weights[kept], self.weights[gone]]);
        self.weights[kept] += std::mem::take(&mut self.weights[gone]);
        let [ours, theirs] = self.places.pair_mut([kept, gone]);
        (share, with_simd!(simd => exact::pull(simd, ours, (&*theirs).into(), share)))
    }
}

/// The share of the way that a centroid went towards another, and their squared distance before.
pub type Step = (f64, f64);

/// Finds the clusters that are cheapest to merge with.
pub trait Finder {
    /// Whether a new one would now be quicker.
    fn is_stale(&self, living: usize) -> bool;

    /// Takes in that the second cluster has been merged into the first.
    fn follow(&mut self, all: &Centroids, ends: [u32; 2], step: Step);

    /// The nearest to each of some clusters, with its cost. It may reorder them first.
    fn search(
        &mut self,
        all: &Centroids,
        clusters: &mut [u32],
        control: &Control,
    ) -> Result<Vec<Neighbor>>;
}
