//! Clusters all points afresh: for `fit`, and for a change that would cost more as an update.
//!
//! Labels and events are those that an update of the same points would give.

use super::batch::{Batch, Cores, NO_CORE};
use super::incoming::{Incoming, Source, gather};
use super::rule::Rule;
use super::succession::{Heirs, Lost, Succession, reluctance};
use super::sum::Centroid;
use super::window::{Link, Status, Window};
use crate::base::{Control, Pages, Result, ensure_memory, sortable};
use crate::distance::blocks;
use crate::neighbors::{Algorithm, Index};
use crate::stream::{Event, Label, NOISE, Time};

pub struct Refit<'a> {
    pub rule: Rule,
    pub algorithm: Algorithm,
    pub is_thorough: bool,
    pub now: Time,
    pub control: &'a Control<'a>,
}

pub struct Refitted {
    pub window: Window,
    /// For each slot, as [`super::update::Ledger`] keeps them.
    pub supports: Vec<u64>,
    /// The slot of each row that arrived.
    pub slots: Vec<u32>,
    pub events: Vec<Event>,
}

impl Refit<'_> {
    /// The points of `old` but for those `leaving`, with the `arriving` rows, oldest first.
    pub fn run(
        &self,
        old: Option<&Window>,
        leaving: &[u32],
        incoming: &Incoming,
        arriving: &[u32],
    ) -> Result<Refitted> {
        let count = old.map_or(0, |old| old.len) + arriving.len();
        let bytes = count as f64 * (18 * incoming.cloud.width() + 100) as f64;
        ensure_memory(bytes, "clustering these points", "keep fewer, with a window")?;
        let is_whole = arriving.len() == incoming.cloud.len() && arriving.is_sorted();
        let combined =
            (old.is_some() || !is_whole).then(|| combine(old, leaving, incoming, arriving));
        let (points, earlier, slots) = match &combined {
            Some((points, earlier, slots)) => (points, &earlier[..], slots.clone()),
            None => (incoming, &[][..], arriving.to_vec()),
        };
        let (cloud, rule, control) = (&points.cloud, self.rule, self.control);
        let index =
            Index::new(cloud, |point| !rule.isolates(cloud.row(point)), self.algorithm, control)?;
        let weights = points.weights.as_deref();
        let batch =
            Batch { cloud, weights, index: &index, rule, is_thorough: self.is_thorough, control };
        let mut cores = batch.find_cores()?;
        let (supports, components) = (cores.supports(), std::mem::take(&mut cores.components));

        let status = |point: usize| match components[point] {
            NO_CORE => Status::Noise,
            component => Status::Core(component),
        };
        let tracker = old.map(|old| old.tracker.clone()).unwrap_or_default();
        let mut window = points.to_window(rule, status, &[], tracker);
        let was = |point: usize| old.zip(earlier.get(point).copied().flatten());
        let succession = succession(old, leaving, &components, cores.count, was);
        let piece_of =
            |slot: u32| Some(components[slot as usize] as usize).filter(|it| *it < cores.count);
        let mut tracker = window.tracker.clone();
        let before = old.map_or(&window.store, |old| &old.store).clone();
        let heirs = Heirs { before: &before, after: &window, piece_of: &piece_of };
        let (labels, changes) = succession.decide(&mut tracker, heirs, control)?;
        window.links = Pages::from_fn(labels.len(), |handle| Link::Cluster(labels[handle]));
        window.tracker = tracker;

        assign_borders(&mut window, cores, &components, &labels, was)?;

        let centroids =
            if changes.is_empty() { Vec::new() } else { centroids(&window, points, control)? };
        let events = succession.events(changes, self.now, &before, |piece| &centroids[piece]);
        Ok(Refitted { window, supports, slots, events })
    }
}

