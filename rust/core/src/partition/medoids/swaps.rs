//! The swap step that all medoid methods share (Schubert and Rousseeuw, 2021).
//!
//! Each point knows its two nearest medoids. One pass over the points then gives, for a candidate,
//! the change of cost from swapping it with every medoid. Candidates sit side by side in the lanes, so
//! the pass needs neither a scatter nor a stored matrix. Ties go to the first candidate and medoid.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Population;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::{Columns, OCTET, smaller};

/// A swap must save this share of the cost, which rounding alone cannot.
const LEAST_SAVING: f64 = 1e-11;

/// Some medoids, and where that leaves every point.
pub struct Swaps<'a> {
    pub points: Population<'a>,
    /// Rows of the source.
    pub medoids: Vec<u32>,
    pub seats: Vec<Seat>,
    /// The change and the row of each candidate that has failed since the last swap.
    pub rivals: Vec<(f64, u32)>,
    /// No point costs more than this distance.
    cap: f64,
    pub control: &'a Control<'a>,
}

/// A point's distances to its nearest two medoids, and which those are.
#[derive(Clone, Copy)]
pub struct Seat {
    pub first: f64,
    second: f64,
    nearest: u32,
    next: u32,
}

/// What a candidate would do to the cost.
#[derive(Clone, Copy)]
pub struct Offer {
    pub row: u32,
    /// As one more medoid.
    pub addition: f64,
    /// In the place of the medoid at `slot`, which is its best.
    pub change: f64,
    pub slot: usize,
}

const MOST_TASKS: usize = 16;

impl Seat {
    fn far(cap: f64) -> Self {
        Self { first: cap, second: cap, nearest: 0, next: u32::MAX }
    }

    #[inline(always)]
    fn offer(&mut self, slot: u32, distance: f64) {
        if distance < self.first {
            *self = Self { first: distance, second: self.first, nearest: slot, next: self.nearest };
        } else if distance < self.second {
            (self.second, self.next) = (distance, slot);
        }
    }

    /// Notes that a medoid has moved. Returns false if all others must be looked at.
    #[inline(always)]
    fn follow(&mut self, slot: u32, distance: f64) -> bool {
        let was_near = self.nearest == slot || self.next == slot;
        if was_near && distance > self.second {
            return false;
        } else if self.nearest == slot {
            self.first = distance;
        } else {
            self.offer(slot, distance);
        }
        true
    }
}

impl<'a> Swaps<'a> {
    pub fn new(
        points: Population<'a>,
        medoids: Vec<u32>,
        cap: f64,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let mut swaps = Self {
            points,
            medoids,
            seats: vec![Seat::far(cap); points.rows.len()],
            rivals: Vec::new(),
            cap,
            control,
        };
        swaps.reseat(None).map(|()| swaps)
    }

    /// One medoid that is at distance 0 from everything. A candidate's change is then its cost alone.
    pub fn of_nothing(points: Population<'a>, control: &'a Control<'a>) -> Self {
        let seats = vec![Seat { first: 0.0, ..Seat::far(f64::INFINITY) }; points.rows.len()];
        Self { points, medoids: vec![0], seats, rivals: Vec::new(), cap: f64::INFINITY, control }
    }

    pub fn cost(&self) -> f64 {
        self.seats.iter().zip(self.points.weights).map(|(seat, weight)| weight * seat.first).sum()
    }

    /// The change that a swap must stay below.
    pub fn bar(&self) -> f64 {
        -LEAST_SAVING * self.cost()
    }

    /// Puts a row at `slot`, which may be the next.
    pub fn place(&mut self, slot: usize, row: u32) -> Result<()> {
        self.medoids.resize(self.medoids.len().max(slot + 1), row);
        self.medoids[slot] = row;
        self.reseat(Some(slot))
    }

    /// The points of a task. It depends on the data alone, and is enough to repay a table of changes.
    fn task_size(&self) -> usize {
        self.seats.len().div_ceil(MOST_TASKS).max(4 * self.medoids.len()).max(256)
    }

