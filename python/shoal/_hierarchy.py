"""Agglomerative and divisive clustering."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_floats, as_rows, is_sparse
from shoal._exceptions import warn_of_fit
from shoal._frames import is_frame
from shoal._metrics import METRIC_OR_MATRIX, POWER, as_metric, checked_metric
from shoal._rules import Rule
from shoal._summarised import SUBCLUSTERS, SummarisedEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Ids, Labels, Rows, Span

_LINKAGE = rules.one_of("ward", "complete", "average", "single", "weighted", "centroid", "median")
_COUNT = rules.NONE | rules.integer(1)
_HEIGHT = rules.NONE | rules.number(0)


def _as_cut(count: int | None, height: float | None, name: str) -> float:
    if count is not None and height is None:
        return int(count)
    if count is None and height is not None:
        return float(height)
    raise ValueError(f"Exactly one of n_clusters and {name} must be set, and the other be None")


class _TreeFamily(SummarisedEstimator):
    n_clusters: int | None
    distance_threshold: float | None
    metric: str
    p: float | None
    compute_full_tree: str | bool

    _rules: ClassVar[Mapping[str, Rule]] = {
        "verbose": rules.VERBOSE,
        "n_clusters": _COUNT,
        "distance_threshold": _HEIGHT,
        "metric": METRIC_OR_MATRIX,
        "p": POWER,
        "compute_full_tree": rules.one_of("auto") | rules.BOOLEAN,
        **SummarisedEstimator._rules,
    }

    def _metric_and_cut(self) -> tuple[tuple[str, float], float]:
        cut = _as_cut(self.n_clusters, self.distance_threshold, "distance_threshold")
        return as_metric(self.metric, self.p), cut

    def _tree(self) -> _core.Dendrogram:
        return _core.Dendrogram(self._fitted())

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Labels:
        """The labels of the fitted rows in so many clusters, or in those merged below `height`.

        The model does not change.
        """
        _COUNT.check("n_clusters", n_clusters)
        _HEIGHT.check("height", height)
        return self._tree().cut(_as_cut(n_clusters, height, "height"), self.n_jobs)

    @property
    def linkage_matrix_(self) -> Column:
        """The tree in SciPy's format: for each merge, two nodes, a height and a number of rows."""
        return self._tree().matrix(self.n_jobs)

    @property
    def children_(self) -> Ids:
        """The two nodes of each merge. Merge i makes node ``n_leaves_ + i``."""
        return self.linkage_matrix_[:, :2].astype(np.int64)

    @property
    def distances_(self) -> Column:
        """The height of each merge."""
        return self.linkage_matrix_[:, 2].copy()

    @property
    def n_clusters_(self) -> int:
        return self._tree().counts()[0]

    @property
    def n_leaves_(self) -> int:
        return self._tree().counts()[2]


class AgglomerativeClustering(_TreeFamily):
    """A tree of clusters, from merging the two nearest until one is left.

    Clusters are numbered by their first rows. `predict` gives the label of the nearest fitted row,
    and `score_samples` is minus the distance to it.

    Parameters
    ----------
    n_clusters : int or None
    distance_threshold : float or None
        Instead of `n_clusters`: clusters at least this far apart are not merged.
    linkage : {"ward", "complete", "average", "single", "weighted", "centroid", "median"}
        As in SciPy. "complete", "average" and "weighted" take memory quadratic in the rows.
    metric : str
        As in `DBSCAN`, but a "precomputed" matrix is dense and symmetric. "ward", "centroid" and
        "median" need Euclidean distances.
    p : float or None
        The power of "minkowski".
    connectivity : array, sparse matrix, callable or None
        A graph of the rows, or a function from `X` to one. Only clusters that it joins are merged.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    verbose : int
        If not 0, `fit` shows a progress bar.
    memory, compute_full_tree, compute_distances
        Accepted for scikit-learn's sake. The whole tree is always there, with its distances.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = AgglomerativeClustering(2, linkage="single").fit([[0.0], [1.0], [3.0], [9.0]])
    >>> model.labels_.tolist(), model.distances_.tolist(), model.cut(3).tolist()
    ([0, 0, 0, 1], [1.0, 2.0, 6.0], [0, 0, 1, 2])
    """

    linkage: str
    connectivity: Any

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_TreeFamily._rules,
        "linkage": _LINKAGE,
        "memory": rules.MEMORY,
        "connectivity": rules.NONE
        | rules.ARRAY
        | Rule("a sparse matrix", is_sparse)
        | rules.CALLABLE,
        "compute_distances": rules.BOOLEAN,
    }

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        memory: object = None,
        connectivity: ArrayLike | Callable[[Rows], Any] | None = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        p: float | None = None,
        n_jobs: int | None = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        graph = self.connectivity(rows) if callable(self.connectivity) else self.connectivity
        links = None if graph is None else _as_links(graph)
        return _core.agglomerative(
            identity, self._summary(), *self._metric_and_cut(), self.linkage, links
        )

    def _review_fit(self, model: _core.Model) -> None:
        if (parts := _core.Dendrogram(model).counts()[1]) > 1:
            message = f"connectivity has {parts} connected components, now joined where nearest"
            warn_of_fit(message)

    def _update(self, rows: Rows | None, change: Callable[..., Any], *arguments: object) -> Any:
        if self.connectivity is not None:
            raise ValueError("connectivity works only in fit, as it is a graph of that call's rows")
        return super()._update(rows, change, *arguments)

    @property
    def n_connected_components_(self) -> int:
        """The number of parts that `connectivity` had."""
        return self._tree().counts()[1]


