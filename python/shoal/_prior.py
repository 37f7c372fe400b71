"""The prior of a Gaussian mixture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shoal import _rules as rules
from shoal._arrays import as_doubles

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column

_RULES = {
    "weight_concentration": rules.between(1, 1e50),
    "mean": rules.NONE | rules.ARRAY,
    "mean_precision": rules.between(0, 1e50),
    "degrees_of_freedom": rules.NONE | rules.between(0, 1e50),
    "scale": rules.NONE | rules.POSITIVE | rules.ARRAY,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianPrior:
    """A Dirichlet prior on a mixture's weights, and a normal-inverse-Wishart one on each component.

    The defaults are weak and follow the data. They are what `prior="default"` means. They leave
    out values beyond five deviations, and in a stream they are those of its first rows.

    Parameters
    ----------
    weight_concentration : float
        The Dirichlet's parameter, at least 1. Each component counts as many more rows, less one.
    mean : array of shape (n_features,) or None
        Where means are expected. The default is the mean of the rows.
    mean_precision : float
        The number of rows that `mean` is worth.
    degrees_of_freedom : float or None
        Of the inverse Wishart: above n_features - 1. The default is n_features + 2.
    scale : float, array of shape (n_features,) or (n_features, n_features), or None
        Its scale matrix, or the diagonal of that. The default is the variance of each feature,
        divided by ``n_components ** (2 / n_features)``.

    Examples
    --------
    >>> GaussianPrior(mean=[0, 0], mean_precision=1, scale=0.5).scale
    0.5
    """

    weight_concentration: float = 1.0
    mean: ArrayLike | None = None
    mean_precision: float = 0.01
    degrees_of_freedom: float | None = None
    scale: ArrayLike | None = None

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            rule.check(name, getattr(self, name))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GaussianPrior) and self._text() == other._text()

    def __hash__(self) -> int:
        return hash(self._text())

    def _text(self) -> str:
        return str([np.asarray(part).tolist() for part in self._fields()])

    def _fields(self) -> tuple[float, float, float | None, Column | None, Column | None]:
        freedom = None if self.degrees_of_freedom is None else float(self.degrees_of_freedom)
        arrays = as_doubles(self.mean, "mean"), as_doubles(self.scale, "scale")
        return float(self.weight_concentration), float(self.mean_precision), freedom, *arrays
