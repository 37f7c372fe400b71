//! What a method with only a batch form must do in order to stream through a digest.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Chunk, Grain, Label, Predictor};
use crate::base::{Control, Matrix, Result};
use crate::distance::{Cloud, Extents, Metric, Rows, Source, check_weight, check_weights};
use crate::neighbors::check_size;

pub trait BatchMethod: Clone + Send + 'static {
    /// Its clusters have labels from 0.
    type Fitted: Predictor + Serialize + DeserializeOwned;

    /// The predictor, and the labels of the rows. With `extents`, each row is the mean of others.
    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Self::Fitted, Vec<Label>)>;

    /// The method for a stream that so far has only so many points, of so much weight.
    fn within(&self, points: usize, weight: f64) -> Self;

    fn manner(&self) -> Manner;

    /// The rows of a fit, if it keeps them. Their digest can then wait until a stream needs it.
    fn kept(_: &Self::Fitted) -> Option<(Matrix<'_>, &Weighted)> {
        None
    }

    /// As [`super::Learner::is_sound`].
    fn is_sound(fitted: &Self::Fitted) -> bool;
}

#[derive(Clone, Copy)]
pub struct Manner {
    /// That of the digest. `None` for a matrix of distances.
    pub metric: Option<Metric>,
    pub grain: Grain,
    /// The number of clusters, if that is given. Labels are then reused.
    pub count: Option<usize>,
    /// Whether it clusters the exemplars of subclusters, and not their means.
    pub needs_real_rows: bool,
    /// Whether a spread is the method's own measure, and not that of the rows' moments.
    pub has_own_spread: bool,
    /// A cluster that has faded below this weight is dead, wherever its last rows go.
    pub least_weight: f64,
}

impl Manner {
    pub fn of(metric: Option<Metric>) -> Self {
        let (count, needs_real_rows, has_own_spread) = Default::default();
        Self {
            metric,
            grain: Grain::Rows,
            count,
            needs_real_rows,
            has_own_spread,
            least_weight: 0.0,
        }
    }
}

/// Unless all weights are 1: the rows that have weight, and their weights.
pub type Weighted = Option<(Vec<u32>, Vec<f64>)>;

impl<'a> Chunk<'a> {
    /// Checks the rows of a fit, and places them. Without a metric they are a matrix of distances.
    pub fn admit(
        self,
        metric: Option<Metric>,
        control: &Control,
    ) -> Result<(Option<Cloud<'a>>, Weighted)> {
        let count = self.matrix.height;
        check_size(count)?;
        let Some(metric) = metric else {
            Source::square(self.matrix, control)?;
            self.weights.map(|weights| check_weights(weights, count)).transpose()?;
            let weighted = weighted(count, |row| self.weights.map_or(1.0, |weights| weights[row]));
            check_weight(weighted.as_ref().map_or(count, |(kept, _)| kept.len()) > 0, false)?;
            return Ok((None, weighted));
        };
        let rows = Rows::to_fit(self.matrix, self.weights, metric, control)?;
        Ok((Some(Cloud::new(&rows, metric, control)?), weighted(count, |row| rows.weight(row))))
    }
}

fn weighted(count: usize, weight: impl Fn(usize) -> f64) -> Weighted {
    let weights = (0..count).map(|row| (row as u32, weight(row)));
    weights
        .clone()
        .any(|(_, weight)| weight != 1.0)
        .then(|| weights.filter(|(_, weight)| *weight > 0.0).unzip())
}
