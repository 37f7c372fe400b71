//! The learner of fuzzy c-means.
//!
//! A stream adds each row's pulls once. Streaming k-means learns the same rows alongside, and owns
//! the labels: whenever it moves a centre, the pulls are worked out again on its summaries.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FuzzyCenters;
use super::pulls::Pulls;
use crate::base::{Control, Points, Result, require};
use crate::distance::Rows;
use crate::mixture::intake::Intake;
use crate::partition::kmeans::{self, Init, KMeans};
use crate::partition::variance;
use crate::stream::{
    Chunk, Clock, Event, EventKind, Group, Labels, Lapse, Learner, Moments, Outcome, Predictor,
    Table, Time, same_kind,
};

/// The most iterations that a stream spends on its early rows or its summaries at once.
const STREAM_ITERATIONS: usize = 50;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub clusters: usize,
    /// The exponent `m`.
    pub fuzziness: f64,
    pub max_iterations: usize,
    /// Stop once all centres together move by this share of a feature's typical deviation.
    pub tolerance: f64,
}

type State = (Pulls, Arc<FuzzyCenters>);

impl Settings {
    /// `supports` are as for [`Pulls::draw`].
    fn iterate(
        self,
        start: Points,
        (rows, extents): (&Rows, Option<&[f64]>),
        supports: &[f64],
        control: &Control,
    ) -> Result<State> {
        self.iterate_with(
            start,
            &|centers| Pulls::of(rows, extents, centers, control),
            supports,
            control,
        )
    }

