"""Looks for cliffs and losses: `python benches/sweep.py [NAME ...]`.

Each estimator is timed through each call on a plain input, then with one thing changed. A cell is
the time over that of the plain input, and a `!` marks one that is over twice what the change
explains. Where a call has peers, a second line gives the fastest one's time over ours, and a `!`
marks less than 2. Each library runs in a process of its own. Set SHOAL_SIMD=avx2 for that level.
"""

import argparse
import contextlib
import multiprocessing
import os
import pickle
import signal
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
from data import blobs, uniform
from kmeans import each
from rivals import RIVALS

import shoal

# A peer is stopped after this many seconds, and credited with them.
PATIENCE = 2
QUADRATIC = (
    "AgglomerativeClustering",
    "DivisiveClustering",
    "KMedoids",
    "MeanShift",
    "OPTICS",
    "HDBSCAN",
)


class Change(NamedTuple):
    # How many times dearer a row may get.
    allowance: float = 1
    rows: float = 1
    width: int = 8
    k: int = 10
    convert: object = np.asarray
    metric: str | None = None


CHANGES = {
    "plain": Change(),
    "tiny": Change(rows=0.02, allowance=20),
    "10x": Change(rows=10),
    "1-d": Change(width=1),
    "2-d": Change(width=2),
    "64-d": Change(width=64, allowance=8),
    "1536-d": Change(width=1536, rows=0.1, allowance=192),
    "k=200": Change(k=200, allowance=20),
    "f32": Change(convert=np.float32),
    "fortran": Change(convert=np.asfortranarray),
    "frame": Change(convert=lambda X: pd.DataFrame(X).add_prefix("x")),
    "repeats": Change(convert=lambda X: X[np.arange(len(X)) % 50]),
    "noise": Change(convert=lambda X: 8 * uniform(*X.shape, float), allowance=2),
    "cosine": Change(metric="cosine"),
    "l1": Change(metric="manhattan"),
    "l3": Change(metric="minkowski", allowance=4),
    "geo": Change(metric="geo", width=2),
}


