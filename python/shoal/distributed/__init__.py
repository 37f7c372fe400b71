"""Fit and predict on a Dask array or data frame, or a Spark data frame.

Rows stay in their partitions. Only models and statistics travel.
"""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from shoal import _core
from shoal._arrays import as_rows, as_weights
from shoal._chunks import Chunk, Columns
from shoal._dbscan import DBSCAN, IncrementalDBSCAN
from shoal._fuzzy import FuzzyCMeans
from shoal._kmeans import KMeans, MiniBatchKMeans
from shoal._mixture import GaussianMixture
from shoal._names import names_of
from shoal._progress import stages
from shoal._streaming import StreamingEstimator

if TYPE_CHECKING:
    from shoal._types import Labels, Name, Rows

__all__ = ["fit", "predict"]

_Estimator = TypeVar("_Estimator", bound=StreamingEstimator)


class _Partitions(Protocol):
    """The rows of an engine, held as chunks for as long as the context lasts."""

    # No rows, but their features.
    sample: Rows

    def __init__(self, data: Any, columns: Columns) -> None: ...
    def __enter__(self) -> _Partitions: ...
    def __exit__(self, *raised: object) -> None: ...

    def map(self, work: Callable[[Chunk], bytes]) -> list[bytes]:
        """The result for each chunk that has rows, in their order."""

    @staticmethod
    def label(data: Any, columns: Columns, work: Callable[[Chunk], Labels], name: str) -> Any: ...


def fit(
    estimator: _Estimator,
    data: Any,
    *,
    columns: Sequence[Name] | None = None,
    time_column: Name | None = None,
    weight_column: Name | None = None,
) -> _Estimator:
    """Make an estimator forget everything and learn all rows of `data`, and return it.

    `KMeans`, `GaussianMixture` and `FuzzyCMeans` iterate on merged statistics, and from a given
    start equal their `fit` on one machine, to rounding. Any other estimator but DBSCAN streams each
    partition once, and the models are merged. `labels_` is empty afterwards; use `predict`.

    Columns are picked as in `stream`. If the fit fails, the estimator stays as it was.
    """
    if not isinstance(estimator, StreamingEstimator):
        raise TypeError(f"the estimator must be one of shoal's, not a {type(estimator).__name__}")
    if isinstance(estimator, (DBSCAN, IncrementalDBSCAN)):
        raise TypeError(
            "DBSCAN keeps every row, so its model cannot travel; use DenStream or HDBSCAN"
        )
    estimator._check_parameters()
    iterates = isinstance(estimator, (KMeans, GaussianMixture, FuzzyCMeans))
    if iterates and time_column is not None:
        raise ValueError(
            f"{type(estimator).__name__} fits all rows as a batch, without time_column"
        )
    picked = Columns(columns, weight_column, time_column)
    with _engine(data)(data, picked) as partitions:
        estimator._model = (_iterate if iterates else _merge)(estimator, partitions)
    return estimator


def predict(
    model: StreamingEstimator,
    data: Any,
    *,
    columns: Sequence[Name] | None = None,
    label_column: str = "cluster",
) -> Any:
    """The label of each row, lazily, from the model as it is now.

    They are a Dask array, a Dask series, or one more column of a Spark data frame. The features are
    by default the columns that the model learned, or all if it learned none by name.
    """
    names = model._fitted().names()
    if columns is None and names and set(names) <= set(getattr(data, "columns", ())):
        columns = names
    work = partial(_label, copy.deepcopy(model).set_params(n_jobs=model.n_jobs or 1))
    return _engine(data).label(data, Columns(columns), work, label_column)


def _engine(data: Any) -> type[_Partitions]:
    if type(data).__module__.startswith("pyspark.sql"):
        from shoal.distributed._spark import SparkPartitions

        return SparkPartitions
    if hasattr(data, "__dask_graph__"):
        from shoal.distributed._dask import DaskPartitions

        return DaskPartitions
    raise TypeError(
        f"data must be a Dask array or frame, or a Spark frame, not a {type(data).__name__}"
    )


def _blank(estimator: _Estimator, **changes: object) -> _Estimator:
    """A class that shoal exports, since workers may not be able to import a subclass."""
    cls: Any = estimator._saved_class()
    blank: _Estimator = cls(**{name: getattr(estimator, name) for name in cls._rules} | changes)
    return blank


def _merge(estimator: StreamingEstimator, partitions: _Partitions) -> _core.Model:
    merged = _blank(estimator)
    if getattr(merged, "bounds", ()) is None:
        raise ValueError("CLIQUE needs bounds here, so that all partitions count the same cells")
    for model in partitions.map(partial(_learn, _blank(estimator, n_jobs=estimator.n_jobs or 1))):
        other = _blank(estimator)
        other.__setstate__(pickle.loads(model))
        merged.merge(other)
    merged._end_stream()
    if not merged.__sklearn_is_fitted__():
        raise ValueError("X has no rows with weight (n_samples=0), but fit needs some")
    return merged._fitted()


def _iterate(estimator: Any, partitions: _Partitions) -> _core.Model:
    def ask(name: str, question: bytes) -> list[bytes]:
        return partitions.map(partial(_answer, name, question, estimator.n_jobs or 1))

    started = _blank(estimator, **_start(estimator, partitions))
    started._model = estimator._model
    model: _core.Model = started._new_model(estimator._identity(), partitions.sample)
    with stages(type(estimator).__name__, estimator.verbose) as on_progress:
        _core.fit_table(model, ask, on_progress)
    model.adopt_names(names_of(partitions.sample))
    estimator._review_fit(model)
    return model


def _start(estimator: Any, partitions: _Partitions) -> dict[str, object]:
    """The parameters that give a start. Unless the user gave one, it is a pass of k-means."""
    is_mixture = isinstance(estimator, GaussianMixture)
    name, count = ("means_init", "n_components") if is_mixture else ("init", "n_clusters")
    if is_mixture and estimator.warm_start and estimator.__sklearn_is_fitted__():
        return {}
    init, clusters = getattr(estimator, name), getattr(estimator, count)
    if not (init is None or isinstance(init, str) or callable(init)):
        return {}
    scout = MiniBatchKMeans(
        clusters,
        init=init or "k-means++",
        metric=getattr(estimator, "metric", "euclidean"),
        random_state=estimator.random_state,
        n_jobs=estimator.n_jobs,
    )
    centers = _core.kmeans_centers(_merge(scout, partitions))[0]
    # Centres repeat if there are too few distinct rows.
    return {name: np.resize(centers, (clusters, centers.shape[1]))}


# These run on the workers, each on one thread unless `n_jobs` says otherwise.


def _learn(blank: StreamingEstimator, chunk: Chunk) -> bytes:
    model = copy.deepcopy(blank)
    for _ in model.stream(chunk):
        pass
    # Parameters stay behind, since a callable one may not pickle.
    return pickle.dumps({key: it for key, it in model.__getstate__().items() if key == "_model"})


def _answer(name: str, question: bytes, n_jobs: int, chunk: Chunk) -> bytes:
    rows = as_rows(chunk.X)
    return _core.answer(name, question, rows, as_weights(chunk.sample_weight, len(rows)), n_jobs)


def _label(model: StreamingEstimator, chunk: Chunk) -> Labels:
    return model.predict(chunk.X).astype(np.int64)
