import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from trees import assert_same_partition, clouds, distances

import shoal
from shoal import OPTICS

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero", "ignore:All reachability")


@pytest.mark.parametrize("metric", ["minkowski", "manhattan", "precomputed"])
@given(
    st.one_of(clouds(160), clouds(160, ties=True)),
    st.sampled_from([2, 5, 9, 0.1]),
    st.sampled_from([np.inf, np.inf, 2.01]),
    st.sampled_from([2, 3]),
)
@settings(max_examples=25)
def test_equals_scikit_learn(metric, X, min_samples, max_eps, p):
    options = {"min_samples": min_samples, "max_eps": max_eps, "p": p}
    # From the matrix, as scikit-learn's own two ways to a distance round differently.
    D = distances(X, "euclidean" if p == 2 and metric != "manhattan" else "minkowski")
    D = distances(X, metric) if metric == "manhattan" else D
    ours = OPTICS(metric=metric, **options).fit(D if metric == "precomputed" else X)
    theirs = sklearn.cluster.OPTICS(metric="precomputed", **options).fit(D)
    for name in "core_distances_", "reachability_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12)
    for name in "ordering_", "predecessor_", "labels_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert ours.cluster_hierarchy_.tolist() == theirs.cluster_hierarchy_.tolist()


@given(
    clouds(600, (1, 2, 5)), st.sampled_from([0, 0.01, 0.1, 0.3]), st.integers(2, 30), st.booleans()
)
@settings(max_examples=60)
def test_extraction_equals_scikit_learns(X, xi, size, corrects):
    model, size = OPTICS(min_samples=4).fit(X), min(size, len(X))
    graph = {"reachability": model.reachability_, "ordering": model.ordering_}
    options = {"xi": xi, "min_cluster_size": size, "predecessor_correction": corrects}
    expected = sklearn.cluster.cluster_optics_xi(
        **graph, predecessor=model.predecessor_, min_samples=4, **options
    )
    assert_array_equal(model.extract_xi(**options), expected[0])
    refit = OPTICS(min_samples=4, **options).fit(X)
    assert refit.cluster_hierarchy_.tolist() == expected[1].tolist()
    assert_array_equal(refit.predict(X), expected[0])
    expected = sklearn.cluster.cluster_optics_dbscan(
        **graph, core_distances=model.core_distances_, eps=size / 20
    )
    assert_array_equal(model.extract_dbscan(size / 20), expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo"])
def test_cores_cluster_as_in_dbscan_with_weights(metric):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(3000, 2)), random.integers(4, size=3000) / 2
    options = {"eps": {"euclidean": 0.1, "cosine": 2e-5, "geo": 1e4}[metric], "metric": metric}
    expected = shoal.DBSCAN(**options).fit(X, sample_weight=weights)
    model = OPTICS(cluster_method="dbscan", **options).fit(X, sample_weight=weights)
    cores = expected.core_sample_indices_
    assert_array_equal(np.flatnonzero(model.core_distances_ <= options["eps"]), cores)
    assert_same_partition(model.labels_[cores], expected.labels_[cores])
    assert not hasattr(model, "cluster_hierarchy_")


def test_new_rows_join_only_what_is_near(X):
    model = OPTICS(min_samples=20, xi=0.3).fit(X)
    assert model.predict([[20, 0, 0], [30, 0, 0]]).tolist() == [model.labels_[X[:, 0].argmax()], -1]


def test_hard_inputs():
    model = OPTICS(min_samples=2, max_eps=5).fit([[0], [1], [3]])
    assert model.core_distances_.tolist() == [1, 1, 2]
    with pytest.raises(ValueError, match="max_eps"):
        model.extract_dbscan(6)
    assert (
        OPTICS(cluster_method="dbscan").fit_predict(np.zeros((50_000, 2))).tolist() == [0] * 50_000
    )


def test_a_heavy_row_is_a_valley_as_its_repeats_are():
    X, weights = np.array([[0.0], [10], [30], [31]]), [100, 100, 50, 50]
    repeated = OPTICS().fit(X.repeat(weights, axis=0)).labels_
    model = OPTICS().fit(X, sample_weight=weights)
    assert model.labels_.tolist() == repeated[[0, 100, 200, 250]].tolist() == [0, 1, 2, 3]
    assert_array_equal(model.predict(X), model.labels_)


def test_a_mass_of_repeats_takes_no_longer():
    X = np.random.default_rng(0).integers(3, size=(200_000, 2))
    assert_same_partition(OPTICS().fit_predict(X), X @ [3, 1])


def test_a_cache_is_accepted_and_not_saved(X, tmp_path):
    shoal.OPTICS(memory=tmp_path).fit(X).save(tmp_path / "model")
    assert shoal.load(tmp_path / "model").memory is None
