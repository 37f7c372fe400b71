//! A binary tree of merges. The rows are nodes `0..n`, and merge `i` makes node `n + i`.

use serde::{Deserialize, Serialize};

use super::Unions;
use crate::base::simd::prefetch;
use crate::base::{Control, Result};

/// Two rows, and the height at which their clusters merge.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(from = "(u32, u32, f64)", into = "(u32, u32, f64)")]
pub struct Edge {
    pub ends: [u32; 2],
    pub height: f64,
}

impl From<(u32, u32, f64)> for Edge {
    fn from((a, b, height): (u32, u32, f64)) -> Self {
        Self { ends: [a, b], height }
    }
}

impl From<Edge> for (u32, u32, f64) {
    fn from(Edge { ends: [a, b], height }: Edge) -> Self {
        (a, b, height)
    }
}

/// Sorts by height, which is never negative. Equal ones come in an order that the input decides.
pub fn sort_edges(edges: &mut [Edge], control: &Control) -> Result<()> {
    let (key, cycles) = (|edge: &Edge| edge.height.abs().to_bits(), 60 * edges.len());
    let mut parts = vec![edges];
    while parts.len() < 8 && parts[0].len() > 1 << 13 {
        let halves = control.map(cycles, parts.into_iter(), |part| {
            part.select_nth_unstable_by_key(part.len() / 2, key);
            Ok(<[_; 2]>::from(part.split_at_mut(part.len() / 2)))
        })?;
        parts = halves.into_iter().flatten().collect();
    }
    let sort = |part: &mut [Edge]| {
        part.sort_unstable_by_key(key);
        Ok(())
    };
    control.map(cycles, parts.into_iter(), sort).map(drop)
}

/// Whether edges from a file join all of `count` rows without a cycle.
pub fn is_spanning_tree(edges: &[Edge], count: usize) -> bool {
    let is_valid =
        |edge: &Edge| edge.ends.iter().all(|&end| (end as usize) < count) && edge.height >= 0.0;
    edges.len() + 1 == count && edges.iter().all(is_valid) && {
        let mut unions = Unions::apart(count);
        edges.iter().all(|edge| unions.unite(edge.ends[0], edge.ends[1]).is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Dendrogram {
    /// Here the ends are nodes, the lower first.
    merges: Vec<Edge>,
}

impl Dendrogram {
    /// The edges of a spanning tree, in the order of their merges.
    pub fn new(mut edges: Vec<Edge>) -> Self {
        let count = edges.len() as u32 + 1;
        let (mut unions, mut nodes) = (Unions::apart(count as usize), Vec::from_iter(0..count));
        for (node, at) in (count..).zip(0..edges.len()) {
            // Edges come by height, so their ends are all over memory.
            for end in edges.get(at + 16).map_or([0; 2], |edge| edge.ends) {
                unions.prefetch(end);
                prefetch(&nodes[end as usize]);
            }
            let ends = &mut edges[at].ends;
            let [kept, absorbed] = unions.unite(ends[0], ends[1]).expect("a tree has no cycle");
            let [a, b] =
                [std::mem::replace(&mut nodes[kept as usize], node), nodes[absorbed as usize]];
            *ends = [a.min(b), a.max(b)];
        }
        Self { merges: edges }
    }

    pub fn is_sound(&self, count: usize) -> bool {
        let mut is_used = vec![false; 2 * self.merges.len()];
        let mut is_new = |end: u32, node| {
            (end as usize) < node && !std::mem::replace(&mut is_used[end as usize], true)
        };
        self.rows() == count
            && (count..)
                .zip(&self.merges)
                .all(|(node, it)| it.ends.iter().all(|&end| is_new(end, node)))
    }

    pub fn rows(&self) -> usize {
        self.merges.len() + 1
    }

    pub fn merges(&self) -> &[Edge] {
        &self.merges
    }

    /// For each node, the sum over its rows.
    pub fn totals(&self, of_row: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut totals = Vec::with_capacity(2 * self.rows());
        totals.extend((0..self.rows()).map(of_row));
        for Edge { ends: [a, b], .. } in &self.merges {
            totals.push(totals[*a as usize] + totals[*b as usize]);
        }
        totals
    }

    /// Writes SciPy's linkage matrix.
    pub fn write_matrix(&self, out: &mut [f64]) {
        let sizes = self.totals(|_| 1.0);
        for ((out, merge), &size) in
            out.as_chunks_mut().0.iter_mut().zip(&self.merges).zip(&sizes[self.rows()..])
        {
            *out = [merge.ends[0].into(), merge.ends[1].into(), merge.height, size];
        }
    }

    /// The number of clusters that is left by the merges below a height.
    pub fn count_at(&self, height: f64) -> usize {
        1 + self.merges.iter().filter(|merge| merge.height >= height).count()
    }

    /// For each row, its node once all but the last `count - 1` merges are made.
    pub fn cut(&self, count: usize) -> Vec<u32> {
        let made = self.rows() - count.clamp(1, self.rows());
        let mut tops = Vec::from_iter(0..(self.rows() + made) as u32);
        for (at, merge) in self.merges[..made].iter().enumerate().rev() {
            let top = tops[self.rows() + at];
            merge.ends.iter().for_each(|&end| tops[end as usize] = top);
        }
        tops.truncate(self.rows());
        tops
    }
}
