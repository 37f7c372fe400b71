//! The learner of the k-means family: its state, and the upkeep that all its updates share.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::repair::Repair;
use super::schedule::Schedule;
use super::{Codebook, Init, Method, Settings};
use crate::base::{Control, Matrix, Points, Random, Result, ensure_memory};
use crate::distance::{Centers, Rows};
use crate::partition::bounds::Drift;
use crate::stream::{
    Chunk, Clock, Cluster, Event, EventKind, Labels, Lapse, Learner, Outcome, Predictor, Shift,
    Summary, Time, check_widths, same_kind,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KMeans {
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    pub(super) schedule: Schedule,
    /// Fewer than asked for until there have been that many distinct rows.
    pub(super) clusters: Vec<Cluster>,
    /// As many centres as there are clusters.
    pub(super) codebook: Arc<Codebook>,
    /// The largest coordinate learned.
    pub(super) magnitude: f64,
    /// Those of the call under way.
    #[serde(skip)]
    pub(super) events: Vec<Event>,
}

impl KMeans {
    pub fn new(settings: Settings, clock: Clock) -> Result<Self> {
        settings.check()?;
        let codebook = Codebook::new(Centers::new(Points::zeros(1, 0), 0.0), settings.metric);
        Ok(Self {
            settings,
            clock,
            schedule: Schedule::default(),
            clusters: Vec::new(),
            codebook: Arc::new(codebook),
            magnitude: 0.0,
            events: Vec::new(),
        })
    }

    pub fn centers(&self) -> Option<&Points> {
        (!self.clusters.is_empty()).then(|| self.codebook.centers())
    }

    /// The clusters, and the stored weight that counts as 1 in them.
    pub fn summaries(&self) -> (&[Cluster], f64) {
        (&self.clusters, self.clock.unit())
    }

    pub(super) fn codebook_mut(&mut self) -> &mut Codebook {
        Arc::make_mut(&mut self.codebook)
    }

    /// Checks everything about a chunk but its timestamps.
    fn admit<'a>(&self, chunk: Chunk<'a>, control: &Control) -> Result<Rows<'a>> {
        let Matrix { height, width, .. } = chunk.matrix;
        if !self.clusters.is_empty() {
            self.codebook.check_width(width)?;
        }
        let rows = Rows::new(chunk.matrix, chunk.weights, self.settings.metric, control)?;
        rows.check_resolution(self.magnitude)?;
        if self.clusters.is_empty() && height > 0 {
            self.settings.check_starts(width)?;
        }
        let growth = self.settings.clusters.saturating_sub(self.clusters.len()).min(height);
        let state = (growth * 2 * Summary::BYTES_PER_AXIS) as f64 * width as f64;
        let alternative = "use fewer clusters or smaller chunks";
        ensure_memory(state + 16.0 * height as f64, "learning these rows", alternative)?;
        Ok(rows)
    }

    pub(super) fn admit_batch<'a>(&self, chunk: Chunk<'a>, control: &Control) -> Result<Rows<'a>> {
        self.settings.check_count(chunk.matrix.height)?;
        let rows = self.admit(chunk, control)?;
        rows.check_weight().map(|()| rows)
    }

    /// The centres of one of the starts that the settings ask for. Some row must have weight.
    pub(super) fn start(
        &self,
        index: usize,
        rows: &Rows,
        random: &mut Random,
        control: &Control,
    ) -> Result<Points> {
        let Settings { clusters, metric, .. } = self.settings;
        match &self.settings.init {
            Init::Seeded { seeding, .. } => {
                control.report("seeds", 0, clusters);
                seeding.centers(rows, clusters, metric, random, control)
            }
            Init::Given(_) => self.settings.given_start(index),
        }
    }

    /// Begins with empty clusters at these centres.
    pub(super) fn begin(&mut self, centers: Points, magnitude: f64) {
        self.clusters = centers.iter().map(Cluster::empty_at).collect();
        let centers = Centers::new(centers, magnitude);
        self.codebook = Arc::new(Codebook::new(centers, self.settings.metric));
    }

    /// Applies what a move of the clock asks for.
    #[inline]
    pub(super) fn age(&mut self, lapse: Lapse) {
        let Some(factor) = lapse.rescale else {
            return;
        };
        for label in 0..self.clusters.len() {
            let had_weight = self.clusters[label].total().weight > 0.0;
            self.clusters[label].fade(factor);
            Arc::make_mut(&mut self.codebook).record_size(label, &self.clusters[label]);
            if had_weight && self.clusters[label].total().weight == 0.0 {
                self.report(EventKind::Died, label);
            }
        }
    }

    pub(super) fn may_repair(&self) -> bool {
        self.settings.relocates && !self.schedule.is_paused()
    }

    /// As [`Repair::review_due`].
    pub(super) fn review(&mut self, labels: Range<usize>, control: &Control) -> Result<bool> {
        let rows = Some(self.clock.horizon().max(1.0));
        self.repair(control, |repair| {
            repair.rows = rows;
            repair.review_due(labels)
        })
    }

    /// Reclusters all summaries.
    pub(super) fn overhaul(&mut self, control: &Control) -> Result<()> {
        self.schedule.bar = self.schedule.bar.times(0.5);
        self.repair(control, |repair| {
            repair.polish()?;
            if repair.review_all()? { repair.polish() } else { Ok(()) }
        })?;
        self.schedule.plan_overhaul(self.clock.horizon(), self.settings.clusters);
        Ok(())
    }

    fn repair<T>(
        &mut self,
        control: &Control,
        work: impl FnOnce(&mut Repair) -> Result<T>,
    ) -> Result<T> {
        let mut repair =
            Repair::new(&mut self.clusters, self.settings.metric, self.schedule.bar, control);
        let result = work(&mut repair)?;
        self.schedule.bar = repair.bar;
        let event = |shift: Shift| shift.event(&self.clock, self.settings.metric);
        self.events.extend(repair.shifts.into_iter().map(event));
        Ok(result)
    }

    pub(super) fn report(&mut self, kind: EventKind, label: usize) {
        let shift = Shift::new(kind, label, None, self.clusters[label].total());
        self.events.push(shift.event(&self.clock, self.settings.metric));
    }

    pub(super) fn report_births(&mut self) {
        for label in 0..self.clusters.len() {
            if self.clusters[label].total().weight > 0.0 {
                self.report(EventKind::Born, label);
            }
        }
    }

    /// Moves the centres of all clusters that have changed, and notes the moves in `drift`.
    pub(super) fn publish(&mut self, mut drift: Option<&mut Drift>) {
        let (codebook, metric) = (Arc::make_mut(&mut self.codebook), self.settings.metric);
        let moves = codebook.centers.set_each(|label| {
            let cluster = Some(&self.clusters[label]).filter(|cluster| cluster.has_changed);
            metric.center_of(cluster?.total().mean)
        });
        for (label, cluster) in self.clusters.iter_mut().enumerate() {
            if std::mem::take(&mut cluster.has_changed) {
                codebook.record_size(label, cluster);
                drift
                    .iter_mut()
                    .for_each(|drift| drift.add(label, moves[label], &codebook.centers));
            }
        }
    }

    /// Ends a call, and returns its events.
    pub(super) fn finish(&mut self) -> Vec<Event> {
        if self.codebook.unit != self.clock.unit() {
            self.codebook_mut().unit = self.clock.unit();
        }
        std::mem::take(&mut self.events)
    }

    pub(super) fn outcome(&mut self, rows: &Rows, labels: Vec<u32>) -> Outcome {
        self.magnitude = self.magnitude.max(rows.magnitude());
        if self.codebook.is_float32 && !rows.is_float32() {
            self.codebook_mut().is_float32 = false;
        }
        let labels = labels.into_iter().map(|label| label as i32).collect();
        Outcome { labels: Labels::Short(labels), events: self.finish() }
    }

    /// Hands the parts of other clusters to our nearest, or to new ones while there is room.
    fn absorb(&mut self, others: &[Cluster], factor: f64) {
        for other in others {
            let mut other = other.clone();
            other.fade(factor);
            for part in other.summary().parts().iter() {
                let Some(place) = self.settings.metric.center_of(part.mean) else {
                    self.clusters[0].insert(part);
                    continue;
                };
                let count = self.clusters.len();
                let (label, _) = self.label_for(place);
                self.clusters[label].insert(part);
                if label == count {
                    self.report(EventKind::Born, label);
                }
            }
        }
    }
}

