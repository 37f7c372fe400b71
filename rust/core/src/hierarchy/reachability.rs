//! Core distances, and the minimum spanning tree under mutual reachability.

use super::Corpus;
use super::charted::Charted;
use super::foam::Foam;
use crate::base::{Control, Result, require};
use crate::distance::{Cloud, Metric, NARROW, Repeats, Roster, Source};
use crate::graph::{Edge, Growth, grow, sort_edges, spanning_tree};
use crate::neighbors::{Algorithm, Neighbors};
use crate::stream::WEIGHT_SLACK;

/// The nearest points that are listed for each, to spare the first rounds their searches.
const LISTED: usize = 8;

/// Core distances, and the edges of a tree.
type Span = (Vec<f64>, Vec<Edge>);

impl Corpus {
    /// The least sum of weights that counts as `wanted`.
    pub(super) fn about(&self, wanted: f64) -> f64 {
        if self.weights().is_some() { wanted * (1.0 - WEIGHT_SLACK) } else { wanted }
    }

    /// The same, for a parameter that all rows together must reach.
    pub(super) fn attainable(&self, name: &str, wanted: f64) -> Result<f64> {
        let total = self.total_weight();
        require!(
            self.about(wanted) <= total,
            "{name}={wanted} is more than the weight of all rows (n_samples={total:?})"
        );
        Ok(self.about(wanted))
    }

    /// The core distances of a roster of all points.
    pub(super) fn cores_in(
        &self,
        roster: &Roster,
        wanted: f64,
        control: &Control,
    ) -> Result<Vec<f64>> {
        roster.map(0..self.count(), control, |_, distances| {
            self.nearest_in(|point| distances[point], wanted)
                .last()
                .map_or(0.0, |last| last.reduced())
        })
    }
}

/// An edge weighs the largest of its length over `alpha`, and the core distances at its ends.
#[derive(Clone, Copy)]
pub struct Reachability<'a> {
    pub weights: Option<&'a [f64]>,
    /// The weight within a core distance. With 0, edges are their lengths.
    pub wanted: f64,
    pub alpha: f64,
    pub algorithm: Algorithm,
}

impl Reachability<'_> {
    pub const PLAIN: Self =
        Self { weights: None, wanted: 0.0, alpha: 1.0, algorithm: Algorithm::Auto };

    /// The edges are in rising order.
    pub fn span(self, cloud: &Cloud, control: &Control) -> Result<Span> {
        let (seen, mut edges) = match Repeats::if_common(cloud.given(), control)? {
            Some(repeats) => self.span_repeats(cloud, &repeats, control)?,
            None => self.span_points(cloud, control)?,
        };
        sort_edges(&mut edges, control).map(|()| (seen, edges))
    }

    /// Spans one point of each kind, and hangs the others on those.
    fn span_repeats(self, cloud: &Cloud, repeats: &Repeats, control: &Control) -> Result<Span> {
        let kinds = cloud.select(repeats.firsts.iter().map(|&point| point as usize));
        let weights = repeats.weights(|point| self.weights.map_or(1.0, |all| all[point]));
        let weights = Some(&weights[..]).filter(|_| self.wanted > 0.0);
        let (cores, mut edges) = Reachability { weights, ..self }.span_points(&kinds, control)?;
        edges.iter_mut().for_each(|it| it.ends = it.ends.map(|kind| repeats.firsts[kind as usize]));
        let cores = repeats.by_row(&cores);
        edges.extend(repeats.pairs().map(|ends| Edge { ends, height: cores[ends[0] as usize] }));
        Ok((cores, edges))
    }

    /// The edges are in no order.
    fn span_points(self, cloud: &Cloud, control: &Control) -> Result<Span> {
        let (metric, mut seen) = (cloud.metric(), vec![0.0; cloud.len()]);
        let mut note = |cores: &mut [f64]| {
            // Zeros that are never written take no memory.
            for (seen, core) in seen.iter_mut().zip(&*cores).filter(|it| *it.1 > 0.0) {
                *seen = metric.of_reduced(*core);
            }
            if self.alpha != 1.0 {
                self.stretch(metric, &seen, cores);
            }
        };
        let is_free = self.algorithm == Algorithm::Auto && self.weights.is_none();
        let mut edges = if is_free && let Some(charted) = Charted::new(cloud, control)? {
            let mut cores = charted.cores(self.wanted.ceil() as usize, control)?;
            note(&mut cores);
            charted.spanning_tree(&cores, control)?
        } else {
            let neighbors = Neighbors::new(cloud.borrowed(), self.algorithm, control)?;
            let listed = if cloud.width() > NARROW { 2 * LISTED } else { LISTED };
            let mut cores = neighbors.cores(self.weights, self.wanted, listed, control)?;
            note(&mut cores.distances);
            spanning_tree(&neighbors, cores, control)?
        };
        for Edge { ends, height } in &mut edges {
            *height = metric.of_reduced(*height);
            if self.alpha != 1.0 {
                let [a, b] = ends.map(|end| end as usize);
                *height =
                    (Source::Points(cloud).between(a, b) / self.alpha).max(seen[a]).max(seen[b]);
            }
        }
        Ok((seen, edges))
    }

    /// Writes the reduced lengths that weigh as much as some core distances. Those beyond any length
    /// keep their order.
    fn stretch(self, metric: Metric, cores: &[f64], out: &mut [f64]) {
        const BEYOND: f64 = 1e300;
        let largest = cores.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        for (out, core) in out.iter_mut().zip(cores) {
            let length = metric.limit(core * self.alpha);
            *out = if length < BEYOND { length } else { BEYOND * (1.0 + core / largest) };
        }
    }

    /// The edges of [`Self::span`], from all pairs.
    pub fn span_roster(
        self,
        roster: &Roster,
        cores: &[f64],
        control: &Control,
    ) -> Result<Vec<Edge>> {
        let growth =
            grow(roster, |a, b, distance| self.weigh([cores[a], cores[b]], distance), control)?;
        edges_of(growth, control)
    }

    /// The same edges among bubbles.
    pub fn span_foam(self, foam: &Foam, cores: &[f64], control: &Control) -> Result<Vec<Edge>> {
        edges_of(foam.grow(|a, b, gap| self.weigh([cores[a], cores[b]], gap)), control)
    }

    fn weigh(self, cores: [f64; 2], distance: f64) -> f64 {
        (distance / self.alpha).max(cores[0]).max(cores[1]).min(f64::MAX)
    }
}

fn edges_of(Growth { order, costs, predecessors }: Growth, control: &Control) -> Result<Vec<Edge>> {
    let edge =
        |&to: &u32| Edge { ends: [predecessors[to as usize], to], height: costs[to as usize] };
    let mut edges = Vec::from_iter(order[1..].iter().map(edge));
    sort_edges(&mut edges, control).map(|()| edges)
}
