"""The reads of a model that has a point for each cluster, and adds up plain distances to those."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_weights
from shoal._rules import Rule
from shoal._summarised import SummarisedEstimator
from shoal._transformer import TransformingEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Rows, Seed


class PrototypeEstimator(SummarisedEstimator, TransformingEstimator):
    n_clusters: int
    n_init: int
    max_iter: int
    random_state: Seed

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_clusters": rules.COUNT,
        "n_init": rules.STARTS,
        "max_iter": rules.integer(0),
        "random_state": rules.SEED,
        "verbose": rules.VERBOSE,
        **SummarisedEstimator._rules,
    }

    def _review_fit(self, model: _core.Model) -> None:
        self._warn_if_short(sum(weight > 0 for _, weight, *_ in model.clusters()), "n_clusters")

    def _prototypes(self) -> _core.Prototypes:
        return _core.Prototypes(self._fitted())

    @property
    def cluster_centers_(self) -> Rows:
        """A copy of the centres, in label order."""
        if (centers := self._prototypes().centers()) is None:
            raise AttributeError('metric="precomputed" gives no centres; use medoid_indices_')
        return centers

    @property
    def inertia_(self) -> float:
        """The weighted sum of the distances from the fitted rows to their centres."""
        return self._prototypes().progress()[0]

    @property
    def n_iter_(self) -> int:
        """The passes that the best run made."""
        return self._prototypes().progress()[1]

    def _distances(self, model: _core.Model, rows: Rows) -> Rows:
        prototypes = _core.Prototypes(model)
        if (distances := prototypes.transform(rows, self.n_jobs)) is not None:
            return distances
        # This refuses what are no distances.
        model.predict(rows, self.n_jobs)
        return rows.reshape(-1, model.width())[:, prototypes.positions()]

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the weighted sum of the distances from the rows of `X` to their centres."""
        scores = self.score_samples(X)
        weights = as_weights(sample_weight, len(scores))
        if weights is not None and not np.all((weights >= 0) & (weights < np.inf)):
            raise ValueError("sample_weight must be finite and not negative")
        return float(scores.sum() if weights is None else scores @ weights)
