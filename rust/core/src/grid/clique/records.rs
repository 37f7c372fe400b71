//! Rows as the intervals that they are in, and the counting of units among them.

use fearless_simd::{prelude::*, u8x64};
use fearless_simd_macros::simd;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Item, axis_of, interval_of};
use crate::base::simd::with_simd;
use crate::base::{Control, Random, Result};
use crate::distance::tile::lanes_of;
use crate::distance::{Row, Rows, blocks};

/// The interval of a value beyond the bounds.
pub const OUTSIDE: u8 = u8::MAX;
/// The most rows in one set of records.
pub const SEGMENT: usize = 1 << 14;

/// How the axes are cut.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub intervals: u8,
    /// The least and the greatest value of each axis.
    pub bounds: Vec<[f64; 2]>,
}

impl Scale {
    /// A value in intervals from the least. An axis without extent has all of them at its one value.
    #[inline(always)]
    pub fn position(&self, axis: usize, value: f64) -> f64 {
        let [low, high] = self.bounds[axis];
        (value - low) * f64::from(self.intervals) / (high - low).max(f64::MIN_POSITIVE)
    }

    /// A border belongs to the upper interval, and the greatest value to the last.
    #[inline(always)]
    pub fn interval(&self, axis: usize, row: Row) -> u8 {
        let ([low, high], value) = (self.bounds[axis], row.at(axis));
        let inside = (self.position(axis, value) as u8).min(self.intervals - 1);
        if (low..=high).contains(&value) { inside } else { OUTSIDE }
    }

