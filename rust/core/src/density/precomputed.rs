//! DBSCAN of a matrix of distances, dense or sparse, in memory linear in its rows.
//!
//! Clusters grow from one core after another, along the rows of the matrix, so that one that is not
//! symmetric gets scikit-learn's labels too. A sparse matrix lacks only distances that are too far,
//! and its diagonal may be left out. A row is read at most twice, and a border takes the lowest label.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rule::{PointType, Rule};
use crate::base::{Control, Error, Matrix, Result, Values, require};
use crate::distance::{Metric, blocks, check_weight, check_weights};
use crate::stream::{
    Chunk, ClusterInfo, Event, Label, Labels, Learner, NOISE, Outcome, Predictor, Reach, Time,
};

#[derive(Clone, Copy)]
pub enum Distances<'a> {
    Dense(Matrix<'a>),
    /// Compressed rows, without repeats: row `i` has the entries `starts[i]..starts[i + 1]`.
    Sparse {
        width: usize,
        starts: &'a [i64],
        columns: &'a [i64],
        values: &'a [f64],
    },
}

impl Distances<'_> {
    fn shape(self) -> (usize, usize) {
        match self {
            Self::Dense(matrix) => (matrix.height, matrix.width),
            Self::Sparse { width, starts, .. } => (starts.len().saturating_sub(1), width),
        }
    }

    /// Calls `visit` with the column and the value of each entry of a row, once they are checked.
    #[inline]
    fn for_each(self, row: usize, mut visit: impl FnMut(usize, f64)) -> Result<()> {
        let mut is_valid = true;
        let mut check = |column, value: f64| {
            is_valid &= (0.0..f64::INFINITY).contains(&value);
            visit(column, value);
        };
        match self {
            Self::Dense(matrix) => match matrix.row(row) {
                Values::F32(values) => {
                    values.iter().enumerate().for_each(|(at, x)| check(at, (*x).into()))
                }
                Values::F64(values) => values.iter().enumerate().for_each(|(at, x)| check(at, *x)),
            },
            Self::Sparse { width, starts, columns, values } => {
                let entries = starts[row] as usize..starts[row + 1] as usize;
                let entries = columns.get(entries.clone()).zip(values.get(entries));
                let entries =
                    entries.filter(|(columns, _)| columns.iter().all(|at| (*at as usize) < width));
                let malformed =
                    || Error::Invalid(format!("row {row} of the sparse matrix X is malformed"));
                let (columns, values) = entries.ok_or_else(malformed)?;
                columns.iter().zip(values).for_each(|(at, value)| check(*at as usize, *value));
            }
        }
        require!(
            is_valid,
            "Negative values in data, NaN or infinity: row {row} of X has no valid distances"
        );
        Ok(())
    }

    /// `answer` for every row, in parallel.
    fn map<T: Send>(
        self,
        control: &Control,
        answer: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (height, width) = self.shape();
        let entries =
            if let Self::Sparse { values, .. } = self { values.len() } else { height * width };
        let tasks = blocks(0..height, 1 + (1 << 16) / (1 + entries / height.max(1)));
        let parts = control
            .map(2 * entries, tasks, |rows| rows.map(&answer).collect::<Result<Vec<_>>>())?;
        Ok(parts.into_iter().flatten().collect())
    }
}

/// It is its own predictor, since it learns only once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precomputed {
    eps: f64,
    min_samples: u64,
    labels: Arc<[Label]>,
    types: Arc<[PointType]>,
    /// The weight and the size of each cluster.
    sizes: Arc<[(f64, usize)]>,
}

impl Precomputed {
    pub fn new(eps: f64, min_samples: u64) -> Self {
        Self { eps, min_samples, labels: [].into(), types: [].into(), sizes: [].into() }
    }

    pub fn types(&self) -> &[PointType] {
        &self.types
    }

