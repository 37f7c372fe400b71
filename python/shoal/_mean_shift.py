"""Mean shift."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_points, as_rows
from shoal._rules import Rule
from shoal._summarised import SUBCLUSTERS, SummarisedEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Rows, Seed, Span


class MeanShift(SummarisedEstimator):
    """The peaks of the density, however many. With the flat kernel they are scikit-learn's.

    Clusters are numbered from the densest peak down. `predict` gives the nearest peak, the lowest
    of equals, and `score_samples` is minus the distance to it.

    Parameters
    ----------
    bandwidth : float or None
        The radius of the flat kernel, or the deviation of the Gaussian one. Peaks are farther apart
        than this. The default is `estimate_bandwidth(X)`, with the rows' weights.
    seeds : array or None
        Where climbs start. The default is every row.
    bin_seeding : bool
        Without `seeds`, start from a grid that is one bandwidth wide, which is much faster.
    min_bin_freq : int
        The least weight of rows that makes a point of that grid a seed. With 1, any does.
    cluster_all : bool
        If false, a row with no peak within a bandwidth gets -1, in `predict` too.
    max_iter : int
        The most steps of a climb.
    kernel : {"flat", "gaussian"}
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.
    verbose : int
        If not 0, `fit` shows a progress bar.
    max_subclusters, half_life, max_gap
        For `partial_fit`, as in `HDBSCAN`.

    Examples
    --------
    >>> model = MeanShift(bandwidth=2).fit([[0.0], [1.0], [2.0], [10.0], [11.0]])
    >>> model.cluster_centers_.tolist(), model.labels_.tolist()
    ([[1.0], [10.5]], [0, 0, 0, 1, 1])
    """

    bandwidth: float | None
    seeds: ArrayLike | None
    bin_seeding: bool
    min_bin_freq: int
    cluster_all: bool
    max_iter: int
    kernel: str

    _rules: ClassVar[Mapping[str, Rule]] = {
        "verbose": rules.VERBOSE,
        "bandwidth": rules.NONE | rules.above(0),
        "seeds": rules.NONE | rules.ARRAY,
        "bin_seeding": rules.BOOLEAN,
        "min_bin_freq": rules.integer(1),
        "cluster_all": rules.BOOLEAN,
        **SummarisedEstimator._rules,
        "max_iter": rules.integer(0),
        "kernel": rules.one_of("flat", "gaussian"),
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: ArrayLike | None = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
        kernel: str = "flat",
        max_subclusters: int = SUBCLUSTERS,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.mean_shift(
            identity,
            self._summary(),
            bandwidth=self.bandwidth,
            is_gaussian=self.kernel == "gaussian",
            seeds=None if self.seeds is None else as_points(self.seeds, "seeds", rows),
            min_bin_freq=self.min_bin_freq if self.bin_seeding else None,
            cluster_all=bool(self.cluster_all),
            max_iter=self.max_iter,
        )

    @property
    def cluster_centers_(self) -> Column:
        """A copy of the peaks, in label order."""
        return _core.mean_shift_modes(self._fitted())[0]

    @property
    def bandwidth_(self) -> float:
        """The bandwidth that was used."""
        return _core.mean_shift_modes(self._fitted())[1]

    @property
    def n_iter_(self) -> int:
        """The steps of the longest climb."""
        return _core.mean_shift_modes(self._fitted())[2]


def estimate_bandwidth(
    X: ArrayLike,
    *,
    quantile: float = 0.3,
    n_samples: int | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> float:
    """The mean distance within which a row has `quantile` of all rows, itself included.

    It is exact, and takes time up to quadratic in the rows. `n_samples` uses only so many, which
    are those that scikit-learn picks for the same `random_state`.

    Examples
    --------
    >>> estimate_bandwidth([[0], [1], [3], [7]], quantile=0.5)
    2.0
    """
    rules.between(0, 1).check("quantile", quantile)
    (rules.NONE | rules.integer(1)).check("n_samples", n_samples)
    rules.SEED.check("random_state", random_state)
    rules.JOBS.check("n_jobs", n_jobs)
    rows = as_rows(X)
    if n_samples is not None:
        rows = rows[rules.draw_rows(random_state, len(rows), n_samples)]
    return _core.estimate_bandwidth(rows, quantile, n_jobs)
