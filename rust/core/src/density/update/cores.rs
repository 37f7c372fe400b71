//! Keeps the mass near each point, and so finds the cores that are lost and those that rise.
//!
//! All points of a crowd are cores of one cluster, so any one *delegate* can stand for them, and
//! their mass needs no upkeep. A point that comes out from under a crowd is counted again.

use rustc_hash::FxHashMap;

use super::super::rule::MOST_SUPPORT;
use super::super::succession::Lost;
use super::super::window::{Handle, Status};
use super::ledger::{QUEUED, UNKNOWN};
use super::{Member, Update};
use crate::base::Result;
use crate::neighbors::dynamic::{Cover, Crowd, Dynamic, Near};

/// The delegate of each crowd that was met, by its key.
type Delegates = FxHashMap<u32, u32>;

/// Counting beyond the threshold puts off the next count.
const AMPLE: u64 = 8;

impl Update<'_> {
    pub fn find_cores(
        &mut self,
        index: &mut Dynamic,
        leaving: &[u32],
        arrived: &[u32],
    ) -> Result<()> {
        self.dismiss(index, leaving)?;
        let is_indexed = |slot: &u32| !self.window.rule.isolates(self.store.row(*slot));
        let [removed, added] =
            [leaving, arrived].map(|all| Vec::from_iter(all.iter().copied().filter(is_indexed)));
        let covers =
            self.window.with_points(|points| index.update(points, &removed, &added, self.control));
        for (slot, cover) in covers? {
            let is_core = self.window.is_core(slot);
            if cover == Cover::Lost || !is_core {
                self.queue(slot, is_core);
            }
        }

        // Until all arrivals have been added, points that are counted afresh must stay queued.
        let (mut delegates, mut counted) =
            (Delegates::default(), Vec::with_capacity(arrived.len()));
        self.search(index, arrived, true, |this, slot, near| {
            if index.scans() {
                this.ledger.memo.introduce(slot, near.points);
            }
            this.add_mass(slot, near.points);
            counted.push((slot, this.examine(slot, near, &mut delegates)));
        })?;
        counted
            .into_iter()
            .for_each(|(slot, support)| self.ledger.supports[slot as usize] = support);
        // Losses come first, so that no rising core joins a cluster through one that is about to fall.
        for mut slots in [std::mem::take(&mut self.doubtful), std::mem::take(&mut self.hopeful)] {
            slots.retain(|&slot| self.window.status(slot) != Status::Free);
            self.search(index, &slots, true, |this, slot, near| {
                this.ledger.supports[slot as usize] = this.examine(slot, near, &mut delegates);
            })?;
        }
        let rising =
            |member: &Member| if let Member::Rising(slot) = member { Some(*slot) } else { None };
        index.mark(self.store, self.members.iter().filter_map(rising));
        Ok(())
    }

    /// Takes the mass of leaving points from their neighbours, one point after another.
    fn dismiss(&mut self, index: &Dynamic, leaving: &[u32]) -> Result<()> {
        let (mut delegates, [mut cores, mut weak, mut borders]) =
            (Delegates::default(), <[Vec<_>; 3]>::default());
        let mut all_leaving = None;
        self.search(index, leaving, true, |this, slot, near| {
            let (status, mass) = (this.window.status(slot), this.window.mass(slot));
            let is_core = matches!(status, Status::Core(_));
            this.note_loss(slot);
            this.set_status(slot, Status::Free);
            if index.scans() {
                this.ledger.memo.dismiss(slot, near.points);
            }
            cores.clear();
            for &other in near.points {
                let support = &mut this.ledger.supports[other as usize];
                let is_counted = *support < UNKNOWN;
                *support = support.saturating_sub(if is_counted { mass } else { 0 });
                match this.window.status(other) {
                    Status::Core(_) => {
                        if *support == UNKNOWN || *support < this.window.rule.threshold {
                            weak.push(other);
                        }
                        cores.push(other);
                    }
                    Status::Border(_) if is_core => borders.push(other),
                    _ => {}
                }
            }
            this.vouch_for(&weak, &cores);
            weak.clear();
            if !is_core {
                return;
            }
            for crowd in near.crowds {
                // A delegate must outlast the others: one that stays, or else the last to leave.
                let delegate = *delegates.entry(crowd.key()).or_insert_with(|| {
                    let turns: &FxHashMap<_, _> = all_leaving
                        .get_or_insert_with(|| leaving.iter().copied().zip(0..).collect());
                    let staying = crowd.members().find(|member| !turns.contains_key(member));
                    staying.or_else(|| crowd.members().max_by_key(|it| turns[it])).unwrap_or(slot)
                });
                if this.window.is_core(delegate) {
                    cores.push(delegate);
                }
            }
            this.mend(slot, &cores);
            this.strand(status, borders.drain(..));
        })
    }

    /// Queues the `weak` cores, except those that some `cores` are enough for. In a dense place that
    /// spares each a search that would list thousands.
    fn vouch_for(&mut self, weak: &[u32], cores: &[u32]) {
        let threshold = self.window.rule.threshold;
        let is_worthwhile = weak.len() > 2 && cores.len() >= 64;
        if is_worthwhile {
            self.huddle.gather(cores);
        }
        for &slot in weak {
            let mass_near = || {
                self.huddle
                    .mass_near(self.store.row(slot), AMPLE * threshold, |it| self.window.mass(it))
            };
            match is_worthwhile.then(mass_near).filter(|mass| *mass >= threshold) {
                Some(mass) => self.ledger.supports[slot as usize] = mass,
                None => self.queue(slot, true),
            }
        }
    }

    /// Unsettles the `borders` near a lost core that were in its cluster, unless they are also near
    /// one of the cores that [`Self::mend`] was given.
    fn strand(&mut self, lost: Status, borders: impl Iterator<Item = u32>) {
        let cluster = |status: Status| status.handle().map(|handle| self.window.follow(handle).0);
        let own = borders.filter(|&border| cluster(self.window.status(border)) == cluster(lost));
        self.unsettled
            .extend(own.filter(|&border| !self.huddle.is_any_near(self.store.row(border))));
    }

    /// Offers a point that is no core all that is near it.
    fn offer(&mut self, slot: u32, near: Near) {
        match near.crowds {
            [] => self.offers.extend(near.points.iter().map(|&other| (slot, other))),
            _ => self.unsettled.push(slot),
        }
    }

    fn queue(&mut self, slot: u32, is_core: bool) {
        if std::mem::replace(&mut self.ledger.supports[slot as usize], QUEUED) != QUEUED {
            if is_core { &mut self.doubtful } else { &mut self.hopeful }.push(slot);
        }
    }

    fn note_loss(&mut self, slot: u32) {
        if let Status::Core(handle) = self.window.status(slot) {
            self.lost.push(Lost::at(self.window, slot));
            self.member_of(handle);
        }
    }

    /// Adds the mass of an arrival to its neighbours.
    fn add_mass(&mut self, slot: u32, neighbors: &[u32]) {
        let (mass, threshold) = (self.window.mass(slot), self.window.rule.threshold);
        for &other in neighbors {
            let support = &mut self.ledger.supports[other as usize];
            let before = *support;
            if before < UNKNOWN {
                *support = (before + mass).min(MOST_SUPPORT);
            }
            let may_rise = before == UNKNOWN || (before < threshold && *support >= threshold);
            if may_rise && !self.window.is_core(other) {
                self.queue(other, false);
            }
        }
    }

    /// Counts the mass near a point, and makes it a core or no core. Returns that mass.
    fn examine(&mut self, slot: u32, near: Near, delegates: &mut Delegates) -> u64 {
        let (row, threshold) = (self.store.row(slot), self.window.rule.threshold);
        let mut support = match self.window.is_weighted {
            true => near
                .points
                .iter()
                .map(|&other| self.window.mass(other))
                .fold(0, u64::saturating_add),
            false => self.window.rule.unit.saturating_mul(near.points.len() as u64),
        };
        for crowd in near.crowds {
            if let Some(wanted @ 1..) = (AMPLE * threshold).checked_sub(support) {
                support =
                    support.saturating_add(crowd.mass_near(row, wanted, |it| self.window.mass(it)));
            }
        }
        match (self.window.status(slot), support >= threshold) {
            (Status::Core(handle), false) => self.demote(slot, handle, near, delegates),
            (Status::Core(_), true) => self.join(slot, near, delegates),
            (_, true) => {
                self.promote(slot);
                let noise =
                    near.points.iter().filter(|&&it| self.window.status(it) == Status::Noise);
                self.offers.extend(noise.map(|&noise| (noise, slot)));
                self.join(slot, near, delegates);
            }
            (_, false) => self.offer(slot, near),
        }
        support.min(MOST_SUPPORT)
    }

    fn promote(&mut self, slot: u32) {
        if matches!(self.window.status(slot), Status::Noise | Status::Border(_)) {
            let member = self.add_member(Member::Rising(slot));
            self.set_status(slot, Status::Rising(member));
        }
    }

    fn demote(&mut self, slot: u32, handle: Handle, near: Near, delegates: &mut Delegates) {
        self.note_loss(slot);
        self.set_status(slot, Status::Border(handle));
        self.offer(slot, near);
        let delegates: Vec<_> =
            near.crowds.iter().map(|it| self.delegate(*it, delegates)).collect();
        let (own, mut cores, mut borders) = (self.window.follow(handle), Vec::new(), Vec::new());
        for &other in near.points.iter().chain(&delegates) {
            match self.window.status(other) {
                Status::Core(handle) if self.window.follow(handle) == own => cores.push(other),
                Status::Border(_) if other != slot => borders.push(other),
                _ => {}
            }
        }
        self.mend(slot, &cores);
        self.strand(Status::Core(handle), borders.into_iter());
    }

    /// Connects a core with the cores near it, except those that are still in doubt.
    fn join(&mut self, slot: u32, near: Near, delegates: &mut Delegates) {
        let Some(own) = self.member_at(slot) else {
            return;
        };
        let mut last = self.window.status(slot);
        for &other in near.points {
            let status = self.window.status(other);
            let is_in_doubt =
                matches!(status, Status::Core(_)) && self.ledger.supports[other as usize] == QUEUED;
            if status != last
                && !is_in_doubt
                && let Some(member) = self.member_at(other)
            {
                self.joined.unite(own, member);
                last = status;
            }
        }
        for &crowd in near.crowds {
            let delegate = self.delegate(crowd, delegates);
            self.promote(delegate);
            let status = self.window.status(delegate);
            if status != last
                && let Some(member) = self.member_at(delegate)
            {
                self.joined.unite(own, member);
                last = status;
            }
        }
    }

    /// An old core if there is one, since rising ones reach old clusters only through those.
    fn delegate(&self, crowd: Crowd, delegates: &mut Delegates) -> u32 {
        *delegates.entry(crowd.key()).or_insert_with(|| {
            let old = crowd.members().find(|&it| self.window.is_core(it));
            old.unwrap_or_else(|| crowd.member())
        })
    }

    fn member_at(&mut self, slot: u32) -> Option<u32> {
        match self.window.status(slot) {
            Status::Core(handle) => Some(self.member_of(handle)),
            Status::Rising(member) => Some(member),
            _ => None,
        }
    }
}
