//! A fit of HDBSCAN, and what it tells of its rows.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::Selection;
use super::condensed::{Condensed, strength};
use crate::base::{Control, Error, Lazy, Matrix, Points, Result};
use crate::distance::{Extents, Metric, Row};
use crate::graph::{Dendrogram, Edge, NOBODY, is_spanning_tree, number_groups};
use crate::hierarchy::Corpus;
use crate::hierarchy::reachability::Reachability;
use crate::neighbors::Algorithm;
use crate::stream::{BatchMethod, Chunk, Label, Manner, NOISE, Weighted, means_of};

/// Heights among bubbles are guesses. So that merged noise does not pass for a cluster, one must be born
/// at this many times the squared height at which its last row leaves.
const LEAST_CONTRAST: f64 = 1.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hdbscan {
    /// `None` for a matrix of distances.
    pub metric: Option<Metric>,
    pub min_samples: f64,
    pub min_cluster_size: f64,
    pub alpha: f64,
    pub selection: Selection,
    pub finds_medoids: bool,
    #[serde(skip)]
    pub algorithm: Algorithm,
}

/// The predictor. A file holds the spanning tree, from which all else follows.
#[derive(Serialize, Deserialize)]
pub struct Densities {
    pub(super) method: Hdbscan,
    pub corpus: Corpus,
    pub(super) cores: Vec<f64>,
    /// In rising order.
    edges: Vec<Edge>,
    medoids: Vec<u32>,
    #[serde(skip)]
    derived: OnceLock<Derived>,
}

pub(super) struct Derived {
    pub tree: Condensed,
    /// For each point.
    pub labels: Vec<Label>,
    /// For each label: its cluster in the tree, and its first point of least core distance.
    pub chosen: Vec<(usize, usize)>,
    /// The height up to which a point is in the root, if that is chosen.
    pub root_reach: f64,
}

impl BatchMethod for Hdbscan {
    type Fitted = Densities;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Densities, Vec<Label>)> {
        let corpus = Corpus::new(chunk, self.metric, extents, control)?;
        let wanted = corpus.attainable("min_samples", self.min_samples)?;
        let Self { alpha, algorithm, .. } = *self;
        let reachability = Reachability { weights: corpus.weights(), wanted, alpha, algorithm };
        let (cores, edges) = match (corpus.foam(wanted, control)?, corpus.cloud()) {
            (Some(foam), _) => {
                (foam.cores.clone(), reachability.span_foam(&foam, &foam.cores, control)?)
            }
            (None, Some(cloud)) => reachability.span(cloud, control)?,
            (None, None) => {
                let roster = corpus.roster(chunk.matrix, 0..corpus.count() as u32);
                let cores = corpus.cores_in(&roster, wanted, control)?;
                let edges = reachability.span_roster(&roster, &cores, control)?;
                (cores, edges)
            }
        };
        let min_cluster_size = corpus.about(self.min_cluster_size);
        let method = Self { min_samples: wanted, min_cluster_size, ..self.clone() };
        let derived = OnceLock::new();
        let mut fitted = Densities { method, corpus, cores, edges, medoids: Vec::new(), derived };
        if self.finds_medoids {
            fitted.medoids = fitted.find_medoids(chunk, control)?;
        }
        let predict = |rows: Matrix| fitted.label(rows, control);
        let labels = fitted.corpus.label_rows(&fitted.derived().labels, chunk.matrix, predict)?;
        Ok((fitted, labels))
    }

    fn within(&self, _: usize, weight: f64) -> Self {
        Self { min_samples: self.min_samples.min(weight), ..self.clone() }
    }

    fn manner(&self) -> Manner {
        Manner { least_weight: self.min_cluster_size, ..Manner::of(self.metric) }
    }

    fn kept(fitted: &Densities) -> Option<(Matrix<'_>, &Weighted)> {
        fitted.corpus.kept()
    }

    fn is_sound(Densities { corpus, cores, edges, medoids, .. }: &Densities) -> bool {
        (corpus.is_sound() && cores.len() == corpus.count() && is_spanning_tree(edges, cores.len()))
            && medoids.iter().all(|&point| (point as usize) < cores.len())
    }
}

