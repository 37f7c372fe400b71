//! The predictor of grid clustering: a row has the label of its cell.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::cells::Cells;
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Lazy, Matrix, Points, Result};
use crate::distance::{Metric, Row, Rows};
use crate::neighbors::Landmarks;
use crate::stream::{ClusterInfo, Group, Label, Labels, Moments, NOISE, Predictor, Tracker};

#[derive(Clone, Serialize, Deserialize)]
pub struct Map {
    /// Of a cell, along each axis.
    pub(super) sizes: Vec<f64>,
    pub(super) cells: Cells,
    pub(super) tracker: Tracker,
    /// The stored weight that counts as 1 now.
    pub(super) unit: f64,
    /// The middles of the dense cells, if there are any, once a score has needed them.
    #[serde(skip)]
    pub(super) middles: Arc<OnceLock<Option<Landmarks>>>,
}

#[inline]
pub fn locate(row: Row, sizes: &[f64], key: &mut [f64]) {
    for (axis, (key, size)) in key.iter_mut().zip(sizes).enumerate() {
        *key = (row.at(axis) / size).floor() + 0.0;
    }
}

pub fn describe(label: Label, rows: Group, unit: f64) -> ClusterInfo {
    let (weight, center) = (rows.weight / unit, rows.mean.to_vec());
    ClusterInfo { label, weight, center, spread: rows.variance().sqrt(), ..ClusterInfo::default() }
}

impl Map {
    fn middles(&self) -> Option<Landmarks> {
        let mut middles = Points::zeros(self.width(), 0);
        for slot in self.cells.slots().filter(|&slot| self.cells.root(slot).is_some()) {
            let sides = self.cells.key(slot).iter().zip(&self.sizes);
            middles
                .grow()
                .iter_mut()
                .zip(sides)
                .for_each(|(to, (key, size))| *to = ((key + 0.5) * size).clamp(-1e100, 1e100));
        }
        (!middles.is_empty()).then(|| Landmarks::new(middles.into()))
    }
}

impl Predictor for Map {
    fn width(&self) -> usize {
        self.cells.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        let to_score = match self.middles.get() {
            None => self.cells.len() * (100 + 10 * self.width()),
            Some(middles) => middles.as_ref().map_or(0, |it| it.cycles(rows)),
        };
        rows.saturating_mul(40 + 10 * self.width()).saturating_add(to_score)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        Error::unless_width(matrix.width, self.width())?;
        let mut labels = vec![NOISE; matrix.height];
        let (given, work) =
            ((matrix, Metric::Euclidean), (matrix.height * (40 + 10 * self.width()), 4096));
        Rows::answer_in_parts(given, (&mut labels, 1), work, control, |rows, labels| {
            let mut key = vec![0.0; self.width()];
            with_simd!(_ => for (row, label) in labels.iter_mut().enumerate() {
                locate(rows.row(row), &self.sizes, &mut key);
                *label = self.cells.label(self.cells.find(&key));
            });
            Ok(())
        })?;
        Ok(Labels::Long(labels))
    }

    /// Minus the distance to the middle of the nearest dense cell.
    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        match self.middles.get_or_build(|| self.middles()) {
            Some(middles) => {
                middles.answer(matrix, (scores, true), control, |_, distance| 0.0 - distance)
            }
            None => self.predict(matrix, control).map(|_| scores.fill(f64::NEG_INFINITY)),
        }
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        let mut totals = BTreeMap::new();
        for (slot, label) in self.cells.slots().map(|slot| (slot, self.cells.label(slot))) {
            if label != NOISE {
                totals
                    .entry(label)
                    .or_insert_with(|| Moments::empty(self.width(), 1))
                    .absorb(0, self.cells.group(slot));
            }
        }
        totals.into_iter().map(|(label, total)| describe(label, total.get(0), self.unit)).collect()
    }

    fn resolve(&self, label: Label) -> Result<Label> {
        self.tracker.resolve(label)
    }
}
