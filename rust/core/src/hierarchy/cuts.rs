//! Agglomerative and divisive clustering as models: a dendrogram, and one cut of it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Corpus;
use super::divisive::divide;
use super::linkage::{Linkage, Links, agglomerate};
use super::reachability::Reachability;
use crate::base::{Control, Lazy, Matrix, Result, require};
use crate::distance::{Extents, Metric, check_count};
use crate::graph::{Dendrogram, Edge, NOBODY, number_groups};
use crate::stream::{
    BatchMethod, Chunk, ClusterInfo, Grain, Label, Labels, Manner, Predictor, Weighted,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hierarchy {
    /// `None` for a matrix of distances.
    pub metric: Option<Metric>,
    pub strategy: Strategy,
    pub cut: Cut,
    /// With any other than rows, even a fit is of subclusters. That is BIRCH.
    pub grain: Grain,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    Merge {
        linkage: Linkage,
        /// The number of rows of a graph, and its edges.
        #[serde(skip)]
        connectivity: Option<(usize, std::sync::Arc<Links>)>,
    },
    /// Unless it `is_whole`, a tree of rows is finished only when that is asked for.
    Divide { is_whole: bool },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cut {
    Count(usize),
    /// Clusters at least this far apart stay apart.
    Height(f64),
}

/// The predictor.
#[derive(Serialize, Deserialize)]
pub struct Cuts {
    corpus: Corpus,
    /// Of the points. If it `is_shallow`, it is true only down to the cut.
    tree: Dendrogram,
    is_shallow: bool,
    pub count: usize,
    /// For each row without weight, in order, its nearest point.
    hosts: Vec<u32>,
    pub connected_parts: usize,
    #[serde(skip)]
    whole: OnceLock<Dendrogram>,
    #[serde(skip)]
    labels: OnceLock<Vec<Label>>,
}

impl Cut {
    fn check(self, points: usize) -> Result<()> {
        if let Self::Count(count) = self {
            check_count(points, count)?;
        }
        Ok(())
    }

    fn count_in(self, tree: &Dendrogram) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Height(height) => tree.count_at(height),
        }
    }
}

impl Hierarchy {
    pub fn build(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<Cuts> {
        let corpus = Corpus::new(chunk, self.metric, extents, control)?;
        self.cut.check(corpus.count())?;
        let (mut is_shallow, mut connected_parts, points) = (false, 1, 0..corpus.count());
        let is_single = matches!(self.strategy, Strategy::Merge { linkage: Linkage::Single, .. });
        let foam = if is_single { corpus.foam(0.0, control)? } else { None };
        let tree = match (foam, &self.strategy) {
            (Some(foam), _) => {
                let cores = vec![0.0; corpus.count()];
                Dendrogram::new(Reachability::PLAIN.span_foam(&foam, &cores, control)?)
            }
            (None, Strategy::Merge { linkage, connectivity }) => {
                let links = connectivity
                    .as_ref()
                    .map(|(rows, links)| among_points(links, *rows, &corpus))
                    .transpose()?;
                connected_parts = links.as_ref().map_or(1, |links| links.parts(corpus.count()).1);
                let members = corpus.source(chunk.matrix, 0..corpus.count() as u32);
                let weights = Vec::from_iter(points.map(|point| corpus.weight(point)));
                agglomerate(
                    *linkage,
                    members,
                    (&weights, corpus.bubbles()),
                    links.as_ref(),
                    control,
                )?
            }
            (None, Strategy::Divide { is_whole }) => {
                // A matrix of distances is not kept to go on from.
                is_shallow = !is_whole && corpus.cloud().is_some();
                divide(&corpus, chunk.matrix, is_shallow.then_some(self.cut), control)?
            }
        };
        let count = self.cut.count_in(&tree);
        let (hosts, (whole, labels)) =
            (find_hosts(&corpus, chunk.matrix, control)?, Default::default());
        Ok(Cuts { corpus, tree, is_shallow, count, hosts, connected_parts, whole, labels })
    }
}

impl BatchMethod for Hierarchy {
    type Fitted = Cuts;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Cuts, Vec<Label>)> {
        let fitted = self.build(chunk, extents, control)?;
        let labels = fitted.by_row(fitted.labels().to_vec());
        Ok((fitted, labels))
    }

    fn within(&self, points: usize, _: f64) -> Self {
        let cut =
            if let Cut::Count(count) = self.cut { Cut::Count(count.min(points)) } else { self.cut };
        Self { cut, ..self.clone() }
    }

    fn manner(&self) -> Manner {
        let count = if let Cut::Count(count) = self.cut { Some(count) } else { None };
        Manner { count, grain: self.grain, ..Manner::of(self.metric) }
    }

    fn kept(cuts: &Cuts) -> Option<(Matrix<'_>, &Weighted)> {
        cuts.corpus.kept()
    }

    fn is_sound(Cuts { corpus, tree, hosts, is_shallow, .. }: &Cuts) -> bool {
        (corpus.is_sound()
            && tree.is_sound(corpus.count())
            && (!is_shallow || corpus.cloud().is_some()))
            && hosts.len() + corpus.count() == corpus.rows()
            && hosts.iter().all(|&host| (host as usize) < corpus.count())
    }
}

