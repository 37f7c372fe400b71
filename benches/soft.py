"""How each library fits mixtures, fuzzy centres and modes. `kmeans.py` defines a contender."""

import warnings
from typing import NamedTuple

import numpy as np
from kmeans import each, library_named, start_of

EM_ITERATIONS = 20
FUZZY_ITERATIONS = 30


class Mixture(NamedTuple):
    count: int
    kind: str = "full"
    chunk: int = 0


def _both(contender):
    libraries = {"shoal": "shoal", "scikit-learn": "sklearn.mixture"}
    return {
        name: lambda X, setting, module=module: contender(library_named(module), X, setting)
        for name, module in libraries.items()
    }


def likelihood(X, model):
    return f"{model.score(X):.4f} nats a row"


def _same_start(library, X, setting):
    count, kind, width = setting.count, setting.kind, X.shape[1]
    matrix = np.eye(width) / X.var(axis=0).mean()
    precision = {"diag": matrix.diagonal(), "spherical": matrix[0, 0]}.get(kind, matrix)
    model = library.GaussianMixture(
        count,
        covariance_type=kind,
        max_iter=EM_ITERATIONS,
        tol=0,
        weights_init=np.full(count, 1 / count, X.dtype),
        means_init=start_of(X, count),
        precisions_init=np.array(matrix if kind == "tied" else [precision] * count, X.dtype),
    )
    warnings.simplefilter("ignore")
    return lambda: model.fit(X)


def _default(library, setting, **options):
    return library.GaussianMixture(
        setting.count, covariance_type=setting.kind, random_state=0, **options
    )


def _stream(library, X, setting):
    """scikit-learn has no online form, so it gets one iteration on each chunk."""

    def run():
        model = _default(library, setting, warm_start=True)
        for start in range(0, len(X), setting.chunk):
            getattr(model, "partial_fit", model.fit)(X[start : start + setting.chunk])
            if library.__name__ != "shoal":
                model.max_iter = 1
        return model

    warnings.simplefilter("ignore")
    return run


def read_mixture(method, by_row=False):
    def contender(library, X, setting):
        read = getattr(_default(library, setting).fit(X[:5000]), method)
        return each(read, list(X[:, np.newaxis]) if by_row else [X])

    return _both(contender)


def _learn_one(X, setting):
    model = _default(library_named("shoal"), setting).fit(X)
    return each(model.learn_one, list(X))


SAME_START = _both(_same_start)
DEFAULT_FIT = _both(lambda library, X, setting: lambda: _default(library, setting).fit(X))
STREAM = _both(_stream)
LEARN_ONE = {"shoal": _learn_one}


class Fuzzy(NamedTuple):
    count: int
    m: float = 2.0


def _memberships(X, centers, m):
    from scipy.spatial.distance import cdist

    squares = cdist(X, centers, "sqeuclidean") + 1e-300
    odds = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (m - 1))
    return odds / odds.sum(axis=1, keepdims=True), squares


def fuzzy_cost(X, result):
    memberships, squares = _memberships(X, *result)
    return float((memberships ** result[1] * squares).sum())


def _fuzzy(X, setting):
    options = {"init": start_of(X, setting.count), "max_iter": FUZZY_ITERATIONS, "tol": 0}
    model = library_named("shoal").FuzzyCMeans(*setting, **options)
    warnings.simplefilter("ignore")
    return lambda: (model.fit(X).cluster_centers_, setting.m)


def _scikit_fuzzy(X, setting):
    from skfuzzy.cluster import cmeans

    start = _memberships(X, start_of(X, setting.count), setting.m)[0].T.copy()
    return lambda: (cmeans(X.T, *setting, 0, FUZZY_ITERATIONS, init=start)[0], setting.m)


def _fuzzy_stream(X, setting):
    def run():
        model = library_named("shoal").FuzzyCMeans(*setting, random_state=0)
        return model.fit_stream(X, chunk_size=1000).cluster_centers_, setting.m

    return run


FUZZY = {"shoal": _fuzzy, "scikit-fuzzy": _scikit_fuzzy}
FUZZY_STREAM = {"shoal": _fuzzy_stream}


def count_modes(X, modes):
    return f"{len(modes)} modes"


def mean_shift(*peers, **options):
    def like_sklearn(name, **jobs):
        def contender(X, bandwidth):
            model = library_named(name).MeanShift(bandwidth=bandwidth, **options, **jobs)
            return lambda: model.fit(X).cluster_centers_

        return contender

    def with_mlpack(X, bandwidth):
        import mlpack

        return lambda: mlpack.mean_shift(X, radius=float(bandwidth), labels_only=True)["centroid"]

    known = {
        "shoal": like_sklearn("shoal"),
        "scikit-learn": like_sklearn("scikit-learn", n_jobs=-1),
        "mlpack": with_mlpack,
    }
    return {name: known[name] for name in ("shoal", *peers)}


def _bandwidth(name):
    return lambda X, _: lambda: library_named(name).estimate_bandwidth(X, n_jobs=-1)


BANDWIDTH = {name: _bandwidth(name) for name in ("shoal", "scikit-learn")}
