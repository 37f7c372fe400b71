//! Rows that a model keeps in order to find the nearest one to any other. Of equals, that is the first.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::{Algorithm, Neighbors};
use crate::base::math::least;
use crate::base::{Control, Error, Lazy, Matrix, Result, ensure_memory};
use crate::distance::{Centers, Cloud, Metric, Repeats, Targets, exact};

/// Up to this many of some width are searched by tiles alone. An index prunes less the wider they are.
fn most_in_tiles(width: usize) -> usize {
    match width {
        ..=3 => 3072,
        4..=6 => 8192,
        _ => 1 << 15,
    }
}

/// The same in metrics that have no float32 screen.
const MOST_IN_LANES: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Landmarks {
    cloud: Cloud<'static>,
    /// Built by the first search that needs them, since many fits are never asked about new rows.
    #[serde(skip)]
    tiles: OnceLock<Tiles>,
    #[serde(skip)]
    targets: OnceLock<Targets>,
    #[serde(skip)]
    index: OnceLock<Neighbors<'static>>,
}

/// Every tie is a close call, so if repeats are common, only the `firsts` of their kinds are centres.
struct Tiles {
    centers: Centers,
    firsts: Option<Vec<u32>>,
}

impl Tiles {
    fn new(cloud: &Cloud, control: &Control) -> Result<Self> {
        let firsts = Repeats::if_common(cloud.given(), control)?.map(|repeats| repeats.firsts);
        let points = match &firsts {
            Some(firsts) => cloud.as_rows().gather(firsts.iter().map(|&row| row as usize)),
            None => cloud.placed(),
        };
        Ok(Self { centers: Centers::new(points, 0.0), firsts })
    }
}

impl Landmarks {
    /// There must be a row, and none may be without a direction.
    pub fn new(cloud: Cloud<'static>) -> Self {
        Self { cloud, tiles: OnceLock::new(), targets: OnceLock::new(), index: OnceLock::new() }
    }

    pub fn cloud(&self) -> &Cloud<'static> {
        &self.cloud
    }

    /// Roughly the cycles that the answers for this many rows take.
    pub fn cycles(&self, rows: usize) -> usize {
        let by_tiles = || self.tiles.get().map(|tiles| tiles.centers.cycles_per_row());
        let each = self.index.get().map(Neighbors::cycles_per_query).or_else(by_tiles);
        let each = each.or_else(|| self.targets.get().map(Targets::cycles_per_row));
        each.map_or(usize::MAX, |each| rows.saturating_mul(each))
    }

    pub fn neighbors(&self, control: &Control) -> Result<&Neighbors<'static>> {
        self.index.get_or_try(|| Neighbors::new(self.cloud.clone(), Algorithm::Auto, control))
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
        let metric = self.cloud.metric();
        if matches!(metric, Metric::Euclidean | Metric::Cosine)
            && self.cloud.len() <= most_in_tiles(self.cloud.width())
        {
            let Tiles { centers, firsts } =
                self.tiles.get_or_try(|| Tiles::new(&self.cloud, control))?;
            return centers.answer(matrix, metric, out, control, |row, at| {
                let distance =
                    || metric.distance(row, exact::between(row, &centers.points()[at as usize]));
                let landmark = firsts.as_ref().map_or(at, |firsts| firsts[at as usize]);
                answer(landmark as usize, if needs_distance { distance() } else { 0.0 })
            });
        }
        if self.cloud.len() <= MOST_IN_LANES {
            let targets = self.targets.get_or_build(|| Targets::new(self.cloud.placed(), metric));
            return targets.for_each_row(matrix, (out, 1), control, |distances, out| {
                let (distance, at) = least(distances);
                out[0] = answer(at as usize, distance);
            });
        }
        check_room_for_queries(matrix)?;
        let (neighbors, mut distances, mut found) =
            (self.neighbors(control)?, vec![0.0; out.len()], vec![0; out.len()]);
        neighbors.nearest(
            &neighbors.queries(matrix, control)?,
            1,
            (&mut distances, &mut found),
            control,
        )?;
        for (out, (at, distance)) in out.iter_mut().zip(found.into_iter().zip(distances)) {
            *out = answer(at as usize, distance);
        }
        Ok(())
    }
}

/// Refuses rows that could not be sorted for a search, with an answer for each.
pub fn check_room_for_queries(matrix: Matrix) -> Result<()> {
    let bytes = matrix.height as f64 * (96 + 8 * matrix.width.min(16)) as f64;
    ensure_memory(bytes, "a search for each of these rows", "use smaller chunks")
}
