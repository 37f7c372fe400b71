//! The learner of CLIQUE. Each call builds the next state beside the last, so a refusal loses nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Subspaces;
use super::clusters::{Census, Cluster};
use super::lattice::Lattice;
use super::records::{OUTSIDE, Records, SEGMENT, Scale};
use crate::base::{Control, Error, Result, ensure_memory, require};
use crate::distance::{Metric, Rows, blocks, larger, smaller};
use crate::stream::{
    Chunk, Clock, Event, Labels, Learner, Outcome, Overlap, Predictor, Time, WEIGHT_SLACK,
    check_widths, same_kind,
};

/// A stream is young while fewer rows than this make a unit dense.
const YOUNG: f64 = 8.0;
const MOST_AXES: usize = 1 << 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub intervals: u8,
    pub density: f64,
    /// One pair for all axes, or one for each. Without any, the first rows set them.
    pub bounds: Vec<[f64; 2]>,
    pub max_cells: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clique {
    settings: Settings,
    /// It only dates events.
    clock: Clock,
    seen: u64,
    /// The rows that have weight, and that weight.
    counted: u64,
    total: f64,
    magnitude: f64,
    records: Vec<Arc<Records>>,
    lattice: Arc<Lattice>,
    subspaces: Option<Arc<Subspaces>>,
}

impl Clique {
    pub fn new(settings: Settings) -> Result<Self> {
        require!(
            settings.intervals > 0 && settings.max_cells > 0,
            "n_intervals and max_cells must be at least 1"
        );
        require!(
            settings.bounds.iter().all(|&[low, high]| -1e100 <= low && low < high && high <= 1e100),
            "bounds must be finite, and each lower one below its upper one"
        );
        let (clock, seen, counted, total, magnitude, records, lattice, subspaces) =
            Default::default();
        Ok(Self { settings, clock, seen, counted, total, magnitude, records, lattice, subspaces })
    }

    fn scale(&self, rows: &Rows, control: &Control) -> Result<Scale> {
        let (width, given) = (rows.width(), &self.settings.bounds);
        if let Some(subspaces) = &self.subspaces {
            return Ok(subspaces.scale.clone());
        }
        require!(width <= MOST_AXES, "X has {width} features, more than the {MOST_AXES} supported");
        require!(
            [0, 1, width].contains(&given.len()),
            "bounds are for {} features, but X has {width}",
            given.len()
        );
        let bounds = if given.is_empty() {
            extremes(rows, control)?
        } else {
            given.iter().copied().cycle().take(width).collect()
        };
        Ok(Scale { intervals: self.settings.intervals, bounds })
    }

    fn take(&mut self, chunk: Chunk, is_stream: bool, control: &Control) -> Result<Outcome> {
        let width = chunk.matrix.width;
        self.subspaces.as_ref().map_or(Ok(()), |own| Error::unless_width(width, own.width()))?;
        let rows = Rows::new(chunk.matrix, chunk.weights, Metric::Euclidean, control)?;
        rows.check_resolution(self.magnitude)?;
        let mut next = self.clone();
        if !is_stream {
            rows.check_weight()?;
        } else if rows.is_empty() {
            return Ok(Outcome::noise(rows.len()));
        } else {
            next.clock.admit(chunk.timestamps, rows.len())?;
            next.clock.pass(chunk.timestamps, 0..rows.len());
        }
        next.seen += rows.len() as u64;
        if self.subspaces.is_none() && !rows.has_weight() {
            *self = next;
            return Ok(Outcome::noise(rows.len()));
        }
        ensure_memory(
            rows.len() as f64 * (2 * width + 64) as f64,
            "counting these rows",
            "use smaller chunks",
        )?;
        let scale = self.scale(&rows, control)?;
        let new = Vec::from_iter(Records::of(&rows, &scale, control)?.into_iter().map(Arc::new));
        if self.settings.bounds.is_empty() && self.subspaces.is_some() {
            check_inside(&new)?;
        }
        let weights = (0..rows.len()).map(|row| rows.weight(row)).filter(|weight| *weight > 0.0);
        (next.counted, next.total) =
            (next.counted + weights.clone().count() as u64, next.total + weights.sum::<f64>());
        next.magnitude = next.magnitude.max(rows.magnitude());
        let events = next.absorb(scale, (&new, new.clone()), is_stream, control)?;
        let labels = next.subspaces.as_ref().expect("just made").last_labels(control)?;
        *self = next;
        Ok(Outcome { labels: Labels::Long(labels), events })
    }

