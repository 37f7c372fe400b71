import asyncio
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shoal


def test_stream_is_partial_fit_with_scores_from_before(make, X, saved):
    model, twin = (make(half_life=100, max_age=100) for _ in range(2))
    parts = np.split(np.arange(len(X)), [100, 100, 101, 400])
    source = [shoal.Chunk(X[at], sample_weight=1 + at % 2, timestamps=at / 2) for at in parts]
    for chunk, step in zip(source, model.stream(source, scores=True), strict=True):
        is_first = chunk is source[0]
        assert_array_equal(step.scores, [np.nan] * 100 if is_first else twin.score_samples(chunk.X))
        twin.partial_fit(chunk.X, sample_weight=chunk.sample_weight, timestamps=chunk.timestamps)
        assert_array_equal(step.labels, twin.labels_)
        assert (step.n_seen, len(step.events)) == (twin.n_seen_, len(twin.events_))
    assert saved(model) == saved(twin)


def test_every_kind_of_source_gives_the_same_model(make, X, saved, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    sources = [
        mapped,
        X.tolist(),
        iter(X),
        np.array_split(X, 7),
        X.reshape(-1, 20, 3),
        shoal.Chunk(X),
    ]
    expected = saved(make().fit_stream(X, chunk_size=64))
    for source in sources:
        assert saved(make().fit_stream(source, chunk_size=64)) == expected


def test_stream_is_lazy(make, X):
    taken = itertools.count()
    model = make()
    steps = model.stream(X for _ in taken)
    assert not hasattr(model, "labels_")
    assert next(steps).scores is None
    assert (next(taken), model.n_seen_) == (1, len(X))


def test_rows_from_before_a_source_fails_are_learned(make, X):
    def source():
        yield from X[:70]
        raise OSError("connection lost")

    model = make()
    with pytest.raises(OSError, match="connection lost"):
        model.fit_stream(source(), chunk_size=50)
    assert model.n_seen_ == 70


def test_an_error_says_where_in_the_source_it_is(make, X):
    X[130] = np.nan
    with pytest.raises(ValueError, match=r"(?s)row 30 .*began at row 100"):
        make().fit_stream(X, chunk_size=100)


def test_progress_counts_rows(make, X, capsys):
    make().fit_stream(X, chunk_size=100, progress=True)
    assert "600/600" in capsys.readouterr().err
    make().fit_stream(iter([X]), progress=True)
    assert "600 rows" in capsys.readouterr().err


async def collect(steps):
    return [step async for step in steps]


async def arriving(items):
    for item in items:
        yield item


@pytest.mark.parametrize("source", [arriving, iter])
@pytest.mark.parametrize("max_wait", [None, 60])
def test_astream_equals_stream(make, X, saved, source, max_wait):
    model, twin = make(), make()
    steps = asyncio.run(collect(model.astream(source(X), chunk_size=64, max_wait=max_wait)))
    for step, expected in zip(steps, twin.stream(X, chunk_size=64), strict=True):
        assert_array_equal(step.labels, expected.labels)
    assert saved(model) == saved(twin)


def test_rows_from_before_an_async_source_fails_are_learned(make, X):
    async def source():
        for row in X[:70]:
            yield row
        raise OSError("connection lost")

    model = make()
    with pytest.raises(OSError, match="connection lost"):
        asyncio.run(collect(model.astream(source(), chunk_size=50, max_wait=60)))
    assert model.n_seen_ == 70


def test_astream_learns_off_the_event_loop(cls, X):
    threads = set()

    class Watched(cls):
        def score_samples(self, X):
            threads.add(threading.current_thread())
            return super().score_samples(X)

    asyncio.run(collect(Watched().astream(arriving([X, X]), scores=True)))
    assert threads
    assert threading.current_thread() not in threads


def test_max_wait_flushes_a_partial_chunk_and_the_source_goes_on(make, X):
    async def main():
        flushed = asyncio.Event()

        async def source():
            yield X[:10]
            await flushed.wait()
            yield X[10:115]

        sizes = []
        async for step in make().astream(source(), chunk_size=100, max_wait=0.01):
            sizes.append(len(step.labels))
            flushed.set()
        return sizes

    assert asyncio.run(main()) == [10, 100, 5]
