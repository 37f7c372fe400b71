//! Joins parts by edges, and numbers what is left in the order of the old parts.

use super::{Edge, NOBODY, Unions};

pub struct Contraction {
    unions: Unions,
    edges: Vec<Edge>,
}

pub struct Contracted {
    /// The new part of each old one.
    pub numbers: Vec<u32>,
    pub sizes: Vec<u32>,
    pub edges: Vec<Edge>,
}

impl Contraction {
    pub fn new(parts: usize) -> Self {
        Self { unions: Unions::apart(parts), edges: Vec::new() }
    }

    /// Keeps an edge unless it closes a cycle, which only equal ones can.
    #[inline]
    pub fn take(&mut self, [a, b]: [usize; 2], edge: Edge) {
        self.edges.extend(self.unions.unite(a as u32, b as u32).map(|_| edge));
    }

    pub fn finish(mut self, old_sizes: &[u32]) -> Contracted {
        let (mut numbers, mut sizes) = (vec![NOBODY; old_sizes.len()], Vec::new());
        for (part, size) in old_sizes.iter().enumerate() {
            let root = self.unions.find(part as u32) as usize;
            if numbers[root] == NOBODY {
                numbers[root] = sizes.len() as u32;
                sizes.push(0);
            }
            numbers[part] = numbers[root];
            sizes[numbers[part] as usize] += size;
        }
        Contracted { numbers, sizes, edges: self.edges }
    }
}
