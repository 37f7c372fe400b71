"""HDBSCAN."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._metrics import METRIC_OR_MATRIX, METRIC_PARAMS, as_metric
from shoal._rules import Rule
from shoal._summarised import SUBCLUSTERS, SummarisedEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Labels, Rows, Span

_CONDENSED = [("parent", "i8"), ("child", "i8"), ("lambda_val", "f8"), ("child_size", "f8")]


class HDBSCAN(SummarisedEstimator):
    """Clusters of any shape and of differing densities, exactly and whatever the order of the rows.

    Clusters are numbered by their first rows. `predict` hangs a row on the fitted row that it
    reaches at the least mutual reachability distance, and gives that one's label if the cluster
    lasts to that distance. `score_samples` is minus that distance.

    Parameters
    ----------
    min_cluster_size : int
        The least weight of a cluster.
    min_samples : int or None
        The weight within a row's core distance, its own included. None is `min_cluster_size`.
    cluster_selection_epsilon : float
        Splits below this distance are undone.
    max_cluster_size : int or None
        The most weight of a cluster that "eom" chooses.
    metric : str
        As in `DBSCAN`, but a "precomputed" matrix is dense and symmetric.
    metric_params : dict or None
        ``{"p": p}`` gives the power of "minkowski".
    alpha : float
        Divides the distances between rows, but not their core distances.
    cluster_selection_method : {"eom", "leaf"}
        The clusters that last longest (excess of mass), or the smallest.
    allow_single_cluster : bool
    store_centers : {"centroid", "medoid", "both"} or None
        Which of `centroids_` and `medoids_` there are. Medoids take quadratic time.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}
        The index. It changes the speed, and which of equal edges the spanning tree has.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    verbose : int
        If not 0, `fit` shows a progress bar.
    leaf_size, copy
        Accepted for scikit-learn's sake. They change nothing.
    max_subclusters : int
        `partial_fit` keeps this many rows as they are, and then merges the nearest to stay within
        it. It serves "euclidean", "cosine", "haversine" and "geo". See `refresh`.
    half_life, max_gap
        As in `KMeans`. A subcluster is forgotten once it has faded to a thousandth of a row.

    Examples
    --------
    >>> model = HDBSCAN(3, min_samples=1).fit([[0], [1], [2], [5], [8], [9], [10]])
    >>> model.labels_.tolist(), model.predict([[1.5], [50]]).tolist()
    ([0, 0, 0, -1, 1, 1, 1], [0, -1])
    """

    min_cluster_size: int
    min_samples: int | None
    cluster_selection_epsilon: float
    max_cluster_size: int | None
    metric: str
    metric_params: Mapping[str, float] | None
    alpha: float
    algorithm: str
    cluster_selection_method: str
    allow_single_cluster: bool
    store_centers: str | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "verbose": rules.VERBOSE,
        "min_cluster_size": rules.integer(2),
        "min_samples": rules.NONE | rules.integer(1),
        "cluster_selection_epsilon": rules.NOT_NEGATIVE,
        "max_cluster_size": rules.NONE | rules.integer(1),
        "metric": METRIC_OR_MATRIX,
        "metric_params": METRIC_PARAMS,
        "alpha": rules.between(1e-50, 1e50),
        "algorithm": rules.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": rules.integer(1),
        **SummarisedEstimator._rules,
        "cluster_selection_method": rules.one_of("eom", "leaf"),
        "allow_single_cluster": rules.BOOLEAN,
        "store_centers": rules.NONE | rules.one_of("centroid", "medoid", "both"),
        "copy": rules.BOOLEAN | rules.one_of("warn"),
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: Mapping[str, float] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = "warn",
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        if self.store_centers and self.metric == "precomputed":
            raise ValueError('store_centers needs rows, which metric="precomputed" does not give')
        return _core.hdbscan(
            identity,
            self._summary(),
            as_metric(self.metric, metric_params=self.metric_params),
            min_samples=self.min_samples or self.min_cluster_size,
            min_cluster_size=self.min_cluster_size,
            alpha=self.alpha,
            takes_leaves=self.cluster_selection_method == "leaf",
            allows_root=bool(self.allow_single_cluster),
            epsilon=self.cluster_selection_epsilon,
            max_cluster_size=self.max_cluster_size or math.inf,
            finds_medoids=self.store_centers in ("medoid", "both"),
            algorithm=self.algorithm,
        )

    def _tree(self) -> _core.DensityTree:
        return _core.DensityTree(self._fitted())

    def predict_proba(self, X: ArrayLike) -> Column:
        """Each row's membership in each cluster. What their sum lacks of 1 is noise."""
        model = self._fitted()
        return _core.DensityTree(model).memberships(self._rows(X, model), self.n_jobs)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Labels:
        """The labels of the fitted rows under DBSCAN without borders, at just below this `eps`."""
        rules.number(0).check("cut_distance", cut_distance)
        rules.integer(1).check("min_cluster_size", min_cluster_size)
        return self._tree().labels_at(cut_distance, min_cluster_size)

    @property
    def probabilities_(self) -> Column:
        """How strongly each row belongs to its cluster, from 0 for noise to 1."""
        return self._tree().probabilities()

    @property
    def outlier_scores_(self) -> Column:
        """GLOSH, from 0 to 1: how much sparser each row lies than the densest place near it."""
        return self._tree().outlier_scores()

    @property
    def cluster_persistence_(self) -> Column:
        """For each cluster, from 0 to 1: its stability as a share of the most possible."""
        return self._tree().persistences()

    @property
    def core_distances_(self) -> Column:
        return self._tree().core_distances()

    @property
    def condensed_tree_(self) -> NDArray[Any]:
        """Records of `parent`, `child`, `lambda_val` (1 / distance) and `child_size` (a weight).

        A child is a row, or a cluster. Those are numbered on from the rows, the root first.
        """
        return np.rec.fromarrays(list(self._tree().condensed_tree().T), _CONDENSED).view(np.ndarray)

    @property
    def minimum_spanning_tree_(self) -> Column:
        """For each edge, in rising order: two rows, and their mutual reachability distance."""
        return self._tree().spanning_tree()

    @property
    def centroids_(self) -> Column:
        """The mean of each cluster's rows, weighted by their `probabilities_`."""
        return self._centers("centroid")

    @property
    def medoids_(self) -> Column:
        """The row of each cluster that is nearest to the others, weighted in the same way."""
        return self._centers("medoid")

    def _centers(self, kind: str) -> Column:
        model = self._fitted()
        if model.fixed_parameters().get("store_centers") not in (kind, "both"):
            raise AttributeError(f'{kind}s_ needs a fit with store_centers="{kind}" or "both"')
        return _core.DensityTree(model).centers(kind == "medoid")