fn points_by_row(corpus: &Corpus) -> Vec<u32> {
    corpus.by_row((0..corpus.count() as u32).collect(), NOBODY)
}

fn among_points(Links(pairs): &Links, rows: usize, corpus: &Corpus) -> Result<Links> {
    require!(rows == corpus.rows(), "connectivity has {rows} rows, but X has {}", corpus.rows());
    let points = points_by_row(corpus);
    let pairs = pairs
        .iter()
        .map(|ends| ends.map(|row| points.get(row as usize).copied().unwrap_or(NOBODY)));
    Ok(Links(pairs.filter(|ends| !ends.contains(&NOBODY)).collect()))
}

fn find_hosts(corpus: &Corpus, given: Matrix, control: &Control) -> Result<Vec<u32>> {
    corpus.answer_weightless(given, |rows| {
        let mut nearest = vec![0; rows.height];
        corpus.nearest(rows, &mut nearest, control, |point, _| point as u32)?;
        Ok(nearest)
    })
}

fn labels_of(tree: &Dendrogram, count: usize) -> Vec<Label> {
    number_groups(tree.cut(count).into_iter(), 2 * tree.rows())
}

impl Cuts {
    fn labels(&self) -> &[Label] {
        self.labels.get_or_build(|| labels_of(&self.tree, self.count))
    }

    /// For each row, its own point or its host.
    fn seats(&self) -> impl Iterator<Item = (u32, bool)> {
        let mut hosts = self.hosts.iter().copied();
        let seat = move |point| {
            if point == NOBODY { (hosts.next().unwrap_or(0), true) } else { (point, false) }
        };
        points_by_row(&self.corpus).into_iter().map(seat)
    }

    fn by_row(&self, labels: Vec<Label>) -> Vec<Label> {
        if self.hosts.is_empty() {
            labels
        } else {
            self.seats().map(|(point, _)| labels[point as usize]).collect()
        }
    }

    fn whole_tree(&self, control: &Control) -> Result<&Dendrogram> {
        let Some(cloud) = self.corpus.cloud().filter(|_| self.is_shallow) else {
            return Ok(&self.tree);
        };
        self.whole.get_or_try(|| divide(&self.corpus, cloud.given(), None, control))
    }

    /// The labels of the rows under another cut.
    pub fn cut(&self, cut: Cut, control: &Control) -> Result<Vec<Label>> {
        cut.check(self.corpus.count())?;
        let is_above = match cut {
            Cut::Count(count) => count <= self.count,
            Cut::Height(height) => self.tree.count_at(height) < self.count,
        };
        let tree = if is_above { &self.tree } else { self.whole_tree(control)? };
        Ok(self.by_row(labels_of(tree, cut.count_in(tree))))
    }

    pub fn rows(&self) -> usize {
        self.corpus.rows()
    }

    /// Writes SciPy's linkage matrix of all rows. Those without weight join their hosts at height 0.
    pub fn write_matrix(&self, out: &mut [f64], control: &Control) -> Result<()> {
        let tree = self.whole_tree(control)?;
        if self.hosts.is_empty() {
            tree.write_matrix(out);
            return Ok(());
        }
        let mut rows =
            Vec::from_iter((0..tree.rows()).map(|point| self.corpus.row_of(point) as u32));
        let guests = (0..).zip(self.seats()).filter(|(_, (_, is_guest))| *is_guest);
        let mut edges = Vec::from_iter(
            guests.map(|(row, (host, _))| Edge { ends: [rows[host as usize], row], height: 0.0 }),
        );
        for &Edge { ends, height } in tree.merges() {
            edges.push(Edge { ends: ends.map(|node| rows[node as usize]), height });
            rows.push(rows[ends[0] as usize]);
        }
        Dendrogram::new(edges).write_matrix(out);
        Ok(())
    }

    /// One less the mean height at which a point parts from all others, as a share of the highest.
    pub fn coefficient(&self, control: &Control) -> Result<f64> {
        let merges = self.whole_tree(control)?.merges();
        let points =
            merges.iter().flat_map(|merge| merge.ends.map(|end| (end as usize, merge.height)));
        let points = points.filter(|(node, _)| *node < self.corpus.count());
        let sum: f64 = points.map(|(point, height)| self.corpus.weight(point) * height).sum();
        let highest = merges.last().map_or(0.0, |merge| merge.height);
        Ok(if highest > 0.0 { 1.0 - sum / highest / self.corpus.total_weight() } else { 0.0 })
    }
}

impl Predictor for Cuts {
    fn width(&self) -> usize {
        self.corpus.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        self.corpus.cycles(rows)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let (mut found, labels) = (vec![0; matrix.height], self.labels());
        self.corpus.nearest(matrix, &mut found, control, |point, _| labels[point])?;
        Ok(Labels::Long(found))
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.corpus.nearest(matrix, scores, control, |_, distance| 0.0 - distance)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.corpus.describe(self.labels())
    }
}
