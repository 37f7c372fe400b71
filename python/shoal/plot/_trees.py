"""Plots of hierarchies. Nothing recurses, since a tree can be as deep as it has rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shoal import _rules as rules
from shoal.plot._style import axes, colours, fitted_labels, mark

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from shoal._hdbscan import HDBSCAN
    from shoal._optics import OPTICS


def dendrogram(model: Any, *, max_leaves: int = 40, ax: Axes | None = None) -> Axes:
    """The top of a linkage matrix, or of an agglomerative or divisive tree with its cut.

    A leaf shows the index of its row, or in brackets how many rows it has.
    """
    rules.integer(2).check("max_leaves", max_leaves)
    is_model = hasattr(model, "fit")
    matrix = model.linkage_matrix_ if is_model else np.asarray(model, dtype=float)
    if matrix.ndim != 2 or matrix.shape[1] != 4 or len(matrix) == 0:
        raise ValueError(
            f"a dendrogram needs a linkage matrix with merges, not shape {matrix.shape}"
        )
    count, children = len(matrix) + 1, matrix[:, :2].astype(int).tolist()
    labels = (fitted_labels(model) if is_model else np.full(count, -1)).tolist()
    for first, second in children:
        labels.append(labels[first] if labels[first] == labels[second] else -1)

    lowest, leaves, unvisited = count + max(0, count - max_leaves), [], [2 * count - 2]
    while unvisited:
        if (node := unvisited.pop()) < lowest:
            leaves.append(node)
        else:
            unvisited += children[node - count][::-1]
    ax, places = (
        axes(ax, "rows", "height"),
        {leaf: (float(at), 0.0) for at, leaf in enumerate(leaves)},
    )
    for node in range(lowest, 2 * count - 1):
        height = matrix[node - count, 2]
        (left, _), (right, _) = (places[child] for child in children[node - count])
        ax.plot([left, right], [height] * 2, color=colours(labels[node]))
        for child in children[node - count]:
            ax.plot(
                [places[child][0]] * 2, [places[child][1], height], color=colours(labels[child])
            )
        places[node] = ((left + right) / 2, height)
    names = [str(leaf) if leaf < count else f"({matrix[leaf - count, 3]:g})" for leaf in leaves]
    ax.set_xticks(range(len(leaves)), names, rotation=90, fontsize="x-small")
    ax.set_ylim(bottom=0)
    if is_model and 1 < (clusters := model.n_clusters_) < count:
        between = matrix[count - clusters - 1 : count - clusters + 1, 2].mean()
        mark(ax, model.distance_threshold or between, "cut at")
    return ax


def reachability(model: OPTICS, *, ax: Axes | None = None) -> Axes:
    """The reachability of the rows in the order of OPTICS. Clusters are valleys."""
    heights, labels = model.reachability_[model.ordering_], fitted_labels(model)[model.ordering_]
    top = 1.05 * heights[np.isfinite(heights)].max(initial=0) or 1.0
    ax = axes(ax, "rows, in order", "reachability")
    ax.vlines(np.arange(len(heights)), 0, heights.clip(max=top), colours(labels), rasterized=True)
    ax.set_ylim(0, top)
    if model.cluster_method == "dbscan" and np.isfinite(eps := model.eps or model.max_eps):
        mark(ax, eps, "eps")
    return ax


def condensed_tree(model: HDBSCAN, *, ax: Axes | None = None) -> Axes:
    """The weight of the clusters of HDBSCAN as the density rises. The chosen have colour."""
    tree, labels = model.condensed_tree_, fitted_labels(model)
    depths = tree["lambda_val"]
    depths = depths.clip(max=1.05 * depths[np.isfinite(depths)].max(initial=0) or 1.0)
    order = np.lexsort((depths, tree["parent"]))
    nodes, starts = np.unique(tree["parent"][order], return_index=True)
    records = dict(zip(nodes.tolist(), np.split(order, starts[1:]), strict=True))

    # Parents have lower numbers than their children. Each node gets its children's room.
    label_of, room = dict(enumerate(labels.tolist())), dict[int, float]()
    for node in reversed(records):
        children = tree["child"][records[node]].tolist()
        found = {label_of[child] for child in children}
        label_of[node] = found.pop() if len(found) == 1 else -1
        below = sum(room.get(child, 0.0) for child in children)
        room[node] = max(1.1 * tree["child_size"][records[node]].sum(), below)
    ax = axes(ax, "weight", "density (1 / distance)")
    births = {next(iter(records)): (0.0, 0.0)}
    for node, own in records.items():
        (middle, birth), weights = births[node], tree["child_size"][own]
        halves = np.append(weights[::-1].cumsum()[::-1], 0) / 2
        style = {"step": "post", "color": colours(label_of[node]), "linewidth": 0.5}
        ax.fill_betweenx([birth, *depths[own]], middle - halves, middle + halves, **style)
        branches = [(tree["child"][at], depths[at]) for at in own if tree["child"][at] in room]
        left = middle - sum(room[child] for child, _ in branches) / 2
        for child, depth in branches:
            births[child], left = (left + room[child] / 2, depth), left + room[child]
            ax.plot([middle, births[child][0]], [depth] * 2, color="black", linewidth=0.5)
    ax.set_xticks([])
    ax.set_ylim(depths.max() * 1.02, 0)
    return ax
