//! Grid clustering of a stream, after D-Stream (Chen and Tu, 2007): cells of enough weight are dense,
//! and dense neighbours are one cluster.
//!
//! A row costs one lookup, and a cell that becomes dense one for each neighbour. Cells only turn sparse
//! by fading, which a *sweep* over all cells sees to. A row on a border is in the upper cell.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cells::{Cells, NONE, State};
use super::map::{Map, describe, locate};
use super::regroup::{Regrouping, Totals};
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Result, ensure_memory, require};
use crate::distance::{Metric, Rows, blocks};
use crate::neighbors::check_size;
use crate::stream::{
    Chunk, Clock, Event, FORGOTTEN, Group, Lapse, Learner, NOISE, Outcome, Predictor, Time,
    VANISHING_WEIGHT, WEIGHT_SLACK, check_widths, same_kind,
};

/// Beyond this many cells from the origin, floats no longer count them one by one.
const FARTHEST: f64 = (1u64 << 52) as f64;
/// Chunks with more rows are first added up in pieces of this many, in parallel.
const PIECE: usize = 1 << 15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// One for all axes, or one for each.
    pub cell_sizes: Vec<f64>,
    pub min_weight: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Grid {
    settings: Settings,
    clock: Clock,
    seen: u64,
    magnitude: f64,
    map: Option<Arc<Map>>,
    totals: Totals,
    /// No dense cell has less stored weight.
    lightest: f64,
    /// The rows and the half-lives since the last sweep.
    unswept: (usize, f64),
}

impl Grid {
    pub fn new(settings: Settings, clock: Clock) -> Result<Self> {
        let is_valid = |value: &f64| *value > 0.0 && value.is_finite();
        require!(
            !settings.cell_sizes.is_empty() && settings.cell_sizes.iter().all(is_valid),
            "cell_size must be positive and finite"
        );
        let (seen, magnitude, map, totals, unswept) = Default::default();
        Ok(Self { settings, clock, seen, magnitude, map, totals, lightest: f64::MAX, unswept })
    }

    fn len(&self) -> usize {
        self.map.as_ref().map_or(0, |map| map.cells.len())
    }

    fn sizes(&self, width: usize) -> Result<Vec<f64>> {
        let sizes = &self.settings.cell_sizes;
        require!(
            [1, width].contains(&sizes.len()),
            "cell_size has {} values, but X has {width} features",
            sizes.len()
        );
        Ok(sizes.iter().copied().cycle().take(width).collect())
    }

