"""Names for annotations. Building them takes a third of an import, so only type checkers do."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Rows: TypeAlias = NDArray[np.floating[Any]]
Column: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.signedinteger[Any]]
Ids: TypeAlias = NDArray[np.int64]
Name: TypeAlias = str | int
Names: TypeAlias = tuple[Name, ...]
# One row: 1-d, or its features by name.
Row: TypeAlias = ArrayLike | Mapping[Any, Any]
# The width of a sparse matrix, and the starts, columns and values of its rows.
Compressed: TypeAlias = tuple[int, Ids, Ids, Column]

Moment: TypeAlias = float | datetime | np.datetime64
Span: TypeAlias = float | timedelta | np.timedelta64
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
Init: TypeAlias = str | ArrayLike | Callable[..., ArrayLike]
Path: TypeAlias = str | PathLike[str]
# An array or a `Chunk`, or an iterable of those or of rows.
Source: TypeAlias = ArrayLike | Iterable[Any]
