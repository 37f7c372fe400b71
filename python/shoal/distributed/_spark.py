"""The partitions of a Spark data frame."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from shoal._chunks import Chunk, Columns, read
from shoal._extras import require
from shoal._frames import as_names

if TYPE_CHECKING:
    from shoal._types import Labels, Names

# Chunks are cached in values of about this many numbers, well below Spark's limit on one value.
_NUMBERS = 1 << 22


class SparkPartitions:
    """Chunks are cached as bytes, so that an iteration does not convert the rows again."""

    def __init__(self, data: Any, columns: Columns) -> None:
        require("pyarrow", "spark")
        features = columns.features_among(data.columns)
        self.names: Names | None = as_names(features)
        used = dict.fromkeys([*features, *columns.extras()])
        pack = partial(_pack, columns, max(1, _NUMBERS // max(1, len(features))))
        self._chunks = data.select(*map(_quoted, used)).mapInArrow(pack, "value binary")

    def __enter__(self) -> Self:
        self._chunks.persist()
        return self

    def __exit__(self, *raised: object) -> None:
        self._chunks.unpersist()

    def map(self, work: Callable[[Chunk], bytes]) -> list[bytes]:
        results = self._chunks.mapInArrow(partial(_run, work), "value binary")
        return [bytes(row.value) for row in results.collect()]

    @staticmethod
    def label(data: Any, columns: Columns, work: Callable[[Chunk], Labels], name: str) -> Any:
        from pyspark.sql.types import LongType, StructField, StructType

        require("pyarrow", "spark")
        columns.features_among(data.columns)
        if name in data.columns:
            raise ValueError(f"the data has a column {name!r} already; give another label_column")
        schema = StructType([*data.schema.fields, StructField(name, LongType())])
        return data.mapInArrow(partial(_label, columns, work, name), schema)


def _quoted(name: object) -> str:
    return "`" + str(name).replace("`", "``") + "`"


def _batch_of(value: bytes) -> Any:
    import pyarrow

    return pyarrow.record_batch({"value": pyarrow.array([value], pyarrow.binary())})


def _pack(columns: Columns, size: int, batches: Iterator[Any]) -> Iterator[Any]:
    return (_batch_of(pickle.dumps(chunk, 5)) for chunk in read(batches, size, columns))


def _run(work: Callable[[Chunk], bytes], batches: Iterator[Any]) -> Iterator[Any]:
    for batch in batches:
        for value in batch.column(0):
            yield _batch_of(work(pickle.loads(value.as_buffer())))


def _label(
    columns: Columns, work: Callable[[Chunk], Labels], name: str, batches: Iterator[Any]
) -> Iterator[Any]:
    import pyarrow

    for batch in batches:
        yield batch.append_column(name, pyarrow.array(work(columns.pick(batch))))
