//! Bisecting k-means (Steinbach, Karypis and Kumar, 2000): split one cluster in two by Lloyd's
//! iteration until there are enough.
//!
//! Time is O(n d log k) for each iteration if splits are even. A row goes down the tree of splits to
//! the nearer of two centres at each, and to the first of equals. Of equal clusters the oldest is split.

mod splitter;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use splitter::{Growth, Splitter};

use super::Seeding;
use super::kmeans::Codebook;
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Matrix, Points, Result, ensure_memory, require};
use crate::distance::{Centers, Extents, Metric, Row, Rows, check_count, exact};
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

        let splitter = Splitter { method: self, rows: &rows, extents, control };
        let Growth { mut nodes, places, leaves, iterations } = splitter.grow()?;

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

impl Bisections {
    /// Writes `answer(row, label)` for every row.
    fn answer<T: Send>(
        &self,
        matrix: Matrix,
        out: &mut [T],
        control: &Control,
        answer: impl Fn(Row, usize) -> T + Sync,
    ) -> Result<()> {
        Error::unless_width(matrix.width, self.width())?;
        let work = (self.cycles(matrix.height), 1024.min(1 + (1 << 16) / self.width()));
        Rows::answer_in_parts(
            (matrix, self.codebook.metric),
            (out, 1),
            work,
            control,
            |rows, out| {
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
            },
        )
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
