//! Any labels, as numbers from 0.

use rustc_hash::FxHashMap;

use crate::base::{Buckets, Result, require};
use crate::neighbors::check_size;

pub struct Labelling {
    /// For each row, in the order in which clusters first appear.
    pub clusters: Vec<u32>,
    pub sizes: Vec<u64>,
}

impl Labelling {
    pub fn new(labels: &[i64]) -> Result<Self> {
        check_size(labels.len())?;
        let (mut numbers, mut sizes) = (FxHashMap::default(), Vec::new());
        let number = |label| {
            let number = *numbers.entry(label).or_insert_with(|| {
                sizes.push(0);
                sizes.len() as u32 - 1
            });
            sizes[number as usize] += 1;
            number
        };
        Ok(Self { clusters: labels.iter().copied().map(number).collect(), sizes })
    }

    /// For a score that compares clusters with each other, and rows within them.
    pub fn of_rows(labels: &[i64], rows: usize) -> Result<Self> {
        require!(labels.len() == rows, "labels has {} values for {rows} rows", labels.len());
        let labelling = Self::new(labels)?;
        let count = labelling.count();
        // scikit-learn's words.
        require!(
            (2..rows).contains(&count),
            "Number of labels is {count}. Valid values are 2 to n_samples - 1 (inclusive)"
        );
        Ok(labelling)
    }

    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// The rows of each cluster.
    pub fn members(&self) -> Buckets {
        let mut members = Buckets::default();
        members.sort(self.count(), 0..self.clusters.len() as u32, |row| {
            self.clusters[row as usize] as usize
        });
        members
    }
}
