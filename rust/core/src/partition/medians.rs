//! k-medians (Bradley et al., 1997): Lloyd's iteration under Manhattan distance, with exact weighted
//! medians along each axis. An iteration takes O(n k d). A row goes to the first of the nearest centres.
//!
//! Far outliers cannot drag a median, but the least cost would give them centres of their own. So the
//! start is the medoids of a sample under a cost that is capped at twice that of most rows.

use serde::{Deserialize, Serialize};

use super::Prototypes;
use super::lloyd::ITERATIONS;
use super::medoids::{Population, Swaps};
use super::seeding::{check_start, least_by};
use crate::base::math::least;
use crate::base::{
    Buckets, Control, Points, Random, Result, ensure_memory, median, weighted_median,
    weighted_quantile,
};
use crate::distance::{Cloud, Extents, Metric, Norm, Rows, Source, Targets, blocks, check_count};
use crate::neighbors::check_size;
use crate::stream::{BatchMethod, Chunk, Grain, Label, Manner};

/// The cap is this many times the distance within which this share of the weight is from its centre.
const CAP: f64 = 2.0;
const BULK: f64 = 0.9;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Medians {
    pub clusters: usize,
    pub start: Start,
    #[serde(deserialize_with = "crate::partition::read_starts")]
    pub runs: usize,
    pub max_iterations: usize,
    /// An iteration that moves no centre by more than this share of the rows' median distance is the last.
    pub tolerance: f64,
    pub seed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Robust,
    Random,
    Given(Points),
}

impl Medians {
    fn begin(
        &self,
        rows: &Rows,
        points: Population,
        random: &mut Random,
        control: &Control,
    ) -> Result<Points> {
        let chosen = match &self.start {
            Start::Given(centers) => {
                check_start(centers, (self.clusters, rows.width()), Metric::Manhattan)?;
                return Ok(centers.clone());
            }
            Start::Random => points.draw_distinct(self.clusters, random),
            Start::Robust => {
                let drawn = points.draw_distinct(self.clusters, random);
                let sample = points.sample(2048.max(20 * self.clusters), &drawn, random);
                sample.of(points.source).search(drawn, control, |sample, drawn| {
                    capped_medoids(sample, drawn, random, control)
                })?
            }
        };
        Ok(rows.gather(chosen.into_iter().map(|row| row as usize)))
    }

    /// The cost, the centres and the iterations.
    fn descend(
        &self,
        rows: &Rows,
        mut centers: Points,
        control: &Control,
    ) -> Result<(f64, (Points, usize))> {
        let (mut seats, mut labels) = (vec![(0.0, 0); rows.len()], vec![u32::MAX; rows.len()]);
        let (mut members, mut least_move, mut is_last) = (Buckets::default(), 0.0, false);
        for iteration in 0.. {
            control.report(ITERATIONS, iteration, None);
            let targets = Targets::new(centers.clone(), Metric::Manhattan);
            targets.for_each_row(rows.matrix(), (&mut seats, 1), control, |all, out| {
                out[0] = least(all)
            })?;
            let mut has_changed = vec![false; centers.len()];
            for (old, &(_, new)) in
                labels.iter_mut().zip(&seats).filter(|(old, seat)| **old != seat.1)
            {
                has_changed.get_mut(*old as usize).into_iter().for_each(|it| *it = true);
                (has_changed[new as usize], *old) = (true, new);
            }
            let costs = (0..rows.len()).map(|row| (seats[row].0, rows.weight(row)));
            if is_last || iteration == self.max_iterations || !has_changed.contains(&true) {
                return Ok((
                    costs.map(|(distance, weight)| distance * weight).sum(),
                    (centers, iteration),
                ));
            } else if iteration == 0 && self.tolerance > 0.0 {
                let mut costs = Vec::from_iter(costs.filter(|(_, weight)| *weight > 0.0));
                least_move = self.tolerance * weighted_quantile(&mut costs, 0.5).unwrap_or(0.0);
            }
            let label = |row: u32| {
                if rows.weight(row as usize) > 0.0 {
                    labels[row as usize] as usize
                } else {
                    usize::MAX
                }
            };
            members.sort(centers.len(), 0..rows.len() as u32, label);
            let before = centers.clone();
            move_centers(rows, members.iter().zip(has_changed), &mut centers, control)?;
            let moves = before
                .iter()
                .zip(centers.iter())
                .map(|(a, b)| Norm::Sum.between(a.into(), b.into()));
            is_last = moves.fold(0.0, f64::max) <= least_move;
        }
        unreachable!("the iterations are counted")
    }
}

