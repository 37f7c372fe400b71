"""Bisecting k-means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._centers import CentersEstimator
from shoal._metrics import as_metric
from shoal._rules import Rule, draw_seed
from shoal._summarised import SUBCLUSTERS, SummarisedEstimator

if TYPE_CHECKING:
    from shoal._types import Rows, Seed, Span


class BisectingKMeans(SummarisedEstimator, CentersEstimator):
    """Top-down k-means: one cluster after another is split in two. It suits millions of rows.

    `predict` follows the splits, so a row's centre need not be the nearest of all. `score_samples`
    is minus the distance to that centre, while `score` and `transform` are as in `KMeans`. Related
    clusters have adjacent labels.

    Parameters
    ----------
    n_clusters : int
    init : {"random", "k-means++", "random-partition"}
        How each split starts.
    n_init : int
        The number of starts of each split, of which the best wins.
    max_iter, tol, random_state, metric, n_jobs, verbose
        As in `KMeans`, for each split.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}
        Which cluster is split next: that of most inertia, or of most weight.
    copy_x, algorithm
        Accepted for scikit-learn's sake. They change nothing.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0.0], [1.0], [10.0], [11.0], [90.0]])
    >>> sorted(model.cluster_centers_.ravel().round(9).tolist())
    [0.5, 10.5, 90.0]
    """

    n_clusters: int
    init: str
    n_init: int
    random_state: Seed
    max_iter: int
    tol: float
    bisecting_strategy: str
    metric: str

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_clusters": rules.COUNT,
        "init": rules.one_of("random", "k-means++", "random-partition"),
        "n_init": rules.STARTS,
        "random_state": rules.SEED,
        "max_iter": rules.integer(1),
        "verbose": rules.VERBOSE,
        "tol": rules.NOT_NEGATIVE,
        "copy_x": rules.BOOLEAN,
        "algorithm": rules.one_of("lloyd", "elkan"),
        "bisecting_strategy": rules.one_of("biggest_inertia", "largest_cluster"),
        "metric": rules.one_of("euclidean", "l2", "cosine"),
        **SummarisedEstimator._rules,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: str = "euclidean",
        n_jobs: int | None = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.bisecting(
            identity,
            self._summary(),
            n_clusters=self.n_clusters,
            metric=as_metric(self.metric)[0],
            init=self.init,
            n_init=self.n_init,
            seed=draw_seed(self.random_state),
            max_iter=self.max_iter,
            tol=self.tol,
            goes_by_weight=self.bisecting_strategy == "largest_cluster",
        )

    def _review_fit(self, model: _core.Model) -> None:
        self._warn_if_short(_core.kmeans_progress(model)[3], "n_clusters")
