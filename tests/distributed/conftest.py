import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shoal

START = np.array([[0.0, 0, 0], [3, 0, 0], [0, 3, 0], [500, 500, 500]])
# The last centre of k-means starts without rows.
ITERATIVE = {
    "k-means": lambda: shoal.KMeans(4, init=START, tol=0.01),
    "cosine": lambda: shoal.KMeans(3, init=START[1:], metric="cosine", tol=0),
    "mixture": lambda: shoal.GaussianMixture(3, means_init=START[:3], tol=0.01),
    "prior": lambda: shoal.GaussianMixture(
        3, means_init=START[:3], covariance_type="tied", prior="default", tol=0.01
    ),
    "fuzzy": lambda: shoal.FuzzyCMeans(3, init=START[:3], tol=0.05),
}


@pytest.fixture
def iterative():
    return ITERATIVE


@pytest.fixture
def frame():
    """Overlapping clusters in sorted order. The first rows have no weight."""
    random = np.random.default_rng(0)
    rows = np.repeat([[1.0, 1, 1], [5, 1, 0], [1, 5, 2]], 500, axis=0) + random.normal(
        size=(1500, 3)
    )
    weights = random.integers(3, size=1500) * (np.arange(1500) >= 100)
    return pd.DataFrame(rows, columns=["a", "b.b", "c"]).assign(w=weights, note="text")


@pytest.fixture
def assert_same():
    """Two fits agree to rounding, and go on alike."""

    def assert_same(model, expected, rows):
        assert (model.n_iter_, model.n_seen_) == (expected.n_iter_, expected.n_seen_)
        for name in (
            "inertia_",
            "covariances_",
            "weights_",
            "lower_bounds_",
            "partition_coefficient_",
        ):
            assert_allclose(getattr(model, name, 0), getattr(expected, name, 0), rtol=1e-9)
        for ours, theirs in zip(model.clusters_, expected.clusters_, strict=True):
            assert_allclose(np.hstack(ours), np.hstack(theirs), rtol=1e-9)
        scores = [each.partial_fit(rows[::50]).score_samples(rows) for each in (model, expected)]
        assert_allclose(*scores, rtol=1e-6)

    return assert_same
