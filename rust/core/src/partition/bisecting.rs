//! Bisecting k-means (Steinbach, Karypis and Kumar, 2000): split one cluster in two by Lloyd's
//! iteration until there are enough.
//!
//! Time is O(n d log k) for each iteration if splits are even. A row goes down the tree of splits to
//! the nearer of two centres at each, and to the first of equals. Of equal clusters the oldest is split.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Seeding;
use super::kmeans::Codebook;
use super::lloyd::{Lloyd, Solution, least_by};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Control, Error, Matrix, Points, Random, Result, Values, ensure_memory, require};
use crate::distance::{Centers, Extents, Metric, Row, Rows, blocks, check_count, exact};
use crate::stream::{BatchMethod, Chunk, ClusterInfo, Label, Labels, Manner, Predictor};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bisecting {
    pub clusters: usize,
    pub metric: Metric,
    pub seeding: Seeding,
    #[serde(deserialize_with = "crate::partition::read_starts")]
    pub starts: usize,
    pub seed: u64,
    pub max_iterations: usize,
    pub tolerance: f64,
    /// Whether the heaviest cluster is split, and not the one of most inertia.
    pub goes_by_weight: bool,
}

/// The predictor.
#[derive(Serialize, Deserialize)]
pub struct Bisections {
    /// The root is first, and two halves are side by side after their parent.
    nodes: Vec<Node>,
    places: Points,
    /// The leaves. There are fewer than were asked for if no more could be split.
    pub codebook: Arc<Codebook>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Node {
    Leaf(usize),
    /// The first half.
    Split(usize),
}

/// A cluster that has not been split.
struct Leaf {
    rows: Vec<u32>,
    weight: f64,
    scatter: f64,
    cost: f64,
}

impl BatchMethod for Bisecting {
    type Fitted = Bisections;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Bisections, Vec<Label>)> {
        const STARTS_ON_SUBCLUSTERS: usize = 8;
        if extents.is_some() && self.starts < STARTS_ON_SUBCLUSTERS {
            // They are few, and one unlucky start would shuffle the clusters of a stream.
            return Self { starts: STARTS_ON_SUBCLUSTERS, ..self.clone() }
                .fit(chunk, extents, control);
        }
        let (Matrix { height, width, .. }, clusters) = (chunk.matrix, self.clusters);
        check_count(height, clusters)?;
        require!(
            height <= u32::MAX as usize,
            "{height} rows are more than the {} supported",
            u32::MAX
        );
        let rows = Rows::to_fit(chunk.matrix, chunk.weights, self.metric, control)?;
        ensure_memory(
            height as f64 * (8 * width + 24) as f64,
            "a fit of these rows",
            "use MiniBatchKMeans",
        )?;

        let (mut random, mut nodes) = (Random::new(self.seed), vec![Node::Leaf(0)]);
        let (mut places, mut leaves) = (Points::zeros(width, 1), Vec::new());
        leaves.push(Leaf {
            rows: (0..height as u32).collect(),
            weight: 0.0,
            scatter: 0.0,
            cost: 0.0,
        });
        let mut iterations = 1;
        let inner = |row: u32| {
            extents.map_or(0.0, |it| it.variances[row as usize] * rows.weight(row as usize))
        };
        let leaf_of = |solution: &Solution, half, members: &[u32]| {
            let mut leaf = self.leaf(solution, half, members);
            if extents.is_some() {
                leaf.cost += self.cost_of(leaf.rows.iter().copied().map(inner).sum());
            }
            leaf
        };
        let (mut waiting, mut copy) = (BinaryHeap::from([(0, Reverse(0))]), Copied::default());
        while let Some((_, Reverse(node))) =
            waiting.pop().filter(|_| nodes.len() < 2 * clusters - 1)
        {
            control.report("splits", nodes.len() / 2, clusters - 1);
            let members = std::mem::take(&mut leaves[node].rows);
            let own = (node > 0)
                .then(|| copy.gather(chunk, &members, self.metric, control))
                .transpose()?;
            let solution = self.solve(own.as_ref().unwrap_or(&rows), 2, &mut random, control)?;
            iterations = iterations.max(solution.iterations);
            if solution.totals.weights().contains(&0.0) {
                leaves[node].rows = members;
                continue;
            }
            nodes[node] = Node::Split(nodes.len());
            let leaf = |half| Ok(leaf_of(&solution, half, &members));
            for (half, leaf) in (0..).zip(control.map(8 * members.len(), 0..2, leaf)?) {
                let score = if self.goes_by_weight { leaf.weight } else { leaf.cost };
                waiting.extend(
                    (leaf.scatter > 0.0).then_some((score.to_bits(), Reverse(nodes.len()))),
                );
                nodes.push(Node::Leaf(0));
                places.push(&solution.centers.points()[half]);
                leaves.push(leaf);
            }
        }
        if nodes.len() == 1 {
            let solution = self.solve(&rows, 1, &mut random, control)?;
            (places, leaves[0]) =
                (solution.centers.points().clone(), leaf_of(&solution, 0, &leaves[0].rows));
        }

        let (mut centers, mut sizes, mut inertia) = (Points::zeros(width, 0), Vec::new(), 0.0);
        let (mut labels, mut unvisited) = (vec![0; height], vec![0]);
        while let Some(node) = unvisited.pop() {
            if let Node::Split(first) = nodes[node] {
                unvisited.extend([first + 1, first]);
                continue;
            }
            let (leaf, label) = (&leaves[node], sizes.len());
            leaf.rows.iter().for_each(|&row| labels[row as usize] = label as Label);
            nodes[node] = Node::Leaf(label);
            centers.push(&places[node]);
            sizes.push((leaf.weight, leaf.scatter / leaf.weight));
            inertia += leaf.cost;
        }
        // Rows without a direction are at distance 1 from their centres.
        let blanks = (0..height).filter(|&row| rows.row(row).has_no_direction());
        inertia += blanks.map(|row| rows.given_weight(row)).sum::<f64>();
        let mut codebook = Codebook::new(Centers::new(centers, rows.magnitude()), self.metric);
        (codebook.sizes, codebook.inertia, codebook.is_float32) =
            (sizes, inertia, rows.is_float32());
        codebook.iterations = iterations;
        Ok((Bisections { nodes, places, codebook: Arc::new(codebook) }, labels))
    }