def model_for(name, X, change):
    """Lengths follow the data, so that a row has about as many neighbours in every input."""
    model = getattr(shoal, name)()
    known = model.get_params().keys()
    metric = {"metric": change.metric} | ({"p": 3} if "p" in known else {}) if change.metric else {}
    measure = {"metric": change.metric or "euclidean", "p": 3}
    rows = np.asarray(X, float)
    near = np.sort(shoal.pairwise_distances(rows[:50], rows, **measure))[:, [10, len(rows) // 20]]
    eps, wide = np.median(near, axis=0) + 1e-3
    settings = {"n_clusters": change.k, "n_components": change.k, "random_state": 0, "max_iter": 20}
    settings |= {
        "eps": wide if name == "DenStream" else eps,
        "bandwidth": wide,
        "threshold": wide / 2,
    }
    settings |= {"cell_size": wide, "bounds": [-20, 20], "min_cluster_size": 20, "min_samples": 10}
    settings |= {"covariance_type": "full" if change.width < 100 else "diag"}
    if name == "OPTICS":
        del settings["eps"]
    if change.metric and "linkage" in known:
        settings["linkage"] = "single"
    return model.set_params(**{key: settings[key] for key in settings.keys() & known}, **metric)


def seconds(call, limit):
    times = []
    with contextlib.suppress(TimeoutError):
        while len(times) < 2 or (len(times) < 10 and sum(times) < 0.05):
            start = time.perf_counter()
            signal.alarm(limit)
            call()
            times.append(time.perf_counter() - start)
            # The first call also pays for memory that the machine has never used.
            if sum(times) > 0.5 and (limit or len(times) > 1):
                break
    signal.alarm(0)
    return min(times, default=limit)


def give_up(*_):
    raise TimeoutError


def measure(name, change, who):
    """The seconds for each row, or for each call of one row. Refused calls are left out."""
    count = int((2000 if name in QUADRATIC else 10_000) * change.rows)
    X = change.convert(blobs(count, change.width, 10, spread=2, dtype=float))
    matrices = list(np.array(np.asarray(X)[:100, np.newaxis], order="C"))
    singles = [matrix[0] for matrix in matrices]
    refusals = (ValueError, MemoryError) if who == "shoal" else Exception
    try:
        ours = model_for(name, X, change)
        make = (lambda it: type(ours)(**it)) if who == "shoal" else RIVALS[name][who]
        settings = ours.get_params()
        model, unused = make(settings), [make(settings) for _ in range(10)]
    except refusals:
        return {}

    def stream():
        learner = unused.pop()
        for start in range(0, count, 1000):
            learner.partial_fit(X[start : start + 1000])
        if hasattr(learner, "refresh"):
            learner.refresh()

    def one_row(call):
        def work():
            if who == "shoal":
                return each(getattr(model, f"{call}_one"), singles)()
            name = {"learn": "partial_fit", "score": "score_samples"}.get(call, call)
            return each(getattr(model, name), matrices)()

        return work

    calls = {
        "fit": (lambda: model.fit(X), count),
        "predict": (lambda: model.predict(X), count),
        "score": (lambda: model.score_samples(X), count),
        "transform": (lambda: model.transform(X), count),
        "pickle": (lambda: pickle.loads(pickle.dumps(model)), count),
        "stream": (stream, count),
        **{f"{it}_one": (one_row(it), len(singles)) for it in ("predict", "score", "learn")},
    }
    if who != "shoal":
        # Their models keep other things.
        del calls["pickle"]
    found = {}
    for call, (work, rows) in calls.items():
        try:
            found[call] = seconds(work, 0 if who == "shoal" else PATIENCE) / rows
        except AttributeError:
            continue
        except refusals:
            signal.alarm(0)
            if call == "fit":
                break
    return found


def measure_all(name, who):
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, give_up)
    return {title: measure(name, change, who) for title, change in CHANGES.items()}


def in_new_process(name, who):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_all, name, who).result()


def fastest(rounds):
    return {
        title: {call: min(it[title].get(call, np.inf) for it in rounds) for call in calls}
        for title, calls in rounds[0].items()
    }


def cell(ratio, is_marked):
    return f"{ratio:8.1f}{'!' if is_marked else ' '}".replace("nan", "  -")


def report(name, ours, peers):
    print(name)
    for call, plain in ours["plain"].items():
        line = f" {call:11}{1e6 * plain:7.2f}us"
        for title, change in list(CHANGES.items())[1:]:
            ratio = ours[title].get(call, np.nan) / plain
            allowance = change.allowance * (max(change.rows, 1) if name in QUADRATIC else 1)
            line += cell(ratio, ratio > 2 * allowance)
        print(line, flush=True)
        if any(call in peer["plain"] for peer in peers):
            line = f"  {'peer':10}"
            for title in CHANGES:
                times = (peer[title][call] for peer in peers if call in peer[title])
                ratio = min(times, default=np.nan) / ours[title].get(call, np.nan)
                line += cell(ratio, ratio < 2)
            print(line, flush=True)


def main():
    everyone = [it for it in shoal.__all__ if hasattr(getattr(shoal, it), "partial_fit")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=everyone)
    parser.add_argument("--alone", action="store_true", help="leave out the peers")
    parser.add_argument("--rounds", type=int, default=1, help="turns that each library gets")
    options = parser.parse_args()
    for pinned in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(pinned, None)
    print(f"{'':12}" + "".join(f"{name:>9}" for name in CHANGES))
    for name in options.names:
        libraries = ["shoal", *(() if options.alone else RIVALS.get(name, ()))]
        rounds = [[in_new_process(name, who) for who in libraries] for _ in range(options.rounds)]
        ours, *peers = map(fastest, zip(*rounds, strict=True))
        report(name, ours, peers)


if __name__ == "__main__":
    main()
