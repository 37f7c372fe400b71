//! The predictor of CLIQUE: a row has the label of the first cluster that stands out and contains it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::clusters::Cluster;
use super::records::{Records, Scale};
use super::{axis_of, interval_of};
use crate::base::{Control, Error, Matrix, Result, ensure_memory};
use crate::distance::{Metric, Row, Rows};
use crate::stream::{ClusterInfo, Label, Labels, NOISE, Predictor, Tracker};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subspaces {
    pub(super) scale: Scale,
    pub(super) outstanding: Vec<Cluster>,
    pub(super) others: Vec<Cluster>,
    pub(super) tracker: Tracker,
    /// The rows of the last call that learned.
    pub(super) last: Vec<Arc<Records>>,
}

/// A cluster as users see it.
pub struct Found {
    pub label: Label,
    pub weight: f64,
    pub axes: Vec<usize>,
    /// The least and the greatest value along each of those.
    pub ranges: Vec<[f64; 2]>,
    /// Among those of the last call that learned.
    pub rows: Vec<i64>,
}

impl Subspaces {
    pub fn bounds(&self) -> &[[f64; 2]] {
        &self.scale.bounds
    }

    pub fn all(&self, control: &Control) -> Result<Vec<Found>> {
        let clusters = Vec::from_iter(self.outstanding.iter().chain(&self.others));
        let (count, heaviest) =
            (self.last.iter().map(|it| it.len()).sum::<usize>(), self.heaviest());
        let shares =
            clusters.iter().map(|cluster| (cluster.weight() / heaviest).min(1.0)).sum::<f64>();
        ensure_memory(
            8.0 * shares * count as f64,
            "the rows of all these clusters",
            "raise density_threshold",
        )?;
        control.map(10 * count * clusters.len(), clusters.into_iter(), |cluster| {
            let (mut rows, mut first) = (Vec::new(), 0);
            for records in &self.last {
                let inside = (0..records.len())
                    .filter(|&row| cluster.contains(|axis| records.columns[axis][row]));
                rows.extend(inside.map(|row| (first + row) as i64));
                first += records.len();
            }
            let ranges = cluster.spans.iter().map(|&[first, last]| {
                let edges = [f64::from(interval_of(first)), f64::from(interval_of(last)) + 1.0];
                edges.map(|edge| self.scale.value(axis_of(first), edge))
            });
            Ok(Found {
                label: cluster.label,
                weight: cluster.weight(),
                axes: cluster.axes().collect(),
                ranges: ranges.collect(),
                rows,
            })
        })
    }

    fn heaviest(&self) -> f64 {
        self.outstanding
            .iter()
            .chain(&self.others)
            .map(Cluster::weight)
            .fold(f64::MIN_POSITIVE, f64::max)
    }

    #[inline]
    fn label(&self, interval: impl Fn(usize) -> u8) -> Label {
        self.outstanding
            .iter()
            .find(|cluster| cluster.contains(&interval))
            .map_or(NOISE, |cluster| cluster.label)
    }

    pub(super) fn last_labels(&self, control: &Control) -> Result<Vec<Label>> {
        let count = self.last.iter().map(|records| records.len()).sum();
        let labels = control.map(self.cycles(count), self.last.iter(), |records| {
            Ok(Vec::from_iter(
                (0..records.len()).map(|row| self.label(|axis| records.columns[axis][row])),
            ))
        })?;
        Ok(labels.concat())
    }

    /// Its centre and spread are those of its units' middles. It has no centre along other axes.
    pub(super) fn describe(&self, cluster: &Cluster) -> ClusterInfo {
        let (weight, mut center, mut variance) =
            (cluster.weight(), vec![f64::NAN; self.width()], 0.0);
        for (at, axis) in cluster.axes().enumerate() {
            let middles = cluster
                .units
                .iter()
                .map(|unit| self.scale.value(axis, f64::from(interval_of(unit[at])) + 0.5));
            let terms = middles.zip(&cluster.weights);
            center[axis] = terms.clone().map(|(middle, own)| middle * (own / weight)).sum();
            variance += terms
                .map(|(middle, own)| (middle - center[axis]).powi(2) * (own / weight))
                .sum::<f64>();
        }
        ClusterInfo {
            label: cluster.label,
            weight,
            center,
            spread: variance.sqrt(),
            ..ClusterInfo::default()
        }
    }

    fn answer<T: Send>(
        &self,
        matrix: Matrix,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(Row) -> T + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.width())?;
        let work = (self.cycles(matrix.height), 2048);
        Rows::answer_in_parts((matrix, Metric::Euclidean), (out, 1), work, control, |rows, out| {
            out.iter_mut().enumerate().for_each(|(row, out)| *out = answer(rows.row(row)));
            Ok(())
        })
    }
}

impl Predictor for Subspaces {
    fn width(&self) -> usize {
        self.scale.bounds.len()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul(self.width() + 30 * self.outstanding.len())
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let mut labels = vec![NOISE; matrix.height];
        self.answer(matrix, &mut labels, control, |row| {
            self.label(|axis| self.scale.interval(axis, row))
        })?;
        Ok(Labels::Long(labels))
    }

    /// Minus the distance, in intervals, to the ranges of the nearest cluster that stands out.
    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.answer(matrix, scores, control, |row| {
            let gap = |&[first, last]: &[u32; 2]| {
                let position = self.scale.position(axis_of(first), row.at(axis_of(first)));
                (f64::from(interval_of(first)) - position)
                    .max(position - f64::from(interval_of(last)) - 1.0)
                    .max(0.0)
            };
            let distances = self
                .outstanding
                .iter()
                .map(|it| it.spans.iter().map(|span| gap(span).powi(2)).sum());
            0.0 - distances.fold(f64::INFINITY, f64::min).sqrt()
        })
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        let mut clusters =
            Vec::from_iter(self.outstanding.iter().map(|cluster| self.describe(cluster)));
        clusters.sort_unstable_by_key(|cluster| cluster.label);
        clusters
    }

    fn resolve(&self, label: Label) -> Result<Label> {
        self.tracker.resolve(label)
    }
}
