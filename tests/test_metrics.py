import numpy as np
import pytest
import sklearn.metrics
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import shoal

labellings = st.integers(0, 30).flatmap(
    lambda size: st.tuples(*[st.lists(st.integers(-1, 3), min_size=size, max_size=size)] * 2)
)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@given(labellings, st.sampled_from(["min", "geometric", "arithmetic", "max"]))
def test_agreement_is_scikit_learns(labels, average):
    labels = np.array(labels, dtype=int)
    for name, options in [
        ("adjusted_rand_score", {}),
        ("normalized_mutual_info_score", {"average_method": average}),
    ]:
        found, expected = (
            getattr(m, name)(*labels, **options) for m in (shoal.metrics, sklearn.metrics)
        )
        assert found == pytest.approx(expected, abs=1e-12)


def test_pairs_are_counted_without_overflow():
    labels = np.arange(3_000_000)
    assert shoal.metrics.adjusted_rand_score(labels % 2, labels % 4) == pytest.approx(0.5, abs=1e-6)


def test_labels_may_be_of_any_type():
    for labels in ["b", "a", "b"], [0.5, 2, 0.5], [True, False, True], np.array([2**63, 1, 2**63]):
        assert shoal.metrics.adjusted_rand_score(labels, [1, 2, 1]) == 1


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_silhouettes_are_scikit_learns(metric, width):
    random = np.random.default_rng(0)
    X, labels = random.integers(-2, 3, size=(1111, width)), random.geometric(0.4, size=1111) - 2
    labels[0] = 99
    expected = sklearn.metrics.silhouette_samples(X, labels, metric=metric)
    assert_allclose(
        shoal.metrics.silhouette_samples(X, labels, metric=metric), expected, atol=1e-12
    )
    matrix = sklearn.metrics.pairwise_distances(X, metric=metric)
    options = {"metric": "precomputed", "sample_size": 100, "random_state": 3}
    found, expected = (
        m.silhouette_score(matrix, labels, **options) for m in (shoal.metrics, sklearn.metrics)
    )
    assert found == pytest.approx(expected)


SCORES = ["silhouette_score", "davies_bouldin_score", "calinski_harabasz_score"]


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("width", [3, 30])
def test_scores_are_scikit_learns_and_hold_far_from_the_origin(X, name, width):
    ours, theirs = getattr(shoal.metrics, name), getattr(sklearn.metrics, name)
    X, labels = np.tile(X, width // 3), X.argmax(axis=1) + 3 * (np.arange(len(X)) % 2)
    assert ours((X + 1e6).astype(np.float32), labels) == pytest.approx(theirs(X, labels))
    for rows in [[0], [0], [0]], [[0], [0], [1]], [[-1], [1], [0]]:
        assert ours(rows, [0, 0, 1]) == theirs(rows, [0, 0, 1])


@pytest.mark.parametrize("name", SCORES)
def test_bad_input_is_named(X, name):
    score, labels = getattr(shoal.metrics, name), X.argmax(axis=1)
    for bad, cause in (
        (0 * labels, "labels is 1"),
        (np.arange(600), "labels is 600"),
        (labels[1:], "599"),
    ):
        with pytest.raises(ValueError, match=cause):
            score(X, bad)
    X[5] = np.nan
    with pytest.raises(ValueError, match="row 5"):
        score(X, labels)


@pytest.mark.parametrize("criterion", ["silhouette", "elbow", "bic"])
@pytest.mark.parametrize(
    "estimator",
    [
        shoal.KMeans(random_state=0),
        shoal.KMedoids(metric="manhattan", random_state=0),
        shoal.GaussianMixture(random_state=0),
        shoal.AgglomerativeClustering(),
    ],
    ids=repr,
)
def test_select_k_finds_the_number_of_clusters(estimator, criterion):
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 3)) + 9 * random.normal(size=(5, 3))[np.arange(500) % 5]
    found = shoal.select_k(estimator, X, range(10, 0, -1), criterion=criterion)
    assert (found.k, len(found.model.clusters_), found.ks.tolist()) == (5, 5, [*range(1, 11)])
    assert np.isnan(found.scores).tolist() == [criterion == "silhouette"] + [False] * 9
    assert not hasattr(estimator, "labels_")


def test_select_k_refuses_what_it_cannot_choose(X):
    cases = [(shoal.DBSCAN(), [2], "silhouette"), (shoal.KMeans(), [1], "silhouette")]
    cases += [(shoal.KMeans(), [2, 3], "elbow"), (shoal.KMeans(), [], "bic")]
    for estimator, ks, criterion in cases:
        with pytest.raises(ValueError, match=r"n_clusters|ks|no k"):
            shoal.select_k(estimator, X, ks, criterion=criterion)


def test_select_k_passes_over_a_sample_of_one_cluster():
    X = np.vstack([np.random.default_rng(0).normal(size=(200, 2)), [1e3, 1e3]])
    selection = shoal.select_k(shoal.KMeans(random_state=0), X, [2, 3], sample_size=20)
    assert selection.k == 3
    assert np.isnan(selection.scores[0])


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_select_k_samples_as_the_silhouette_does(X, metric):
    rows = shoal.pairwise_distances(X) if metric == "precomputed" else X
    found = shoal.select_k(shoal.KMedoids(metric=metric, random_state=0), rows, [3], sample_size=50)
    options = {"metric": metric, "sample_size": 50, "random_state": 0}
    assert found.scores[0] == shoal.metrics.silhouette_score(rows, found.model.labels_, **options)
