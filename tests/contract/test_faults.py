"""Faults that need a process of their own, which is a fork of this one."""

import contextlib
import os
import signal
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from memory import cap_memory
from numpy.testing import assert_array_equal

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def fork(work):
    if child := os.fork():
        return child
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def assert_passes_in_a_child(work):
    assert os.waitstatus_to_exitcode(os.waitpid(fork(work), 0)[1]) == 0


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_the_old_file_survives_a_fault_in_the_middle_of_a_save(make, X, tmp_path, fault):
    path, model = tmp_path / "model", make().fit(X + 1)
    make().fit(X).save(path)
    before = path.read_bytes()

    def save():
        # The system refuses the second half of the file, and signals that.
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, resource.RLIM_INFINITY))
        if fault == "kill":
            signal.signal(signal.SIGXFSZ, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
        with pytest.raises(OSError, match="too large"):
            model.save(path)

    status = os.waitstatus_to_exitcode(os.waitpid(fork(save), 0)[1])
    assert status == (-signal.SIGKILL if fault == "kill" else 0)
    assert path.read_bytes() == before
    assert fault == "kill" or list(tmp_path.iterdir()) == [path]


def test_a_fork_can_predict_while_its_parent_learns(make, X):
    model, done = make(window=5000, max_subclusters=300).fit(X), threading.Event()
    expected, rows = model.predict(X[:50]), np.tile(X, (8, 1))

    def learn():
        while not done.is_set():
            model.partial_fit(rows)

    def serve():
        assert_array_equal(model.predict(X[:50]), expected)
        with contextlib.suppress(RuntimeError):
            assert model.learn_one(X[0]) == expected[0]
        assert_array_equal(make().fit(X).labels_[:50], expected)

    (learner := threading.Thread(target=learn)).start()
    try:
        for _ in range(3):
            time.sleep(0.002)
            assert_passes_in_a_child(serve)
    finally:
        done.set()
        learner.join()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_absurd_parameters_work_or_are_refused(make, X):
    def try_all():
        cap_memory(1 << 30)
        for name in make().get_params().keys() - {"verbose"}:
            for value in 2**31 - 1, 2**62, 1e-300, 1e300, np.inf:
                for call in "fit", "partial_fit":
                    with contextlib.suppress(ValueError, MemoryError):
                        getattr(make(**{name: value}), call)(X[:60]).partial_fit(X[:9]).predict(
                            X[:9]
                        )

    assert_passes_in_a_child(try_all)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_rows_that_cannot_fit_are_refused_and_the_model_loses_nothing(make, X, saved):
    model = make(n_jobs=1).fit(X)
    before = saved(model)

    def try_all():
        # Pages that were never written take no memory.
        rows = np.zeros((20_000_000, 3), np.float32)
        cap_memory(50 << 20)
        for call in model.fit, model.partial_fit, model.predict, model.score_samples:
            with pytest.raises(MemoryError, match="GiB of memory"):
                call(rows)
        assert saved(model) == before

    assert_passes_in_a_child(try_all)
