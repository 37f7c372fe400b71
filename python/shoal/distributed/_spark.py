"""The partitions of a Spark data frame."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shoal._chunks import Chunk, Columns, read
from shoal._extras import require
from shoal._names import as_names, named

if TYPE_CHECKING:
    from shoal._types import Labels

# Chunks are cached in values of about this many numbers, well below Spark's limit on one value.
_NUMBERS = 1 << 22


class SparkPartitions:
    """Chunks are cached in an RDD, which feeds them to Python twice as fast as a data frame."""

    def __init__(self, data: Any, columns: Columns) -> None:
        require("pyarrow", "spark")
        features = columns.features_among(data.columns)
        self.sample = named(np.empty((0, len(features))), as_names(features))
        used = list(dict.fromkeys([*features, *columns.extras()]))
        plain = _plainly_named(data).select(*(f"c{data.columns.index(name)}" for name in used))
        pack = partial(_pack, used, columns, max(1, _NUMBERS // max(1, len(features))))
        self._chunks = plain.mapInArrow(pack, "chunk binary").rdd.map(_unpack)

    def __enter__(self) -> Self:
        from pyspark import StorageLevel

        self._chunks.persist(StorageLevel.MEMORY_AND_DISK)
        return self

    def __exit__(self, *raised: object) -> None:
        self._chunks.unpersist()

    def map(self, work: Callable[[Chunk], bytes]) -> list[bytes]:
        return list(self._chunks.map(work).collect())

    @staticmethod
    def label(data: Any, columns: Columns, work: Callable[[Chunk], Labels], name: str) -> Any:
        from pyspark.sql.types import LongType, StructField, StructType

        require("pyarrow", "spark")
        columns.features_among(data.columns)
        if name in data.columns:
            raise ValueError(f"the data has a column {name!r} already; give another label_column")
        plain = _plainly_named(data)
        schema = StructType([*plain.schema.fields, StructField("label", LongType())])
        labelled = plain.mapInArrow(partial(_label, data.columns, columns, work), schema)
        return labelled.toDF(*data.columns, name)


def _plainly_named(data: Any) -> Any:
    """`mapInArrow` fails on a name with a dot."""
    return data.toDF(*(f"c{at}" for at in range(len(data.columns))))


def _pack(names: list[str], columns: Columns, size: int, batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow

    for chunk in read((batch.rename_columns(names) for batch in batches), size, columns):
        yield pyarrow.record_batch({"chunk": [pickle.dumps(chunk, 5)]})


def _unpack(row: Any) -> Any:
    return pickle.loads(row.chunk)


def _label(
    names: list[str], columns: Columns, work: Callable[[Chunk], Labels], batches: Iterator[Any]
) -> Iterator[Any]:
    import pyarrow

    for batch in batches:
        labels = work(columns.pick(batch.rename_columns(names)))
        yield batch.append_column("label", pyarrow.array(labels))
