import numpy as np
import pytest
from sklearn.datasets import make_moons

import shoal
from shoal.metrics import adjusted_rand_score


@pytest.mark.parametrize("chunk", [1, 500])
def test_finds_any_shape_amid_noise(chunk):
    X, truth = make_moons(20_000, noise=0.04, random_state=0)
    X[::20], truth[::20] = np.random.default_rng(0).uniform(-4, 5, size=(1000, 2)), -1
    model = shoal.DenStream(0.08, min_weight=5, half_life=3000).fit_stream(X, chunk_size=chunk)
    labels = model.predict(X)
    assert len(model.clusters_) == 2
    assert adjusted_rand_score(labels[truth >= 0], truth[truth >= 0]) > 0.99
    assert np.mean(labels[truth < 0] < 0) > 0.9


def test_noise_beyond_the_budget_is_dropped_and_makes_no_cluster():
    random = np.random.default_rng(0)
    X = random.uniform(-1e4, 1e4, size=(50_000, 2))
    X[::10] = random.normal(0, 0.3, size=(5000, 2))
    model = shoal.DenStream(1, max_subclusters=200).fit_stream(X, chunk_size=500)
    assert len(model.subcluster_weights_) <= 200
    assert [cluster.weight for cluster in model.clusters_] == [pytest.approx(5000, rel=0.01)]


def test_a_drifting_cluster_keeps_its_label_and_leaves_no_trail():
    X = (
        np.random.default_rng(0).normal(0, 0.3, size=(30_000, 2))
        + np.arange(30_000)[:, None] / 1000
    )
    model = shoal.DenStream(0.5, half_life=300)
    labels = np.concatenate([step.labels for step in model.stream(X, chunk_size=100)])
    assert np.mean(labels == 0) > 0.95
    assert model.predict([[30, 30], [15, 15]]).tolist() == [0, -1]


def test_eps_is_in_metres_on_the_globe():
    X = np.repeat([[0, 179.9999], [0, -179.9999], [0, 179.99]], 5, axis=0)
    model = shoal.DenStream(50, metric="geo").fit(X)
    assert model.labels_.tolist() == [0] * 10 + [1] * 5
    assert abs(model.clusters_[0].center[1]) == pytest.approx(180)
