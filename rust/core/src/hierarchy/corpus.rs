//! The rows of a fit, as hierarchies keep them.
//!
//! A row without weight is no row, so only the others are *points*, which are numbered in order.

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Gatherer, Matrix, Result, ensure_memory};
use crate::distance::{
    Bubble, Cloud, Extents, Metric, Roster, Row, Source, blocks, largest_distance,
};
use crate::neighbors::{Landmarks, Neighbor, check_size, core_among};
use crate::stream::{Chunk, ClusterInfo, Label, NOISE, Weighted};

/// Rows without weight are copied this many values at a time, since one may be a whole row of distances.
const MOST_COPIED: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Corpus {
    /// Missing if distances were given. New rows are then distances to the fitted ones.
    landmarks: Option<Landmarks>,
    rows: usize,
    weighted: Weighted,
    /// If the points are means of other rows: their extents, and the dimension of those.
    bubbles: Option<(Vec<Bubble>, f64)>,
}

impl Corpus {
    /// Without a metric, the chunk is a matrix of distances.
    pub fn new(
        chunk: Chunk,
        metric: Option<Metric>,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<Self> {
        let Matrix { height: rows, width, .. } = chunk.matrix;
        // The rows, an index of them, and a tree.
        let each = 170 + if metric.is_some() { 20 * width } else { 0 };
        ensure_memory(
            rows as f64 * each as f64,
            "a fit of these rows",
            "learn them with fit_stream",
        )?;
        let (all, weighted) = chunk.admit(metric, control)?;
        let landmarks = all.map(|all| match &weighted {
            Some((kept, _)) if kept.len() < rows => {
                all.select(kept.iter().map(|&row| row as usize))
            }
            _ => all.part(0..rows),
        });
        let mut corpus =
            Self { landmarks: landmarks.map(Landmarks::new), rows, weighted, bubbles: None };
        corpus.bubbles = extents.zip(metric).map(|(extents, metric)| {
            let bubble = |point| extents.bubble(corpus.row_of(point), corpus.weight(point), metric);
            ((0..corpus.count()).map(bubble).collect(), extents.dimension)
        });
        Ok(corpus)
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
            && self.bubbles().is_none_or(|all| all.len() == self.count() && self.cloud().is_some())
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

    pub fn landmarks(&self) -> Option<&Landmarks> {
        self.landmarks.as_ref()
    }

    pub fn bubbles(&self) -> Option<&[Bubble]> {
        self.bubbles.as_ref().map(|(bubbles, _)| &bubbles[..])
    }

    /// As [`crate::stream::BatchMethod::kept`].
    pub fn kept(&self) -> Option<(Matrix<'_>, &Weighted)> {
        self.cloud().map(|cloud| (cloud.given(), &self.weighted))
    }

    /// The reduced core distance of a bubble, from the fewest nearest that have the `wanted` weight,
    /// and any `beyond` those that may overlap them.
    pub(super) fn core_of(
        &self,
        own: Bubble,
        (near, beyond): (&[Neighbor], &[Neighbor]),
        wanted: f64,
    ) -> f64 {
        let last = near[near.len() - 1];
        self.bubbles.as_ref().map_or(last.reduced(), |(bubbles, dimension)| {
            let weight = |it: &Neighbor| self.weight(it.point() as usize);
            let bubble = |it: &Neighbor| (bubbles[it.point() as usize], it.reduced());
            let overlap = |it| weight(it) * own.overlap(bubble(&last), bubble(it), *dimension);
            let all = near.iter().map(weight).chain(beyond.iter().map(overlap));
            own.core(bubble(&last), wanted / all.sum::<f64>(), *dimension)
        })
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
        Roster::new(source, members).with(self.bubbles())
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

    /// The same for labels, where rows without weight get what `predict` gives them.
    pub fn label_rows(
        &self,
        labels: &[Label],
        given: Matrix,
        predict: impl Fn(Matrix) -> Result<Vec<Label>>,
    ) -> Result<Vec<Label>> {
        let mut all = self.by_row(labels.to_vec(), NOISE);
        let predicted = self.answer_weightless(given, predict)?;
        self.weightless()
            .into_iter()
            .zip(predicted)
            .for_each(|(row, label)| all[row as usize] = label);
        Ok(all)
    }

    fn weightless(&self) -> Vec<u32> {
        if self.count() == self.rows {
            return Vec::new();
        }
        let has_weight = self.by_row(vec![true; self.count()], false);
        (0..self.rows as u32).filter(|&row| !has_weight[row as usize]).collect()
    }

    /// The answers for the rows without weight, in order. `given` is the matrix that was fitted.
    pub fn answer_weightless<T>(
        &self,
        given: Matrix,
        answer: impl Fn(Matrix) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut answers, mut space) = (Vec::new(), Gatherer::default());
        for rows in self.weightless().chunks(1 + MOST_COPIED / given.width.max(1)) {
            answers.append(&mut answer(space.rows(given, rows, &Control::new(1))?)?);
        }
        Ok(answers)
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
            None => self.around(matrix, 0.0, out, control, |found, _, out| {
                *out = answer(found[0].point() as usize, found[0].reduced());
            }),
        }
    }

    /// Has `answer` fill in each new row's place in `out`, from the fewest nearest points that have
    /// the `wanted` weight, and from its core distance. Distances are those that users see, and are to
    /// the nearest row of a bubble.
    pub fn around<T: Send>(
        &self,
        matrix: Matrix,
        wanted: f64,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(&[Neighbor], f64, &mut T) + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.width())?;
        let out = Vec::from_iter(out.iter_mut().map(Mutex::new));
        let answer = |row: usize, found: &[Neighbor], core| {
            answer(found, core, &mut out[row].lock().expect("no writer panics"))
        };
        let Some(landmarks) = &self.landmarks else {
            let tasks = blocks(0..matrix.height, 1 + (1 << 16) / self.rows);
            return control
                .map(self.cycles(matrix.height), tasks, |mut rows| {
                    rows.try_for_each(|row| {
                        largest_distance(matrix, row)?;
                        let distance = |point| Row::plain(matrix.row(row)).at(self.row_of(point));
                        let found = self.nearest_in(distance, wanted);
                        answer(row, &found, self.core_of(Bubble::ROW, (&found, &[]), wanted));
                        Ok(())
                    })
                })
                .map(drop);
        };
        let (neighbors, metric) = (landmarks.neighbors(control)?, landmarks.cloud().metric());
        let (queries, weights) =
            (neighbors.queries(matrix, control)?, self.weighted.as_ref().map(|it| &it.1[..]));
        neighbors.for_each_around(&queries, (weights, wanted), 1, control, &|row, found, core| {
            let (found, bubbles) = (&found[..=core], self.bubbles());
            let gap = |it: &Neighbor| {
                bubbles.map_or(it.reduced(), |all| {
                    all[it.point() as usize].gap(Bubble::ROW, it.reduced())
                })
            };
            let seen = found.iter().map(|it| Neighbor::new(metric.of_reduced(gap(it)), it.point()));
            let core = metric.of_reduced(self.core_of(Bubble::ROW, (found, &[]), wanted));
            answer(row, &seen.collect::<smallvec::SmallVec<[_; 16]>>(), core);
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

    /// The clusters of points with labels from 0.
    pub fn describe(&self, labels: &[Label]) -> Vec<ClusterInfo> {
        ClusterInfo::of_members(self.cloud(), labels, |point| self.weight(point))
    }
}
