"""How each library finds neighbours and density clusters. `kmeans.py` defines a contender."""

from typing import NamedTuple

import numpy as np
from kmeans import each, library_named, like_sklearn

STEPS = 60


class Density(NamedTuple):
    eps: float
    min_samples: int
    metric: str = "euclidean"
    window: int = 0
    chunk: int = 0


def census(X, labels):
    return f"{len(set(labels) - {-1})} clusters, {np.sum(np.asarray(labels) < 0)} noise"


def total_distance(X, distances):
    return float(distances.sum())


def _tree(module, name, **options):
    def contender(X, k):
        tree = getattr(library_named(module), name)
        return lambda: tree(X).query(X, k, **options)[0]

    return contender


def trees(name, slow_peers=True):
    ours = {"shoal": _tree("shoal", name), "scipy": _tree("scipy.spatial", "cKDTree", workers=-1)}
    return ours | ({"scikit-learn": _tree("sklearn.neighbors", name)} if slow_peers else {})


def _fit(library, X, density):
    jobs = {} if library.__name__ == "rustcluster" else {"n_jobs": -1}
    model = library.DBSCAN(
        eps=density.eps, min_samples=density.min_samples, metric=density.metric, **jobs
    )
    return lambda: model.fit(X).labels_


def _dbscan_package(X, density):
    from dbscan import DBSCAN

    rows = X.astype(np.float64)
    return lambda: DBSCAN(rows, density.eps, density.min_samples)[0]


def fit(*peers):
    ours = like_sklearn(_fit, "shoal", *(peer for peer in peers if peer != "dbscan"))
    return ours | ({"dbscan": _dbscan_package} if "dbscan" in peers else {})


def _sliding(start):
    """Times steps of a full window. `start` fills one, and returns the step from row to row."""

    def contender(X, density):
        step, at = start(X, density), density.window

        def run():
            nonlocal at
            if at + STEPS * density.chunk > len(X):
                raise StopIteration
            for _ in range(STEPS):
                labels = step(at, at + density.chunk)
                at += density.chunk
            return labels

        return run

    return contender


def _shoal_window(X, density):
    import shoal

    model = shoal.IncrementalDBSCAN(*density[:4]).partial_fit(X[: density.window])
    return lambda start, end: model.partial_fit(X[start:end]).live_labels_


def _refit_window(X, density):
    from dbscan import DBSCAN

    return lambda start, end: DBSCAN(X[end - density.window : end], *density[:2])[0]


def _incdbscan_window(module):
    def start(X, density):
        model = library_named(module).IncrementalDBSCAN(density.eps, density.min_samples)
        model.insert(X[: density.window])

        def step(start, end):
            model.insert(X[start:end])
            model.delete(X[start - density.window : end - density.window])
            return model.get_cluster_labels(X[end - density.window : end])

        return step

    return start


def _scan_window(X, density):
    """No clustering: only the products of the chunk with the window."""
    return lambda start, end: (X[start:end] @ X[end - density.window : end].T, None)[1]


def window(*peers):
    known = {
        "shoal": _shoal_window,
        "dbscan": _refit_window,
        "incdbscan": _incdbscan_window("incdbscan"),
        "incdbscan-rs": _incdbscan_window("incdbscan_rs"),
        "matmul alone": _scan_window,
    }
    return {name: _sliding(known[name]) for name in ("shoal", *peers)}


def _pairwise(module):
    def contender(X, options):
        distances = library_named(module).pairwise_distances
        return each(lambda rows: distances(rows, **options), [X])

    return contender


PAIRWISE = {"shoal": _pairwise("shoal"), "scikit-learn": _pairwise("sklearn.metrics")}
