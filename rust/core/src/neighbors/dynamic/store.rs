//! Rows by slot, in blocks that clones share.

use std::sync::Arc;

use crate::base::Pages;
use crate::distance::{Cloud, Row};

#[derive(Clone, Debug)]
pub struct Store {
    blocks: Pages<Arc<Cloud<'static>>>,
    /// A block has two to this power of rows, and about 2 KiB.
    shift: u32,
    /// No rows, of the right kind.
    kind: Cloud<'static>,
    magnitude: f64,
}

impl Store {
    /// The rows of a cloud, at slots from 0 on.
    pub fn new(cloud: &Cloud) -> Self {
        let (shift, count) = ((256 / cloud.width()).max(1).ilog2(), cloud.len());
        let block = |at: usize| Arc::new(cloud.part(at << shift..count.min((at + 1) << shift)));
        let blocks = Pages::from_fn(count.div_ceil(1 << shift), block);
        let kind = cloud.empty_like(cloud.is_float32());
        Self { blocks, shift, kind, magnitude: cloud.magnitude() }
    }

    pub fn kind(&self) -> &Cloud<'static> {
        &self.kind
    }

    /// An upper bound on the size of any placed coordinate.
    pub fn magnitude(&self) -> f64 {
        self.magnitude
    }

    /// The cloud that has a slot's row, and its index there.
    #[inline(always)]
    pub fn find(&self, slot: u32) -> (&Cloud<'static>, usize) {
        (&self.blocks[slot as usize >> self.shift], slot as usize & ((1 << self.shift) - 1))
    }

    #[inline(always)]
    pub fn row(&self, slot: u32) -> Row<'_> {
        let (cloud, index) = self.find(slot);
        cloud.row(index)
    }

    /// Overwrites a slot, or fills the next one.
    pub fn set(&mut self, slot: u32, cloud: &Cloud, index: usize) {
        let (block, at) = (slot as usize >> self.shift, slot as usize & ((1 << self.shift) - 1));
        if block == self.blocks.len() {
            self.blocks.set(block, Arc::new(self.kind.clone()));
        }
        Arc::make_mut(&mut self.blocks[block]).set(at, cloud, index);
        self.magnitude = self.magnitude.max(cloud.magnitude());
    }

    pub fn gather(&self, slots: &[u32]) -> Cloud<'static> {
        let mut all = self.kind.clone();
        for (at, &slot) in slots.iter().enumerate() {
            let (cloud, index) = self.find(slot);
            all.set(at, cloud, index);
        }
        all
    }
}
