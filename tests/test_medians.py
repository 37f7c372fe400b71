import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shoal


def naive(X, weights, centers, iterations):
    def assign():
        return np.abs(X[:, np.newaxis] - centers).sum(axis=2).argmin(axis=1)

    centers = centers.copy()
    for _ in range(iterations):
        labels = assign()
        for label in set(labels[weights > 0]):
            own = labels == label
            centers[label] = np.median(X[own].repeat(weights[own], axis=0), axis=0)
    return centers, assign()


@pytest.mark.filterwarnings("ignore::shoal.ConvergenceWarning")
@given(
    st.integers(0, 2**32), st.integers(6, 700), st.integers(1, 20), st.integers(1, 6), st.booleans()
)
@settings(max_examples=80)
def test_equals_the_naive_iteration(seed, rows, width, count, is_weighted):
    random = np.random.default_rng(seed)
    X = random.integers(random.choice([3, 1000]), size=(rows, width)).astype(float)
    weights = random.integers(4, size=rows) if is_weighted else np.ones(rows, int)
    weights[:count] = 1
    model = shoal.KMedians(count, init=X[:count], max_iter=12, tol=0).fit(X, sample_weight=weights)
    centers, labels = naive(X, weights, X[:count], 12)
    assert_array_equal(model.cluster_centers_, centers)
    assert_array_equal(model.labels_, labels)
    assert model.inertia_ == weights @ np.abs(X - centers[labels]).sum(axis=1)


@pytest.mark.parametrize(("clusters", "width"), [(3, 1), (5, 2), (20, 16)])
@pytest.mark.parametrize("scatter", [1e6, 1])
@pytest.mark.parametrize("call", ["fit", "fit_stream"])
def test_far_outliers_neither_drag_nor_capture_a_centre(clusters, width, scatter, call):
    random = np.random.default_rng(0)
    centers = 12 * np.arange(clusters)[:, np.newaxis] + random.normal(size=(clusters, width))
    X = centers[random.integers(clusters, size=20_000)] + random.normal(size=(20_000, width))
    X[::33] = 1e6 + scatter * random.normal(size=X[::33].shape)
    for seed in range(3):
        model = getattr(shoal.KMedians(clusters, random_state=seed, max_subclusters=1000), call)(X)
        found = model.cluster_centers_
        assert np.abs(found[found[:, 0].argsort()] - centers).max() < 2


@pytest.mark.parametrize("width", [2, 30])
def test_a_stream_finds_the_medians_of_skewed_rows(width):
    X = np.random.default_rng(0).exponential(size=(50_000, width))
    model = shoal.KMedians(1, max_subclusters=4000).fit_stream(X)
    assert_allclose(model.cluster_centers_, np.log(2), atol=0.1)
