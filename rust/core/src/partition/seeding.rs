//! The first centres of a fit.

use serde::{Deserialize, Serialize};

use super::plus_plus::plus_plus;
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Points, Random, Result, ensure_memory};
use crate::distance::{Metric, Rows, blocks};
use crate::stream::Moments;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Seeding {
    PlusPlus,
    /// Distinct rows, drawn by weight (Forgy).
    Random,
    /// The means of a random partition.
    RandomPartition,
}

impl Seeding {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "k-means++" => Ok(Self::PlusPlus),
            "random" => Ok(Self::Random),
            "random-partition" => Ok(Self::RandomPartition),
            _ => Err(Error::Invalid(format!("unknown init {name:?}"))),
        }
    }

    /// Some row must have weight. Centres repeat if too few do.
    pub fn centers(
        self,
        rows: &Rows,
        count: usize,
        metric: Metric,
        random: &mut Random,
        control: &Control,
    ) -> Result<Points> {
        let bytes = 8.0 * rows.len() as f64 + 16.0 * count as f64 * rows.width() as f64;
        ensure_memory(bytes, "seeding from these rows", "learn them in smaller chunks")?;
        let chosen = match self {
            Self::PlusPlus => plus_plus(rows, count, random, control)?,
            Self::Random | Self::RandomPartition => by_weight(rows, count, random),
        };
        let mut centers = rows.gather(chosen.into_iter().cycle().take(count));
        if self == Self::RandomPartition {
            // A part that gets no row keeps the one drawn above.
            for (index, part) in random_parts(rows, count, random, control)?.iter().enumerate() {
                if let Some(center) = metric.center_of(part.mean).filter(|_| part.weight > 0.0) {
                    center.copy_to(&mut centers[index]);
                }
            }
        }
        Ok(centers)
    }
}

/// Up to `count` rows without replacement: those whose exponential clocks ring first.
fn by_weight(rows: &Rows, count: usize, random: &mut Random) -> Vec<usize> {
    let mut first = std::collections::BinaryHeap::with_capacity(count + 1);
    let mut deadline = f64::INFINITY;
    for row in (0..rows.len()).filter(|&row| rows.weight(row) > 0.0) {
        // The logarithm is at least `draw`, which rules out most rows without taking it.
        let (draw, weight) = (random.unit(), rows.weight(row));
        if first.len() < count || draw < deadline * weight {
            first.push((((-draw).ln_1p() / weight).abs().to_bits(), row));
            if first.len() > count {
                deadline = first.pop().map_or(deadline, |(time, _)| f64::from_bits(time));
            }
        }
    }
    first.into_sorted_vec().into_iter().map(|(_, row)| row).collect()
}

fn random_parts(
    rows: &Rows,
    count: usize,
    random: &mut Random,
    control: &Control,
) -> Result<Moments> {
    let mut parts = Moments::empty(rows.width(), count);
    for block in blocks(0..rows.len(), 4096) {
        control.check()?;
        for row in block.filter(|&row| rows.weight(row) > 0.0) {
            let part = random.below(count);
            with_simd!(simd => parts.add(simd, part, rows.row(row), rows.weight(row)));
        }
    }
    Ok(parts)
}
