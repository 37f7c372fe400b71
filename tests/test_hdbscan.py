import itertools

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from trees import METRICS, assert_same_partition, clouds, distances

from shoal import HDBSCAN

any_cloud = st.one_of(clouds(600), clouds(600, ties=True))


def mutual_reachability(D, min_samples, alpha=1):
    cores = np.sort(D, axis=1)[:, min_samples - 1]
    return np.maximum(D / alpha, np.maximum.outer(cores, cores))


@pytest.mark.parametrize("metric", [*METRICS, "geo", "precomputed"])
@given(any_cloud, st.sampled_from([1, 2, 5, 11]), st.sampled_from([1, 1, 0.7, 30]), st.data())
@settings(max_examples=25)
def test_the_tree_is_minimal(metric, X, min_samples, alpha, data):
    X = {"geo": X[:, [0, -1]], "cosine": np.c_[X, X[:, 0] + 0.5]}.get(metric, X)
    D = distances(X, "euclidean" if metric == "precomputed" else metric)
    algorithm = data.draw(st.sampled_from(["auto", "auto", "ball_tree", "kd_tree", "brute"]))
    options = {"metric": metric, "metric_params": {"p": 3}, "algorithm": algorithm}
    model = HDBSCAN(min_samples=min_samples, alpha=alpha, **options)
    tree = model.fit(D if metric == "precomputed" else X).minimum_spanning_tree_
    reach = mutual_reachability(D, min_samples, alpha)
    assert_allclose(tree[:, 2], linkage(squareform(reach, checks=False))[:, 2], atol=1e-12)
    assert_allclose(tree[:, 2], reach[*tree[:, :2].astype(int).T], atol=1e-12)
    assert_allclose(model.core_distances_, reach.diagonal(), atol=1e-12)


def naive_clusters(reach, size):
    """From the definition: each cluster's rows, birth, stability and children."""
    # Components change only at these.
    heights = np.r_[reach.diagonal(), linkage(squareform(reach, checks=False))[:, 2]]

    def grow(rows, birth):
        cluster = {"rows": rows, "birth": birth, "stability": 0, "children": []}
        last = 1 / birth
        for height in np.intersect1d(reach[np.ix_(rows, rows)], heights)[::-1]:
            level = 1 / height if height else np.inf
            cluster["stability"] += len(rows) * (level - last)
            parts = connected_components(reach[np.ix_(rows, rows)] < height)[1]
            heavy = [rows[parts == at] for at in set(parts) if (parts == at).sum() >= size]
            if len(heavy) != 1:
                cluster["children"] = [grow(part, height) for part in heavy]
                break
            rows, last = heavy[0], level
        return cluster

    return grow(np.arange(len(reach)), np.inf)


def most_stable(cluster):
    """The total stability and the rows of the best clusters below this one."""
    total, chosen = 0, []
    for child in cluster["children"]:
        below, theirs = most_stable(child)
        total += max(below, child["stability"])
        chosen += theirs if below > child["stability"] else [child["rows"]]
    return total, chosen


@given(st.one_of(clouds(70), clouds(90, ties=True)), st.integers(2, 6), st.integers(1, 5))
@settings(max_examples=60)
def test_equals_the_definition_in_any_order(X, size, min_samples):
    expected = np.full(len(X), -1)
    tree = naive_clusters(mutual_reachability(distances(X), min_samples), size)
    for label, rows in enumerate(most_stable(tree)[1]):
        expected[rows] = label
    model, order = HDBSCAN(size, min_samples), np.random.default_rng(0).permutation(len(X))
    assert_same_partition(model.fit_predict(X), expected)
    assert_array_equal(model.predict(X), model.labels_)
    scores = np.c_[model.probabilities_, model.outlier_scores_]
    assert 0 <= scores.min() <= scores.max() <= 1
    assert_same_partition(model.fit_predict(X[order]), expected[order])
    assert_array_equal(np.c_[model.probabilities_, model.outlier_scores_], scores[order])


def undo_splits(cluster, chosen, epsilon):
    """The chosen clusters, or the highest below the root that split below epsilon."""
    found = []
    for child in cluster["children"]:
        is_chosen = any(rows is child["rows"] for rows in chosen)
        splits_low = any(each["birth"] < epsilon for each in child["children"])
        found += [child["rows"]] if is_chosen or splits_low else undo_splits(child, chosen, epsilon)
    return found


@given(clouds(80, (1, 2, 3)), st.sampled_from([0.3, 0.6, 1, 2]))
@settings(max_examples=40)
def test_epsilon_undoes_low_splits(X, epsilon):
    expected, tree = np.full(len(X), -1), naive_clusters(mutual_reachability(distances(X), 2), 3)
    for label, rows in enumerate(undo_splits(tree, most_stable(tree)[1], epsilon)):
        expected[rows] = label
    assert_same_partition(HDBSCAN(3, 2, epsilon).fit_predict(X), expected)


def test_epsilon_bounds_a_single_cluster():
    model = HDBSCAN(3, 1, 5, allow_single_cluster=True)
    assert model.fit_predict([[0], [1], [2], [6], [7], [8], [20]]).tolist() == [0] * 6 + [-1]


