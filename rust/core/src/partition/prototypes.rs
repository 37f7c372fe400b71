//! The predictor of medoids and medians: a point for each cluster. A row goes to the first of the nearest.

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Matrix, Points, Result};
use crate::distance::{Cloud, Metric, Row, blocks, largest_distance};
use crate::neighbors::Landmarks;
use crate::stream::{Chunk, ClusterInfo, Label, Labels, Predictor};

#[derive(Serialize, Deserialize)]
pub struct Prototypes {
    /// Missing if distances were given. New rows are then distances to the fitted ones.
    landmarks: Option<Landmarks>,
    width: usize,
    /// For medoids, their rows among the fitted ones.
    pub rows: Vec<u32>,
    /// The weight of each cluster, and the weighted sum of its rows' distances.
    sizes: Vec<(f64, f64)>,
    pub iterations: usize,
}

impl Prototypes {
    /// Also returns the labels of the fitted rows.
    pub(super) fn new(
        (cloud, rows): (Option<Cloud<'static>>, Vec<u32>),
        iterations: usize,
        chunk: Chunk,
        control: &Control,
    ) -> Result<(Self, Vec<Label>)> {
        let sizes = vec![(0.0, 0.0); cloud.as_ref().map_or(rows.len(), Cloud::len)];
        let (landmarks, width) = (cloud.map(Landmarks::new), chunk.matrix.width);
        let mut fitted = Self { landmarks, width, rows, sizes, iterations };
        let mut found = vec![(0, 0.0); chunk.matrix.height];
        fitted.answer(chunk.matrix, &mut found, control, |label, distance| (label, distance))?;
        let is_cosine = fitted.metric() == Some(Metric::Cosine);
        for (row, &(label, distance)) in found.iter().enumerate() {
            let is_blank =
                || (0..width).all(|axis| Row::plain(chunk.matrix.row(row)).at(axis) == 0.0);
            if !(is_cosine && distance == 1.0 && is_blank()) {
                let (weight, size) =
                    (chunk.weights.map_or(1.0, |all| all[row]), &mut fitted.sizes[label]);
                *size = (size.0 + weight, size.1 + weight * distance);
            }
        }
        Ok((fitted, found.into_iter().map(|(label, _)| label as Label).collect()))
    }

    pub(super) fn is_sound(&self) -> bool {
        let is_sound = match &self.landmarks {
            Some(it) => {
                it.cloud().len() == self.sizes.len() && it.cloud().given().width == self.width
            }
            None => {
                (self.rows.len() == self.sizes.len() && u32::try_from(self.width).is_ok())
                    && self.rows.iter().all(|&it| (it as usize) < self.width)
            }
        };
        is_sound && !self.sizes.is_empty()
    }

    pub fn cloud(&self) -> Option<&Cloud<'static>> {
        self.landmarks.as_ref().map(Landmarks::cloud)
    }

    fn metric(&self) -> Option<Metric> {
        self.cloud().map(Cloud::metric)
    }

    pub fn inertia(&self) -> f64 {
        self.sizes.iter().map(|(_, cost)| cost).sum()
    }

    fn answer<T: Send>(
        &self,
        matrix: Matrix,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(usize, f64) -> T + Sync,
    ) -> Result<()> {
        if let Some(landmarks) = &self.landmarks {
            return landmarks.answer(matrix, (out, true), control, answer);
        }
        Error::unless_width(matrix.width, self.width)?;
        let size = 1 + (1 << 16) / self.width;
        let tasks = blocks(0..matrix.height, size).zip(out.chunks_mut(size));
        control.map(self.cycles(matrix.height), tasks, |(rows, out)| {
            for (row, out) in rows.zip(out) {
                largest_distance(matrix, row)?;
                let distances =
                    self.rows.iter().map(|&it| Row::plain(matrix.row(row)).at(it as usize).abs());
                let nearest =
                    distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
                *out = answer(nearest.0, nearest.1);
            }
            Ok(())
        })?;
        Ok(())
    }
}

impl Predictor for Prototypes {
    fn width(&self) -> usize {
        self.width
    }

    fn cycles(&self, rows: usize) -> usize {
        self.landmarks.as_ref().map_or(rows.saturating_mul(self.width), |it| it.cycles(rows))
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let mut labels = vec![0; matrix.height];
        self.answer(matrix, &mut labels, control, |label, _| label as Label)?;
        Ok(Labels::Long(labels))
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.answer(matrix, scores, control, |_, distance| 0.0 - distance)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        let places = |cloud: &Cloud| {
            if cloud.metric() == Metric::Cosine {
                cloud.placed()
            } else {
                Points::from(cloud.given())
            }
        };
        let centers = self.cloud().map(places);
        let describe = |(at, &(weight, cost)): (usize, &(f64, f64))| ClusterInfo {
            label: at as Label,
            weight,
            center: centers.as_ref().map_or(Vec::new(), |centers| centers[at].to_vec()),
            spread: if weight > 0.0 { cost / weight } else { 0.0 },
            exemplar: self.rows.get(at).map(|&row| row.into()),
            reach: None,
        };
        self.sizes.iter().enumerate().map(describe).collect()
    }
}