    /// Checks everything about a chunk but its timestamps.
    fn admit<'a>(&self, chunk: Chunk<'a>, control: &Control) -> Result<Rows<'a>> {
        let width = chunk.matrix.width;
        self.map.as_ref().map_or(Ok(()), |map| Error::unless_width(width, map.width()))?;
        let rows = Rows::new(chunk.matrix, chunk.weights, Metric::Euclidean, control)?;
        rows.check_resolution(self.magnitude)?;
        let is_near =
            self.settings.cell_sizes.iter().all(|size| rows.magnitude() / size < FARTHEST);
        if !rows.is_empty() && (self.map.is_none() || !is_near) {
            let sizes = self.sizes(width)?;
            let is_far = |&row: &usize| {
                (0..width).any(|axis| !(rows.row(row).at(axis).abs() / sizes[axis] < FARTHEST))
            };
            let row =
                (0..rows.len()).filter(|&row| !is_near && rows.weight(row) > 0.0).find(is_far);
            require!(
                row.is_none(),
                "row {} of X is out of range, over 2**52 cells from the origin; raise cell_size, or move the data",
                row.unwrap_or(0)
            );
        }
        check_size(self.len() + rows.len())?;
        ensure_memory(
            rows.len() as f64 * (24 * width + 200) as f64,
            "a cell for each of these rows",
            "use smaller chunks",
        )?;
        Ok(rows)
    }

    /// The stored weight that makes a cell dense.
    fn threshold(&self) -> f64 {
        (self.settings.min_weight * (1.0 - WEIGHT_SLACK) * self.clock.unit()).max(1e-280)
    }

    /// Adds the groups that `pour` hands over, and joins the cells that they make dense.
    fn fill(
        &mut self,
        width: usize,
        control: &Control,
        pour: impl FnOnce(&[f64], &mut dyn FnMut(&[f64], Group, f64)) -> Result<()>,
    ) -> Result<Vec<Event>> {
        let (threshold, unit, now) = (self.threshold(), self.clock.unit(), self.clock.now());
        if self.map.is_none() {
            let (sizes, cells, (tracker, middles)) =
                (self.sizes(width)?, Cells::new(width), Default::default());
            self.map = Some(Arc::new(Map { sizes, cells, tracker, unit, middles }));
        }
        let (map, totals) =
            (Arc::make_mut(self.map.as_mut().expect("just made")), &mut self.totals);
        map.unit = unit;
        let mut loose = Vec::new();
        pour(&map.sizes, &mut |key, group, rows| {
            let slot = map.cells.add(key, group, rows);
            match map.cells.label(slot) {
                NOISE if map.cells.group(slot).weight >= threshold => loose.push((slot, NOISE)),
                label => {
                    totals.get_mut(&label).into_iter().for_each(|total| total.absorb(0, group))
                }
            }
        })?;
        if loose.is_empty() {
            return Ok(Vec::new());
        }
        loose.sort_unstable();
        loose.dedup();
        self.lightest =
            loose.iter().map(|it| map.cells.group(it.0).weight).fold(self.lightest, f64::min);
        Regrouping { map, totals, loose: &loose, dissolved: &[], now }.run(control)
    }

    fn take(&mut self, rows: &Rows, factors: Option<&[f64]>, control: &Control) -> Result<Outcome> {
        self.seen += rows.len() as u64;
        self.unswept.0 = self.unswept.0.saturating_add(rows.len());
        self.magnitude = self.magnitude.max(rows.magnitude());
        let width = rows.width();
        let each = |range, sizes: &[f64], add: &mut dyn FnMut(&[f64], Group, f64)| {
            let [mut key, mut mean] =
                [(); 2].map(|()| smallvec::SmallVec::<[f64; 8]>::from_elem(0.0, width));
            with_simd!(_ => for row in range {
                let factor = factors.map_or(1.0, |all: &[f64]| all[row]);
                if let weight @ VANISHING_WEIGHT.. = rows.weight(row) * factor {
                    locate(rows.row(row), sizes, &mut key);
                    rows.row(row).copy_to(&mut mean);
                    add(&key, Group { weight, mean: &mean, scatter: 0.0 }, factor);
                }
            })
        };
        if self.map.is_none() && !rows.has_weight() {
            return Ok(Outcome::noise(rows.len()));
        }
        let mut events = self.fill(width, control, |sizes, add| {
            if rows.len() <= PIECE {
                each(0..rows.len(), sizes, add);
                return Ok(());
            }
            blocks(0..rows.len(), 16 * PIECE).try_for_each(|round| {
                let pieces = control.map(round.len() * 100, blocks(round, PIECE), |piece| {
                    let mut cells = Cells::new(width);
                    each(piece, sizes, &mut |key, group, rows| _ = cells.add(key, group, rows));
                    Ok(cells)
                })?;
                pieces
                    .iter()
                    .try_for_each(|cells| control.check().map(|()| pour_cells(cells, 1.0, add)))
            })
        })?;
        if self.is_sweep_due(0, 0.0) {
            events.append(&mut self.sweep(1.0, control)?);
        }
        let labels = self.map.as_ref().expect("it was filled").predict(rows.matrix(), control)?;
        Ok(Outcome { labels, events })
    }

    /// A sweep is due once a dense cell may have faded. But it visits every cell, so unless enough rows
    /// have come to pay for it, it waits up to an eighth of a half-life.
    fn is_sweep_due(&self, more_rows: usize, more_half_lives: f64) -> bool {
        let (rows, half_lives) =
            (self.unswept.0.saturating_add(more_rows), self.unswept.1 + more_half_lives);
        let is_stale =
            half_lives > 0.0 && self.lightest < self.threshold() * more_half_lives.exp2();
        half_lives >= 2.0
            || (is_stale && (half_lives >= 0.125 || rows.saturating_add(256) >= self.len()))
    }

    /// Multiplies the stored weights by `factor`, drops what has faded, and takes apart the clusters
    /// that lost a cell.
    fn sweep(&mut self, factor: f64, control: &Control) -> Result<Vec<Event>> {
        let (threshold, unit, now) = (self.threshold(), self.clock.unit(), self.clock.now());
        (self.unswept, self.lightest) = ((0, 0.0), f64::MAX);
        let Some(map) = self.map.as_mut().map(Arc::make_mut) else { return Ok(Vec::new()) };
        let (old, mut loose) =
            (std::mem::replace(&mut map.cells, Cells::new(map.sizes.len())), Vec::new());
        let thinned = old.slots().filter(|&slot| old.group(slot).weight * factor < threshold);
        let broken = BTreeSet::from_iter(thinned.map(|slot| old.label(slot))).into_iter();
        let broken = broken.filter_map(|label| Some((label, self.totals.remove(&label)?)));
        let dissolved =
            Vec::from_iter(broken.map(|(label, total)| describe(label, total.get(0), unit)));
        self.totals.values_mut().for_each(|total| total.fade(factor));
        let mut roots = FxHashMap::default();
        for slot in old.slots() {
            let (group, rows, label) =
                (old.group(slot).times(factor), old.state(slot).rows * factor, old.label(slot));
            if group.weight >= threshold {
                let new = map.cells.add(old.key(slot), group, rows);
                self.lightest = self.lightest.min(group.weight);
                if self.totals.contains_key(&label) {
                    let parent = *roots.entry(label).or_insert(new);
                    *map.cells.state_mut(new) =
                        State { rows, parent, label, rank: u8::from(parent == new) };
                } else {
                    loose.push((new, label));
                }
            } else if rows >= FORGOTTEN * unit && group.weight > 0.0 {
                map.cells.add(old.key(slot), group, rows);
            }
        }
        map.unit = unit;
        Regrouping { map, totals: &mut self.totals, loose: &loose, dissolved: &dissolved, now }
            .run(control)
    }

    fn age(&mut self, lapse: Lapse, control: &Control) -> Result<Vec<Event>> {
        self.unswept.1 += lapse.half_lives;
        lapse.rescale.map_or(Ok(Vec::new()), |factor| self.sweep(factor, control))
    }
}

