import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

import shoal

ALGORITHMS = ["auto", "ball_tree", "kd_tree", "grid", "brute"]
METRICS = [
    {"metric": "euclidean"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "minkowski", "p": 3},
    {"metric": "cosine"},
    {"metric": "haversine"},
]


def assert_is_scikit_learns(X, sample_weight=None, algorithm="auto", **parameters):
    ours = shoal.DBSCAN(algorithm=algorithm, **parameters).fit(X, sample_weight=sample_weight)
    theirs = sklearn.cluster.DBSCAN(**parameters).fit(X, sample_weight=sample_weight)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    return ours, theirs


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize(("width", "dtype"), [(2, "f"), (3, "d"), (7, "f"), (40, "d")])
def test_fit_is_scikit_learns(metric, width, dtype):
    width = 2 if metric["metric"] == "haversine" else width
    X = (make_blobs(1200, width, centers=6, random_state=width)[0] / 12).astype(dtype)
    reach = np.sort(shoal.pairwise_distances(X[:101], X.astype(float), **metric))[:, 6]
    weights = np.random.default_rng(0).uniform(0.2, 2, len(X)) if width % 2 else None
    # scikit-learn rounds float32 distances more than shoal does.
    eps = 1.01 * np.median(reach)
    expected = sklearn.cluster.DBSCAN(eps, min_samples=7, **metric)
    expected.fit(X.astype(float), sample_weight=weights)
    for algorithm in ALGORITHMS:
        model = shoal.DBSCAN(eps, min_samples=7, algorithm=algorithm, **metric)
        assert_array_equal(model.fit_predict(X, sample_weight=weights), expected.labels_)
        assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
        assert_array_equal(model.components_, X[expected.core_sample_indices_], strict=True)
        assert_array_equal(model.predict(X), model.labels_)
        assert set(model.point_types_) == {"core", "border", "noise"}


@given(
    st.lists(st.tuples(*[st.integers(0, 9)] * 2), min_size=1, max_size=150),
    st.sampled_from([1, 2, 5]),
    st.integers(1, 12),
    st.sampled_from(ALGORITHMS),
)
def test_ties_and_duplicates_are_scikit_learns_too(points, eps, min_samples, algorithm):
    assert_is_scikit_learns(
        np.array(points, float), None, algorithm, eps=eps, min_samples=min_samples
    )


def test_so_is_a_large_min_samples():
    X = make_blobs(6000, 2, centers=4, random_state=0)[0]
    assert len(assert_is_scikit_learns(X, eps=1.2, min_samples=700)[0].clusters_) > 1


def test_precomputed_dense_and_sparse():
    X = make_blobs(400, 2, centers=4, random_state=0)[0]
    dense, weights = pairwise_distances(X), np.random.default_rng(0).uniform(0.5, 2, len(X))
    frozen = dense.astype(np.float32)
    frozen.flags.writeable = False
    near = radius_neighbors_graph(X, 0.6, mode="distance")
    with_diagonal = radius_neighbors_graph(X, 0.6, mode="distance", include_self=True)
    lopsided = kneighbors_graph(X, 6, mode="distance")
    for matrix in dense, frozen, near, near.tocoo(), scipy.sparse.csc_array(near), lopsided:
        before = matrix.copy()
        assert_is_scikit_learns(matrix, weights, eps=0.4, metric="precomputed")
        assert (matrix != before).sum() == 0
    model, direct = shoal.DBSCAN(0.4, metric="precomputed").fit(dense), shoal.DBSCAN(0.4).fit(X)
    assert_array_equal(model.predict(dense[:50]), direct.labels_[:50])
    assert_array_equal(model.predict(with_diagonal), direct.labels_)
    assert_allclose(model.score_samples(dense), direct.score_samples(X), atol=1e-7)
    assert [each.size for each in model.clusters_] == [each.size for each in direct.clusters_]
    for cause, matrix in {
        "square": dense[:5],
        "Negative": -dense,
        "row 0 ": dense * np.nan,
    }.items():
        with pytest.raises(ValueError, match=cause):
            model.fit(matrix)
    with pytest.raises(ValueError, match="precomputed"):
        model.partial_fit(dense)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("width", [1, 20])
