from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict, final, type_check_only

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "SIMD_LEVEL",
    "Dendrogram",
    "DensityTree",
    "Mixture",
    "Model",
    "Points",
    "Prototypes",
    "ReachabilityPlot",
    "Tree",
    "__version__",
    "adjusted_rand",
    "agglomerative",
    "answer",
    "bisecting",
    "calinski_harabasz",
    "clique",
    "clique_bounds",
    "clique_clusters",
    "davies_bouldin",
    "dbscan",
    "dbscan_delete",
    "dbscan_types",
    "decode",
    "denstream",
    "divisive",
    "encode",
    "estimate_bandwidth",
    "fit_table",
    "fuzzy_centers",
    "fuzzy_cmeans",
    "fuzzy_distinct",
    "gaussian_mixture",
    "get_num_threads",
    "grid",
    "hdbscan",
    "is_readable",
    "kmeans",
    "kmeans_centers",
    "kmeans_cost",
    "kmeans_progress",
    "kmeans_transform",
    "linkage",
    "mean_shift",
    "mean_shift_modes",
    "medians",
    "medoids",
    "normalized_mutual_information",
    "optics",
    "pairwise_distances",
    "precomputed",
    "precomputed_fit",
    "precomputed_place",
    "set_num_threads",
    "silhouettes",
    "soft_labels",
    "subclusters",
    "suggest_eps",
    "transposed",
]

_Rows: TypeAlias = NDArray[np.floating[Any]]
_Column: TypeAlias = NDArray[np.float64]
_Labels: TypeAlias = NDArray[np.signedinteger[Any]]
_Ids: TypeAlias = NDArray[np.int64]
_Names: TypeAlias = tuple[str | int, ...]
_OnProgress: TypeAlias = Callable[[str, int, int | None], None] | None
_Metric: TypeAlias = tuple[str, float]
_Sparse: TypeAlias = tuple[int, _Ids, _Ids, _Column]
# A number, and whether it is in seconds of real time.
_Time: TypeAlias = tuple[float, bool]
_Times: TypeAlias = tuple[_Column, bool]
_Extraction: TypeAlias = float | tuple[float, float | None, bool]
_Event: TypeAlias = tuple[str, int, list[int], _Time, float, _Column]

@type_check_only
class Identity(TypedDict):
    name: str
    fixed: dict[str, str]

@type_check_only
class Summary(TypedDict):
    max_subclusters: int
    half_life: _Time | None
    max_gap: _Time | None
    compute_labels: bool

__version__: str
SIMD_LEVEL: str

@final
class Model:
    def fit(
        self, rows: _Rows, weights: _Column | None, n_jobs: int | None, on_progress: _OnProgress, /
    ) -> None: ...
    def learn(
        self,
        rows: _Rows,
        weights: _Column | None,
        timestamps: _Times | None,
        ids: _Ids | None,
        n_jobs: int | None,
        /,
    ) -> None: ...
    def step(
        self,
        rows: _Rows,
        weights: _Column | None,
        timestamps: _Times | None,
        ids: _Ids | None,
        n_jobs: int | None,
        /,
    ) -> tuple[_Labels, list[_Event], int]: ...
    def learn_one(
        self,
        row: _Rows,
        weight: float,
        timestamp: _Time | None,
        id: int | None,
        n_jobs: int | None,
        /,
    ) -> int: ...
    def learn_plain(self, row: object, weight: float, n_jobs: int | None, /) -> int | None: ...
    def advance(self, now: _Time, n_jobs: int | None, /) -> None: ...
    def refresh(self, n_jobs: int | None, /) -> None: ...
    def merge(self, other: Model, n_jobs: int | None, /) -> None: ...
    def predict(self, rows: _Rows, n_jobs: int | None, /) -> _Labels: ...
    def score(self, rows: _Rows, n_jobs: int | None, /) -> _Column: ...
    def predict_one(self, row: _Rows, /) -> int: ...
    def score_one(self, row: _Rows, /) -> float: ...
    def resolve(self, labels: _Ids, /) -> _Labels: ...
    def fixed_parameters(self) -> dict[str, str]: ...
    def names(self) -> _Names | None: ...
    def adopt_names(self, names: _Names | None, /) -> None: ...
    def is_fitted(self) -> bool: ...
    def seen(self) -> int: ...
    def width(self) -> int: ...
    def labels(self) -> _Labels: ...
    def events(self) -> list[_Event]: ...
    def clusters(
        self,
    ) -> list[tuple[int, float, _Column, float, tuple[int, float] | None, int | None]]: ...

@final
class Mixture:
    def __new__(cls, model: Model, /) -> Mixture: ...
    def weights(self) -> _Column: ...
    def means(self) -> _Column: ...
    def matrices(self, name: str, /) -> _Column: ...
    def covariance_type(self) -> str: ...
    def progress(self) -> tuple[list[float], bool, int]: ...

