//! The ways to start medoids, and to swap them until none can improve.

use super::swaps::{Memo, Offer, Population, Swaps};
use crate::base::{Control, Masses, Random, Result, ensure_memory};
use crate::distance::{Columns, OCTET, Source};

/// The candidates that are judged in one pass over the points.
const BLOCK: usize = 64;
/// The most memory for distances, which are kept only if they are dear.
const MOST_KEPT: f64 = 1e9;

/// All points as candidates, in an order.
pub struct Candidates {
    rows: Vec<u32>,
    memos: Vec<Memo>,
}

impl Candidates {
    /// `are_reused` if each is likely to be judged several times.
    pub fn new(points: Population, random: Option<&mut Random>, are_reused: bool) -> Self {
        let mut rows = points.rows.to_vec();
        random.into_iter().for_each(|random| random.shuffle(&mut rows));
        let is_dear = Columns::new(points.source, vec![rows[0]]).cycles_per_row() > 6 * OCTET;
        let bytes = 8.0 * (rows.len() as f64).powi(2);
        let keeps =
            are_reused && is_dear && bytes <= MOST_KEPT && ensure_memory(bytes, "", "").is_ok();
        let memos =
            (0..rows.len().div_ceil(BLOCK)).filter(|_| keeps).map(|_| Memo::default()).collect();
        Self { rows, memos }
    }

    fn blocks(&self) -> impl Iterator<Item = (&[u32], Option<&Memo>)> + Clone {
        self.rows.chunks(BLOCK).enumerate().map(|(at, rows)| (rows, self.memos.get(at)))
    }
}

fn best(offers: &[Offer], key: impl Fn(&Offer) -> f64) -> Offer {
    *offers.iter().min_by(|a, b| key(a).total_cmp(&key(b))).expect("there is a candidate")
}

impl<'a> Swaps<'a> {
    fn all_offers(&self, candidates: &Candidates) -> Result<Vec<Offer>> {
        let blocks = candidates.blocks().map(|(rows, memo)| self.offers(rows, memo));
        Ok(blocks.collect::<Result<Vec<_>>>()?.concat())
    }

    /// PAM's BUILD: the best single medoid, and then always the best one more. An addition only ever
    /// gains less, so only those that were once the best are judged again.
    pub fn build(points: Population<'a>, count: usize, control: &'a Control<'a>) -> Result<Self> {
        let all = Candidates::new(points, None, false);
        let first = best(&Self::of_nothing(points, control).all_offers(&all)?, |it| it.change).row;
        let mut swaps = Self::new(points, vec![first], f64::INFINITY, control)?;
        let mut waiting = if count > 1 { swaps.all_offers(&all)? } else { Vec::new() };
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
                fresh.extend(swaps.offers(&Vec::from_iter(rows), None)?);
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
            swaps.place(
                swaps.medoids.len(),
                best(&swaps.offers(&drawn, None)?, |it| it.addition).row,
            )?;
        }
        Ok(swaps)
    }

    /// PAM: makes the best of all swaps, again and again. Returns the passes over the candidates.
    pub fn descend_steepest(
        &mut self,
        candidates: &Candidates,
        most_passes: usize,
    ) -> Result<usize> {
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
        candidates: &Candidates,
        patience: usize,
        most_passes: usize,
    ) -> Result<usize> {
        let (count, mut bar) = (candidates.rows.len(), self.bar());
        let (mut failed, mut judged) = (0, 0);
        for (rows, memo) in candidates.blocks().cycle() {
            if failed >= patience.min(count) || judged / count >= most_passes {
                break;
            }
            (failed, judged) = (failed + rows.len(), judged + rows.len());
            let mut offers = self.offers(rows, memo)?;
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
                offers = if others.is_empty() { Vec::new() } else { self.offers(&others, None)? };
            }
        }
        Ok(judged.div_ceil(count))
    }

    /// After a whole descent, starts again a few times among the rows that came closest to a swap. That is
    /// cheap, and often finds several swaps that only help together.
    pub fn challenge(
        &mut self,
        all: &Candidates,
        random: &mut Random,
        most_passes: usize,
    ) -> Result<()> {
        let (count, mut rivals) = (self.medoids.len(), std::mem::take(&mut self.rivals));
        rivals.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let size = (all.rows.len() / 32).max(8 * count).next_multiple_of(OCTET);
        let mut few = Candidates {
            rows: rivals.iter().take(size).map(|it| it.1).collect(),
            memos: Vec::new(),
        };
        let mut has_won = false;
        for _ in (0..3).filter(|_| count > 1 && size <= rivals.len()) {
            random.shuffle(&mut few.rows);
            few.memos =
                all.memos.iter().take(size.div_ceil(BLOCK)).map(|_| Memo::default()).collect();
            let mut other = Self::new(
                self.points,
                few.rows[size - count..].to_vec(),
                f64::INFINITY,
                self.control,
            )?;
            other.descend(&few, usize::MAX, most_passes)?;
            if other.cost() < self.cost() + self.bar() {
                (*self, has_won) = (other, true);
            }
        }
        if has_won { self.descend(all, usize::MAX, most_passes).map(drop) } else { Ok(()) }
    }
}

/// Some points of a population.
pub struct Sample {
    rows: Vec<u32>,
    weights: Vec<f64>,
}

impl Sample {
    pub fn of<'a>(&'a self, source: Source<'a>) -> Population<'a> {
        Population { source, rows: &self.rows, weights: &self.weights }
    }
}

impl Population<'_> {
    /// `count` rows by weight, of which there must be that many.
    pub fn draw_distinct(self, count: usize, random: &mut Random) -> Vec<u32> {
        let chosen = random.distinct(self.rows.len(), |at| self.weights[at], count);
        chosen.into_iter().map(|at| self.rows[at]).collect()
    }

    /// All points if they are at most `size`. Otherwise so many draws by weight, each of which weighs 1,
    /// and the `required` rows.
    pub fn sample(self, size: usize, required: &[u32], random: &mut Random) -> Sample {
        if self.rows.len() <= size {
            return Sample { rows: self.rows.to_vec(), weights: self.weights.to_vec() };
        }
        let masses: Masses = self.weights.iter().copied().collect();
        let drawn = (0..size).filter_map(|_| random.pick(&masses)).map(|at| self.rows[at]);
        let mut drawn = Vec::from_iter(drawn.chain(required.iter().copied()));
        drawn.sort_unstable();
        let (rows, weights) =
            drawn.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).unzip();
        Sample { rows, weights }
    }
}
