import itertools
import pickle
import threading

import numpy as np
import pytest
import scipy.cluster.hierarchy as scipy_trees
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import kneighbors_graph
from trees import METRICS, assert_same_partition, clouds, distances

import shoal
from shoal import AgglomerativeClustering, linkage

PLAIN = ["single", "complete", "average", "weighted"]
every_method = pytest.mark.parametrize("method", [*PLAIN, "ward", "centroid", "median"])


def assert_same_tree(found, expected):
    assert_array_equal(found[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert_allclose(found[:, 2], expected[:, 2], rtol=1e-9, atol=1e-14)


@every_method
@given(clouds(700))
@settings(max_examples=20)
def test_equals_scipy_from_rows_and_from_distances(method, X):
    expected = scipy_trees.linkage(X, method)
    assert_same_tree(linkage(X, method), expected)
    assert_same_tree(linkage(pdist(X), method), expected)
    assert_same_tree(linkage(squareform(pdist(X)), method, "precomputed"), expected)


@pytest.mark.parametrize("method", PLAIN)
@pytest.mark.parametrize("metric", [*METRICS, "haversine", "geo"])
@given(clouds(widths=(2, 6, 20)))
@settings(max_examples=4)
def test_equals_scipy_in_every_metric(method, metric, X):
    X = X[:, :2] / 20 if metric in ("haversine", "geo") else X
    expected = scipy_trees.linkage(squareform(distances(X, metric), checks=False), method)
    assert_same_tree(linkage(X, method, metric, p=3), expected)


def gap(method, X, a, b):
    """The distance between two clusters, each a list of rows and their shares in it."""
    (ours, own), (theirs, other) = a, b
    pairs = np.linalg.norm(X[ours, np.newaxis] - X[theirs], axis=2)
    apart = np.linalg.norm(own @ X[ours] - other @ X[theirs])
    ward = apart * (2 / (1 / len(ours) + 1 / len(theirs))) ** 0.5
    known = {"single": pairs.min(), "complete": pairs.max(), "ward": ward}
    return known.get(method, own @ pairs @ other if method in PLAIN else apart)


@every_method
@given(clouds(40, (1, 2, 14), ties=True), st.booleans())
@settings(max_examples=12)
def test_among_ties_every_merge_is_of_a_nearest_pair(method, X, is_condensed):
    living = {row: ([row], np.ones(1)) for row in range(len(X))}
    for node, (a, b, height, size) in enumerate(linkage(pdist(X) if is_condensed else X, method)):
        least = min(gap(method, X, *pair) for pair in itertools.combinations(living.values(), 2))
        a, b = living.pop(a), living.pop(b)
        assert (height, gap(method, X, a, b)) == pytest.approx((least, least), abs=1e-7)
        share = 0.5 if method in ("weighted", "median") else len(a[0]) / size
        living[len(X) + node] = (a[0] + b[0], np.r_[a[1] * share, b[1] * (1 - share)])


@every_method
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_weights_are_repeats(method, metric):
    X, weights = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 4
    form = distances if metric == "precomputed" else np.asarray
    model = AgglomerativeClustering(5, linkage=method, metric=metric)
    weighted, tree = model.fit(form(X), sample_weight=weights).labels_, model.linkage_matrix_
    assert scipy_trees.is_valid_linkage(tree)
    assert_array_equal(weighted, model.predict(form(X)))
    assert_same_partition(weighted.repeat(weights), model.fit_predict(form(X.repeat(weights, 0))))
    assert_allclose(tree[-149:, 2], model.distances_[-149:])


@pytest.mark.parametrize("method", ["ward", "single", "complete", "average"])
@pytest.mark.parametrize("neighbors", [None, 2, 8])
@pytest.mark.filterwarnings("ignore:.*connected components")
@given(clouds(150, (2, 5)))
@settings(max_examples=6)
def test_equals_scikit_learn(method, neighbors, X):
    options = {"linkage": method, "connectivity": neighbors and kneighbors_graph(X, neighbors)}
    ours = AgglomerativeClustering(4, **options).fit(X)
    theirs = sklearn.cluster.AgglomerativeClustering(4, compute_distances=True, **options).fit(X)
    assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert_allclose(ours.distances_, theirs.distances_)
    assert_same_partition(ours.labels_, theirs.labels_)
    assert ours.n_connected_components_ == theirs.n_connected_components_
    options |= {"n_clusters": None, "distance_threshold": np.mean(ours.distances_[-7:-5])}
    theirs = sklearn.cluster.AgglomerativeClustering(**options).fit(X)
    assert_same_partition(AgglomerativeClustering(**options).fit_predict(X), theirs.labels_)
    assert_same_partition(ours.cut(height=options["distance_threshold"]), theirs.labels_)


@every_method
def test_a_complete_graph_constrains_nothing(method, X):
    X = X[:80] + np.random.default_rng(0).normal(size=(80, 3))
    model = AgglomerativeClustering(linkage=method, connectivity=lambda X: np.ones((80, 80)))
    assert_same_tree(model.fit(X).linkage_matrix_, linkage(X, method))


def test_a_sparse_graph_is_saved_and_a_broken_one_is_joined(X, tmp_path):
    with pytest.warns(UserWarning, match="3 connected components"):
        model = AgglomerativeClustering(3, connectivity=kneighbors_graph(X, 10)).fit(X)
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model")
    assert (loaded.connectivity != model.connectivity).nnz == 0
    assert_array_equal(loaded.children_, model.children_)


def test_cuts_equal_fits_and_change_nothing(X):
    model = AgglomerativeClustering(3).fit(X)
    for count in 1, 7, len(X):
        assert_array_equal(model.cut(count), AgglomerativeClustering(count).fit_predict(X))
    assert (model.n_clusters_, len(set(model.labels_))) == (3, 3)
    for arguments in {}, {"n_clusters": 2, "height": 1}, {"n_clusters": 601}:
        with pytest.raises(ValueError, match="n_clusters"):
            model.cut(**arguments)


BAD = [
    (np.ones(4), {}, "condensed"),
    ([1, -1, 1], {}, "Negative"),
    ([1, np.nan, 1], {}, "NaN at entry 1"),
    ([[0, np.inf], [np.inf, 0]], {"metric": "precomputed"}, "inf at row 0, column 1"),
    ([[1, 0], [0, 0], [0, 1]], {"metric": "cosine"}, "row 1 of X is zero"),
    ([], {}, "empty"),
    (np.ones((2, 3)), {"metric": "precomputed"}, "square"),
    ([[0, 1], [2, 0]], {"metric": "precomputed"}, "symmetric"),
    (np.eye(3), {"method": "ward", "metric": "cosine"}, "ward linkage needs"),
    (np.eye(3), {"method": "best"}, "method"),
]


@pytest.mark.parametrize(("X", "options", "cause"), BAD)
def test_bad_input_names_its_cause(X, options, cause):
    with pytest.raises(ValueError, match=cause):
        linkage(X, **options)


def test_a_matrix_too_large_is_refused_up_front():
    with pytest.raises(MemoryError, match=r"GiB.*ward"):
        linkage(np.random.default_rng(0).random((2_000_000, 1)), "average")


@pytest.mark.parametrize(
    "model",
    [
        AgglomerativeClustering(metric="precomputed", linkage="average"),
        shoal.DivisiveClustering(metric="precomputed"),
        shoal.HDBSCAN(metric="precomputed"),
        shoal.OPTICS(metric="precomputed"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_precomputed_matrix_is_read_and_left_alone(model, X):
    X = X + np.random.default_rng(0).normal(0, 0.01, X.shape)
    matrix = distances(X)
    matrix.flags.writeable = False
    labels = model.fit_predict(matrix)
    assert_array_equal(model.predict(matrix[:50]), labels[:50])
    assert_array_equal(type(model)(**model.get_params() | {"metric": "l2"}).fit_predict(X), labels)


@pytest.mark.parametrize(
    "model",
    [
        *(AgglomerativeClustering(linkage=name) for name in ("single", "ward", "median")),
        shoal.HDBSCAN(3, min_samples=1),
        shoal.OPTICS(min_samples=2),
    ],
    ids=repr,
)
def test_a_deep_tree_builds_saves_and_frees_on_a_small_stack(model):
    X = (np.arange(50_000.0)[:, np.newaxis] ** 2 + [0, 0.01, 0.02]).reshape(-1, 1)
    found, previous = [], threading.stack_size(256 * 1024)
    work = lambda: found.append(pickle.loads(pickle.dumps(model.fit(X))).predict(X[:3]))  # noqa: E731
    try:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(previous)
    assert found[0].tolist() == [0, 0, 0]


@every_method
@pytest.mark.parametrize("X", [np.zeros((3000, 2)), np.eye(300), np.zeros((1, 2))], ids=len)
def test_equal_distances_take_no_longer(method, X):
    heights = linkage(X, method)[:, 2]
    assert len(heights) == len(X) - 1
    assert_allclose(heights[:1], 2**0.5 * X.max())


def test_distances_may_round_below_zero():
    D = np.array([[-1e-7, -1e-7, 1], [-1e-7, 0, 1], [1, 1, -1e-7]], dtype=np.float32)
    assert_allclose(linkage(D, "average", "precomputed")[:, 2], [1e-7, 1], rtol=1e-6)


def test_ward_keeps_its_pace_when_one_pair_merges_at_a_time():
    X = np.logspace(0, 3, 200_000)[:, np.newaxis]
    assert_allclose((linkage(X, "ward")[:, 2] ** 2).sum() / 2, X.var() * len(X))


@pytest.mark.parametrize("spread", [1, 1e4, 1e30])
def test_ward_of_long_rows_merges_the_cheapest_pair_at_any_weights(spread):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(60, 50)), spread ** random.random(60)
    X[:20] = X[20:40] + 1e-6 * random.normal(size=(20, 50))
    tree = shoal.AgglomerativeClustering().fit(X, sample_weight=weights).linkage_matrix_
    clusters = dict(enumerate(zip(X, weights, strict=True)))
    for node, (a, b, height, _) in enumerate(tree, len(X)):
        means, masses = map(np.array, zip(*clusters.values(), strict=True))
        costs = (
            pdist(means, "sqeuclidean")
            * 2
            / pdist(1 / masses[:, np.newaxis], lambda a, b: a[0] + b[0])
        )
        assert height == pytest.approx(costs.min() ** 0.5, rel=1e-6)
        (x, v), (y, w) = clusters.pop(a), clusters.pop(b)
        clusters[node] = (v * x + w * y) / (v + w), v + w


def test_ward_ends_when_its_costs_underflow():
    X = np.random.default_rng(0).integers(0, 2, (150, 13)) * 1e-100
    model = AgglomerativeClustering().fit(X, sample_weight=np.full(150, 1e-150))
    assert set(model.labels_) == {0, 1}


@pytest.mark.parametrize("method", ["single", "ward"])
def test_float32_rows_whose_differences_overflow(method):
    X = (np.random.default_rng(0).uniform(-1, 1, (40, 3)) * 3e38).astype(np.float32)
    assert_same_tree(linkage(X, method), scipy_trees.linkage(X.astype(float), method))


def test_zeros_of_either_sign_are_repeats():
    X = np.round(np.random.default_rng(0).normal(0, 0.1, (300_000, 20)))
    assert np.count_nonzero(linkage(X, "centroid")[:, 2]) == len(np.unique(X[X.any(1)] + 0, axis=0))
