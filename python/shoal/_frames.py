"""Rows whose features have names: data frames of pandas, Polars and PyArrow, and mappings."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal._core import is_readable, transposed
from shoal._names import Keys, as_names, match, named

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from shoal._types import Names


def is_frame(X: object) -> bool:
    return hasattr(type(X), "columns") and hasattr(X, "__array__")


def is_record(x: object) -> bool:
    """Whether `x` is one row by name: a mapping, a named tuple or a pandas Series."""
    if hasattr(x, "keys"):
        return getattr(x, "ndim", 1) == 1 and not hasattr(x, "tocsr")
    return isinstance(x, tuple) and hasattr(x, "_fields")


def labels_of(X: Any) -> list[Any]:
    """Those of the columns of a frame, or of the values of a record."""
    if not is_frame(X):
        return list(X.keys() if hasattr(X, "keys") else X._fields)
    if hasattr(X, "__dask_graph__"):
        raise TypeError("X is a Dask frame; use shoal.distributed, or compute it first")
    labels = X.column_names if hasattr(type(X), "column_names") else X.columns
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    # Other readers see an unnamed index that pandas wrote as a column.
    return [label for label in labels if label != "__index_level_0__"]


def field(X: Any, label: Any) -> Any:
    """A column of a frame, or a value of a record."""
    if isinstance(X, tuple) and not hasattr(X, "keys"):
        return getattr(X, label)
    values = X[label]
    # Arrow can turn a null among categories into one of them.
    has_nulls = hasattr(values, "to_pylist") and values.null_count
    return values.to_pylist() if has_nulls else values


def read_named(X: Any, known: Names | None = None, labels: list[Any] | None = None) -> NDArray[Any]:
    """The columns with these labels, or all, of a frame or a record, in the `known` order."""
    if labels is None and known and type(X) is dict and len(X) == len(known):
        with contextlib.suppress(KeyError):
            return named(_record([X[name] for name in known], known), known)
    own = labels_of(X)
    names = as_names(labels := own if labels is None else labels)
    names, order = match(Keys(names) if isinstance(X, Mapping) else names, known)
    if order:
        labels = [labels[at] for at in order]
    if not is_frame(X):
        return named(_record([field(X, label) for label in labels], labels), names)
    rows = _matrix(X, labels)
    # The least value is NaN if any is.
    if rows.size and np.isnan(rows.min()):
        row, column = np.argwhere(np.isnan(rows))[0]
        raise ValueError(f"column {labels[column]!r} of X has a null or NaN in row {row}")
    return named(rows, names)


def _matrix(frame: Any, labels: list[Any]) -> NDArray[Any]:
    # pandas is slow to hand out columns one by one. The others would turn dates into numbers.
    if hasattr(frame, "iloc"):
        frame = frame if frame.columns.tolist() == labels else frame[labels]
        if frame.shape[1] > len(labels):
            as_names(frame.columns)
        dtypes = set(frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return in_c_order(frame.to_numpy(), _float_for(dtypes))
    columns = [_numbers(_array(field(frame, label)), f"column {label!r} of X") for label in labels]
    dtype = _float_for({column.dtype for column in columns})
    return in_c_order(np.array(columns, dtype).reshape(len(labels), len(frame)).T, dtype)


def in_c_order(array: NDArray[Any], dtype: type) -> NDArray[Any]:
    """An aligned, C-ordered array of floats of this type, which is `array` itself if possible."""
    if array.dtype == dtype and not array.flags.c_contiguous and is_readable(array.T, 2):
        return transposed(array.T)
    return array.astype(dtype, order="C", copy=not array.flags.aligned)


def _float_for(dtypes: set[Any]) -> type:
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def _array(column: Any) -> NDArray[Any]:
    return np.fromiter(column, object) if isinstance(column, list) else np.asarray(column)


def _record(values: list[Any], labels: Sequence[Any]) -> NDArray[Any]:
    if not {float, int}.issuperset(map(type, values)):
        for at, (label, value) in enumerate(zip(labels, values, strict=True)):
            if np.ndim(value):
                raise ValueError(f"feature {label!r} must be one number, but is {value!r}")
            values[at] = _numbers(np.array([value]), f"feature {label!r}")[0]
    row = np.array(values, np.float64)
    if (total := sum(values)) != total and np.isnan(row).any():
        raise ValueError(f"feature {labels[int(np.isnan(row).argmax())]!r} is null or NaN")
    return row


def _numbers(values: NDArray[Any], what: str) -> NDArray[Any]:
    """The values of a column, with NaN for each null."""
    if values.dtype.kind == "O" and values.ndim == 1:
        numbers = np.empty(len(values))
        for row, value in enumerate(values):
            if value is None or type(value).__name__ == "NAType":
                numbers[row] = np.nan
            elif hasattr(value, "__float__") and not isinstance(value, (str, np.ndarray)):
                numbers[row] = value
            else:
                raise ValueError(f"{what} must hold real numbers, but has {value!r:.40}")
        return numbers
    if values.dtype.kind not in "biuf" or values.ndim != 1:
        held = (
            "text" if values.dtype.kind in "SUT" else "lists" if values.ndim > 1 else values.dtype
        )
        raise ValueError(f"{what} must hold real numbers, but holds {held}")
    return values
