"""Fuzzy c-means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from shoal import _core
from shoal import _rules as rules
from shoal._fixed_count import INIT, FixedCountEstimator, as_starts
from shoal._rules import Rule, draw_seed
from shoal._streaming import spans_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Init, Rows, Seed, Span


class FuzzyCMeans(FixedCountEstimator):
    """Centres in which every row has a membership that falls with its distance.

    From the same start, `fit` gives scikit-fuzzy's result. `partial_fit` takes one pass, and moves
    centres to groups of rows that appear late. `predict` gives the nearest centre, the lowest of
    equals, and `score_samples` is minus the distance to it.

    Parameters
    ----------
    n_clusters : int
    m : float
        The fuzziness, above 1. Near 1 the method is k-means. With many features, 2 is often so much
        that centres coincide, which `fit` warns of.
    max_iter : int
    tol : float
        Stop when all centres together move by this share of a feature's typical deviation.
    init : {"k-means++", "random", "random-partition"}, array or callable
        As in `KMeans`. From a named seeding, the start is the result of k-means.
    half_life, random_state, max_gap, n_jobs, verbose
        As in `KMeans`.

    Examples
    --------
    >>> model = FuzzyCMeans(2, init=[[0.0], [9.0]]).fit([[0.0], [0.0], [4.0], [4.0]])
    >>> model.predict_proba([[1.0], [2.0]]).round(2).tolist()
    [[0.9, 0.1], [0.5, 0.5]]
    """

    n_clusters: int
    m: float
    max_iter: int
    tol: float
    init: Init

    _rules: ClassVar[Mapping[str, Rule]] = {
        "verbose": rules.VERBOSE,
        **FixedCountEstimator._rules,
        "n_clusters": rules.COUNT,
        "m": rules.above(1),
        "max_iter": rules.integer(1),
        "tol": rules.NOT_NEGATIVE,
        "init": INIT,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        m: float = 2.0,
        *,
        max_iter: int = 300,
        tol: float = 1e-4,
        init: Init = "k-means++",
        half_life: Span | None = None,
        random_state: Seed = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._store(locals())

    def _fixed_parameters(self) -> dict[str, Any]:
        return {"n_clusters": self.n_clusters, "m": float(self.m), **spans_of(self)}

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        seed = draw_seed(self.random_state)
        return _core.fuzzy_cmeans(
            identity,
            **self._fixed_parameters(),
            seed=seed,
            init=as_starts(self.init, rows, self.n_clusters, 1, seed),
            max_iter=self.max_iter,
            tol=self.tol,
        )

    def _review_fit(self, model: _core.Model) -> None:
        cause = "centres coincide, because m is too high for X or X has too few distinct points"
        self._warn_if_short(_core.fuzzy_distinct(model), "n_clusters", cause)

    def _end_stream(self) -> None:
        if self.__sklearn_is_fitted__() and len(self.cluster_centers_) == self.n_clusters:
            self._review_fit(self._fitted())

    @property
    def cluster_centers_(self) -> Column:
        """A copy of the centres, in label order."""
        return _core.fuzzy_centers(self._fitted())[0]

    @property
    def partition_coefficient_(self) -> float:
        """The mean sum of a learned row's squared memberships: from 1 / k, to 1 if crisp."""
        return _core.fuzzy_centers(self._fitted())[1]

    @property
    def n_iter_(self) -> int:
        """The iterations that `fit` took."""
        return _core.fuzzy_centers(self._fitted())[2]

    def predict_proba(self, X: ArrayLike) -> Column:
        """Each row's membership in each cluster. They sum to 1."""
        model = self._model or self._not_fitted()
        return _core.soft_labels(model, self._rows(X, model), self.n_jobs)