/// `was` tells where a point was before, if anywhere.
fn assign_borders<'a>(
    window: &mut Window,
    cores: Cores,
    components: &[u32],
    labels: &[Label],
    was: impl Fn(usize) -> Option<(&'a Window, u32)> + Sync,
) -> Result<()> {
    let mut by_label: Vec<_> = (0..labels.len() as u32).collect();
    by_label.sort_unstable_by_key(|&component| labels[component as usize]);
    let mut ranks = vec![0; labels.len()];
    (0..).zip(&by_label).for_each(|(rank, &component)| ranks[component as usize] = rank);
    let label_was = |point, must_be_core: bool| match was(point) {
        Some((old, slot)) if !must_be_core || old.is_core(slot) => old.label(slot),
        _ => NOISE,
    };
    let rank = |border, core: usize| {
        let component = components[core] as usize;
        let reluctance =
            reluctance(label_was(border, false), label_was(core, true), labels[component]);
        u64::from(reluctance) << 32 | ranks[component]
    };
    cores.find_borders(rank, |border, rank| {
        window.statuses[border] = Status::Border(by_label[rank as u32 as usize]).into();
    })
}

/// For each cluster of a new window.
fn centroids(window: &Window, points: &Incoming, control: &Control) -> Result<Vec<Centroid>> {
    let (count, clusters) = (window.len, window.links.len());
    let tasks = blocks(0..count, (count / 16).max(64 * clusters + 1));
    let mut parts = control.map(count * 8 * (points.cloud.width() + 1), tasks, |block| {
        let mut centroids = vec![Centroid::default(); clusters];
        for point in block {
            if let Some(handle) = window.status(point as u32).handle() {
                centroids[handle as usize].add(points.cloud.row(point), points.weight(point));
            }
        }
        Ok(centroids)
    })?;
    let mut all = parts.pop().unwrap_or_default();
    parts.iter().for_each(|part| all.iter_mut().zip(part).for_each(|(all, part)| all.absorb(part)));
    Ok(all)
}

/// All points in order of age, the slot that each had, and the new slot of each arriving row.
fn combine(
    old: Option<&Window>,
    leaving: &[u32],
    incoming: &Incoming,
    arriving: &[u32],
) -> (Incoming<'static>, Vec<Option<u32>>, Vec<u32>) {
    let mut sources = Vec::new();
    if let Some(old) = old {
        let mut stays = vec![true; old.statuses.len()];
        leaving.iter().for_each(|&slot| stays[slot as usize] = false);
        let staying = old.slots().into_iter().filter(|&slot| stays[slot as usize]);
        sources.extend(staying.map(|slot| Source::Slot(old, slot)));
    }
    sources.extend(arriving.iter().map(|&row| Source::Row(incoming, row as usize)));
    sources.sort_by_key(|source| sortable(source.time()));
    let slot_of =
        |source: &Source| if let Source::Slot(_, slot) = source { Some(*slot) } else { None };
    let earlier: Vec<_> = sources.iter().map(slot_of).collect();
    let slots =
        (0..).zip(&earlier).filter(|(_, was)| was.is_none()).map(|(slot, _)| slot).collect();
    let is_float32 =
        incoming.cloud.is_float32() && old.is_none_or(|old| old.store.kind().is_float32());
    (gather(incoming.cloud.empty_like(is_float32), sources.into_iter()), earlier, slots)
}

fn succession<'a>(
    old: Option<&Window>,
    leaving: &[u32],
    components: &[u32],
    count: usize,
    was: impl Fn(usize) -> Option<(&'a Window, u32)>,
) -> Succession {
    // Components are numbered by age already.
    let eldest = (0..count as u64).map(|component| (0, component)).collect();
    let mut succession = Succession { eldest, ..Succession::default() };
    let Some(old) = old else {
        return succession;
    };
    let core = |slot: u32| old.is_core(slot).then(|| Lost::at(old, slot));
    succession.lost.extend(leaving.iter().copied().filter_map(core));
    for (point, &component) in components.iter().enumerate() {
        match was(point).and_then(|(_, slot)| core(slot)) {
            Some(core) if component == NO_CORE => succession.lost.push(core),
            Some(Lost { id, weight, label, .. }) => {
                let key: (Label, _) = (label, component as usize);
                succession.survivors.entry(key).or_default().add(id, weight);
            }
            None => {}
        }
    }
    succession
}
