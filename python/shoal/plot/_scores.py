"""Plots for choosing parameters, and for watching a stream."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from shoal._arrays import as_rows
from shoal._dbscan import suggest_eps
from shoal._neighbors import BallTree
from shoal.metrics import silhouette_samples
from shoal.plot._style import axes, colours, mark

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from shoal._records import Step
    from shoal._selection import Selection


def k_distances(
    X: ArrayLike,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    p: float = 2,
    ax: Axes | None = None,
) -> Axes:
    """The sorted distances to each row's `min_samples` nearest, with the `eps` of `suggest_eps`."""
    rows = as_rows(X)
    eps, count = suggest_eps(rows, min_samples, metric=metric, p=p), max(min_samples, 2)
    distances = BallTree(rows, metric=metric, p=p).query(rows, count)[0][:, -1]
    ax = axes(ax, "rows, sorted", f"distance to the {count} nearest rows")
    ax.plot(np.sort(distances), color=colours(0))
    mark(ax, eps, "eps")
    return ax


def silhouettes(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: str = "euclidean",
    p: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The sorted silhouettes of each cluster, noise included, with the mean of all."""
    scores = silhouette_samples(X, labels, metric=metric, p=p)
    names, numbers = np.unique(np.asarray(labels), return_inverse=True)
    ax, start, middles = axes(ax, "cluster", "silhouette"), 0.0, []
    for at, colour in enumerate(colours(names if names.dtype.kind in "iu" else range(len(names)))):
        own = np.sort(scores[numbers == at])[::-1]
        places = start + np.arange(len(own) + 1)
        ax.fill_between(places, np.append(own, own[-1]), step="post", color=colour, linewidth=0)
        middles.append(places.mean())
        start = places[-1] + 0.1 * len(scores) / len(names)
    ax.set_xticks(middles, [str(name) for name in names], parse_math=False, usetex=False)
    mark(ax, scores.mean(), "mean")
    return ax


def selection(found: Selection, *, ax: Axes | None = None) -> Axes:
    """The scores of `select_k`, with its choice."""
    title = {"elbow": "inertia", "bic": "BIC"}.get(found.criterion, found.criterion)
    ax = axes(ax, "number of clusters", title)
    ax.plot(found.ks, found.scores, marker="o", color=colours(0))
    ax.axvline(found.k, color="black", linestyle="--", linewidth=1, label=f"k = {found.k}")
    ax.locator_params("x", integer=True)
    ax.legend(loc="best")
    return ax


def sizes(steps: Iterable[Step], *, max_clusters: int = 12, ax: Axes | None = None) -> Axes:
    """Each cluster's share of the rows of each step. Noise and the smallest clusters are grey.

    Only counts are kept, so `steps` can be a long stream.
    """
    seen, shares, totals = [], [], Counter[int]()
    for step in (step for step in steps if len(step.labels)):
        labels, counts = np.unique(step.labels, return_counts=True)
        seen += [step.n_seen - len(step.labels), step.n_seen]
        shares.append(dict(zip(labels.tolist(), (counts / counts.sum()).tolist(), strict=True)))
        totals.update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
    if not shares:
        raise ValueError("steps has no rows")
    totals.pop(-1, None)
    shown = sorted(label for label, _ in totals.most_common(max_clusters))
    bands = np.array([[share.get(label, 0.0) for label in shown] for share in shares]).T
    bands = np.vstack([bands, 1 - bands.sum(axis=0)]).repeat(2, axis=1)
    ax = axes(ax, "rows seen", "share of the rows")
    ax.stackplot(seen, bands, colors=colours([*shown, -1]), labels=[*map(str, shown), "other"])
    ax.set(xlim=(seen[0], seen[-1]), ylim=(0, 1))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax
