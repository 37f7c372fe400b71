//! The predictor of the k-means family: centres, with the weight and spread of their rows.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::base::simd::with_simd;
use crate::base::{Control, Error, Matrix, Points, Result};
use crate::distance::{self, Centers, Metric, Rows, blocks, exact};
use crate::stream::{Cluster, ClusterInfo, Label, Labels, Predictor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Codebook {
    pub(super) centers: Centers,
    pub metric: Metric,
    /// The stored weight and the variance of each cluster.
    pub(crate) sizes: Vec<(f64, f64)>,
    /// The stored weight that counts as 1 now.
    pub(super) unit: f64,
    /// The cost of the rows of the last learning call.
    pub inertia: f64,
    /// The iterations of the last fit, and all updates of centres since the model began.
    pub iterations: usize,
    pub steps: u64,
    /// Whether every row so far came as float32.
    pub is_float32: bool,
}

impl Codebook {
    pub(crate) fn new(centers: Centers, metric: Metric) -> Self {
        let sizes = vec![(0.0, 0.0); centers.len()];
        let (unit, inertia) = (1.0, 0.0);
        Self { centers, metric, sizes, unit, inertia, iterations: 0, steps: 0, is_float32: true }
    }

    pub(crate) fn is_sound(&self, clusters: usize) -> bool {
        self.centers.len() == clusters && self.sizes.len() == clusters && self.steps < 1 << 62
    }

    pub fn centers(&self) -> &Points {
        self.centers.points()
    }

    /// The number of clusters that have weight.
    pub fn occupied(&self) -> usize {
        self.sizes.iter().filter(|(weight, _)| *weight > 0.0).count()
    }

    pub(super) fn push(&mut self, center: distance::Row) {
        self.centers.push(center);
        self.sizes.push((0.0, 0.0));
    }

    /// Moves a centre to its cluster's mean.
    pub(super) fn follow(&mut self, label: usize, cluster: &mut Cluster) {
        self.record_size(label, cluster);
        cluster.has_changed = false;
        if let Some(center) = self.metric.center_of(cluster.total().mean) {
            self.centers.set(label, center);
        }
    }

    pub(super) fn record_size(&mut self, label: usize, cluster: &Cluster) {
        self.sizes[label] = (cluster.total().weight, cluster.total().variance());
    }

    pub(super) fn check_width(&self, given: usize) -> Result<()> {
        Error::unless_width(given, self.width())
    }

    /// The inertia of any rows.
    pub fn cost(&self, matrix: Matrix, weights: Option<&[f64]>, control: &Control) -> Result<f64> {
        self.check_width(matrix.width)?;
        let rows = Rows::new(matrix, weights, self.metric, control)?;
        let cycles = self.cycles(rows.len());
        let parts =
            control.map(cycles, blocks(0..rows.len(), self.centers.rows_per_task()), |task| {
                let mut labels = Vec::with_capacity(task.len());
                self.centers.label_blocks(&rows, task.clone(), |_, found| labels.extend(found));
                Ok(with_simd!(simd => self.cost_of(simd, &rows, task.start, &labels)))
            })?;
        Ok(parts.iter().sum())
    }

    /// The inertia of rows whose labels are known.
    pub(super) fn inertia_of(&self, rows: &Rows, labels: &[u32], control: &Control) -> Result<f64> {
        const TASK: usize = 256;
        let tasks = labels.chunks(TASK).enumerate();
        let parts = control.map(rows.len() * (rows.width() + 16), tasks, |(task, labels)| {
            Ok(with_simd!(simd => self.cost_of(simd, rows, task * TASK, labels)))
        })?;
        Ok(parts.iter().sum())
    }

    /// The inertia of the rows from `first` on, with these labels.
    #[simd]
    fn cost_of<S: Simd>(&self, simd: S, rows: &Rows, first: usize, labels: &[u32]) -> f64 {
        let mut sum = 0.0;
        for (index, &label) in (first..).zip(labels) {
            let row = rows.row(index);
            let squared = exact::squared(simd, row, &self.centers()[label as usize]);
            sum += rows.given_weight(index) * self.metric.cost(row, squared);
        }
        sum
    }
}

impl Predictor for Codebook {
    fn width(&self) -> usize {
        self.centers().width()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul(self.centers.cycles_per_row())
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let mut labels = vec![0; matrix.height];
        self.centers.answer(matrix, self.metric, &mut labels, control, |_, label| label as i32)?;
        Ok(Labels::Short(labels))
    }

    fn predict_one(&self, row: Matrix, control: &Control) -> Result<Label> {
        let mut label = [0];
        self.centers
            .answer(row, self.metric, &mut label, control, |_, label| label.into())
            .map(|()| label[0])
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.centers.answer(matrix, self.metric, scores, control, |row, label| {
            0.0 - self.metric.distance(row, exact::between(row, &self.centers()[label as usize]))
        })
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        ClusterInfo::of_centers(self.centers(), &self.sizes, self.unit, self.metric)
    }
}
