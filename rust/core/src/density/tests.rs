//! DBSCAN against its definition.

use std::any::Any;
use std::sync::Arc;

use proptest::prelude::*;

use super::rule::Rule;
use super::window::Status;
use super::*;
use crate::base::encoding::{seal, unseal};
use crate::base::{Control, Matrix, Points, Random};
use crate::distance::{Cloud, Metric, Row};
use crate::neighbors::Algorithm;
use crate::stream::{Chunk, Clock, Event, EventKind, Label, Learner, NOISE, Predictor};
use crate::testing::{algorithms, config, samples_in_any_metric};

fn window_of(model: &Dbscan) -> Arc<Window> {
    (model.predictor().unwrap() as Arc<dyn Any + Send + Sync>).downcast().unwrap()
}

/// Checks every point against all others. Returns the labels in the order of their first cores.
fn assert_is_dbscan(window: &Window, min_samples: u64) -> Vec<Label> {
    let (slots, Rule { metric, limit, .. }) = (window.slots(), window.rule);
    let are_near = |a: Row, b: Row| match a.has_no_direction() || b.has_no_direction() {
        true => limit >= 2.0,
        false => metric.norm().between(a, b) <= limit,
    };
    let rows: Vec<_> = slots.iter().map(|&slot| window.store.row(slot)).collect();
    let near =
        |a: usize| (0..rows.len()).filter(|&b| a == b || are_near(rows[a], rows[b])).collect();
    let neighbors: Vec<Vec<_>> = (0..rows.len()).map(near).collect();
    let weight = |&point: &usize| window.weights[slots[point] as usize];
    let is_core = |near: &Vec<_>| near.iter().map(weight).sum::<f64>() >= min_samples as f64;
    let (are_cores, labels): (Vec<_>, _) =
        (neighbors.iter().map(is_core).collect(), window.live_labels());

    let (mut order, mut is_reached) = (Vec::new(), vec![false; rows.len()]);
    for point in 0..rows.len() {
        assert_eq!(matches!(window.status(slots[point]), Status::Core(_)), are_cores[point]);
        let mut cores = neighbors[point].iter().filter(|&&other| are_cores[other]).peekable();
        match labels[point] {
            NOISE => assert!(cores.peek().is_none(), "point {point} is no noise"),
            label => assert!(cores.any(|&core| labels[core] == label), "point {point} is astray"),
        }
        if are_cores[point] && !is_reached[point] {
            assert!(!order.contains(&labels[point]), "a split was missed");
            order.push(labels[point]);
            let mut waiting = vec![point];
            while let Some(core) = waiting.pop() {
                if are_cores[core] && !std::mem::replace(&mut is_reached[core], true) {
                    assert_eq!(labels[core], labels[point], "a merge was missed");
                    waiting.extend(&neighbors[core]);
                }
            }
        }
    }
    order
}

fn assert_scores(window: &Window, queries: Matrix) {
    let (metric, control, mut scores) =
        (window.rule.metric, &Control::new(1), vec![0.0; queries.height]);
    window.score(queries, &mut scores, control).unwrap();
    let queries = Cloud::of(queries, metric, control).unwrap();
    let cores =
        window.slots().into_iter().filter(|&slot| matches!(window.status(slot), Status::Core(_)));
    let cores: Vec<_> = cores
        .map(|slot| window.store.row(slot))
        .filter(|core| !window.rule.isolates(*core))
        .collect();
    for (query, score) in (0..scores.len()).map(|at| queries.row(at)).zip(&scores) {
        let to = |core: &Row| {
            if core.has_no_direction() {
                1.0
            } else {
                metric.distance(query, metric.norm().between(query, *core))
            }
        };
        assert_eq!(-score, cores.iter().map(to).fold(f64::INFINITY, f64::min));
    }
}

/// Events account for every label that came or went, and describe their clusters.
fn assert_events_explain(mut labels: Vec<Label>, events: &[Event], window: &Window) {
    let clusters = window.clusters();
    for event in events {
        match event.kind {
            EventKind::Born => labels.push(event.cluster),
            EventKind::Split => labels.extend(&event.others),
            EventKind::Died => labels.retain(|label| *label != event.cluster),
            EventKind::Merged => labels.retain(|label| !event.others.contains(label)),
        }
        if let Some(cluster) = clusters.iter().find(|cluster| cluster.label == event.cluster) {
            assert_eq!(event.weight, cluster.weight);
        }
    }
    labels.sort_unstable();
    assert!(clusters.iter().map(|cluster| cluster.label).eq(labels));
}

fn model(
    metric: Metric,
    eps: f64,
    min_samples: u64,
    window: Option<usize>,
    algorithm: Algorithm,
) -> Dbscan {
    let settings = Settings { metric, eps, min_samples, window, has_ids: true, algorithm };
    Dbscan::new(settings, Clock::default()).unwrap()
}

