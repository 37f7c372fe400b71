//! The learner for sparse rows: its state, and the upkeep that all its updates share.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SparseCodebook;
use super::batch::Batch;
use super::lloyd::Seats;
use super::shoot::Shoots;
use super::versions::Versions;
use crate::base::{Control, Error, Input, Result, ensure_memory};
use crate::distance::sparse::{SparsePoints, SparseRows, Workspace};
use crate::distance::{Metric, OCTET, check_resolution, check_weight};
use crate::partition::kmeans::schedule::Schedule;
use crate::partition::kmeans::{KMeans, Method, Settings};
use crate::stream::{
    Chunk, Clock, Cluster, Event, EventKind, Label, Labels, Lapse, Learner, Outcome, Predictor,
    Time, check_widths, same_kind,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseKMeans {
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    pub(super) schedule: Schedule,
    /// From the first row with weight on.
    pub(super) codebook: Option<Versions>,
    /// From the first row that is streamed on, if centres may jump.
    pub(super) shoots: Option<Shoots>,
    magnitude: f64,
    /// Those of the call under way.
    #[serde(skip)]
    pub(super) events: Vec<Event>,
}

impl SparseKMeans {
    pub(super) fn new(settings: Settings, clock: Clock) -> Self {
        let (schedule, codebook, shoots, magnitude, events) = Default::default();
        Self { settings, clock, schedule, codebook, shoots, magnitude, events }
    }

    /// Goes on from a dense model, without its summaries.
    pub fn of_dense(dense: &KMeans) -> Result<Self> {
        let totals = dense.clusters.iter().map(Cluster::total);
        let codebook = (!dense.clusters.is_empty())
            .then(|| SparseCodebook::of_groups(&dense.codebook, dense.settings.clusters, totals));
        Ok(Self {
            codebook: codebook.transpose()?.map(Versions::new),
            schedule: dense.schedule.clone(),
            magnitude: dense.magnitude,
            ..Self::new(dense.settings.clone(), dense.clock.clone())
        })
    }

    pub(super) fn means(&self) -> &SparsePoints {
        &self.codebook.as_ref().expect("the model has begun").means
    }

    /// Checks everything about a chunk but its timestamps.
    fn admit<'a>(&self, chunk: Chunk<'a, Input>, control: &Control) -> Result<SparseRows<'a>> {
        let (input, clusters) = (chunk.matrix, self.settings.clusters);
        match &self.codebook {
            Some(codebook) => Error::unless_width(input.width(), codebook.width())?,
            None if input.height() > 0 => self.settings.check_starts(input.width())?,
            None => {}
        }
        let rows = SparseRows::new(input, chunk.weights, self.settings.metric, control)?;
        check_resolution(rows.magnitude().max(self.magnitude))?;
        let known = self.codebook.as_ref().map_or(0, |codebook| codebook.means.columns());
        // One row brings few columns, and asking costs more than learning it.
        if known == 0 || rows.len() > 1 {
            let is_given = known == 0 && !self.settings.init.given().is_empty();
            let entries = if is_given { rows.width } else { known + rows.entries() };
            SparsePoints::ensure_room(rows.width, clusters, entries, 4.0)?;
        }
        Ok(rows)
    }

    pub(super) fn ensure_room_to_stream(&self) -> Result<()> {
        let needs_shoots = self.settings.relocates && self.shoots.is_none();
        let pairs = if needs_shoots { (self.settings.clusters as f64).powi(2) } else { 0.0 };
        ensure_memory(16.0 * pairs, "a stream of sparse rows", "use fewer clusters")
    }

    pub(super) fn adopt(&mut self, codebook: SparseCodebook) {
        let born = (0..codebook.count()).filter(|&label| codebook.sizes[label].weight > 0.0);
        let born = Vec::from_iter(born);
        self.codebook = Some(Versions::new(codebook));
        born.into_iter().for_each(|label| self.report(EventKind::Born, label, None));
    }

    /// An event has no centre, which would be as large as the rows are wide.
    pub(super) fn report(&mut self, kind: EventKind, label: usize, absorbed: Option<usize>) {
        let weight = self.codebook.as_ref().map_or(0.0, |it| it.sizes[label].weight);
        self.events.push(Event {
            kind,
            cluster: label as Label,
            others: absorbed.into_iter().map(|label| label as Label).collect(),
            time: self.clock.now(),
            weight: weight / self.clock.unit(),
            center: Vec::new(),
        });
    }

    /// Applies what a move of the clock asks for.
    pub(super) fn age(&mut self, lapse: Lapse) {
        let (Some(factor), Some(codebook)) = (lapse.rescale, &mut self.codebook) else {
            return;
        };
        self.shoots.iter_mut().for_each(|shoots| shoots.fade(factor));
        let mut dead = Vec::new();
        for (label, size) in codebook.edit().sizes.iter_mut().enumerate() {
            let before = std::mem::replace(size, size.times(factor));
            dead.extend((before.weight > 0.0 && size.weight == 0.0).then_some(label));
        }
        dead.into_iter().for_each(|label| self.report(EventKind::Died, label, None));
    }

    /// Ends a call, and returns its events.
    fn finish(&mut self) -> Vec<Event> {
        if let Some(codebook) = self.codebook.as_mut().map(Versions::edit) {
            codebook.unit = self.clock.unit();
        }
        std::mem::take(&mut self.events)
    }

    fn outcome(&mut self, input: Input, rows: &SparseRows, seats: Seats) -> Outcome {
        self.magnitude = self.magnitude.max(rows.magnitude());
        if let Some(codebook) = self.codebook.as_mut().map(Versions::edit) {
            codebook.is_float32 &= input.is_float32();
        }
        let labels = seats.into_iter().map(|(label, _)| label as i32).collect();
        Outcome { labels: Labels::Short(labels), events: self.finish() }
    }

    pub fn cycles_for(&self, input: Input) -> usize {
        let clusters = self.settings.clusters;
        let is_ready = self.shoots.is_some() || !self.settings.relocates && self.codebook.is_some();
        let each = 8 * clusters.div_ceil(OCTET) + 30;
        if is_ready {
            (input.entries() + 16 * input.height()).saturating_mul(each)
        } else {
            usize::MAX
        }
    }

    pub fn fit_input(&mut self, chunk: Chunk<Input>, control: &Control) -> Result<Outcome> {
        self.settings.check_count(chunk.matrix.height())?;
        let rows = self.admit(chunk, control)?;
        let weights = Vec::from_iter((0..rows.len()).map(|row| rows.weight(row)));
        check_weight(weights.iter().any(|it| *it > 0.0), rows.metric == Metric::Cosine)?;
        let batch = Batch { settings: &self.settings, rows: &rows, weights: &weights, control };
        let (fit, seats) = match self.settings.method {
            Method::Lloyd => batch.descend(self.settings.max_iterations)?,
            Method::MiniBatch(batches) => batch.descend_in_batches(batches)?,
            Method::Online => {
                self.ensure_room_to_stream()?;
                let timed = self.clock.set_aside_duration();
                let seats = self.learn_rows(&rows, None, control)?;
                self.clock.take_up(timed, rows.len());
                self.codebook.iter_mut().for_each(|it| it.edit().iterations = 1);
                return Ok(self.outcome(chunk.matrix, &rows, seats));
            }
        };
        let codebook = fit.finish(&seats, control)?;
        self.clock.hold(rows.len());
        self.schedule.seen = rows.len() as u64;
        self.adopt(codebook);
        Ok(self.outcome(chunk.matrix, &rows, seats))
    }

    pub fn learn_input(&mut self, chunk: Chunk<Input>, control: &Control) -> Result<Outcome> {
        let rows = self.admit(chunk, control)?;
        if rows.is_empty() {
            return Ok(Outcome { labels: Labels::Short(Vec::new()), events: Vec::new() });
        }
        self.ensure_room_to_stream()?;
        self.clock.admit(chunk.timestamps, rows.len())?;
        let seats = self.learn_rows(&rows, chunk.timestamps, control)?;
        Ok(self.outcome(chunk.matrix, &rows, seats))
    }
}

