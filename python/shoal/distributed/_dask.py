"""The partitions of a Dask array or data frame."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import dask
import numpy as np

from shoal._arrays import as_rows
from shoal._chunks import Chunk, Columns
from shoal._names import names_of

if TYPE_CHECKING:
    from shoal._types import Labels, Names


class DaskPartitions:
    """Persisted chunks keep their recipe, so Dask makes them again when it loses a worker."""

    def __init__(self, data: Any, columns: Columns) -> None:
        is_frame = hasattr(data, "columns")
        blocks = data.to_delayed() if is_frame else _whole_rows(data).to_delayed().ravel()
        self.sample = (
            as_rows(columns.pick(data._meta).X) if is_frame else np.empty((0, data.shape[1]))
        )
        prepare = dask.delayed(
            partial(_prepare, columns, names_of(self.sample)), name="shoal-chunk", pure=False
        )
        self._chunks = [prepare(block) for block in blocks]

    def __enter__(self) -> Self:
        self._chunks = list(dask.persist(*self._chunks))
        return self

    def __exit__(self, *raised: object) -> None:
        self._chunks.clear()

    def map(self, work: Callable[[Chunk], bytes]) -> list[bytes]:
        task = dask.delayed(partial(_run, work), pure=False)
        results = dask.compute(*(task(chunk) for chunk in self._chunks), optimize_graph=False)
        return [result for result in results if result is not None]

    @staticmethod
    def label(data: Any, columns: Columns, work: Callable[[Chunk], Labels], name: str) -> Any:
        columns.pick(data._meta)
        if hasattr(data, "columns"):
            labelled = partial(_label_frame, columns, work, name)
            return data.map_partitions(labelled, meta=(name, np.int64))
        meta = np.empty(0, np.int64)
        return _whole_rows(data).map_blocks(partial(_label_rows, work), drop_axis=1, meta=meta)


def _whole_rows(array: Any) -> Any:
    if array.ndim != 2:
        raise ValueError(f"X must be 2-d, but has shape {array.shape}")
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1})


class _Held:
    """Dask takes a tuple apart, and would lose the names of the features."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk

    def __sizeof__(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in self.chunk)


def _prepare(columns: Columns, names: Names | None, block: Any) -> _Held:
    return _Held(columns.pick(block, names))


def _run(work: Callable[[Chunk], bytes], held: _Held) -> bytes | None:
    return work(held.chunk) if np.shape(held.chunk.X)[0] else None


def _label_rows(work: Callable[[Chunk], Labels], block: Any) -> Labels:
    return work(Chunk(block))


def _label_frame(columns: Columns, work: Callable[[Chunk], Labels], name: str, frame: Any) -> Any:
    import pandas

    return pandas.Series(work(columns.pick(frame)), frame.index, name=name)
