//! The clustering step of DenStream (Cao et al., 2006), whose micro-clusters are a digest's subclusters.
//!
//! Those of enough weight are cores, and two are in one cluster if their centres are within `eps`,
//! or their rims within two thirds of that. In two dimensions this is about the paper's `2 eps`, which in many
//! would join everything. Any other row or subcluster goes with the nearest core, if it is that near,
//! and the first of equals. A clustering costs one search among the cores for each subcluster.

use serde::{Deserialize, Serialize};

use crate::base::{Control, Matrix, Result};
use crate::distance::{Bubble, Cloud, Extents, Metric};
use crate::graph::{SharedUnions, number_groups};
use crate::neighbors::Landmarks;
use crate::stream::{
    BatchMethod, Chunk, ClusterInfo, Grain, Label, Labels, Manner, NOISE, Predictor, WEIGHT_SLACK,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DenStream {
    pub metric: Metric,
    pub eps: f64,
    pub min_weight: f64,
}

/// The predictor.
#[derive(Serialize, Deserialize)]
pub struct Nuclei {
    /// The cores, or all subclusters while there are none.
    landmarks: Landmarks,
    /// For each of those: its label, and the farthest that a row of it can be from its centre.
    claims: Vec<(Label, f64)>,
    clusters: Vec<ClusterInfo>,
}

impl DenStream {
    fn least_weight(&self) -> f64 {
        self.min_weight * (1.0 - WEIGHT_SLACK)
    }
}

impl BatchMethod for DenStream {
    type Fitted = Nuclei;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Nuclei, Vec<Label>)> {
        let (metric, all) = (self.metric, Cloud::of(chunk.matrix, self.metric, control)?);
        let weight = |row: usize| chunk.weights.map_or(1.0, |weights| weights[row]);
        let bubble = |row| extents.map_or(Bubble::ROW, |it| it.bubble(row, weight(row), metric));
        let reach = extents.map_or(metric.limit(self.eps), |extents| extents.reach);
        let cores =
            Vec::from_iter((0..all.len()).filter(|&row| weight(row) >= self.least_weight()));
        if cores.is_empty() {
            let (landmarks, claims) =
                (Landmarks::new(all.part(0..all.len())), vec![(NOISE, 0.0); all.len()]);
            return Ok((
                Nuclei { landmarks, claims, clusters: Vec::new() },
                vec![NOISE; all.len()],
            ));
        }
        let landmarks = Landmarks::new(all.select(cores.iter().copied()));
        let bubbles = Vec::from_iter(cores.iter().map(|&row| bubble(row)));
        let farthest = |a: Bubble, b| a.farthest(b, reach.sqrt() / 1.5).max(reach);
        // Of any two, the wider finds the other.
        let limit = |core: usize| farthest(bubbles[core], bubbles[core]);
        let (neighbors, unions) = (landmarks.neighbors(control)?, SharedUnions::new(cores.len()));
        neighbors.for_each_within(landmarks.cloud(), &limit, control, &|own, found| {
            for other in
                found.iter().filter(|it| unions.find(it.point()) != unions.find(own as u32))
            {
                if other.reduced() <= farthest(bubbles[own], bubbles[other.point() as usize]) {
                    unions.unite(own as u32, other.point());
                }
            }
        })?;
        let labels =
            number_groups((0..cores.len() as u32).map(|core| unions.find(core)), cores.len());
        let claims = labels
            .into_iter()
            .zip(&bubbles)
            .map(|(label, own)| (label, metric.of_reduced(farthest(*own, Bubble::ROW))));
        let mut nuclei = Nuclei { landmarks, claims: claims.collect(), clusters: Vec::new() };
        let labels = nuclei.predict(chunk.matrix, control)?.into_long();
        nuclei.clusters = ClusterInfo::of_members(Some(&all), &labels, weight);
        Ok((nuclei, labels))
    }

    fn within(&self, _: usize, _: f64) -> Self {
        self.clone()
    }

    fn manner(&self) -> Manner {
        let (squared, least_weight) = (self.metric.limit(self.eps), self.least_weight());
        Manner { grain: Grain::Reach { squared, least_weight }, ..Manner::of(Some(self.metric)) }
    }

    fn is_sound(Nuclei { landmarks, claims, .. }: &Nuclei) -> bool {
        !claims.is_empty() && landmarks.cloud().len() == claims.len()
    }
}

impl Predictor for Nuclei {
    fn width(&self) -> usize {
        self.landmarks.cloud().given().width
    }

    fn cycles(&self, rows: usize) -> usize {
        self.landmarks.cycles(rows)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        let mut labels = vec![NOISE; matrix.height];
        self.landmarks.answer(matrix, (&mut labels, true), control, |core, distance| {
            let (label, limit) = self.claims[core];
            if distance <= limit { label } else { NOISE }
        })?;
        Ok(Labels::Long(labels))
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.landmarks.answer(matrix, (scores, true), control, |_, distance| 0.0 - distance)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        self.clusters.clone()
    }
}
