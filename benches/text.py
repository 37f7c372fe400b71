"""How each library does k-means on sparse rows. Contenders are as in `kmeans.py`."""

import numpy as np
from kmeans import ITERATIONS, like_sklearn


def inertia(X, centers):
    squares = (centers**2).sum(axis=1) - 2 * (X @ centers.T)
    return float(squares.min(axis=1).sum() + (X.data**2).sum())


def _start(X, k):
    """Means of a few rows each, since single rows tie for most others."""
    groups = np.random.default_rng(1).choice(X.shape[0], (k, 20))
    return np.vstack([np.asarray(X[group].mean(axis=0)) for group in groups])


def _lloyd(library, X, k):
    model = library.KMeans(k, init=_start(X, k), n_init=1, max_iter=ITERATIONS, tol=0)
    return lambda: model.fit(X).cluster_centers_


def _fit(name):
    def contender(library, X, k):
        return lambda: getattr(library, name)(k, random_state=0).fit(X).cluster_centers_

    return like_sklearn(contender, "shoal", "scikit-learn")


def partial_fit(size):
    def contender(library, X, k):
        chunks = [X[start : start + size] for start in range(0, X.shape[0], size)]

        def run():
            model = library.MiniBatchKMeans(k, random_state=0)
            for chunk in chunks:
                model.partial_fit(chunk)
            return model.cluster_centers_

        return run

    return like_sklearn(contender, "shoal", "scikit-learn")


def _read(name, rows=None):
    def contender(library, X, k):
        model = library.KMeans(k, init=_start(X, k), n_init=1, max_iter=3).fit(X)
        call, given = getattr(model, name), X[:rows]

        def run():
            call(given)

        return run

    return like_sklearn(contender, "shoal", "scikit-learn")


SAME_START = like_sklearn(_lloyd, "shoal", "scikit-learn", "intelex")
FIT, MINI_BATCH_FIT = _fit("KMeans"), _fit("MiniBatchKMeans")
PREDICT, PREDICT_ONE, TRANSFORM = _read("predict"), _read("predict", 1), _read("transform")