impl Densities {
    pub(super) fn derived(&self) -> &Derived {
        self.derived.get_or_build(|| {
            let Hdbscan { min_cluster_size, selection, .. } = self.method;
            let tree = Condensed::new(
                &self.dendrogram(),
                &self.cores,
                |at| self.corpus.weight(at),
                min_cluster_size,
            );
            let mut owners = selection.owners(&tree.clusters);
            if let Some(cloud) = self.corpus.bubbles().and(self.corpus.cloud()) {
                let (depths, squared) = (tree.depths(), |height| cloud.metric().limit(height));
                let is_faint = |at: usize| {
                    owners[at] as usize == at
                        && squared(tree.clusters[at].birth) < LEAST_CONTRAST * squared(depths[at])
                };
                let faint = Vec::from_iter((0..owners.len()).map(is_faint));
                owners
                    .iter_mut()
                    .filter(|it| faint.get(**it as usize) == Some(&true))
                    .for_each(|it| *it = NOBODY);
            }
            let root_reach =
                if selection.epsilon > 0.0 { selection.epsilon } else { tree.clusters[0].death };
            let owner = |&(cluster, height): &(u32, f64)| match owners[cluster as usize] {
                0 if height > root_reach => NOBODY,
                owner => owner,
            };
            let labels = number_groups(tree.exits.iter().map(owner), owners.len());
            let mut chosen = Vec::<(usize, usize)>::new();
            for (point, &label) in labels.iter().enumerate().filter(|(_, label)| **label != NOISE) {
                match chosen.get_mut(label as usize) {
                    None => chosen.push((owner(&tree.exits[point]) as usize, point)),
                    Some((_, densest)) if self.cores[point] < self.cores[*densest] => {
                        *densest = point
                    }
                    _ => {}
                }
            }
            Derived { tree, labels, chosen, root_reach }
        })
    }

    fn dendrogram(&self) -> Dendrogram {
        Dendrogram::new(self.edges.clone())
    }

    pub fn count(&self) -> usize {
        self.derived().chosen.len()
    }

    /// How strongly each point belongs to its cluster.
    fn strengths(&self) -> Vec<f64> {
        let Derived { tree, labels, chosen, .. } = self.derived();
        let of_point = |(&label, &(_, height)): (&Label, &(u32, f64))| match label {
            NOISE => 0.0,
            _ => strength(height, tree.clusters[chosen[label as usize].0].death),
        };
        labels.iter().zip(&tree.exits).map(of_point).collect()
    }

    pub fn probabilities(&self) -> Vec<f64> {
        self.corpus.by_row(self.strengths(), 0.0)
    }

    /// GLOSH (Campello et al., 2015): how far each row's level is below the highest around it.
    pub fn outlier_scores(&self) -> Vec<f64> {
        let (tree, depths) = (&self.derived().tree, self.derived().tree.depths());
        let scores = tree
            .exits
            .iter()
            .map(|&(cluster, height)| 1.0 - strength(height, depths[cluster as usize]));
        self.corpus.by_row(scores.collect(), 1.0)
    }

    pub fn core_distances(&self) -> Vec<f64> {
        self.corpus.by_row(self.cores.clone(), f64::INFINITY)
    }

    /// Each cluster's stability, as a share of the most that its weight could have had.
    pub fn persistences(&self) -> Vec<f64> {
        let Derived { tree, chosen, .. } = self.derived();
        // Repeated rows have no highest level.
        let heights = tree.exits.iter().map(|exit| exit.1).filter(|height| *height > 0.0);
        let lowest = heights.fold(f64::MAX, f64::min);
        let branches = chosen.iter().map(|&(cluster, _)| tree.clusters[cluster]);
        branches.map(|it| (it.stability * lowest / it.weight).min(1.0)).collect()
    }

