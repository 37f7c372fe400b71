//! Random numbers that are the same in every release and on every platform.

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

#[derive(Clone, Debug)]
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A seed for other generators.
    pub fn seed(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..count`, with a bias below `count / 2^64`.
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.0.next_u64()) * count as u128) >> 64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).for_each(|at| items.swap(at, self.below(at + 1)));
    }

    /// Up to `count` positions below `len`, by weight and without replacement: those whose exponential
    /// clocks ring first.
    pub fn distinct(
        &mut self,
        len: usize,
        weight: impl Fn(usize) -> f64,
        count: usize,
    ) -> Vec<usize> {
        let mut first = std::collections::BinaryHeap::with_capacity(count + 1);
        // Rather than a clock for each, draw how much weight goes by before one beats the deadline
        // (Efraimidis and Spirakis, 2006).
        let (mut deadline, mut skipped) = (f64::INFINITY, 0.0);
        for at in 0..len {
            skipped -= weight(at);
            if skipped < 0.0 {
                let chance = -(-deadline * weight(at)).exp_m1();
                let time = (-self.unit() * chance).ln_1p() / weight(at);
                first.push((time.abs().to_bits(), at));
                if first.len() > count {
                    deadline = first.pop().map_or(deadline, |(time, _)| f64::from_bits(time));
                }
                skipped = (-self.unit()).ln_1p().abs() / deadline;
            }
        }
        first.into_sorted_vec().into_iter().map(|(_, at)| at).collect()
    }

    /// A position drawn in proportion to its mass. `None` if there is no mass.
    pub fn pick(&mut self, masses: &Masses) -> Option<usize> {
        let total = *masses.running_sums.last().filter(|total| **total > 0.0)?;
        let target = (self.unit() * total).min(total.next_down());
        Some(masses.running_sums.partition_point(|sum| *sum <= target))
    }
}

/// Masses to draw positions from.
pub struct Masses {
    running_sums: Vec<f64>,
}

impl FromIterator<f64> for Masses {
    fn from_iter<I: IntoIterator<Item = f64>>(masses: I) -> Self {
        let mut sum = 0.0;
        let add = |mass| {
            sum += mass;
            sum
        };
        Self { running_sums: masses.into_iter().map(add).collect() }
    }
}

/// Draws positions by weight, with replacement.
pub struct Sampler {
    len: usize,
    /// `None` when all weigh the same.
    masses: Option<Masses>,
}

impl Sampler {
    pub fn new(len: usize, weight: impl Fn(usize) -> f64) -> Self {
        let is_uneven = (0..len).any(|at| weight(at) != weight(0));
        Self { len, masses: is_uneven.then(|| (0..len).map(weight).collect()) }
    }

    pub fn draw(&self, count: usize, random: &mut Random) -> impl Iterator<Item = usize> {
        (0..count).map(|_| match &self.masses {
            Some(masses) => random.pick(masses).unwrap_or(0),
            None => random.below(self.len),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinct_positions_are_drawn_by_weight_one_after_another() {
        const DRAWS: usize = 100_000;
        let (weights, mut random) = ([0.1, 0.0, 0.4, 0.2, 0.05, 0.25], Random::new(0));
        let mut counts = [[0.0; 6]; 6];
        for _ in 0..DRAWS {
            let pair = random.distinct(weights.len(), |at| weights[at], 2);
            counts[pair[0]][pair[1]] += 1.0;
        }
        for (a, b) in (0..6).flat_map(|a| (0..6).map(move |b| (a, b))) {
            let chance = if a == b { 0.0 } else { weights[a] * weights[b] / (1.0 - weights[a]) };
            let expected = chance * DRAWS as f64;
            assert!((counts[a][b] - expected).abs() <= 4.0 * expected.sqrt(), "{a} then {b}");
        }
    }
}
