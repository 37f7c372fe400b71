//! Starts, and fits to a whole sparse matrix.

use super::SparseKMeans;
use super::lloyd::{Members, Seats, least_shift};
use crate::base::{Control, Input, Masses, Random, Result, Sampler};
use crate::distance::sparse::{SparsePoints, SparseRows};
use crate::partition::Seeding;
use crate::partition::bounds::UNASSIGNED;
use crate::partition::kmeans::patience::Patience;
use crate::partition::kmeans::{Init, MiniBatches, Settings};
use crate::partition::lloyd::ITERATIONS;
use crate::partition::seeding::least_by;
use crate::stream::Clock;

/// Some of the rows must have weight.
pub struct Batch<'a> {
    pub settings: &'a Settings,
    pub rows: &'a SparseRows<'a>,
    pub weights: &'a [f64],
    pub control: &'a Control<'a>,
}

impl<'a> Batch<'a> {
    /// The best result of all starts, after at most so many iterations.
    pub fn descend(&self, iterations: usize) -> Result<(Members<'a>, Seats)> {
        let mut random = Random::new(self.settings.seed);
        least_by(self.settings.init.starts(), |index| {
            let fit = self.iterate(self.start(index, &mut random)?, iterations)?;
            Ok((fit.0.codebook.inertia, fit))
        })
    }

    fn iterate(&self, start: SparsePoints, iterations: usize) -> Result<(Members<'a>, Seats)> {
        self.control.report(ITERATIONS, 0, None);
        let members = Members::new(start, self.rows, self.weights);
        members.iterate(self.settings.iterations(iterations), self.control)
    }

    /// Streams random batches until they stop improving, then takes one step over all rows.
    pub fn descend_in_batches(&self, batches: MiniBatches) -> Result<(Members<'a>, Seats)> {
        let Self { settings, rows, weights, control } = *self;
        let (mut random, sampler) =
            (Random::new(settings.seed), Sampler::new(rows.len(), |row| weights[row]));
        let mut stream = SparseKMeans::new(settings.clone(), Clock::default());
        if batches.seeding_size < rows.len() {
            let sample = rows.select(sampler.draw(batches.seeding_size, &mut random));
            stream.begin(Batch { rows: &sample, weights: &vec![1.0; sample.len()], ..*self })?;
        } else {
            stream.begin(Batch { ..*self })?;
        }
        let (size, mut steps) = (batches.size.min(rows.len()), 0);
        let mut patience = Patience::new(batches, rows.len(), settings.max_iterations);
        let (least, mut has_converged) = (least_shift(rows, weights, settings.tolerance), false);
        while patience.lasts() && !has_converged {
            let before = (least > 0.0).then(|| stream.means().fork(None));
            let drawn = sampler.draw(size, &mut random).map(|row| rows.row(row));
            patience.note(stream.learn_sample(drawn, control)?);
            has_converged = before.is_some_and(|before| {
                let shift = |at| stream.means().between(before.point(at).as_row(), at, 1.0);
                (0..settings.clusters).map(shift).sum::<f64>() <= least
            });
            steps += 1;
            control.report("batches", steps, None);
        }
        let (mut fit, seats) = self.iterate(stream.means().fork(None), 1)?;
        let codebook = &mut fit.codebook;
        (codebook.iterations, codebook.steps) = ((steps * size).div_ceil(rows.len()), steps as u64);
        Ok((fit, seats))
    }

    fn start(&self, index: usize, random: &mut Random) -> Result<SparsePoints> {
        let Self { settings: Settings { clusters, init, .. }, rows, weights, control } = *self;
        let seeding = match init {
            Init::Seeded { seeding, .. } => *seeding,
            Init::Given(starts) => {
                let given = Input::Dense(starts[index].as_matrix());
                return Ok(points_at(
                    &SparseRows::new(given, None, rows.metric, control)?,
                    0..*clusters,
                ));
            }
        };
        let chosen = match seeding {
            Seeding::PlusPlus => self.plus_plus(random)?,
            _ => random.distinct(rows.len(), |row| weights[row], *clusters),
        };
        let points = points_at(rows, (0..*clusters).map(|at| chosen[at % chosen.len()]));
        if seeding != Seeding::RandomPartition {
            return Ok(points);
        }
        let mut members = Members::new(points, rows, weights);
        let part =
            |&weight: &f64| if weight > 0.0 { random.below(*clusters) as u32 } else { UNASSIGNED };
        members.take(weights.iter().map(part).collect(), control)?;
        Ok(members.codebook.means)
    }

    /// Greedy k-means++. There are fewer rows than clusters if all others coincide with those.
    fn plus_plus(&self, random: &mut Random) -> Result<Vec<usize>> {
        let Self { settings: Settings { clusters, .. }, rows, weights, control } = *self;
        let (mut costs, mut chosen) = (vec![f64::INFINITY; rows.len()], Vec::new());
        let mut masses: Masses = weights.iter().copied().collect();
        while chosen.len() < *clusters {
            control.report("seeds", chosen.len(), *clusters);
            let trials = if chosen.is_empty() { 1 } else { 2 + (*clusters as f64).ln() as usize };
            let drawn = Vec::from_iter((0..trials).map_while(|_| random.pick(&masses)));
            if drawn.is_empty() {
                break;
            }
            let candidates = points_at(rows, drawn.iter().copied());
            let lowered =
                control.map(4 * rows.entries(), SparseRows::tasks(rows.len()), |task| {
                    let mut lowered = Vec::with_capacity(task.len() * trials);
                    candidates.measure_all((rows, task), trials, |row, squares| {
                        lowered.extend(squares.iter().map(|squared| squared.min(costs[row])));
                    });
                    Ok(lowered)
                })?;
            let costs_with = |trial: usize| lowered.iter().flatten().skip(trial).step_by(trials);
            let masses_with =
                |trial| costs_with(trial).zip(weights).map(|(cost, weight)| cost * weight);
            let best = least_by(trials, |trial| Ok((masses_with(trial).sum(), trial)))?;
            chosen.push(drawn[best]);
            (costs, masses) = (costs_with(best).copied().collect(), masses_with(best).collect());
        }
        Ok(chosen)
    }
}

fn points_at(rows: &SparseRows, chosen: impl ExactSizeIterator<Item = usize>) -> SparsePoints {
    let mut points = SparsePoints::new(rows.width, chosen.len());
    chosen.enumerate().for_each(|(at, row)| points.set(at, rows.row(row)));
    points
}
