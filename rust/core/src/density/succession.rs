//! How labels pass from the clusters before a call to those after it, however those were found.
//!
//! An old cluster overlaps a new one by the weight of the points that are cores of both. One that
//! keeps no core, because all expired or moved, can still pass its label to a cluster that has only
//! new cores: through the cores that moved there, or that lay within `eps` of it.

use std::collections::BTreeMap;

use super::sum::{Centroid, Sum};
use super::window::{Age, Window};
use crate::base::{Control, Result};
use crate::neighbors::dynamic::Store;
use crate::stream::{Change, Event, Label, Overlap, Time, Tracker};

/// A core that left, or stopped being one.
#[derive(Clone, Copy)]
pub struct Lost {
    pub slot: u32,
    pub id: i64,
    pub weight: f64,
    pub label: Label,
}

impl Lost {
    /// The core in a slot, as it is before it goes.
    #[inline]
    pub fn at(window: &Window, slot: u32) -> Self {
        let (id, weight) = (window.ids[slot as usize], window.weights[slot as usize]);
        Self { slot, id, weight, label: window.label(slot) }
    }
}

/// The cores that an old cluster has in one piece.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survivors {
    pub count: u32,
    pub weight: Sum,
    /// Tells sets of cores apart, without depending on how they were found.
    print: u64,
}

impl Survivors {
    #[inline]
    pub fn add(&mut self, id: i64, weight: f64) {
        self.absorb(Self { count: 1, weight: Sum::default(), print: scramble(id) });
        self.weight.add(weight);
    }

    #[inline]
    pub fn remove(&mut self, id: i64, weight: f64) {
        (self.count, self.print) = (self.count - 1, self.print.wrapping_sub(scramble(id)));
        self.weight.add(-weight);
    }

    #[inline]
    pub fn absorb(&mut self, other: Self) {
        (self.count, self.print) = (self.count + other.count, self.print.wrapping_add(other.print));
        self.weight.absorb(other.weight);
    }
}

fn scramble(id: i64) -> u64 {
    let product = u128::from(id as u64 ^ 0x9e37_79b9_7f4a_7c15) * 0xd1b5_4a32_d192_ed03;
    (product >> 64) as u64 ^ product as u64
}

/// The clusters that a call touched, and the connected sets of cores that replace them.
#[derive(Default)]
pub struct Succession {
    pub survivors: BTreeMap<(Label, usize), Survivors>,
    pub lost: Vec<Lost>,
    /// For each piece, the age of its oldest new core.
    pub eldest: Vec<Age>,
}

/// Where the new cores are, for clusters that kept none.
pub struct Heirs<'a> {
    pub before: &'a Store,
    pub after: &'a Window,
    pub piece_of: &'a dyn Fn(u32) -> Option<usize>,
}

impl Succession {
    /// The label of each piece, and what happened.
    pub fn decide(
        &self,
        tracker: &mut Tracker,
        heirs: Heirs,
        control: &Control,
    ) -> Result<(Vec<Label>, Vec<Change>)> {
        // Ties and new labels go by the order of pieces, which must depend on their points alone.
        let mut prints = vec![None; self.eldest.len()];
        for (&(_, piece), cores) in &self.survivors {
            prints[piece] = Some(cores.print.wrapping_add(prints[piece].unwrap_or(0)));
        }
        let mut order: Vec<_> = (0..prints.len()).collect();
        order.sort_by_key(|&piece| prints[piece].ok_or(self.eldest[piece]));
        let mut ranks = vec![0; order.len()];
        order.iter().enumerate().for_each(|(rank, &piece)| ranks[piece] = rank);

        let bequests = self.bequests(heirs, |piece| prints[piece].is_none(), control)?;
        let kept = self.survivors.iter().map(|(key, cores)| (*key, cores.weight));
        let overlap = |((label, piece), weight): ((_, usize), Sum)| Overlap {
            label,
            piece: ranks[piece],
            weight: weight.value(),
        };
        let lost = self.lost.iter().map(|lost| lost.label);
        let mut old: Vec<_> = self.survivors.keys().map(|key| key.0).chain(lost).collect();
        old.sort_unstable();
        old.dedup();
        let (labels, mut changes) =
            tracker.reconcile(&old, order.len(), kept.chain(bequests).map(overlap).collect());
        changes.iter_mut().for_each(|change| change.piece = change.piece.map(|rank| order[rank]));
        Ok((ranks.into_iter().map(|rank| labels[rank]).collect(), changes))
    }

    fn has_survivors(&self, label: Label) -> bool {
        self.survivors.range((label, 0)..=(label, usize::MAX)).next().is_some()
    }

    fn bequests(
        &self,
        Heirs { before, after, piece_of }: Heirs,
        is_new: impl Fn(usize) -> bool,
        control: &Control,
    ) -> Result<BTreeMap<(Label, usize), Sum>> {
        let mut bequests = BTreeMap::<_, Sum>::new();
        if !(0..self.eldest.len()).any(&is_new) {
            return Ok(bequests);
        }
        let heir = |slot| piece_of(slot).filter(|piece| is_new(*piece));
        let mut bequeath =
            |lost: &Lost, piece| bequests.entry((lost.label, piece)).or_default().add(lost.weight);
        let mut gone = Vec::new();
        for lost in self.lost.iter().filter(|lost| !self.has_survivors(lost.label)) {
            match after.directory().by_id.get(lost.id).and_then(heir) {
                Some(piece) => bequeath(lost, piece),
                None if after.rule.isolates(before.row(lost.slot)) => {}
                None => gone.push(lost),
            }
        }
        if !gone.is_empty() {
            let rows: Vec<_> = gone.iter().map(|lost| before.row(lost.slot)).collect();
            after.index(control)?.search(&after.store, &rows, true, control, |at, near| {
                let mut pieces: Vec<_> = near.delegates().filter_map(heir).collect();
                pieces.sort_unstable();
                pieces.dedup();
                pieces.into_iter().for_each(|piece| bequeath(gone[at], piece));
            })?;
        }
        Ok(bequests)
    }

    /// A cluster that died has no weight, and the centre of its last cores.
    pub fn events<'a>(
        &self,
        changes: Vec<Change>,
        time: Time,
        before: &Store,
        centroid_of: impl Fn(usize) -> &'a Centroid,
    ) -> Vec<Event> {
        let deaths = changes.iter().filter(|change| change.piece.is_none());
        let mut graves: BTreeMap<_, _> =
            deaths.map(|it| (it.cluster, Centroid::default())).collect();
        for lost in &self.lost {
            graves
                .entry(lost.label)
                .and_modify(|grave| grave.add(before.row(lost.slot), lost.weight));
        }
        let event = |Change { kind, cluster, others, piece }| {
            let (weight, mean) = match piece.map(&centroid_of) {
                Some(centroid) => (centroid.weight(), centroid.mean()),
                None => (0.0, graves.get(&cluster).map(Centroid::mean).unwrap_or_default()),
            };
            Event {
                kind,
                cluster,
                others,
                time,
                weight,
                center: before.kind().metric().position_of(&mean),
            }
        };
        changes.into_iter().map(event).collect()
    }
}

/// How much a border point prefers a core near it; the lowest label decides among equals. It stays
/// with the cores of its old cluster, and best of all with those that keep its label.
#[inline]
pub fn reluctance(border_was: Label, core_was: Label, core_is: Label) -> u8 {
    if border_was < 0 || core_was != border_was { 2 } else { u8::from(core_is != border_was) }
}
