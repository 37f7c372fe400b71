"""Looks for cliffs: `python benches/sweep.py [NAME ...]`.

Each estimator is timed through each call on a plain input, then with one thing changed. A cell is
the time over that of the plain input. A `!` marks one that is over twice what the change explains.
Set SHOAL_SIMD=avx2 for that level. `run.py` has the cells that have a peer.
"""

import pickle
import sys
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from data import blobs, uniform

import shoal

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


def seconds(call):
    times = []
    while len(times) < 2 and sum(times) < 0.2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(name, change):
    """The seconds for each row, or for each call of one row. Refused calls are left out."""
    count = int((2000 if name in QUADRATIC else 10_000) * change.rows)
    X = change.convert(blobs(count, change.width, 10, spread=2, dtype=float))
    singles = list(np.asarray(X)[:100])
    try:
        model = model_for(name, X, change).fit(X)
    except (ValueError, MemoryError):
        return {}
    fresh = lambda: type(model)(**model.get_params())  # noqa: E731
    calls = {
        "fit": (lambda: fresh().fit(X), count),
        "predict": (lambda: model.predict(X), count),
        "score": (lambda: model.score_samples(X), count),
        "pickle": (lambda: pickle.loads(pickle.dumps(model)), count),
        "stream": (lambda: fresh().fit_stream(X, chunk_size=1000), count),
        "predict_one": (lambda: [model.predict_one(x) for x in singles], len(singles)),
        "learn_one": (lambda: [model.learn_one(x) for x in singles], len(singles)),
    }
    found = {}
    for call, (work, rows) in calls.items():
        try:
            found[call] = seconds(work) / rows
        except ValueError:
            continue
    return found


def main(names):
    warnings.simplefilter("ignore")
    print(f"{'':12}" + "".join(f"{name:>9}" for name in CHANGES))
    for name in names:
        cells = {title: measure(name, change) for title, change in CHANGES.items()}
        print(name)
        for call, plain in cells["plain"].items():
            line = f" {call:11}{1e6 * plain:7.2f}us"
            for title, change in list(CHANGES.items())[1:]:
                ratio = cells[title].get(call, np.nan) / plain
                allowance = change.allowance * (max(change.rows, 1) if name in QUADRATIC else 1)
                line += f"{ratio:8.1f}{'!' if ratio > 2 * allowance else ' '}".replace("nan", "  -")
            print(line, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or [it for it in shoal.__all__ if hasattr(getattr(shoal, it), "partial_fit")])
