import pickle

import numpy as np
import pytest
import sklearn.metrics
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal

import shoal

METRICS = [
    {"metric": "euclidean"},
    {"metric": "l1"},
    {"metric": "infinity"},
    {"metric": "minkowski", "p": 1.5},
    {"metric": "p", "p": 4},
    {"metric": "haversine"},
]
TREES = pytest.mark.parametrize("tree", [shoal.BallTree, shoal.KDTree])


def rows(count, width, dtype=float, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, (count, width)).astype(dtype)


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [2, 30])
def test_queries_are_scikit_learns(metric, dtype, width):
    width = 2 if metric["metric"] == "haversine" else width
    X, queries = rows(3000, width, dtype), rows(100, width, dtype, seed=1)
    theirs = sklearn.neighbors.BallTree(X, **metric)
    nearest, options = theirs.query(queries, 50), {"return_distance": True, "sort_results": True}
    radii = nearest[0][:, 20:22].mean(axis=1)
    within = theirs.query_radius(queries, radii, **options)
    counts = theirs.query_radius(queries, radii[0], count_only=True)
    for ours in shoal.BallTree(X, **metric), shoal.KDTree(X, **metric):
        for k in 1, 10, 50:
            distances, indices = ours.query(queries, k)
            assert_allclose(distances, nearest[0][:, :k], rtol=1e-12)
            assert_array_equal(indices, nearest[1][:, :k])
        indices, distances = ours.query_radius(queries, radii, **options)
        assert [each.tolist() for each in indices] == [each.tolist() for each in within[0]]
        assert_allclose(np.concatenate(distances), np.concatenate(within[1]), rtol=1e-12)
        assert_array_equal(ours.query_radius(queries, radii[0], count_only=True), counts)
        assert_array_equal([len(each) for each in ours.query_radius(queries, radii[0])], counts)


@TREES
def test_a_radius_includes_the_distance_that_query_returned(tree):
    index = tree([[0, 0, 0], [1, 1, 1]])
    distances, _ = index.query([[0, 0, 0]], k=2)
    assert index.query_radius([[0, 0, 0]], distances[0, 1])[0].tolist() == [0, 1]


@TREES
@pytest.mark.parametrize("width", [2, 20])
def test_repeated_points_are_quick_and_the_lowest_index_wins(tree, width):
    X = np.ones((300_000, width))
    distances, indices = tree(X).query(X, k=3)
    assert not distances.any()
    assert (indices == [0, 1, 2]).all()


@TREES
def test_a_tree_owns_its_rows_and_can_be_pickled(tree):
    X = rows(500, 2, np.float32) * 50
    index, given = tree(X, metric="geo"), X.copy()
    expected = index.query(given, k=4)
    X[:] = np.nan
    for copy in index, pickle.loads(pickle.dumps(index)):
        assert_array_equal(copy.query(given, k=4), expected)
        assert_array_equal(copy.data, given, strict=True)


@TREES
def test_queries_keep_their_shape(tree):
    index, queries = tree(rows(50, 3)), rows(12, 3).reshape(3, 4, 3)
    assert index.query(queries, k=2, return_distance=False).shape == (3, 4, 2)
    assert index.query_radius(queries, np.ones((3, 4))).shape == (3, 4)
    assert index.query_radius(queries[0], np.inf).shape == (4,)
    assert index.query(np.empty((0, 3)), k=2)[0].shape == (0, 2)
    assert index.query_radius(np.empty((0, 3)), 1).shape == (0,)


@TREES
def test_bad_arguments_are_named(tree):
    X = rows(10, 3)
    index = tree(X)
    calls = {
        "no rows": lambda: tree(X[:0]),
        "row 1 .*NaN": lambda: tree([[0], [np.nan]]),
        "range": lambda: tree(X * 1e-200),
        "metric": lambda: tree(X, metric="hamming"),
        "p must": lambda: tree(X, p=0.5),
        "latitude, longitude": lambda: tree(X, metric="geo"),
        "k must": lambda: index.query(X, k=11),
        "2 features": lambda: index.query(X[:, :2]),
        "r must": lambda: index.query_radius(X, -1),
        "r has shape": lambda: index.query_radius(X, [1, 2]),
        "sort_results": lambda: index.query_radius(X, 1, sort_results=True),
    }
    for cause, call in calls.items():
        with pytest.raises(ValueError, match=cause):
            call()


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine", "haversine"])
@pytest.mark.parametrize("width", [2, 150])
def test_pairwise_distances_are_scikit_learns(metric, width):
    width = 2 if metric == "haversine" else width
    X, Y = rows(70, width), rows(45, width, seed=1)
    X[3] = Y[4] = 0
    for others in None, Y:
        expected = sklearn.metrics.pairwise_distances(X, others, metric=metric)
        assert_allclose(shoal.pairwise_distances(X, others, metric), expected, atol=1e-12)


def test_pairwise_distances_in_other_metrics_and_types():
    X, Y = rows(20, 5), rows(9, 5, seed=1)
    expected = sklearn.metrics.pairwise_distances(X, Y, metric="minkowski", p=3)
    assert_allclose(shoal.pairwise_distances(X, Y, "minkowski", p=3), expected)
    quarter = shoal.pairwise_distances([[0, 30]], [[90, -70]], "geo")
    assert quarter == pytest.approx(6_371_008.8 * np.pi / 2)
    far = shoal.pairwise_distances(np.float32([[500_000], [500_001]]))
    assert_array_equal(far, np.float32([[0, 1], [1, 0]]), strict=True)
    with pytest.raises(ValueError, match="row 0 of Y"):
        shoal.pairwise_distances(X, Y * np.nan)
    with pytest.raises(MemoryError, match="GiB"):
        shoal.pairwise_distances(np.zeros((5_000_000, 1)))


def test_long_rows_keep_their_digits_where_dot_products_would_cancel():
    X = np.random.default_rng(0).normal(size=(70, 40)) + 1e8 * (np.arange(70) % 3)[:, np.newaxis]
    expected = np.linalg.norm(X[:, np.newaxis] - X, axis=2)
    assert_allclose(shoal.pairwise_distances(X), expected, rtol=1e-11)


@pytest.mark.parametrize("count", [1, 17, 130, 300])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_distances_among_long_rows_are_those_to_a_copy(count, metric):
    X = np.random.default_rng(0).normal(size=(count, 150))
    X[count // 2] = 0
    found, expected = (shoal.pairwise_distances(X, Y, metric) for Y in (None, X.copy()))
    np.fill_diagonal(expected, 0)
    assert np.array_equal(found, found.T)
    assert np.allclose(found, expected, rtol=1e-12, atol=0)
