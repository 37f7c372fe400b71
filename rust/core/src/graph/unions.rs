//! Disjoint sets (union-find), with path halving.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::base::simd::prefetch;

/// Sets of members that are numbered as they are added.
#[derive(Default)]
pub struct Unions {
    parents: Vec<u32>,
    sizes: Vec<u32>,
}

impl Unions {
    pub fn apart(count: usize) -> Self {
        Self { parents: (0..count as u32).collect(), sizes: vec![1; count] }
    }

    pub fn add(&mut self) -> u32 {
        let member = self.parents.len() as u32;
        self.parents.push(member);
        self.sizes.push(1);
        member
    }

    #[inline]
    pub fn find(&mut self, mut member: u32) -> u32 {
        while self.parents[member as usize] != member {
            let grandparent = self.parents[self.parents[member as usize] as usize];
            self.parents[member as usize] = grandparent;
            member = grandparent;
        }
        member
    }

    #[inline]
    pub fn prefetch(&self, member: u32) {
        prefetch(&self.parents[member as usize]);
        prefetch(&self.sizes[member as usize]);
    }

    pub fn size(&self, root: u32) -> usize {
        self.sizes[root as usize] as usize
    }

    /// Returns the root of the larger set, and the root that it absorbed, unless they were one.
    #[inline]
    pub fn unite(&mut self, a: u32, b: u32) -> Option<[u32; 2]> {
        let (a, b) = (self.find(a), self.find(b));
        let [kept, absorbed] = if self.size(a) >= self.size(b) { [a, b] } else { [b, a] };
        (a != b).then(|| {
            self.parents[absorbed as usize] = kept;
            self.sizes[kept as usize] += self.sizes[absorbed as usize];
            [kept, absorbed]
        })
    }
}

/// Sets that threads unite without locks. A parent is always lower than its child, so no race makes
/// a cycle, and a set's root is its lowest member whatever the order of the unions.
pub struct SharedUnions {
    parents: Vec<AtomicU32>,
}

impl SharedUnions {
    pub fn new(count: usize) -> Self {
        Self { parents: (0..count as u32).map(AtomicU32::new).collect() }
    }

    #[inline(always)]
    fn parent(&self, member: u32) -> u32 {
        self.parents[member as usize].load(Relaxed)
    }

    #[inline]
    pub fn find(&self, mut member: u32) -> u32 {
        loop {
            let parent = self.parent(member);
            let grandparent = self.parent(parent);
            if parent == grandparent {
                return parent;
            }
            self.parents[member as usize].store(grandparent, Relaxed);
            member = grandparent;
        }
    }

    /// Puts a member that is alone into the set of one no higher. No other thread may be at work.
    #[inline]
    pub fn attach(&self, member: u32, lower: u32) {
        self.parents[member as usize].store(lower, Relaxed);
    }

    #[inline]
    pub fn unite(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.find(a), self.find(b));
            let (low, high) = (a.min(b), a.max(b));
            let root = &self.parents[high as usize];
            if a == b || root.compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }
}

/// Labels for the groups below `limit`, from 0 in the order of their first members. Others get -1.
pub fn number_groups(groups: impl Iterator<Item = u32>, limit: usize) -> Vec<i64> {
    let (mut labels, mut count) = (vec![-1i32; limit], 0);
    let label = |group: u32| {
        labels.get_mut(group as usize).map_or(-1, |label| {
            if *label < 0 {
                (*label, count) = (count, count + 1);
            }
            i64::from(*label)
        })
    };
    groups.map(label).collect()
}
