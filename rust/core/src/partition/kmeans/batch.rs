//! Fits to a whole matrix.
//!
//! A fit from our own seeding alternates Lloyd's iteration with repair, until repair finds no move
//! or has had its few turns. A fit from given centres is Lloyd's iteration alone.

use std::sync::Arc;

use super::patience::Patience;
use super::repair::{Bar, Repair};
use super::steps::add_rows;
use super::{Codebook, Init, KMeans, Method, MiniBatches, Settings};
use crate::base::{Control, Gatherer, Points, Random, Result, Sampler};
use crate::distance::{Centers, Repeats, Rows, exact};
use crate::partition::Seeding;
use crate::partition::lloyd::{ITERATIONS, Solution, variance};
use crate::partition::seeding::least_by;
use crate::stream::{Chunk, Clock, Cluster, Outcome};

const MOST_REPAIRS: usize = 4;

struct Fit {
    solution: Solution,
    clusters: Vec<Cluster>,
    steps: u64,
}

impl KMeans {
    pub(super) fn fit_online(&mut self, rows: &Rows, control: &Control) -> Result<Vec<u32>> {
        let timed = self.clock.set_aside_duration();
        let labels = self.learn_rows(rows, None, control)?;
        self.clock.take_up(timed, rows.len());
        self.codebook_mut().iterations = 1;
        Ok(labels)
    }

    pub(super) fn fit_batch(&mut self, rows: &Rows, control: &Control) -> Result<Vec<u32>> {
        let mut random = Random::new(self.settings.seed);
        let fit = match self.settings.method {
            Method::MiniBatch(batches) => {
                self.descend_in_batches(rows, batches, &mut random, control)?
            }
            // A given start follows scikit-learn, where an empty cluster takes only one of equal rows.
            _ if self.settings.init.is_given() => self.best_descent(rows, &mut random, control)?,
            _ => self.descend_by_kinds(rows, &mut random, control)?,
        };
        self.keep(fit, rows, control)
    }

    fn best_descent(&self, rows: &Rows, random: &mut Random, control: &Control) -> Result<Fit> {
        least_by(self.settings.init.starts(), |index| {
            let fit = self.descend(rows, self.start(index, rows, random, control)?, control)?;
            Ok((fit.solution.cost(), fit))
        })
    }

    /// The same with one row of each kind, if most rows are repeats.
    fn descend_by_kinds(&self, rows: &Rows, random: &mut Random, control: &Control) -> Result<Fit> {
        let repeats = Repeats::if_common(rows.matrix(), control)?;
        let Some(repeats) = repeats.filter(|it| it.firsts.len() > self.settings.clusters) else {
            return self.best_descent(rows, random, control);
        };
        let (weights, mut space) =
            (repeats.weights(|row| rows.given_weight(row)), Gatherer::default());
        let kinds = rows.select((&repeats.firsts, Some(&weights)), &mut space, control)?;
        let mut fit = self.best_descent(&kinds, random, control)?;
        fit.solution.labels = repeats.by_row(&fit.solution.labels);
        Ok(fit)
    }

    /// A fit whose centres `refine` decides, starting from the given ones or those of k-means.
    pub fn fit_through(
        &mut self,
        chunk: Chunk,
        control: &Control,
        refine: impl FnOnce(&Rows, Points) -> Result<Points>,
    ) -> Result<Outcome> {
        let rows = self.admit_batch(chunk, control)?;
        let start = match self.settings.init {
            Init::Given(_) => self.settings.given_start(0)?,
            Init::Seeded { .. } => self.find_centers(&rows, control)?,
        };
        let solution = self.settings.iterations(0).run(&rows, refine(&rows, start)?, control)?;
        let mut clusters = summarise(&rows, &solution, control)?;
        clusters.iter_mut().for_each(Cluster::put_off_review);
        let fit = Fit { clusters, solution, steps: 0 };
        let labels = self.keep(fit, &rows, control)?;
        Ok(self.outcome(&rows, labels))
    }

    fn find_centers(&self, rows: &Rows, control: &Control) -> Result<Points> {
        let start = self.start(0, rows, &mut Random::new(self.settings.seed), control)?;
        Ok(self.descend(rows, start, control)?.solution.centers.points().clone())
    }

    /// Makes a fit the state, and returns its labels.
    fn keep(&mut self, fit: Fit, rows: &Rows, control: &Control) -> Result<Vec<u32>> {
        let Fit { solution, clusters, steps } = fit;
        let mut codebook = Codebook::new(solution.centers, self.settings.metric);
        codebook.inertia = codebook.inertia_of(rows, &solution.labels, control)?;
        (codebook.iterations, codebook.steps) = (solution.iterations, steps);
        self.adopt(codebook, clusters, rows.len());
        Ok(solution.labels)
    }

    /// Begins with the result of a fit of so many rows.
    pub(super) fn adopt(
        &mut self,
        mut codebook: Codebook,
        mut clusters: Vec<Cluster>,
        seen: usize,
    ) {
        for (label, cluster) in clusters.iter_mut().enumerate() {
            codebook.record_size(label, cluster);
            cluster.has_changed = false;
        }
        (self.clusters, self.codebook) = (clusters, Arc::new(codebook));
        self.clock.hold(seen);
        self.schedule.seen = seen as u64;
        self.schedule.plan_overhaul(self.clock.horizon(), self.clusters.len());
        self.report_births();
    }