fn capped_medoids(
    sample: Population,
    drawn: Vec<u32>,
    random: &mut Random,
    control: &Control,
) -> Result<Vec<u32>> {
    let candidates = sample.shuffled(random);
    let (mut swaps, mut cap) = (Swaps::new(sample, drawn, f64::INFINITY, control)?, f64::INFINITY);
    for round in 0..8 {
        let distances =
            swaps.seats.iter().map(|seat| seat.first).zip(sample.weights.iter().copied());
        let bulk = weighted_quantile(&mut Vec::from_iter(distances), BULK).unwrap_or(0.0);
        // With most rows on the medoids, no scale tells an outlier from a cluster.
        let lower = if bulk > 0.0 { CAP * bulk } else { cap };
        if round > 0 && !(lower < 0.75 * cap) {
            break;
        }
        (swaps, cap) = (Swaps::new(sample, swaps.medoids, lower, control)?, lower);
        swaps.descend(&candidates, usize::MAX, 4)?;
    }
    Ok(swaps.medoids)
}

/// Moves each centre that has changed, and has rows, to their median.
fn move_centers<'a>(
    rows: &Rows,
    members: impl Iterator<Item = (&'a [u32], bool)>,
    centers: &mut Points,
    control: &Control,
) -> Result<()> {
    /// The axes that are read together: a cache line of each row.
    const AXES: usize = 8;
    let clusters = members.zip(centers.values_mut().chunks_mut(rows.width()));
    let clusters = clusters.filter(|((own, has_changed), _)| *has_changed && !own.is_empty());
    let tasks = Vec::from_iter(clusters.flat_map(|((own, _), center)| {
        blocks(0..rows.width(), AXES).zip(center.chunks_mut(AXES)).map(move |task| (own, task))
    }));
    control.map(8 * rows.len() * rows.width(), tasks.into_iter(), |(own, (axes, out))| {
        let mut columns = vec![0.0; own.len() * axes.len()];
        for (at, &row) in own.iter().enumerate() {
            rows.prefetch(own[(at + 16).min(own.len() - 1)] as usize);
            let row = rows.row(row as usize);
            axes.clone()
                .enumerate()
                .for_each(|(column, axis)| columns[column * own.len() + at] = row.at(axis));
        }
        let weights = || own.iter().map(|&row| rows.weight(row as usize));
        let is_even = weights().all(|weight| weight == rows.weight(own[0] as usize));
        for (out, column) in out.iter_mut().zip(columns.chunks_mut(own.len())) {
            *out = match is_even {
                true => median(column),
                false => {
                    weighted_median(&mut Vec::from_iter(column.iter().copied().zip(weights())))
                }
            };
        }
        Ok(())
    })?;
    Ok(())
}

impl BatchMethod for Medians {
    type Fitted = Prototypes;

    fn fit(
        &self,
        chunk: Chunk,
        _: Option<&Extents>,
        control: &Control,
    ) -> Result<(Prototypes, Vec<Label>)> {
        let (metric, height) = (Metric::Manhattan, chunk.matrix.height);
        check_size(height)?;
        let rows = Rows::to_fit(chunk.matrix, chunk.weights, metric, control)?;
        ensure_memory(100.0 * height as f64, "a fit of these rows", "use partial_fit")?;
        let weights = (0..height).map(|row| (row as u32, rows.weight(row)));
        let (members, weights): (Vec<_>, Vec<_>) =
            weights.filter(|(_, weight)| *weight > 0.0).unzip();
        let (count, clusters) = (members.len(), self.clusters);
        check_count(count, clusters)?;

        let (cloud, random) = (Cloud::new(&rows, metric, control)?, &mut Random::new(self.seed));
        let points =
            Population { source: Source::Points(&cloud), rows: &members, weights: &weights };
        let runs = if let Start::Given(_) = self.start { 1 } else { self.runs };
        let (centers, iterations) = least_by(runs, |_| {
            self.descend(&rows, self.begin(&rows, points, random, control)?, control)
        })?;
        let centers =
            Cloud::new(&Rows::of_points(&centers, None), metric, control)?.part(0..clusters);
        Prototypes::new((Some(centers), Vec::new()), iterations, chunk, control)
    }

    fn within(&self, points: usize, _: f64) -> Self {
        let start = if points < self.clusters { Start::Robust } else { self.start.clone() };
        Self { clusters: self.clusters.min(points), start, runs: self.runs.max(1), ..self.clone() }
    }

    /// Subclusters are round, whatever metric clusters them.
    fn manner(&self) -> Manner {
        Manner {
            count: Some(self.clusters),
            grain: Grain::Sample,
            needs_real_rows: true,
            has_own_spread: true,
            ..Manner::of(Some(Metric::Euclidean))
        }
    }

    fn is_sound(fitted: &Prototypes) -> bool {
        fitted.is_sound()
    }
}
