"""Neighbour search, and matrices of distances."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from shoal import _core
from shoal._arrays import as_features, as_floats, as_rows
from shoal._metrics import checked_metric
from shoal._names import names_of
from shoal._rules import JOBS, integer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Names, Rows


class _Tree:
    _algorithm: ClassVar[str]

    def __init__(
        self, X: ArrayLike, leaf_size: int = 40, metric: str = "minkowski", *, p: float = 2
    ) -> None:
        integer(1).check("leaf_size", leaf_size)
        self._metric = checked_metric(metric, p)
        rows = as_rows(X)
        self._tree, self._names = _core.Tree(rows, self._metric, self._algorithm), names_of(rows)

    @property
    def data(self) -> Rows:
        """A copy of the rows."""
        return self._tree.rows()

    def query(
        self,
        X: ArrayLike,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """The distances to the `k` nearest rows of each row of `X`, and their indices.

        They are always sorted, with the lowest index first among equals. The last three arguments
        are accepted for scikit-learn's sake, and change nothing.
        """
        integer(1).check("k", k)
        rows, shape = _as_queries(X, self._names)
        distances, indices = (flat.reshape(*shape, k) for flat in self._tree.nearest(rows, k))
        return (distances, indices) if return_distance else indices

    def query_radius(
        self,
        X: ArrayLike,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """For each row of `X`, an array of the indices of the rows at a distance of at most `r`.

        `r` is one radius, or one for each row. Indices rise, or with `sort_results` distances do.
        With `return_distance` the result is (indices, distances), and with `count_only` the counts.
        """
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true")
        if sort_results and not return_distance:
            raise ValueError("sort_results needs return_distance")
        rows, shape = _as_queries(X, self._names)
        radii = as_floats(r, "r").astype(np.float64)
        if radii.size != 1 and radii.shape != shape:
            raise ValueError(f"r has shape {radii.shape}, but there are {shape} rows")
        detail = "sorted" if sort_results else "distances" if return_distance else "points"
        counts, *lists = self._tree.within(rows, radii.ravel(), "count" if count_only else detail)
        if count_only:
            return counts.reshape(shape)
        indices = _of_arrays(lists[0], shape)
        return (indices, _of_arrays(lists[1], shape)) if return_distance else indices

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tree": self.data}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tree = _core.Tree(as_rows(state["_tree"]), state["_metric"], self._algorithm)
        vars(self).update(state, _tree=tree)


def _as_queries(X: Any, known: Names | None) -> tuple[Rows, tuple[int, ...]]:
    """Rows, and the shape that they had: any number of axes may come before the features."""
    rows = X if _core.is_readable(X, 2) else as_features(X, "X", known)
    if rows.ndim > 2:
        return as_rows(rows.reshape(-1, rows.shape[-1])), rows.shape[:-1]
    rows = as_rows(rows)
    return rows, rows.shape[:1]


def _of_arrays(arrays: Any, shape: tuple[int, ...]) -> NDArray[np.object_]:
    return np.fromiter(arrays, dtype=object, count=len(arrays)).reshape(shape)


class BallTree(_Tree):
    """An index of a copy of the rows of `X`, whose nodes are balls. It suits many dimensions.

    In up to 12 dimensions its nodes are boxes, as `KDTree`'s are, since those rule out more.

    Parameters
    ----------
    X : array
    leaf_size : int
        Accepted for scikit-learn's sake. A leaf is always 16 rows, the width of the SIMD kernel.
    metric : str
        Any of shoal's but "precomputed".
    p : float
        The power of "minkowski".

    Examples
    --------
    >>> distances, indices = BallTree([[0.0], [1.0], [5.0]]).query([[4.0]], k=2)
    >>> distances.tolist(), indices.tolist()
    ([[1.0, 3.0]], [[2, 1]])
    """

    _algorithm = "ball_tree"


class KDTree(_Tree):
    """An index whose nodes are boxes. It suits few dimensions, and answers as `BallTree` does.

    Examples
    --------
    >>> KDTree([[0.0], [1.0], [5.0]]).query_radius([[0.5]], r=0.5)[0].tolist()
    [0, 1]
    """

    _algorithm = "kd_tree"


def pairwise_distances(
    X: ArrayLike,
    Y: ArrayLike | None = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    p: float = 2,
) -> Rows:
    """The distance from each row of `X` to each row of `Y`, or of `X` itself.

    They are computed in float64, hold far from the origin, and are float32 if both matrices are.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]]).tolist()
    [[0.0, 5.0], [5.0, 0.0]]
    """
    JOBS.check("n_jobs", n_jobs)
    rows = as_rows(X)
    others = rows if Y is None else as_rows(Y, "Y", names_of(rows))
    if rows.shape[1] != others.shape[1]:
        raise ValueError(f"X has {rows.shape[1]} features, but Y has {others.shape[1]}")
    distances = _core.pairwise_distances(rows, others, checked_metric(metric, p), n_jobs)
    if others is rows:
        # Even a zero row, under cosine, is at no distance from itself.
        np.fill_diagonal(distances, 0)
    return distances
