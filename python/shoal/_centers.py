"""The reads of a model whose clusters are k-means centres."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from shoal import _core
from shoal._arrays import as_weights
from shoal._transformer import TransformingEstimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Rows


class CentersEstimator(TransformingEstimator):
    @property
    def cluster_centers_(self) -> Rows:
        """A copy of the centres, in label order. They are float32 if every row was."""
        centers, is_float32 = _core.kmeans_centers(self._fitted())
        return centers.astype(np.float32) if is_float32 else centers

    @property
    def inertia_(self) -> float:
        """The weighted sum of squared (or cosine) distances of the rows that `labels_` covers."""
        return _core.kmeans_progress(self._fitted())[0]

    @property
    def n_iter_(self) -> int:
        """The passes over the data that `fit` made."""
        return _core.kmeans_progress(self._fitted())[1]

    def _distances(self, model: _core.Model, rows: Rows) -> Rows:
        return _core.kmeans_transform(model, rows, self.n_jobs)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the inertia of the rows of `X`."""
        rows = self._rows(X, model := self._fitted())
        return -_core.kmeans_cost(model, rows, as_weights(sample_weight, len(rows)), self.n_jobs)
