"""Sources with named columns. `contract/test_frames.py` has what every estimator does with them."""

import asyncio
import io
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shoal

FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]
PICKS = {"columns": ["y", "x"], "time_column": "at", "weight_column": "w", "id_column": "id"}


@pytest.fixture
def log(X):
    times = pd.date_range("2026-03-29", periods=len(X), freq="min", tz="Europe/Paris", unit="us")
    ids, weights = 5 * np.arange(len(X)), 1 + np.arange(len(X)) % 3
    return pd.DataFrame(
        {"id": ids, "x": X[:, 0], "note": "text", "y": X[:, 1], "at": times, "w": weights}
    )


def parquet_batches(log):
    log.to_parquet(file := io.BytesIO())
    return pq.ParquetFile(file).iter_batches(70)


SOURCES = {
    "pandas": lambda log: log,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "csv": lambda log: pd.read_csv(
        io.StringIO(log.assign(at=log["at"].dt.tz_convert("UTC")).to_csv()),
        chunksize=70,
        parse_dates=["at"],
    ),
    "parquet": parquet_batches,
    "polars batches": lambda log: pl.from_pandas(log).lazy().collect_batches(chunk_size=70),
    "records": lambda log: log.to_dict("records"),
    "reordered": lambda log: [log[:250], log[250:][log.columns[::-1]]],
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("size", [None, 64])
def test_a_source_gives_the_columns_that_are_picked(log, source, size):
    model, expected = (shoal.IncrementalDBSCAN(3, 4, max_age=timedelta(hours=3)) for _ in range(2))
    model.fit_stream(source(log), chunk_size=size, **PICKS)
    times = log["at"].dt.tz_convert(None).to_numpy()
    expected.partial_fit(
        log[["y", "x"]].to_numpy(), sample_weight=log.w, timestamps=times, ids=log.id
    )
    assert model.feature_names_in_.tolist() == ["y", "x"]
    assert_array_equal(model.live_ids_, log.id[-181:])
    assert_array_equal(model.snapshot().points, expected.snapshot().points)
    assert sorted(it.weight for it in model.clusters_) == sorted(
        it.weight for it in expected.clusters_
    )
    labels = np.concatenate(list(model.predict_stream(source(log), columns=["x", "y"])))
    assert_array_equal(labels, model.predict(log[["y", "x"]].to_numpy()))


def test_features_are_by_default_the_other_columns(log):
    async def records():
        for record in log.drop(columns="note").to_dict("records"):
            yield record

    async def learn(model):
        picks = PICKS | {"columns": None}
        return [step.n_seen async for step in model.astream(records(), **picks)]

    assert asyncio.run(learn(model := shoal.OnlineKMeans(3))) == [256, 512, 600]
    assert model.feature_names_in_.tolist() == ["x", "y"]


def test_chunks_remember_their_names(log):
    model = shoal.KMeans(3, random_state=0).fit(log[["x", "y"]])
    chunks = list(shoal.chunks([log[["y", "x"]][:99], log[["x", "y"]][99:]], 250))
    assert_array_equal(np.concatenate(chunks), log[["y", "x"]])
    assert_array_equal(np.concatenate([model.predict(chunk) for chunk in chunks]), model.labels_)
    assert_array_equal(
        np.concatenate(list(model.predict_stream(chunks, chunk_size=7))), model.labels_
    )
    assert shoal.select_k(model, log[["y", "x"]], [2, 3]).model.feature_names_in_[0] == "y"


def test_numbered_columns_are_names_too(X):
    model = shoal.KMeans(3, random_state=0).fit(frame := pd.DataFrame(X))
    assert not hasattr(model, "feature_names_in_")
    assert_array_equal(model.predict(frame[[2, 0, 1]]), model.labels_)
    assert_array_equal(model.predict(frame.set_axis(list("abc"), axis=1)), model.labels_)
    assert model.predict_one(dict(reversed(list(enumerate(X[0]))))) == model.labels_[0]


BAD_COLUMNS = {
    "text": (["1.5", "2"], "must hold real numbers"),
    "null": ([1, None], "has a null or NaN in row 1"),
    "nan": ([1.0, float("nan")], "has a null or NaN in row 1"),
    "null flag": ([None, True], "has a null or NaN in row 0"),
    "times": ([datetime(2026, 1, 1)] * 2, "must hold real numbers"),
    "dates": ([date(2026, 1, 1)] * 2, "must hold real numbers"),
    "lists": ([[1.0], [2.0]], "must hold real numbers"),
}


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(("values", "cause"), BAD_COLUMNS.values(), ids=BAD_COLUMNS)
def test_a_bad_column_is_named(frame, values, cause):
    with pytest.raises(ValueError, match=f"column 'b' of X {cause}"):
        shoal.KMeans(1).fit(frame({"a": [0.0, 1.0], "b": values}))
    with pytest.raises(ValueError, match="feature 'b'"):
        shoal.KMeans(1).fit_stream([{"a": 0.0, "b": value} for value in values])


@pytest.mark.parametrize("frame", FRAMES)
def test_any_kind_of_number_is_read(frame):
    columns = {"a": [True, False], "b": [Decimal("0.5"), Decimal("1.5")], "c": [1, 4]}
    assert_allclose(shoal.KMeans(1).fit(frame(columns)).cluster_centers_, [[0.5, 1, 2.5]])
    singles = frame({"a": np.ones(2, "f"), "b": np.ones(2, "f")})
    assert shoal.KMeans(1).fit(singles).cluster_centers_.dtype == np.float32


def test_bad_picks_are_refused(log, X):
    model = shoal.KMeans(1)
    with pytest.raises(ValueError, match="no column 'z'"):
        model.fit_stream(log, columns=["x", "z"])
    with pytest.raises(TypeError, match="list of names"):
        model.fit_stream(log, columns="x")
    with pytest.raises(TypeError, match="frames and mappings"):
        model.fit_stream(X, time_column="at")
    with pytest.raises(ValueError, match="more than one column named 'x'"):
        model.fit(log[["x", "y", "x"]])
    with pytest.raises(ValueError, match="column 'x' of X has a null") as caught:
        model.fit_stream([log[["x"]], log[["x"]].astype("Float64").shift()])
    assert caught.value.__notes__ == ["The chunk began at row 600 of the source."]


def test_a_missing_extra_is_named(X, monkeypatch):
    for module in "tqdm.auto", "matplotlib.pyplot":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match="'progress' extra"):
        shoal.KMeans(3, verbose=1).fit(X)
    with pytest.raises(ImportError, match="'plot' extra"):
        shoal.plot.k_distances(X)