OPTIONS = [
    {},
    {"cluster_selection_method": "leaf"},
    {"max_cluster_size": 30},
    {"allow_single_cluster": True},
    {"allow_single_cluster": True, "max_cluster_size": 50},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@given(clouds(widths=(1, 2, 3, 14)))
@settings(max_examples=15)
def test_equals_scikit_learn_where_no_heights_tie(options, X):
    options = options | {"min_samples": 1, "store_centers": "both", "copy": True}
    ours, theirs = HDBSCAN(**options).fit(X), sklearn.cluster.HDBSCAN(**options).fit(X)
    assert_same_partition(ours.labels_, theirs.labels_)
    firsts = np.unique(ours.labels_, return_index=True)[1][int(-1 in ours.labels_) :]
    assert_array_equal(firsts, np.sort(firsts))
    assert_same_partition(ours.dbscan_clustering(0.7, 3), theirs.dbscan_clustering(0.7, 3))
    assert_allclose(ours.probabilities_, theirs.probabilities_)
    assert_allclose(ours.centroids_, theirs.centroids_[theirs.labels_[firsts]])
    for label, first in enumerate(firsts):
        # Rows can tie as medoids.
        pulls = ours.probabilities_ * (ours.labels_ == label)
        medoids = ours.medoids_[label], theirs.medoids_[theirs.labels_[first]]
        assert_allclose(*(pulls @ np.linalg.norm(X - medoid, axis=1) for medoid in medoids))


@given(clouds(200))
@settings(max_examples=10)
def test_scores_follow_from_the_condensed_tree(X):
    model = HDBSCAN(4).fit(X)
    tree = model.condensed_tree_
    rows = np.sort(tree[tree["child"] < len(X)], order="child")
    peaks = {
        parent: tree["lambda_val"][tree["parent"] == parent].max() for parent in tree["parent"]
    }
    for parent, child, _, size in np.sort(tree[tree["child"] >= len(X)], order="child")[::-1]:
        peaks[parent] = max(peaks[parent], peaks[child])
        assert size == tree["child_size"][tree["parent"] == child].sum()
    expected = 1 - rows["lambda_val"] / [peaks[parent] for parent in rows["parent"]]
    assert_allclose(model.outlier_scores_, expected, atol=1e-12)
    assert model.cluster_persistence_.shape == (model.labels_.max() + 1,)
    assert ((model.cluster_persistence_ > 0) & (model.cluster_persistence_ <= 1)).all()


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@given(clouds(200, (2, 14)), st.integers(1, 7))
@settings(max_examples=15)
def test_weights_are_repeats(metric, X, min_samples):
    weights, form = np.arange(len(X)) % 7, distances if metric == "precomputed" else np.asarray
    weighted, repeated = (HDBSCAN(5, min_samples, metric=metric) for _ in range(2))
    weighted.fit(form(X), sample_weight=weights)
    repeated.fit(form(X.repeat(weights, axis=0)))
    assert_same_partition(weighted.labels_.repeat(weights), repeated.labels_)
    assert_array_equal(weighted.predict(form(X)), weighted.labels_)
    for name in "probabilities_", "outlier_scores_", "core_distances_":
        assert_allclose(getattr(weighted, name).repeat(weights), getattr(repeated, name))


def test_memberships_agree_with_labels_and_fade_with_distance(X):
    model = HDBSCAN(20).fit(X)
    soft = model.predict_proba(X)
    assert_array_equal(soft.argmax(axis=1), model.labels_)
    assert_allclose(soft.sum(axis=1), model.probabilities_)
    path = np.linspace([20, 0, 0], [200, 0, 0], 50)
    assert (np.diff(model.predict_proba(path).sum(axis=1)[1:]) < 0).all()
    assert model.predict(path)[[0, -1]].tolist() == [model.labels_[X[:, 0].argmax()], -1]
    assert HDBSCAN(400).fit(X).predict_proba(X).shape == (600, 0)


def test_centres_exist_only_when_asked_for(X):
    assert not hasattr(HDBSCAN(store_centers="centroid").fit(X), "medoids_")
    with pytest.raises(ValueError, match="store_centers"):
        HDBSCAN(store_centers="both", metric="precomputed").fit(distances(X))


def test_hard_inputs():
    assert HDBSCAN(2).fit([[0], [1], [3]]).core_distances_.tolist() == [1, 1, 2]
    model = HDBSCAN(3, 2).fit([[0]] * 3 + [[9]] * 3)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert (model.probabilities_.tolist(), model.outlier_scores_.tolist()) == ([1] * 6, [0] * 6)
    for order in map(list, itertools.permutations(range(7))):
        labels = HDBSCAN(3, 1).fit_predict(np.array([[0], [1], [2], [5], [8], [9], [10]])[order])
        assert labels[np.argsort(order)].tolist() in (
            [0, 0, 0, -1, 1, 1, 1],
            [1, 1, 1, -1, 0, 0, 0],
        )
    with pytest.raises(ValueError, match="min_samples=5"):
        HDBSCAN().fit([[0], [1]])


@pytest.mark.parametrize("width", [2, 6, 20])
def test_a_mass_of_repeats_takes_no_longer(width):
    X = np.repeat(np.eye(2, width), 60_000, axis=0)
    assert np.bincount(HDBSCAN().fit_predict(X)).tolist() == [60_000] * 2


def test_fractions_of_weight_add_up():
    X = np.repeat([[0.0], [5.0]], 50, axis=0)
    model = HDBSCAN(5).fit(X, sample_weight=np.full(100, 0.1))
    assert not model.core_distances_.any()
    assert model.labels_.tolist() == [0] * 50 + [1] * 50
