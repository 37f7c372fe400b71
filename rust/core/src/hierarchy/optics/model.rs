//! A fit of OPTICS, and the clusters that can be drawn from it.

use serde::{Deserialize, Serialize};

use super::order::Order;
use super::xi::Valleys;
use crate::base::{Control, Matrix, Result, require};
use crate::distance::{Extents, Metric};
use crate::graph::{Growth, NOBODY, grow};
use crate::hierarchy::Corpus;
use crate::neighbors::{Algorithm, Neighbors, check_room_for_queries};
use crate::stream::{
    BatchMethod, Chunk, ClusterInfo, Label, Labels, Manner, NOISE, Predictor, Weighted,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Optics {
    /// `None` for a matrix of distances.
    pub metric: Option<Metric>,
    pub min_samples: Size,
    pub max_eps: f64,
    pub extraction: Extraction,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    Weight(f64),
    /// Of the weight of all rows.
    Share(f64),
}

impl Size {
    fn of(self, total: f64) -> f64 {
        match self {
            Self::Weight(weight) => weight,
            Self::Share(share) => (share * total).floor().max(2.0),
        }
    }

    fn within(self, corpus: &Corpus, name: &str) -> Result<f64> {
        corpus.attainable(name, self.of(corpus.total_weight()))
    }

    fn up_to(self, total: f64) -> Self {
        Self::Weight(self.of(total).min(total))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Extraction {
    Dbscan(f64),
    Xi { xi: f64, min_cluster_size: Option<Size>, corrects: bool },
}

/// The predictor. All but `order` are by point.
#[derive(Serialize, Deserialize)]
pub struct Plot {
    corpus: Corpus,
    min_samples: f64,
    max_eps: f64,
    order: Vec<u32>,
    cores: Vec<f64>,
    reaches: Vec<f64>,
    predecessors: Vec<u32>,
    clusters: Clusters,
}

#[derive(Default, Serialize, Deserialize)]
struct Clusters {
    labels: Vec<Label>,
    /// For each label, how far from its points a new row may be.
    radii: Vec<f64>,
    /// All valleys, if those were sought.
    valleys: Option<Vec<[usize; 2]>>,
}

impl BatchMethod for Optics {
    type Fitted = Plot;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Plot, Vec<Label>)> {
        let (corpus, max_eps) = (Corpus::new(chunk, self.metric, extents, control)?, self.max_eps);
        let min_samples = self.min_samples.within(&corpus, "min_samples")?;
        check(self.extraction, &corpus, max_eps)?;
        let up_to = |limit: f64| move |core: f64| if core <= limit { core } else { f64::INFINITY };
        let (cores, Growth { order, costs: reaches, predecessors }) = if let Some(foam) =
            corpus.foam(min_samples, control)?
        {
            let cores = Vec::from_iter(foam.cores.iter().copied().map(up_to(max_eps)));
            let growth = foam.grow(|from, _, gap| up_to(max_eps)(gap).max(cores[from]));
            (cores, growth)
        } else if let Some(cloud) = corpus.cloud() {
            let (metric, limit) = (cloud.metric(), cloud.metric().limit(max_eps));
            let algorithm = if cloud.width() <= 3 { Algorithm::Grid } else { Algorithm::KdTree };
            let neighbors = Neighbors::new(cloud.borrowed(), algorithm, control)?;
            let cores = neighbors.cores(corpus.weights(), min_samples, 0, control)?.distances;
            let mut cores = Vec::from_iter(cores.into_iter().map(up_to(limit)));
            let mut growth =
                neighbors.index().with_tree(Order { cloud, cores: &cores, limit, control })?;
            let finite = cores.iter_mut().chain(&mut growth.costs).filter(|it| it.is_finite());
            finite.for_each(|it| *it = metric.of_reduced(*it));
            (cores, growth)
        } else {
            let roster = corpus.roster(chunk.matrix, 0..corpus.count() as u32);
            let cores = Vec::from_iter(
                corpus.cores_in(&roster, min_samples, control)?.into_iter().map(up_to(max_eps)),
            );
            let growth = grow(
                &roster,
                |from, _, distance| up_to(max_eps)(distance).max(cores[from]),
                control,
            )?;
            (cores, growth)
        };
        let clusters = Clusters::default();
        let mut plot =
            Plot { corpus, min_samples, max_eps, order, cores, reaches, predecessors, clusters };
        plot.clusters = plot.clusters_by(self.extraction, control)?;
        let predict = |rows: Matrix| plot.label(rows, control);
        let labels = plot.corpus.label_rows(&plot.clusters.labels, chunk.matrix, predict)?;
        Ok((plot, labels))
    }

    fn within(&self, _: usize, weight: f64) -> Self {
        let mut method = Self { min_samples: self.min_samples.up_to(weight), ..self.clone() };
        if let Extraction::Xi { min_cluster_size: Some(size), .. } = &mut method.extraction {
            *size = size.up_to(weight);
        }
        method
    }

    fn manner(&self) -> Manner {
        let least_weight = if let Size::Weight(weight) = self.min_samples { weight } else { 0.0 };
        Manner { least_weight, ..Manner::of(self.metric) }
    }

    fn kept(plot: &Plot) -> Option<(Matrix<'_>, &Weighted)> {
        plot.corpus.kept()
    }

    fn is_sound(Plot { corpus, order, cores, reaches, predecessors, clusters, .. }: &Plot) -> bool {
        let (count, Clusters { labels, radii, .. }) = (corpus.count(), clusters);
        (corpus.is_sound()
            && [order.len(), cores.len(), reaches.len(), predecessors.len(), labels.len()]
                == [count; 5])
            && order
                .iter()
                .chain(predecessors.iter().filter(|it| **it != NOBODY))
                .all(|&it| (it as usize) < count)
            && labels.iter().all(|label| (NOISE..radii.len() as Label).contains(label))
    }
}

fn check(extraction: Extraction, corpus: &Corpus, max_eps: f64) -> Result<()> {
    match extraction {
        Extraction::Dbscan(eps) => {
            require!(eps <= max_eps, "eps={eps} must be at most max_eps={max_eps}")
        }
        Extraction::Xi { min_cluster_size, .. } => {
            min_cluster_size.map(|it| it.within(corpus, "min_cluster_size")).transpose()?;
        }
    }
    Ok(())
}

impl Plot {
    fn clusters_by(&self, extraction: Extraction, control: &Control) -> Result<Clusters> {
        let mut clusters =
            Clusters { labels: vec![NOISE; self.order.len()], ..Clusters::default() };
        let points = self.order.iter().map(|&point| point as usize);
        match extraction {
            Extraction::Dbscan(eps) => {
                for point in points {
                    // With no bound on `eps`, a point that nothing reaches still starts a cluster.
                    let is_reached = self.reaches[point] <= eps.min(f64::MAX);
                    if !is_reached && self.cores[point] <= eps.min(f64::MAX) {
                        clusters.radii.push(eps);
                    } else if !is_reached {
                        continue;
                    }
                    clusters.labels[point] = clusters.radii.len() as Label - 1;
                }
            }
            Extraction::Xi { xi, min_cluster_size, corrects } => {
                let least =
                    min_cluster_size.map(|size| size.within(&self.corpus, "min_cluster_size"));
                let valleys = self.valleys(
                    xi,
                    least.transpose()?.unwrap_or(self.min_samples),
                    corrects,
                    control,
                )?;
                // A valley that holds or meets an earlier one is no cluster, and they come by their ends.
                let mut taken = std::collections::BTreeMap::new();
                for &[first, last] in &valleys {
                    if taken.range(..=last).next_back().is_none_or(|(_, end)| *end < first) {
                        taken.insert(first, last);
                        let inside = &self.order[first..=last];
                        inside.iter().for_each(|&point| {
                            clusters.labels[point as usize] = clusters.radii.len() as Label
                        });
                        let reaches = inside[1..].iter().map(|&point| self.reaches[point as usize]);
                        let reaches = reaches.chain(self.reach_of_repeats(inside[0] as usize));
                        clusters.radii.push(reaches.fold(0.0, f64::max));
                    }
                }
                clusters.valleys = Some(valleys);
            }
        }
        Ok(clusters)
    }

    fn valleys(
        &self,
        xi: f64,
        least_weight: f64,
        corrects: bool,
        control: &Control,
    ) -> Result<Vec<[usize; 2]>> {
        let (mut plot, mut weights_before, mut predecessors) = (Vec::new(), vec![0.0], Vec::new());
        // For each entry of the plot, its point's place in the order, and whether it is the repeats.
        let (mut entries, mut owners) = (vec![NOBODY; self.order.len()], Vec::new());
        for (place, &point) in self.order.iter().enumerate() {
            let (point, own) = (point as usize, plot.len() as u32);
            let (reach, weight) = (self.reaches[point], self.corpus.weight(point));
            let from = entries.get(self.predecessors[point] as usize).copied().unwrap_or(NOBODY);
            entries[point] = own;
            let repeats = self
                .reach_of_repeats(point)
                .map(|again| (again, weight - 1.0, if again < reach { own } else { from }, true));
            let first = (reach, weight.min(1.0), from, false);
            for (reach, weight, from, is_repeat) in std::iter::once(first).chain(repeats) {
                weights_before.push(weights_before[plot.len()] + weight);
                plot.push(reach);
                predecessors.push(from);
                owners.push((place, is_repeat));
            }
        }
        plot.push(f64::INFINITY);
        let valleys = Valleys {
            plot: &plot,
            predecessors: corrects.then_some(&predecessors),
            weights_before: &weights_before,
            slope: 1.0 - xi,
            patience: self.min_samples.round(),
            least_weight,
        };
        // A point goes where its first entry does.
        let places = |[first, last]: [usize; 2]| {
            [owners[first].0 + usize::from(owners[first].1), owners[last].0]
        };
        let found = valleys.find(control)?.into_iter().map(places);
        Ok(found.filter(|[first, last]| first <= last).collect())
    }

    /// The weight of a point beyond 1 stands for repeats of its row, which would be reached next.
    fn reach_of_repeats(&self, point: usize) -> Option<f64> {
        (self.corpus.weight(point) > 1.0).then(|| self.reaches[point].min(self.cores[point]))
    }

    /// The labels of the rows under another extraction.
    pub fn extract(&self, extraction: Extraction, control: &Control) -> Result<Vec<Label>> {
        check(extraction, &self.corpus, self.max_eps)?;
        Ok(self.corpus.by_row(self.clusters_by(extraction, control)?.labels, NOISE))
    }

    fn row_of(&self, point: u32) -> i64 {
        if point == NOBODY { -1 } else { self.corpus.row_of(point as usize) as i64 }
    }

    pub fn ordering(&self) -> Vec<i64> {
        self.order.iter().map(|&point| self.row_of(point)).collect()
    }

    pub fn predecessors(&self) -> Vec<i64> {
        self.corpus.by_row(self.predecessors.iter().map(|&point| self.row_of(point)).collect(), -1)
    }

    pub fn core_distances(&self) -> Vec<f64> {
        self.corpus.by_row(self.cores.clone(), f64::INFINITY)
    }

    pub fn reachabilities(&self) -> Vec<f64> {
        self.corpus.by_row(self.reaches.clone(), f64::INFINITY)
    }

    pub fn hierarchy(&self) -> Option<&[[usize; 2]]> {
        self.clusters.valleys.as_deref()
    }

    fn label(&self, matrix: Matrix, control: &Control) -> Result<Vec<Label>> {
        self.corpus.bubbles().map(|_| check_room_for_queries(matrix)).transpose()?;
        let (mut found, Clusters { labels, radii, .. }) =
            (vec![NOISE; matrix.height], &self.clusters);
        let label = |point: usize, distance: f64| {
            let is_near =
                radii.get(labels[point] as usize).is_some_and(|radius| distance <= *radius);
            if is_near { labels[point] } else { NOISE }
        };
        match self.corpus.bubbles() {
            None => self.corpus.nearest(matrix, &mut found, control, label)?,
            Some(_) => self.corpus.around(matrix, 0.0, &mut found, control, |near, _, out| {
                *out = label(near[0].point() as usize, near[0].reduced());
            })?,
        }
        Ok(found)
    }
}

impl Predictor for Plot {
    fn width(&self) -> usize {
        self.corpus.width()
    }

    fn cycles(&self, rows: usize) -> usize {
        self.corpus.cycles(rows)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.label(matrix, control).map(Labels::Long)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.corpus.nearest(matrix, scores, control, |_, distance| 0.0 - distance)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.corpus.describe(&self.clusters.labels)
    }
}
