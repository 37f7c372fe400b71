import copy
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shoal

needs_posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and timers")


@pytest.fixture
def rows_for(cls):
    """Fewer rows for methods that look at every pair. They still give several threads work."""
    quadratic = "AgglomerativeClustering", "DivisiveClustering", "KMedoids", "MeanShift", "OPTICS"
    return lambda count: min(count, 4000) if cls.__name__ in quadratic else count


def noise(rows, width):
    return np.random.default_rng(0).random((rows, width), dtype=np.float32)


@pytest.mark.parametrize("width", [2, 20])
def test_the_number_of_threads_changes_no_bit(make, saved, rows_for, width):
    rows, files = noise(rows_for(30_000 if width == 2 else 12_000), width), set()
    density = {"eps": {2: 0.008, 20: 0.9}[width], "min_samples": 5, "window": 4 * len(rows) // 3}
    density |= {
        "cell_size": density["eps"],
        "threshold": 0.001,
        "bounds": [0, 1.5],
        "n_intervals": 9,
    }
    for n_jobs in 1, 5:
        model = make(n_clusters=20, half_life=9000, max_subclusters=600, n_jobs=n_jobs, **density)
        model.fit(rows).fit_stream(rows + 0.5, chunk_size=len(rows) // 10)
        files.add(saved(model.set_params(n_jobs=None)) + model.score_samples(rows).tobytes())
    assert len(files) == 1


@pytest.mark.parametrize("size", [1, 3000])
def test_readers_see_whole_versions_while_a_thread_learns(make, settled, size):
    chunks = [noise(size, 4) + step / 10 for step in range(60 if size == 1 else 30)]
    probe = noise(50, 4) * 6
    twin, model = (make(eps=0.2, threshold=0.2, max_subclusters=300).fit(probe) for _ in range(2))

    def answers(model):
        return {model.score_samples(probe).tobytes(), model.predict_one(probe[0])}

    versions = answers(twin).union(*(answers(twin) for _ in twin.stream(chunks)))
    versions |= answers(settled(twin))
    done = threading.Event()

    def read():
        seen = set()
        while not (seen and done.is_set()):
            seen |= answers(model)
            assert len(model.labels_) in (size, len(probe))
        return seen

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        readers = [pool.submit(read) for _ in range(4)]
        try:
            model.fit_stream(chunks)
        finally:
            done.set()
            sys.setswitchinterval(interval)
    assert set().union(*(reader.result() for reader in readers)) <= versions
    assert_array_equal(model.score_samples(probe), twin.score_samples(probe))


def test_writers_take_turns_and_lose_no_row(make, settled):
    model, rows = make(max_subclusters=300), noise(4000, 4)

    def write(_):
        for _ in range(10):
            model.partial_fit(rows).learn_one(rows[0])
            pickle.dumps(model)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert model.n_seen_ == 40 * 4001
    weights = [each.weight for each in settled(model).clusters_]
    # Clusters leave out noise, and shares of a row add up to 1 only within rounding.
    total = sum(getattr(model, "subcluster_weights_", weights))
    assert total == pytest.approx(40 * 4001, abs=1e-6)


@pytest.fixture
def during():
    """Runs a long call with a signal handler firing inside it."""

    def during(call, handler):
        previous = signal.signal(signal.SIGVTALRM, lambda *_: handler())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
        try:
            call()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, previous)

    return during


@needs_posix
def test_ctrl_c_leaves_the_model_as_it_was(make, saved, during, call):
    rows = noise(600_000, 16)
    model = make(n_clusters=500, eps=0.5, threshold=0.1).partial_fit(rows[:1000])
    before, answers = saved(model), []

    def interrupt():
        # This also shows that a reader does not wait for the chunk.
        answers.append(model.predict(rows[:1000]))
        raise KeyboardInterrupt

    began = time.thread_time()
    with pytest.raises(KeyboardInterrupt):
        during(lambda: getattr(model, call)(rows), interrupt)
    # The promise is 0.2 s, in a release build on a core of its own.
    assert time.thread_time() - began < 1.5
    assert saved(model) == before
    assert_array_equal(answers[0], model.labels_)


@needs_posix
def test_a_signal_handler_that_would_deadlock_is_refused(make, during):
    rows = noise(600_000, 16)
    model = make(n_clusters=500, eps=0.5, threshold=0.1).partial_fit(rows[:1000])
    with pytest.raises(RuntimeError, match="signal handler"):
        during(lambda: model.partial_fit(rows), lambda: model.learn_one(rows[0]))


@needs_posix
def test_a_forked_child_fits_on_threads_too(make, run_python, rows_for):
    code = f"""
        import os, pickle, signal, numpy as np, shoal
        rows = np.random.default_rng(0).random(({rows_for(30_000)}, 8))
        fit = lambda: pickle.dumps(shoal.{make(eps=0.2, threshold=0.3, n_jobs=3)!r}.fit(rows))
        first = fit()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(fit() != first))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code) == "0"


def test_state_does_not_grow_with_the_stream(make, needs, saved):
    needs("half_life", "window")
    density = {"eps": 0.12, "min_samples": 3, "min_weight": 1, "cell_size": 0.1, "threshold": 0.1}
    model, rows = make(half_life=1000, window=1000, max_subclusters=500, **density), noise(1000, 4)
    early = len(saved(model.fit_stream(rows + step for step in range(-12, 0))))
    assert len(saved(model.fit_stream(rows + step for step in range(60)))) < 1.5 * early


@needs_posix
def test_a_signal_handler_may_save_during_a_save(during):
    model, copies = shoal.HDBSCAN().partial_fit(noise(3000, 16)), []
    model.partial_fit(noise(30_000, 16))
    during(lambda: copies.append(copy.deepcopy(model)), lambda: copies.append(copy.deepcopy(model)))
    assert_array_equal(copies[0].labels_, copies[-1].labels_)