    pub fn value(&self, axis: usize, position: f64) -> f64 {
        let ([low, high], share) = (self.bounds[axis], position / f64::from(self.intervals));
        if share == 1.0 { high } else { low + (high - low) * share }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Records {
    /// For each axis, the interval of each row.
    pub columns: Vec<Vec<u8>>,
    pub weights: Vec<f64>,
}

impl Records {
    /// In segments.
    pub fn of(rows: &Rows, scale: &Scale, control: &Control) -> Result<Vec<Self>> {
        control.map(6 * rows.len() * rows.width(), blocks(0..rows.len(), SEGMENT), |block| {
            let mut columns = vec![vec![0; block.len()]; rows.width()];
            with_simd!(_ => for run in blocks(0..block.len(), 64) {
                for (axis, column) in columns.iter_mut().enumerate() {
                    let cells = column[run.clone()].iter_mut().zip(block.start + run.start..);
                    cells.for_each(|(cell, row)| *cell = scale.interval(axis, rows.row(row)));
                }
            });
            Ok(Self { columns, weights: block.map(|row| rows.weight(row)).collect() })
        })
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn is_sound(&self, width: usize) -> bool {
        (self.columns.len() == width
            && self.columns.iter().all(|column| column.len() == self.len()))
            && self.weights.iter().all(|weight| (0.0..1e100).contains(weight))
    }

    pub fn append(&mut self, other: &Self) {
        self.columns.iter_mut().zip(&other.columns).for_each(|(ours, theirs)| ours.extend(theirs));
        self.weights.extend(&other.weights);
    }

    /// Adds the weight in each unit to its count. Units have `size` items, and are in order.
    pub fn count(
        &self,
        (units, size): (&[Item], usize),
        counts: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let words = self.len().div_ceil(64);
        let weights = Some(&self.weights[..]).filter(|all| all.iter().any(|weight| *weight != 1.0));
        let (sets, each) =
            (with_simd!(simd => Sets::new(simd, self, units)), 1 + 100_000 / (words + 16));
        let tasks = units.chunks(each * size).zip(counts.chunks_mut(each));
        control.map(units.len() / size * (words + 16), tasks, |(units, counts)| {
            with_simd!(simd => sets.count(simd, (units, size), weights, counts));
            Ok(())
        })?;
        Ok(())
    }

    /// All records with equal ones joined. If more than `most` are left, lighter ones are drawn in
    /// proportion to their weight and made heavier, which keeps every count true on average.
    pub fn condense<'a>(
        all: impl Iterator<Item = &'a Self>,
        most: usize,
        seed: u64,
        control: &Control,
    ) -> Result<Vec<Self>> {
        let (mut keys, mut given, mut width) = (Vec::new(), Vec::new(), 1);
        for records in all {
            width = records.columns.len();
            for row in (0..records.len()).filter(|&row| records.weights[row] > 0.0) {
                keys.extend(records.columns.iter().map(|column| column[row]));
                given.push(records.weights[row]);
            }
            control.check()?;
        }
        let (mut places, mut cells) = (FxHashMap::default(), Vec::<(&[u8], f64)>::new());
        for (row, (key, weight)) in keys.chunks_exact(width).zip(given).enumerate() {
            let place = *places.entry(key).or_insert(cells.len());
            cells.resize(cells.len().max(place + 1), (key, 0.0));
            cells[place].1 += weight;
            if row % SEGMENT == 0 {
                control.check()?;
            }
        }
        if cells.len() > most {
            thin(&mut cells, most, &mut Random::new(seed));
        }
        let segment = |cells: &[(&[u8], f64)]| Self {
            columns: (0..width)
                .map(|axis| cells.iter().map(|cell| cell.0[axis]).collect())
                .collect(),
            weights: cells.iter().map(|cell| cell.1).collect(),
        };
        Ok(cells.chunks(SEGMENT).map(segment).collect())
    }
}

/// Keeps about `most` cells: those of some least weight, and a systematic sample of the others at that weight.
fn thin(cells: &mut Vec<(&[u8], f64)>, most: usize, random: &mut Random) {
    let mut weights = Vec::from_iter(cells.iter().map(|cell| cell.1));
    weights.sort_unstable_by(f64::total_cmp);
    let (mut light, mut least) = (0.0, 0.0);
    for (at, &weight) in weights.iter().enumerate() {
        light += weight;
        let room = (most + at + 1).saturating_sub(weights.len());
        least = light / room as f64;
        if room > 0 && weights.get(at + 1).is_none_or(|next| *next >= least) {
            break;
        }
    }
    // A stream may take turns among its sources, with which a fixed stride could fall in step.
    random.shuffle(cells);
    let mut owed = random.unit() * least;
    cells.retain_mut(|(_, weight)| {
        if *weight >= least {
            return true;
        }
        owed += std::mem::replace(weight, least);
        let is_kept = owed >= least;
        owed -= if is_kept { least } else { 0.0 };
        is_kept
    });
}

/// For each item in use, a bit for each row that is in it.
struct Sets {
    words: usize,
    /// For each item, its position among the sets.
    places: Vec<u32>,
    bits: Vec<u64>,
}

impl Sets {
    #[simd]
    fn new<S: Simd>(simd: S, records: &Records, units: &[Item]) -> Self {
        let (words, mut places) =
            (records.len().div_ceil(64), vec![u32::MAX; records.columns.len() << 8]);
        let (mut bits, mut count) = (Vec::new(), 0);
        for &item in units {
            if places[item as usize] == u32::MAX {
                (places[item as usize], count) = (count, count + 1);
                let (whole, rest) = records.columns[axis_of(item)].as_chunks::<64>();
                for run in whole {
                    bits.push(
                        u8x64::load_array_ref(simd, run).simd_eq(interval_of(item)).to_bitmask(),
                    );
                }
                let last = rest
                    .iter()
                    .rev()
                    .fold(0, |bits, it| bits << 1 | u64::from(*it == interval_of(item)));
                bits.extend((!rest.is_empty()).then_some(last));
            }
        }
        Self { words, places, bits }
    }

    #[inline(always)]
    fn of(&self, item: Item) -> &[u64] {
        &self.bits[self.places[item as usize] as usize * self.words..][..self.words]
    }

    #[simd]
    fn count<S: Simd>(
        &self,
        _simd: S,
        (units, size): (&[Item], usize),
        weights: Option<&[f64]>,
        counts: &mut [f64],
    ) {
        let (mut shared, mut stem): (_, &[Item]) = (vec![u64::MAX; self.words], &[]);
        for (unit, count) in units.chunks_exact(size).zip(counts) {
            if !unit[..size - 1].iter().eq(stem) {
                stem = &unit[..size - 1];
                shared.fill(u64::MAX);
                for &item in stem {
                    shared.iter_mut().zip(self.of(item)).for_each(|(shared, bits)| *shared &= bits);
                }
            }
            let inside = shared.iter().zip(self.of(unit[size - 1])).map(|(a, b)| a & b);
            *count += match weights {
                None => inside.map(|bits| u64::from(bits.count_ones())).sum::<u64>() as f64,
                Some(all) => inside
                    .zip(all.chunks(64))
                    .flat_map(|(bits, own)| lanes_of(bits).map(|at| own[at]))
                    .sum(),
            };
        }
    }
}
