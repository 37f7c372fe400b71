"""Sources of rows, cut into chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal._arrays import as_csr, as_floats, as_rows, as_rows_unless_sparse, is_sparse
from shoal._core import is_readable
from shoal._frames import field, is_frame, is_record, labels_of, read_named
from shoal._names import named, names_of
from shoal._rules import NONE, integer
from shoal._time import as_array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Name, Names, Rows, Source


class Chunk(NamedTuple):
    """Rows with a weight, timestamp or id each. A single value stands for all rows.

    `X` may be one 1-d row. Only `IncrementalDBSCAN` uses `ids`, and the others ignore them.
    """

    X: ArrayLike
    sample_weight: ArrayLike | None = None
    timestamps: ArrayLike | None = None
    ids: ArrayLike | None = None


class Columns(NamedTuple):
    """The labels of a `Chunk`'s fields in a frame or a record. Features default to the rest."""

    features: Sequence[Name] | None = None
    weight: Name | None = None
    time: Name | None = None
    id: Name | None = None

    def takes_all(self) -> bool:
        return (
            self.features is None and self.weight is None and self.time is None and self.id is None
        )

    def extras(self) -> list[Any]:
        return [name for name in self[1:] if name is not None]

    def features_among(self, labels: list[Any]) -> list[Any]:
        if isinstance(self.features, str):
            raise TypeError(f"columns must be a list of names; use [{self.features!r}]")
        taken, present = self.extras(), set(labels)
        features = (
            [it for it in labels if it not in taken]
            if self.features is None
            else list(self.features)
        )
        if missing := [name for name in features + taken if name not in present]:
            raise ValueError(f"the source has no column {missing[0]!r}; it has {labels}")
        return features

    def pick(self, item: Any, known: Names | None = None) -> Chunk:
        X: Any
        X, *extras = item if isinstance(item, Chunk) else Chunk(item)
        if not (is_frame(X) or is_record(X)):
            if not self.takes_all():
                raise TypeError(
                    f"columns are picked from frames and mappings, not a {type(X).__name__}"
                )
            return Chunk(X, *extras)
        features = None if self.takes_all() else self.features_among(labels_of(X))
        extras = [
            extra if name is None else field(X, name)
            for extra, name in zip(extras, self[1:], strict=True)
        ]
        return Chunk(read_named(X, known, features), *extras)


CHUNK_SIZE = NONE | integer(1)
# Without a `chunk_size`: the rows taken from an array at a time, and from an iterable of rows.
_ROWS_OF_AN_ARRAY = 4096
_SINGLE_ROWS = 256


def chunks(
    source: Source,
    size: int,
    *,
    columns: Sequence[Name] | None = None,
    time_column: Name | None = None,
    weight_column: Name | None = None,
    id_column: Name | None = None,
) -> Iterator[Rows | Chunk]:
    """Cut a source into chunks of `size` rows, lazily, holding one chunk at a time.

    The source and its columns are as for `stream`. Chunks come as arrays, which remember the names
    of their features, or as `Chunk`s where the source has weights, timestamps or ids. One is
    shorter at the end, and where the source changes its width or which of those it has.
    """
    integer(1).check("size", size)
    return (
        chunk if any(extra is not None for extra in chunk[1:]) else as_rows_unless_sparse(chunk.X)
        for chunk in read(source, size, Columns(columns, weight_column, time_column, id_column))
    )


def height_of(source: Any) -> int | None:
    """The number of rows of a source that is one table."""
    is_table = is_sparse(source) or (hasattr(source, "__array__") and len(np.shape(source)) == 2)
    return np.shape(source)[0] if is_table else None


def read(source: Any, size: int | None, columns: Columns) -> Iterator[Chunk]:
    """The chunks of a source. Without a size, those that it has stay as they are."""
    CHUNK_SIZE.check("chunk_size", size)
    if isinstance(source, (str, bytes)):
        raise TypeError("a source is an array or an iterable of chunks or rows, not a file name")
    if isinstance(source, Chunk):
        return _batch([source], Batcher(size or _ROWS_OF_AN_ARRAY, columns))
    if (height := height_of(source)) is not None:
        return _slices(source, height, size or _ROWS_OF_AN_ARRAY, columns)
    if hasattr(source, "__array__") and len(np.shape(source)) < 2:
        as_rows(source)
    return _batch(iter(source), Batcher(size, columns))


