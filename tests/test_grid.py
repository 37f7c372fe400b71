import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from trees import assert_same_partition

import shoal


def naive(X, weights, size, least):
    cells, owners = np.unique(np.floor(X / size), axis=0, return_inverse=True)
    is_dense = np.bincount(owners.ravel(), weights) >= least
    steps = np.abs(cells[:, np.newaxis] - cells)
    touches = (steps.max(axis=2) if X.shape[1] <= 4 else steps.sum(axis=2)) <= 1
    parts = connected_components(touches & is_dense & is_dense[:, np.newaxis])[1]
    return np.where(is_dense, parts, -1)[owners.ravel()]


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(1, 200), st.sampled_from([None, 60]))
@settings(max_examples=40)
def test_any_chunking_equals_the_definition(seed, width, chunk, half_life):
    random = np.random.default_rng(seed)
    X = np.round(random.normal(0, 0.4 + 6 / width**2, size=(250, width)), 1)
    weights, size = 1 + random.integers(3, size=250), random.choice([0.5, 1], size=width)
    model, stored = shoal.GridClustering(size, min_weight=2.75, half_life=half_life), {}
    for start in range(0, 250, chunk):
        end = min(250, start + chunk)
        model.partial_fit(X[start:end], sample_weight=weights[start:end])
        faded = weights[:end] * 0.5 ** (np.arange(end)[::-1] / (half_life or np.inf))
        labels = model.predict(X[:end])
        assert_same_partition(labels, naive(X[:end], faded, size, 2.75))
        stored |= {at: label for at, label in enumerate(model.labels_, start) if label >= 0}
    found = {cluster.label: cluster.weight for cluster in model.clusters_}
    expected = {label: faded[labels == label].sum() for label in set(labels) - {-1}}
    assert found == pytest.approx(expected)
    if half_life is None:
        assert_array_equal(model.resolve(list(stored.values())), labels[list(stored)])
        whole = shoal.GridClustering(size, min_weight=2.75).fit(X, sample_weight=weights)
        assert_same_partition(labels, whole.labels_)


def test_a_long_chunk_equals_short_ones():
    X = np.random.default_rng(0).normal(size=(100_000, 2))
    whole, parts = (shoal.GridClustering(0.03, min_weight=9) for _ in range(2))
    assert_same_partition(whole.fit_predict(X), parts.fit_stream(X).predict(X))


def test_the_heavier_side_keeps_its_label_through_a_merge_and_a_split():
    def told():
        return [(event.kind, event.cluster, event.others) for event in model.events_]

    model = shoal.GridClustering(1, min_weight=2, half_life=10)
    model.partial_fit([[0], [1], [2], [4]], sample_weight=[9, 9, 9, 99], timestamps=0)
    assert told() == [("born", 0, ()), ("born", 1, ())]
    model.partial_fit([[3]], sample_weight=3, timestamps=0)
    assert told() == [("merged", 1, (0,))]
    assert model.events_[0].weight == 129
    model.advance(10)
    assert told() == [("split", 1, (2,))]
    model.advance(30)
    assert told() == [("died", 2, ())]
    assert model.predict([[0], [4]]).tolist() == [-1, 1]


def test_cells_that_floats_cannot_count_are_refused():
    model = shoal.GridClustering(1e-9).fit([[0.0]])
    with pytest.raises(ValueError, match=r"row 1 .*cell_size"):
        model.partial_fit([[1.0], [1e9]])
    assert model.predict([[1e90]]).tolist() == [-1]
    for size in [1, 2, 3], [0], [[1]], []:
        with pytest.raises(ValueError, match="cell_size"):
            shoal.GridClustering(size).fit([[0, 0]])
