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
        let mut deadline = f64::INFINITY;
        for at in (0..len).filter(|&at| weight(at) > 0.0) {
            // The logarithm is at least `draw`, which rules out most without taking it.
            let (draw, weight) = (self.unit(), weight(at));
            if first.len() < count || draw < deadline * weight {
                first.push((((-draw).ln_1p() / weight).abs().to_bits(), at));
                if first.len() > count {
                    deadline = first.pop().map_or(deadline, |(time, _)| f64::from_bits(time));
                }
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
