"""Fast clustering for batches and streams."""

from shoal._chunks import Chunk, chunks
from shoal._core import __version__
from shoal._estimator import Estimator, load
from shoal._exceptions import ConvergenceWarning, NotFittedError
from shoal._kmeans import KMeans, MiniBatchKMeans, OnlineKMeans
from shoal._records import Cluster, ClusterEvent, Step
from shoal._runtime import get_num_threads, set_num_threads, simd_level

__all__ = [
    "Chunk",
    "Cluster",
    "ClusterEvent",
    "ConvergenceWarning",
    "Estimator",
    "KMeans",
    "MiniBatchKMeans",
    "NotFittedError",
    "OnlineKMeans",
    "Step",
    "__version__",
    "chunks",
    "get_num_threads",
    "load",
    "set_num_threads",
    "simd_level",
]
