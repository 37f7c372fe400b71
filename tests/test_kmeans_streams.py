"""Streaming k-means: its update rules, and its answers on streams that are not shuffled."""

import functools
import pickle

import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_sample_image, make_blobs

import shoal

FAMILY = [shoal.KMeans, shoal.MiniBatchKMeans, shoal.OnlineKMeans]
family = pytest.mark.parametrize("cls", FAMILY)


def pixels():
    X = load_sample_image("flower.jpg").reshape(-1, 3)[::8].astype(float)
    return X, sklearn.cluster.KMeans(16, random_state=99).fit_predict(X)


DATA = {
    "grid": lambda: make_blobs(
        20_000, centers=4 * np.indices((7, 7)).reshape(2, -1).T, random_state=0
    ),
    "unbalanced": lambda: make_blobs(
        [2000] * 3 + [100] * 5,
        centers=[[0, 0], [3, 3], [6, 0], [29, 5], [29, -5], [34, 0], [39, 5], [39, -5]],
        cluster_std=[0.3] * 3 + [1] * 5,
        random_state=0,
    ),
    "24-d": lambda: make_blobs(20_000, 24, centers=30, cluster_std=5, random_state=0),
    "digits": lambda: load_digits(return_X_y=True),
    "pixels": pixels,
}


@functools.cache
def problem(name):
    X, labels = DATA[name]()
    k = len(set(labels))
    fits = (sklearn.cluster.KMeans(k, random_state=seed).fit(X) for seed in range(5))
    return X, labels, k, np.mean([fit.inertia_ for fit in fits])


@pytest.mark.parametrize("cls", FAMILY[1:])
@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("order", ["shuffled", "by cluster", "by cluster, reversed", "by a column"])
@pytest.mark.parametrize("size", [250, 10_000])
def test_one_pass_comes_close_to_a_batch_fit_in_any_order(cls, name, order, size):
    X, labels, k, batch_inertia = problem(name)
    keys = {
        "shuffled": np.random.default_rng(0).random(len(X)),
        "by cluster": labels,
        "by cluster, reversed": -labels,
        "by a column": X[:, X.var(axis=0).argmax()],
    }
    rows = X[np.argsort(keys[order], kind="stable")]
    model = cls(k, random_state=0).fit_stream(rows, chunk_size=size)
    assert -model.score(X) / batch_inertia <= (1.03 if order == "shuffled" else 1.10)


