//! Which points leave a window and which rows enter it.

use rustc_hash::FxHashSet;

use super::incoming::Incoming;
use super::window::{Ids, Window};
use crate::base::sortable;
use crate::stream::Clock;

pub struct Turnover<'a> {
    pub window: Option<&'a Window>,
    pub incoming: Option<&'a Incoming<'a>>,
    /// It has passed the incoming rows.
    pub clock: &'a Clock,
    /// The most points to keep.
    pub most: Option<usize>,
}

impl Turnover<'_> {
    /// The slots that leave, and the rows that arrive, oldest first.
    pub fn decide(&self) -> (Vec<u32>, Vec<u32>) {
        let (mut leaving, mut arriving) =
            self.incoming.map(|it| self.arrivals(it)).unwrap_or_default();
        let len = self.window.map_or(0, |window| window.len) - leaving.len() + arriving.len();
        // The oldest go, whether they are points or rows that came late.
        let (mut excess, mut dropped) = (self.most.map_or(0, |most| len.saturating_sub(most)), 0);
        if let Some(window) = self.window.filter(|_| excess > 0 || self.clock.max_age().is_some()) {
            let moved: FxHashSet<_> = leaving.iter().copied().collect();
            for (_, slot) in window.directory().by_age.iter().filter(|(_, it)| !moved.contains(it))
            {
                let time = window.times[slot as usize];
                let is_older =
                    |&row: &u32| self.incoming.is_some_and(|it| it.time(row as usize) < time);
                while excess > 0 && arriving.get(dropped).is_some_and(is_older) {
                    (excess, dropped) = (excess - 1, dropped + 1);
                }
                if excess == 0 && !self.clock.has_outlived(time) {
                    break;
                }
                leaving.push(slot);
                excess = excess.saturating_sub(1);
            }
        }
        arriving.drain(..dropped + excess);
        (leaving, arriving)
    }

    /// The slots of the points that move, and the rows that count.
    fn arrivals(&self, incoming: &Incoming) -> (Vec<u32>, Vec<u32>) {
        let counts =
            |row: usize| incoming.weight(row) > 0.0 && !self.clock.has_outlived(incoming.time(row));
        let (mut moving, mut rows) = (Vec::new(), Vec::from_iter(0..incoming.cloud.len() as u32));
        rows.retain(|&row| counts(row as usize));
        if let Ids::Given(ids) = &incoming.ids {
            // Of rows with one id, the last is where the point ends up.
            let mut seen = FxHashSet::default();
            rows.reverse();
            rows.retain(|&row| seen.insert(ids[row as usize]));
            rows.reverse();
            let slot = |&row: &u32| self.window?.directory().by_id.get(ids[row as usize]);
            moving.extend(rows.iter().filter_map(slot));
        }
        if let Some(times) = &incoming.times {
            rows.sort_by_key(|&row| sortable(times[row as usize]));
        }
        (moving, rows)
    }
}
