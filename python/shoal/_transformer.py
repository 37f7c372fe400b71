"""What estimators share that turn rows into distances."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shoal import _rules as rules
from shoal._arrays import as_rows_unless_sparse
from shoal._estimator import Estimator

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal import _core
    from shoal._types import Rows


class TransformingEstimator(Estimator):
    def _distances(self, model: _core.Model, rows: Rows) -> Rows:
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> Any:
        """The distance from each row to each centre, as an array or as `set_output` says."""
        model = self._fitted()
        return self._as_output(self._distances(model, self._rows(X, model)), X)

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Any:
        """`fit`, and `transform` the same rows."""
        model = self._fit(rows := as_rows_unless_sparse(X), sample_weight)
        return self._as_output(self._distances(model, self._rows(rows, model)), X)

    def _as_output(self, distances: Rows, X: Any) -> Any:
        """The distances of the rows of `X`, in the container that was asked for."""
        distances = np.asarray(distances)
        kind = getattr(self, "_sklearn_output_config", {}).get("transform")
        if kind is None and (sklearn := sys.modules.get("sklearn")):
            kind = sklearn.get_config()["transform_output"]
        if kind == "pandas":
            import pandas

            index = X.index if isinstance(X, pandas.DataFrame) else None
            return pandas.DataFrame(distances, index, self._names_out(distances), copy=False)
        if kind == "polars":
            import polars

            return polars.DataFrame(distances, self._names_out(distances), orient="row")
        return distances

    def _names_out(self, distances: NDArray[Any]) -> list[str]:
        return [f"{type(self).__name__.lower()}{at}" for at in range(distances.shape[1])]

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` give a "pandas" or a "polars" frame, or an array ("default")."""
        (rules.NONE | rules.one_of("default", "pandas", "polars")).check("transform", transform)
        if transform is not None:
            # scikit-learn's `clone` copies an attribute of this name.
            self._sklearn_output_config = {"transform": transform}
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """The names of the columns of `transform`. `input_features` are only checked."""
        model = self._fitted()
        if input_features is not None:
            given = np.asarray(input_features, dtype=object)
            # scikit-learn's checks expect these words.
            if not np.array_equal(given, getattr(self, "feature_names_in_", given)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(given) != model.width():
                raise ValueError(f"input_features should have length equal to {model.width()}")
        distances = self._distances(model, np.zeros((1, model.width())))
        return np.array(self._names_out(distances), dtype=object)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags
