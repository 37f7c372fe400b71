use proptest::prelude::*;

use super::linkage::{Linkage, agglomerate};
use super::reachability::Reachability;
use crate::base::Control;
use crate::distance::{Cloud, Metric, Norm, Roster, Source};
use crate::stream::Moments;
use crate::testing::{config, samples, samples_in_any_metric};

fn cores_of(cloud: &Cloud, count: usize) -> Vec<f64> {
    let core = |point| {
        let others = (0..cloud.len()).map(|other| Source::Points(cloud).between(point, other));
        let mut distances = Vec::from_iter(others);
        *distances.select_nth_unstable_by(count - 1, f64::total_cmp).1
    };
    (0..cloud.len()).map(core).collect()
}

proptest! {
    #![proptest_config(config(150))]

    /// The sizes reach the chart, the index, and the merging of repeats.
    #[test]
    fn spanning_trees_have_the_heights_of_prims_on_all_pairs(
        sample in samples_in_any_metric(1..200usize, prop::sample::select(&[1, 2, 3, 8, 20, 70][..])),
        count in 1..12usize,
    ) {
        sample.with_cloud(|cloud| {
            let cloud = &cloud.select((0..cloud.len()).filter(|&at| !cloud.row(at).has_no_direction()));
            let (count, control) = (count.min(cloud.len()), &Control::new(2));
            prop_assume!(count > 0);
            let reachability = Reachability { wanted: count as f64, ..Reachability::PLAIN };
            let (cores, edges) = reachability.span(cloud, control).unwrap();
            prop_assert_eq!(&cores, &cores_of(cloud, count));
            let roster = Roster::new(Source::Points(cloud), (0..cloud.len() as u32).collect());
            let expected = reachability.span_roster(&roster, &cores, control).unwrap();
            prop_assert!(crate::graph::is_spanning_tree(&edges, cloud.len()));
            for (found, expected) in edges.iter().zip(expected) {
                let [a, b] = found.ends.map(|end| end as usize);
                prop_assert_eq!(found.height, expected.height);
                prop_assert_eq!(found.height, roster.between(a, b).max(cores[a]).max(cores[b]));
            }
            Ok(())
        })?;
    }
}

proptest! {
    #![proptest_config(config(60))]

    /// The sizes reach the chart, the index, and at 13 coordinates the sieve.
    #[test]
    fn every_merge_of_ward_is_of_a_cheapest_pair(
        sample in samples(2..400usize, prop::sample::select(&[1, 3, 13, 13, 40][..])),
        spread in prop::sample::select(&[1.0, 4.0, 1e4f64][..]),
    ) {
        let sample = crate::testing::Sample { metric: Metric::Euclidean, offset: 0.0, ..sample };
        let weights = Vec::from_iter(sample.weights().iter().map(|power| spread.powf(*power)));
        sample.with_cloud(|cloud| {
            let members = (Source::Points(cloud), (0..cloud.len() as u32).collect());
            let tree = agglomerate(Linkage::Ward, members, (&weights, None), None, &Control::new(2));
            let mut nodes = Moments::empty(cloud.width(), 0);
            (0..cloud.len()).for_each(|point| nodes.push_row(cloud.row(point), weights[point]));
            let mut living = Vec::from_iter(0..cloud.len());
            for merge in tree.unwrap().merges() {
                let ends = merge.ends.map(|end| end as usize);
                let height = |a, b| (2.0 * nodes.get(a).merge_cost(nodes.get(b))).sqrt();
                // Means that merged in another order are rounded in another way.
                let size = |at| Norm::Squares.of(nodes.get(at).mean.iter().copied()).sqrt();
                let slack = 1e-9 * merge.height + 1e-12 * spread.powf(1.5) * size(ends[0]);
                prop_assert!((height(ends[0], ends[1]) - merge.height).abs() <= slack);
                living.retain(|node| !ends.contains(node));
                for (&other, end) in living.iter().flat_map(|other| ends.map(|end| (other, end))) {
                    prop_assert!(height(end, other) >= merge.height - slack);
                }
                living.push(nodes.len());
                let union = Moments::union(cloud.width(), ends.map(|end| nodes.get(end)));
                nodes.push(union.get(0));
            }
            Ok(())
        })?;
    }
}
