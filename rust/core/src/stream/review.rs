//! Clusters a digest with a batch method, and carries the labels of the last clustering over.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::digest::{Digest, Subclusters};
use super::edition::{Edition, Parts};
use super::{
    BatchMethod, Change, Chunk, Clock, ClusterInfo, Event, Label, Moments, NOISE, Overlap,
    Predictor, Tracker, WEIGHT_SLACK,
};
use crate::base::{Control, Matrix, Points, Result};
use crate::distance::{Cloud, Extents, Metric, Norm, Rows, blocks, exact};

pub struct Review<'a, Method: BatchMethod> {
    pub method: &'a Method,
    pub last: Option<&'a Edition<Method::Fitted>>,
    pub clock: &'a Clock,
    pub control: &'a Control<'a>,
}

/// A clustering under the method's own labels.
struct Draft<Fitted> {
    fitted: Arc<Fitted>,
    pieces: Vec<ClusterInfo>,
    overlaps: Vec<Overlap>,
    parts: Option<Parts>,
}

type Published<Fitted> = (Edition<Fitted>, Vec<Event>);

impl<Method: BatchMethod> Review<'_, Method> {
    /// The first edition of a fit to rows, and their labels.
    pub fn of_rows(&self, chunk: Chunk) -> Result<(Published<Method::Fitted>, Vec<Label>)> {
        let (fitted, labels) = self.method.fit(chunk, None, self.control)?;
        let mut pieces = fitted.clusters();
        if let Some(metric) = self.method.manner().metric {
            find_exemplars(&mut pieces, (chunk, metric), &labels, self.control)?;
        }
        let draft = Draft { fitted: Arc::new(fitted), pieces, overlaps: Vec::new(), parts: None };
        Ok((self.publish(draft), labels))
    }

    /// `None` if there is nothing to cluster, and never was.
    pub fn of_digest(
        &self,
        digest: &mut Digest,
        metric: Metric,
    ) -> Result<Option<Published<Method::Fitted>>> {
        if digest.is_empty() {
            return Ok(self.last.map(|last| self.obituary(last)));
        }
        let (all, manner, unit) = (digest.subclusters(), self.method.manner(), self.clock.unit());
        let centers = match digest.is_exact() || manner.needs_real_rows {
            true => all.exemplars.clone(),
            false => centers_of(&all, metric),
        };
        let weights = Vec::from_iter(all.moments.weights().iter().map(|it| (it / unit).min(1e50)));
        let extents = (!digest.is_exact()).then(|| Extents {
            variances: all.moments.iter().map(|group| group.variance()).collect(),
            counts: all.notes.iter().map(|note| note.count).collect(),
            dimension: digest.dimension(),
            reach: digest.reach(),
        });
        let chunk = Chunk::plain(centers.as_matrix(), Some(&weights));
        let method = self.method.within(all.len(), weights.iter().sum());
        let (fitted, labels) = method.fit(chunk, extents.as_ref(), self.control)?;

        let mut pieces = fitted.clusters();
        find_exemplars(
            &mut pieces,
            (chunk.with(all.exemplars.as_matrix()), metric),
            &labels,
            self.control,
        )?;
        for piece in &mut pieces {
            piece.exemplar = piece.exemplar.map(|at| all.notes[at as usize].position);
        }
        if !digest.is_exact() && !manner.has_own_spread {
            measure_spreads(&mut pieces, &all, &labels, metric);
        }
        let mut overlaps = self.overlaps(&all, &centers, &labels)?;
        let moorings = self.moor(&all, &labels, &mut overlaps, metric);
        let parts = Some(Parts { centers, weights, labels });
        let (mut edition, events) =
            self.publish(Draft { fitted: Arc::new(fitted), pieces, overlaps, parts });
        let anchor = |(label, at): (_, Option<usize>)| {
            at.filter(|&at| edition.parts.as_ref().is_some_and(|parts| parts.labels[at] == label))
                .map(|at| all.moments.means()[at].to_vec())
        };
        edition.anchors = (0..).zip(moorings).map(anchor).collect();
        digest.label(edition.parts.iter().flat_map(|parts| parts.labels.iter().copied()));
        Ok(Some((edition, events)))
    }

    /// How much of each old cluster lives on in each piece.
    ///
    /// Rows that came since count for the cluster that they were predicted to be in, but only where
    /// older rows of it are too: a new cluster must not take the label of its nearest neighbour.
    fn overlaps(
        &self,
        all: &Subclusters,
        centers: &Points,
        pieces: &[Label],
    ) -> Result<Vec<Overlap>> {
        let Some(last) = self.last else { return Ok(Vec::new()) };
        let is_old =
            |label: Label| last.clusters.binary_search_by_key(&label, |it| it.label).is_ok();
        let (mut shared, mut newcomers) = (BTreeMap::<_, f64>::new(), Vec::new());
        for (at, note) in all.notes.iter().enumerate().filter(|(at, _)| pieces[*at] != NOISE) {
            if note.labelled == 0.0 {
                newcomers.push(at);
            } else if is_old(note.label) {
                *shared.entry((note.label, pieces[at])).or_default() += all.moments.weights()[at];
            }
        }
        let rows = Points::collect(centers.width(), newcomers.iter().map(|&at| &centers[at]));
        for (at, label) in newcomers.into_iter().zip(last.label(rows.as_matrix(), self.control)?) {
            shared.entry((label, pieces[at])).and_modify(|sum| *sum += all.moments.weights()[at]);
        }
        let least = self.method.manner().least_weight * (1.0 - WEIGHT_SLACK) * self.clock.unit();
        let overlap = |((label, piece), weight)| Overlap { label, piece: piece as usize, weight };
        let overlaps = Vec::from_iter(shared.into_iter().map(overlap));
        let of_living = overlaps.chunk_by(|a, b| a.label == b.label);
        let of_living =
            of_living.filter(|own| own.iter().map(|it| it.weight).sum::<f64>() >= least);
        Ok(of_living.flatten().copied().collect())
    }

    /// Among a given number of clusters, a new group of rows first joins an old cluster, and may outweigh
    /// it before they part. So a label goes with the side where it has long been, if that is not a mere
    /// fringe. Returns the subcluster nearest to that place, for each label.
    fn moor(
        &self,
        all: &Subclusters,
        pieces: &[Label],
        overlaps: &mut [Overlap],
        metric: Metric,
    ) -> Vec<Option<usize>> {
        let Some(last) = self.last.filter(|last| last.tracker.is_none()) else { return Vec::new() };
        let anchor = |(at, cluster): (usize, &ClusterInfo)| {
            last.anchors
                .get(at)
                .cloned()
                .flatten()
                .unwrap_or_else(|| metric.place(&cluster.center).into())
        };
        let anchors = Vec::from_iter(last.clusters.iter().enumerate().map(anchor));
        let mut nearest = vec![(f64::INFINITY, None); anchors.len()];
        for (at, (note, mean)) in all.notes.iter().zip(all.moments.means().iter()).enumerate() {
            if let Some(anchor) =
                anchors.get(note.label as usize).filter(|it| it.len() == mean.len())
            {
                let (squared, best) =
                    (exact::between(mean, anchor), &mut nearest[note.label as usize]);
                *best = if squared < best.0 { (squared, Some(at)) } else { *best };
            }
        }
        for own in overlaps.chunk_by_mut(|a, b| a.label == b.label) {
            let total = own.iter().map(|overlap| overlap.weight).sum::<f64>();
            let home = nearest
                .get(own[0].label as usize)
                .and_then(|it| it.1)
                .map(|at| pieces[at] as usize);
            let moored =
                own.iter_mut().filter(|it| Some(it.piece) == home && it.weight >= total / 8.0);
            moored.for_each(|overlap| overlap.weight = total);
        }
        nearest.into_iter().map(|(_, at)| at).collect()
    }

    fn publish(&self, draft: Draft<Method::Fitted>) -> Published<Method::Fitted> {
        let Draft { fitted, pieces: mut clusters, overlaps, mut parts } = draft;
        let (labels, changes, tracker) = self.reconcile(clusters.len(), overlaps);
        let events = changes.into_iter().map(|change| self.event(change, &clusters)).collect();
        clusters.iter_mut().zip(&labels).for_each(|(cluster, label)| cluster.label = *label);
        clusters.sort_unstable_by_key(|cluster| cluster.label);
        for label in parts.iter_mut().flat_map(|parts| &mut parts.labels) {
            *label = labels.get(*label as usize).copied().unwrap_or(NOISE);
        }
        (Edition { fitted, labels, clusters, parts, tracker, anchors: Vec::new() }, events)
    }

    /// The edition once everything has faded. A given number of clusters stay, without weight.
    fn obituary(&self, last: &Edition<Method::Fitted>) -> Published<Method::Fitted> {
        let (_, changes, tracker) = self.reconcile(0, Vec::new());
        let (labels, clusters) = match tracker {
            Some(_) => (vec![NOISE; last.labels.len()], Vec::new()),
            None => {
                let emptied =
                    |cluster: &ClusterInfo| ClusterInfo { weight: 0.0, ..cluster.clone() };
                (last.labels.clone(), last.clusters.iter().map(emptied).collect())
            }
        };
        let (centers, (weights, own)) = (Points::zeros(last.width(), 0), Default::default());
        let parts = Some(Parts { centers, weights, labels: own });
        let events = changes.into_iter().map(|change| self.event(change, &[])).collect();
        (
            Edition {
                fitted: last.fitted.clone(),
                labels,
                clusters,
                parts,
                tracker,
                anchors: Vec::new(),
            },
            events,
        )
    }

    fn reconcile(
        &self,
        count: usize,
        mut overlaps: Vec<Overlap>,
    ) -> (Vec<Label>, Vec<Change>, Option<Tracker>) {
        let old = self.last.map_or(&[][..], |last| &last.clusters);
        let has_fixed_count = self.method.manner().count.is_some();
        let living = old.iter().filter(|cluster| cluster.weight > 0.0 || !has_fixed_count);
        let old = Vec::from_iter(living.map(|cluster| cluster.label));
        overlaps.retain(|overlap| old.binary_search(&overlap.label).is_ok());
        if has_fixed_count {
            let (labels, changes) = Tracker::reuse(&old, count, overlaps);
            return (labels, changes, None);
        }
        let mut tracker = self.last.and_then(|last| last.tracker.clone()).unwrap_or_else(|| {
            // If the number of clusters was given until now, their labels are taken.
            let mut tracker = Tracker::default();
            tracker.reconcile(&[], old.len(), Vec::new());
            tracker
        });
        let (labels, changes) = tracker.reconcile(&old, count, overlaps);
        (labels, changes, Some(tracker))
    }

    fn event(&self, change: Change, pieces: &[ClusterInfo]) -> Event {
        let before = self.last.map_or(&[][..], |last| &last.clusters);
        change.event(self.clock.now(), pieces, before)
    }
}

