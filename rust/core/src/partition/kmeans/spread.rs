//! Lloyd's iteration on a [`Table`], with the result that it has on one matrix of all the rows.
//!
//! They part only if a row that refills an empty cluster had nearly all the weight of its own, which
//! then counts as empty for an iteration.

use serde::{Deserialize, Serialize};

use super::batch::summarise;
use super::{Codebook, KMeans};
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Points, Result, require};
use crate::distance::{Centers, Metric, Rows};
use crate::partition::empty::{empty_among, farthest_rows, keep_farthest};
use crate::partition::lloyd::{ITERATIONS, Lloyd, Solution, variance};
use crate::stream::{Cluster, Event, Moments, Question, Stock, Table};

/// Asks for the moments of the rows that are nearest to each centre.
#[derive(Serialize, Deserialize)]
pub struct Members {
    centers: Points,
    metric: Metric,
}

impl Members {
    fn assign(&self, rows: &Rows, control: &Control) -> Result<Solution> {
        Error::unless_width(rows.width(), self.centers.width())?;
        let lloyd = Lloyd { metric: self.metric, max_iterations: 0, tolerance: 0.0 };
        lloyd.run(rows, self.centers.clone(), control)
    }
}

impl Question for Members {
    const NAME: &str = "members";
    type Answer = Moments;

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Moments> {
        Ok(self.assign(rows, control)?.totals)
    }

    fn merge(&self, ours: &mut Moments, theirs: Moments) -> Result<()> {
        ours.merge(&theirs);
        Ok(())
    }

    fn metric(&self) -> Metric {
        self.metric
    }
}

/// Asks for so many of the rows that are farthest from their centres, to fill empty clusters.
#[derive(Serialize, Deserialize)]
pub struct Farthest(Members, usize);

#[derive(Clone, Serialize, Deserialize)]
pub struct Stray {
    squared: f64,
    label: usize,
    weight: f64,
    point: Points,
}

impl Question for Farthest {
    const NAME: &str = "farthest";
    type Answer = Vec<Stray>;

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Vec<Stray>> {
        let labels = self.0.assign(rows, control)?.labels;
        let stray = |(squared, row): (f64, usize)| {
            let (label, weight) = (labels[row] as usize, rows.weight(row));
            Stray { squared, label, weight, point: rows.gather([row]) }
        };
        Ok(farthest_rows(rows, &self.0.centers, &labels, self.1, control)?
            .into_iter()
            .map(stray)
            .collect())
    }

    fn merge(&self, ours: &mut Vec<Stray>, theirs: Vec<Stray>) -> Result<()> {
        ours.extend(theirs);
        let kept = keep_farthest(ours.iter().map(|stray| stray.squared).zip(0..).collect(), self.1);
        *ours = kept.into_iter().map(|(_, at)| ours[at].clone()).collect();
        Ok(())
    }

    fn metric(&self) -> Metric {
        self.0.metric
    }
}

/// Asks for each cluster with a summary of its rows, and for the inertia.
#[derive(Serialize, Deserialize)]
pub struct Summaries(Members);

impl Question for Summaries {
    const NAME: &str = "summaries";
    type Answer = (Vec<Cluster>, f64);

    fn answer(&self, rows: &Rows, control: &Control) -> Result<Self::Answer> {
        let solution = self.0.assign(rows, control)?;
        let clusters = summarise(rows, &solution, control)?;
        let codebook = Codebook::new(solution.centers, self.0.metric);
        Ok((clusters, codebook.inertia_of(rows, &solution.labels, control)?))
    }

    fn merge(&self, ours: &mut Self::Answer, theirs: Self::Answer) -> Result<()> {
        for (ours, theirs) in ours.0.iter_mut().zip(&theirs.0) {
            theirs.summary().parts().iter().for_each(|part| ours.insert(part));
        }
        ours.1 += theirs.1;
        Ok(())
    }

    fn metric(&self) -> Metric {
        self.0.metric
    }
}

impl KMeans {
    /// Fits from the given centres. The learner must be new.
    pub fn fit_table(&mut self, table: &impl Table, control: &Control) -> Result<Vec<Event>> {
        let (lloyd, metric) =
            (self.settings.iterations(self.settings.max_iterations), self.settings.metric);
        self.fit_table_through(table, control, |start, stock| {
            let mut centers = Centers::new(start, stock.magnitude);
            for iteration in 1..=lloyd.max_iterations {
                let members = || Members { centers: centers.points().clone(), metric };
                let mut totals = table.ask(members(), control)?;
                let least_shift = lloyd.tolerance * variance(stock.width, totals.iter());
                let empty = empty_among(totals.weights());
                let has_relocated = !empty.is_empty()
                    && relocate(
                        &mut totals,
                        &table.ask(Farthest(members(), empty.len()), control)?,
                        &empty,
                        metric,
                    );
                let shift: f64 =
                    lloyd.move_centers(&mut centers, &totals, has_relocated).iter().sum();
                control.report(ITERATIONS, iteration, None);
                // The same labels give the same means, bit for bit, so the shift is then zero.
                if shift <= least_shift {
                    return Ok((centers.points().clone(), iteration));
                }
            }
            Ok((centers.points().clone(), lloyd.max_iterations))
        })
    }

    /// A fit whose centres and iterations `refine` decides, starting from the given centres.
    pub fn fit_table_through(
        &mut self,
        table: &impl Table,
        control: &Control,
        refine: impl FnOnce(Points, Stock) -> Result<(Points, usize)>,
    ) -> Result<Vec<Event>> {
        let metric = self.settings.metric;
        require!(self.settings.init.given().len() == 1, "this fit needs one array of centres");
        let stock = Stock::of(table, metric, control)?;
        self.settings.check_count(stock.rows)?;
        self.settings.check_starts(stock.width)?;
        let (centers, iterations) = refine(self.settings.given_start(0)?, stock)?;

        let members = Members { centers: centers.clone(), metric };
        let (mut clusters, inertia) = table.ask(Summaries(members), control)?;
        clusters.iter_mut().for_each(Cluster::put_off_review);
        let codebook = Codebook::new(Centers::new(centers, stock.magnitude), metric);
        let (steps, is_float32) = (iterations as u64, stock.is_float32);
        self.adopt(
            Codebook { inertia, iterations, steps, is_float32, ..codebook },
            clusters,
            stock.rows,
        );
        self.magnitude = stock.magnitude;
        Ok(self.finish())
    }
}

/// Moves the strays to the empty clusters, unless all rows are on their centres.
fn relocate(totals: &mut Moments, strays: &[Stray], empty: &[usize], metric: Metric) -> bool {
    let has_strays = strays.first().is_some_and(|first| first.squared > metric.resolution());
    for (Stray { label, weight, point, .. }, &to) in strays.iter().zip(empty).filter(|_| has_strays)
    {
        with_simd!(simd => {
            totals.remove(simd, *label, point[0].into(), *weight);
            totals.add(simd, to, point[0].into(), *weight);
        });
    }
    has_strays
}
