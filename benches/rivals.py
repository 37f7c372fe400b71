"""The peers of each estimator in `sweep.py`.

A rival takes the parameters of our model, and returns one of its own, or raises if it has none.
"""

import importlib
import inspect
from types import SimpleNamespace

import numpy as np


def _class(module, name, **renamed):
    """A class that has scikit-learn's names, but for those that `renamed` makes from ours."""

    def rival(ours):
        kind = getattr(importlib.import_module(module), name)
        known = inspect.signature(kind).parameters.keys()
        if "metric" not in known:
            _require_euclidean(ours)
        settings = {key: ours[key] for key in ours.keys() & known if ours[key] is not None}
        settings |= {"n_jobs": -1} if "n_jobs" in known else {}
        settings |= {key: make(ours) for key, make in renamed.items()}
        return kind(**settings)

    return rival


def _function(module, fit, has_metrics=False):
    """`fit` takes the module, the rows and our parameters."""

    def rival(ours):
        if not has_metrics:
            _require_euclidean(ours)
        library = importlib.import_module(module)
        return SimpleNamespace(fit=lambda X: fit(library, np.asarray(X), ours))

    return rival


def _require_euclidean(ours):
    if ours.get("metric", "euclidean") != "euclidean":
        raise ValueError("no such metric")


def _sklearn(name):
    return {"scikit-learn": _class("sklearn.cluster", name)}


def _dbscan(library, X, ours):
    if not 2 <= X.shape[1] <= 20:
        raise ValueError("no such width")
    library.DBSCAN(np.ascontiguousarray(X, float), ours["eps"], ours["min_samples"])


def _linkage(library, X, ours):
    metric = {"manhattan": "cityblock"}.get(ours["metric"], ours["metric"])
    extra = {"extraarg": 3} if metric == "minkowski" else {}
    library.linkage_vector(X, ours["linkage"], metric, **extra)


def _fuzzy(library, X, ours):
    library.cmeans(X.T, ours["n_clusters"], ours["m"], ours["tol"], ours["max_iter"], seed=0)


def _tree(library, X, ours):
    library.mst_euclid(X, M=ours["min_samples"] - 1)


RIVALS = {
    "KMeans": _sklearn("KMeans")
    | {
        "intelex": _class("sklearnex.cluster", "KMeans"),
        "rustcluster": _class(
            "rustcluster", "KMeans", n_init=lambda _: 1, algorithm=lambda _: "auto"
        ),
    },
    "MiniBatchKMeans": _sklearn("MiniBatchKMeans"),
    "BisectingKMeans": _sklearn("BisectingKMeans"),
    "KMedoids": {
        "kmedoids": _class(
            "kmedoids", "KMedoids", method=lambda _: "fasterpam", init=lambda _: "random"
        )
    },
    "DBSCAN": _sklearn("DBSCAN")
    | {"intelex": _class("sklearnex.cluster", "DBSCAN"), "dbscan": _function("dbscan", _dbscan)},
    "HDBSCAN": {
        "hdbscan-rs": _class("hdbscan_rs", "HDBSCAN"),
        "quitefastmst": _function("quitefastmst", _tree),
    },
    "OPTICS": _sklearn("OPTICS"),
    "MeanShift": _sklearn("MeanShift"),
    "GaussianMixture": {"scikit-learn": _class("sklearn.mixture", "GaussianMixture")},
    "FuzzyCMeans": {"scikit-fuzzy": _function("skfuzzy.cluster", _fuzzy)},
    "AgglomerativeClustering": {"fastcluster": _function("fastcluster", _linkage, True)},
    "Birch": _sklearn("Birch"),
}