    fn reseat(&mut self, moved: Option<usize>) -> Result<()> {
        let (source, size, cap, control) =
            (self.points.source, self.task_size(), self.cap, self.control);
        let all = Columns::new(source, self.medoids.clone());
        let one = moved.map(|slot| (slot as u32, self.medoids[slot] as usize));
        let cycles =
            self.seats.len() * (all.cycles_per_row() / one.map_or(1, |_| all.stride() / OCTET));
        control.map(
            cycles,
            self.seats.chunks_mut(size).zip(self.points.rows.chunks(size)),
            |(seats, rows)| {
                let (mut distances, mut lost, mut lost_rows) = (Vec::new(), Vec::new(), Vec::new());
                for (seats, rows) in seats.chunks_mut(256).zip(rows.chunks(256)) {
                    control.check()?;
                    lost.clear();
                    match &one {
                        None => lost.extend(0..seats.len()),
                        Some((slot, medoid)) => {
                            source.fill(*medoid, rows, &mut distances);
                            let mut is_lost = |at: &usize| {
                                !seats[*at].follow(*slot, smaller(distances[*at], cap))
                            };
                            lost.extend((0..rows.len()).filter(&mut is_lost));
                        }
                    }
                    for lost in lost.chunks(all.batch()) {
                        lost_rows.splice(.., lost.iter().map(|&at| rows[at]));
                        all.fill(&lost_rows, &mut distances);
                        for (&at, distances) in
                            lost.iter().zip(distances.chunks_exact(all.stride()))
                        {
                            seats[at] = Seat::far(cap);
                            (0..)
                                .zip(&distances[..all.rows().len()])
                                .for_each(|(slot, it)| seats[at].offer(slot, *it));
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    /// Judges some rows, at least one.
    pub fn offers(&self, candidates: &[u32]) -> Result<Vec<Offer>> {
        self.control.advance("candidates", candidates.len());
        let (columns, size) =
            (Columns::new(self.points.source, candidates.to_vec()), self.task_size());
        let (stride, count, Population { rows, weights, .. }) =
            (columns.stride(), self.medoids.len(), self.points);
        let tasks = rows.chunks(size).zip(self.seats.chunks(size)).zip(weights.chunks(size));
        let cycles = rows.len().saturating_mul(columns.cycles_per_row() + stride);
        let tables = self.control.map(cycles, tasks, |((rows, seats), weights)| {
            // A line for each medoid, and then one of what all have in common.
            let (mut table, mut distances, batch) =
                (vec![0.0; (count + 1) * stride], Vec::new(), columns.batch());
            for (rows, own) in
                rows.chunks(batch).zip(seats.chunks(batch).zip(weights.chunks(batch)))
            {
                self.control.check()?;
                columns.fill(rows, &mut distances);
                with_simd!(simd => tally(simd, own, (&distances, stride), &mut table));
            }
            Ok(table)
        })?;
        let sum = |mut total: Vec<f64>, table: Vec<f64>| {
            total.iter_mut().zip(table).for_each(|(total, term)| *total += term);
            total
        };
        let table = tables.into_iter().reduce(sum).expect("there is a point");
        let offer = |(lane, &row): (usize, &u32)| {
            let (addition, losses) =
                (table[count * stride + lane], (0..count).map(|slot| table[slot * stride + lane]));
            let (slot, loss) =
                losses.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a medoid");
            Offer { row, addition, change: addition + loss, slot }
        };
        Ok(candidates.iter().enumerate().map(offer).collect())
    }
}

#[simd]
fn tally<S: Simd>(
    simd: S,
    (seats, weights): (&[Seat], &[f64]),
    (distances, stride): (&[f64], usize),
    table: &mut [f64],
) {
    let (losses, gains) = table.split_at_mut(table.len() - stride);
    let (losses, gains, vectors) =
        (losses.as_chunks_mut::<OCTET>().0, gains.as_chunks_mut::<OCTET>().0, stride / OCTET);
    let rows = distances.as_chunks::<OCTET>().0.chunks_exact(vectors);
    for ((seat, &weight), distances) in seats.iter().zip(weights).zip(rows) {
        let losses = &mut losses[seat.nearest as usize * vectors..][..vectors];
        for ((distances, loss), gain) in distances.iter().zip(losses).zip(&mut *gains) {
            let distances = f64x8::load_array_ref(simd, distances);
            let stays = distances.min(seat.first);
            (stays - seat.first)
                .mul_add(weight, f64x8::load_array_ref(simd, gain))
                .store_array(gain);
            (distances.min(seat.second) - stays)
                .mul_add(weight, f64x8::load_array_ref(simd, loss))
                .store_array(loss);
        }
    }
}
