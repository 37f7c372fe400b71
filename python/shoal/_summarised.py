"""What estimators share that stream through the bounded summary."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_floats
from shoal._metrics import as_metric
from shoal._records import ClusterWithExemplar
from shoal._rules import Rule
from shoal._streaming import FADING, StreamingEstimator
from shoal._time import as_span

if TYPE_CHECKING:
    from shoal._types import Column, Labels, Span

SUBCLUSTERS = 4096
# These change no result of a stream, or only by chance.
_FREE = frozenset(
    [
        "algorithm",
        "branching_factor",
        "compute_distances",
        "compute_full_tree",
        "connectivity",
        "copy",
        "copy_x",
        "leaf_size",
        "memory",
        "n_jobs",
        "random_state",
        "verbose",
    ]
)


class SummarisedEstimator(StreamingEstimator):
    """A batch method whose `partial_fit` adds rows to a summary, and clusters that now and then.

    Reads use the last clustering. After `partial_fit`, whatever tells of the fitted rows tells of
    the subclusters instead, which are the rows themselves until `max_subclusters` is reached.
    """

    max_subclusters: int
    half_life: Span | None
    max_gap: Span | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "max_subclusters": rules.COUNT,
        **FADING,
        "n_jobs": rules.JOBS,
    }

    def _summary(self, compute_labels: bool = True) -> _core.Summary:
        count = getattr(self, "n_clusters", None)
        # Making room merges up to half of the subclusters.
        least = 2 * int(count) if isinstance(count, (int, np.integer)) else 0
        return {
            "max_subclusters": max(int(self.max_subclusters), least),
            "half_life": as_span(self.half_life),
            "max_gap": as_span(self.max_gap),
            "compute_labels": compute_labels,
        }

    def _fixed_parameters(self) -> dict[str, object]:
        return {
            name: _essence(name, getattr(self, name)) for name in self._rules if name not in _FREE
        }

    def refresh(self) -> Self:
        """Cluster all that has been learned now, rather than when that is next due."""
        if self._model is not None:
            self._update(None, _core.Model.refresh, self.n_jobs)
        return self

    def _end_stream(self) -> None:
        self.refresh()

    @property
    def clusters_(self) -> list[ClusterWithExemplar]:
        """Each cluster's label, weight, centre, spread and exemplar, as of the last clustering."""
        return [ClusterWithExemplar(*fields[:4], fields[5]) for fields in self._fitted().clusters()]

    def _subclusters(self) -> tuple[Column, Column, Labels]:
        if (found := _core.subclusters(self._fitted())) is None:
            raise AttributeError("there are subclusters only after partial_fit; fit clusters rows")
        return found

    @property
    def subcluster_centers_(self) -> Column:
        """The centres of the subclusters of the last clustering."""
        return self._subclusters()[0]

    @property
    def subcluster_weights_(self) -> Column:
        """The weight of each of `subcluster_centers_`."""
        return self._subclusters()[1]

    @property
    def subcluster_labels_(self) -> Labels:
        """The label of each of `subcluster_centers_`."""
        return self._subclusters()[2]


def _essence(name: str, value: Any) -> object:
    """A parameter in a form whose text is short, and the same for values that mean the same."""
    if name in FADING:
        return as_span(value)
    if name == "metric":
        return as_metric(str(value))[0]
    if isinstance(value, str):
        return value
    if isinstance(value, (int, float, np.number, np.bool_)):
        return float(value)
    if value is None:
        return False
    if rules.ARRAY.allows(value):
        return zlib.crc32(as_floats(value, name).astype(np.float64).tobytes())
    if isinstance(value, Mapping):
        return {key: np.asarray(each).item() for key, each in value.items()}
    return True
