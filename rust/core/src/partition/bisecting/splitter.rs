//! Grows the tree of splits.
//!
//! Small clusters do not repay threads, so several of those next in line are split side by side.
//! Each has a seed of its own, and its halves wait for their turn, so that changes no result.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Bisecting, Node};
use crate::base::simd::prefetch;
use crate::base::{Control, Matrix, Points, Random, Result, Values};
use crate::distance::{Extents, Metric, Rows, exact};
use crate::partition::lloyd::{Lloyd, Solution};
use crate::partition::seeding::least_by;
use crate::stream::Chunk;

/// A cluster of more values than this has the threads to itself.
const MOST_VALUES_BESIDE_OTHERS: usize = 1 << 18;

pub struct Splitter<'a> {
    pub method: &'a Bisecting,
    pub chunk: Chunk<'a>,
    pub rows: &'a Rows<'a>,
    pub extents: Option<&'a Extents>,
    pub control: &'a Control<'a>,
}

/// A place and a leaf for each node. One that is split has given up its rows.
pub struct Growth {
    pub nodes: Vec<Node>,
    pub places: Points,
    pub leaves: Vec<Leaf>,
    /// The most that a split took.
    pub iterations: usize,
}

#[derive(Default)]
pub struct Leaf {
    pub rows: Vec<u32>,
    pub weight: f64,
    pub scatter: f64,
    pub cost: f64,
    division: Option<Division>,
}

struct Division {
    places: Points,
    parts: Vec<Leaf>,
    iterations: usize,
}

impl Splitter<'_> {
    pub fn grow(&self) -> Result<Growth> {
        let (clusters, width) = (self.method.clusters, self.rows.width());
        let root = Leaf { rows: (0..self.rows.len() as u32).collect(), ..Leaf::default() };
        let (mut nodes, mut places) = (vec![Node::Leaf(0)], Points::zeros(width, 1));
        let (mut leaves, mut iterations, mut copies) = (vec![root], 1, Vec::new());
        let mut waiting = BinaryHeap::from([(0, Reverse(0))]);
        while let Some(&(_, Reverse(node))) =
            waiting.peek().filter(|_| nodes.len() / 2 + 1 < clusters)
        {
            self.control.report("splits", nodes.len() / 2, clusters - 1);
            let Some(division) = leaves[node].division.take() else {
                let is_small = leaves[node].rows.len() * width <= MOST_VALUES_BESIDE_OTHERS;
                let count = if is_small { 2 * self.control.threads_for(usize::MAX) - 1 } else { 1 };
                let count = count.min(clusters - 1 - nodes.len() / 2);
                let next = Vec::from_iter(std::iter::from_fn(|| waiting.pop()).take(count));
                self.divide_all(next.iter().map(|(_, node)| node.0), &mut leaves, &mut copies)?;
                waiting.extend(next);
                continue;
            };
            waiting.pop();
            iterations = iterations.max(division.iterations);
            if division.parts.iter().all(|half| half.weight > 0.0) {
                (nodes[node], leaves[node].rows) = (Node::Split(nodes.len()), Vec::new());
                for (half, place) in division.parts.into_iter().zip(division.places.iter()) {
                    let score = if self.method.goes_by_weight { half.weight } else { half.cost };
                    let entry = (score.to_bits(), Reverse(nodes.len()));
                    waiting.extend((half.scatter > 0.0).then_some(entry));
                    nodes.push(Node::Leaf(0));
                    places.push(place);
                    leaves.push(half);
                }
            }
        }
        if nodes.len() == 1 {
            let whole = self.divide((0, &leaves[0].rows), 1, &mut Copied::default())?;
            (places, leaves) = (whole.places, whole.parts);
        }
        Ok(Growth { nodes, places, leaves, iterations })
    }

    /// Gives each of some leaves a division into two, unless it has one.
    fn divide_all(
        &self,
        nodes: impl Iterator<Item = usize>,
        leaves: &mut [Leaf],
        copies: &mut Vec<Copied>,
    ) -> Result<()> {
        let nodes = Vec::from_iter(nodes.filter(|&node| leaves[node].division.is_none()));
        copies.resize_with(copies.len().max(nodes.len()), Copied::default);
        let cycles = nodes.iter().map(|&node| 10_000 + 100 * leaves[node].rows.len()).sum();
        let divisions = self.control.map(cycles, nodes.iter().zip(copies), |(&node, copy)| {
            self.divide((node, &leaves[node].rows), 2, copy)
        })?;
        nodes.into_iter().zip(divisions).for_each(|(node, it)| leaves[node].division = Some(it));
        Ok(())
    }

    fn divide(
        &self,
        (node, members): (usize, &[u32]),
        count: usize,
        copy: &mut Copied,
    ) -> Result<Division> {
        let (&Bisecting { metric, max_iterations, tolerance, seeding, starts, seed, .. }, control) =
            (self.method, self.control);
        let own =
            (node > 0).then(|| copy.gather(self.chunk, members, metric, control)).transpose()?;
        let rows = own.as_ref().unwrap_or(self.rows);
        let mut random = Random::new(seed.wrapping_add(node as u64));
        let solution = least_by(starts, |_| {
            let start = seeding.centers(rows, count, metric, &mut random, control)?;
            let solution = Lloyd { metric, max_iterations, tolerance }.run(rows, start, control)?;
            Ok((solution.cost(), solution))
        })?;
        let part = |label| Ok(self.leaf(&solution, label, members));
        let parts = control.map(8 * members.len(), 0..count, part)?;
        Ok(Division {
            places: solution.centers.points().clone(),
            parts,
            iterations: solution.iterations,
        })
    }

    fn leaf(&self, solution: &Solution, label: usize, members: &[u32]) -> Leaf {
        let (mut rows, mut count) = (vec![0; members.len() + 1], 0);
        for (&row, &own) in members.iter().zip(&solution.labels) {
            rows[count] = row;
            count += usize::from(own as usize == label);
        }
        rows.truncate(count);
        rows.shrink_to_fit();
        let (group, center) = (solution.totals.get(label), &solution.centers.points()[label]);
        let within = self.extents.map_or(0.0, |it| {
            rows.iter()
                .map(|&row| it.variances[row as usize] * self.rows.weight(row as usize))
                .sum()
        });
        let squares = group.scatter + group.weight * exact::between(group.mean, center) + within;
        let cost = if self.method.metric == Metric::Cosine { 0.5 * squares } else { squares };
        Leaf { rows, weight: group.weight, scatter: group.scatter, cost, division: None }
    }
}

