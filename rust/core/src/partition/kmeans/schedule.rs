//! When a stream spends time on repair. Everything here counts rows, so that neither the clock on
//! the wall nor the size of chunks has a say.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::repair::Bar;
use crate::stream::{Clock, Lapse, Timestamps};

/// The rows, for each cluster, that a pause in repair lasts.
const PAUSE: u64 = 8;
/// The fewest rows, for each cluster, between overhauls. One costs about as much as that many.
const OVERHAUL_GAP: u64 = 256;
/// A jump of the clock by this many half-lives leaves every cluster nearly weightless.
const LONG_SILENCE: f64 = 4.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Schedule {
    pub seen: u64,
    paused_until: u64,
    overhaul_at: u64,
    pub bar: Bar,
}

impl Schedule {
    pub fn is_sound(&self) -> bool {
        [self.seen, self.paused_until].iter().all(|count| *count < 1 << 62)
    }

    pub fn is_paused(&self) -> bool {
        self.seen <= self.paused_until
    }

    /// Leaves centres where they are until each has had its chance of rows.
    pub fn pause(&mut self, clusters: usize) {
        self.paused_until = self.seen + PAUSE * clusters as u64;
    }

    /// Counts some rows, and moves the clock past them.
    #[inline]
    pub fn pass(
        &mut self,
        clock: &mut Clock,
        times: Option<Timestamps>,
        rows: Range<usize>,
        clusters: usize,
    ) -> Lapse {
        let lapse = clock.pass(times, rows.clone());
        // A clock that counts rows has no silences.
        if times.is_some() {
            self.note(lapse, clusters);
        }
        self.seen += rows.len() as u64;
        lapse
    }

    /// After a long silence the first few rows would outweigh everything, and draw away the centres
    /// of clusters that are about to resume.
    pub fn note(&mut self, lapse: Lapse, clusters: usize) {
        let is_rested = self.seen >= self.paused_until + PAUSE * clusters as u64;
        if lapse.half_lives > LONG_SILENCE && (is_rested || self.paused_until == 0) {
            self.pause(clusters);
            self.overhaul_at = self.overhaul_at.min(self.seen + OVERHAUL_GAP * clusters as u64);
        }
    }

    pub fn is_overhaul_due_within(&self, rows: usize) -> bool {
        self.seen + rows as u64 >= self.overhaul_at
    }

    /// Sets the next overhaul for when a good share of what the model remembers is new.
    pub fn plan_overhaul(&mut self, horizon: f64, clusters: usize) {
        let gap = ((horizon / 2.0) as u64).max(OVERHAUL_GAP * clusters as u64);
        self.overhaul_at = self.seen.saturating_add(gap);
    }
}
