import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

import shoal


def naive(X, weights, intervals, threshold):
    """Every cluster of every subspace of the unit cube, with no pruning."""
    bins, found = np.minimum(X * intervals, intervals - 1).astype(int), set()
    for size in range(1, X.shape[1] + 1):
        for axes in itertools.combinations(range(X.shape[1]), size):
            units, owners = np.unique(bins[:, axes], axis=0, return_inverse=True)
            is_dense = np.bincount(owners.ravel(), weights) > threshold * weights.sum()
            touches = np.abs(units[:, np.newaxis] - units).sum(axis=2) <= 1
            parts = connected_components(touches & is_dense & is_dense[:, np.newaxis])[1]
            for part in set(parts[is_dense]):
                rows = np.flatnonzero(parts[owners.ravel()] == part)
                ends = bins[rows][:, axes].min(axis=0), bins[rows][:, axes].max(axis=0) + 1
                found.add((axes, tuple(np.transpose(ends).flat), weights[rows].sum(), tuple(rows)))
    return found


def described(model):
    return {
        (
            each.dimensions,
            tuple(np.rint(each.ranges * model.n_intervals).flat),
            each.weight,
            tuple(each.rows),
        )
        for each in model.subspace_clusters_
    }


@given(st.integers(0, 2**32), st.integers(1, 5), st.sampled_from([2, 4, 8]), st.integers(1, 300))
@settings(max_examples=50)
def test_a_fit_and_any_chunking_equal_the_definition(seed, width, intervals, chunk):
    random = np.random.default_rng(seed)
    X = np.round(random.beta(0.7, 1.5, size=(300, width)) * 16) / 16
    weights = 1 + random.integers(random.choice([1, 3]), size=300)
    model, stream = (shoal.CLIQUE(intervals, 1 / 32, bounds=(0, 1)) for _ in range(2))
    expected = naive(X, weights, intervals, 1 / 32)
    assert described(model.fit(X, sample_weight=weights)) == expected
    stream.fit_stream(shoal.Chunk(X, weights), chunk_size=chunk)
    assert {each[:3] for each in described(stream)} == {each[:3] for each in expected}
    assert shoal.metrics.adjusted_rand_score(stream.predict(X), model.labels_) == 1


PLANTED = {(0, 7, 13): 0.25, (2, 7, 19): 0.75, (4, 5, 6): 0.5}


def planted(rows):
    random = np.random.default_rng(0)
    X, truth = random.random((rows, 20)), random.integers(-2, 3, size=rows).clip(-1)
    for label, (axes, middle) in enumerate(PLANTED.items()):
        own = np.flatnonzero(truth == label)
        X[np.ix_(own, axes)] = random.normal(middle, 0.015, size=(len(own), 3))
    return X, truth


@pytest.mark.parametrize("threshold", [0.005, 0.02])
@pytest.mark.parametrize("call", ["fit", "fit_stream"])
def test_finds_clusters_planted_in_3_of_20_dimensions(threshold, call):
    X, truth = planted(20_000)
    model = shoal.CLIQUE(10, threshold, bounds=(0, 1), max_cells=3000)
    clusters = [each for each in getattr(model, call)(X).subspace_clusters_ if each.label >= 0]
    assert {each.dimensions for each in clusters} == PLANTED.keys()
    for each in clusters:
        assert (each.ranges[:, 0] < PLANTED[each.dimensions]).all()
        assert (each.ranges[:, 1] > PLANTED[each.dimensions]).all()
    assert shoal.metrics.adjusted_rand_score(truth, model.predict(X)) > 0.9


def test_a_stream_remembers_a_bounded_number_of_cells(tmp_path):
    X, sizes = planted(5000)[0], []
    model = shoal.CLIQUE(bounds=(0, 1), max_cells=2000)
    for step in range(20):
        model.partial_fit((X + step / 20) % 1).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert max(sizes[10:]) < 1.2 * max(sizes[:10])


def test_exploding_subspaces_are_refused_and_the_model_loses_nothing():
    model = shoal.CLIQUE(bounds=(0, 1)).fit(np.random.default_rng(0).random((1000, 40)))
    with pytest.raises(ValueError, match=r"explode.*density_threshold"):
        model.partial_fit(np.zeros((1000, 40)))
    assert model.n_seen_ == 1000


def test_the_first_rows_of_a_stream_are_no_explosion():
    X, model = planted(3000)[0], shoal.CLIQUE(bounds=(0, 1))
    model.fit_stream(X[:20], chunk_size=1).partial_fit(X[20:])
    assert {
        each.dimensions for each in model.subspace_clusters_ if each.label >= 0
    } == PLANTED.keys()


def test_bounds():
    model = shoal.CLIQUE().fit([[0, 5], [2, 5]])
    assert model.bounds_.tolist() == [[0, 5], [2, 5]]
    with pytest.raises(ValueError, match=r"row 1 .*bounds"):
        model.partial_fit([[1, 5], [3, 5]])
    model = shoal.CLIQUE(4, 0.3, bounds=(0, [4, 8])).fit([[0, 9]] * 20 + [[9, 9]] * 20)
    assert [(each.dimensions, each.weight) for each in model.subspace_clusters_] == [((0,), 20)]
    for bounds in (1, 0), (0, np.inf), (0, 1, 2), (0, [1, 2, 3]), ([0, 0], [1, 2, 3]):
        with pytest.raises(ValueError, match="bounds"):
            shoal.CLIQUE(bounds=bounds).fit([[0, 0]])


def test_the_cross_of_two_projections_is_no_cluster():
    X = np.random.default_rng(0).random((8000, 6))
    X[:2000, [0, 2]], X[6000:, [1, 4]] = 0.15, 0.55
    clusters = shoal.CLIQUE(bounds=(0, 1)).fit(X).subspace_clusters_
    assert {each.dimensions for each in clusters if each.label >= 0} == {(0, 2), (1, 4)}
