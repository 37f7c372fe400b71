"""Scores of a clustering, with scikit-learn's names and values.

Labels may be of any type that NumPy can sort. As in scikit-learn, -1 is a cluster like any other,
so leave noise out first if it should not count.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_rows
from shoal._metrics import METRIC_OR_MATRIX, checked_metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Ids, Seed

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "normalized_mutual_info_score",
    "silhouette_samples",
    "silhouette_score",
]


def _as_labels(labels: ArrayLike, name: str = "labels") -> Ids:
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-d, but has shape {array.shape}")
    if array.dtype.kind not in "biu":
        if (is_missing := array != array).any():
            raise ValueError(f"row {is_missing.argmax()} of {name} is NaN")
        array = np.unique(array, return_inverse=True)[1]
    return np.require(array, np.int64, ["C", "A"])


def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    n_jobs: int | None = None,
) -> Column:
    """For each row, from -1 to 1: how much nearer it is to its own cluster than to the next.

    Time is quadratic in the rows, and memory linear. `metric` and `p` are as in `KMedoids`.

    Examples
    --------
    >>> silhouette_samples([[0], [1], [4]], [0, 0, 1]).round(2).tolist()
    [0.75, 0.67, 0.0]
    """
    named_metric = checked_metric(metric, p, METRIC_OR_MATRIX)
    rules.JOBS.check("n_jobs", n_jobs)
    return _core.silhouettes(as_rows(X), _as_labels(labels), named_metric, n_jobs)


def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    p: float | None = None,
    n_jobs: int | None = None,
) -> float:
    """The mean of `silhouette_samples`. Higher is better.

    `sample_size` uses only so many rows: those that scikit-learn picks for the same `random_state`.
    """
    (rules.NONE | rules.integer(1)).check("sample_size", sample_size)
    rows, numbers = as_rows(X), _as_labels(labels)
    is_matrix = metric == "precomputed"
    is_whole = len(numbers) == len(rows) and not (is_matrix and rows.shape[1] != len(rows))
    if sample_size is not None and is_whole:
        chosen = rules.draw_rows(random_state, len(rows), sample_size)
        rows, numbers = rows[np.ix_(chosen, chosen) if is_matrix else chosen], numbers[chosen]
    return float(silhouette_samples(rows, numbers, metric=metric, p=p, n_jobs=n_jobs).mean())


def davies_bouldin_score(X: ArrayLike, labels: ArrayLike) -> float:
    """The mean over clusters of their worst ratio of radii to distance. Lower is better."""
    return _core.davies_bouldin(as_rows(X), _as_labels(labels))


def calinski_harabasz_score(X: ArrayLike, labels: ArrayLike) -> float:
    """The variance between clusters over that within them. Higher is better."""
    return _core.calinski_harabasz(as_rows(X), _as_labels(labels))


def adjusted_rand_score(labels_true: ArrayLike, labels_pred: ArrayLike) -> float:
    """How far two labellings agree on pairs of rows: 1 if wholly, and about 0 by chance.

    Examples
    --------
    >>> adjusted_rand_score(["a", "a", "b"], [7, 7, 2])
    1.0
    """
    first, second = _as_labels(labels_true, "labels_true"), _as_labels(labels_pred, "labels_pred")
    return _core.adjusted_rand(first, second)


def normalized_mutual_info_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, average_method: str = "arithmetic"
) -> float:
    """The information that two labellings share, over an average of their entropies: 0 to 1."""
    rules.one_of("min", "geometric", "arithmetic", "max").check("average_method", average_method)
    first, second = _as_labels(labels_true, "labels_true"), _as_labels(labels_pred, "labels_pred")
    return _core.normalized_mutual_information(first, second, average_method)
