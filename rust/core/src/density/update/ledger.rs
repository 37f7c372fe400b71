//! What the learner knows of a window beyond what readers need.

use super::super::succession::Survivors;
use super::super::sum::Centroid;
use super::super::window::{Handle, Link, Status, Window};
use crate::neighbors::dynamic::Memo;
use crate::stream::Label;

/// A support that has to be counted before it is used.
pub const UNKNOWN: u64 = u64::MAX - 1;
/// One that the update under way will count.
pub const QUEUED: u64 = u64::MAX;

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// For each slot, the mass within `eps` of its point: all of it unless that is a core, and
    /// then no more. Points in a crowd are not kept up to date.
    pub supports: Vec<u64>,
    pub free_slots: Vec<u32>,
    pub memo: Memo,
    /// For each handle. Empty until the first update.
    pub accounts: Vec<Account>,
    free_handles: Vec<Handle>,
    /// Handles that may have lost their last holder.
    released: Vec<Handle>,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    /// The points and the merged handles that lead straight here.
    holders: u32,
    /// For a cluster's own handle: its cores, and all its points.
    pub cores: Survivors,
    pub centroid: Centroid,
}

impl Ledger {
    pub fn new(supports: Vec<u64>) -> Self {
        Self { supports, ..Self::default() }
    }

    pub fn open_accounts(&mut self, window: &Window) {
        if self.accounts.len() < window.links.len() {
            self.accounts.resize(window.links.len(), Account::default());
            window.slots().into_iter().for_each(|slot| self.enter(window, slot));
        }
    }

    pub fn new_cluster(&mut self, window: &mut Window, label: Label) -> Handle {
        let handle = self.free_handles.pop().unwrap_or_else(|| {
            self.accounts.push(Account::default());
            self.accounts.len() as u32 - 1
        });
        window.links.set(handle as usize, Link::Cluster(label));
        handle
    }

    pub fn merge(&mut self, window: &mut Window, kept: Handle, absorbed: Handle) {
        window.links[absorbed as usize] = Link::MergedInto(kept);
        let absorbed = &mut self.accounts[absorbed as usize];
        let (cores, centroid) =
            (std::mem::take(&mut absorbed.cores), std::mem::take(&mut absorbed.centroid));
        let kept = &mut self.accounts[kept as usize];
        kept.holders += 1;
        kept.cores.absorb(cores);
        kept.centroid.absorb(&centroid);
    }

    pub fn set_status(&mut self, window: &mut Window, slot: u32, status: Status) {
        let before = window.status(slot);
        if before == status {
            return;
        }
        if let Some(handle) = before.handle() {
            self.accounts[handle as usize].holders -= 1;
            if self.accounts[handle as usize].holders == 0 {
                self.released.push(handle);
            }
            let account = &mut self.accounts[window.follow(handle).0 as usize];
            let weight = window.weights[slot as usize];
            account.centroid.add(window.store.row(slot), -weight);
            if before == Status::Core(handle) {
                account.cores.remove(window.ids[slot as usize], weight);
            }
        }
        window.statuses[slot as usize] = status.into();
        self.enter(window, slot);
    }

    fn enter(&mut self, window: &Window, slot: u32) {
        let status = window.status(slot);
        if let Some(handle) = status.handle() {
            self.accounts[handle as usize].holders += 1;
            let account = &mut self.accounts[window.follow(handle).0 as usize];
            let weight = window.weights[slot as usize];
            account.centroid.add(window.store.row(slot), weight);
            if status == Status::Core(handle) {
                account.cores.add(window.ids[slot as usize], weight);
            }
        }
    }

    /// Frees the handles that nothing leads to. An update does this last, as it compares handles.
    pub fn collect_handles(&mut self, window: &mut Window) {
        self.released.sort_unstable();
        self.released.dedup();
        self.released.retain(|&handle| self.accounts[handle as usize].holders == 0);
        while let Some(handle) = self.released.pop() {
            self.accounts[handle as usize] = Account::default();
            self.free_handles.push(handle);
            if let Link::MergedInto(next) = window.links[handle as usize] {
                window.links[handle as usize] = Link::Cluster(crate::stream::NOISE);
                self.accounts[next as usize].holders -= 1;
                self.released.extend((self.accounts[next as usize].holders == 0).then_some(next));
            }
        }
    }
}
