//! The learner for sparse rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SparseCodebook;
use super::batch::Batch;
use super::codebook::Size;
use super::lloyd::Seats;
use super::shoot::{Move, Shoots};
use super::versions::Versions;
use crate::base::{Control, Error, Input, Result, ensure_memory};
use crate::distance::sparse::{SparsePoints, SparseRow, SparseRows, Workspace};
use crate::distance::{Metric, OCTET, check_resolution, check_weight};
use crate::partition::kmeans::schedule::Schedule;
use crate::partition::kmeans::{KMeans, Method, Settings};
use crate::stream::{
    Chunk, Clock, Cluster, Event, EventKind, Label, Labels, Lapse, Learner, Outcome, Predictor,
    Time, Timestamps, check_widths, same_kind,
};

/// The iterations that the first chunk of a stream gets, after a seeding.
const FIRST_ITERATIONS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SparseKMeans {
    settings: Settings,
    clock: Clock,
    schedule: Schedule,
    /// From the first row with weight on.
    codebook: Option<Versions>,
    /// From the first row that is streamed on, if centres may jump.
    shoots: Option<Shoots>,
    magnitude: f64,
    /// Those of the call under way.
    #[serde(skip)]
    events: Vec<Event>,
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

    fn ensure_room_to_stream(&self) -> Result<()> {
        let needs_shoots = self.settings.relocates && self.shoots.is_none();
        let pairs = if needs_shoots { (self.settings.clusters as f64).powi(2) } else { 0.0 };
        ensure_memory(16.0 * pairs, "a stream of sparse rows", "use fewer clusters")
    }

    /// Places all centres at once. After a seeding, they have learned the rows.
    pub(super) fn begin(&mut self, batch: Batch) -> Result<bool> {
        self.ensure_room_to_stream()?;
        let is_given = self.settings.init.is_given();
        let (fit, seats) = batch.descend(if is_given { 0 } else { FIRST_ITERATIONS })?;
        let mut codebook = if is_given { fit.codebook } else { fit.settle(&seats, batch.control)? };
        (codebook.iterations, codebook.steps) = (0, 0);
        if is_given {
            self.schedule.pause(codebook.count());
        }
        self.adopt(codebook);
        Ok(!is_given)
    }

    fn adopt(&mut self, codebook: SparseCodebook) {
        let born = (0..codebook.count()).filter(|&label| codebook.sizes[label].weight > 0.0);
        let born = Vec::from_iter(born);
        self.codebook = Some(Versions::new(codebook));
        born.into_iter().for_each(|label| self.report(EventKind::Born, label, None));
    }

    /// An event has no centre, which would be as large as the rows are wide.
    fn report(&mut self, kind: EventKind, label: usize, absorbed: Option<usize>) {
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
    fn age(&mut self, lapse: Lapse) {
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

    fn pass_time(&mut self, times: Option<Timestamps>, rows: std::ops::Range<usize>) {
        let lapse = self.schedule.pass(&mut self.clock, times, rows, self.settings.clusters);
        self.age(lapse);
    }

    fn make_room(&mut self, width: usize) {
        let Settings { clusters, metric, relocates, .. } = self.settings;
        let empty = || SparseCodebook::new(SparsePoints::new(width, clusters), Vec::new(), metric);
        let codebook = self.codebook.get_or_insert_with(|| Versions::new(empty()));
        if relocates && self.shoots.is_none() {
            self.shoots = Some(Shoots::new(codebook));
        }
    }

    /// Adds a row, or the mean of a group, to a cluster, which is a new one while some are
    /// missing. Returns its squared distance from the nearest centre.
    fn add(&mut self, row: SparseRow, size: Size, space: &mut Workspace) -> f64 {
        let Settings { clusters, metric, relocates, .. } = self.settings;
        let codebook = self.codebook.as_mut().expect("there is room").edit();
        let ((nearest, squared), count) = (codebook.nearest(row, space), codebook.count());
        if metric == Metric::Cosine {
            codebook.means.measure_again(row, count, Metric::Euclidean, space);
        }
        let label = match count < clusters && squared > 0.0 {
            true => count,
            // In many dimensions the mean of few rows is far from all others, and would never grow.
            false if metric == Metric::Euclidean && relocates => {
                codebook.cheapest(size, &space.squares)
            }
            false => nearest,
        };
        codebook.sizes.resize(count.max(label + 1), Size::default());
        let before = codebook.sizes[label];
        let to_mean = space.squares.get(label).copied().unwrap_or(0.0);
        let [kept, share] = codebook.sizes[label].absorb(size, to_mean);
        codebook.means.blend(label, kept, row, share);
        let moved = self.shoots.as_mut().and_then(|shoots| {
            let is_due = shoots.grow((label, before), (row, size), &space.squares);
            let may_move = count == clusters && !self.schedule.is_paused();
            (is_due && may_move).then(|| shoots.review(codebook, label))?
        });
        if before.weight == 0.0 {
            self.report(EventKind::Born, label, None);
        }
        if let Some(Move { freed, heir, had_weight }) = moved {
            if had_weight {
                self.report(EventKind::Merged, heir, Some(freed));
            }
            self.report(EventKind::Born, freed, None);
        }
        squared
    }

    /// Learns rows of weight 1 and no age, and returns their cost from before each was learned.
    pub(super) fn learn_sample<'a>(
        &mut self,
        rows: impl Iterator<Item = SparseRow<'a>>,
        control: &Control,
    ) -> Result<f64> {
        let (mut space, mut cost) = (Workspace::default(), 0.0);
        self.make_room(0);
        for row in rows {
            control.check()?;
            self.schedule.seen += 1;
            cost += self.add(row, Size { weight: 1.0, scatter: 0.0 }, &mut space);
        }
        self.events.clear();
        Ok(cost)
    }

    /// Learns a first chunk as a batch, if it has the rows for that. Returns whether it did.
    fn try_begin(
        &mut self,
        rows: &SparseRows,
        times: Option<Timestamps>,
        control: &Control,
    ) -> Result<bool> {
        let (settings, mut clock) = (self.settings.clone(), self.clock.clone());
        clock.pass(times, 0..rows.len());
        let weight = |row| rows.weight(row) * clock.factor(times, row, rows.len());
        let weights = Vec::from_iter((0..rows.len()).map(weight));
        if weights.iter().filter(|weight| **weight > 0.0).count() < settings.rows_to_begin() {
            return Ok(false);
        }
        if !settings.init.is_given() {
            self.pass_time(times, 0..rows.len());
        }
        self.begin(Batch { settings: &settings, rows, weights: &weights, control })
    }

    fn learn_rows(
        &mut self,
        rows: &SparseRows,
        times: Option<Timestamps>,
        control: &Control,
    ) -> Result<Seats> {
        let is_online = self.settings.method == Method::Online;
        let is_done =
            !is_online && self.codebook.is_none() && self.try_begin(rows, times, control)?;
        let mut space = Workspace::default();
        for row in 0..if is_done { 0 } else { rows.len() } {
            control.check()?;
            self.pass_time(times, row..row + 1);
            let weight = rows.weight(row) * self.clock.factor(times, row, row + 1);
            if weight > 0.0 {
                self.make_room(rows.width);
                self.add(rows.row(row), Size { weight, scatter: 0.0 }, &mut space);
            }
        }
        let Some(codebook) = self.codebook.as_mut().map(Versions::edit) else {
            return Ok(vec![(u32::MAX, 0.0); rows.len()]);
        };
        let seats = codebook.seat(rows, control)?;
        codebook.inertia = codebook.inertia_of(rows, &seats);
        codebook.steps += if is_online { rows.len() as u64 } else { 1 };
        Ok(seats)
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