    /// Takes in `new` records, which the totals already count, and publishes with the `last` ones.
    fn absorb(
        &mut self,
        scale: Scale,
        (new, last): (&[Arc<Records>], Vec<Arc<Records>>),
        is_stream: bool,
        control: &Control,
    ) -> Result<Vec<Event>> {
        for records in new {
            match self.records.last_mut().filter(|tail| tail.len() + records.len() <= SEGMENT / 8) {
                Some(tail) => Arc::make_mut(tail).append(records),
                None => self.records.push(records.clone()),
            }
        }
        let Settings { intervals, density, max_cells, .. } = self.settings;
        let [new, all] = [new, &self.records].map(|all| Vec::from_iter(all.iter().map(|it| &**it)));
        let rule = (
            density * self.total * (1.0 + WEIGHT_SLACK),
            is_stream && density * (self.counted as f64) < YOUNG,
        );
        self.lattice = Arc::new(self.lattice.after(
            (&new, &all),
            (scale.bounds.len(), intervals),
            rule,
            control,
        )?);
        if is_stream
            && all.iter().map(|records| records.len()).sum::<usize>() > max_cells.saturating_mul(2)
        {
            let condensed = Records::condense(all.into_iter(), max_cells, self.seen, control)?;
            self.records = condensed.into_iter().map(Arc::new).collect();
        }
        let row_weight = (self.total / self.counted as f64).min(1.0);
        let census = Census { lattice: &self.lattice, intervals, total: self.total, row_weight };
        let [outstanding, others] = census.clusters(control)?;
        let tracker = self.subspaces.as_ref().map(|old| old.tracker.clone()).unwrap_or_default();
        let mut subspaces = Subspaces { scale, outstanding, others, tracker, last };
        let events = self.hand_over(&mut subspaces);
        self.subspaces = Some(Arc::new(subspaces));
        Ok(events)
    }

    /// Labels the new clusters. One goes on as another that has all its axes, or no others.
    fn hand_over(&self, new: &mut Subspaces) -> Vec<Event> {
        let (mut overlaps, before) =
            (Vec::new(), self.subspaces.as_ref().map(|old| old.clusters()).unwrap_or_default());
        let within = |a: &Cluster, b: &Cluster| {
            b.axes()
                .all(|axis| a.axes().any(|own| own == axis))
                .then(|| a.weight_in(b, new.scale.intervals))
        };
        for old in self.subspaces.iter().flat_map(|old| &old.outstanding) {
            for (piece, cluster) in new.outstanding.iter().enumerate() {
                let weight = within(cluster, old)
                    .or_else(|| within(old, cluster))
                    .filter(|weight| *weight > 0.0);
                overlaps.extend(weight.map(|weight| Overlap { label: old.label, piece, weight }));
            }
        }
        let old = Vec::from_iter(before.iter().map(|cluster| cluster.label));
        let (labels, changes) = new.tracker.reconcile(&old, new.outstanding.len(), overlaps);
        new.outstanding.iter_mut().zip(labels).for_each(|(cluster, label)| cluster.label = label);
        let pieces = Vec::from_iter(new.outstanding.iter().map(|cluster| new.describe(cluster)));
        changes.into_iter().map(|change| change.event(self.clock.now(), &pieces, &before)).collect()
    }
}

