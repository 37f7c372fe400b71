//! The learner of DBSCAN: which points come and go, and whether to update or to cluster afresh.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::census::Census;
use super::incoming::{Incoming, gather};
use super::plan::Costs;
use super::refit::Refit;
use super::rule::{PointType, Rule};
use super::turnover::Turnover;
use super::update::{Ledger, UNKNOWN, update};
use super::window::{Ids, LastChunk, Window};
use crate::base::{Control, Error, Result, ensure_memory, require};
use crate::distance::{Cloud, Metric, Rows, check_weight};
use crate::neighbors::{Algorithm, check_size};
use crate::stream::{
    Chunk, Clock, Event, Labels, Learner, NOISE, Outcome, Predictor, Time, check_widths, same_kind,
};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub metric: Metric,
    pub eps: f64,
    pub min_samples: u64,
    /// The most points to keep.
    pub window: Option<usize>,
    /// Whether users see ids. If not, they number the rows, and no point is ever deleted.
    pub has_ids: bool,
    #[serde(skip)]
    pub algorithm: Algorithm,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub struct Dbscan {
    course: Course,
    rule: Rule,
    window: Option<Arc<Window>>,
    ledger: Ledger,
    /// How many neighbours a search listed when that was last sampled.
    listed: usize,
    #[cfg(test)]
    pub(super) prefers_batches: bool,
}

/// The part of the state that is not points.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Course {
    settings: Settings,
    clock: Clock,
    seen: u64,
    /// Above every id so far, unless that was the highest there is.
    next_id: Option<i64>,
}

impl Dbscan {
    pub fn new(settings: Settings, clock: Clock) -> Result<Self> {
        Self::resume(Course { settings, clock, seen: 0, next_id: Some(0) }, None)
    }

    fn resume(course: Course, census: Option<Census>) -> Result<Self> {
        let Settings { metric, eps, min_samples, window, .. } = course.settings;
        require!(window != Some(0), "window must be at least 1");
        let rule = Rule::new(metric, eps, min_samples)?;
        let window = census.map(|census| census.into_window(rule).map(Arc::new)).transpose()?;
        let ledger = Ledger::new(vec![UNKNOWN; window.as_ref().map_or(0, |window| window.len)]);
        Ok(Self {
            course,
            rule,
            window,
            ledger,
            listed: 0,
            #[cfg(test)]
            prefers_batches: false,
        })
    }

    /// The same points in the first slots, with their times changed in a way that keeps the order.
    fn rebuilt(&self, change: impl Fn(f64) -> f64) -> Result<Self> {
        let census = self.window.as_ref().map(|window| Census::of(window).retimed(change));
        Self::resume(self.course.clone(), census)
    }

    /// Whether points expire by time, but have none yet, as after a batch fit.
    fn is_undated(&self) -> bool {
        self.course.clock.max_age().is_some() && !self.course.clock.has_started()
    }

    /// Removes points, or none if any id is unknown.
    pub fn delete(&mut self, ids: &[i64], control: &Control) -> Result<Vec<Event>> {
        let Some(window) = &self.window else {
            return ids.first().map_or(Ok(Vec::new()), |&id| Err(Error::UnknownId(id)));
        };
        let mut leaving = window.slots_of(ids)?;
        leaving.sort_unstable();
        leaving.dedup();
        let (_, events) = self.change(&leaving, None, self.course.clock.now(), control)?;
        self.prepare(control).map(|()| events)
    }

    /// Roughly the most cycles that adding and removing this many points takes.
    pub fn cycles_to_change(&self, points: usize, width: usize) -> usize {
        let (len, unready) =
            self.window.as_ref().map_or((0, 0), |it| (it.len, it.cycles_to_prepare()));
        let width = self.window.as_ref().map_or(width, |window| window.store.kind().width());
        Costs { len: len + points, width, listed: self.listed }
            .of_update(points)
            .saturating_add(unready)
    }

