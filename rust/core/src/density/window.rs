//! The live points and their clusters, as readers see them.
//!
//! Each point has a slot. All that is kept by slot is in pages, which a version shares with the next.
//! A point names its cluster by a *handle*, which leads through merges to the cluster's own.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::rule::{PointType, Rule};
use crate::base::simd::prefetch;
use crate::base::{Control, Lazy, Pages, Result, Sorted, sortable};
use crate::neighbors::dynamic::{Dynamic, Store, Weighed};
use crate::stream::{Label, NOISE, Tracker};

pub type Handle = u32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// The slot has no point.
    Free,
    Noise,
    Border(Handle),
    Core(Handle),
    /// A new core that has no cluster yet, under a number of the update that is under way.
    Rising(u32),
}

impl Status {
    pub fn handle(self) -> Option<Handle> {
        match self {
            Self::Border(handle) | Self::Core(handle) => Some(handle),
            _ => None,
        }
    }

    pub fn point_type(self) -> PointType {
        match self {
            Self::Core(_) | Self::Rising(_) => PointType::Core,
            Self::Border(_) => PointType::Border,
            Self::Noise | Self::Free => PointType::Noise,
        }
    }
}

/// A status in 32 bits: three for its kind, and above those one more than its number, if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Packed(u32);

impl Packed {
    /// One more than the handle, or 0 for noise.
    #[inline(always)]
    pub fn handle_from_1(self) -> usize {
        self.0 as usize >> 3
    }
}

impl From<Status> for Packed {
    #[inline(always)]
    fn from(status: Status) -> Self {
        Self(match status {
            Status::Free => 0,
            Status::Noise => 1,
            Status::Border(handle) => (handle + 1) << 3 | 2,
            Status::Core(handle) => (handle + 1) << 3 | 3,
            Status::Rising(number) => (number + 1) << 3 | 4,
        })
    }
}

impl From<Packed> for Status {
    #[inline(always)]
    fn from(Packed(bits): Packed) -> Self {
        let number = (bits >> 3).wrapping_sub(1);
        match bits & 7 {
            0 => Self::Free,
            1 => Self::Noise,
            2 => Self::Border(number),
            3 => Self::Core(number),
            _ => Self::Rising(number),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Cluster(Label),
    MergedInto(Handle),
}

/// Points are ordered by their time, and then by their arrival.
pub type Age = (u64, u64);

pub fn age(time: f64, arrival: u64) -> Age {
    (sortable(time), arrival)
}

#[derive(Clone, Debug)]
pub struct Window {
    pub(super) rule: Rule,
    pub(super) store: Store,
    pub(super) ids: Pages<i64>,
    pub(super) times: Pages<f64>,
    pub(super) weights: Pages<f64>,
    /// Whether any weight may be other than 1.
    pub(super) is_weighted: bool,
    pub(super) statuses: Pages<Packed>,
    pub(super) links: Pages<Link>,
    pub(super) tracker: Tracker,
    pub(super) len: usize,
    pub(super) last: Arc<LastChunk>,
    /// A batch fit leaves these two to whoever needs them first. Until there is a directory, no
    /// slot is free, and the slots are in order of age.
    pub(super) directory: OnceLock<Directory>,
    pub(super) index: OnceLock<Dynamic>,
}

/// The rows of the last call that learned, as they were then.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastChunk {
    pub ids: Ids,
    pub types: Vec<PointType>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    CountingFrom(i64),
    Given(Vec<i64>),
}

impl Default for Ids {
    fn default() -> Self {
        Self::CountingFrom(0)
    }
}

impl Ids {
    #[inline]
    pub fn of(&self, row: usize) -> i64 {
        match self {
            Self::CountingFrom(first) => first.wrapping_add(row as i64),
            Self::Given(ids) => ids[row],
        }
    }

    pub fn highest(&self, count: usize) -> Option<i64> {
        match self {
            Self::CountingFrom(_) => count.checked_sub(1).map(|last| self.of(last)),
            Self::Given(ids) => ids.iter().copied().max(),
        }
    }
}

/// Finds slots by id and by age.
#[derive(Clone, Debug)]
pub struct Directory {
    pub by_id: Sorted<i64, u32>,
    pub by_age: Sorted<Age, u32>,
    pub arrivals: Pages<u64>,
    pub next_arrival: u64,
}

impl Window {
    #[inline(always)]
    pub(super) fn status(&self, slot: u32) -> Status {
        self.statuses[slot as usize].into()
    }

    /// A rising core is not one yet.
    #[inline(always)]
    pub(super) fn is_core(&self, slot: u32) -> bool {
        matches!(self.status(slot), Status::Core(_))
    }

    #[inline(always)]
    pub(super) fn mass(&self, slot: u32) -> u64 {
        self.rule.mass(self.weights[slot as usize])
    }

    /// The own handle and the label of the cluster that a handle leads to.
    #[inline]
    pub(super) fn follow(&self, mut handle: Handle) -> (Handle, Label) {
        loop {
            match self.links[handle as usize] {
                Link::Cluster(label) => return (handle, label),
                Link::MergedInto(next) => handle = next,
            }
        }
    }

    #[inline]
    pub(super) fn label(&self, slot: u32) -> Label {
        self.label_of(self.status(slot))
    }

    #[inline]
    pub(super) fn label_of(&self, status: Status) -> Label {
        status.handle().map_or(NOISE, |handle| self.follow(handle).1)
    }

    /// Something of every point, oldest first.
    #[inline]
    pub(super) fn map_slots<T>(&self, read: impl Fn(u32) -> T) -> Vec<T> {
        let Some(directory) = self.directory.get() else {
            return (0..self.len as u32).map(read).collect();
        };
        let mut all = Vec::with_capacity(self.len);
        // The leaves are all over memory.
        let leaves = Vec::from_iter(directory.by_age.values());
        for (at, slots) in leaves.iter().enumerate() {
            leaves
                .get(at + 4)
                .iter()
                .flat_map(|it| it.iter().step_by(16))
                .for_each(|it| prefetch(it));
            all.extend(slots.iter().map(|&slot| read(slot)));
        }
        all
    }

    pub(super) fn slots(&self) -> Vec<u32> {
        self.map_slots(|slot| slot)
    }

    pub(super) fn directory(&self) -> &Directory {
        let build = || {
            let slots = 0..self.len as u32;
            let mut ids: Vec<_> =
                slots.clone().map(|slot| (self.ids[slot as usize], slot)).collect();
            ids.sort_unstable();
            let ages = slots.map(|slot| (age(self.times[slot as usize], slot.into()), slot));
            Directory {
                by_id: Sorted::from_sorted(&ids),
                by_age: Sorted::from_sorted(&ages.collect::<Vec<_>>()),
                arrivals: Pages::from_fn(self.len, |slot| slot as u64),
                next_arrival: self.len as u64,
            }
        };
        self.directory.get_or_build(build)
    }

    pub(super) fn index(&self, control: &Control) -> Result<&Dynamic> {
        self.index.get_or_try(|| {
            let mut slots = self.slots();
            slots.retain(|&slot| !self.rule.isolates(self.store.row(slot)));
            self.with_points(|points| Dynamic::new(points, &slots, self.rule.crowding(), control))
        })
    }

    /// The index seeks cores.
    pub(super) fn with_points<T>(&self, work: impl FnOnce(Weighed) -> T) -> T {
        let is_sought = &|slot| self.is_core(slot);
        work(Weighed { store: &self.store, mass_of: &|slot| self.mass(slot), is_sought })
    }
}