    fn within(&self, points: usize, _: f64) -> Self {
        Self {
            clusters: self.clusters.clamp(1, points),
            starts: self.starts.max(1),
            ..self.clone()
        }
    }

    fn manner(&self) -> Manner {
        Manner { count: Some(self.clusters), ..Manner::of(Some(self.metric)) }
    }

    fn is_sound(Bisections { nodes, places, codebook }: &Bisections) -> bool {
        let count = codebook.centers().len();
        let is_sound = |(at, node): (usize, &Node)| match *node {
            Node::Leaf(label) => label < count,
            Node::Split(first) => first > at && first < nodes.len() - 1,
        };
        (places.is_sound(codebook.width()) && codebook.is_sound(count))
            && (!nodes.is_empty() && places.len() == nodes.len())
            && nodes.iter().enumerate().all(is_sound)
    }
}

impl Bisecting {
    fn solve(
        &self,
        rows: &Rows,
        count: usize,
        random: &mut Random,
        control: &Control,
    ) -> Result<Solution> {
        let Self { metric, max_iterations, tolerance, .. } = *self;
        least_by(self.starts, |_| {
            let start = self.seeding.centers(rows, count, metric, random, control)?;
            let solution = Lloyd { metric, max_iterations, tolerance }.run(rows, start, control)?;
            Ok((solution.cost(), solution))
        })
    }

    fn leaf(
        &self,
        Solution { centers, labels, totals, .. }: &Solution,
        half: usize,
        members: &[u32],
    ) -> Leaf {
        let group = totals.get(half);
        let mut rows = vec![0; members.len() + 1];
        let mut count = 0;
        for (&row, &label) in members.iter().zip(labels) {
            rows[count] = row;
            count += usize::from(label as usize == half);
        }
        rows.truncate(count);
        rows.shrink_to_fit();
        let squares =
            group.scatter + group.weight * exact::between(group.mean, &centers.points()[half]);
        Leaf { rows, weight: group.weight, scatter: group.scatter, cost: self.cost_of(squares) }
    }

    fn cost_of(&self, squares: f64) -> f64 {
        if self.metric == Metric::Cosine { 0.5 * squares } else { squares }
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
            const TASK: usize = 4096;
            out.resize(out.len().max(members.len() * width), T::default());
            let tasks = members.chunks(TASK).zip(out.chunks_mut(TASK * width));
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

impl Bisections {
    /// Writes `answer(row, label)` for every row.
    fn answer<T: Send>(
        &self,
        matrix: Matrix,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(Row, usize) -> T + Sync,
    ) -> Result<()> {
        const TASK: usize = 1024;
        Error::unless_width(matrix.width, self.width())?;
        let tasks = blocks(0..matrix.height, TASK).zip(out.chunks_mut(TASK));
        control.map(self.cycles(matrix.height), tasks, |(task, out)| {
            let rows = Rows::part(matrix, task, self.codebook.metric)?;
            with_simd!(simd => for (index, out) in out.iter_mut().enumerate() {
                let (row, mut node) = (rows.row(index), self.nodes[0]);
                *out = loop {
                    let first = match node {
                        Node::Leaf(label) => break answer(row, label),
                        Node::Split(first) => first,
                    };
                    let is_second = exact::prefers_second(simd, row, &self.places[first], &self.places[first + 1]);
                    node = self.nodes[first + usize::from(is_second)];
                };
            });
            Ok(())
        })?;
        Ok(())
    }
}

impl Predictor for Bisections {
    fn width(&self) -> usize {
        self.places.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        rows.saturating_mul((self.width() + 30) * (1 + self.nodes.len().ilog2() as usize))
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let mut labels = vec![0; matrix.height];
        self.answer(matrix, &mut labels, control, |_, label| label as Label)?;
        Ok(Labels::Long(labels))
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.answer(matrix, scores, control, |row, label| {
            0.0 - self
                .codebook
                .metric
                .distance(row, exact::between(row, &self.codebook.centers()[label]))
        })
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.codebook.clusters()
    }
}
