//! One component as the learner keeps it.

use serde::{Deserialize, Serialize};

use crate::stream::{Cluster, Ellipsoid, Group, Moments, Scatter, difference};

/// A component is starving once it has less than this share of the most weight that it has had.
const STARVING: f64 = 0.25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    pub moments: Ellipsoid,
    /// The same rows with the same weights, but with their axes stretched to about equal variance.
    pub cluster: Cluster,
    pub stretch: Vec<f64>,
    /// The variances from when it last had rows enough. They stand in for rows that it lacks.
    pub reserve: Vec<f64>,
    /// The most weight that it has had, as users see weights.
    pub prime: f64,
}

/// For each axis, the power of 4 that brings its variance near the largest.
pub fn stretch_for(variances: &[f64]) -> Vec<f64> {
    let largest = variances.iter().copied().fold(0.0, f64::max);
    let stretch = |variance: f64| match (0.25 * (largest / variance).log2()).round() {
        // Beyond this the axis is as good as constant.
        power @ ..=12.0 => 4f64.powi(power as i32),
        _ => 1.0,
    };
    variances.iter().copied().map(stretch).collect()
}

impl Component {
    pub fn empty_at(place: &[f64], is_diagonal: bool, stretch: &[f64]) -> Self {
        let moments = Ellipsoid::empty_at(place, is_diagonal);
        let cluster =
            Cluster::empty_at(&Vec::from_iter(place.iter().zip(stretch).map(|(a, b)| a * b)));
        Self {
            moments,
            cluster,
            stretch: stretch.to_vec(),
            reserve: vec![0.0; place.len()],
            prime: 0.0,
        }
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        (self.moments.is_sound(width, is_diagonal) && self.cluster.is_sound(width))
            && [self.reserve.len(), self.stretch.len()] == [width; 2]
            && self.stretch.iter().all(|stretch| (1.0..1e8).contains(stretch))
    }

    pub fn weight(&self) -> f64 {
        self.moments.weight
    }

    /// The stored weight that it lacks for a covariance, given the `least` that typical rows need.
    pub fn lack(&self, least: f64, unit: f64) -> f64 {
        (least.min(STARVING * self.prime * unit) - self.weight()).max(0.0)
    }

    /// Makes it lean on its reserve until it has that `least` weight.
    pub fn nurse(&mut self, least: f64, unit: f64) {
        self.prime = least / unit / STARVING;
    }

    /// A point or a difference of the summary, in the units of the rows.
    pub fn unstretched(&self, values: &[f64]) -> Vec<f64> {
        values.iter().zip(&self.stretch).map(|(value, stretch)| value / stretch).collect()
    }

    /// Takes on the stretch of another model.
    pub fn restretch(&mut self, stretch: &[f64]) {
        if self.stretch == stretch {
            return;
        }
        let [before, after] =
            [&self.stretch, stretch].map(|it| stretched_trace(&self.moments.scatter, it));
        let (mut parts, mut mean) = (Moments::empty(stretch.len(), 0), Vec::new());
        for part in self.cluster.summary().parts().iter() {
            mean.clear();
            mean.extend(self.unstretched(part.mean).iter().zip(stretch).map(|(a, b)| a * b));
            let scatter = if before > 0.0 { part.scatter / before * after } else { 0.0 };
            parts.push(Group { mean: &mean, scatter, ..part });
        }
        self.cluster.replace_parts(parts.iter(), false);
        self.stretch = stretch.to_vec();
    }

    pub fn fade(&mut self, factor: f64) {
        self.cluster.fade(factor);
        self.moments.fade(if self.cluster.total().weight > 0.0 { factor } else { 0.0 });
    }

    pub fn absorb(&mut self, other: &Self) {
        if other.weight() > self.weight() {
            self.reserve.clone_from(&other.reserve);
            self.prime = other.prime;
        }
        self.moments.absorb(&other.moments);
        let parts = self.cluster.summary().parts().clone();
        let both = parts.iter().chain(other.cluster.summary().parts().iter());
        self.cluster.replace_parts(both, !parts.is_empty());
    }

    /// Two components: the parts of the summary whose bit in `side` is clear, and the others.
    ///
    /// Weights and means are exact. Only the direction of the scatter within parts is not known for
    /// each, so the halves share it.
    pub fn halves(&self, side: u32) -> [Self; 2] {
        let (parts, is_diagonal) =
            (self.cluster.summary().parts(), self.moments.scatter.is_diagonal());
        let mut within = self.moments.scatter.clone();
        for part in parts.iter() {
            within.add_outer(
                -part.weight,
                &difference(&self.unstretched(part.mean), &self.moments.mean),
            );
        }
        let trace = parts.total_scatter();
        // Far parts cancel all digits of the difference.
        let is_lost = !(trace > 1e-10 * self.cluster.total().scatter
            && stretched_trace(&within, &self.stretch) > 0.0);
        if is_lost {
            within = Scatter::zero(parts.width(), is_diagonal);
            within.add_diagonal(
                trace / parts.width() as f64,
                self.stretch.iter().map(|it| it.powi(-2)),
            );
        }
        let mut halves = [0, 1].map(|bit| {
            let own = (0..).zip(parts.iter()).filter(|(at, _)| side >> at & 1 == bit);
            let own: Vec<Group> = own.map(|(_, part)| part).collect();
            let mut half =
                Self::empty_at(&self.unstretched(&self.cluster.anchor), is_diagonal, &self.stretch);
            own.iter()
                .for_each(|part| half.moments.add_point(part.weight, &self.unstretched(part.mean)));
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

fn stretched_trace(scatter: &Scatter, stretch: &[f64]) -> f64 {
    scatter.diagonal().zip(stretch).map(|(sum, stretch)| sum * stretch * stretch).sum()
}