    pub fn cluster(
        &mut self,
        distances: Distances,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<Outcome> {
        let (rule, (count, width)) =
            (Rule::new(Metric::Chebyshev, self.eps, self.min_samples)?, distances.shape());
        require!(
            count == width,
            "a precomputed matrix must be square, but X has shape ({count}, {width})"
        );
        weights.map(|weights| check_weights(weights, count)).transpose()?;
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        check_weight((0..count).any(|row| weight(row) > 0.0), false)?;
        let are_cores = distances.map(control, |row| {
            let (mut mass, mut has_diagonal) = (0u64, false);
            distances.for_each(row, |other, distance| {
                has_diagonal |= other == row;
                if distance <= self.eps {
                    mass = mass.saturating_add(rule.mass(weight(other)));
                }
            })?;
            let own = if has_diagonal { 0 } else { rule.mass(weight(row)) };
            Ok(weight(row) > 0.0 && mass.saturating_add(own) >= rule.threshold)
        })?;

        let (mut labels, mut sizes, mut waiting) = (vec![NOISE; count], Vec::new(), Vec::new());
        for seed in (0..count).filter(|&row| are_cores[row]) {
            if labels[seed] == NOISE {
                labels[seed] = sizes.len() as Label;
                sizes.push((0.0, 0));
                waiting.push(seed);
            }
            while let Some(core) = waiting.pop() {
                control.check()?;
                distances.for_each(core, |other, distance| {
                    if distance <= self.eps && labels[other] == NOISE {
                        labels[other] = labels[core];
                        waiting.extend(are_cores[other].then_some(other));
                    }
                })?;
            }
        }
        for row in (0..count).filter(|&row| labels[row] != NOISE && weight(row) > 0.0) {
            let (total, size) = &mut sizes[labels[row] as usize];
            (*total, *size) = (*total + weight(row), *size + 1);
        }
        let point_type = |(&label, is_core)| match label {
            NOISE => PointType::Noise,
            _ if is_core => PointType::Core,
            _ => PointType::Border,
        };
        self.types = labels.iter().zip(are_cores).map(point_type).collect();
        (self.labels, self.sizes) = (labels[..].into(), sizes.into());
        Ok(Outcome {
            labels: Labels::Long(labels),
            events: self.clusters().into_iter().map(Event::of_fit).collect(),
        })
    }

    /// For rows of distances to the fitted rows: the label, and the distance to the nearest core.
    pub fn place(&self, distances: Distances, control: &Control) -> Result<Vec<(Label, f64)>> {
        Error::unless_width(distances.shape().1, self.width())?;
        distances.map(control, |row| {
            let (mut label, mut nearest) = (Label::MAX, f64::INFINITY);
            distances.for_each(row, |other, distance| {
                if self.types[other] == PointType::Core {
                    nearest = nearest.min(distance);
                    label =
                        if distance <= self.eps { label.min(self.labels[other]) } else { label };
                }
            })?;
            Ok((if label == Label::MAX { NOISE } else { label }, nearest))
        })
    }
}

fn cannot_stream<T>() -> Result<T> {
    Err(Error::Invalid("metric=\"precomputed\" has no rows to add to: only fit can use it".into()))
}

impl Learner for Precomputed {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        (!self.labels.is_empty()).then(|| Arc::new(self.clone()) as _)
    }

    fn seen(&self) -> u64 {
        self.labels.len() as u64
    }

    fn cycles(&self, _: Chunk) -> usize {
        0
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.cluster(Distances::Dense(chunk.matrix), chunk.weights, control)
    }

    fn learn(&mut self, _: Chunk, _: &Control) -> Result<Outcome> {
        cannot_stream()
    }

    fn advance(&mut self, _: Time, _: &Control) -> Result<Vec<Event>> {
        Ok(Vec::new())
    }

    fn merge(&mut self, _: &dyn Learner, _: &Control) -> Result<Vec<Event>> {
        cannot_stream()
    }

    fn is_sound(&self) -> bool {
        self.labels.len() == self.types.len()
    }
}

impl Predictor for Precomputed {
    fn width(&self) -> usize {
        self.labels.len()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul(2 * self.width())
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        Ok(Labels::Long(
            self.place(Distances::Dense(matrix), control)?.into_iter().map(|it| it.0).collect(),
        ))
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        let places = self.place(Distances::Dense(matrix), control)?;
        scores.iter_mut().zip(places).for_each(|(score, (_, nearest))| *score = 0.0 - nearest);
        Ok(())
    }

    /// Distances alone give no centre.
    fn clusters(&self) -> Vec<ClusterInfo> {
        let describe = |(label, &(weight, size))| {
            let reach = Some(Reach { size, extent: f64::NAN });
            ClusterInfo {
                label,
                weight,
                center: Vec::new(),
                spread: f64::NAN,
                reach,
                exemplar: None,
            }
        };
        (0..).zip(self.sizes.iter()).map(describe).collect()
    }
}
