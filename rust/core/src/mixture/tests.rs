//! The tiles of soft models against plain loops, at every instruction set.

use proptest::prelude::*;

use super::desk::Desk;
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Random};
use crate::distance::{Metric, OCTET, Rows, Table};
use crate::stream::{Ellipsoid, Scratch, Tally, difference};
use crate::testing::{Sample, config, samples};

fn euclidean(height: usize, width: usize) -> impl Strategy<Value = Sample> {
    samples(1..height, 1..width).prop_map(|sample| Sample { metric: Metric::Euclidean, ..sample })
}

/// Calls `visit` with each block on a desk, and a copy of its rows.
fn on_desk(rows: &Rows, mut visit: impl FnMut(&mut Desk, &Points)) {
    let each = |desk: &mut Desk, block| visit(desk, &rows.gather(block));
    Desk::new(rows.width()).work_through(rows, 0..rows.len(), &Control::new(1), each).unwrap();
}

fn cell(table: &Table, row: usize, point: usize) -> f64 {
    table.panels().nth(row / OCTET).unwrap()[point].0[row % OCTET]
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn assert_close(found: f64, expected: f64, size: f64) {
    assert!((found - expected).abs() <= 1e-11 * size, "{found} is not {expected}");
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn distances_equal_plain_sums(sample in euclidean(150, 30), count in 1..10usize) {
        let (width, mut random) = (sample.width, Random::new(sample.seed));
        let scales = Points::new(width, (0..count * width).map(|_| random.unit()).collect());
        let entry = |at| if at % width <= at / width { random.unit() - 0.5 } else { 0.0 };
        let factor = Points::new(width, (0..width * width).map(entry).collect());
        sample.with_rows(None, |rows, _| {
            let centers = sample.centers(rows, count);
            on_desk(rows, |Desk { sheet, .. }, points| {
                let [mut plain, mut scaled, mut whitened, mut images] = [(); 4].map(|()| Table::default());
                with_simd!(simd => {
                    sheet.distances(simd, &centers, None, &mut plain);
                    sheet.distances(simd, &centers, Some(&scales), &mut scaled);
                    whitened.fit(sheet, 1);
                    sheet.whitened_distances(simd, (&factor, &centers[0]), 0, &mut whitened);
                    sheet.whiten(simd, (&factor, &centers[0]));
                    sheet.distances(simd, &Points::zeros(width, 1), None, &mut images);
                });
                for (row, point) in points.iter().enumerate() {
                    for at in 0..count {
                        let gap = difference(point, &centers[at]);
                        let stretched = Vec::from_iter(gap.iter().zip(&scales[at]).map(|(a, b)| a * b));
                        assert_close(cell(&plain, row, at), dot(&gap, &gap), dot(&gap, &gap));
                        assert_close(cell(&scaled, row, at), dot(&stretched, &stretched), dot(&gap, &gap));
                    }
                    let gap = difference(point, &centers[0]);
                    let image = Vec::from_iter(factor.iter().map(|row| dot(row, &gap)));
                    for table in [&whitened, &images] {
                        assert_close(cell(table, row, 0), dot(&image, &image), dot(&gap, &gap));
                    }
                }
            });
        });
    }

    #[test]
    fn weighted_rows_add_up(sample in euclidean(128, 20), count in 1..10usize) {
        sample.with_rows(None, |rows, _| on_desk(rows, |Desk { sheet, table, .. }, points| {
            let weight = |row: usize, at: usize| if row < points.len() { (row * at % 5) as f64 } else { 0.0 };
            table.fit(sheet, count);
            for (panel, cells) in table.panels_mut().enumerate() {
                for (at, cell) in cells.iter_mut().enumerate() {
                    cell.0 = std::array::from_fn(|lane| weight(panel * OCTET + lane, at));
                }
            }
            let mut sums = Points::zeros(rows.width(), count);
            with_simd!(simd => sheet.add_up(simd, table, &mut sums));
            for (at, axis) in (0..count).flat_map(|at| (0..rows.width()).map(move |axis| (at, axis))) {
                let terms = (0..points.len()).map(|row| weight(row, at) * points[row][axis]);
                assert_close(sums[at][axis], terms.clone().sum(), terms.map(f64::abs).sum());
            }
        }));
    }

    #[test]
    fn tallies_equal_row_by_row_moments(sample in euclidean(300, 60), is_diagonal: bool) {
        let weights = sample.weights();
        sample.with_rows(Some(&weights), |rows, _| {
            let all = rows.gather(0..rows.len());
            let mut expected = Ellipsoid::empty_at(&all[0], is_diagonal);
            all.iter().zip(&weights).for_each(|(point, weight)| expected.add_point(*weight, point));
            let [mut listed, mut whole] = [(); 2].map(|()| Tally::about(&expected.mean, is_diagonal));
            let (mut scratch, mut turn) = (Scratch::default(), 0);
            on_desk(rows, |desk, points| {
                let weights = Vec::from_iter(desk.weights.iter().flat_map(|it| it.0));
                let offsets = Vec::from_iter((0..points.len() as u32).filter(|&row| weights[row as usize] > 0.0));
                let weights = Vec::from_iter(offsets.iter().map(|&row| weights[row as usize]));
                turn += 1;
                with_simd!(simd => match (turn + sample.height) % 2 {
                    0 => listed.add(simd, &desk.sheet, (&offsets, &weights), &mut scratch),
                    _ => whole.add_all(simd, &desk.sheet, &desk.weights),
                });
            });
            listed.merge(&whole);
            let (found, _) = listed.finish(0.0);
            let (size, trace) = (rows.magnitude(), expected.scatter.trace());
            assert_eq!(found.weight, expected.weight);
            found.mean.iter().zip(&expected.mean).for_each(|(a, b)| assert_close(*a, *b, size));
            // The oracle's own means are rounded at the size of the rows.
            let error = trace + size * (trace * found.weight).sqrt();
            let [found, expected] = [found, expected].map(|it| it.scatter.completed());
            found.values().iter().zip(expected.values()).for_each(|(a, b)| assert_close(*a, *b, error));
        });
    }
}