/// Space for the rows of one cluster, side by side.
#[derive(Default)]
struct Copied {
    singles: Vec<f32>,
    doubles: Vec<f64>,
    weights: Vec<f64>,
}

impl Copied {
    fn gather(
        &mut self,
        chunk: Chunk,
        members: &[u32],
        metric: Metric,
        control: &Control,
    ) -> Result<Rows<'_>> {
        fn copy<'a, T: Copy + Default + Send + Sync>(
            all: &[T],
            (members, width): (&[u32], usize),
            out: &'a mut Vec<T>,
            control: &Control,
        ) -> Result<&'a [T]> {
            let size = 4096.min(1 + (1 << 16) / width);
            out.resize(out.len().max(members.len() * width), T::default());
            let tasks = members.chunks(size).zip(out.chunks_mut(size * width));
            control.map(members.len() * (width + 8), tasks, |(members, out)| {
                let start = |at: usize| members[at.min(members.len() - 1)] as usize * width;
                for (at, out) in out.chunks_exact_mut(width).take(members.len()).enumerate() {
                    [0, width - 1].iter().for_each(|end| prefetch(&all[start(at + 24) + end]));
                    out.copy_from_slice(&all[start(at)..][..width]);
                }
                Ok(())
            })?;
            Ok(&out[..members.len() * width])
        }
        let (height, width) = (members.len(), chunk.matrix.width);
        let values = match chunk.matrix.values {
            Values::F32(all) => {
                Values::F32(copy(all, (members, width), &mut self.singles, control)?)
            }
            Values::F64(all) => {
                Values::F64(copy(all, (members, width), &mut self.doubles, control)?)
            }
        };
        let weights = chunk
            .weights
            .map(|all| copy(all, (members, 1), &mut self.weights, control))
            .transpose()?;
        Rows::new(Matrix { values, height, width }, weights, metric, control)
    }
}
