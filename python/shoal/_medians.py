"""k-medians."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_points
from shoal._prototypes import PrototypeEstimator
from shoal._rules import Rule, draw_seed
from shoal._summarised import SUBCLUSTERS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Rows, Seed, Span


class KMedians(PrototypeEstimator):
    """k-means with Manhattan distances and medians, which far outliers neither drag nor capture.

    Each centre is the exact weighted median of its rows along each axis. `predict` gives the
    nearest, the lowest of equals, and `score_samples` is minus the Manhattan distance to it. A
    cluster's spread is the mean of those distances.

    Parameters
    ----------
    n_clusters : int
    init : {"robust", "random"} or array
        "robust" starts from the medoids of a sample, in which no row counts as very far.
    n_init : int
        The number of starts, of which that with the least inertia wins.
    max_iter : int
    tol : float
        A fit ends once no centre moves by more than this share of the rows' median distance.
    random_state, n_jobs, verbose
        As in `KMeans`.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`. Past the budget, medians are those of a stratified
        sample: one row of each subcluster, with its weight.

    Examples
    --------
    >>> rows = [[x] for x in (0, 1, 2) * 10 + (10, 11, 12) * 10 + (9000,)]
    >>> sorted(KMedians(2, random_state=0).fit(rows).cluster_centers_.tolist())
    [[1.0], [11.0]]
    """

    init: str | ArrayLike
    tol: float

    # What `select_k` scores it in.
    _metric_name = "manhattan"
    _rules: ClassVar[Mapping[str, Rule]] = {
        **PrototypeEstimator._rules,
        "init": rules.one_of("robust", "random") | rules.ARRAY,
        "tol": rules.NOT_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike = "robust",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Seed = None,
        max_subclusters: int = 4 * SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.medians(
            identity,
            self._summary(),
            n_clusters=self.n_clusters,
            init=self.init if isinstance(self.init, str) else as_points(self.init, "init", rows),
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            seed=draw_seed(self.random_state),
        )