fn centers_of(all: &Subclusters, metric: Metric) -> Points {
    let mut centers = Points::zeros(all.exemplars.width(), 0);
    for (mean, exemplar) in all.moments.means().iter().zip(all.exemplars.iter()) {
        match metric.center_of(mean) {
            Some(_) if metric.is_on_sphere() => centers.push(&metric.position_of(mean)),
            Some(_) => centers.push(mean),
            None => centers.push(exemplar),
        }
    }
    centers
}

/// Gives each cluster without one the first of its rows with weight that is nearest to its centre.
fn find_exemplars(
    clusters: &mut [ClusterInfo],
    (chunk, metric): (Chunk, Metric),
    labels: &[Label],
    control: &Control,
) -> Result<()> {
    const TASKS: usize = 8;
    let (Matrix { height, width, .. }, norm) = (chunk.matrix, Norm::Squares);
    let centers = Vec::from_iter(clusters.iter().map(|cluster| metric.place(&cluster.center)));
    let found =
        control.map(height * (width + 20), blocks(0..height, height.div_ceil(TASKS)), |task| {
            let mut nearest = vec![(f64::INFINITY, 0); centers.len()];
            for block in blocks(task, 4096) {
                let rows =
                    Cloud::new(&Rows::part(chunk.matrix, block.clone(), metric)?, metric, control)?;
                for (at, row) in block.enumerate().filter(|(_, row)| labels[*row] != NOISE) {
                    let (placed, own) = (rows.row(at), labels[row] as usize);
                    let squared = norm.between(placed, centers[own][..].into());
                    let counts = chunk.weights.is_none_or(|all| all[row] > 0.0)
                        && !placed.has_no_direction();
                    if squared < nearest[own].0 && counts {
                        nearest[own] = (squared, row as u64);
                    }
                }
                control.check()?;
            }
            Ok(nearest)
        })?;
    for (at, cluster) in clusters.iter_mut().enumerate() {
        let nearest = found.iter().map(|own| own[at]).min_by(|a, b| a.0.total_cmp(&b.0));
        cluster.exemplar =
            cluster.exemplar.or(nearest.filter(|it| it.0.is_finite()).map(|it| it.1));
    }
    Ok(())
}

/// Spreads that include those within the subclusters.
fn measure_spreads(
    clusters: &mut [ClusterInfo],
    all: &Subclusters,
    labels: &[Label],
    metric: Metric,
) {
    let mut totals = Moments::empty(all.moments.width(), clusters.len());
    for (group, &label) in all.moments.iter().zip(labels).filter(|(_, label)| **label != NOISE) {
        totals.absorb(label as usize, group);
    }
    for (cluster, total) in clusters.iter_mut().zip(totals.iter()).filter(|(_, it)| it.weight > 0.0)
    {
        // A mode is not the mean.
        let offset =
            if metric.is_on_sphere() { 0.0 } else { exact::between(total.mean, &cluster.center) };
        cluster.spread = metric.spread(total.variance() + offset);
    }
}
