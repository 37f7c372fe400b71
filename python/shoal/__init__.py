"""Fast clustering for batches and streams."""

from importlib import import_module
from typing import TYPE_CHECKING

from shoal._core import __version__
from shoal._runtime import get_num_threads, set_num_threads, simd_level

# A program pays only for the modules that it uses.
_HOMES = {
    "_birch": ("Birch",),
    "_bisecting": ("BisectingKMeans",),
    "_chunks": ("Chunk", "chunks"),
    "_dbscan": ("DBSCAN", "IncrementalDBSCAN", "suggest_eps"),
    "_denstream": ("DenStream",),
    "_estimator": ("Estimator", "load"),
    "_exceptions": ("ConvergenceWarning", "NotFittedError"),
    "_fuzzy": ("FuzzyCMeans",),
    "_grid": ("CLIQUE", "GridClustering"),
    "_hdbscan": ("HDBSCAN",),
    "_hierarchy": ("AgglomerativeClustering", "DivisiveClustering", "linkage"),
    "_kmeans": ("KMeans", "MiniBatchKMeans", "OnlineKMeans"),
    "_mean_shift": ("MeanShift", "estimate_bandwidth"),
    "_medians": ("KMedians",),
    "_medoids": ("CLARA", "CLARANS", "KMedoids"),
    "_mixture": ("GaussianMixture",),
    "_neighbors": ("BallTree", "KDTree", "pairwise_distances"),
    "_optics": ("OPTICS",),
    "_prior": ("GaussianPrior",),
    "_records": (
        "Cluster",
        "ClusterEvent",
        "ClusterOfPoints",
        "ClusterWithExemplar",
        "Snapshot",
        "Step",
        "SubspaceCluster",
    ),
    "_selection": ("Selection", "select_k"),
}

if TYPE_CHECKING:
    from shoal import distributed, metrics, plot
    from shoal._birch import Birch
    from shoal._bisecting import BisectingKMeans
    from shoal._chunks import Chunk, chunks
    from shoal._dbscan import DBSCAN, IncrementalDBSCAN, suggest_eps
    from shoal._denstream import DenStream
    from shoal._estimator import Estimator, load
    from shoal._exceptions import ConvergenceWarning, NotFittedError
    from shoal._fuzzy import FuzzyCMeans
    from shoal._grid import CLIQUE, GridClustering
    from shoal._hdbscan import HDBSCAN
    from shoal._hierarchy import AgglomerativeClustering, DivisiveClustering, linkage
    from shoal._kmeans import KMeans, MiniBatchKMeans, OnlineKMeans
    from shoal._mean_shift import MeanShift, estimate_bandwidth
    from shoal._medians import KMedians
    from shoal._medoids import CLARA, CLARANS, KMedoids
    from shoal._mixture import GaussianMixture
    from shoal._neighbors import BallTree, KDTree, pairwise_distances
    from shoal._optics import OPTICS
    from shoal._prior import GaussianPrior
    from shoal._records import (
        Cluster,
        ClusterEvent,
        ClusterOfPoints,
        ClusterWithExemplar,
        Snapshot,
        Step,
        SubspaceCluster,
    )
    from shoal._selection import Selection, select_k
else:

    def __getattr__(name: str) -> object:
        if name in ("distributed", "metrics", "plot"):
            return import_module(f"shoal.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"shoal.{home}"), name))
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CLARA",
    "CLARANS",
    "CLIQUE",
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "AgglomerativeClustering",
    "BallTree",
    "Birch",
    "BisectingKMeans",
    "Chunk",
    "Cluster",
    "ClusterEvent",
    "ClusterOfPoints",
    "ClusterWithExemplar",
    "ConvergenceWarning",
    "DenStream",
    "DivisiveClustering",
    "Estimator",
    "FuzzyCMeans",
    "GaussianMixture",
    "GaussianPrior",
    "GridClustering",
    "IncrementalDBSCAN",
    "KDTree",
    "KMeans",
    "KMedians",
    "KMedoids",
    "MeanShift",
    "MiniBatchKMeans",
    "NotFittedError",
    "OnlineKMeans",
    "Selection",
    "Snapshot",
    "Step",
    "SubspaceCluster",
    "__version__",
    "chunks",
    "distributed",
    "estimate_bandwidth",
    "get_num_threads",
    "linkage",
    "load",
    "metrics",
    "pairwise_distances",
    "plot",
    "select_k",
    "set_num_threads",
    "simd_level",
    "suggest_eps",
]
