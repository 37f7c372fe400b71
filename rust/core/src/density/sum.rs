//! A sum with twice the digits of f64 (Knuth's two-sum).
//!
//! It is nearly always exact, so terms can be taken out again, and their order changes no bit.

use smallvec::SmallVec;

use crate::distance::Row;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    high: f64,
    low: f64,
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, term: f64) {
        let sum = self.high + term;
        let taken = sum - self.high;
        self.low += (self.high - (sum - taken)) + (term - taken);
        self.high = sum;
    }

    pub fn absorb(&mut self, other: Self) {
        self.add(other.high);
        self.add(other.low);
    }

    pub fn value(self) -> f64 {
        self.high + self.low
    }
}

/// The weight of some points, and the sums of their weighted coordinates.
#[derive(Clone, Debug, Default)]
pub struct Centroid {
    weight: Sum,
    sums: SmallVec<[Sum; 3]>,
}

impl Centroid {
    /// A negative weight takes the point out again.
    #[inline(always)]
    pub fn add(&mut self, row: Row, weight: f64) {
        self.weight.add(weight);
        if self.sums.is_empty() {
            self.sums.resize(row.width(), Sum::default());
        }
        self.sums.iter_mut().enumerate().for_each(|(axis, sum)| sum.add(weight * row.at(axis)));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.weight.absorb(other.weight);
        self.sums.resize(self.sums.len().max(other.sums.len()), Sum::default());
        self.sums.iter_mut().zip(&other.sums).for_each(|(sum, other)| sum.absorb(*other));
    }

    pub fn weight(&self) -> f64 {
        self.weight.value()
    }

    pub fn mean(&self) -> Vec<f64> {
        let weight = self.weight().max(f64::MIN_POSITIVE);
        self.sums.iter().map(|sum| sum.value() / weight).collect()
    }
}
