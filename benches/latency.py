"""Latency of single rows, idle and while a thread learns: `python benches/latency.py [NAME ...]`.

A request comes every millisecond, so caches are as cold as in a service. The time of a call
includes any wait for the GIL inside it. The wait before it is how much later than asked a sleep
returns, which when idle is the system's own delay.
"""

import sys
import threading
import time

import numpy as np
from data import blobs

import shoal

REQUESTS, PACE, CHUNK = 2000, 1e-3, 100_000
SETTINGS = {"n_clusters": 20, "n_components": 20, "random_state": 0, "eps": 2, "bandwidth": 4}
SETTINGS |= {"min_cluster_size": 200, "cell_size": 3, "threshold": 2, "window": 200_000}
SETTINGS |= {"bounds": [-20, 20], "n_intervals": 5, "density_threshold": 0.03, "bin_seeding": True}


def measure(model, rows):
    """The times of `predict_one`, of `score_one`, and of the waits, in microseconds."""
    times, waits, calls = ([], []), [], (model.predict_one, model.score_one)
    for at, row in enumerate(rows):
        asleep = time.perf_counter()
        time.sleep(PACE)
        start = time.perf_counter()
        calls[at % 2](row)
        times[at % 2].append(time.perf_counter() - start)
        waits.append(start - asleep - PACE)
    return [1e6 * np.array(each) for each in (*times, waits)]


def while_learning(model, chunks, work):
    def learn():
        while not done.is_set():
            model.partial_fit(chunks[model.n_seen_ // CHUNK % len(chunks)])

    done = threading.Event()
    (thread := threading.Thread(target=learn)).start()
    try:
        return work()
    finally:
        done.set()
        thread.join()


def scaling(model, rows):
    """The speed of two threads that predict batches on one core each, over that of one."""

    def seconds(count):
        work = lambda: [model.predict(rows) for _ in range(5)]  # noqa: E731
        threads, start = [threading.Thread(target=work) for _ in range(count)], time.perf_counter()
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
        return time.perf_counter() - start

    model.set_params(n_jobs=1)
    alone, together = (min(seconds(count) for _ in range(3)) for count in (1, 2))
    return 2 * alone / together


def main(names):
    X = blobs(4 * CHUNK, 8, 20, spread=3, dtype=float)
    chunks, requests = np.split(X, 4), list(X[:REQUESTS] + 0.01)
    print("| p50 / p99, us | `predict_one` idle | learning | `score_one` idle | learning ", end="")
    print("| wait idle | learning | longest call | 2 threads |\n" + "| --- " * 9 + "|")
    for name in names:
        model = getattr(shoal, name)()
        model.set_params(**{key: SETTINGS[key] for key in SETTINGS.keys() & model.get_params()})
        model.partial_fit(chunks[0])
        idle, threads = measure(model, requests), scaling(model, X[:5000])
        model.set_params(n_jobs=None)
        busy = while_learning(model, chunks, lambda model=model: measure(model, requests))
        cells = [
            np.percentile(each, [50, 99]) for pair in zip(idle, busy, strict=True) for each in pair
        ]
        shown = " | ".join(f"{middle:.1f} / {high:.0f}" for middle, high in cells)
        print(f"| `{name}` | {shown} | {np.max(busy[:2]):.0f} | {threads:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [it for it in shoal.__all__ if hasattr(getattr(shoal, it), "partial_fit")])
