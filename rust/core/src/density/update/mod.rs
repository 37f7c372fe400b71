//! Changes a clustering by a batch of points that leave and arrive, at the cost of what they touch.
//!
//! 1. [`cores`] corrects the mass near each point, and so finds the cores that are lost and gained.
//!    A gained core joins the clusters around it.
//! 2. [`breaks`] finds the parts of clusters that lost cores have cut off.
//! 3. [`labels`] names the resulting pieces, and gives border points their clusters.
//!
//! The result depends on the points alone, and not on the shape of the index or the order of slots.

mod breaks;
mod cores;
mod labels;
mod ledger;

pub use ledger::{Ledger, UNKNOWN};
use rustc_hash::FxHashMap;

use super::incoming::Incoming;
use super::succession::Lost;
use super::window::{Handle, Status, Window, age};
use crate::base::simd::prefetch;
use crate::base::{Control, Result};
use crate::graph::Unions;
use crate::neighbors::dynamic::{Dynamic, Huddle, Near, Store};
use crate::stream::{Event, Time};

/// An update under way.
struct Update<'a> {
    window: &'a mut Window,
    ledger: &'a mut Ledger,
    /// The window's, held apart so that the window can change during a search.
    store: &'a Store,
    control: &'a Control<'a>,
    lost: Vec<Lost>,
    breaks: breaks::Breaks,
    /// The cores around the last one that was lost.
    huddle: Huddle<'a>,
    /// Cores that may have too little mass left, and other points that may have enough.
    doubtful: Vec<u32>,
    hopeful: Vec<u32>,
    /// Points that are no cores, and whose cluster may have changed: those to search around, and
    /// others, each paired with every neighbour that may be a core.
    unsettled: Vec<u32>,
    offers: Vec<(u32, u32)>,
    /// The touched clusters and the rising cores, and which of them were seen to be connected.
    members: Vec<Member>,
    of_cluster: FxHashMap<Handle, u32>,
    joined: Unions,
}

#[derive(Clone, Copy)]
enum Member {
    Cluster(Handle),
    Rising(u32),
}

/// Returns the slots of the `arriving` rows, which are in order of age, and the events. Only a
/// cancellation can make it fail, which leaves both halves unusable.
pub fn update(
    (window, ledger): (&mut Window, &mut Ledger),
    leaving: &[u32],
    arrivals: Option<(&Incoming, &[u32])>,
    now: Time,
    control: &Control,
) -> Result<(Vec<u32>, Vec<Event>)> {
    window.index(control)?;
    ledger.open_accounts(window);
    let arrived = enrol(window, ledger, leaving, arrivals);
    let (store, mut index) =
        (window.store.clone(), window.index.take().expect("it was just built"));
    let mut update = Update {
        huddle: Huddle::new(&store, window.rule.limit),
        window,
        ledger,
        store: &store,
        control,
        lost: Vec::new(),
        breaks: Default::default(),
        doubtful: Vec::new(),
        hopeful: Vec::new(),
        unsettled: Vec::new(),
        offers: Vec::new(),
        members: Vec::new(),
        of_cluster: FxHashMap::default(),
        joined: Unions::default(),
    };
    update.find_cores(&mut index, leaving, &arrived)?;
    let parts = update.find_parts(&index)?;
    update.window.index = index.clone().into();
    let events = update.relabel(&index, parts, now)?;
    ledger.collect_handles(window);
    ledger.free_slots.extend(leaving.iter().rev());
    Ok((arrived, events))
}

/// Gives slots to the arriving rows, and brings the directory up to date.
fn enrol(
    window: &mut Window,
    ledger: &mut Ledger,
    leaving: &[u32],
    arrivals: Option<(&Incoming, &[u32])>,
) -> Vec<u32> {
    window.directory();
    let directory = window.directory.get_mut().expect("it was just built");
    for slot in leaving.iter().map(|&slot| slot as usize) {
        directory.by_id.remove(window.ids[slot]);
        directory.by_age.remove(age(window.times[slot], directory.arrivals[slot]));
    }
    window.len -= leaving.len();
    let Some((incoming, rows)) = arrivals else {
        return Vec::new();
    };
    window.len += rows.len();
    let enter = |&row: &u32| {
        let slot = ledger.free_slots.pop().unwrap_or(window.statuses.len() as u32);
        let (at, row) = (slot as usize, row as usize);
        window.store.set(slot, &incoming.cloud, row);
        window.ids.set(at, incoming.ids.of(row));
        window.times.set_if_changed(at, incoming.time(row));
        window.weights.set_if_changed(at, incoming.weight(row));
        window.statuses.set(at, Status::Noise.into());
        window.is_weighted |= incoming.weight(row) != 1.0;
        directory.by_id.insert(incoming.ids.of(row), slot);
        directory.by_age.insert(age(incoming.time(row), directory.next_arrival), slot);
        directory.arrivals.set(at, directory.next_arrival);
        directory.next_arrival += 1;
        ledger.supports.resize(window.statuses.len(), UNKNOWN);
        ledger.supports[at] = ledger::QUEUED;
        slot
    };
    rows.iter().map(enter).collect()
}

impl Update<'_> {
    /// Calls `visit` with each of some points and what is near it, itself included.
    fn search<'i>(
        &mut self,
        index: &'i Dynamic,
        slots: &[u32],
        stops_at_crowds: bool,
        mut visit: impl FnMut(&mut Self, u32, Near<'_, 'i>),
    ) -> Result<()> {
        let (store, mut unknown, mut known) =
            (self.store, Vec::with_capacity(slots.len()), Vec::new());
        for &slot in slots {
            known.clear();
            match self.ledger.memo.get(slot) {
                Some(neighbors) => known.extend(neighbors),
                None if self.window.rule.isolates(store.row(slot)) => known.push(slot),
                None => {
                    unknown.push(slot);
                    continue;
                }
            }
            visit(self, slot, Near { points: &known, crowds: &[] });
        }
        let rows: Vec<_> = unknown.iter().map(|&slot| store.row(slot)).collect();
        index.search(store, &rows, stops_at_crowds, self.control, |at, near| {
            if index.scans() {
                self.ledger.memo.learn(unknown[at], near.points);
            }
            for other in near.points.iter().map(|&other| other as usize) {
                prefetch(&self.window.statuses[other]);
                prefetch(&self.ledger.supports[other]);
            }
            visit(self, unknown[at], near);
        })
    }

    fn set_status(&mut self, slot: u32, status: Status) {
        self.ledger.set_status(self.window, slot, status);
    }

    fn add_member(&mut self, member: Member) -> u32 {
        self.members.push(member);
        self.joined.add()
    }

    /// The member for the cluster that a handle leads to.
    fn member_of(&mut self, handle: Handle) -> u32 {
        let (handle, _) = self.window.follow(handle);
        self.of_cluster.get(&handle).copied().unwrap_or_else(|| {
            let member = self.add_member(Member::Cluster(handle));
            self.of_cluster.insert(handle, member);
            member
        })
    }
}
