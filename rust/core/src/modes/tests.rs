use proptest::prelude::*;

use super::Kernel;
use super::bandwidth::bandwidth_of;
use super::climb::Climb;
use crate::base::Control;
use crate::distance::{Cloud, Metric, Norm, Rows};
use crate::neighbors::Terrain;
use crate::testing::{Sample, config, samples};

fn with_terrain(sample: Sample, test: impl FnOnce(&Rows, &Cloud, &Terrain)) {
    let (sample, control) = (Sample { metric: Metric::Euclidean, ..sample }, Control::new(1));
    sample.with_rows(Some(&sample.weights()), |rows, _| {
        let cloud = Cloud::new(rows, Metric::Euclidean, &control).unwrap();
        test(rows, &cloud, &Terrain::new(&cloud, |row| rows.weight(row), &control).unwrap());
    });
}

fn distance(rows: &Rows, a: usize, b: usize) -> f64 {
    Norm::Squares
        .of((0..rows.width()).map(|axis| rows.row(a).at(axis) - rows.row(b).at(axis)))
        .sqrt()
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn the_bandwidth_is_that_of_sorted_distances(sample in samples(1..300usize, 1..16usize), tenths in 0..=10u8) {
        with_terrain(sample, |rows, cloud, terrain| {
            let quantile = f64::from(tenths) / 10.0;
            let repeated = (0..rows.len()).flat_map(|row| std::iter::repeat_n(row, rows.weight(row) as usize));
            let repeated = Vec::from_iter(repeated);
            let rank = ((repeated.len() as f64 * quantile) as usize).max(1);
            let radius = |&row: &usize| {
                let mut all = Vec::from_iter(repeated.iter().map(|&other| distance(rows, row, other)));
                *all.select_nth_unstable_by(rank - 1, f64::total_cmp).1
            };
            let expected = repeated.iter().map(radius).sum::<f64>() / repeated.len() as f64;
            let found = bandwidth_of(rows, cloud, terrain, quantile, &Control::new(2)).unwrap();
            assert!((found - expected).abs() <= 1e-12 * expected, "{found} is not {expected}");
        });
    }

    #[test]
    fn a_step_goes_to_the_mean_of_its_window(
        sample in samples(1..600usize, 1..16usize),
        kernel in prop::sample::select(&[Kernel::Flat, Kernel::Gaussian][..]),
        count in 1..20usize,
        stride in prop::sample::select(&[0.0, 1e-6, 0.01, 0.05][..]),
    ) {
        with_terrain(sample, |rows, _, terrain| {
            // Some rows are exactly on the rim.
            let bandwidth = distance(rows, 0, rows.len() / 2).max(1e-40);
            let climb = Climb { terrain, kernel, bandwidth, blur: Default::default(), max_iterations: 0 };
            // The seeds lie on the way to another row, and are close enough to share a hub or not.
            let mut seeds = rows.gather(std::iter::repeat_n(0, count));
            for (at, axis) in (0..count).flat_map(|at| (0..rows.width()).map(move |axis| (at, axis))) {
                seeds[at][axis] += (rows.row(rows.len() / 2).at(axis) - seeds[at][axis]) * stride * at as f64;
            }
            let summits = climb.run(seeds.clone(), &Control::new(1)).unwrap();
            for seed in seeds.iter() {
                let gap = |row| Norm::Squares.of((0..rows.width()).map(|axis| rows.row(row).at(axis) - seed[axis])).sqrt();
                let weight = |row| rows.weight(row) * match (kernel, gap(row)) {
                    (Kernel::Flat, gap) if gap <= bandwidth => 1.0,
                    (Kernel::Gaussian, gap) if gap <= 6.0 * bandwidth => (-0.5 * (gap / bandwidth).powi(2)).exp(),
                    _ => 0.0,
                };
                let weights = Vec::from_iter((0..rows.len()).map(weight));
                let mass: f64 = weights.iter().sum();
                let mean = |axis| weights.iter().enumerate().map(|(row, it)| it * rows.row(row).at(axis)).sum::<f64>() / mass;
                let means = Vec::from_iter((0..rows.width()).map(mean));
                let is_its_summit = |(point, found): (&[f64], &f64)| {
                    let is_near = |(found, mean): (&f64, &f64)| (found - mean).abs() <= 1e-12 * (bandwidth + mean.abs());
                    (found - mass).abs() <= 1e-12 * mass && point.iter().zip(&means).all(is_near)
                };
                assert!(summits.points.iter().zip(&summits.masses).any(is_its_summit), "none is at {means:?}");
            }
        });
    }
}
