"""How each library does each kind of k-means work.

A contender takes the rows and the case's setting, prepares untimed, and returns the function to
time. That returns what quality is computed from, or None.
"""

import numpy as np

ITERATIONS = 20


def library_named(name):
    """The module that has the library's classes under scikit-learn's names."""
    import importlib

    modules = {"scikit-learn": "sklearn.cluster", "intelex": "sklearnex.cluster"}
    return importlib.import_module(modules.get(name, name))


def like_sklearn(contender, *libraries):
    return {
        name: lambda X, k, name=name: contender(library_named(name), X, k) for name in libraries
    }


def start_of(X, k):
    """The same distinct rows for everyone."""
    sample = np.unique(X[np.random.default_rng(1).choice(len(X), 4 * k)], axis=0)
    return np.random.default_rng(2).permutation(sample)[:k]


def _lloyd(library, X, k):
    model = library.KMeans(k, init=start_of(X, k), n_init=1, max_iter=ITERATIONS, tol=0)
    return lambda: model.fit(X).cluster_centers_


def _faiss_lloyd(X, k):
    import faiss

    start = start_of(X, k).astype(np.float32)

    def run():
        model = faiss.Kmeans(X.shape[1], k, niter=ITERATIONS, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    return run


def _superkmeans_lloyd(X, k):
    """It takes no start, so its quality is from its own."""
    from superkmeans import SuperKMeans

    whole = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "hierarchical": False}
    options = {"iters": ITERATIONS, "early_termination": False, **whole}
    return lambda: SuperKMeans(k, X.shape[1], **options).train(X)


SAME_START = like_sklearn(_lloyd, "shoal", "scikit-learn", "intelex") | {"faiss": _faiss_lloyd}
SAME_START_WIDE = SAME_START | {"superkmeans": _superkmeans_lloyd}


def default_fit(seeds):
    """One start for each seed, although rustcluster's own default is ten."""

    def contender(library, X, k):
        models = [library.KMeans(k, n_init=1, random_state=seed) for seed in range(seeds)]
        return lambda: [model.fit(X).cluster_centers_ for model in models][-1]

    return like_sklearn(contender, "shoal", "scikit-learn", "intelex", "rustcluster")


def _mini_batch_fit(library, X, k):
    return lambda: library.MiniBatchKMeans(k, random_state=0).fit(X).cluster_centers_


MINI_BATCH_FIT = like_sklearn(_mini_batch_fit, "shoal", "scikit-learn")


def partial_fit(size):
    """A new model for each run, so that its start-up is timed too."""

    def contender(library, X, k):
        def run():
            model = library.MiniBatchKMeans(k, random_state=0)
            for start in range(0, len(X), size):
                model.partial_fit(X[start : start + size])
            return model.cluster_centers_

        return run

    return like_sklearn(contender, "shoal", "scikit-learn")


def learn_one(is_new):
    """With a new model for each run, or with one that goes on."""

    def learning(make, rows, centers_of):
        lasting = make()

        def run():
            model = make() if is_new else lasting
            for row in rows:
                model.learn_one(row)
            return centers_of(model)

        return run

    def ours(X, k):
        make = lambda: library_named("shoal").OnlineKMeans(k)  # noqa: E731
        return learning(make, list(X), lambda model: model.cluster_centers_)

    def river(X, k):
        def centers_of(model):
            return [[center[at] for at in range(X.shape[1])] for center in model.centers.values()]

        make = lambda: library_named("river.cluster").KMeans(k, halflife=0.05, seed=0)  # noqa: E731
        return learning(make, [dict(enumerate(row)) for row in X.tolist()], centers_of)

    return {"shoal": ours, "river": river}


def _fitted(library, X, k):
    return library.KMeans(k, init=start_of(X, k), n_init=1, max_iter=1).fit(X)


def each(call, rows):
    rows = list(rows)

    def run():
        for row in rows:
            call(row)

    return run


def read(method, one_row=False):
    """A method of a fitted model, on all rows at once or on each as a matrix of one row."""

    def contender(library, X, k):
        call = getattr(_fitted(library, X, k), method)
        return each(call, X[:, np.newaxis] if one_row else [X])

    return like_sklearn(contender, "shoal", "scikit-learn")


def _faiss_search(batches):
    def contender(X, k):
        import faiss

        index = faiss.IndexFlatL2(X.shape[1])
        index.add(start_of(X, k))
        return each(lambda rows: index.search(rows, 1), batches(X))

    return {"faiss": contender}


def _numpy_predict_one(X, k):
    """The quickest plain NumPy: half norms ready, no checks."""
    centers = start_of(X, k)
    half_norms = (centers**2).sum(axis=1) / 2
    return each(lambda row: (half_norms - centers @ row).argmin(), X)


def _shoal_predict_one(X, k):
    return each(_fitted(library_named("shoal"), X, k).predict_one, X)


PREDICT = read("predict") | _faiss_search(lambda X: [X])
PREDICT_ROW = (
    read("predict", one_row=True)
    | _faiss_search(lambda X: X[:, np.newaxis])
    | {"numpy": _numpy_predict_one}
)
PREDICT_ONE = {"shoal": _shoal_predict_one, "numpy": _numpy_predict_one}

IMPORT = {
    name: lambda X, k, name=name: lambda: library_named(name) and None
    for name in ("shoal", "faiss", "scikit-learn")
}
