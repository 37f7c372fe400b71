"""Plots, with matplotlib. Each draws on `ax`, or on a new figure, and returns the `Axes`.

A label has the same colour in all of them, and noise is grey.
"""

from shoal.plot._points import clusters, ellipses
from shoal.plot._scores import k_distances, selection, silhouettes, sizes
from shoal.plot._trees import condensed_tree, dendrogram, reachability

__all__ = [
    "clusters",
    "condensed_tree",
    "dendrogram",
    "ellipses",
    "k_distances",
    "reachability",
    "selection",
    "silhouettes",
    "sizes",
]
