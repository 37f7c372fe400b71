"""OPTICS."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._metrics import METRIC_OR_MATRIX, METRIC_PARAMS, POWER, as_metric
from shoal._rules import Rule
from shoal._summarised import SUBCLUSTERS, SummarisedEstimator

if TYPE_CHECKING:
    from shoal._types import Column, Ids, Labels, Rows, Span

_SIZE = rules.integer(1) | rules.between(0, 1)
_XI_RULES = {
    "xi": rules.between(0, 1),
    "min_cluster_size": rules.NONE | _SIZE,
    "predecessor_correction": rules.BOOLEAN,
}


class OPTICS(SummarisedEstimator):
    """An order of the rows in which clusters of any density are valleys. It is scikit-learn's.

    `predict` gives the label of the nearest fitted row, if that is within the largest reachability
    inside its cluster, or within `eps`. `score_samples` is minus the distance to that row.

    Parameters
    ----------
    min_samples : int or float
        The weight within a row's core distance, its own included. A float is a share of all.
    max_eps : float
        Rows farther apart than this do not reach each other.
    metric, p, metric_params
        As in `DBSCAN`, but a "precomputed" matrix is dense and symmetric.
    cluster_method : {"xi", "dbscan"}
    eps : float or None
        For "dbscan". The default is `max_eps`.
    xi : float
        For "xi": the least relative step of reachability that makes the wall of a valley.
    predecessor_correction : bool
        Whether to trim rows off the end of a valley that were reached from outside it.
    min_cluster_size : int, float or None
        The least weight of a valley, or its share of all. The default is `min_samples`.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    verbose : int
        If not 0, `fit` shows a progress bar.
    algorithm, leaf_size, memory
        Accepted for scikit-learn's sake. They change nothing.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = OPTICS(min_samples=2).fit([[0.0], [10.0], [1.0], [11.0]])
    >>> model.ordering_.tolist(), model.labels_.tolist(), model.extract_dbscan(9).tolist()
    ([0, 2, 1, 3], [0, 1, 0, 1], [0, 0, 0, 0])
    """

    min_samples: float
    max_eps: float
    metric: str
    p: float | None
    metric_params: Mapping[str, float] | None
    cluster_method: str
    eps: float | None
    xi: float
    predecessor_correction: bool
    min_cluster_size: float | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "verbose": rules.VERBOSE,
        **_XI_RULES,
        "min_samples": _SIZE,
        "max_eps": rules.number(0),
        "metric": METRIC_OR_MATRIX,
        "p": POWER,
        "metric_params": METRIC_PARAMS,
        "cluster_method": rules.one_of("xi", "dbscan"),
        "eps": rules.NONE | rules.number(0),
        "algorithm": rules.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": rules.integer(1),
        "memory": rules.MEMORY,
        **SummarisedEstimator._rules,
    }

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = math.inf,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: Mapping[str, float] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: object = None,
        n_jobs: int | None = None,
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        metric = as_metric(self.metric, self.p, self.metric_params)
        eps = self.max_eps if self.eps is None else self.eps
        method = self._xi_method() if self.cluster_method == "xi" else eps
        return _core.optics(
            identity, self._summary(), metric, self.min_samples, self.max_eps, method
        )

    def _xi_method(self, **changes: object) -> tuple[float, float | None, bool]:
        given = {name: getattr(self, name) for name in _XI_RULES}
        given |= {name: value for name, value in changes.items() if value is not None}
        for name, rule in _XI_RULES.items():
            rule.check(name, given[name])
        return given["xi"], given["min_cluster_size"], bool(given["predecessor_correction"])

    def _plot(self) -> _core.ReachabilityPlot:
        return _core.ReachabilityPlot(self._fitted())

    def extract_dbscan(self, eps: float) -> Labels:
        """The labels of the fitted rows under "dbscan" with this `eps`, without a new fit."""
        rules.number(0).check("eps", eps)
        return self._plot().extract(eps)

    def extract_xi(
        self,
        xi: float | None = None,
        *,
        min_cluster_size: float | None = None,
        predecessor_correction: bool | None = None,
    ) -> Labels:
        """The same under "xi". What is not given is as in the model's parameters."""
        method = self._xi_method(
            xi=xi, min_cluster_size=min_cluster_size, predecessor_correction=predecessor_correction
        )
        return self._plot().extract(method)

    @property
    def ordering_(self) -> Ids:
        """The rows that have weight, in the order in which they were reached."""
        return self._plot().ordering()

    @property
    def reachability_(self) -> Column:
        """For each row, the distance at which it was reached: infinite if it started afresh."""
        return self._plot().reachabilities()

    @property
    def core_distances_(self) -> Column:
        """For each row: infinite if beyond `max_eps`."""
        return self._plot().core_distances()

    @property
    def predecessor_(self) -> Ids:
        """For each row, the one that it was reached from, or -1."""
        return self._plot().predecessors()

    @property
    def cluster_hierarchy_(self) -> Ids:
        """The first and last position in `ordering_` of every valley, inner ones first."""
        if (ends := self._plot().hierarchy()) is None:
            raise AttributeError('cluster_hierarchy_ needs a fit with cluster_method="xi"')
        return np.reshape(ends, (-1, 2))