    fn descend(&self, rows: &Rows, mut start: Points, control: &Control) -> Result<Fit> {
        let Settings { max_iterations, metric, .. } = self.settings;
        if self.settings.init.is_given() {
            control.report(ITERATIONS, 0, None);
            let solution = self.settings.iterations(max_iterations).run(rows, start, control)?;
            let mut clusters: Vec<_> =
                solution.centers.points().iter().map(Cluster::empty_at).collect();
            clusters
                .iter_mut()
                .zip(solution.totals.iter())
                .for_each(|(cluster, all)| cluster.insert(all));
            return Ok(Fit { steps: solution.iterations as u64, solution, clusters });
        }
        // Misplaced centres show early, and converging around them is wasted. But a look costs a
        // summary of all rows, which is worth many iterations when centres are few.
        let early_look = 10 + 500 / start.len();
        let (mut spent, mut repairs) = (0, 0);
        loop {
            let limit = if spent == 0 { early_look } else { max_iterations };
            let lloyd = self.settings.iterations(limit.min(max_iterations - spent));
            control.report(ITERATIONS, spent, None);
            let mut solution = lloyd.run(rows, start, control)?;
            spent += solution.iterations;
            solution.iterations = spent;
            let mut clusters = summarise(rows, &solution, control)?;
            let may_go_on = spent < max_iterations && repairs < MOST_REPAIRS;
            control.report("repairs", repairs, None);
            let has_moved = may_go_on
                && Repair::new(&mut clusters, metric, Bar::LOWEST, control).review_all()?;
            if !has_moved && (solution.has_converged || !may_go_on) {
                control.report(ITERATIONS, spent, None);
                return Ok(Fit { solution, clusters, steps: spent as u64 });
            }
            repairs += 1;
            start = metric
                .centers_of(rows.width(), clusters.iter().map(|cluster| cluster.total().mean));
        }
    }

    /// The start with the least cost, as judged on the rows that seeding may look at.
    pub(super) fn best_start(
        &self,
        rows: &Rows,
        random: &mut Random,
        control: &Control,
    ) -> Result<Points> {
        let sample;
        let rows = match self.settings.method {
            Method::MiniBatch(MiniBatches { seeding_size, .. }) if seeding_size < rows.len() => {
                let sampler = Sampler::new(rows.len(), |row| rows.weight(row));
                sample = rows.gather(sampler.draw(seeding_size, random));
                &Rows::of_points(&sample, None)
            }
            _ => rows,
        };
        match self.settings.init.starts() {
            1 => self.start(0, rows, random, control),
            starts => least_by(starts, |index| {
                let start = self.start(index, rows, random, control)?;
                Ok((self.settings.iterations(0).run(rows, start.clone(), control)?.cost(), start))
            }),
        }
    }

    /// Streams random batches until they stop improving, then takes one step over all rows.
    fn descend_in_batches(
        &self,
        rows: &Rows,
        batches: MiniBatches,
        random: &mut Random,
        control: &Control,
    ) -> Result<Fit> {
        let mut stream = Self::new(self.settings.clone(), Clock::default())?;
        stream.begin(self.best_start(rows, random, control)?, rows.magnitude());
        stream.schedule.pause(self.settings.clusters);

        let sampler = Sampler::new(rows.len(), |row| rows.weight(row));
        let (size, mut space) = (batches.size.min(rows.len()), Gatherer::default());
        let mut patience = Patience::new(batches, rows.len(), self.settings.max_iterations);
        while patience.lasts() {
            let before = stream.codebook.centers().clone();
            let drawn = Vec::from_iter(sampler.draw(size, random).map(|row| row as u64));
            stream.learn_rows(&rows.select((&drawn, None), &mut space, control)?, None, control)?;
            stream.events.clear();
            patience.note(stream.codebook.inertia);
            control.report("batches", stream.codebook.steps as usize, None);
            if self.settings.tolerance > 0.0 {
                let shift = exact::between(before.values(), stream.codebook.centers().values());
                let totals = stream.clusters.iter().map(Cluster::total);
                if shift <= self.settings.tolerance * variance(rows.width(), totals) {
                    break;
                }
            }
        }
        let mut solution =
            self.settings.iterations(1).run(rows, stream.codebook.centers().clone(), control)?;
        let steps = stream.codebook.steps;
        solution.iterations = (steps as usize * size).div_ceil(rows.len());
        Ok(Fit { clusters: summarise(rows, &solution, control)?, solution, steps })
    }
}

/// The centres of a default fit. Some row must have weight, and centres repeat if too few do.
pub fn centers(
    rows: &Rows,
    count: usize,
    random: &mut Random,
    control: &Control,
) -> Result<Points> {
    let init = Init::Seeded { seeding: Seeding::PlusPlus, starts: 1 };
    let settings = Settings::lloyd(count.min(rows.len()), init, random.seed());
    let found = KMeans::new(settings, Clock::default())?.find_centers(rows, control)?;
    Ok(Points::collect(rows.width(), found.iter().cycle().take(count)))
}

/// The clusters of a solution, each with a summary of its rows.
pub(super) fn summarise(
    rows: &Rows,
    solution: &Solution,
    control: &Control,
) -> Result<Vec<Cluster>> {
    let centers: &Centers = &solution.centers;
    let mut clusters: Vec<_> = centers.points().iter().map(Cluster::empty_at).collect();
    add_rows(&mut clusters, rows, 0, &solution.labels, |row| rows.weight(row), control)?;
    Ok(clusters)
}