/// The least and the greatest value of each axis, among rows with weight.
fn extremes(rows: &Rows, control: &Control) -> Result<Vec<[f64; 2]>> {
    let parts =
        control.map(2 * rows.len() * rows.width(), blocks(0..rows.len(), SEGMENT), |block| {
            let [mut low, mut high, mut values] =
                [f64::MAX, f64::MIN, 0.0].map(|it| vec![it; rows.width()]);
            for row in block.filter(|&row| rows.weight(row) > 0.0) {
                rows.row(row).copy_to(&mut values);
                for ((low, high), &value) in low.iter_mut().zip(&mut high).zip(&values) {
                    (*low, *high) = (smaller(*low, value), larger(*high, value));
                }
            }
            Ok([low, high])
        })?;
    let span = |axis: usize| {
        parts
            .iter()
            .fold([f64::MAX, f64::MIN], |[a, b], [low, high]| [a.min(low[axis]), b.max(high[axis])])
    };
    Ok((0..rows.width()).map(span).collect())
}

fn check_inside(segments: &[Arc<Records>]) -> Result<()> {
    for (first, records) in (0..).step_by(SEGMENT).zip(segments) {
        let is_outside = |&row: &usize| {
            records.weights[row] > 0.0 && records.columns.iter().any(|it| it[row] == OUTSIDE)
        };
        let row = (0..records.len()).find(is_outside);
        require!(
            row.is_none(),
            "row {} of X is outside the range of the first rows, on which the grid was laid; give bounds that \
             hold the whole stream",
            first + row.unwrap_or(0)
        );
    }
    Ok(())
}

impl Learner for Clique {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.subspaces.clone().map(|subspaces| subspaces as _)
    }

    fn seen(&self) -> u64 {
        self.seen
    }

    /// Any row can make a unit dense, and bring all records to be read again.
    fn cycles(&self, _: Chunk) -> usize {
        usize::MAX
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.take(chunk, false, control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.take(chunk, true, control)
    }

    fn advance(&mut self, now: Time, _: &Control) -> Result<Vec<Event>> {
        self.clock.advance(now).map(|_| Vec::new())
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some(theirs) = &other.subspaces else {
            self.seen += other.seen;
            return Ok(Vec::new());
        };
        check_widths(self.subspaces.as_ref().map(|own| own.width()), theirs.width())?;
        let ours = self.subspaces.as_ref().unwrap_or(theirs);
        require!(
            ours.scale == theirs.scale && self.settings.intervals == theirs.scale.intervals,
            "the models laid their grids on different rows; give both the same bounds"
        );
        let (last, mut next) = (self.subspaces.as_ref().map(|own| own.last.clone()), self.clone());
        (next.seen, next.counted) = (next.seen + other.seen, next.counted + other.counted);
        (next.total, next.magnitude) =
            (next.total + other.total, next.magnitude.max(other.magnitude));
        let events = next.absorb(
            ours.scale.clone(),
            (&other.records, last.unwrap_or_default()),
            true,
            control,
        )?;
        *self = next;
        Ok(events)
    }

    fn is_sound(&self) -> bool {
        let is_sound = |it: &Arc<Subspaces>| {
            let (width, intervals) = (it.width(), self.settings.intervals);
            ((1..=MOST_AXES).contains(&width)
                && it.scale.intervals == intervals
                && self.lattice.is_sound(width, intervals))
                && self.records.iter().chain(&it.last).all(|records| records.is_sound(width))
                && it.outstanding.iter().chain(&it.others).all(|cluster| cluster.is_sound(width))
                && it.clusters().is_sorted_by(|a, b| (0..b.label).contains(&a.label))
        };
        (Self::new(self.settings.clone()).is_ok() && self.clock.is_sound())
            && [self.seen, self.counted].iter().all(|count| *count < 1 << 62)
            && self
                .subspaces
                .as_ref()
                .map_or(self.records.is_empty() && self.lattice.levels.is_empty(), is_sound)
    }
}