    fn iterate_with(
        self,
        start: Points,
        pulls_on: &dyn Fn(&FuzzyCenters) -> Result<Pulls>,
        supports: &[f64],
        control: &Control,
    ) -> Result<State> {
        let mut centers = FuzzyCenters::at(start, self.fuzziness);
        let mut has_converged = false;
        loop {
            control.report("fuzzy iterations", centers.iterations, None);
            let mut pulls = pulls_on(&centers)?;
            if has_converged || centers.iterations >= self.max_iterations {
                return Ok((pulls, Arc::new(centers)));
            }
            let least = self.tolerance.powi(2) * variance(centers.width(), pulls.moments.iter());
            has_converged = pulls.draw(&mut centers.centers, supports) <= least;
            centers.iterations += 1;
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FuzzyCMeans {
    settings: Settings,
    intake: Intake,
    guide: KMeans,
    /// As many clusters as the guide has.
    state: Option<State>,
}

impl FuzzyCMeans {
    pub fn new(settings: Settings, init: Init, seed: u64, clock: Clock) -> Result<Self> {
        require!(settings.fuzziness > 1.0, "m must be more than 1");
        let guide =
            KMeans::new(kmeans::Settings::lloyd(settings.clusters, init, seed), clock.clone())?;
        Ok(Self { intake: Intake::new(clock, settings.clusters, 8), settings, guide, state: None })
    }

    /// Fits from the given centres. The learner must be new.
    pub fn fit_table(&mut self, table: &impl Table, control: &Control) -> Result<Vec<Event>> {
        let events = self.guide.fit_table_through(table, control, |start, stock| {
            self.intake.hold(stock.rows, stock.magnitude);
            let pulls_on = |centers: &FuzzyCenters| table.ask(centers.clone(), control);
            let state = self.settings.iterate_with(start, &pulls_on, &[], control)?;
            Ok((self.state.insert(state).1.centers.clone(), 0))
        })?;
        Ok(self.finish(events))
    }

    fn width(&self) -> Option<usize> {
        self.state.as_ref().map(|(_, centers)| centers.width())
    }

    /// The weight of each of the guide's clusters, in our unit, if rows fade.
    fn supports(&self) -> Vec<f64> {
        let (clusters, unit) = self.guide.summaries();
        let clusters = if self.intake.clock.fades() { clusters } else { &[] };
        clusters.iter().map(|it| it.total().weight / unit * self.intake.clock.unit()).collect()
    }

    /// Works out the pulls afresh from the guide's centres: on all rows so far if they are at hand,
    /// and otherwise on its summaries.
    fn rebuild(&mut self, all_rows: Option<Rows>, control: &Control) -> Result<()> {
        let Some(start) = self.guide.centers().cloned() else {
            return Ok(());
        };
        let max_iterations = self.settings.max_iterations.min(STREAM_ITERATIONS);
        let (settings, supports) = (Settings { max_iterations, ..self.settings }, self.supports());
        let state = if let Some(rows) = self.intake.early_rows().or(all_rows) {
            settings.iterate(start, (&rows, None), &supports, control)?
        } else {
            let (clusters, unit) = self.guide.summaries();
            let parts = clusters.iter().flat_map(|cluster| cluster.summary().parts().iter());
            // There must be a row, even if all have faded.
            let blank = Group { weight: 0.0, mean: &start[0], scatter: 0.0 };
            let mut parts = Moments::collect(start.width(), parts.chain([blank]));
            parts.fade(self.intake.clock.unit() / unit);
            let extents = Vec::from_iter(parts.iter().map(Group::variance));
            let rows = Rows::of_points(parts.means(), Some(parts.weights()));
            settings.iterate(start, (&rows, Some(&extents)), &supports, control)?
        };
        self.state = Some(state);
        Ok(())
    }

    fn age(&mut self, lapse: Lapse) {
        if let (Some(factor), Some((pulls, _))) = (lapse.rescale, &mut self.state) {
            pulls.fade(factor);
        }
    }

    /// Ends a call. The guide's events come to describe our clusters.
    fn finish(&mut self, mut events: Vec<Event>) -> Vec<Event> {
        let Some((pulls, centers)) = &mut self.state else {
            return events;
        };
        let (centers, total) = (Arc::make_mut(centers), pulls.masses.iter().sum::<f64>());
        let sizes = pulls.masses.iter().zip(pulls.moments.iter());
        centers.sizes.clear();
        centers.sizes.extend(sizes.map(|(mass, group)| (*mass, group.variance())));
        centers.unit = self.intake.clock.unit();
        if total > 0.0 {
            centers.partition_coefficient = pulls.squares / total;
        }
        for event in events.iter_mut().filter(|event| event.kind != EventKind::Died) {
            let label = event.cluster as usize;
            event.weight = pulls.masses[label] / centers.unit;
            event.center.copy_from_slice(&centers.centers[label]);
        }
        events
    }

    fn outcome(&mut self, chunk: Chunk, events: Vec<Event>, control: &Control) -> Result<Outcome> {
        let labels = match &self.state {
            Some((_, centers)) => centers.predict(chunk.matrix, control)?,
            None => Labels::Short(vec![-1; chunk.matrix.height]),
        };
        Ok(Outcome { labels, events: self.finish(events) })
    }
}

impl Learner for FuzzyCMeans {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.state.as_ref().map(|(_, centers)| centers.clone() as _)
    }

    fn seen(&self) -> u64 {
        self.intake.seen
    }

    fn cycles(&self, chunk: Chunk) -> usize {
        let (height, width) = (chunk.matrix.height, chunk.matrix.width);
        let rows = 3 * height + STREAM_ITERATIONS * self.intake.fit_due_within(height, width);
        let own = rows.saturating_mul(self.settings.clusters).saturating_mul(width / 4 + 4);
        own.saturating_add(self.guide.cycles(chunk))
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let Outcome { events, .. } = self.guide.fit_through(chunk, control, |rows, start| {
            self.intake.hold(rows.len(), rows.magnitude());
            let state = self.settings.iterate(start, (rows, None), &[], control)?;
            Ok(self.state.insert(state).1.centers.clone())
        })?;
        self.outcome(chunk, events, control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let (rows, times) = (self.intake.admit(chunk, self.width(), control)?, chunk.timestamps);
        let events = self.guide.learn(chunk, control)?.events;
        let count = self.state.as_ref().map(|(pulls, _)| pulls.masses.len());
        let has_moved = !events.is_empty() || count != self.guide.centers().map(Points::len);
        let mut done = 0;
        while done < rows.len() {
            let stride = self.intake.take(&rows, times, done);
            done = stride.range.end;
            self.age(stride.lapse);
            let (supports, is_due) =
                (self.supports(), self.intake.fit_due_within(0, rows.width()) > 0);
            match &mut self.state {
                _ if has_moved && done < rows.len() => {}
                None if has_moved => {
                    let weights = self.intake.weigh(&rows, times, 0..done);
                    self.rebuild(Some(rows.reweighted(0..done, &weights)), control)?;
                }
                Some((pulls, centers)) if !(has_moved || is_due) => {
                    let rows = rows.reweighted(stride.range, &stride.weights);
                    pulls.merge(&Pulls::of(&rows, None, centers, control)?);
                    pulls.draw(&mut Arc::make_mut(centers).centers, &supports);
                }
                _ => self.rebuild(None, control)?,
            }
            self.intake.settle(is_due);
        }
        self.outcome(chunk, events, control)
    }

    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>> {
        let (events, lapse) = (self.guide.advance(now, control)?, self.intake.advance(now)?);
        self.age(lapse);
        Ok(self.finish(events))
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some((pulls, centers)) = &other.state else {
            self.intake.seen += other.intake.seen;
            return Ok(Vec::new());
        };
        let events = self.guide.merge(&other.guide, control)?;
        let (_, factor) = self.intake.merge(&other.intake)?;
        if self.state.is_none() {
            self.state.insert((pulls.clone(), centers.clone())).0.fade(factor);
        } else {
            self.rebuild(None, control)?;
        }
        self.intake.settle(true);
        Ok(self.finish(events))
    }

    fn is_sound(&self) -> bool {
        let is_sound = |((pulls, ours), theirs): (&State, &Points)| {
            let (count, width) = (theirs.len(), theirs.width());
            (pulls.is_sound(count, width) && ours.centers.is_sound(width))
                && [ours.centers.len(), ours.sizes.len()] == [count; 2]
        };
        let (ours, theirs) = (self.state.as_ref(), self.guide.centers());
        (self.guide.is_sound() && self.settings.clusters > 0)
            && (ours.is_some() == theirs.is_some() && ours.zip(theirs).is_none_or(is_sound))
            && self.intake.is_sound(self.settings.clusters, self.width())
    }
}
