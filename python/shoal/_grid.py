"""Clustering on grids."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shoal import _core
from shoal import _rules as rules
from shoal._arrays import as_floats
from shoal._records import SubspaceCluster
from shoal._rules import Rule
from shoal._streaming import FADING, StreamingEstimator, spans_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Column, Rows, Span


class GridClustering(StreamingEstimator):
    """Dense cells of a grid, joined to their dense neighbours, in one pass and without bounds.

    A row's cell is ``floor(x / cell_size)``, and `predict` gives its label: -1 unless it is dense.
    Cells that touch are neighbours, but with more than four features they must share a face.
    `score_samples` is minus the distance to the middle of the nearest dense cell. Memory grows with
    the occupied cells.

    Parameters
    ----------
    cell_size : float or array
        For all features, or for each.
    min_weight : float
        The least weight of a dense cell.
    half_life, max_gap, n_jobs
        As in `KMeans`. A cell is forgotten once it has faded to a thousandth of a row.

    Examples
    --------
    >>> model = GridClustering(cell_size=1, min_weight=2)
    >>> model.fit_predict([[0.1], [0.5], [1.2], [1.9], [3.5], [7.0], [7.1]]).tolist()
    [0, 0, 0, 0, -1, 1, 1]
    """

    cell_size: float | ArrayLike
    min_weight: float
    half_life: Span | None
    max_gap: Span | None

    _rules: ClassVar[Mapping[str, Rule]] = {
        "cell_size": rules.above(0) | rules.ARRAY,
        "min_weight": rules.above(0),
        **FADING,
        "n_jobs": rules.JOBS,
    }

    def __init__(
        self,
        cell_size: float | ArrayLike = 0.5,
        *,
        min_weight: float = 2,
        half_life: Span | None = None,
        max_gap: Span | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _sizes(self) -> list[float]:
        if (sizes := as_floats(self.cell_size, "cell_size")).ndim > 1:
            raise ValueError(f"cell_size must be a number or 1-d, but has shape {sizes.shape}")
        return [float(size) for size in sizes.flat]

    def _fixed_parameters(self) -> dict[str, object]:
        return {"cell_size": self._sizes(), "min_weight": float(self.min_weight), **spans_of(self)}

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        return _core.grid(identity, self._sizes(), self.min_weight, **spans_of(self))


class CLIQUE(StreamingEstimator):
    """Clusters that show in only some of the features, with those features and their ranges.

    `subspace_clusters_` has every cluster of every subspace. Most only echo another, so from the
    most features to the fewest, and then by density, a cluster gets a label only if it is clearly
    concentrated along each of its features, and labelled ones explain at most half of its weight.
    A row gets the first such label whose cluster contains it, or -1. `score_samples` is minus the
    distance, in intervals, to the ranges of the nearest labelled cluster. In `clusters_`, centres
    and spreads are those of the units' middles, and a centre is NaN outside its subspace.

    Parameters
    ----------
    n_intervals : int
        The equal parts of each feature's range.
    density_threshold : float
        A unit is dense if it holds more than this share of all weight.
    bounds : (low, high) or None
        The range of the grid. Each is a number, or one for each feature. A value outside is in no
        interval. The default is the range of the first rows, and later rows beyond it are refused.
    max_cells : int
        A stream remembers up to twice this many distinct cells, and then a weighted sample of them.
        That only serves units that were never before close to being dense.
    n_jobs : int or None
        The most threads for a call. The default is `shoal.get_num_threads()`.

    Examples
    --------
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).random((2000, 6))
    >>> rows[:600, [1, 4]] = 0.55
    >>> best = CLIQUE(bounds=(0, 1), density_threshold=0.05).fit(rows).subspace_clusters_[0]
    >>> best.label, best.dimensions, best.ranges.tolist()
    (0, (1, 4), [[0.5, 0.6], [0.5, 0.6]])
    """

    n_intervals: int
    density_threshold: float
    bounds: Any
    max_cells: int

    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_intervals": rules.integer(1, 254),
        "density_threshold": rules.between(0, 1),
        "bounds": rules.NONE | rules.ARRAY,
        "max_cells": rules.integer(1),
        "n_jobs": rules.JOBS,
    }

    def __init__(
        self,
        n_intervals: int = 10,
        density_threshold: float = 0.02,
        *,
        bounds: Any = None,
        max_cells: int = 200_000,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _pairs(self) -> list[tuple[float, float]]:
        if self.bounds is None:
            return []
        ends = [as_floats(end, "bounds") for end in self.bounds] if np.iterable(self.bounds) else []
        sizes = {end.size for end in ends}
        if (
            len(ends) != 2
            or any(end.ndim > 1 for end in ends)
            or 0 in sizes
            or len(sizes - {1}) > 1
        ):
            raise ValueError("bounds must be (low, high): two numbers, or two for each feature")
        return [(float(low), float(high)) for low, high in np.broadcast(*ends)]

    def _fixed_parameters(self) -> dict[str, object]:
        numbers = ("n_intervals", "density_threshold", "max_cells")
        return {name: float(getattr(self, name)) for name in numbers} | {"bounds": self._pairs()}

    def _new_model(self, identity: _core.Identity, rows: Rows | None) -> _core.Model:
        intervals, density = self.n_intervals, self.density_threshold
        return _core.clique(identity, intervals, density, self._pairs(), self.max_cells)

    @property
    def subspace_clusters_(self) -> list[SubspaceCluster]:
        """All clusters: those with labels, in the order in which they claim rows, then others."""
        found = _core.clique_clusters(self._fitted(), self.n_jobs)
        return [
            SubspaceCluster(label, weight, tuple(axes), np.array(ranges), rows)
            for label, weight, axes, ranges, rows in found
        ]

    @property
    def bounds_(self) -> Column:
        """The two rows (low, high) that the grid spans."""
        return np.transpose(_core.clique_bounds(self._fitted()))
