//! k-medoids: the `k` rows to which all others have the least sum of distances, in any metric.
//!
//! | method | source | time for `n` rows |
//! | --- | --- | --- |
//! | PAM | Kaufman and Rousseeuw, 1987 | `n^2` for each swap |
//! | FasterPAM | Schubert and Rousseeuw, 2021 | `n^2` for each of a few passes |
//! | CLARA | Kaufman and Rousseeuw, 1986 | FasterPAM on samples, each judged on all rows |
//! | CLARANS | Ng and Han, 2002 | `n` for each random candidate |
//!
//! Of equal swaps the first candidate and medoid win, and a row goes to the first of the nearest.

mod population;
mod search;
mod swaps;

pub use population::Population;
use serde::{Deserialize, Serialize};
pub use swaps::Swaps;

use super::Prototypes;
use super::seeding::least_by;
use crate::base::{Control, Random, Result, ensure_memory, require};
use crate::distance::{Extents, Metric, Source, check_count};
use crate::stream::{BatchMethod, Chunk, Label, Manner};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Medoids {
    /// `None` for a matrix of distances.
    pub metric: Option<Metric>,
    pub clusters: usize,
    pub search: Search,
    pub start: Start,
    /// The runs, of which the best wins.
    #[serde(deserialize_with = "crate::partition::read_starts")]
    pub runs: usize,
    pub max_passes: usize,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Search {
    Pam,
    FasterPam,
    /// The size of a sample.
    Clara(usize),
    /// The candidates in a row that may fail.
    Clarans(usize),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Build,
    PlusPlus,
    Random,
    Given(Vec<i64>),
}

impl Medoids {
    /// `given` are the checked rows of a [`Start::Given`].
    fn begin<'a>(
        &self,
        points: Population<'a>,
        given: &[u32],
        random: &mut Random,
        control: &'a Control,
    ) -> Result<Swaps<'a>> {
        let medoids = match &self.start {
            Start::Build => return Swaps::build(points, self.clusters, control),
            Start::PlusPlus => return Swaps::spread(points, self.clusters, random, control),
            Start::Random => points.draw_distinct(self.clusters, random),
            Start::Given(_) => given.to_vec(),
        };
        Swaps::new(points, medoids, f64::INFINITY, control)
    }

    fn check_start(&self, rows: &[i64], points: Population) -> Result<Vec<u32>> {
        require!(
            rows.len() == self.clusters,
            "init has {} rows, but n_clusters is {}",
            rows.len(),
            self.clusters
        );
        let mut seen = rustc_hash::FxHashSet::default();
        for &row in rows {
            let is_known =
                u32::try_from(row).is_ok_and(|row| points.rows.binary_search(&row).is_ok());
            require!(
                is_known,
                "init names row {row}, which X does not have, or only without weight"
            );
            require!(seen.insert(row), "init names row {row} twice");
        }
        Ok(rows.iter().map(|&row| row as u32).collect())
    }

    /// The medoids, and the passes over the candidates that they took.
    fn solve(&self, points: Population, control: &Control) -> Result<(Vec<u32>, usize)> {
        let random = &mut Random::new(self.seed);
        control.report("candidates", 0, None);
        let patience = match self.search {
            Search::Clara(size) if size.max(self.clusters) < points.rows.len() => {
                return self.solve_on_samples(points, size, random, control);
            }
            Search::Clarans(patience) => patience,
            _ => usize::MAX,
        };
        let given = if let Start::Given(rows) = &self.start {
            self.check_start(rows, points)?
        } else {
            Vec::new()
        };
        let is_fixed =
            self.search == Search::Pam && matches!(self.start, Start::Build | Start::Given(_));
        let mut passes = 0;
        let mut runs = |points: Population, given: Vec<u32>| {
            let run = |_| self.run(self.begin(points, &given, random, control)?, patience, random);
            let medoids;
            (medoids, passes) = least_by(if is_fixed { 1 } else { self.runs }, run)?;
            Ok(medoids)
        };
        let medoids = if patience < points.rows.len() {
            runs(points, given)?
        } else {
            points.search(given, control, runs)?
        };
        Ok((medoids, passes))
    }

    /// The cost, the medoids and the passes.
    fn run(
        &self,
        mut swaps: Swaps,
        patience: usize,
        random: &mut Random,
    ) -> Result<(f64, (Vec<u32>, usize))> {
        if self.search == Search::Pam {
            let passes = swaps.descend_steepest(swaps.points.rows, self.max_passes)?;
            return Ok((swaps.cost(), (swaps.medoids, passes)));
        }
        let candidates = swaps.points.shuffled(random);
        let passes = swaps.descend(&candidates, patience, self.max_passes)?;
        if self.search == Search::FasterPam
            && passes < self.max_passes
            && !matches!(self.start, Start::Given(_))
        {
            swaps.challenge(&candidates, random, self.max_passes - passes)?;
        }
        Ok((swaps.cost(), (swaps.medoids, passes)))
    }

    /// Each sample holds the best medoids so far, and its search starts from them.
    fn solve_on_samples(
        &self,
        points: Population,
        size: usize,
        random: &mut Random,
        control: &Control,
    ) -> Result<(Vec<u32>, usize)> {
        let mut best = (f64::INFINITY, points.draw_distinct(self.clusters, random));
        for _ in 0..self.runs {
            let sample = points.sample(size, &best.1, random);
            let medoids =
                sample.of(points.source).search(best.1.clone(), control, |sample, start| {
                    let mut swaps = Swaps::new(sample, start, f64::INFINITY, control)?;
                    swaps
                        .descend(&sample.shuffled(random), usize::MAX, self.max_passes)
                        .map(|_| swaps.medoids)
                })?;
            let cost = Swaps::new(points, medoids.clone(), f64::INFINITY, control)?.cost();
            best = if cost < best.0 { (cost, medoids) } else { best };
        }
        Ok((best.1, self.runs))
    }
}

impl BatchMethod for Medoids {
    type Fitted = Prototypes;

    fn fit(
        &self,
        chunk: Chunk,
        _: Option<&Extents>,
        control: &Control,
    ) -> Result<(Prototypes, Vec<Label>)> {
        let ((cloud, weighted), height) = (chunk.admit(self.metric, control)?, chunk.matrix.height);
        ensure_memory(64.0 * height as f64, "a fit of these rows", "use partial_fit")?;
        let (rows, weights) =
            weighted.unwrap_or_else(|| ((0..height as u32).collect(), vec![1.0; height]));
        let (count, clusters) = (rows.len(), self.clusters);
        check_count(count, clusters)?;
        let source = cloud.as_ref().map_or(Source::Square(chunk.matrix), Source::Points);
        let (medoids, passes) =
            self.solve(Population { source, rows: &rows, weights: &weights }, control)?;
        drop((rows, weights));
        let cloud = cloud.map(|cloud| cloud.select(medoids.iter().map(|&row| row as usize)));
        Prototypes::new((cloud, medoids), passes, chunk, control)
    }

    /// The rows that a start names are not those of a stream.
    fn within(&self, points: usize, _: f64) -> Self {
        let start =
            if let Start::Given(_) = self.start { Start::PlusPlus } else { self.start.clone() };
        Self { clusters: self.clusters.min(points), start, runs: self.runs.max(1), ..self.clone() }
    }

    fn manner(&self) -> Manner {
        Manner {
            count: Some(self.clusters),
            needs_real_rows: true,
            has_own_spread: true,
            ..Manner::of(self.metric)
        }
    }

    fn is_sound(fitted: &Prototypes) -> bool {
        fitted.is_sound()
    }
}
