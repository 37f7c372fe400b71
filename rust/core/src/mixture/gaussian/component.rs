//! One component as the learner keeps it.

use serde::{Deserialize, Serialize};

use crate::stream::{Cluster, Ellipsoid, Group, Scatter, difference};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    /// These two hold the same rows with the same weights.
    pub moments: Ellipsoid,
    pub cluster: Cluster,
    /// The variances from when it last had rows enough. They stand in for rows that it lacks.
    pub reserve: Vec<f64>,
}

impl Component {
    pub fn empty_at(place: &[f64], is_diagonal: bool) -> Self {
        let (moments, cluster) =
            (Ellipsoid::empty_at(place, is_diagonal), Cluster::empty_at(place));
        Self { moments, cluster, reserve: vec![0.0; place.len()] }
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        self.moments.is_sound(width, is_diagonal)
            && (self.cluster.is_sound(width) && self.reserve.len() == width)
    }

    pub fn weight(&self) -> f64 {
        self.moments.weight
    }

    pub fn fade(&mut self, factor: f64) {
        self.cluster.fade(factor);
        self.moments.fade(if self.cluster.total().weight > 0.0 { factor } else { 0.0 });
    }

    pub fn absorb(&mut self, other: &Self) {
        if other.weight() > self.weight() {
            self.reserve.clone_from(&other.reserve);
        }
        self.moments.absorb(&other.moments);
        let parts = self.cluster.summary().parts().clone();
        let both = parts.iter().chain(other.cluster.summary().parts().iter());
        self.cluster.replace_parts(both, !parts.is_empty());
    }

    /// Two components: the parts of the summary whose bit in `side` is clear, and the others.
    ///
    /// Weights, means and traces are exact. Only the direction of the scatter within parts is not
    /// known for each, so the halves share it.
    pub fn halves(&self, side: u32) -> [Self; 2] {
        let (parts, is_diagonal) =
            (self.cluster.summary().parts(), self.moments.scatter.is_diagonal());
        let mut within = self.moments.scatter.clone();
        for part in parts.iter() {
            within.add_outer(-part.weight, &difference(part.mean, &self.moments.mean));
        }
        let trace = parts.total_scatter();
        // Far parts cancel all digits of the difference.
        if !((within.trace() - trace).abs() < 1e-3 * trace) {
            within = Scatter::zero(parts.width(), is_diagonal);
            within.add_diagonal(trace / parts.width() as f64, std::iter::repeat(1.0));
        }
        let mut halves = [0, 1].map(|bit| {
            let own = (0..).zip(parts.iter()).filter(|(at, _)| side >> at & 1 == bit);
            let own: Vec<Group> = own.map(|(_, part)| part).collect();
            let mut half = Self::empty_at(&self.cluster.anchor, is_diagonal);
            own.iter().for_each(|part| half.moments.add_point(part.weight, part.mean));
            if trace > 0.0 {
                half.moments
                    .scatter
                    .add(own.iter().map(|it| it.scatter).sum::<f64>() / trace, &within);
            }
            half.cluster.replace_parts(own, true);
            half
        });
        let [a, b] = halves.each_ref().map(|half| half.moments.scatter.diagonal());
        let pooled: Vec<_> = a.zip(b).map(|(a, b)| (a + b).max(0.0) / self.weight()).collect();
        halves.iter_mut().for_each(|half| half.reserve.clone_from(&pooled));
        halves
    }
}
