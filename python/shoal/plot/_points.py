"""Plots of rows along two features."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shoal._arrays import as_integers, as_rows
from shoal._estimator import Estimator
from shoal._extras import require
from shoal._frames import is_frame, read_named
from shoal._names import names_of
from shoal.plot._style import axes, colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from shoal._mixture import GaussianMixture
    from shoal._types import Name, Names


def clusters(
    X: ArrayLike,
    labels: ArrayLike | Estimator,
    *,
    features: tuple[Name, Name] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The rows by cluster, along two `features`, which are positions or names.

    Given a model for `labels`, it labels the rows, and its centres are marked.
    """
    model = labels if isinstance(labels, Estimator) else None
    if model is None and is_frame(X) and all(isinstance(it, str) for it in features):
        X = read_named(X, labels=list(features))
    rows = as_rows(X, known=model._fitted().names() if model else None)
    numbers = (
        labels.predict(rows) if isinstance(labels, Estimator) else as_integers(labels, "labels")
    )
    if numbers.shape != (len(rows),):
        raise ValueError(f"labels has shape {numbers.shape}, but there are {len(rows)} rows")
    pair, titles = _positions(features, names_of(rows), rows.shape[1])
    ax = axes(ax, *titles)
    order = np.argsort(numbers >= 0, kind="stable")
    size = np.clip(10_000 / max(len(rows), 1), 1, 20)
    x, y = rows[:, pair][order].T
    ax.scatter(x, y, s=size, c=colours(numbers[order]), linewidths=0, rasterized=True)
    if model and (centers := [it.center[pair] for it in model.clusters_ if it.center.size]):
        x, y = np.transpose(centers)
        ax.scatter(x, y, s=60, c="black", marker="X", edgecolors="white")
    return ax


def ellipses(
    model: GaussianMixture,
    *,
    features: tuple[Name, Name] = (0, 1),
    deviations: float = 2.0,
    ax: Axes | None = None,
) -> Axes:
    """Each component of a mixture, at so many standard deviations from its mean."""
    means, covariances = model.means_, model.covariances_
    count, width = means.shape
    if model._mixture().covariance_type() in ("diag", "spherical"):
        covariances = covariances.reshape(count, -1, 1) * np.eye(width)
    pair, titles = _positions(features, model._fitted().names(), width)
    ax, patches = axes(ax, *titles), require("matplotlib.patches", "plot")
    for label, matrix in enumerate(np.broadcast_to(covariances, (count, width, width))):
        variances, directions = np.linalg.eigh(matrix[np.ix_(pair, pair)])
        lengths = 2 * deviations * np.sqrt(variances.clip(0))
        angle, colour = np.degrees(np.arctan2(directions[1, 0], directions[0, 0])), colours(label)
        style = {"edgecolor": colour, "facecolor": (*colour[:3], 0.15), "linewidth": 1.5}
        ax.add_patch(patches.Ellipse(means[label, pair], *lengths, angle=angle, **style))
    ax.autoscale_view()
    return ax


def _positions(
    features: tuple[Name, Name], names: Names | None, width: int
) -> tuple[list[int], list[str]]:
    """Where two features are, and their titles."""
    known: dict[Name, int] = {at: at for at in range(width)}
    known |= {name: at for at, name in enumerate(names or ()) if isinstance(name, str)}
    if len(features) != 2 or not all(feature in known for feature in features):
        raise ValueError(f"features must be two of {list(names or known)}; got {features!r}")
    pair = [known[feature] for feature in features]
    return pair, [str(names[at]) if names else f"feature {at}" for at in pair]
