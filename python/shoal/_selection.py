"""Choosing the number of clusters."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal import _rules as rules
from shoal._arrays import as_rows
from shoal.metrics import silhouette_score

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Ids, Rows


class Selection(NamedTuple):
    """What `select_k` found: the best number, its fitted model, and a score for each of `ks`."""

    k: int
    model: Any
    ks: Ids
    scores: Column
    criterion: str


def select_k(
    estimator: Any,
    X: ArrayLike,
    ks: Iterable[int],
    *,
    criterion: str = "silhouette",
    sample_size: int | None = None,
) -> Selection:
    """Fit a copy of an estimator for each number of clusters, and choose one.

    Parameters
    ----------
    estimator
        One with `n_clusters` or `n_components`. It does not change.
    ks : iterable of int
        They are tried in rising order, and the least of equals wins.
    criterion : {"silhouette", "elbow", "bic"}
        "silhouette" takes the highest mean silhouette, in the estimator's metric, and in time
        quadratic in the rows. One cluster has none, and scores NaN. "elbow" scores the inertia, or
        else the scatter within clusters, and takes the point where its logarithm lies farthest
        below the line between its ends. "bic" takes the lowest Bayesian information criterion: a
        mixture's own, or else that of round Gaussians of one variance on the clusters.
    sample_size : int or None
        Take silhouettes from only so many rows, the same for every k.

    Examples
    --------
    >>> from shoal import KMeans
    >>> rows = [[x + dx] for x in (0, 10, 20) for dx in (0, 0.5, 1)]
    >>> select_k(KMeans(random_state=0), rows, range(2, 6)).k
    3
    """
    rules.one_of("silhouette", "elbow", "bic").check("criterion", criterion)
    (rules.NONE | rules.integer(1)).check("sample_size", sample_size)
    parameters, rows, asked = estimator.get_params(deep=False), as_rows(X), list(ks)
    name = next((name for name in ("n_clusters", "n_components") if name in parameters), None)
    if name is None:
        raise ValueError(f"{type(estimator).__name__} has no n_clusters or n_components to choose")
    for k in asked:
        rules.integer(1).check("each of ks", k)
    counts, fewest = np.unique(asked).astype(np.int64), 3 if criterion == "elbow" else 1
    if len(counts) < fewest:
        raise ValueError(f"ks must have at least {fewest} values for {criterion!r}; got {asked}")

    sample = None if sample_size is None else rules.draw_rows(0, len(rows), sample_size)
    models, scores = {}, np.full(len(counts), np.nan)
    for at, k in enumerate(counts.tolist()):
        models[at] = model = type(estimator)(**copy.deepcopy(parameters | {name: k}))
        labels = model.fit_predict(rows)
        if criterion == "silhouette":
            scores[at] = _silhouette(model, rows, labels, sample)
        elif criterion == "elbow":
            scores[at] = _inertia(model, rows, labels)
        else:
            scores[at] = _bic(model, rows, labels)
        # The elbow can still turn out to be anywhere.
        if criterion != "elbow":
            leader = _choose(counts, scores, criterion)
            models = {leader: models[leader]}
    if np.isnan(scores).all():
        raise ValueError(
            f"no k in {asked} gave from 2 to n_samples - 1 clusters, as silhouettes need"
        )
    best = _choose(counts, scores, criterion)
    return Selection(int(counts[best]), models[best], counts, scores, criterion)


def _choose(counts: Ids, scores: Column, criterion: str) -> int:
    if criterion == "elbow":
        heights = np.log(np.maximum(scores, max(1e-12 * scores.max(), 1e-300)))
        scores = heights - np.interp(counts, counts[[0, -1]], heights[[0, -1]])
    costs = -scores if criterion == "silhouette" else scores
    return int(np.where(np.isnan(costs), np.inf, costs).argmin())


def _silhouette(model: Any, rows: Rows, labels: Ids, sample: Ids | None) -> float:
    parameters = model.get_params(deep=False)
    metric = parameters.get("metric", getattr(model, "_metric_name", "euclidean"))
    if sample is not None:
        rows = rows[np.ix_(sample, sample) if metric == "precomputed" else sample]
        labels = labels[sample]
    if not 1 < len(np.unique(labels)) < len(labels):
        return np.nan
    p, n_jobs = parameters.get("p"), parameters.get("n_jobs")
    return silhouette_score(rows, labels, metric=metric, p=p, n_jobs=n_jobs)


def _inertia(model: Any, rows: Rows, labels: Ids) -> float:
    return float(model.inertia_) if hasattr(model, "inertia_") else _scatter(model, rows, labels)


def _scatter(model: Any, rows: Rows, labels: Ids) -> float:
    """The sum of squared Euclidean distances from the means of the clusters."""
    if getattr(model, "metric", None) == "precomputed":
        raise ValueError('metric="precomputed" gives no scatter; use criterion="silhouette"')
    groups = np.split(labels.argsort(), np.unique(labels, return_counts=True)[1].cumsum()[:-1])
    return float(sum(len(own) * rows[own].var(axis=0, dtype=float).sum() for own in groups))


def _bic(model: Any, rows: Rows, labels: Ids) -> float:
    """After Pelleg and Moore (2000), if the model has no likelihood of its own."""
    if hasattr(model, "bic"):
        return float(model.bic(rows))
    sizes = np.unique(labels, return_counts=True)[1]
    variance = max(_scatter(model, rows, labels) / rows.size, 1e-300)
    likelihood = sizes @ np.log(sizes / len(rows)) - rows.size / 2 * np.log(
        2 * np.pi * np.e * variance
    )
    return float(len(sizes) * (rows.shape[1] + 1) * np.log(len(rows)) - 2 * likelihood)