def test_starts_and_neighbours_go_by_name(log):
    frame, turned = log[["x", "y"]], log[["y", "x"]]
    for make in (
        lambda start: shoal.KMeans(3, init=start),
        lambda start: shoal.KMedians(3, init=start),
        lambda start: shoal.MeanShift(bandwidth=4, seeds=start),
        lambda start: shoal.GaussianMixture(3, means_init=start, tol=9),
    ):
        expected = make(frame[:3].to_numpy()).fit(frame).score_samples(frame)
        assert_array_equal(make(turned[:3]).fit(frame).score_samples(frame), expected)
    with pytest.raises(ValueError, match="warm_start"):
        shoal.GaussianMixture(warm_start=True).fit(frame).fit(turned)
    assert not shoal.BallTree(frame).query(turned)[0].any()
    assert not shoal.pairwise_distances(frame, turned).diagonal().any()


def test_every_form_of_named_rows_is_matched(log):
    frame, turned = log[["x", "y"]][:50], log[["y", "x"]][:50]
    model = shoal.KMeans(3, random_state=0).fit(frame)
    (chunk,) = shoal.chunks(turned, 99)
    for rows in (
        turned.to_dict("records"),
        list(turned.itertuples(False)),
        [*map(turned.iloc.__getitem__, range(50))],
    ):
        assert_array_equal(model.predict(rows), model.labels_)
        assert [model.predict_one(row) for row in rows] == model.labels_.tolist()
    assert [model.predict_one(row) for row in chunk[:9]] == model.labels_[:9].tolist()
    with pytest.raises(ValueError, match="sequence"):
        model.predict([{"x": 1, "y": 2}, [1, 2]])
    for size in None, 7:
        labels = model.predict_stream([turned, frame.to_numpy(), chunk], chunk_size=size)
        assert_array_equal(np.concatenate(list(labels)), np.tile(model.labels_, 3))
    with pytest.raises(ValueError, match="without"):
        model.fit(frame.to_numpy()).fit_stream(turned.to_dict("records"))
    model.fit(pd.DataFrame(frame.to_numpy())).partial_fit(frame)
    assert_array_equal(model.predict(turned), model.predict(frame))


