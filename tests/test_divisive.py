import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet, is_valid_linkage
from scipy.spatial.distance import cdist, squareform
from trees import METRICS, assert_same_partition, clouds, distances

import shoal
from shoal import BisectingKMeans, DivisiveClustering


def diana(D):
    """From the definition: for each two rows, the diameter of the last cluster that had both."""
    heights, waiting = np.zeros_like(D), [list(range(len(D)))]
    while waiting:
        rest, splinter = waiting.pop(), []
        diameter = D[np.ix_(rest, rest)].max()
        while len(rest) > 1:
            leads = D[np.ix_(rest, rest)].sum(axis=1) / (len(rest) - 1)
            leads -= D[np.ix_(rest, splinter)].mean(axis=1) if splinter else 0
            if splinter and leads.max() <= 0:
                break
            splinter.append(rest.pop(leads.argmax()))
        heights[np.ix_(rest, splinter)] = heights[np.ix_(splinter, rest)] = diameter
        waiting += [sorted(side) for side in (rest, splinter) if len(side) > 1]
    return heights


@pytest.mark.parametrize("metric", METRICS)
@given(clouds(150, (2, 5, 20)))
@settings(max_examples=8)
def test_diana_equals_its_definition(metric, X):
    # Outliers make the uneven splits that reuse their sums.
    X[:4] *= [[3], [10], [1e3], [1e13]]
    D = distances(X, metric)
    expected = diana(D)
    for model, given_rows in (
        (DivisiveClustering(metric=metric, p=3), X),
        (
            DivisiveClustering(metric="precomputed"),
            D,
        ),
    ):
        assert is_valid_linkage(model.fit(given_rows).linkage_matrix_)
        assert_allclose(squareform(cophenet(model.linkage_matrix_)), expected, atol=1e-14)
        last = np.sort(expected, axis=1)[:, 1]
        assert model.divisive_coefficient_ == pytest.approx(1 - last.mean() / D.max())


@given(clouds(200, ties=True))
@settings(max_examples=15)
def test_stopping_early_changes_no_cut(X):
    whole = DivisiveClustering(compute_full_tree=True).fit(X)
    for count in 1, 4, 11:
        early = DivisiveClustering(count).fit(X)
        assert_array_equal(early.labels_, whole.cut(count))
        assert_array_equal(early.cut(5), whole.cut(5))
        height = whole.distances_[-count]
        assert_array_equal(early.cut(height=height), whole.cut(height=height))
        by_height = DivisiveClustering(None, distance_threshold=height).fit(X)
        assert_array_equal(by_height.labels_, whole.cut(height=height))


def test_many_repeats_split_at_once():
    model = DivisiveClustering(3).fit(np.repeat([[0], [1]], 4000, axis=0))
    assert model.distances_[-3:].tolist() == [0, 0, 1]


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_bisecting_equals_scikit_learn_where_every_split_is_plain(strategy):
    random = np.random.default_rng(0)
    sizes = [300, 100, 250, 60, 90, 500, 120, 30]
    centers = [[a, b, c] for a in (0, 1e5) for b in (0, 1e3 + a / 99) for c in (0, 30 + b / 99)]
    X = np.repeat(centers, sizes, axis=0) + random.normal(size=(sum(sizes), 3))
    options = {"bisecting_strategy": strategy, "init": "k-means++", "n_init": 5, "random_state": 0}
    ours, theirs = (
        cls(5, **options).fit(X) for cls in (BisectingKMeans, sklearn.cluster.BisectingKMeans)
    )
    assert_same_partition(ours.labels_, theirs.labels_)
    assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@given(clouds(2000, (2, 3, 14, 40)))
@settings(max_examples=10)
def test_bisecting_reads_agree(metric, X):
    weights = np.arange(len(X)) % 3
    model = BisectingKMeans(6, metric=metric, random_state=0).fit(X, sample_weight=weights)
    assert_array_equal(model.predict(X), model.labels_)
    assert_allclose(model.transform(X), cdist(X, model.cluster_centers_, metric), atol=1e-12)
    own = model.transform(X)[np.arange(len(X)), model.labels_]
    assert_allclose(model.score_samples(X), -own, atol=1e-12)
    assert model.inertia_ == pytest.approx(weights @ own ** (2 if metric == "euclidean" else 1))


def test_bisecting_stops_when_rows_run_out():
    with pytest.warns(shoal.ConvergenceWarning, match="found 2 distinct"):
        model = BisectingKMeans(3, max_iter=10**9).fit([[0], [0], [0], [1], [1]])
    assert (sorted(model.cluster_centers_.ravel()), model.inertia_) == ([0, 1], 0)
    assert BisectingKMeans(1).fit([[0], [2]]).cluster_centers_.tolist() == [[1]]


def test_repeats_are_among_the_others_of_a_heavy_row():
    X, weights = np.array([[31.0], [6], [72]]), [3, 1, 3]
    repeated = DivisiveClustering().fit_predict(X.repeat(weights, axis=0))
    weighted = DivisiveClustering().fit(X, sample_weight=weights).labels_
    assert_array_equal(weighted.repeat(weights), repeated)