@final
class Dendrogram:
    def __new__(cls, model: Model, /) -> Dendrogram: ...
    def counts(self) -> tuple[int, int, int]: ...
    def matrix(self, n_jobs: int | None, /) -> _Column: ...
    def cut(self, cut: float, n_jobs: int | None, /) -> _Labels: ...
    def coefficient(self, n_jobs: int | None, /) -> float: ...

@final
class DensityTree:
    def __new__(cls, model: Model, /) -> DensityTree: ...
    def probabilities(self) -> _Column: ...
    def outlier_scores(self) -> _Column: ...
    def core_distances(self) -> _Column: ...
    def persistences(self) -> _Column: ...
    def condensed_tree(self) -> _Column: ...
    def spanning_tree(self) -> _Column: ...
    def centers(self, are_medoids: bool, /) -> _Column: ...
    def labels_at(self, radius: float, least_weight: float, /) -> _Labels: ...
    def memberships(self, rows: _Rows, n_jobs: int | None, /) -> _Column: ...

@final
class ReachabilityPlot:
    def __new__(cls, model: Model, /) -> ReachabilityPlot: ...
    def ordering(self) -> _Ids: ...
    def predecessors(self) -> _Ids: ...
    def core_distances(self) -> _Column: ...
    def reachabilities(self) -> _Column: ...
    def hierarchy(self) -> _Ids | None: ...
    def extract(self, method: _Extraction, /) -> _Labels: ...

@final
class Points:
    def __new__(cls, model: Model, /) -> Points: ...
    def ids(self) -> _Ids: ...
    def labels(self) -> _Labels: ...
    def rows(self) -> _Rows: ...
    def labels_of(self, ids: _Ids, /) -> _Labels: ...
    def last_ids(self) -> _Ids: ...
    def last_cores(self) -> _Rows: ...

@final
class Prototypes:
    def __new__(cls, model: Model, /) -> Prototypes: ...
    def centers(self) -> _Rows | None: ...
    def positions(self) -> _Ids: ...
    def progress(self) -> tuple[float, int]: ...
    def transform(self, rows: _Rows, n_jobs: int | None, /) -> _Rows | None: ...

@final
class Tree:
    def __new__(cls, rows: _Rows, metric: _Metric, algorithm: str, /) -> Tree: ...
    def rows(self) -> _Rows: ...
    def nearest(self, rows: _Rows, count: int, /) -> tuple[_Column, _Ids]: ...
    def within(
        self, rows: _Rows, radii: _Column, detail: str, /
    ) -> tuple[_Ids, list[_Ids], list[_Column]]: ...

