"""What the tests of hierarchies share."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.distance import pdist, squareform

import shoal

# Our name and power, and SciPy's name and options.
METRICS = {
    "euclidean": ("euclidean", {}),
    "manhattan": ("cityblock", {}),
    "chebyshev": ("chebyshev", {}),
    "cosine": ("cosine", {}),
    "minkowski": ("minkowski", {"p": 3}),
}


@st.composite
def clouds(draw, most=300, widths=(1, 2, 3, 5, 9, 14, 40), ties=False):
    """Uneven clusters. With `ties` they are on a coarse grid, and full of repeats."""
    random = np.random.default_rng(draw(st.integers(0, 9999)))
    rows, width = draw(st.integers(12, most)), draw(st.sampled_from(widths))
    truth = random.integers(4, size=rows)
    X = random.normal(size=(rows, width)) * random.uniform(0.3, 1.5, 4)[truth, np.newaxis]
    X += random.normal(0, 4, size=(4, width))[truth]
    return np.round(X / width**0.5) if ties else X


def distances(X, metric="euclidean"):
    if metric not in METRICS:
        return shoal.pairwise_distances(X, metric=metric)
    name, options = METRICS[metric]
    return squareform(pdist(X, name, **options))


def assert_same_partition(labels, expected):
    np.testing.assert_array_equal(np.equal(labels, -1), np.equal(expected, -1))
    ours, theirs = np.asarray(labels).tolist(), np.asarray(expected).tolist()
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))
