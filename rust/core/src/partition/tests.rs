use proptest::prelude::*;

use super::Seeding;
use super::lloyd::Lloyd;
use crate::base::{Control, Points, Random};
use crate::distance::{Metric, Rows, exact};
use crate::testing::{Sample, assert_moments, config, nearest, samples};

/// After any number of iterations, labels are those of a full search and totals are their rows'.
fn check_lloyd(sample: &Sample, count: usize, max_iterations: usize) {
    sample.with_rows(Some(&sample.weights()), |rows, _| {
        if (0..rows.len()).all(|row| rows.weight(row) == 0.0) {
            return;
        }
        let lloyd = Lloyd { metric: sample.metric, max_iterations, tolerance: 0.0 };
        let run = |threads| lloyd.run(rows, sample.centers(rows, count), &Control::new(threads));
        let (solution, threaded) = (run(1).unwrap(), run(3).unwrap());
        assert_eq!(solution.centers.points(), threaded.centers.points());

        let mut members = vec![Vec::new(); count];
        for (row, &label) in solution.labels.iter().enumerate() {
            if !rows.row(row).has_no_direction() {
                assert_eq!(label, nearest(rows.row(row), solution.centers.points()), "row {row}");
            }
            members[label as usize].push(row);
        }
        for (total, members) in solution.totals.iter().zip(members) {
            assert_moments(total, rows, &members);
        }
    });
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn one_bound_skips_no_move(
        sample in samples(1..1500usize, 1..24usize),
        count in 1..20usize,
        iterations in 0..12usize,
    ) {
        check_lloyd(&sample, count, iterations);
    }

    #[test]
    fn a_plane_divides_rows_as_two_centres_do(
        sample in samples(256..3000usize, 1..70usize),
        iterations in 4..20usize,
    ) {
        check_lloyd(&sample, 2, iterations);
    }

    #[test]
    fn searching_nearby_skips_no_move(
        sample in samples(11_000..12_000usize, 1..4usize),
        count in 80..84usize,
        iterations in 1..8usize,
    ) {
        check_lloyd(&sample, count, iterations);
    }

    #[test]
    fn grouped_bounds_skip_no_move(
        sample in samples(256..500usize, 128..150usize),
        count in 32..140usize,
        iterations in 4..8usize,
    ) {
        check_lloyd(&sample, count, iterations);
    }

    #[test]
    fn seedings_choose_rows_that_have_weight(
        sample in samples(1..300usize, 1..8usize),
        count in 1..30usize,
        seeding in prop::sample::select(&[Seeding::PlusPlus, Seeding::Random][..]),
    ) {
        let sample = Sample { metric: Metric::Euclidean, ..sample };
        sample.with_rows(Some(&sample.weights()), |rows, _| {
            let (random, control) = (&mut Random::new(sample.seed), &Control::new(2));
            let centers = seeding.centers(rows, count, sample.metric, random, control).unwrap();
            assert_eq!(centers.len(), count);
            for center in centers.iter() {
                let is_source = |row| rows.weight(row) > 0.0 && exact::between(rows.row(row), center) == 0.0;
                assert!((0..rows.len()).any(is_source));
            }
        });
    }
}

#[test]
fn the_first_seed_is_drawn_by_weight() {
    let points = Points::new(1, vec![0.0, 1.0, 2.0]);
    let rows = Rows::of_points(&points, Some(&[1.0, 0.0, 3.0]));
    for seeding in [Seeding::PlusPlus, Seeding::Random] {
        let (random, control) = (&mut Random::new(0), &Control::new(1));
        let mut first = || seeding.centers(&rows, 1, Metric::Euclidean, random, control).unwrap();
        let heavy = (0..4000).filter(|_| first()[0] == [2.0]).count();
        assert!((2900..3100).contains(&heavy), "{heavy}");
    }
}

#[test]
fn plus_plus_puts_one_seed_in_each_separate_group() {
    let mut random = Random::new(0);
    let values = (0..4000).map(|row| f64::from(row % 40) * 100.0 + random.unit()).collect();
    let points = Points::new(1, values);
    let (rows, control) = (Rows::of_points(&points, None), Control::new(1));
    for _ in 0..20 {
        let seeds = Seeding::PlusPlus.centers(&rows, 40, Metric::Euclidean, &mut random, &control);
        let mut groups: Vec<_> = seeds.unwrap().iter().map(|seed| seed[0] as usize / 100).collect();
        groups.sort_unstable();
        assert!(groups.into_iter().eq(0..40));
    }
}
