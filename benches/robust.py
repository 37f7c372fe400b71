"""How each library finds medoids, medians and dense cells, and scores a clustering."""

import warnings

import numpy as np
from kmeans import library_named

ITERATIONS = 20


def _distances(X, centers, metric):
    from sklearn.metrics import pairwise_distances_argmin_min

    return pairwise_distances_argmin_min(X, np.asarray(centers, X.dtype), metric=metric)[1]


def loss(X, centers):
    return float(_distances(X, centers, "euclidean").sum(dtype=float))


def manhattan_loss(X, centers):
    return float(_distances(X, centers, "manhattan").sum(dtype=float))


def _pyclustering(name):
    # It still looks for this alias, which NumPy has dropped.
    np.warnings = warnings
    return getattr(library_named(f"pyclustering.cluster.{name}"), name)


def _their_medoids(X, k):
    model = library_named("kmedoids").KMedoids(k, metric="euclidean", random_state=0)
    return lambda: X[model.fit(X).medoid_indices_]


def ours(name, **options):
    def contender(X, k):
        model = getattr(library_named("shoal"), name)(k, random_state=0, **options)
        return lambda: model.fit(X).cluster_centers_

    return contender


def _our_medians(X, k):
    model = library_named("shoal").KMedians(k, init=X[:k], max_iter=ITERATIONS, tol=0)
    return lambda: model.fit(X).cluster_centers_


def _their_medians(X, k):
    rows, kmedians = X.tolist(), _pyclustering("kmedians")
    metrics = library_named("pyclustering.utils.metric")
    options = {
        "itermax": ITERATIONS,
        "metric": metrics.distance_metric(metrics.type_metric.MANHATTAN),
    }
    return lambda: kmedians(rows, rows[:k], 0, **options).process().get_medians()


def _their_clarans(X, k):
    """It gives up after 10 single swaps, where we try 250 rows against every medoid."""
    rows, clarans = X.tolist(), _pyclustering("clarans")
    return lambda: X[clarans(rows, k, 2, 10).process().get_medoids()]


def _our_clique(X, intervals):
    model = library_named("shoal").CLIQUE(intervals, 2 / intervals ** X.shape[1])
    return lambda: sum(
        len(each.dimensions) == X.shape[1] for each in model.fit(X).subspace_clusters_
    )


def _their_clique(X, intervals):
    """It searches only the space of all features."""
    rows, clique = X.tolist(), _pyclustering("clique")
    threshold = 2 * len(X) // intervals ** X.shape[1]
    return lambda: len(clique(rows, intervals, threshold).process().get_clusters())


def count_clusters(X, count):
    return f"{count} clusters"


def _grid(X, size):
    model = library_named("shoal").GridClustering(size, min_weight=10)
    return lambda: model.fit(X).labels_


def score(name):
    def contender(module):
        def prepare(X, k):
            labels = np.random.default_rng(0).integers(k, size=(2, len(X)))
            function = getattr(library_named(module), name)
            first = labels[1] if name.startswith(("adjusted", "normalized")) else X
            return lambda: float(function(first, labels[0]))

        return prepare

    return {"shoal": contender("shoal.metrics"), "scikit-learn": contender("sklearn.metrics")}


MEDOIDS = {"shoal": ours("KMedoids"), "kmedoids": _their_medoids}
MEDIANS = {"shoal": _our_medians, "pyclustering": _their_medians}
CLARANS = {"shoal": ours("CLARANS"), "pyclustering": _their_clarans}
CLIQUE = {"shoal": _our_clique, "pyclustering": _their_clique}
GRID = {"shoal": _grid}