/// Inserts, moves and deletes at random. A twin must agree, although it is saved and loaded now and
/// then, and is led to cluster afresh.
fn churn(mut model: Dbscan, min_samples: u64, rows: Matrix, most: usize, random: &mut Random) {
    let (control, mut twin, mut done) = (&Control::new(2), model.clone(), 0);
    let (is_weighted, mut labels) = (random.below(3) == 0, Vec::new());
    while done < rows.height {
        let live = model.predictor().map_or(Vec::new(), |_| window_of(&model).live_ids());
        let count = (1 + random.below(most) / (1 + random.below(4))).min(rows.height - done);
        let mut some_ids =
            || (0..count).map(|_| live[random.below(live.len())]).collect::<Vec<_>>();
        let ids = (!live.is_empty()).then(&mut some_ids).filter(|_| random.below(3) == 0);
        let weights: Vec<_> = (0..count).map(|_| (1 + random.below(6)) as f64 / 2.0).collect();
        twin.prefers_batches = random.below(3) == 0;
        let [events, twins] = match ids {
            Some(ids) if random.below(2) == 0 => {
                [&mut model, &mut twin].map(|it| it.delete(&ids, control).unwrap())
            }
            ids => {
                let (matrix, weights) =
                    (rows.slice(done..done + count), is_weighted.then_some(&weights[..]));
                let chunk = Chunk { matrix, weights, timestamps: None, ids: ids.as_deref() };
                done += count;
                [&mut model, &mut twin].map(|it| it.learn(chunk, control).unwrap().events)
            }
        };
        let window = window_of(&model);
        assert_scores(&window, rows.slice(0..done.min(9)));
        assert_events_explain(labels, &events, &window);
        labels = assert_is_dbscan(&window, min_samples);
        let told = |events: Vec<Event>| {
            events.into_iter().map(|it| (it.kind, it.cluster, it.others, it.weight))
        };
        assert!(told(events).eq(told(twins)));
        assert!(seal(&model) == seal(&twin));
        if random.below(4) == 0 {
            twin = unseal(&seal(&twin)).unwrap();
        }
    }
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn a_fit_is_dbscan_with_clusters_in_order(
        sample in samples_in_any_metric(1..400usize, prop_oneof![3 => 1..4usize, 1 => 4..40usize]),
        algorithm in algorithms(),
        (rank, min_samples) in prop_oneof![(0..12usize, 1..8u64), (0..400usize, 1..300u64)],
    ) {
        let eps = sample.with_cloud(|cloud| sample.radius(cloud, rank));
        sample.with_rows(None, |_, matrix| {
            let (mut model, weights) = (model(sample.metric, eps, min_samples, None, algorithm), sample.weights());
            let weights = sample.seed.is_multiple_of(2).then_some(&weights[..]);
            let control = &Control::new(3);
            let labels = model.fit(Chunk { matrix, weights, timestamps: None, ids: None }, control).unwrap().labels;
            let order = assert_is_dbscan(&window_of(&model), min_samples);
            assert!(order.iter().copied().eq(0..order.len() as Label));
            if sample.metric != Metric::Cosine {
                assert_eq!(labels, window_of(&model).predict(matrix, control).unwrap());
            }
        });
    }

    #[test]
    fn updates_keep_it_dbscan_in_any_metric(
        sample in samples_in_any_metric(1..250usize, prop_oneof![3 => 1..4usize, 1 => 4..20usize]),
        (rank, min_samples) in prop_oneof![3 => (0..25usize, 1..7u64), 1 => (90..200usize, 30..90u64)],
        window in prop::option::of(1..180usize),
    ) {
        let eps = sample.with_cloud(|cloud| sample.radius(cloud, rank));
        let model = model(sample.metric, eps, min_samples, window, Algorithm::Auto);
        sample.with_rows(None, |_, matrix| churn(model, min_samples, matrix, 30, &mut Random::new(sample.seed)));
    }
}

proptest! {
    #![proptest_config(config(40))]

    /// Knots of points that come and go, just about in reach of each other, with strays between.
    #[test]
    fn updates_keep_it_dbscan_among_crowds(
        seed: u64,
        (width, spread) in (1..3usize, prop::sample::select(&[0.0, 0.2, 0.6, 1.5][..])),
        min_samples in prop_oneof![2..6u64, 20..60u64],
    ) {
        let (random, mut points) = (&mut Random::new(seed), Points::zeros(width, 0));
        let mut knots = Points::zeros(width, 6);
        for row in 0..1500 {
            if row % 100 == 0 {
                knots[random.below(6)].fill_with(|| random.unit() * 7.0 / width as f64);
            }
            let (knot, spread) = (&knots[random.below(6)], if random.below(12) == 0 { 3.0 } else { spread });
            points.grow().iter_mut().zip(knot).for_each(|(x, at)| *x = at + spread * (random.unit() - 0.5));
        }
        let model = model(Metric::Euclidean, 1.0, min_samples, Some(350), Algorithm::Auto);
        churn(model, min_samples, points.as_matrix(), 70, random);
    }
}

#[test]
fn crowds_whose_boxes_are_near_split_when_their_bridge_goes() {
    let mut points = Points::new(2, vec![0.7, 0.7]);
    for (shift, step) in
        [0.0, 0.8].into_iter().flat_map(|shift| (0..64).map(move |step| (shift, step)))
    {
        points.push(&[shift + f64::from(step) / 100.0, shift + f64::from(63 - step) / 100.0]);
    }
    let (mut model, control) =
        (model(Metric::Euclidean, 1.0, 5, None, Algorithm::Auto), &Control::new(1));
    model
        .learn(
            Chunk { matrix: points.as_matrix(), weights: None, timestamps: None, ids: None },
            control,
        )
        .unwrap();
    assert_eq!(assert_is_dbscan(&window_of(&model), 5).len(), 1);
    model.delete(&[0], control).unwrap();
    assert_eq!(assert_is_dbscan(&window_of(&model), 5).len(), 2);
}
