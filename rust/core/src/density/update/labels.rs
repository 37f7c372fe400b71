//! Names the pieces that an update leaves, and gives border points their clusters.
//!
//! A piece is a part that was cut off, or what remains of clusters and rising cores that were seen
//! to be connected. Merging costs the same whatever the sizes, as only a handle is redirected.

use rustc_hash::FxHashMap;

use super::super::succession::{Heirs, Succession, reluctance};
use super::super::window::{Handle, Link, Status, age};
use super::breaks::Part;
use super::{Member, Update};
use crate::base::Result;
use crate::neighbors::dynamic::Dynamic;
use crate::stream::{Event, Label, NOISE, Time};

impl Update<'_> {
    pub fn relabel(&mut self, index: &Dynamic, parts: Vec<Part>, now: Time) -> Result<Vec<Event>> {
        let (succession, pieces) = self.find_pieces(parts);
        let piece_of = |slot| self.piece_at(slot, &pieces);
        let heirs = Heirs { before: self.store, after: self.window, piece_of: &piece_of };
        let mut tracker = self.window.tracker.clone();
        let (labels, changes) = succession.decide(&mut tracker, heirs, self.control)?;
        self.window.tracker = tracker;

        let choices = self.choose_cores(index, &pieces, &labels)?;
        let homes = self.unite_pieces(&pieces, &labels);
        for (border, core) in choices {
            let handle = core.and_then(|core| self.window.status(core).handle());
            let [own, chosen] = [self.window.status(border).handle(), handle]
                .map(|handle| handle.map(|handle| self.window.follow(handle).0));
            if own != chosen {
                self.set_status(border, chosen.map_or(Status::Noise, Status::Border));
            }
        }
        let centroid_of = |piece: usize| &self.ledger.accounts[homes[piece] as usize].centroid;
        Ok(succession.events(changes, now, self.store, centroid_of))
    }

    /// Returns the piece of each member: none for a cluster that has no core left.
    fn find_pieces(&mut self, parts: Vec<Part>) -> (Succession, Vec<Option<usize>>) {
        // The cores that a cluster has in a part become a cluster of their own, under its label.
        let (mut count, mut in_part) = (parts.len(), FxHashMap::default());
        for (piece, part) in parts.into_iter().enumerate() {
            let mut fragments = FxHashMap::default();
            for slot in part.cores {
                match self.window.status(slot) {
                    Status::Rising(member) => _ = in_part.insert(member, piece),
                    Status::Core(handle) => {
                        let member = self.member_of(handle);
                        let fragment = *fragments.entry(member).or_insert_with(|| {
                            let (_, label) = self.window.follow(handle);
                            let fragment = self.ledger.new_cluster(self.window, label);
                            in_part.insert(self.member_of(fragment), piece);
                            fragment
                        });
                        self.set_status(slot, Status::Core(fragment));
                    }
                    _ => {}
                }
            }
            self.unsettled.extend(part.borders);
        }

        let mut succession =
            Succession { lost: std::mem::take(&mut self.lost), ..Succession::default() };
        let (mut pieces, mut of_root) = (Vec::new(), vec![None; self.members.len()]);
        for (number, &member) in (0..).zip(&self.members) {
            if let Member::Cluster(handle) = member
                && self.ledger.accounts[handle as usize].cores.count == 0
            {
                pieces.push(None);
                continue;
            }
            let piece = in_part.get(&number).copied().unwrap_or_else(|| {
                *of_root[self.joined.find(number) as usize].get_or_insert_with(|| {
                    count += 1;
                    count - 1
                })
            });
            pieces.push(Some(piece));
            succession.eldest.resize(count, (u64::MAX, u64::MAX));
            match member {
                Member::Cluster(handle) => {
                    let key = (self.window.follow(handle).1, piece);
                    succession
                        .survivors
                        .entry(key)
                        .or_default()
                        .absorb(self.ledger.accounts[handle as usize].cores);
                }
                Member::Rising(slot) => {
                    let arrival = self.window.directory().arrivals[slot as usize];
                    let age = age(self.window.times[slot as usize], arrival);
                    succession.eldest[piece] = succession.eldest[piece].min(age);
                }
            }
        }
        (succession, pieces)
    }

    /// The piece of a core, unless its cluster is untouched.
    fn piece_at(&self, slot: u32, pieces: &[Option<usize>]) -> Option<usize> {
        let member = match self.window.status(slot) {
            Status::Rising(member) => member,
            Status::Core(handle) => *self.of_cluster.get(&self.window.follow(handle).0)?,
            _ => return None,
        };
        pieces[member as usize]
    }

    /// For each unsettled point, the core whose cluster it is to join. Links must still be the old.
    fn choose_cores(
        &mut self,
        index: &Dynamic,
        pieces: &[Option<usize>],
        labels: &[Label],
    ) -> Result<Vec<(u32, Option<u32>)>> {
        let (mut borders, mut offers) =
            (std::mem::take(&mut self.unsettled), std::mem::take(&mut self.offers));
        let is_no_core =
            |slot| matches!(self.window.status(slot), Status::Noise | Status::Border(_));
        borders.retain(|&slot| is_no_core(slot));
        borders.sort_unstable();
        borders.dedup();
        // A point is offered itself, so that one without cores is settled too.
        offers.retain(|&(border, other)| {
            is_no_core(border) && (other == border || !is_no_core(other))
        });
        self.search(index, &borders, false, |_, border, near| {
            offers.extend(near.points.iter().map(|&other| (border, other)));
        })?;
        offers.sort_by_key(|offer| offer.0);
        let choose = |offers: &[(u32, u32)]| {
            let (border, border_was) = (offers[0].0, self.window.label(offers[0].0));
            let preference = |&(_, core): &(u32, u32)| {
                let was = match self.window.status(core) {
                    Status::Core(handle) => self.window.follow(handle).1,
                    Status::Rising(_) => NOISE,
                    _ => return None,
                };
                let label = self.piece_at(core, pieces).map_or(was, |piece| labels[piece]);
                Some((reluctance(border_was, was, label), label, core))
            };
            (border, offers.iter().filter_map(preference).min().map(|best| best.2))
        };
        Ok(offers.chunk_by(|a, b| a.0 == b.0).map(choose).collect())
    }

    /// Makes each piece one cluster, under the handle of its largest member. Returns those handles.
    fn unite_pieces(&mut self, pieces: &[Option<usize>], labels: &[Label]) -> Vec<Handle> {
        let members = std::mem::take(&mut self.members);
        let members =
            || members.iter().zip(pieces).filter_map(|(member, piece)| Some((*member, (*piece)?)));
        let mut largest = vec![None; labels.len()];
        for (member, piece) in members() {
            if let Member::Cluster(handle) = member {
                let size = self.ledger.accounts[handle as usize].cores.count;
                largest[piece] = largest[piece].max(Some((size, handle)));
            }
        }
        let home = |(largest, &label): (Option<(u32, Handle)>, _)| match largest {
            None => self.ledger.new_cluster(self.window, label),
            Some((_, handle)) => {
                self.window.links.set_if_changed(handle as usize, Link::Cluster(label));
                handle
            }
        };
        let homes: Vec<_> = largest.into_iter().zip(labels).map(home).collect();
        for (member, piece) in members() {
            match member {
                Member::Rising(slot) => self.set_status(slot, Status::Core(homes[piece])),
                Member::Cluster(handle) if handle == homes[piece] => {}
                Member::Cluster(handle) => self.ledger.merge(self.window, homes[piece], handle),
            }
        }
        homes
    }
}