def test_what_arrow_hides_is_not_read_as_numbers(log):
    model = shoal.KMeans(1).fit(pa.table(log[["x"]].sample(9, random_state=0)))
    assert model.feature_names_in_.tolist() == ["x"]
    with pytest.raises(ValueError, match="column 'x' of X has a null or NaN in row 1"):
        model.predict(pa.table(pd.DataFrame({"x": pd.Categorical([1.0, None, 2.0])})))
    with pytest.raises(ValueError, match="timestamps must hold real numbers"):
        model.fit_stream(log, columns=["x"], time_column="note")
    with pytest.raises(ValueError, match="more than one column"):
        model.fit_stream(log[["x", "x"]], columns=["x"])


@pytest.mark.parametrize(
    ("name", "count", "start"),
    [("KMeans", "n_clusters", "init"), ("GaussianMixture", "n_components", "means_init")],
)
def test_a_saved_start_keeps_its_names(name, count, start, tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal([0, 100], size=(50, 2)), columns=["a", "b"]
    )
    model = getattr(shoal, name)(
        **{count: 2, start: frame[["b", "a"]][:2]}, max_iter=300, random_state=0
    )
    model.save(tmp_path / "model")
    loaded = shoal.load(tmp_path / "model")
    assert_array_equal(
        loaded.fit(frame).score_samples(frame), model.fit(frame).score_samples(frame)
    )


def test_linkage_reads_a_frame_as_estimators_do():
    with pytest.raises(ValueError, match="'day'"):
        shoal.linkage(pl.DataFrame({"x": [0.0, 1.0], "day": [date(2020, 1, 1), date(2021, 1, 1)]}))


@pytest.mark.parametrize("extra", ["sample_weight", "timestamps"])
def test_masked_extras_are_refused_in_a_stream(extra):
    chunk = shoal.Chunk(np.eye(3), **{extra: np.ma.array([1, 2, 3], mask=[0, 1, 0])})
    with pytest.raises(ValueError, match=f"row 1 of {extra} has a masked value"):
        shoal.MiniBatchKMeans(2, half_life=5).fit_stream([chunk])


def test_a_column_named_cache_does_not_make_a_start_a_cache(X, tmp_path):
    start = pd.DataFrame(X[:3], columns=["cpu", "cache", "disk"])
    shoal.KMeans(3, init=start).save(tmp_path / "model")
    assert_array_equal(shoal.load(tmp_path / "model").init, start)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(2, 2), (9000, 3), (5000, 16), (131, 300)])
def test_columns_become_the_same_rows(shape, dtype):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    for given in np.asfortranarray(X), pd.DataFrame(X), pl.DataFrame(X, orient="row"):
        assert_array_equal(shoal.DBSCAN(1e-9, min_samples=1).fit(given).components_, X, strict=True)


def test_an_integer_beyond_floats_is_refused():
    with pytest.raises(ValueError, match="eps"):
        shoal.DBSCAN(10**400).fit([[0]])
    with pytest.raises(ValueError, match="X must hold real numbers"):
        shoal.DBSCAN().fit([[10**400]])


def test_a_span_with_nanoseconds_resumes(tmp_path):
    model, now = shoal.OnlineKMeans(1, half_life=pd.Timedelta(1_001_999)), np.datetime64("2020")
    model.partial_fit([[0]], timestamps=[now]).save(tmp_path / "model")
    assert shoal.load(tmp_path / "model").partial_fit([[2]], timestamps=[now]).n_seen_ == 2