def test_float32_far_from_the_origin(algorithm, width):
    X = np.pad(np.float32([[500_000], [500_001], [500_010]]), ((0, 0), (0, width - 1)))
    assert shoal.DBSCAN(2, min_samples=2, algorithm=algorithm).fit_predict(X).tolist() == [0, 0, -1]


def test_a_huge_eps_is_one_cluster_in_linear_time():
    X = np.random.default_rng(0).random((500_000, 2))
    assert not shoal.DBSCAN(2).fit_predict(X).any()
    assert not shoal.DBSCAN(2).fit_stream(X, chunk_size=1000).live_labels_.any()
    assert not shoal.IncrementalDBSCAN(2, window=200_000).fit_stream(X).live_labels_.any()


def test_geo_across_the_date_line():
    model = shoal.DBSCAN(50, min_samples=2, metric="geo").fit([[0, 179.9999], [0, -179.9999]])
    (cluster,) = model.clusters_
    assert_allclose(np.abs(cluster.center), [0, 180], atol=1e-9)
    assert (cluster.size, cluster.extent) == (2, pytest.approx(11.12, abs=0.01))
    with pytest.raises(ValueError, match=r"row 1 .*latitude 120"):
        model.partial_fit([[0, 0], [120, 0]])
    for degrees in [52.5, 13.4], [1.3, 103.8]:
        with pytest.raises(ValueError, match="radians"):
            shoal.DBSCAN(metric="haversine").fit([degrees])


def test_predict_scores_and_types():
    X = [[0], [1], [2], [4], [6], [7], [8], [20]]
    model = shoal.DBSCAN(2, min_samples=4).fit(X)
    assert model.labels_.tolist() == [0, 0, 0, 0, 1, 1, 1, -1]
    assert "".join(kind[0] for kind in model.point_types_) == "bbcbcbbn"
    assert model.predict([[4], [4.5], [8.5]]).tolist() == [0, 1, -1]
    assert model.score_samples([[2], [5], [20]]).tolist() == [0, -1, -14]
    assert shoal.DBSCAN(0.1).fit(X).score_one([0]) == -np.inf


@pytest.mark.parametrize("size", [1, 37, 700])
def test_partial_fit_is_exact(size):
    X = make_moons(1500, noise=0.08, random_state=0)[0]
    whole = shoal.DBSCAN(0.06).fit(X)
    model = shoal.DBSCAN(0.06).fit(X[:100]).fit_stream(X[100:], chunk_size=size)
    cores = whole.core_sample_indices_
    assert adjusted_rand_score(model.live_labels_[cores], whole.labels_[cores]) == 1
    assert_array_equal(model.live_labels_ < 0, whole.labels_ < 0)
    last = slice(len(X) - len(model.labels_), None)
    assert_array_equal(model.point_types_, whole.point_types_[last])
    assert_array_equal(model.components_, X[last][model.core_sample_indices_])


@pytest.mark.parametrize("noise", [0, 100])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_suggested_eps_finds_plain_clusters(noise, scale):
    X, truth = make_blobs(2000, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    scattered = np.random.default_rng(0).uniform(-10, 22, (noise, 2))
    rows = np.vstack([X, scattered, [[1e9, 0]]]) * scale
    labels = shoal.DBSCAN(shoal.suggest_eps(rows, 8), min_samples=8).fit_predict(rows)
    assert adjusted_rand_score(labels[: len(X)], truth) > 0.9
    assert np.sum(labels[len(X) :] < 0) > 0.7 * noise


def test_suggest_eps_on_duplicates_and_too_few_rows():
    assert 0 < shoal.suggest_eps([[0]] * 9 + [[4]] * 9 + [[5]], 3) < 1
    with pytest.raises(ValueError, match="min_samples"):
        shoal.suggest_eps([[0], [1]], 5)
