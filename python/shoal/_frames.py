"""Rows whose features have names: data frames of pandas, Polars and PyArrow, and mappings."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from shoal._types import Names


class NamedRows(np.ndarray):
    """Rows that came with names. An array that is made from these has none."""

    names: Names | None = None

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return named, (self.view(np.ndarray), self.names)


def named(rows: NDArray[Any], names: Names | None) -> NDArray[Any]:
    if names is None:
        return rows
    view = rows.view(NamedRows)
    view.names = names
    return view


def names_of(rows: object) -> Names | None:
    return rows.names if isinstance(rows, NamedRows) else None


def is_frame(X: object) -> bool:
    return hasattr(type(X), "columns") and hasattr(X, "__array__")


def is_record(x: object) -> bool:
    """Whether `x` is one row by name: a mapping, or a pandas Series."""
    return isinstance(x, Mapping) or (hasattr(x, "keys") and getattr(x, "ndim", None) == 1)


def labels_of(X: Any) -> list[Any]:
    """Those of the columns of a frame, or of the values of a record."""
    if not is_frame(X):
        return list(X.keys())
    labels = X.column_names if hasattr(type(X), "column_names") else X.columns
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)


def as_names(labels: Iterable[Any]) -> Names:
    """Labels in a form that a model file can hold."""
    names = tuple(
        label if type(label) is str else int(label) if hasattr(label, "__index__") else str(label)
        for label in labels
    )
    if len(set(names)) < len(names):
        raise ValueError(
            f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}"
        )
    return names


def is_numbering(names: Names) -> bool:
    """Whether these are the labels that pandas gives to the columns of an array."""
    return names == tuple(range(len(names)))


def order_of(names: Names, known: Names | None) -> list[int] | None:
    """The position among `names` of each of the `known` ones, or None if they stand as they are."""
    if known is None or names == known:
        return None
    positions = {name: at for at, name in enumerate(names)}
    missing = [name for name in known if name not in positions]
    if len(missing) == len(known) and (is_numbering(names) or is_numbering(known)):
        return None
    if missing or len(names) != len(known):
        expected = set(known)
        faults = {"lacks": missing, "has the unknown": [it for it in names if it not in expected]}
        told = " and ".join(f"{fault} {_some(its)}" for fault, its in faults.items() if its)
        raise ValueError(f"X {told}; the model learned the features {_some(known)}")
    return [positions[name] for name in known]


def _some(names: Sequence[object]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" * (len(names) > 8))


def read_named(X: Any, known: Names | None = None, labels: list[Any] | None = None) -> NDArray[Any]:
    """The columns with these labels, or all, of a frame or a record, in the `known` order."""
    own = labels_of(X)
    names = as_names(labels := own if labels is None else labels)
    if order := order_of(names, known):
        labels = [labels[at] for at in order]
    names = names if known is None else known
    if not is_frame(X):
        return named(_record(X, labels), names)
    rows = _matrix(X, labels, labels == own)
    # The least value is NaN if any is.
    if rows.size and np.isnan(rows.min()):
        row, column = np.argwhere(np.isnan(rows))[0]
        raise ValueError(f"column {labels[column]!r} of X has a null or NaN in row {row}")
    return named(rows, names)


def _matrix(frame: Any, labels: list[Any], is_whole: bool) -> NDArray[Any]:
    # pandas is slow to hand out columns one by one. The others would turn dates into numbers.
    if hasattr(frame, "iloc"):
        frame = frame if is_whole else frame[labels]
        dtypes = set(frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return np.ascontiguousarray(frame.to_numpy(), _float_for(dtypes))
    columns = [_numbers(np.asarray(frame[label]), f"column {label!r} of X") for label in labels]
    dtype = _float_for({column.dtype for column in columns})
    return np.ascontiguousarray(np.array(columns, dtype).reshape(len(labels), len(frame)).T)


def _float_for(dtypes: set[Any]) -> type:
    return np.float32 if dtypes == {np.dtype(np.float32)} else np.float64


def _record(record: Any, labels: list[Any]) -> NDArray[Any]:
    values = [record[label] for label in labels]
    if not {float, int}.issuperset(map(type, values)):
        for at, (label, value) in enumerate(zip(labels, values, strict=True)):
            if np.ndim(value):
                raise ValueError(f"feature {label!r} must be one number, but is {value!r}")
            values[at] = _numbers(np.array([value]), f"feature {label!r}")[0]
    row = np.array(values, np.float64)
    if (total := sum(values)) != total and np.isnan(row).any():
        raise ValueError(f"feature {labels[np.isnan(row).argmax()]!r} is null or NaN")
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
