import numpy as np
import pytest
from mixtures import blobs, every_kind, matrices
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import shoal
from shoal import GaussianMixture


@every_kind
@pytest.mark.parametrize("chunk", [1, 50, 5000])
@pytest.mark.parametrize(("width", "count", "spread"), [(2, 6, 3), (8, 4, 0.7)])
def test_one_pass_comes_close_to_batch_em(kind, chunk, width, count, spread):
    X, _ = blobs(25_000, width, count, spread)
    batch, online = (GaussianMixture(count, covariance_type=kind, random_state=0) for _ in "ab")
    assert online.fit_stream(X, chunk_size=chunk).score(X) > batch.fit(X).score(X) - 0.02


@every_kind
@pytest.mark.parametrize("chunk", [3, 1000, 40_000])
@pytest.mark.parametrize(("width", "spread"), [(2, 40), (30, 3)])
def test_components_that_come_late_are_found(kind, chunk, width, spread):
    X, truth = blobs(40_000, width, 5, spread, seed=1)
    model = GaussianMixture(5, covariance_type=kind, random_state=0)
    model.fit_stream(X[truth.argsort()], chunk_size=chunk)
    assert adjusted_rand_score(model.predict(X), truth) > 0.99
    assert_allclose(np.sort(model.weights_), np.sort(np.bincount(truth)) / len(X), atol=0.02)


@every_kind
def test_a_rare_late_component_is_found(kind):
    X, _ = blobs(30_000, 3, 2, 10)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X[:15_000])
    X[15_000::100] = np.random.default_rng(0).normal(1e9, 1, size=(150, 3))
    model.fit_stream(X[15_000:], chunk_size=20)
    assert model.clusters_[model.predict_one([1e9] * 3)].weight == pytest.approx(150)
    assert np.linalg.eigvalsh(matrices(model)).max() < 5


@every_kind
@pytest.mark.parametrize("prior", [None, "default"])
def test_drift_is_followed_under_the_same_labels(kind, prior):
    random, time = np.random.default_rng(0), np.arange(30_000)[:, np.newaxis]
    X = random.normal(size=(30_000, 2)) + [0, 8] * (time % 2) + [1e-3, 0] * time
    model = GaussianMixture(2, covariance_type=kind, half_life=300, prior=prior, random_state=0)
    labels = np.concatenate([step.labels for step in model.stream(X, chunk_size=100)])
    assert adjusted_rand_score(labels, time.ravel() % 2) > 0.999
    assert_allclose(model.means_[labels[:2]], [[29.6, 0], [29.6, 8]], atol=0.3)


@every_kind
@pytest.mark.parametrize("chunk", [1, 500])
def test_a_starved_component_keeps_its_shape(kind, chunk):
    random = np.random.default_rng(0)
    rows = lambda count, at: random.normal(at, 1, size=(count, 2))  # noqa: E731
    model = GaussianMixture(2, covariance_type=kind, half_life=200, random_state=0)
    starved = model.fit(np.vstack([rows(500, 0), rows(500, 30)])).predict_one([30, 30])
    for _ in range(3):
        model.fit_stream(np.vstack([rows(5000, 0), rows(1, 30)]), chunk_size=chunk)
        assert 0.3 < np.linalg.eigvalsh(matrices(model)).min() < 3
        assert model.predict_one([30, 30]) == starved


@pytest.mark.parametrize("make", [GaussianMixture, shoal.FuzzyCMeans])
def test_short_and_uneven_streams_have_exact_centres(make):
    centers = lambda model: sorted(each.center[0] for each in model.clusters_)  # noqa: E731
    model = make(3).fit_stream([np.reshape(x, (-1, 1)) for x in ([], [0], [10], [], [20])])
    assert centers(model) == [0, 10, 20]
    model = make(1).partial_fit(np.float32([[0]]), sample_weight=[2**24])
    model.fit_stream(np.ones((1000, 1), np.float32), chunk_size=1)
    assert centers(model) == pytest.approx([1000 / (2**24 + 1000)], rel=1e-12)
    assert centers(make(2).fit([[0], [2], [1000]], sample_weight=[1, 1, 0])) == [0, 2]


@every_kind
def test_merged_halves_come_close_to_one_fit(kind):
    X, truth = blobs(20_000, 4, 5, 5)
    make = lambda: GaussianMixture(5, covariance_type=kind, random_state=0)  # noqa: E731
    for own in truth < 2, np.arange(len(X)) % 2 == 0:
        assert (
            make().fit(X[own]).merge(make().fit(X[~own])).score(X) > make().fit(X).score(X) - 0.01
        )


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("unit", [1e3, 1e-5])
def test_late_components_are_found_whatever_the_units(kind, unit):
    random, centers = np.random.default_rng(0), np.array([[0, 0], [10, 0], [0, 30]])
    truth = np.r_[random.integers(2, size=8000), random.integers(3, size=30_000)]
    X = (centers[truth] + random.normal(size=(len(truth), 2))) * [unit, 1]
    model = GaussianMixture(3, covariance_type=kind, reg_covar=0, random_state=0)
    assert adjusted_rand_score(model.fit_stream(X, chunk_size=100).predict(X), truth) > 0.99


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_without_fading_a_light_component_is_left_as_it_is(kind):
    random = np.random.default_rng(0)
    X = np.vstack([random.normal(0, 10, (500, 20)), random.normal(100, 0.1, (15, 20))])
    model = GaussianMixture(2, covariance_type=kind, means_init=X[[0, -1]])
    label = model.fit(X, sample_weight=np.repeat([1e4, 1], [500, 15])).learn_one(X[-1])
    expected = np.vstack([X[500:], X[-1]]).var(axis=0).sum()
    assert np.trace(matrices(model)[label]) == pytest.approx(expected + 20e-6)


def test_one_row_does_not_reshuffle_a_fit():
    X = np.random.default_rng(0).standard_t(2, size=(3000, 4))
    for seed in range(5):
        assert GaussianMixture(7, random_state=seed).fit(X).partial_fit(X[:1] / 99).events_ == []
