import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shoal
from shoal.metrics import adjusted_rand_score


@given(st.integers(0, 2**32), st.integers(1, 4))
@settings(max_examples=30)
def test_one_leaf_has_scikit_learns_subclusters(seed, width):
    X, threshold = np.random.default_rng(seed).normal(size=(300, width)), 0.25 * width
    ours, theirs = (
        library.Birch(threshold=threshold, branching_factor=300, n_clusters=None).fit(X)
        for library in (shoal, sklearn.cluster)
    )
    assert_allclose(ours.subcluster_centers_, theirs.subcluster_centers_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)


def test_the_budget_bounds_the_subclusters_whatever_the_threshold(X):
    model = shoal.Birch(threshold=1e-9, max_subclusters=40).fit(X)
    assert 20 < len(model.subcluster_centers_) <= 40
    assert adjusted_rand_score(model.labels_, X.argmax(axis=1)) == 1
    assert_allclose(
        model.cluster_centers_, [X[model.labels_ == at].mean(axis=0) for at in range(3)]
    )


@pytest.mark.parametrize("library", [shoal, sklearn.cluster])
def test_an_agglomerative_estimator_lends_its_cut(X, library):
    lender = library.AgglomerativeClustering(None, distance_threshold=9, linkage="single")
    assert adjusted_rand_score(shoal.Birch(n_clusters=lender).fit_predict(X), X.argmax(axis=1)) == 1


def test_labels_can_be_left_out(X):
    model = shoal.Birch(compute_labels=False).partial_fit(X[:1]).partial_fit(X[1:]).partial_fit()
    assert not hasattr(model, "labels_")
    assert_array_equal(model.predict(X), model.fit_predict(X))


def test_too_few_subclusters_warn():
    with pytest.warns(shoal.ConvergenceWarning, match="threshold"):
        shoal.Birch(threshold=9).fit([[0], [1], [2]])


def test_the_number_of_clusters_may_be_chosen_after_the_stream(X):
    model = shoal.Birch(n_clusters=None).partial_fit(X)
    subclusters = len(model.clusters_)
    labels = model.set_params(n_clusters=3).partial_fit().predict(X)
    assert (set(labels), adjusted_rand_score(labels, X.argmax(axis=1))) == ({0, 1, 2}, 1)
    model.set_params(n_clusters=None).refresh()
    assert len({cluster.label for cluster in model.clusters_}) == subclusters


def test_a_lender_is_saved(X, tmp_path):
    model = shoal.Birch(n_clusters=sklearn.cluster.AgglomerativeClustering(4, linkage="average"))
    model.fit(X).save(tmp_path / "model")
    resumed = shoal.load(tmp_path / "model").partial_fit(X).refresh()
    assert_array_equal(resumed.predict(X), model.partial_fit(X).refresh().predict(X))


def test_steps_have_labels_even_if_the_model_keeps_none(X):
    model = shoal.Birch(compute_labels=False)
    (step,) = model.stream([X])
    assert_array_equal(step.labels, model.predict(X))
    assert model.transform([]).shape == (0, len(model.subcluster_centers_))


def test_a_new_number_of_clusters_keeps_the_clock(X):
    model = shoal.Birch(half_life=10).advance(100).set_params(n_clusters=2).refresh()
    assert model.partial_fit(X, timestamps=90).subcluster_weights_.sum() == pytest.approx(300)
