//! Rows that a model keeps in order to find the nearest one to any other. Of equals, that is the first.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Neighbors};
use crate::base::{Control, Error, Matrix, Result};
use crate::distance::{Centers, Cloud, Metric, exact};

/// Up to this many are searched by tiles alone.
const MOST_WITHOUT_INDEX: usize = 512;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Landmarks {
    cloud: Cloud<'static>,
    /// Built by the first search, since many fits are never asked about new rows.
    #[serde(skip)]
    finder: OnceLock<Finder>,
}

enum Finder {
    Tiles(Centers),
    Index(Box<Neighbors<'static>>),
}

impl Landmarks {
    /// There must be a row.
    pub fn new(cloud: Cloud<'static>) -> Self {
        Self { cloud, finder: OnceLock::new() }
    }

    pub fn cloud(&self) -> &Cloud<'static> {
        &self.cloud
    }

    /// Roughly the cycles that the answers for this many rows take.
    pub fn cycles(&self, rows: usize) -> usize {
        match self.finder.get() {
            Some(Finder::Tiles(centers)) => rows.saturating_mul(centers.cycles_per_row()),
            Some(Finder::Index(neighbors)) => rows.saturating_mul(neighbors.cycles_per_query()),
            None => usize::MAX,
        }
    }

    fn finder(&self, control: &Control) -> Result<&Finder> {
        if let Some(finder) = self.finder.get() {
            return Ok(finder);
        }
        let finder =
            if self.cloud.metric() == Metric::Euclidean && self.cloud.len() <= MOST_WITHOUT_INDEX {
                Finder::Tiles(Centers::new(self.cloud.placed(), 0.0))
            } else {
                Finder::Index(Neighbors::new(self.cloud.clone(), Algorithm::Auto, control)?.into())
            };
        Ok(self.finder.get_or_init(|| finder))
    }

    /// Writes `answer(landmark, distance)` for every row. Unless `needs_distance`, that may be 0.
    pub fn answer<T: Send>(
        &self,
        matrix: Matrix,
        (out, needs_distance): (&mut [T], bool),
        control: &Control,
        answer: impl Fn(usize, f64) -> T + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.cloud.given().width)?;
        match self.finder(control)? {
            Finder::Tiles(centers) => {
                centers.answer(matrix, Metric::Euclidean, out, control, |row, at| {
                    let point = &centers.points()[at as usize];
                    answer(
                        at as usize,
                        if needs_distance { exact::between(row, point).sqrt() } else { 0.0 },
                    )
                })
            }
            Finder::Index(neighbors) => {
                let (mut distances, mut found) = (vec![0.0; out.len()], vec![0; out.len()]);
                let queries = neighbors.queries(matrix, control)?;
                neighbors.nearest(&queries, 1, (&mut distances, &mut found), control)?;
                for (out, (at, distance)) in out.iter_mut().zip(found.into_iter().zip(distances)) {
                    *out = answer(at as usize, distance);
                }
                Ok(())
            }
        }
    }
}
