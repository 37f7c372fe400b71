import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import shoal

METRICS = [{"metric": name} for name in ("euclidean", "manhattan", "chebyshev", "cosine", "geo")]
METRICS += [{"metric": "minkowski", "p": 3}]


@st.composite
def tied_problems(draw):
    """Whole Manhattan distances and weights, so that ties are exact."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    count = draw(st.integers(1, 90))
    X = random.integers(draw(st.integers(1, 9)), size=(count, draw(st.integers(1, 3))))
    weights = random.integers(1, draw(st.sampled_from([2, 5])), size=count)
    return X, weights, draw(st.integers(1, min(count, 6)))


def cost(distances, weights, medoids):
    return weights @ distances[:, list(medoids)].min(axis=1)


def swaps(distances, weights, medoids):
    for row, slot in itertools.product(range(len(distances)), range(len(medoids))):
        swapped = [*medoids[:slot], row, *medoids[slot + 1 :]]
        yield cost(distances, weights, swapped), swapped


def naive_pam(distances, weights, count):
    medoids = []
    for _ in range(count):
        others = (row for row in range(len(distances)) if row not in medoids)
        medoids.append(min(others, key=lambda row: cost(distances, weights, [*medoids, row])))
    while True:
        least, swapped = min(swaps(distances, weights, medoids), key=lambda swap: swap[0])
        if least >= cost(distances, weights, medoids):
            return medoids
        medoids = swapped


@pytest.mark.filterwarnings("ignore::shoal.ConvergenceWarning")
@given(tied_problems(), st.booleans())
@settings(max_examples=60)
def test_pam_equals_the_naive_one(problem, is_precomputed):
    X, weights, count = problem
    distances = shoal.pairwise_distances(X, metric="manhattan")
    metric = "precomputed" if is_precomputed else "manhattan"
    model = shoal.KMedoids(count, metric=metric, method="pam")
    model.fit(distances if is_precomputed else X, sample_weight=weights)
    expected = naive_pam(distances, weights, count)
    assert model.medoid_indices_.tolist() == expected
    assert model.inertia_ == cost(distances, weights, expected)
    assert_array_equal(model.labels_, distances[:, expected].argmin(axis=1))


@pytest.mark.filterwarnings("ignore::shoal.ConvergenceWarning")
@pytest.mark.parametrize("cls", [shoal.KMedoids, shoal.CLARA, shoal.CLARANS])
@given(problem=tied_problems())
@settings(max_examples=30)
def test_no_swap_improves_the_result_on_few_rows(cls, problem):
    X, weights, count = problem
    model = cls(count, metric="manhattan", random_state=0).fit(X, sample_weight=weights)
    distances, medoids = shoal.pairwise_distances(X, metric="manhattan"), model.medoid_indices_
    assert len(set(medoids)) == count
    assert model.inertia_ == min(least for least, _ in swaps(distances, weights, list(medoids)))


@pytest.mark.parametrize("metric", METRICS, ids=str)
@pytest.mark.parametrize("width", [2, 150])
def test_rows_and_their_matrix_give_the_same_medoids(metric, width):
    X = np.random.default_rng(0).normal(1, 9, size=(300, 2 if "geo" in metric.values() else width))
    distances = shoal.pairwise_distances(X, **metric)
    model = shoal.KMedoids(5, random_state=0, **metric).fit(X)
    given = shoal.KMedoids(5, metric="precomputed", random_state=0).fit(distances)
    assert_array_equal(given.medoid_indices_, model.medoid_indices_)
    assert_array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert_array_equal(given.predict(distances[:50]), model.labels_[:50])
    assert_allclose(given.transform(distances[:50]), model.transform(X[:50]), atol=1e-9)
    assert model.score(X) == pytest.approx(-given.inertia_)
    assert not hasattr(given, "cluster_centers_")


@pytest.mark.parametrize("cls", [shoal.CLARA, shoal.CLARANS])
def test_many_rows_come_close_to_the_exact_search(cls):
    random = np.random.default_rng(0)
    X = (
        random.normal(size=(6000, 3))
        + 3 * random.normal(size=(8, 3))[random.integers(8, size=6000)]
    )
    exact = shoal.KMedoids(8, random_state=0).fit(X).inertia_
    assert cls(8, random_state=0).fit(X).inertia_ < 1.02 * exact


def test_a_given_start_is_used_or_refused(X):
    assert shoal.KMedoids(2, init=[7, 3], max_iter=0).fit(X).medoid_indices_.tolist() == [7, 3]
    for init in [1], [1, 1], [1, 600], [-1, 2], [[1, 2]], [0.5, 2]:
        with pytest.raises(ValueError, match="init"):
            shoal.KMedoids(2, init=init).fit(X)


def test_too_few_distinct_rows_warn_once():
    with pytest.warns(shoal.ConvergenceWarning, match="2 distinct") as caught:
        model = shoal.KMedoids(3).fit([[0], [0], [0], [1], [1]])
    assert (len(caught), model.inertia_) == (1, 0)


def test_transform_checks_precomputed_distances():
    model = shoal.KMedoids(1, metric="precomputed").fit([[0, 1], [1, 0]])
    with pytest.raises(ValueError, match="NaN"):
        model.transform([[np.nan, np.nan]])
    assert model.transform([]).shape == (0, 1)
