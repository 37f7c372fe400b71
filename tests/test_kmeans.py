"""Batch k-means against scikit-learn, a naive Lloyd, and its own promises."""

import warnings

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs

import shoal

FAMILY = [shoal.KMeans, shoal.MiniBatchKMeans, shoal.OnlineKMeans]
family = pytest.mark.parametrize("cls", FAMILY)


def fit_both(X, init, weights=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sklearn.exceptions.ConvergenceWarning)
        return [
            library.KMeans(len(init), init=init, n_init=1, **options).fit(X, sample_weight=weights)
            for library in (shoal, sklearn.cluster)
        ]


def assert_same_fit(ours, theirs):
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-9, abs=1e-18)
    assert ours.n_iter_ == theirs.n_iter_


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(
        [(60, 1, 4), (900, 3, 7), (14_000, 2, 90), (2000, 21, 33), (700, 130, 40)]
    ),
    max_iter=st.sampled_from([1, 3, 300]),
    tol=st.sampled_from([0, 1e-4, 1e-2]),
    is_weighted=st.booleans(),
)
def test_given_centres_give_scikit_learns_result(seed, shape, max_iter, tol, is_weighted):
    (rows, width, k), random = shape, np.random.default_rng(seed)
    X = random.normal(size=(k, width))[random.integers(k, size=rows)] + random.normal(
        size=(rows, width)
    )
    weights = random.uniform(0.1, 3, rows) if is_weighted else None
    # Our tolerance is relative to the weighted variance.
    assert_same_fit(*fit_both(X, X[:k], weights, max_iter=max_iter, tol=0 if is_weighted else tol))


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), empty=st.integers(0, 3), max_iter=st.sampled_from([1, 2, 300]))
def test_an_empty_cluster_is_relocated_as_in_scikit_learn(seed, empty, max_iter):
    random = np.random.default_rng(seed)
    X = random.standard_t(2, size=(40, 2))
    init = X[:4] + random.normal(0, 0.01, size=(4, 2))
    init[empty] = 1e4
    assert_same_fit(*fit_both(X, init, max_iter=max_iter))


@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 1, 0], [1, 2, 0]])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_relocation_may_take_a_clusters_only_row(order, max_iter):
    X = np.array([[0.0], [0.3], [1.1], [2.5], [50]])
    assert_same_fit(*fit_both(X, np.array([[1.0], [40], [500]])[order], max_iter=max_iter))


def test_several_empty_clusters_take_the_farthest_rows():
    X = np.random.default_rng(0).normal(size=(500, 2))
    ours, theirs = fit_both(X, np.vstack([X[:3], np.full((4, 2), 99.0)]))
    # scikit-learn leaves open which of them gets which row.
    assert_allclose(*(np.sort(fit.cluster_centers_, axis=0) for fit in (ours, theirs)), atol=1e-9)


def test_spherical_k_means_matches_its_definition():
    X = np.random.default_rng(0).normal(0.3, 1, size=(800, 6))
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    centers = unit[:5]
    for _ in range(7):
        labels = (unit @ centers.T).argmax(axis=1)
        centers = np.array([unit[labels == label].sum(axis=0) for label in range(5)])
        centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    model = shoal.KMeans(5, init=X[:5], metric="cosine", max_iter=7, tol=0).fit(X)
    assert_allclose(model.cluster_centers_, centers)
    assert model.inertia_ == pytest.approx((1 - (unit @ centers.T).max(axis=1)).sum())


@family
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_reads_agree_with_the_centres(cls, metric, X):
    weights = np.arange(len(X)) % 3
    model = cls(11, metric=metric, random_state=0)
    distances = model.fit_transform(X, sample_weight=weights)
    assert_allclose(distances, cdist(X, model.cluster_centers_, metric), atol=1e-12)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_allclose(model.score_samples(X), -distances.min(axis=1), atol=1e-12)
    cost = weights @ distances.min(axis=1) ** (2 if metric == "euclidean" else 1)
    assert model.inertia_ == pytest.approx(cost)
    assert model.score(X, sample_weight=weights) == pytest.approx(-cost)
    assert model.partial_fit(X[:50]).inertia_ == pytest.approx(-model.score(X[:50]))
    assert model.transform([]).shape == (0, 11)


@family
def test_centres_are_float32_while_all_rows_are(cls, X):
    model = cls(3, random_state=0).fit(X.astype(np.float32))
    assert model.cluster_centers_.dtype == model.transform(X.astype(np.float32)).dtype == np.float32
    assert model.partial_fit(X).cluster_centers_.dtype == np.float64


@pytest.mark.parametrize("cls", FAMILY[:2])
@pytest.mark.parametrize("init", ["k-means++", "random", "random-partition"])
def test_our_seedings_find_every_cluster_of_a_grid(cls, init):
    truth = 4.5 * np.indices((7, 7)).reshape(2, -1).T
    X = make_blobs(10_000, centers=truth, random_state=0)[0]
    for seed in range(10):
        centers = cls(49, init=init, n_init=1, random_state=seed).fit(X).cluster_centers_
        assert cdist(truth, centers).min(axis=1).max() < 1


