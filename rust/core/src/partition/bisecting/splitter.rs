//! Grows the tree of splits.
//!
//! Small clusters do not repay threads, so several of those next in line are split side by side.
//! Each has a seed of its own, and its halves wait for their turn, so that changes no result.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Bisecting, Node};
use crate::base::{Control, Gatherer, Points, Random, Result};
use crate::distance::{Extents, Metric, Rows, exact};
use crate::partition::lloyd::{Lloyd, Solution};
use crate::partition::seeding::least_by;

/// A cluster of more values than this has the threads to itself.
const MOST_VALUES_BESIDE_OTHERS: usize = 1 << 18;

pub struct Splitter<'a> {
    pub method: &'a Bisecting,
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
            let whole = self.divide((0, &leaves[0].rows), 1, &mut Gatherer::default())?;
            (places, leaves) = (whole.places, whole.parts);
        }
        Ok(Growth { nodes, places, leaves, iterations })
    }

    /// Gives each of some leaves a division into two, unless it has one.
    fn divide_all(
        &self,
        nodes: impl Iterator<Item = usize>,
        leaves: &mut [Leaf],
        copies: &mut Vec<Gatherer>,
    ) -> Result<()> {
        let nodes = Vec::from_iter(nodes.filter(|&node| leaves[node].division.is_none()));
        copies.resize_with(copies.len().max(nodes.len()), Gatherer::default);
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
        copy: &mut Gatherer,
    ) -> Result<Division> {
        let (&Bisecting { metric, max_iterations, tolerance, seeding, starts, seed, .. }, control) =
            (self.method, self.control);
        let pick = |all: &[f64]| Vec::from_iter(members.iter().map(|&row| all[row as usize]));
        let weights = self.rows.weights().filter(|_| node > 0).map(pick);
        let chosen = (members, weights.as_deref());
        let own = if node > 0 { Some(self.rows.select(chosen, copy, control)?) } else { None };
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