def _as_links(graph: Any) -> tuple[int, NDArray[np.uint32]]:
    graph = graph if is_sparse(graph) else as_floats(graph, "connectivity")
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(f"connectivity must be square, but has shape {graph.shape}")
    return graph.shape[0], np.column_stack(graph.nonzero()).astype(np.uint32, order="C")


class DivisiveClustering(_TreeFamily):
    """A tree of clusters, from splitting the widest again and again (DIANA).

    A split's height is the diameter of its cluster. Labels, `predict` and `score_samples` are as in
    `AgglomerativeClustering`. Time is quadratic in the rows, and memory linear.

    Parameters
    ----------
    n_clusters : int or None
    distance_threshold : float or None
        Instead of `n_clusters`: clusters at least this wide are split.
    metric, p, n_jobs, verbose
        As in `AgglomerativeClustering`.
    compute_full_tree : "auto" or bool
        Unless true, `fit` stops at its clusters, and the first read of anything deeper builds the
        whole tree. A "precomputed" matrix always gets the whole tree at once.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = DivisiveClustering(2).fit([[0.0], [1.0], [3.0], [10.0]])
    >>> model.labels_.tolist(), model.distances_.tolist(), model.divisive_coefficient_
    ([0, 0, 0, 1], [1.0, 3.0, 10.0], 0.625)
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        distance_threshold: float | None = None,
        compute_full_tree: str | bool = "auto",
        p: float | None = None,
        n_jobs: int | None = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        is_whole = self.compute_full_tree != "auto" and bool(self.compute_full_tree)
        return _core.divisive(identity, self._summary(), *self._metric_and_cut(), is_whole)

    @property
    def divisive_coefficient_(self) -> float:
        """One less the mean diameter of a row's last cluster, as a share of the largest."""
        return self._tree().coefficient(self.n_jobs)


def linkage(
    X: ArrayLike,
    method: str = "single",
    metric: str = "euclidean",
    *,
    p: float | None = None,
    n_jobs: int | None = None,
) -> Column:
    """SciPy's linkage matrix of some rows, or of their condensed distances if `X` is 1-d.

    `method` and `metric` are the `linkage` and the `metric` of `AgglomerativeClustering`.

    Examples
    --------
    >>> linkage([[0.0], [1.0], [3.0]], "complete").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 3.0, 3.0]]
    """
    _LINKAGE.check("method", method)
    named_metric = checked_metric(metric, p, METRIC_OR_MATRIX)
    rules.JOBS.check("n_jobs", n_jobs)
    data = as_rows(X) if is_frame(X) else as_floats(X, "X")
    if data.size == 0:
        raise ValueError(f"X is empty (shape={data.shape}), but a linkage needs rows")
    data = data.astype(np.float64, copy=False) if data.ndim == 1 else as_rows(data)
    if metric == "cosine" and data.ndim == 2 and not (has_direction := data.any(axis=1)).all():
        raise ValueError(f"row {has_direction.argmin()} of X is zero, so it has no cosine linkage")
    return _core.linkage(data, method, named_metric, n_jobs)