def _slices(table: Any, height: int, size: int, columns: Columns) -> Iterator[Chunk]:
    """Converting a slice at a time leaves the rest of a memory map on disk."""
    if is_sparse(table):
        table = table.tocsr()
    elif not hasattr(table, "shape"):
        table = np.asarray(table)
    table = getattr(table, "iloc", table)
    for at in range(0, height, size):
        try:
            X, *extras = columns.pick(table[at : at + size])
        except ValueError as error:
            raise began_at(error, at) from None
        yield Chunk(as_rows_unless_sparse(X), *extras)


def began_at(error: ValueError, position: int) -> ValueError:
    error.add_note(f"The chunk began at row {position} of the source.")
    return error


def _batch(items: Iterable[Any], batcher: Batcher) -> Iterator[Chunk]:
    try:
        for item in items:
            yield from batcher.add(item)
    except Exception:
        # The source cannot give these rows again.
        yield from batcher.flush()
        raise
    yield from batcher.flush()


class Batcher:
    """Collects rows and chunks, and hands out full chunks.

    Whatever waits here is a copy, because a source may reuse its buffer.
    """

    def __init__(self, size: int | None, columns: Columns) -> None:
        self._keeps_chunks = size is None
        self._size = size or _SINGLE_ROWS
        self._columns, self._picks_all = columns, columns.takes_all()
        self._pieces: list[tuple[Any, ...]] = []
        # What the waiting rows have in common: first of all, their names.
        self._layout: tuple[Any, ...] = ()
        # Those of the first item that had any. Later items are put in their order.
        self._names: Names | None = None
        self._position = self.waiting = 0

    def add(self, item: Any) -> Iterator[Chunk]:
        # The general way would add a sixth to the time of learning 100 short rows.
        if self._keeps_chunks and self._picks_all and not self.waiting and is_readable(item, 2):
            self._position += len(item)
            yield Chunk(item)
            return
        (rows, *extras), names = item if isinstance(item, Chunk) else (item,), None
        if not (type(rows) is np.ndarray and self._picks_all):
            rows, *extras = self._convert(item)
            names = names_of(rows)
            rows = rows if names is None else rows.view(np.ndarray)
        is_row = rows.ndim == 1 and rows.shape[0] > 0
        rows = rows.reshape(1, -1) if is_row else as_rows_unless_sparse(rows)
        height = rows.shape[0]
        columns = [rows, *(_per_row(extra, height, at) for at, extra in enumerate(extras))]
        self._position += height
        if self._keeps_chunks and not is_row:
            yield from self.flush()
            yield _chunk(names, *columns)
            return

        while columns[-1] is None:
            columns.pop()
        layout = (
            names,
            rows.shape[1],
            type(rows),
            len(columns) > 1 and [it is None for it in columns],
        )
        if layout != self._layout and height:
            yield from self.flush()
            self._layout = layout
        start = 0
        while start < height:
            count = min(height - start, self._size - self.waiting)
            piece = [None if part is None else part[start : start + count] for part in columns]
            start += count
            if count == self._size:
                yield _chunk(names, *piece)
                continue
            self._pieces.append(tuple(None if part is None else part.copy() for part in piece))
            self.waiting += count
            if self.waiting == self._size:
                yield from self.flush()

    def _convert(self, item: Any) -> list[Any]:
        X: Any
        try:
            X, *extras = self._columns.pick(item, self._names)
        except ValueError as error:
            raise began_at(error, self._position) from None
        if is_sparse(X):
            return [as_csr(X), *extras]
        self._names = self._names or names_of(X)
        return [as_floats(X, "X") if names_of(X) is None else X, *extras]

    def flush(self) -> Iterator[Chunk]:
        """Hand out the rows that wait, if any."""
        pieces, self._pieces, self.waiting = self._pieces, [], 0
        if pieces:
            yield _chunk(self._layout[0], *map(_joined, zip(*pieces, strict=True)))


def _chunk(names: Names | None, X: Any, *extras: Any) -> Chunk:
    return Chunk(named(as_rows_unless_sparse(X), names), *extras)


def _joined(parts: tuple[Any, ...]) -> Any:
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, "csr")
    return None if parts[0] is None else np.concatenate(parts)


def _per_row(extra: ArrayLike | None, count: int, position: int) -> Any:
    if extra is None:
        return None
    values = as_array(extra, name := Chunk._fields[1 + position])
    if values.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {values.shape}, but its chunk has {count} rows")
    return values if values.ndim else np.broadcast_to(values, count)
