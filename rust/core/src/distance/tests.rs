use proptest::prelude::*;

use super::tile::{CONSECUTIVE, LANES};
use super::*;
use crate::base::simd::with_simd;
use crate::base::{Control, Points};
use crate::testing::{config, nearest, samples, squared};

fn widths() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..20usize, 1 => 120..300usize]
}

/// Labels, upper bounds, and lower bounds for the other centres.
type Found = ([u32; LANES], [f32; LANES], [f32; LANES]);

fn assert_bounds(row: Row, centers: &Centers, (labels, upper, others): Found, lane: usize) {
    for (label, point) in (0..).zip(centers.points().iter()) {
        let distance = exact::between(row, point).sqrt() * centers.frame().scale();
        match label == labels[lane] {
            true => assert!(distance <= upper[lane].into()),
            false => assert!(distance >= others[lane].into()),
        }
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn exact_distance_is_the_sum_of_squares(sample in samples(Just(2), widths())) {
        sample.with_rows(None, |rows, _| {
            let points = rows.gather(0..2);
            let expected = squared(&points[0], &points[1]);
            let found = exact::between(rows.row(0), &points[1]);
            assert!((found - expected).abs() <= 1e-13 * expected);
        });
    }

    #[test]
    fn searches_agree_with_brute_force_and_their_bounds_hold(
        sample in samples(1..70usize, widths()),
        count in prop_oneof![1..40usize, 250..290usize],
        has_own_frame: bool,
    ) {
        sample.with_rows(None, |rows, _| {
            let points = sample.centers(rows, count);
            let centers = match has_own_frame {
                true => Centers::new(points.clone(), 0.0),
                false => Centers::among(points.clone(), rows),
            };
            let mut panel = RowPanel::new(rows.width());
            for block in blocks(0..rows.len(), LANES) {
                let offsets = &CONSECUTIVE[..block.len()];
                let found @ (labels, ..) = with_simd!(simd => {
                    let found = centers.search(simd, rows, block.start, offsets, &mut panel);
                    (*found.labels, *found.upper, *found.others)
                });
                for (lane, row) in block.map(|index| rows.row(index)).enumerate() {
                    assert_eq!(labels[lane], nearest(row, &points));
                    assert_eq!(labels[lane], centers.nearest(row).0);
                    assert_bounds(row, &centers, found, lane);
                }
            }
        });
    }

    #[test]
    fn coarse_bounds_hold_even_for_points_beyond_the_grain(
        sample in samples(LANES..40, widths()),
        count in prop_oneof![1..40usize, 250..290usize],
        suited in 1..LANES,
    ) {
        sample.with_rows(None, |rows, _| {
            let centers = Centers::among(sample.centers(rows, count), rows);
            let few = rows.gather(0..suited);
            let Some(grain) = coarse::Grain::suiting(&Rows::of_points(&few, None), centers.frame())
            else {
                return;
            };
            let coarse = CoarseRows::new(rows, rows.len(), grain, &Control::new(1)).unwrap();
            let (screen, mut panel) =
                (CoarseScreen::new(&coarse, &centers), CoarsePanel::new(rows.width()));
            let found = with_simd!(simd => {
                let found = screen.nearest(simd, 0, &CONSECUTIVE, &mut panel);
                (*found.labels, *found.upper, *found.others)
            });
            (0..LANES).for_each(|lane| assert_bounds(rows.row(lane), &centers, found, lane));
        });
    }

    #[test]
    fn pairwise_distances_match_the_definition(
        sample in samples(1..40usize, widths()),
        count in 1..20usize,
    ) {
        sample.with_rows(None, |rows, matrix| {
            let points = sample.centers(rows, count);
            let mut found = vec![0.0; rows.len() * count];
            pairwise(matrix, points.clone(), sample.metric, &mut found, &Control::new(2)).unwrap();
            for (at, found) in found.into_iter().enumerate() {
                let row = rows.row(at / count);
                let point = &points[at % count];
                let is_blank = sample.metric == Metric::Cosine && point.iter().all(|x| *x == 0.0);
                let expected = if is_blank { 1.0 } else { sample.metric.distance(row, exact::between(row, point)) };
                assert!(f64::abs(found - expected) <= 1e-13 * expected);
            }
        });
    }
}

#[test]
fn rows_and_centres_beyond_the_frame_are_still_decided() {
    let mut centers = Centers::new(Points::new(1, vec![0.0, 1.0, 2.0]), 0.0);
    assert_eq!(centers.nearest([1e12].as_slice().into()).0, 2);
    centers.set(1, [1e90].as_slice().into());
    let far = Points::new(1, vec![9e89, 1.9, -1e12]);
    let (rows, mut panel) = (Rows::of_points(&far, None), RowPanel::new(1));
    let labels = with_simd!(simd => *centers.search(simd, &rows, 0, &[0, 1, 2], &mut panel).labels);
    assert_eq!(labels[..3], [1, 2, 0]);
}