    /// Rows of parent, child, level and weight. Clusters are numbered on from the rows.
    pub fn condensed_tree(&self) -> Points {
        let (tree, first) = (&self.derived().tree, self.corpus.rows());
        let branches = tree.clusters.iter().enumerate().skip(1);
        let branches = branches.map(|(at, it)| (it.parent, first + at, it.birth, it.weight));
        let points = tree.exits.iter().enumerate();
        let points = points.map(|(at, exit)| {
            (exit.0 as usize, self.corpus.row_of(at), exit.1, self.corpus.weight(at))
        });
        let entry = |(parent, child, height, weight): (usize, usize, f64, f64)| {
            [(first + parent) as f64, child as f64, height.recip(), weight]
        };
        Points::new(4, branches.chain(points).flat_map(entry).collect())
    }

    /// Rows of two ends and a height.
    pub fn spanning_tree(&self) -> Points {
        let row = |end: u32| self.corpus.row_of(end as usize) as f64;
        Points::new(
            3,
            self.edges
                .iter()
                .flat_map(|it| [row(it.ends[0]), row(it.ends[1]), it.height])
                .collect(),
        )
    }

    /// The clusters of DBSCAN* just below a radius, with those under `least_weight` as noise.
    pub fn labels_at(&self, radius: f64, least_weight: f64) -> Vec<Label> {
        let (tree, least_weight) = (self.dendrogram(), self.corpus.about(least_weight));
        let weights = tree.totals(|point| self.corpus.weight(point));
        // The rows of a lone point are together only from its core distance on.
        let weight = |node: usize| match self.cores.get(node) {
            Some(&core) if core >= radius => weights[node].min(1.0),
            _ => weights[node],
        };
        let tops = tree.cut(tree.count_at(radius)).into_iter();
        let groups =
            tops.map(|top| if weight(top as usize) >= least_weight { top } else { NOBODY });
        self.corpus.by_row(number_groups(groups, weights.len()), NOISE)
    }

    /// The means of the clusters, with points weighted by their strengths, or their medoids.
    pub fn centers(&self, are_medoids: bool) -> Result<Points> {
        let refusal = || Error::Invalid("distances alone give no centres".into());
        let cloud = self.corpus.cloud().ok_or_else(refusal)?;
        let mut centers = Points::zeros(cloud.given().width, 0);
        if are_medoids {
            let row = |&point: &u32| Row::plain(cloud.given().row(point as usize));
            self.medoids.iter().map(row).for_each(|row| row.copy_to(centers.grow()));
        } else {
            let strengths = self.strengths();
            let means = means_of(cloud, &self.derived().labels, |at| {
                strengths[at] * self.corpus.weight(at)
            });
            means.iter().for_each(|mean| centers.push(&cloud.metric().position_of(mean)));
        }
        Ok(centers)
    }

    fn find_medoids(&self, chunk: Chunk, control: &Control) -> Result<Vec<u32>> {
        let (strengths, mut members) = (self.strengths(), vec![Vec::new(); self.count()]);
        for (point, &label) in
            (0..).zip(&self.derived().labels).filter(|(_, label)| **label != NOISE)
        {
            members[label as usize].push(point);
        }
        let medoid = |points: &Vec<u32>| {
            let pulls = Vec::from_iter(
                points.iter().map(|&at| strengths[at as usize] * self.corpus.weight(at as usize)),
            );
            let cost = |_, distances: &mut [f64]| {
                distances.iter().zip(&pulls).map(|(a, b)| a * b).sum::<f64>()
            };
            let costs = self.corpus.roster(chunk.matrix, points.iter().copied()).map(
                0..points.len(),
                control,
                cost,
            )?;
            Ok(points
                [(0..points.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b])).unwrap_or(0)])
        };
        members.iter().map(medoid).collect()
    }
}
