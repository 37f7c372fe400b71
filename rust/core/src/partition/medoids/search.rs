//! The ways to start medoids, and to swap them until none can improve.

use super::Population;
use super::swaps::{Offer, Swaps};
use crate::base::{Control, Masses, Random, Result};
use crate::distance::OCTET;

/// The candidates that are judged in one pass over the points.
const BLOCK: usize = 64;

fn best(offers: &[Offer], key: impl Fn(&Offer) -> f64) -> Offer {
    *offers.iter().min_by(|a, b| key(a).total_cmp(&key(b))).expect("there is a candidate")
}

impl<'a> Swaps<'a> {
    fn all_offers(&self, candidates: &[u32]) -> Result<Vec<Offer>> {
        let blocks = candidates.chunks(BLOCK).map(|rows| self.offers(rows));
        Ok(blocks.collect::<Result<Vec<_>>>()?.concat())
    }

    /// PAM's BUILD: the best single medoid, and then always the best one more. An addition only ever
    /// gains less, so only those that were once the best are judged again.
    pub fn build(points: Population<'a>, count: usize, control: &'a Control<'a>) -> Result<Self> {
        let all = points.rows;
        let first = best(&Self::of_nothing(points, control).all_offers(all)?, |it| it.change).row;
        let mut swaps = Self::new(points, vec![first], f64::INFINITY, control)?;
        let mut waiting = if count > 1 { swaps.all_offers(all)? } else { Vec::new() };
        waiting.retain(|offer| offer.row != first);
        let rank = |a: &Offer, b: &Offer| {
            (b.addition + 0.0).total_cmp(&(a.addition + 0.0)).then(b.row.cmp(&a.row))
        };
        while swaps.medoids.len() < count {
            waiting.sort_by(rank);
            let mut fresh = Vec::<Offer>::new();
            while let Some(next) = waiting.last()
                && fresh.last().is_none_or(|leader| rank(leader, next).is_lt())
            {
                let rows =
                    waiting.drain(waiting.len().saturating_sub(BLOCK)..).map(|offer| offer.row);
                fresh.extend(swaps.offers(&Vec::from_iter(rows))?);
                fresh.sort_by(rank);
            }
            swaps.place(swaps.medoids.len(), fresh.pop().expect("there are enough points").row)?;
            waiting.append(&mut fresh);
        }
        Ok(swaps)
    }

    /// Greedy k-medoids++: of a few rows that are drawn by weight times distance, the best is added.
    pub fn spread(
        points: Population<'a>,
        count: usize,
        random: &mut Random,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        let mut swaps = Self::new(points, points.draw_distinct(1, random), f64::INFINITY, control)?;
        while swaps.medoids.len() < count {
            let masses: Masses = swaps
                .seats
                .iter()
                .zip(points.weights)
                .map(|(seat, weight)| seat.first * weight)
                .collect();
            let drawn = Vec::from_iter(
                (0..OCTET).filter_map(|_| random.pick(&masses)).map(|at| points.rows[at]),
            );
            if drawn.is_empty() {
                let mut taken = swaps.medoids.clone();
                taken.sort_unstable();
                let spare =
                    points.rows.iter().copied().filter(|row| taken.binary_search(row).is_err());
                let medoids = swaps.medoids.iter().copied().chain(spare).take(count).collect();
                return Self::new(points, medoids, f64::INFINITY, control);
            }
            swaps.place(swaps.medoids.len(), best(&swaps.offers(&drawn)?, |it| it.addition).row)?;
        }
        Ok(swaps)
    }

    /// PAM: makes the best of all swaps, again and again. Returns the passes over the candidates.
    pub fn descend_steepest(&mut self, candidates: &[u32], most_passes: usize) -> Result<usize> {
        for pass in 1..=most_passes {
            let offer = best(&self.all_offers(candidates)?, |it| it.change);
            if !(offer.change < self.bar()) {
                return Ok(pass);
            }
            self.place(offer.slot, offer.row)?;
        }
        Ok(most_passes)
    }

    /// Makes swaps as it finds them, until `patience` candidates in a row have failed, or all have.
    pub fn descend(
        &mut self,
        candidates: &[u32],
        patience: usize,
        most_passes: usize,
    ) -> Result<usize> {
        let (count, mut bar) = (candidates.len(), self.bar());
        let (mut failed, mut judged) = (0, 0);
        for rows in candidates.chunks(BLOCK).cycle() {
            if failed >= patience.min(count) || judged / count >= most_passes {
                break;
            }
            (failed, judged) = (failed + rows.len(), judged + rows.len());
            let mut offers = self.offers(rows)?;
            if patience >= count {
                self.rivals.extend(offers.iter().map(|offer| (offer.change, offer.row)));
            }
            loop {
                offers.retain(|offer| offer.change < bar);
                if offers.is_empty() {
                    break;
                }
                let chosen = best(&offers, |it| it.change);
                self.place(chosen.slot, chosen.row)?;
                (failed, bar) = (0, self.bar());
                self.rivals.clear();
                let others =
                    Vec::from_iter(offers.iter().map(|it| it.row).filter(|row| *row != chosen.row));
                offers = if others.is_empty() { Vec::new() } else { self.offers(&others)? };
            }
        }
        Ok(judged.div_ceil(count))
    }

    /// After a whole descent, starts again a few times among the rows that came closest to a swap. That is
    /// cheap, and often finds several swaps that only help together.
    pub fn challenge(
        &mut self,
        all: &[u32],
        random: &mut Random,
        most_passes: usize,
    ) -> Result<()> {
        let (count, mut rivals) = (self.medoids.len(), std::mem::take(&mut self.rivals));
        rivals.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let size = (all.len() / 32).max(8 * count).next_multiple_of(OCTET);
        let mut few = Vec::from_iter(rivals.iter().take(size).map(|it| it.1));
        let mut has_won = false;
        // With few rows for each medoid, a restart would cost as much as the descent did.
        for _ in (0..(rivals.len() / size).saturating_sub(1).min(3)).filter(|_| count > 1) {
            random.shuffle(&mut few);
            let mut other =
                Self::new(self.points, few[size - count..].to_vec(), f64::INFINITY, self.control)?;
            other.descend(&few, usize::MAX, most_passes)?;
            if other.cost() < self.cost() + self.bar() {
                (*self, has_won) = (other, true);
            }
        }
        if has_won { self.descend(all, usize::MAX, most_passes).map(drop) } else { Ok(()) }
    }
}
