//! One suite for every index, metric and float type, against a look at all pairs.

use proptest::prelude::*;

use super::dynamic::{Crowding, Dynamic, Store, Weighed};
use super::*;
use crate::base::{Control, Random};
use crate::distance::lanes::lanes;
use crate::distance::{Cloud, Row};
use crate::testing::{Sample, algorithms, config, samples_in_any_metric};

fn clouds() -> impl Strategy<Value = Sample> {
    samples_in_any_metric(
        1..260usize,
        prop_oneof![3 => 1..5usize, 2 => 5..20usize, 1 => 60..100usize],
    )
}

fn reduced(cloud: &Cloud, a: Row, b: Row) -> f64 {
    let is_blank = a.has_no_direction() || b.has_no_direction();
    if is_blank { 2.0 } else { cloud.metric().norm().between(a, b) }
}

/// All rows, nearest first.
fn ranking(cloud: &Cloud, query: Row) -> Vec<(f64, i64)> {
    let neighbor = |point| Neighbor::new(reduced(cloud, query, cloud.row(point)), point as u32);
    let mut all: Vec<_> = (0..cloud.len()).map(neighbor).collect();
    all.sort_unstable();
    all.iter().map(|it| (cloud.metric().of_reduced(it.reduced()), it.point().into())).collect()
}

struct AllPairs<'a>(&'a Shape);

impl PairVisitor for AllPairs<'_> {
    type Notes = Vec<[u32; 2]>;

    fn skips(&self, _: usize, _: usize) -> bool {
        false
    }

    fn visit(&self, Meeting { leaves, hits }: &Meeting, pairs: &mut Self::Notes) {
        let [ours, theirs] = leaves.map(|leaf| self.0.leaves[leaf as usize].points);
        for (a, hits) in ours.into_iter().zip(hits) {
            let others =
                lanes(*hits).map(|lane| theirs[lane]).filter(|b| leaves[0] != leaves[1] || a <= *b);
            pairs.extend(others.map(|b| [a.min(b), a.max(b)]));
        }
    }
}

proptest! {
    #![proptest_config(config(400))]

    #[test]
    fn queries_find_what_a_full_ranking_does(sample in clouds(), algorithm in algorithms(), count in 1..40usize) {
        sample.with_cloud(|cloud| {
            let (control, count) = (&Control::new(2), count.min(cloud.len().div_ceil(2)));
            let queries = cloud.part(cloud.len() / 3..cloud.len());
            let neighbors = Neighbors::new(cloud.part(0..cloud.len().div_ceil(2)), algorithm, control).unwrap();
            let (mut distances, mut points) = (vec![0.0; count * queries.len()], vec![0; count * queries.len()]);
            neighbors.nearest(&queries, count, (&mut distances, &mut points), control).unwrap();
            // A radius includes a row that was reported to be at just that distance.
            let radii: Vec<_> = distances.chunks(count).map(|row| row[count - 1]).collect();
            let within = |detail| neighbors.within(&queries, &radii, detail, control).unwrap();
            let [sorted, plain, counts] = [Detail::SortedDistances, Detail::Points, Detail::Count].map(within);
            for query in 0..queries.len() {
                let mut expected = ranking(neighbors.cloud(), queries.row(query));
                let found = distances.iter().copied().zip(points.iter().copied()).skip(query * count);
                assert!(found.take(count).eq(expected.iter().copied().take(count)));
                expected.retain(|(distance, _)| *distance <= radii[query]);
                let (distances, mut points): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
                assert_eq!((&sorted[query].distances, &sorted[query].points), (&distances, &points));
                points.sort_unstable();
                assert_eq!((&plain[query].points, counts[query].count), (&points, points.len()));
            }
        });
    }

    #[test]
    fn every_near_pair_is_met_once(sample in clouds(), algorithm in algorithms(), rank in 0..30usize) {
        sample.with_cloud(|cloud| {
            let (control, limit) = (&Control::new(2), cloud.metric().limit(sample.radius(cloud, rank)));
            let index = Index::new(cloud, |point| point % 7 != 3, algorithm, control).unwrap();
            let mut found = index.pairs(cloud, limit, &AllPairs(index.shape()), control).unwrap().concat();
            found.sort_unstable();
            let points = || (0..cloud.len() as u32).filter(|point| point % 7 != 3);
            let pairs = points().flat_map(|a| points().filter(move |b| a <= *b).map(move |b| [a, b]));
            let between = |[a, b]: &[u32; 2]| cloud.metric().norm().between(cloud.row(*a as usize), cloud.row(*b as usize));
            assert_eq!(found, pairs.filter(|pair| between(pair) <= limit).collect::<Vec<_>>());
        });
    }

    #[test]
    fn the_dynamic_index_follows_its_points(sample in clouds(), rank in 0..200usize) {
        sample.with_cloud(|cloud| {
            let (control, norm, store) = (&Control::new(2), cloud.metric().norm(), Store::new(cloud));
            let limit = cloud.metric().limit(sample.radius(cloud, rank));
            let points = Weighed { store: &store, mass_of: &|_| 1, is_sought: &|slot| slot % 3 > 0 };
            let mut index = Dynamic::new(points, &[], Crowding { norm, limit, mass: 3 }, control).unwrap();
            let (mut is_live, mut random) = (vec![false; cloud.len()], Random::new(sample.seed));
            for percent in [90, 10, 3, 60, 100] {
                let flipped = (0..cloud.len() as u32).filter(|_| random.below(100) < percent);
                let (removed, added): (Vec<_>, Vec<_>) = flipped.partition(|&slot| is_live[slot as usize]);
                removed.iter().chain(&added).for_each(|&slot| is_live[slot as usize] ^= true);
                index.update(points, &removed, &added, control).unwrap();

                let queries: Vec<_> = (0..cloud.len()).step_by(9).map(|row| cloud.row(row)).collect();
                let live = || (0..cloud.len() as u32).filter(|&slot| is_live[slot as usize]);
                let nearest = index.nearest(&store, &queries, &|slot| slot % 3 > 0, control).unwrap();
                let check = |at: usize, near: dynamic::Near| {
                    let to = |slot: u32| norm.between(queries[at], store.row(slot));
                    let mut found = near.points.to_vec();
                    for crowd in near.crowds {
                        let members: Vec<_> = crowd.members().filter(|&slot| to(slot) <= limit).collect();
                        assert_eq!(crowd.mass_near(queries[at], u64::MAX, |_| 1), members.len() as u64);
                        assert!(!members.is_empty());
                        found.extend(members);
                    }
                    for crowd in near.crowds.iter().take(1) {
                        for other in crowd.surroundings().1 {
                            let is_near = |a, b| norm.between(store.row(a), store.row(b)) <= limit;
                            assert_eq!(crowd.meets(other), crowd.members().any(|a| other.members().any(|b| is_near(a, b))));
                        }
                    }
                    found.sort_unstable();
                    assert_eq!(found, live().filter(|&slot| to(slot) <= limit).collect::<Vec<_>>());
                    assert_eq!(nearest[at], live().filter(|slot| slot % 3 > 0).map(to).fold(f64::INFINITY, f64::min));
                };
                index.search(&store, &queries, true, control, check).unwrap();
            }
        });
    }
}