def test_mean_inertia_is_no_worse_than_scikit_learns():
    X = load_digits().data
    ours, theirs = (
        np.mean([library.KMeans(20, random_state=seed).fit(X).inertia_ for seed in range(10)])
        for library in (shoal, sklearn.cluster)
    )
    assert ours <= theirs


def test_more_starts_never_hurt_and_max_iter_is_a_limit():
    X = np.random.default_rng(0).random((500, 4))
    fits = [shoal.KMeans(12, n_init=n, max_iter=2, random_state=0).fit(X) for n in (1, 20)]
    assert fits[1].inertia_ < fits[0].inertia_
    assert [fit.n_iter_ for fit in fits] == [2, 2]


def test_a_callable_gives_the_starts(X, tmp_path):
    calls = []

    def init(rows, k, random_state):
        calls.append(random_state.permutation(len(rows))[:k])
        return rows[calls[-1]]

    model = shoal.KMeans(6, init=init, n_init=4, random_state=0).fit(X)
    assert model.inertia_ == min(shoal.KMeans(6, init=X[rows]).fit(X).inertia_ for rows in calls)
    assert len(calls) == 4
    with pytest.warns(UserWarning, match="init"):
        model.save(tmp_path / "model")
    assert_array_equal(shoal.load(tmp_path / "model").predict(X), model.labels_)


def test_an_array_of_centres_is_saved(X, tmp_path):
    shoal.KMeans(3, init=X[:3]).save(tmp_path / "model")
    assert_array_equal(shoal.load(tmp_path / "model").init, X[:3])


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
@pytest.mark.parametrize("init", [np.ones((2, 3)), np.ones((3, 2)), np.full((3, 3), np.nan), []])
def test_bad_centres_are_refused(X, call, init):
    with pytest.raises(ValueError, match="init"):
        getattr(shoal.KMeans(3, init=init), call)(X)


@family
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("value", [1, 0.1])
def test_too_few_distinct_points_stop_at_once_with_one_warning(cls, metric, value):
    X = value * np.array([[0, 1], [0, 1], [0, 1], [1, 3], [1, 3]])
    options = {} if cls is shoal.OnlineKMeans else {"max_iter": 10**12, "tol": 0}
    with pytest.warns(shoal.ConvergenceWarning, match="2 distinct points") as caught:
        model = cls(3, metric=metric, random_state=0, **options).fit(X)
    assert len(caught) == 1
    assert model.inertia_ <= (0 if metric == "euclidean" else 1e-30)


@family
def test_a_row_without_weight_gets_no_centre(cls):
    model = cls(2, random_state=0).fit([[0], [2], [1000]], sample_weight=[1, 1, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0, 2]


@family
def test_float32_close_calls_far_from_the_origin(cls):
    model = cls(2, random_state=0).fit(np.float32([[10000], [10001]]))
    rows = np.full((200_000, 1), 10000.75, dtype=np.float32)
    second = model.cluster_centers_.argmax()
    assert model.predict_one(rows[0]) == second
    assert (model.predict(rows) == second).all()
    assert (np.sort(model.transform(rows)) == [0.25, 0.75]).all()


def test_a_tie_takes_the_lower_label():
    for centers in [[-1], [1]], [[1], [-1]]:
        model = shoal.KMeans(2, init=centers).fit(centers)
        assert model.predict_one([0]) == 0
        assert not model.predict(np.zeros((100, 1))).any()


def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace():
    X = np.array([[0.1], [0.2], [0.6], [1e17], [1.1e17]])
    model = shoal.KMeans(2, init=[[0], [2.1e17]], tol=0).fit(X)
    assert model.cluster_centers_[0] == pytest.approx(0.3)


def test_a_result_too_large_for_memory_is_refused(tmp_path):
    model = shoal.KMeans(4000, init=np.arange(4000.0)[:, np.newaxis], max_iter=1)
    rows = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(10**10, 1))
    with pytest.raises(MemoryError, match=r"GiB.*chunk"):
        model.fit(model.init).transform(rows)


def test_two_centres_do_not_depend_on_the_scale_of_the_weights():
    X = 1e-30 * (
        np.random.default_rng(0).normal(size=(2000, 3)) + 8 * (np.arange(2000) % 2)[:, None]
    )
    plain, tiny = (
        shoal.KMeans(2, init=X[:2]).fit(X, sample_weight=weight).cluster_centers_
        for weight in (1, 1e-300)
    )
    assert_allclose(tiny, plain, rtol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_rows_that_are_mostly_repeats_count_with_their_weights(metric):
    random = np.random.default_rng(0)
    kinds = np.r_[random.normal(size=(59, 3)), np.zeros((1, 3))]
    X, weights = kinds[random.integers(60, size=3000)], random.integers(3, size=3000)
    model = shoal.KMeans(5, metric=metric, tol=0, random_state=0).fit(X, sample_weight=weights)
    again = shoal.KMeans(5, metric=metric, init=model.cluster_centers_, max_iter=1)
    again.fit(X, sample_weight=weights)
    assert_array_equal(model.labels_, again.labels_)
    assert_allclose(model.cluster_centers_, again.cluster_centers_, atol=1e-12)
    assert model.inertia_ == pytest.approx(again.inertia_)
    assert [it.weight for it in model.clusters_] == [it.weight for it in again.clusters_]
