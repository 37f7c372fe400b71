//! A fit of mean shift, and its predictor.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Kernel;
use super::bandwidth::bandwidth_of;
use super::climb::{Blur, Climb, Summits};
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Points, Result, ensure_memory, require};
use crate::distance::{Cloud, Extents, Metric, Rows, blocks, exact};
use crate::neighbors::{Algorithm, Detail, Landmarks, Neighbors, Terrain};
use crate::stream::{BatchMethod, Chunk, ClusterInfo, Label, Labels, Manner, NOISE, Predictor};

const DEFAULT_QUANTILE: f64 = 0.3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeanShift {
    /// Estimated from the rows if missing.
    pub bandwidth: Option<f64>,
    pub kernel: Kernel,
    pub seeds: Seeds,
    /// Whether rows beyond a bandwidth from every mode still join the nearest.
    pub labels_all: bool,
    pub max_iterations: usize,
    /// Whether every row is a seed if no other finds one, as may be early in a stream.
    #[serde(skip)]
    pub is_lenient: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Seeds {
    Rows,
    /// The points of a grid, one bandwidth apart, that are nearest to at least this weight.
    Bins(f64),
    Given(Points),
}

#[derive(Serialize, Deserialize)]
pub struct Modes {
    /// The densest first.
    landmarks: Landmarks,
    /// The weight of the rows of each, and their mean squared distance from it.
    sizes: Vec<(f64, f64)>,
    /// The distance beyond which a row is noise.
    reach: Option<f64>,
    pub bandwidth: f64,
    pub iterations: usize,
}

impl MeanShift {
    fn seeds(&self, rows: &Rows, bandwidth: f64, control: &Control) -> Result<Points> {
        let weighty = || (0..rows.len()).filter(|&row| rows.weight(row) > 0.0);
        match &self.seeds {
            Seeds::Given(seeds) => {
                let (given, width) = (seeds.width(), rows.width());
                require!(given == width, "seeds has {given} features, but X has {width}");
                Rows::part(seeds.as_matrix(), 0..seeds.len(), Metric::Euclidean)
                    .map_err(|error| error.about("seeds"))?;
                return Ok(seeds.clone());
            }
            &Seeds::Bins(least) if (rows.magnitude() / bandwidth).is_finite() => {
                let seeds = bins(rows, bandwidth, least, control)?;
                require!(
                    self.is_lenient || !seeds.is_empty(),
                    "no bin has min_bin_freq={least} rows; lower it, or raise the bandwidth"
                );
                // Bins that spare no seed are only worse places to start.
                if (1..weighty().count()).contains(&seeds.len()) {
                    return Ok(seeds);
                }
            }
            _ => {}
        }
        let bytes = 32.0 * rows.len() as f64 * (rows.width() + 2) as f64;
        ensure_memory(bytes, "a seed at every row", "use bin_seeding=True, or give seeds")?;
        Ok(rows.gather(weighty()))
    }
}

fn bins(rows: &Rows, size: f64, least: f64, control: &Control) -> Result<Points> {
    let (mut places, mut weights) = (FxHashMap::<Box<[u64]>, usize>::default(), Vec::new());
    let (mut bins, mut key) = (Points::zeros(rows.width(), 0), vec![0; rows.width()]);
    for block in blocks(0..rows.len(), 4096) {
        control.check()?;
        with_simd!(_ => for row in block.filter(|&row| rows.weight(row) > 0.0) {
            for (axis, key) in key.iter_mut().enumerate() {
                // Adding 0 makes -0 the same bin as 0. The hash wants its variety in the low bits.
                *key = ((rows.row(row).at(axis) / size).round_ties_even() + 0.0).to_bits().swap_bytes();
            }
            let place = places.get(&key[..]).copied().unwrap_or_else(|| {
                let corners = key.iter().map(|key| f64::from_bits(key.swap_bytes()) * size);
                bins.grow().iter_mut().zip(corners).for_each(|(to, from)| *to = from);
                weights.push(0.0);
                *places.entry(key[..].into()).or_insert(weights.len() - 1)
            });
            weights[place] += rows.weight(row);
        });
    }
    // A bin needs no whole row's weight, unless the user asks for more than one.
    let kept = bins.iter().zip(weights).filter(|(_, weight)| *weight >= least || least <= 1.0);
    Ok(Points::collect(rows.width(), kept.map(|(bin, _)| bin)))
}

/// The densest summits that are more than a bandwidth apart, in order.
fn modes_among(
    Summits { points, masses, .. }: &Summits,
    bandwidth: f64,
    control: &Control,
) -> Result<Points> {
    let mut order = Vec::from_iter((0..points.len()).filter(|&at| masses[at] > 0.0));
    require!(
        !order.is_empty(),
        "No point was within bandwidth={bandwidth:?} of any seed; use other seeds, or raise the bandwidth"
    );
    let key = |at: usize| (masses[at], &points[at]);
    order.sort_unstable_by(|&a, &b| key(b).partial_cmp(&key(a)).expect("summits are finite"));
    order.dedup_by(|a, b| points[*a] == points[*b]);
    let sorted = Points::collect(points.width(), order.iter().map(|&at| &points[at]));
    let cloud = Cloud::new(&Rows::of_points(&sorted, None), Metric::Euclidean, control)?;
    let neighbors = Neighbors::new(cloud, Algorithm::Auto, control)?;
    let (mut modes, mut is_covered) = (Points::zeros(points.width(), 0), vec![false; sorted.len()]);
    for at in 0..sorted.len() {
        if !is_covered[at] {
            modes.push(&sorted[at]);
            let near = neighbors.within(
                &neighbors.cloud().part(at..at + 1),
                &[bandwidth],
                Detail::Points,
                control,
            )?;
            near[0].points.iter().for_each(|&other| is_covered[other as usize] = true);
        }
    }
    Ok(modes)
}

impl BatchMethod for MeanShift {
    type Fitted = Modes;

    fn fit(
        &self,
        chunk: Chunk,
        extents: Option<&Extents>,
        control: &Control,
    ) -> Result<(Modes, Vec<Label>)> {
        let rows = Rows::to_fit(chunk.matrix, chunk.weights, Metric::Euclidean, control)?;
        let cloud = Cloud::new(&rows, Metric::Euclidean, control)?;
        let terrain = Terrain::new(&cloud, |row| rows.weight(row), control)?;
        let estimate = || bandwidth_of(&rows, &cloud, &terrain, DEFAULT_QUANTILE, control);
        let bandwidth = self.bandwidth.map_or_else(estimate, Ok)?;
        let Self { kernel, max_iterations, .. } = *self;
        let blur = extents.map_or_else(Blur::default, |extents| Blur::of(extents, &rows));
        let climb = Climb { terrain: &terrain, kernel, bandwidth, blur, max_iterations };
        let mut summits = climb.run(self.seeds(&rows, bandwidth, control)?, control)?;
        if self.is_lenient && summits.masses.iter().all(|mass| *mass == 0.0) {
            summits = climb.run(rows.gather(0..rows.len()), control)?;
        }
        drop(terrain);
        let points = modes_among(&summits, bandwidth, control)?;

        let mut modes = Modes {
            landmarks: Landmarks::new(points.clone().into()),
            sizes: vec![(0.0, 0.0); points.len()],
            reach: (!self.labels_all).then_some(bandwidth),
            bandwidth,
            iterations: summits.iterations,
        };
        let labels = modes.label(chunk.matrix, control)?;
        for (row, &label) in labels.iter().enumerate().filter(|(_, label)| **label != NOISE) {
            let (weight, scatter) = &mut modes.sizes[label as usize];
            *weight += rows.weight(row);
            *scatter += rows.weight(row) * exact::between(rows.row(row), &points[label as usize]);
        }
        modes
            .sizes
            .iter_mut()
            .for_each(|(weight, scatter)| *scatter /= weight.max(f64::MIN_POSITIVE));
        Ok((modes, labels))
    }

    fn within(&self, _: usize, _: f64) -> Self {
        Self { is_lenient: true, ..self.clone() }
    }

    fn manner(&self) -> Manner {
        Manner::of(Some(Metric::Euclidean))
    }

    fn is_sound(Modes { landmarks, sizes, .. }: &Modes) -> bool {
        !sizes.is_empty() && landmarks.cloud().len() == sizes.len()
    }
}

impl Modes {
    pub fn points(&self) -> Matrix<'_> {
        self.landmarks.cloud().given()
    }

    fn label(&self, matrix: Matrix, control: &Control) -> Result<Vec<Label>> {
        let mut labels = vec![0; matrix.height];
        self.landmarks.answer(
            matrix,
            (&mut labels, self.reach.is_some()),
            control,
            |mode, distance| {
                if self.reach.is_some_and(|reach| distance > reach) { NOISE } else { mode as Label }
            },
        )?;
        Ok(labels)
    }
}

impl Predictor for Modes {
    fn width(&self) -> usize {
        self.points().width
    }

    fn cycles(&self, rows: usize) -> usize {
        self.landmarks.cycles(rows)
    }

    fn predict(&self, matrix: Matrix, control: &Control) -> Result<Labels> {
        self.label(matrix, control).map(Labels::Long)
    }

    fn score(&self, matrix: Matrix, scores: &mut [f64], control: &Control) -> Result<()> {
        self.landmarks.answer(matrix, (scores, true), control, |_, distance| 0.0 - distance)
    }

    fn clusters(&self) -> Vec<ClusterInfo> {
        ClusterInfo::of_centers(&self.points().into(), &self.sizes, 1.0, Metric::Euclidean)
    }
}