    /// Checks everything about a chunk but its timestamps.
    fn admit<'a>(&self, chunk: Chunk<'a>, control: &Control) -> Result<Incoming<'a>> {
        let (count, metric) = (chunk.matrix.height, self.rule.metric);
        let (len, magnitude) =
            self.window.as_ref().map_or((0, 0.0), |it| (it.len, it.store.magnitude()));
        if let Some(window) = &self.window {
            Error::unless_width(chunk.matrix.width, window.width())?;
        }
        check_size(len + count)?;
        let rows = Rows::new(chunk.matrix, chunk.weights, metric, control)?;
        rows.check_resolution(magnitude)?;
        let bytes = count as f64 * (12 * chunk.matrix.width + 200) as f64;
        ensure_memory(bytes, "keeping these rows", "use a window and smaller chunks")?;
        let ids = match chunk.ids.filter(|_| self.course.settings.has_ids) {
            Some(ids) => {
                require!(ids.len() == count, "ids has {} values for {count} rows", ids.len());
                Ids::Given(ids.to_vec())
            }
            None => {
                let first = self.course.next_id.filter(|id| id.checked_add(count as i64).is_some());
                let none_left =
                    || Error::Invalid("no higher ids are left to count with; give ids".into());
                Ids::CountingFrom(first.ok_or_else(none_left)?)
            }
        };
        let cloud = Cloud::new(&rows, metric, control)?;
        Ok(Incoming { cloud, ids, weights: chunk.weights.map(Cow::Borrowed), times: None })
    }

    fn turnover(&self, incoming: Option<&Incoming>, clock: &Clock) -> (Vec<u32>, Vec<u32>) {
        Turnover {
            window: self.window.as_deref(),
            incoming,
            clock,
            most: self.course.settings.window,
        }
        .decide()
    }

    /// Returns the slots of the rows that arrive, and the events.
    fn change(
        &mut self,
        leaving: &[u32],
        arrivals: Option<(&Incoming, &[u32])>,
        now: Time,
        control: &Control,
    ) -> Result<(Vec<u32>, Vec<Event>)> {
        let arrivals = arrivals.filter(|(_, rows)| !rows.is_empty());
        let changes = leaving.len() + arrivals.map_or(0, |(_, rows)| rows.len());
        if changes == 0 {
            return Ok(Default::default());
        }
        if let Some(window) = &mut self.window {
            let kind = window.store.kind();
            // Float32 blocks cannot take float64 rows.
            let needs_batch =
                kind.is_float32() && arrivals.is_some_and(|(it, _)| !it.cloud.is_float32());
            #[cfg(test)]
            let needs_batch = needs_batch || self.prefers_batches;
            let stored = leaving.iter().take(3).map(|&slot| window.store.row(slot));
            let new = arrivals
                .iter()
                .flat_map(|(it, rows)| rows.iter().take(3).map(|&row| it.cloud.row(row as usize)));
            let sample: Vec<_> = stored.chain(new).collect();
            if !needs_batch && window.favors_update(changes, &sample, &mut self.listed, control)? {
                return update(
                    (Arc::make_mut(window), &mut self.ledger),
                    leaving,
                    arrivals,
                    now,
                    control,
                );
            }
        }
        let (old, settings) = (self.window.as_deref(), self.course.settings);
        let refit = Refit {
            rule: self.rule,
            algorithm: settings.algorithm,
            is_thorough: settings.has_ids,
            now,
            control,
        };
        let done = match (arrivals, old) {
            (Some((incoming, rows)), _) => refit.run(old, leaving, incoming, rows)?,
            (None, Some(old)) => refit.run(
                Some(old),
                leaving,
                &gather(old.store.kind().clone(), [].into_iter()),
                &[],
            )?,
            (None, None) => return Ok(Default::default()),
        };
        let last = old.map(|old| old.last.clone()).unwrap_or_default();
        self.window = Some(Arc::new(Window { last, ..done.window }));
        self.ledger = Ledger::new(done.supports);
        Ok((done.slots, done.events))
    }

    /// Takes in admitted rows, under a clock that has passed them.
    fn take(&mut self, incoming: Incoming, clock: Clock, control: &Control) -> Result<Outcome> {
        let (count, (leaving, arriving)) =
            (incoming.cloud.len(), self.turnover(Some(&incoming), &clock));
        let (slots, events) =
            self.change(&leaving, Some((&incoming, &arriving)), clock.now(), control)?;
        let highest = incoming.ids.highest(count).unwrap_or(-1);
        self.course.next_id =
            self.course.next_id.zip(highest.checked_add(1)).map(|(a, b)| a.max(b));
        (self.course.clock, self.course.seen) = (clock, self.course.seen + count as u64);

        let (mut labels, mut types) = (vec![NOISE; count], vec![PointType::Noise; count]);
        if let Some(window) = &mut self.window {
            for (&row, &slot) in arriving.iter().zip(&slots) {
                let status = window.status(slot);
                (labels[row as usize], types[row as usize]) =
                    (window.label_of(status), status.point_type());
            }
            // A row without weight is not kept, but is labelled as a border point would be.
            let weightless: Vec<_> = (0..)
                .zip(incoming.weights.iter().flat_map(|all| all.iter()))
                .filter(|(_, weight)| **weight == 0.0)
                .map(|(row, _)| row)
                .collect();
            if !weightless.is_empty() {
                let rows: Vec<_> = weightless.iter().map(|&row| incoming.cloud.row(row)).collect();
                for (row, label) in weightless.into_iter().zip(window.labels_near(&rows, control)?)
                {
                    (labels[row], types[row]) =
                        (label, if label == NOISE { PointType::Noise } else { PointType::Border });
                }
            }
            Arc::make_mut(window).last = Arc::new(LastChunk { ids: incoming.ids, types });
        }
        Ok(Outcome { labels: Labels::Long(labels), events })
    }

    /// Gives back the slots of a window that has shrunk, and makes the lookups that readers and the
    /// next update need.
    fn prepare(&mut self, control: &Control) -> Result<()> {
        if self.window.as_ref().is_some_and(|it| it.statuses.len() > 4 * it.len + 1024) {
            *self = self.rebuilt(|time| time)?;
        }
        if let Some(window) = &self.window {
            window.directory();
            window.index(control)?;
            self.ledger.open_accounts(window);
        }
        Ok(())
    }
}

