import copy
import os
import pickle
import zlib
from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shoal


def through_a_file(model, path):
    model.save(path)
    return shoal.load(path)


ROUTES = {
    "file": through_a_file,
    "pickle": lambda model, path: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, path: copy.deepcopy(model),
}


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("first", [1, 300])
def test_a_resumed_stream_equals_an_uninterrupted_one(make, saved, tmp_path, route, metric, first):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(9000, 5)) + np.arange(9000)[:, np.newaxis] // 700).astype("f")
    density = {"eps": 0.9 if metric == "euclidean" else 0.002, "min_samples": 4, "window": 1500}
    density |= {"linkage": "average", "max_subclusters": 200, "cell_size": 2, "min_weight": 2}
    steady, resumed = (make(n_clusters=7, half_life=40, metric=metric, **density) for _ in range(2))
    for chunk in np.split(rows, [0, first, first + 1, first + 2, *range(400, 9000, 170)]):
        resumed = route(resumed, tmp_path / "model")
        assert saved(resumed) == saved(steady)
        steady.partial_fit(chunk)
        resumed.partial_fit(chunk)
    assert type(resumed) is type(steady)
    assert_array_equal(resumed.predict(rows), steady.predict(rows))
    assert saved(resumed) == saved(steady)


@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_a_fitted_model_comes_back_whole_and_separate(make, X, saved, tmp_path, route):
    model = make().fit(X)
    twin = route(model, tmp_path / "model")
    assert_array_equal(twin.labels_, model.labels_)
    assert repr(twin.events_) == repr(model.events_)
    before = saved(model)
    assert_array_equal(twin.score_samples(X + 1), model.score_samples(X + 1))
    twin.partial_fit(X)
    assert saved(model) == before
    assert saved(model.partial_fit(X)) == saved(twin)


@pytest.mark.parametrize("span", [timedelta(1, 2, 3), np.timedelta64(7, "ms"), np.float32(2)])
@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_parameters_survive(make, tmp_path, span, generator):
    model = make(half_life=span, max_age=span, random_state=generator(3), metric_params={"p": 3})
    ours, loaded = model.get_params(), through_a_file(model, tmp_path / "model").get_params()
    if "random_state" in ours:
        assert loaded.pop("random_state").random() == ours.pop("random_state").random()
    assert loaded == ours


def test_bad_files_say_what_is_wrong(make, X, saved, tmp_path):
    good, path = saved(make().fit(X)), tmp_path / "bad"
    middle = len(good) // 2
    newer = good[:8] + (2).to_bytes(4, "little") + good[12:-4]
    files = [(good[:size], "damaged") for size in (0, 5, 13, middle, len(good) - 1)]
    files += [
        (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], "damaged"),
        (pickle.dumps(make()), "not a shoal model"),
        (newer + zlib.crc32(newer).to_bytes(4, "little"), "newer"),
    ]
    for data, cause in files:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=cause):
            shoal.load(path)


def test_altered_files_with_a_right_checksum_never_panic(make, X, saved, tmp_path):
    good, path = (
        saved(make(half_life=99, max_age=30).partial_fit(X[:20]))[:-4],
        tmp_path / "altered",
    )
    random, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        data = bytearray(good)
        data[random.integers(12, len(data))] = random.integers(256)
        path.write_bytes(data + zlib.crc32(data).to_bytes(4, "little"))
        try:
            model = shoal.load(path)
            assert len(model.predict(X[:40])) == len(model.score_samples(X[:40])) == 40
            assert len(model.partial_fit(X[:5]).partial_fit(X[:40]).predict(X[:40])) == 40
            model.merge(model)
            assert all(cluster.label >= 0 for cluster in model.clusters_)
        except ValueError:
            refused += 1
    assert refused > 100


def test_a_failed_save_leaves_the_old_file(make, X, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("No space left on device")

    path = tmp_path / "model"
    make().fit(X).save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        make().fit(X + 1).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