def transposed(columns: NDArray[Any], /) -> NDArray[Any]: ...
def is_readable(array: object, dimensions: int, /) -> bool: ...
def encode(header: str, model: Model | None, /) -> bytes: ...
def decode(data: bytes, /) -> tuple[str, Model | None]: ...
def set_num_threads(count: int | None, /) -> None: ...
def get_num_threads() -> int: ...
def kmeans(
    identity: Identity,
    *,
    n_clusters: int,
    metric: str,
    half_life: _Time | None,
    max_gap: _Time | None,
    seed: int,
    init: str | list[_Rows] | None = None,
    n_init: int = 1,
    max_iter: int = 1,
    tol: float = 0.0,
    relocates: bool = True,
    batches: tuple[int, int, int | None] | None = None,
) -> Model: ...
def fit_table(
    model: Model, ask: Callable[[str, bytes], list[bytes]], on_progress: _OnProgress, /
) -> None: ...
def answer(
    name: str, question: bytes, rows: _Rows, weights: _Column | None, n_jobs: int | None, /
) -> bytes: ...
def kmeans_centers(model: Model, /) -> tuple[_Column, bool]: ...
def kmeans_progress(model: Model, /) -> tuple[float, int, int, int]: ...
def kmeans_cost(
    model: Model, rows: _Rows, weights: _Column | None, n_jobs: int | None, /
) -> float: ...
def kmeans_transform(model: Model, rows: _Rows, n_jobs: int | None, /) -> _Rows: ...
def pairwise_distances(
    rows: _Rows, others: _Rows, metric: _Metric, n_jobs: int | None, /
) -> _Rows: ...
def dbscan(
    identity: Identity,
    eps: float,
    min_samples: int,
    metric: _Metric,
    *,
    algorithm: str = "auto",
    has_ids: bool = False,
    window: int | None = None,
    max_age: _Time | None = None,
    max_gap: _Time | None = None,
) -> Model: ...
def dbscan_delete(model: Model, ids: _Ids, n_jobs: int | None, /) -> None: ...
def dbscan_types(model: Model, /) -> NDArray[np.uint8]: ...
def precomputed(identity: Identity, eps: float, min_samples: int, /) -> Model: ...
def precomputed_fit(
    model: Model, matrix: _Sparse, weights: _Column | None, n_jobs: int | None, /
) -> None: ...
def precomputed_place(
    model: Model, matrix: _Sparse, n_jobs: int | None, /
) -> tuple[_Labels, _Column]: ...
def suggest_eps(rows: _Rows, min_samples: int, metric: _Metric, n_jobs: int | None, /) -> float: ...
def gaussian_mixture(
    identity: Identity,
    *,
    n_components: int,
    covariance_type: str,
    reg_covar: float,
    prior: tuple[float, float, float | None, _Column | None, _Column | None] | None,
    half_life: _Time | None,
    max_gap: _Time | None,
    seed: int,
    init_params: str,
    n_init: int,
    max_iter: int,
    tol: float,
    start: list[_Column | None],
    objective: float | None,
) -> Model: ...
def fuzzy_cmeans(
    identity: Identity,
    *,
    n_clusters: int,
    m: float,
    half_life: _Time | None,
    max_gap: _Time | None,
    seed: int,
    init: str | list[_Rows],
    max_iter: int,
    tol: float,
) -> Model: ...
def fuzzy_centers(model: Model, /) -> tuple[_Column, float, int]: ...
def fuzzy_distinct(model: Model, /) -> int: ...
def soft_labels(model: Model, rows: _Rows, n_jobs: int | None, /) -> _Column: ...
def mean_shift(
    identity: Identity,
    summary: Summary,
    *,
    bandwidth: float | None,
    is_gaussian: bool,
    seeds: _Rows | None,
    min_bin_freq: float | None,
    cluster_all: bool,
    max_iter: int,
) -> Model: ...
def mean_shift_modes(model: Model, /) -> tuple[_Column, float, int]: ...
def estimate_bandwidth(rows: _Rows, quantile: float, n_jobs: int | None, /) -> float: ...
def bisecting(
    identity: Identity,
    summary: Summary,
    *,
    n_clusters: int,
    metric: str,
    init: str,
    n_init: int,
    seed: int,
    max_iter: int,
    tol: float,
    goes_by_weight: bool,
) -> Model: ...
def agglomerative(
    identity: Identity,
    summary: Summary,
    metric: _Metric,
    cut: float,
    linkage: str,
    connectivity: tuple[int, NDArray[np.uint32]] | None,
    threshold: float | None = None,
    /,
) -> Model: ...
def divisive(
    identity: Identity, summary: Summary, metric: _Metric, cut: float, is_whole: bool, /
) -> Model: ...
def linkage(data: _Rows, method: str, metric: _Metric, n_jobs: int | None, /) -> _Column: ...
def hdbscan(
    identity: Identity,
    summary: Summary,
    metric: _Metric,
    *,
    min_samples: float,
    min_cluster_size: float,
    alpha: float,
    takes_leaves: bool,
    allows_root: bool,
    epsilon: float,
    max_cluster_size: float,
    finds_medoids: bool,
    algorithm: str,
) -> Model: ...
def optics(
    identity: Identity,
    summary: Summary,
    metric: _Metric,
    min_samples: float,
    max_eps: float,
    method: _Extraction,
    /,
) -> Model: ...
def denstream(
    identity: Identity, summary: Summary, metric: _Metric, eps: float, min_weight: float, /
) -> Model: ...
def subclusters(model: Model, /) -> tuple[_Column, _Column, _Labels] | None: ...
def medoids(
    identity: Identity,
    summary: Summary,
    metric: _Metric,
    *,
    n_clusters: int,
    method: str,
    size: int,
    init: str | list[int],
    n_init: int,
    max_iter: int,
    seed: int,
) -> Model: ...
def medians(
    identity: Identity,
    summary: Summary,
    *,
    n_clusters: int,
    init: str | _Rows,
    n_init: int,
    max_iter: int,
    tol: float,
    seed: int,
) -> Model: ...
def grid(
    identity: Identity,
    cell_sizes: list[float],
    min_weight: float,
    *,
    half_life: _Time | None,
    max_gap: _Time | None,
) -> Model: ...
def clique(
    identity: Identity,
    intervals: int,
    density: float,
    bounds: list[tuple[float, float]],
    max_cells: int,
    /,
) -> Model: ...
def clique_bounds(model: Model, /) -> list[list[float]]: ...
def clique_clusters(
    model: Model, n_jobs: int | None, /
) -> list[tuple[int, float, list[int], list[list[float]], _Ids]]: ...
def silhouettes(rows: _Rows, labels: _Ids, metric: _Metric, n_jobs: int | None, /) -> _Column: ...
def davies_bouldin(rows: _Rows, labels: _Ids, /) -> float: ...
def calinski_harabasz(rows: _Rows, labels: _Ids, /) -> float: ...
def adjusted_rand(first: _Ids, second: _Ids, /) -> float: ...
def normalized_mutual_information(first: _Ids, second: _Ids, average: str, /) -> float: ...
