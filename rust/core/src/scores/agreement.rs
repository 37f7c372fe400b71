//! How well two labellings agree, from the cells of their contingency table, in linear time and memory.

use super::labelling::Labelling;
use crate::base::{Result, require};

/// Of the two entropies.
#[derive(Clone, Copy)]
pub enum Average {
    Min,
    Geometric,
    Arithmetic,
    Max,
}

struct Table {
    sides: [Labelling; 2],
    /// For each cell that has rows: their number, and the sizes of its two clusters.
    cells: Vec<[u64; 3]>,
}

impl Table {
    fn new(first: &[i64], second: &[i64]) -> Result<Self> {
        let (a, b) = (first.len(), second.len());
        require!(a == b, "labels_true has {a} values, but labels_pred has {b}");
        let [first, second] = [Labelling::new(first)?, Labelling::new(second)?];
        let (mut counts, mut cells) = (vec![0; second.count()], Vec::new());
        for rows in first.members().iter() {
            let others = rows.iter().map(|&row| second.clusters[row as usize] as usize);
            others.clone().for_each(|other| counts[other] += 1);
            let cell = |other: usize| {
                [std::mem::take(&mut counts[other]), rows.len() as u64, second.sizes[other]]
            };
            cells.extend(others.map(cell).filter(|cell| cell[0] > 0));
        }
        Ok(Self { sides: [first, second], cells })
    }
}

/// Hubert and Arabie, 1985. Pairs are counted exactly.
pub fn adjusted_rand(first: &[i64], second: &[i64]) -> Result<f64> {
    let Table { sides, cells } = Table::new(first, second)?;
    let pairs = |size: u64| i128::from(size) * (i128::from(size) - 1) / 2;
    let [a, b] = sides.map(|side| side.sizes.into_iter().map(pairs).sum::<i128>());
    let (both, all) =
        (cells.iter().map(|cell| pairs(cell[0])).sum::<i128>(), pairs(first.len() as u64));
    if a == both && b == both {
        return Ok(1.0);
    }
    Ok(2.0 * (all * both - a * b) as f64 / (a * (all - b) + b * (all - a)) as f64)
}

pub fn normalized_mutual_information(
    first: &[i64],
    second: &[i64],
    average: Average,
) -> Result<f64> {
    let (Table { sides, cells }, rows) = (Table::new(first, second)?, first.len() as f64);
    if sides.iter().all(|side| side.count() == cells.len()) {
        return Ok(1.0);
    }
    let term = |count: u64, ratio: f64| count as f64 / rows * ratio.ln();
    let [a, b] = sides
        .map(|side| side.sizes.into_iter().map(|size| term(size, rows / size as f64)).sum::<f64>());
    let shared = cells
        .into_iter()
        .map(|[count, a, b]| term(count, count as f64 * rows / (a as f64 * b as f64)));
    let shared = shared.sum::<f64>();
    let entropy = match average {
        Average::Min => a.min(b),
        Average::Geometric => (a * b).sqrt(),
        Average::Arithmetic => a.midpoint(b),
        Average::Max => a.max(b),
    };
    Ok(if shared > 0.0 && entropy > 0.0 { (shared / entropy).min(1.0) } else { 0.0 })
}
