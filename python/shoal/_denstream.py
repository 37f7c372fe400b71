"""DenStream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._metrics import as_metric
from shoal._rules import Rule
from shoal._summarised import SummarisedEstimator

if TYPE_CHECKING:
    from shoal._types import Rows, Span


class DenStream(SummarisedEstimator):
    """Density clusters of any shape and number over an endless stream, in bounded memory.

    A row joins the nearest subcluster within `eps`, or starts one. Subclusters of `min_weight` are
    cores. Two are in one cluster if their centres are within `eps`, or their rims within two
    thirds of it. `predict` gives the label of the nearest core if the row is that near, or else -1.
    `score_samples` is minus the distance to that core, or to any subcluster while there is none.

    Parameters
    ----------
    eps : float
    min_weight : float
    half_life : number, timedelta or None
        As in `KMeans`. Without one, nothing fades, and noise in time adds up to cores.
    metric : {"euclidean", "cosine", "haversine", "geo"}
    max_subclusters : int
        Beyond this many, the lightest that are no cores are dropped. If cores alone are too many,
        the nearest are merged, and `eps` grows to suit.
    max_gap, n_jobs
        As in `KMeans`.

    Examples
    --------
    >>> model = DenStream(eps=1, min_weight=3).fit([[0], [0.2], [0.4], [5], [9], [9.1], [9.2]])
    >>> model.labels_.tolist()
    [0, 0, 0, -1, 1, 1, 1]
    """

    eps: float
    min_weight: float
    metric: str

    _rules: ClassVar[Mapping[str, Rule]] = {
        "eps": rules.above(0),
        "min_weight": rules.above(0),
        "metric": rules.one_of("euclidean", "l2", "cosine", "haversine", "geo"),
        **SummarisedEstimator._rules,
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_weight: float = 5,
        half_life: Span | None = None,
        metric: str = "euclidean",
        max_subclusters: int = 20_000,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        metric = as_metric(self.metric)
        return _core.denstream(identity, self._summary(), metric, self.eps, self.min_weight)
