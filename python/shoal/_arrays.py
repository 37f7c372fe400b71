"""Whatever users pass, as arrays that the core can read. The core checks the values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shoal._core import is_readable
from shoal._frames import in_c_order, is_frame, is_record, read_named
from shoal._names import match, named, names_of, numbering

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from shoal._types import Column, Compressed, Ids, Names, Rows


def as_rows(X: Any, name: str = "X", known: Names | None = None) -> Rows:
    """A 2-d array of floats, which is `X` itself if possible. `[]` has no rows and no width.

    If its features have names, they are put in the order of the `known` ones.
    """
    rows: Rows = X
    if is_readable(X, 2):
        return rows
    rows = as_features(X, name, known)
    if rows.shape in ((0,), (0, 0)):
        return rows.reshape(0, 0)
    if rows.ndim != 2:
        raise ValueError(
            f"{name} must be 2-d, but has shape {rows.shape}. Reshape your data: reshape(-1, 1) "
            "makes rows of one feature, and reshape(1, -1) makes one row."
        )
    if rows.shape[1] == 0:
        # scikit-learn's checks expect these words.
        raise ValueError(
            f"{name} has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    return rows


def as_rows_unless_sparse(X: Any) -> Any:
    return X if is_sparse(X) else as_rows(X)


def as_row(x: Any, known: Names | None = None) -> Rows:
    row = read_named(x, known) if is_record(x) else as_features(x, "x", known)
    if row.ndim != 1 or row.size == 0:
        raise ValueError(f"x must be one 1-d row of features, but has shape {row.shape}")
    return row


def as_features(X: Any, name: str, known: Names | None) -> Rows:
    """Floats of any shape, whose last axis is in the `known` order if it has names."""
    if is_frame(X):
        return read_named(X, known)
    if isinstance(X, (list, tuple)) and X and all(map(is_record, X)):
        names = names_of(first := read_named(X[0], known)) or numbering(len(first))
        return named(np.array([read_named(record, names) for record in X]), names)
    rows, own = as_floats(X, name), names_of(X)
    if own is None:
        return rows
    names, order = match(own, known)
    return named(rows.take(order, axis=-1) if order else rows, names)


def as_points(points: Any, name: str, like: object) -> Rows:
    """A copy of some rows that a parameter gives, with their features as in the rows `like`."""
    rows = as_rows(points.toarray() if is_sparse(points) else points, name, names_of(like))
    if len(rows) == 0:
        raise ValueError(f"{name} has no rows")
    return np.array(rows)


def as_weights(sample_weight: ArrayLike | None, count: int) -> Column | None:
    if sample_weight is None:
        return None
    return as_column(as_floats(sample_weight, "sample_weight"), count, "sample_weight")


def as_column(
    values: NDArray[Any], count: int, name: str, dtype: type = np.float64
) -> NDArray[Any]:
    """One value for each of `count` rows. A single value stands for all."""
    if values.ndim == 0:
        return np.full(count, values, dtype=dtype)
    if values.shape != (count,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {count} rows")
    return np.require(values, dtype, ["C", "A"])


def as_floats(values: Any, name: str) -> Rows:
    """An aligned, C-ordered array of float32 if that is its type, and of float64 otherwise."""
    if is_sparse(values):
        raise TypeError(f"{name} is sparse, but this needs dense data; use {name}.toarray()")
    refuse_masked(values, name)
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    dtype = np.float32 if array.dtype.char == "f" else np.float64
    try:
        floats: Rows = in_c_order(array, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold real numbers: {error}") from None
    return floats


def as_doubles(values: ArrayLike | None, name: str) -> Column | None:
    """A parameter of any shape, whose shape and values the core checks."""
    return None if values is None else as_floats(values, name).astype(np.float64, copy=False)


def as_integers(values: ArrayLike, name: str) -> Ids:
    """An array of int64. Floats are refused, as large ones have lost their last digits."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and all(hasattr(each, "__index__") for each in array.flat):
        array = np.asarray(array.tolist())
    if array.size and (array.dtype.kind not in "iu" or array.max() > np.iinfo(np.int64).max):
        raise ValueError(f"{name} must be integers that fit in int64, but has dtype {array.dtype}")
    return np.require(array, np.int64, ["C", "A"])


def as_ids(ids: ArrayLike, count: int) -> Ids:
    return as_column(as_integers(ids, "ids"), count, "ids", np.int64)


def is_sparse(values: object) -> bool:
    return type(values).__module__.startswith("scipy.sparse")


def as_csr(X: Any) -> Any:
    """A SciPy sparse matrix or 1-d row as a CSR matrix."""
    return (X.reshape(1, -1) if X.ndim == 1 else X).tocsr()


class SparseRows:
    """A SciPy sparse matrix or 1-d row, in the types that the core reads and checks."""

    def __init__(self, X: Any) -> None:
        self.matrix = matrix = as_csr(X)
        self.width = matrix.shape[1]
        if not 0 < self.width < 2**31:
            raise ValueError(f"X has {self.width} feature(s), but needs 1 to {2**31 - 1}")
        self.starts = np.require(matrix.indptr, np.int64, ["C", "A"])
        columns = matrix.indices
        columns = columns if columns.dtype == np.int32 else columns.clip(-1, self.width)
        self.columns = np.require(columns, np.int32, ["C", "A"])
        self.values = as_floats(matrix.data, "X")

    def __len__(self) -> int:
        return len(self.starts) - 1


def as_compressed(matrix: Any) -> Compressed:
    """A SciPy sparse matrix by rows, with repeated entries summed."""
    rows = matrix.tocsr()
    if rows.ndim != 2 or rows.shape[0] == 0:
        raise ValueError(f"X must be 2-d and have rows, but has shape {rows.shape}")
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    starts, columns = (as_integers(part, "X") for part in (rows.indptr, rows.indices))
    return rows.shape[1], starts, columns, as_floats(rows.data, "X").astype(np.float64, copy=False)


def refuse_masked(values: object, name: str) -> None:
    is_subclass = isinstance(values, np.ndarray) and type(values) is not np.ndarray
    if is_subclass and np.any(mask := getattr(values, "mask", False)):
        row = np.argwhere(np.atleast_1d(mask))[0, 0]
        raise ValueError(f"row {row} of {name} has a masked value")
