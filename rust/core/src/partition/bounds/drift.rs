//! The moves of centres, by which bounds are loosened.

use super::{Grouping, UP, in_frame};
use crate::base::simd::with_simd;
use crate::distance::Centers;

/// How far centres have moved since the bounds were last brought up to date.
pub struct Drift {
    pub(super) of_center: Vec<f32>,
    pub(super) of_group: Vec<f32>,
    /// For each centre, if known: the largest move among the centres near it, and a lower bound on
    /// its distance from all others.
    pub(super) nearby: Vec<[f32; 2]>,
    pub(super) grouping: Grouping,
}

impl Drift {
    /// No moves yet.
    pub fn none(centers: &Centers, grouping: Grouping) -> Self {
        Self {
            of_center: vec![0.0; centers.len()],
            of_group: vec![0.0; grouping.bounds_per_row(centers.len())],
            nearby: Vec::new(),
            grouping,
        }
    }

    pub fn clear(&mut self) {
        self.of_center.fill(0.0);
        self.of_group.fill(0.0);
        self.nearby.clear();
    }

    /// Adds a move of one centre, given its squared length.
    pub fn add(&mut self, center: usize, squared: f64, centers: &Centers) {
        let moved = (self.of_center[center] + in_frame(squared, centers)) * UP * UP;
        self.of_center[center] = moved;
        let group = &mut self.of_group[self.grouping.of(center)];
        *group = group.max(moved);
    }

    /// Lets rows overlook the moves of centres far from their own (Ryšavý and Hamerly, 2016).
    /// `variances` are those of the clusters. This costs as much as searching for `k` rows.
    pub fn localise(&mut self, centers: &Centers, variances: impl Iterator<Item = f64>) {
        /// In root mean square radii: about twice the distance of a cluster's outer rows.
        const REACH: f32 = 3.0;
        let (screen, moves) = (centers.screen(), &self.of_center);
        let mut scratch = vec![0.0; screen.scratch_len()];
        with_simd!(simd => for ((label, center), variance) in centers.points().iter().enumerate().zip(variances) {
            let (radius, mut largest) = (REACH * in_frame(variance, centers), 0f32);
            let note = |other| largest = largest.max(if other == label { 0.0 } else { moves[other] });
            let beyond = screen.around(simd, center.into(), radius, &mut scratch, note);
            self.nearby.push([largest, beyond]);
        });
    }
}
