"""DBSCAN, of a batch and of a window that slides."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_compressed, as_ids, as_integers, as_rows, as_weights, is_sparse
from shoal._metrics import METRIC, METRIC_OR_MATRIX, METRIC_PARAMS, POWER, as_metric, checked_metric
from shoal._records import Snapshot
from shoal._rules import Rule
from shoal._streaming import StreamingEstimator
from shoal._time import as_span

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Ids, Labels, Moment, Row, Rows, Span

_MIN_SAMPLES = rules.integer(1, 2**40 - 1)


class _DensityFamily(StreamingEstimator):
    eps: float
    min_samples: int
    metric: str
    p: float | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "eps": rules.POSITIVE,
        "min_samples": _MIN_SAMPLES,
        "metric": METRIC,
        "p": POWER,
        "n_jobs": rules.JOBS,
    }

    def _fixed_parameters(self) -> dict[str, Any]:
        metric, p = self._metric()
        return {"eps": float(self.eps), "min_samples": self.min_samples, "metric": metric, "p": p}

    def _metric(self) -> tuple[str, float]:
        return as_metric(self.metric, self.p)

    def _points(self) -> _core.Points:
        return _core.Points(self._fitted())

    @property
    def point_types_(self) -> NDArray[np.str_]:
        """For each row that `labels_` covers: "core", "border" or "noise"."""
        return np.array(["noise", "border", "core"])[_core.dbscan_types(self._fitted())]

    @property
    def core_sample_indices_(self) -> Ids:
        """The positions in `labels_` of the cores."""
        return np.flatnonzero(_core.dbscan_types(self._fitted()) == 2)

    @property
    def live_labels_(self) -> Labels:
        """The labels of all points that the model keeps, oldest first."""
        return self._points().labels()


class DBSCAN(_DensityFamily):
    """Clusters of any shape, as regions that are dense. `fit` gives scikit-learn's result.

    `partial_fit` is exact, and so keeps every row; `IncrementalDBSCAN` can let rows go. `predict`
    gives the lowest label among the cores within `eps`, or -1. `score_samples` is minus the
    distance to the nearest core, or minus infinity while there is none.

    Parameters
    ----------
    eps : float
        The distance within which two points are neighbours, inclusive.
    min_samples : int
        The weight within `eps` that makes a point a core, its own included.
    metric : str
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "haversine" (radians), "geo"
        (degrees and metres), or "precomputed" (a dense or sparse matrix of distances, for `fit`).
    p : float or None
        The power of "minkowski": 2 by default. `metric_params={"p": p}` says the same.
    algorithm : {"auto", "ball_tree", "kd_tree", "grid", "brute"}
        The index that `fit` uses. It changes the speed alone.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    leaf_size
        Accepted for scikit-learn's sake. It changes nothing.

    Examples
    --------
    >>> model = DBSCAN(eps=1.5, min_samples=2).fit([[0.0], [1.0], [10.0], [11.0], [50.0]])
    >>> model.labels_.tolist(), model.predict([[9.0], [30.0]]).tolist()
    ([0, 0, 1, 1, -1], [1, -1])
    """

    metric_params: Mapping[str, float] | None
    algorithm: str

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_DensityFamily._rules,
        "metric": METRIC_OR_MATRIX,
        "metric_params": METRIC_PARAMS,
        "algorithm": rules.one_of("auto", "ball_tree", "kd_tree", "grid", "brute"),
        "leaf_size": rules.integer(1),
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: Mapping[str, float] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _metric(self) -> tuple[str, float]:
        return as_metric(self.metric, self.p, self.metric_params)

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        if self.metric == "precomputed":
            return _core.precomputed(identity, self.eps, self.min_samples)
        return _core.dbscan(
            identity, self.eps, self.min_samples, self._metric(), algorithm=self.algorithm
        )

    def _is_sparse_distances(self, X: object) -> bool:
        return self.metric == "precomputed" and is_sparse(X)

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> _core.Model:
        if not self._is_sparse_distances(X):
            return super()._fit(X, sample_weight)
        self._check_parameters()
        matrix = as_compressed(X)
        model = self._new_model(self._identity(), None)
        weights = as_weights(sample_weight, len(matrix[1]) - 1)
        _core.precomputed_fit(model, matrix, weights, self.n_jobs)
        self._model = model
        return model

    def predict(self, X: ArrayLike) -> Labels:
        """The label of each row. With "precomputed", a row is its distances to the fitted rows."""
        if self._is_sparse_distances(X):
            return _core.precomputed_place(self._fitted(), as_compressed(X), self.n_jobs)[0]
        return super().predict(X)

    def score_samples(self, X: ArrayLike) -> Column:
        """Minus the distance from each row to the nearest core."""
        if self._is_sparse_distances(X):
            return -_core.precomputed_place(self._fitted(), as_compressed(X), self.n_jobs)[1]
        return super().score_samples(X)

    def _points(self) -> _core.Points:
        if self._fitted().fixed_parameters()["metric"] == "precomputed":
            raise AttributeError('a model with metric="precomputed" keeps no rows')
        return super()._points()

    @property
    def components_(self) -> Rows:
        """A copy of the rows at `core_sample_indices_`."""
        return self._points().last_cores()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.pairwise
        return tags


class IncrementalDBSCAN(_DensityFamily):
    """DBSCAN of points that arrive, move and leave, at the cost of what each change touches.

    After any call, the clusters are those of a fresh DBSCAN of the live points, under labels that
    last. `predict` and `score_samples` are as in `DBSCAN`.

    Parameters
    ----------
    eps, min_samples, metric, p, n_jobs
        As in `DBSCAN`, but for "precomputed".
    window : int or None
        Keep only this many points, the newest.
    max_age : float, timedelta or None
        Keep only points of at most this age: in the unit of `timestamps`, or in rows without any.
    max_gap : float, timedelta or None
        How far ahead of the clock a timestamp may be. The default is 1,000 times `max_age`.

    Examples
    --------
    >>> model = IncrementalDBSCAN(eps=1.5, min_samples=2, window=4)
    >>> model.partial_fit([[0.0], [1.0], [10.0]]).labels_.tolist()
    [0, 0, -1]
    >>> model.partial_fit([[11.0], [12.0]]).live_labels_.tolist()
    [-1, 1, 1, 1]
    >>> [(event.kind, event.cluster) for event in model.events_]
    [('died', 0), ('born', 1)]
    """

    window: int | None
    max_age: Span | None
    max_gap: Span | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        **_DensityFamily._rules,
        "window": rules.NONE | rules.integer(1),
        "max_age": rules.NONE | rules.SPAN,
        "max_gap": rules.NONE | rules.SPAN,
    }

    def __init__(
        self,
        eps: float = 0.5,
        min_samples: int = 5,
        metric: str = "euclidean",
        window: int | None = None,
        max_age: Span | None = None,
        *,
        p: float | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _limits(self) -> dict[str, Any]:
        spans = {"max_age": as_span(self.max_age), "max_gap": as_span(self.max_gap)}
        return {"window": self.window, **spans}

    def _fixed_parameters(self) -> dict[str, Any]:
        return super()._fixed_parameters() | self._limits()

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.dbscan(
            identity, self.eps, self.min_samples, self._metric(), has_ids=True, **self._limits()
        )

    def _as_ids(self, ids: ArrayLike, count: int) -> Ids:
        return as_ids(ids, count)

    def partial_fit(
        self,
        X: ArrayLike,
        y: object = None,
        sample_weight: ArrayLike | None = None,
        *,
        timestamps: ArrayLike | None = None,
        ids: ArrayLike | None = None,
    ) -> Self:
        """Insert the rows of `X`, and let go of the points that they push out.

        `ids` are integers. By default they count on from the highest so far, or from 0. Giving a
        live id moves that point.
        """
        self._learn(_core.Model.learn, X, sample_weight, timestamps, ids)
        return self

    def learn_one(
        self,
        x: Row,
        *,
        weight: float = 1.0,
        timestamp: Moment | None = None,
        id: int | None = None,
    ) -> int:
        """Insert or move one row, and return its label."""
        return self._learn_one(x, weight, timestamp, None if id is None else as_ids(id, 1).item())

    def delete(self, ids: ArrayLike) -> Self:
        """Remove points. If an id is not live, raise `KeyError` and remove none."""
        self._update(None, _core.dbscan_delete, as_integers(ids, "ids").ravel(), self.n_jobs)
        return self

    def labels_of(self, ids: ArrayLike) -> Labels:
        """The labels of some live points. An id that is not live raises `KeyError`."""
        points, wanted = self._points(), as_integers(ids, "ids")
        return points.labels_of(wanted.ravel()).reshape(wanted.shape)

    def snapshot(self) -> Snapshot:
        """The ids, the points and the labels of one version of the model, oldest first."""
        points = self._points()
        return Snapshot(points.ids(), points.rows(), points.labels())

    @property
    def ids_(self) -> Ids:
        """The ids of the rows that `labels_` covers."""
        return self._points().last_ids()

    @property
    def live_ids_(self) -> Ids:
        """The ids of all live points, oldest first."""
        return self._points().ids()


def suggest_eps(
    X: ArrayLike,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    p: float = 2,
    n_jobs: int | None = None,
) -> float:
    """An `eps` to start from: the knee of the sorted distances to each row's `min_samples` nearest.

    Examples
    --------
    >>> suggest_eps([[0], [1], [2], [3], [4], [5], [20], [40]], min_samples=2)
    1.0
    """
    _MIN_SAMPLES.check("min_samples", min_samples)
    rules.JOBS.check("n_jobs", n_jobs)
    return _core.suggest_eps(as_rows(X), min_samples, checked_metric(metric, p), n_jobs)