impl Learner for Dbscan {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.window.clone().map(|window| window as _)
    }

    fn seen(&self) -> u64 {
        self.course.seen
    }

    fn cycles(&self, chunk: Chunk) -> usize {
        let (mut clock, count) = (self.course.clock.clone(), chunk.matrix.height);
        let expiring =
            self.window.as_ref().filter(|_| clock.max_age().is_some()).map_or(0, |window| {
                clock.pass(
                    chunk.timestamps,
                    0..chunk.timestamps.map_or(count, |times| times.values.len()),
                );
                let by_age = window.directory.get().into_iter().flat_map(|it| it.by_age.iter());
                by_age
                    .take(10_000)
                    .take_while(|(_, slot)| clock.has_outlived(window.times[*slot as usize]))
                    .count()
            });
        self.cycles_to_change(count + expiring.max(count), chunk.matrix.width)
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let incoming = self.admit(chunk, control)?;
        check_weight((0..chunk.matrix.height).any(|row| incoming.weight(row) > 0.0), false)?;
        self.take(incoming, self.course.clock.clone(), control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let (mut incoming, count) = (self.admit(chunk, control)?, chunk.matrix.height);
        let mut clock = self.course.clock.clone();
        if count > 0 {
            clock.admit(chunk.timestamps, count)?;
            clock.pass(chunk.timestamps, 0..count);
        }
        if count > 0 && clock.max_age().is_some() {
            let counted =
                || (0..count).rev().map(|later| clock.now().value - later as f64).collect();
            let times = chunk.timestamps.map_or_else(counted, |times| Cow::Borrowed(times.values));
            if self.is_undated() {
                let recent = times.iter().copied().filter(|time| !clock.has_outlived(*time));
                let earliest = recent.fold(f64::INFINITY, f64::min);
                *self = self.rebuilt(|_| earliest)?;
            }
            incoming.times = Some(times);
        }
        let outcome = self.take(incoming, clock, control)?;
        self.prepare(control).map(|()| outcome)
    }

    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>> {
        let mut clock = self.course.clock.clone();
        clock.advance(now)?;
        if self.is_undated() {
            *self = self.rebuilt(|_| now.value)?;
        }
        let (_, events) =
            self.change(&self.turnover(None, &clock).0, None, clock.now(), control)?;
        self.course.clock = clock;
        self.prepare(control).map(|()| events)
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some(theirs) = other.window.as_deref() else {
            self.course.seen += other.course.seen;
            return Ok(Vec::new());
        };
        let mut incoming = Incoming::of_window(theirs);
        if let Some(ours) = &self.window {
            check_widths(Some(ours.width()), theirs.width())?;
            check_size(ours.len + theirs.len)?;
        }
        if !self.course.settings.has_ids {
            incoming.ids = Ids::CountingFrom(self.course.next_id.unwrap_or(0));
        } else if let Some(ours) = &self.window {
            let shared =
                theirs.live_ids().into_iter().find(|&id| ours.directory().by_id.get(id).is_some());
            require!(
                shared.is_none(),
                "both models have a point with id {}; give them different ids",
                shared.unwrap_or(0)
            );
        }

        let mut clock = self.course.clock.clone();
        clock.merge(&other.course.clock)?;
        if clock.max_age().is_some() && clock.has_started() {
            let times =
                (0..theirs.len).map(|row| other.course.clock.translate(incoming.time(row), &clock));
            incoming.times = Some(times.collect());
            *self = self.rebuilt(|time| self.course.clock.translate(time, &clock))?;
        }
        let (leaving, arriving) = self.turnover(Some(&incoming), &clock);
        let (_, events) =
            self.change(&leaving, Some((&incoming, &arriving)), clock.now(), control)?;
        let (ours, theirs) = (self.course.next_id, other.course.next_id);
        self.course.next_id = match self.course.settings.has_ids {
            true => ours.zip(theirs).map(|(ours, theirs)| ours.max(theirs)),
            false => ours.zip(theirs).and_then(|(ours, theirs)| ours.checked_add(theirs)),
        };
        (self.course.clock, self.course.seen) = (clock, self.course.seen + other.course.seen);
        self.prepare(control).map(|()| events)
    }

    fn is_sound(&self) -> bool {
        let Course { clock, seen, next_id, .. } = &self.course;
        let is_counted = |window: &Arc<Window>| {
            window.live_ids().iter().all(|id| next_id.is_none_or(|next| *id < next))
        };
        clock.is_sound() && *seen < 1 << 62 && self.window.as_ref().is_none_or(is_counted)
    }
}

/// The learner in a file.
#[derive(Serialize, Deserialize)]
struct Saved {
    course: Course,
    census: Option<Census>,
}

impl From<Dbscan> for Saved {
    fn from(model: Dbscan) -> Self {
        Self { census: model.window.as_deref().map(Census::of), course: model.course }
    }
}

impl TryFrom<Saved> for Dbscan {
    type Error = Error;

    fn try_from(saved: Saved) -> Result<Self> {
        Self::resume(saved.course, saved.census)
    }
}
