import contextlib
import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import shoal
from shoal.distributed import _dask, fit, predict
from shoal.metrics import adjusted_rand_score

pytestmark = pytest.mark.xdist_group("dask")
FEATURES = ["a", "b.b", "c"]


@pytest.fixture(scope="module")
def client():
    place = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **place) as cluster,
        Client(cluster) as client,
    ):
        yield client


def spread(frame):
    """With partitions that are empty, and one without weight."""
    parts = [frame[:0], frame[:100], frame[100:101], frame[:0], frame[101:900], frame[900:]]
    return dd.from_map(lambda part: part, parts, meta=frame)


@pytest.mark.usefixtures("client")
def test_iterative_fits_equal_local_ones(frame, iterative, assert_same):
    for make in iterative.values():
        model = fit(make(), spread(frame), columns=FEATURES, weight_column="w")
        assert model.feature_names_in_.tolist() == FEATURES
        assert_same(model, make().fit(frame[FEATURES], sample_weight=frame.w), frame[FEATURES])


@pytest.mark.usefixtures("client")
def test_partitions_and_starts_go_by_name(frame, assert_same):
    rows = frame[FEATURES]
    parts = [rows[:700], rows[700:][FEATURES[::-1]]]
    data = dd.from_map(lambda part: part, parts, meta=rows, enforce_metadata=False)
    model = shoal.GaussianMixture(3, means_init=parts[1][::300], tol=0.1, warm_start=True)
    expected = shoal.GaussianMixture(**model.get_params()).fit(rows).fit(rows)
    assert_same(fit(fit(model, data), data), expected, rows)
    assert fit(shoal.KMeans(3, init=lambda X, k, **_: X[:k], tol=1), data).n_seen_ == len(rows)


def test_a_lost_worker_changes_nothing(client, frame, iterative, assert_same, monkeypatch):
    rows, rounds, plain = frame[FEATURES].to_numpy(), iter(range(1000)), _dask.DaskPartitions.map

    def map_and_lose(partitions, work):
        if next(rounds) == 3:
            holder = max(held := client.has_what(), key=lambda worker: len(held[worker]))
            with contextlib.suppress(OSError):
                client.run(os._exit, 1, workers=[holder])
            lost.append(holder)
        return plain(partitions, work)

    monkeypatch.setattr(_dask.DaskPartitions, "map", map_and_lose)
    lost = []
    model = fit(iterative["k-means"](), da.from_array(rows, ((0, 700, 0, 800), (2, 1))))
    assert lost[0] not in client.nthreads()
    assert_same(model, iterative["k-means"]().fit(rows), rows)


@pytest.mark.usefixtures("client")
def test_predictions_are_lazy_and_local(frame):
    model = shoal.HDBSCAN(30).fit(frame[FEATURES[::-1]])
    series = predict(model, spread(frame.set_index(frame.index + 7)))
    array = predict(model, da.from_array(frame[FEATURES[::-1]].to_numpy(), ((0, 700, 800), (2, 1))))
    expected = model.predict(frame[FEATURES])
    model.fit(frame[["a"]])
    assert_array_equal(series.compute().loc[frame.index + 7], expected)
    assert_array_equal(array.compute(), expected)


SETTINGS = {
    "n_clusters": 3,
    "n_components": 3,
    "random_state": 0,
    "eps": 6,
    "cluster_method": "dbscan",
}
SETTINGS |= {
    "cell_size": 4,
    "n_intervals": 2,
    "bounds": [-10, 30],
    "bandwidth": 6,
    "min_cluster_size": 20,
}
BOUNDED = [name for name in shoal.__all__ if hasattr(getattr(shoal, name), "partial_fit")]


@pytest.mark.parametrize(
    "name", [name for name in BOUNDED if name not in ("DBSCAN", "IncrementalDBSCAN")]
)
@pytest.mark.usefixtures("client")
def test_every_bounded_estimator_finds_clusters_that_are_in_different_partitions(name, X):
    model, X = getattr(shoal, name)(), X[np.argsort(X.argmax(1))]
    model.set_params(**{name: SETTINGS[name] for name in SETTINGS.keys() & model.get_params()})
    assert fit(model, da.from_array(X, ((150, 0, 200, 250), 3))) is model
    assert model.n_seen_ == len(X)
    assert adjusted_rand_score(X.argmax(1), model.predict(X)) > 0.98


@pytest.mark.usefixtures("client")
def test_a_refused_fit_leaves_the_model(frame):
    model = shoal.KMeans(3, random_state=0).fit(frame[FEATURES])
    centers = model.cluster_centers_
    for data, picks, cause in [
        (spread(frame), {}, "column 'note'"),
        (spread(frame.assign(c=np.nan)), {"columns": FEATURES}, "column 'c' of X has a null"),
        (spread(frame.assign(w=0)), {"columns": FEATURES, "weight_column": "w"}, "weight"),
        (spread(frame), {"time_column": "w"}, "time_column"),
        (da.zeros((0, 3)), {}, "no rows"),
        (da.ones((2, 3), chunks=1), {}, "n_samples=2"),
        (da.ones(5), {}, "2-d"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit(model, data, **picks)
    assert_array_equal(model.cluster_centers_, centers)
    with pytest.raises(ValueError, match="bounds"):
        fit(shoal.CLIQUE(), da.ones((2, 3)))
    for estimator, data in (shoal.DBSCAN(), da.ones((2, 3))), (model, frame):
        with pytest.raises(TypeError, match=r"DBSCAN|Dask"):
            fit(estimator, data)