fn pour_cells(cells: &Cells, factor: f64, add: &mut dyn FnMut(&[f64], Group, f64)) {
    for slot in cells.slots().filter(|&slot| cells.group(slot).weight * factor > 0.0) {
        add(cells.key(slot), cells.group(slot).times(factor), cells.state(slot).rows * factor);
    }
}

impl Learner for Grid {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.map.clone().map(|map| map as _)
    }

    fn seen(&self) -> u64 {
        self.seen
    }

    fn cycles(&self, chunk: Chunk) -> usize {
        let (rows, lapse) = (chunk.matrix.height, self.clock.foresee(chunk));
        let may_sweep =
            rows == 0 || lapse.rescale.is_some() || self.is_sweep_due(rows, lapse.half_lives);
        let width = self.map.as_ref().map_or(chunk.matrix.width, |map| map.width());
        (rows + if may_sweep { self.len() } else { 0 }).saturating_mul(300 + 10 * width * width)
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let rows = self.admit(chunk, control)?;
        rows.check_weight()?;
        self.take(&rows, None, control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let rows = self.admit(chunk, control)?;
        if rows.is_empty() {
            return Ok(Outcome::noise(rows.len()));
        }
        self.clock.admit(chunk.timestamps, rows.len())?;
        let lapse = self.clock.pass(chunk.timestamps, 0..rows.len());
        let earlier = self.age(lapse, control)?;
        let mut outcome =
            self.take(&rows, self.clock.factors(chunk.timestamps, rows.len()).as_deref(), control)?;
        outcome.events.splice(..0, earlier);
        Ok(outcome)
    }

    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>> {
        let lapse = self.clock.advance(now)?;
        let mut events = self.age(lapse, control)?;
        if self.is_sweep_due(usize::MAX, 0.0) {
            events.append(&mut self.sweep(1.0, control)?);
        }
        self.map.iter_mut().for_each(|map| Arc::make_mut(map).unit = self.clock.unit());
        Ok(events)
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some(theirs) = &other.map else {
            self.seen += other.seen;
            return Ok(Vec::new());
        };
        check_widths(self.map.as_ref().map(|map| map.width()), theirs.width())?;
        check_size(self.len() + other.len())?;
        let (lapse, factor) = self.clock.merge(&other.clock)?;
        let mut events = self.age(lapse, control)?;
        events.append(&mut self.fill(theirs.width(), control, |_, add| {
            pour_cells(&theirs.cells, factor, add);
            Ok(())
        })?);
        (self.seen, self.magnitude) = (self.seen + other.seen, self.magnitude.max(other.magnitude));
        if self.is_sweep_due(usize::MAX, 0.0) {
            events.append(&mut self.sweep(1.0, control)?);
        }
        Ok(events)
    }

    fn is_sound(&self) -> bool {
        let is_sound = |map: &Arc<Map>| {
            let has_label = |slot| {
                map.cells.state(slot).parent == NONE
                    || self.totals.contains_key(&map.cells.label(slot))
            };
            (map.cells.width() == map.sizes.len() && map.cells.slots().all(has_label))
                && self
                    .totals
                    .iter()
                    .all(|(label, it)| *label >= 0 && it.is_sound(map.width()) && it.len() == 1)
        };
        (Self::new(self.settings.clone(), Clock::default()).is_ok() && self.clock.is_sound())
            && self.seen < 1 << 62
            && self.map.as_ref().map_or(self.totals.is_empty(), is_sound)
    }
}
