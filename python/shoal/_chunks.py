"""Sources of rows, cut into chunks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shoal._arrays import as_floats, as_rows
from shoal._rules import NONE, integer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from shoal._types import Rows, Source


class Chunk(NamedTuple):
    """Rows with a weight, timestamp or id each. A single value stands for all rows.

    `X` may be one 1-d row. Estimators that keep no rows ignore `ids`.
    """

    X: ArrayLike
    sample_weight: ArrayLike | None = None
    timestamps: ArrayLike | None = None
    ids: ArrayLike | None = None


CHUNK_SIZE = NONE | integer(1)
# Without a `chunk_size`: the rows taken from an array at a time, and from an iterable of rows.
_ROWS_OF_AN_ARRAY = 4096
_SINGLE_ROWS = 256


def chunks(source: Source, size: int) -> Iterator[Rows | Chunk]:
    """Cut a source into chunks of `size` rows, lazily, holding one chunk at a time.

    A source is an array, a memory map, a `Chunk`, or an iterable of chunks or of rows. Chunks come
    as arrays, or as `Chunk`s where the source has weights, timestamps or ids. One is shorter at the
    end, and where the source changes its width or which of those it has.
    """
    integer(1).check("size", size)
    return (
        chunk if any(extra is not None for extra in chunk[1:]) else as_rows(chunk.X)
        for chunk in read(source, size)
    )


def read(source: Any, size: int | None) -> Iterator[Chunk]:
    """The chunks of a source. Without a size, those that it has stay as they are."""
    CHUNK_SIZE.check("chunk_size", size)
    if isinstance(source, (str, bytes)):
        raise TypeError("a source is an array or an iterable of chunks or rows, not a file name")
    if isinstance(source, Chunk):
        return _batch([source], Batcher(size or _ROWS_OF_AN_ARRAY))
    if hasattr(source, "__array__") and len(shape := np.shape(source)) < 3:
        if len(shape) < 2:
            as_rows(source)
        # Converting a slice at a time leaves the rest of a memory map on disk.
        size = size or _ROWS_OF_AN_ARRAY
        array = source if hasattr(source, "shape") else np.asarray(source)
        return (Chunk(as_rows(array[at : at + size])) for at in range(0, shape[0], size))
    return _batch(iter(source), Batcher(size))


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

    def __init__(self, size: int | None) -> None:
        self._keeps_chunks = size is None
        self._size = size or _SINGLE_ROWS
        self._pieces: list[tuple[Any, ...]] = []
        self._layout: object = None
        self.waiting = 0

    def add(self, item: Any) -> Iterator[Chunk]:
        X, *extras = item if isinstance(item, Chunk) else (item,)
        rows = X if type(X) is np.ndarray else as_floats(X, "X")
        is_row = rows.ndim == 1 and len(rows) > 0
        rows = rows[np.newaxis] if is_row else as_rows(rows)
        columns = [rows, *(_per_row(extra, len(rows), at) for at, extra in enumerate(extras))]
        if self._keeps_chunks and not is_row:
            yield from self.flush()
            yield Chunk(*columns)
            return

        while columns[-1] is None:
            columns.pop()
        layout = (rows.shape[1], len(columns) > 1 and [column is None for column in columns])
        if layout != self._layout and len(rows):
            yield from self.flush()
            self._layout = layout
        start = 0
        while start < len(rows):
            count = min(len(rows) - start, self._size - self.waiting)
            piece = [None if part is None else part[start : start + count] for part in columns]
            start += count
            if count == self._size:
                yield Chunk(as_rows(piece[0]), *piece[1:])
                continue
            self._pieces.append(tuple(None if part is None else part.copy() for part in piece))
            self.waiting += count
            if self.waiting == self._size:
                yield from self.flush()

    def flush(self) -> Iterator[Chunk]:
        """Hand out the rows that wait, if any."""
        pieces, self._pieces, self.waiting = self._pieces, [], 0
        if pieces:
            columns = zip(*pieces, strict=True)
            X, *extras = (None if parts[0] is None else np.concatenate(parts) for parts in columns)
            yield Chunk(as_rows(X), *extras)


def _per_row(extra: ArrayLike | None, count: int, position: int) -> Any:
    if extra is None:
        return None
    values = np.asarray(extra)
    if values.shape not in ((), (count,)):
        name = Chunk._fields[1 + position]
        raise ValueError(f"{name} has shape {values.shape}, but its chunk has {count} rows")
    return values if values.ndim else np.broadcast_to(values, count)
