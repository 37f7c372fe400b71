//! Inputs and naive oracles for property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::base::{Control, Matrix, Points, Random, Values};
use crate::distance::{Cloud, Metric, Row, Rows, exact};
use crate::neighbors::Algorithm;

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(0);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Rows of one of the kinds that trouble float32 screens, in either float type.
#[derive(Clone, Debug)]
pub struct Sample {
    pub height: usize,
    pub width: usize,
    pub metric: Metric,
    pub seed: u64,
    pub kind: Kind,
    pub offset: f64,
    pub scale: f64,
    pub is_float32: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Smooth,
    /// Full of ties and duplicates.
    Grid,
    /// Tight groups, far apart.
    Islands,
    Outliers,
}

pub fn samples(
    height: impl Strategy<Value = usize>,
    width: impl Strategy<Value = usize>,
) -> impl Strategy<Value = Sample> {
    use prop::sample::select;
    let kind = select(&[Kind::Smooth, Kind::Grid, Kind::Islands, Kind::Outliers][..]);
    let metric = select(&[Metric::Euclidean, Metric::Euclidean, Metric::Cosine][..]);
    let place = (select(&[0.0, 0.0, 1e3, 1e6][..]), select(&[1.0, 1.0, 1e-25, 1e20][..]));
    (height, width, metric, any::<u64>(), kind, place, any::<bool>()).prop_map(
        |(height, width, metric, seed, kind, (offset, scale), is_float32)| Sample {
            height,
            width,
            metric,
            seed,
            kind,
            offset,
            scale,
            is_float32,
        },
    )
}

/// The same in every metric.
pub fn samples_in_any_metric(
    height: impl Strategy<Value = usize>,
    width: impl Strategy<Value = usize>,
) -> impl Strategy<Value = Sample> {
    use Metric::*;
    const METRICS: &[Metric] = &[
        Euclidean,
        Euclidean,
        Cosine,
        Manhattan,
        Chebyshev,
        Minkowski(1.5),
        Minkowski(3.0),
        Haversine,
        Geo,
    ];
    (samples(height, width), prop::sample::select(METRICS)).prop_map(|(sample, metric)| Sample {
        metric,
        width: if metric.is_on_globe() { 2 } else { sample.width },
        ..sample
    })
}

pub fn algorithms() -> impl Strategy<Value = Algorithm> {
    use Algorithm::*;
    prop::sample::select(&[Auto, BallTree, KdTree, Grid, Brute][..])
}

impl Sample {
    pub fn with_cloud<T>(&self, test: impl FnOnce(&Cloud) -> T) -> T {
        self.with_rows(None, |rows, _| {
            test(&Cloud::new(rows, self.metric, &Control::new(1)).unwrap())
        })
    }

    /// The positive distance from a row to its neighbour of some rank, so that there are ties.
    pub fn radius(&self, cloud: &Cloud, rank: usize) -> f64 {
        let reduced = |row| self.metric.norm().between(cloud.row(0), cloud.row(row));
        let mut all: Vec<_> =
            (0..cloud.len()).map(|row| self.metric.of_reduced(reduced(row))).collect();
        all.sort_unstable_by(f64::total_cmp);
        all[rank.min(all.len() - 1)].max(1e-300)
    }

    pub fn with_rows<T>(
        &self,
        weights: Option<&[f64]>,
        test: impl FnOnce(&Rows, Matrix) -> T,
    ) -> T {
        let mut random = Random::new(self.seed);
        let mut doubles = Vec::new();
        for _ in 0..self.height {
            let (island, is_outlier) = (random.below(3) as f64, random.below(40) == 0);
            doubles.extend((0..self.width).map(|_| {
                let value = match self.kind {
                    Kind::Grid => random.below(3) as f64,
                    Kind::Islands => island * 1e5 + random.unit(),
                    Kind::Outliers if is_outlier => 1e15 * random.unit(),
                    _ => island + 2.0 * random.unit() - 2.0,
                };
                match self.metric {
                    Metric::Haversine => (value + self.offset) % 1.5,
                    Metric::Geo => (value + self.offset) % 90.0,
                    _ => (value + self.offset) * self.scale,
                }
            }));
        }
        let singles: Vec<_> = doubles.iter().map(|&value| value as f32).collect();
        let values = if self.is_float32 { Values::F32(&singles) } else { Values::F64(&doubles) };
        let matrix = Matrix { values, height: self.height, width: self.width };
        test(&Rows::new(matrix, weights, self.metric, &Control::new(1)).unwrap(), matrix)
    }

    /// Some of the rows, with repeats.
    pub fn centers(&self, rows: &Rows, count: usize) -> Points {
        let mut random = Random::new(!self.seed);
        rows.gather((0..count).map(|_| random.below(rows.len())))
    }

    /// Small whole weights, zeros among them.
    pub fn weights(&self) -> Vec<f64> {
        let mut random = Random::new(self.seed ^ 1);
        (0..self.height).map(|row| random.below(4).max(usize::from(row == 0)) as f64).collect()
    }
}

/// The first of the nearest points, by looking at all.
pub fn nearest(row: Row, points: &Points) -> u32 {
    let squares: Vec<_> = points.iter().map(|point| exact::between(row, point)).collect();
    let least = squares.iter().copied().fold(f64::INFINITY, f64::min);
    let first = squares.iter().position(|square| *square == least).unwrap();
    if row.has_no_direction() { 0 } else { first as u32 }
}

/// The weight, mean and scatter of some rows, in two passes.
pub fn moments(rows: &Rows, members: &[usize]) -> (f64, Vec<f64>, f64) {
    let points = rows.gather(members.iter().copied());
    let weights = || members.iter().map(|&row| rows.weight(row));
    let weight: f64 = weights().sum();
    let sum = |axis: usize| points.iter().zip(weights()).map(|(x, w)| w * x[axis]).sum::<f64>();
    let mean: Vec<_> = (0..rows.width()).map(|axis| sum(axis) / weight).collect();
    let scatter = points.iter().zip(weights()).map(|(x, w)| w * squared(x, &mean)).sum();
    (weight, mean, scatter)
}

pub fn squared(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Asserts that a group has the moments of these rows, up to rounding at their magnitude.
pub fn assert_moments(group: crate::stream::Group, rows: &Rows, members: &[usize]) {
    let (weight, mean, scatter) = moments(rows, members);
    assert_eq!(group.weight, weight);
    if weight > 0.0 {
        let (size, radius) =
            (squared(&mean, &vec![0.0; mean.len()]).sqrt(), (scatter / weight).sqrt());
        let error = 1e-12 * size + 1e-9 * radius;
        assert!(squared(group.mean, &mean).sqrt() <= error, "{:?} is not {mean:?}", group.mean);
        let found = group.variance().sqrt();
        assert!((found - radius).abs() <= 1e3 * error, "radius {found} is not {radius}");
    }
}
