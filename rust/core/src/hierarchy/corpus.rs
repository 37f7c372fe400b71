//! The rows of a fit, as hierarchies keep them.
//!
//! A row without weight is no row, so only the others are *points*, which are numbered in order.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Matrix, Points, Result, require};
use crate::distance::{
    Cloud, Metric, Norm, Roster, Row, Rows, Source, blocks, check_weights, largest_distance,
};
use crate::neighbors::{Landmarks, Neighbor, check_size, core_among};
use crate::stream::{Chunk, ClusterInfo, Label, NOISE};

#[derive(Serialize, Deserialize)]
pub struct Corpus {
    /// Missing if distances were given. New rows are then distances to the fitted ones.
    landmarks: Option<Landmarks>,
    rows: usize,
    /// If there were weights: for each point, its row and its weight.
    weighted: Option<(Vec<u32>, Vec<f64>)>,
}

impl Corpus {
    /// Without a metric, the chunk is a matrix of distances.
    pub fn new(chunk: Chunk, metric: Option<Metric>, control: &Control) -> Result<Self> {
        let count = chunk.matrix.height;
        check_size(count)?;
        let Some(metric) = metric else {
            Source::square(chunk.matrix, control)?;
            chunk.weights.map(|weights| check_weights(weights, count)).transpose()?;
            let weighted = weighted(count, |row| chunk.weights.map_or(1.0, |weights| weights[row]));
            let corpus = Self { landmarks: None, rows: count, weighted };
            require!(
                corpus.count() > 0,
                "there is nothing to fit: the sample weight of every row is zero"
            );
            return Ok(corpus);
        };
        let rows = Rows::to_fit(chunk.matrix, chunk.weights, metric, control)?;
        let (all, weighted) =
            (Cloud::new(&rows, metric, control)?, weighted(count, |row| rows.weight(row)));
        let cloud = match &weighted {
            Some((kept, _)) if kept.len() < count => {
                let mut cloud = all.empty_like(all.is_float32());
                kept.iter().enumerate().for_each(|(at, &row)| cloud.set(at, &all, row as usize));
                cloud
            }
            _ => all.part(0..count),
        };
        Ok(Self { landmarks: Some(Landmarks::new(cloud)), rows: count, weighted })
    }

    pub fn is_sound(&self) -> bool {
        let is_sound = |(kept, weights): &(Vec<u32>, Vec<f64>)| {
            (kept.len() == weights.len() && kept.iter().all(|&row| (row as usize) < self.rows))
                && weights.iter().all(|weight| *weight > 0.0 && weight.is_finite())
        };
        (check_size(self.rows).is_ok()
            && self.count() > 0
            && self.weighted.as_ref().is_none_or(is_sound))
            && self.cloud().is_none_or(|cloud| cloud.len() == self.count())
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of points.
    pub fn count(&self) -> usize {
        self.weighted.as_ref().map_or(self.rows, |(kept, _)| kept.len())
    }

    pub fn cloud(&self) -> Option<&Cloud<'static>> {
        self.landmarks.as_ref().map(Landmarks::cloud)
    }

    #[inline]
    pub fn row_of(&self, point: usize) -> usize {
        self.weighted.as_ref().map_or(point, |(kept, _)| kept[point] as usize)
    }