impl Learner for KMeans {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        (!self.clusters.is_empty()).then(|| self.codebook.clone() as _)
    }

    fn seen(&self) -> u64 {
        self.schedule.seen
    }

    fn cycles(&self, Chunk { matrix, .. }: Chunk) -> usize {
        const OVERHAUL_IN_ROWS_PER_CLUSTER: usize = 200;
        let clusters = self.settings.clusters.min(self.clusters.len() + matrix.height);
        let seedings = if self.clusters.is_empty() { self.settings.init.starts() } else { 1 };
        let mut rows = matrix.height.saturating_mul(seedings);
        if self.schedule.is_overhaul_due_within(rows) && self.settings.relocates {
            rows += OVERHAUL_IN_ROWS_PER_CLUSTER * clusters;
        }
        rows.saturating_mul((clusters / 16 + 6).saturating_mul(matrix.width + 8))
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let rows = self.admit_batch(chunk, control)?;
        let labels = match self.settings.method {
            Method::Online => self.fit_online(&rows, control)?,
            _ => self.fit_batch(&rows, control)?,
        };
        Ok(self.outcome(&rows, labels))
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let rows = self.admit(chunk, control)?;
        if rows.is_empty() {
            return Ok(Outcome { labels: Labels::Short(Vec::new()), events: Vec::new() });
        }
        self.clock.admit(chunk.timestamps, rows.len())?;
        let labels = self.learn_rows(&rows, chunk.timestamps, control)?;
        Ok(self.outcome(&rows, labels))
    }

    fn advance(&mut self, now: Time, _: &Control) -> Result<Vec<Event>> {
        let lapse = self.clock.advance(now)?;
        self.schedule.note(lapse, self.clusters.len());
        self.age(lapse);
        Ok(self.finish())
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        if other.clusters.is_empty() {
            self.schedule.seen += other.schedule.seen;
            return Ok(Vec::new());
        }
        let is_new = self.clusters.is_empty();
        check_widths(self.centers().map(Points::width), other.codebook.width())?;
        let (lapse, factor) = self.clock.merge(&other.clock)?;
        self.age(lapse);
        self.schedule.seen += other.schedule.seen;
        self.magnitude = self.magnitude.max(other.magnitude);
        if is_new {
            (self.clusters, self.codebook) = (other.clusters.clone(), other.codebook.clone());
            for label in 0..self.clusters.len() {
                self.clusters[label].fade(factor);
                Arc::make_mut(&mut self.codebook).record_size(label, &self.clusters[label]);
            }
            self.report_births();
        } else {
            self.absorb(&other.clusters, factor);
            if self.settings.relocates {
                self.overhaul(control)?;
            }
            self.publish(None);
            self.codebook_mut().is_float32 &= other.codebook.is_float32;
        }
        Ok(self.finish())
    }

    fn is_sound(&self) -> bool {
        let (settings, width) = (&self.settings, self.codebook.width());
        (settings.is_sound() && self.clock.is_sound() && self.schedule.is_sound())
            && (self.codebook.is_sound(self.clusters.len()))
            && self.clusters.len() <= settings.clusters
            && self.clusters.iter().all(|cluster| cluster.is_sound(width))
    }
}
