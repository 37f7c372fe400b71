import copy
import itertools
import pickle
import zlib
from datetime import timedelta
from pathlib import Path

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


@pytest.mark.parametrize(("metric", "first"), [("euclidean", 1), ("cosine", 300)])
def test_a_resumed_stream_equals_an_uninterrupted_one(make, saved, tmp_path, metric, first):
    random = np.random.default_rng(0)
    rows = (random.normal(size=(9000, 5)) + np.arange(9000)[:, np.newaxis] // 700).astype("f")
    density = {"eps": 0.9 if metric == "euclidean" else 0.002, "min_samples": 4, "window": 1500}
    density |= {"linkage": "average", "max_subclusters": 200, "cell_size": 2, "min_weight": 2}
    steady, resumed = (make(n_clusters=7, half_life=40, metric=metric, **density) for _ in range(2))
    chunks = np.split(rows, [0, first, first + 1, first + 2, *range(400, 9000, 170)])
    for chunk, route in zip(chunks, itertools.cycle(ROUTES.values())):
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


def as_numpy(value):
    """As a search over an array of values gives it."""
    if isinstance(value, dict):
        return {key: as_numpy(each) for key, each in value.items()}
    return np.array([value])[0] if isinstance(value, (int, float, str)) else value


def test_parameters_may_be_numpy_scalars(cls, make, X, table, tmp_path):
    plain = make(metric_params={"p": 2}, half_life=np.longdouble(1000))
    model = cls(**as_numpy(plain.get_params())).fit(X)
    resumed = through_a_file(model, tmp_path / "model").partial_fit(X)
    assert_array_equal(table(resumed), table(plain.fit(X).partial_fit(X)))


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


@pytest.mark.parametrize("kind", ["fit", "stream"])
def test_there_is_a_fixture_of_the_format(cls, kind):
    assert (Path(__file__).parents[1] / "format1" / f"{cls.__name__}-{kind}.shoal").exists()