    /// `None` if all are 1.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weighted
            .as_ref()
            .map(|(_, weights)| &weights[..])
            .filter(|all| all.iter().any(|it| *it != 1.0))
    }

    #[inline]
    pub fn weight(&self, point: usize) -> f64 {
        self.weighted.as_ref().map_or(1.0, |(_, weights)| weights[point])
    }

    pub fn total_weight(&self) -> f64 {
        self.weighted.as_ref().map_or(self.rows as f64, |(_, weights)| weights.iter().sum())
    }

    /// The distances among some points. `given` is the matrix that was fitted, which only a corpus
    /// without a cloud reads.
    pub fn roster<'a>(
        &'a self,
        given: Matrix<'a>,
        points: impl IntoIterator<Item = u32>,
    ) -> Roster<'a> {
        let (source, members) = self.source(given, points);
        Roster::new(source, members)
    }

    /// Where those distances come from, and the rows of that which are the points.
    pub fn source<'a>(
        &'a self,
        given: Matrix<'a>,
        points: impl IntoIterator<Item = u32>,
    ) -> (Source<'a>, Vec<u32>) {
        let points = points.into_iter();
        match self.cloud() {
            Some(cloud) => (Source::Points(cloud), points.collect()),
            None => {
                (Source::Square(given), points.map(|at| self.row_of(at as usize) as u32).collect())
            }
        }
    }

    /// Values of points as values of rows, of which those without weight have `blank`.
    pub fn by_row<T: Clone>(&self, values: Vec<T>, blank: T) -> Vec<T> {
        if values.len() == self.rows {
            return values;
        }
        let mut all = vec![blank; self.rows];
        values.into_iter().enumerate().for_each(|(point, value)| all[self.row_of(point)] = value);
        all
    }

    /// The same for labels, where rows without weight get what `predict` gives all rows.
    pub fn label_rows(
        &self,
        labels: &[Label],
        predict: impl FnOnce() -> Result<Vec<Label>>,
    ) -> Result<Vec<Label>> {
        if labels.len() == self.rows {
            return Ok(labels.to_vec());
        }
        let mut all = predict()?;
        labels.iter().enumerate().for_each(|(point, label)| all[self.row_of(point)] = *label);
        Ok(all)
    }

    /// The width of new rows.
    pub fn width(&self) -> usize {
        self.cloud().map_or(self.rows, |cloud| cloud.given().width)
    }

    pub fn cycles(&self, rows: usize) -> usize {
        self.landmarks.as_ref().map_or(rows.saturating_mul(8 * self.rows), |it| it.cycles(rows))
    }

    /// Writes `answer(point, distance)` for the nearest point to each new row.
    pub fn nearest<T: Send>(
        &self,
        matrix: Matrix,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(usize, f64) -> T + Sync,
    ) -> Result<()> {
        match &self.landmarks {
            Some(landmarks) => landmarks.answer(matrix, (out, true), control, answer),
            None => self.around(matrix, 0.0, out.iter_mut().collect(), control, |found, out| {
                **out = answer(found[0].point() as usize, found[0].reduced());
            }),
        }
    }

    /// Has `answer` fill in each new row's place in `out`, from the fewest nearest points that have
    /// the `wanted` weight. They come in order, and with the distances that users see.
    pub fn around<T: Send>(
        &self,
        matrix: Matrix,
        wanted: f64,
        out: Vec<T>,
        control: &Control,
        answer: impl Fn(&[Neighbor], &mut T) + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.width())?;
        let out = Vec::from_iter(out.into_iter().map(Mutex::new));
        let answer = |row: usize, found: &[Neighbor]| {
            answer(found, &mut out[row].lock().expect("no writer panics"))
        };
        let Some(landmarks) = &self.landmarks else {
            let tasks = blocks(0..matrix.height, 1 + (1 << 16) / self.rows);
            return control
                .map(self.cycles(matrix.height), tasks, |mut rows| {
                    rows.try_for_each(|row| {
                        largest_distance(matrix, row)?;
                        let distance = |point| Row::plain(matrix.row(row)).at(self.row_of(point));
                        answer(row, &self.nearest_in(distance, wanted));
                        Ok(())
                    })
                })
                .map(drop);
        };
        let (neighbors, metric) = (landmarks.neighbors(control)?, landmarks.cloud().metric());
        let (queries, weights) =
            (neighbors.queries(matrix, control)?, self.weighted.as_ref().map(|it| &it.1[..]));
        neighbors.for_each_around(&queries, (weights, wanted), 1, control, &|row, found, core| {
            let seen = found[..=core]
                .iter()
                .map(|it| Neighbor::new(metric.of_reduced(it.reduced()), it.point()));
            answer(row, &seen.collect::<smallvec::SmallVec<[_; 16]>>());
        })
    }

    /// The same, from the distance to every point.
    pub fn nearest_in(&self, distance: impl Fn(usize) -> f64, wanted: f64) -> Vec<Neighbor> {
        let mut all = Vec::from_iter(
            (0..self.count()).map(|point| Neighbor::new(distance(point).abs(), point as u32)),
        );
        let mut count = (wanted as usize).max(1);
        loop {
            count = count.min(all.len());
            all.select_nth_unstable(count - 1);
            all[..count].sort_unstable();
            let weights = all[..count].iter().map(|it| self.weight(it.point() as usize));
            if count == all.len() || weights.clone().sum::<f64>() >= wanted {
                all.truncate(core_among(weights, wanted) + 1);
                return all;
            }
            count *= 4;
        }
    }

    /// The mean of the placed points of each cluster, under any weights.
    pub fn means(cloud: &Cloud, labels: &[Label], weight: impl Fn(usize) -> f64) -> Points {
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

    /// The clusters of points with labels from 0. Distances alone give no centre.
    pub fn describe(&self, labels: &[Label]) -> Vec<ClusterInfo> {
        let blank = |label| ClusterInfo {
            label,
            weight: 0.0,
            center: Vec::new(),
            spread: f64::NAN,
            reach: None,
        };
        let mut clusters =
            Vec::from_iter((0..=labels.iter().copied().max().unwrap_or(NOISE)).map(blank));
        let members = labels.iter().enumerate().filter(|(_, label)| **label != NOISE);
        members
            .clone()
            .for_each(|(point, &label)| clusters[label as usize].weight += self.weight(point));
        if let Some(cloud) = self.cloud() {
            let (means, mut scatters) =
                (Self::means(cloud, labels, |point| self.weight(point)), vec![0.0; clusters.len()]);
            for (point, label) in members.map(|(point, &label)| (point, label as usize)) {
                let squared = Norm::Squares.between(cloud.row(point), means[label].into());
                scatters[label] += self.weight(point) * squared;
            }
            for ((cluster, mean), scatter) in clusters.iter_mut().zip(means.iter()).zip(scatters) {
                cluster.center = cloud.metric().position_of(mean);
                cluster.spread = cloud.metric().spread(scatter / cluster.weight);
            }
        }
        clusters
    }
}

fn weighted(count: usize, weight: impl Fn(usize) -> f64) -> Option<(Vec<u32>, Vec<f64>)> {
    let weights = (0..count).map(|row| (row as u32, weight(row)));
    weights
        .clone()
        .any(|(_, weight)| weight != 1.0)
        .then(|| weights.filter(|(_, weight)| *weight > 0.0).unzip())
}

/// Labels for the groups below `limit`, from 0 in the order of their first members. Others are noise.
pub fn number_groups(groups: impl Iterator<Item = u32>, limit: usize) -> Vec<Label> {
    let (mut labels, mut count) = (vec![NOISE as i32; limit], 0);
    let label = |group: u32| {
        labels.get_mut(group as usize).map_or(NOISE, |label| {
            if *label < 0 {
                (*label, count) = (count, count + 1);
            }
            Label::from(*label)
        })
    };
    groups.map(label).collect()
}
