"""The small values that estimators report."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal._time import to_moment

if TYPE_CHECKING:
    from shoal._types import Column, Ids, Labels, Rows


class Cluster(NamedTuple):
    """A cluster as it is now. Its weight has faded with its rows."""

    label: int
    weight: float
    center: Column
    spread: float


class ClusterOfPoints(NamedTuple):
    """A `Cluster` of a model that keeps its points.

    `size` is their number, and `extent` is the distance from the centre to the farthest.
    """

    label: int
    weight: float
    center: Column
    spread: float
    size: int
    extent: float


class ClusterWithExemplar(NamedTuple):
    """A `Cluster` of a model that streams through the bounded summary.

    `exemplar` is the position, among all rows learned, of a row near the centre. It is None if the
    cluster has no rows, or only distances were given.
    """

    label: int
    weight: float
    center: Column
    spread: float
    exemplar: int | None


class SubspaceCluster(NamedTuple):
    """A cluster that `CLIQUE` found. Its label is -1 if it only echoes others.

    `ranges` has the least and the greatest value along each of its `dimensions`. `rows` are those
    of the last call that learned which lie in its units, whatever their label.
    """

    label: int
    weight: float
    dimensions: tuple[int, ...]
    ranges: Column
    rows: Ids


class Snapshot(NamedTuple):
    """The live points of one version of a model, oldest first."""

    ids: Ids
    points: Rows
    labels: Labels


class ClusterEvent(NamedTuple):
    """Something that happened to a cluster.

    `kind` is "born", "merged", "split" or "died". `others` are the labels that the cluster
    absorbed, or that split from it. `time` is the model's clock: the latest timestamp, or else the
    count of rows. `weight` and `center` describe the cluster just afterwards.
    """

    kind: str
    cluster: int
    others: tuple[int, ...]
    time: float | np.datetime64
    weight: float
    center: Column


class Step(NamedTuple):
    """What a stream reports for one chunk.

    `labels` are from after learning the chunk. `scores`, if asked for, are from before.
    `n_seen` counts all rows that the model has learned.
    """

    labels: Labels
    events: list[ClusterEvent]
    n_seen: int
    scores: Column | None


def as_events(fields: list[Any]) -> list[ClusterEvent]:
    return [
        ClusterEvent(kind, cluster, tuple(others), to_moment(*time), weight, center)
        for kind, cluster, others, time, weight, center in fields
    ]
