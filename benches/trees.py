"""How each library builds hierarchies. `kmeans.py` defines a contender."""

import numpy as np
from density import census
from kmeans import library_named, like_sklearn


def condensed(X):
    from scipy.spatial.distance import pdist

    return pdist(X)


def total_height(X, heights):
    return float(heights.sum())


def describe(X, result):
    return census(X, result) if result.dtype.kind == "i" else "the spanning tree alone"


def _spanning_tree(X, neighbors):
    """quitefastmst does not count a point among its own neighbours."""
    import quitefastmst

    return lambda: quitefastmst.mst_euclid(X, M=neighbors)[0]


def _linkage(module):
    def contender(X, method):
        library = library_named(module)
        has_vector_form = X.ndim == 2 and method in ("single", "ward", "centroid", "median")
        link = getattr(library, "linkage_vector" if has_vector_form else "", library.linkage)
        return lambda: link(X, method)[:, 2]

    return contender


def linkage(*peers):
    known = {
        "shoal": _linkage("shoal"),
        "fastcluster": _linkage("fastcluster"),
        "scipy": _linkage("scipy.cluster.hierarchy"),
        "quitefastmst": lambda X, _: _spanning_tree(X, 0),
    }
    return {name: known[name] for name in ("shoal", *peers)}


def _hdbscan(module, own=0):
    """Peers get unit rows and no metric, which is their fast way to cosine."""

    def contender(X, setting):
        size, metric = setting
        options = {"metric": metric} if module == "shoal" else {}
        rows = X if module == "shoal" else X.astype(np.float64)
        library = library_named(module)
        model = library.HDBSCAN(min_cluster_size=size, min_samples=size - own, **options)
        return lambda: np.asarray(model.fit_predict(rows))

    return contender


def hdbscan(*peers):
    known = {
        "shoal": _hdbscan("shoal"),
        "quitefastmst": lambda X, setting: _spanning_tree(X, setting[0] - 1),
        "hdbscan-rs": _hdbscan("hdbscan_rs"),
        "fast-hdbscan": _hdbscan("fast_hdbscan", own=1),
    }
    return {name: known[name] for name in ("shoal", *peers)}


def _optics(library, X, min_samples):
    return lambda: library.OPTICS(min_samples=min_samples).fit(X).labels_


def _diana(library, X, _):
    return lambda: library.DivisiveClustering().fit(X).distances_


def _bisecting(library, X, k):
    return lambda: library.BisectingKMeans(k, random_state=0).fit(X).cluster_centers_


OPTICS = like_sklearn(_optics, "shoal", "scikit-learn")
OPTICS_ALONE = like_sklearn(_optics, "shoal")
DIANA = like_sklearn(_diana, "shoal")
BISECTING = like_sklearn(_bisecting, "shoal", "scikit-learn")