impl Learner for SparseKMeans {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.codebook.as_ref().map(|codebook| codebook.current.clone() as _)
    }

    fn seen(&self) -> u64 {
        self.schedule.seen
    }

    fn cycles(&self, chunk: Chunk) -> usize {
        self.cycles_for(Input::Dense(chunk.matrix))
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.fit_input(chunk.with(Input::Dense(chunk.matrix)), control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.learn_input(chunk.with(Input::Dense(chunk.matrix)), control)
    }

    fn advance(&mut self, now: Time, _: &Control) -> Result<Vec<Event>> {
        let lapse = self.clock.advance(now)?;
        self.schedule.note(lapse, self.settings.clusters);
        self.age(lapse);
        Ok(self.finish())
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some(theirs) = &other.codebook else {
            self.schedule.seen += other.schedule.seen;
            return Ok(Vec::new());
        };
        check_widths(self.codebook.as_ref().map(|ours| ours.width()), theirs.width())?;
        self.ensure_room_to_stream()?;
        let (lapse, factor) = self.clock.merge(&other.clock)?;
        self.age(lapse);
        self.schedule.seen += other.schedule.seen;
        self.magnitude = self.magnitude.max(other.magnitude);
        if self.codebook.is_none() {
            let sizes = theirs.sizes.iter().map(|size| size.times(factor)).collect();
            self.adopt(SparseCodebook { sizes, ..SparseCodebook::clone(theirs) });
            return Ok(self.finish());
        }
        self.make_room(theirs.width());
        // Each of their clusters then starts a shoot, which holds it whole.
        self.shoots.iter_mut().for_each(Shoots::forget);
        for (label, size) in theirs.sizes.iter().map(|size| size.times(factor)).enumerate() {
            control.check()?;
            if size.weight > 0.0 {
                self.add(theirs.means.point(label).as_row(), size, &mut Workspace::default());
            }
        }
        self.codebook.iter_mut().for_each(|it| it.edit().is_float32 &= theirs.is_float32);
        Ok(self.finish())
    }

    fn is_sound(&self) -> bool {
        let is_sound = |SparseCodebook { means, sizes, steps, .. }: &SparseCodebook| {
            *steps < 1 << 62
                && (means.count() == self.settings.clusters
                    && (1..=means.count()).contains(&sizes.len()))
                && self.shoots.as_ref().is_none_or(|shoots| shoots.is_sound(means))
        };
        (self.settings.is_sound() && self.clock.is_sound() && self.schedule.is_sound())
            && self.codebook.as_deref().map_or(self.shoots.is_none(), is_sound)
    }
}
