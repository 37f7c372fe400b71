import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mixtures import blobs
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from skfuzzy.cluster import cmeans
from sklearn.metrics import adjusted_rand_score

import shoal
from shoal import FuzzyCMeans


def cost(model, X):
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    return (model.predict_proba(X) ** model.m * squares).sum()


@pytest.mark.filterwarnings("ignore:found . distinct")
@pytest.mark.parametrize("m", [2, 1.5, 3, 1.17, 2.6])
@given(st.integers(1, 20), st.integers(1, 9), st.integers(0, 99))
@settings(max_examples=10)
def test_matches_scikit_fuzzy_from_the_same_start(m, width, count, seed):
    X = blobs(200 + seed, width, count, 3, seed)[0].round(1)
    centers = X[:count] + np.linspace(0.01, 0.04, count)[:, np.newaxis]
    odds = cdist(centers, X) ** (-2 / (m - 1))
    theirs = cmeans(X.T, count, m, 0, 15, init=odds / odds.sum(axis=0))
    ours = FuzzyCMeans(count, m, init=centers, max_iter=15, tol=0).fit(X)
    assert_allclose(ours.cluster_centers_, theirs[0], atol=1e-8)
    assert_allclose(ours.predict_proba(X), theirs[1].T, atol=1e-8)
    assert ours.partition_coefficient_ == pytest.approx(theirs[6])


def test_weights_are_repeats_from_a_fixed_start():
    X, weights = blobs(400, 3, 3, 2)[0], np.arange(400) % 4
    weighted = FuzzyCMeans(3, init=X[:3]).fit(X, sample_weight=weights)
    repeated = FuzzyCMeans(3, init=X[:3]).fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-10)
    assert weighted.partition_coefficient_ == pytest.approx(repeated.partition_coefficient_)
    assert weighted.n_iter_ == repeated.n_iter_ < 300


def test_clusters_weigh_their_memberships():
    X = blobs(400, 3, 3, 2)[0]
    model = FuzzyCMeans(3, tol=1e-12, random_state=0).fit(X)
    for cluster, memberships in zip(model.clusters_, model.predict_proba(X).T, strict=True):
        squares = ((X - cluster.center) ** 2).sum(axis=1)
        assert cluster.weight == pytest.approx(memberships.sum())
        assert cluster.spread**2 == pytest.approx(np.average(squares, weights=memberships**2))


@pytest.mark.parametrize("m", [1 + 1e-15, 1.001, 2, 50, 1e300])
def test_memberships_are_finite_for_any_m_and_whole_on_a_centre(m):
    X = [[0], [0.1], [0.9], [1]]
    model = FuzzyCMeans(2, m, random_state=0).fit(X)
    assert_allclose(model.predict_proba([*X, [1e100]]).sum(axis=1), 1)
    assert_array_equal(model.predict_proba(model.cluster_centers_), np.eye(2))
    assert adjusted_rand_score(model.labels_, [0, 0, 1, 1]) == 1


@pytest.mark.parametrize("m", [1, 0.5, np.inf, np.nan])
def test_m_must_be_above_one(m):
    with pytest.raises(ValueError, match="m must"):
        FuzzyCMeans(2, m).fit([[0], [1]])


def test_groups_on_thirty_axes_keep_thirty_centres():
    truth = np.arange(900) % 30
    X = np.eye(30)[truth] + np.random.default_rng(0).normal(0, 0.01, size=(900, 30))
    assert adjusted_rand_score(FuzzyCMeans(30, random_state=0).fit_predict(X), truth) == 1


def test_warns_when_centres_coincide():
    for call in FuzzyCMeans.fit, FuzzyCMeans.fit_stream:
        with pytest.warns(shoal.ConvergenceWarning, match="found 1 distinct.*coincide"):
            call(FuzzyCMeans(4, random_state=0), np.random.default_rng(0).normal(size=(500, 30)))
    with pytest.warns(shoal.ConvergenceWarning, match="found 2 distinct"):
        FuzzyCMeans(3, max_iter=10**9).fit([[0], [0], [0], [1], [1]])


@pytest.mark.parametrize("chunk", [1, 100, 20_000])
@pytest.mark.parametrize(("is_sorted", "limit"), [(False, 1.005), (True, 1.05)])
def test_one_pass_comes_close_to_the_fit(chunk, is_sorted, limit):
    X, truth = blobs(20_000, 3, 6, 6)
    batch, online = FuzzyCMeans(6, random_state=0).fit(X), FuzzyCMeans(6, random_state=0)
    online.fit_stream(X[truth.argsort()] if is_sorted else X, chunk_size=chunk)
    assert cost(online, X) < limit * cost(batch, X)
    assert online.partition_coefficient_ == pytest.approx(batch.partition_coefficient_, abs=0.05)


def test_a_centre_waits_for_rows_that_have_paused():
    random = np.random.default_rng(0)
    both = random.normal(size=(2000, 2)) + 100 * (np.arange(2000) % 2)[:, np.newaxis]
    model = FuzzyCMeans(2, half_life=200, random_state=0).fit(both)
    paused = model.predict_one([100, 100])
    model.fit_stream(random.normal(size=(2500, 2)), chunk_size=50)
    assert_allclose(model.cluster_centers_[paused], 100, atol=1)
