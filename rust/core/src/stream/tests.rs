use proptest::prelude::*;

use super::*;
use crate::base::simd::with_simd;
use crate::base::{Points, Random};
use crate::distance::{Batch, RowPanel, Rows};
use crate::testing::{assert_moments, config, samples};

fn summarise(rows: &Rows, batch_size: usize) -> Summary {
    let offsets: Vec<_> =
        (0..rows.len() as u32).filter(|&at| rows.weight(at as usize) > 0.0).collect();
    let (mut summary, mut panel) = (Summary::new(rows.width()), RowPanel::new(rows.width()));
    for offsets in offsets.chunks(batch_size) {
        let weights: Vec<_> = offsets.iter().map(|&at| rows.weight(at as usize)).collect();
        let batch = Batch { first: 0, offsets, weights: &weights };
        with_simd!(simd => summary.add(simd, rows, batch, Some(&mut panel)));
    }
    summary
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn moments_of_pieces_merge_into_those_of_the_whole(sample in samples(1..200usize, 1..12usize)) {
        sample.with_rows(Some(&sample.weights()), |rows, _| {
            let mut pieces = Moments::empty(rows.width(), 3);
            for row in (0..rows.len()).filter(|&row| rows.weight(row) > 0.0) {
                with_simd!(simd => pieces.add(simd, row % 3, rows.row(row), rows.weight(row)));
            }
            assert_moments(pieces.get(1), rows, &Vec::from_iter((1..rows.len()).step_by(3)));
            let whole = Moments::union(rows.width(), pieces.iter());
            assert_moments(whole.get(0), rows, &Vec::from_iter(0..rows.len()));
        });
    }

    #[test]
    fn a_summary_stays_in_budget_and_loses_nothing(
        sample in samples(1..600usize, 1..12usize),
        batch_size in 1..50usize,
    ) {
        sample.with_rows(Some(&sample.weights()), |rows, _| {
            let summary = summarise(rows, batch_size);
            assert!(summary.is_sound(rows.width()));
            let whole = Moments::union(rows.width(), summary.parts().iter());
            assert_moments(whole.get(0), rows, &Vec::from_iter(0..rows.len()));
        });
    }

    #[test]
    fn halves_are_those_of_wards_method(seed: u64, count in 2..=16usize, width in 1..6usize) {
        let mut random = Random::new(seed);
        let (mut summary, mut groups) = (Summary::new(width), Vec::new());
        for _ in 0..count {
            let mean: Vec<_> = (0..width).map(|_| random.unit()).collect();
            let part = Group { weight: 0.1 + random.unit(), mean: &mean, scatter: 0.0 };
            summary.insert(part);
            groups.push(Moments::collect(width, [part]));
        }
        while groups.len() > 2 {
            let cost = |&(a, b): &(usize, usize)| groups[a].get(0).merge_cost(groups[b].get(0));
            let pairs = (0..groups.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let (a, b) = pairs.min_by(|x, y| cost(x).total_cmp(&cost(y))).unwrap();
            let merged = groups.remove(b);
            groups[a].merge(&merged);
        }
        assert!((summary.halves().get(0).weight - groups[0].get(0).weight).abs() < 1e-12);
    }
}

#[test]
fn a_summary_resolves_groups_that_arrive_one_after_another() {
    let mut random = Random::new(0);
    let values = (0..8000).map(|row| f64::from(row / 1000) * 10.0 + random.unit()).collect();
    let points = Points::new(1, values);
    for batch_size in [1, 100] {
        let summary = summarise(&Rows::of_points(&points, None), batch_size);
        // One part for each group would leave 8000 / 12, and one shared by two 50,000.
        assert!(summary.scatter() < 2000.0, "{}", summary.scatter());
    }
}
