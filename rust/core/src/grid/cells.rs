//! The occupied cells of a grid, in the order of their first rows. Clones share what neither has changed.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Pages, Points};
use crate::stream::{Group, Label, Moments, NOISE};

pub const NONE: u32 = u32::MAX;
const BLOCK: usize = 64;
/// Adding this puts a whole number in the lowest bits.
const WHOLE: f64 = (3u64 << 51) as f64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Saved", try_from = "Saved")]
pub struct Cells {
    width: usize,
    blocks: Vec<Arc<Block>>,
    /// A hash table of slots with linear probing, at most a quarter full.
    index: Pages<u32, 512>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Block {
    /// Whole numbers.
    keys: Points,
    moments: Moments,
    states: Vec<State>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct State {
    /// The stored weight that the rows would have if each had been given 1.
    pub rows: f64,
    /// [`NONE`] unless the cell is dense. Dense cells are trees, one for each cluster.
    pub parent: u32,
    /// The cluster's, at a root. The rank is above that of every child.
    pub label: Label,
    pub rank: u8,
}

impl State {
    pub fn sparse(rows: f64) -> Self {
        Self { rows, parent: NONE, label: NOISE, rank: 0 }
    }
}

impl Cells {
    pub fn new(width: usize) -> Self {
        Self { width, blocks: Vec::new(), index: Pages::repeat(NONE, 512) }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |last| (self.blocks.len() - 1) * BLOCK + last.states.len())
    }

    pub fn slots(&self) -> std::ops::Range<u32> {
        0..self.len() as u32
    }

    #[inline]
    pub fn key(&self, slot: u32) -> &[f64] {
        &self.blocks[slot as usize / BLOCK].keys[slot as usize % BLOCK]
    }

    #[inline]
    pub fn group(&self, slot: u32) -> Group<'_> {
        self.blocks[slot as usize / BLOCK].moments.get(slot as usize % BLOCK)
    }

    #[inline]
    pub fn state(&self, slot: u32) -> State {
        self.blocks[slot as usize / BLOCK].states[slot as usize % BLOCK]
    }

    pub fn state_mut(&mut self, slot: u32) -> &mut State {
        &mut Arc::make_mut(&mut self.blocks[slot as usize / BLOCK]).states[slot as usize % BLOCK]
    }

    /// The root of a dense cell's tree.
    #[inline]
    pub fn root(&self, mut slot: u32) -> Option<u32> {
        loop {
            match self.blocks.get(slot as usize / BLOCK)?.states[slot as usize % BLOCK].parent {
                parent if parent == slot => return Some(slot),
                parent => slot = parent,
            }
        }
    }

    #[inline]
    pub fn label(&self, slot: u32) -> Label {
        self.root(slot).map_or(NOISE, |root| self.state(root).label)
    }

    /// The slot of a key or [`NONE`], and where in the index that is.
    #[inline(always)]
    fn probe(&self, key: &[f64], hash: u64) -> (u32, usize) {
        let mut at = ((hash ^ hash >> 31).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 32) as usize;
        loop {
            at &= self.index.len() - 1;
            match self.index[at] {
                slot if slot == NONE || self.key(slot).iter().eq(key) => return (slot, at),
                _ => at += 1,
            }
        }
    }

    #[inline]
    pub fn find(&self, key: &[f64]) -> u32 {
        self.probe(key, hash_of(key)).0
    }

    /// The slot of the neighbour after each of some steps, which are changes along a few axes.
    pub fn around<'a>(
        &'a self,
        slot: u32,
        steps: &'a [Vec<(usize, f64)>],
    ) -> impl Iterator<Item = u32> {
        let (mut key, own) = (self.key(slot).to_vec(), hash_of(self.key(slot)));
        steps.iter().map(move |step| {
            let mut hash = own;
            for &(axis, change) in step {
                hash ^= mixed(axis, key[axis]) ^ mixed(axis, key[axis] + change);
                key[axis] += change;
            }
            let (found, _) = self.probe(&key, hash);
            step.iter().for_each(|&(axis, change)| key[axis] -= change);
            found
        })
    }

    /// Adds some rows of positive weight to a cell, and returns its slot.
    #[inline]
    pub fn add(&mut self, key: &[f64], group: Group, rows: f64) -> u32 {
        let (slot, at) = self.probe(key, hash_of(key));
        if slot == NONE {
            return self.open(key, group, rows, at);
        }
        let block = Arc::make_mut(&mut self.blocks[slot as usize / BLOCK]);
        block.moments.absorb(slot as usize % BLOCK, group);
        block.states[slot as usize % BLOCK].rows += rows;
        slot
    }

    fn open(&mut self, key: &[f64], group: Group, rows: f64, at: usize) -> u32 {
        let slot = self.len();
        if slot.is_multiple_of(BLOCK) {
            let (keys, moments) =
                (Points::zeros(self.width, 0), Moments::with_capacity(self.width, BLOCK));
            self.blocks.push(Arc::new(Block { keys, moments, states: Vec::with_capacity(BLOCK) }));
        }
        let block = Arc::make_mut(&mut self.blocks[slot / BLOCK]);
        block.keys.push(key);
        block.moments.push(group);
        block.states.push(State::sparse(rows));
        self.index[at] = slot as u32;
        if 4 * (slot + 1) > self.index.len() {
            self.reindex();
        }
        slot as u32
    }

    fn reindex(&mut self) {
        self.index = Pages::repeat(NONE, (5 * self.len()).next_power_of_two().max(512));
        for slot in self.slots() {
            let at = self.probe(self.key(slot), hash_of(self.key(slot))).1;
            self.index[at] = slot;
        }
    }
}

/// Each axis has a term of its own, so that a neighbour's hash takes no pass over the key.
#[inline(always)]
fn hash_of(key: &[f64]) -> u64 {
    key.iter().enumerate().fold(0, |hash, (axis, &value)| hash ^ mixed(axis, value))
}

#[inline(always)]
fn mixed(axis: usize, value: f64) -> u64 {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let bits = ((value + WHOLE).to_bits() ^ (axis as u64).wrapping_mul(ODD)).wrapping_mul(ODD);
    (bits ^ bits >> 32).wrapping_mul(ODD)
}

#[derive(Serialize, Deserialize)]
struct Saved {
    width: usize,
    blocks: Vec<Arc<Block>>,
}

impl From<Cells> for Saved {
    fn from(Cells { width, blocks, .. }: Cells) -> Self {
        Self { width, blocks }
    }
}

impl TryFrom<Saved> for Cells {
    type Error = &'static str;

    fn try_from(Saved { width, blocks }: Saved) -> Result<Self, Self::Error> {
        let is_sound = |(at, block): (usize, &Arc<Block>)| {
            let len = block.states.len();
            (block.keys.is_sound(width) && block.moments.is_sound(width))
                && [block.keys.len(), block.moments.len()] == [len; 2]
                && (len == BLOCK || (at + 1 == blocks.len() && (1..BLOCK).contains(&len)))
        };
        if width == 0 || !blocks.iter().enumerate().all(is_sound) {
            return Err("the cells do not fit together");
        }
        let mut cells = Self { blocks, ..Self::new(width) };
        let leads_up = |slot: u32| {
            let State { parent, rank, .. } = cells.state(slot);
            let is_above = |above: State| above.parent != NONE && above.rank > rank;
            rank < 40
                && (parent == NONE
                    || parent == slot
                    || (cells.slots().contains(&parent) && is_above(cells.state(parent))))
        };
        if !cells.slots().all(leads_up) {
            return Err("the dense cells are no trees");
        }
        cells.reindex();
        Ok(cells)
    }
}
