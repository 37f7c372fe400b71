"""What all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shoal._extras import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

GREY = (0.72, 0.72, 0.72, 1.0)
# The strong colours of "tab20" and then the pale ones, without its greys.
_ORDER = [*range(0, 14, 2), 16, 18, *range(1, 15, 2), 17, 19]


def axes(ax: Axes | None, x: str, y: str) -> Axes:
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    # A name of a feature is text, whatever dollar signs it has.
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)
    return ax


def colours(labels: ArrayLike) -> Any:
    palette, labels = require("matplotlib", "plot").colormaps["tab20"](_ORDER), np.asarray(labels)
    return np.where((labels < 0)[..., np.newaxis], GREY, palette[labels % len(palette)])


def mark(ax: Axes, height: float, name: str) -> None:
    ax.axhline(height, color="black", linestyle="--", linewidth=1, label=f"{name} {height:.3g}")
    ax.legend(loc="best")


def fitted_labels(model: Any) -> Any:
    """Those of the rows that a tree is made of, which in a stream are subclusters."""
    if hasattr(model, "subcluster_labels_"):
        return model.subcluster_labels_
    if len(model.labels_) != model.n_seen_:
        raise ValueError("the model has learned rows that are not in its tree yet; call refresh()")
    return model.labels_
