//! The first centres of a fit, and the choice among several starts.

use serde::{Deserialize, Deserializer, Serialize, de};

use super::plus_plus::{bytes_per_row, plus_plus};
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Points, Random, Result, ensure_memory, require};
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
        let each = if matches!(self, Self::PlusPlus) { 2 + bytes_per_row(rows.width()) } else { 8 };
        let bytes = each as f64 * rows.len() as f64 + 16.0 * count as f64 * rows.width() as f64;
        ensure_memory(bytes, "seeding from these rows", "learn them in smaller chunks")?;
        let chosen = match self {
            Self::PlusPlus => plus_plus(rows, count, random, control)?,
            Self::Random | Self::RandomPartition => {
                random.distinct(rows.len(), |row| rows.weight(row), count)
            }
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

/// Refuses centres that the user gave, unless they have the `shape` and a place under the metric.
pub fn check_start(start: &Points, shape: (usize, usize), metric: Metric) -> Result<()> {
    let (clusters, width) = shape;
    let given = (start.values().len() / start.width().max(1), start.width());
    require!(
        given == shape,
        "init has shape {given:?}, but n_clusters is {clusters} and X has {width} features"
    );
    let rows =
        Rows::part(start.as_matrix(), 0..clusters, metric).map_err(|error| error.about("init"))?;
    let zero = (0..clusters).find(|&index| rows.row(index).has_no_direction());
    require!(zero.is_none(), "row {} of init is zero, which has no direction", zero.unwrap_or(0));
    Ok(())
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

/// Reads a number of starts. Each repeats a whole fit, so a file must not claim any number.
pub fn read_starts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<usize, D::Error> {
    const MOST: usize = 10_000;
    let count = usize::deserialize(deserializer)?;
    (1..=MOST)
        .contains(&count)
        .then_some(count)
        .ok_or_else(|| de::Error::custom("n_init is out of range"))
}

/// The first result of least cost among `count` attempts, of which there is at least one.
pub fn least_by<T>(count: usize, mut attempt: impl FnMut(usize) -> Result<(f64, T)>) -> Result<T> {
    let mut best = attempt(0)?;
    for index in 1..count {
        let next = attempt(index)?;
        // Equal partitions differ by rounding alone, and the earlier keeps its labels.
        if next.0 < best.0 * (1.0 - 1e-12) {
            best = next;
        }
    }
    Ok(best.1)
}
