//! The units that are dense, and those that would be the next to become so, with their weights.
//!
//! New rows only add to those weights. Old records are read again just for units that come into question.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::records::Records;
use super::{Item, axis_of, interval_of, item_of};
use crate::base::{Control, Error, Result};

/// The most units that may be dense, and that may be in question.
const MOST_DENSE: usize = 100_000;
const MOST_CANDIDATES: usize = 4_000_000;
/// A young stream stops climbing at these instead: among a few rows, everything is dense.
const FEW_DENSE: usize = 1000;
const FEW_CANDIDATES: usize = 50_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lattice {
    /// Those of one item first.
    pub levels: Vec<Level>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Level {
    pub size: usize,
    /// In order, each with its items in order. All their faces are dense.
    units: Arc<Vec<Item>>,
    weights: Vec<f64>,
    /// The positions of those that are dense themselves.
    pub dense: Vec<u32>,
}

impl Level {
    pub fn unit(&self, at: u32) -> &[Item] {
        &self.units[at as usize * self.size..][..self.size]
    }

    pub fn weight(&self, at: u32) -> f64 {
        self.weights[at as usize]
    }

    /// The position of a unit among the dense ones.
    pub fn find(&self, unit: &[Item]) -> Option<usize> {
        self.dense.binary_search_by(|&at| self.unit(at).cmp(unit)).ok()
    }

    /// The units of one more item whose faces are all dense. `None` if there are more than `most`.
    fn candidates(&self, most: usize, control: &Control) -> Result<Option<Vec<Item>>> {
        let (size, mut found, mut face) = (self.size, Vec::new(), Vec::new());
        for kin in
            self.dense.chunk_by(|&a, &b| self.unit(a)[..size - 1] == self.unit(b)[..size - 1])
        {
            for (at, first) in kin.iter().map(|&it| self.unit(it)).enumerate() {
                control.check()?;
                let lasts = kin[at + 1..].iter().map(|&it| self.unit(it)[size - 1]);
                for last in lasts.filter(|last| axis_of(*last) != axis_of(first[size - 1])) {
                    let is_dense_without = |skipped| {
                        face.splice(.., without(first, skipped).chain([last]));
                        self.find(&face).is_some()
                    };
                    if (0..size - 1).all(is_dense_without) {
                        found.extend(first.iter().chain([&last]));
                    }
                }
                if found.len() > most * (size + 1) {
                    return Ok(None);
                }
            }
        }
        Ok(Some(found))
    }

    /// The level of some units, with the weights that an `old` one knows, and others from the records.
    fn new(
        (units, size): (Vec<Item>, usize),
        old: Option<&Self>,
        all: &[&Records],
        control: &Control,
    ) -> Result<Self> {
        let known = old.iter().flat_map(|old| old.units.chunks_exact(size).zip(&old.weights));
        let (mut known, mut weights, mut missing) = (known.peekable(), Vec::new(), Vec::new());
        for unit in units.chunks_exact(size) {
            while known.next_if(|(other, _)| *other < unit).is_some() {}
            weights.push(known.next_if(|(other, _)| *other == unit).map(|(_, weight)| *weight));
            missing.extend(unit.iter().filter(|_| weights[weights.len() - 1].is_none()));
        }
        let mut counts = vec![0.0; missing.len() / size];
        for records in all.iter().filter(|_| !missing.is_empty()) {
            records.count((&missing, size), &mut counts, control)?;
        }
        let mut counts = counts.into_iter();
        let weights =
            weights.into_iter().filter_map(|weight| weight.or_else(|| counts.next())).collect();
        Ok(Self { size, units: Arc::new(units), weights, dense: Vec::new() })
    }
}

pub fn without(unit: &[Item], skipped: usize) -> impl Iterator<Item = Item> {
    unit[..skipped].iter().chain(&unit[skipped + 1..]).copied()
}

impl Lattice {
    pub fn is_sound(&self, width: usize, intervals: u8) -> bool {
        let is_item = |&item: &Item| axis_of(item) < width && interval_of(item) < intervals;
        (1..).zip(&self.levels).all(|(size, level)| {
            (level.size == size && level.units.len() == size * level.weights.len())
                && level.units.iter().all(is_item)
                && level.dense.iter().all(|&at| (at as usize) < level.weights.len())
        })
    }

    /// The lattice once the `new` records, which are among `all`, have come. A unit is dense above
    /// `threshold`.
    pub fn after(
        &self,
        (new, all): (&[&Records], &[&Records]),
        (width, intervals): (usize, u8),
        (threshold, is_young): (f64, bool),
        control: &Control,
    ) -> Result<Self> {
        let mut old = self.levels.clone();
        for Level { size, units, weights, .. } in &mut old {
            new.iter().try_for_each(|records| records.count((units, *size), weights, control))?;
        }
        let (most_dense, most) =
            if is_young { (FEW_DENSE, FEW_CANDIDATES) } else { (MOST_DENSE, MOST_CANDIDATES) };
        let (mut levels, mut is_same, mut dense, mut asked) = (Vec::<Level>::new(), true, 0, 0);
        for size in 1.. {
            let mut level = match (old.get(size - 1), levels.last()) {
                (Some(level), _) if is_same => level.clone(),
                (known, below) => {
                    let items = |axis| (0..intervals).map(move |interval| item_of(axis, interval));
                    let units = match below {
                        None => Some((0..width).flat_map(items).collect()),
                        Some(below) => below.candidates(most.saturating_sub(asked), control)?,
                    };
                    match units {
                        Some(units) => Level::new((units, size), known, all, control)?,
                        None if is_young => break,
                        None => {
                            return Err(explosion(
                                size,
                                &format!("{MOST_CANDIDATES} units would have to be counted"),
                            ));
                        }
                    }
                }
            };
            let found = Vec::from_iter(
                (0..level.weights.len() as u32).filter(|&at| level.weight(at) > threshold),
            );
            is_same &= size <= old.len() && found == level.dense;
            (dense, asked, level.dense) = (dense + found.len(), asked + level.weights.len(), found);
            match size > 1 && dense > most_dense {
                true if is_young => break,
                true => return Err(explosion(size, &format!("{MOST_DENSE} units are dense"))),
                false => levels.push(level),
            }
            if levels[size - 1].dense.is_empty() {
                break;
            }
        }
        Ok(Self { levels })
    }
}

fn explosion(size: usize, excess: &str) -> Error {
    Error::Invalid(format!(
        "the subspaces explode: in up to {size} dimensions, more than {excess}; raise density_threshold, \
         or use fewer features"
    ))
}