@settings(max_examples=40)
@given(
    cuts=st.lists(st.integers(0, 3000), max_size=12),
    half_life=st.sampled_from([None, 3, 400]),
    metric=st.sampled_from(["euclidean", "cosine"]),
    has_times=st.booleans(),
)
def test_online_result_is_independent_of_the_chunks(cuts, half_life, metric, has_times):
    random = np.random.default_rng(0)
    X = np.round(random.normal(size=(3000, 3)) + np.arange(3000)[:, np.newaxis] // 300, 1)
    weights, times = random.integers(3, size=3000), np.cumsum(random.standard_t(2, 3000) + 1)

    def learned(parts):
        source = (shoal.Chunk(X[at], weights[at], times[at] if has_times else None) for at in parts)
        model = shoal.OnlineKMeans(6, half_life=half_life, metric=metric)
        events = [event for step in model.stream(source) for event in step.events]
        return pickle.dumps(model.partial_fit(X[:2], timestamps=0 if has_times else None)), repr(
            events
        )

    assert learned(np.split(np.arange(3000), sorted(cuts))) == learned([np.arange(3000)])


def test_online_is_macqueens_rule_until_it_repairs(X):
    firsts = X[np.unique(X.argmax(axis=1), return_index=True)[1]]
    model, centers, counts = shoal.OnlineKMeans(3).partial_fit(firsts), firsts.copy(), np.ones(3)
    for row in X:
        label = np.linalg.norm(centers - row, axis=1).argmin()
        counts[label] += 1
        centers[label] += (row - centers[label]) / counts[label]
        assert model.learn_one(row) == label
    assert_allclose(model.cluster_centers_, centers)


def test_mini_batches_without_reassignment_are_scikit_learns():
    X = np.random.default_rng(0).normal(size=(6000, 5))
    options = {"init": X[:9], "n_init": 1, "reassignment_ratio": 0}
    ours, theirs = (library.MiniBatchKMeans(9, **options) for library in (shoal, sklearn.cluster))
    for chunk in np.split(X, [100, 101, 130, 2000]):
        assert_array_equal(ours.partial_fit(chunk).labels_, theirs.partial_fit(chunk).labels_)
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
        assert ours.inertia_ == pytest.approx(theirs.inertia_)
    assert ours.n_steps_ == theirs.n_steps_


@family
def test_the_first_rows_are_the_centres(cls):
    model, seen = cls(3, random_state=0), []
    for chunk in [], [[0]], [[10]], [], [[20]]:
        model.partial_fit(chunk)
        seen += chunk
        assert not seen or model.cluster_centers_.tolist() == seen


@family
def test_a_heavy_centre_still_moves_in_float32(cls):
    model = cls(1, random_state=0).partial_fit(np.float32([[0]]), sample_weight=np.float32([2**24]))
    for _ in range(1000):
        model.partial_fit(np.float32([[1]]))
    assert model.cluster_centers_[0, 0] == pytest.approx(1000 / (2**24 + 1000))


@family
@pytest.mark.parametrize("size", [1, 50])
def test_a_stream_that_starts_with_duplicates_uses_every_centre(cls, size):
    rows = np.repeat([[0.1], [5], [9]], 100, axis=0)
    model = cls(3, random_state=0).fit_stream(rows, chunk_size=size)
    assert sorted(model.cluster_centers_.ravel()) == [0.1, 5, 9]


@family
def test_centres_follow_a_drift_without_changing_labels(cls):
    random = np.random.default_rng(0)
    centers, model = 20.0 * np.eye(4), cls(4, half_life=300, random_state=0)
    model.partial_fit(centers)
    labels = model.predict(centers)
    for _ in range(300):
        centers = centers + 0.1
        model.partial_fit(centers[random.integers(4, size=200)] + random.normal(size=(200, 4)))
    assert_allclose(model.cluster_centers_[labels], centers, atol=0.6)


@settings(max_examples=300)
@given(
    cls=st.sampled_from(FAMILY),
    k=st.integers(1, 6),
    metric=st.sampled_from(["euclidean", "cosine"]),
    half_life=st.sampled_from([None, 1e-3, 2, 50]),
    rows=arrays(
        float,
        st.tuples(st.integers(1, 120), st.just(3)),
        elements=st.sampled_from([0, 1, -1, 0.1, 2, 1e-90, 1e-9, 1e9, 1e9 + 1, -1e99]),
        fill=st.nothing(),
    ),
    size=st.integers(1, 60),
)
def test_awkward_streams_keep_their_weight_and_stay_finite(cls, k, metric, half_life, rows, size):
    X, weights = rows[:, :2], np.minimum(np.abs(rows[:, 2]), 1e50)
    X[0], weights[0] = 1, 1
    model = cls(k, metric=metric, half_life=half_life, random_state=0)
    model.learn_one(X[0])
    for chunk in shoal.chunks(shoal.Chunk(X, weights), size):
        model.partial_fit(chunk.X, sample_weight=chunk.sample_weight)
        assert_array_equal(model.labels_, model.predict(chunk.X))
    assert np.isfinite([[each.spread, *each.center] for each in model.clusters_]).all()
    counted = np.r_[1, weights * (X.any(axis=1) | (metric == "euclidean"))]
    faded = counted * 0.5 ** (np.arange(len(counted))[::-1] / (half_life or np.inf))
    total = sum(cluster.weight for cluster in model.clusters_)
    assert total == pytest.approx(faded.sum(), rel=1e-9, abs=1e-200)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
